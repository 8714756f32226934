//! One Application under examination.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;
use swell_api::{Cause, Condition, OperationState};
use swell_manifest::{Object, ObjectKey};

use crate::{Evidence, Finding, Node, evidence::key_of};

/// Holds an Application, and what is known about it.
pub struct Case<'a> {
    pub app: &'a Value,
    pub evidence: &'a Evidence,
    pub now: Timestamp,
    pub conditions: Vec<Condition>,
    /// The last operation, unless it has succeeded.
    pub state: Option<OperationState>,
}

/// The last operation, unless it has succeeded. Most have, and their results need not be read.
pub fn unsuccessful_operation(app: &Value) -> Option<OperationState> {
    if app["status"]["operationState"]["phase"] == "Succeeded" { None } else { OperationState::of(app) }
}

impl<'a> Case<'a> {
    pub fn new(app: &'a Value, evidence: &'a Evidence, now: Timestamp) -> Self {
        Self { app, evidence, now, conditions: Condition::all_of(app), state: unsuccessful_operation(app) }
    }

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

    pub fn conditions(&self, kind: &'static str) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(move |condition| condition.r#type == kind)
    }

    /// The object that a cause is about, and its entry in the status, or null.
    pub fn locate(&self, cause: &Cause) -> (ObjectKey, &Value) {
        let entries = self.resources().iter().chain(self.operation().list_at("/syncResult/resources"));
        let Some(object) = &cause.object else { return (ObjectKey::default(), &Value::Null) };
        let mut entries = entries.filter(|entry| entry["name"] == object.name && cause.concerns(&key_of(entry)));
        // An older status names no namespace. Of namesakes, it is one that is not healthy.
        match entries.clone().find(|entry| entry["health"]["status"] != "Healthy").or(entries.next()) {
            Some(entry) => (key_of(entry), entry),
            None => (ObjectKey::clone(object), &Value::Null),
        }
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
