//! A sync that changes, in an early wave, what its later waves are allowed to do.

use crate::world::*;

const RBAC: &str = "rbac.authorization.k8s.io";

fn rbac(kind: &str, name: &str, rest: Value) -> Value {
    object(&format!("{RBAC}/v1"), kind, name, rest)
}

/// Lets the case's deployer make namespaces and bindings, and returns the wave that gives it its other rights.
fn first_wave(case: &Case) -> [Value; 2] {
    let (bootstrap, deploy) = (format!("{}-bootstrap", case.name), format!("{}-deploy", case.name));
    let binding = |kind: &str, role: &str| {
        let subjects = json!([{ "kind": "ServiceAccount", "name": "deployer", "namespace": case.name }]);
        rbac(
            kind,
            role,
            json!({ "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": role }, "subjects": subjects }),
        )
    };
    let rules = json!([
        { "apiGroups": ["", RBAC], "resources": ["namespaces", "rolebindings"], "verbs": ["*"] },
        { "apiGroups": [RBAC], "resources": ["clusterroles"], "resourceNames": [deploy], "verbs": ["bind"] },
    ]);
    case.apply(rbac("ClusterRole", &bootstrap, json!({ "rules": rules })));
    case.apply(binding("ClusterRoleBinding", &bootstrap));
    let rules = json!([{ "apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"] }]);
    case.apply(rbac("ClusterRole", &deploy, json!({ "rules": rules })));
    [namespace(&case.name).wave(-1), binding("RoleBinding", &deploy).wave(-1)]
}

/// Creates an Application that syncs once, as the deployer, and returns it when that sync has ended.
fn sync_as_deployer(case: &Case) -> Value {
    let accounts = json!([{ "server": "*", "namespace": "*", "defaultServiceAccount": "deployer" }]);
    let everything = json!([{ "group": "*", "kind": "*" }]);
    let project =
        case.project(json!({ "destinationServiceAccounts": accounts, "clusterResourceWhitelist": everything }));
    case.create_app(project.with(no_retries()).with(options(&[])));
    case.wait_app("the sync to end", |app| ["Succeeded", "Failed", "Error"].contains(&phase(app)))
}

#[test]
fn an_early_wave_gives_the_deployer_the_rights_for_the_next() {
    let case = Private::up().settings(json!({ "application.sync.impersonation.enabled": "true" })).start();
    case.commit_objects(first_wave(&case).into_iter().chain([config_map("settings", "1")]));
    let app = sync_as_deployer(&case);
    assert_eq!(phase(&app), "Succeeded", "{}", message(&app));
    let deployer = format!("system:serviceaccount:{}:deployer", case.name);
    assert_eq!(case.writes().find("patch", "configmaps", "settings").impersonated, deployer);

    // Before a generated value is written, Swell looks for one to keep.
    let chart = case.sibling();
    let [namespace, binding] = first_wave(&chart).map(|object| object.to_string());
    let login =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: p{{ randAlphaNum 16 }} }";
    chart.commit([
        ("Chart.yaml", "apiVersion: v2\nname: tenant\nversion: 1.0.0"),
        ("templates/namespace.yaml", namespace.as_str()),
        ("templates/binding.yaml", binding.as_str()),
        ("templates/login.yaml", login),
    ]);
    let app = sync_as_deployer(&chart);
    assert_eq!(phase(&app), "Succeeded", "{}", message(&app));
    assert!(chart.exists("Secret", "login"));
}

#[test]
fn an_early_wave_relaxes_the_policy_that_would_deny_the_next() {
    let case = Case::new();
    let enforcing = |level| namespace(&case.name).labelled("pod-security.kubernetes.io/enforce", level).wave(-1);
    case.commit_objects([enforcing("restricted")]);
    case.create_app(no_retries());
    case.synced();
    case.wait_exists("ServiceAccount", "default");

    let pod = object("v1", "Pod", "agent", json!({ "spec": { "containers": [{ "name": "main", "image": "agent" }] } }));
    case.push_objects([enforcing("restricted"), pod.clone(), config_map("settings", "1")]);
    assert!(message(&case.wait_phase("Failed")).contains("violates PodSecurity"));
    assert!(!case.exists("ConfigMap", "settings"));

    case.push_objects([enforcing("privileged"), pod, config_map("settings", "1")]);
    case.synced();
}
