//! Only what changed is fetched and rendered.

use std::collections::BTreeSet;

use swell_bus::{Address, Bundles};

use super::*;

/// Two Applications each of a directory, a Kustomize base and a chart, all in the first one's repository.
fn monorepo(first: Case) -> Vec<Case> {
    let others: Vec<_> = (1..6).map(|_| first.sibling()).collect();
    let cases: Vec<_> = [first].into_iter().chain(others).collect();
    let mut files = vec![("base/kustomization.yaml".to_owned(), "resources: [a.json]".to_owned())];
    files.extend(
        ["base", "plain0", "plain1"].map(|folder| (format!("{folder}/a.json"), config_map("a", "1").to_string())),
    );
    files.extend([0, 1].map(|index| (format!("overlay{index}/kustomization.yaml"), "resources: [../base]".into())));
    files.extend(
        [("Chart.yaml", CHART), ("templates/a.yaml", TEMPLATE), ("0.yaml", ""), ("1.yaml", "")]
            .map(|(path, text)| (format!("chart/{path}"), text.into())),
    );
    let commit = cases[0].commit(files);
    let chart = |values: &str| json!({ "path": "chart", "helm": { "valueFiles": [values] } });
    let folders = ["plain0", "plain1", "overlay0", "overlay1"].map(|path| json!({ "path": path }));
    for (case, source) in cases.iter().zip(folders.into_iter().chain([chart("0.yaml"), chart("1.yaml")])) {
        case.create_with_source(source.with(json!({ "repoURL": cases[0].repo.url() })));
    }
    settle(&cases, &commit);
    cases
}

fn settle(cases: &[Case], commit: &str) {
    cases.iter().for_each(|case| drop(case.synced_at(commit)));
}

/// Commits a file and refreshes one Application. Returns how often each was rendered, and the fetches.
fn cost_of(cases: &[Case], path: &str, content: impl ToString) -> (Vec<usize>, usize) {
    let counts = || (cases.iter().map(Case::renders).collect::<Vec<_>>(), cases[0].repo.count(GitRequest::Fetch));
    let before = counts();
    let commit = cases[0].commit([(path, content)]);
    cases[0].refresh();
    settle(cases, &commit);
    let after = counts();
    (after.0.iter().zip(before.0).map(|(after, before)| after - before).collect(), after.1 - before.1)
}

#[test]
fn a_commit_costs_one_fetch_and_renders_only_its_users() {
    let cases = monorepo(Case::new());
    assert_eq!(cost_of(&cases, "README.md", "hello"), (vec![0; 6], 1));
    assert_eq!(cost_of(&cases, "plain1/a.json", config_map("a", "2")), (vec![0, 1, 0, 0, 0, 0], 1));
    assert_eq!(cost_of(&cases, "base/a.json", config_map("a", "3")), (vec![0, 0, 1, 1, 0, 0], 1));
    assert_eq!(cost_of(&cases, "chart/1.yaml", "value: four"), (vec![0, 0, 0, 0, 0, 1], 1));
    cases[5].wait_data("web", "value", "four");

    let before = cases[4].renders();
    cases[4].refresh();
    assert_eq!(cases[4].renders(), before);
    cases[4].hard_refresh();
    assert_eq!(cases[4].renders(), before + 1);
}

#[test]
fn a_restart_renders_nothing_even_without_the_caches() {
    let cases = monorepo(Private::separate(2, 1).start());
    cases[4].hard_refresh();
    let renders = || cases.iter().map(Case::renders).sum::<usize>();
    let before = renders();
    for service in ["repo-watcher", "renderer"] {
        cases[0].swell().wipe(service).unwrap();
        cases[0].restart(service);
    }
    assert_eq!(cost_of(&cases, "README.md", "hello").0, [0; 6]);
    assert_eq!(renders(), before);
}

#[test]
fn polling_asks_each_repository_once_for_all_its_applications() {
    let cases = monorepo(Private::up().settings(json!({ "timeout.reconciliation": "0s" })).start());
    let repository = &cases[0].repo;
    let commit = cases[0].commit([("README.md", "hello")]);
    let (before, started) = (repository.count(GitRequest::Contact), std::time::Instant::now());
    cases[0].set_settings(json!({ "timeout.reconciliation": "2s" }));
    settle(&cases, &commit);
    let contacts = || repository.count(GitRequest::Contact) - before;
    cases[0].until("a few polls", || contacts() >= 4);
    // One is the fetch, and the first poll may be due at once.
    assert!(contacts() as u64 <= 2 + started.elapsed().as_secs() / 2, "{} in {:?}", contacts(), started.elapsed());
}

#[test]
fn unused_bundles_are_collected_and_a_lost_one_is_made_again() {
    let case = Private::up().env("SWELL_BUNDLE_RETENTION", 2).start();
    let (runtime, bus) = case.connect_to_bus();
    let stored = || runtime.block_on(Bundles::list(&bus)).unwrap();
    case.deploy([config_map("a", "1")]);
    let first = stored();
    case.push_objects([config_map("a", "2")]);
    let is_replaced = |now: &BTreeSet<Address>| now.len() == 1 && *now != first;
    let second = case.eventually("the first bundle to go", stored, is_replaced);

    let bundle = second.first().unwrap();
    runtime.block_on(bus.bundles(&bundle.cluster).remove(&bundle.name)).unwrap();
    case.eventually("the bundle to come back", stored, |now| *now == second);
    case.delete_app();
    case.eventually("the last bundle to go", stored, BTreeSet::is_empty);
}
