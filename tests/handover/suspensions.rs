//! A suspension lasts until a person ends it.

use super::*;
use crate::flux::flux_object;

const SUSPENDED: &str = "swell.cd/suspended";

#[track_caller]
fn app_command(case: &Case, verb: &str, flags: &[&str]) {
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", case.swell().folder()).env("ARGOCD_SERVER", case.swell().url().unwrap());
    command.env("ARGOCD_AUTH_TOKEN", case.swell().admin_token(&case.world.hub).unwrap());
    swell_tools::output(command.args(["app", verb, &case.name]).args(flags)).unwrap();
}

#[test]
fn neither_a_parent_nor_another_tool_undoes_a_suspension() {
    let parent = Case::new();
    let child = parent.sibling();
    child.commit_objects([config_map("settings", "1")]);
    let enabled = policy(json!({ "automated": { "enabled": true } }));
    let manifest = |round: &str| child.app_manifest(enabled.clone()).labelled("round", round);
    parent.deploy([manifest("1")]);
    child.synced();

    app_command(&child, "suspend", &[]);
    for (round, options) in [("2", "Replace=false"), ("3", "Replace=true")] {
        parent.push_objects([manifest(round).sync_options(options)]);
        parent.wait_app("the parent's sync", |app| sync(app) == "Synced" && phase(app) == "Succeeded");
        let app = child.wait_app("the parent's change", |app| app.label("round") == Some(round));
        assert_eq!(
            (app.annotation(SUSPENDED), app.bool_at("/spec/syncPolicy/automated/enabled")),
            (Some("admin"), Some(false))
        );
    }
    parent.delete_app();
    parent.wait_app_gone();
    child.patch_app(enabled.clone());
    child.push_objects([config_map("settings", "2")]);
    child.wait_sync("OutOfSync");
    child.refresh();
    assert_eq!(child.value("settings"), "1");

    app_command(&child, "resume", &[]);
    child.synced();
    app_command(&child, "suspend", &[]);
    app_command(&child, "set", &["--sync-policy", "automated"]);
    assert_eq!(child.app().annotation(SUSPENDED), None);
}

#[test]
fn a_rolling_sync_leaves_a_suspended_application_alone() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "1")]);
    apply_set(&case, &[&case], json!({ "strategy": { "type": "RollingSync", "rollingSync": { "steps": [{}] } } }));
    case.synced();

    app_command(&case, "suspend", &[]);
    case.push_objects([config_map("settings", "2")]);
    let rollout =
        || case.get_in_hub("ApplicationSet", &case.name).str_at("/status/applicationStatus/0/message").to_owned();
    case.eventually("the set to say why it waits", rollout, |message| message.contains("Suspended by admin"));
    assert_eq!(case.value("settings"), "1");

    app_command(&case, "resume", &[]);
    let operation = case.synced()["status"]["operationState"]["operation"].take();
    assert_eq!(operation["initiatedBy"]["username"], "applicationset-controller");
    case.world.hub.api.delete("ApplicationSet", case.hub_namespace(), &case.name).unwrap();
}

#[test]
fn a_parent_leaves_a_flux_object_suspended() {
    let case = add_ons();
    let source = |round: &str| {
        flux_object(
            "GitRepository",
            "git",
            json!({ "url": case.repo.url(), "ref": { "branch": "main" }, "suspend": false }),
        )
        .labelled("round", round)
    };
    case.deploy([source("1")]);
    case.run(swell_tools::Tool::FLUX, "suspend source git git");
    case.push_objects([source("2")]);
    let changed = case.wait("GitRepository", "git", |source| source.label("round") == Some("2"));
    assert_eq!(changed["spec"]["suspend"], true);
    case.wait_sync("Synced");
}
