//! Starts and ends each cluster's cache.
//!
//! A planner uses a cache during a session, which ends when it loses the cluster's Lease or restarts. The cache outlives
//! the session for a while: an API server that was too slow to renew a Lease must not be asked to list everything again.

use std::{
    collections::{BTreeMap, HashMap},
    future::pending,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use swell_bus::{Address, Bus, Outbox, stage};
use swell_cluster::{ApiError, Connections, Hub};
use swell_health::ScriptFolder;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{cluster::Cluster, discovery, lease::LeaseWatch};

/// How long a cache is kept without a session.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const METRICS_INTERVAL: Duration = Duration::from_secs(5);

/// A session is one planner's use of a cluster's cache.
#[derive(Clone)]
pub struct Session {
    pub cluster: Arc<Cluster>,
    /// It is cancelled by the planner's leaving, by the next session, and by the end of the cache.
    pub ended: CancellationToken,
}

struct Cache {
    cluster: Arc<Cluster>,
    settings: BTreeMap<String, String>,
    lease: LeaseWatch,
    /// The token of the latest session.
    session: watch::Sender<CancellationToken>,
}

/// This registry holds the cache of each cluster, by the cluster's id.
#[derive(Clone)]
pub struct Caches {
    hub: Hub,
    hub_id: Option<String>,
    connections: Connections,
    outbox: Outbox,
    folder: ScriptFolder,
    all: Arc<Mutex<HashMap<String, Arc<Cache>>>>,
}

impl Caches {
    pub fn new(hub: Hub, bus: &Bus, folder: ScriptFolder) -> Self {
        let (spoke, outbox) = (bus.spoke(), bus.outbox());
        let connections = Connections::of_shard(hub.clone(), spoke.map(|spoke| spoke.cluster.as_str()));
        Self { hub, hub_id: spoke.map(|spoke| spoke.hub.clone()), connections, outbox, folder, all: Arc::default() }
    }

    /// Returns the cluster's session, if it has one and its kinds are known.
    pub fn session(&self, id: &str) -> Option<Session> {
        let session = self.all.lock().get(id)?.latest_session();
        let is_open = !session.ended.is_cancelled() && session.cluster.catalog.borrow().is_some();
        is_open.then_some(session)
    }

    /// Starts a session in place of any other. `failed` hears why a new cache cannot learn the cluster's kinds.
    pub async fn open(
        &self,
        id: &str,
        settings: BTreeMap<String, String>,
        failed: impl Fn(ApiError) + Send + Sync + 'static,
    ) -> anyhow::Result<Session> {
        let kept = self.all.lock().get(id).cloned();
        if let Some(cache) = kept
            && cache.is_reusable(&settings).await
        {
            tracing::info!(cluster = id, "going on with the cluster's cache");
            cache.session.send_replace(cache.cluster.closed.child_token()).cancel();
            // The planner asks about each Application again, but does not say which have gone meanwhile.
            cache.cluster.update(|state| state.index.forget_all());
            return Ok(cache.latest_session());
        }
        let (entry, client) = self.connections.clone().connect(id).await?;
        let lease = LeaseWatch::start(self.hub.clone(), self.hub_id.clone(), &entry, client.clone());
        let cluster = Arc::new(Cluster::new(entry, client, &settings, self.folder.clone()));
        let session = watch::Sender::new(cluster.closed.child_token());
        let cache = Arc::new(Cache { cluster, settings, lease, session });
        if let Some(previous) = self.all.lock().insert(id.to_owned(), cache.clone()) {
            previous.cluster.closed.cancel();
        }
        tokio::spawn(self.clone().run(cache.clone(), failed));
        Ok(cache.latest_session())
    }

    /// Keeps a cache until it is idle, replaced, or its cluster's credentials change.
    async fn run(mut self, cache: Arc<Cache>, failed: impl Fn(ApiError)) {
        let cluster = &cache.cluster;
        let close_if_outdated = async {
            self.connections.outdated(&cluster.entry).await;
            cluster.closed.cancel();
            pending().await
        };
        tokio::select! {
            () = discovery::follow(cluster, failed) => {}
            () = cluster.clone().sweep_forever() => {}
            () = cluster.clone().search_forever() => {}
            () = close_if_outdated => {}
            () = cache.serve_sessions(&self.outbox) => {}
        }
        cluster.closed.cancel();
        let mut all = self.all.lock();
        if all.get(&cluster.entry.id).is_some_and(|current| Arc::ptr_eq(current, &cache)) {
            all.remove(&cluster.entry.id);
        }
    }
}

impl Cache {
    fn latest_session(&self) -> Session {
        Session { cluster: self.cluster.clone(), ended: self.session.borrow().clone() }
    }

    async fn is_reusable(&self, settings: &BTreeMap<String, String>) -> bool {
        let has_catalog = self.cluster.catalog.borrow().is_some();
        has_catalog
            && self.settings == *settings
            && self.lease.clone().has_caught_up(&self.cluster.client).await
            && !self.cluster.closed.is_cancelled()
    }

    /// Publishes the cluster's facts and metrics during each session; at other times another shard may be doing that.
    /// Returns when no further session is expected.
    async fn serve_sessions(&self, outbox: &Outbox) {
        let mut sessions = self.session.subscribe();
        loop {
            let session = sessions.borrow_and_update().clone();
            tokio::select! {
                () = discovery::publish_facts(&self.cluster, outbox) => {}
                () = self.expose_metrics() => {}
                () = session.cancelled() => {}
            }
            outbox.forget(stage::FACTS, &Address::of_cluster(&self.cluster.entry.id));
            tokio::select! {
                biased;
                () = self.cluster.closed.cancelled() => return,
                _ = sessions.changed() => {}
                () = self.lease.clone().ended() => return,
                () = sleep(IDLE_TIMEOUT) => return,
            }
        }
    }

    async fn expose_metrics(&self) {
        let _ = self.cluster.catalog.subscribe().wait_for(Option::is_some).await;
        let mut _rows;
        loop {
            _rows = self.cluster.metrics();
            sleep(METRICS_INTERVAL).await;
        }
    }
}
