//! Kubernetes Events about Applications, with Argo CD's reasons.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{Condition, OperationState};
use swell_cluster::{Client, Resource};
use swell_control::Application;
use swell_policy::events::{Event, EventSettings, Reason};
use tokio::sync::mpsc;

use crate::WRITES;

/// Events are a courtesy. They are written one at a time, and dropped beyond this backlog.
const BACKLOG: usize = 2000;

/// Writes Events in the background.
#[derive(Clone)]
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

    /// `app` is the object as the API server has returned it, since the controller keeps no labels.
    pub fn record(&self, settings: &EventSettings, app: &Value, events: Vec<Event>) {
        for event in events {
            // When many Applications change at once, half of the backlog is kept for operations and warnings.
            let has_room = event.reason != Reason::ResourceUpdated || self.0.capacity() > BACKLOG / 2;
            if has_room && settings.records(event.reason) {
                self.send(settings, app, &event);
            }
        }
    }

    /// For an Application whose status cannot even say so itself. No setting turns this off.
    pub fn record_refusal(&self, settings: &EventSettings, app: &Application, refusal: &str) {
        let metadata = json!({"namespace": app.namespace, "name": app.name, "uid": app.uid});
        let spec = app.spec.as_ref().ok().map(|spec| json!({"project": spec.project, "destination": spec.destination}));
        let event = Event::warning(Reason::StatusNotWritten, format!("The status cannot be written: {refusal}"));
        self.send(settings, &json!({"kind": "Application", "metadata": metadata, "spec": spec}), &event);
    }

    fn send(&self, settings: &EventSettings, app: &Value, event: &Event) {
        if let Ok(place) = self.0.try_reserve() {
            let mut object = settings.object(app, event, Timestamp::now());
            swell_mask::json(&mut object);
            place.send(object);
        }
    }
}

/// The Events for one write of the status. A first status gets none for its sync status and health.
pub fn between(before: &Application, after: &Application) -> Vec<Event> {
    let (old, new) = (&before.status, &after.status);
    let progress = |state: &OperationState| (state.id(), state.is_finished());
    let has_moved = |state: &&OperationState| old.operation_state.as_ref().map(progress) != Some(progress(state));
    let mut events = Vec::from_iter(new.operation_state.as_ref().filter(has_moved).and_then(of_operation));
    if !old.health.status.is_empty() {
        if old.sync.status != new.sync.status {
            let message = format!("Updated sync status: {:?} -> {:?}", old.sync.status, new.sync.status);
            events.push(Event::normal(Reason::ResourceUpdated, message));
        }
        if old.health.status != new.health.status {
            let message = format!("Updated health status: {} -> {}", old.health.status, new.health.status);
            events.push(Event::normal(Reason::ResourceUpdated, message));
        }
    }
    let blocks_deletion = |condition: &&Condition| condition.r#type == Condition::DELETION_ERROR;
    if let Some(condition) = new.conditions.iter().find(blocks_deletion)
        && !old.conditions.iter().any(|condition| blocks_deletion(&condition))
    {
        let message = format!("Unable to delete application resources: {}", condition.message);
        events.push(Event::warning(Reason::StatusRefreshed, message));
    }
    events
}

/// A sync that is over before its start was written gets one Event, for its end. The start of a request is recorded by
/// whoever makes it.
fn of_operation(state: &OperationState) -> Option<Event> {
    let revisions = state.sync_result.as_ref().map(|result| result.all_revisions().join(", ")).unwrap_or_default();
    if !state.is_finished() {
        let message = format!("Initiated automated sync to '{revisions}'");
        return (!state.is_request()).then(|| Event::normal(Reason::OperationStarted, message));
    }
    let is_partial = state.operation.sync.as_ref().is_some_and(|sync| !sync.resources.is_empty());
    let what = if is_partial { "Partial sync operation" } else { "Sync operation" };
    let to = if revisions.is_empty() { revisions } else { format!(" to {revisions}") };
    Some(if state.phase.is_failure() {
        Event::warning(Reason::OperationCompleted, format!("{what}{to} failed: {}", state.message))
    } else {
        Event::normal(Reason::OperationCompleted, format!("{what}{to} succeeded"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(before: Value, after: Value) -> Vec<String> {
        let [before, after] = [before, after].map(|status| Application::read(&json!({"status": status}), None));
        between(&before, &after).into_iter().map(|event| event.message).collect()
    }

    fn status(sync: &str, phase: &str, automated: bool) -> Value {
        let operation = json!({"sync": {}, "initiatedBy": {"automated": automated}});
        let state = json!({"phase": phase, "operation": operation, "syncResult": {"revision": "abc"}});
        json!({"sync": {"status": sync}, "health": {"status": "Healthy"}, "operationState": state})
    }

    #[test]
    fn a_write_gets_an_event_for_each_change() {
        let first = json!({"sync": {"status": "OutOfSync"}, "health": {"status": "Healthy"}});
        assert!(messages(json!({}), first.clone()).is_empty());
        assert!(messages(first.clone(), status("OutOfSync", "Running", false)).is_empty());
        let running = status("OutOfSync", "Running", true);
        assert_eq!(messages(first.clone(), running.clone()), ["Initiated automated sync to 'abc'"]);
        assert_eq!(
            messages(running, status("Synced", "Succeeded", true)),
            ["Sync operation to abc succeeded", "Updated sync status: OutOfSync -> Synced"]
        );
        let mut blocked = first.clone();
        blocked["conditions"] = json!([{"type": "DeletionError", "message": "no project"}]);
        assert_eq!(messages(first, blocked.clone()), ["Unable to delete application resources: no project"]);
        assert!(messages(blocked.clone(), blocked).is_empty());
    }
}
