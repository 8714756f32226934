//! Commits what Applications' dry sources render to, for those with `spec.sourceHydrator`. It alone holds the
//! credentials that write to repositories, and it has none that read them: the repo-watcher and the renderers give it
//! the manifests.
//!
//! It acts only on what the controller has admitted. Only one may be active at a time.

mod config;
mod dry;
mod group;
mod pass;
mod push;
mod router;
mod secrets;
mod status;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Context as _;
use swell_access::{AppTokens, Clients};
use swell_bus::Bus;
use swell_cluster::Hub;
use swell_hydration::GroupKey;
use swell_proto::paths_client::PathsClient;
use swell_service::{Context, rpc};
use swell_util::WeakMap;
use tokio::sync::{Mutex, watch};

use self::config::Config;

/// What all groups' tasks share.
struct Shared {
    hub: Hub,
    bus: Bus,
    paths: PathsClient<rpc::Channel>,
    config: watch::Receiver<Arc<Config>>,
    app_tokens: AppTokens,
    /// Holds the clones of the pushes under way.
    scratch: PathBuf,
    /// A group that was emptied and filled again has two tasks for a moment.
    passes: WeakMap<GroupKey, Mutex<()>>,
    /// By repository, since all its branches share one ref of notes.
    pushes: WeakMap<String, Mutex<()>>,
}

pub async fn run(repo_watcher: SocketAddr, context: Context, hub: Hub) -> anyhow::Result<()> {
    let ready = context.readiness.register("hydrator");
    let serve = async {
        let mut settings = hub.settings();
        loop {
            // While it is off, the hydrator reads no Secret and watches no Application.
            let scope = config::scope(&*swell_cluster::loaded(&mut settings).await);
            let work = async {
                let Some(other_namespaces) = &scope else {
                    ready.set();
                    return std::future::pending().await;
                };
                let shared = Shared::new(repo_watcher, &context, &hub).await?;
                let questions = context.bus.hydrators_questions().await?;
                ready.set();
                tokio::join!(router::run(&shared, other_namespaces), secrets::serve(&shared, questions));
                anyhow::bail!("the bus has stopped passing questions on")
            };
            let has_changed = async {
                let changed = settings.wait_for(|now| now.as_ref().is_some_and(|now| config::scope(now) != scope));
                changed.await.is_ok()
            };
            tokio::select! {
                failed = work => return failed,
                true = has_changed => {}
            }
        }
    };
    context.shutdown.run_until_cancelled(serve).await.unwrap_or(Ok(()))
}

impl Shared {
    async fn new(repo_watcher: SocketAddr, context: &Context, hub: &Hub) -> anyhow::Result<Arc<Self>> {
        let scratch = context.state_dir.join("hydrator");
        // A process that was killed may have left clones.
        let _ = std::fs::remove_dir_all(&scratch);
        std::fs::create_dir_all(&scratch).with_context(|| format!("cannot use {}", scratch.display()))?;
        let channel = rpc::channel_to_repo_watcher(&context.bus, repo_watcher)?;
        let config = config::follow(hub).await;
        Ok(Arc::new(Self {
            hub: hub.clone(),
            bus: context.bus.clone(),
            paths: PathsClient::new(channel).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
            config,
            app_tokens: AppTokens::new(Clients::new(push::TIMEOUT)),
            scratch,
            passes: WeakMap::default(),
            pushes: WeakMap::default(),
        }))
    }
}
