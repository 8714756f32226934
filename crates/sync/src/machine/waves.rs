//! The waves: in each, prune, then apply kind by kind, then wait until all of it is healthy.

use std::{collections::BTreeSet, ops::Range};

use swell_api::{EndReason, Ending, Reason, Wait, WaveTime};

use super::{
    Machine, Stage,
    step::State,
    task::delay,
    waits::{Remainder, Waits},
};
use crate::{Action, Phase};

/// A `Wave` is the one that the plan has reached. Its sets hold indexes of tasks.
#[derive(Default)]
pub(super) struct Wave {
    pub tasks: Range<usize>,
    /// The tasks that have been woken.
    pub due: BTreeSet<usize>,
    /// The next wave waits for this one's health.
    gated: bool,
    has_begun: bool,
    /// The tasks that still have something to send. Later batches may depend on them.
    sending: BTreeSet<usize>,
    /// The tasks that wait for an earlier batch.
    held_back: BTreeSet<usize>,
    waits: Waits,
}

impl Wave {
    fn may_send(&self, task: usize, batches: &[usize]) -> bool {
        self.sending.first().is_none_or(|first| *first >= task || batches[*first] == batches[task])
    }

    /// Takes the first task that has been woken, or that its batch no longer holds back.
    fn pop(&mut self, batches: &[usize]) -> Option<usize> {
        let freed = self.held_back.first().filter(|task| self.may_send(**task, batches));
        let task = *self.due.first().into_iter().chain(freed).min()?;
        self.due.remove(&task);
        self.held_back.remove(&task);
        self.sending.remove(&task);
        Some(task)
    }
}

impl Machine {
    pub(super) fn run_waves(&mut self) -> Option<Stage> {
        loop {
            self.run_deferred_prunes();
            self.awaits_approval = self.deferred.waits.has_approval();
            let Some(first) = self.first_open_or_failed() else { return self.end_waves() };
            self.reach_wave_of(first);
            if !self.wave.has_begun
                && let Some(wait) = self.pause()
            {
                self.waiting = Some(wait);
                return self.give_way();
            }

            let remainder = self.run_wave();
            self.awaits_approval |= self.wave.waits.has_approval();
            let is_in_wave = |tasks: &BTreeSet<usize>| tasks.range(self.wave.tasks.clone()).next().is_some();
            if remainder.can_stop && is_in_wave(&self.refused) {
                return Some(Stage::FailureHooks(self.failure("one or more objects failed to apply")));
            }
            if remainder.is_empty() && is_in_wave(&self.failed) {
                let ending = self.failure("one or more synchronization tasks completed unsuccessfully");
                return Some(Stage::FailureHooks(ending));
            }
            if !remainder.is_empty() {
                return self.wait_or_give_way(remainder);
            }
        }
    }

    fn first_open_or_failed(&mut self) -> Option<usize> {
        while self.steps.get(self.first_open).is_some_and(|step| step.is_over() || step.deferred) {
            self.first_open += 1;
        }
        let first = self.failed.first().map_or(self.first_open, |failed| self.first_open.min(*failed));
        self.plan.tasks.get(first).is_some_and(|task| task.phase != Phase::SyncFail).then_some(first)
    }

    /// All waves are over, and only deferred prunes can be left.
    fn end_waves(&mut self) -> Option<Stage> {
        let mut remainder = self.deferred.waits.remainder();
        if let Some(wait) = self.await_imminent_applications() {
            remainder.add(wait);
        }
        if !remainder.is_empty() {
            return self.wait_or_give_way(remainder);
        }
        Some(Stage::Cleanup(Ending::new(EndReason::Succeeded, "successfully synced (all tasks run)")))
    }

    /// Says why no wave may begin now.
    fn pause(&mut self) -> Option<Wait> {
        self.control.paused.clone().or_else(|| (!self.has_reached(self.delayed_until)).then(delay))
    }

    fn wait_or_give_way(&mut self, remainder: Remainder) -> Option<Stage> {
        let can_stop = remainder.can_stop;
        self.show_wait(remainder);
        if can_stop { self.give_way() } else { None }
    }

    pub(super) fn give_way(&self) -> Option<Stage> {
        self.control.stop.clone().map(Stage::Cleanup)
    }

    /// Says what the operation waits for, unless it is busy.
    pub(super) fn show_wait(&mut self, remainder: Remainder) {
        let Some(mut wait) = remainder.first else { return };
        if self.is_busy() {
            return;
        }
        if wait.cause.reason == Reason::PruneApproval {
            wait.message += &format!(": {}", self.how_to_approve());
        }
        if remainder.shown > 1 {
            wait.message += &format!(" (and {} more)", remainder.shown - 1);
        }
        self.waiting = Some(wait);
    }

    /// Makes the task's wave the current one, unless it is so already.
    pub(super) fn reach_wave_of(&mut self, task: usize) {
        if self.wave.tasks.contains(&task) {
            return;
        }
        let (all, step) = (&self.plan.tasks, self.plan.tasks[task].step());
        let tasks = all.partition_point(|task| task.step() < step)..all.partition_point(|task| task.step() <= step);
        self.wave = Wave {
            due: tasks.clone().collect(),
            gated: self.outline.is_gated(&self.plan, &tasks),
            has_begun: self.steps[tasks.clone()].iter().any(|step| step.has_begun()),
            tasks,
            ..Wave::default()
        };
    }

    /// Looks at the woken tasks of the current wave, in order.
    pub(super) fn run_wave(&mut self) -> Remainder {
        self.start_wave_time();
        while let Some(index) = self.wave.pop(&self.outline.batches) {
            if self.steps[index].deferred {
                continue;
            }
            if !self.steps[index].has_begun() && !self.wave.may_send(index, &self.outline.batches) {
                self.wave.held_back.insert(index);
                self.wave.waits.set(index, None);
                continue;
            }
            let wait = self.look_at(index, self.wave.gated);
            self.wave.waits.set(index, wait);
            let step = &self.steps[index];
            self.wave.has_begun |= step.has_begun();
            let is_clearing = matches!(step.state, State::Removing { .. }) && !self.plan.tasks[index].is_prune();
            if is_clearing || step.state == State::Pending {
                self.wave.sending.insert(index);
            }
        }
        self.wave.waits.remainder()
    }

    fn start_wave_time(&mut self) {
        let first = &self.plan.tasks[self.wave.tasks.start];
        let (phase, wave) = (first.phase.name(), first.wave);
        let is_new = self.timeline.last().is_none_or(|last| (last.phase.as_str(), last.wave) != (phase, wave));
        if is_new && first.action != Action::EnsureNamespace {
            self.end_wave_time();
            self.timeline.push(WaveTime { phase: phase.into(), wave, start: self.now.as_millisecond(), end: None });
        }
    }

    pub(super) fn end_wave_time(&mut self) {
        if let Some(last) = self.timeline.last_mut() {
            last.end.get_or_insert(self.now.as_millisecond());
        }
    }
}
