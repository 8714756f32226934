//! Dry runs, pauses, the reloader, and deploying to the hub.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

#[test]
fn a_dry_run_only_reports() {
    let (fleet, charts) = (Fleet::new(), shop_repository(&["1.0.0"]));
    let Fleet { hub, workload } = &fleet;
    fleet.profile("dry", fleet.content("before", ["changed", "dropped", "same"].map(|name| config_map(name, "one"))));
    fleet.provisioned("dry");
    let after =
        fleet.content("after", [config_map("added", "one"), config_map("changed", "two"), config_map("same", "one")]);
    fleet.profile("dry", after.with(fleet.chart(&charts.http.url(), "")).with(json!({ "syncMode": "DryRun" })));
    let actions = |report: &Value| {
        let line = |entry: &Value| format!("{} {}", entry.str_at("/action"), entry.str_at("/resource/name"));
        report.list_at("/status/resourceReports").iter().map(line).collect::<Vec<_>>()
    };
    let report = hub.wait("ClusterReport", &format!("{}--capi--east", fleet.name("dry")), |report| {
        actions(report) == ["Create added", "Update changed", "Delete dropped", "No Action same"]
    });
    assert_eq!(report["status"]["releaseReports"][0]["action"], "Install");
    hub.delete("ClusterProfile", &fleet.name("dry"));
    hub.wait_gone("ClusterProfile", &fleet.name("dry"));
    assert!(
        workload.exists("ConfigMap", "dropped")
            && !workload.exists("ConfigMap", "added")
            && workload.revisions().is_empty()
    );
    assert_eq!(workload.value("changed"), "one");
}

#[test]
fn the_reloader_restarts_what_uses_a_changed_secret() {
    let fleet = Fleet::new();
    let workload = &fleet.workload;
    workload.create_namespace();
    workload.apply(secret("token", json!({ "token": "one" })));
    let volume = json!({ "spec": { "template": { "spec": { "volumes": [{ "name": "token", "secret": { "secretName": "token" } }] } } } });
    let content = fleet.content("web", [deployment("user", "web:1").with(volume), deployment("other", "web:1")]);
    fleet.profile("web", content.with(json!({ "reloader": true, "syncMode": "ContinuousWithDriftDetection" })));
    fleet.hub.wait("ClusterSummary", &fleet.summary_name("web", "east"), |summary| {
        summary.annotation("swell.cd/mounted").is_some_and(|mounted| mounted.contains("Secret/token"))
    });
    workload.apply(secret("token", json!({ "token": "two" })));
    let is_restarted = |web: &Value| !web["spec"]["template"]["metadata"]["annotations"].is_null();
    workload.wait("Deployment", "user", is_restarted);
    assert!(!is_restarted(&workload.get("Deployment", "other")));
}

#[test]
fn a_paused_cluster_gets_nothing_until_it_is_resumed() {
    let fleet = Fleet::new();
    let Fleet { hub, workload } = &fleet;
    fleet.add_cluster("west");
    let content = |value| fleet.content("content", [config_map("{{ .Cluster.metadata.name }}", value)]);
    fleet.profile("paused", content("one"));
    hub.wait_reason("ClusterProfile", &fleet.name("paused"), "Provisioned", "2 of 2");
    hub.patch("Cluster", "east", json!({ "spec": { "paused": true } }));
    let application = hub
        .get("ClusterSummary", &fleet.summary_name("paused", "east"))
        .annotation("swell.cd/applications")
        .unwrap()
        .to_owned();
    hub.until("automation to stop", || {
        hub.get_in_hub("Application", &application)["spec"]["syncPolicy"]["automated"].is_null()
    });
    content("two");
    fleet.wait_value("west", "two");
    assert_eq!(workload.value("east"), "one");
    hub.patch("Cluster", "east", json!({ "spec": { "paused": false } }));
    fleet.wait_value("east", "two");
}

#[test]
fn an_archive_in_a_config_map_is_built_and_deployed_locally() {
    let fleet = Fleet::new();
    let (hub, folder) = (&fleet.hub, swell_testbed::Scratch::new("archive").unwrap());
    folder.write("files/app/kustomization.yaml", "{resources: [a.yaml], namePrefix: '{{ .cluster }}-'}").unwrap();
    folder.write("files/app/a.yaml", config_map("built", "one").to_string()).unwrap();
    let mut tar = std::process::Command::new("tar");
    swell_tools::output(tar.current_dir(folder.path()).args(["-czf", "packed", "-C", "files", "."])).unwrap();
    let packed = BASE64_STANDARD.encode(std::fs::read(folder.path().join("packed")).unwrap());
    hub.apply(object("v1", "ConfigMap", "archive", json!({ "binaryData": { "kustomize.tar.gz": packed } })));
    let reference = json!({
        "kind": "ConfigMap", "name": "archive", "path": "./app", "targetNamespace": hub.name, "deploymentType": "Local",
        "values": { "cluster": "{{ .Cluster.metadata.name }}" },
    });
    fleet.profile("local", json!({ "kustomizationRefs": [reference] }));
    fleet.provisioned("local");
    assert!(hub.exists("ConfigMap", "east-built") && !fleet.workload.exists("ConfigMap", "east-built"));
    hub.delete("Cluster", "east");
    hub.wait_gone("ConfigMap", "east-built");
}
