//! The service around the real planner, on one or two shards of which one holds the cluster's Lease.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use jiff::Timestamp;
use swell_api::Reason;
use swell_manifest::ObjectKey;
use swell_proto::Report;
use swell_reconcile::{
    Answer, AppPhase, AppState, Call, CallId, ClusterState, ComparisonError, Effect, Event, Identity, Inputs, Levels,
    Link, LiveQuery, Lock, Look, Outage, Session, Source, Stored, View, step,
};
use swell_sync::{Catalog, GroupKind, KindInfo};

use crate::{
    Simulation,
    bus::{Message, Stage},
    clock::{Channel, Timer},
    hub::{CLUSTER, index, name},
};

/// Names one call of one Application in one process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller {
    pub shard: usize,
    process: u64,
    pub app: usize,
    call: CallId,
}

#[derive(Default)]
struct Planner {
    /// It is absent until the first Intent has come.
    state: Option<AppState>,
    levels: Levels,
    timer: Timer,
    /// The keys that the health-assessor wakes it for.
    asked: BTreeSet<ObjectKey>,
    /// What its outbox repeats.
    report: Option<Arc<Report>>,
}

#[derive(Default)]
pub struct Shard {
    is_running: bool,
    process: u64,
    pub connection: u64,
    link: Link,
    catalog: Arc<Catalog>,
    cluster: ClusterState,
    planners: BTreeMap<usize, Planner>,
    /// It outlasts the process.
    pub disk: BTreeMap<usize, String>,
}

impl Shard {
    pub fn asked_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.planners.values().flat_map(|planner| &planner.asked)
    }
}

/// Says who holds the cluster.
#[derive(Default)]
pub struct Lease {
    pub holder: Option<usize>,
    pub acquired_at: Timestamp,
    /// Counts the times that it was lost.
    losses: u64,
}

impl Simulation {
    fn shard_id(&self, shard: usize) -> String {
        format!("shard-{shard}-{}", self.shards[shard].process)
    }

    /// The shard whose heartbeat names the cluster.
    pub fn reporting_shard(&self) -> Option<String> {
        let shard = self.shards.iter().position(|shard| shard.is_running && !matches!(shard.link, Link::Standby))?;
        Some(self.shard_id(shard))
    }

    pub fn crash_shard(&mut self, shard: usize, downtime: Range<u64>) {
        let Shard { process, connection, disk, .. } = std::mem::take(&mut self.shards[shard]);
        let process = process + 1;
        self.shards[shard] = Shard { process, connection: connection + 1, disk, ..Shard::default() };
        if self.lease.holder.is_none_or(|holder| holder == shard) {
            self.lose_lease(3000..10_000, false);
        }
        self.clock.after(downtime, move |sim| sim.start_shard(shard, process));
    }

    fn start_shard(&mut self, index: usize, process: u64) {
        // A shard reads the Intents only after the controller has repeated them.
        if self.hub.controller.is_none() {
            return self.clock.after(100..500, move |sim| sim.start_shard(index, process));
        }
        let shard = &mut self.shards[index];
        if shard.process == process {
            let info = || KindInfo { namespaced: true, ..KindInfo::default() };
            let kinds = ["ConfigMap", "Deployment", "Job"].map(|kind| (GroupKind::new("", kind), info()));
            shard.catalog = Arc::new(kinds.into_iter().collect());
            shard.cluster.members().set_in_touch(true);
            shard.is_running = true;
            self.reconnect(index);
        }
    }

    /// The shard reads all that the bus holds before any Application acts, and repeats its reports.
    pub fn reconnect(&mut self, shard: usize) {
        self.shards[shard].connection += 1;
        for ((stage, app), message) in self.bus.clone() {
            self.receive(shard, stage, app, Some(message), true);
        }
        for app in Vec::from_iter(self.shards[shard].planners.keys().copied()) {
            if !self.bus.contains_key(&(Stage::Intent, app)) {
                self.receive(shard, Stage::Intent, app, None, true);
            }
            self.wake(shard, app);
            if let Some(report) = self.shards[shard].planners.get(&app).and_then(|planner| planner.report.clone()) {
                self.send_report(shard, app, Some(report));
            }
        }
    }

    /// With `is_outage`, the cluster does not answer meanwhile. Afterwards, any shard that runs may get the Lease.
    pub fn lose_lease(&mut self, downtime: Range<u64>, is_outage: bool) {
        self.crash_applier();
        self.lease.losses += 1;
        let (losses, former) = (self.lease.losses, self.lease.holder.take());
        if let Some(shard) = former {
            let outage = Outage { reason: Reason::ClusterUnreachable, message: "it does not answer".into() };
            self.set_link(shard, if is_outage { Link::Down(outage) } else { Link::Standby });
        }
        self.clock.after(downtime, move |sim| sim.acquire_lease(losses));
    }

