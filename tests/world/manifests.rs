//! Small manifests to build tests from. An image called `hold` or `fail`, or tagged so, steers the kubelet.

use serde_json::{Value, json};

/// One YAML document, read as kubectl would.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    swell_manifest::yaml::read_one(text.as_bytes()).unwrap()
}

/// An object whose other fields are `rest`.
pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } }).with(rest)
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

/// Holds `value` under the key `value`.
pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({ "data": { "value": value } }))
}

pub fn secret(name: &str, string_data: Value) -> Value {
    object("v1", "Secret", name, json!({ "stringData": string_data }))
}

/// A Secret that Swell reads as a `repository`, `repo-creds` or `cluster`.
pub fn typed_secret(secret_type: &str, name: &str, string_data: Value) -> Value {
    secret(name, string_data).labelled("argocd.argoproj.io/secret-type", secret_type)
}

/// One replica of one container, called `main`.
pub fn deployment(name: &str, image: &str) -> Value {
    let labels = json!({ "app": name });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": containers(image) } });
    let spec = json!({ "replicas": 1, "selector": { "matchLabels": labels }, "template": template });
    object("apps/v1", "Deployment", name, json!({ "spec": spec }))
}

/// Fails with its first Pod.
pub fn job(name: &str, image: &str) -> Value {
    let template = json!({ "spec": { "restartPolicy": "Never", "containers": containers(image) } });
    object("batch/v1", "Job", name, json!({ "spec": { "backoffLimit": 0, "template": template } }))
}

pub fn service(name: &str) -> Value {
    object("v1", "Service", name, json!({ "spec": { "selector": { "app": name }, "ports": [{ "port": 80 }] } }))
}

/// A namespaced kind in version `v1`, with any fields and a status subresource. Give each test its own group.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": schema, "subresources": { "status": {} } });
    let spec = json!({ "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] });
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), json!({ "spec": spec }))
}

fn containers(image: &str) -> Value {
    json!([{ "name": "main", "image": image }])
}

pub trait Manifest: Sized {
    /// Applies a JSON merge patch.
    fn with(self, patch: Value) -> Self;

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({ "metadata": { "annotations": { key: value } } }))
    }

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({ "metadata": { "labels": { key: value } } }))
    }

    fn in_namespace(self, namespace: &str) -> Self {
        self.with(json!({ "metadata": { "namespace": namespace } }))
    }

    fn wave(self, wave: i32) -> Self {
        self.annotated("argocd.argoproj.io/sync-wave", &wave.to_string())
    }

    fn hook(self, phases: &str) -> Self {
        self.annotated("argocd.argoproj.io/hook", phases)
    }

    fn sync_options(self, options: &str) -> Self {
        self.annotated("argocd.argoproj.io/sync-options", options)
    }
}

impl Manifest for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }
}
