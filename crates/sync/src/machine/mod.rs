//! One attempt at an operation, as a state machine with no I/O.
//!
//! The applier tells it what was seen, what each effect came to and what the planner wants, and
//! calls [`Machine::advance`] for the next effects. Repeated sightings change nothing, and a new
//! machine can take over at any moment from the results that the old one reported.

mod ending;
mod preflight;
mod pruning;
mod step;
mod waves;

#[cfg(test)]
mod simulation;

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use step::{State, Step};
use swell_api::{OperationPhase, ResourceResult, WaveTime};
use swell_manifest::ObjectKey;

use crate::{
    Action, Control, Live, Observed, Plan,
    gate::{Approval, Neighbours},
};

/// Something to do to the cluster for the task with that index. A task has one effect at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub task: usize,
    pub verb: Verb,
}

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
    /// Lift this run's hook's finalizer.
    Release,
    /// Lift it, and delete the hook.
    Discard,
}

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
    /// Left alone, and why.
    Spared(String),
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub phase: OperationPhase,
    pub message: String,
    pub results: Vec<ResourceResult>,
    /// Waiting for the cluster or a person, as opposed to writing.
    pub waiting: bool,
    /// Hooks are held until [`Control::recorded`] has reached this.
    pub checkpoint: u64,
    /// It was terminated or superseded, and is not to be retried.
    pub stopped: bool,
    pub waves: Vec<WaveTime>,
    /// While it waits for approval, every prune that the approval would let go.
    pub unconfirmed: Vec<ObjectKey>,
}

#[derive(Clone, Debug, PartialEq)]
struct Ending {
    phase: OperationPhase,
    message: String,
    stopped: bool,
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

/// The latest sighting of a key, and the object as it last was if it has gone since.
struct Seen {
    now: Observed,
    last: Option<Box<Live>>,
}

pub struct Machine {
    plan: Arc<Plan>,
    steps: Vec<Step>,
    seen: HashMap<ObjectKey, Seen>,
    control: Control,
    stage: Stage,
    checkpoint: u64,
    /// Results of a predecessor whose tasks are no longer planned, as prunes that are done.
    inherited: Vec<ResourceResult>,
    timeline: Vec<WaveTime>,
    /// When the last wave ended.
    waves_ended_at: Option<Timestamp>,
    /// When the delay after the latest write ends.
    delayed_until: Timestamp,
    now: Timestamp,
    // What the current call of `advance` has found.
    effects: Vec<Effect>,
    waiting: Option<String>,
    awaits_approval: bool,
    wake_at: Option<Timestamp>,
}

impl Machine {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (steps, inherited) = Step::resume(&plan);
        Self {
            // What was inherited may not be stored anywhere but in the planner's memory.
            checkpoint: u64::from(!plan.resumed.is_empty()),
            plan,
            steps,
            inherited,
            timeline: Vec::new(),
            waves_ended_at: None,
            delayed_until: Timestamp::MIN,
            seen: HashMap::new(),
            control: Control::default(),
            stage: Stage::Namespace,
            now: Timestamp::UNIX_EPOCH,
            effects: Vec::new(),
            waiting: None,
            awaits_approval: false,
            wake_at: None,
        }
    }

    pub fn see(&mut self, key: ObjectKey, sighting: Observed) {
        let last = self.seen.remove(&key).and_then(|seen| match seen.now {
            Observed::Present(live) => Some(live),
            _ => seen.last,
        });
        self.seen.insert(key, Seen { last: last.filter(|_| sighting.live().is_none()), now: sighting });
    }

    pub fn steer(&mut self, control: Control) {
        self.control = control;
    }

    pub fn complete(&mut self, effect: Effect, outcome: Outcome, now: Timestamp) {
        self.now = now;
        self.steps[effect.task].busy = false;
        match effect.verb {
            Verb::DryRun | Verb::ValidateOnly => self.checked(effect.task, outcome),
            Verb::Release | Verb::Discard => {}
            Verb::Write | Verb::Read | Verb::Prune => self.carried_out(effect, outcome),
        }
    }

