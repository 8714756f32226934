//! What the gateway keeps of an object. A value that it never holds cannot be shown.

use serde_json::{Map, Value, json};
use swell_api::{
    foreign::{self, Kind},
    names,
};
use swell_diagnosis::profile::FEATURES;
use swell_manifest::Object;

use crate::hub::without_managed_fields;

pub fn trimmed(kind: Kind, object: Value) -> Value {
    let mut object = without_managed_fields(object);
    object.remove_annotation(names::LAST_APPLIED);
    match kind {
        foreign::CLUSTER_PROFILE | foreign::PROFILE => {
            object["spec"] = only(&object["spec"], &["syncMode", "dependsOn"])
        }
        foreign::CLUSTER_SUMMARY => trim_summary(&mut object),
        _ => {}
    }
    swell_mask::inputs(&mut object);
    swell_mask::json(&mut object);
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
