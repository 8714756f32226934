//! The controller's loop: it turns watches and subscriptions into events, and carries the effects out.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, stream::BoxStream};
use swell_bus::{Address, Bus, Outbox, ResyncRequest, Update, stage};
use swell_cluster::{Change, Hub, Resource, pauses::HubPauses};
use swell_control::{AppAddress, BusHealth, Controller, Event, Findings, Mode, Now};
use swell_manifest::Object;
use swell_proto::Report;
use swell_service::Ready;
use tokio::{sync::watch, time::MissedTickBehavior};

use crate::{
    effects::Executor,
    metrics,
    world::{self, WorldWatch},
};

const PING_INTERVAL: Duration = Duration::from_secs(2);

struct Service {
    controller: Controller,
    executor: Executor,
}

impl Service {
    fn step(&mut self, event: Event) {
        let now = Now { wall: jiff::Timestamp::now(), instant: Instant::now() };
        let ends_round = matches!(event, Event::Sets(_));
        self.controller.step(event, now, &mut |effect| self.executor.execute(effect));
        if ends_round {
            // A round looks at every Application, so rounds get a fifth of the time at most.
            self.executor.next_round = Instant::now() + now.instant.elapsed() * 4;
        }
    }
}

/// `findings` takes the place of all writes in [`Mode::Observing`].
pub async fn run(
    bus: &Bus,
    hub: Hub,
    mode: Mode,
    findings: Option<watch::Sender<Option<Findings>>>,
    resync_requests: impl Stream<Item = ResyncRequest>,
    ready: Ready,
) {
    let mut pauses = match mode {
        Mode::Observing => None,
        _ => Some(HubPauses::start(&hub, mode == Mode::IgnoringArgoCd).await),
    };
    let mut watch = WorldWatch::start(&hub);
    let world = Arc::new(watch.current().await);
    let mut liveness = liveness_events(bus).await;
    let _writable = metrics::WRITABLE.row(&[], 1.0);
    let mut stale_watches = hub.stale.subscribe();
    let mut changes = hub.watch(&Resource::applications(), world::applications(&world));
    let mut service = Service {
        controller: Controller::new(world.clone(), mode),
        executor: Executor::new(bus, &hub, world, findings),
    };
    let mut argo_cd = None;
    if let Some(pauses) = &pauses {
        service.step(pause_event(pauses, &mut argo_cd));
    }
    while let Some(change) = changes.next().await {
        let is_listed = matches!(change, Change::Listed);
        change_event(change).into_iter().for_each(|event| service.step(event));
        if is_listed {
            break;
        }
    }

    let mut reports = bus.subscribe(stage::REPORT);
    let mut intents = Some(bus.subscribe(stage::INTENT));
    let mut resync_requests = std::pin::pin!(resync_requests);
    // Those who wait for the Intents to be read and repeated, and the Intents that have been read.
    let (mut waiting, mut on_bus) = (Vec::<ResyncRequest>::new(), HashSet::new());
    // Those who asked during a reading get the next, so that no spoke can keep one from ending.
    let mut next_waiting = Vec::<ResyncRequest>::new();
    loop {
        if intents.is_none() && !next_waiting.is_empty() {
            waiting = std::mem::take(&mut next_waiting);
            let is_only = |cluster: &&String| waiting.iter().all(|request| request.cluster.as_ref() == Some(*cluster));
            intents = Some(match waiting[0].cluster.as_ref().filter(is_only) {
                Some(cluster) => bus.subscribe_to_intents_of(cluster),
                None => bus.subscribe(stage::INTENT),
            });
        }
        let event = tokio::select! {
            Some(change) = changes.next() => change_event(change),
            update = reports.next() => Some(report_event(update)),
            Some(event) = liveness.next() => Some(event),
            Some(event) = service.executor.answers.next() => Some(event),
            Some(update) = async { Some(intents.as_mut()?.next().await) } => match update {
                Update::Put { address, .. } => {
                    on_bus.insert(address.clone());
                    Some(Event::IntentFound(app_address(address)))
                }
                Update::CaughtUp => {
                    intents = None;
                    confirm(&service.executor.outbox, std::mem::take(&mut on_bus), std::mem::take(&mut waiting));
                    ready.set();
                    None
                }
                Update::Reset | Update::Removed { .. } => None,
            },
            Some(request) = resync_requests.next() => {
                next_waiting.push(request);
                None
            }
            Ok(()) = stale_watches.changed() => {
                Some(Event::HubStale(stale_watches.borrow_and_update().first().map(ToString::to_string)))
            }
            Some(()) = async { pauses.as_mut()?.changed().await; Some(()) } => {
                pauses.as_ref().map(|pauses| pause_event(pauses, &mut argo_cd))
            }
            () = watch.changed() => {
                let world = Arc::new(watch.current().await);
                if world.other_namespaces != service.executor.world.other_namespaces {
                    changes = hub.watch(&Resource::applications(), world::applications(&world));
                }
                service.executor.world = world.clone();
                Some(Event::World(world))
            }
            () = sleep_until(service.controller.next_wake(Instant::now())) => Some(Event::Wake),
        };
        if let Some(event) = event {
            service.step(event);
        }
    }
}

