//! Waits, failing workloads, drift, and deletions that do not end.

use super::*;

#[test]
fn a_wave_and_a_dependent_wait_down_to_the_pod() {
    let case = Case::new();
    case.try_objects([deployment("database", "fail").wave(-1), config_map("settings", "1")]);
    let cause = "Wave -1 waits for Deployment database: a container keeps crashing.";
    let finding = case.wait_finding("wave-waiting", &[cause, "Pod ", "CrashLoopBackOff", "is Progressing"]);
    assert_eq!(finding["severity"], "critical");

    let dependent = case.sibling();
    dependent.commit_objects([config_map("settings", "1")]);
    dependent.create_app(json!({}).annotated("swell.cd/depends-on", &case.name));
    let finding = dependent.wait_finding("dependency-waiting", &[cause, "CrashLoopBackOff"]);
    assert_eq!(finding["application"], format!("argocd/{}", case.name));
}

#[test]
fn a_parents_wave_waits_for_its_childs_cause() {
    let (parent, child) = (Case::new(), Case::new());
    child.commit_objects([deployment("web", "fail")]);
    parent.try_objects([child.app_manifest(json!({})), config_map("settings", "1").wave(1)]);
    let cause = format!("Wave 0 waits for Application {}.", child.name);
    let finding = parent.wait_finding("wave-waiting", &[&cause, "a container keeps crashing"]);
    assert_eq!(finding["application"], format!("argocd/{}", child.name));
    // Or it would create the child again, after the test.
    parent.delete_app();
}

#[test]
fn a_pod_that_no_node_can_run() {
    let options = swell_testbed::ClusterOptions { scheduler: true, ..Default::default() };
    let case = Private::up().on(&Cluster::start(options).unwrap().into()).start();
    let spec = json!({ "template": { "spec": { "nodeSelector": { "disk": "none" } } } });
    case.try_objects([deployment("web", "web:1").with(json!({ "spec": spec }))]);
    case.wait_finding("unschedulable", &["no node can run its Pod", "node affinity/selector"]);
}

#[test]
fn a_wave_that_fails() {
    let case = Case::new();
    case.try_objects([job("seed", "fail"), config_map("settings", "1").wave(1)]);
    case.wait_finding("wave-failed", &["Job seed became Degraded: a container exited with code 1."]);
}

#[test]
fn a_dependency_that_the_caller_may_not_see_is_only_named() {
    let rights = policy("p, dev, applications, get, default/mine, allow");
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    case.create_app(json!({ "spec": { "source": { "targetRevision": "confidential" } } }));
    let mine = case.sibling();
    mine.commit_objects([config_map("settings", "1")]);
    mine.create_app(json!({ "metadata": { "name": "mine" } }).annotated("swell.cd/depends-on", &case.name));
    let (admin, path) = (case.admin(), "/applications/mine/diagnosis");
    case.until("the dependency's cause", || admin.get(path).to_string().contains("confidential"));
    let seen = admin.account("dev").get(path);
    assert!(
        seen["findings"][0]["code"] == "dependency-waiting" && !seen.to_string().contains("confidential"),
        "{seen}"
    );
}

#[test]
fn a_hook_that_runs_and_then_fails() {
    let case = Case::new();
    case.try_objects([job("migrate", "hold").hook("PreSync"), config_map("settings", "1")]);
    assert_eq!(case.wait_finding("hook-waiting", &["the hook Job migrate"])["severity"], "info");
    case.fail("migrate");
    case.wait_finding("hook-failed", &["The PreSync hook Job migrate failed: a container exited with code 1."]);
}

#[test]
fn the_reasons_of_pods() {
    let case = Case::new();
    case.try_objects([deployment("web", "fail")]);
    case.wait_finding("crash-loop", &[]);
    // As a kubelet would report them.
    let pod = case.list("Pod").remove(0);
    let waiting = |reason| json!({ "state": { "waiting": { "reason": reason } } });
    let killed = json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } });
    for (status, reason, code) in [
        (waiting("ImagePullBackOff"), "ImagePullBackOff", "image-pull"),
        (waiting("CreateContainerConfigError"), "CreateContainerConfigError", "container-config"),
        (waiting("CrashLoopBackOff").with(json!({ "lastState": killed })), "OOMKilled", "out-of-memory"),
    ] {
        let container = pod["status"]["containerStatuses"][0].clone().with(status);
        case.patch_status("Pod", pod.name(), json!({ "containerStatuses": [container] }));
        case.wait_finding(code, &[pod.name(), reason]);
    }
}

#[test]
fn a_window_and_a_confirmation() {
    let case = Case::new();
    let window = json!({ "kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"] });
    case.commit_objects([config_map("settings", "1"), config_map("precious", "1").sync_options("Prune=confirm")]);
    case.create_app(case.project(json!({ "syncWindows": [window] })));
    case.wait_finding("window-closed", &["2 objects are out of sync"]);
    case.project(json!({}));
    case.synced();
    case.push_objects([config_map("settings", "1")]);
    assert_eq!(case.wait_finding("prune-unconfirmed", &[])["object"]["name"], "precious");
}

