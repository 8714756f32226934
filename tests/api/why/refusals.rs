//! Writes that the API server refuses.

use super::*;

fn refused(object: Value, code: &str, parts: &[&str]) -> Value {
    let case = Case::new();
    case.try_objects([object]);
    case.wait_finding(code, parts)
}

#[test]
fn metadata_that_is_too_large() {
    let large = config_map("large", "x").annotated("note", &"x".repeat(300_000));
    assert_eq!(refused(large, "annotations-too-large", &[])["field"], "metadata.annotations");
    let long = config_map("long", "x").labelled("release", &"x".repeat(64));
    assert_eq!(refused(long, "label-too-long", &[])["field"], "metadata.labels");
}

#[test]
fn a_value_that_needs_quotes() {
    let containers = json!([{ "name": "main", "image": "web:1", "env": [{ "name": "PORT", "value": 8080 }] }]);
    let web =
        deployment("web", "web:1").with(json!({ "spec": { "template": { "spec": { "containers": containers } } } }));
    assert_eq!(
        refused(web, "needs-quotes", &[])["field"],
        r#"spec.template.spec.containers[name="main"].env[name="PORT"].value"#
    );
    let pin = refused(secret("pin", json!({ "pin": 47114711 })), "needs-quotes", &["pin"]);
    assert!(!pin.to_string().contains("47114711"), "{pin}");
    refused(
        config_map("label", "x").with(json!({ "metadata": { "labels": { "on": true } } })),
        "needs-quotes",
        &["metadata.labels"],
    );
}

#[test]
fn fields_that_are_unknown_or_invalid() {
    let web = |spec: Value| deployment("web", "web:1").with(json!({ "spec": spec }));
    assert_eq!(refused(web(json!({ "replica": 2 })), "unknown-field", &[])["field"], "spec.replica");
    assert_eq!(refused(web(json!({ "replicas": -1 })), "invalid-value", &[])["field"], "spec.replicas");
}

#[test]
fn kinds_and_versions_that_are_not_served() {
    refused(
        object("nobody.example.com/v1", "Gadget", "one", json!({})),
        "crd-missing",
        &["Gadget in nobody.example.com/v1"],
    );
    refused(object("policy/v1beta1", "PodSecurityPolicy", "old", json!({})), "version-not-served", &["policy/v1beta1"]);
    refused(object("batch/v1beta1", "CronJob", "old", json!({})), "version-not-served", &[]);
}

#[test]
fn a_field_that_cannot_change() {
    let case = Case::new();
    case.try_objects([deployment("web", "web:1")]);
    case.synced();
    let labels = json!({ "tier": "front" });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels } } });
    case.push_objects([deployment("web", "web:1").with(json!({ "spec": spec }))]);
    assert_eq!(case.wait_finding("immutable-field", &[])["field"], "spec.selector");
}

#[test]
fn webhooks_that_deny_or_are_down() {
    let case = Case::new();
    case.create_namespace();
    let webhook = case.validate("services", |_| Verdict::Deny("the hook failed: namespaces \"x\" not found".into()));
    case.try_objects([service("web")]);
    assert_eq!(case.wait_finding("policy-denied", &["judge.testbed.swell.cd"])["fix"], Value::Null);
    webhook.down();
    case.push_objects([service("api")]);
    case.wait_finding("webhook-down", &["judge.testbed.swell.cd"]);
}

#[test]
fn a_webhook_whose_service_is_gone() {
    let case = Case::new();
    case.create_namespace();
    let webhook = json!({
        "name": "gone.testbed.swell.cd",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": { "service": { "namespace": case.name, "name": "uninstalled" } },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"] }],
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": case.name } },
    });
    case.apply(object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        &case.name,
        json!({ "webhooks": [webhook] }),
    ));
    let (path, probe) = (format!("/api/v1/namespaces/{}/secrets?dryRun=All", case.name), secret("probe", json!({})));
    case.until("the webhook", || case.cluster.api.request("POST", &path, Some(("application/json", &probe))).is_err());
    case.try_objects([secret("token", json!({}))]);
    case.wait_finding("webhook-service-missing", &["the Service uninstalled"]);
}

#[test]
fn a_namespace_that_is_being_deleted() {
    let case = Case::new();
    case.create_namespace();
    case.apply(config_map("anchor", "x").with(json!({ "metadata": { "finalizers": ["example.com/hold"] } })));
    case.delete("Namespace", &case.name);
    case.wait("ConfigMap", "anchor", |anchor| anchor["metadata"]["deletionTimestamp"].is_string());
    case.try_objects([config_map("settings", "x")]);
    case.wait_finding("namespace-terminating", &[&case.name]);
    case.patch("ConfigMap", "anchor", json!({ "metadata": { "finalizers": null } }));
}

#[test]
fn a_quota_that_stops_an_object_or_its_pods() {
    let case = Case::new();
    case.create_namespace();
    case.apply(object("v1", "ResourceQuota", "small", json!({ "spec": { "hard": { "services": "0", "pods": "0" } } })));
    case.wait("ResourceQuota", "small", |quota| quota["status"]["used"].is_object());
    case.try_objects([service("web")]);
    case.wait_finding("quota-exceeded", &["ResourceQuota small"]);
    case.push_objects([deployment("web", "web:1")]);
    case.wait_finding("quota-exceeded", &["Deployment web is Progressing: the ResourceQuota small"]);
}

#[test]
fn an_account_without_the_right() {
    let case = Private::up().settings(json!({ "application.sync.impersonation.enabled": "true" })).start();
    case.create_namespace();
    let accounts = json!([{ "server": "*", "namespace": "*", "defaultServiceAccount": "deployer" }]);
    let project = case.project(json!({ "destinationServiceAccounts": accounts }));
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(no_retries().with(project).with(json!({ "spec": { "syncPolicy": { "syncOptions": null } } })));
    case.wait_findings("rbac-forbidden", &[":deployer", "configmaps"]);
}
