//! The gRPC face of the applier.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use swell_cluster::{ApiError, Client, Connections, Hub, lease::on_lease_thread};
use swell_credentials::SpokeCredentials;
use swell_proto::{self as proto, applier_server::Applier};
use swell_service::rpc;
use swell_shard::Wire;
use swell_sync::{Control, Plan, Task, Writing};
use swell_telemetry::metrics::Counters;
use swell_util::Backoff;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, timeout, timeout_at},
};
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Request, Response, Status, Streaming};
use tracing::{Instrument, info_span};

use crate::{
    execute::{Assessor, Execution},
    held_lease::{Failure, HeldLease, deposed},
    lease::{self, Lease, RENEWAL, VALIDITY},
    locks::Locks,
    write::Writer,
};

/// How often a shard that waits for a cluster, or failed to renew, tries.
const CONTEST: Duration = Duration::from_secs(1);
/// A shard of this hub hands a cluster over well within this time, so whoever keeps it for longer is not one of them.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// One Application's comparison leaves room for others' writes.
pub const JUDGED_AT_ONCE: usize = 8;

type Announcer = watch::Sender<Option<proto::LeaseState>>;

/// A `Holder` is this applier's part in one cluster, whether or not it has the Lease.
#[derive(Default)]
struct Holder {
    held_lease: Mutex<Option<Arc<HeldLease>>>,
    /// Ends the present `Hold` call in favour of a newer one.
    eviction: Mutex<CancellationToken>,
    /// Only one `Hold` call competes at a time.
    competing: tokio::sync::Mutex<()>,
}

/// The `Service` answers all of the applier's gRPC calls.
#[derive(Clone)]
pub struct Service {
    hub: Hub,
    /// On a spoke, which cannot ask for it, the id of the hub.
    hub_id: Option<String>,
    connections: Connections,
    assessor: Assessor,
    identity: String,
    holders: Arc<Mutex<HashMap<String, Arc<Holder>>>>,
    hold_calls: TaskTracker,
    shutdown: CancellationToken,
}

impl Service {
    pub fn new(hub: Hub, spoke: Option<&SpokeCredentials>, assessor: Assessor, shutdown: CancellationToken) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "swell".into());
        let identity = format!("{host}_{}_{:08x}", std::process::id(), rand::random::<u32>());
        Self {
            connections: Connections::of_shard(hub.clone(), spoke.map(|spoke| spoke.cluster.as_str())),
            hub_id: spoke.map(|spoke| spoke.hub.clone()),
            hub,
            assessor,
            identity,
            holders: Arc::default(),
            hold_calls: TaskTracker::new(),
            shutdown,
        }
    }

    /// As another hub's users are told of this one.
    pub fn describe_hub(&self) -> String {
        match &self.hub_id {
            Some(id) => format!("the hub whose namespace has the uid {id}"),
            None => format!("the hub in the namespace {}", self.hub.namespace),
        }
    }

    pub fn connections(&self) -> Connections {
        self.connections.clone()
    }

    pub fn hold_calls(&self) -> TaskTracker {
        self.hold_calls.clone()
    }

    pub fn prepare_judging(&self, request: proto::JudgeRequest) -> Result<(Writer, Vec<Task>), Status> {
        let mut writing = Writing::require(request.writing)?;
        // An ignored field that is immutable would otherwise make the dry run fail.
        writing.respected = writing.ignored.clone();
        let writer = Writer::new(self.held_lease(&request.cluster)?, Arc::new(Plan { writing, ..Plan::default() }));
        Ok((writer, Task::decode_all(request.tasks)?))
    }

    pub fn held_lease(&self, cluster: &str) -> Result<Arc<HeldLease>, Status> {
        self.holders.lock().get(cluster).and_then(|holder| holder.held_lease.lock().clone()).ok_or_else(deposed)
    }

    /// Competes for a cluster until the planner hangs up, calls again, or the credentials change.
    async fn hold_cluster(mut self, cluster: String, announcer: Announcer) {
        let holder = self.holders.lock().entry(cluster.clone()).or_default().clone();
        let evicted = self.shutdown.child_token();
        std::mem::replace(&mut *holder.eviction.lock(), evicted.clone()).cancel();
        let _only_call = holder.competing.lock().await;

        let mut held = None;
        let work = async {
            let (entry, client, lease) = self.find_lease(&cluster, &announcer).await;
            let mut lease = held.insert(Arc::new(tokio::sync::Mutex::new(lease))).clone().lock_owned().await;
            let (cluster, holder, announcer) = (cluster.clone(), holder.clone(), announcer.clone());
            tokio::select! {
                () = on_lease_thread(async move { compete(&cluster, &mut lease, &client, &holder, &announcer).await }) => {}
                () = self.connections.outdated(&entry) => {}
            }
        };
        tokio::select! {
            () = work => {}
            () = evicted.cancelled() => {}
            () = announcer.closed() => {}
        }
        let Some(lease) = held else { return };
        // The lock is free once the Lease thread has stopped competing.
        let lease = lease.lock_owned().await;
        let held_lease = holder.held_lease.lock().take();
        if let Some(held_lease) = held_lease {
            let hand_over = async {
                held_lease.drain().await;
                on_lease_thread(async move { lease.release().await }).await;
            };
            let _ = timeout(RELEASE_TIMEOUT, hand_over).await;
        }
    }

    async fn find_lease(
        &mut self,
        cluster: &str,
        announcer: &Announcer,
    ) -> (swell_cluster::ClusterEntry, Client, Lease) {
        let mut backoff = Backoff::default();
        loop {
            let found = async {
                let (entry, client) = self.connections.connect(cluster).await?;
                let lease = match &self.hub_id {
                    Some(hub_id) => lease::in_cluster(&client, hub_id, cluster, &self.identity),
                    None => lease::locate(&self.hub, cluster, &client, &self.identity).await?,
                };
                anyhow::Ok((entry, client, lease.with_own_connection().await?))
            };
            match timeout(VALIDITY, found).await {
                Ok(Ok(found)) => return found,
                Ok(Err(error)) => announce(announcer, failure(error)),
                Err(_) => announce(announcer, failure(ApiError::timeout())),
            }
            let _ = timeout(backoff.next_delay(), self.connections.changed()).await;
        }
    }
}

