//! Operations that someone writes into `.operation`.

use crate::world::*;

fn manual_app(objects: impl IntoIterator<Item = Value>) -> Case {
    let case = Case::new();
    case.commit_objects(objects);
    case.create_app(manual());
    let app = case.wait_sync("OutOfSync");
    assert_eq!(health(&app), "Missing");
    case
}

#[test]
fn a_manual_sync_takes_the_newest_commit_and_prunes_only_if_asked() {
    let case = manual_app([config_map("settings", "1"), config_map("old", "x")]);
    case.run_sync(json!({}));
    let commit = case.commit_objects([config_map("settings", "2")]);

    let app = case.run_sync(json!({}));
    assert_eq!(app["status"]["operationState"]["syncResult"]["revision"], commit);
    assert_eq!(app["status"]["history"][1]["initiatedBy"], json!({ "username": "tester" }));
    assert_eq!(result(&app, "old")["message"], "ignored (requires pruning)");

    assert_eq!(result(&case.run_sync(json!({ "prune": true })), "old")["status"], "Pruned");
    case.synced();
}

#[test]
fn the_same_request_twice_runs_twice() {
    let case = manual_app([config_map("settings", "x"), job("hook", "done").hook("PreSync")]);
    case.patch_app(json!({ "spec": { "revisionHistoryLimit": 2 } }));
    for _ in 0..3 {
        assert_eq!(phase(&case.run_sync(json!({}))), "Succeeded");
    }
    assert_eq!(case.writes().filter(|entry| entry.resource == "jobs" && entry.code == 201).len(), 3);
    assert_eq!(case.app().list_at("/status/history").iter().map(|entry| &entry["id"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn a_selective_sync_runs_no_hook_and_leaves_no_history() {
    let case = manual_app([config_map("chosen", "x"), config_map("other", "x"), job("hook", "done").hook("PreSync")]);
    let app = case.run_sync(json!({ "resources": [{ "kind": "ConfigMap", "name": "chosen" }] }));
    assert_eq!((phase(&app), &app["status"]["history"]), ("Succeeded", &Value::Null));
    assert_eq!(case.writes().summary(), ["patch configmaps/chosen"]);
}

#[test]
fn a_dry_run_writes_nothing_and_finds_refusals() {
    let case = manual_app([config_map("settings", "x"), job("hook", "done").hook("PreSync")]);
    let app = case.run_sync(json!({ "dryRun": true }));
    assert_eq!((phase(&app), &app["status"]["history"]), ("Succeeded", &Value::Null));
    assert_eq!(result(&app, "settings")["message"], "configmap/settings created (dry run)");

    case.create_namespace();
    case.commit_objects([config_map("Not_A_Name", "x")]);
    assert_eq!(phase(&case.run_sync(json!({ "dryRun": true }))), "Failed");
    assert_eq!(case.writes().summary(), [""; 0]);
}

#[test]
fn a_rollback_syncs_a_stored_revision_with_no_hooks() {
    let objects = |value| [config_map("settings", value), job("hook", "done").hook("PreSync")];
    let case = manual_app(objects("1"));
    let first = case.run_sync(json!({}))["status"]["history"][0].clone();
    case.commit_objects(objects("2"));
    case.run_sync(json!({}));

    let app = case
        .run_sync(json!({ "revision": first["revision"], "source": first["source"], "syncStrategy": { "apply": {} } }));
    assert_eq!(case.value("settings"), "1");
    assert!(result(&app, "hook").is_null());
    assert_eq!(app["status"]["history"][2]["revision"], first["revision"]);
    assert_eq!(case.wait_sync("OutOfSync")["status"]["sync"]["revision"], case.head());
}

#[test]
fn force_recreates_what_cannot_change_in_place() {
    let case = manual_app([job("once", "work:1")]);
    case.run_sync(json!({}));
    case.commit_objects([job("once", "work:2")]);
    assert!(message(&case.run_sync(json!({}))).contains("field is immutable"));

    assert_eq!(phase(&case.run_sync(json!({ "syncStrategy": { "hook": { "force": true } } }))), "Succeeded");
    assert_eq!(case.get("Job", "once").str_at("/spec/template/spec/containers/0/image"), "work:2");
}

#[test]
fn terminating_deletes_the_running_hook() {
    let case = manual_app([
        job("slow", "hold").hook("PreSync"),
        config_map("never", "x"),
        job("alarm", "done").hook("SyncFail"),
    ]);
    case.request_sync(json!({}));
    case.wait_message("waiting for completion of hook");
    case.patch_app(json!({ "status": { "operationState": { "phase": "Terminating" } } }));

    let app = case.wait_phase("Failed");
    assert_eq!((message(&app), &app["operation"]), ("Operation terminated", &Value::Null));
    case.wait_gone("Job", "slow");
    assert!(!case.exists("ConfigMap", "never") && !case.exists("Job", "alarm"));
}

#[test]
fn a_request_takes_over_from_a_stuck_automatic_sync() {
    let case = Case::new();
    case.commit_objects([deployment("web", "hold"), config_map("urgent", "x").wave(1)]);
    case.create_app(no_self_heal());
    case.wait_message("waiting for healthy state");
    assert_eq!(phase(&case.run_sync(json!({ "resources": [{ "kind": "ConfigMap", "name": "urgent" }] }))), "Succeeded");
    assert!(case.exists("ConfigMap", "urgent"));
}

#[test]
fn manifests_may_come_with_the_request() {
    let case = manual_app([config_map("settings", "git")]);
    assert_eq!(
        phase(&case.run_sync(json!({ "manifests": [config_map("settings", "local").to_string()] }))),
        "Succeeded"
    );
    assert_eq!(case.value("settings"), "local");
}

#[test]
fn a_request_that_cannot_be_met_ends_in_error() {
    let case = manual_app([config_map("settings", "x")]);
    let app = case.run_sync(json!({ "revision": "no-such-branch" }));
    assert!(phase(&app) == "Error" && message(&app).contains("no-such-branch"), "{}", message(&app));

    case.patch_app(case.project(json!({ "sourceRepos": [case.repo.url()] })));
    let other = case.sibling();
    other.commit_objects([config_map("smuggled", "x")]);
    let app = case.run_sync(json!({ "source": { "repoURL": other.repo.url(), "path": "." } }));
    assert!(phase(&app) == "Error" && message(&app).contains("is not permitted in project"), "{}", message(&app));
    assert_eq!(case.writes().summary(), [""; 0]);
}
