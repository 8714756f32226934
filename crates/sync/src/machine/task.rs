//! Takes one task from its write to its health.

use std::time::Duration;

use jiff::Timestamp;
use swell_api::{Reason, Wait};
use swell_health::Status;

use super::{
    Effect, Machine, Outcome, Verb, after,
    preflight::is_access_refusal,
    step::{State, Write, describe, name},
    waits::Blocker,
};
use crate::{
    Action, GroupKind, Live, Observed, Task, is_at_least,
    refusal::{Refusal, unknown_kind},
};

/// A watch that relists can miss an object that lived briefly. After this long, it is read directly.
const OVERDUE: Duration = Duration::from_secs(10);

/// How often an object may turn up again in the way of a write.
const MAX_CLEARINGS: u32 = 10;

/// The pause before the last repetition of a write that is denied. Each earlier pause is half as long.
const LAST_ACCESS_PAUSE: Duration = Duration::from_millis(3200);

impl Machine {
    /// Takes the task as far as it can go, and returns what it then waits for.
    pub(super) fn look_at(&mut self, index: usize, gated: bool) -> Option<Blocker> {
        if let Some(moment) = self.steps[index].timer.take() {
            self.timers.remove(&(moment, index));
        }
        let plan = self.plan.clone();
        let wait = self.run_task(index, &plan.tasks[index], gated);
        if self.steps[index].is_over() {
            for dependent in self.awaiting_definition.remove(&index).unwrap_or_default() {
                self.wake(dependent);
            }
        }
        wait
    }

    /// Whether that moment has come. If not, the task is woken then.
    fn has_task_reached(&mut self, index: usize, moment: Timestamp) -> bool {
        if moment > self.now {
            self.steps[index].timer = Some(moment);
            self.timers.insert((moment, index));
        }
        moment <= self.now
    }

    fn run_task(&mut self, index: usize, task: &Task, gated: bool) -> Option<Blocker> {
        let step = &self.steps[index];
        match step.state.clone() {
            _ if step.is_over() => None,
            _ if step.busy => Some(Blocker::Moment),
            State::Pending if task.is_prune() => self.begin_prune(index, task),
            State::Pending if self.is_in_sync(index) => {
                // What a predecessor wrote keeps its result.
                self.steps[index].unchanged = !self.steps[index].resumed;
                self.conclude(index, State::Awaiting(None), describe(task, "unchanged"));
                self.run_task(index, task, gated)
            }
            State::Pending => self.begin_write(index, task),
            State::Orphaned => self.begin(index, Verb::Read),
            State::Removing { uid, not_before } => self.await_removal(index, task, &uid, not_before, gated),
            State::Awaiting(write) => self.await_health(index, task, write, gated),
            State::Succeeded | State::Applied | State::Skipped | State::Refused | State::Unhealthy => None,
        }
    }

    pub(super) fn begin(&mut self, index: usize, verb: Verb) -> Option<Blocker> {
        self.start(index, verb);
        Some(Blocker::Moment)
    }

    fn begin_write(&mut self, index: usize, task: &Task) -> Option<Blocker> {
        if let Some(&definition) = self.outline.definitions.get(&index) {
            if self.steps[definition].has_failed() {
                self.refuse(index, Refusal::transient(unknown_kind(task)));
                return None;
            }
            // A SyncFail hook may be of a kind whose CRD the sync never reached, and never will.
            if !self.steps[definition].is_over() && self.wave.tasks.contains(&definition) {
                self.awaiting_definition.entry(definition).or_default().push(index);
                return Blocker::other(
                    Reason::Waiting,
                    format!("waiting for the CRD of {} to be established", name(task)),
                );
            }
        }
        if let Some(moment) = self.steps[index].retry_at
            && !self.has_task_reached(index, moment)
        {
            return Some(Blocker::Moment);
        }
        // The write may delete an earlier phase's hook of the same name, whose result must survive it. Once a new
        // record is written, a successor plans only the hooks whose results are stored.
        if (task.is_hook() || task.writes_records()) && self.control.recorded < self.checkpoint {
            self.awaiting_control.insert(index);
            return Some(Blocker::Moment);
        }
        self.steps[index].holds_hook = task.is_hook();
        self.begin(index, Verb::Write)
    }

