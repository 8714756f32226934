//! Which kinds a cluster serves. No I/O.
//!
//! Discovery lags behind a new CRD, and omits all CRDs while a server starts, so custom kinds are read
//! from the CRDs themselves wherever those can be watched.

use std::collections::BTreeSet;

use serde_json::Value;
use swell_cluster::{ApiResource, Change, Discovery};
use swell_manifest::Object;
use swell_sync::{Catalog, GroupKind, KindInfo};

/// This record combines what discovery and the watch of CRDs have said.
#[derive(Default)]
pub struct Kinds {
    discovered: Option<Catalog>,
    defined: Catalog,
    pub crds: CrdAccess,
    /// The version of Kubernetes, such as `1.34.3`.
    pub version: String,
}

/// The watch of CRDs has given one of these answers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum CrdAccess {
    #[default]
    Unknown,
    Readable,
    Forbidden,
}

pub fn api_services() -> GroupKind {
    GroupKind::new("apiregistration.k8s.io", "APIService")
}

impl Kinds {
    /// Returns `None` until both discovery and the watch of CRDs have answered.
    pub fn catalog(&self) -> Option<Catalog> {
        if self.crds == CrdAccess::Unknown {
            return None;
        }
        let mut catalog = self.discovered.clone()?;
        catalog.extend(self.defined.clone());
        Some(catalog)
    }

    pub fn set_discovered(&mut self, discovery: Discovery, git_version: &str) {
        self.discovered = Some(catalog_of(discovery, self.discovered.take().unwrap_or_default()));
        self.version = git_version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default().into();
    }

    /// Takes a change from the watch of CRDs. Returns whether discovery should be asked again.
    pub fn see_crd(&mut self, change: &Change) -> bool {
        match change {
            Change::Put(crd) => {
                let (kind, info) = KindInfo::from_crd(crd);
                let is_established =
                    |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
                if crd.list_at("/status/conditions").iter().any(is_established) && !info.versions.is_empty() {
                    self.defined.insert(kind, info);
                } else {
                    remove_defined_by(crd, &mut self.defined);
                }
                false
            }
            Change::Deleted(crd) => {
                self.discovered.iter_mut().chain([&mut self.defined]).for_each(|kinds| remove_defined_by(crd, kinds));
                false
            }
            // Only a restart, and perhaps an upgrade, makes a second listing necessary.
            Change::Listed => std::mem::replace(&mut self.crds, CrdAccess::Readable) != CrdAccess::Unknown,
            Change::Failed(error) if error.is_forbidden() => {
                std::mem::replace(&mut self.crds, CrdAccess::Forbidden) != CrdAccess::Forbidden
            }
            Change::Listing | Change::Failed(_) => false,
        }
    }
}

/// Lists every `group/version` and `group/version/Kind`, as Helm's `Capabilities.APIVersions` does.
pub fn api_versions(catalog: &Catalog) -> Vec<String> {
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
