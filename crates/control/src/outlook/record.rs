//! What an Application's status tells a planner that has just started about objects that may be moving.

use swell_api::{Condition, OperationPhase, OperationState, ResourceStatus, ResultCode, SyncCode, Time};
use swell_manifest::ObjectKey;
use swell_proto::Intent;

use crate::application::Application;

pub fn recall(app: &Application, intent: &mut Intent) {
    let status = &app.status;
    let key = |ResourceStatus { group, kind, namespace, name, .. }: &ResourceStatus| {
        ObjectKey::new(group, kind, namespace, name)
    };
    let contested = status.resources.iter().filter(|resource| is_contested(resource));
    intent.contested = contested.map(|resource| swell_sync::key_digest(&key(resource))).collect();

    let error = status.conditions.iter().find(|condition| condition.r#type == Condition::COMPARISON_ERROR);
    let has_never_rendered = status.resources.is_empty() && status.history.is_empty();
    let broken_since =
        error.and_then(|error| if has_never_rendered { Some(app.created) } else { error.last_transition_time });
    if status.sync.status == SyncCode::Unknown {
        intent.broken_since = broken_since.map(microseconds);
    }

    let clean = status.operation_state.as_ref().filter(|state| left_nothing_unpruned(state));
    intent.synced_at = clean.map_or(0, |state| microseconds(state.started_at));
}

/// An object that another Application tracks differs at least in that.
fn is_contested(resource: &ResourceStatus) -> bool {
    resource.status == Some(SyncCode::OutOfSync)
        && !resource.requires_pruning
        && resource.health.as_ref().is_none_or(|health| health.status != "Missing")
}

fn left_nothing_unpruned(state: &OperationState) -> bool {
    state.phase == OperationPhase::Succeeded
        && !state.is_shortened()
        && state.operation.sync.as_ref().is_some_and(|sync| !sync.dry_run && sync.resources.is_empty())
        && state.results().iter().all(|result| result.status != Some(ResultCode::PruneSkipped))
}

fn microseconds(time: Time) -> u64 {
    time.timestamp().as_microsecond().try_into().unwrap_or(0)
}
