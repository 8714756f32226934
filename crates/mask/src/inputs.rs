//! The values that a spec hands to Helm, Kustomize, Jsonnet or a plugin. Any of them may end up in a Secret, in any
//! encoding, and nothing says which.

use serde_json::Value;

use crate::{LAST_APPLIED, Masks};

/// Each is a field, by its parent's name and its own, at any depth: a source is also copied into a status, a history
/// and a set's template.
const INPUTS: [(&str, &str); 25] = [
    ("helm", "parameters"),
    ("helm", "values"),
    ("helm", "valuesObject"),
    ("plugin", "env"),
    ("plugin", "parameters"),
    ("jsonnet", "extVars"),
    ("jsonnet", "tlas"),
    ("patches", "patch"),
    ("patchesJson6902", "patch"),
    ("kustomize", "patchesStrategicMerge"),
    ("annotations", LAST_APPLIED),
    ("sync", "manifests"),
    // ApplicationSets.
    ("list", "elements"),
    ("list", "elementsYaml"),
    ("input", "parameters"),
    ("clusters", "values"),
    ("git", "values"),
    ("spec", "templatePatch"),
    // Flux's objects and profiles. A digest of the values would confirm a guess at them.
    ("spec", "values"),
    ("spec", "patchesStrategicMerge"),
    ("postBuild", "substitute"),
    ("helmCharts", "values"),
    ("status", "lastAttemptedConfigDigest"),
    ("history", "configDigest"),
    ("history", "digest"),
];
/// The lists among them whose items have a `name`, which is shown.
const NAMED: [&str; 4] = ["parameters", "env", "extVars", "tlas"];

fn is_input(parent: &str, name: &str) -> bool {
    let is_generator = ["plugin", "scmProvider", "pullRequest", "clusterDecisionResource"].contains(&parent);
    INPUTS.contains(&(parent, name)) || (is_generator && name == "values")
}

/// Masks the inputs of every spec within a value. Their names and switches stay.
pub fn inputs(value: &mut Value) {
    search(value, "", &mut |_, leaf| Masks::default().hide("", leaf));
}

/// The same for several states of one object, whose masks differ where they do.
pub fn inputs_of_states(states: &mut [&mut Value]) {
    let mut masks = Masks::default();
    states.iter_mut().for_each(|state| search(state, "", &mut |place, leaf| masks.hide(place, leaf)));
}

/// The same for the states of one field, whose path is like `spec.source.helm.parameters[name=pin].value`.
pub fn changed_inputs(path: &str, states: &mut [&mut Value]) {
    let mut depth = 0;
    let is_outside_brackets = |letter: &char| {
        depth += i32::from(*letter == '[');
        let is_outside = depth <= 0;
        depth -= i32::from(*letter == ']');
        is_outside
    };
    let plain: String = path.chars().filter(is_outside_brackets).collect();
    let names: Vec<_> = plain.split('.').collect();
    let (is_within, last) = (names.windows(2).any(|pair| is_input(pair[0], pair[1])), names[names.len() - 1]);
    let mut masks = Masks::default();
    let hide = &mut |place: &str, leaf: &mut Value| masks.hide(place, leaf);
    for state in states {
        if is_within { hide_field(last, state, hide) } else { search(state, last, hide) }
    }
}

fn search(value: &mut Value, parent: &str, hide: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| search(item, parent, hide)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_input(parent, name) { hide_field(name, field, hide) } else { search(field, name, hide) }
            }
        }
        _ => {}
    }
}

fn hide_field(name: &str, field: &mut Value, hide: &mut impl FnMut(&str, &mut Value)) {
    match field {
        Value::Array(items) if NAMED.contains(&name) => {
            for item in items {
                let Some(label) = item.get("name").filter(|label| label.is_string()).cloned() else {
                    hide_leaves(name, item, hide);
                    continue;
                };
                hide_leaves(&format!("{name}/{label}"), item, hide);
                item["name"] = label;
            }
        }
        _ => hide_leaves(name, field, hide),
    }
}

fn hide_leaves(place: &str, value: &mut Value, hide: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Array(items) => {
            (0..).zip(items).for_each(|(index, item): (usize, _)| hide_leaves(&format!("{place}/{index}"), item, hide));
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| hide_leaves(&format!("{place}/{name}"), field, hide));
        }
        Value::Bool(_) => {}
        Value::String(text) if text.is_empty() => {}
        leaf => hide(place, leaf),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MASK;

    #[test]
    fn inputs_are_masked_wherever_a_source_is_copied() {
        let source = |secret: Value| {
            let named = json!([{"name": "pin", "value": secret, "forceString": true}]);
            json!({
                "path": "web",
                "helm": {"parameters": named, "values": secret, "valuesObject": {"db": {"name": secret}}, "valueFiles": ["a.yaml"]},
                "plugin": {"name": "vault", "env": named, "parameters": [{"name": "all", "array": [secret], "map": {"name": secret}}]},
                "directory": {"jsonnet": {"extVars": named, "tlas": named}},
                "kustomize": {"patches": [{"patch": secret, "target": {"kind": "Secret"}}]},
            })
        };
        let app = |source: Value| json!({"spec": {"sources": [source]}, "status": {"history": [{"source": source}]}});
        for secret in [json!("hunter2"), json!(4711)] {
            let mut shown = app(source(secret));
            inputs(&mut shown);
            assert_eq!(shown, app(source(MASK.into())));
        }
    }

    #[test]
    fn a_change_of_an_input_shows_without_its_values() {
        for (path, wrap) in [
            ("spec.source.helm.parameters[name=db.pin].value", (|value| value) as fn(Value) -> Value),
            ("spec.sources[0].helm.valuesObject[\"a.b\"]", |value| value),
            ("spec.source.helm.parameters", |value| json!([{"name": "pin", "value": value}])),
            ("spec.source.helm", |value| json!({ "values": value })),
            ("spec.sources", |value| json!([{"helm": {"values": value}}])),
        ] {
            let (mut live, mut desired) = (wrap("one".into()), wrap("two".into()));
            changed_inputs(path, &mut [&mut live, &mut desired]);
            assert_eq!((live, desired), (wrap(MASK.into()), wrap("++++++++++++".into())), "{path}");
        }
        let mut revision = json!("main");
        changed_inputs("spec.source.targetRevision", &mut [&mut revision]);
        assert_eq!(revision, "main");
    }
}
