//! A cluster's cache outlives its Lease and its planner.

use jiff::Timestamp;

use super::*;

#[test]
fn neither_a_lost_lease_nor_a_new_planner_lists_the_cluster_again() {
    let case = Private::separate(1, 1).start();
    case.commit_objects([config_map("settings", "one")]);
    case.create_app(json!({}));
    case.synced();
    drift_and_heal(&case);
    let started = Timestamp::now();
    // The first search for strays lists only metadata, in pages of another size, and may still be running.
    let listings = || {
        let is_swells = |entry: &AuditEntry| entry.user == case.swell().options.user;
        let is_a_watchs = |entry: &AuditEntry| entry.namespace.is_empty() && !entry.uri.contains("limit=250");
        let is_cached = |entry: &AuditEntry| ["configmaps", "customresourcedefinitions"].contains(&&*entry.resource);
        let lists =
            case.audit(|entry| entry.verb == "list" && is_swells(entry) && is_a_watchs(entry) && is_cached(entry));
        lists.since(started).summary()
    };

    let name = "swell-in-cluster";
    let stolen = json!({ "spec": { "holderIdentity": "another", "leaseDurationSeconds": 1 } });
    case.world.hub.api.patch("Lease", case.hub_namespace(), name, &stolen).unwrap();
    let holder = || case.get_in_hub("Lease", name).str_at("/spec/holderIdentity").to_owned();
    case.eventually("the Lease to be taken back", holder, |holder| holder != "another");
    drift_and_heal(&case);
    assert_eq!(listings(), [""; 0], "after the Lease was lost");

    // What changes while no planner runs is not missed.
    case.swell().kill("planner").unwrap();
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "drifted" } }));
    case.restart("planner");
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "one");
    assert_eq!(listings(), [""; 0], "after the planner's restart");

    // The test sees a listing where there is one.
    case.restart("health-assessor");
    drift_and_heal(&case);
    assert_ne!(listings(), [""; 0]);
}
