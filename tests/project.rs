//! Rules about the source tree itself.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use swell_tools::output;

use crate::world::BINARY;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Everything that a crate is built from, directly or not.
fn dependencies(package: &str) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.current_dir(ROOT).args(["tree", "--offline", "--edges=normal", "--prefix=none", "--package", package]);
    // With workspace-wide features, the tree would be that of every crate.
    tree.env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION");
    let tree = output(&mut tree).unwrap();
    tree.lines().skip(1).filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn no_service_depends_on_another_or_on_the_test_bed() {
    let folders = fs::read_dir(Path::new(ROOT).join("services")).unwrap();
    let services: Vec<_> = folders.map(|folder| format!("swell-{}", folder.unwrap().file_name().display())).collect();
    assert!(services.contains(&"swell-planner".to_owned()));
    for service in &services {
        let uses = dependencies(service);
        assert!(uses.contains("swell-bus"), "{service} is built from {uses:?}");
        for other in services.iter().map(String::as_str).chain(["swell-testbed"]) {
            assert!(!uses.contains(other), "{service} depends on {other}");
        }
    }
}

#[test]
fn the_crates_that_decide_cannot_do_io() {
    for name in ["api", "manifest", "health", "diagnosis", "drift", "policy", "sets", "sync", "template"] {
        let uses = dependencies(&format!("swell-{name}"));
        assert!(uses.contains("serde"), "swell-{name} is built from {uses:?}");
        for forbidden in ["tokio", "kube", "tonic", "async-nats"] {
            assert!(!uses.contains(forbidden), "swell-{name} depends on {forbidden}");
        }
    }
}

#[test]
fn the_crds_in_deploy_are_current() {
    let committed = fs::read_to_string(Path::new(ROOT).join("deploy/crds/swell.yaml")).unwrap();
    let generated = output(Command::new(BINARY).arg("crds")).unwrap();
    assert!(committed.trim_end() == generated, "deploy/crds is out of date: run `cargo xtask crds`");
}
