//! Asks a cluster which kinds it serves, and tells the hub.

use std::{sync::Arc, time::Duration};

use swell_bus::{Address, Outbox, stage};
use swell_cluster::ApiError;
use swell_manifest::Object;
use swell_proto::ClusterFacts;
use swell_sync::{GroupKind, KindInfo};
use swell_util::Backoff;
use tokio::time::{sleep, timeout};

use crate::{
    cluster::Cluster,
    kinds::{CrdAccess, api_versions},
};

const REDISCOVERY: Duration = Duration::from_secs(3600);
/// With no watch on CRDs, asking again is the only way to learn of one.
const BLIND_REDISCOVERY: Duration = Duration::from_secs(30);
/// Discovery follows an APIService's change a little later.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
/// A chart installs its CRDs one by one; each change of the facts renders charts again.
const FACTS_PAUSE: Duration = Duration::from_secs(1);

/// Keeps the catalog current. `failed` hears why there is none yet.
pub async fn follow(cluster: &Arc<Cluster>, failed: impl Fn(ApiError)) {
    cluster.update(|state| {
        let crds = KindInfo {
            plural: "customresourcedefinitions".into(),
            namespaced: false,
            versions: vec!["v1".into()],
            watchable: true,
        };
        if !cluster.entry.cluster_resources {
            state.kinds.crds = CrdAccess::Forbidden;
        }
        cluster.start_watch(state, &GroupKind::crd(), &crds);
    });
    let mut backoff = Backoff::default();
    loop {
        if let Err(error) = discover(cluster).await {
            if cluster.catalog.borrow().is_none() {
                failed(error);
            }
            backoff.wait().await;
            continue;
        }
        backoff.reset();
        let is_blind = cluster.state.lock().kinds.crds == CrdAccess::Forbidden;
        if timeout(if is_blind { BLIND_REDISCOVERY } else { REDISCOVERY }, cluster.rediscover.notified()).await.is_ok()
        {
            sleep(DISCOVERY_LAG).await;
        }
    }
}

async fn discover(cluster: &Arc<Cluster>) -> Result<(), ApiError> {
    let (version, discovery) =
        tokio::try_join!(cluster.client.read("/version", "application/json"), cluster.client.discover_all())?;
    let too_old = "the cluster has no aggregated discovery: Swell needs Kubernetes 1.27 or later";
    let discovery = discovery.ok_or_else(|| ApiError::local(406, too_old))?;
    cluster.update(|state| {
        state.kinds.set_discovered(discovery, version.str_at("/gitVersion"));
        cluster.rebuild_catalog(state);
    });
    Ok(())
}

/// Tells the hub what a chart can see of this cluster.
pub async fn publish_facts(cluster: &Cluster, outbox: &Outbox) {
    let mut catalogs = cluster.catalog.subscribe();
    loop {
        let catalog = catalogs.borrow_and_update().clone();
        if let Some(catalog) = catalog {
            let kube_version = cluster.state.lock().kinds.version.clone();
            let facts = ClusterFacts { kube_version, api_versions: api_versions(&catalog) };
            outbox.put(stage::FACTS, &Address::of_cluster(&cluster.entry.id), &facts);
            sleep(FACTS_PAUSE).await;
        }
        // The version can change with no change of kinds.
        let _ = timeout(BLIND_REDISCOVERY, catalogs.changed()).await;
    }
}
