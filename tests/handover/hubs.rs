//! A second `swell up` on one hub, and a second hub on one cluster.

use swell_testbed::{InstallationOptions, get};

use crate::{switching::writes_of, world::*};

#[test]
fn a_second_swell_up_stands_by_and_neither_writes_an_older_commit_when_it_takes_over() {
    let case = Private::up().settings(json!({ "timeout.reconciliation": "24h" })).start();
    case.deploy([config_map("settings", "1")]);
    let (first, user) = (case.swell(), format!("second-{}", case.name));
    let second = InstallationOptions { user: user.clone(), ..first.options.clone() };
    let second = Installation::start(&case.world.hub, second).unwrap();
    let readiness = |swell: &Installation| {
        get(&format!("{}/readyz", swell.url().unwrap())).map(|reply| reply.body).unwrap_or_default()
    };
    case.push_objects([config_map("settings", "2")]);
    case.synced();
    assert_eq!(writes_of(&case.world.hub, &user), [""; 0]);
    assert!(readiness(&second).contains("standing by"));

    first.stop(ALL).unwrap();
    case.push_objects([config_map("settings", "3")]);
    case.synced();

    // The first one's bus still holds the second commit.
    let since = jiff::Timestamp::now();
    case.restart(ALL);
    assert!(readiness(first).contains("standing by"));
    second.stop(ALL).unwrap();
    case.refresh();
    case.synced();
    assert_eq!(case.writes().since(since).summary(), [""; 0]);

    // A leader that finds its Lease taken stands by too.
    let set_holder = |holder: &str| {
        let patch = json!({ "spec": { "holderIdentity": holder, "leaseDurationSeconds": 3600 } });
        case.world.hub.api.patch("Lease", case.hub_namespace(), "swell-controller", &patch).unwrap();
    };
    set_holder("another");
    case.until("it to stand by", || readiness(first).contains("waiting for the Lease"));
    set_holder("");
    case.push_objects([config_map("settings", "4")]);
    case.synced();
}

#[test]
fn of_two_hubs_with_one_installation_id_only_one_writes_an_application() {
    let settings = json!({ "installationID": unique_name(), "timeout.reconciliation": "24h" });
    let [old, new] = [(); 2].map(|()| Private::up().settings(settings.clone()).start());
    old.deploy([config_map("settings", "1")]);
    let mut twin = new.sibling();
    twin.name.clone_from(&old.name);
    twin.create_app(json!({ "spec": { "source": { "repoURL": old.repo.url() } } }));
    twin.wait_condition("OtherHubError", old.hub_namespace());
    new.deploy([config_map("settings", "its own")]);

    // Only the old hub hears of this commit.
    let newest = old.push_objects([config_map("settings", "2")]);
    old.synced();
    old.swell().stop(ALL).unwrap();
    assert_eq!(condition(&twin.synced_at(&newest), "OtherHubError"), None);
    assert_eq!(twin.writes().summary(), [""; 0]);

    old.restart(ALL);
    old.wait_condition("OtherHubError", new.hub_namespace());
    old.delete("ConfigMap", "settings");
    assert_eq!(twin.wait_exists("ConfigMap", "settings")["data"]["value"], "2");
    twin.writes().find("patch", "configmaps", "settings");

    twin.delete_app();
    old.synced();
}
