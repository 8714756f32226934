//! One attempt at an operation, as a state machine with no I/O.
//!
//! The applier tells it what was seen, what each effect came to and what the planner wants, and
//! calls [`Machine::advance`] for the next effects. Repeated observations change nothing, and a new
//! machine can take over at any moment from the results that the old one reported.
//!
//! An event wakes only the tasks that it concerns, and `advance` looks only at those. A task that waits is woken by a
//! change to its object, by the end of its effect, by its timer, by its CRD, or by a new [`Control`].

mod ending;
mod outline;
mod preflight;
mod progress;
mod pruning;
mod step;
mod task;
mod waits;
mod waves;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use outline::Outline;
use preflight::Changes;
use progress::Reported;
pub use progress::{Progress, Results};
use pruning::Deferred;
use step::{State, Step};
use swell_api::{Ending, ResourceResult, Wait, WaveTime};
use swell_manifest::ObjectKey;
use waves::Wave;

use crate::{Control, Live, Observed, Plan, gate::Neighbours, refusal::Refusal};

/// An `Effect` asks for something to be done to the cluster for the task with that index. A task has one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub task: usize,
    pub verb: Verb,
}

/// A `Verb` says what an effect does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    DryRun,
    /// A dry run for a namespace that is still to be made. Admission would refuse it for that, so it is stopped before.
    ValidateOnly,
    /// Apply the manifest, or first delete what stands in its way.
    Write,
    /// Read the object directly, for when the watch cannot be trusted to know.
    Read,
    Prune,
    /// Remove the finalizer of this run's hook.
    Release,
    /// Remove that finalizer, and delete the hook.
    Discard,
}

/// An `Outcome` says what an effect came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// A dry run passed, or a hook was released or discarded.
    Done,
    /// The object as it is now, and as it was, if it existed.
    Written {
        live: Box<Live>,
        before: Option<Box<Live>>,
    },
    Found(Box<Live>),
    /// The object with this uid is going away.
    Deleted {
        uid: Box<str>,
    },
    Gone,
    /// The object was left alone, for this reason.
    Spared(String),
    Refused(Refusal),
    /// The plan was terminated before the effect began, or before it was answered.
    Abandoned,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    Namespace,
    Preflight,
    Waves,
    FailureHooks(Ending),
    Cleanup(Ending),
    Finished(Ending),
}

/// A `Machine` takes one plan through its dry runs, its waves and the cleanup of its hooks.
pub struct Machine {
    plan: Arc<Plan>,
    outline: Outline,
    /// One for each task of the plan.
    steps: Vec<Step>,
    control: Control,
    stage: Stage,
    now: Timestamp,
    terminated_at: Option<Timestamp>,
    /// Counts the hooks' results. A hook's object is held until the planner has stored its result.
    checkpoint: u64,

    /// How many tasks have not been observed yet.
    unseen: usize,
    /// How many effects have not been completed.
    in_flight: usize,
    failed: BTreeSet<usize>,
    /// Those of `failed` that the API server refused.
    refused: BTreeSet<usize>,
    /// The hooks that are over and still have their finalizer, each after its checkpoint.
    unreleased: BTreeSet<(u64, usize)>,

    timers: BTreeSet<(Timestamp, usize)>,
    awaiting_control: BTreeSet<usize>,
    /// The tasks that wait for a CRD, by the CRD's task.
    awaiting_definition: HashMap<usize, Vec<usize>>,

    changes: Changes,
    /// Every task before this one is over, or deferred.
    first_open: usize,
    wave: Wave,
    deferred: Deferred,
    /// When the delay after the latest write ends.
    delayed_until: Timestamp,
    /// How many prunes the next approval covers, and how many need a later one. `None` after either may have changed.
    approval_counts: Option<[usize; 2]>,

    /// Results of a predecessor whose tasks are no longer planned, as prunes that are done.
    inherited: Vec<ResourceResult>,
    timeline: Vec<WaveTime>,
    reported: Reported,
    /// The tasks whose results have changed since the last report.
    unreported: BTreeSet<usize>,

    // What the current call of `advance` has found.
    effects: Vec<Effect>,
    waiting: Option<Wait>,
    awaits_approval: bool,
    wake_at: Option<Timestamp>,
}