async fn sleep_until(due: Option<Instant>) {
    match due {
        Some(due) if due <= Instant::now() => tokio::task::yield_now().await,
        Some(due) => tokio::time::sleep_until(due.into()).await,
        None => std::future::pending().await,
    }
}

fn app_address(address: Address) -> AppAddress {
    AppAddress::new(address.cluster, address.name)
}

fn change_event(change: Change) -> Option<Event> {
    Some(match change {
        Change::Listing => Event::Listing,
        Change::Listed => Event::Listed,
        Change::Put(object) => Event::Put(object),
        Change::Deleted(object) => Event::Deleted { uid: object.uid().to_owned() },
        Change::Failed(error) => {
            tracing::warn!(%error, "cannot watch Applications");
            return None;
        }
    })
}

fn report_event(update: Update<Report>) -> Event {
    match update {
        Update::Reset => Event::ReportsReset,
        Update::CaughtUp => Event::ReportsCaughtUp,
        Update::Put { address, event, trace } => {
            Event::Report { address: app_address(address), report: Box::new(event), trace: trace.as_str().to_owned() }
        }
        Update::Removed { address } => Event::ReportRemoved(app_address(address)),
    }
}

/// `known` is the workload of Argo CD's controller as it was last logged.
fn pause_event(pauses: &HubPauses, known: &mut Option<String>) -> Event {
    let argo_cd = pauses.argo_cd();
    if argo_cd != *known {
        tracing::warn!(workload = argo_cd, "Argo CD's controller has started or stopped");
        known.clone_from(&argo_cd);
    }
    Event::HubPauses { argo_cd, restore_start: pauses.restore_start() }
}

/// The shards' heartbeats, the repo-watcher's answers to pings, and the seconds.
async fn liveness_events(bus: &Bus) -> BoxStream<'static, Event> {
    let heartbeats = match bus.all_heartbeats().await {
        Ok(all) => all.map(|heard| Event::Heartbeat { shard: heard.shard, heartbeat: heard.heartbeat }).boxed(),
        // Only a connection that has been closed for good refuses, and then no second is counted.
        Err(_) => futures::stream::pending().boxed(),
    };
    let pings = futures::stream::unfold(bus.clone(), |bus| async move {
        tokio::time::sleep(PING_INTERVAL).await;
        let trouble = bus.repo_watcher_trouble().await;
        Some((Event::RepoWatcherTrouble(trouble), bus))
    });
    let mut interval = tokio::time::interval(Duration::from_secs(1));
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let seconds = futures::stream::unfold((bus.clone(), interval), |(bus, mut interval)| async move {
        interval.tick().await;
        let stall = bus.stall().map(|stall| (stall.to_string(), stall.duration));
        let health = BusHealth { is_connected: bus.is_connected(), stall, admits_spokes: bus.admits_spokes() };
        Some((Event::Second(health), (bus, interval)))
    });
    futures::stream::select_all([heartbeats, pings.boxed(), seconds.boxed()]).boxed()
}

/// What the bus holds may be an old copy, so it is all sent again before anyone is told to believe it.
fn confirm(outbox: &Outbox, mut on_bus: HashSet<Address>, requests: Vec<ResyncRequest>) {
    if requests.is_empty() {
        return;
    }
    if let Some(clusters) = requests.iter().map(|request| request.cluster.as_ref()).collect::<Option<HashSet<_>>>() {
        on_bus.retain(|address| clusters.contains(&address.cluster));
    }
    for address in &on_bus {
        outbox.repeat(stage::SETTINGS, &Address::of_cluster(&address.cluster));
        outbox.repeat(stage::INTENT, address);
    }
    let outbox = outbox.clone();
    tokio::spawn(async move {
        for address in &on_bus {
            outbox.delivered(stage::INTENT, address).await;
        }
        futures::future::join_all(requests.into_iter().map(ResyncRequest::ack)).await;
    });
}
