//! Decides, from a comparison of the target revision, whether an automatic sync starts.

use swell_api::{Condition, EndReason, OperationId, OperationState, Reason, SyncCode, Wait};
use swell_sync::{
    Comparison, Journal,
    auto::{
        self, Decision, DriftTimes, Situation,
        direction::{Course, Render, Step, course},
    },
};

use crate::{context::Context, dependencies, generated, probe::FailureProbe, rendered::Rendered};

/// An `AutomaticSync` says whether a comparison starts an operation.
pub enum AutomaticSync {
    None,
    /// One is called for, and the condition says why it does not start.
    Held(Condition),
    Begins(Box<OperationState>),
}

/// `Automation` remembers what automatic syncs depend on, beside the last operation.
#[derive(Default)]
pub struct Automation {
    drift: DriftTimes,
    pub probe: FailureProbe,
}

impl Automation {
    pub fn decide(
        &mut self,
        journal: &Journal,
        rendered: &Rendered,
        comparison: &Comparison,
        confirmed: Option<u64>,
        context: &mut Context,
    ) -> AutomaticSync {
        let (spec, now, last) = (context.spec, context.now, journal.last());
        // One sync starts in order to fail, and so to say why there are no more.
        let was_refused = last.is_some_and(|last| last.end_reason == Some(EndReason::InvalidSpec));
        if (was_refused && !spec.intent.sync_refusal.is_empty()) || !spec.intent.deletion_deferred_since.is_empty() {
            return AutomaticSync::None;
        }
        let is_synced = comparison.sync() == SyncCode::Synced;
        if is_synced {
            self.probe = FailureProbe::default();
        }
        let cause_cleared = !is_synced
            && spec.scope.spec.automated().is_some()
            && last.is_some_and(|last| self.probe.has_cleared(last, rendered, context));
        let wanted = spec.sources_at(&rendered.desired);
        let may_prune = context.cluster.members().may_prune(&context.identity.name);
        self.drift.observe(comparison, now);
        let situation = Situation {
            scope: &spec.scope,
            comparison,
            wanted: &wanted,
            last,
            cause_cleared,
            may_prune,
            drift: &self.drift,
            now,
        };
        let operation = match auto::decide(&situation) {
            Decision::Nothing => return AutomaticSync::None,
            Decision::Refuse(condition) => return AutomaticSync::Held(condition),
            Decision::BackOff { until, wait } => {
                context.wake_by(until);
                return AutomaticSync::Held(wait.into());
            }
            Decision::Start(operation) => operation,
        };

        // The render's own conditions say what it waits for.
        if generated::refusal(rendered, spec, &operation).is_some() {
            return AutomaticSync::None;
        }
        let render = Render { sequence: rendered.desired.sequence, has_failed: false };
        if let Course::Wait(wait) = course(Step::Start, Some(render), confirmed) {
            return AutomaticSync::Held(wait.into());
        }
        if let Some(why) = spec.window_refusal(now, false, None) {
            context.wake_by(spec.next_window_change(now));
            return AutomaticSync::Held(Wait::new(Reason::Window, format!("automatic sync is {why}")).into());
        }
        // Undoing drift restores what was already allowed to go out.
        let is_heal = operation.sync.as_ref().is_some_and(|sync| sync.self_heal_attempts_count > 0);
        if !is_heal && let Some(wait) = dependencies::hold(std::slice::from_ref(&wanted), context) {
            return AutomaticSync::Held(wait.into());
        }

        let predecessor = last.map(|last| last.id().to_string()).unwrap_or_default();
        let inputs = [&spec.scope.uid, &predecessor, &rendered.desired.bundle].map(String::as_str);
        let id = OperationId::derive(journal.next_sequence(), inputs);
        let state = OperationState { sync_result: Some(wanted), ..OperationState::begin(*operation, id, now.into()) };
        AutomaticSync::Begins(Box::new(state))
    }
}
