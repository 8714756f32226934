//! One element's parameters: nested for Go templates, flat strings under dotted keys for the older syntax.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// These are the parameters of one element, by name.
pub type Params = Map<String, Value>;

pub fn of(object: Value) -> Params {
    if let Value::Object(fields) = object { fields } else { Params::new() }
}

pub fn strings(map: &Value) -> BTreeMap<String, String> {
    map.as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

/// `{a: {b: [1]}}` becomes `{"a.b.0": "1"}`.
pub fn flatten(params: &Params) -> Params {
    fn add(flat: &mut Params, key: String, value: &Value) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(name, field)| add(flat, format!("{key}.{name}"), field)),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| add(flat, format!("{key}.{index}"), item))
            }
            Value::String(_) => drop(flat.insert(key, value.clone())),
            Value::Null => drop(flat.insert(key, "<nil>".into())),
            other => drop(flat.insert(key, other.to_string().into())),
        }
    }
    let mut flat = Params::new();
    params.iter().for_each(|(key, value)| add(&mut flat, key.clone(), value));
    flat
}

/// Maps are joined key by key; anything else in `top` replaces what is below.
pub fn overlay(base: &mut Params, top: &Params) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(top)) => overlay(base, top),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
