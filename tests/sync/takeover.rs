//! Objects and Applications that Argo CD left, and manifests that only its client-side apply accepts.

use crate::world::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CONTAINER: &str = "/spec/template/spec/containers/0";

fn tracked(case: &Case, object: &Value) -> Value {
    let id = format!("{0}:{1}/{2}:{0}/{3}", case.name, object.group(), object.kind(), object.name());
    object.clone().in_namespace(&case.name).annotated("argocd.argoproj.io/tracking-id", &id)
}

/// What a client-side apply under this field manager leaves of a new object.
fn apply_client_side(case: &Case, manager: &str, object: Value) {
    let path = format!("{}?fieldManager={manager}", case.cluster.api.path(object.kind(), &case.name, "").unwrap());
    let body = object.clone().annotated(LAST_APPLIED, &object.to_string());
    case.cluster.api.request("POST", &path, Some(("application/json", &body))).unwrap();
}

fn web(container: Value) -> Value {
    let mut web = deployment("web", "web:1");
    json_patch::merge(web.pointer_mut(CONTAINER).unwrap(), &container);
    web
}

#[test]
fn taking_over_writes_nothing_keeps_history_and_later_removes_fields() {
    let case = Case::new();
    let env = json!({ "env": [{ "name": "KEPT", "value": "1" }, { "name": "LEAVING", "value": "1" }] });
    let settings = config_map("settings", "x").with(json!({ "data": { "leaving": "x" } }));
    let hook = job("migrate", "done").hook("PreSync");
    case.create_namespace();
    apply_client_side(&case, "argocd-controller", tracked(&case, &web(env.clone())));
    apply_client_side(&case, "argocd-controller", tracked(&case, &hook));
    case.cluster.api.apply("argocd-controller", &case.name, &tracked(&case, &settings)).unwrap();

    let commit = case.commit_objects([web(env), settings, hook]);
    let source = case.app_manifest(json!({}))["spec"]["source"].clone();
    let at = "2026-01-01T00:00:00Z";
    let history = json!([{ "id": 7, "revision": commit, "source": source, "deployedAt": at, "initiatedBy": { "automated": true } }]);
    let operation = json!({ "initiatedBy": { "automated": true }, "retry": { "limit": 5 }, "sync": { "revision": commit, "prune": true } });
    let state = json!({ "operation": operation, "phase": "Succeeded", "startedAt": at, "finishedAt": at, "syncResult": { "revision": commit, "source": source } });
    case.create_app(json!({ "status": { "history": history, "operationState": state } }));
    let app = case.synced();
    assert_eq!((&app["status"]["history"], &app["status"]["operationState"]), (&history, &state));
    assert_eq!(case.writes().summary(), [""; 0]);

    case.push_objects([web(json!({ "env": [{ "name": "KEPT", "value": "1" }] })), config_map("settings", "x")]);
    assert_eq!(case.synced()["status"]["history"][1]["id"], 8);
    let live = case.get("Deployment", "web");
    assert_eq!(live.pointer(CONTAINER).unwrap()["env"], json!([{ "name": "KEPT", "value": "1" }]));
    assert!(!live.annotation(LAST_APPLIED).unwrap().contains("LEAVING"), "Argo CD could not go on from here");
    assert_eq!(case.get("ConfigMap", "settings")["data"], json!({ "value": "x" }));
    assert_eq!(sync(&case.hard_refresh()), "Synced");
}

#[test]
fn an_operation_that_argo_began_is_finished_without_running_its_hook_again() {
    let case = Case::new();
    let commit = case.commit_objects([job("migrate", "hold").hook("PreSync"), config_map("settings", "x")]);
    case.create_namespace();
    let finalizer = json!({ "metadata": { "finalizers": ["argocd.argoproj.io/hook-finalizer"] } });
    apply_client_side(
        &case,
        "argocd-controller",
        tracked(&case, &job("migrate", "hold").hook("PreSync").with(finalizer)),
    );

    let source = case.app_manifest(json!({}))["spec"]["source"].clone();
    let operation =
        json!({ "initiatedBy": { "automated": true }, "retry": { "limit": 5 }, "sync": { "revision": commit } });
    let running = json!({ "group": "batch", "version": "v1", "kind": "Job", "namespace": case.name, "name": "migrate", "hookType": "PreSync", "hookPhase": "Running", "syncPhase": "PreSync" });
    let state = json!({ "operation": operation, "phase": "Running", "startedAt": "2026-01-01T00:00:00Z", "syncResult": { "revision": commit, "source": source, "resources": [running] } });
    case.create_app(json!({ "operation": operation, "status": { "operationState": state } }));
    case.wait_message("waiting for completion of hook batch/Job/migrate");
    case.release("migrate");
    case.synced();
    assert_eq!(case.writes().filter(|entry| entry.code == 201).summary(), ["patch configmaps/settings"]);
}