    fn await_removal(
        &mut self,
        index: usize,
        task: &Task,
        uid: &str,
        not_before: Timestamp,
        gated: bool,
    ) -> Option<Blocker> {
        match self.observed(index) {
            Some(Observed::Unreadable(why)) => return Some(unreadable(task, why)),
            Some(Observed::Present(live)) if *live.uid == *uid && !live.terminating => return Some(Blocker::Moment),
            Some(Observed::Present(live)) if *live.uid == *uid && (gated || !task.is_prune()) => {
                return Some(Blocker::Other(wait_for(Reason::Deletion, "deletion of", task, live)));
            }
            _ => {}
        }
        if task.is_prune() {
            self.conclude(index, State::Succeeded, "pruned");
            return None;
        }
        if !self.has_task_reached(index, not_before) {
            return Some(Blocker::Moment);
        }
        self.set_state(index, State::Pending);
        self.begin_write(index, task)
    }

    fn await_health(&mut self, index: usize, task: &Task, write: Option<Write>, gated: bool) -> Option<Blocker> {
        let step = &self.steps[index];
        let observed = step.observed.as_ref()?;
        if let Observed::Unreadable(why) = observed {
            return Some(unreadable(task, why));
        }
        let shows_write = |live: &&Live| write.as_ref().is_none_or(|write| is_at_least(&live.version, &write.version));
        let Some(live) = observed.live().or(step.last_seen.as_deref()).filter(shows_write).cloned() else {
            let overdue = write.is_none_or(|write| self.has_task_reached(index, write.overdue_at));
            return if overdue { self.begin(index, Verb::Read) } else { Some(Blocker::Moment) };
        };
        let is_gone = observed.live().is_none() || (task.is_hook() && live.terminating);
        let is_another = task.is_hook() && write.as_ref().is_some_and(|write| write.uid != live.uid);
        // Whatever the wave, a CRD's resources wait for it.
        let defines_others = self.outline.last_custom_resource >= Some(index) && GroupKind::crd().is(&task.key);
        let is_awaited = task.is_hook() || (gated && task.action == Action::Apply && !task.ungated) || defines_others;
        let status = live.health.as_ref().map_or(Status::Healthy, |health| health.status);

        if is_awaited
            && live.health_may_be_stale
            && !is_gone
            && status != Status::Progressing
            && let Some(write) = write
            && !self.has_task_reached(index, write.settled_at)
        {
            return Blocker::other(
                Reason::Waiting,
                format!("waiting for the status of {} to follow its new spec", name(task)),
            );
        }
        if is_awaited && gated && !task.is_hook() && !self.has_task_reached(index, self.delayed_until) {
            return Some(Blocker::Other(delay()));
        }
        let reason = || live.health.as_ref().map(|health| health.message.clone()).unwrap_or_default();
        match status {
            _ if is_another => self.conclude(index, State::Unhealthy, deleted_early(task)),
            _ if !is_awaited && gated && task.action == Action::Apply => self.set_state(index, State::Succeeded),
            _ if !is_awaited => self.set_state(index, State::Applied),
            Status::Healthy if task.is_hook() && !reason().is_empty() => {
                self.conclude(index, State::Succeeded, reason())
            }
            Status::Healthy => self.conclude(index, State::Succeeded, self.steps[index].message.clone()),
            Status::Degraded => self.conclude(index, State::Unhealthy, reason()),
            Status::Unknown if task.is_hook() => self.conclude(index, State::Unhealthy, reason()),
            _ if is_gone => self.conclude(index, State::Unhealthy, deleted_early(task)),
            _ if task.is_hook() => {
                return Some(Blocker::Hook(wait_for(Reason::Hook, "completion of hook", task, &live)));
            }
            _ => return Some(Blocker::Other(wait_for(Reason::Health, "healthy state of", task, &live))),
        }
        None
    }

