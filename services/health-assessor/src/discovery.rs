//! Which kinds a cluster serves.
//!
//! Discovery lags behind a new CRD, and omits all CRDs while a server starts, so custom kinds are read
//! from the CRDs themselves wherever those can be watched.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;
use swell_bus::{Address, Outbox, stage};
use swell_cluster::{ApiError, Change};
use swell_manifest::Object;
use swell_proto::ClusterFacts;
use swell_sync::{Catalog, GroupKind, KindInfo};
use swell_util::Backoff;

use crate::cluster::{Cluster, State};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

const REDISCOVERY: Duration = Duration::from_secs(3600);
/// With no watch on CRDs, asking again is the only way to learn of one.
const BLIND_REDISCOVERY: Duration = Duration::from_secs(30);
/// Discovery follows an APIService's change a little later.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
/// A chart installs its CRDs one by one; each change of the facts renders charts again.
const FACTS_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sources {
    discovered: Option<Catalog>,
    defined: Catalog,
    /// What the running listing of CRDs has shown.
    listed: Option<BTreeSet<GroupKind>>,
    crds_answered: bool,
    crds_readable: bool,
    pub version: String,
}

fn api_services() -> GroupKind {
    GroupKind::new("apiregistration.k8s.io", "APIService")
}

impl Cluster {
    /// Keeps the catalog current. `failed` hears why there is none yet.
    pub async fn discover(self: Arc<Self>, failed: impl Fn(ApiError)) {
        self.update(|state| {
            let crds = KindInfo {
                plural: "customresourcedefinitions".into(),
                namespaced: false,
                versions: vec!["v1".into()],
                watchable: true,
            };
            state.sources.crds_answered = !self.entry.cluster_resources;
            self.start_watch(state, &GroupKind::crd(), &crds);
        });
        let mut backoff = Backoff::default();
        loop {
            if let Err(error) = self.read_discovery().await {
                failed(error);
                backoff.wait().await;
                continue;
            }
            backoff.reset();
            let is_blind = {
                let sources = &self.state.lock().sources;
                sources.crds_answered && !sources.crds_readable
            };
            if tokio::time::timeout(if is_blind { BLIND_REDISCOVERY } else { REDISCOVERY }, self.rediscover.notified())
                .await
                .is_ok()
            {
                tokio::time::sleep(DISCOVERY_LAG).await;
            }
        }
    }

    async fn read_discovery(self: &Arc<Self>) -> Result<(), ApiError> {
        let (version, core, groups) = tokio::try_join!(
            self.client.read("/version", "application/json"),
            self.client.read("/api", AGGREGATED),
            self.client.read("/apis", AGGREGATED)
        )?;
        if core.list_at("/items").is_empty() {
            return Err(ApiError {
                code: 406,
                message: "the cluster has no aggregated discovery: Swell needs Kubernetes 1.27 or later".into(),
            });
        }
        self.update(|state| {
            let previous = state.sources.discovered.take().unwrap_or_default();
            state.sources.discovered =
                Some(parse(core.list_at("/items").iter().chain(groups.list_at("/items")), &previous));
            state.sources.version = version
                .str_at("/gitVersion")
                .trim_start_matches('v')
                .split(['-', '+'])
                .next()
                .unwrap_or_default()
                .into();
            self.rebuild_catalog(state);
        });
        Ok(())
    }

    /// Sees every change of every watch, for those of CRDs and APIServices.
    pub fn learn_kinds(self: &Arc<Self>, state: &mut State, kind: &GroupKind, change: &Change) {
        if let Change::Put(service) | Change::Deleted(service) = change
            && *kind == api_services()
            && service["spec"]["service"].is_object()
        {
            self.rediscover.notify_one();
        }
        if *kind != GroupKind::crd() {
            return;
        }
        let sources = &mut state.sources;
        match change {
            Change::Listing => sources.listed = Some(BTreeSet::new()),
            Change::Put(crd) => {
                let (kind, info) = KindInfo::from_crd(crd);
                let is_established =
                    |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
                if crd.list_at("/status/conditions").iter().any(is_established) && !info.versions.is_empty() {
                    sources.listed.as_mut().map(|listed| listed.insert(kind.clone()));
                    sources.defined.insert(kind, info);
                }
            }
            Change::Deleted(crd) => {
                let (kind, _) = KindInfo::from_crd(crd);
                sources.discovered.as_mut().map(|discovered| discovered.remove(&kind));
                sources.defined.remove(&kind);
            }
            Change::Listed => {
                let listed = sources.listed.take().unwrap_or_default();
                sources.defined.retain(|kind, _| listed.contains(kind));
                // Only a restart, and perhaps an upgrade, makes a second listing necessary.
                if sources.crds_answered {
                    self.rediscover.notify_one();
                }
                (sources.crds_answered, sources.crds_readable) = (true, true);
            }
            Change::Failed(error) if error.code == 403 && (sources.crds_readable || !sources.crds_answered) => {
                (sources.crds_answered, sources.crds_readable, sources.listed) = (true, false, None);
                self.rediscover.notify_one();
            }
            Change::Failed(_) => sources.listed = None,
        }
        if sources.listed.is_none() {
            self.rebuild_catalog(state);
        }
    }

