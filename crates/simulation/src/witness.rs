//! Holds what happens against the guarantees. It judges by Git, the cluster and the hub, and never by a plan's order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;
use swell_api::{OperationId, OperationPhase, OperationState, names};
use swell_health::Status;
use swell_manifest::{Object, ObjectKey};
use swell_proto::{Desired, Report};
use swell_sync::{
    Action, Live, Phase, Plan, Task,
    machine::{Effect, Verb},
};

use crate::{
    Simulation,
    cluster::{Objects, Stored},
    git::{Damage, Folder, commit_of},
    hub::{MARK, Restriction, name},
    storm::RequestKind,
};

/// The entry of `info` that numbers a request.
pub const REQUEST_INFO: &str = "request";
/// A change on the hub has reached the applier after this, however late each event is.
const PROPAGATION: Duration = Duration::from_secs(7);
/// The planner gives a terminated operation ten seconds. The rest is for late events, there and back.
const TERMINATION: Duration = Duration::from_secs(25);
/// A comparison may be held for 30 s, and a shard may be silent for 25.
const STATUS_LAG: Duration = Duration::from_secs(45);
/// A verdict from just before a restore may stand for the ten seconds that the watch is given.
const RESTORE_GRACE: Duration = Duration::from_secs(11);

/// Counts how often each situation was reached, so that the checks are known to have had something to check.
pub type Coverage = BTreeMap<&'static str, usize>;

/// Counts the work that must stop once everything has converged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub cluster_writes: usize,
    pub status_writes: usize,
    pub calls: usize,
    pub timers: usize,
}

/// Follows one attempt at an operation, through all the plans that it takes.
struct Attempt {
    plan: Arc<Plan>,
    /// The objects that have had the manifest's content during this attempt, and those that were healthy since.
    matched: BTreeSet<(ObjectKey, Phase)>,
    proven: BTreeSet<(ObjectKey, Phase)>,
    begun_waves: BTreeSet<(Phase, i64)>,
}

struct OpenRequest {
    number: String,
    kind: RequestKind,
    /// The newest commit when it was made.
    head: usize,
}

#[derive(Default)]
pub struct Witness {
    pub coverage: Coverage,
    pub activity: Activity,
    pub restricted_at: Timestamp,
    /// The project forbids Deployments, or did until its last change.
    pub was_narrowed: bool,
    pub restored_at: Timestamp,
    /// A folder that is broken protects only what has just left another. So what moved up to this commit is unprotected
    /// once a restore, a rollback or a widened project has made it prunable anew.
    pub unprotected_until: usize,
    /// The objects that were gone, or another's, while their file was damaged. Such a file is not suspect, as the manual says.
    missed: BTreeSet<String>,
    /// When there last was no controller, and when there last was no controller or no shard.
    without_controller_at: Timestamp,
    interrupted_at: Timestamp,
    /// By Application and `Plan::run`.
    attempts: BTreeMap<(usize, String), Attempt>,
    /// The run that each Application began last.
    current: BTreeMap<usize, String>,
    /// The operations that planners have reported, by Application and `Plan::run`.
    operations: BTreeMap<(usize, String), OperationState>,
    hooks_created: BTreeSet<(ObjectKey, Box<str>)>,
    /// By object, the commit whose content was written last.
    written: BTreeMap<ObjectKey, u64>,
    /// By Application, the newest commit at which it has been shown applied and Healthy.
    ready_at: BTreeMap<usize, usize>,
    requests: BTreeMap<usize, OpenRequest>,
    request_count: usize,
    terminations: BTreeMap<usize, (OperationId, Timestamp)>,
    /// Since when each status has claimed what is not so.
    wrong_since: BTreeMap<usize, Timestamp>,
}

pub fn is_running(app: &Value) -> bool {
    ["Running", "Terminating"].contains(&app.str_at("/status/operationState/phase"))
}

fn wave(task: &Task) -> i64 {
    task.manifest.annotation(names::SYNC_WAVE).map_or(0, |wave| wave.parse().unwrap())
}

fn commit(state: &OperationState) -> Option<usize> {
    commit_of(&state.sync_result.as_ref()?.revision)
}