    pub(super) fn carried_out(&mut self, Effect { task: index, verb }: Effect, outcome: Outcome) {
        let plan = self.plan.clone();
        let task = &plan.tasks[index];
        let now = self.now;
        let is_change = matches!(outcome, Outcome::Written { .. } | Outcome::Deleted { .. });
        if is_change && plan.wave_delay_millis > 0 && !plan.cascade && task.action != Action::EnsureNamespace {
            self.delayed_until = after(now, Duration::from_millis(plan.wave_delay_millis));
        }
        let awaiting = |live: &Live, settle| {
            State::Awaiting(Some(Write {
                uid: live.uid.clone(),
                version: live.version.clone(),
                settled_at: after(now, settle),
                overdue_at: after(now, OVERDUE),
            }))
        };
        let step = &mut self.steps[index];
        match outcome {
            Outcome::Written { live, before } => {
                let spec_changed = before.as_ref().is_some_and(|before| before.generation != live.generation);
                let settle = Duration::from_millis(if spec_changed { plan.settle_millis } else { 0 });
                let what = match before {
                    None => "created",
                    Some(_) if task.replace => "replaced",
                    Some(before) if before.version == live.version => "unchanged",
                    Some(_) => "configured",
                };
                step.message = describe(task, what);
                step.unchanged = false;
                self.set_state(index, awaiting(&live, settle));
            }
            Outcome::Found(live) if !task.is_hook() || plan.started(task, &live) => match &mut step.state {
                // A direct read that is older than our own write: the cluster has been restored.
                State::Awaiting(Some(write)) if !task.is_hook() && !is_at_least(&live.version, &write.version) => {
                    self.set_state(index, State::Pending);
                }
                State::Awaiting(Some(write)) => write.overdue_at = after(now, OVERDUE),
                _ => self.set_state(index, awaiting(&live, Duration::ZERO)),
            },
            Outcome::Deleted { .. } if step.clearings >= MAX_CLEARINGS => {
                let message = format!("{} was deleted to make way, and keeps coming back", name(task));
                self.refuse(index, Refusal::permanent(message));
            }
            Outcome::Deleted { uid } => {
                // The watch may not know the object at all yet, and would call it gone at once.
                let pause = Duration::from_millis(20 << step.clearings) * step.clearings.min(1);
                step.clearings += 1;
                step.message = "pruned".into();
                self.set_state(index, State::Removing { uid, not_before: after(now, pause) });
            }
            // The API server reads rights and policies from caches, which lag behind the step that changed them.
            Outcome::Refused(refusal)
                if verb == Verb::Write && step.access_retries > 0 && is_access_refusal(&refusal.message) =>
            {
                step.access_retries -= 1;
                step.retry_at = Some(after(now, LAST_ACCESS_PAUSE / 2u32.pow(step.access_retries)));
            }
            Outcome::Abandoned => {}
            Outcome::Gone if verb == Verb::Prune => self.conclude(index, State::Succeeded, "pruned"),
            Outcome::Gone | Outcome::Found(_) => self.conclude(index, State::Unhealthy, deleted_early(task)),
            Outcome::Spared(why) => self.conclude(index, State::Skipped, format!("ignored ({why})")),
            Outcome::Refused(refusal) => self.refuse(index, refusal),
            Outcome::Done => self.conclude(index, State::Succeeded, describe(task, "unchanged")),
        }
    }
}

fn wait_for(reason: Reason, what: &str, task: &Task, live: &Live) -> Wait {
    let mut message = format!("waiting for {what} {}", name(task));
    if let Some(health) = live.health.as_ref().filter(|health| !health.message.is_empty()) {
        message += &format!(": {}", health.message);
    }
    Wait::new(reason.about(&task.key), message)
}

pub(super) fn delay() -> Wait {
    Wait::new(Reason::Waiting, "waiting for controller.sync.wave.delay.seconds to pass")
}

pub(super) fn unreadable(task: &Task, why: &str) -> Blocker {
    let wait = Wait::new(Reason::Waiting, format!("waiting to read {}: {why}", name(task)));
    if task.is_hook() { Blocker::Hook(wait) } else { Blocker::Other(wait) }
}

fn deleted_early(task: &Task) -> String {
    format!("{} was deleted before it became healthy", name(task))
}
