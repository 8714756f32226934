//! Turns ApplicationSets, profiles and Flux's objects into Applications. It alone creates Applications unasked.

mod answers;
mod applications;
mod ask;
mod compiled;
mod metrics;
mod previews;
mod router;
mod task;
mod world;
mod write;

use std::{net::SocketAddr, sync::Arc};

use swell_bus::{Context, rpc};
use swell_cluster::Hub;
use swell_proto::paths_client::PathsClient;
use tokio::sync::{Semaphore, broadcast, watch};

use self::{applications::Applications, world::World};

/// More do not make an API server faster.
const WRITES_AT_ONCE: usize = 16;

/// What all sets' tasks share.
struct Shared {
    hub: Hub,
    paths: PathsClient<rpc::Channel>,
    world: watch::Receiver<Arc<World>>,
    applications: Applications,
    /// The addresses of each repository that a webhook has named.
    pushes: broadcast::Sender<Arc<Vec<String>>>,
    writing: Semaphore,
}

pub async fn run(repo_watcher: SocketAddr, context: Context, hub: Hub) -> anyhow::Result<()> {
    let ready = context.readiness.register("generator");
    let paths = PathsClient::new(rpc::channel_to_repo_watcher(&context.bus, repo_watcher)?)
        .max_decoding_message_size(rpc::LARGEST_MESSAGE);
    let questions = context.bus.generators_questions().await?;
    let serve = async {
        let compiled = compiled::run(hub.clone(), context.bus.clone(), paths.clone());
        let shared = Shared {
            world: world::follow(&hub).await,
            hub,
            paths,
            applications: Applications::default(),
            pushes: broadcast::Sender::new(64),
            writing: Semaphore::new(WRITES_AT_ONCE),
        };
        let shared = Arc::new(shared);
        tokio::join!(router::run(shared.clone(), &context.bus, ready), previews::serve(shared, questions), compiled);
    };
    context.shutdown.run_until_cancelled(serve).await;
    Ok(())
}
