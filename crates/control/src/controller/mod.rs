//! The controller's state, and how each event changes it.

mod intents;
mod statuses;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use serde_json::Value;
use swell_api::switching;
use swell_manifest::Object;
use swell_proto::Report;

use self::statuses::{StatusWriter, is_newer};
use crate::{
    application::Application,
    liveness::ShardLiveness,
    order::{Order, Placement},
    outlook::Outlooks,
    pauses::Pauses,
    protocol::{AppAddress, Effect, Event, Measurement, Now},
    queue::Queue,
    world::World,
};

/// Says whether a controller writes, and whom it gives way to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// It goes on beside a controller of Argo CD's.
    IgnoringArgoCd,
    /// It emits findings in place of all writes, and so may run beside any other controller.
    Observing,
}

struct Tracked {
    app: Application,
    placement: Placement,
    /// The cluster on whose subjects it is published.
    cluster: Option<String>,
    /// That of its last Intent.
    slot_id: String,
    /// Its Intent is larger than NATS takes.
    is_oversized: bool,
    /// An observer has emitted its final finding.
    is_concluded: bool,
    writer: StatusWriter,
}

/// A report, with the `traceparent` that it came with.
type Traced = (Report, String);

/// Gives one step its time, and takes its effects.
struct Step<'a> {
    now: Now,
    emit: &'a mut dyn FnMut(Effect<'_>),
}

impl Step<'_> {
    fn emit(&mut self, effect: Effect<'_>) {
        (self.emit)(effect);
    }

    fn measure(&mut self, uid: &str, measurement: Measurement<'_>) {
        self.emit(Effect::Measure { uid, measurement });
    }
}

/// Turns Applications into Intents and Sources, and reports into statuses.
pub struct Controller {
    mode: Mode,
    world: Arc<World>,
    /// By uid.
    apps: BTreeMap<String, Box<Tracked>>,
    /// The uids that the running listing has shown.
    listed: Option<HashSet<String>>,
    reports: HashMap<AppAddress, Traced>,
    /// Those that a replay has brought. The bus may be an old copy, so each waits for a heartbeat of its shard.
    replayed_reports: BTreeMap<AppAddress, Traced>,
    is_replaying_reports: bool,
    order: Order,
    /// The uids whose place in the order is to be looked at again.
    reordered: BTreeSet<String>,
    outlooks: Outlooks,
    liveness: ShardLiveness,
    pauses: Pauses,
    /// Why what is known of the hub may be out of date.
    stale: Option<String>,
    queue: Queue,
    writes_in_flight: usize,
}

impl Controller {
    /// The Applications must be listed before any other event about them.
    pub fn new(world: Arc<World>, mode: Mode) -> Self {
        Self {
            mode,
            world,
            apps: BTreeMap::new(),
            listed: None,
            reports: HashMap::new(),
            replayed_reports: BTreeMap::new(),
            is_replaying_reports: true,
            order: Order::default(),
            reordered: BTreeSet::new(),
            outlooks: Outlooks::default(),
            liveness: ShardLiveness::default(),
            pauses: Pauses::default(),
            stale: None,
            queue: Queue::default(),
            writes_in_flight: 0,
        }
    }

    /// Takes in one event, and calls `emit` with each effect.
    pub fn step(&mut self, event: Event, now: Now, emit: &mut dyn FnMut(Effect<'_>)) {
        let step = &mut Step { now, emit };
        self.handle(event, step);
        if self.listed.is_none() && self.outlooks.start_round(now.instant) {
            // While Argo CD runs the sets, the generator stands by.
            if switching::is_gradual(&self.world.config) {
                self.answer_outlooks(Some(&[]), step);
            } else {
                step.emit(Effect::AskGenerator);
            }
        }
        if let Some(applications) = self.pauses.start_probe() {
            step.emit(Effect::ProbeOtherController(applications));
        }
        self.start_writes(step);
    }

    /// When the controller wants [`Event::Wake`]; `None` if only another event can give it work.
    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let others = match &self.listed {
            Some(_) => None,
            // Under load other events come first, so a burst of changes is put in order once.
            None if !self.reordered.is_empty() => Some(now),
            None => self.outlooks.next_round(),
        };
        others.into_iter().chain(self.next_write()).min()
    }

