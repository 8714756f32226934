//! Several Applications follow a branch whose commits damage files and move objects between them, while the planner
//! restarts, and the cluster and the bus are restored from old copies. It checks guarantees 10, 12 and 13.

mod git;
mod planner;

use git::Git;
use jiff::{SignedDuration, Timestamp};
use planner::{Planner, Rendering, Surroundings};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use swell_manifest::Object;

use super::{applier::Landed, cluster::Cluster, seeds};
use crate::{Claims, Newcomer, Observation, Observed, Outlook, gate::WaitReason};

const STORMY_STEPS: usize = 900;
const MAX_STEPS: usize = 8000;
const STEP: SignedDuration = SignedDuration::from_millis(200);
/// A verdict from just before a restore may stand for the ten seconds that the watch is given.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_secs(11);

/// How often a run has met what it is about, so that the checks are known to have had something to check.
#[derive(Debug, Default)]
struct Coverage {
    prunes: usize,
    moves: usize,
    restores: usize,
    synced_claims: usize,
}

struct History {
    random: StdRng,
    now: Timestamp,
    git: Git,
    cluster: Cluster,
    snapshot: Cluster,
    restored_at: Timestamp,
    watched: Observation,
    claims: Claims,
    /// The Applications that the parent has created.
    planners: Vec<Planner>,
    /// The commit that the parent has been compared at.
    parent_at: usize,
    sequence: u64,
    /// For each Application, the newest commit that it has written from.
    written_from: Vec<usize>,
    coverage: Coverage,
}

