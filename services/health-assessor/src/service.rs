//! The gRPC face of the health-assessor.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use swell_cluster::ApiError;
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, health_assessor_server::HealthAssessor};
use swell_service::rpc;
use swell_shard::Wire;
use swell_sync::{GroupKind, Observed};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status};
use tracing::{Instrument, info_span};

use crate::{
    caches::{Caches, Session},
    cluster::Cluster,
    observe::observe,
    wakeups::Wakeups,
};

const OBJECTS_PER_MESSAGE: usize = 256;

type Events = mpsc::Sender<Result<proto::WatchEvent, Status>>;

/// This service answers the planner and the applier from the clusters' caches.
#[derive(Clone)]
pub struct Service(pub Caches);

impl Service {
    pub fn cluster(&self, id: &str) -> Result<Arc<Cluster>, Status> {
        Ok(self.session(id)?.cluster)
    }

    fn session(&self, id: &str) -> Result<Session, Status> {
        self.0.session(id).ok_or_else(not_watched)
    }
}

fn not_watched() -> Status {
    Status::unavailable("the cluster is not being watched")
}

async fn send_events(cluster: &Cluster, events: &Events) {
    let mut catalogs = cluster.catalog.subscribe();
    catalogs.mark_changed();
    let mut wakeups = Wakeups::default();
    loop {
        let mut event = proto::WatchEvent::default();
        let due = wakeups.next_due();
        tokio::select! {
            // The planner must know of a new kind before it hears of the objects.
            biased;
            _ = catalogs.changed() => {
                let Some(catalog) = catalogs.borrow_and_update().clone() else { continue };
                let kinds = catalog.iter().map(|(kind, info)| (kind.clone(), info.clone()).encode()).collect();
                event.catalog = Some(proto::Catalog { kinds, problems: cluster.problems.clone() });
            }
            () = cluster.news.notified() => {
                event.changed = wakeups.admit(cluster.state.lock().index.take_changed(), Instant::now());
            }
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                event.changed = wakeups.admit([], Instant::now());
            }
        }
        if event != proto::WatchEvent::default() && events.send(Ok(event)).await.is_err() {
            return;
        }
    }
}

#[tonic::async_trait]
impl HealthAssessor for Service {
    type FollowStream = BoxStream<'static, Result<proto::ObservedObjects, Status>>;
    type WatchStream = ReceiverStream<Result<proto::WatchEvent, Status>>;

    async fn watch(&self, request: Request<proto::WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let request = request.into_inner();
        let (events, stream) = mpsc::channel(4);
        // The cache may outlive this stream, and must not keep it open.
        let failures = events.downgrade();
        let failed = move |error: ApiError| {
            if let Some(events) = failures.upgrade() {
                let _ = events.try_send(Err(Status::failed_precondition(error.message)));
            }
        };
        let session = self.0.open(&request.cluster, request.settings, failed).await;
        let Session { cluster, ended } = session.map_err(|error| Status::failed_precondition(format!("{error:#}")))?;
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = ended.cancelled() => {}
                () = events.closed() => {}
                () = send_events(&cluster, &events) => {}
            }
            ended.cancel();
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn observe(&self, request: Request<proto::ObserveRequest>) -> Result<Response<proto::Observation>, Status> {
        let span = rpc::trace_of(&request).adopt(info_span!(
            "observe",
            service = "health-assessor",
            app = request.get_ref().app
        ));
        let Session { cluster, ended } = self.session(&request.get_ref().cluster)?;
        let observation = ended.run_until_cancelled(observe(cluster, request.into_inner()).instrument(span)).await;
        observation.ok_or_else(not_watched)?.map(Response::new)
    }

    async fn forget(&self, request: Request<proto::ForgetRequest>) -> Result<Response<proto::ForgetResponse>, Status> {
        let request = request.into_inner();
        self.cluster(&request.cluster)?.update(|state| {
            state.index.forget(&request.app);
            state.searches.forget(&request.app);
        });
        Ok(Response::new(proto::ForgetResponse {}))
    }

    async fn follow(&self, request: Request<proto::FollowRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let span = rpc::trace_of(&request).adopt(info_span!("follow", service = "health-assessor"));
        let request = request.into_inner();
        let Session { cluster, ended } = self.session(&request.cluster)?;
        let keys = ObjectKey::decode_all(request.keys)?;
        span.in_scope(|| tracing::info!(objects = keys.len(), "following the objects of a sync"));

        let (follower, objects) = mpsc::unbounded_channel::<(ObjectKey, Observed)>();
        cluster.update(|state| {
            keys.iter().for_each(|key| cluster.ensure_watched(state, &GroupKind::of(key)));
            state.index.follow(&keys, &follower);
        });
        let ended = ended.cancelled_owned();
        let unfollow = async move {
            follower.closed().await;
            cluster.update(|state| state.index.unfollow(&keys, &follower));
        };
        tokio::spawn(unfollow.instrument(span));

        let batches = UnboundedReceiverStream::new(objects).ready_chunks(OBJECTS_PER_MESSAGE).take_until(ended);
        Ok(Response::new(batches.map(|batch| Ok(proto::ObservedObjects { objects: Wire::encode_all(&batch) })).boxed()))
    }
}