    fn handle(&mut self, event: Event, step: &mut Step) {
        match event {
            Event::World(world) => {
                self.world = world;
                self.apps.values_mut().for_each(|tracked| tracked.app.assign_runner(&self.world, self.mode));
                self.reconsider_all(step);
            }
            Event::Listing => self.listed = Some(HashSet::new()),
            Event::Listed => self.on_listed(step),
            Event::Put(object) => self.on_put(&object, step),
            Event::Deleted { uid } => self.remove(&uid, step),
            Event::HubStale(stale) => self.on_stale(stale, step),
            Event::HubPauses { argo_cd, restore_start } => {
                if argo_cd != self.pauses.argo_cd || restore_start != self.pauses.restore_start {
                    self.pauses.argo_cd = argo_cd;
                    self.pauses.restore_start = restore_start;
                    self.reconsider_all(step);
                }
            }
            Event::Probed { is_answered } => {
                self.pauses.end_probe(is_answered);
                if !is_answered {
                    self.reconsider_all(step);
                }
            }
            Event::ReportsReset => self.is_replaying_reports = true,
            Event::ReportsCaughtUp => self.is_replaying_reports = false,
            Event::Report { address, report, trace } if self.is_replaying_reports => {
                self.liveness.await_shard(&report.shard);
                self.replayed_reports.insert(address, (*report, trace));
            }
            Event::Report { address, report, trace } => {
                self.replayed_reports.remove(&address);
                self.accept_report(address, (*report, trace), step);
            }
            Event::ReportRemoved(address) => self.forget_report(&address),
            Event::IntentFound(address) => self.on_intent_found(address, step),
            Event::Oversized { uid, is_oversized } => {
                if let Some(tracked) = self.apps.get_mut(&uid) {
                    tracked.is_oversized = is_oversized;
                    self.schedule(&uid, step);
                }
            }
            Event::Heartbeat { shard, heartbeat } => {
                let clusters = self.liveness.hear(&shard, heartbeat);
                self.on_liveness_change(&clusters, step);
            }
            Event::RepoWatcherTrouble(trouble) => {
                let clusters = self.liveness.set_repo_watcher_trouble(trouble);
                self.on_liveness_change(&clusters, step);
            }
            Event::Second(bus) => {
                let clusters = self.liveness.count_second(&bus);
                self.on_liveness_change(&clusters, step);
            }
            Event::Sets(_) if self.listed.is_some() => self.outlooks.abandon_round(step.now.instant),
            Event::Sets(sets) => self.answer_outlooks(sets.as_deref(), step),
            Event::Written { sent, result } => self.on_written(*sent, result, step),
            Event::Wake if self.listed.is_some() => {}
            Event::Wake => self.reorder(step),
        }
    }

    fn uids(&self) -> Vec<String> {
        self.apps.keys().cloned().collect()
    }

    fn reconsider_all(&mut self, step: &mut Step) {
        for tracked in self.apps.values() {
            self.reordered.extend(self.order.put(&tracked.app, self.world.orders_siblings()));
        }
        for uid in self.uids() {
            self.reconsider(&uid, step);
        }
    }

    /// Acts during a listing too, since one that keeps failing never ends.
    fn on_stale(&mut self, stale: Option<String>, step: &mut Step) {
        if self.stale == stale {
            return;
        }
        self.stale = stale;
        let clusters: BTreeSet<_> = self.apps.values().filter_map(|tracked| tracked.cluster.as_ref()).collect();
        for cluster in clusters {
            self.publish_settings(cluster, step);
        }
        for uid in self.uids() {
            self.schedule(&uid, step);
        }
    }

    fn reorder(&mut self, step: &mut Step) {
        for uid in std::mem::take(&mut self.reordered) {
            if self.apps.get(&uid).is_some_and(|tracked| tracked.placement != self.order.placement(&tracked.app)) {
                self.reconsider(&uid, step);
            }
        }
    }

    fn reconsider(&mut self, uid: &str, step: &mut Step) {
        // Until the listing is whole, an Application that another depends on may merely not have come yet.
        if self.listed.is_none()
            && let Some(tracked) = self.apps.get_mut(uid)
        {
            tracked.placement = self.order.placement(&tracked.app);
            step.measure(uid, Measurement::State(&tracked.app));
            self.publish(uid, step);
            self.schedule(uid, step);
        }
    }

    fn on_listed(&mut self, step: &mut Step) {
        let listed = self.listed.take().unwrap_or_default();
        for uid in self.uids().iter().filter(|uid| !listed.contains(*uid)) {
            self.remove(uid, step);
        }
        self.reconsider_all(step);
        if self.mode == Mode::Observing {
            self.emit_all_findings(step);
        }
    }

