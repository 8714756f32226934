//! The order that the manual gives: the hub is upgraded first, works with a spoke of the release, and the spoke follows.

use jiff::Timestamp;
use swell_manifest::yaml;
use swell_testbed::{Layout, Port};

use super::*;
use crate::{
    api::{User, assert_line},
    fleet::{
        Install, drift_and_heal,
        spokes::{ACCOUNT, Spoke, install},
        to,
    },
};

#[test]
#[ignore = "needs the last release: run `cargo xtask test-upgrade`"]
fn a_spoke_of_the_release_works_with_the_new_hub_and_is_then_upgraded() {
    let (hub_program, spoke_program) = (Program::released(), Program::released());
    let (port, folder, edge) = (Port::reserve().unwrap(), Scratch::new("spoke").unwrap(), start_cluster());
    let private = Private::with_layout(Layout::Up).own_cluster().binary(hub_program.path());
    let hub = private.env("SWELL_SPOKE_LISTEN", port.address()).start();
    let spoke =
        Spoke(install(spoke_program.path(), &Install::issue(&hub, "edge", port.address(), &[]), &edge, &folder));
    let on_spoke = || hub.sibling().on(&edge);

    let (steady, busy) = (on_spoke(), on_spoke());
    steady.commit_objects([config_map("settings", "one"), config_map("old", "one"), deployment("web", "web:1")]);
    steady.create_app(to("edge"));
    busy.commit_objects([job("migrate", "hold").hook("PreSync"), config_map("settings", "one")]);
    busy.create_app(to("edge"));
    steady.synced();
    busy.wait_message("waiting for completion of hook");

    let upgraded = Timestamp::now();
    hub_program.upgrade();
    hub.swell().stop(ALL).unwrap();
    hub.restart(ALL);
    let admin = User::admin(&hub);

    busy.release("migrate");
    assert_eq!(history(&busy.synced()), [busy.head()]);
    assert_eq!(runs(&busy, "migrate"), 1);

    drift_and_heal(&steady);
    steady.push_objects([config_map("settings", "two"), deployment("web", "web:1")]);
    steady.synced();
    let mut writes = writes_since(&steady, upgraded);
    writes.sort();
    assert_eq!(writes, ["delete configmaps/old", "patch configmaps/settings", "patch configmaps/settings"]);

    answers_questions(&steady, &admin);
    syncs_and_terminates_on_request(&on_spoke(), &admin);
    waits_for_a_dependency(&on_spoke(), &on_spoke());
    deletes(&on_spoke());
    deploys_nothing_unsigned(&on_spoke());

    busy.push_objects([job("migrate", "next:hold").hook("PreSync"), config_map("settings", "two")]);
    busy.wait_message("waiting for completion of hook");
    steady.synced();
    let replaced = Timestamp::now();
    spoke_program.upgrade();
    assert!(spoke.0.stop().unwrap().success());
    spoke.0.start().unwrap();
    busy.release("migrate");
    assert_eq!((history(&busy.synced()).len(), runs(&busy, "migrate")), (2, 2));
    drift_and_heal(&steady);
    steady.synced();
    assert_eq!(writes_since(&steady, replaced), ["patch configmaps/settings"]);
    assert!(!spoke.0.log().contains("Permissions Violation"));
}

/// The spoke's writes in the case's namespace.
#[track_caller]
fn writes_since(case: &Case, moment: Timestamp) -> Vec<String> {
    case.audit(|entry| entry.is_write() && entry.user == ACCOUNT && entry.namespace == case.name)
        .since(moment)
        .summary()
}

fn deploys_nothing_unsigned(case: &Case) {
    case.commit_objects([config_map("settings", "one")]);
    case.create_app(to("edge").with(case.project(json!({ "signatureKeys": [{ "keyID": "4AEE18F83AFDEB23" }] }))));
    case.wait_condition("ComparisonError", "unsigned (key_id=)");
    for request in [json!({}), json!({ "manifests": [config_map("settings", "local").to_string()] })] {
        assert_eq!(phase(&case.run_sync(request)), "Error");
    }
    assert!(!case.exists("ConfigMap", "settings"));
}

