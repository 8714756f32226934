//! After the waves: SyncFail hooks, termination, and what becomes of hook objects.

use swell_api::OperationPhase;

use super::{
    Ending, Machine, Stage, Verb,
    step::{INTERRUPTED, State},
    waves::name,
};
use crate::{Action, Phase, Stop};

/// A message names this many failures; the results hold all of them.
const NAMED_FAILURES: usize = 3;

impl Machine {
    pub(super) fn failure(&self, summary: &str) -> Ending {
        let failed = self
            .steps
            .iter()
            .zip(&self.plan.tasks)
            .filter(|(step, task)| step.has_failed() && task.phase != Phase::SyncFail);
        let mut reasons: Vec<_> = failed
            .map(|(step, task)| {
                let hook = if task.is_hook() { format!("{} hook ", task.phase.name()) } else { String::new() };
                format!("{hook}{} {:?}: {}", task.key.kind, task.key.name, step.message)
            })
            .collect();
        if reasons.len() > NAMED_FAILURES {
            let more = format!("and {} more", reasons.len() - NAMED_FAILURES);
            reasons.splice(NAMED_FAILURES.., [more]);
        }
        Ending {
            phase: OperationPhase::Failed,
            message: format!("{summary}, reason: {}", reasons.join("; ")),
            stopped: false,
        }
    }

    /// They all start together, and the operation fails whatever they come to.
    pub(super) fn run_failure_hooks(&mut self, ending: Ending) -> Option<Stage> {
        if let Some(first) = self.plan.tasks.iter().position(|task| task.phase == Phase::SyncFail) {
            let remainder = self.run_wave(self.wave_of(first));
            if self.note(remainder) {
                return None;
            }
        }
        Some(Stage::Cleanup(ending))
    }

    pub(super) fn terminated(&self) -> Option<Stage> {
        let Some(Stop::Terminate(message)) = &self.control.stop else { return None };
        let ending = Ending { phase: OperationPhase::Failed, message: message.clone(), stopped: true };
        (!matches!(self.stage, Stage::Cleanup(_) | Stage::Finished(_))).then_some(Stage::Cleanup(ending))
    }

    pub(super) fn clean_up(&mut self, ending: Ending) -> Option<Stage> {
        // A write in flight may yet create a hook.
        if self.is_busy() {
            return None;
        }
        let plan = self.plan.clone();
        for (index, task) in plan.tasks.iter().enumerate() {
            // A predecessor may have created the hook without getting that on record.
            let is_unrecorded =
                task.is_hook() && self.live(index).is_some_and(|live| *live.hook_run == plan.hook_run(task));
            if !self.steps[index].is_over() && (is_unrecorded || self.steps[index].holds_hook) {
                self.steps[index].holds_hook = true;
                self.steps[index].interrupted = true;
                self.conclude(index, State::Unhealthy, format!("{} {INTERRUPTED}", name(task)));
            }
        }
        if self.control.recorded < self.checkpoint {
            return None;
        }
        for (index, task) in plan.tasks.iter().enumerate() {
            let Action::Hook(policy) = task.action else { continue };
            let step = &mut self.steps[index];
            let by_policy = if ending.phase.is_failure() { policy.on_failure } else { policy.on_success };
            if step.holds_hook && !step.discarded && (by_policy || step.interrupted) {
                (step.discarded, step.released) = (true, true);
                self.start(index, Verb::Discard);
            }
        }
        self.release_recorded_hooks();
        (!self.is_busy()).then_some(Stage::Finished(ending))
    }

    /// A hook that is over may go, as by its time to live, once its result is stored.
    pub(super) fn release_recorded_hooks(&mut self) {
        for index in 0..self.steps.len() {
            let step = &mut self.steps[index];
            if step.holds_hook
                && step.is_over()
                && !step.released
                && !step.busy
                && step.checkpoint <= self.control.recorded
            {
                step.released = true;
                self.start(index, Verb::Release);
            }
        }
    }
}
