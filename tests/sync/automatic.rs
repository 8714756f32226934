//! Automated sync, prune and self-heal.

use jiff::Timestamp;

use crate::world::*;

#[test]
fn the_status_is_as_argo_writes_it() {
    let case = Case::new();
    let app = case.deploy([deployment("web", "web:1"), service("web")]);
    let (status, head) = (&app["status"], case.head());

    assert_eq!(
        status["sync"]["comparedTo"],
        json!({ "source": app["spec"]["source"], "destination": app["spec"]["destination"] })
    );
    assert_eq!((&status["sourceType"], &status["summary"]["images"]), (&json!("Directory"), &json!(["web:1"])));
    let row = json!({ "group": "apps", "version": "v1", "kind": "Deployment", "namespace": case.name, "name": "web", "status": "Synced", "health": { "status": "Healthy" } });
    assert_eq!(status["resources"][1], row);
    assert_eq!((phase(&app), message(&app)), ("Succeeded", "successfully synced (all tasks run)"));
    assert_eq!(status["operationState"]["operation"]["initiatedBy"], json!({ "automated": true }));
    assert_eq!(status["operationState"]["syncResult"]["revision"], head);
    assert_eq!((&status["history"][0]["id"], &status["history"][0]["revision"]), (&json!(0), &json!(head)));

    let id = format!("{0}:apps/Deployment:{0}/web", case.name);
    assert_eq!(case.get("Deployment", "web").annotation("argocd.argoproj.io/tracking-id"), Some(id.as_str()));
    let is_completion =
        |event: &Value| event["involvedObject"]["name"] == case.name && event["reason"] == "OperationCompleted";
    case.until("an Event", || case.cluster.api.list("Event", case.hub_namespace()).unwrap().iter().any(is_completion));
}

#[test]
fn a_crd_and_its_resources_sync_together() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let widget = object(&format!("{group}/v1"), "Widget", "early", json!({ "spec": { "size": 1 } }));
    let global = object(&format!("{group}/v1"), "Global", "everywhere", json!({}));
    let app = case.deploy([
        widget.wave(-1),
        crd(&group, "Widget").wave(5),
        global,
        crd(&group, "Global").with(json!({ "spec": { "scope": "Cluster" } })),
    ]);

    assert_eq!(app["status"]["operationState"]["retryCount"], Value::Null);
    assert_eq!(case.get(&format!("Widget.{group}"), "early")["spec"]["size"], 1);
    assert_eq!(resource(&app, "everywhere")["namespace"], Value::Null);

    // Pruning a CRD would delete every resource of its kind, so it is never tracked.
    case.push_objects([config_map("left", "x")]);
    case.synced();
    assert!(case.exists("CustomResourceDefinition", &format!("widgets.{group}")));
    assert!(!case.exists(&format!("Widget.{group}"), "early"));
}

#[test]
fn prunes_run_in_reverse_wave_order() {
    let case = Case::new();
    case.deploy([
        config_map("kept", "x"),
        config_map("a", "x").wave(1),
        config_map("b", "x").wave(2),
        config_map("c", "x").wave(7),
    ]);
    let pushed = Timestamp::now();
    case.push_objects([config_map("kept", "x")]);
    case.synced();
    assert_eq!(
        case.writes().since(pushed).summary(),
        ["delete configmaps/c", "delete configmaps/b", "delete configmaps/a"]
    );
}

#[test]
fn without_prune_an_object_that_left_git_is_only_reported() {
    let case = Case::new();
    case.commit_objects([config_map("kept", "1"), secret("old", json!({}))]);
    case.create_app(policy(json!({ "automated": { "prune": false } })));
    case.synced();
    case.push_objects([config_map("kept", "2")]);

    let app = case.wait_app("the prune to be skipped", |app| {
        result(app, "old")["status"] == "PruneSkipped" && phase(app) == "Succeeded"
    });
    assert_eq!((sync(&app), &resource(&app, "old")["requiresPruning"]), ("OutOfSync", &json!(true)));
    assert!(case.exists("Secret", "old"));
}

#[test]
fn a_kind_that_left_git_while_swell_was_down_is_pruned() {
    let case = Private::up().start();
    case.deploy([config_map("kept", "x"), service("old")]);
    case.swell().stop(ALL).unwrap();
    case.commit_objects([config_map("kept", "x")]);
    // Not even the status remembers the kind, so only the sweep can find it.
    case.patch_app(json!({ "status": null }));
    case.restart(ALL);
    case.refresh();
    case.wait_gone("Service", "old");
}

#[test]
fn emptying_an_application_needs_allow_empty() {
    let case = Case::new();
    case.deploy([config_map("only", "x")]);
    case.push_objects([]);
    case.wait_condition("SyncError", "auto-sync will wipe out all resources");
    assert!(case.exists("ConfigMap", "only"));

    case.patch_app(policy(json!({ "automated": { "allowEmpty": true } })));
    case.wait_gone("ConfigMap", "only");
}

