//! What a render may read, and how long it lasts.

use swell_testbed::{Registry, RegistryAuth, Scratch};

use super::*;

#[test]
fn a_folder_is_read_without_submodules_and_up_to_its_limit() {
    let told =
        json!({ "reposerver.enable.git.submodule": "false", "reposerver.max.combined.directory.manifests.size": "1k" });
    let case = Private::up().object(parameters(told)).start();
    let library = case.sibling();
    let pinned = library.commit_objects([config_map("lent", "1")]);
    case.commit([(".gitmodules", format!("[submodule \"lib\"]\npath = lib\nurl = {}\n", library.repo.url()))]);
    case.repo.commit_to("main", [("lib", Change::Submodule(pinned))]).unwrap();
    case.commit_objects([config_map("own", "1")]);
    case.create_app(json!({ "spec": { "source": { "directory": { "recurse": true } } } }));
    case.synced();
    assert!(case.exists("ConfigMap", "own") && !case.exists("ConfigMap", "lent"));
    assert_eq!(library.repo.count(GitRequest::Contact), 0);

    case.push_objects([config_map("own", &"x".repeat(1000))]);
    case.wait_condition("ComparisonError", "reposerver.max.combined.directory.manifests.size");
    assert_eq!(case.value("own"), "1");
}

#[test]
fn an_artifact_needs_a_listed_media_type_and_must_fit_the_limit() {
    const TYPES: &str = "reposerver.oci.layer.media.types";
    const SIZE: &str = "reposerver.oci.manifest.max.extracted.size";
    const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
    let case = Private::up().object(parameters(json!({ TYPES: "application/vnd.oci.image.layer.v1.tar" }))).start();
    let (registry, archive) = (Registry::start(RegistryAuth::Open).unwrap(), case.repo.path().join("artifact.tar.gz"));
    case.commit_objects([config_map("a", "1")]);
    case.repo.git(&["archive", "--output", archive.to_str().unwrap(), "main"]).unwrap();
    let digest = registry.push_artifact("app", "stable", &[(LAYER, &std::fs::read(archive).unwrap())]).unwrap();
    let url = format!("oci://{}/app", registry.host());
    case.apply_in_hub(typed_secret(
        "repository",
        "oci",
        json!({ "url": url, "type": "oci", "insecureOCIForceHttp": "true" }),
    ));
    case.create_app(json!({ "spec": { "source": { "repoURL": url, "targetRevision": "stable" } } }));
    case.wait_condition("ComparisonError", TYPES);
    case.apply_in_hub(parameters(json!({ TYPES: LAYER, SIZE: "10" })));
    case.wait_condition("ComparisonError", SIZE);
    case.apply_in_hub(parameters(json!({ TYPES: LAYER, SIZE: "1Ki" })));
    case.synced_at(&digest);
}

/// The plugin takes longer than its render lasts.
#[test]
fn a_plugin_runs_again_when_its_render_has_expired() {
    let vault = Scratch::new("vault").unwrap();
    let script = format!("sleep 1.2; sed \"s/VALUE/$(cat {})/\" *.in", vault.write("value", "one").unwrap().display());
    let spec = json!({ "discover": { "fileName": "*.in" }, "generate": { "command": ["sh", "-c", script] } });
    let plugin = object("argoproj.io/v1alpha1", "ConfigManagementPlugin", "fill", json!({ "spec": spec }));
    let settings = json!({ "swell.plugin.fill": plugin.to_string(), "timeout.hard.reconciliation": "1s" });
    let excluding = parameters(json!({ "reposerver.plugin.tar.exclusions": ".git/*;b.*" }));
    let case = Private::up().settings(settings).object(excluding).start();
    case.commit([("a.in", config_map("a", "VALUE"))]);
    case.create_app(json!({}));
    case.wait("ConfigMap", "a", |object| object["data"]["value"] == "one");
    vault.write("value", "two").unwrap();
    case.wait("ConfigMap", "a", |object| object["data"]["value"] == "two");

    case.commit([("b.in", "not: [yaml")]);
    case.refresh();
    case.synced();
}
