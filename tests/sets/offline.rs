//! `swell appset generate`.

use std::{fs, process::Command};

use swell_testbed::Scratch;

use crate::world::*;

const SET: &str = "
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: fleet, namespace: argocd}
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
  - matrix:
      generators:
      - git: {repoURL: 'https://git.test/fleet.git', files: [{path: 'teams/*.yaml'}]}
      - clusters: {selector: {matchLabels: {env: '{{.env}}'}}}
  template:
    metadata: {name: '{{.team}}-{{.name}}'}
    spec:
      project: default
      source: {repoURL: 'https://git.test/fleet.git', path: '{{.path.path}}'}
      destination: {server: '{{.server}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: eu, labels: {argocd.argoproj.io/secret-type: cluster, env: prod}}
stringData: {name: eu, server: 'https://eu.test'}
";

/// Whether it succeeded, the Applications, and what it said.
fn generate(files: &[(&str, &str)], arguments: &[&str]) -> (bool, Value, String) {
    let folder = Scratch::new("appset").unwrap();
    fs::create_dir(folder.path().join("teams")).unwrap();
    for (path, content) in [("set.yaml", SET)].iter().chain(files) {
        fs::write(folder.path().join(path), content).unwrap();
    }
    let mut command = Command::new(BINARY);
    let output = command
        .current_dir(folder.path())
        .args(["appset", "generate", "set.yaml", "-o", "json"])
        .args(arguments)
        .output()
        .unwrap();
    (
        output.status.success(),
        serde_json::from_slice(&output.stdout).unwrap_or_default(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

const REPO: [&str; 2] = ["--repo", "https://git.test/fleet=."];
const SHOP: (&str, &str) = ("teams/shop.yaml", "{team: shop, env: prod}");

#[test]
fn a_set_is_generated_from_local_folders() {
    assert_eq!(generate(&[], &REPO), (true, json!([]), String::new()));
    let expected = yaml(
        "- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: shop-eu, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
  spec: {project: default, source: {repoURL: 'https://git.test/fleet.git', path: teams}, destination: {server: 'https://eu.test'}}",
    );
    assert_eq!(generate(&[SHOP, ("teams/lab.yaml", "{team: lab, env: dev}")], &REPO), (true, expected, String::new()));
}

#[test]
fn failures_say_what_to_do() {
    let (succeeded, applications, said) = generate(&[SHOP, ("teams/typo.yaml", "{teem: x, env: prod}")], &REPO);
    assert!(
        !succeeded
            && said.contains("metadata.name: line 1, column 3: map has no entry for key \"team\": did you mean teem?"),
        "{said}"
    );
    assert_eq!(applications[0].name(), "shop-eu");

    let (succeeded, applications, said) = generate(&[SHOP], &[]);
    assert!(
        !succeeded && applications.is_null() && said.contains("add --repo https://git.test/fleet.git=DIR"),
        "{said}"
    );
}
