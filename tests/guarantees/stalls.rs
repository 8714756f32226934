//! Whatever stalls becomes a condition that names the cause.

use std::process::Command;

use swell_testbed::get;

use crate::world::*;

#[test]
fn a_full_disk_under_nats_is_named_and_swell_recovers_when_there_is_room() {
    let case = Private::up().start();
    let nats = case.swell().nats().unwrap().daemon.id().unwrap();
    let limit_files = |bytes: &str| {
        swell_tools::output(Command::new("prlimit").args([format!("--pid={nats}"), format!("--fsize={bytes}:")]))
            .unwrap()
    };
    case.deploy([config_map("settings", "one")]);

    limit_files("0");
    case.commit_objects([config_map("settings", "two")]);
    case.patch_app(json!({}).annotated(REFRESH, "normal"));
    assert!(case.wait_condition("ComparisonError", "NATS refuses to store events").contains("file too large"));
    assert_eq!(sync(&case.app()), "Unknown");
    let readiness = get(&format!("{}/readyz", case.swell().url().unwrap())).unwrap();
    assert!(readiness.status == 503 && readiness.body.contains("disk"), "{readiness:?}");
    assert!(get(&case.swell().metrics_url("up").unwrap()).unwrap().body.contains("swell_nats_storing 0"));
    assert!(case.log(ALL).contains("the bus has stalled"));

    limit_files("unlimited");
    assert_eq!(condition(&case.synced(), "ComparisonError"), None);
    case.swell().wait_until_ready(ALL).unwrap();
}

/// NATS 2.9 hangs for good when a write finds the disk really full.
#[test]
fn swell_up_restarts_its_own_nats_if_that_hangs() {
    let case = Private::with_layout(swell_testbed::Layout::Up).start();
    case.deploy([config_map("settings", "one")]);
    let nats = crate::running::processes_mentioning(case.swell().state_dir("up").to_str().unwrap());
    let id = nats[0].split_whitespace().next().unwrap();
    swell_tools::output(Command::new("/bin/sh").args(["-c", r#"kill -s STOP "$0""#, id])).unwrap();

    case.commit_objects([config_map("settings", "two")]);
    case.patch_app(json!({}).annotated(REFRESH, "normal"));
    case.wait_condition("ComparisonError", "NATS does not answer");
    assert_eq!(condition(&case.synced(), "ComparisonError"), None);
}

#[test]
fn a_repo_watcher_that_is_away_is_named() {
    let case = Private::separate(1, 1).start();
    case.deploy([config_map("settings", "one")]);
    case.swell().stop("repo-watcher").unwrap();
    case.wait_condition("StaleWarning", "the repo-watcher does not answer");
    case.restart("repo-watcher");
    case.wait_app("the warning to go", |app| condition(app, "StaleWarning").is_none());
}
