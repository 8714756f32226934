//! The identity of an object within one cluster.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Object;

/// Names one object. The version is left out: every version of a kind serves the same objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectKey {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.group(), object.kind(), object.namespace(), object.name())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_leaves_out_the_version() {
        let key = ObjectKey::of(&json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"namespace": "prod", "name": "web"},
        }));
        assert_eq!(key, ObjectKey::new("apps", "Deployment", "prod", "web"));
        assert_eq!(key.to_string(), "Deployment prod/web");
    }

    #[test]
    fn the_core_group_and_the_cluster_scope_are_empty() {
        let key = ObjectKey::of(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}));
        assert_eq!(key, ObjectKey::new("", "Node", "", "a"));
        assert_eq!(key.to_string(), "Node a");
    }
}
