//! The renders that have been asked for, and the gRPC service through which renderers get them.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use swell_bus::{Address, Bus, queue};
use swell_proto::{
    ClaimRequest, Delivered, Desired, FileChunk, FileChunks, ReadFilesRequest, RenderJob, RenderRequest, SharedRender,
    Unwanted, renders_server::Renders,
};
use swell_render::{Blob, Cause};
use swell_service::rpc;
use swell_telemetry::metrics::{Queue, Waiting};
use swell_util::{Backoff, WeakMap};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};
use tonic::{Request, Response, Status};
use tracing::Instrument;

use crate::{access::Remote, shared_renders::SharedRenders};

/// How many requests of one project wait in a lane. The rest wait here, so that projects take turns.
/// Another project's request waits behind them, so there are few where a job may be slow.
const QUEUED_QUICK: usize = 16;
const QUEUED_SLOW: usize = 2;
/// Repairs a request that JetStream lost without a sign.
const REPUBLISH_INTERVAL: Duration = Duration::from_secs(300);
const MESSAGE_BYTES: usize = 1 << 20;

static UNRENDERED: Queue = Queue::new("app_render");

/// Holds what a renderer needs for one render.
pub struct Job {
    pub message: RenderJob,
    /// The files of each step.
    pub files: Vec<Vec<Blob>>,
    pub is_quick: bool,
    /// The sidecars with discovery rules that it was planned for, if one of its sources is open to discovery.
    pub known_sidecars: Option<Vec<String>>,
    /// For each step that runs a plugin on a source in Git: that repository.
    pub repositories: Vec<Option<Remote>>,
}

/// Queues render requests, and serves their files to the renderers.
#[derive(Clone)]
pub struct Jobs(Arc<Inner>);

struct Inner {
    bus: Bus,
    address: String,
    open: Mutex<HashMap<u64, Arc<Open>>>,
    /// By project, and whether for the quick lane.
    turns: WeakMap<(String, bool), Semaphore>,
    last_sequence: Mutex<u64>,
    shared_renders: SharedRenders,
}

struct Open {
    job: Job,
    claimed: Notify,
    unwanted: CancellationToken,
    /// The answer to a preview.
    delivered: watch::Sender<Option<Desired>>,
}

/// An offer keeps a job on offer. Dropping it also ends a render that is under way.
pub struct Offer {
    jobs: Jobs,
    sequence: u64,
    open: Arc<Open>,
    _publisher: AbortOnDropHandle<()>,
    _waiting: Waiting,
    ends_render: Option<DropGuard>,
}

impl Offer {
    /// Withdraws the job, but lets a render that is under way go on for `grace`, or until the result is dropped.
    pub fn withdraw(mut self, grace: Duration) -> AbortOnDropHandle<()> {
        let ends_render = self.ends_render.take();
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(grace).await;
            drop(ends_render);
        }))
    }

    /// Waits for the answer to a preview.
    pub async fn delivered(self) -> Desired {
        let mut delivered = self.open.delivered.subscribe();
        // The offer holds the sender, so the wait cannot fail.
        delivered.wait_for(Option::is_some).await.ok().and_then(|desired| desired.clone()).unwrap_or_default()
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.jobs.0.open.lock().remove(&self.sequence);
        self.jobs.0.shared_renders.release_claims(self.sequence);
    }
}

impl Jobs {
    pub fn new(bus: Bus, address: String) -> Self {
        Self(Arc::new(Inner {
            bus,
            address,
            open: Mutex::default(),
            turns: WeakMap::default(),
            last_sequence: Mutex::default(),
            shared_renders: SharedRenders::default(),
        }))
    }

    /// Higher than `above` and than any given before, even if the clock steps back.
    pub fn next_sequence(&self, above: u64) -> u64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64);
        let mut last = self.0.last_sequence.lock();
        *last = now.max(above.max(*last) + 1);
        *last
    }

    /// The request carries the current span's trace.
    pub fn offer(&self, address: &Address, sequence: u64, job: Job) -> Offer {
        let lane = if job.is_quick { queue::QUICK } else { queue::SLOW };
        let subject =
            Address::new(&address.cluster, address.name.clone() + if job.message.pinned { "-pinned" } else { "" });
        let request = RenderRequest { repo_watcher: self.0.address.clone(), sequence };
        let turns = self.turns(&job.message.project, job.is_quick);
        let open = Arc::new(Open {
            job,
            claimed: Notify::new(),
            unwanted: CancellationToken::new(),
            delivered: watch::Sender::new(None),
        });
        self.0.open.lock().insert(sequence, open.clone());

        let (bus, offered) = (self.0.bus.clone(), open.clone());
        let trace = swell_telemetry::TraceParent::current();
        let publish = async move {
            let mut turn = turns.acquire().await.ok();
            let mut epoch = bus.epoch();
            let mut backoff = Backoff::default();
            loop {
                epoch.mark_unchanged();
                let span = trace.adopt(tracing::info_span!("request render", service = "repo-watcher"));
                let sent = bus.publish(lane, &subject, &request).instrument(span).await;
                let delay = if sent.is_ok() { REPUBLISH_INTERVAL } else { backoff.next_delay() };
                let claimed = async {
                    offered.claimed.notified().await;
                    turn.take();
                    std::future::pending::<()>().await;
                };
                tokio::select! {
                    () = claimed => {}
                    () = tokio::time::sleep(delay) => {}
                    Ok(()) = epoch.changed() => {}
                }
            }
        };
        let publisher = AbortOnDropHandle::new(tokio::spawn(publish));
        let ends_render = Some(open.unwanted.clone().drop_guard());
        Offer { jobs: self.clone(), sequence, open, ends_render, _publisher: publisher, _waiting: UNRENDERED.enter() }
    }

    fn turns(&self, project: &str, is_quick: bool) -> Arc<Semaphore> {
        let limit = if is_quick { QUEUED_QUICK } else { QUEUED_SLOW };
        self.0.turns.get_or_insert_with(&(project.to_owned(), is_quick), || Semaphore::new(limit))
    }

    /// Returns the recipe, the files and the repository of one step of a job that is on offer.
    pub fn step(&self, sequence: u64, step: usize) -> Result<(Bytes, Vec<Blob>, Option<Remote>), Status> {
        let job = &self.find(sequence)?.job;
        let found = job.message.steps.get(step).zip(job.files.get(step));
        let (found, files) = found.ok_or_else(|| Status::invalid_argument("the job has no such step"))?;
        Ok((found.recipe_json.clone(), files.clone(), job.repositories.get(step).cloned().flatten()))
    }

    fn find(&self, sequence: u64) -> Result<Arc<Open>, Status> {
        self.0.open.lock().get(&sequence).cloned().ok_or_else(|| Status::not_found("the job was answered or replaced"))
    }
}

