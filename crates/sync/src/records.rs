//! Turns Helm's rules into policies on tasks, and decides what becomes of the records that a task has.
//!
//! A release's marker is the only object that has records. The applier lists them by [`Task::records`], asks here, and
//! writes what it is told, so it needs to know nothing of Helm.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;
use swell_api::names;
use swell_manifest::{Object, ObjectKey};
use swell_release::{Change, Event, History, InvalidRelease, Marker, ReleaseBusy, marker::release_of};

use crate::{
    Live, Phase, Plan, Revision, Task,
    gate::{Cause, Fate, Neighbours, Permit, fate},
};

/// A `RecordWrite` changes one record. One that exists carries the version at which it was listed.
pub enum RecordWrite {
    Create(Value),
    Replace(Value),
    Delete(ObjectKey, Permit),
}

/// A `RecordError` says why no record may be written. A person has to act, or another tool has to finish.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Invalid(#[from] InvalidRelease),
    #[error(transparent)]
    Busy(#[from] ReleaseBusy),
}

/// Returns the label selector of the object's records, if it has any.
pub(crate) fn selector_of(key: &ObjectKey) -> Option<String> {
    release_of(key).map(swell_release::selector)
}

/// Whether Helm's annotation alone makes the manifest a hook.
pub(crate) fn is_helm_hook(manifest: &Value) -> bool {
    manifest.annotation(names::HELM_HOOK).is_some() && manifest.annotation(names::HOOK).is_none()
}

/// Has each of Helm's hooks run only on an install or on an upgrade, as it asks, if the plan deploys a release.
pub(crate) fn restrict_hooks(tasks: &mut [Task]) {
    if !tasks.iter().any(Task::writes_records) {
        return;
    }
    for task in tasks.iter_mut().filter(|task| task.is_hook() && is_helm_hook(&task.manifest)) {
        let runs = |event: &Event| event.runs(&task.manifest, task.phase == Phase::PostSync);
        task.only_for = Some([Event::Install, Event::Upgrade].into_iter().filter(runs).map(revision_of).collect());
    }
}

fn revision_of(event: Event) -> Revision {
    match event {
        Event::Install => Revision::First,
        Event::Upgrade => Revision::Later,
    }
}

/// Gives the markers a step after all others, so that a record stands for a release whose hooks have succeeded, and
/// lasts as long as any of its objects.
pub(crate) fn put_markers_last(tasks: &mut [Task], is_marker: impl Fn(&Task) -> bool) {
    let others = tasks.iter().filter(|task| !is_marker(task) && task.phase != Phase::SyncFail);
    let Some((phase, wave)) = others.map(Task::step).max().filter(|(phase, _)| *phase >= Phase::Sync) else { return };
    for task in tasks.iter_mut().filter(|task| is_marker(task)) {
        task.phase = phase;
        task.wave = wave.saturating_add(1);
    }
}

fn history(task: &Task, records: Vec<Value>) -> History {
    History::new(release_of(&task.key).unwrap_or_default(), records)
}

/// Returns the revision that writing the task adds to its records, unless they are up to date.
pub fn next_revision(plan: &Plan, task: &Task, records: Vec<Value>) -> Result<Option<Revision>, RecordError> {
    let marker = Marker::read(&task.manifest, &plan.writing.app)?;
    let history = history(task, records);
    // An attempt that is under way fails at the write instead, so that its hooks are let go.
    if plan.resumed.is_empty() {
        history.check_idle()?;
    }
    Ok(history.event(&marker, task.in_sync_at.is_some()).map(revision_of))
}

/// Drops the hooks that are not due. `revisions` holds each task that has a [`next_revision`], by its index.
pub fn fit(plan: &mut Plan, revisions: &[(usize, Revision)]) {
    for (index, _) in revisions {
        plan.tasks[*index].in_sync_at = None;
    }
    // A hook that a predecessor began has yet to be let go.
    let begun: HashSet<_> = plan.resumed.iter().map(|result| (result.key(), result.hook_type.as_str())).collect();
    plan.tasks.retain(|task| {
        let Some(only_for) = &task.only_for else { return true };
        revisions.iter().any(|(_, revision)| only_for.contains(revision))
            || begun.contains(&(task.key.clone(), task.phase.name()))
    });
}

/// Lists the writes that precede the task's own.
pub fn before_write(
    plan: &Plan,
    task: &Task,
    records: Vec<Value>,
    now: Timestamp,
) -> Result<Vec<RecordWrite>, RecordError> {
    let marker = Marker::read(&task.manifest, &plan.writing.app)?;
    Ok(permitted(plan, task, history(task, records).deploy(&marker, task.in_sync_at.is_some(), now)?))
}

/// Lists the writes that precede the prune of the task's object.
pub fn before_prune(plan: &Plan, task: &Task, records: Vec<Value>) -> Vec<RecordWrite> {
    permitted(plan, task, history(task, records).uninstall())
}

/// Leaves out the deletions that the gate does not permit.
fn permitted(plan: &Plan, task: &Task, changes: Vec<Change>) -> Vec<RecordWrite> {
    let cause = Cause::ReleaseRecord { release: release_of(&task.key).unwrap_or_default() };
    let permit = |change| match change {
        Change::Create(record) => Some(RecordWrite::Create(record)),
        Change::Replace(record) => Some(RecordWrite::Replace(record)),
        Change::Delete(record) => {
            let key = ObjectKey::of(&record);
            match fate(&key, &Live::of(&record, &plan.writing.tracking), cause, &Neighbours::default()) {
                Fate::Delete(permit) => Some(RecordWrite::Delete(key, permit)),
                _ => None,
            }
        }
    };
    changes.into_iter().filter_map(permit).collect()
}
