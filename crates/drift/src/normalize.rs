//! Makes a manifest mean under server-side apply what it meant under Argo CD's client-side apply.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::names;
use swell_manifest::{Object, split_api_version};

/// Added by the Deployment controller just after each apply.
pub(crate) const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// What `kubectl get -o yaml` leaves in an exported manifest, and only the server may set.
const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Whether the API server itself defines the group, so that its objects pass through Go types.
pub fn is_built_in(group: &str) -> bool {
    const EXTENSIONS: [&str; 4] = ["gateway.networking", "snapshot.storage", "groupsnapshot.storage", "autoscaling"];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| !EXTENSIONS.contains(&name))
}

pub fn normalize(manifest: &mut Value) {
    let group = split_api_version(manifest.api_version()).0.to_owned();
    let kind = manifest.kind().to_owned();

    if let Some(metadata) = manifest.get_mut("metadata") {
        drop_nulls(metadata);
        for field in SERVER_METADATA {
            remove(metadata, field);
        }
    }
    manifest.remove_annotation(names::LAST_APPLIED);
    // A custom resource with no status subresource may hold users' data there.
    let status_is_data = manifest["status"].as_object().is_some_and(|status| !status.is_empty());
    if is_built_in(&group) || group == "argoproj.io" || !status_is_data {
        remove(manifest, "status");
    }
    if group.is_empty() && kind == "Secret" {
        fold_string_data(manifest);
    }
    // A CRD's schema may hold `default: null`; elsewhere a null would reset what others have set.
    if is_built_in(&group) && kind != "CustomResourceDefinition" {
        drop_nulls(manifest);
    }

    match (group.as_str(), kind.as_str()) {
        ("rbac.authorization.k8s.io", "ClusterRole") if manifest.get("aggregationRule").is_some() => {
            remove(manifest, "rules")
        }
        ("admissionregistration.k8s.io", _) => {
            let webhooks = manifest.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
            webhooks.for_each(|webhook| drop_placeholder_ca(webhook.get_mut("clientConfig")));
        }
        ("apiextensions.k8s.io", _) => {
            drop_placeholder_ca(manifest.pointer_mut("/spec/conversion/webhook/clientConfig"))
        }
        ("apiregistration.k8s.io", _) => drop_placeholder_ca(manifest.get_mut("spec")),
        ("", "PersistentVolumeClaim") if manifest["spec"]["volumeName"] == "" => {
            remove(&mut manifest["spec"], "volumeName")
        }
        ("apps", "Deployment") => manifest.remove_annotation(DEPLOYMENT_REVISION),
        _ => {}
    }
}

/// Drops the nulls that a refusal names, as client-side apply would have. Returns whether any went.
pub fn drop_refused_nulls(manifest: &mut Value, refusal: &str) -> bool {
    fn walk(value: &mut Value, path: &str, refusal: &str) -> bool {
        let mut dropped = false;
        match value {
            Value::Object(fields) => fields.retain(|name, field| {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                let refused = field.is_null() && refusal.contains(&format!("{path}: Invalid value: \"null\""));
                dropped |= refused || walk(field, &path, refusal);
                !refused
            }),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    dropped |= walk(item, &format!("{path}[{index}]"), refusal);
                }
            }
            _ => {}
        }
        dropped
    }
    refusal.contains("\"null\"") && walk(manifest, "", refusal)
}

/// The server keeps a key that is removed from `stringData`, since nobody owns its copy in `data`.
fn fold_string_data(secret: &mut Value) {
    let Some(strings) = secret["stringData"].as_object().cloned() else { return };
    // Anything else is left for the server to refuse.
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let has_sound_data = secret["data"].as_object().map_or(secret["data"].is_null(), |data| data.values().all(is_text));
    if !strings.values().all(is_text) || !has_sound_data {
        return;
    }
    remove(secret, "stringData");
    for (key, value) in strings {
        secret["data"][key] = STANDARD.encode(value.as_str().unwrap_or_default()).into();
    }
}

/// Charts ship an empty bundle, or one newline, for an injector to replace.
fn drop_placeholder_ca(config: Option<&mut Value>) {
    if let Some(config) = config.filter(|config| config["caBundle"] == "" || config["caBundle"] == "Cg==") {
        remove(config, "caBundle");
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut() {
                // `key:` with nothing after it is an empty string in these maps, not an absent key.
                if let ("data", Value::Object(data)) = (name.as_str(), &mut *field) {
                    data.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
                }
                drop_nulls(field);
            }
            fields.retain(|_, field| !field.is_null());
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub(crate) fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(mut manifest: Value) -> Value {
        normalize(&mut manifest);
        manifest
    }

    #[test]
    fn nulls_go_from_built_in_kinds_only() {
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": null}, "status": {"replicas": 1}});
        assert_eq!(normalized(deployment), json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {}}));
        let custom = json!({"apiVersion": "example.com/v1", "kind": "Release", "spec": {"values": {"a": null}}});
        assert_eq!(normalized(custom.clone()), custom);
    }

    #[test]
    fn string_data_wins_over_data() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "y", "c": null}});
        assert_eq!(
            normalized(secret),
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eQ==", "b": "eA==", "c": ""}})
        );
    }

    #[test]
    fn only_the_nulls_that_were_refused_go() {
        let mut manifest = json!({"spec": {"items": [{"size": null}], "values": {"size": null}}});
        let refusal =
            r#"spec.items[0].size: Invalid value: "null": spec.items[0].size in body must be of type integer: "null""#;
        assert!(drop_refused_nulls(&mut manifest, refusal));
        assert_eq!(manifest, json!({"spec": {"items": [{}], "values": {"size": null}}}));
        assert!(!drop_refused_nulls(&mut manifest, refusal));
    }
}
