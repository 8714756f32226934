//! Rules about the source tree itself.

use std::{collections::BTreeSet, fs, path::Path, process::Command, sync::LazyLock};

use regex::Regex;
use swell_tools::output;
use walkdir::WalkDir;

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
    let deciders = [
        "compile",
        "control",
        "diagnosis",
        "drift",
        "generated",
        "health",
        "hydration",
        "policy",
        "reconcile",
        "sets",
        "sync",
    ];
    for name in formats.into_iter().chain(deciders) {
        let uses = dependencies(&format!("swell-{name}"));
        assert!(uses.contains("serde_json"), "swell-{name} is built from {uses:?}");
        for forbidden in ["tokio", "kube", "tonic", "async-nats"] {
            assert!(!uses.contains(forbidden), "swell-{name} depends on {forbidden}");
        }
    }
}

/// Finds the `pub` functions, aliases and fields that spell out a `Result` with `String` as its error.
fn string_errors(source: &str) -> Vec<&str> {
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^ *pub (?:(?:async |const )?fn [^{]*|type [^;]*|\w+: .*)").unwrap());
    let ends_in_string = |arguments: &str| {
        let (arguments, mut depth) = (arguments.replace("->", ""), 1);
        let end = arguments.find(|character| {
            depth += i32::from(character == '<') - i32::from(character == '>');
            depth == 0
        });
        let last = end.and_then(|end| arguments[..end].trim_end().trim_end_matches(',').rsplit_once(','));
        last.is_some_and(|(_, error)| error.trim() == "String")
    };
    let has_one =
        |item: &&str| item.match_indices("Result<").any(|(at, word)| ends_in_string(&item[at + word.len()..]));
    ITEM.find_iter(source).map(|item| item.as_str().trim()).filter(has_one).collect()
}

/// A caller cannot tell one such error from another but by its text.
#[test]
fn no_pub_function_alias_or_field_has_a_string_for_an_error() {
    let bad =
        "pub fn a(\n) -> Result<Vec<u8>, String> {}\npub type B = Result<(), String>;\npub c: Result<u8, String>,";
    assert_eq!(string_errors(bad).len(), 3);
    assert!(string_errors("pub fn a() -> Result<(u8, String)> {}\npub b: Result<Map<u8, String>, Error>,").is_empty());

    let files = ["crates", "services"].into_iter().flat_map(|group| fs::read_dir(Path::new(ROOT).join(group)).unwrap());
    let files = files.flat_map(|package| WalkDir::new(package.unwrap().path().join("src")));
    let mut found = Vec::new();
    for file in files.map(|file| file.unwrap().into_path()).filter(|file| file.extension() == Some("rs".as_ref())) {
        let source = fs::read_to_string(&file).unwrap();
        found.extend(string_errors(&source).iter().map(|item| format!("{}: {item}", file.display())));
    }
    assert!(found.is_empty(), "give each an error type, or narrow its visibility:\n{}", found.join("\n"));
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