impl History {
    fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            now: Timestamp::UNIX_EPOCH,
            git: Git::new(),
            cluster: Cluster::default(),
            snapshot: Cluster::default(),
            restored_at: Timestamp::UNIX_EPOCH,
            watched: Observation::new(),
            claims: Claims::default(),
            planners: Vec::new(),
            parent_at: 0,
            sequence: 0,
            written_from: Vec::new(),
            coverage: Coverage::default(),
        }
    }

    fn run(mut self) -> Coverage {
        for step in 0..MAX_STEPS {
            if step < STORMY_STEPS {
                self.disturb();
            } else if step == STORMY_STEPS {
                self.git.mend_all();
            } else if self.has_converged() {
                return self.coverage;
            }
            self.step();
        }
        panic!("it did not converge");
    }

    fn has_converged(&self) -> bool {
        self.is_rendered()
            && self.planners.iter().all(|planner| planner.is_synced && self.is_as_rendered(planner))
            && self.cluster.objects.keys().all(|key| self.git.holds(&key.name))
    }

    fn is_rendered(&self) -> bool {
        let is_at_head = |planner: &Planner| planner.rendering.is_some_and(|at| at.commit == self.git.head());
        self.planners.len() == self.git.commits[self.git.head()].len() && self.planners.iter().all(is_at_head)
    }

    fn disturb(&mut self) {
        // Most commits find the cluster settled, as real ones do, and some come in the midst of a sync.
        let is_settled = self.planners.iter().all(|planner| planner.running.is_none()) && self.is_rendered();
        match self.random.random_range(0..400) {
            chance if chance < 2 || (is_settled && chance >= 340) => {
                let (head, planners) = (self.git.head(), &self.planners);
                let is_current =
                    |planner: &Planner| planner.is_synced && planner.rendering.is_some_and(|at| at.commit == head);
                let is_deployed = |app: usize| planners.get(app).is_some_and(is_current);
                self.git.commit(&mut self.random, is_deployed);
            }
            6 => self.snapshot = self.cluster.clone(),
            7 => self.restore_cluster(),
            8 => self.restart_planners(false),
            9 => self.restart_planners(true),
            _ => {}
        }
    }

    /// The planners keep their verdicts. Every request is cut off, and the watch lists again.
    fn restore_cluster(&mut self) {
        self.cluster = self.snapshot.clone();
        self.cluster.undelivered.clear();
        self.watched = self.cluster.objects.keys().map(|key| (key.clone(), self.cluster.sighting(key))).collect();
        for planner in &mut self.planners {
            (planner.running, planner.is_synced) = (None, false);
        }
        self.restored_at = self.now;
        self.coverage.restores += 1;
    }

    fn restart_planners(&mut self, is_bus_restored: bool) {
        self.claims = Claims::default();
        for planner in &mut self.planners {
            planner.restart(&mut self.claims);
            if is_bus_restored {
                planner.rendering = planner.renderings.choose(&mut self.random).copied();
                planner.outlook = None;
            }
        }
    }

    fn step(&mut self) {
        self.now += STEP;
        let chosen = self.random.random_range(0..self.planners.len().max(1));
        match self.random.random_range(0..16) {
            0 => self.let_parent_act(),
            _ if self.planners.is_empty() => {}
            1 | 2 => self.render(chosen),
            3 | 4 => self.answer(chosen),
            5..8 => self.deliver(),
            8..11 => self.serve(chosen),
            11 => self.finish_deletions(),
            _ => self.plan(chosen),
        }
    }

    fn let_parent_act(&mut self) {
        if self.planners.len() == self.git.commits[self.parent_at].len() {
            self.parent_at = self.git.head();
            return;
        }
        let mut planner = Planner::new(self.planners.len());
        planner.restart(&mut self.claims);
        self.planners.push(planner);
        self.written_from.push(0);
    }

    /// The repo-watcher's part. It hears of a commit for all Applications at once, and numbers its requests then.
    fn render(&mut self, app: usize) {
        let (planner, commit) = (&mut self.planners[app], self.git.head());
        let is_known = |last: &&Rendering| last.commit == commit;
        let rendering = planner.renderings.last().filter(is_known).copied().unwrap_or_else(|| {
            self.sequence += 1;
            Rendering { commit, sequence: self.sequence }
        });
        planner.renderings.push(rendering);
        (planner.rendering, planner.confirmed) = (Some(rendering), Some(rendering.sequence));
    }

    /// The controller's part. An answer with no doubt in it stands for its commit.
    fn answer(&mut self, app: usize) {
        let Some(Rendering { commit, .. }) = self.planners[app].rendering else { return };
        if self.planners[app].outlook == Some((commit, Outlook::default())) {
            return;
        }
        let reason = WaitReason::Uncreated { creator: "the parent".into(), is_imminent: true };
        let outlook = if self.parent_at != commit {
            Outlook::Unknown(WaitReason::CreatorBehind("the parent".into()))
        } else if self.planners.len() < self.git.commits[commit].len() {
            Outlook::Known(vec![Newcomer { namespace: None, reason }])
        } else {
            Outlook::default()
        };
        self.planners[app].outlook = Some((commit, outlook));
    }

    fn deliver(&mut self) {
        let Some((key, sighting)) = self.cluster.undelivered.pop_front() else { return };
        for running in self.planners.iter_mut().filter_map(|planner| planner.running.as_mut()) {
            running.machine.see(key.clone(), sighting.clone());
        }
        match sighting {
            Observed::Absent => self.watched.remove(&key),
            sighting => self.watched.insert(key, sighting),
        };
    }

    fn finish_deletions(&mut self) {
        let going = self.cluster.objects.iter().filter(|(_, stored)| stored.live.terminating);
        going.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().for_each(|key| self.cluster.remove(key));
    }

    fn serve(&mut self, app: usize) {
        let Some(running) = self.planners[app].running.as_mut().filter(|running| !running.requests.is_empty()) else {
            return;
        };
        let index = self.random.random_range(0..running.requests.len());
        let request = &mut running.requests[index];
        if let Some(outcome) = request.outcome.take() {
            return running.machine.complete(running.requests.remove(index).effect, outcome, self.now);
        }
        let former_owner = self.cluster.objects.get(&request.key).map(|stored| stored.live.owner.clone());
        let (key, commit) = (request.key.clone(), running.commit);
        match request.step(&running.plan, &mut self.cluster) {
            None => return,
            Some(Landed::Pruned(stored)) => {
                let name = stored.object.name();
                assert!(!self.git.holds(name), "guarantee 10: {name} was deleted, and Git still has it");
                self.coverage.prunes += 1;
            }
            Some(Landed::Applied { stored, .. }) => {
                self.coverage.moves += usize::from(former_owner.is_some_and(|former| former != stored.live.owner));
                self.planners[app].take_answer(&key, &stored.live, &self.git, self.now);
            }
        }
        assert!(commit >= self.written_from[app], "guarantee 13: app-{app} went back to commit {commit}");
        self.written_from[app] = commit;
    }

    fn plan(&mut self, app: usize) {
        let around = Surroundings { git: &self.git, cluster: &self.cluster, watched: &self.watched, now: self.now };
        self.planners[app].step(&mut self.claims, &around);
        let is_known = self.cluster.undelivered.is_empty() && self.now.duration_since(self.restored_at) > RESTORE_GRACE;
        if is_known && self.planners[app].is_synced {
            assert!(
                self.is_as_rendered(&self.planners[app]),
                "guarantee 12: app-{app} is Synced, and the cluster differs"
            );
            self.coverage.synced_claims += 1;
        }
    }

    /// It tracks exactly the objects of its render, and they have that render's content.
    fn is_as_rendered(&self, planner: &Planner) -> bool {
        let folder = &self.git.commits[planner.rendering.unwrap().commit][planner.index];
        let own = self.cluster.objects.values().filter(|stored| *stored.live.owner == planner.scope.app);
        let deployed = own.map(|stored| (stored.object.name().to_owned(), stored.object["spec"].clone()));
        deployed.eq(folder.manifests().iter().map(|manifest| (manifest.name().to_owned(), manifest["spec"].clone())))
    }
}

#[test]
fn nothing_is_lost_misreported_or_taken_back_through_damage_moves_and_restores() {
    let mut total = Coverage::default();
    for seed in seeds(40) {
        let coverage = std::panic::catch_unwind(|| History::new(seed).run()).unwrap_or_else(|_| panic!("seed {seed}"));
        total.prunes += coverage.prunes;
        total.moves += coverage.moves;
        total.restores += coverage.restores;
        total.synced_claims += coverage.synced_claims;
    }
    assert!(
        [total.prunes, total.moves, total.restores, total.synced_claims].iter().all(|count| *count > 20),
        "{total:?}"
    );
}
