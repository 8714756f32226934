//! The gRPC face of the health-assessor.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use swell_bus::{Address, Outbox, stage};
use swell_cluster::Connections;
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, health_assessor_server::HealthAssessor};
use swell_service::rpc;
use swell_shard::Wire;
use swell_sync::{GroupKind, Observed};
use tokio::sync::mpsc;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status};
use tracing::{Instrument, info_span};

use crate::{
    claims,
    cluster::{Cluster, State},
    index::{Index, Interest, Listing},
};

/// After this long an observation says that it is incomplete. The Application is woken when it is not.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
const SIGHTINGS_PER_MESSAGE: usize = 256;

type Events = mpsc::Sender<Result<proto::WatchEvent, Status>>;

#[derive(Clone)]
pub struct Service {
    connections: Connections,
    outbox: Outbox,
    clusters: Arc<Mutex<HashMap<String, Arc<Cluster>>>>,
}

impl Service {
    pub fn new(connections: Connections, outbox: Outbox) -> Self {
        Self { connections, outbox, clusters: Arc::default() }
    }

    pub fn cluster(&self, id: &str) -> Result<Arc<Cluster>, Status> {
        let cluster = self.clusters.lock().get(id).cloned();
        cluster.filter(|cluster| cluster.catalog.borrow().is_some()).ok_or_else(not_watched)
    }

    /// Runs a cluster's watches until the planner hangs up, calls again, or the credentials change.
    async fn watch_cluster(mut self, cluster: Arc<Cluster>, events: Events) {
        let id = &cluster.entry.id;
        if let Some(previous) = self.clusters.lock().insert(id.clone(), cluster.clone()) {
            previous.closed.cancel();
        }
        let failed = |error: swell_cluster::ApiError| {
            if cluster.catalog.borrow().is_none() {
                let _ = events.try_send(Err(Status::failed_precondition(error.message)));
            }
        };
        tokio::select! {
            () = cluster.clone().discover(failed) => {}
            () = cluster.clone().sweep_forever() => {}
            () = cluster.clone().publish_facts(self.outbox.clone()) => {}
            () = cluster.expose_forever() => {}
            () = send_events(&cluster, &events) => {}
            () = self.connections.outdated(&cluster.entry) => {}
            () = cluster.closed.cancelled() => {}
            () = events.closed() => {}
        }
        cluster.closed.cancel();
        let mut clusters = self.clusters.lock();
        if clusters.get(id).is_some_and(|current| Arc::ptr_eq(current, &cluster)) {
            clusters.remove(id);
            self.outbox.forget(stage::FACTS, &Address::of_cluster(id));
        }
    }
}

fn not_watched() -> Status {
    Status::unavailable("the cluster is not being watched")
}

async fn send_events(cluster: &Cluster, events: &Events) {
    let mut catalogs = cluster.catalog.subscribe();
    catalogs.mark_changed();
    loop {
        let mut event = proto::WatchEvent::default();
        tokio::select! {
            // The planner must know of a new kind before it hears of the objects.
            biased;
            _ = catalogs.changed() => {
                let Some(catalog) = catalogs.borrow_and_update().clone() else { continue };
                let kinds = catalog.iter().map(|(kind, info)| (kind.clone(), info.clone()).encode()).collect();
                event.catalog = Some(proto::Catalog { kinds, problems: cluster.problems.clone() });
            }
            () = cluster.news.notified() => event.changed = cluster.state.lock().index.changed.drain().map(|app| app.to_string()).collect(),
        }
        if events.send(Ok(event)).await.is_err() {
            return;
        }
    }
}

struct Question {
    request: proto::ObserveRequest,
    keys: Vec<ObjectKey>,
    tracked_kinds: BTreeSet<GroupKind>,
}

impl Question {
    /// The Namespaces that the Application has and no longer wants.
    fn surveyed(&self, index: &Index) -> Vec<String> {
        let tracked = index.tracked_by(&self.request.app).filter(|key| GroupKind::namespace().is(key));
        let own: BTreeSet<_> = tracked.map(|key| &key.name).chain(&self.request.inherited_namespaces).collect();
        let exists = |name: &&String| {
            matches!(index.sighting(&GroupKind::namespace().key("", name)), Some(Observed::Present(_)))
        };
        own.into_iter().filter(|name| !self.request.wanted_namespaces.contains(name)).filter(exists).cloned().collect()
    }

    /// Starts the watches that the answer needs, and notes what the Application is to be woken for.
    fn register(&self, cluster: &Arc<Cluster>, state: &mut State) {
        let surveyed = self.surveyed(&state.index);
        let mut kinds: BTreeSet<_> =
            self.keys.iter().map(GroupKind::of).chain(self.tracked_kinds.iter().cloned()).collect();
        kinds.extend((!surveyed.is_empty()).then(claims::kind));
        kinds.iter().for_each(|kind| cluster.ensure_watched(state, kind));
        if !self.request.passive {
            let keys = self.keys.iter().map(|key| state.index.shared(key)).collect();
            let orphans_in = self.request.orphans_in.clone();
            state.index.set_interest(&self.request.app, Interest { keys, kinds, orphans_in, surveyed });
        }
    }

