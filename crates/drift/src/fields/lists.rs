//! Tells which items of two lists are the same item, without a schema.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// The merge keys of Kubernetes' own lists and those common in CRDs, the most telling first.
const KEYS: [&str; 12] = [
    "name",
    "mountPath",
    "devicePath",
    "containerPort",
    "port",
    "topologyKey",
    "uid",
    "id",
    "ip",
    "key",
    "type",
    "host",
];

/// A field that every item has, and that no two items of one list share.
pub(crate) fn merge_key(left: &[Value], right: &[Value]) -> Option<&'static str> {
    let identifies = |key: &str, items: &[Value]| {
        let mut seen = HashSet::new();
        items.iter().all(|item| matches!(&item[key], id @ (Value::String(_) | Value::Number(_)) if seen.insert(id)))
    };
    KEYS.into_iter().find(|key| identifies(key, left) && identifies(key, right))
}

/// For each item of `left`, the index of the item of `right` with the same `key`.
pub(crate) fn pair_by_key(key: &str, left: &[Value], right: &[Value]) -> Vec<Option<usize>> {
    let indexes: HashMap<_, _> = right.iter().map(|item| &item[key]).zip(0..).collect();
    left.iter().map(|item| indexes.get(&item[key]).copied()).collect()
}
