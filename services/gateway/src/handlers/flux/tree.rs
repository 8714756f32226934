//! What a Flux object reads, waits for and applies, and what reads it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_api::SelectedResource;
use swell_diagnosis::flux::{self, KINDS, Lookup, Neighbours};
use swell_manifest::{Object, ObjectKey};

use super::{Visible, summary};

/// A node is one object that a Flux object reads, waits for or applies.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxNode {
    #[serde(flatten)]
    #[schemars(with = "SelectedResource")]
    key: ObjectKey,
    relation: Relation,
    /// An index into the tree, or null below the object itself.
    parent: Option<usize>,
    has_page: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Relation {
    Source,
    Dependency,
    Watched,
    Inventory,
}

struct Tree<'a> {
    hub: &'a Visible<'a>,
    nodes: Vec<FluxNode>,
}

impl Tree<'_> {
    /// Returns the node's index.
    fn add(&mut self, relation: Relation, parent: Option<usize>, key: &ObjectKey, lookup: Lookup) -> usize {
        let found = lookup.found().map(summary);
        let state = match &found {
            Some(found) => Some(found.state.name()),
            None => matches!(lookup, Lookup::Absent).then_some("Missing"),
        };
        self.nodes.push(FluxNode {
            key: key.clone(),
            relation,
            parent,
            has_page: found.is_some(),
            state: state.map(String::from),
            message: found.as_ref().map(|found| found.message.into()),
            revision: found.and_then(|found| found.revision).map(String::from),
        });
        self.nodes.len() - 1
    }

    /// Each dependency appears once, below the nearest object that waits for it.
    fn add_dependencies(&mut self, object: &Value) {
        let hub = self.hub;
        let (mut seen, mut queue) = (BTreeSet::from([ObjectKey::of(object)]), VecDeque::from([(None, object)]));
        while let Some((parent, waiter)) = queue.pop_front() {
            for key in flux::dependencies_of(waiter).filter(|key| seen.insert(key.clone())) {
                let lookup = hub.find(&key);
                let index = self.add(Relation::Dependency, parent, &key, lookup);
                queue.extend(lookup.found().map(|dependency| (Some(index), dependency)));
            }
        }
    }

    /// Only Swell's own Application knows the health of each: the gateway reads no target cluster.
    fn add_inventory(&mut self, object: &Value, application: Option<&Value>) {
        let mut health: BTreeMap<_, _> = flux::inventory_of(object).map(|key| (key, &Value::Null)).collect();
        let resources = application.map_or(&[][..], |app| app.list_at("/status/resources"));
        health.extend(resources.iter().filter_map(|own| Some((ObjectKey::deserialize(own).ok()?, &own["health"]))));
        let is_on_hub = object["spec"]["kubeConfig"].is_null();
        for (key, health) in health {
            let is_shown = is_on_hub && KINDS.iter().any(|kind| kind.group == key.group && kind.kind == key.kind);
            let lookup = if is_shown { self.hub.find(&key) } else { Lookup::Unknown };
            let index = self.add(Relation::Inventory, None, &key, lookup);
            if let (Lookup::Unknown, Some(status)) = (lookup, health["status"].as_str()) {
                self.nodes[index].state = Some(status.into());
                self.nodes[index].message = health["message"].as_str().map(String::from);
            }
        }
    }
}

/// Parents come before their children.
pub fn of(hub: &Visible, object: &Value, application: Option<&Value>) -> Vec<FluxNode> {
    let (mut tree, mut parent) = (Tree { hub, nodes: Vec::new() }, None);
    for (key, source) in flux::sources_of(object, hub) {
        parent = Some(tree.add(Relation::Source, parent, &key, source));
    }
    tree.add_dependencies(object);
    for key in flux::event_sources_of(object) {
        tree.add(Relation::Watched, None, &key, hub.find(&key));
    }
    tree.add_inventory(object, application);
    tree.nodes
}

/// Returns the objects that read a source, by themselves or through a chart, the most urgent first.
pub fn consumers<'a>(hub: &Visible<'a>, source: &Value) -> Vec<&'a Value> {
    if !flux::is_source(source) {
        return Vec::new();
    }
    let key = ObjectKey::of(source);
    let mut readers: Vec<_> =
        hub.all().filter(|other| flux::sources_of(other, hub).iter().any(|(own, _)| *own == key)).collect();
    readers.sort_by_key(|reader| flux::state_of(reader));
    readers
}
