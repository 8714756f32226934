//! Renders manifests from a shared work queue. It holds no credentials for repositories or clusters, and no state but
//! a cache.

mod cache;
mod kept;
mod sidecars;
mod worker;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::Context as _;
use swell_bus::{
    Stage,
    queue::{self, Queue},
};
use swell_pool::{Limiter, NO_PROJECT};
use swell_proto::RenderRequest;
use swell_render::Runner;
use swell_service::Context;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use self::{cache::Cache, sidecars::Sidecars, worker::Worker};

/// Reading plain files is mostly waiting for replies.
const QUICK_AT_ONCE: usize = 8;
/// Longer than an ordinary chart takes, so that only the unusual ones stop counting as a worker.
const SLOW_AFTER: Duration = Duration::from_secs(3);
/// How long renders under way may go on once the renderer is told to stop.
const DRAIN: Duration = Duration::from_secs(5);

/// These are the renderer's flags.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "renderer")]
pub struct Options {
    /// How many tools run at once. One that takes over 3 s stops counting [default: the CPUs]
    #[arg(long, env = "SWELL_RENDER_WORKERS", value_name = "COUNT")]
    pub render_workers: Option<NonZeroUsize>,

    /// How many plugin sidecars must have their sockets in ARGOCD_PLUGINSOCKFILEPATH before anything is rendered
    #[arg(long, env = "SWELL_PLUGIN_SIDECARS", default_value_t = 0, value_name = "COUNT")]
    pub plugin_sidecars: usize,

    #[command(flatten)]
    pub tools: swell_render::Options,
}

pub async fn run(options: Options, context: Context) -> anyhow::Result<()> {
    let ready = context.readiness.register("renderer");
    let folder = context.state_dir.join("renderer");
    let scratch = folder.join("scratch");
    clear_stale(&scratch).with_context(|| format!("cannot use {}", scratch.display()))?;
    let cache = Cache::open(&folder.join("cache"), context.bus.key("renders")).await;
    let sidecars = Arc::new(Sidecars::new(&context.bus)?);
    let worker = Worker::new(context.bus.clone(), Runner::new(options.tools, scratch), cache.clone(), sidecars.clone());

    let workers = options.render_workers.or(std::thread::available_parallelism().ok()).map_or(2, usize::from);
    let renders = TaskTracker::new();
    let serve = async {
        context.bus.wait_until_ready().await;
        sidecars.wait_for(options.plugin_sidecars).await;
        ready.set();
        let worker = Arc::new(worker);
        tokio::join!(
            serve_lane(&context, queue::QUICK, QUICK_AT_ONCE, &worker, &renders),
            serve_lane(&context, queue::SLOW, workers, &worker, &renders),
            cache.expire_forever(),
            sidecars.announce_forever(),
        )
    };
    context.shutdown.run_until_cancelled(serve).await;
    // One that does not finish in time stops its tool and removes its scratch folder.
    renders.close();
    renders.wait().await;
    // Acknowledgements that are still in the buffer.
    let _ = tokio::time::timeout(Duration::from_secs(1), context.bus.client().flush()).await;
    cache.flush().await;
    Ok(())
}

async fn serve_lane(
    context: &Context,
    lane: Stage<RenderRequest>,
    at_once: usize,
    worker: &Arc<Worker>,
    renders: &TaskTracker,
) {
    // Projects have taken their turns already, on their way into the queue.
    let limiter = Limiter::new(at_once, SLOW_AFTER);
    let mut queue = Queue::new(&context.bus, lane);
    loop {
        let permit = limiter.acquire(NO_PROJECT).await;
        let taken = queue.take().await;
        let span =
            taken.trace.adopt(tracing::info_span!("render", service = "renderer", application = tracing::field::Empty));
        let worker = worker.clone();
        let shutdown = context.shutdown.clone();
        let work = async move {
            let answer = async {
                tokio::select! {
                    answered = worker.answer(&taken.cluster, &taken.request) => answered,
                    () = async { shutdown.cancelled().await; tokio::time::sleep(DRAIN).await } => {
                        anyhow::bail!("this renderer is stopping, so another gets it")
                    }
                }
            };
            permit.run(taken.settle(answer)).await
        };
        renders.spawn(work.instrument(span));
    }
}

/// Removes what a killed renderer left. Another renderer may be using the same folder now.
fn clear_stale(scratch: &std::path::Path) -> std::io::Result<()> {
    const STALE: Duration = Duration::from_secs(3600);
    std::fs::create_dir_all(scratch)?;
    for entry in std::fs::read_dir(scratch)?.flatten() {
        if entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE))
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
