//! Kubernetes Events about Applications, with Argo CD's reasons.

use serde_json::{Value, json};
use swell_api::{OperationState, Time};
use swell_cluster::{Client, Resource};
use swell_control::Application;
use tokio::sync::mpsc;

use crate::WRITES;

/// Events are a courtesy. They are written one at a time, and dropped beyond this backlog.
const BACKLOG: usize = 2000;
const MAX_MESSAGE_LENGTH: usize = 1000;

/// Writes Events in the background.
#[derive(Clone)]
pub struct Recorder(mpsc::Sender<(Subject, Event)>);

/// Describes one Kubernetes Event.
#[derive(Debug, PartialEq)]
pub struct Event {
    reason: &'static str,
    is_warning: bool,
    message: String,
}

impl Event {
    /// `reasons` is a list with commas, in which the first `all` or `none` decides.
    pub fn is_among(&self, reasons: &str) -> bool {
        let listed = || reasons.split(',').map(str::trim);
        match listed().find(|reason| matches!(*reason, "all" | "none")) {
            Some(word) => word == "all",
            None => reasons.is_empty() || listed().any(|reason| reason == self.reason),
        }
    }
}

struct Subject {
    namespace: String,
    name: String,
    uid: String,
    at: Time,
}

impl Recorder {
    pub fn start(client: Client) -> Self {
        let (sender, mut events) = mpsc::channel::<(Subject, Event)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((subject, event)) = events.recv().await {
                if let Err(error) = client.create(&Resource::events(), &object(&subject, &event), WRITES).await {
                    tracing::debug!(%error, "cannot record an event");
                }
            }
        });
        Self(sender)
    }

    pub fn record(&self, app: &Application, events: Vec<Event>) {
        for event in events {
            let subject = Subject {
                namespace: app.namespace.clone(),
                name: app.name.clone(),
                uid: app.uid.clone(),
                at: jiff::Timestamp::now().into(),
            };
            let _ = self.0.try_send((subject, event));
        }
    }
}

/// For an Application whose status cannot even say so itself.
pub fn status_refused(refusal: &str) -> Event {
    Event { reason: "StatusNotWritten", is_warning: true, message: format!("The status cannot be written: {refusal}") }
}

/// A sync that is over before its start was written gets one event, for its end.
pub fn between(before: &Application, after: &Application) -> Vec<Event> {
    let mut events = Vec::new();
    let standing = |state: &OperationState| (state.id(), state.is_finished());
    if let Some(state) = after
        .status
        .operation_state
        .as_ref()
        .filter(|state| before.status.operation_state.as_ref().map(standing) != Some(standing(state)))
    {
        let revision = state
            .sync_result
            .as_ref()
            .map(|result| result.all_revisions().join(", "))
            .filter(|revision| !revision.is_empty());
        let to = revision.map(|revision| format!(" to {revision}")).unwrap_or_default();
        let (reason, message) = match state.phase {
            phase if phase.is_failure() => {
                ("OperationCompleted", format!("Sync operation{to} failed: {}", state.message))
            }
            phase if phase.is_finished() => ("OperationCompleted", format!("Sync operation{to} succeeded")),
            _ if state.operation.initiated_by.automated => {
                ("OperationStarted", format!("Initiated automated sync{to}"))
            }
            _ => ("OperationStarted", format!("Initiated sync{to}")),
        };
        events.push(Event { reason, is_warning: state.phase.is_failure(), message });
    }
    let (old, new) = (&before.status, &after.status);
    if !old.health.status.is_empty() && events.is_empty() && old.sync.status != new.sync.status {
        let message = format!("Updated sync status: {:?} -> {:?}", old.sync.status, new.sync.status);
        events.push(Event { reason: "ResourceUpdated", is_warning: false, message });
    }
    if !old.health.status.is_empty() && old.health.status != new.health.status {
        let message = format!("Updated health status: {} -> {}", old.health.status, new.health.status);
        events.push(Event { reason: "ResourceUpdated", is_warning: false, message });
    }
    events
}

fn object(subject: &Subject, event: &Event) -> Value {
    let Subject { namespace, name, uid, at } = subject;
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": namespace, "name": format!("{name:.200}.{:x}", jiff::Timestamp::now().as_nanosecond())},
        "involvedObject": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "namespace": namespace, "name": name, "uid": uid},
        "source": {"component": "swell-controller"},
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": format!("{:.MAX_MESSAGE_LENGTH$}", event.message),
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    })
}