#[test]
fn a_mass_prune_waits_for_approval() {
    let case = Case::new();
    case.deploy((0..22).map(|index| config_map(&format!("map-{index}"), "x")));
    case.push_objects([config_map("map-0", "x")]);
    case.wait_message("this would prune 21 of 22 objects");
    assert_eq!(case.writes().filter(|entry| entry.verb == "delete").len(), 0);

    case.approve_deletions();
    assert_eq!(case.synced().list_at("/status/resources").len(), 1);
}

#[test]
fn a_namespace_that_still_holds_wanted_objects_is_not_pruned() {
    let case = Case::new();
    case.deploy([namespace(&case.name), config_map("settings", "1")]);
    case.push_objects([config_map("settings", "2")]);
    let app = case.wait_app("the prune to be skipped", |app| result(app, &case.name)["status"] == "PruneSkipped");
    assert_eq!(result(&app, &case.name)["message"], "ignored (it holds objects that are still in Git)");
}

#[test]
fn self_heal_restores_only_what_drifted_and_runs_no_hook() {
    let case = Case::new();
    case.deploy([config_map("edited", "git"), config_map("other", "git"), job("hook", "done").hook("PreSync")]);
    let deployed = Timestamp::now();

    case.patch("ConfigMap", "edited", json!({ "data": { "value": "hand" } }));
    case.until("the edit to be undone", || case.value("edited") == "git");
    case.delete("ConfigMap", "edited");
    case.wait_exists("ConfigMap", "edited");
    assert_eq!(case.writes().since(deployed).filter(AuditEntry::succeeded).summary(), ["patch configmaps/edited"; 2]);
    assert_eq!(case.synced().list_at("/status/history").len(), 1);
}

#[test]
fn without_self_heal_drift_is_only_reported() {
    let case = Case::new();
    case.commit_objects([config_map("edited", "git")]);
    case.create_app(no_self_heal());
    case.synced();
    case.patch("ConfigMap", "edited", json!({ "data": { "value": "hand" } }));
    case.wait_sync("OutOfSync");
    assert_eq!(sync(&case.refresh()), "OutOfSync");
    assert_eq!(case.value("edited"), "hand");
}

#[test]
fn self_heal_backs_off_from_a_fight_and_recovers() {
    let case = Private::up().settings(json!({ "swell.sync.selfHealRecovery": "5s" })).start();
    case.deploy([config_map("contested", "git")]);
    let attempts = |app: &Value| app.int_at("/status/operationState/operation/sync/autoHealAttemptsCount");
    let fight = || {
        case.until("the value from Git", || case.value("contested") == "git");
        case.patch("ConfigMap", "contested", json!({ "data": { "value": "rival" } }));
    };
    case.until("a back-off", || {
        fight();
        let app = case.wait_app("a reaction", |app| {
            condition(app, "WaitingWarning").is_some() || case.value("contested") == "git"
        });
        attempts(&app) >= Some(2)
            && condition(&app, "WaitingWarning").is_some_and(|why| why.contains("contested has drifted after"))
    });

    case.until("the fight to end", || case.value("contested") == "git");
    let app = case.wait_app("the heal to be recorded", |app| sync(app) == "Synced" && phase(app) == "Succeeded");
    let finished: Timestamp = app.str_at("/status/operationState/finishedAt").parse().unwrap();
    case.until("a quiet spell", || Timestamp::now().as_second() > finished.as_second() + 5);
    fight();
    case.wait_app("the count to start again", |app| attempts(app) == Some(1));
}

#[test]
fn a_fixing_commit_replaces_a_stuck_sync() {
    let case = Case::new();
    case.commit_objects([deployment("web", "web:hold"), config_map("after", "x").wave(1)]);
    case.create_app(json!({}));
    let stuck = case.wait_message("waiting for healthy state of apps/Deployment/web: ");

    // A commit that changes nothing of it replaces nothing.
    case.commit([("README.md", "Words")]);
    let operation = |app: &Value| app["status"]["operationState"]["operation"].clone();
    assert_eq!(operation(&case.refresh()), operation(&stuck));

    let fix = case.push_objects([deployment("web", "web:2"), config_map("after", "x").wave(1)]);
    let app = case.synced();
    assert_eq!(app.list_at("/status/history").iter().map(|entry| entry.str_at("/revision")).collect::<Vec<_>>(), [fix]);
}

#[test]
fn a_setting_lets_a_stuck_sync_block_as_in_argo() {
    let case = Private::up().settings(json!({ "swell.sync.supersede": "false" })).start();
    case.commit_objects([deployment("web", "web:hold"), config_map("after", "1").wave(1)]);
    case.create_app(json!({}));
    case.wait_message("waiting for healthy state");
    case.push_objects([deployment("web", "web:hold"), config_map("after", "2").wave(1)]);

    // A successor keeps to the first commit too.
    case.swell().stop(ALL).unwrap();
    case.restart(ALL);
    case.release("web");
    let app = case.synced();
    assert_eq!(app.list_at("/status/history").len(), 2);
    assert_eq!(case.writes().filter(|entry| entry.name == "after").len(), 2);
}

