//! A set of places in one object, which is what every form of rule comes down to.

use std::collections::BTreeMap;

use serde_json::Value;

/// A tree of keys and list indexes. Places are collected first and acted on together, so removing
/// one item never shifts the index of another.
#[derive(Debug, Default)]
pub(super) struct Selection {
    /// This place and all below it.
    pub whole: bool,
    pub below: BTreeMap<String, Selection>,
}

static NOTHING: Selection = Selection { whole: false, below: BTreeMap::new() };

impl Selection {
    pub fn add(&mut self, path: &[String]) {
        path.iter().fold(self, |node, step| node.below.entry(step.clone()).or_default()).whole = true;
    }

    pub fn merge(&mut self, other: Self) {
        self.whole |= other.whole;
        for (step, below) in other.below {
            self.below.entry(step).or_default().merge(below);
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.whole && self.below.is_empty()
    }

    /// What is selected under a key.
    pub fn field(&self, key: &str) -> &Self {
        if self.whole { self } else { self.below.get(key).unwrap_or(&NOTHING) }
    }

    pub fn item(&self, index: usize) -> &Self {
        self.field(&index.to_string())
    }

    pub fn remove_from(&self, value: &mut Value) {
        let stays = |below: &Self, value: &mut Value| {
            if !below.whole {
                below.remove_from(value);
            }
            !below.whole
        };
        match value {
            _ if self.is_empty() => {}
            Value::Object(fields) => fields.retain(|key, field| stays(self.field(key), field)),
            Value::Array(items) => {
                let mut indexes = 0..;
                items.retain_mut(|item| stays(self.item(indexes.next().unwrap_or_default()), item));
            }
            _ => {}
        }
    }

    /// Drops the maps and lists that held only ignored fields: `{}` on one side and nothing on the
    /// other would still be a difference.
    pub fn drop_emptied(&self, left: &mut Value, right: &mut Value) {
        match (left, right) {
            (Value::Array(left), Value::Array(right)) => {
                // Items may have moved up, so any item may be the one that a path led through.
                for (left, right) in left.iter_mut().zip(right).filter(|(left, right)| left != right) {
                    self.below.values().for_each(|below| below.drop_emptied(left, right));
                }
            }
            (Value::Object(left), Value::Object(right)) => {
                for (key, below) in &self.below {
                    match (left.get_mut(key), right.get_mut(key)) {
                        (Some(left), Some(right)) => below.drop_emptied(left, right),
                        (Some(only), None) if below.is_all_there_was(only) => drop(left.remove(key)),
                        (None, Some(only)) if below.is_all_there_was(only) => drop(right.remove(key)),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether `remains` is just the empty containers on the way to selected places.
    fn is_all_there_was(&self, remains: &Value) -> bool {
        !self.is_empty()
            && match remains {
                Value::Object(fields) => fields.iter().all(|(key, field)| self.field(key).is_all_there_was(field)),
                Value::Array(items) => items.is_empty(),
                _ => false,
            }
    }
}

pub(super) fn resolve<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}
