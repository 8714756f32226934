use jiff::Timestamp;

use crate::world::*;

const POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

fn creations(case: &Case) -> Vec<String> {
    case.writes()
        .filter(|entry| entry.code == 201 && entry.resource != "namespaces")
        .iter()
        .map(|entry| entry.name.clone())
        .collect()
}

#[test]
fn phases_and_waves_order_hooks() {
    let case = Case::new();
    case.commit_objects([
        job("post", "done").hook("PostSync").wave(-9),
        config_map("second", "x").wave(2),
        job("between", "done").hook("Sync").wave(1),
        deployment("first", "web:1"),
        job("pre", "hold").hook("PreSync").wave(9),
        job("on-failure", "done").hook("SyncFail"),
        config_map("skipped", "x").hook("Skip"),
        job("on-deletion", "done").hook("PreDelete"),
    ]);
    case.create_app(json!({}));
    case.wait_message("waiting for completion of hook batch/Job/pre");
    assert_eq!(creations(&case), ["pre"]);
    case.release("pre");

    let app = case.synced();
    assert_eq!(creations(&case), ["pre", "first", "between", "second", "post"]);
    assert_eq!(
        (&result(&app, "post")["hookType"], &result(&app, "post")["hookPhase"]),
        (&json!("PostSync"), &json!("Succeeded"))
    );
    assert!(resource(&app, "skipped").is_null());
    assert_eq!(case.get("Job", "post")["metadata"]["finalizers"], Value::Null);
}

#[test]
fn helms_annotations_are_honoured() {
    let case = Case::new();
    let hook = |name, events| job(name, "done").annotated("helm.sh/hook", events);
    case.deploy([
        hook("a-later", "pre-install,pre-upgrade").annotated("helm.sh/hook-weight", "5"),
        hook("b-sooner", "pre-install").annotated("helm.sh/hook-weight", "-5"),
        hook("after", "post-upgrade").annotated("helm.sh/hook-delete-policy", "hook-succeeded"),
        hook("test", "test"),
        config_map("settings", "x"),
    ]);
    assert_eq!(creations(&case), ["b-sooner", "a-later", "settings", "after"]);
    case.wait_gone("Job", "after");
}

#[test]
fn a_hook_is_recreated_for_each_sync_and_a_generated_name_is_new_each_time() {
    let case = Case::new();
    let generated =
        job("", "done").hook("PostSync").with(json!({ "metadata": { "name": null, "generateName": "notify-" } }));
    let objects =
        |value| [job("migrate", "done").hook("PreSync,PostSync"), generated.clone(), config_map("settings", value)];
    case.deploy(objects("1"));
    let commit = case.push_objects(objects("2"));
    case.synced();

    let created = creations(&case);
    assert_eq!(created.iter().filter(|name| *name == "migrate").count(), 4);
    assert!(created.iter().any(|name| name.starts_with(&format!("notify-{}-postsync-", &commit[..7]))), "{created:?}");
    assert_eq!(case.list("Job").len(), 3);
}

#[test]
fn a_failed_hook_runs_the_failure_hooks_and_policies_follow_the_operation() {
    let case = Case::new();
    case.commit_objects([
        job("passes", "done").hook("PreSync").annotated(POLICY, "HookSucceeded"),
        job("tidied", "done").hook("PreSync").annotated(POLICY, "HookFailed"),
        job("fails", "fail").hook("PreSync").wave(1),
        job("alarm", "done").hook("SyncFail"),
        config_map("never", "x"),
    ]);
    case.create_app(no_retries());

    let app = case.wait_phase("Failed");
    assert!(message(&app).contains("PreSync hook Job \"fails\""), "{}", message(&app));
    assert_eq!(result(&app, "alarm")["hookPhase"], "Succeeded");
    case.wait_gone("Job", "tidied");
    assert!(case.exists("Job", "passes") && !case.exists("ConfigMap", "never"));
}

#[test]
fn a_job_that_deletes_itself_still_has_its_result_recorded() {
    let case = Case::new();
    let fleeting = |name, image| job(name, image).with(json!({ "spec": { "ttlSecondsAfterFinished": 0 } }));
    case.commit_objects([
        fleeting("passes", "done").hook("PreSync"),
        config_map("settings", "x"),
        fleeting("fails", "fail").hook("PostSync"),
    ]);
    case.create_app(no_retries());

    let app = case.wait_phase("Failed");
    assert_eq!(
        (&result(&app, "passes")["hookPhase"], &result(&app, "fails")["hookPhase"]),
        (&json!("Succeeded"), &json!("Failed"))
    );
    case.wait_gone("Job", "passes");
    case.wait_gone("Job", "fails");
}

#[test]
fn a_running_hook_finishes_before_a_newer_commit_takes_over() {
    let case = Case::new();
    case.commit_objects([
        job("migrate", "hold").hook("PreSync"),
        deployment("web", "web:hold"),
        config_map("after", "x").wave(1),
    ]);
    case.create_app(json!({}));
    case.wait_message("waiting for completion of hook");

    case.push_objects([
        job("migrate", "done").hook("PreSync"),
        deployment("web", "web:2"),
        config_map("after", "x").wave(1),
    ]);
    let released = Timestamp::now();
    case.release("migrate");
    case.synced();
    assert!(case.writes().find("delete", "jobs", "migrate").received > released);
}

#[test]
fn a_hook_that_is_deleted_while_it_runs_fails_the_sync() {
    let case = Case::new();
    case.commit_objects([job("migrate", "hold").hook("PreSync"), config_map("never", "x")]);
    case.create_app(no_retries());
    case.wait_held("migrate");
    case.delete("Job", "migrate");
    assert_eq!(result(&case.wait_phase("Failed"), "migrate")["hookPhase"], "Failed");
    case.wait_gone("Job", "migrate");
}
