//! What the gateway keeps of an object. A value that it never holds cannot be shown.

use serde_json::{Map, Value, json};
use swell_api::{
    foreign::{self, Kind},
    names,
};
use swell_diagnosis::profile::FEATURES;
use swell_manifest::Object;

use crate::{handlers::kinds::without_password, hub::without_managed_fields};

const MASK: &str = "++++++++";

pub fn trimmed(kind: Kind, object: Value) -> Value {
    let mut object = without_managed_fields(object);
    object.remove_annotation(names::LAST_APPLIED);
    match kind {
        foreign::CLUSTER_PROFILE | foreign::PROFILE => {
            object["spec"] = only(&object["spec"], &["syncMode", "dependsOn"])
        }
        foreign::CLUSTER_SUMMARY => trim_summary(&mut object),
        _ => mask(&mut object),
    }
    object
}

fn only(fields: &Value, kept: &[&str]) -> Value {
    kept.iter().filter_map(|name| Some((name.to_string(), fields.get(name)?.clone()))).collect::<Map<_, _>>().into()
}

/// There is one for each profile and cluster, and each holds a copy of its profile's spec.
fn trim_summary(summary: &mut Value) {
    let mut spec = only(&summary["spec"], &["clusterNamespace", "clusterName", "clusterType"]);
    if let Some(profile) = summary.pointer("/spec/clusterProfileSpec") {
        let used = FEATURES.iter().filter(|(list, _)| profile[list].get(0).is_some());
        spec["clusterProfileSpec"] = used.map(|(list, _)| (*list, json!([{}]))).collect();
    }
    let features = summary.list_at("/status/featureSummaries").iter();
    let features = features.map(|feature| only(feature, &["featureID", "status", "failureReason", "failureMessage"]));
    let mut status = only(&summary["status"], &["dependencies", "suspensionReason", "failureMessage"]);
    status["featureSummaries"] = features.collect();
    (summary["spec"], summary["status"]) = (spec, status);
}

/// Values, variables and patches often hold passwords, and nothing says which.
fn mask(object: &mut Value) {
    for pointer in ["/spec/values", "/spec/postBuild/substitute"] {
        match object.pointer_mut(pointer) {
            Some(Value::Object(entries)) => entries.values_mut().for_each(|value| *value = MASK.into()),
            Some(other) => *other = MASK.into(),
            None => {}
        }
    }
    object.get_mut("spec").into_iter().for_each(mask_patches);
    let url = object.str_at("/spec/url").to_owned();
    let safe = without_password(&url);
    if safe != url {
        // A failed fetch quotes it.
        let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten();
        for message in conditions.filter_map(|condition| condition.get_mut("message")) {
            *message = message.as_str().unwrap_or_default().replace(&url, &safe).into();
        }
        object["spec"]["url"] = safe.into();
    }
}

/// At any depth, for a HelmRelease's post-renderers and the fields of older versions.
fn mask_patches(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match name.as_str() {
            "patch" | "patchesStrategicMerge" => *value = MASK.into(),
            _ => mask_patches(value),
        }),
        Value::Array(items) => items.iter_mut().for_each(mask_patches),
        _ => {}
    }
}
