//! What the server defaults or rewrites is not drift; a real change always is.

use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;

use crate::world::*;

/// Drops every remembered verdict, and so has the API server judge each object anew.
#[track_caller]
fn assert_in_sync(case: &Case) {
    let before = Timestamp::now();
    let app = case.hard_refresh();
    assert_eq!(
        (sync(&app), &app["status"]["conditions"]),
        ("Synced", &Value::Null),
        "{:#}",
        app["status"]["resources"]
    );
    assert!(case.calls().since(before).iter().any(|entry| entry.dry_run), "nothing was asked");
    assert_eq!(case.writes().since(before).summary(), [""; 0]);
}

fn watching(case: &Case, objects: impl IntoIterator<Item = Value>, patch: Value) {
    case.commit_objects(objects);
    case.create_app(no_self_heal().with(patch));
    case.wait_app("the first sync", |app| phase(app) == "Succeeded" && sync(app) == "Synced");
}

fn ignoring(rule: Value) -> Value {
    json!({ "spec": { "ignoreDifferences": [rule] } })
}

#[test]
fn what_the_server_rewrites_is_not_drift() {
    let case = Case::new();
    let name = &case.name;
    let manifests = format!(
        r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: db, creationTimestamp: null, annotations: {{}}, resourceVersion: "12", uid: exported}}
spec:
  replicas: null
  selector: {{matchLabels: {{app: db}}}}
  template:
    metadata: {{labels: {{app: db}}, creationTimestamp: null}}
    spec:
      tolerations: []
      hostNetwork: false
      containers:
      - {{name: main, image: db, env: [{{name: EMPTY, value: ""}}], ports: [{{containerPort: 5432}}], resources: {{limits: {{cpu: 0.5, memory: 1024Mi}}, requests: null}}}}
  volumeClaimTemplates:
  - metadata: {{name: data}}
    spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1024Mi}}}}}}