#[test]
fn a_failed_sync_is_retried_with_backoff_and_then_left() {
    let case = Case::new();
    case.commit_objects([job("broken", "fail").hook("PreSync"), config_map("never", "x")]);
    case.create_app(policy(json!({ "retry": { "limit": 2, "backoff": { "duration": "1s", "factor": 1 } } })));

    let app = case.wait_phase("Failed");
    assert!(message(&app).ends_with("(retried 2 times)."), "{}", message(&app));
    case.wait_condition("SyncError", "Failed last sync attempt");
    case.refresh();
    assert_eq!(case.writes().filter(|entry| entry.resource == "jobs" && entry.code == 201).len(), 3);
    assert!(!case.exists("ConfigMap", "never"));
}

#[test]
fn a_sync_that_lacked_a_crd_is_tried_again_when_it_comes() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    case.commit_objects([config_map("plain", "x"), object(&format!("{group}/v1"), "Widget", "w", json!({}))]);
    case.create_app(no_retries());
    assert!(message(&case.wait_phase("Failed")).contains("no matches for kind \"Widget\""));
    assert!(!case.exists("ConfigMap", "plain"));

    case.apply(crd(&group, "Widget"));
    case.synced();
}

#[test]
fn a_sync_that_met_a_dead_webhook_is_tried_again_when_it_is_back() {
    let case = Case::new();
    case.create_namespace();
    let webhook = case.validate("configmaps", |_| Verdict::Allow);
    webhook.down();
    case.commit_objects([config_map("guarded", "x")]);
    case.create_app(no_retries());
    assert!(message(&case.wait_phase("Failed")).contains("failed calling webhook"));

    webhook.up();
    case.synced();
}

#[test]
fn a_window_holds_automatic_syncs_and_may_let_manual_ones_pass() {
    let case = Case::new();
    let always =
        json!({ "kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"], "manualSync": true });
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(case.project(json!({ "syncWindows": [always] })));
    case.wait_condition("WaitingWarning", "blocked by sync window");
    assert!(!case.exists("ConfigMap", "settings"));
    assert_eq!(phase(&case.run_sync(json!({}))), "Succeeded");

    case.project(json!({ "syncWindows": [always.with(json!({ "manualSync": false }))] }));
    case.push_objects([config_map("settings", "2")]);
    case.request_sync(json!({}));
    case.wait_message("blocked by sync window");
    assert_eq!(case.value("settings"), "1");

    case.project(json!({}));
    case.synced();
}

#[test]
fn a_deadline_ends_a_sync() {
    let case = Case::new();
    case.commit_objects([deployment("web", "hold"), config_map("never", "x").wave(1)]);
    case.create_app(json!({}).annotated("swell.cd/sync-deadline", "3s"));
    assert_eq!(message(&case.wait_phase("Failed")), "Operation terminated: it has passed its deadline");
}

#[test]
fn a_parents_waves_wait_for_its_children() {
    let parent = Case::new();
    let (first, second) = (parent.sibling(), parent.sibling());
    first.commit_objects([deployment("database", "hold")]);
    second.commit_objects([config_map("settings", "x")]);
    let itself = parent.app_manifest(json!({})).wave(-1);
    parent.commit_objects([itself, first.app_manifest(json!({})), second.app_manifest(json!({})).wave(1)]);
    parent.create_app(json!({}));

    parent.wait_message(&format!("waiting for healthy state of argoproj.io/Application/{}", first.name));
    first.wait_held("database");
    assert!(second.app().is_null());
    first.release("database");
    parent.synced();
    second.synced();
}

#[test]
fn more_applications_than_may_write_at_once_all_get_their_turn() {
    let case = Private::up().start();
    case.create_namespace();
    let names: Vec<_> = (0..40).map(|index| format!("{}-{index:02}", case.name)).collect();
    case.commit(names.iter().map(|name| (format!("{name}/it.json"), config_map(name, "x"))));
    let gate = std::sync::Arc::new(std::sync::OnceLock::new());
    let held = gate.clone();
    let _webhook = case.validate("configmaps", move |_| {
        held.wait();
        Verdict::Allow
    });
    for name in &names {
        case.create_app(json!({ "metadata": { "name": name }, "spec": { "source": { "path": name } } }));
    }
    let begun = || case.log(ALL).matches("starting an automatic sync").count();
    case.eventually("all syncs to begin", begun, |count| *count >= names.len());
    gate.set(()).unwrap();

    for name in &names {
        let is_done = |app: &Value| sync(app) == "Synced" && phase(app) == "Succeeded";
        case.eventually(name, || case.get_in_hub("Application", name), is_done);
    }
    let written = case.writes().filter(|entry| entry.resource == "configmaps" && entry.succeeded());
    assert_eq!(written.summary().len(), names.len());
}
