//! A HelmRelease's values.

use serde_json::{Value, json};
use swell_manifest::Object;

use super::consumer::holder;
use crate::{
    Pass, Stop,
    json::{data_of, merge, or},
    pass::{Result, name_of},
    releases::read_values,
};

/// More is a slip, and would take memory.
const MAX_LIST_LENGTH: usize = 65_536;
const DEEPEST_PATH: usize = 30;

/// `valuesFrom` in order, then the inline values, then what has a `targetPath`.
pub fn of(pass: &Pass, object: &Value) -> Result<Value> {
    let (mut values, mut targeted) = (json!({}), Vec::new());
    for reference in object.list_at("/spec/valuesFrom") {
        let found =
            holder(pass, object, reference).map_err(|stop| stop.because("ValuesError").about("spec.valuesFrom"))?;
        let Some(found) = found else { continue };
        let key = or(reference.str_at("/valuesKey"), "values.yaml");
        let text = match data_of(&found).remove(key) {
            Some(text) => text,
            None if reference["optional"] == true => continue,
            None => {
                return Err(Stop::failed(
                    "ValuesError",
                    format!("spec.valuesFrom: {} has no key {key}", name_of(&found)),
                ));
            }
        };
        match reference.str_at("/targetPath") {
            "" => merge(
                &mut values,
                read_values(&text).map_err(|stop| stop.about(format!("{}, key {key}", name_of(&found))))?,
            ),
            path => targeted.push((path, text)),
        }
    }
    match &object["spec"]["values"] {
        Value::Null => {}
        inline @ Value::Object(_) => merge(&mut values, inline.clone()),
        _ => return Err(Stop::invalid("spec.values must be a map")),
    }
    for (path, text) in targeted {
        let invalid = || Stop::invalid(format!("spec.valuesFrom: targetPath {path:?} is not a path such as a.b[0].c"));
        *place(&mut values, path).ok_or_else(invalid)? = scalar(&text);
    }
    Ok(values)
}

/// Follows a path as `helm --set` does, making what is missing.
fn place<'a>(mut target: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let steps = path.replace("\\.", "\0");
    if steps.matches(['.', '[']).count() > DEEPEST_PATH {
        return None;
    }
    for step in steps.split('.') {
        let mut parts = step.split('[');
        let key = parts.next().filter(|key| !key.is_empty())?.replace('\0', ".");
        if !target.is_object() {
            *target = json!({});
        }
        target = &mut target[key];
        for index in parts {
            let index = index.strip_suffix(']')?.parse::<usize>().ok().filter(|index| *index < MAX_LIST_LENGTH)?;
            if !target.is_array() {
                *target = json!([]);
            }
            let items = target.as_array_mut()?;
            items.resize(items.len().max(index + 1), Value::Null);
            target = &mut items[index];
        }
    }
    Some(target)
}

/// As `helm --set` reads a value. Quotes keep it a string.
fn scalar(text: &str) -> Value {
    let between = |open, close| text.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
    if let Some(quoted) = between('"', '"').or(between('\'', '\'')) {
        return quoted.into();
    }
    if let Some(items) = between('{', '}').filter(|items| !items.contains(['"', '{'])) {
        return items.split(',').map(scalar).collect();
    }
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits == "0" || !digits.starts_with('0') => digits.parse::<i64>().map_or(text.into(), Value::from),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_path_is_read_as_helm_reads_it() {
        let mut values = json!({"a": {"kept": 1}, "b": "in the way"});
        for (path, text) in [("a.n", "12"), ("a.zip", "012"), ("b[1].c\\.d", "True"), ("q", "'7'"), ("l", "{x,2}")] {
            *place(&mut values, path).unwrap() = scalar(text);
        }
        let expected =
            json!({"a": {"kept": 1, "n": 12, "zip": "012"}, "b": [null, {"c.d": true}], "q": "7", "l": ["x", 2]});
        assert_eq!(values, expected);
        for bad in ["a..b", "a[x]", "a[99999999]", "[0]"] {
            assert!(place(&mut values, bad).is_none(), "{bad}");
        }
    }
}
