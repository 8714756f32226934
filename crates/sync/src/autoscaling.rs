//! Which object an autoscaler scales.
//!
//! When `spec.replicas` leaves a manifest, an apply resets it to 1. If an autoscaler takes over, the count stays.

use serde_json::Value;
use swell_manifest::{Object, ObjectKey, split_api_version};

/// The workload that this HorizontalPodAutoscaler, or KEDA's ScaledObject, scales.
pub fn scaled_by(autoscaler: &Value) -> Option<ObjectKey> {
    if !matches!(
        (autoscaler.group(), autoscaler.kind()),
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject")
    ) {
        return None;
    }
    let target = autoscaler.at("/spec/scaleTargetRef")?;
    // KEDA's defaults.
    let group = target["apiVersion"].as_str().map_or("apps", |version| split_api_version(version).0);
    let kind = target["kind"].as_str().unwrap_or("Deployment");
    Some(ObjectKey::new(group, kind, autoscaler.namespace(), target["name"].as_str()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_autoscaler_names_a_workload_in_its_own_namespace() {
        let scaled = |version, kind, target| {
            let metadata = json!({"namespace": "shop"});
            scaled_by(
                &json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": {"scaleTargetRef": target}}),
            )
        };
        let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"});
        assert_eq!(
            scaled("autoscaling/v2", "HorizontalPodAutoscaler", rollout.clone()),
            Some(ObjectKey::new("argoproj.io", "Rollout", "shop", "web"))
        );
        assert_eq!(
            scaled("keda.sh/v1alpha1", "ScaledObject", json!({"name": "web"})),
            Some(ObjectKey::new("apps", "Deployment", "shop", "web"))
        );
        assert_eq!(scaled("example.com/v1", "ScaledObject", rollout), None);
    }
}
