//! A digest of everything about a live object that can change whether it is in sync.

use std::io::Write;

use serde_json::Value;
use swell_manifest::{Digest, Object};

use crate::{
    normalize::DEPLOYMENT_REVISION,
    ownership::{is_manual, is_ours},
};

/// Leaves out status and counters, so that a busy object keeps its verdict.
pub fn fingerprint(live: &Value) -> u64 {
    let mut text = Vec::with_capacity(1024);
    let mut add = |name: &str, value: &Value| {
        let _ = write!(text, "{name:?}{value}");
    };
    let entries = |value| Value::as_object(value).into_iter().flatten();

    for (name, value) in entries(live) {
        // An Application's `operation` comes and goes with its syncs.
        let passing = name == "operation" && live.kind() == "Application";
        if !passing && !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status") {
            add(name, value);
        }
    }
    let metadata = &live["metadata"];
    for name in ["uid", "labels", "finalizers", "ownerReferences"] {
        add(name, &metadata[name]);
    }
    for (name, value) in entries(&metadata["annotations"]).filter(|(name, _)| *name != DEPLOYMENT_REVISION) {
        add(name, value);
    }
    // What we own decides what an apply would remove.
    for entry in live.list_at("/metadata/managedFields").iter().filter(|entry| is_ours(entry) || is_manual(entry)) {
        add(entry.str_at("/manager"), &entry["operation"]);
        add("", &entry["fieldsV1"]);
    }
    Digest::of_bytes(&text).short()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn status_churn_keeps_the_fingerprint_and_content_or_ownership_does_not() {
        let ours = json!({"manager": "argocd-controller", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
        let before = json!({"metadata": {"resourceVersion": "1", "managedFields": [ours]}, "spec": {"replicas": 1}});

        let mut busy = before.clone();
        busy["status"] = json!({"replicas": 1});
        busy["metadata"]["resourceVersion"] = "2".into();
        busy["metadata"]["annotations"] = json!({DEPLOYMENT_REVISION: "1"});
        busy["metadata"]["managedFields"] =
            json!([ours, {"manager": "kube-controller-manager", "subresource": "status"}]);
        assert_eq!(fingerprint(&busy), fingerprint(&before));

        for (pointer, value) in [("/spec/replicas", json!(2)), ("/metadata/managedFields/0/fieldsV1", json!({}))] {
            let mut changed = before.clone();
            *changed.pointer_mut(pointer).unwrap() = value;
            assert_ne!(fingerprint(&changed), fingerprint(&before), "{pointer}");
        }
    }
}
