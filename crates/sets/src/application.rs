//! Makes one Application from a template and one element.

use serde_json::Value;
use swell_api::{names::RESOURCES_FINALIZER, set::Generated};
use swell_manifest::{Object, yaml};

use crate::{Set, budget, syntax::Syntax};

/// An API server takes no larger request.
const MAX_APPLICATION_BYTES: usize = 3 << 20;

/// The set's template under a generator's. Argo CD's schema makes users fill the latter with blanks.
pub fn layered(base: &Value, top: &Value) -> Value {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            let mut merged = base.clone();
            merged.extend(
                top.iter().map(|(key, top)| (key.clone(), layered(base.get(key).unwrap_or(&Value::Null), top))),
            );
            merged.into()
        }
        _ if is_blank(top) && !base.is_null() => base.clone(),
        _ => top.clone(),
    }
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false || other == 0,
    }
}

/// The Application, and the fields of it that are not known.
pub(crate) fn render(
    set: &Set,
    syntax: &Syntax,
    template: &Value,
    element: &Value,
) -> Result<(Generated, Vec<String>), String> {
    let before = syntax.budget.spent();
    let mut object = syntax.value(template, element).map_err(|error| format!("spec.template{error}"))?;
    if !object.is_object() {
        return Err("spec.template must hold an Application's metadata and spec".into());
    }
    let project = object.str_at("/spec/project").to_owned();
    let patch =
        syntax.text(&set.spec.template_patch, element).map_err(|error| format!("spec.templatePatch: {error}"))?;
    let written = syntax.budget.spent() - before;
    if written > MAX_APPLICATION_BYTES {
        return Err(format!(
            "the templates write more than the {} MiB that an API server takes",
            MAX_APPLICATION_BYTES >> 20
        ));
    }
    match yaml::read_one(patch.as_bytes()).map_err(|error| format!("spec.templatePatch, once rendered: {error}"))? {
        Value::Null => {}
        patch @ Value::Object(_) => merge(&mut object, patch),
        _ => return Err("spec.templatePatch, once rendered, must be a map such as `spec: ...`".into()),
    }
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| key != "apiVersion" && key != "kind"));
    syntax.budget.refund(written);
    syntax.budget.spend(budget::size(&object)).map_err(|exceeded| exceeded.to_string())?;

    let (mut application, unknown) =
        swell_api::read::<Generated>("spec.template", &object).map_err(|error| error.to_string())?;
    let Generated { metadata, spec } = &mut application;
    if !is_name(&metadata.name) {
        let rule = "use lower-case letters, digits, - and ., 253 at most";
        return Err(format!("spec.template.metadata.name: {:?} is not a valid name: {rule}", metadata.name));
    }
    metadata.namespace.clone_from(&set.namespace);
    if metadata.finalizers.is_empty() && !set.spec.sync_policy.preserve_resources_on_deletion {
        metadata.finalizers.push(RESOURCES_FINALIZER.into());
    }
    // The project bounds what the patch's author can reach, so the patch cannot choose it.
    spec.project = if project.is_empty() { "default".into() } else { project };
    Ok((application, unknown))
}

pub fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain) && label.ends_with(is_plain) && label.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// A strategic merge. An Application's only list that merges, and is not replaced, is its finalizers.
fn merge(target: &mut Value, patch: Value) {
    let Value::Object(mut patch) = patch else { return *target = patch };
    if patch.remove("$patch").is_some() || !target.is_object() {
        *target = Value::Object(Default::default());
    }
    for (key, value) in patch {
        let Some(fields) = target.as_object_mut() else { return };
        match (fields.get_mut(&key), value) {
            (_, value) if value.is_null() || value["$patch"] == "delete" => drop(fields.remove(&key)),
            (Some(Value::Array(present)), Value::Array(mut added)) if key == "finalizers" => {
                present.retain(|finalizer| !added.contains(finalizer));
                added.append(present);
                *present = added;
            }
            (_, value) => merge(fields.entry(key).or_insert(Value::Null), value),
        }
    }
}