    fn acquire_lease(&mut self, losses: u64) {
        let shard = usize::from(self.shards.len() > 1 && self.clock.chance(0.5));
        if self.lease.losses != losses {
            return;
        }
        if !self.shards[shard].is_running {
            return self.clock.after(100..500, move |sim| sim.acquire_lease(losses));
        }
        self.relist(false);
        self.lease.holder = Some(shard);
        self.lease.acquired_at = self.clock.now;
        trace!(self, "the Lease goes to shard-{shard}");
        for other in (0..self.shards.len()).filter(|other| *other != shard) {
            self.set_link(other, Link::Standby);
        }
        let session = Session { settings_id: self.hub.world().settings.id.clone(), settings: Arc::default() };
        self.set_link(shard, Link::Up(Arc::new(session)));
    }

    fn set_link(&mut self, shard: usize, link: Link) {
        self.shards[shard].link = link;
        self.shards[shard].planners.values_mut().for_each(|planner| planner.asked.clear());
        for app in Vec::from_iter(self.shards[shard].planners.keys().copied()) {
            self.wake(shard, app);
        }
    }

    pub fn receive(&mut self, index: usize, stage: Stage, app: usize, message: Option<Message>, is_replayed: bool) {
        let id = self.shard_id(index);
        let shard = &mut self.shards[index];
        if !shard.is_running {
            return;
        }
        if let Some(Message::Render(desired)) = &message {
            trace!(
                self,
                "app-{app}: shard-{index} gets {stage:?} {:?} {} (replayed: {is_replayed})",
                desired.revisions,
                desired.error
            );
        }
        let planner = shard.planners.entry(app).or_default();
        let levels = &mut planner.levels;
        let mut is_news = true;
        match (stage, message) {
            (_, Some(Message::Intent(intent))) => {
                if planner.state.is_none() {
                    shard.cluster.members().join(&name(app), &intent);
                    let stored: Option<Stored> = shard.disk.get(&app).map(|json| serde_json::from_str(json).unwrap());
                    let identity = Identity { uid: name(app), name: name(app), cluster: CLUSTER.into(), shard: id };
                    planner.state = Some(AppState::new(identity, stored.unwrap_or_default()));
                }
                levels.intent = Some(intent);
            }
            (Stage::Intent, _) => {
                shard.cluster.members().leave(&name(app), &name(app));
                levels.is_removed = planner.state.is_some();
            }
            (Stage::Desired, Some(Message::Render(desired))) => {
                levels.receive_desired((*desired).clone(), is_replayed);
            }
            (Stage::Desired, _) => levels.desired = None,
            (Stage::Pinned, Some(Message::Render(desired))) => is_news = levels.receive_pinned((*desired).clone()),
            (Stage::Pinned, _) => levels.pinned = None,
            (Stage::Report, Some(Message::Report(report))) if report.shard != id => {
                levels.foreign_report = Some(report)
            }
            (Stage::Report, _) => {
                levels.foreign_report = None;
                is_news = false;
            }
        }
        if is_news && !is_replayed {
            self.wake(index, app);
        }
    }

    /// Has the repo-watcher confirm the renders that were found on the bus.
    pub fn tick_shards(&mut self) {
        for shard in 0..self.shards.len() {
            for app in Vec::from_iter(self.shards[shard].planners.keys().copied()) {
                let planner = self.shards[shard].planners.get_mut(&app);
                if let (Some(planner), Some(sequence)) = (planner, self.watcher.newest(app))
                    && planner.levels.desired.is_some()
                    && planner.levels.confirmed.is_none()
                {
                    planner.levels.confirm(sequence);
                    self.wake(shard, app);
                }
            }
        }
    }

    /// Wakes the Applications that have asked about the object, or that are among its `owners`.
    pub fn show_to_planners(&mut self, key: &ObjectKey, owners: &[Box<str>]) {
        let Some(shard) = self.lease.holder else { return };
        for (app, planner) in &self.shards[shard].planners {
            if planner.asked.contains(key) || owners.contains(&name(*app).into()) {
                let app = *app;
                self.clock.send(Channel::ToPlanner, move |sim| sim.step_planner(shard, app, Event::LiveChanged));
            }
        }
    }

    fn wake(&mut self, index: usize, app: usize) {
        let shard = &self.shards[index];
        let Some(planner) = shard.planners.get(&app) else { return };
        let inputs = Inputs {
            levels: planner.levels.clone(),
            link: shard.link.clone(),
            catalog: shard.catalog.clone(),
            lock: Lock::Ours,
        };
        self.step_planner(index, app, Event::Changed(Box::new(inputs)));
    }

    pub fn answer(&mut self, caller: Caller, answer: Answer) {
        if self.shards[caller.shard].process == caller.process {
            self.step_planner(caller.shard, caller.app, Event::Answer(caller.call, answer));
        }
    }

