//! Drives the real comparison, decision, plan and machine against a model cluster, through random
//! manifests, failures, repeated and lost events, and crashes.

mod applier;
mod cluster;
mod history;
mod witness;

use std::{collections::HashMap, sync::Arc};

use applier::{Landed, Request};
use cluster::Cluster;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use swell_api::{Ending, OperationId, OperationState, SyncCode, SyncResult, names};
use swell_health::Status;
use swell_manifest::{Object, ObjectKey};
use witness::{MARK, Witness, is_ours};

use super::{Machine, Outcome, Results, Verb};
use crate::{
    Claims, Comparison, Control, Manifests, Observation, Observed, Plan, Prunes, Scope, Targets, Verdict, Verdicts,
    auto::{self, Decision, Situation},
    fixtures::*,
    gate::Approvals,
    refusal::Refusal,
    retry,
};

/// Faults stop after this many steps, and the rest must bring the cluster to Git.
const STORMY_STEPS: usize = 250;
const MAX_STEPS: usize = 5000;
const QUIET_STEPS: usize = 30;

/// An applier at work, all of which a crash loses.
struct Running {
    plan: Arc<Plan>,
    machine: Machine,
    control: Control,
    requests: Vec<Request>,
    /// All that has been reported, which may not be stored yet.
    results: Results,
    checkpoint: u64,
    ending: Option<Ending>,
}

struct Simulation {
    random: StdRng,
    now: Timestamp,
    is_stormy: bool,
    scope: Scope,
    targets: Targets,
    manifests: Manifests,
    cluster: Cluster,
    /// What the health-assessor has seen.
    watched: HashMap<ObjectKey, Observed>,
    running: Option<Running>,
    /// Writes of dead appliers that are still on their way.
    strays: Vec<Request>,
    record: Option<OperationState>,
    is_synced: bool,
    witness: Witness,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let prune_last = random.random_bool(0.5);
        let retry = json!({"limit": -1, "backoff": {"duration": "1s", "factor": 1}});
        let options = if prune_last { vec!["PruneLast=true"] } else { vec![] };
        let mut scope =
            scope(json!({"automated": {"prune": true, "selfHeal": true}, "retry": retry, "syncOptions": options}));

        let (mut wanted, mut live) = (Vec::new(), Vec::new());
        for index in 0..random.random_range(2..9) {
            let kind = ["ConfigMap", "Deployment", "Deployment"].choose(&mut random).unwrap();
            let mut object = manifest(kind, &format!("object-{index}"), random.random_range(-1..3));
            object["spec"] = "git".into();
            let mut older = object.clone();
            older["spec"] = (*["git", "older"].choose(&mut random).unwrap()).into();
            match random.random_range(0..if index == 0 { 1 } else { 5 }) {
                0 => wanted.push(object),
                1 => live.push(older),
                2 => {
                    object["kind"] = "Job".into();
                    let phases =
                        ["PreSync", "Sync", "PostSync", "SyncFail", "PreSync,PostSync"].choose(&mut random).unwrap();
                    let policy =
                        ["BeforeHookCreation", "BeforeHookCreation,HookSucceeded", "BeforeHookCreation,HookFailed"]
                            .choose(&mut random)
                            .unwrap();
                    wanted.push(annotated(annotated(object, names::HOOK, phases), names::HOOK_DELETE_POLICY, policy));
                }
                _ => {
                    wanted.push(object);
                    live.push(older);
                }
            }
        }
        let mut cluster = Cluster::default();
        let mut inherited = Vec::new();
        for mut object in Targets::prepare(live, &scope, &catalog()).unwrap().1.iter() {
            if wanted.iter().all(|wanted| wanted.name() != object.name()) && random.random_bool(0.5) {
                object.remove_annotation(names::TRACKING_ID);
                object.set_label(MARK, APP);
                inherited.push(format!("ns_{}__{}", object.name(), object.kind()));
            }
            cluster.put(object, Status::Healthy);
        }
        scope
            .annotations
            .insert(names::INHERITS.into(), json!({"objects": inherited, "marks": {MARK: APP}}).to_string());
        let (targets, manifests) = Targets::prepare(wanted, &scope, &catalog()).unwrap();
        let mut witness = Witness::default();
        (witness.wanted, witness.prune_last) =
            (targets.list.iter().cloned().zip(manifests.iter()).collect(), prune_last);

