//! Applications that cannot be compared with Git.

use super::*;

#[test]
fn sources_that_cannot_be_rendered() {
    let case = Case::new();
    case.commit([
        ("broken/a.yaml", "apiVersion: v1\nkind: a: b\nmetadata: {name: a}"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/templates/a.yaml", "kind: ConfigMap\nname: {{ required \"name it\" .Values.name }}"),
    ]);
    case.create_app(json!({}));
    let closed = swell_testbed::Port::reserve().unwrap();
    for (source, code, part) in [
        (json!({ "path": "absent" }), "path-missing", "no folder absent"),
        (json!({ "path": "broken" }), "render-failed", "line 2 of broken/a.yaml"),
        (json!({ "path": "chart" }), "render-failed", "line 2 of chart/templates/a.yaml"),
        (json!({ "targetRevision": "nightly" }), "revision-missing", "no branch or tag nightly"),
        (
            json!({ "repoURL": format!("http://{}/a.git", closed.address()) }),
            "repository-unreachable",
            "a.git cannot be read",
        ),
    ] {
        case.patch_app(json!({ "spec": { "source": source } }));
        case.wait_finding(code, &[part]);
    }
}

#[test]
fn a_repository_that_wants_a_login() {
    let login = Some(("user".into(), "password".into()));
    let server = swell_testbed::GitServer::start(swell_testbed::ServerOptions { login, ..Default::default() }).unwrap();
    let case = Case::new();
    case.create_app(json!({ "spec": { "source": { "repoURL": server.create("private").unwrap().url() } } }));
    case.wait_finding("repository-refuses", &["does not let Swell in"]);
}

#[test]
fn what_a_project_refuses() {
    let case = Case::new();
    case.commit_objects([service("web")]);
    case.create_app(no_retries().with(json!({ "spec": { "project": case.name } })));
    case.wait_finding("project-missing", &[]);
    for (rule, part) in [
        (json!({ "sourceRepos": [] }), "does not allow the repository"),
        (json!({ "destinations": [] }), "does not allow the namespace"),
        (
            json!({ "namespaceResourceBlacklist": [{ "group": "", "kind": "Service" }] }),
            "does not allow the kind Service",
        ),
    ] {
        case.project(rule);
        case.wait_findings("project-refuses", &[&format!("The project {} {part}", case.name)]);
    }
}

#[test]
fn clusters_that_are_unknown_or_away() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(json!({ "spec": { "destination": { "server": null, "name": case.name } } }));
    case.wait_finding("cluster-unknown", &[]);
    let closed = swell_testbed::Port::reserve().unwrap();
    let server = format!("https://{}", closed.address());
    case.apply_in_hub(typed_secret(
        "cluster",
        &case.name,
        json!({ "name": case.name, "server": server, "config": "{}" }),
    ));
    case.wait_finding("cluster-unreachable", &[&server]);
    case.world.hub.api.delete("Secret", case.hub_namespace(), &case.name).unwrap();
}

#[test]
fn a_warning_condition_is_a_warning() {
    let case = Case::new();
    case.deploy([config_map("settings", "x").sync_options("Prune=fasle")]);
    assert_eq!(case.wait_finding("ignored-setting", &["Prune=false"])["severity"], "warning");
}
