//! Shards that come and go.

use jiff::Timestamp;

use super::*;

#[test]
fn shards_share_clusters_by_load_hand_them_over_and_take_a_dead_ones() {
    let hub = Private::separate(1, 2).start();
    let swell = hub.swell();
    swell.stop("shard-1").unwrap();
    let remotes = ["heavy", "light-a", "light-b", "light-c"].map(Remote::new);
    remotes.iter().for_each(|remote| remote.register(&hub, certificate(&swell.options.user), json!({})));
    let cases = [0, 0, 0, 1, 2, 3].map(|index| remotes[index].deploy(&hub));
    cases.iter().for_each(|case| drop(case.synced()));

    // A Lease's holder is named after the process of its applier.
    let holder = |remote: &Remote| {
        let identity = remote.leases(&hub).0.str_at("/spec/holderIdentity").to_owned();
        let is_holder = |id| identity.contains(&format!("_{id}_"));
        swell.daemons("applier").unwrap().iter().position(|applier| applier.id().is_some_and(is_holder))
    };
    let wait_holders = |expected: [usize; 4]| {
        let what = format!("the holders {expected:?}");
        hub.eventually(&what, || remotes.each_ref().map(holder), |holders| *holders == expected.map(Some));
    };
    wait_holders([0, 0, 0, 0]);

    let joined = Timestamp::now();
    swell.launch("shard-1").unwrap();
    wait_holders([1, 0, 0, 0]);
    cases[0].refresh();
    assert_eq!(cases[0].writes().since(joined).summary(), [""; 0], "a handover writes nothing");
    drift_and_heal(&cases[0]);

    // One that leaves gives its Leases up.
    swell.stop("shard-0").unwrap();
    wait_holders([1, 1, 1, 1]);
    drift_and_heal(&cases[3]);
    swell.launch("shard-0").unwrap();
    wait_holders([0, 1, 1, 1]);

    // One that cannot watch gives way, although its applier could go on renewing.
    swell.kill("health-assessor-0").unwrap();
    wait_holders([1, 1, 1, 1]);
    swell.launch("health-assessor-0").unwrap();
    wait_holders([0, 1, 1, 1]);

    // Paused first, so that no service of it sees another end and tidies up.
    swell.signal("shard-1", Signal::Pause).unwrap();
    swell.kill("shard-1").unwrap();
    drift_and_heal(&cases[4]);
    wait_holders([0, 0, 0, 0]);

    swell.stop("shard-0").unwrap();
    wait_unknown(&cases[5], "no shard holds it");
    let restarted = Timestamp::now();
    hub.restart("controller");
    let app = cases[5].refresh();
    assert_eq!((sync(&app), health(&app)), ("Unknown", "Unknown"), "the old report is still on the bus");
    assert!(app.str_at("/status/health/lastTransitionTime").parse::<Timestamp>().unwrap() <= restarted);

    swell.launch("shard-1").unwrap();
    for case in &cases {
        assert_eq!(condition(&case.synced(), "ComparisonError"), None);
    }
}