#[tonic::async_trait]
impl Renders for Jobs {
    type ReadFilesStream = BoxStream<'static, Result<FileChunks, Status>>;

    async fn claim(&self, request: Request<ClaimRequest>) -> Result<Response<RenderJob>, Status> {
        let open = self.find(request.get_ref().sequence)?;
        // Without its plugin, a source would be read as plain files, and its objects be pruned.
        let is_unknown = |name: &&String| open.job.known_sidecars.as_ref().is_some_and(|known| !known.contains(name));
        if let Some(name) = request.get_ref().discovering_sidecars.iter().find(is_unknown) {
            let error = format!("the render was planned before the sidecar of the plugin {name} was known: try again");
            // An Application's job is replaced once the renderer has announced it. Nothing replaces a preview.
            open.delivered.send_replace(Some(Desired { error: error.clone(), retry: true, ..Desired::default() }));
            return Err(Status::aborted(error));
        }
        open.claimed.notify_one();
        Ok(Response::new(open.job.message.clone()))
    }

    async fn wait_until_unwanted(&self, request: Request<ClaimRequest>) -> Result<Response<Unwanted>, Status> {
        let unwanted = self.find(request.get_ref().sequence)?.unwanted.clone();
        unwanted.cancelled().await;
        Ok(Response::new(Unwanted {}))
    }

    async fn borrow(&self, request: Request<SharedRender>) -> Result<Response<SharedRender>, Status> {
        let SharedRender { sequence, name, .. } = request.into_inner();
        let sealed = self.0.shared_renders.get_or_claim(&name, sequence).await;
        // It may have been replaced while it waited.
        self.find(sequence).inspect_err(|_| self.0.shared_renders.release_claims(sequence))?;
        Ok(Response::new(SharedRender { sealed, ..Default::default() }))
    }

    async fn lend(&self, request: Request<SharedRender>) -> Result<Response<SharedRender>, Status> {
        let SharedRender { name, sealed, .. } = request.into_inner();
        self.0.shared_renders.publish(name, &sealed);
        Ok(Response::new(SharedRender::default()))
    }

    async fn deliver(&self, request: Request<Desired>) -> Result<Response<Delivered>, Status> {
        let desired = request.into_inner();
        self.find(desired.sequence)?.delivered.send_replace(Some(desired));
        Ok(Response::new(Delivered {}))
    }

    async fn read_files(&self, request: Request<ReadFilesRequest>) -> Result<Response<Self::ReadFilesStream>, Status> {
        let open = self.find(request.get_ref().sequence)?;
        let step = request.get_ref().step as usize;
        let span = rpc::trace_of(&request).adopt(tracing::info_span!("read files", service = "repo-watcher"));
        let (sender, messages) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let _entered = span.enter();
            let files = open.job.files.get(step).map_or(&[][..], Vec::as_slice);
            if let Err(status) = send_files(files, &sender) {
                let _ = sender.blocking_send(Err(status));
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(messages))))
    }
}

/// Packs small files together, and cuts large ones.
fn send_files(files: &[Blob], sender: &mpsc::Sender<Result<FileChunks, Status>>) -> Result<(), Status> {
    let send =
        |chunks| sender.blocking_send(Ok(FileChunks { chunks })).map_err(|_| Status::cancelled("the renderer left"));
    let (mut chunks, mut bytes) = (Vec::new(), 0);
    for file in files {
        let mut content = file.read().map_err(|error| match error.cause {
            Cause::Transient => Status::data_loss(error.message),
            _ => Status::failed_precondition(error.message),
        })?;
        loop {
            let data = content.split_to(content.len().min(MESSAGE_BYTES - bytes));
            bytes += data.len();
            chunks.push(FileChunk { id: file.id.to_string(), data });
            if content.is_empty() {
                break;
            }
            send(std::mem::take(&mut chunks))?;
            bytes = 0;
        }
    }
    send(chunks)
}
