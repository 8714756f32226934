//! Every request ends: a termination never waits behind what the operation, or the comparison, is waiting for.

use std::sync::{Arc, Mutex, mpsc};

use swell_testbed::Verdict;

use crate::world::*;

fn terminating() -> Value {
    json!({ "status": { "operationState": { "phase": "Terminating" } } })
}

/// Leaves a sync waiting in its first wave, and the comparison waiting for a dry run that a webhook does not answer.
/// Then `stop` ends the sync, with this message.
fn stop_behind_a_hanging_dry_run(stop: impl FnOnce(&Case), expected: &str) {
    let case = Case::new();
    case.commit_objects([
        deployment("web", "hold"),
        secret("slow", json!({ "value": "1" })),
        config_map("never", "x").wave(1),
    ]);
    case.create_app(manual().with(case.project(json!({}))));
    case.request_sync(json!({}));
    case.wait_message("waiting for healthy state");

    let (_hang_up, hanging) = mpsc::channel::<()>();
    let (hanging, has_begun) = (Mutex::new(hanging), Arc::new(std::sync::OnceLock::new()));
    let begun = has_begun.clone();
    let _webhook = case.validate("secrets", move |request| {
        if request["dryRun"] == true {
            begun.get_or_init(jiff::Timestamp::now);
            let _ = hanging.lock().unwrap().recv();
        }
        Verdict::Allow
    });
    let edited = jiff::Timestamp::now();
    case.patch("Secret", "slow", json!({ "stringData": { "value": "2" } }));
    case.until("the dry run to hang", || has_begun.get().is_some());

    stop(&case);
    let app = case.wait_phase("Failed");
    assert!(message(&app).starts_with(expected), "{}", message(&app));
    // The API server gives up on the webhook after 30 seconds, and then answers with an error of its own.
    let timed_out = case.calls().since(edited).filter(|call| call.dry_run && call.code == 500);
    assert_eq!(timed_out.summary(), [""; 0]);
    assert!(!case.exists("ConfigMap", "never"));
}

#[test]
fn a_termination_does_not_wait_for_a_dry_run() {
    let terminate = |case: &Case| drop(case.patch_app(terminating()));
    stop_behind_a_hanging_dry_run(terminate, "Operation terminated");
}

#[test]
fn a_narrowed_project_does_not_wait_for_a_dry_run() {
    let blacklist = json!({ "namespaceResourceBlacklist": [{ "group": "", "kind": "ConfigMap" }] });
    stop_behind_a_hanging_dry_run(|case| drop(case.project(blacklist)), "Operation terminated: ");
}

#[test]
fn a_request_that_waits_for_a_dependency_can_be_terminated_or_withdrawn() {
    let base = Case::new();
    let web = base.sibling();
    base.commit_objects([config_map("settings", "x")]);
    web.commit_objects([job("migrate", "done").hook("PreSync"), config_map("settings", "x")]);
    base.create_app(manual());
    web.create_app(manual().annotated("swell.cd/depends-on", &base.name));

    for stop in [terminating(), json!({ "operation": null })] {
        web.request_sync(json!({}));
        web.wait_message(&format!("waiting for application {}", base.name));
        web.patch_app(stop);
        let app = web.wait_phase("Failed");
        assert_eq!((message(&app), &app["operation"]), ("Operation terminated", &Value::Null));
    }
    assert_eq!(web.writes().summary(), [""; 0]);
}
