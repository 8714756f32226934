//! Rules about the source tree itself.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use swell_tools::output;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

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
    let formats = ["api", "manifest", "mask", "release", "template"];
    let deciders =
        ["compile", "control", "diagnosis", "drift", "generated", "health", "policy", "reconcile", "sets", "sync"];
    for name in formats.into_iter().chain(deciders) {
        let uses = dependencies(&format!("swell-{name}"));
        assert!(uses.contains("serde_json"), "swell-{name} is built from {uses:?}");
        for forbidden in ["tokio", "kube", "tonic", "async-nats"] {
            assert!(!uses.contains(forbidden), "swell-{name} depends on {forbidden}");
        }
    }
}

/// The tests run an unoptimised binary, and so would not notice what only the released one gets wrong.
#[test]
fn optimised_builds_keep_a_bool_that_is_counted_and_branched_on() {
    let program = "
        enum Node { Text(String), Item, End }
        fn ends(nodes: &Vec<(Node, usize)>, cursor: &mut usize) -> bool {
            let ends = matches!(nodes[*cursor].0, Node::End);
            *cursor += usize::from(ends);
            ends
        }
        #[inline(never)]
        fn skip(nodes: &Vec<(Node, usize)>, cursor: &mut usize) { while !ends(nodes, cursor) { *cursor += 1; } }
        fn main() {
            let mut cursor = 0;
            skip(&std::hint::black_box(vec![(Node::Item, 0), (Node::End, 0)]), &mut cursor);
            println!(\"{cursor}\");
        }";
    let folder = swell_testbed::Scratch::new("rustc").unwrap();
    let mut rustc = Command::new(Path::new(ROOT).join(".cargo/rustc"));
    rustc.args(["rustc", "-C", "opt-level=3"]).arg(folder.write("probe.rs", program).unwrap());
    output(rustc.current_dir(folder.path())).unwrap();
    assert_eq!(output(&mut Command::new(folder.join("probe"))).unwrap(), "2");
}