fn request_number(state: &OperationState) -> Option<&String> {
    state.operation.info.iter().find(|info| info.name == REQUEST_INFO).map(|info| &info.value)
}

impl Attempt {
    fn look(&mut self, objects: &Objects) {
        for task in self.plan.tasks.iter().filter(|task| !task.is_prune()) {
            let Some(stored) = objects.get(&task.key) else { continue };
            let is_this_run = !task.is_hook() || *stored.live.hook_run == self.plan.hook_run(task);
            let id = (task.key.clone(), task.phase);
            if is_this_run && stored.object["spec"] == task.manifest["spec"] {
                self.matched.insert(id.clone());
            }
            if is_this_run && self.matched.contains(&id) && stored.health() == Status::Healthy {
                self.proven.insert(id);
            }
        }
    }

    /// What the operation syncs before that step, and has not been healthy.
    fn unproven_before(&self, step: (Phase, i64)) -> Vec<&String> {
        let earlier = self.plan.tasks.iter().filter(|task| !task.is_prune() && (task.phase, wave(task)) < step);
        earlier
            .filter(|task| !self.proven.contains(&(task.key.clone(), task.phase)))
            .map(|task| &task.key.name)
            .collect()
    }
}

impl Witness {
    pub fn count(&mut self, situation: &'static str, is_reached: bool) {
        *self.coverage.entry(situation).or_default() += usize::from(is_reached);
    }

    pub fn look(&mut self, objects: &Objects) {
        for (app, run) in &self.current {
            self.attempts.get_mut(&(*app, run.clone())).unwrap().look(objects);
        }
    }

    /// Later waves do not wait for an object that another Application has taken.
    pub fn excuse(&mut self, app: usize, plan: &Plan, task: &Task) {
        self.attempts.get_mut(&(app, plan.run.clone())).unwrap().proven.insert((task.key.clone(), task.phase));
    }

    /// A hook may run again once both it and its recorded result are lost, as in a restore.
    pub fn forget_hooks(&mut self) {
        self.hooks_created.clear();
    }

    pub fn has_open_requests(&self) -> bool {
        !self.requests.is_empty() || !self.terminations.is_empty()
    }
}

impl Simulation {
    /// How long a change made at that moment has had to take effect, with a controller and a shard at work.
    fn undisturbed_since(&self, moment: Timestamp) -> Duration {
        self.clock.since(moment.max(self.witness.interrupted_at))
    }

    /// Whether its status says that the newest commit is deployed, and the cluster agrees.
    pub fn is_deployed(&self, app: usize) -> bool {
        let object = &self.hub.apps[&app];
        let status = ["/status/sync/status", "/status/health/status"].map(|pointer| object.str_at(pointer));
        let is_idle = !is_running(object) && object["operation"].is_null() && !object.is_deleting();
        let is_newest = commit_of(object.str_at("/status/sync/revision")) == Some(self.git.head());
        status == ["Synced", "Healthy"] && is_idle && is_newest && self.has_objects_of(app, self.git.head())
    }

    fn has_objects_of(&self, app: usize, commit: usize) -> bool {
        let folder = self.git.0[commit].get(app);
        folder.is_some_and(|folder| folder.objects().all(|manifest| self.cluster.has(manifest, &name(app))))
    }

    pub fn check_report(&mut self, app: usize, report: &Report) {
        let operations = report.operations();
        let shown = Vec::from_iter(
            operations.iter().map(|state| (state.id().to_string(), state.phase, commit(state), &state.message)),
        );
        let compared = report.comparison.as_ref().map(|comparison| {
            let sync: Value = serde_json::from_str(&comparison.sync_json).unwrap();
            let conditions = Vec::from_iter(comparison.conditions.iter().map(|condition| &condition.message));
            format!("{} {} {conditions:?}", sync["status"], sync["revision"])
        });
        trace!(self, "app-{app}: {} reports {compared:?} {shown:?} {:?}", report.shard, report.deletion);
        for state in operations {
            self.witness.operations.insert((app, format!("{}/{}", state.id(), state.retry_count)), state);
        }
    }

