//! The API server's audit log: the witness for who did what, in which order, and how often.

use crate::api::text;
use crate::{Api, wait_for};
use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

/// Describes one request that the API server has answered.
#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub user: String,
    /// The user whom `user` acted as, or empty.
    pub impersonated: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` (applies too), `delete` or `deletecollection`.
    pub verb: String,
    pub group: String,
    /// The plural, such as `deployments`; empty for discovery.
    pub resource: String,
    pub subresource: String,
    /// For a Namespace object, its own name.
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    /// 201 when an apply created the object.
    pub code: u16,
    pub received: Timestamp,
    pub completed: Timestamp,
    pub uri: String,
}

const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];
const MARKER_PATH: &str = "/livez/ping";
/// How long to wait for a write that is under way. One that takes longer is being held by a webhook.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

impl AuditEntry {
    /// A real write, accepted or not.
    pub fn is_write(&self) -> bool {
        WRITE_VERBS.contains(&self.verb.as_str()) && !self.dry_run
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    fn from_event(event: &Value) -> Result<Self> {
        let (object, uri) = (&event["objectRef"], text(&event["requestURI"]));
        // The server reads a delete's options from the body if there is one, and then ignores the URL's.
        let dry_run = match &event["requestObject"] {
            Value::Null => uri.contains("dryRun="),
            options => options["dryRun"][0].is_string(),
        };
        Ok(Self {
            user: text(&event["user"]["username"]).into(),
            impersonated: text(&event["impersonatedUser"]["username"]).into(),
            verb: text(&event["verb"]).into(),
            group: text(&object["apiGroup"]).into(),
            resource: text(&object["resource"]).into(),
            subresource: text(&object["subresource"]).into(),
            namespace: text(&object["namespace"]).into(),
            name: text(&object["name"]).into(),
            dry_run,
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default().try_into()?,
            received: text(&event["requestReceivedTimestamp"]).parse()?,
            completed: text(&event["stageTimestamp"]).parse()?,
            uri: uri.into(),
        })
    }
}

impl std::fmt::Display for AuditEntry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { received, user, verb, uri, code, .. } = self;
        write!(formatter, "{received:.6} {user} {verb} {uri} -> {code}")
    }
}

/// Logs everyone's writes, and the reads of everyone but Kubernetes itself and the test bed.
pub(crate) fn policy(quiet_users: &[&str], with_objects: bool) -> Value {
    let workloads = [("", "configmaps"), ("apps", "deployments"), ("batch", "jobs"), ("argoproj.io", "applications")];
    let workloads = workloads.map(|(group, resource)| json!({ "group": group, "resources": [resource] }));
    let level = if with_objects { "RequestResponse" } else { "Metadata" };
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitManagedFields": true,
        "rules": [
            { "level": "Metadata", "nonResourceURLs": [MARKER_PATH], "omitStages": ["RequestReceived"] },
            { "level": "None", "users": ["system:apiserver"] },
            { "level": "None", "users": quiet_users, "verbs": ["get", "list", "watch"] },
            { "level": "Request", "verbs": ["delete"] },
            { "level": level, "verbs": WRITE_VERBS, "resources": workloads },
            { "level": "Metadata", "verbs": WRITE_VERBS },
            { "level": "Metadata", "verbs": ["watch"], "omitStages": ["RequestReceived", "ResponseComplete"] },
            { "level": "Metadata", "omitStages": ["RequestReceived"] },
        ],
    })
}

/// Reads an API server's audit log as it grows.
pub struct AuditLog {
    api: Api,
    reader: Mutex<Reader>,
}

struct Reader {
    file: BufReader<File>,
    partial_line: Vec<u8>,
    entries: Vec<AuditEntry>,
    /// Writes that were received and have not ended, by audit id.
    under_way: HashMap<String, Timestamp>,
    markers_sent: u64,
    marker_seen: Option<Timestamp>,
}

impl AuditLog {
    pub(crate) fn open(path: &Path, api: Api) -> Result<Self> {
        let reader = Reader {
            file: BufReader::new(File::open(path)?),
            partial_line: Vec::new(),
            entries: Vec::new(),
            under_way: HashMap::new(),
            markers_sent: 0,
            marker_seen: None,
        };
        Ok(Self { api, reader: reader.into() })
    }

    /// The entries that `keep` accepts, in the order the server received them. The log is caught up first:
    /// every write whose effect anyone has seen before this call is in it.
    pub fn entries(&self, keep: impl Fn(&AuditEntry) -> bool) -> Result<Vec<AuditEntry>> {
        let mut reader = self.reader.lock();
        reader.markers_sent += 1;
        reader.marker_seen = None;
        self.api.request("GET", &reader.marker(), None)?;
        let now = wait_for("the audit log to catch up", || reader.read().map(|()| reader.marker_seen))?;

        // A watcher can see a write before the writer has its answer, which is when it is logged.
        let started = Instant::now();
        wait_for("writes to end", || {
            reader.read()?;
            let all_ended = reader.under_way.values().all(|received| *received > now);
            Ok((all_ended || started.elapsed() > WRITE_TIMEOUT).then_some(()))
        })?;
        reader.under_way.retain(|_, received| *received > now);

        let mut entries: Vec<_> = reader.entries.iter().filter(|entry| keep(entry)).cloned().collect();
        entries.sort_by_key(|entry| entry.received);
        Ok(entries)
    }
}

impl Reader {
    fn marker(&self) -> String {
        format!("{MARKER_PATH}?marker={}", self.markers_sent)
    }

    fn read(&mut self) -> Result<()> {
        while self.file.read_until(b'\n', &mut self.partial_line)? > 0 && self.partial_line.ends_with(b"\n") {
            // A server that was killed may have left half a line.
            let Ok(event) = serde_json::from_slice::<Value>(&std::mem::take(&mut self.partial_line)) else { continue };
            let (id, entry) = (text(&event["auditID"]), AuditEntry::from_event(&event)?);
            if event["stage"] == "RequestReceived" {
                self.under_way.insert(id.into(), entry.received);
            } else if entry.uri == self.marker() {
                self.marker_seen = Some(entry.received);
            } else {
                self.under_way.remove(id);
                self.entries.push(entry);
            }
        }
        Ok(())
    }
}
