//! The repo-watcher's way of fetching, for a command that has no hub and no bus.

use std::{io, path::Path, sync::Arc, time::Duration};

use futures::future::select_all;
use swell_cluster::Data;
use swell_render::{Application, Cause, Origins, Plan};
use swell_telemetry::TraceParent;
use tokio::{sync::watch, time::Instant};

use crate::{
    access::Credentials,
    config::Config,
    remote::{ClusterFacts, Lookup, ProbeContext, Remotes},
};

const TIMEOUT: Duration = Duration::from_secs(300);

/// Has no credentials. Needs a Tokio runtime with several threads.
pub struct Fetcher {
    config: Arc<Config>,
    remotes: Arc<Remotes>,
    started: Instant,
}

impl Fetcher {
    /// `settings` is the data of argocd-cm, for its mirrors.
    pub fn new(folder: &Path, settings: &Data) -> io::Result<Self> {
        let config = Arc::new(Config::new(settings, Credentials::default()));
        let remotes = Arc::new(Remotes::new(folder, TIMEOUT, watch::channel(config.clone()).1)?);
        Ok(Self { config, remotes, started: Instant::now() })
    }

    /// Plans again and again, until nothing that the plan needs is still on its way.
    pub async fn settle(&self, application: &Application, plan: impl Fn(&dyn Origins) -> Plan) -> Plan {
        loop {
            let probe_context = ProbeContext::new(self.started, None, TraceParent::default());
            let lookup = Lookup {
                remotes: &self.remotes,
                inputs: None,
                config: &self.config,
                application,
                allowed_repositories: &["*".to_owned()],
                facts: &ClusterFacts::default(),
                probe_context: &probe_context,
            };
            let plan = tokio::task::block_in_place(|| plan(&lookup));
            let mut followed = probe_context.followed.into_inner();
            if followed.is_empty() || !plan.outcome.as_ref().is_err_and(|error| error.cause == Cause::Waiting) {
                return plan;
            }
            let _ = select_all(followed.iter_mut().map(|signal| Box::pin(signal.changed()))).await;
        }
    }
}
