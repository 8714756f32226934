//! What becomes of a release's records when its marker is written or deleted.
//!
//! The changes are ordered so that, after a crash between any two, deciding again completes the work.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use crate::{
    Marker, ReleaseBusy,
    encoding::pack,
    record::{SIGNATURE, TYPE, body_of, is_ours, secret_name, version_of},
    stamp::words,
};

// Annotations of our records. Helm drops them whenever it writes one.
const CONTENT: &str = "swell.cd/release-content";
const INPUTS: &str = "swell.cd/release-inputs";

const DEPLOYED: &str = "deployed";

/// Says whether a deployment installs or upgrades its release, which decides the Helm hooks that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Install,
    Upgrade,
}

impl Event {
    /// Whether one of Helm's hooks runs at this event: before the objects are applied, or with `is_post` after.
    pub fn runs(self, hook: &Value, is_post: bool) -> bool {
        let wanted = match (self, is_post) {
            (Self::Install, false) => "pre-install",
            (Self::Install, true) => "post-install",
            (Self::Upgrade, false) => "pre-upgrade",
            (Self::Upgrade, true) => "post-upgrade",
        };
        words(hook, names::HELM_HOOK).any(|word| word == wanted)
    }
}

/// A write to one record. One that exists carries the version at which it was read.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Create(Value),
    Replace(Value),
    Delete(Value),
}

/// The records of one release, newest first.
pub struct History(Vec<(i64, Value)>);

fn status(secret: &Value) -> &str {
    secret.label("status").unwrap_or_default()
}

impl History {
    pub fn new(release: &str, secrets: Vec<Value>) -> Self {
        let own = secrets.into_iter().filter(|secret| secret.label("name") == Some(release));
        let mut records: Vec<_> = own.filter_map(|secret| Some((version_of(&secret)?, secret))).collect();
        records.sort_by_key(|(version, _)| Reverse(*version));
        Self(records)
    }

    fn latest(&self) -> Option<&Value> {
        self.0.first().map(|(_, secret)| secret)
    }

    /// What deploying the marker would be; `None` if the latest record is this very release. A marker that is
    /// `in_sync` differs in random values at most.
    pub fn event(&self, marker: &Marker, in_sync: bool) -> Option<Event> {
        let (annotation, digest) = if in_sync { (INPUTS, &marker.inputs) } else { (CONTENT, &marker.content) };
        match self.latest() {
            Some(secret) if status(secret) == DEPLOYED && secret.annotation(annotation) == Some(digest) => None,
            _ if self.0.iter().any(|(_, secret)| status(secret) == DEPLOYED) => Some(Event::Upgrade),
            _ => Some(Event::Install),
        }
    }

    /// Fails while Helm is installing, upgrading or uninstalling the release.
    pub fn check_idle(&self) -> Result<(), ReleaseBusy> {
        let is_busy = |secret| status(secret).starts_with("pending-") || status(secret) == "uninstalling";
        match self.0.first() {
            Some((version, secret)) if is_busy(secret) => Err(ReleaseBusy {
                release: secret.label("name").unwrap_or_default().into(),
                version: *version,
                status: status(secret).into(),
                namespace: secret.namespace().into(),
                secret: secret.name().into(),
            }),
            _ => Ok(()),
        }
    }

    /// Lists the writes that make the marker's release the deployed one.
    pub fn deploy(&self, marker: &Marker, in_sync: bool, now: Timestamp) -> Result<Vec<Change>, ReleaseBusy> {
        self.check_idle()?;
        let created = self.event(marker, in_sync).map(|event| Change::Create(self.next_record(marker, event, now)));
        let earlier = &self.0[usize::from(created.is_none())..];
        let room = marker.history.checked_sub(1).map_or(earlier.len(), |room| room.min(earlier.len()));
        let (kept, trimmed) = earlier.split_at(room);
        let deployed = kept.iter().filter(|(_, secret)| status(secret) == DEPLOYED);
        let superseded = deployed.filter_map(|(_, secret)| superseded(secret, now)).map(Change::Replace);
        Ok(created.into_iter().chain(superseded).chain(deletions(trimmed)).collect())
    }

    fn next_record(&self, marker: &Marker, event: Event, now: Timestamp) -> Value {
        let time = format!("{now:.0}");
        let version = self.0.first().map_or(1, |(version, _)| version + 1);
        let previous = if event == Event::Upgrade { self.latest() } else { None };
        let first = previous.and_then(body_of).map(|body| body.str_at("/info/first_deployed").to_owned());
        let mut body = marker.body.clone();
        body["version"] = version.into();
        body["info"] = json!({
            "first_deployed": first.filter(|first| !first.is_empty()).as_ref().unwrap_or(&time),
            "last_deployed": time,
            "status": DEPLOYED,
            "description": format!("{}{SIGNATURE}", if event == Event::Install { "Installed" } else { "Upgraded" }),
        });
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": TYPE,
            "metadata": {
                "name": secret_name(&marker.name, version),
                "namespace": marker.storage_namespace,
                "labels": {
                    "owner": "helm",
                    "name": marker.name,
                    "status": DEPLOYED,
                    "version": version.to_string(),
                    "createdAt": now.as_second().to_string(),
                },
                "annotations": {CONTENT: marker.content, INPUTS: marker.inputs},
            },
            "data": {"release": pack(&body)},
        })
    }

    /// Deletes every record, unless Helm has written a newer revision than Swell's.
    pub fn uninstall(&self) -> Vec<Change> {
        let is_still_ours = self.latest().and_then(body_of).is_some_and(|body| is_ours(&body));
        if is_still_ours { deletions(&self.0).collect() } else { Vec::new() }
    }
}

/// Oldest first, so that the record which says whose release it is goes last.
fn deletions(records: &[(i64, Value)]) -> impl Iterator<Item = Change> {
    records.iter().rev().map(|(_, secret)| Change::Delete(secret.clone()))
}

fn superseded(secret: &Value, now: Timestamp) -> Option<Value> {
    let (mut body, mut secret) = (body_of(secret)?, secret.clone());
    body["info"]["status"] = "superseded".into();
    secret["data"]["release"] = pack(&body).into();
    secret.set_label("status", "superseded");
    secret.set_label("modifiedAt", now.as_second().to_string());
    Some(secret)
}