impl Machine {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (steps, inherited) = Step::resume(&plan);
        let mut machine = Self {
            outline: Outline::of(&plan),
            unseen: steps.len(),
            steps,
            control: Control::default(),
            stage: Stage::Namespace,
            now: Timestamp::UNIX_EPOCH,
            terminated_at: None,
            // What was inherited may not be stored anywhere but in the planner's memory.
            checkpoint: u64::from(!plan.resumed.is_empty()),
            plan,
            in_flight: 0,
            failed: BTreeSet::new(),
            refused: BTreeSet::new(),
            unreleased: BTreeSet::new(),
            timers: BTreeSet::new(),
            awaiting_control: BTreeSet::new(),
            awaiting_definition: HashMap::new(),
            changes: Changes::default(),
            first_open: 0,
            wave: Wave::default(),
            deferred: Deferred::default(),
            delayed_until: Timestamp::MIN,
            approval_counts: None,
            inherited,
            timeline: Vec::new(),
            reported: Reported::default(),
            unreported: BTreeSet::new(),
            effects: Vec::new(),
            waiting: None,
            awaits_approval: false,
            wake_at: None,
        };
        for task in 0..machine.steps.len() {
            if machine.steps[task].has_begun() {
                machine.index_state(task);
            }
        }
        machine
    }

    pub fn see(&mut self, key: ObjectKey, observed: Observed) {
        for task in self.outline.by_key.get(&key).cloned().unwrap_or_default() {
            self.unseen -= usize::from(self.steps[task].observed.is_none());
            self.steps[task].see(observed.clone());
            self.wake(task);
        }
    }

    pub fn steer(&mut self, control: Control) {
        self.control = control;
        self.approval_counts = None;
        for task in std::mem::take(&mut self.awaiting_control) {
            self.wake(task);
        }
    }

    pub fn complete(&mut self, effect: Effect, outcome: Outcome, now: Timestamp) {
        self.now = now;
        self.in_flight -= 1;
        self.steps[effect.task].busy = false;
        match effect.verb {
            // The cleanup has concluded the task, after giving up on this effect.
            _ if self.steps[effect.task].interrupted => {}
            Verb::DryRun | Verb::ValidateOnly => self.checked(effect.task, outcome),
            Verb::Release | Verb::Discard => {}
            Verb::Write | Verb::Read | Verb::Prune => self.carried_out(effect, outcome),
        }
        self.wake(effect.task);
    }

    /// Goes as far as it can, and returns the effects to start.
    pub fn advance(&mut self, now: Timestamp) -> Vec<Effect> {
        self.now = now;
        while let Some(&(moment, task)) = self.timers.first()
            && moment <= now
        {
            self.timers.pop_first();
            self.wake(task);
        }
        self.heed_terminate();
        loop {
            self.waiting = None;
            self.wake_at = None;
            self.awaits_approval = false;
            let next = match self.stage.clone() {
                Stage::Namespace => self.prepare_namespace(),
                Stage::Preflight => self.preflight(),
                Stage::Waves => self.run_waves(),
                Stage::FailureHooks(ending) => self.run_failure_hooks(ending),
                Stage::Cleanup(ending) => self.clean_up(ending),
                Stage::Finished(_) => None,
            };
            match next {
                Some(stage) => self.stage = stage,
                None => break,
            }
        }
        if matches!(self.stage, Stage::Cleanup(_) | Stage::Finished(_)) {
            self.end_wave_time();
        }
        self.release_recorded_hooks();
        std::mem::take(&mut self.effects)
    }

    /// When to call [`Self::advance`] even if nothing has happened.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let timer = self.timers.first().map(|(moment, _)| *moment);
        let report = self.progress_due_at().filter(|moment| *moment > self.now);
        [self.wake_at, timer, report].into_iter().flatten().min()
    }

    /// Whether the effects in flight should be abandoned, but for those that let hooks go.
    pub fn is_terminated(&self) -> bool {
        self.terminated_at.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    pub fn live(&self, task: usize) -> Option<&Live> {
        self.observed(task)?.live()
    }

    /// Returns what the planner last said about a prune's surroundings.
    pub fn neighbours(&self, task: usize) -> Neighbours {
        self.control.neighbours.get(&self.plan.tasks[task].key).cloned().unwrap_or_default()
    }

    /// Returns the waves that have begun. Only the last can be unfinished.
    pub fn timeline(&self) -> &[WaveTime] {
        &self.timeline
    }

    fn observed(&self, task: usize) -> Option<&Observed> {
        self.steps[task].observed.as_ref()
    }

    /// Has the next `advance` look at the task. A wave that begins looks at all of its tasks anyway.
    fn wake(&mut self, task: usize) {
        if self.plan.tasks[task].is_prune() {
            self.approval_counts = None;
        }
        if self.steps[task].deferred {
            self.deferred.due.insert(task);
        } else if self.wave.tasks.contains(&task) {
            self.wave.due.insert(task);
        }
    }

    fn start(&mut self, task: usize, verb: Verb) {
        self.steps[task].busy = true;
        self.in_flight += 1;
        self.effects.push(Effect { task, verb });
    }

    fn is_busy(&self) -> bool {
        self.in_flight > 0
    }

    /// Whether that moment has come. If not, the machine is woken then.
    fn has_reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake_at = Some(self.wake_at.map_or(moment, |other| other.min(moment)));
        }
        moment <= self.now
    }

    fn set_state(&mut self, task: usize, state: State) {
        self.steps[task].state = state;
        self.index_state(task);
    }

    fn conclude(&mut self, task: usize, state: State, message: impl Into<String>) {
        let step = &mut self.steps[task];
        step.message = message.into();
        if step.holds_hook {
            self.checkpoint += 1;
            step.checkpoint = self.checkpoint;
        }
        self.set_state(task, state);
    }

    fn refuse(&mut self, task: usize, refusal: Refusal) {
        self.steps[task].failure = Some(refusal.failure);
        self.conclude(task, State::Refused, refusal.message);
    }

    /// Enters the task in the sets that its new state belongs in.
    fn index_state(&mut self, task: usize) {
        let step = &self.steps[task];
        self.unreported.insert(task);
        if step.has_failed() {
            self.failed.insert(task);
        }
        if step.state == State::Refused {
            self.refused.insert(task);
        }
        if step.holds_hook && step.is_over() {
            self.unreleased.insert((step.checkpoint, task));
        }
    }
}

fn after(moment: Timestamp, duration: Duration) -> Timestamp {
    moment.checked_add(duration).unwrap_or(Timestamp::MAX)
}
