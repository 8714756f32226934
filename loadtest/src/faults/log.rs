//! Reads an API server's audit log into what the checker needs of each request.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader},
};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use swell_manifest::Object;
use swell_testbed::Cluster;

use super::{stage::SWELL_USER, workload::RELEASE};

/// Describes one entry of an audit log.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub received: Timestamp,
    pub by_swell: bool,
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
    /// Not a read and not a dry run.
    pub is_write: bool,
    /// 0 while there is no answer, which a server that is killed never gives.
    pub code: u16,
    /// The release that a write of Swell's left in the object, or that the operator called healthy.
    pub release: Option<u64>,
    /// The resource version that the write left.
    pub version: u64,
    pub hook_run: String,
    /// The commit at which the write left an Application Synced; else empty.
    pub synced_at: String,
    /// The write left an Application with an operation that is being terminated.
    pub is_terminating: bool,
    /// The write left an Application with `.operation`.
    pub has_request: bool,
}

impl Request {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// A write that timed out or lost its server may have been stored all the same.
    pub fn may_have_landed(&self) -> bool {
        self.is_write && !(400..500).contains(&self.code)
    }

    fn of(event: &Value) -> Result<Self> {
        let (uri, verb, object) = (event.str_at("/requestURI"), event.str_at("/verb"), &event["responseObject"]);
        let release = uri.split_once("fieldManager=healthy-").map(|(_, release)| release);
        let is_dry_run = uri.contains("dryRun=") || event["requestObject"]["dryRun"].is_array();
        let is_synced = object["status"]["sync"]["status"] == "Synced";
        Ok(Self {
            synced_at: if is_synced { object.str_at("/status/sync/revision").into() } else { String::new() },
            is_terminating: object["status"]["operationState"]["phase"] == "Terminating",
            has_request: object["operation"].is_object(),
            received: event.str_at("/requestReceivedTimestamp").parse()?,
            by_swell: event.str_at("/user/username") == SWELL_USER,
            verb: verb.into(),
            resource: event.str_at("/objectRef/resource").into(),
            namespace: event.str_at("/objectRef/namespace").into(),
            name: event.str_at("/objectRef/name").into(),
            is_write: ["create", "update", "patch", "delete", "deletecollection"].contains(&verb) && !is_dry_run,
            code: event.int_at("/responseStatus/code").unwrap_or_default().try_into()?,
            release: release.or(object.annotation(RELEASE)).and_then(|release| release.parse().ok()),
            version: object.version_number(),
            hook_run: object.annotation("swell.cd/hook-run").unwrap_or_default().into(),
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { received, verb, resource, namespace, name, code, .. } = self;
        write!(f, "{received:.3} {verb} {resource} {namespace}/{name} -> {code}")?;
        self.release.map_or(Ok(()), |release| write!(f, ", release {release}"))
    }
}

/// Follows the logs of several API servers, which share this machine's clock.
pub struct Log {
    files: Vec<(BufReader<File>, Vec<u8>)>,
    requests: Vec<Request>,
    /// Where the requests that have no answer yet are, by audit id.
    unanswered: HashMap<String, usize>,
}

impl Log {
    pub fn open(clusters: &[&Cluster]) -> Result<Self> {
        let open = |cluster: &&Cluster| Ok((BufReader::new(File::open(cluster.folder().join("audit.log"))?), vec![]));
        let files = clusters.iter().map(open).collect::<Result<_>>()?;
        Ok(Self { files, requests: Vec::new(), unanswered: HashMap::new() })
    }

    /// Everything logged so far, in no particular order.
    pub fn read(&mut self) -> Result<&[Request]> {
        const START: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io"#;
        for (file, line) in &mut self.files {
            while file.read_until(b'\n', line)? > 0 && line.ends_with(b"\n") {
                // A server that was killed may have left half a line, which its successor continues.
                let line = std::mem::take(line);
                let event = serde_json::from_slice::<Value>(&line).or_else(|_| {
                    let start = line.windows(START.len()).rposition(|window| window == START);
                    serde_json::from_slice(&line[start.unwrap_or_default()..])
                })?;
                let (id, request) = (event.str_at("/auditID"), Request::of(&event)?);
                match self.unanswered.remove(id) {
                    Some(index) => self.requests[index] = request,
                    None => {
                        if event["stage"] == "RequestReceived" {
                            self.unanswered.insert(id.into(), self.requests.len());
                        }
                        self.requests.push(request);
                    }
                }
            }
        }
        Ok(&self.requests)
    }
}
