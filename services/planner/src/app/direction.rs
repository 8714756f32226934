//! Keeps an Application from going back to an older commit by itself. [`swell_sync::auto::direction`] decides.

use swell_api::{EndReason, Ending};
use swell_api::{OperationId, OperationPhase, OperationState, SyncResult, set::GIVES_WAY_INFO};
use swell_sync::{
    Plan,
    auto::{
        self,
        direction::{Course, Render, Step, course},
    },
    machine::Progress,
};

use super::{
    App,
    rendered::{Rendered, Slot},
    spec::Spec,
};

/// What has been decided about an operation, for as long as no other shard works on it.
#[derive(Default)]
pub enum Clearance {
    #[default]
    None,
    /// The last holder of the cluster reported it as running. Nothing is decided yet.
    Reported(OperationId),
    Granted(OperationId),
    /// It may only see its hooks to their end, and then ends with this message.
    Ending(OperationId, String),
}

impl Clearance {
    /// Once another process has reported, what this one had decided no longer holds.
    pub fn after_report(operations: &[OperationState]) -> Self {
        operations.last().filter(|state| !state.is_finished()).map_or(Self::None, |state| Self::Reported(state.id()))
    }
}

impl App {
    /// Why no automatic sync may start from this render.
    pub(super) fn start_refusal(&self, rendered: &Rendered) -> Option<&'static str> {
        let render = Render { sequence: rendered.desired.sequence, has_failed: false };
        match course(Step::Start, Some(render), self.confirmed) {
            Course::Wait(why) => Some(why),
            Course::Go | Course::End(_) => None,
        }
    }

    /// Whether the journal's current operation may be handed to the applier. If not, it waits or has been ended.
    pub(super) fn may_resume(&mut self, spec: &Spec, target: &Slot, operand: &Slot) -> bool {
        // An operation that is being terminated writes nothing.
        let is_terminated = self.stop(spec, target).is_some_and(|stop| stop.reason != EndReason::Superseded);
        let Some(state) = self.journal.last().filter(|_| !is_terminated) else { return true };
        let id = state.id();
        let has_ended = self.journal.ended_requests().contains(&id.to_string());
        let step = match &self.clearance {
            _ if has_ended => Step::Request { has_ended },
            Clearance::Granted(granted) if *granted == id => return true,
            // Nothing is written before its manifests have come, and only they tell whether they are the target's.
            _ if matches!(operand, Slot::Pending) && !state.operation.retry.refresh => return true,
            Clearance::Reported(reported)
                if *reported == id && !spec.scope.settings.supersede && follows_target(spec, state) =>
            {
                Step::Finish
            }
            _ if follows_target(spec, state) => {
                Step::ResumeAutomatic { matches_target: matches_target(spec, state, target, operand) }
            }
            _ if state.awaits_retry() && state.operation.retry.refresh => Step::Start,
            _ => Step::Request { has_ended },
        };
        let render = match target {
            Slot::Pending => None,
            Slot::Failed(desired, _) => Some(Render { sequence: desired.sequence, has_failed: true }),
            Slot::Ready(rendered) => Some(Render { sequence: rendered.desired.sequence, has_failed: false }),
        };
        let has_hooks = !state.awaits_retry() && state.results().iter().any(|result| !result.hook_type.is_empty());
        match course(step, render, self.confirmed) {
            Course::Go => {
                self.clearance = Clearance::Granted(id);
                true
            }
            Course::Wait(why) => {
                // The message of one that awaits its retry says why it failed.
                if let Some(state) = self.journal.current().filter(|state| !state.awaits_retry()) {
                    state.message = why.into();
                }
                false
            }
            // Only the applier can deal with hooks that may still run, and only with their manifests.
            Course::End(message) if has_hooks && matches!(operand, Slot::Ready(_)) => {
                self.clearance = Clearance::Ending(id, message);
                true
            }
            Course::End(message) => {
                self.conclude(OperationPhase::Failed, &message, false);
                false
            }
        }
    }

    fn ending(&self) -> Option<&str> {
        match &self.clearance {
            Clearance::Ending(id, message) if self.journal.last().is_some_and(|state| state.id() == *id) => {
                Some(message)
            }
            _ => None,
        }
    }

    /// Leaves an operation that is ending only the hooks that it has begun.
    pub(super) fn restrict_plan(&self, plan: &mut Plan) {
        if self.ending().is_some() {
            let Plan { tasks, resumed, .. } = plan;
            tasks.retain(|task| {
                task.is_hook()
                    && resumed.iter().any(|result| result.key() == task.key && result.hook_type == task.phase.name())
            });
        }
    }

    /// However its hooks end, an operation that is ending has not synced its commit, and is not tried again.
    pub(super) fn restrict_outcome(&self, progress: &mut Progress) {
        if let (Some(message), Some(ending)) = (self.ending(), &mut progress.ending) {
            *ending = Ending::new(EndReason::Superseded, message);
        }
    }
}

/// Whether it was started to reach the newest commit, and a newer one would be synced in its place.
fn follows_target(spec: &Spec, state: &OperationState) -> bool {
    let is_rollout = state.operation.info.iter().any(|info| info.name == GIVES_WAY_INFO);
    state.operation.initiated_by.automated && (spec.scope.spec.automated().is_some() || is_rollout)
}

fn matches_target(spec: &Spec, state: &OperationState, target: &Slot, operand: &Slot) -> bool {
    let desired = match (target, operand) {
        (Slot::Pending, _) => return false,
        (Slot::Ready(target), Slot::Ready(operand)) if target.drawn_targets().list == operand.drawn_targets().list => {
            return true;
        }
        (Slot::Ready(target), _) => &target.desired,
        (Slot::Failed(desired, _), _) => desired,
    };
    let own = &spec.scope.spec;
    let wanted = SyncResult::of(own.all_sources(), &desired.revisions, own.is_multi_source());
    let is_same =
        |began: &SyncResult| began.all_revisions() == wanted.all_revisions() && auto::same_sources(began, &wanted);
    state.sync_result.as_ref().is_some_and(is_same)
}
