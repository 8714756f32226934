//! What a Flux object's own status says.

use serde_json::Value;
use swell_api::foreign;
use swell_manifest::Object;

use crate::State;

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Null if there is none.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object.list_at("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_suspended(object: &Value) -> bool {
    object["spec"]["suspend"] == true
}

/// No controller answers a request to reconcile it.
pub fn is_static(object: &Value) -> bool {
    [foreign::ALERT.kind, foreign::EXTERNAL_ARTIFACT.kind].contains(&object.kind())
        || (object.kind() == foreign::HELM_REPOSITORY.kind && object["spec"]["type"] == "oci")
}

/// What it last applied or fetched.
pub fn revision_of(object: &Value) -> Option<&str> {
    ["/status/artifact/revision", "/status/lastAppliedRevision", "/status/history/0/chartVersion"]
        .into_iter()
        .find_map(|pointer| object.pointer(pointer)?.as_str())
}

pub(super) fn is_stalled(object: &Value) -> bool {
    condition(object, "Stalled")["status"] == "True"
}

pub(super) fn is_behind(object: &Value) -> bool {
    object.int_at("/status/observedGeneration").is_some_and(|seen| Some(seen) < object.int_at("/metadata/generation"))
}

pub(super) fn awaits_dependency(object: &Value) -> bool {
    condition(object, "Ready")["reason"] == "DependencyNotReady"
}

pub(super) fn has_failed(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    is_stalled(object) || (ready["status"] == "False" && ready["reason"] != "Progressing" && !awaits_dependency(object))
}

pub fn state_of(object: &Value) -> State {
    let ready = condition(object, "Ready");
    match ready.str_at("/status") {
        _ if object.is_deleting() => State::Terminating,
        _ if is_suspended(object) => State::Suspended,
        "False" if ready["reason"] == "HealthCheckFailed" => State::Degraded,
        _ if has_failed(object) => State::Failed,
        // Only an ExternalArtifact, of the static kinds, is given a status.
        _ if is_static(object) && object.kind() != foreign::EXTERNAL_ARTIFACT.kind => State::Synced,
        "" => State::Unknown,
        "True" if !is_behind(object) && condition(object, "Reconciling")["status"] != "True" => State::Synced,
        _ => State::Progressing,
    }
}

/// In the words of an Application's status.
pub fn sync_and_health_of(object: &Value) -> (&'static str, &'static str) {
    match state_of(object) {
        State::Synced => ("Synced", "Healthy"),
        State::Degraded => ("Synced", "Degraded"),
        State::Failed => ("OutOfSync", "Degraded"),
        State::Progressing if awaits_dependency(object) || is_behind(object) => ("OutOfSync", "Progressing"),
        State::Progressing => ("Synced", "Progressing"),
        State::Suspended => ("Unknown", "Suspended"),
        _ => ("Unknown", "Unknown"),
    }
}

/// How far its controller has come with the latest spec and the latest request to reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Pending,
    /// The attempt failed, and another will follow.
    Retrying,
    Stalled,
    Ready,
}

impl Progress {
    pub fn of(object: &Value) -> Self {
        let handled = object.str_at("/status/lastHandledReconcileAt");
        match state_of(object) {
            State::Synced if is_static(object) => Self::Ready,
            _ if object.annotation(REQUESTED_AT).is_some_and(|requested| requested != handled) => Self::Pending,
            State::Synced => Self::Ready,
            _ if is_stalled(object) && !is_behind(object) => Self::Stalled,
            State::Failed | State::Degraded => Self::Retrying,
            _ => Self::Pending,
        }
    }
}
