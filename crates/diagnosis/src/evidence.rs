//! What is known of an Application beyond its status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use swell_api::{Condition, names, switching::Mark};
use swell_manifest::{Object, ObjectKey};

use crate::Finding;

/// Holds what is known of an Application beyond its status.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// The live objects and their descendants, parents first.
    pub nodes: Vec<Node>,
    /// Of the objects that [`drifted`] names.
    pub differences: BTreeMap<ObjectKey, Vec<Difference>>,
    /// The Application's own.
    pub finalizers: Vec<Finalizer>,
    /// The findings of the Applications that findings point to, by `namespace/name`.
    pub others: BTreeMap<String, Vec<Finding>>,
}

/// Describes a live object in the resource tree.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub key: ObjectKey,
    pub uid: String,
    pub parents: Vec<String>,
    pub health: String,
    pub message: String,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<Finalizer>,
}

/// Names a finalizer, and who added it.
#[derive(Clone, Debug, Default)]
pub struct Finalizer {
    pub name: String,
    /// The field manager that added it.
    pub manager: String,
}

/// Describes a field that differs from Git, and who set it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Difference {
    pub path: String,
    pub live: Option<Value>,
    pub desired: Option<Value>,
    pub managers: Vec<String>,
}

/// Whether a shard can be expected to answer questions about its objects.
pub fn is_observable(app: &Value) -> bool {
    let is_bar = |condition: &Condition| {
        condition.r#type == Condition::INVALID_SPEC || condition.cause.reason.is_cluster_outage()
    };
    !is_skipped(app) && app["status"]["sync"].is_object() && !Condition::all_of(app).iter().any(is_bar)
}

pub fn is_skipped(app: &Value) -> bool {
    app.annotation(names::SKIP_RECONCILE)
        .is_some_and(|value| swell_policy::settings::parse_bool(&value.to_lowercase()) == Some(true))
        && !Mark::of(app).is_swells()
}

/// The objects that are in Git and in the cluster, and differ.
pub fn drifted(app: &Value) -> impl Iterator<Item = ObjectKey> {
    let differs = |resource: &&Value| {
        resource["status"] == "OutOfSync"
            && resource["requiresPruning"] != true
            && resource["health"]["status"] != "Missing"
    };
    app.list_at("/status/resources").iter().filter(differs).map(key_of)
}

/// Of an entry of the status.
pub fn key_of(entry: &Value) -> ObjectKey {
    let [group, kind, namespace, name] = ["/group", "/kind", "/namespace", "/name"].map(|field| entry.str_at(field));
    ObjectKey::new(group, kind, namespace, name)
}
