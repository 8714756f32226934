//! The objects of a typical small service, and the check that a cluster really has them.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::{Object, ObjectKey};
use swell_testbed::Api;

const RBAC: &str = "rbac.authorization.k8s.io";

pub fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = name.into();
    rest
}

pub fn deployment(name: &str) -> Value {
    let labels = json!({ "app": name });
    let container = json!({
        "name": "main",
        "image": format!("{name}:1.0"),
        "ports": [{ "containerPort": 8080 }],
        "envFrom": [{ "configMapRef": { "name": "settings-0" } }],
        "resources": { "requests": { "cpu": "100m", "memory": "64Mi" } },
        "readinessProbe": { "httpGet": { "path": "/ready", "port": 8080 } },
    });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    let spec = json!({ "replicas": 1, "selector": { "matchLabels": labels }, "template": template });
    object("apps/v1", "Deployment", name, json!({ "spec": spec }))
}

/// Ten objects in the namespace `name`, in the order they are best applied in.
pub fn service(name: &str) -> Vec<Value> {
    let config_map = |index| {
        let data = json!({ "owner": name, "config": format!("option-{index} = value\n").repeat(20) });
        object("v1", "ConfigMap", &format!("settings-{index}"), json!({ "data": data }))
    };
    let rbac = format!("{RBAC}/v1");
    let rules = json!([{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"] }]);
    let binding = json!({
        "roleRef": { "apiGroup": RBAC, "kind": "Role", "name": name },
        "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": name }],
    });
    let ports = json!([{ "port": 80, "targetPort": 8080 }]);
    let mut objects: Vec<_> = (0..4).map(config_map).collect();
    objects.extend([
        object("v1", "Secret", name, json!({ "data": { "token": "bG9hZHRlc3Q=" } })),
        object("v1", "ServiceAccount", name, json!({})),
        object(&rbac, "Role", name, json!({ "rules": rules })),
        object(&rbac, "RoleBinding", name, binding),
        object("v1", "Service", name, json!({ "spec": { "selector": { "app": name }, "ports": ports } })),
        deployment(name),
    ]);
    objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = name.into());
    objects
}

/// Fails unless the cluster has every field of every object, and every Deployment is available.
pub fn verify(api: &Api, objects: &[Value]) -> Result<()> {
    let mut live = HashMap::new();
    for kind in objects.iter().map(Object::kind).collect::<BTreeSet<_>>() {
        // The items of a list do not say their kind.
        live.extend(
            api.list(kind, "")?
                .into_iter()
                .map(|item| ((kind, item.namespace().to_owned(), item.name().to_owned()), item)),
        );
    }
    for object in objects {
        let found = live.get(&(object.kind(), object.namespace().into(), object.name().into())).unwrap_or(&Value::Null);
        let mut fields = object
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !["apiVersion", "kind"].contains(&name.as_str()));
        ensure!(
            fields.all(|(name, wanted)| contains(&found[name], wanted)),
            "{} is missing or differs",
            ObjectKey::of(object)
        );
        ensure!(object.kind() != "Deployment" || is_available(found), "{} is not available", ObjectKey::of(object));
    }
    Ok(())
}

pub fn is_available(deployment: &Value) -> bool {
    deployment["status"]["availableReplicas"] == deployment["spec"]["replicas"]
}

/// Equal, but for the fields that the server adds.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(name, wanted)| contains(&live[name], wanted)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}

#[test]
fn only_added_fields_are_forgiven() {
    let wanted = json!({ "ports": [{ "port": 80 }] });
    assert!(contains(&json!({ "ports": [{ "port": 80, "protocol": "TCP" }], "type": "ClusterIP" }), &wanted));
    for live in [json!(null), json!({}), json!({ "ports": [] }), json!({ "ports": [{ "port": 81 }] })] {
        assert!(!contains(&live, &wanted), "{live}");
    }
}
