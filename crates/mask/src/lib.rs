//! Keeps secrets out of everything that Swell shows.
//!
//! | A secret in | Is masked by | Where |
//! |---|---|---|
//! | A URL | [`text`], [`json`] | Every exit: answers, statuses, Events, logs, spans and notifications |
//! | A Secret | [`states`] | The shard that reads the object, and again the gateway |
//! | Parameters and values | [`inputs`] | The gateway and the notifier |
//! | A program's complaint | [`Known`] | The service that ran the program, which alone knows what it was given |
//!
//! [`restore`] is the way back, for a client that writes what it has read.

mod inputs;
mod known;
mod objects;
mod restore;
mod urls;

pub use inputs::{changed_inputs, inputs, inputs_of_states};
pub use known::Known;
pub use objects::{is_secret, states};
pub use restore::{MaskSent, holds_mask, restore};
use serde_json::Value;
pub use urls::{json, text, text_in_place, without_logins};

/// What stands for a hidden value, as in Argo CD.
pub const MASK: &str = "++++++++";

/// Holds a whole manifest, and so every secret in it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn is_mask(text: &str) -> bool {
    text.len() >= MASK.len() && text.bytes().all(|byte| byte == b'+')
}

/// Hands out masks for several states of one object. Each further value in one place gets four more plus signs, so that
/// a change still shows.
#[derive(Default)]
struct Masks(std::collections::HashMap<String, Vec<Value>>);

impl Masks {
    fn of(&mut self, place: &str, value: &Value) -> String {
        let seen = self.0.entry(place.to_owned()).or_default();
        let index = seen.iter().position(|other| other == value).unwrap_or_else(|| {
            seen.push(value.clone());
            seen.len() - 1
        });
        "+".repeat(MASK.len() + 4 * index)
    }

    /// A mask stays as it is, so that masking twice changes nothing.
    fn hide(&mut self, place: &str, value: &mut Value) {
        if !value.is_null() && !value.as_str().is_some_and(is_mask) {
            *value = self.of(place, value).into();
        }
    }
}

/// Calls `change` with every string, at any depth.
fn each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, change)),
        _ => {}
    }
}

/// Everything in a value that is neither a list nor a map.
fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}
