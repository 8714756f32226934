//! Admission webhooks over the case's namespace.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_testbed::{AdmissionServer, Cluster, Verdict};

use super::{Case, HAND, Manifest, config_map, object, unique_name};

/// Registered until it is dropped. While it is down, the API server refuses what it would have judged.
pub struct Webhook {
    server: AdmissionServer,
    cluster: Arc<Cluster>,
    kind: &'static str,
    name: String,
}

impl Webhook {
    pub fn down(&self) {
        self.server.http.down();
    }

    pub fn up(&self) {
        self.server.http.up().unwrap();
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = self.cluster.api.delete(self.kind, "", &self.name);
    }
}

/// `decide` gets the `request` of every create, update and delete of `resource` (a plural) in the case's namespace,
/// dry runs included, and may block for up to 30 seconds. The webhook is in force when these return.
impl Case {
    #[track_caller]
    pub fn mutate(&self, resource: &str, decide: impl Fn(&Value) -> Verdict + Send + Sync + 'static) -> Webhook {
        self.register("MutatingWebhookConfiguration", &self.name, resource, decide)
    }

    #[track_caller]
    pub fn validate(&self, resource: &str, decide: impl Fn(&Value) -> Verdict + Send + Sync + 'static) -> Webhook {
        self.register("ValidatingWebhookConfiguration", &self.name, resource, decide)
    }

    /// The same in the namespace of a private hub.
    #[track_caller]
    pub fn validate_in_hub(
        &self,
        resource: &str,
        decide: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Webhook {
        self.register("ValidatingWebhookConfiguration", self.hub_namespace(), resource, decide)
    }

    #[track_caller]
    fn register(
        &self,
        kind: &'static str,
        namespace: &str,
        resource: &str,
        decide: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Webhook {
        let name = unique_name();
        let probe_name = name.clone();
        let decide = move |request: &Value| {
            if request["name"] == probe_name { Verdict::Deny("in force".into()) } else { decide(request) }
        };
        let server = AdmissionServer::start(decide).unwrap();
        let webhook = |role: &str, resource: &str, namespace: &str, objects: Value| {
            let operations = ["CREATE", "UPDATE", "DELETE"];
            json!({
                "name": format!("{role}.testbed.swell.cd"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": server.client_config(),
                "rules": [{ "apiGroups": ["*"], "apiVersions": ["*"], "operations": operations, "resources": [resource] }],
                "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } },
                "objectSelector": objects,
            })
        };
        // The API server takes a moment to load a configuration. Once it refuses the probe, it has.
        let webhooks = [
            webhook("judge", resource, namespace, json!({})),
            webhook("probe", "configmaps", "default", json!({ "matchLabels": { "probe": name } })),
        ];
        self.apply(object("admissionregistration.k8s.io/v1", kind, &name, json!({ "webhooks": webhooks })));
        let probe = config_map(&name, "").labelled("probe", &name);
        let path = format!("/api/v1/namespaces/default/configmaps?dryRun=All&fieldManager={HAND}");
        let send_probe = || self.cluster.api.request("POST", &path, Some(("application/json", &probe)));
        let refusal = || send_probe().err().map(|error| format!("{error:#}")).unwrap_or_default();
        self.eventually("the webhook to be in force", refusal, |refusal| refusal.contains("in force"));
        Webhook { server, cluster: self.cluster.clone(), kind, name }
    }
}
