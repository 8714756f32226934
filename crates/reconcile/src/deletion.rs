//! Takes a deleted Application through its finalizers.

use std::time::Duration;

use jiff::Timestamp;
use swell_api::{EndReason, Ending, Wait, names};
use swell_proto::{self as proto, DeletionProgress};
use swell_sync::{Control, Phase, gate::Approvals, machine::Progress};

use crate::{
    check::{Check, Purpose},
    context::{Context, Retry},
    execution::Execution,
    operation::paused,
    pruning::neighbours,
    slot::{Render, Slot},
    spec::to_json,
};

/// How soon a step that could not be planned is tried again, if nothing changes.
const PLANNING_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    #[default]
    PreDelete,
    Cascade,
    PostDelete,
    Done,
}

/// A `Deletion` knows how far an Application has got through its PreDelete hooks, its cascade and its PostDelete hooks.
pub struct Deletion {
    /// Why the last attempt at the present step failed.
    pub error: String,
    step: Step,
    wait: Option<Wait>,
    retry: Retry,
    approvals: Approvals,
}

impl Default for Deletion {
    fn default() -> Self {
        let retry = Retry::new(Duration::from_secs(2), Duration::from_secs(180));
        Self { error: String::new(), step: Step::default(), wait: None, retry, approvals: Approvals::default() }
    }
}

impl Deletion {
    /// Takes in what an earlier holder of the cluster reported.
    pub fn learn(&mut self, reported: &DeletionProgress) {
        if self.approvals.is_unused() {
            self.approvals = serde_json::from_str(&reported.approvals_json).unwrap_or_default();
        }
        if reported.done {
            self.step = Step::Done;
        } else if reported.pre_delete_done {
            self.step = self.step.max(Step::Cascade);
        }
    }

    /// Returns the check from which the next step is planned, unless the deletion has to wait or is over.
    pub fn next_check(&mut self, request: &proto::Deletion, target: &Slot, context: &mut Context) -> Option<Check> {
        self.wait = context.spec.intent.dependencies.as_ref().and_then(|dependents| dependents.wait());
        if self.wait.is_some() || !self.retry.is_due(context) {
            return None;
        }
        loop {
            match (self.step, &context.spec.error) {
                (Step::Done, _) => return None,
                (_, Some(error)) => {
                    self.fail_to_plan(error, context);
                    return None;
                }
                (Step::PreDelete, _) if request.pre_delete_hooks => {
                    return self.hooks(Phase::PreDelete, target, context);
                }
                (Step::Cascade, _) if !request.propagation.is_empty() => {
                    return Some(Check { purpose: Purpose::Cascade, rendered: None });
                }
                (Step::PostDelete, _) if request.post_delete_hooks => {
                    return self.hooks(Phase::PostDelete, target, context);
                }
                _ => self.advance(),
            }
        }
    }

    /// With the repository gone, the last render serves. Hooks are never skipped for want of one: they may be what takes
    /// the backup.
    fn hooks(&mut self, phase: Phase, target: &Slot, context: &mut Context) -> Option<Check> {
        match (&target.render, &target.last_good) {
            (Render::Loading, _) | (Render::Pending | Render::Ready(_), None) => None,
            (_, Some(rendered)) => Some(Check { purpose: Purpose::Hooks(phase), rendered: Some(rendered.clone()) }),
            (Render::Failed(_, error), None) => {
                let finalizer =
                    if phase == Phase::PreDelete { names::PRE_DELETE_FINALIZER } else { names::POST_DELETE_FINALIZER };
                let way_out = format!("To go on without them, remove the finalizer {finalizer}");
                self.fail_to_plan(format!("cannot render the {} hooks: {error}. {way_out}", phase.name()), context);
                None
            }
        }
    }

    pub fn fail_to_plan(&mut self, error: impl ToString, context: &mut Context) {
        self.error = error.to_string();
        context.wake_by(context.after(PLANNING_RETRY));
    }

    /// Moves on to the next step.
    pub fn advance(&mut self) {
        let step = match self.step {
            Step::PreDelete => Step::Cascade,
            Step::Cascade => Step::PostDelete,
            Step::PostDelete | Step::Done => Step::Done,
        };
        *self = Self { step, ..Self::default() };
    }

    /// Returns what the running plan of the present step is to be told.
    pub fn control(&mut self, execution: &mut Execution, context: &Context) -> Control {
        let request = context.spec.intent.deletion.as_ref();
        let requested_at = request.and_then(|request| request.requested_at.parse().ok()).unwrap_or(Timestamp::MAX);
        // Someone who takes the finalizer off wants the objects to stay.
        let is_called_off =
            request.is_none_or(|request| request.propagation.is_empty() && !execution.prunes.is_empty());
        let stop = if context.spec.is_paused() {
            Some(paused())
        } else if is_called_off || context.spec.intent.suspended {
            Some(Ending::new(EndReason::Terminated, "the deletion was called off"))
        } else {
            execution.forbidden(context)
        };
        let neighbours = neighbours(&execution.prunes, &mut self.approvals, requested_at, context);
        Control { stop, neighbours, ..Control::default() }
    }

    pub fn record(&mut self, progress: Progress, context: &mut Context) {
        self.wait = progress.wait;
        match progress.ending {
            None => {}
            Some(ending) if ending.reason != EndReason::Succeeded => {
                self.error = ending.message;
                self.retry.fail(context);
            }
            // The cascade is over only when a fresh look finds nothing left.
            Some(_) if self.step == Step::Cascade => self.error.clear(),
            Some(_) => self.advance(),
        }
    }

    pub fn progress(&self) -> DeletionProgress {
        DeletionProgress {
            done: self.step == Step::Done,
            pre_delete_done: self.step > Step::PreDelete,
            waiting: self.wait.as_ref().map(|wait| wait.message.clone()).unwrap_or_default(),
            cause: self.wait.as_ref().map(|wait| wait.cause.clone().into()),
            error: self.error.clone(),
            approvals_json: if self.approvals.is_unused() { String::new() } else { to_json(&self.approvals) },
        }
    }
}