    fn on_put(&mut self, object: &Value, step: &mut Step) {
        if !self.world.manages(object.namespace()) {
            return;
        }
        if let Some(listed) = &mut self.listed {
            listed.insert(object.uid().to_owned());
        }
        let before = self.apps.get(object.uid()).map(|tracked| &tracked.app);
        // The watch lags behind our own writes. A listing may go back, after a restore.
        let version = object.resource_version();
        let is_news = |known: &Application| {
            known.version != version && (self.listed.is_some() || is_newer(version, &known.version))
        };
        if !before.is_none_or(is_news) {
            return;
        }
        let mut app = Application::read(object, before);
        app.assign_runner(&self.world, self.mode);
        // On a paused cluster, another controller is meant to be in charge.
        if let Some(before) = before
            && self.mode == Mode::Normal
            && app.paused_cluster(&self.world).is_none()
        {
            self.pauses.notice(object, before, &app);
        }
        self.put(app, step);
    }

    fn put(&mut self, mut app: Application, step: &mut Step) {
        app.shrink();
        app.assign_runner(&self.world, self.mode);
        let uid = app.uid.clone();
        self.reordered.extend(self.order.put(&app, self.world.orders_siblings()));
        match self.apps.get_mut(&uid) {
            Some(tracked) => {
                step.measure(&uid, Measurement::Replaced { before: &tracked.app, after: &app });
                tracked.app = app;
            }
            None => {
                let tracked = Tracked {
                    app,
                    placement: Placement::default(),
                    cluster: None,
                    slot_id: String::new(),
                    is_oversized: false,
                    is_concluded: false,
                    writer: StatusWriter::new(&uid, step.now.instant),
                };
                self.apps.insert(uid.clone(), Box::new(tracked));
            }
        }
        self.reconsider(&uid, step);
    }

    fn remove(&mut self, uid: &str, step: &mut Step) {
        self.queue.remove(uid);
        self.pauses.forget(uid);
        self.outlooks.note(uid, None, step.now.instant);
        let Some(tracked) = self.apps.remove(uid) else { return };
        step.measure(uid, Measurement::Gone);
        if self.mode == Mode::Observing {
            step.emit(Effect::Finding { uid, finding: None });
        }
        self.reordered.extend(self.order.remove(&tracked.app));
        if let Some(cluster) = tracked.cluster {
            self.withdraw(&AppAddress::new(cluster, uid), step);
        }
    }

    fn accept_report(&mut self, address: AppAddress, (report, trace): Traced, step: &mut Step) {
        let uid = address.uid.clone();
        let cluster = self.apps.get(&uid).and_then(|tracked| tracked.cluster.as_ref());
        let is_answer_void = cluster.is_none_or(|cluster| *cluster == address.cluster)
            && self.outlooks.note(&uid, report.outlook_request.as_ref(), step.now.instant);
        let wants_refresh = !report.wanted_refresh.is_empty();
        self.reports.insert(address, (report, trace));
        if is_answer_void || wants_refresh {
            self.publish(&uid, step);
        }
        self.schedule(&uid, step);
    }

    fn forget_report(&mut self, address: &AppAddress) {
        self.reports.remove(address);
        self.replayed_reports.remove(address);
    }

    /// Only the Application's own cluster is believed about it.
    fn report(&self, tracked: &Tracked) -> Option<&Traced> {
        self.reports.get(&AppAddress::new(tracked.cluster.as_ref()?, &tracked.app.uid))
    }

    fn on_liveness_change(&mut self, clusters: &BTreeSet<String>, step: &mut Step) {
        if clusters.is_empty() {
            return;
        }
        // A shard that runs repeats its reports to a bus that has lost them. One that has gone has a successor.
        let confirmed =
            self.replayed_reports.extract_if(.., |_, (report, _)| !self.liveness.awaits_shard(&report.shard));
        for (address, report) in confirmed.collect::<Vec<_>>() {
            self.accept_report(address, report, step);
        }
        let mut empty = clusters.clone();
        let mut members = Vec::new();
        for (uid, tracked) in &self.apps {
            if let Some(cluster) = tracked.cluster.as_ref().filter(|cluster| clusters.contains(*cluster)) {
                empty.remove(cluster);
                members.push(uid.clone());
            }
        }
        empty.iter().for_each(|cluster| self.liveness.untrack(cluster));
        members.iter().for_each(|uid| self.schedule(uid, step));
    }
}