    pub fn begin_attempt(&mut self, app: usize, plan: &Arc<Plan>) {
        let id = (app, plan.run.clone());
        self.witness.count("an attempt is resumed", !plan.cascade && self.witness.attempts.contains_key(&id));
        let (matched, proven, begun_waves) = Default::default();
        let attempt =
            self.witness.attempts.entry(id).or_insert(Attempt { plan: plan.clone(), matched, proven, begun_waves });
        attempt.plan = plan.clone();
        attempt.look(&self.cluster.objects);
        attempt.look(&self.watch.objects);
        self.witness.current.insert(app, plan.run.clone());
    }

    /// Guarantees 4 and 8, and the order between Applications, when the machine decides on a write.
    pub fn check_start(&mut self, app: usize, plan: &Plan, effect: Effect, seen: Option<&Live>) {
        let task = &plan.tasks[effect.task];
        if !matches!(effect.verb, Verb::Write | Verb::Prune) {
            return;
        }
        let is_known = seen.is_some() && !self.watch.is_failing;
        assert!(
            effect.verb != Verb::Prune || is_known,
            "guarantee 4: {} is pruned though its state is unknown",
            task.key
        );

        let attempt = self.witness.attempts.get_mut(&(app, plan.run.clone())).unwrap();
        let is_first = attempt.begun_waves.is_empty();
        let begins_wave = attempt.begun_waves.insert(task.step()) && !plan.cascade && task.phase != Phase::SyncFail;
        if self.undisturbed_since(self.witness.restricted_at) > PROPAGATION {
            let is_forbidden = self.hub.restriction == Restriction::Deployments && task.key.kind == "Deployment";
            assert!(!is_forbidden, "guarantee 8: {} is written though the project forbids its kind", task.key);
            let is_closed =
                self.hub.restriction == Restriction::Window && (1..60).contains(&(self.clock.now.as_second() % 120));
            assert!(!(is_closed && begins_wave), "guarantee 8: the wave of {} begins in a deny window", task.key);
        }

        let operation = self.witness.operations.get(&(app, plan.run.clone()));
        let is_whole =
            |state: &&OperationState| state.operation.sync.as_ref().is_some_and(|sync| sync.resources.is_empty());
        let depends = self.hub.apps.get(&app).is_some_and(|object| object.annotation(names::DEPENDS_ON).is_some());
        if is_first
            && depends
            && let Some(state) = operation.filter(is_whole).filter(|state| request_number(state).is_none())
        {
            assert!(self.witness.ready_at.get(&0).copied() >= commit(state), "app-{app} syncs ahead of its dependency");
            self.witness.count("a dependent syncs", true);
        }
    }

    /// Guarantees 1, 2, 3, 6, 10 and 13, when a write has landed.
    pub fn check_write(&mut self, app: usize, plan: &Plan, task: &Task, before: Option<&Stored>, is_stray: bool) {
        let (witness, key) = (&mut self.witness, &task.key);
        trace!(self, "app-{app}: {} writes {} (stray: {is_stray})", plan.run, key.name);
        witness.activity.cluster_writes += 1;
        let attempt = witness.attempts.get_mut(&(app, plan.run.clone())).unwrap();
        if let (Action::Prune, Some(Stored { object, live })) = (&task.action, before) {
            if plan.options.is_on("PruneLast") && !plan.cascade && !is_stray {
                assert_eq!(
                    attempt.unproven_before((Phase::Sync, i64::MAX)),
                    [""; 0],
                    "guarantee 2: {key} was pruned too soon"
                );
            }
            let is_inherited = live.owner.is_empty() && object.label(MARK) == Some(&name(app));
            assert!(*live.owner == name(app) || is_inherited, "guarantee 3: {key} is not app-{app}'s");
            let is_unprotected = |folder: &Folder| {
                folder.files.get(&key.name).is_some_and(|file| {
                    let is_old = file.manifest["spec"].as_u64() <= Some(witness.unprotected_until as u64);
                    (folder.is_broken && is_old) || (file.damage != Damage::None && witness.missed.contains(&key.name))
                })
            };
            let may_go = !self.git.holds(&key.name) || self.git.folders().iter().any(is_unprotected);
            assert!(may_go, "guarantee 10: {key} was deleted, and Git still has it");
            witness.count("an inherited object is pruned", is_inherited);
            return witness.count(if plan.cascade { "a cascade deletes" } else { "an object is pruned" }, true);
        }
        if task.phase != Phase::SyncFail && !is_stray {
            assert_eq!(
                attempt.unproven_before((task.phase, wave(task))),
                [""; 0],
                "guarantee 1: {key} was applied too soon"
            );
        }
        let after = &self.cluster.objects[key];
        if after.health() != Status::Healthy && !is_stray {
            attempt.proven.remove(&(key.clone(), task.phase));
        }
        if task.is_hook() {
            let is_first = witness.hooks_created.insert((key.clone(), after.live.hook_run.clone()));
            assert!(is_first || before.is_some(), "guarantee 6: {key} was created twice");
            return witness.count("a hook is created", true);
        }
        let content = task.manifest["spec"].as_u64().unwrap();
        let goes_back = witness.written.insert(key.clone(), content) > Some(content);
        let is_asked_for = witness.operations.get(&(app, plan.run.clone())).and_then(request_number).is_some();
        assert!(!goes_back || is_asked_for, "guarantee 13: {key} went back to commit {content}");
        witness.count("a rollback goes back", goes_back);
        if is_asked_for && !self.git.folders()[app].files.contains_key(&key.name) {
            witness.unprotected_until = self.git.head();
        }
        witness.count("an object moves", before.is_some_and(|before| before.live.owner != after.live.owner));
        witness.count("drift is healed", before.is_some_and(|before| before.object["spec"] == "drifted"));
    }

