//! Kubernetes Events that say what a set did to its Applications, with Argo CD's reasons and messages.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::Time;
use swell_cluster::{Client, Resource, WriteOptions};
use swell_manifest::Object;
use swell_sets::Change;
use tokio::sync::mpsc;

/// Events are written one at a time, and dropped beyond this backlog.
const BACKLOG: usize = 2000;
/// Kubernetes' own clients allow one object as many in a burst. One large set then cannot fill the backlog.
const MAX_FOR_ONE_PLAN: usize = 25;
const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: None };

/// Writes Events in the background.
pub struct Recorder(mpsc::Sender<Value>);

impl Recorder {
    pub fn start(client: Client) -> Self {
        let (sender, mut events) = mpsc::channel::<Value>(BACKLOG);
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                if let Err(error) = client.create(&Resource::events(), &event, WRITES).await {
                    tracing::debug!(%error, "cannot record an event");
                }
            }
        });
        Self(sender)
    }

    /// `done` holds the changes of one plan that were carried out, by Application.
    pub fn record(&self, set: &Value, done: &[(&str, &Change)]) {
        let now = Timestamp::now();
        let described = done.iter().filter_map(|(application, change)| describe(application, change));
        for (index, (reason, message)) in described.take(MAX_FOR_ONE_PLAN).enumerate() {
            let _ = self.0.try_send(event(set, now, index, reason, &message));
        }
    }
}

/// The reason and the message. A claim changes nothing that a person sees.
fn describe(application: &str, change: &Change) -> Option<(&'static str, String)> {
    let reason = match change {
        Change::Create(_) => "created",
        Change::Update(_) | Change::Sync(_) => "updated",
        Change::Delete => "Deleted",
        Change::Claim(_) => return None,
    };
    Some((reason, format!("{reason} Application {application:?}")))
}

/// `index` keeps the names of one moment's Events apart.
fn event(set: &Value, now: Timestamp, index: usize, reason: &str, message: &str) -> Value {
    let (namespace, name, time) = (set.namespace(), set.name(), Time::from(now));
    // A name that is cut must not end in a dot or a dash.
    let start = format!("{name:.200}");
    let own_name = format!("{}.{:x}", start.trim_end_matches(['.', '-']), now.as_nanosecond() + index as i128);
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": namespace, "name": own_name},
        "involvedObject": {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ApplicationSet",
            "namespace": namespace,
            "name": name,
            "uid": set.uid(),
        },
        "source": {"component": "applicationset-controller"},
        "type": "Normal",
        "reason": reason,
        "message": message,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    })
}
