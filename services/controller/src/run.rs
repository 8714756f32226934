//! The controller's loop: watch the hub, publish, and write status.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::{Value, json};
use swell_api::{Condition, handover, names};
use swell_bus::{Address, Backoff, Bus, Outbox, Ready, ResyncRequest, Update, stage};
use swell_cluster::{ApiError, Change, Hub, Patch, Resource};
use swell_manifest::Object;
use swell_proto::{ClusterSettings, Report};
use swell_telemetry::{
    TraceParent,
    metrics::{Row, Table},
};
use tokio::{sync::watch, time::Instant};
use tracing::{Instrument, info_span};

use crate::{
    WRITES,
    application::Application,
    attendance::ShardLiveness,
    events::{self, Recorder},
    findings::{Finding, Findings},
    fold::{fold, mark_refused},
    join,
    metrics::Series,
    order::{Order, Standing},
    outlook::{self, Member, Outlooks, Survey},
    pauses::Pauses,
    queue::{Queue, Urgency},
    size,
    world::{World, WorldWatch},
};

const WRITES_AT_ONCE: usize = 4;
/// So many failed writes in a row are no longer a passing fault.
const MAX_SILENT_FAILURES: u32 = 5;

/// Of its rows, the lowest is shown.
static WRITABLE: Table =
    Table::new("swell_status_writable", "0 while the hub keeps refusing the status of any Application, else 1.", &[]);

struct Tracked {
    app: Application,
    standing: Standing,
    /// The cluster on whose subjects it is published.
    cluster: Option<String>,
    /// That of its last Intent.
    slot_id: String,
    is_writing: bool,
    /// Its Intent is larger than NATS takes.
    is_oversized: bool,
    failures: Backoff,
    failed_writes: u32,
    /// While its status keeps being refused.
    refused: Option<Row>,
    not_before: Instant,
    series: Series,
}

/// The Application as it was sent, from which version, and what the API server answered.
type Written = (Box<Application>, Result<Value, ApiError>);

pub struct Controller {
    bus: Bus,
    hub: Hub,
    outbox: Outbox,
    events: Recorder,
    watch: WorldWatch,
    world: World,
    /// By uid. Boxed, since a table has up to twice the room that it needs.
    apps: HashMap<String, Box<Tracked>>,
    /// The uids that the running listing has shown.
    listed: Option<HashSet<String>>,
    reports: HashMap<Address, (Report, TraceParent)>,
    /// Those that a replay has brought. The bus may be an old copy, so each waits for a sign of life from its shard.
    replayed_reports: HashMap<Address, (Report, TraceParent)>,
    is_replaying_reports: bool,
    order: Order,
    /// The uids whose standing in the order is to be looked at again.
    reordered: HashSet<String>,
    outlooks: Outlooks,
    attendance: ShardLiveness,
    pauses: Pauses,
    /// Why what is known of the hub may be out of date.
    stale: Option<String>,
    queue: Queue,
    writes: FuturesUnordered<BoxFuture<'static, Written>>,
    /// Takes the place of all writes.
    findings: Option<watch::Sender<Option<Findings>>>,
}

impl Controller {
    pub async fn start(bus: &Bus, hub: Hub, pauses: Pauses, findings: Option<watch::Sender<Option<Findings>>>) -> Self {
        let mut watch = WorldWatch::start(&hub);
        Self {
            world: watch.current().await,
            watch,
            bus: bus.clone(),
            stale: None,
            outbox: bus.outbox(),
            events: Recorder::start(hub.client.clone()),
            hub,
            order: Order::default(),
            reordered: HashSet::new(),
            outlooks: Outlooks::new(findings.is_none().then(|| bus.clone())),
            apps: HashMap::new(),
            listed: None,
            reports: HashMap::new(),
            replayed_reports: HashMap::new(),
            is_replaying_reports: true,
            attendance: ShardLiveness::start(bus).await,
            pauses,
            queue: Queue::default(),
            writes: FuturesUnordered::new(),
            findings,
        }
    }

