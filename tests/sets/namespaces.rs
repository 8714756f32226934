//! Sets outside the hub's namespace.

use super::{
    hosts::{Host, TOKEN},
    list,
};
use crate::world::*;

/// Applies the set `web` in the case's namespace. `project` may be a template.
fn apply(case: &Case, project: &str, generators: Value) {
    let spec = case.app_manifest(manual())["spec"].take().with(json!({"project": project}));
    let template = json!({"metadata": {"name": "web-{{name}}"}, "spec": spec});
    let spec =
        json!({"generators": generators, "template": template, "syncPolicy": {"preserveResourcesOnDeletion": true}});
    case.apply(object("argoproj.io/v1alpha1", "ApplicationSet", "web", json!({"spec": spec})));
}

#[track_caller]
fn wait_error(case: &Case, text: &str) {
    case.wait("ApplicationSet", "web", |set| {
        set["status"]["health"]["status"] == "Degraded" && set.str_at("/status/health/message").contains(text)
    });
}

#[test]
fn a_tenants_set_gets_only_its_own_projects_repositories_and_tokens() {
    let case = Private::up().start();
    case.create_namespace();
    let set_parameters = |data: Value| {
        let data = data.with(json!({"application.namespaces": case.name}));
        case.apply_in_hub(object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({"data": data})));
    };
    let served = json!({"applicationsetcontroller.namespaces": format!("elsewhere, /^{}$/", case.name)});
    case.project(json!({"sourceNamespaces": [case.name], "sourceRepos": [case.repo.url()]}));
    apply(&case, "default", list(["a"]));
    set_parameters(served.clone());
    wait_error(&case, "is not in the sourceNamespaces of project default");

    // A namesake on the hub is another set, with Applications of its own.
    apply(&case, &case.name, list(["a"]));
    let set = case.wait("ApplicationSet", "web", |set| set["status"]["resourcesCount"] == 1);
    let mut namesake = object("argoproj.io/v1alpha1", "ApplicationSet", "web", json!({"spec": set["spec"]}));
    namesake["spec"]["generators"] = list(["a", "b"]);
    case.apply_in_hub(namesake);
    let read = || case.get_in_hub("ApplicationSet", "web");
    case.eventually("the hub's set", read, |set| set["status"]["resourcesCount"] == 2);
    assert_eq!(case.list("Application").iter().map(Object::name).collect::<Vec<_>>(), ["web-a"]);
    assert_eq!(case.get("Application", "web-a")["metadata"]["ownerReferences"][0]["uid"], set.uid());
    let is_creation = |event: &Value| event["message"] == r#"created Application "web-a""#;
    case.eventually("the set's Event", || case.list("Event"), |events| events.iter().any(is_creation));

    let others = case.sibling();
    others.commit([("private/a.txt", "a")]);
    let git = json!([{"git": {"repoURL": others.repo.url(), "revision": "HEAD", "directories": [{"path": "*"}]}}]);
    apply(&case, "default", git.clone());
    wait_error(&case, "spec.generators[0].git: namespace");
    apply(&case, "{{path}}", git);
    wait_error(&case, "is not permitted in project");

    // The hub's namespace has a Secret of this name, with the right token.
    let host = Host::start(&case, "Bearer");
    let pull = json!({"number": 1, "head": {"ref": "fix"}, "base": {"ref": "main"}});
    host.ok("/api/v3/repos/o/r/pulls?per_page=100", json!([pull]));
    let github = host.provider(&case, json!({"owner": "o", "repo": "r"}));
    apply(&case, &case.name, json!([{"pullRequest": {"github": github}}]));
    wait_error(&case, "scm provider not allowed: a set outside the hub's namespace");
    set_parameters(served.with(json!({
        "applicationsetcontroller.allowed.scm.providers": host.url(),
        "applicationsetcontroller.enable.tokenref.strict.mode": "true",
    })));
    wait_error(&case, &format!("there is no Secret {0} in {0}", case.name));
    case.apply(secret(&case.name, json!({"token": TOKEN})));
    wait_error(&case, "is not a valid SCM creds secret");
    assert!(host.requests.lock().unwrap().is_empty() && case.exists("Application", "web-a"));
    case.apply(typed_secret("scm-creds", &case.name, json!({"token": TOKEN})));
    case.patch("ApplicationSet", "web", json!({"spec": {"template": {"metadata": {"name": "pull-{{number}}"}}}}));
    case.wait_exists("Application", "pull-1");
    case.wait_gone("Application", "web-a");
}
