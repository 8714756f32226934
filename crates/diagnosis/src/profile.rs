//! How a profile is doing on one cluster, from the ClusterSummary that Swell or Sveltos wrote.

use serde_json::Value;
use swell_manifest::Object;

/// Each list of a profile's spec, and the feature that reports on it.
pub const FEATURES: [(&str, &str); 3] =
    [("helmCharts", "Helm"), ("policyRefs", "Resources"), ("kustomizationRefs", "Kustomize")];

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema)]
pub enum Standing {
    Failed,
    Removing,
    Waiting,
    Provisioning,
    /// The cluster matches, and has no summary yet.
    Pending,
    Provisioned,
}

/// What it waits for. Sveltos also says when that is nothing.
pub fn wait_of(summary: &Value) -> Option<&str> {
    let is_over = |text: &str| ["", "no dependencies", "all dependencies deployed"].contains(&&*text.to_lowercase());
    ["/status/dependencies", "/status/suspensionReason"]
        .map(|at| summary.str_at(at))
        .into_iter()
        .find(|text| !is_over(text))
}

impl Standing {
    pub fn of(summary: &Value) -> Self {
        let (features, spec) = (summary.list_at("/status/featureSummaries"), &summary["spec"]["clusterProfileSpec"]);
        let has = |start: &str| features.iter().any(|feature| feature.str_at("/status").starts_with(start));
        // A feature that has not begun has no entry.
        let mut wanted = FEATURES.iter().filter(|(list, _)| spec[list].get(0).is_some());
        let is_whole = wanted.all(|(_, id)| features.iter().any(|feature| feature["featureID"] == *id));
        let is_done = is_whole && features.iter().all(|feature| feature["status"] == "Provisioned");
        match wait_of(summary) {
            _ if has("Failed") || !summary.str_at("/status/failureMessage").is_empty() => Self::Failed,
            _ if summary.is_deleting() || has("Removing") => Self::Removing,
            _ if is_done && !features.is_empty() => Self::Provisioned,
            Some(_) => Self::Waiting,
            // A profile may do nothing but depend on others.
            None if is_done && spec.is_object() && summary["status"]["dependencies"].is_string() => Self::Provisioned,
            None => Self::Provisioning,
        }
    }
}

#[test]
fn a_summary_is_provisioned_only_when_every_feature_is() {
    use serde_json::json;
    let standing = |dependencies: &str, statuses: &[&str]| {
        let features =
            statuses.iter().zip(FEATURES).map(|(status, (_, id))| json!({"featureID": id, "status": status}));
        let status = json!({"dependencies": dependencies, "featureSummaries": features.collect::<Value>()});
        Standing::of(&json!({"spec": {"clusterProfileSpec": {"helmCharts": [1], "policyRefs": [1]}}, "status": status}))
    };
    assert_eq!(standing("All dependencies deployed", &["Provisioned", "Provisioned"]), Standing::Provisioned);
    assert_eq!(standing("no dependencies", &["Provisioned"]), Standing::Provisioning);
    assert_eq!(standing("", &["Provisioned", "FailedNonRetriable"]), Standing::Failed);
    assert_eq!(standing("ClusterProfile cni is not fully deployed yet", &[]), Standing::Waiting);
    assert_eq!(standing("", &["Removing", "Removed"]), Standing::Removing);
}
