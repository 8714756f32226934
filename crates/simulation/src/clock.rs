//! The virtual clock, the network between the processes, and all randomness.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Simulation, bus::Stage};

const START: Timestamp = Timestamp::constant(1_900_000_020, 0);

/// Names a connection, on which messages keep their order. A number is a shard's index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    HubWatch,
    ClusterWatch,
    Sources,
    Reports,
    Subscription(usize, Stage),
    Outbox(usize),
    ToApplier,
    ToPlanner,
}

type Action = Box<dyn FnOnce(&mut Simulation)>;

/// Holds everything that is yet to happen.
pub struct Clock {
    pub now: Timestamp,
    pub random: StdRng,
    /// Faults happen only during the storm.
    pub is_stormy: bool,
    origin: Instant,
    actions: BTreeMap<(Timestamp, u64), Action>,
    count: u64,
    last_arrivals: BTreeMap<Channel, Timestamp>,
}

impl Clock {
    pub fn new(seed: u64) -> Self {
        Self {
            now: START,
            random: StdRng::seed_from_u64(seed),
            is_stormy: false,
            origin: Instant::now(),
            actions: BTreeMap::new(),
            count: 0,
            last_arrivals: BTreeMap::new(),
        }
    }

    pub fn since(&self, moment: Timestamp) -> Duration {
        self.now.duration_since(moment).try_into().unwrap_or_default()
    }

    pub fn elapsed(&self) -> Duration {
        self.since(START)
    }

    /// The present on the monotonic clock.
    pub fn instant(&self) -> Instant {
        self.origin + self.elapsed()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn fault(&mut self, probability: f64) -> bool {
        self.is_stormy && self.chance(probability)
    }

    pub fn at(&mut self, moment: Timestamp, action: impl FnOnce(&mut Simulation) + 'static) {
        self.count += 1;
        self.actions.insert((moment.max(self.now), self.count), Box::new(action));
    }

    pub fn after(&mut self, milliseconds: Range<u64>, action: impl FnOnce(&mut Simulation) + 'static) {
        let moment = self.now + Duration::from_millis(self.random.random_range(milliseconds));
        self.at(moment, action);
    }

    /// During the storm, a watch or the bus may be up to two seconds late. Calls within a shard are not.
    pub fn send(&mut self, channel: Channel, action: impl FnOnce(&mut Simulation) + 'static) {
        let is_late = !matches!(channel, Channel::ToApplier | Channel::ToPlanner) && self.fault(0.03);
        let delay = Duration::from_millis(self.random.random_range(1..if is_late { 2000 } else { 20 }));
        let arrival = self.last_arrivals.entry(channel).or_insert(START);
        *arrival = (*arrival).max(self.now + delay);
        let arrival = *arrival;
        self.at(arrival, action);
    }

    /// Moves on to the next action.
    pub fn advance(&mut self) -> Action {
        let ((moment, _), action) = self.actions.pop_first().expect("the seconds always tick");
        self.now = moment;
        action
    }
}

/// Holds the one moment at which a state machine wants to be woken.
#[derive(Default)]
pub struct Timer(Option<Timestamp>);

impl Timer {
    /// Returns the moment if it is a new one, for which an action must be scheduled.
    pub fn set(&mut self, moment: Option<Timestamp>) -> Option<Timestamp> {
        if std::mem::replace(&mut self.0, moment) == moment { None } else { moment }
    }

    /// Returns whether the action for this moment is still wanted.
    pub fn fires(&mut self, moment: Timestamp) -> bool {
        self.0.take_if(|due| *due == moment).is_some()
    }
}
