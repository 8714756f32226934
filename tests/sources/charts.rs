//! Helm repositories and OCI registries.

use swell_testbed::{Chart, FileServer, Registry, RegistryAuth};

use super::*;

fn chart(name: &str, version: &str) -> Chart {
    Chart::package(name, version, &[("templates/a.yaml", TEMPLATE), ("values.yaml", "value: none")]).unwrap()
}

#[test]
fn a_range_follows_the_repository_and_values_come_from_a_ref() {
    let case = Case::new();
    let charts = FileServer::start(with_login(Tls::Off)).unwrap();
    charts.publish(&chart("web", "1.0.0")).unwrap();
    let url = charts.http.url();
    case.add_secret("repository", json!({ "url": url, "type": "helm", "username": USER, "password": PASSWORD }));
    let commit = case.commit([("envs/prod.yaml", "value: from-git")]);
    let sources = json!([
        { "repoURL": url, "chart": "web", "targetRevision": "1.x", "helm": { "valueFiles": ["$values/envs/prod.yaml"] } },
        { "repoURL": case.repo.url(), "ref": "values" },
    ]);
    case.create_app(json!({ "spec": { "source": null, "sources": sources } }));
    case.wait_app("both revisions", |app| app["status"]["sync"]["revisions"] == json!(["1.0.0", commit]));
    case.wait_data("web", "value", "from-git");

    for version in ["1.10.0", "2.0.0"] {
        charts.publish(&chart("web", version)).unwrap();
    }
    case.refresh();
    case.wait_data("web", "version", "1.10.0");
}

#[test]
fn a_dependency_is_fetched_once_and_outlasts_its_repository() {
    let case = Case::new();
    let charts = FileServer::start(ServerOptions::default()).unwrap();
    charts.publish(&chart("db", "2.0.0")).unwrap();
    case.add_secret("repository", json!({ "url": charts.http.url(), "type": "helm", "name": case.name }));
    let definition = |version: &str| {
        format!("{CHART}dependencies: [{{name: db, version: {version}, repository: '@{}'}}]", case.name)
    };
    case.commit([("Chart.yaml", definition("3.0.0")), ("values.yaml", "db: {value: one}".into())]);
    case.create_app(json!({}));
    case.wait_error("its latest is 2.0.0");
    case.commit([("Chart.yaml", definition("2.0.0"))]);
    case.refresh();
    case.wait_data("db", "value", "one");

    charts.http.down();
    case.commit([("values.yaml", "db: {value: two}")]);
    case.refresh();
    case.wait_data("db", "value", "two");
    assert_eq!(charts.requests().iter().filter(|request| request.path.ends_with(".tgz")).count(), 1);
}

#[test]
fn a_registry_serves_charts_to_helm_and_to_kustomize() {
    let case = Private::up().settings(json!({ "kustomize.buildOptions": "--enable-helm" })).start();
    let registry = Registry::start(RegistryAuth::Token).unwrap();
    for version in ["1.0.0", "1.1.0+build"] {
        registry.push_chart("charts", &chart("web", version)).unwrap();
    }
    case.trust(registry.ca_pem());
    let url = format!("{}/charts", registry.host());
    let login = json!({ "username": Registry::USER, "password": Registry::PASSWORD });
    case.add_secret("repository", login.with(json!({ "url": registry.host(), "type": "helm", "enableOCI": "true" })));
    case.create_with_source(json!({ "repoURL": url, "path": null, "chart": "web", "targetRevision": "^1" }));
    case.synced_at("1.1.0+build");
    case.wait_data("web", "version", "1.1.0+build");

    let entry = json!({ "name": "web", "repo": format!("oci://{url}"), "version": "1.0.0", "releaseName": "r", "valuesInline": { "value": "k" } });
    case.commit([("kustomization.yaml", json!({ "helmCharts": [entry] }))]);
    case.set_source(json!({ "repoURL": case.repo.url(), "path": ".", "chart": null, "targetRevision": "main" }));
    case.synced();
    assert_eq!(case.get("ConfigMap", "web")["data"], json!({ "value": "k", "version": "1.0.0" }));
}

#[test]
fn an_artifacts_tag_is_followed_by_digest() {
    let case = Case::new();
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    let push = |value: &str| {
        case.commit([("deploy/a.json", config_map("a", value))]);
        let archive = case.repo.path().join("artifact.tar.gz");
        case.repo.git(&["archive", "--output", archive.to_str().unwrap(), "main"]).unwrap();
        let layer = std::fs::read(archive).unwrap();
        registry
            .push_artifact("team/app", "stable", &[("application/vnd.oci.image.layer.v1.tar+gzip", &layer)])
            .unwrap()
    };
    let url = format!("oci://{}/team/app", registry.host());
    case.add_secret("repository", json!({ "url": url, "type": "oci", "insecureOCIForceHttp": "true" }));
    let first = push("1");
    case.create_with_source(json!({ "repoURL": url, "path": "deploy", "targetRevision": "stable" }));
    case.synced_at(&first);
    let second = push("2");
    case.refresh();
    case.synced_at(&second);
    case.wait_data("a", "value", "2");
}