    fn step_planner(&mut self, shard: usize, app: usize, event: Event) {
        let Shard { planners, cluster, .. } = &mut self.shards[shard];
        let Some(Planner { state: Some(state), timer, .. }) = planners.get_mut(&app) else { return };
        let effects = step(state, cluster, event, self.clock.now);
        let is_retired = state.phase() == AppPhase::Retired;
        if let Some(moment) = timer.set(state.wake_at()) {
            self.clock.at(moment, move |sim| {
                if sim.shards[shard].planners.get_mut(&app).is_some_and(|planner| planner.timer.fires(moment)) {
                    sim.witness.activity.timers += 1;
                    sim.step_planner(shard, app, Event::Timer);
                }
            });
        }
        for effect in effects {
            self.execute_for_planner(shard, app, effect);
        }
        if is_retired {
            self.shards[shard].planners.remove(&app);
        }
    }

    fn execute_for_planner(&mut self, shard: usize, app: usize, effect: Effect) {
        let process = self.shards[shard].process;
        let caller = |call| Caller { shard, process, app, call };
        let planner = self.shards[shard].planners.get_mut(&app).unwrap();
        match effect {
            Effect::Call(id, call) => self.call(caller(id), call),
            Effect::Cancel(id) => self.cancel_plan(caller(id)),
            Effect::Steer(id, control) => self.steer_plan(caller(id), control),
            Effect::Publish { report, repeat } => {
                if repeat {
                    planner.levels.foreign_report = None;
                }
                if repeat || planner.report.as_deref() != Some(&report) {
                    let report = Arc::<Report>::from(report);
                    planner.report = Some(report.clone());
                    self.check_report(app, &report);
                    self.send_report(shard, app, Some(report));
                }
            }
            Effect::StopReporting => planner.report = None,
            Effect::Wake(uid) => self.clock.after(0..5, move |sim| sim.wake(shard, index(&uid))),
            Effect::Store(stored) => {
                self.shards[shard].disk.insert(app, serde_json::to_string(&stored).unwrap());
            }
            Effect::Compared { desired, took, is_settled: true, .. } => self.check_comparison(app, &desired, took),
            Effect::Forget => self.send_report(shard, app, None),
            _ => {}
        }
    }

    /// A report that is still in the outbox is lost with its process.
    fn send_report(&mut self, shard: usize, app: usize, report: Option<Arc<Report>>) {
        let process = self.shards[shard].process;
        self.clock.send(Channel::Outbox(shard), move |sim| {
            if sim.shards[shard].process == process {
                sim.publish(Stage::Report, app, report.map(Message::Report));
            }
        });
    }

    fn call(&mut self, caller: Caller, call: Call) {
        self.witness.activity.calls += 1;
        match call {
            Call::Execute(plan, control) => self.start_plan(caller, *plan, control),
            Call::AwaitDelivery => {
                self.clock.send(Channel::Outbox(caller.shard), move |sim| sim.answer(caller, Answer::Delivered));
            }
            _ if self.wedged == Some(caller.app) || self.clock.fault(0.004) => {
                trace!(self, "app-{}: a call hangs", caller.app);
                self.witness.count("a call hangs", true);
                self.hanging.push(caller);
            }
            // The answer may arrive after a later event, and after the call was cancelled.
            call => self.clock.after(1..20, move |sim| {
                let answer = sim.serve(caller, call);
                let delay = if sim.clock.fault(0.03) { 100..3000 } else { 1..20 };
                sim.clock.after(delay, move |sim| sim.answer(caller, answer));
            }),
        }
    }

    fn serve(&mut self, caller: Caller, call: Call) -> Answer {
        match call {
            _ if self.clock.fault(0.02) => Answer::Unavailable,
            Call::Prepare(mut preparation) => {
                if let Source::Bus(digest) = &preparation.source {
                    preparation.source = Source::Bundle(self.watcher.bundles[digest].clone());
                }
                preparation.run(|bundle| serde_json::from_slice(bundle)).map_or_else(Answer::Failed, Answer::Rendered)
            }
            _ if self.lease.holder != Some(caller.shard) => Answer::Unavailable,
            Call::Observe(query) => self.observe(caller, &query),
            Call::DryRun(dry_runs) => {
                Answer::Judged(dry_runs.tasks().1.iter().map(|task| self.judge(caller.app, task)).collect())
            }
            _ => unreachable!("no manifest has generated values"),
        }
    }

    fn observe(&mut self, caller: Caller, query: &LiveQuery) -> Answer {
        let keys = query.keys();
        if let (Look::Active { .. }, Some(planner)) =
            (query.look, self.shards[caller.shard].planners.get_mut(&caller.app))
        {
            planner.asked = keys.iter().cloned().collect();
        }
        if self.watch.is_failing {
            return Answer::Failed(ComparisonError::LiveState("the watch failed".into()));
        }
        let tracked = self.watch.objects.iter().filter(|(_, stored)| *stored.live.owner == name(caller.app));
        let observation =
            keys.iter().chain(tracked.map(|(key, _)| key)).map(|key| (key.clone(), self.watch.observed(key)));
        Answer::Observed(View { observation: observation.collect(), ..View::default() })
    }
}