#[test]
fn a_drift_loop_names_the_field_and_the_rival() {
    let case = Case::new();
    case.deploy([config_map("settings", "ours")]);
    let fight = || {
        if case.value("settings") == "ours" {
            case.patch_as("rival-operator", "ConfigMap", "settings", json!({ "data": { "value": "theirs" } }));
        }
        case.app().int_at("/status/operationState/operation/sync/autoHealAttemptsCount") >= Some(3)
            && case.value("settings") == "theirs"
    };
    case.until("three self-heals", fight);
    let (admin, path) = (case.admin(), format!("/applications/{}/diagnosis", case.name));
    let read = || {
        fight();
        admin.get(&path)["findings"].clone()
    };
    let findings = case.eventually("the loop", read, |findings| findings[0]["field"] == "data.value");
    let [finding] = &findings.as_array().unwrap()[..] else { panic!("{findings}") };
    assert_eq!(finding["cause"], "rival-operator changes data.value back after every sync.");
    assert_eq!((finding.str_at("/code"), finding.str_at("/severity")), ("drift-loop", "critical"));
}

#[test]
fn drift_that_nothing_will_undo() {
    let case = Case::new();
    let (admin, name) = (case.admin(), &case.name);
    case.commit_objects([config_map("settings", "1"), config_map("old", "1")]);
    case.create_app(manual());
    case.wait_finding("manual-sync", &[]);
    case.run_sync(json!({}));
    let edit = || case.patch_as("kubectl-edit", "ConfigMap", "settings", json!({ "data": { "value": "edited" } }));
    edit();
    case.wait_finding("drift-manual", &["data.value", "set by kubectl-edit"]);
    // Nobody has asked for this commit, so the fix must not deploy it.
    case.commit_objects([config_map("settings", "unreleased"), config_map("old", "1")]);
    admin.swell(0, &format!("why {name} --fix"));
    case.wait_app("the fix", |app| app["operation"].is_null());
    assert_eq!(case.value("settings"), "1");
    case.refresh();
    case.run_sync(json!({}));
    case.synced();

    case.patch_app(crate::world::policy(json!({ "automated": { "prune": false } })));
    edit();
    case.wait_finding("drift-unhealed", &["self-heal is off", "kubectl-edit"]);
    case.push_objects([config_map("settings", "1")]);
    assert_eq!(case.wait_finding("prune-needed", &[])["object"]["name"], "old");
}

#[test]
fn a_stuck_deletion_names_the_finalizer_and_refuses_changes() {
    let case = Case::new();
    let (admin, app) = (case.admin(), format!("/applications/{}", case.name));
    case.deploy([config_map("settings", "1")]);
    case.patch_as(
        "backup-operator",
        "ConfigMap",
        "settings",
        json!({ "metadata": { "finalizers": ["example.com/snapshot"] } }),
    );
    let path =
        case.cluster.api.path("Application", case.hub_namespace(), &case.name).unwrap() + "?fieldManager=auditor";
    let finalizer = json!({ "metadata": { "finalizers": ["example.com/archive"] } });
    case.cluster.api.request("PATCH", &path, Some(("application/merge-patch+json", &finalizer))).unwrap();
    admin.ok("DELETE", &app, Value::Null);

    let cause =
        "The deletion of ConfigMap settings waits for backup-operator to lift the finalizer example.com/snapshot.";
    assert_eq!(case.wait_finding("terminating", &[cause])["severity"], "info");
    assert_eq!(admin.get(&format!("{app}/diagnosis"))["state"], "Terminating");
    for action in ["sync", "rollback", "suspend", "resume"] {
        assert_eq!(admin.call("POST", &format!("{app}/{action}"), json!({})).0, 409, "{action}");
    }
    let spec = case.app()["spec"].clone().with(json!({ "source": { "path": "other" } }));
    assert_eq!(admin.call("PUT", &format!("{app}/spec"), spec).0, 409);
    assert_eq!(admin.status(&format!("{app}?refresh=normal")), 200);

    case.patch("ConfigMap", "settings", json!({ "metadata": { "finalizers": null } }));
    case.wait_finding("terminating", &["Its deletion waits for auditor to lift the finalizer example.com/archive."]);
    admin.ok("PATCH", &app, json!({ "patchType": "merge", "patch": r#"{"metadata": {"finalizers": null}}"# }));
    case.wait_app_gone();
}

#[test]
fn workloads_that_are_not_ready_failed_refused_or_paused() {
    let case = Case::new();
    let web = |name, spec: Value| deployment(name, "web:1").with(json!({ "spec": spec }));
    case.try_objects([deployment("slow", "slow:hold")]);
    assert_eq!(case.wait_finding("not-ready", &["Deployment slow is Progressing"])["severity"], "info");
    case.push_objects([job("seed", "fail")]);
    case.wait_findings("container-failed", &["Job seed is Degraded: a container exited with code 1."]);
    case.push_objects([web("refused", json!({ "template": { "spec": { "priorityClassName": "absent" } } }))]);
    case.wait_findings("pods-refused", &["no PriorityClass"]);
    case.push_objects([web("paused", json!({ "paused": true }))]);
    case.wait_findings("object-suspended", &["Deployment paused is Suspended"]);
}

#[test]
fn a_prune_that_a_finalizer_holds_until_the_sync_is_stopped() {
    let case = Case::new();
    let held = config_map("held", "1").with(json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    case.deploy([config_map("settings", "1"), held]);
    case.push_objects([config_map("settings", "1"), config_map("later", "1").wave(1)]);
    case.wait_findings("deletion-waiting", &["ConfigMap held", "the finalizer example.com/hold"]);
    case.admin().swell(0, &format!("app terminate-op {}", case.name));
    case.wait_findings("sync-terminated", &[]);
    case.patch("ConfigMap", "held", json!({ "metadata": { "finalizers": null } }));
}
