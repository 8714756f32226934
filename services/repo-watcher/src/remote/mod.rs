//! Everything that lies on other servers, as planning sees it.

mod buckets;
mod inputs;
mod lookup;
pub mod packages;
mod probe;
mod signatures;

use std::{io, path::Path, sync::Arc, time::Duration};

pub use inputs::InputSecrets;
pub use lookup::{ClusterFacts, Lookup};
pub use probe::ProbeContext;
use swell_pool::Limiter;
use swell_proto::Pushed;
use swell_telemetry::TraceParent;
use tokio::sync::watch;

use self::{buckets::Buckets, packages::Packages, probe::Probes};
use crate::{
    access::{AppTokens, Clients, Remote, url},
    config::Config,
    git::{Clones, Commit, Refs},
    signatures::{Check, Findings},
};

const CALLS_AT_ONCE: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// Polls and fetches Git repositories, charts, artifacts and buckets, once for all Applications.
pub struct Remotes {
    pub clones: Clones,
    pub clients: Clients,
    /// With a ref's name, only that ref; without, HEAD and all branches and tags.
    refs: Probes<(Remote, Option<String>), Arc<Refs>>,
    commits: Probes<(Remote, String), Arc<Commit>>,
    signatures: Probes<Check, Arc<Findings>>,
    pub packages: Packages,
    buckets: Buckets,
}

impl Remotes {
    pub fn new(folder: &Path, timeout: Duration, config: watch::Receiver<Arc<Config>>) -> io::Result<Self> {
        let limiter = Limiter::new(CALLS_AT_ONCE, CALL_TIMEOUT);
        let clients = Clients::new(timeout);
        Ok(Self {
            clones: Clones::new(folder.join("git"), timeout, AppTokens::new(clients.clone()))?,
            buckets: Buckets::new(clients.clone(), &config, &limiter),
            packages: Packages::new(folder.join("packages"), clients.clone(), &config, &limiter)?,
            clients,
            refs: Probes::new("list refs", &config, &limiter),
            commits: Probes::new("fetch", &config, &limiter),
            signatures: Probes::new("check signatures", &config, &limiter),
        })
    }

    /// Leaves no `git` behind.
    pub async fn stop(&self) {
        self.refs.stop().await;
        self.commits.stop().await;
        self.signatures.stop().await;
    }

    /// Looks at the repositories that a webhook names.
    pub fn pushed(&self, pushed: &Pushed, trace: &TraceParent) {
        let urls: Vec<_> = pushed.repository_urls.iter().map(|url| url::loosely(url)).collect();
        let is_named =
            |remote: &Remote| [&remote.named, &remote.url].iter().any(|known| urls.contains(&url::loosely(known)));
        let followed = self.refs.recheck(|(remote, _)| is_named(remote), trace);
        tracing::debug!(repository = urls.first(), refs = ?pushed.refs, followed, "told of a push");
    }

    /// The repositories with a push that has not been looked at yet, as [`url::loosely`] writes them.
    pub fn with_unread_push(&self) -> Vec<String> {
        self.refs.rechecking().iter().map(|(remote, _)| url::loosely(&remote.named)).collect()
    }
}
