//! What a Helm release's marker changes about a plan.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;
use swell_release::Event;

use crate::{Phase, Plan, Task};

/// One that Helm's annotation alone makes a hook.
pub(crate) fn is_helm_hook(manifest: &Value) -> bool {
    manifest.annotation(names::HELM_HOOK).is_some() && manifest.annotation(names::HOOK).is_none()
}

/// Gives the markers a step after all others, so that a record stands for a release whose hooks have succeeded, and
/// lasts as long as any of its objects.
pub(crate) fn put_markers_last(tasks: &mut [Task], is_marker: impl Fn(&Task) -> bool) {
    let others = tasks.iter().filter(|task| !is_marker(task) && task.phase != Phase::SyncFail);
    let Some((phase, wave)) = others.map(Task::step).max().filter(|(phase, _)| *phase >= Phase::Sync) else { return };
    for task in tasks.iter_mut().filter(|task| is_marker(task)) {
        (task.phase, task.wave) = (phase, wave.saturating_add(1));
    }
}

/// Only Helm's records tell an install from an upgrade, and only the applier reads them. `events` are the indexes of
/// the markers that make a new revision, and what that is.
pub fn fit(plan: &mut Plan, events: &[(usize, Event)]) {
    for (marker, _) in events {
        plan.tasks[*marker].in_sync_at = None;
    }
    plan.tasks.retain(|task| {
        let is_due = || events.iter().any(|(_, event)| event.runs(&task.manifest, task.phase == Phase::PostSync));
        // A predecessor's hook has yet to be let go.
        let has_begun =
            || plan.resumed.iter().any(|result| result.key() == task.key && result.hook_type == task.phase.name());
        !(task.is_hook() && is_helm_hook(&task.manifest)) || is_due() || has_begun()
    });
}
