//! The waves: in each, prune, then apply kind by kind, then wait until all of it is healthy.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;
use swell_api::OperationPhase;
use swell_health::Status;

use super::{
    Effect, Ending, Machine, Outcome, Stage, Verb,
    preflight::describe,
    step::{State, Write},
};
use crate::{
    Action, GroupKind, Live, Observed, Phase, Stop, Task, is_at_least, planning::kind_rank, refusal::unknown_kind,
};

/// A watch that relists can miss an object that lived briefly. After this long, it is read directly.
const OVERDUE: Duration = Duration::from_secs(10);

/// How often an object may turn up again in the way of a write.
const MAX_CLEARINGS: u32 = 10;

/// What a task is held up by.
pub(super) enum Wait {
    /// An effect, or the watch's news of it: a matter of milliseconds.
    Moment,
    Hook(String),
    Other(String),
}

/// What is left of a wave.
pub(super) struct Remainder(pub Vec<Wait>);

impl Machine {
    pub(super) fn run_waves(&mut self) -> Option<Stage> {
        loop {
            let deferred = self.run_deferred_prunes();
            let tasks = &self.plan.tasks;
            let is_open = |task: &usize| {
                let step = &self.steps[*task];
                tasks[*task].phase != Phase::SyncFail && ((!step.is_over() && !step.deferred) || step.has_failed())
            };
            let Some(first) = (0..tasks.len()).find(is_open) else {
                let remainder = Remainder(deferred.into_iter().chain(self.await_imminent_applications()).collect());
                let can_stop = remainder.0.iter().all(|wait| matches!(wait, Wait::Other(_)));
                if self.note(remainder) {
                    return self.superseded().filter(|_| can_stop);
                }
                let message = "successfully synced (all tasks run)".into();
                return Some(Stage::Cleanup(Ending { phase: OperationPhase::Succeeded, message, stopped: false }));
            };
            let wave = self.wave_of(first);
            let has_begun = self.steps[wave.clone()].iter().any(|step| step.has_begun());
            if !has_begun && let Some(paused) = self.control.paused.clone().or_else(|| self.delay()) {
                self.waiting = Some(paused);
                return self.superseded();
            }

            let Remainder(waits) = self.run_wave(wave.clone());
            let steps = &self.steps[wave];
            let can_stop = waits.iter().all(|wait| matches!(wait, Wait::Other(_)));
            if can_stop && steps.iter().any(|step| step.state == State::Refused) {
                return Some(Stage::FailureHooks(self.failure("one or more objects failed to apply")));
            }
            if waits.is_empty() && steps.iter().any(|step| step.has_failed()) {
                return Some(Stage::FailureHooks(
                    self.failure("one or more synchronization tasks completed unsuccessfully"),
                ));
            }
            if !waits.is_empty() {
                self.note(Remainder(waits));
                return self.superseded().filter(|_| can_stop);
            }
        }
    }

    /// Says so while the delay between waves lasts.
    fn delay(&mut self) -> Option<String> {
        (!self.has_reached(self.delayed_until)).then(|| "waiting for controller.sync.wave.delay.seconds to pass".into())
    }

    pub(super) fn wave_of(&self, task: usize) -> Range<usize> {
        let step = self.plan.tasks[task].step();
        self.plan.tasks.partition_point(|task| task.step() < step)
            ..self.plan.tasks.partition_point(|task| task.step() <= step)
    }

    fn superseded(&self) -> Option<Stage> {
        let Some(Stop::Supersede(message)) = &self.control.stop else { return None };
        Some(Stage::Cleanup(Ending { phase: OperationPhase::Failed, message: message.clone(), stopped: true }))
    }

    /// Says what the operation waits for, unless it is only busy. Returns whether anything is left.
    pub(super) fn note(&mut self, Remainder(waits): Remainder) -> bool {
        let mut reasons = waits.iter().filter_map(|wait| match wait {
            Wait::Moment => None,
            Wait::Hook(reason) | Wait::Other(reason) => Some(reason),
        });
        if let Some(first) = reasons.next().filter(|_| !self.is_busy()) {
            self.waiting = Some(match reasons.count() {
                0 => first.clone(),
                more => format!("{first} (and {more} more)"),
            });
        }
        !waits.is_empty()
    }

    pub(super) fn run_wave(&mut self, wave: Range<usize>) -> Remainder {
        self.enter_wave(wave.start);
        let gated = self.is_gated(&wave);
        let plan = self.plan.clone();
        let batch = |task: &Task| (!task.is_prune(), if task.is_prune() { 0 } else { kind_rank(task) });
        let mut waits = Vec::new();
        // The earliest batch that still has something to send. Later ones may depend on it.
        let mut sending = None;
        for index in wave {
            let task = &plan.tasks[index];
            let may_send = sending.is_none_or(|sending| sending == batch(task));
            if self.steps[index].deferred || (!may_send && !self.steps[index].has_begun()) {
                continue;
            }
            waits.extend(self.run_task(index, task, gated));
            let step = &self.steps[index];
            let is_clearing = matches!(step.state, State::Removing { .. }) && !task.is_prune();
            if is_clearing || (step.state == State::Pending) {
                sending.get_or_insert(batch(task));
            }
        }
        Remainder(waits)
    }

