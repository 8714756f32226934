//! The kinds that a cluster serves.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;
use swell_manifest::{Object, ObjectKey};

/// A `GroupKind` names a kind in all of its API versions. The core group is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn of(key: &ObjectKey) -> Self {
        Self::new(&key.group, &key.kind)
    }

    pub fn crd() -> Self {
        Self::new("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn namespace() -> Self {
        Self::new("", "Namespace")
    }

    /// Reads what [`fmt::Display`] writes.
    pub fn parse(text: &str) -> Option<Self> {
        text.split_once('/').map(|(group, kind)| Self::new(group, kind))
    }

    pub fn is(&self, key: &ObjectKey) -> bool {
        self.group == key.group && self.kind == key.kind
    }

    pub fn key(&self, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey { group: self.group.clone(), kind: self.kind.clone(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.kind)
    }
}

/// `KindInfo` says how a cluster serves a kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KindInfo {
    pub plural: String,
    pub namespaced: bool,
    /// The versions served, the preferred one first.
    pub versions: Vec<String>,
    pub watchable: bool,
}

impl KindInfo {
    /// The kind that a CustomResourceDefinition defines.
    pub fn from_crd(crd: &Value) -> (GroupKind, Self) {
        let mut served: Vec<_> =
            crd.list_at("/spec/versions").iter().filter(|version| version["served"] == true).collect();
        // The stored version can be read while the conversion webhook is down.
        served.sort_by_key(|version| version["storage"] != true);
        let info = Self {
            plural: crd.str_at("/spec/names/plural").into(),
            namespaced: crd.str_at("/spec/scope") != "Cluster",
            versions: served.iter().map(|version| version.str_at("/name").into()).collect(),
            watchable: true,
        };
        (GroupKind::new(crd.str_at("/spec/group"), crd.str_at("/spec/names/kind")), info)
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions.iter().any(|served| served == version)
    }
}

/// A `Catalog` lists the kinds that a cluster serves.
pub type Catalog = BTreeMap<GroupKind, KindInfo>;
