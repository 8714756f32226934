//! Objects that another tool deployed, and that are now an Application's to prune.

use std::collections::BTreeSet;

use serde_json::Value;
use swell_api::names;
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{GroupKind, Live};

/// Room for any name. Longer annotations, such as a whole manifest, are not worth a digest of every object's.
const MAX_MARK_LENGTH: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    pub keys: BTreeSet<ObjectKey>,
    /// Digests of the labels and annotations that each must still have.
    pub marks: Vec<u64>,
}

impl Inheritance {
    pub fn parse(json: &str) -> Result<Self, String> {
        let written: swell_api::inputs::Inheritance = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if written.marks.is_empty() && !written.objects.is_empty() {
            return Err("marks must name a label or an annotation that the objects have".into());
        }
        let mut keys = BTreeSet::new();
        for entry in &written.objects {
            let key = key_of(entry).ok_or_else(|| format!("{entry:?} is not <namespace>_<name>_<group>_<kind>"))?;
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

fn mark(name: &str, value: &str) -> u64 {
    Digest::of_parts([name, value]).short()
}

/// None for an object that an Application may track, even one of another installation.
pub(crate) fn marks_of(object: &Value) -> Box<[u64]> {
    if [names::TRACKING_ID, names::INSTALLATION_ID].iter().any(|name| object.annotation(name).is_some()) {
        return Box::default();
    }
    let entries = ["labels", "annotations"].into_iter().filter_map(|part| object["metadata"][part].as_object());
    let digest = |(name, value): (&String, &Value)| {
        value.as_str().filter(|value| value.len() <= MAX_MARK_LENGTH).map(|value| mark(name, value))
    };
    entries.flatten().filter_map(digest).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Tracking, fixtures::annotated};

    fn parse(objects: &[&str], marks: Value) -> Result<Inheritance, String> {
        Inheritance::parse(&json!({"objects": objects, "marks": marks}).to_string())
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
