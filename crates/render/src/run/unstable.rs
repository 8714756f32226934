//! Finds the fields that differ between two renders of the same inputs.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_manifest::{Object, ObjectKey};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnstableFields {
    pub object: ObjectKey,
    /// JSON pointers, with a Secret's `stringData` under `/data`. Empty if the name itself varies.
    pub pointers: Vec<String>,
}

pub fn between(first: &[Value], second: &[Value]) -> Vec<UnstableFields> {
    let second: HashMap<_, _> = second.iter().map(|object| (ObjectKey::of(object), object)).collect();
    // Of two objects with one name the last counts, and those without a name cannot be paired.
    let mut seen = BTreeSet::new();
    let mut unstable = Vec::new();
    for object in first.iter().rev().filter(|object| !object.name().is_empty()) {
        let key = ObjectKey::of(object);
        if !seen.insert(key.clone()) || second.get(&key) == Some(&object) {
            continue;
        }
        let mut pointers = BTreeSet::new();
        if let Some(other) = second.get(&key) {
            collect(object, other, "", &mut pointers);
        }
        let is_secret = key.group.is_empty() && key.kind == "Secret";
        let as_stored = |pointer: String| match pointer.strip_prefix("/stringData") {
            Some(rest) if is_secret => format!("/data{rest}"),
            _ => pointer,
        };
        unstable.push(UnstableFields { pointers: pointers.into_iter().map(as_stored).collect(), object: key });
    }
    unstable.reverse();
    unstable
}

fn collect(first: &Value, second: &Value, at: &str, pointers: &mut BTreeSet<String>) {
    match (first, second) {
        _ if first == second => {}
        (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
            for ((key, a), b) in a.iter().zip(b.values()) {
                collect(a, b, &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), pointers);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                collect(a, b, &format!("{at}/{index}"), pointers);
            }
        }
        // An empty pointer would keep the whole object from ever being updated.
        _ if at.is_empty() => {}
        _ => drop(pointers.insert(at.to_owned())),
    }
}

impl UnstableFields {
    /// Names the fields, never their values.
    pub fn describe(all: &[Self]) -> String {
        const MOST_NAMED: usize = 20;
        let describe = |unstable: &Self| match unstable.pointers.as_slice() {
            [] => format!("{} (its name)", unstable.object),
            pointers => format!("{} ({})", unstable.object, pointers[..pointers.len().min(MOST_NAMED)].join(", ")),
        };
        let mut named: Vec<_> = all.iter().take(MOST_NAMED).map(describe).collect();
        named.extend((all.len() > MOST_NAMED).then(|| format!("{} more objects", all.len() - MOST_NAMED)));
        format!("the output changes between identical renders: {}", named.join("; "))
    }
}
