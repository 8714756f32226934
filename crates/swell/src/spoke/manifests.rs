//! What a spoke's cluster is given.

use serde_json::{Value, json};

const NAME: &str = "swell-spoke";
const RBAC: &str = "rbac.authorization.k8s.io";

pub fn spoke(namespace: &str, image: &str, hub_address: &str, credentials: &str) -> Vec<Value> {
    let metadata = json!({ "name": NAME, "namespace": namespace });
    let labels = json!({ "app.kubernetes.io/name": NAME });
    let container = json!({
        "name": "shard",
        "image": image,
        "args": ["serve", "health-assessor", "applier", "planner"],
        "env": [
            { "name": "SWELL_NATS", "value": format!("tls://{hub_address}") },
            { "name": "SWELL_SPOKE", "valueFrom": { "secretKeyRef": { "name": NAME, "key": "credentials" } } },
            { "name": "SWELL_STATE_DIR", "value": "/state" },
        ],
        "volumeMounts": [{ "name": "state", "mountPath": "/state" }],
        "resources": { "requests": { "cpu": "50m", "memory": "128Mi" } },
        "securityContext": { "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"] } },
    });
    // No probes: it listens on loopback only, and one that is cut off from the hub must not be restarted.
    let pod = json!({
        "serviceAccountName": NAME,
        "securityContext": { "runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": { "type": "RuntimeDefault" } },
        "containers": [container],
        "volumes": [{ "name": "state", "emptyDir": {} }],
    });
    // New credentials must start a new Pod.
    let annotations =
        json!({ "swell.cd/credentials": swell_manifest::Digest::of_bytes(credentials.as_bytes()).to_string() });
    vec![
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }),
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata }),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": format!("{NAME}-{namespace}") },
            "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "kind": "ServiceAccount", "name": NAME, "namespace": namespace }],
        }),
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "credentials": credentials } }),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels, "annotations": annotations }, "spec": pod },
            },
        }),
    ]
}