    pub async fn run(mut self, bus: &Bus, doubts: impl Stream<Item = ResyncRequest>, ready: Ready) {
        let _writable = WRITABLE.row(&[], 1.0);
        let mut stale_watches = self.hub.stale.subscribe();
        let mut changes = self.hub.watch(&Resource::applications(), self.world.applications());
        while let Some(change) = changes.next().await {
            let is_listed = matches!(change, Change::Listed);
            self.on_change(change);
            if is_listed {
                break;
            }
        }
        let (mut reports, mut intents) = (bus.subscribe(stage::REPORT), Some(bus.subscribe(stage::INTENT)));
        let mut doubts = std::pin::pin!(doubts);
        // Those who wait for the Intents to be read and repeated, and the Intents that have been read.
        let (mut doubters, mut on_bus) = (Vec::<ResyncRequest>::new(), HashSet::new());
        // Those who asked during a reading get the next, so that no spoke can keep one from ending.
        let mut next_doubters = Vec::<ResyncRequest>::new();
        loop {
            if intents.is_none() && !next_doubters.is_empty() {
                doubters = std::mem::take(&mut next_doubters);
                let is_only = |cluster: &&String| doubters.iter().all(|doubt| doubt.cluster.as_ref() == Some(*cluster));
                intents = Some(match doubters[0].cluster.as_ref().filter(is_only) {
                    Some(cluster) => bus.subscribe_to_intents_of(cluster),
                    None => bus.subscribe(stage::INTENT),
                });
            }
            self.start_writes();
            let due = self.queue.next_due().filter(|_| self.writes.len() < WRITES_AT_ONCE);
            tokio::select! {
                Some(change) = changes.next() => self.on_change(change),
                update = reports.next() => self.on_report(update),
                clusters = self.attendance.changed() => self.on_attendance(clusters),
                survey = self.outlooks.next_survey(), if self.listed.is_none() => self.on_survey(&survey),
                Some(written) = self.writes.next() => self.on_written(written),
                Some(update) = async { Some(intents.as_mut()?.next().await) } => match update {
                    Update::Put { address, .. } => {
                        on_bus.insert(address.clone());
                        self.on_leftover(address);
                    }
                    Update::CaughtUp => {
                        intents = None;
                        self.confirm(std::mem::take(&mut on_bus), std::mem::take(&mut doubters));
                        ready.set();
                    }
                    Update::Reset | Update::Removed { .. } => {}
                },
                Some(doubt) = doubts.next() => next_doubters.push(doubt),
                Ok(()) = stale_watches.changed() => {
                    let stale = stale_watches.borrow_and_update().first().map(ToString::to_string);
                    if std::mem::replace(&mut self.stale, stale) != self.stale {
                        self.on_stale_change();
                    }
                }
                () = self.pauses.changed() => self.on_world_change(),
                () = self.watch.changed() => {
                    let previous = std::mem::replace(&mut self.world, self.watch.current().await);
                    if previous.other_namespaces != self.world.other_namespaces {
                        changes = self.hub.watch(&Resource::applications(), self.world.applications());
                    }
                    self.on_world_change();
                }
                // Under load this is one branch among many, so a burst is looked at once.
                () = tokio::task::yield_now(), if !self.reordered.is_empty() && self.listed.is_none() => self.reorder(),
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    fn on_world_change(&mut self) {
        for tracked in self.apps.values() {
            self.reordered.extend(self.order.put(&tracked.app, self.world.orders_siblings()));
        }
        self.apps.keys().cloned().collect::<Vec<_>>().iter().for_each(|uid| self.reconsider(uid));
    }

    /// Acts during a listing too, since one that keeps failing never ends.
    fn on_stale_change(&mut self) {
        let clusters: HashSet<_> = self.apps.values().filter_map(|tracked| tracked.cluster.as_ref()).collect();
        clusters.into_iter().for_each(|cluster| self.publish_settings(cluster));
        self.apps.keys().cloned().collect::<Vec<_>>().iter().for_each(|uid| self.schedule(uid));
    }

    fn publish_settings(&self, cluster: &str) {
        let settings = ClusterSettings { hub_is_stale: self.stale.is_some(), ..self.world.settings_of(cluster) };
        self.outbox.put(stage::SETTINGS, &Address::of_cluster(cluster), &settings);
    }

    fn reorder(&mut self) {
        for uid in std::mem::take(&mut self.reordered) {
            if self.apps.get(&uid).is_some_and(|tracked| tracked.standing != self.order.standing(&tracked.app)) {
                self.reconsider(&uid);
            }
        }
    }

    fn reconsider(&mut self, uid: &str) {
        // Until the listing is whole, an Application that another depends on may merely not have come yet.
        if let Some(tracked) = self.apps.get_mut(uid).filter(|_| self.listed.is_none()) {
            tracked.standing = self.order.standing(&tracked.app);
            tracked.series.show(&tracked.app, &self.world);
            self.publish(uid);
            self.schedule(uid);
        }
    }

    fn on_change(&mut self, change: Change) {
        match change {
            Change::Listing => self.listed = Some(HashSet::new()),
            Change::Listed => {
                let listed = self.listed.take().unwrap_or_default();
                let gone: Vec<_> = self.apps.keys().filter(|uid| !listed.contains(*uid)).cloned().collect();
                gone.iter().for_each(|uid| self.remove(uid));
                self.on_world_change();
                if let Some(findings) = &self.findings {
                    let all = self.apps.iter().map(|(uid, tracked)| (uid.clone(), self.finding(tracked)));
                    findings.send_replace(Some(all.collect()));
                }
            }
            Change::Put(object) if !self.world.manages(object.namespace()) => {}
            Change::Put(object) => {
                let is_listing = self.listed.as_mut().map(|listed| listed.insert(object.uid().to_owned())).is_some();
                // The watch lags behind our own writes. A listing may go back, after a restore.
                let known = self.apps.get(object.uid()).map(|tracked| tracked.app.version.as_str());
                if known.is_none_or(|known| {
                    known != object.resource_version() && (is_listing || is_newer(object.resource_version(), known))
                }) {
                    let before = self.apps.get(object.uid()).map(|tracked| &tracked.app);
                    let app = Application::read(&object, before);
                    // On a paused cluster, another controller is meant to be in charge.
                    if let Some(before) = before.filter(|_| self.world.pause_of(&app).is_none()) {
                        self.pauses.notice(&object, before, &app);
                    }
                    self.put(app);
                }
            }
            Change::Deleted(object) => self.remove(object.uid()),
            Change::Failed(error) => tracing::warn!(%error, "cannot watch Applications"),
        }
    }

    fn put(&mut self, mut app: Application) {
        app.shrink();
        let uid = app.uid.clone();
        self.reordered.extend(self.order.put(&app, self.world.orders_siblings()));
        match self.apps.get_mut(&uid) {
            Some(tracked) => {
                tracked.series.count_sync(&tracked.app, &app, &self.world);
                tracked.app = app;
            }
            None => {
                let failures = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
                self.apps.insert(
                    uid.clone(),
                    Box::new(Tracked {
                        app,
                        standing: Standing::default(),
                        cluster: None,
                        slot_id: String::new(),
                        is_writing: false,
                        is_oversized: false,
                        failures,
                        failed_writes: 0,
                        refused: None,
                        not_before: Instant::now(),
                        series: Series::default(),
                    }),
                );
            }
        }
        self.reconsider(&uid);
    }

    fn remove(&mut self, uid: &str) {
        self.queue.remove(uid);
        self.pauses.forget(uid);
        self.outlooks.note(uid, None);
        self.edit_findings(|findings| drop(findings.remove(uid)));
        let Some(tracked) = self.apps.remove(uid) else { return };
        self.reordered.extend(self.order.remove(&tracked.app));
        if let Some(cluster) = tracked.cluster {
            self.withdraw(&Address::new(cluster, uid));
        }
    }

    fn withdraw(&mut self, address: &Address) {
        self.outbox.remove(stage::INTENT, address);
        self.outbox.remove(stage::SOURCES, address);
        self.reports.remove(address);
        self.replayed_reports.remove(address);
    }

    /// An Intent that a predecessor published, perhaps for an Application that has gone or moved since.
    fn on_leftover(&mut self, address: Address) {
        match self.apps.get_mut(&address.name) {
            Some(tracked) if tracked.cluster.is_none() => {
                tracked.cluster = Some(address.cluster);
                self.publish(&address.name);
            }
            Some(tracked) if tracked.cluster.as_ref() == Some(&address.cluster) => {}
            _ => self.withdraw(&address),
        }
    }

    /// What the bus holds may be an old copy, so it is all sent again before anyone is told to believe it.
    fn confirm(&self, mut on_bus: HashSet<Address>, doubters: Vec<ResyncRequest>) {
        if doubters.is_empty() {
            return;
        }
        if let Some(clusters) = doubters.iter().map(|doubt| doubt.cluster.as_ref()).collect::<Option<HashSet<_>>>() {
            on_bus.retain(|address| clusters.contains(&address.cluster));
        }
        for address in &on_bus {
            self.outbox.repeat(stage::SETTINGS, &Address::of_cluster(&address.cluster));
            self.outbox.repeat(stage::INTENT, address);
        }
        let outbox = self.outbox.clone();
        tokio::spawn(async move {
            for address in &on_bus {
                outbox.delivered(stage::INTENT, address).await;
            }
            futures::future::join_all(doubters.into_iter().map(ResyncRequest::ack)).await;
        });
    }

    fn publish(&mut self, uid: &str) {
        let Some(Tracked { app, standing, cluster: previous, .. }) = self.apps.get(uid).map(Box::as_ref) else {
            return;
        };
        let _span = info_span!("intend", service = "controller", app = app.name).entered();
        let is_paused = self.pauses.of(app).is_some();
        let (mut intent, mut sources) = match join::join(app, &self.world) {
            Ok(joined) if !app.is_skipped() && !is_paused => joined.messages(app, &self.world),
            _ => (join::suspended(app, &self.world), None),
        };
        if is_paused {
            intent.annotations.insert(handover::PAUSED.into(), "true".into());
        }
        if let Some(target) =
            sources.as_mut().and_then(|sources| sources.target.as_mut()).filter(|slot| slot.refresh.is_empty())
            && let Some((report, _)) = self.report(&self.apps[uid])
        {
            target.refresh.clone_from(&report.wanted_refresh);
        }
        intent.dependencies = standing.dependencies.clone();
        intent.outlook = self.outlooks.answer(uid);
        outlook::recall(app, &mut intent);
        let cluster = match app.spec.as_ref().map(|spec| self.world.cluster_of(spec)) {
            Ok(Ok(cluster)) => Some(cluster.id.clone()),
            // An Application that is broken keeps its claim on its objects.
            _ => previous.clone().filter(|previous| self.world.clusters.by_id(previous).is_some()),
        };
        let left = previous.clone().filter(|previous| Some(previous) != cluster.as_ref());

        if let Some(cluster) = &cluster {
            let address = Address::new(cluster, uid);
            self.publish_settings(cluster);
            self.attendance.expect(cluster);
            self.outbox.put(stage::INTENT, &address, &intent);
            match sources {
                Some(sources) => self.outbox.put(stage::SOURCES, &address, &sources),
                None => self.outbox.remove(stage::SOURCES, &address),
            }
        }
        if let Some(left) = left {
            self.withdraw(&Address::new(left, uid));
        }
        let is_oversized = !self.bus.can_carry(&intent);
        if let Some(tracked) = self.apps.get_mut(uid) {
            tracked.cluster = cluster;
            tracked.is_oversized = is_oversized;
            tracked.slot_id = intent.target_slot_id;
        }
    }

    fn on_survey(&mut self, survey: &Survey) {
        let members = self.apps.values().filter_map(|tracked| {
            let (app, cluster) = (&tracked.app, tracked.cluster.as_ref()?);
            let report = self.reports.get(&Address::new(cluster, &app.uid)).map(|(report, _)| report);
            Some(Member { app, cluster, slot_id: &tracked.slot_id, report })
        });
        let all = self.apps.values().map(|tracked| &tracked.app).collect();
        for uid in self.outlooks.answer_all(survey, all, members.collect(), &self.world) {
            self.publish(&uid);
        }
    }

    fn on_report(&mut self, update: Update<Report>) {
        match update {
            Update::Put { address, event, trace } if self.is_replaying_reports => {
                self.attendance.await_shard(&event.shard);
                self.replayed_reports.insert(address, (event, trace));
            }
            Update::Put { address, event, trace } => {
                self.replayed_reports.remove(&address);
                self.believe(address, event, trace);
            }
            Update::Removed { address } => {
                self.replayed_reports.remove(&address);
                self.reports.remove(&address);
            }
            Update::Reset => self.is_replaying_reports = true,
            Update::CaughtUp => self.is_replaying_reports = false,
        }
    }

    fn believe(&mut self, address: Address, report: Report, trace: TraceParent) {
        let cluster = self.apps.get(&address.name).and_then(|tracked| tracked.cluster.as_ref());
        if cluster.is_none_or(|cluster| *cluster == address.cluster)
            && self.outlooks.note(&address.name, report.outlook_request.as_ref())
        {
            self.publish(&address.name);
        }
        let wants_refresh = !report.wanted_refresh.is_empty();
        self.reports.insert(address.clone(), (report, trace));
        if wants_refresh {
            self.publish(&address.name);
        }
        self.schedule(&address.name);
    }

    fn on_attendance(&mut self, clusters: HashSet<String>) {
        let (mut empty, mut members) = (clusters.clone(), Vec::new());
        // A shard that runs repeats its reports to a bus that has lost them. One that has gone has a successor.
        let vouched = self.replayed_reports.extract_if(|_, (report, _)| !self.attendance.awaits_shard(&report.shard));
        for (address, (report, trace)) in vouched.collect::<Vec<_>>() {
            self.believe(address, report, trace);
        }
        for (uid, tracked) in &self.apps {
            if let Some(cluster) = tracked.cluster.as_ref().filter(|cluster| clusters.contains(*cluster)) {
                empty.remove(cluster);
                members.push(uid.clone());
            }
        }
        empty.iter().for_each(|cluster| self.attendance.excuse(cluster));
        members.iter().for_each(|uid| self.schedule(uid));
    }

    /// Only the Application's own cluster is believed about it.
    fn report(&self, tracked: &Tracked) -> Option<&(Report, TraceParent)> {
        self.reports.get(&Address::new(tracked.cluster.as_ref()?, &tracked.app.uid))
    }

    /// The Application as it should be, if that differs from how it is.
    fn next(&self, uid: &str) -> Option<(&Tracked, Application)> {
        let tracked = self.apps.get(uid).filter(|tracked| !tracked.is_writing)?;
        let next = self.fold(tracked).0;
        (next != tracked.app).then_some((tracked, next))
    }

    /// Also returns the report that was believed.
    fn fold(&self, tracked: &Tracked) -> (Application, Option<Cow<'_, Report>>) {
        if let Some(pause) = self.pauses.of(&tracked.app) {
            return (pause.show(&tracked.app, jiff::Timestamp::now().into()), None);
        }
        let report = self.report(tracked).map(|(report, _)| report);
        let Tracked { app, cluster, standing, is_oversized, .. } = tracked;
        let report = self.attendance.vet(cluster.as_deref(), app, *is_oversized, report, &self.world);
        let stale = |watch| format!("the controller {watch}. It may miss changes, so nothing is deleted meanwhile");
        let own = [
            standing.error.as_deref().map(|error| Condition::new(Condition::DEPENDENCY_ERROR, error)),
            self.stale.as_ref().map(|watch| Condition::new(Condition::STALE, stale(watch))),
            self.attendance.warning(),
        ];
        let own: Vec<_> = own.into_iter().flatten().collect();
        let mut next = fold(app, report.as_deref(), &own, &self.world, jiff::Timestamp::now().into());
        next.status.conditions.retain(|condition| condition.r#type != Condition::PAUSED);
        // A cluster that seems to be gone may only be missing from an old list.
        if self.stale.is_some() && app.is_deleted() {
            next.finalizers.clone_from(&app.finalizers);
        }
        (next, report)
    }

    fn finding(&self, tracked: &Tracked) -> Finding {
        let (next, report) = self.fold(tracked);
        Finding::of(&tracked.app, next, report.as_deref(), &self.world)
    }

    fn edit_findings(&self, edit: impl FnOnce(&mut Findings)) {
        if let Some(findings) = &self.findings {
            findings.send_if_modified(|findings| findings.as_mut().map(edit).is_some());
        }
    }

    fn schedule(&mut self, uid: &str) {
        if self.findings.is_some() {
            // The first conclusion stands: what follows it are dry runs of self-heals, or Argo CD's doing.
            self.edit_findings(|findings| {
                let open = self.apps.get(uid).filter(|_| findings.get(uid).is_none_or(Finding::is_pending));
                findings.extend(open.map(|tracked| (uid.to_owned(), self.finding(tracked))));
            });
        } else if let Some((tracked, next)) = self.next(uid) {
            let is_writing = self.report(tracked).is_some_and(|(report, _)| report.writing);
            let is_awaited = !is_writing && self.order.is_awaited(&tracked.app);
            let urgency = if is_awaited { Urgency::Now } else { Urgency::of(&tracked.app, &next, is_writing) };
            let not_before = tracked.not_before;
            self.queue.push(uid, urgency, not_before, Instant::now());
        } else if let Some(tracked) = self.apps.get_mut(uid).filter(|tracked| !tracked.is_writing) {
            // The status on record is the right one, so no refusal matters any more.
            (tracked.failed_writes, tracked.refused) = (0, None);
        }
    }

    fn start_writes(&mut self) {
        while self.writes.len() < WRITES_AT_ONCE
            && let Some(uid) = self.queue.pop_due(Instant::now())
        {
            let Some((tracked, next)) = self.next(&uid) else { continue };
            let (patch, mut events) = (patch(&tracked.app, &next), events::between(&tracked.app, &next));
            events.retain(|event| event.is_among(&self.world.event_reasons));
            let trace = self.report(tracked).map(|(_, trace)| trace.clone()).unwrap_or_default();
            let (client, recorder) = (self.hub.client.clone(), self.events.clone());
            let span = trace.adopt(info_span!("write status", service = "controller", app = next.name));
            let write = async move {
                let answer = client
                    .patch(&Resource::applications(), (&next.namespace, &next.name), Patch::Json, &patch, WRITES)
                    .await;
                if answer.is_ok() {
                    tracing::info!(sync = ?next.status.sync.status, health = next.status.health.status, "status written");
                    recorder.record(&next, events);
                }
                (Box::new(next), answer)
            };
            self.writes.push(write.instrument(span).boxed());
            self.apps.entry(uid).and_modify(|tracked| tracked.is_writing = true);
        }
    }

    fn on_written(&mut self, (mut sent, answer): Written) {
        let Some(tracked) = self.apps.get_mut(&sent.uid) else { return };
        tracked.is_writing = false;
        match answer {
            Ok(object) if !is_newer(&tracked.app.version, object.resource_version()) => {
                tracked.failures.reset();
                (tracked.failed_writes, tracked.refused) = (0, None);
                // What was sent, not what came back: a CRD that drops a field must not cause a loop.
                sent.version = object.resource_version().into();
                return self.put(*sent);
            }
            Ok(_) => (tracked.failed_writes, tracked.refused) = (0, None),
            Err(error) if error.is_conflict() && tracked.app.version != sent.version => {}
            Err(error) => {
                tracked.not_before = Instant::now() + tracked.failures.next_delay();
                if !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!(app = sent.name, %error, "cannot write the status");
                    tracked.app.size_limit = size::lower_limit(&sent, &error).unwrap_or(tracked.app.size_limit);
                    // A hub that does not answer takes no word of it either.
                    tracked.failed_writes += u32::from(error.code != 0);
                    if tracked.failed_writes >= MAX_SILENT_FAILURES {
                        self.tell_of_refusal(&sent.uid, &error);
                    }
                }
            }
        }
        self.schedule(&sent.uid);
    }

    /// Says in every way that is left that the status on record is old.
    fn tell_of_refusal(&mut self, uid: &str, error: &ApiError) {
        let Some(Tracked { app, refused, .. }) = self.apps.get_mut(uid).map(Box::as_mut) else { return };
        if refused.is_none() {
            *refused = Some(WRITABLE.row(&[], 0.0));
            self.events.record(app, vec![events::status_refused(&swell_mask::text(&error.message))]);
        }
        let Some(marked) = mark_refused(app, &error.message, jiff::Timestamp::now().into()) else { return };
        let (client, patch) = (self.hub.client.clone(), patch(app, &marked));
        // The watch brings the outcome. If this is refused as well, it is tried again after the next failure.
        tokio::spawn(async move {
            let name = (marked.namespace.as_str(), marked.name.as_str());
            let _ = client.patch(&Resource::applications(), name, Patch::Json, &patch, WRITES).await;
        });
    }
}

fn is_newer(version: &str, other: &str) -> bool {
    version.parse::<u128>().ok() > other.parse::<u128>().ok()
}

/// A JSON patch that fails with a conflict unless the Application is still as it was read.
fn patch(before: &Application, after: &Application) -> Value {
    let mut patch = vec![
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": before.version}),
        json!({"op": "add", "path": "/status", "value": after.status}),
    ];
    if before.finalizers != after.finalizers {
        patch.push(json!({"op": "add", "path": "/metadata/finalizers", "value": after.finalizers}));
    }
    if before.operation.is_some() && after.operation.is_none() {
        patch.push(json!({"op": "remove", "path": "/operation"}));
    }
    for name in [names::REFRESH, names::REFRESH_TIMESTAMP] {
        if before.annotations.contains_key(name) && !after.annotations.contains_key(name) {
            patch.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", name.replace('/', "~1"))}));
        }
    }
    patch.into()
}