    /// Goes as far as it can, and returns the effects to start.
    pub fn advance(&mut self, now: Timestamp) -> Vec<Effect> {
        self.now = now;
        loop {
            (self.waiting, self.wake_at, self.awaits_approval) = (None, None, false);
            let next = self.terminated().or_else(|| match self.stage.clone() {
                Stage::Namespace => self.prepare_namespace(),
                Stage::Preflight => self.preflight(),
                Stage::Waves => self.run_waves(),
                Stage::FailureHooks(ending) => self.run_failure_hooks(ending),
                Stage::Cleanup(ending) => self.clean_up(ending),
                Stage::Finished(_) => None,
            });
            match next {
                Some(stage) => self.stage = stage,
                None => break,
            }
        }
        if matches!(self.stage, Stage::Cleanup(_) | Stage::Finished(_)) {
            self.leave_wave();
        }
        self.release_recorded_hooks();
        std::mem::take(&mut self.effects)
    }

    /// When to call [`Self::advance`] even if nothing has happened.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    /// Cheap to compare: progress is worth reporting when this has changed.
    pub fn headline(&self) -> (Option<&str>, u64, bool) {
        (self.waiting.as_deref(), self.checkpoint, self.is_finished())
    }

    pub fn live(&self, task: usize) -> Option<&Live> {
        self.sighting(task)?.live()
    }

    /// What the planner last said about a prune's surroundings.
    pub fn neighbours(&self, task: usize) -> Neighbours {
        self.control.neighbours.get(&self.plan.tasks[task].key).cloned().unwrap_or_default()
    }

    /// The waves that have begun. Only the last can be unfinished.
    pub fn timeline(&self) -> &[WaveTime] {
        &self.timeline
    }

    pub fn progress(&self) -> Progress {
        let own = self.steps.iter().zip(&self.plan.tasks).filter_map(|(step, task)| step.result(task));
        let mut progress = Progress {
            results: self.inherited.iter().cloned().chain(own).collect(),
            message: self.waiting.clone().unwrap_or_else(|| "one or more tasks are running".into()),
            waiting: self.waiting.is_some(),
            checkpoint: self.checkpoint,
            waves: self.timeline.clone(),
            ..Progress::default()
        };
        if self.awaits_approval {
            progress.unconfirmed = self.unconfirmed(Approval::Shown).cloned().collect();
        }
        if let Stage::Finished(Ending { phase, message, stopped }) = &self.stage {
            (progress.phase, progress.message, progress.stopped) = (*phase, message.clone(), *stopped);
        }
        progress
    }

    fn enter_wave(&mut self, task: usize) {
        let (phase, wave) = self.plan.tasks[task].step();
        let is_new = self.timeline.last().is_none_or(|last| (last.phase.as_str(), last.wave) != (phase.name(), wave));
        if is_new && self.plan.tasks[task].action != Action::EnsureNamespace {
            self.leave_wave();
            self.timeline.push(WaveTime {
                phase: phase.name().into(),
                wave,
                start: self.now.as_millisecond(),
                end: None,
            });
        }
    }

    fn leave_wave(&mut self) {
        if let Some(last) = self.timeline.last_mut() {
            last.end.get_or_insert(self.now.as_millisecond());
        }
    }

    fn sighting(&self, task: usize) -> Option<&Observed> {
        self.seen.get(&self.plan.tasks[task].key).map(|seen| &seen.now)
    }

    fn start(&mut self, task: usize, verb: Verb) {
        self.steps[task].busy = true;
        self.effects.push(Effect { task, verb });
    }

    fn is_busy(&self) -> bool {
        self.steps.iter().any(|step| step.busy)
    }

    /// Whether that moment has come. If not, the machine is woken then.
    fn has_reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake_at = Some(self.wake_at.map_or(moment, |other| other.min(moment)));
        }
        moment <= self.now
    }

    fn conclude(&mut self, task: usize, state: State, message: impl Into<String>) {
        let step = &mut self.steps[task];
        (step.state, step.message) = (state, message.into());
        if self.plan.tasks[task].is_hook() && step.holds_hook {
            self.checkpoint += 1;
            step.checkpoint = self.checkpoint;
        }
    }
}
