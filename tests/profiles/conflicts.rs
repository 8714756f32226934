//! Two owners for one thing.

use super::*;
use crate::flux::{flux_object, helm_release};

#[test]
fn the_first_profile_keeps_an_object_unless_a_lower_tier_wants_it() {
    let fleet = Fleet::new();
    let spec = |name: &str| fleet.content(name, [config_map("shared", name)]);
    fleet.profile("first", spec("first"));
    fleet.provisioned("first");
    fleet.profile("second", spec("second"));
    let conflict = |loser, winner| {
        format!(
            "ClusterProfile {} wants ConfigMap/shared, which ClusterProfile {} has",
            fleet.name(loser),
            fleet.name(winner)
        )
    };
    fleet.wait_feature("second", "east", "Failed", &conflict("second", "first"));
    assert_eq!(fleet.workload.value("shared"), "first");
    fleet.profile("second", spec("second").with(json!({ "tier": 50 })));
    fleet.wait_feature("first", "east", "Failed", &conflict("first", "second"));
    fleet.provisioned("second");
    assert_eq!(fleet.workload.value("shared"), "second");
    fleet.hub.delete("ClusterProfile", &fleet.name("second"));
    fleet.provisioned("first");
    fleet.wait_value("shared", "first");

    for (one, other) in [("a", "b"), ("b", "a")] {
        fleet.profile(one, json!({ "dependsOn": [fleet.name(other)] }));
    }
    fleet.hub.wait_reason("ClusterProfile", &fleet.name("a"), "InvalidSpec", "need each other");
}

#[test]
fn one_time_means_once_and_hands_over_to_flux_but_a_continuous_profile_conflicts() {
    let (hub, charts) = (start_add_ons(Private::up(), json!({})), shop_repository(&["1.0.0"]));
    let cluster = hub.cluster.clone();
    let fleet = Fleet::of(hub, &cluster);
    let hub = &fleet.hub;
    hub.apply(namespace("mgmt"));
    let own = object(
        "lib.projectsveltos.io/v1beta1",
        "SveltosCluster",
        "mgmt",
        json!({ "metadata": { "namespace": "mgmt" } }),
    );
    hub.apply(own.labelled("test", &hub.name));
    let profile = |mode: &str, value: &str| {
        fleet.profile(
            "seed",
            fleet.chart(&charts.http.url(), &format!("data: {{value: {value}}}")).with(json!({ "syncMode": mode })),
        );
        hub.wait_reason("ClusterProfile", &fleet.name("seed"), "Provisioned", "1 of 1");
    };
    profile("Continuous", "once");
    hub.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url(), "interval": "1s" })));
    let release = helm_release(json!({ "values": { "data": { "value": "once" } }, "interval": "1s" }));
    hub.apply(release.clone());
    let both =
        format!("HelmRelease {}/web wants release web, which ClusterProfile {} has", hub.name, fleet.name("seed"));
    hub.wait_reason("HelmRelease", "web", "Conflict", &both);
    hub.delete("HelmRelease", "web");
    hub.wait_gone("HelmRelease", "web");

    profile("OneTime", "once");
    profile("OneTime", "twice");
    hub.delete("ConfigMap", "settings");
    let restart = || {
        hub.swell().wipe(ALL).unwrap();
        hub.swell().nats().unwrap().wipe().unwrap();
        hub.restart(ALL);
    };
    restart();
    hub.apply(release);
    hub.wait_reason("HelmRelease", "web", "UpgradeSucceeded", "/web.v2 ");
    restart();
    let fetches = || charts.requests().iter().filter(|request| request.path.ends_with("index.yaml")).count();
    let before = fetches();
    hub.until("ten intervals", || fetches() >= before + 10);
    assert_eq!(hub.revisions(), ["1 superseded", "2 deployed"]);
    assert_eq!(hub.value("settings"), "once");
    assert_eq!(hub.list("ReplicaSet").len(), 1);

    hub.delete("ClusterProfile", &fleet.name("seed"));
    hub.wait_gone("ClusterProfile", &fleet.name("seed"));
    assert!(hub.exists("Deployment", "web") && hub.revisions().len() == 2);
}