    /// A deleted Application leaves behind only what another has wanted since.
    pub fn check_cascade(&mut self, app: usize) {
        trace!(self, "app-{app} is gone");
        self.witness.requests.remove(&app);
        self.witness.terminations.remove(&app);
        self.witness.count("an Application is deleted", true);
        let since = self.git.0.iter().filter(|folders| folders.get(app).is_some_and(|folder| folder.is_removed));
        let was_wanted = |object: &String| since.clone().flatten().any(|folder| folder.files.contains_key(object));
        for (key, Stored { live, .. }) in &self.cluster.objects {
            let is_left = *live.owner == name(app) && !live.hook && !live.terminating && !was_wanted(&key.name);
            let may_be_forbidden = key.kind == "Deployment" && self.witness.was_narrowed;
            let may_be_restored = self.clock.since(self.witness.restored_at) < STATUS_LAG;
            assert!(!is_left || may_be_forbidden || may_be_restored, "the cascade has left {key}");
        }
    }

    /// Guarantee 12: a comparison that began after the watch had caught up says Synced only if that is so.
    pub fn check_comparison(&mut self, app: usize, desired: &Desired, took: Duration) {
        let is_known = self.watch.undelivered == 0
            && self.clock.since(self.watch.changed_at) > took
            && self.clock.since(self.witness.restored_at) > RESTORE_GRACE;
        let commit = commit_of(&desired.revisions[0]).unwrap();
        assert!(
            !is_known || self.has_objects_of(app, commit),
            "guarantee 12: app-{app} is Synced, and the cluster differs"
        );
        self.witness.count("Synced is checked", is_known);
    }

    /// Returns the request's number. It replaces any request before it.
    pub fn open_request(&mut self, app: usize, kind: RequestKind) -> String {
        self.witness.request_count += 1;
        let number = self.witness.request_count.to_string();
        self.witness.requests.insert(app, OpenRequest { number: number.clone(), kind, head: self.git.head() });
        self.witness.terminations.remove(&app);
        number
    }

    pub fn expect_end(&mut self, app: usize) {
        let state = OperationState::of(&self.hub.apps[&app]).unwrap();
        trace!(self, "app-{app}: {} is to be terminated", state.id());
        self.witness.count("a termination finds a call hanging", self.hanging.iter().any(|caller| caller.app == app));
        self.witness.count("a termination finds a wait", state.wait.is_some());
        self.witness.terminations.entry(app).or_insert((state.id(), self.clock.now));
    }

    /// A request that is withdrawn before it is on record never was.
    pub fn expect_withdrawal(&mut self, app: usize) {
        let state = OperationState::of(&self.hub.apps[&app]);
        if state.as_ref().and_then(request_number) == self.witness.requests.get(&app).map(|request| &request.number) {
            self.expect_end(app);
        } else {
            self.witness.requests.remove(&app);
        }
    }

