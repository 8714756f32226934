//! Objects that another tool deployed, and that are now an Application's to prune.

use std::collections::BTreeSet;

use swell_manifest::ObjectKey;

use crate::{GroupKind, Live, live::mark};

/// An `Inheritance` lists the objects that another tool deployed and that an Application may prune.
#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    pub keys: BTreeSet<ObjectKey>,
    /// Digests of the labels and annotations that each must still have.
    pub marks: Vec<u64>,
}

/// An `InvalidInheritance` says why the annotation cannot be read. Only a change to it helps.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidInheritance {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("marks must name a label or an annotation that the objects have")]
    NoMarks,
    #[error("{0:?} is not <namespace>_<name>_<group>_<kind>")]
    Entry(String),
}

impl Inheritance {
    pub(crate) fn parse(json: &str) -> Result<Self, InvalidInheritance> {
        let written: swell_api::inputs::Inheritance = serde_json::from_str(json)?;
        if written.marks.is_empty() && !written.objects.is_empty() {
            return Err(InvalidInheritance::NoMarks);
        }
        let mut keys = BTreeSet::new();
        for entry in &written.objects {
            let key = key_of(entry).ok_or_else(|| InvalidInheritance::Entry(entry.clone()))?;
            // Helm's records do not say which kinds have no namespace. The cluster serves only one of the two keys.
            keys.extend([ObjectKey { namespace: String::new(), ..key.clone() }, key]);
        }
        // Pruning a CRD would delete every resource of its kind.
        keys.retain(|key| !GroupKind::crd().is(key));
        Ok(Self { keys, marks: written.marks.iter().map(|(name, value)| mark(name, value)).collect() })
    }

    pub fn holds(&self, key: &ObjectKey, live: &Live) -> bool {
        self.keys.contains(key) && live.is_inherited_by(&self.marks)
    }
}

/// Flux writes a colon in a name as two underscores.
fn key_of(entry: &str) -> Option<ObjectKey> {
    let (namespace, rest) = entry.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    (!name.is_empty() && !kind.is_empty()).then(|| ObjectKey::new(group, kind, namespace, &name.replace("__", ":")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use swell_api::names;

    use super::*;
    use crate::{Tracking, fixtures::annotated};

    fn parse(objects: &[&str], marks: Value) -> Result<Inheritance, String> {
        Inheritance::parse(&json!({"objects": objects, "marks": marks}).to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_listed_object_with_every_mark_and_no_owner_is_inherited() {
        let listed = ["prod_system__web_rbac.authorization.k8s.io_ClusterRole"];
        let inheritance = parse(&listed, json!({"tool": "old", "release": "web"})).unwrap();
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": "system:web", "labels": {"tool": "old"}, "annotations": {"release": "web"}},
        });
        let holds = |object: &Value| inheritance.holds(&ObjectKey::of(object), &Live::of(object, &Tracking::default()));
        assert!(holds(&role));
        for (name, value) in [("release", "other"), (names::TRACKING_ID, "any"), (names::HELM_RESOURCE_POLICY, "keep")]
        {
            assert!(!holds(&annotated(role.clone(), name, value)), "{name}");
        }
        let mut unlisted = role;
        unlisted["metadata"]["name"] = "system:db".into();
        assert!(!holds(&unlisted));
    }

    #[test]
    fn a_crd_a_bad_entry_or_a_list_without_marks_is_never_inherited() {
        let marks = || json!({"tool": "old"});
        assert!(
            parse(&["_dbs.x.example_apiextensions.k8s.io_CustomResourceDefinition"], marks()).unwrap().keys.is_empty()
        );
        assert!(parse(&["prod/web"], marks()).unwrap_err().contains("prod/web"));
        assert!(parse(&["prod_web__ConfigMap"], json!({})).unwrap_err().contains("marks must"));
    }
}