#[test]
fn an_object_from_kubectl_is_adopted_with_no_rollout() {
    let case = Case::new();
    case.create_namespace();
    apply_client_side(&case, "kubectl-client-side-apply", web(json!({})).labelled("leaving", "x"));
    case.deploy([web(json!({}))]);
    assert_eq!(case.get("Deployment", "web").label("leaving"), None);
    assert_eq!(case.list("ReplicaSet").len(), 1);
}

#[test]
fn an_object_with_only_the_old_tracking_label_is_in_sync() {
    let case = Case::new();
    case.create_namespace();
    apply_client_side(
        &case,
        "argocd-controller",
        config_map("settings", "x").labelled("app.kubernetes.io/instance", &case.name),
    );
    case.deploy([config_map("settings", "x")]);
    assert_eq!(case.writes().summary(), [""; 0]);
}

#[test]
fn a_probe_can_change_its_handler_on_an_adopted_object() {
    let case = Case::new();
    case.create_namespace();
    apply_client_side(
        &case,
        "argocd-controller",
        tracked(&case, &web(json!({ "livenessProbe": { "httpGet": { "port": 80 } } }))),
    );
    case.deploy([web(json!({ "livenessProbe": { "tcpSocket": { "port": 80 } } })), config_map("other", "x")]);
    assert_eq!(case.get("Deployment", "web").pointer(CONTAINER).unwrap()["livenessProbe"]["httpGet"], Value::Null);
}

#[test]
fn a_repeated_variable_syncs_and_stays_synced() {
    let case = Case::new();
    let repeated =
        |value| web(json!({ "env": [{ "name": "MODE", "value": "default" }, { "name": "MODE", "value": value }] }));
    case.deploy([repeated("1"), config_map("other", "x")]);
    assert_eq!(sync(&case.hard_refresh()), "Synced");
    case.push_objects([repeated("2"), config_map("other", "x")]);
    case.synced();
    assert_eq!(case.get("Deployment", "web").pointer(CONTAINER).unwrap()["env"][1]["value"], "2");

    case.push_objects([web(json!({})), config_map("other", "x")]);
    case.synced();
    assert_eq!(case.get("Deployment", "web").pointer(CONTAINER).unwrap()["env"], Value::Null);
}

#[test]
fn changes_that_server_side_apply_alone_refuses_go_through() {
    let case = Case::new();
    let binding = |role| {
        let rest =
            json!({ "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role } });
        object("rbac.authorization.k8s.io/v1", "RoleBinding", "access", rest)
    };
    case.deploy([web(json!({})), binding("view")]);
    case.push_objects([
        web(json!({})).with(json!({ "spec": { "strategy": { "type": "Recreate" } } })),
        binding("edit"),
    ]);
    assert_eq!(case.synced()["status"]["operationState"]["retryCount"], Value::Null);
    assert_eq!(case.get("Deployment", "web")["spec"]["strategy"], json!({ "type": "Recreate" }));
    assert_eq!(case.get("RoleBinding", "access")["roleRef"]["name"], "edit");
}

#[test]
fn a_null_in_a_typed_field_and_odd_characters_are_accepted() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let mut definition = crd(&group, "Widget");
    let spec =
        json!({ "type": "object", "properties": { "size": { "type": "integer" }, "note": { "type": "string" } } });
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({ "type": "object", "properties": { "spec": spec } });
    let note = "next\u{85}line\u{7f} \u{2028} \u{1F30A}";
    let widget = json!({ "apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": { "name": "w" }, "spec": { "note": note, "size": null } });
    case.deploy([definition, widget]);
    assert_eq!(case.get(&format!("Widget.{group}"), "w")["spec"], json!({ "note": note }));
    assert_eq!(sync(&case.hard_refresh()), "Synced");
}

#[test]
fn a_port_that_was_edited_by_hand_is_healed() {
    let case = Case::new();
    case.deploy([service("web")]);
    case.patch_as(
        "kubectl-edit",
        "Service",
        "web",
        json!([{ "op": "replace", "path": "/spec/ports/0/port", "value": 81 }]),
    );
    case.wait("Service", "web", |service| {
        service.list_at("/spec/ports").len() == 1 && service["spec"]["ports"][0]["port"] == 80
    });
    case.synced();
}
