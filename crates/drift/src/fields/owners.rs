//! Follows `metadata.managedFields` down an object.
//!
//! Each entry is a tree whose keys are `f:name` for a field, `k:{...}` for an item of a keyed
//! list, `v:...` for an item of a set, and `.` for the node itself.

use serde_json::{Map, Value};
use swell_manifest::Object;

/// Who owns one place in an object, and what lies below it.
#[derive(Clone, Default)]
pub(crate) struct Owners<'a> {
    trees: Vec<(&'a str, &'a Map<String, Value>)>,
}

impl<'a> Owners<'a> {
    pub fn of(managed_fields: &'a [Value]) -> Self {
        let tree = |entry: &'a Value| {
            Some((entry.str_at("/manager"), entry["fieldsV1"].as_object().filter(|tree| !tree.is_empty())?))
        };
        Self { trees: managed_fields.iter().filter_map(tree).collect() }
    }

    /// Whether this place is owned as a whole: a scalar, or an atomic list or map.
    pub fn is_atomic(&self) -> bool {
        self.trees.iter().all(|(_, tree)| tree.keys().all(|key| key == "."))
    }

    /// The managers of this place or of anything below it, sorted.
    pub fn managers(&self) -> Vec<&'a str> {
        let mut managers: Vec<_> = self.trees.iter().map(|(manager, _)| *manager).collect();
        managers.sort_unstable();
        managers.dedup();
        managers
    }

    pub fn includes_any(&self, managers: &[String]) -> bool {
        self.trees.iter().any(|(manager, _)| managers.iter().any(|wanted| wanted == manager))
    }

    /// Whether one of `managers` owns this very place, not just something below it.
    pub fn is_held_by_any(&self, managers: &[String]) -> bool {
        let mut holders = self.trees.iter().filter(|(_, tree)| tree.is_empty() || tree.contains_key("."));
        holders.any(|(manager, _)| managers.iter().any(|wanted| wanted == manager))
    }

    pub fn field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.below(|tree| tree.get(&key))
    }

    /// The owners of `item`, which must be taken from the live object.
    pub fn item(&self, item: &Value) -> Self {
        let names_item = |key: &str| match key.split_once(':').map(|(form, json)| (form, serde_json::from_str(json))) {
            Some(("k", Ok(Value::Object(fields)))) => fields.iter().all(|(name, value)| item[name] == *value),
            Some(("v", Ok(value))) => value == *item,
            _ => false,
        };
        self.below(|tree| tree.iter().find(|(key, _)| names_item(key)).map(|(_, below)| below))
    }

    fn below(&self, step: impl Fn(&'a Map<String, Value>) -> Option<&'a Value>) -> Self {
        if self.is_atomic() {
            return self.clone();
        }
        Self {
            trees: self.trees.iter().filter_map(|(manager, tree)| Some((*manager, step(tree)?.as_object()?))).collect(),
        }
    }
}
