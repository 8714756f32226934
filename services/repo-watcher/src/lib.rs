//! Resolves every source and remote input, asks for the renders whose inputs changed, and serves
//! their files. It alone holds the credentials that read repositories.

mod answers;
mod application;
mod collector;
mod config;
mod expiry;
mod fetcher;
mod git;
mod hints;
mod jobs;
mod paths;
mod previews;
mod remote;
mod repositories;
mod request;
mod router;
mod shared_renders;
mod sidecars;
mod signatures;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use swell_access as access;
use swell_bus::{Bus, Outbox};
use swell_cluster::{Hub, StaleWatches};
use swell_pool::Limiter;
use swell_proto::{paths_server::PathsServer, renders_server::RendersServer, sidecars_server::SidecarsServer};
use swell_render::Planner;
use swell_service::{Context, rpc};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
};
use tonic::service::Routes;

pub use self::fetcher::Fetcher;
use self::{
    config::Config,
    hints::Hints,
    jobs::Jobs,
    remote::{InputSecrets, Remotes},
    repositories::Connections,
};

const PLANS_AT_ONCE: usize = 4;
/// Planning reads local files, but for Git LFS objects.
const PLANNING_TIMEOUT: Duration = Duration::from_secs(1);
const PUBLISHES_AT_ONCE: usize = 32;

/// Holds the repo-watcher's flags.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "repo-watcher")]
pub struct RepoWatcherOptions {
    /// Where renderers and the generator reach this repo-watcher [default: the address it listens on, or the host's name]
    #[arg(long, env = "SWELL_REPO_WATCHER_ADVERTISE", value_name = "HOST:PORT")]
    pub repo_watcher_advertise: Option<String>,

    /// How long one fetch or download may take. Listing refs or versions may take 30 s at most
    #[arg(long, env = "SWELL_FETCH_TIMEOUT", default_value_t = 300, value_name = "SECONDS")]
    pub fetch_timeout: u64,

    /// How long rendered manifests stay on the bus once no Application uses them
    #[arg(long, env = "SWELL_BUNDLE_RETENTION", default_value_t = 900, value_name = "SECONDS")]
    pub bundle_retention: u64,
}

/// What all Applications' tasks share.
struct Shared {
    bus: Bus,
    /// For tombstones. A `Desired` is published by compare-and-swap.
    outbox: Outbox,
    config: watch::Receiver<Arc<Config>>,
    stale: watch::Receiver<StaleWatches>,
    remotes: Arc<Remotes>,
    inputs: InputSecrets,
    planner: Planner,
    planning: Limiter,
    publishing: Semaphore,
    /// Has a receiver for each plan under way and each render not yet answered.
    urgent_work: watch::Sender<()>,
    hints: Hints,
    jobs: Jobs,
    connections: Connections,
}

pub async fn run(options: RepoWatcherOptions, listener: TcpListener, context: Context, hub: Hub) -> anyhow::Result<()> {
    let ready = context.readiness.register("repo-watcher");
    let address = match (options.repo_watcher_advertise, listener.local_addr()?) {
        (Some(address), _) => address,
        (None, bound) if bound.ip().is_unspecified() => {
            format!("{}:{}", nix::unistd::gethostname()?.display(), bound.port())
        }
        (None, bound) => bound.to_string(),
    };
    let jobs = Jobs::new(context.bus.clone(), address.clone());
    let paths = paths::PathService::default();
    let sidecars = sidecars::SidecarService::new(paths.0.clone());
    let routes = Routes::new(RendersServer::new(jobs.clone()))
        .add_service(PathsServer::new(paths.clone()))
        .add_service(SidecarsServer::new(sidecars.clone()));

    let watch = async {
        let hub = hub.with_own_watches();
        let config = config::follow(&hub, sidecars.subscribe()).await;
        let folder = context.state_dir.join("repo-watcher");
        let remotes = Remotes::new(&folder, Duration::from_secs(options.fetch_timeout), config.clone());
        let shared = Arc::new(Shared {
            bus: context.bus.clone(),
            outbox: context.bus.outbox(),
            inputs: InputSecrets::new(hub.clone(), &config),
            config,
            stale: hub.stale.subscribe(),
            remotes: Arc::new(remotes.with_context(|| format!("cannot use {}", folder.display()))?),
            planner: Planner::default(),
            planning: Limiter::new(PLANS_AT_ONCE, PLANNING_TIMEOUT),
            publishing: Semaphore::new(PUBLISHES_AT_ONCE),
            urgent_work: watch::Sender::new(()),
            hints: Hints::default(),
            jobs,
            connections: Connections::default(),
        });
        paths.0.get_or_init(|| shared.clone());
        let questions = context.bus.freshness_questions().await?;
        let previews = context.bus.preview_questions().await?;
        router::run(shared, Duration::from_secs(options.bundle_retention), questions, previews, ready).await;
        anyhow::Ok(())
    };
    let ended = tokio::select! {
        served = rpc::serve(listener, routes, &context) => served,
        watched = watch => watched,
        Err(error) = rpc::announce_repo_watcher(&context.bus, &address) => Err(error),
    };
    if let Some(shared) = paths.0.get() {
        shared.remotes.stop().await;
    }
    ended
}
