//! Holds what happens to the model cluster against the guarantees. It knows the scenario, and never
//! looks at a plan's order.

use std::collections::HashSet;

use serde_json::Value;
use swell_health::Status;
use swell_manifest::{Object, ObjectKey};

use super::cluster::{Cluster, Stored};
use crate::{Phase, Target, fixtures::APP};

/// The label by which objects are inherited.
pub const MARK: &str = "deployed-for";

pub fn is_ours(stored: &Stored) -> bool {
    &*stored.live.owner == APP || (stored.live.owner.is_empty() && stored.object.label(MARK) == Some(APP))
}

#[derive(Default)]
pub struct Witness {
    pub wanted: Vec<(Target, Value)>,
    pub prune_last: bool,
    /// The attempt under way, and the keys that it syncs; none for all, with hooks.
    run: String,
    selection: Vec<String>,
    /// What has truly been healthy, as Git has it, during this attempt.
    proven: HashSet<(ObjectKey, Phase)>,
    hooks_created: HashSet<(ObjectKey, Box<str>)>,
    pub writes: usize,
}

impl Witness {
    pub fn begin(&mut self, run: &str, selection: Vec<String>) {
        if self.run != run {
            self.proven.clear();
        }
        (self.run, self.selection) = (run.to_owned(), selection);
    }

    pub fn look(&mut self, cluster: &Cluster) {
        for (target, manifest) in &self.wanted {
            let Some(stored) = cluster.objects.get(&target.key).filter(|stored| stored.health() == Status::Healthy)
            else {
                continue;
            };
            for phase in target.phases() {
                let is_this_run =
                    target.is_ordinary() || *stored.live.hook_run == format!("{}/{}", self.run, phase.name());
                if is_this_run && stored.object["spec"] == manifest["spec"] {
                    self.proven.insert((target.key.clone(), *phase));
                }
            }
        }
    }

    /// What the operation syncs before that step, and has not been healthy.
    fn unproven_before(&self, step: (Phase, i64)) -> Vec<&ObjectKey> {
        let is_synced = |target: &&Target| self.selection.is_empty() || self.selection.contains(&target.key.name);
        let is_owed = |target: &&Target| {
            let mut earlier = target.phases().iter().filter(|phase| (**phase, target.directives.wave) < step);
            earlier.any(|phase| !self.proven.contains(&(target.key.clone(), *phase)))
        };
        self.wanted
            .iter()
            .map(|(target, _)| target)
            .filter(is_synced)
            .filter(is_owed)
            .map(|target| &target.key)
            .collect()
    }

    pub fn applied(&mut self, stored: &Stored, phase: Phase, created: bool) {
        self.writes += 1;
        let key = ObjectKey::of(&stored.object);
        if phase != Phase::SyncFail {
            assert_eq!(
                self.unproven_before((phase, stored.live.wave)),
                [&key; 0],
                "guarantee 1: {key} was applied too soon"
            );
        }
        if created && stored.live.hook {
            assert!(
                self.hooks_created.insert((key.clone(), stored.live.hook_run.clone())),
                "guarantee 6: {key} was created twice"
            );
        }
    }

    /// `stored` is the version that was deleted.
    pub fn pruned(&mut self, stored: &Stored) {
        self.writes += 1;
        let key = ObjectKey::of(&stored.object);
        if self.prune_last {
            assert_eq!(
                self.unproven_before((Phase::Sync, i64::MAX)),
                [&key; 0],
                "guarantee 2: {key} was pruned too soon"
            );
        }
        assert!(is_ours(stored), "guarantee 3: {key} is not ours");
        assert!(self.wanted.iter().all(|(target, _)| target.key != key), "guarantee 3: {key} is wanted");
    }
}