static LEASE_CHANGES: Counters = Counters::new(
    "swell_lease_changes_total",
    "Times that this shard has acquired or lost a cluster's Lease.",
    &["server", "change"],
);

fn failure(error: impl Into<anyhow::Error>) -> proto::LeaseState {
    let error = error.into();
    let is_unanswered = error.downcast_ref().is_some_and(ApiError::is_unanswered);
    proto::LeaseState { held: false, error: format!("{error:#}"), is_unanswered }
}

fn announce(announcer: &Announcer, state: proto::LeaseState) {
    let state = Some(state);
    announcer.send_if_modified(|current| std::mem::replace(current, state.clone()) != state);
}

async fn compete(cluster: &str, lease: &mut Lease, client: &Client, holder: &Holder, announcer: &Announcer) {
    let mut waits_since = Instant::now();
    loop {
        let held_lease = holder.held_lease.lock().clone();
        if held_lease.is_some() {
            waits_since = Instant::now();
        }
        // Validity runs from before the request, however long that takes.
        let valid_until = Instant::now() + VALIDITY;
        let deadline = held_lease.as_ref().map_or(valid_until, |held_lease| held_lease.valid_until());
        let outcome = timeout_at(deadline, lease.try_hold()).await.unwrap_or_else(|_| Err(ApiError::timeout()));

        let pause = match (outcome, held_lease) {
            (Ok(true), Some(held_lease)) if held_lease.extend(valid_until) => RENEWAL,
            (Ok(true), None) => {
                tracing::info!(cluster, "holding the cluster");
                LEASE_CHANGES.add(&[client.server(), "acquired"], 1);
                LEASE_CHANGES.add(&[client.server(), "lost"], 0);
                *holder.held_lease.lock() =
                    Some(Arc::new(HeldLease::new(client, valid_until, Locks::new(cluster, lease, client))));
                announce(announcer, proto::LeaseState { held: true, ..Default::default() });
                RENEWAL
            }
            (Ok(false), None)
                if waits_since.elapsed() > HANDOVER_TIMEOUT
                    && let Some(rival) = lease.live_rival() =>
            {
                let cause = "a shard that is cut off from NATS, or one of a hub that this hub is a copy of";
                announce(announcer, failure(anyhow::anyhow!("its Lease {} is held by {rival}: {cause}", lease.key())));
                CONTEST
            }
            (Err(_), Some(_)) if Instant::now() < deadline => CONTEST,
            (outcome, held_lease) => {
                let state = outcome.err().map(failure).unwrap_or_default();
                if let Some(held_lease) = held_lease {
                    tracing::warn!(cluster, error = state.error, "lost the cluster's Lease");
                    LEASE_CHANGES.add(&[client.server(), "lost"], 1);
                    held_lease.ended.cancel();
                    *holder.held_lease.lock() = None;
                    // A process that was merely paused knows nothing about the cluster until it asks again.
                    announce(announcer, proto::LeaseState::default());
                } else {
                    announce(announcer, state);
                }
                CONTEST
            }
        };
        tokio::time::sleep(pause).await;
    }
}

