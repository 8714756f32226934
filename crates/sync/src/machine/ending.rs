//! After the waves: SyncFail hooks, termination, and what becomes of hook objects.

use std::time::Duration;

use swell_api::{EndReason, Ending};
use swell_health::Status;

use super::{Machine, Stage, Verb, after, step::State};
use crate::{Action, Phase};

/// How long a terminated plan waits for the cluster. The applier goes on deleting its hooks after it has ended.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(5);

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
        Ending::new(EndReason::TaskFailed, format!("{summary}, reason: {}", reasons.join("; ")))
    }

    /// They all start together, and the operation fails whatever they come to.
    pub(super) fn run_failure_hooks(&mut self, ending: Ending) -> Option<Stage> {
        let first = self.plan.tasks.partition_point(|task| task.phase < Phase::SyncFail);
        if self.plan.tasks.get(first).is_some_and(|task| task.phase == Phase::SyncFail) {
            self.reach_wave_of(first);
            let remainder = self.run_wave();
            if !remainder.is_empty() {
                self.show_wait(remainder);
                return None;
            }
        }
        Some(Stage::Cleanup(ending))
    }

    /// A terminate ends every stage but the cleanup, and cannot be taken back.
    pub(super) fn heed_terminate(&mut self) {
        let Some(ending) = self.control.termination() else { return };
        self.terminated_at.get_or_insert(self.now);
        if !matches!(self.stage, Stage::Cleanup(_) | Stage::Finished(_)) {
            self.stage = Stage::Cleanup(ending.clone());
        }
    }

    /// Whether the cleanup has yet to hear of an effect or a hook, and still has time for that.
    fn awaits_cluster(&mut self) -> bool {
        let is_open = self.is_busy() || self.outline.hooks.iter().any(|hook| self.observed(*hook).is_none());
        is_open && !self.terminated_at.is_some_and(|moment| self.has_reached(after(moment, TERMINATE_TIMEOUT)))
    }

    pub(super) fn clean_up(&mut self, ending: Ending) -> Option<Stage> {
        // A write in flight may yet create a hook.
        if self.awaits_cluster() {
            return None;
        }
        let (plan, hooks) = (self.plan.clone(), self.outline.hooks.clone());
        for &index in &hooks {
            let task = &plan.tasks[index];
            let live = self.live(index).filter(|live| *live.hook_run == plan.hook_run(task));
            // A predecessor may have created the hook without getting that on record.
            let exists = live.is_some();
            let health = live.and_then(|live| live.health.as_ref());
            let is_running =
                health.is_some_and(|health| matches!(health.status, Status::Progressing | Status::Suspended));
            let step = &mut self.steps[index];
            if !step.is_over() && (exists || step.holds_hook) {
                step.holds_hook = true;
                step.interrupted = true;
                self.conclude(index, State::Unhealthy, "Terminated");
            } else if step.resumed && step.state == State::Unhealthy && is_running {
                // A predecessor recorded that it cut the hook short, and did not get to delete it.
                step.interrupted = true;
            }
        }
        if self.control.recorded < self.checkpoint {
            return None;
        }
        for index in hooks {
            let Action::Hook(policy) = plan.tasks[index].action else { continue };
            let step = &mut self.steps[index];
            let by_policy = match ending.reason {
                EndReason::Succeeded => policy.on_success,
                // As in Argo CD, the hooks that had ended stay, for whoever stopped the sync to look at.
                EndReason::Terminated => false,
                _ => policy.on_failure,
            };
            if step.holds_hook && !step.discarded && (by_policy || step.interrupted) {
                step.discarded = true;
                step.released = true;
                self.start(index, Verb::Discard);
            }
        }
        self.release_recorded_hooks();
        (!self.awaits_cluster()).then_some(Stage::Finished(ending))
    }

    /// A hook that is over may go, as by its time to live, once its result is stored.
    pub(super) fn release_recorded_hooks(&mut self) {
        while let Some(&(checkpoint, index)) = self.unreleased.first()
            && checkpoint <= self.control.recorded
        {
            self.unreleased.pop_first();
            if !std::mem::replace(&mut self.steps[index].released, true) {
                self.start(index, Verb::Release);
            }
        }
    }
}
