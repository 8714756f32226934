//! A model of one Application's planner, around the real decisions.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use swell_api::{EndReason, Ending, OperationId, OperationState, SyncCode, SyncResult};
use swell_manifest::ObjectKey;

use super::{
    super::{applier::Request, cluster::Cluster},
    git::Git,
};
use crate::{
    Claims, Comparison, Control, Live, Manifests, Observation, Observed, Outlook, Plan, Position, Prunes, Scope,
    Targets, Verdict, Verdicts,
    auto::{
        self, Decision, Situation,
        direction::{Course, Render, Step, course},
    },
    fixtures::*,
    gate::{Approvals, FileMemory, WaitReason},
    machine::{Machine, Results},
};

/// A `Desired`.
#[derive(Clone, Copy)]
pub struct Rendering {
    pub commit: usize,
    pub sequence: u64,
}

pub struct Running {
    pub commit: usize,
    pub plan: Arc<Plan>,
    pub machine: Machine,
    pub requests: Vec<Request>,
    prunes: Prunes,
    results: Results,
}

pub struct Planner {
    pub index: usize,
    pub scope: Scope,
    pub rendering: Option<Rendering>,
    /// Every render that the bus has held, any of which a restored bus may offer.
    pub renderings: Vec<Rendering>,
    pub confirmed: Option<u64>,
    /// The hub's answer, and the commit that it is for.
    pub outlook: Option<(usize, Outlook)>,
    pub verdicts: Verdicts,
    files: FileMemory,
    /// What its status says that it wants of others' objects.
    contested: Vec<u64>,
    record: Option<OperationState>,
    pub running: Option<Running>,
    /// The last comparison was Synced, and nothing was under way.
    pub is_synced: bool,
}

/// What all planners of a cluster read.
pub struct Surroundings<'a> {
    pub git: &'a Git,
    pub cluster: &'a Cluster,
    pub watched: &'a Observation,
    pub now: Timestamp,
}

impl Planner {
    pub fn new(index: usize) -> Self {
        let retry = json!({"limit": -1, "backoff": {"duration": "1s", "factor": 1}});
        let policy = json!({"automated": {"prune": true, "selfHeal": true, "allowEmpty": true}, "retry": retry});
        Self {
            index,
            scope: Scope { app: format!("app-{index}"), ..scope(policy) },
            rendering: None,
            renderings: Vec::new(),
            confirmed: None,
            outlook: None,
            verdicts: Verdicts::default(),
            files: FileMemory::default(),
            contested: Vec::new(),
            record: None,
            running: None,
            is_synced: false,
        }
    }

    /// Keeps what is on disk and on the hub.
    pub fn restart(&mut self, claims: &mut Claims) {
        self.verdicts = serde_json::from_value(json!(self.verdicts)).unwrap();
        (self.running, self.confirmed, self.is_synced) = (None, None, false);
        claims.set_position(&self.scope.app, self.position(None, false));
    }

    fn position(&self, rendering: Option<Rendering>, failed: bool) -> Position {
        let commit = rendering.map(|rendering| rendering.commit.to_string()).unwrap_or_default();
        Position {
            commits: vec![("r HEAD".into(), commit)],
            sequence: rendering.map_or(0, |rendering| rendering.sequence),
            failed,
            namespace: "ns".into(),
            contested: self.contested.clone(),
            ..Position::default()
        }
    }

    fn prepare(&self, git: &Git, commit: usize) -> (Targets, Manifests) {
        Targets::prepare(git.commits[commit][self.index].manifests(), &self.scope, &catalog()).unwrap()
    }

    pub fn step(&mut self, claims: &mut Claims, around: &Surroundings) {
        self.is_synced = false;
        let Some(rendering) = self.rendering else { return };
        let folder = &around.git.commits[rendering.commit][self.index];
        let (app, (targets, manifests)) = (self.scope.app.clone(), self.prepare(around.git, rendering.commit));
        if !folder.is_broken {
            claims.set_keys(&app, targets.list.iter().map(|target| &target.key));
        }
        claims.set_position(&app, self.position(Some(rendering), folder.is_broken));
        let outlook = self.outlook.clone().filter(|(commit, _)| *commit == rendering.commit);
        let outlook = outlook.map_or(Outlook::Unknown(WaitReason::HubUnanswered), |(_, outlook)| outlook);
        claims.set_doubts(&app, outlook, self.files.suspect(&folder.passed_over()));
        claims.set_lost_objects(&app, self.files.has_lost_objects(&folder.passed_over()));

        if let Some(commit) = self.running.as_ref().map(|running| running.commit) {
            let is_outdated = !folder.is_broken && self.prepare(around.git, commit).0.list != targets.list;
            return self.steer(claims, is_outdated, around.now);
        }
        if folder.is_broken {
            return;
        }
        let asked = targets.list.iter().map(|target| (target.key.clone(), Observed::Absent));
        let observation: Observation = asked.chain(around.watched.clone()).collect();
        self.judge(&targets, &manifests, &observation, around);
        let verdicts = self.verdicts.clone();
        let comparison = Comparison::new(&self.scope, &targets, &observation, &verdicts, claims).unwrap();
        let is_complete = !comparison.has_open_prunes(&self.scope);
        self.files.learn(&folder.gave_objects(), &folder.passed_over(), is_complete);
        if is_complete {
            claims.forget_departed(&app);
        }
        let contested = comparison.entries.iter().filter(|entry| entry.is_out_of_sync() && entry.live.is_some());
        self.contested = contested.map(|entry| crate::key_digest(&entry.target.key)).collect();
        if self.begin(&comparison, rendering, around.now) {
            self.launch(&comparison, &manifests, rendering.commit, &observation);
            self.steer(claims, false, around.now);
        }
    }

