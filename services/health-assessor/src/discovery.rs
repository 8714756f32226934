//! Which kinds a cluster serves.
//!
//! Discovery lags behind a new CRD, and omits all CRDs while a server starts, so custom kinds are read
//! from the CRDs themselves wherever those can be watched.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;
use swell_bus::{Address, Outbox, stage};
use swell_cluster::{ApiError, ApiResource, Change, Discovery};
use swell_manifest::Object;
use swell_proto::ClusterFacts;
use swell_sync::{Catalog, GroupKind, KindInfo};
use swell_util::Backoff;

use crate::cluster::{Cluster, State};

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
        let (version, discovery) =
            tokio::try_join!(self.client.read("/version", "application/json"), self.client.discover_all())?;
        let Some(discovery) = discovery else {
            return Err(ApiError::local(
                406,
                "the cluster has no aggregated discovery: Swell needs Kubernetes 1.27 or later",
            ));
        };
        self.update(|state| {
            let previous = state.sources.discovered.take().unwrap_or_default();
            state.sources.discovered = Some(catalog_of(discovery, previous));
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
    pub fn learn_kinds(self: &Arc<Self>, state: &mut State, kind: &GroupKind, change: &Change, is_listed: bool) {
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
            Change::Put(crd) => {
                let (kind, info) = KindInfo::from_crd(crd);
                let is_established =
                    |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
                if crd.list_at("/status/conditions").iter().any(is_established) && !info.versions.is_empty() {
                    sources.defined.insert(kind, info);
                } else {
                    remove_defined_by(crd, &mut sources.defined);
                }
            }
            Change::Deleted(crd) => {
                sources
                    .discovered
                    .iter_mut()
                    .chain([&mut sources.defined])
                    .for_each(|kinds| remove_defined_by(crd, kinds));
            }
            Change::Listed => {
                // Only a restart, and perhaps an upgrade, makes a second listing necessary.
                if sources.crds_answered {
                    self.rediscover.notify_one();
                }
                sources.crds_answered = true;
                sources.crds_readable = true;
            }
            Change::Failed(error) if error.is_forbidden() && (sources.crds_readable || !sources.crds_answered) => {
                sources.crds_answered = true;
                sources.crds_readable = false;
                self.rediscover.notify_one();
            }
            Change::Listing | Change::Failed(_) => {}
        }
        if is_listed || matches!(change, Change::Failed(_)) {
            self.rebuild_catalog(state);
        }
    }

    fn rebuild_catalog(self: &Arc<Self>, state: &mut State) {
        if !state.sources.crds_answered {
            return;
        }
        let Some(mut catalog) = state.sources.discovered.clone() else { return };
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

/// Goes by the CRD's name, which is `<plural>.<group>`, since a deletion may come without the spec.
fn remove_defined_by(crd: &Value, catalog: &mut Catalog) {
    catalog.retain(|kind, info| crd.name().split_once('.') != Some((&info.plural, &kind.group)));
}

/// A group whose server does not answer keeps the kinds that it had: unknown is not empty.
fn catalog_of(discovery: Discovery, previous: Catalog) -> Catalog {
    let mut catalog = Catalog::new();
    for ApiResource { resource, namespaced, watchable } in discovery.resources {
        let first = KindInfo { plural: resource.plural, namespaced, versions: Vec::new(), watchable };
        let kind = GroupKind { group: resource.group, kind: resource.kind };
        catalog.entry(kind).or_insert(first).versions.push(resource.version);
    }
    catalog.extend(previous.into_iter().filter(|(kind, _)| discovery.stale_groups.contains(&kind.group)));
    catalog
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use swell_cluster::Resource;

    use super::*;

    fn widgets() -> Catalog {
        let resource = Resource::new("example.com", "v1", "Widget", "widgets");
        let resources = vec![ApiResource { resource, namespaced: true, watchable: true }];
        catalog_of(Discovery { resources, ..Discovery::default() }, Catalog::new())
    }

    #[test]
    fn a_group_that_does_not_answer_keeps_its_kinds() {
        assert_eq!(api_versions(&widgets()), ["example.com/v1", "example.com/v1/Widget"]);
        let stale = Discovery { stale_groups: vec!["example.com".into()], ..Discovery::default() };
        assert_eq!(catalog_of(stale, widgets()), widgets());
        assert!(catalog_of(Discovery::default(), widgets()).is_empty());
    }

    #[test]
    fn a_crd_takes_only_its_own_kind_with_it() {
        let mut catalog = widgets();
        remove_defined_by(&json!({"metadata": {"name": "rivals.example.com"}}), &mut catalog);
        assert_eq!(catalog, widgets());
        remove_defined_by(&json!({"metadata": {"name": "widgets.example.com"}}), &mut catalog);
        assert!(catalog.is_empty());
    }
}