        let (now, watched, strays) = (Timestamp::UNIX_EPOCH, HashMap::new(), Vec::new());
        let mut simulation = Self {
            random,
            now,
            is_stormy: true,
            scope,
            targets,
            manifests,
            cluster,
            watched,
            running: None,
            strays,
            record: None,
            is_synced: false,
            witness,
        };
        simulation.relist();
        simulation
    }

    fn fault(&mut self, chance: f64) -> bool {
        self.random.random_bool(chance) && self.is_stormy
    }

    /// Returns how many steps it took to converge.
    fn run(mut self, crashes_at: impl Fn(usize) -> bool) -> usize {
        let mut quiet = 0;
        for step in 0..MAX_STEPS {
            self.is_stormy &= step < STORMY_STEPS && !self.is_synced;
            let writes = self.witness.writes;
            if crashes_at(step) {
                self.crash();
            }
            self.step();
            let is_settled = self.is_synced
                && self.running.is_none()
                && self.strays.is_empty()
                && self.cluster.undelivered.is_empty();
            assert!(quiet < 2 || self.witness.writes == writes, "it wrote after it had converged");
            quiet = if is_settled && !self.is_stormy { quiet + 1 } else { 0 };
            if quiet == QUIET_STEPS {
                self.assert_equal_to_git();
                return step - QUIET_STEPS;
            }
        }
        panic!("it did not converge: {:?}", self.record);
    }

    fn assert_equal_to_git(&self) {
        for (target, manifest) in self.witness.wanted.iter().filter(|(target, _)| target.is_ordinary()) {
            assert_eq!(self.cluster.objects[&target.key].object["spec"], manifest["spec"]);
        }
        for (key, stored) in &self.cluster.objects {
            let is_wanted = self.targets.list.iter().any(|target| target.key == *key);
            assert!(is_wanted || !is_ours(stored), "{key} was not pruned");
        }
    }

    fn step(&mut self) {
        self.now = Timestamp::from_millisecond(self.now.as_millisecond() + 200).unwrap();
        match self.random.random_range(0..10) {
            0..3 => self.deliver(),
            3..7 => self.serve(),
            7 | 8 => self.let_cluster_act(),
            _ => self.store_progress(),
        }
        self.witness.look(&self.cluster);
        if self.running.is_none() {
            self.plan();
        }
        self.advance();
    }

    fn crash(&mut self) {
        let requests = self.running.take().into_iter().flat_map(|running| running.requests);
        self.strays.extend(requests.filter(|request| request.sent.is_some()));
    }

    fn show(&mut self, key: ObjectKey, sighting: Observed) {
        if let Some(running) = &mut self.running {
            running.machine.see(key.clone(), sighting.clone());
        }
        self.watched.insert(key, sighting);
    }

    /// Every change that was not delivered is lost.
    fn relist(&mut self) {
        self.cluster.undelivered.clear();
        let wanted = self.targets.list.iter().map(|target| &target.key);
        let mut keys: Vec<_> = wanted.chain(self.cluster.objects.keys()).chain(self.watched.keys()).cloned().collect();
        keys.sort();
        keys.into_iter().for_each(|key| self.show(key.clone(), self.cluster.sighting(&key)));
    }

    fn deliver(&mut self) {
        let is_down = self.watched.values().any(|sighting| matches!(sighting, Observed::Unreadable(_)));
        if is_down || self.fault(0.05) {
            self.relist();
        } else if self.fault(0.03) {
            for key in self.watched.keys().cloned().collect::<Vec<_>>() {
                self.show(key, Observed::Unreadable("the watch failed".into()));
            }
        } else if let Some((key, sighting)) = self.cluster.undelivered.pop_front() {
            self.show(key.clone(), sighting.clone());
            if self.fault(0.2) {
                self.show(key, sighting);
            }
        }
    }

    fn serve(&mut self) {
        // A write in flight lands, if it does, soon after the takeover.
        if let Some(mut stray) = self.strays.pop() {
            let write = stray.sent.take().unwrap();
            stray.arrive(write, &mut self.cluster);
            return;
        }
        let is_refused = self.fault(0.03);
        let Some(running) = self.running.as_mut().filter(|running| !running.requests.is_empty()) else { return };
        let index = self.random.random_range(0..running.requests.len());
        let request = &mut running.requests[index];
        match request.outcome.take() {
            Some(outcome) => running.machine.complete(running.requests.remove(index).effect, outcome, self.now),
            None if is_refused && request.sent.is_some() => {
                request.outcome = Some(Outcome::Refused(Refusal::permanent("no")))
            }
            None => match request.step(&running.plan, &mut self.cluster) {
                Some(Landed::Applied { stored, phase, created }) => self.witness.applied(&stored, phase, created),
                Some(Landed::Pruned(stored)) => self.witness.pruned(&stored),
                None => {}
            },
        }
    }

    /// Controllers, kubelets and other people.
    fn let_cluster_act(&mut self) {
        let objects: Vec<_> = self.cluster.objects.clone().into_iter().collect();
        let Some((key, stored)) = objects.choose(&mut self.random).cloned() else { return };
        let is_wanted = self.targets.list.iter().any(|target| target.key == key);
        match stored.health() {
            _ if stored.live.terminating && !stored.is_held() => self.cluster.remove(&key),
            Status::Progressing => {
                let health = if self.fault(0.1) { Status::Degraded } else { Status::Healthy };
                self.cluster.put(stored.object, health);
            }
            Status::Degraded if !stored.live.hook => self.cluster.put(stored.object, Status::Healthy),
            // A finished Job's time to live runs out.
            _ if stored.live.hook && !stored.live.terminating && self.fault(0.5) => {
                drop(self.cluster.delete(&key, &Value::Null))
            }
            _ if !is_wanted && self.fault(0.1) => {
                let id = format!("another:/{}:ns/{}", key.kind, key.name);
                self.cluster.change(&key, |object| object.set_annotation(names::TRACKING_ID, id));
            }
            _ if !is_wanted && self.fault(0.1) => self.cluster.change(&key, |object| object.set_label(MARK, "another")),
            _ if self.fault(0.3) => self.cluster.change(&key, |_| {}),
            _ => {}
        }
    }

    fn store_progress(&mut self) {
        let Some(running) = &mut self.running else { return };
        let Some(record) = &mut self.record else { return };
        if running.results.is_empty() && running.ending.is_none() {
            return;
        }
        record.sync_result.as_mut().unwrap().resources = running.results.to_vec();
        running.machine.steer(Control { recorded: running.checkpoint, ..running.control.clone() });
        if let Some(ending) = running.ending.take() {
            retry::end_attempt(record, ending, self.now);
            self.running = None;
        }
    }

    /// The planner's part. Its dry runs see the truth, though its watch may lag.
    fn plan(&mut self) {
        let observation: Observation = self.watched.clone().into_iter().collect();
        let mut verdicts = Verdicts::default();
        for (target, manifest) in &self.witness.wanted {
            if let Some(stored) = self.cluster.objects.get(&target.key) {
                let (in_sync, fingerprint, version) =
                    (stored.object["spec"] == manifest["spec"], stored.live.fingerprint, stored.live.version.clone());
                verdicts.put(
                    &target.key,
                    Verdict {
                        in_sync,
                        accepted: true,
                        desired: target.digest,
                        fingerprint,
                        version,
                        expires: None,
                        provisional_reason: None,
                    },
                    self.now,
                );
            }
        }
        let Ok(comparison) = Comparison::new(&self.scope, &self.targets, &observation, &verdicts, &Claims::default())
        else {
            return;
        };
        let is_idle = self.record.as_ref().is_none_or(OperationState::is_finished);
        self.is_synced = is_idle && comparison.sync() == SyncCode::Synced;

        if is_idle {
            let wanted = SyncResult::of(self.scope.spec.all_sources(), &["abc".into()], false);
            let (scope, last, now) = (&self.scope, self.record.as_ref(), self.now);
            let situation = Situation {
                may_prune: true,
                scope,
                comparison: &comparison,
                wanted: &wanted,
                last,
                cause_cleared: false,
                drift: &auto::DriftTimes::default(),
                now,
            };
            let Decision::Start(operation) = auto::decide(&situation) else { return };
            let id = OperationId { sequence: last.map_or(1, |last| last.id().sequence + 1), digest: 0 };
            self.record =
                Some(OperationState { sync_result: Some(wanted), ..OperationState::begin(*operation, id, now.into()) });
        }
        let record = self.record.as_mut().unwrap();
        match retry::due(record) {
            Some(due) if due > self.now => return,
            Some(_) => retry::restart(record),
            None => {}
        }
        let (sync, run) = (record.operation.sync.as_ref().unwrap(), format!("{}/{}", record.id(), record.retry_count));
        self.witness.begin(&run, sync.resources.iter().map(|selected| selected.name.clone()).collect());
        self.witness.look(&self.cluster);
        let plan = Arc::new(
            crate::plan(&self.scope, &comparison, &self.manifests, &request(sync, run, record.results())).unwrap(),
        );
        let prunes = Prunes::of(&plan, &comparison);
        let neighbours = prunes.neighbours(&Claims::default(), &mut Approvals::default(), None, self.now, self.now);
        let control = Control { neighbours, ..Control::default() };
        let mut machine = Machine::new(plan.clone());
        machine.steer(control.clone());
        observation.iter().for_each(|(key, sighting)| machine.see(key.clone(), sighting.clone()));
        self.running = Some(Running {
            plan,
            machine,
            control,
            requests: Vec::new(),
            results: Results::default(),
            checkpoint: 0,
            ending: None,
        });
    }

    fn advance(&mut self) {
        let Some(running) = &mut self.running else { return };
        for effect in running.machine.advance(self.now) {
            let key = running.plan.tasks[effect.task].key.clone();
            let is_known = self.watched[&key].live().is_some();
            assert!(effect.verb != Verb::Prune || is_known, "guarantee 4: {key} is pruned though its state is unknown");
            running.requests.push(Request::new(effect, &running.plan, &running.machine));
        }
        if running.machine.is_progress_due() {
            let progress = running.machine.take_progress();
            running.results.merge(progress.results);
            running.checkpoint = progress.checkpoint;
            running.ending = progress.ending;
        }
    }
}

fn check(seed: u64, crash: &str, crashes_at: impl Fn(usize) -> bool + std::panic::UnwindSafe) -> usize {
    std::panic::catch_unwind(|| Simulation::new(seed).run(crashes_at))
        .unwrap_or_else(|_| panic!("seed {seed}, crashing {crash}"))
}

/// `SWELL_SIMULATION_SCALE=50` runs fifty times as many.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("SWELL_SIMULATION_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

#[test]
fn the_guarantees_hold_with_a_crash_at_any_one_step() {
    for seed in seeds(8) {
        for crash in 0..check(seed, "never", |_| false).min(STORMY_STEPS) {
            check(seed, &format!("at step {crash}"), move |step| step == crash);
        }
    }
}

#[test]
fn the_guarantees_hold_through_repeated_crashes() {
    for seed in seeds(400) {
        let period = 5 + seed as usize % 40;
        check(seed, &format!("every {period} steps"), move |step| step < STORMY_STEPS && step % period == 0);
    }
}
