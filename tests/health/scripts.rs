//! Checks and actions from a folder, and the actions that steer a Rollout. The test plays the operators.

use swell_testbed::Scratch;

use crate::{
    api::{User, assert_line},
    world::*,
};

fn install(case: &Case, group: &str, kind: &str) {
    let definition = case.apply(crd(group, kind));
    case.wait("CustomResourceDefinition", definition.name(), |definition| truth(definition, "Established") == "True");
}

#[test]
fn a_folder_gives_checks_and_actions_and_argocd_cm_wins_over_it() {
    let folder = Scratch::new("checks").unwrap();
    for (path, source) in [
        ("_.folder.example/_/health.lua", "return {status = obj.spec.verdict, message = 'by the folder'}"),
        ("a.folder.example/Valve/actions/discovery.lua", "return {open = {}}"),
        ("a.folder.example/Valve/actions/open/action.lua", "obj.spec.verdict = 'Healthy' return obj"),
    ] {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, source).unwrap();
    }
    let case = Private::up().env("SWELL_CHECKS", folder.path().display()).start();
    let (admin, name) = (User::admin(&case), &case.name);
    install(&case, "a.folder.example", "Valve");
    case.commit_objects([object("a.folder.example/v1", "Valve", "main", json!({ "spec": { "verdict": "Degraded" } }))]);
    case.create_app(no_self_heal());
    let app = case.wait_app("the folder's verdict", |app| health(app) == "Degraded");
    assert_eq!(resource(&app, "main")["health"]["message"], "by the folder");

    admin.swell(0, &format!("app actions run {name} open --kind Valve"));
    case.wait_app("the action's effect", |app| health(app) == "Healthy");
    case.set_settings(
        json!({ "resource.customizations.health.a.folder.example_Valve": "return {status = 'Suspended'}" }),
    );
    case.wait_app("the setting's verdict", |app| health(app) == "Suspended");
}

#[test]
fn a_rollout_is_aborted_retried_and_promoted() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    install(&case, "argoproj.io", "Rollout");
    let spec = json!({ "strategy": { "canary": { "steps": [{ "pause": {} }, { "pause": {} }] } } });
    case.commit_objects([object("argoproj.io/v1", "Rollout", "web", json!({ "spec": spec }))]);
    case.create_app(json!({}));
    case.wait_exists("Rollout", "web");
    let paused = json!({
        "phase": "Paused", "stableRS": "old", "currentPodHash": "new", "currentStepIndex": 0,
        "pauseConditions": [{ "reason": "CanaryPauseStep" }],
    });
    case.patch_status("Rollout", "web", paused);
    case.wait_app("the pause", |app| health(app) == "Suspended");

    let run = |code, action: &str| admin.swell(code, &format!("app actions run {name} {action} --kind Rollout"));
    assert_line(&run(20, "retry"), &["disabled"]);
    for (action, field, value) in [
        ("skip-current-step", "currentStepIndex", json!(1)),
        ("abort", "abort", json!(true)),
        ("retry", "abort", json!(false)),
        ("promote-full", "promoteFull", json!(true)),
    ] {
        run(0, action);
        assert_eq!(case.get("Rollout", "web")["status"][field], value, "{action}");
    }
    assert_eq!(case.get("Rollout", "web")["status"]["pauseConditions"], Value::Null);
}
