//! RollingSync.

use super::list;
use crate::world::*;

#[test]
fn a_step_opens_only_on_health_at_the_new_revision() {
    let case = Case::new();
    case.create_namespace();
    let release =
        |web: Value, version| case.commit([("dev/x.yaml", web), ("prod/x.yaml", config_map("prod", version))]);
    let first = release(deployment("web", "web:1"), "1");
    let step = |name| json!({"matchExpressions": [{"key": "stage", "operator": "In", "values": [name]}]});
    let spec = json!({
        "strategy": {"type": "RollingSync", "rollingSync": {"steps": [step("dev"), step("prod")]}},
        "template": {"metadata": {"labels": {"stage": "{{.name}}"}}, "spec": {"source": {"path": "{{.name}}"}, "syncPolicy": {"automated": {}}}},
    });
    case.apply_set(list(["dev", "prod"]), spec);
    let is_live = |revision: &str, app: &Value| {
        (sync(app), health(app)) == ("Synced", "Healthy") && app["status"]["sync"]["revision"] == revision
    };
    case.wait_member("prod", |app| is_live(&first, app));
    let prod_says = |text: &str| {
        case.eventually(
            text,
            || case.set()["status"]["applicationStatus"].take(),
            |all| all[1].str_at("/message").contains(text),
        );
        assert_eq!(case.get("ConfigMap", "prod")["data"]["value"], "1");
    };

    let second = release(deployment("web", "web:hold"), "2");
    case.patch_in_hub(
        "Application",
        &format!("{}-prod", case.name),
        json!({"metadata": {"annotations": {REFRESH: "normal"}}}),
    );
    case.wait_held("web-");
    prod_says("Waiting for step 1 to be healthy");
    case.wait_set_condition("RolloutProgressing", "step 1");

    case.release("web-");
    let prod = case.wait_member("prod", |app| is_live(&second, app) && phase(app) == "Succeeded");
    assert_eq!(prod["status"]["operationState"]["operation"]["initiatedBy"]["username"], "applicationset-controller");
    assert_eq!(case.get("ConfigMap", "prod")["data"]["value"], "2");
    case.eventually(
        "the rollout's end",
        || case.set(),
        |set| set["status"]["applicationStatus"][1]["status"] == "Healthy",
    );
}

#[test]
fn a_fix_replaces_a_first_step_that_waits_on_health() {
    let case = Case::new();
    case.create_namespace();
    let release = |image| case.commit_objects([deployment("web", image), config_map("after", "1").wave(1)]);
    release("web:hold");
    case.apply_set(list(["dev"]), json!({"strategy": {"type": "RollingSync", "rollingSync": {"steps": [{}]}}}));
    case.wait_held("web-");
    case.wait_member("dev", |app| phase(app) == "Running");

    let fix = release("web:2");
    super::git::announce(&case, "push", case.repo.url());
    case.wait_member("dev", |app| phase(app) == "Succeeded" && app["status"]["sync"]["revision"] == fix);
    assert!(case.exists("ConfigMap", "after"));
}
