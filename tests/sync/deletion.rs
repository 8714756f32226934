//! Deleting an Application.

use jiff::Timestamp;

use crate::world::*;

fn cascading() -> Value {
    json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } })
}

fn deployed(objects: impl IntoIterator<Item = Value>) -> Case {
    let case = Case::new();
    case.commit_objects(objects);
    case.create_app(cascading());
    case.synced();
    case
}

#[test]
fn without_the_finalizer_objects_stay() {
    let case = Case::new();
    case.deploy([config_map("settings", "x")]);
    case.delete_app();
    case.wait_app_gone();

    // A new Application of that name finds everything in place.
    case.create_app(json!({}));
    assert_eq!(case.synced()["status"]["operationState"], Value::Null);
    assert_eq!(case.writes().filter(|entry| entry.resource == "configmaps").len(), 1);
}

#[test]
fn a_cascade_goes_by_descending_wave_and_awaits_each() {
    let held = config_map("middle", "x").wave(1).with(json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    let case = deployed([
        config_map("first", "x"),
        held,
        config_map("last", "x").wave(2),
        config_map("kept", "x").sync_options("Delete=false"),
        config_map("kept-by-helm", "x").annotated("helm.sh/resource-policy", "keep"),
    ]);
    let requested = Timestamp::now();
    case.delete_app();
    case.wait_condition(
        "WaitingWarning",
        "waiting for deletion of /ConfigMap/middle: Pending deletion, held by example.com/hold",
    );
    assert!(case.exists("ConfigMap", "first"));

    case.patch("ConfigMap", "middle", json!({ "metadata": { "finalizers": null } }));
    case.wait_app_gone();
    assert_eq!(
        case.writes().since(requested).summary(),
        ["delete configmaps/last", "delete configmaps/middle", "delete configmaps/first"]
    );
}

#[test]
fn a_cascade_needs_no_repository() {
    let case = Private::up().start();
    case.commit_objects([config_map("settings", "x"), service("web")]);
    case.create_app(cascading());
    case.synced();
    case.swell().stop(ALL).unwrap();
    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    std::fs::remove_dir_all(case.repo.path()).unwrap();
    case.delete_app();

    case.restart(ALL);
    case.wait_app_gone();
    assert!(!case.exists("ConfigMap", "settings") && !case.exists("Service", "web"));
}

#[test]
fn delete_confirm_waits_for_approval() {
    let case = deployed([config_map("precious", "x").sync_options("Delete=confirm")]);
    case.delete_app();
    case.wait_condition("WaitingWarning", "Delete=confirm");
    assert!(case.exists("ConfigMap", "precious"));
    case.approve_deletions();
    case.wait_app_gone();
    assert!(!case.exists("ConfigMap", "precious"));
}

#[test]
fn delete_hooks_surround_the_cascade_and_a_failed_one_blocks_it() {
    let farewell =
        job("farewell", "done").hook("PostDelete").annotated("argocd.argoproj.io/hook-delete-policy", "HookSucceeded");
    let case = deployed([config_map("data", "x"), job("backup", "hold").hook("PreDelete"), farewell]);
    case.delete_app();
    case.fail("backup");
    case.wait_condition("DeletionError", "PreDelete hook Job \"backup\"");
    assert!(case.exists("ConfigMap", "data"));

    let failed = Timestamp::now();
    case.release("backup");
    case.wait_app_gone();
    let writes = case.writes().since(failed);
    assert!(writes.find("delete", "configmaps", "data").completed < writes.find("patch", "jobs", "farewell").received);
    assert!(!case.exists("Job", "backup"));
    case.wait_gone("Job", "farewell");
}

#[test]
fn deletion_ends_a_stuck_sync() {
    let case = Case::new();
    case.commit_objects([
        deployment("web", "hold"),
        job("slow", "hold").hook("Sync"),
        config_map("never", "x").wave(1),
    ]);
    case.create_app(cascading());
    case.wait_message("waiting for");
    case.delete_app();
    case.wait_app_gone();
    assert!(!case.exists("Deployment", "web") && !case.exists("Job", "slow") && !case.exists("ConfigMap", "never"));
}

#[test]
fn a_missing_project_blocks_deletion_and_an_unknown_cluster_does_not() {
    let case = deployed([config_map("settings", "x")]);
    case.patch_app(json!({ "spec": { "project": "nowhere" } }));
    case.delete_app();
    case.wait_condition("DeletionError", "project nowhere which does not exist");

    case.patch_app(json!({ "spec": { "destination": { "server": "https://retired.invalid" } } }));
    case.wait_app_gone();
    assert!(case.exists("ConfigMap", "settings"));
}