    /// An error names what is still being listed.
    fn answer(&self, state: &State) -> Result<proto::Observation, String> {
        let index = &state.index;
        let mut observation = proto::Observation::default();
        let surveyed = self.surveyed(index);
        let is_exhaustive = self.request.exhaustive || !surveyed.is_empty();
        if is_exhaustive {
            observation.error = state.swept.clone().ok_or("all kinds")?.err().unwrap_or_default();
        }
        let tracked: Vec<_> = index.tracked_by(&self.request.app).collect();
        let mut kinds: BTreeSet<_> =
            tracked.iter().map(|key| GroupKind::of(key)).chain(self.tracked_kinds.iter().cloned()).collect();
        if is_exhaustive {
            kinds.extend(index.catalog.keys().filter(|kind| *index.listing(kind) == Listing::Running).cloned());
        }
        for kind in kinds {
            match index.listing(&kind) {
                Listing::Running => return Err(kind.to_string()),
                Listing::Failed(why) => observation.error = format!("cannot list {kind}: {why}"),
                Listing::Done => {}
            }
        }
        let summary = state.summaries.of(tracked.iter().copied());
        (observation.images, observation.urls) = (Vec::from_iter(summary.images), Vec::from_iter(summary.urls));
        for key in self.keys.iter().chain(tracked).collect::<BTreeSet<_>>() {
            let mut sighting = index.sighting(key).ok_or_else(|| GroupKind::of(key).to_string())?;
            if let Observed::Present(live) = &mut sighting
                && surveyed.contains(&key.name)
                && GroupKind::namespace().is(key)
            {
                live.occupants = Some(Box::new(index.occupants(&key.name, &self.request.app)));
            }
            observation.sightings.push((key.clone(), sighting).encode());
        }
        if !self.request.orphans_in.is_empty() {
            observation.orphans = ObjectKey::encode_all(index.orphans_in(&self.request.orphans_in));
        }
        Ok(observation)
    }
}

async fn observe(cluster: Arc<Cluster>, mut request: proto::ObserveRequest) -> Result<proto::Observation, Status> {
    let keys = ObjectKey::decode_all(std::mem::take(&mut request.keys))?;
    let tracked_kinds: BTreeSet<_> = request.kinds.iter().filter_map(|kind| GroupKind::parse(kind)).collect();
    let question = Question { request, keys, tracked_kinds };
    let deadline = tokio::time::Instant::now() + LISTING_TIMEOUT;
    loop {
        let settled = cluster.settled.notified();
        // A listing may show a Namespace that has left Git, whose claims are then needed too.
        let answer = cluster.update(|state| {
            question.register(&cluster, state);
            question.answer(state)
        });
        let awaited = match answer {
            Ok(observation) => return Ok(observation),
            Err(awaited) => awaited,
        };
        tokio::select! {
            () = settled => {}
            () = cluster.closed.cancelled() => return Err(not_watched()),
            () = tokio::time::sleep_until(deadline) => {
                return Ok(proto::Observation { error: format!("the cluster is slow to list {awaited}"), ..Default::default() });
            }
        }
    }
}

#[tonic::async_trait]
impl HealthAssessor for Service {
    type FollowStream = BoxStream<'static, Result<proto::Sightings, Status>>;
    type WatchStream = ReceiverStream<Result<proto::WatchEvent, Status>>;

    async fn watch(&self, request: Request<proto::WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let request = request.into_inner();
        let connected = self.connections.clone().connect(&request.cluster).await;
        let (entry, client) = connected.map_err(|error| Status::failed_precondition(format!("{error:#}")))?;
        let (events, stream) = mpsc::channel(4);
        tokio::spawn(self.clone().watch_cluster(Arc::new(Cluster::new(entry, client, &request.settings)), events));
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn observe(&self, request: Request<proto::ObserveRequest>) -> Result<Response<proto::Observation>, Status> {
        let span = rpc::trace_of(&request).adopt(info_span!(
            "observe",
            service = "health-assessor",
            app = request.get_ref().app
        ));
        let cluster = self.cluster(&request.get_ref().cluster)?;
        observe(cluster, request.into_inner()).instrument(span).await.map(Response::new)
    }

    async fn forget(&self, request: Request<proto::ForgetRequest>) -> Result<Response<proto::ForgetResponse>, Status> {
        self.cluster(&request.get_ref().cluster)?.update(|state| state.index.forget(&request.get_ref().app));
        Ok(Response::new(proto::ForgetResponse {}))
    }

    async fn follow(&self, request: Request<proto::FollowRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let span = rpc::trace_of(&request).adopt(info_span!("follow", service = "health-assessor"));
        let request = request.into_inner();
        let cluster = self.cluster(&request.cluster)?;
        let keys = ObjectKey::decode_all(request.keys)?;
        span.in_scope(|| tracing::info!(objects = keys.len(), "following the objects of a sync"));

        let (follower, sightings) = mpsc::unbounded_channel::<(ObjectKey, Observed)>();
        cluster.update(|state| {
            keys.iter().for_each(|key| cluster.ensure_watched(state, &GroupKind::of(key)));
            state.index.follow(&keys, &follower);
        });
        let closed = cluster.closed.clone().cancelled_owned();
        let unfollow = async move {
            follower.closed().await;
            cluster.update(|state| state.index.unfollow(&keys, &follower));
        };
        tokio::spawn(unfollow.instrument(span));

        let batches = UnboundedReceiverStream::new(sightings).ready_chunks(SIGHTINGS_PER_MESSAGE).take_until(closed);
        Ok(Response::new(batches.map(|batch| Ok(proto::Sightings { sightings: Wire::encode_all(&batch) })).boxed()))
    }
}