#[tonic::async_trait]
impl Applier for Service {
    type ExecuteStream = ReceiverStream<Result<proto::Progress, Status>>;
    type HoldStream = stream::BoxStream<'static, Result<proto::LeaseState, Status>>;

    async fn hold(&self, request: Request<proto::HoldRequest>) -> Result<Response<Self::HoldStream>, Status> {
        let (announcer, states) = watch::channel(None);
        self.hold_calls.spawn(self.clone().hold_cluster(request.into_inner().cluster, announcer));
        Ok(Response::new(WatchStream::new(states).filter_map(|state| async { state.map(Ok) }).boxed()))
    }

    async fn judge(&self, request: Request<proto::JudgeRequest>) -> Result<Response<proto::Judgements>, Status> {
        let span = rpc::trace_of(&request).adopt(info_span!("judge", service = "applier"));
        let (writer, tasks) = self.prepare_judging(request.into_inner())?;
        let writer = &writer;

        let judge = |task: Task| async move {
            let _permits = writer.limits.acquire().await;
            writer.judge(&task).await.map_err(|failure| match failure {
                Failure::Deposed => deposed(),
                Failure::Api(error) => Status::unavailable(error.message),
            })
        };
        let judgements = stream::iter(tasks).map(judge).buffered(JUDGED_AT_ONCE).try_collect();
        Ok(Response::new(proto::Judgements { judgements: judgements.instrument(span).await? }))
    }

    async fn read(&self, request: Request<proto::JudgeRequest>) -> Result<Response<proto::LiveBodies>, Status> {
        let (writer, tasks) = self.prepare_judging(request.into_inner())?;
        let bodies = stream::iter(tasks).map(|task| writer.live_body(task)).buffered(JUDGED_AT_ONCE);
        Ok(Response::new(proto::LiveBodies { objects_json: bodies.try_collect().await? }))
    }

    async fn execute(
        &self,
        request: Request<Streaming<proto::Order>>,
    ) -> Result<Response<Self::ExecuteStream>, Status> {
        let trace = rpc::trace_of(&request);
        let mut orders = request.into_inner();
        let order = orders.message().await?.ok_or_else(|| Status::invalid_argument("no order"))?;
        let (mut plan, control) = (Plan::require(order.plan)?, Control::require(order.control)?);
        plan.dry_run |= self.hub.client.is_read_only();
        let span = trace.adopt(info_span!("execute", service = "applier", app = plan.writing.app, run = plan.run));
        span.in_scope(|| tracing::info!(tasks = plan.tasks.len(), "carrying out a plan"));

        let held_lease = self.held_lease(&order.cluster)?;
        if !held_lease.locks.allows(&plan.writing.app) {
            return Err(Status::unavailable("this hub has not locked the Application"));
        }
        let (reports, stream) = mpsc::channel(16);
        let execution = Execution {
            held_lease,
            cluster: order.cluster,
            plan: Arc::new(plan),
            control,
            orders,
            reports: reports.clone(),
        };
        let assessor = self.assessor.clone();
        let work = async move {
            tokio::select! {
                result = execution.run(assessor) => {
                    if let Err(status) = result {
                        let _ = reports.send(Err(status)).await;
                    }
                }
                () = reports.closed() => {}
            }
        };
        tokio::spawn(work.instrument(span));
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}