fn answers_questions(case: &Case, admin: &User) {
    let (name, repo) = (&case.name, case.repo.url());
    let swell = |code, line: String| admin.swell(code, &line);
    assert_line(&swell(0, format!("app resources {name}")), &["Pod", "Healthy"]);
    assert_line(&swell(0, format!("app manifests {name}")), &["value: two"]);
    assert_eq!(swell(0, format!("app diff {name}")), "");
    assert_line(&swell(0, format!("app logs {name}")), &["Starting main", name]);
    assert_line(&swell(0, format!("why {name}")), &["Nothing is wrong"]);
    let query = format!("kind=ConfigMap&version=v1&namespace={name}&resourceName=settings");
    assert_line(admin.get(&format!("/applications/{name}/resource?{query}")).str_at("/manifest"), &["two"]);

    let changed = format!("{}---\n{}", yaml::write(&config_map("settings", "next")), yaml::write(&service("web")));
    case.repo.git(&["branch", "change", "main"]).unwrap();
    case.repo.commit_to("change", [("manifests.yaml", Change::File(changed.into()))]).unwrap();
    assert_line(&swell(1, format!("app diff {name} --revision change")), &[r#""two" -> "next""#]);
    assert_line(&swell(0, format!("plan --repo {repo} --revision change")), &["1 to create, 1 to change, 1 to prune"]);

    swell(0, format!("app actions run {name} restart --kind Deployment"));
    let template = &case.get("Deployment", "web")["spec"]["template"];
    assert!(template.annotation("kubectl.kubernetes.io/restartedAt").is_some());
}

fn syncs_and_terminates_on_request(case: &Case, admin: &User) {
    let name = &case.name;
    case.commit_objects([job("migrate", "hold").hook("PreSync"), config_map("settings", "one")]);
    let mut patch = to("edge");
    patch["spec"]["syncPolicy"] = json!({ "automated": null });
    case.create_app(patch);
    case.wait_sync("OutOfSync");
    admin.swell(0, &format!("app sync {name} --async"));
    case.wait_message("waiting for completion of hook");
    admin.swell(0, &format!("app terminate-op {name}"));
    assert_eq!(message(&case.wait_phase("Failed")), "Operation terminated");
    case.wait_gone("Job", "migrate");
    assert!(!case.exists("ConfigMap", "settings"));

    let first = case.commit_objects([config_map("settings", "one")]);
    admin.swell(0, &format!("app sync {name}"));
    let second = case.commit_objects([config_map("settings", "two")]);
    admin.swell(0, &format!("app sync {name}"));
    assert_eq!(history(&case.synced()), [first, second]);
    admin.swell(0, &format!("app rollback {name} 0"));
    assert_eq!(case.value("settings"), "one");
}

fn waits_for_a_dependency(database: &Case, web: &Case) {
    database.commit_objects([deployment("gate", "hold")]);
    database.create_app(to("edge"));
    web.commit_objects([config_map("settings", "one")]);
    web.create_app(to("edge").annotated("swell.cd/depends-on", &database.name));
    web.wait_condition("WaitingWarning", &database.name);
    database.wait_held("gate");
    assert!(!web.exists("ConfigMap", "settings"));
    database.release("gate");
    web.synced();
}

fn deletes(case: &Case) {
    case.commit_objects([config_map("data", "one"), job("backup", "hold").hook("PreDelete")]);
    case.create_app(to("edge").with(cascading()));
    case.synced();
    case.delete_app();
    case.wait_held("backup");
    assert!(case.exists("ConfigMap", "data"));
    case.release("backup");
    case.wait_app_gone();
    assert!(!case.exists("ConfigMap", "data"));
    assert_eq!(runs(case, "backup"), 1);
}