    /// Guarantee 11, when an Application is written: a request ends with a record of its own.
    pub fn check_status(&mut self, app: usize, object: &Value) {
        let (witness, state) = (&mut self.witness, OperationState::of(object));
        let [sync, health, revision] =
            ["sync/status", "health/status", "sync/revision"].map(|path| object.str_at(&format!("/status/{path}")));
        let record = state.as_ref().map(|state| (state.id().to_string(), state.phase));
        trace!(
            self,
            "app-{app}: the hub has {sync} {health} {revision} {record:?}, request: {}",
            object["operation"].is_object()
        );
        let is_applied = |row: &Value| row["status"] != "OutOfSync" || row["requiresPruning"] == true;
        let is_ready =
            sync != "Unknown" && health == "Healthy" && object.list_at("/status/resources").iter().all(is_applied);
        if let (true, Some(commit)) = (is_ready, commit_of(revision)) {
            let ready_at = witness.ready_at.entry(app).or_default();
            *ready_at = commit.max(*ready_at);
        }
        let running = state.as_ref().filter(|state| !state.is_finished()).map(OperationState::id);
        if witness.terminations.get(&app).is_some_and(|(id, _)| running != Some(*id)) {
            witness.terminations.remove(&app);
        }
        let Some(request) = witness.requests.get(&app) else { return };
        let Some(state) = state.filter(|state| request_number(state) == Some(&request.number)) else {
            return assert!(
                object["operation"].is_object(),
                "guarantee 11: the request for app-{app} has left no record"
            );
        };
        if !state.is_finished() {
            return;
        }
        assert!(object["operation"].is_null(), "guarantee 11: the request for app-{app} outlasts its end");
        assert!(!state.was_superseded(), "guarantee 11: the request for app-{app} was replaced: {}", state.message);
        let (kind, has_succeeded) = (request.kind, state.phase == OperationPhase::Succeeded);
        if has_succeeded {
            let run = format!("{}/{}", state.id(), state.retry_count);
            assert!(witness.attempts.contains_key(&(app, run)), "guarantee 11: app-{app}'s request had no plan");
            assert!(
                kind == RequestKind::Rollback || commit(&state) >= Some(request.head),
                "app-{app} synced an old commit"
            );
        }
        witness.requests.remove(&app);
        witness.count("Kargo's request succeeds", has_succeeded && kind == RequestKind::Kargo);
        witness.count("a request fails", !has_succeeded);
    }

    /// The deadlines of guarantees 11 and 12.
    pub fn check_deadlines(&mut self) {
        let now = self.clock.now;
        if self.hub.controller.is_none() {
            self.witness.without_controller_at = now;
        }
        if self.hub.controller.is_none() || self.reporting_shard().is_none() {
            self.witness.interrupted_at = now;
        }
        for (app, folder) in self.git.folders().iter().enumerate() {
            for (object, _) in folder.files.iter().filter(|(_, file)| file.damage != Damage::None) {
                if !self
                    .cluster
                    .objects
                    .iter()
                    .any(|(key, stored)| key.name == *object && *stored.live.owner == name(app))
                {
                    self.witness.missed.insert(object.clone());
                }
            }
        }
        for (app, (id, since)) in &self.witness.terminations {
            assert!(self.undisturbed_since(*since) < TERMINATION, "guarantee 11: app-{app} does not terminate {id}");
        }
        for (app, object) in &self.hub.apps {
            let says_all_is_well = object.str_at("/status/sync/status") == "Synced"
                && object.list_at("/status/conditions").is_empty()
                && !is_running(object)
                && !object.is_deleting();
            if !says_all_is_well || self.has_objects_of(*app, self.watcher.head) {
                self.witness.wrong_since.remove(app);
                continue;
            }
            let since = (*self.witness.wrong_since.entry(*app).or_insert(now)).max(self.witness.without_controller_at);
            let lag = self.clock.since(since.max(self.lease.acquired_at));
            assert!(lag < STATUS_LAG, "guarantee 12: app-{app} has long said that all is well, and it is not");
        }
    }
}