    /// As in Argo CD, the last wave is not awaited, unless it follows others and holds a hook.
    fn is_gated(&self, wave: &Range<usize>) -> bool {
        let counts = |task: &Task| {
            task.phase != Phase::SyncFail
                && !matches!(task.action, Action::Keep(_) | Action::EnsureNamespace)
                && !task.writes_marker()
        };
        let tasks = &self.plan.tasks;
        self.plan.cascade
            || tasks[wave.end..].iter().any(counts)
            || (tasks[..wave.start].iter().any(counts) && tasks[wave.clone()].iter().any(Task::is_hook))
    }

    pub(super) fn run_task(&mut self, index: usize, task: &Task, gated: bool) -> Option<Wait> {
        let step = &self.steps[index];
        match step.state.clone() {
            _ if step.is_over() => None,
            _ if step.busy => Some(Wait::Moment),
            State::Pending if task.is_prune() => self.begin_prune(index, task),
            State::Pending if self.is_in_sync(index) => {
                self.conclude(index, State::Awaiting(None), describe(task, "unchanged"));
                self.run_task(index, task, gated)
            }
            State::Pending => self.begin_write(index, task),
            State::Orphaned => self.begin(index, Verb::Read),
            State::Removing { uid, not_before } => self.await_removal(index, task, &uid, not_before, gated),
            State::Awaiting(write) => self.await_health(index, task, write, gated),
            State::Succeeded | State::Skipped | State::Refused | State::Unhealthy => None,
        }
    }

    pub(super) fn begin(&mut self, index: usize, verb: Verb) -> Option<Wait> {
        self.start(index, verb);
        Some(Wait::Moment)
    }

