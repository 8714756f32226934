//! What projects deny.

use super::*;

#[test]
fn a_denied_name_is_denied_in_every_namespace() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(
        case.project(json!({ "destinations": [{ "name": "!in-cluster" }, { "server": "*", "namespace": "*" }] })),
    );
    case.wait_condition("InvalidSpecError", "do not match any of the allowed destinations");
    assert!(!case.exists("ConfigMap", "settings"));
}

#[test]
fn a_global_project_binds_the_controller_the_gateway_and_the_generator() {
    let setting = "- projectName: global\n  labelSelector: {matchLabels: {stage: prod}}";
    let case = Private::up().settings(json!({ "globalProjects": setting })).start();
    let apply_global = |spec: Value| {
        case.apply_in_hub(object("argoproj.io/v1alpha1", "AppProject", "global", json!({ "spec": spec })));
    };
    let freeze = json!({ "kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"] });
    let in_project = case.project(json!({}));
    let labels = json!({ "metadata": { "labels": { "stage": "prod" } } });
    case.world.hub.api.patch("AppProject", case.hub_namespace(), &case.name, &labels).unwrap();
    // An Application in a project that it does not select goes on, and gives the controller time to see the label.
    let other = case.sibling();
    other.deploy([config_map("settings", "1")]);

    case.commit_objects([config_map("settings", "1")]);
    case.create_app(in_project);
    case.wait_condition("InvalidSpecError", "its global project global does not exist");
    apply_global(json!({ "syncWindows": [freeze], "sourceRepos": [format!("!{}", other.repo.url())] }));
    case.wait_app("the window", |app| app["status"]["conditions"].to_string().contains("a deny window is open"));
    let refusal = Admin::of(&case).refused("POST", &format!("/applications/{}/sync", case.name), json!({}));
    assert!(refusal.contains("a deny window is open"), "{refusal}");
    let generator = json!({ "git": { "repoURL": other.repo.url(), "directories": [{ "path": "*" }] } });
    apply_set(&case, generator, json!({ "project": case.name }));
    wait_set_error(&case, "is not permitted in project");
    assert!(!case.exists("ConfigMap", "settings"));

    apply_global(json!({ "description": "thawed" }));
    case.synced();

    case.set_settings(json!({ "globalProjects": "projectName: global" }));
    other.wait_condition("InvalidSpecError", "argocd-cm globalProjects: it is not a list");
    let (code, text) = check(&case, &[]);
    assert!(code == 2 && text.contains("Restrictions that Swell cannot honour\n  argocd-cm globalProjects"), "{text}");
}