status: {{replicas: 7}}
---
{{apiVersion: v1, kind: Service, metadata: {{name: db}}, spec: {{type: NodePort, clusterIP: "", ports: [{{port: 5432}}]}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{password: secret}}}}
---
{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: db}}, spec: {{podSelector: {{}}, ingress: []}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{name: {name}}}
aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: "true"}}}}]}}
rules: []
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {name}}}
webhooks:
- {{name: idle.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{caBundle: Cg==, service: {{namespace: {name}, name: none}}}}}}
"#
    );
    let group = format!("{name}.example.com");
    let mut definition = crd(&group, "Widget");
    let spec =
        json!({ "type": "object", "default": {}, "properties": { "size": { "type": "integer", "default": 3 } } });
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({ "spec": spec });
    case.commit([("rewritten.yaml", manifests)]);
    watching(
        &case,
        [definition, object(&format!("{group}/v1"), "Widget", "w", json!({ "status": { "exported": true } }))],
        json!({}),
    );

    case.wait("ClusterRole", name, |role| !role.list_at("/rules").is_empty());
    case.patch(
        "ValidatingWebhookConfiguration",
        name,
        json!([{ "op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "aW5qZWN0ZWQ=" }]),
    );
    case.patch(
        "StatefulSet",
        "db",
        json!({ "spec": { "replicas": 2 }, "metadata": { "annotations": { "reconcile-at": "now" } } }),
    );
    assert_in_sync(&case);
}

#[test]
fn what_a_mutating_webhook_does_is_not_drift() {
    let case = Case::new();
    case.create_namespace();
    let stamps = AtomicUsize::new(0);
    let _webhook = case.mutate("configmaps", move |_| {
        Verdict::Patch(json!([
            { "op": "add", "path": "/data/stamp", "value": stamps.fetch_add(1, Ordering::Relaxed).to_string() },
            { "op": "replace", "path": "/data/value", "value": "rewritten" },
        ]))
    });
    watching(&case, [config_map("settings", "git").labelled("ours", "git")], json!({}));
    assert_in_sync(&case);

    case.patch("ConfigMap", "settings", json!({}).labelled("ours", "hand"));
    case.wait_sync("OutOfSync");
    case.patch("ConfigMap", "settings", json!({}).labelled("ours", "git"));
    case.wait_sync("Synced");

    case.patch_app(json!({}).annotated("argocd.argoproj.io/compare-options", "IncludeMutationWebhook=true"));
    case.wait_sync("OutOfSync");
}

#[test]
fn a_dead_webhook_makes_a_guess_and_a_warning_but_no_drift() {
    let case = Case::new();
    watching(&case, [config_map("settings", "x")], json!({}));
    let webhook = case.validate("configmaps", |_| Verdict::Allow);
    webhook.down();
    let app = case.hard_refresh();
    assert_eq!(sync(&app), "Synced");
    assert!(condition(&app, "ComparisonWarning").unwrap().contains("failed calling webhook"));

    webhook.up();
    case.wait_app("the warning to go", |app| app["status"]["conditions"].is_null());
}

#[test]
fn every_kind_of_real_change_is_seen() {
    let case = Case::new();
    let mut web = deployment("web", "web:1")
        .with(json!({ "spec": { "template": { "spec": { "nodeSelector": { "kubernetes.io/os": "linux" } } } } }));
    web["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["--fast"]);
    watching(&case, [web, secret("key", json!({ "token": "git" }))], json!({}));

    let pod = "/spec/template/spec";
    for (kind, name, change) in [
        ("Deployment", "web", json!({ "op": "replace", "path": "/spec/replicas", "value": 2 })),
        (
            "Deployment",
            "web",
            json!({ "op": "replace", "path": format!("{pod}/containers/0/image"), "value": "web:2" }),
        ),
        ("Deployment", "web", json!({ "op": "remove", "path": format!("{pod}/containers/0/args") })),
        ("Deployment", "web", json!({ "op": "add", "path": format!("{pod}/nodeSelector/zone"), "value": "b" })),
        ("Secret", "key", json!({ "op": "replace", "path": "/data/token", "value": "aGFuZA==" })),
    ] {
        case.patch(kind, name, json!([change]));
        case.wait_app(&format!("{change} to be seen"), |app| resource(app, name)["status"] == "OutOfSync");
        assert_eq!(sync(&case.run_sync(json!({}))), "Synced");
    }
    case.delete("Secret", "key");
    case.wait_app("the deletion to be seen", |app| resource(app, "key")["health"]["status"] == "Missing");
}

#[test]
fn a_key_removed_from_string_data_goes() {
    let case = Case::new();
    case.deploy([secret("keys", json!({ "old": "1", "new": "2" }))]);
    case.push_objects([secret("keys", json!({ "new": "2" }))]);
    case.synced();
    assert_eq!(case.get("Secret", "keys")["data"], json!({ "new": "Mg==" }));
}

#[test]
fn all_three_forms_of_ignore_differences_hide_only_their_fields() {
    let case = Case::new();
    let data = json!({ "data": { "pointer": "git", "jq": "git", "manager": "git" } });
    let rule = json!({ "kind": "ConfigMap", "jsonPointers": ["/data/pointer"], "jqPathExpressions": [".data.jq"], "managedFieldsManagers": ["tuner"] });
    watching(&case, [config_map("settings", "git").with(data)], ignoring(rule));
    case.patch("ConfigMap", "settings", json!({ "data": { "pointer": "hand", "jq": "hand" } }));
    case.patch_as("tuner", "ConfigMap", "settings", json!({ "data": { "manager": "tuned" } }));
    assert_in_sync(&case);

    case.patch("ConfigMap", "settings", json!({ "data": { "value": "hand" } }));
    case.wait_sync("OutOfSync");
    // Without RespectIgnoreDifferences, a sync writes Git's values all the same.
    case.run_sync(json!({}));
    assert_eq!(case.get("ConfigMap", "settings")["data"]["pointer"], "git");
}

#[test]
fn a_system_wide_rule_takes_effect_at_once() {
    let case = Private::up().start();
    watching(&case, [config_map("settings", "git")], json!({}));
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "hand" } }));
    case.wait_sync("OutOfSync");
    case.set_settings(json!({ "resource.customizations.ignoreDifferences.ConfigMap": "jsonPointers: [/data/value]" }));
    case.wait_sync("Synced");
}

