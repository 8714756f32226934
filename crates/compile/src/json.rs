//! Small things to do with JSON objects.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Map, Value};
use swell_manifest::Object;

/// Maps names to strings, as labels and ConfigMaps do.
pub type Texts = BTreeMap<String, String>;

pub fn texts(map: &Value) -> Texts {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

pub fn words(list: &[Value]) -> impl Iterator<Item = &str> {
    list.iter().filter_map(Value::as_str)
}

pub fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

pub fn is_on(object: &Value, pointer: &str) -> bool {
    object.bool_at(pointer) == Some(true)
}

pub fn duration_at(object: &Value, pointer: &str) -> Option<Duration> {
    Some(object.str_at(pointer)).filter(|text| !text.is_empty()).and_then(|text| swell_api::parse_duration(text).ok())
}

pub fn time_at(object: &Value, pointer: &str) -> Option<Timestamp> {
    object.str_at(pointer).parse().ok()
}

/// One entry of a ConfigMap or a Secret.
pub fn bytes_of(holder: &Value, key: &str) -> Option<Vec<u8>> {
    match (holder.kind(), holder["data"][key].as_str()) {
        ("Secret", encoded) => STANDARD.decode(encoded?).ok(),
        (_, Some(text)) => Some(text.into()),
        (_, None) => STANDARD.decode(holder["binaryData"][key].as_str()?).ok(),
    }
}

/// The text entries of a ConfigMap or a Secret.
pub fn data_of(holder: &Value) -> Texts {
    let text = |key: &String| Some((key.clone(), String::from_utf8_lossy(&bytes_of(holder, key)?).into_owned()));
    holder["data"].as_object().into_iter().flat_map(Map::keys).filter_map(text).collect()
}

/// As a Secret's `data`.
pub fn encoded(data: Texts) -> Value {
    data.into_iter().map(|(key, text)| (key, STANDARD.encode(text))).collect()
}

/// The named fields that are there.
pub fn pick(object: &Value, names: &[&str]) -> Value {
    let field = |name: &&str| Some((name.to_string(), object.get(name).filter(|value| !value.is_null())?.clone()));
    Value::Object(names.iter().filter_map(field).collect())
}

pub fn remove(object: &mut Value, name: &str) {
    object.as_object_mut().map(|fields| fields.remove(name));
}

/// As Helm merges values: maps by key, all else whole.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Sets a nested field. Whatever is in the way becomes a map.
pub fn set(mut target: &mut Value, path: impl IntoIterator<Item = impl AsRef<str>>, value: Value) {
    for step in path {
        if !target.is_object() {
            *target = Value::Object(Map::new());
        }
        target = &mut target[step.as_ref()];
    }
    *target = value;
}

/// The JSON merge patch from one to the other, if they differ. A null counts as absent.
pub fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let keys = new_fields.keys().chain(old_fields.keys().filter(|key| !new_fields.contains_key(*key)));
    let patch: Map<_, _> = keys.filter_map(|key| Some((key.clone(), difference(&old[key], &new[key])?))).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}
