//! What is known of an Application beyond its status.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use swell_api::{Condition, names};
use swell_manifest::{Object, ObjectKey};

use crate::{Case, Finding};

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

#[derive(Clone, Debug, Default)]
pub struct Finalizer {
    pub name: String,
    /// The field manager that added it.
    pub manager: String,
}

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
    let is_bar = |condition: &Value| {
        condition["type"] == Condition::INVALID_SPEC
            || (condition["type"] == Condition::COMPARISON_ERROR
                && condition.str_at("/message").starts_with("cluster "))
    };
    !is_skipped(app) && app["status"]["sync"].is_object() && !app.list_at("/status/conditions").iter().any(is_bar)
}

pub fn is_skipped(app: &Value) -> bool {
    app.annotation(names::SKIP_RECONCILE)
        .is_some_and(|value| swell_policy::settings::parse_bool(&value.to_lowercase()) == Some(true))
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

impl Case<'_> {
    pub fn resources(&self) -> &[Value] {
        self.app.list_at("/status/resources")
    }

    pub fn operation(&self) -> &Value {
        &self.app["status"]["operationState"]
    }

    /// Whether the last operation was for the revisions that the cluster is now compared with.
    pub fn has_tried_current_revision(&self) -> bool {
        let (tried, compared) = (&self.operation()["syncResult"], &self.app["status"]["sync"]);
        ["revision", "revisions"].iter().all(|field| tried[field] == compared[field] || compared[field].is_null())
    }

    pub fn conditions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        let all = self.app.list_at("/status/conditions").iter();
        all.filter(move |condition| condition["type"] == kind).map(|condition| condition.str_at("/message"))
    }

    /// Whole minutes since a time in the object.
    pub fn minutes_since(&self, pointer: &str) -> i64 {
        self.app.str_at(pointer).parse().map_or(0, |then: Timestamp| self.now.duration_since(then).as_mins())
    }

    /// The object's own node, then all below it.
    pub fn family(&self, key: &ObjectKey) -> Vec<&Node> {
        let mut uids = HashSet::new();
        let is_member = |node: &&Node| {
            (node.key == *key || node.parents.iter().any(|parent| uids.contains(parent)))
                && uids.insert(node.uid.clone())
        };
        self.evidence.nodes.iter().filter(is_member).collect()
    }

    /// Points to another Application, and takes in its gravest cause.
    pub fn refer(&self, mut finding: Finding, application: String) -> Finding {
        if let Some(theirs) = self.evidence.others.get(&application).and_then(|findings| findings.first()) {
            finding.add_evidence(format!("{application}: {}", theirs.cause));
            theirs.evidence.iter().for_each(|line| finding.add_evidence(line.clone()));
            finding.next_step = format!("In {application}: {}", theirs.next_step);
        }
        Finding { application, ..finding }
    }
}