#[test]
fn respecting_ignored_fields_does_not_race_an_autoscaler() {
    let case = Case::new();
    let rule = json!({ "group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"] });
    watching(&case, [deployment("web", "web:1")], ignoring(rule).with(options(&["RespectIgnoreDifferences=true"])));
    assert_eq!(case.get("Deployment", "web")["spec"]["replicas"], 1);

    // The autoscaler acts between Swell's read and its write.
    let (cluster, namespace) = (case.cluster.clone(), case.name.clone());
    let _autoscaler = case.validate("deployments", move |request| {
        if request["dryRun"] == false && request["object"].str_at("/spec/template/spec/containers/0/image") == "web:2" {
            cluster.api.patch("Deployment", &namespace, "web/scale", &json!({ "spec": { "replicas": 3 } })).unwrap();
        }
        Verdict::Allow
    });
    case.push_objects([deployment("web", "web:2")]);
    case.synced();
    assert_eq!(case.get("Deployment", "web")["spec"]["replicas"], 3);
}

#[test]
fn an_extraneous_object_may_be_ignored() {
    let case = Case::new();
    let generated = config_map("generated", "x").annotated("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
    watching(&case, [config_map("kept", "x"), generated], policy(json!({ "automated": { "prune": false } })));
    case.push_objects([config_map("kept", "x")]);
    assert_eq!(resource(&case.synced(), "generated")["requiresPruning"], true);
}

#[test]
fn fields_added_by_hand_are_reverted_only_on_request() {
    let case = Case::new();
    case.deploy([deployment("web", "web:1")]);
    let add = |path: &str, value| json!([{ "op": "add", "path": path, "value": value }]);
    case.patch_as(
        "kubectl-edit",
        "Deployment",
        "web",
        add("/spec/template/spec/containers/0/env", json!([{ "name": "DEBUG", "value": "1" }])),
    );
    case.patch_as("an-operator", "Deployment", "web", add("/spec/minReadySeconds", json!(0)));
    case.patch_as("an-operator", "Deployment", "web", json!({}).labelled("theirs", "x"));
    assert_in_sync(&case);

    case.patch_app(json!({}).annotated("swell.cd/revert-manual-edits", "true"));
    let web = case.wait("Deployment", "web", |web| web.list_at("/spec/template/spec/containers/0/env").is_empty());
    assert_eq!(web.label("theirs"), Some("x"));
    case.synced();
    assert_in_sync(&case);
}

#[test]
fn status_churn_and_a_restart_cost_no_call_and_no_status_write() {
    let case = Private::up().start();
    let group = format!("{}.example.com", case.name);
    let kind = format!("Widget.{group}");
    case.deploy([
        crd(&group, "Widget"),
        object(&format!("{group}/v1"), "Widget", "busy", json!({})),
        deployment("web", "web:1"),
    ]);
    let version = case.app().resource_version().to_owned();
    let deployed = Timestamp::now();

    for count in 0..20 {
        case.patch_status(&kind, "busy", json!({ "heartbeat": count }));
    }
    assert_eq!(case.app().resource_version(), version);
    case.refresh();
    case.swell().stop(ALL).unwrap();
    case.restart(ALL);
    assert_eq!(sync(&case.refresh()), "Synced");
    assert_eq!(case.calls().since(deployed).summary(), [""; 0]);
}
