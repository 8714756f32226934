//! The tests: what happens in which order, and how it must end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use swell_api::names;
use swell_manifest::Object;

use crate::{
    ONLY_SEED, Simulation,
    bus::Bus,
    hub::{MARK, Restriction, name},
    setting,
    storm::RequestKind,
    witness::{Activity, Coverage, is_running},
};

const STORM_SECONDS: u64 = 300;
/// So many kinds of situation are counted, and the seeds must reach each.
const SITUATIONS: usize = 31;

impl Simulation {
    fn storm(&mut self) {
        self.clock.is_stormy = true;
        self.clock.after(5000..20_000, Self::disturb);
        self.run_for(STORM_SECONDS);
        trace!(self, "the storm ends");
        self.clock.is_stormy = false;
        self.restrict(Restriction::None);
        self.end_hanging();
        // The slowest workloads become healthy.
        self.run_for(60);
    }

    fn end_hanging(&mut self) {
        self.wedged = None;
        std::mem::take(&mut self.hanging).into_iter().for_each(|caller| self.break_off(caller));
    }

    fn commit_to_all(&mut self) {
        self.git.change_all();
        trace!(self, "commit {} changes every folder", self.git.head());
        self.fetch();
    }

    /// Waits until these Applications are deployed. A person syncs those that are not automatic.
    fn deploy(&mut self, apps: &[usize], rounds: usize) -> bool {
        for _ in 0..rounds {
            self.run_for(5);
            if apps.iter().all(|app| self.hub.apps.contains_key(app) && self.is_deployed(*app)) {
                return true;
            }
            for app in apps {
                let Some(object) = self.hub.apps.get(app) else { continue };
                let is_manual = object["spec"]["syncPolicy"]["automated"].is_null();
                if is_manual && object["operation"].is_null() && !self.is_deployed(*app) {
                    self.request(*app, RequestKind::Manual);
                }
            }
        }
        false
    }

    /// The cluster comes to hold what Git does and nothing else of the Applications', and every request ends.
    fn converge(&mut self) {
        let folders = self.git.folders().iter().enumerate();
        let apps = Vec::from_iter(folders.filter(|(_, folder)| !folder.is_removed).map(|(app, _)| app));
        assert!(self.deploy(&apps, 80), "it does not converge");
        self.run_for(10);
        assert!(!self.witness.has_open_requests(), "guarantee 11: a request has not ended");
        assert!(self.hub.apps.keys().eq(&apps), "a deletion does not end");
        for (key, stored) in &self.cluster.objects {
            let owner =
                if stored.live.owner.is_empty() { stored.object.label(MARK).unwrap() } else { &stored.live.owner };
            let is_tracked = apps.iter().any(|app| name(*app) == owner);
            assert!(!is_tracked || self.git.holds(&key.name), "{key} was not pruned");
        }
    }

    fn stay_quiet(&mut self) {
        // The last statuses are written, and timers that are no longer needed run out.
        self.run_for(200);
        self.witness.activity = Activity::default();
        self.run_for(300);
        assert_eq!(self.witness.activity, Activity::default(), "it does not fall quiet");
    }

    /// Guarantees 9, 11 and 12, for an Application that nothing depends on and all of whose calls hang.
    fn survive_a_wedged_application(&mut self) {
        trace!(self, "app-1 is wedged");
        self.wedged = Some(1);
        self.commit_to_all();
        let others = Vec::from_iter(self.hub.apps.keys().copied().filter(|app| *app != 1));
        assert!(self.deploy(&others, 8), "guarantee 9: a stuck Application delays the others");
        self.run_for(50);
        self.request(1, RequestKind::Kargo);
        assert!(self.run_until(5, |sim| is_running(&sim.hub.apps[&1])), "guarantee 11: a request is not accepted");
        self.terminate(1);
        self.run_for(30);
        assert_eq!(self.hub.apps[&1].str_at("/status/operationState/phase"), "Failed");
        self.end_hanging();
        self.commit_to_all();
        self.converge();
        assert_eq!(self.hub.apps[&1].annotation(names::REFRESH), None);
    }

    /// Guarantee 7.
    fn survive_a_wipe(&mut self) {
        trace!(self, "the bus and all caches are wiped");
        let writes = self.witness.activity.cluster_writes;
        self.shards.iter_mut().for_each(|shard| shard.disk.clear());
        self.restart_all();
        self.restore_bus(Bus::new(), true);
        self.run_for(30);
        self.converge();
        assert_eq!(self.witness.activity.cluster_writes, writes, "guarantee 7: it wrote what was in sync");
    }
}

/// Runs each seed, and names all that fail.
fn for_each_seed(count: u64, mut run: impl FnMut(u64)) {
    let seeds = ONLY_SEED.map_or(0..count * setting("SWELL_SIMULATION_SCALE").unwrap_or(1), |seed| seed..seed + 1);
    let mut failures = Vec::new();
    for seed in seeds {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| run(seed))) {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            failures.push(format!("SWELL_SIMULATION_SEED={seed}: {}", message.unwrap_or_default()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_guarantees_hold_through_a_storm_and_then_all_falls_quiet() {
    let mut coverage = Coverage::new();
    for_each_seed(12, |seed| {
        let mut sim = Simulation::new(seed);
        sim.storm();
        sim.commit_to_all();
        sim.converge();
        sim.stay_quiet();
        if seed % 4 < 2 {
            sim.survive_a_wedged_application()
        } else {
            sim.survive_a_wipe()
        }
        sim.witness
            .coverage
            .into_iter()
            .for_each(|(situation, count)| *coverage.entry(situation).or_default() += count);
    });
    if ONLY_SEED.is_none() {
        assert_eq!(coverage.values().filter(|count| **count > 0).count(), SITUATIONS, "{coverage:#?}");
    }
}

#[test]
fn the_guarantees_hold_with_a_crash_after_any_one_write() {
    for_each_seed(2, |seed| {
        for write in 1.. {
            let mut sim = Simulation::new(seed);
            if !sim.run_until(40, |sim| sim.witness.activity.cluster_writes >= write) {
                return assert!(write > 3, "hardly anything was written");
            }
            trace!(sim, "a crash after write {write}");
            match write % 3 {
                0 => sim.crash_applier(),
                1 => sim.crash_shard(sim.lease.holder.unwrap(), 100..3000),
                _ => sim.restart_all(),
            }
            sim.converge();
        }
    });
}