    fn begin_write(&mut self, index: usize, task: &Task) -> Option<Wait> {
        if task.crd_included {
            let is_definition = |other: &Task| {
                !other.is_prune()
                    && GroupKind::crd().is(&other.key)
                    && other.manifest["spec"]["names"]["kind"] == task.key.kind
            };
            let definition = self.plan.tasks[..index].iter().position(is_definition).map(|crd| &self.steps[crd]);
            if definition.is_some_and(|step| step.has_failed()) {
                self.conclude(index, State::Refused, unknown_kind(task));
                return None;
            }
            if definition.is_some_and(|step| !step.is_over()) {
                return Some(Wait::Other(format!("waiting for the CRD of {} to be established", name(task))));
            }
        }
        // The write may delete an earlier phase's hook of the same name, whose result must survive it. After a
        // marker, a successor knows only the hooks that are on record.
        if (task.is_hook() || task.writes_marker()) && self.control.recorded < self.checkpoint {
            return Some(Wait::Moment);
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
    ) -> Option<Wait> {
        match self.sighting(index) {
            Some(Observed::Unreadable(why)) => return Some(unreadable(task, why)),
            Some(Observed::Present(live)) if *live.uid == *uid && !live.terminating => return Some(Wait::Moment),
            Some(Observed::Present(live)) if *live.uid == *uid && (gated || !task.is_prune()) => {
                return Some(Wait::Other(with_reason(format!("waiting for deletion of {}", name(task)), live)));
            }
            _ => {}
        }
        if task.is_prune() {
            self.conclude(index, State::Succeeded, "pruned");
            return None;
        }
        if !self.has_reached(not_before) {
            return Some(Wait::Moment);
        }
        self.steps[index].state = State::Pending;
        self.begin_write(index, task)
    }

    fn await_health(&mut self, index: usize, task: &Task, write: Option<Write>, gated: bool) -> Option<Wait> {
        let seen = self.seen.get(&task.key)?;
        if let Observed::Unreadable(why) = &seen.now {
            return Some(unreadable(task, why));
        }
        let shows_write = |live: &&Live| write.as_ref().is_none_or(|write| is_at_least(&live.version, &write.version));
        let Some(live) = seen.now.live().or(seen.last.as_deref()).filter(shows_write).cloned() else {
            let overdue = write.is_none_or(|write| self.has_reached(write.overdue_at));
            return if overdue { self.begin(index, Verb::Read) } else { Some(Wait::Moment) };
        };
        let is_gone = seen.now.live().is_none() || (task.is_hook() && live.terminating);
        let is_another = task.is_hook() && write.as_ref().is_some_and(|write| write.uid != live.uid);
        // Whatever the wave, a CRD's resources wait for it.
        let defines_others =
            || GroupKind::crd().is(&task.key) && self.plan.tasks[index..].iter().any(|task| task.crd_included);
        let is_awaited = task.is_hook() || (gated && task.action == Action::Apply && !task.ungated) || defines_others();
        let status = live.health.as_ref().map_or(Status::Healthy, |health| health.status);

        if is_awaited
            && live.health_may_be_stale
            && !is_gone
            && let Some(write) = write.filter(|_| status != Status::Progressing)
            && !self.has_reached(write.settled_at)
        {
            return Some(Wait::Other(format!("waiting for the status of {} to follow its new spec", name(task))));
        }
        if is_awaited
            && gated
            && !task.is_hook()
            && let Some(delay) = self.delay()
        {
            return Some(Wait::Other(delay));
        }
        let reason = || live.health.as_ref().map(|health| health.message.clone()).unwrap_or_default();
        match status {
            _ if is_another => self.conclude(index, State::Unhealthy, deleted_early(task)),
            _ if !is_awaited => self.steps[index].state = State::Succeeded,
            Status::Healthy => self.conclude(index, State::Succeeded, self.steps[index].message.clone()),
            Status::Degraded => self.conclude(index, State::Unhealthy, reason()),
            Status::Unknown if task.is_hook() => self.conclude(index, State::Unhealthy, reason()),
            _ if is_gone => self.conclude(index, State::Unhealthy, deleted_early(task)),
            _ if task.is_hook() => {
                return Some(Wait::Hook(with_reason(format!("waiting for completion of hook {}", name(task)), &live)));
            }
            _ => return Some(Wait::Other(with_reason(format!("waiting for healthy state of {}", name(task)), &live))),
        }
        None
    }

    pub(super) fn carried_out(&mut self, Effect { task: index, verb }: Effect, outcome: Outcome) {
        let plan = self.plan.clone();
        let task = &plan.tasks[index];
        let is_change = matches!(outcome, Outcome::Written { .. } | Outcome::Deleted { .. });
        if is_change && plan.wave_delay_millis > 0 && !plan.cascade && task.action != Action::EnsureNamespace {
            let delay = Duration::from_millis(plan.wave_delay_millis);
            self.delayed_until = self.now.checked_add(delay).unwrap_or(Timestamp::MAX);
        }
        let after = |duration| self.now.checked_add(duration).unwrap_or(Timestamp::MAX);
        let awaiting = |live: &Live, settle| {
            State::Awaiting(Some(Write {
                uid: live.uid.clone(),
                version: live.version.clone(),
                settled_at: after(settle),
                overdue_at: after(OVERDUE),
            }))
        };
        let step = &mut self.steps[index];
        match outcome {
            Outcome::Written { live, before } => {
                let spec_changed = before.as_ref().is_some_and(|before| before.generation != live.generation);
                let settle = Duration::from_millis(if spec_changed { plan.settle_millis } else { 0 });
                let what =
                    before.map_or(
                        "created",
                        |before| if before.version == live.version { "unchanged" } else { "configured" },
                    );
                (step.state, step.message) = (awaiting(&live, settle), describe(task, what));
            }
            Outcome::Found(live) if !task.is_hook() || plan.started(task, &live) => match &mut step.state {
                // A direct read that is older than our own write: the cluster has been restored.
                State::Awaiting(Some(write)) if !task.is_hook() && !is_at_least(&live.version, &write.version) => {
                    step.state = State::Pending;
                }
                State::Awaiting(Some(write)) => write.overdue_at = after(OVERDUE),
                state => *state = awaiting(&live, Duration::ZERO),
            },
            Outcome::Deleted { .. } if step.clearings >= MAX_CLEARINGS => {
                self.conclude(
                    index,
                    State::Refused,
                    format!("{} was deleted to make way, and keeps coming back", name(task)),
                );
            }
            Outcome::Deleted { uid } => {
                // The watch may not know the object at all yet, and would call it gone at once.
                let pause = Duration::from_millis(20 << step.clearings) * step.clearings.min(1);
                step.clearings += 1;
                (step.state, step.message) = (State::Removing { uid, not_before: after(pause) }, "pruned".into());
            }
            Outcome::Gone if verb == Verb::Prune => self.conclude(index, State::Succeeded, "pruned"),
            Outcome::Gone | Outcome::Found(_) => self.conclude(index, State::Unhealthy, deleted_early(task)),
            Outcome::Spared(why) => self.conclude(index, State::Skipped, format!("ignored ({why})")),
            Outcome::Refused(message) => self.conclude(index, State::Refused, message),
            Outcome::Done => self.conclude(index, State::Succeeded, describe(task, "unchanged")),
        }
    }
}

/// As Argo CD's messages name an object.
pub(super) fn name(task: &Task) -> String {
    format!("{}/{}/{}", task.key.group, task.key.kind, task.key.name)
}

fn with_reason(wait: String, live: &Live) -> String {
    match live.health.as_ref().filter(|health| !health.message.is_empty()) {
        Some(health) => format!("{wait}: {}", health.message),
        None => wait,
    }
}

pub(super) fn unreadable(task: &Task, why: &str) -> Wait {
    let reason = format!("waiting to read {}: {why}", name(task));
    if task.is_hook() { Wait::Hook(reason) } else { Wait::Other(reason) }
}

fn deleted_early(task: &Task) -> String {
    format!("{} was deleted before it became healthy", name(task))
}
