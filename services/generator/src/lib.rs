//! Turns ApplicationSets, profiles and Flux's objects into Applications. It alone creates Applications unasked.

mod answers;
mod applications;
mod ask;
mod compiled;
mod events;
mod metrics;
mod previews;
mod progress;
mod router;
mod task;
mod world;
mod write;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use swell_cluster::{Hub, Resource};
use swell_manifest::Object;
use swell_proto::paths_client::PathsClient;
use swell_service::{Context, rpc};
use swell_sets::Preview;
use tokio::{
    sync::{Semaphore, broadcast, watch},
    time::timeout,
};

use self::{applications::Applications, world::World};

/// More do not make an API server faster.
const WRITES_AT_ONCE: usize = 16;

/// What all sets' tasks share.
struct Shared {
    hub: Hub,
    paths: PathsClient<rpc::Channel>,
    world: watch::Receiver<Arc<World>>,
    applications: Applications,
    progress: progress::Progress,
    events: events::Recorder,
    /// The addresses of each repository that a webhook has named.
    pushes: broadcast::Sender<Arc<Vec<String>>>,
    writing: Semaphore,
}

impl Shared {
    async fn new(hub: Hub, paths: PathsClient<rpc::Channel>) -> Arc<Self> {
        Arc::new(Self {
            world: world::follow(&hub).await,
            events: events::Recorder::start(hub.client.clone()),
            hub,
            paths,
            applications: Applications::default(),
            progress: Default::default(),
            pushes: broadcast::Sender::new(64),
            writing: Semaphore::new(WRITES_AT_ONCE),
        })
    }
}

fn paths(repo_watcher: SocketAddr, context: &Context) -> anyhow::Result<PathsClient<rpc::Channel>> {
    let channel = rpc::channel_to_repo_watcher(&context.bus, repo_watcher)?;
    Ok(PathsClient::new(channel).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES))
}

pub async fn run(repo_watcher: SocketAddr, context: Context, hub: Hub) -> anyhow::Result<()> {
    let ready = context.readiness.register("generator");
    let paths = paths(repo_watcher, &context)?;
    let questions = context.bus.generators_questions().await?;
    let serve = async {
        let compiled = compiled::run(hub.clone(), context.bus.clone(), paths.clone());
        let shared = Shared::new(hub.with_own_watches(), paths).await;
        tokio::join!(router::run(shared.clone(), &context.bus, ready), previews::serve(shared, questions), compiled);
    };
    context.shutdown.run_until_cancelled(serve).await;
    Ok(())
}

/// A preview lists what one set would change.
pub struct SetPreview {
    /// `NAME`, or outside the hub's namespace `NAMESPACE/NAME`.
    pub name: String,
    pub changes: Result<Vec<Preview>, PreviewError>,
}

/// This error says why a set cannot be previewed.
#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error("{}", .0.message())]
    Failed(tonic::Status),
    #[error("its generators did not answer in time")]
    TimedOut,
}

/// `None` if the hub does not serve the kind.
async fn list_sets(hub: &Hub, namespace: &str) -> anyhow::Result<Option<Vec<serde_json::Value>>> {
    match hub.client.list(&Resource::application_sets(), namespace, "").await {
        Err(error) if error.is_not_found() => Ok(None),
        sets => sets.map(Some).context("cannot list the ApplicationSets"),
    }
}

/// What each set would do to the Applications as they are now. The time limit is for each set.
pub async fn preview_all(
    repo_watcher: SocketAddr,
    context: &Context,
    hub: Hub,
    time_limit: Duration,
) -> anyhow::Result<Vec<SetPreview>> {
    let Some(mut sets) = list_sets(&hub, &hub.namespace).await? else { return Ok(Vec::new()) };
    let shared = timeout(time_limit, Shared::new(hub.clone(), paths(repo_watcher, context)?)).await;
    let shared = &shared.context("cannot read the settings, projects and cluster Secrets")?;
    let world = shared.world.borrow().clone();
    if world.scope().is_empty() {
        sets = list_sets(&hub, "").await?.unwrap_or_default();
        sets.retain(|set| world.serves(set.namespace()));
    }
    for application in hub.client.list(&Resource::applications(), world.scope(), "").await? {
        shared.applications.put(&application);
    }
    shared.applications.set_current(true);
    let preview = async |set: serde_json::Value| {
        let name = if set.namespace() == hub.namespace {
            set.name().to_owned()
        } else {
            format!("{}/{}", set.namespace(), set.name())
        };
        let changes = match timeout(time_limit, previews::preview(shared, set, None)).await {
            Ok(changes) => changes.map_err(PreviewError::Failed),
            Err(_) => Err(PreviewError::TimedOut),
        };
        SetPreview { name, changes }
    };
    Ok(futures::future::join_all(sets.into_iter().map(preview)).await)
}
