//! Clusters that are paused, disabled, limited or ambiguous.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;

use super::*;

const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

fn cascading() -> Value {
    json!({ "metadata": { "finalizers": [FINALIZER] } })
}

/// The hub's API server under its own address, which makes it a second cluster.
fn second_cluster(case: &Case) -> Value {
    let (hub, encode) = (&case.world.hub, |text: String| BASE64_STANDARD.encode(text));
    let identity = hub.admin_identity(&case.name).unwrap();
    let tls = json!({
        "caData": encode(hub.authority().pem()), "certData": encode(identity.certificate), "keyData": encode(identity.key),
    });
    let config = json!({ "tlsClientConfig": tls }).to_string();
    typed_secret("cluster", "second", json!({ "name": "second", "server": hub.url(), "config": config }))
}

fn to_second() -> Value {
    json!({ "spec": { "destination": { "server": null, "name": "second" } } })
}

fn deploy_to_second(case: &Case) {
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(to_second().with(cascading()));
    case.synced();
}

#[test]
fn a_paused_cluster_is_left_alone_until_it_is_resumed() {
    let case = Private::up().start();
    let [doomed, busy, elsewhere] = [(); 3].map(|()| case.sibling());
    case.apply_in_hub(second_cluster(&case));
    [&case, &doomed].into_iter().for_each(deploy_to_second);
    busy.commit_objects([deployment("database", "hold"), config_map("settings", "1").wave(1)]);
    busy.create_app(to_second());
    busy.wait_held("database");

    case.apply_in_hub(second_cluster(&case).annotated(SKIP, "1"));
    for case in [&case, &doomed, &busy] {
        case.wait_condition("WaitingWarning", "second, which is paused");
    }
    let paused = Timestamp::now();
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "by hand" } }));
    doomed.delete_app();
    busy.release("database");
    elsewhere.deploy([config_map("settings", "1")]);
    let (code, text) = check(&elsewhere, &[]);
    assert!(code == 0 && text.contains("its cluster's Secret has"), "{text}");
    let writes = case.audit(|entry| entry.user == case.name && entry.is_write() && entry.resource != "leases");
    assert_eq!(writes.since(paused).summary(), [""; 0]);
    assert!(doomed.app().is_deleting());

    case.apply_in_hub(second_cluster(&case));
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "1");
    case.wait_app("the condition to go", |app| condition(app, "WaitingWarning").is_none());
    busy.synced();
    doomed.wait_app_gone();
    assert!(!doomed.exists("ConfigMap", "settings"));
}

#[test]
fn a_deletion_waits_while_its_cluster_cannot_be_told_from_another() {
    let case = Private::up().start();
    case.apply_in_hub(second_cluster(&case));
    deploy_to_second(&case);
    case.apply_in_hub(typed_secret("cluster", "twin", json!({ "name": "second", "server": "https://127.0.0.1:1" })));
    case.wait_condition("InvalidSpecError", "both named");
    case.delete_app();
    case.wait_condition("DeletionError", "both named");
    assert!(case.exists("ConfigMap", "settings"));

    case.world.hub.api.delete("Secret", case.hub_namespace(), "twin").unwrap();
    case.wait_app_gone();
    assert!(!case.exists("ConfigMap", "settings"));
}

#[test]
fn the_hub_is_no_destination_while_it_is_disabled() {
    let case = Private::up().start();
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(cascading());
    case.synced();
    case.set_settings(json!({ "cluster.inClusterEnabled": "false" }));
    case.wait_condition("InvalidSpecError", "cluster.inClusterEnabled");
    let new = case.sibling();
    new.commit_objects([config_map("settings", "1")]);
    let admin = Admin::of(&case);
    let is_unlisted = || admin.call("GET", "/clusters", json!({})).1.list_at("/items").is_empty();
    case.until("the gateway to list no cluster", is_unlisted);
    assert!(admin.refused("POST", "/applications", new.app_manifest(json!({}))).contains("is disabled"));
    new.create_app(json!({}));
    new.wait_condition("InvalidSpecError", "is disabled");
    apply_set(
        &case,
        json!({ "clusters": {} }),
        json!({ "destination": { "server": "{{server}}", "namespace": "other" } }),
    );
    wait_set_error(&case, "is disabled");
    case.delete_app();
    case.wait_condition("DeletionError", "is disabled");
    assert_eq!(applications(&case), [new.name.as_str()]);
    assert!(case.exists("ConfigMap", "settings") && !new.exists("ConfigMap", "settings"));

    case.set_settings(json!({ "cluster.inClusterEnabled": "true" }));
    case.wait_gone("ConfigMap", "settings");
    new.synced();
}

#[test]
fn a_token_in_the_hubs_own_secret_takes_the_place_of_swells_account() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let case = Private::up().start();
    case.create_namespace();
    case.apply(object("v1", "ServiceAccount", "limited", json!({})));
    let rules = json!([
        { "apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"] },
        { "apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"] },
    ]);
    case.apply(object(RBAC, "ClusterRole", &case.name, json!({ "rules": rules })));
    let binding = json!({
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": case.name },
        "subjects": [{ "kind": "ServiceAccount", "namespace": case.name, "name": "limited" }],
    });
    case.apply(object(RBAC, "ClusterRoleBinding", &case.name, binding));
    let path = format!("/api/v1/namespaces/{}/serviceaccounts/limited/token", case.name);
    let request = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {} });
    let token = case.world.hub.api.request("POST", &path, Some(("application/json", &request))).unwrap();
    let config = json!({ "bearerToken": token["status"]["token"] }).to_string();
    case.apply_in_hub(typed_secret("cluster", "hub", json!({ "name": "in-cluster", "server": HUB, "config": config })));

    case.deploy([config_map("settings", "1")]);
    let writes = case.audit(|entry| entry.is_write() && entry.namespace == case.name && entry.name == "settings");
    assert_eq!(writes[0].user, format!("system:serviceaccount:{}:limited", case.name));
    case.push_objects([config_map("settings", "1"), service("web")]);
    case.wait_app("a refusal", |app| app["status"].to_string().contains("cannot create resource"));
    assert!(!case.exists("Service", "web"));
}
