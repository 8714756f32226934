//! What a project allows, enforced in the pipeline.

use std::sync::{Arc, RwLock};

use crate::world::*;

#[test]
fn an_application_in_another_namespace_needs_the_setting_and_the_project() {
    let case = Private::up().start();
    case.create_namespace();
    case.commit_objects([config_map("settings", "x")]);
    case.apply(case.app_manifest(case.project(json!({}))).in_namespace(&case.name));
    let app = |accept: &dyn Fn(&Value) -> bool| case.wait("Application", &case.name, accept);

    let parameters = json!({ "data": { "application.namespaces": format!("elsewhere, /^{}$/", case.name) } });
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-cmd-params-cm", parameters));
    app(&|app| condition(app, "InvalidSpecError").is_some_and(|why| why.contains("is not permitted to use project")));
    assert!(!case.exists("ConfigMap", "settings"));

    case.project(json!({ "sourceNamespaces": [case.name] }));
    assert_eq!(app(&|app| sync(app) == "Synced")["status"]["controllerNamespace"], case.hub_namespace());
    let id = format!("{0}_{0}:/ConfigMap:{0}/settings", case.name);
    assert_eq!(case.get("ConfigMap", "settings").annotation("argocd.argoproj.io/tracking-id"), Some(id.as_str()));
}

#[test]
fn with_impersonation_every_request_has_only_the_tenants_rights() {
    let case = Private::up().settings(json!({ "application.sync.impersonation.enabled": "true" })).start();
    case.create_namespace();
    let rbac = "rbac.authorization.k8s.io";
    case.apply(object(
        &format!("{rbac}/v1"),
        "Role",
        "deploy",
        json!({ "rules": [{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"] }] }),
    ));
    let subjects = json!([{ "kind": "ServiceAccount", "name": "deployer", "namespace": case.name }]);
    let binding = json!({ "roleRef": { "apiGroup": rbac, "kind": "Role", "name": "deploy" }, "subjects": subjects });
    case.apply(object(&format!("{rbac}/v1"), "RoleBinding", "deploy", binding));
    case.commit_objects([config_map("kept", "1"), config_map("old", "x")]);
    case.create_app(case.project(json!({})).with(no_retries()));
    case.wait_condition("InvalidSpecError", "no matching service account");
    let refused = case.wait_phase("Error");
    assert!(sync(&refused) == "OutOfSync" && message(&refused).contains("no matching service account"), "{refused}");

    case.project(json!({ "destinationServiceAccounts": [{ "server": "*", "namespace": "*", "defaultServiceAccount": "deployer" }] }));
    case.synced();
    case.push_objects([config_map("kept", "2")]);
    case.synced();
    case.push_objects([config_map("kept", "2"), secret("beyond", json!({}))]);
    assert!(message(&case.wait_phase("Failed")).contains("cannot create resource \"secrets\""));

    let tenant = format!("system:serviceaccount:{}:deployer", case.name);
    assert_eq!(case.calls().filter(|entry| entry.impersonated != tenant).summary(), [""; 0]);
    case.writes().find("delete", "configmaps", "old");
}

#[test]
fn a_repository_secret_opens_its_repository_to_its_own_project_only() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "x")]);
    let secret =
        |project: &str| typed_secret("repository", &case.name, json!({ "url": case.repo.url(), "project": project }));
    case.apply_in_hub(secret("another"));
    case.create_app(case.project(json!({ "sourceRepos": [] })));
    case.wait_condition("InvalidSpecError", "is not permitted in project");
    case.apply_in_hub(secret(&case.name));
    case.synced();
}

#[test]
fn a_project_that_changes_stops_a_running_sync() {
    let case = Case::new();
    case.commit_objects([deployment("web", "hold"), secret("later", json!({})).wave(1)]);
    case.create_app(case.project(json!({})));
    case.wait_message("waiting for healthy state");
    case.project(json!({ "namespaceResourceBlacklist": [{ "group": "", "kind": "Secret" }] }));
    assert!(message(&case.wait_phase("Failed")).contains("resource :Secret is not permitted"));
    assert!(!case.exists("Secret", "later"));
}

#[test]
fn a_tenant_whose_writes_hang_delays_no_other() {
    let quick = Private::up().start();
    let slow = quick.sibling();
    slow.create_namespace();
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let (arrived, arrivals) = std::sync::mpsc::channel();
    let waiting = gate.clone();
    let _webhook = slow.validate("configmaps", move |_| {
        let _ = arrived.send(());
        drop(waiting.read());
        Verdict::Allow
    });
    let project = slow.project(json!({}));
    let file = |(app, index)| (format!("{app}/{index}.json"), config_map(&format!("map-{app}-{index}"), "x"));
    slow.commit((0..3).flat_map(|app| (0..10).map(move |index| (app, index))).map(file));
    for app in 0..3 {
        slow.create_app(project.clone().with(
            json!({ "metadata": { "name": format!("slow-{app}") }, "spec": { "source": { "path": app.to_string() } } }),
        ));
    }
    assert_eq!(arrivals.iter().take(12).count(), 12);

    quick.deploy([config_map("a", "x"), config_map("b", "x")]);
    assert_eq!(
        slow.calls().filter(|entry| entry.resource == "configmaps").summary(),
        [""; 0],
        "a slow request had to end first"
    );
    drop(closed);
}
