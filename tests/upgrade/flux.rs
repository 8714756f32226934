//! Flux's objects that the release has deployed, with their compiled Applications and Helm's records.

use jiff::Timestamp;
use swell_testbed::Layout;
use swell_tools::Tool;

use super::*;
use crate::flux::{flux_object, git_source, helm_release};

#[test]
#[ignore = "needs the last release: run `cargo xtask test-upgrade`"]
fn a_helm_release_and_a_kustomization_are_taken_over_with_no_write() {
    let (program, charts) = (Program::released(), shop_repository(&["1.0.0"]));
    let case = start_add_ons(Private::with_layout(Layout::Up).binary(program.path()), json!({}));
    case.commit_objects([config_map("built", "one"), config_map("old", "one")]);
    let source = json!({ "kind": "GitRepository", "name": "git" });
    case.apply(git_source(&case, "1h"));
    case.apply(flux_object(
        "Kustomization",
        "app",
        json!({ "sourceRef": source, "prune": true, "targetNamespace": case.name }),
    ));
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    case.apply(helm_release(json!({})));
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "");
    case.wait_reason("HelmRelease", "web", "InstallSucceeded", "web.v1");

    program.upgrade();
    case.swell().stop(ALL).unwrap();
    let upgraded = Timestamp::now();
    std::fs::remove_dir_all(case.swell().state_dir("up").join("nats")).unwrap();
    case.restart(ALL);
    case.run(Tool::FLUX, "reconcile helmrelease web");
    case.run(Tool::FLUX, "reconcile kustomization app");
    assert_eq!(case.revisions(), ["1 deployed"]);
    let is_deployed = |entry: &AuditEntry| ["configmaps", "deployments", "secrets"].contains(&entry.resource.as_str());
    assert_eq!(case.writes().since(upgraded).filter(is_deployed).summary(), [""; 0]);

    case.commit_objects([config_map("built", "two")]);
    case.run(Tool::FLUX, "reconcile kustomization app --with-source");
    case.wait_gone("ConfigMap", "old");
    assert_eq!(case.value("built"), "two");
    case.apply(helm_release(json!({ "values": { "data": { "value": "two" } } })));
    case.wait_reason("HelmRelease", "web", "UpgradeSucceeded", "web.v2");
    assert_eq!(case.revisions(), ["1 superseded", "2 deployed"]);
    case.delete("HelmRelease", "web");
    case.wait_gone("HelmRelease", "web");
    assert!(!case.exists("Deployment", "web") && case.revisions().is_empty());
}
