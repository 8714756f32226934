//! Remembers which objects have an owner, so that a tree finds children of kinds that it would not think of. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;
use swell_manifest::{Object, ObjectKey, split_api_version};
use swell_sync::GroupKind;

use crate::{summaries::Uid, tree::usual_children};

/// `Lineage` leaves out what Kubernetes' own controllers make, such as Pods, which are most of what has an owner.
#[derive(Default)]
pub struct Lineage {
    owners: BTreeMap<Arc<ObjectKey>, Vec<Uid>>,
    children: HashMap<Uid, BTreeSet<Arc<ObjectKey>>>,
}

/// Returns the owners whose trees would not list this object's kind by themselves. Its metadata is enough.
pub fn unusual_owners(kind: &GroupKind, object: &Value) -> Vec<Uid> {
    let is_usual = |owner: &Value| {
        let children = usual_children(split_api_version(owner.str_at("/apiVersion")).0, owner.str_at("/kind"));
        children.iter().any(|child| child.split_once('/') == Some((&kind.group, &kind.kind)))
    };
    let owners = object.list_at("/metadata/ownerReferences").iter().filter(|owner| !is_usual(owner));
    owners.map(|owner| owner.str_at("/uid").into()).collect()
}

impl Lineage {
    /// An object that is gone has no owners.
    pub fn put(&mut self, key: &ObjectKey, owners: Vec<Uid>) {
        for owner in self.owners.remove(key).unwrap_or_default() {
            if self.children.get_mut(&owner).is_some_and(|children| children.remove(key) && children.is_empty()) {
                self.children.remove(&owner);
            }
        }
        if !owners.is_empty() {
            let key = Arc::new(key.clone());
            for owner in &owners {
                self.children.entry(owner.clone()).or_default().insert(key.clone());
            }
            self.owners.insert(key, owners);
        }
    }

    pub fn remove_kind(&mut self, kind: &GroupKind) {
        let from_first = self.owners.range(kind.key("", "")..).map(|(key, _)| key.clone());
        let keys: Vec<_> = from_first.take_while(|key| kind.is(key)).collect();
        keys.iter().for_each(|key| self.put(key, Vec::new()));
    }

    /// As for Kubernetes, an owner that has a namespace owns nothing outside it.
    pub fn children_of(&self, owner: &Value) -> impl Iterator<Item = &ObjectKey> {
        let children = self.children.get(owner.uid()).into_iter().flatten().map(|key| &**key);
        children.filter(|key| owner.namespace().is_empty() || key.namespace == owner.namespace())
    }
}

#[test]
fn an_owner_has_its_unusual_children_and_with_a_namespace_only_those_in_it() {
    use serde_json::json;

    let owned =
        json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "uid": "web"}]}});
    assert!(unusual_owners(&GroupKind::new("apps", "ReplicaSet"), &owned).is_empty());

    let (mut lineage, kind) = (Lineage::default(), GroupKind::new("", "Secret"));
    for namespace in ["ns", "other"] {
        lineage.put(&kind.key(namespace, "x"), unusual_owners(&kind, &owned));
    }
    let count = |lineage: &Lineage, namespace: &str| {
        lineage.children_of(&json!({"metadata": {"uid": "web", "namespace": namespace}})).count()
    };
    assert_eq!((count(&lineage, "ns"), count(&lineage, "")), (1, 2));
    lineage.remove_kind(&kind);
    assert!(lineage.owners.is_empty() && lineage.children.is_empty());
}
