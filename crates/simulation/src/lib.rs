//! Runs the real controller, planner and sync machine together, under a virtual clock.
//!
//! Everything around them is a model: Git, the bus, the hub, the cluster, and the thin services. A seed decides what
//! people do and what breaks, and `witness.rs` holds the result against the guarantees.
//!
//! `SWELL_SIMULATION_SCALE=50` runs fifty times as many seeds. `SWELL_SIMULATION_SEED=7` runs one, and prints its story.
#![cfg(test)]

/// Adds a line to the story of a single seed.
macro_rules! trace {
    ($simulation:expr, $($format:tt)*) => {
        if $crate::ONLY_SEED.is_some() {
            println!("{:8.3} {}", $simulation.clock.elapsed().as_secs_f64(), format_args!($($format)*));
        }
    };
}

mod applier;
mod bus;
mod clock;
mod cluster;
mod git;
mod hub;
mod scenarios;
mod shard;
mod storm;
mod witness;

use std::{sync::LazyLock, time::Duration};

use serde_json::json;
use swell_health::Status;

use self::{
    applier::Applier,
    bus::{Bus, RepoWatcher},
    clock::Clock,
    cluster::{Cluster, NAMESPACE, Watch},
    git::Git,
    hub::{Hub, INHERITED, MARK, name},
    shard::{Caller, Lease, Shard},
    storm::Backups,
    witness::Witness,
};

static ONLY_SEED: LazyLock<Option<u64>> = LazyLock::new(|| setting("SWELL_SIMULATION_SEED"));

/// More actions than this within one second are a loop.
const MAX_ACTIONS_IN_A_SECOND: usize = 5000;

fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

/// Holds the whole world. Each module adds the methods for its part.
struct Simulation {
    clock: Clock,
    git: Git,
    watcher: RepoWatcher,
    bus: Bus,
    hub: Hub,
    shards: Vec<Shard>,
    lease: Lease,
    applier: Applier,
    cluster: Cluster,
    watch: Watch,
    backups: Backups,
    /// The calls and the plans that wait for an answer that does not come.
    hanging: Vec<Caller>,
    /// Every call of this Application hangs.
    wedged: Option<usize>,
    witness: Witness,
    actions_in_this_second: usize,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut clock = Clock::new(seed);
        let mut sim = Self {
            git: Git::new(&mut clock.random),
            clock,
            watcher: RepoWatcher::default(),
            bus: Bus::new(),
            hub: Hub::default(),
            shards: (0..=seed % 2).map(|_| Shard::default()).collect(),
            lease: Lease::default(),
            applier: Applier::default(),
            cluster: Cluster::default(),
            watch: Watch::default(),
            backups: Backups::default(),
            hanging: Vec::new(),
            wedged: None,
            witness: Witness::default(),
            actions_in_this_second: 0,
        };
        for inherited in INHERITED {
            let metadata = json!({"namespace": NAMESPACE, "name": inherited, "labels": {MARK: name(0)}});
            sim.cluster.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), Status::Healthy);
        }
        sim.restart_all();
        sim.tick();
        sim
    }

    fn restart_all(&mut self) {
        self.crash_controller(1..100);
        (0..self.shards.len()).for_each(|shard| self.crash_shard(shard, 1..100));
    }

    fn tick(&mut self) {
        self.actions_in_this_second = 0;
        self.tick_controller();
        self.tick_generator();
        self.tick_shards();
        self.check_deadlines();
        self.clock.after(1000..1001, Self::tick);
    }

    /// Runs until `is_done`, or for so many seconds. Returns whether it is done.
    fn run_until(&mut self, seconds: u64, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.clock.now + Duration::from_secs(seconds);
        while self.clock.now < end {
            self.clock.advance()(self);
            self.spread_cluster_changes();
            self.actions_in_this_second += 1;
            assert!(self.actions_in_this_second < MAX_ACTIONS_IN_A_SECOND, "something spins");
            if is_done(self) {
                return true;
            }
        }
        false
    }

    fn run_for(&mut self, seconds: u64) {
        self.run_until(seconds, |_| false);
    }
}