    fn rebuild_catalog(self: &Arc<Self>, state: &mut State) {
        let Some(mut catalog) = state.sources.discovered.clone().filter(|_| state.sources.crds_answered) else {
            return;
        };
        catalog.extend(state.sources.defined.clone());
        if catalog == state.index.catalog {
            return;
        }
        let previous = std::mem::replace(&mut state.index.catalog, catalog.clone());
        let in_use = state.index.kinds_in_use();
        self.stop_watches(state, |_| true);
        for kind in in_use.iter().chain([&api_services()]) {
            self.ensure_watched(state, kind);
            if previous.get(kind) != catalog.get(kind) {
                state.index.announce(kind);
            }
        }
        self.catalog.send_replace(Some(Arc::new(catalog)));
        self.settled.notify_waiters();
    }

    pub fn stop_unused_watches(&self, state: &mut State, also_needed: &BTreeSet<GroupKind>) {
        let in_use = state.index.kinds_in_use();
        self.stop_watches(state, |kind| in_use.contains(kind) || also_needed.contains(kind) || *kind == api_services());
    }

    /// Tells the hub what a chart can see of this cluster.
    pub async fn publish_facts(self: Arc<Self>, outbox: Outbox) {
        let mut catalogs = self.catalog.subscribe();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            if let Some(catalog) = catalog {
                let facts = ClusterFacts {
                    kube_version: self.state.lock().sources.version.clone(),
                    api_versions: api_versions(&catalog),
                };
                outbox.put(stage::FACTS, &Address::of_cluster(&self.entry.id), &facts);
                tokio::time::sleep(FACTS_PAUSE).await;
            }
            // The version can change with no change of kinds.
            let _ = tokio::time::timeout(BLIND_REDISCOVERY, catalogs.changed()).await;
        }
    }
}

fn api_versions(catalog: &Catalog) -> Vec<String> {
    let mut all = BTreeSet::new();
    for (GroupKind { group, kind }, info) in catalog {
        for version in &info.versions {
            let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
            all.extend([format!("{api_version}/{kind}"), api_version]);
        }
    }
    all.into_iter().collect()
}

/// A group whose server does not answer keeps the kinds that it had: unknown is not empty.
fn parse<'a>(groups: impl Iterator<Item = &'a Value>, previous: &Catalog) -> Catalog {
    let mut catalog = Catalog::new();
    for group in groups {
        for version in group.list_at("/versions") {
            for resource in version
                .list_at("/resources")
                .iter()
                .filter(|resource| !resource.str_at("/responseKind/kind").is_empty())
            {
                let info = catalog
                    .entry(GroupKind::new(group.name(), resource.str_at("/responseKind/kind")))
                    .or_insert_with(|| KindInfo {
                        plural: resource.str_at("/resource").into(),
                        namespaced: resource["scope"] == "Namespaced",
                        versions: Vec::new(),
                        watchable: ["list", "watch"]
                            .iter()
                            .all(|verb| resource.list_at("/verbs").contains(&(*verb).into())),
                    });
                info.versions.push(version.str_at("/version").into());
            }
        }
        if group.list_at("/versions").iter().any(|version| version["freshness"] == "Stale") {
            catalog.extend(
                previous
                    .iter()
                    .filter(|(kind, _)| kind.group == group.name())
                    .map(|(kind, info)| (kind.clone(), info.clone())),
            );
        }
    }
    catalog
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_that_does_not_answer_keeps_its_kinds() {
        let widgets = json!({"resource": "widgets", "scope": "Namespaced", "responseKind": {"kind": "Widget"}, "verbs": ["list", "watch"]});
        let group = |version: Value| json!({"metadata": {"name": "example.com"}, "versions": [version]});
        let first = parse([group(json!({"version": "v1", "resources": [widgets]}))].iter(), &Catalog::new());
        assert_eq!(api_versions(&first), ["example.com/v1", "example.com/v1/Widget"]);

        assert_eq!(parse([group(json!({"version": "v1", "freshness": "Stale"}))].iter(), &first), first);
        assert!(parse([group(json!({"version": "v1"}))].iter(), &first).is_empty());
    }
}