    /// Gets a verdict for each object that has none. A dry run sees the truth, though the watch may lag.
    fn judge(&mut self, targets: &Targets, manifests: &Manifests, observation: &Observation, around: &Surroundings) {
        self.verdicts.align(&targets.list, observation);
        self.verdicts.tidy(&targets.list, around.now);
        for (target, manifest) in targets.list.iter().zip(manifests.iter()) {
            let (Some(live), Some(stored)) = (observation[&target.key].live(), around.cluster.objects.get(&target.key))
            else {
                continue;
            };
            if self.verdicts.get(target, live).is_none() {
                let in_sync = stored.object["spec"] == manifest["spec"] && *stored.live.owner == self.scope.app;
                let (desired, fingerprint, version) =
                    (target.digest, stored.live.fingerprint, stored.live.version.clone());
                let verdict = Verdict {
                    in_sync,
                    accepted: true,
                    desired,
                    fingerprint,
                    version,
                    expires: None,
                    provisional_reason: None,
                };
                self.verdicts.put(&target.key, verdict, around.now);
            }
        }
    }

    /// An apply's answer replaces the object's verdict.
    pub fn take_answer(&mut self, key: &ObjectKey, live: &Live, git: &Git, now: Timestamp) {
        let (targets, _) = self.prepare(git, self.running.as_ref().unwrap().commit);
        let desired = targets.list.iter().find(|target| target.key == *key).unwrap().digest;
        let (fingerprint, version) = (live.fingerprint, live.version.clone());
        let verdict = Verdict {
            in_sync: true,
            accepted: true,
            desired,
            fingerprint,
            version,
            expires: None,
            provisional_reason: None,
        };
        self.verdicts.put(key, verdict, now);
    }

    /// Returns whether an operation is to be launched now.
    fn begin(&mut self, comparison: &Comparison, rendering: Rendering, now: Timestamp) -> bool {
        let wanted = SyncResult::of(self.scope.spec.all_sources(), &[rendering.commit.to_string()], false);
        let render = Some(Render { sequence: rendering.sequence, has_failed: false });
        if let Some(record) = self.record.as_mut().filter(|record| !record.is_finished()) {
            let matches_target = record.sync_result.as_ref().is_some_and(|began| began.revision == wanted.revision);
            match course(Step::ResumeAutomatic { matches_target }, render, self.confirmed) {
                Course::Go => return true,
                Course::Wait(_) => {}
                Course::End(ending) => record.end(ending, now.into()),
            }
            return false;
        }
        self.is_synced = comparison.sync() == SyncCode::Synced;
        let (scope, last) = (&self.scope, self.record.as_ref());
        let situation = Situation {
            scope,
            comparison,
            wanted: &wanted,
            last,
            cause_cleared: false,
            may_prune: true,
            drift: &auto::DriftTimes::default(),
            now,
        };
        let Decision::Start(operation) = auto::decide(&situation) else { return false };
        if course(Step::Start, render, self.confirmed) != Course::Go {
            return false;
        }
        let id = OperationId { sequence: last.map_or(1, |last| last.id().sequence + 1), digest: 0 };
        self.record =
            Some(OperationState { sync_result: Some(wanted), ..OperationState::begin(*operation, id, now.into()) });
        true
    }

    fn launch(&mut self, comparison: &Comparison, manifests: &Manifests, commit: usize, observation: &Observation) {
        let record = self.record.as_ref().unwrap();
        let request = request(record.operation.sync.as_ref().unwrap(), record.id().to_string(), record.results());
        let plan = Arc::new(crate::plan(&self.scope, comparison, manifests, &request).unwrap());
        let mut machine = Machine::new(plan.clone());
        observation.iter().for_each(|(key, sighting)| machine.see(key.clone(), sighting.clone()));
        let prunes = Prunes::of(&plan, comparison);
        self.running =
            Some(Running { commit, plan, machine, requests: Vec::new(), prunes, results: Results::default() });
    }

    fn steer(&mut self, claims: &Claims, is_outdated: bool, now: Timestamp) {
        let (running, record) = (self.running.as_mut().unwrap(), self.record.as_mut().unwrap());
        running.machine.steer(Control {
            stop: is_outdated.then(|| Ending::new(EndReason::Superseded, "Replaced by a newer commit")),
            neighbours: running.prunes.neighbours(claims, &mut Approvals::default(), None, now, now),
            recorded: u64::MAX,
            paused: None,
        });
        for effect in running.machine.advance(now) {
            running.requests.push(Request::new(effect, &running.plan, &running.machine));
        }
        let progress = running.machine.take_progress();
        running.results.merge(progress.results);
        record.sync_result.as_mut().unwrap().resources = running.results.to_vec();
        if let Some(ending) = progress.ending {
            // A failure is tried again like a sync that gave way.
            let has_failed = ending.reason != EndReason::Succeeded;
            record.end(
                if has_failed { Ending::new(EndReason::Superseded, "a newer commit") } else { ending },
                now.into(),
            );
            self.running = None;
        }
    }
}
