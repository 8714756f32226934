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

#[test]
fn a_spec_and_a_dependency_that_cannot_be_met() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(json!({ "spec": { "destination": { "name": "in-cluster" } } }));
    case.wait_findings("invalid-spec", &["both name and server"]);
    case.patch_app(json!({ "spec": { "destination": { "name": null } } }).annotated("swell.cd/depends-on", "absent"));
    case.wait_findings("dependency-invalid", &["does not exist"]);
}

#[test]
fn a_commit_that_would_empty_an_application() {
    let case = Case::new();
    case.deploy([config_map("only", "x")]);
    case.push_objects([]);
    assert_eq!(case.wait_finding("would-empty", &[])["severity"], "critical");
}

#[test]
fn objects_that_are_repeated_orphaned_or_shared() {
    let case = Case::new();
    case.commit([("a.json", config_map("twice", "x")), ("b.json", config_map("twice", "x"))]);
    case.create_app(case.project(json!({ "orphanedResources": { "warn": true } })));
    case.wait_findings("repeated-object", &["twice"]);
    case.synced();
    case.apply(config_map("stray", "x"));
    case.wait_findings("orphaned-objects", &["stray"]);

    let rival = case.sibling();
    rival.commit_objects([config_map("twice", "x").in_namespace(&case.name)]);
    rival.create_app(manual());
    rival.wait_findings("shared-object", &["ConfigMap/twice"]);
}

#[test]
fn a_kind_that_is_excluded() {
    let exclusions = json!({ "resource.exclusions": "- apiGroups: ['']\n  kinds: [Secret]" });
    let case = Private::up().settings(exclusions).start();
    case.deploy([config_map("settings", "x"), secret("token", json!({}))]);
    case.wait_finding("excluded-object", &["Secret token"]);
}
