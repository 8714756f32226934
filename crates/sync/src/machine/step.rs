//! How far one task has got.

use std::collections::HashMap;

use jiff::Timestamp;
use swell_api::{OperationPhase, ResourceResult, ResultCode, WriteFailure};

use crate::{Action, Live, Observed, Plan, Task, summary::container_images};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Pending,
    /// A predecessor started this hook: find it, and never create it again.
    Orphaned,
    /// The object that stood in the way, or the pruned one, is going.
    Removing {
        uid: Box<str>,
        not_before: Timestamp,
    },
    /// Written, or in no need of it; now it has to be seen, and perhaps be healthy.
    Awaiting(Option<Write>),
    Succeeded,
    /// Written and seen. Nothing waits for its health, so its result stays Running, as in Argo CD.
    Applied,
    /// Not done, on purpose.
    Skipped,
    /// The API server refused it.
    Refused,
    /// It was written, and then went wrong.
    Unhealthy,
}

/// Our own write. Only an observation at or after it says anything about it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Write {
    pub uid: Box<str>,
    pub version: Box<str>,
    /// Until then, an unchanged status may be about the former spec.
    pub settled_at: Timestamp,
    /// When to stop trusting the watch to show it, and read it directly.
    pub overdue_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Step {
    pub state: State,
    pub message: String,
    /// Why the write was refused, if it was.
    pub failure: Option<WriteFailure>,
    /// The watch's latest word on the object.
    pub observed: Option<Observed>,
    /// The object as it last was, if it has gone since.
    pub last_seen: Option<Box<Live>>,
    /// Its entry among the machine's timers.
    pub timer: Option<Timestamp>,
    /// A predecessor recorded its result.
    pub resumed: bool,
    /// How often a write that is denied is still repeated, and when next.
    pub access_retries: u32,
    pub retry_at: Option<Timestamp>,
    /// An effect is in flight.
    pub busy: bool,
    /// It was in sync, and so was not written.
    pub unchanged: bool,
    /// The dry runs have dealt with it.
    pub checked: bool,
    /// A prune that the waves have gone on without. It is taken up again if its fate changes before the end.
    pub deferred: bool,
    /// How often something was deleted to make way.
    pub clearings: u32,
    /// A hook object of this run may exist.
    pub holds_hook: bool,
    /// The hook was still running when the operation was stopped.
    pub interrupted: bool,
    pub released: bool,
    pub discarded: bool,
    /// The checkpoint that records this hook's result.
    pub checkpoint: u64,
}

impl Step {
    pub fn see(&mut self, observed: Observed) {
        let is_present = observed.live().is_some();
        match self.observed.replace(observed) {
            _ if is_present => self.last_seen = None,
            Some(Observed::Present(live)) => self.last_seen = Some(live),
            _ => {}
        }
    }

    pub fn is_over(&self) -> bool {
        self.has_failed() || matches!(self.state, State::Succeeded | State::Applied | State::Skipped)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Refused | State::Unhealthy)
    }

    pub fn has_begun(&self) -> bool {
        self.busy || self.state != State::Pending
    }

    /// The steps of a plan, given what a predecessor recorded; and the records that match no task.
    pub fn resume(plan: &Plan) -> (Vec<Self>, Vec<ResourceResult>) {
        let identity = |result: &ResourceResult| (result.key(), result.hook_type.clone());
        let mut recorded: HashMap<_, _> = plan.resumed.iter().map(|result| (identity(result), result)).collect();
        let hook_type = |task: &Task| if task.is_hook() { task.phase.name().to_owned() } else { String::new() };
        let results: Vec<_> =
            plan.tasks.iter().map(|task| recorded.remove(&(task.key.clone(), hook_type(task)))).collect();
        let begun = plan.tasks.iter().zip(&results).filter(|(task, result)| result.is_some() && !task.is_prune());
        let reached = begun.map(|(task, _)| task.step()).max();

        let step = |(task, result): (&Task, Option<&ResourceResult>)| {
            let Some(result) = result else { return Self::default() };
            let state = match result.hook_phase.unwrap_or_default() {
                phase if phase.is_failure() && result.status == Some(ResultCode::SyncFailed) => State::Refused,
                phase if phase.is_failure() => State::Unhealthy,
                // The last wave succeeds without being healthy, and the new plan may have a later one.
                OperationPhase::Succeeded if task.is_hook() || (!task.is_prune() && Some(task.step()) < reached) => {
                    State::Succeeded
                }
                _ if task.is_hook() => State::Orphaned,
                _ if task.action == Action::EnsureNamespace && Some(task.step()) < reached => State::Applied,
                _ => State::Pending,
            };
            let message = result.message.clone();
            Self {
                state,
                message,
                failure: result.failure,
                resumed: true,
                holds_hook: task.is_hook(),
                checkpoint: 1,
                ..Self::default()
            }
        };
        let steps = plan.tasks.iter().zip(results).map(step).collect();
        (steps, plan.resumed.iter().filter(|result| recorded.contains_key(&identity(result))).cloned().collect())
    }

    /// The entry for `syncResult.resources`, once there is something to say.
    pub fn result(&self, task: &Task, plan: &Plan) -> Option<ResourceResult> {
        if self.unchanged && !self.has_failed() && plan.options.is_on("ApplyOutOfSyncOnly") {
            return None;
        }
        let done = if task.is_prune() { ResultCode::Pruned } else { ResultCode::Synced };
        let (status, phase) = match &self.state {
            State::Pending => return None,
            State::Removing { .. } | State::Skipped if !task.is_prune() => return None,
            State::Orphaned | State::Removing { .. } | State::Awaiting(_) | State::Applied => {
                (done, OperationPhase::Running)
            }
            State::Succeeded => (done, OperationPhase::Succeeded),
            State::Skipped => (ResultCode::PruneSkipped, OperationPhase::Succeeded),
            State::Refused => (ResultCode::SyncFailed, OperationPhase::Failed),
            State::Unhealthy => (done, OperationPhase::Failed),
        };
        let key = task.key.clone();
        Some(ResourceResult {
            group: key.group,
            version: task.version.clone(),
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
            failure: self.failure,
            status: Some(status),
            message: self.message.clone(),
            hook_type: if matches!(task.action, Action::Hook(_)) { task.phase.name().into() } else { String::new() },
            hook_phase: Some(phase),
            sync_phase: task.phase.name().into(),
            images: container_images(&task.manifest),
        })
    }
}

/// Names an object as Argo CD's messages do.
pub(super) fn name(task: &Task) -> String {
    format!("{}/{}/{}", task.key.group, task.key.kind, task.key.name)
}

/// Words a result as kubectl does: `deployment.apps/web created`.
pub(super) fn describe(task: &Task, what: &str) -> String {
    let group = if task.key.group.is_empty() { String::new() } else { format!(".{}", task.key.group) };
    format!("{}{group}/{} {what}", task.key.kind.to_lowercase(), task.key.name)
}
