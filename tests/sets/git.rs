//! Git generators.

use crate::world::*;

/// As GitHub would.
pub fn announce(case: &Case, event: &str, url: &str) {
    let body = json!({"ref": "refs/heads/main", "repository": {"clone_url": url, "html_url": url}});
    let endpoint = format!("{}/api/webhook", case.swell().url().unwrap());
    let reply = swell_testbed::post(&endpoint, &[("X-GitHub-Event", event)], body.to_string()).unwrap();
    assert_eq!(reply.status, 200, "{}", reply.body);
}

#[test]
fn directories_come_and_go_with_pushes() {
    let case = Case::new();
    case.create_namespace();
    case.commit(
        ["apps/a", "apps/b", "apps/skipped", "apps/.hidden"]
            .map(|path| (format!("{path}/x.yaml"), config_map(&path[5..], "1"))),
    );
    let directories = json!([{"path": "apps/*"}, {"path": "apps/skipped", "exclude": true}]);
    let mut spec = case.named_by("{{ path.basename }}");
    spec["template"]["spec"] = json!({"source": {"path": "{{path}}"}, "syncPolicy": {"automated": {}}});
    (spec["goTemplate"], spec["syncPolicy"]) = (false.into(), Value::Null);
    case.apply_set(
        json!([{"git": {"repoURL": case.repo.url(), "revision": "HEAD", "directories": directories}}]),
        spec,
    );
    case.wait_members(&["a", "b"]);
    case.wait_exists("ConfigMap", "b");

    case.commit([("apps/c/x.yaml", config_map("c", "1"))]);
    case.commit_removal("apps/b");
    announce(&case, "push", case.repo.url());
    case.wait_members(&["a", "c"]);
    case.wait_gone("ConfigMap", "b");
    case.wait_exists("ConfigMap", "c");
}

#[test]
fn a_folder_that_moves_between_generators_keeps_its_application() {
    let case = Case::new();
    let generator =
        |path| json!({"git": {"repoURL": case.repo.url(), "revision": "HEAD", "directories": [{"path": path}]}});
    let mut spec = case.named_by("{{.path.basename}}");
    spec["template"]["metadata"]["labels"] = json!({"stage": "{{first .path.segments}}"});
    case.commit([("even/web/x", "")]);
    case.apply_set(json!([generator("even/*"), generator("odd/*")]), spec);
    let uid = case.wait_members(&["web"])["web"].uid().to_owned();
    for (from, to) in [("even", "odd"), ("odd", "even"), ("even", "odd")] {
        case.repo
            .commit_to("main", [(from.to_owned(), Change::Remove), (format!("{to}/web/x"), Change::File(Vec::new()))])
            .unwrap();
        announce(&case, "push", case.repo.url());
        assert_eq!(case.wait_member("web", |app| app.label("stage") == Some(to)).uid(), uid);
    }
}

#[test]
fn a_broken_file_or_repository_deletes_nothing() {
    let case = Case::new();
    let generators = |revision: &str| {
        let files =
            json!({"git": {"repoURL": case.repo.url(), "revision": revision, "files": [{"path": "teams/*.yaml"}]}});
        json!([{"matrix": {"generators": [files, {"list": {"elementsYaml": "{{toJson .stages}}"}}]}}])
    };
    let spec = case.named_by("{{.team}}-{{.stage}}");
    case.commit([
        ("teams/a.yaml", "{team: a, stages: [{stage: dev}, {stage: prod}]}"),
        ("teams/deep/b.yaml", "{team: b, stages: [{stage: dev}]}"),
    ]);
    case.apply_set(generators("main"), spec.clone());
    case.wait_members(&["a-dev", "a-prod", "b-dev"]);

    case.commit([("teams/a.yaml", "team: a\nstages: [\n"), ("teams/c.yaml", "{team: c, stages: [{stage: dev}]}")]);
    case.refresh_set();
    case.wait_set_condition("ErrorOccurred", "teams/a.yaml: line ");
    assert_eq!(case.member_names(), ["a-dev", "a-prod", "b-dev", "c-dev"]);

    case.apply_set(generators("absent"), spec.clone());
    case.wait_set_condition("ErrorOccurred", "has no branch or tag that matches absent");
    case.refresh_set();
    assert_eq!(case.member_names().len(), 4);

    case.commit_removal("teams/a.yaml");
    case.apply_set(generators("main"), spec);
    case.wait_members(&["b-dev", "c-dev"]);
}

#[test]
fn a_repository_that_hangs_delays_no_other_set() {
    let (stuck, other) = (Case::new(), Case::new());
    for case in [&stuck, &other] {
        case.commit([("web/x", "")]);
    }
    stuck.repo.hang();
    for case in [&stuck, &other] {
        case.apply_set(
            json!([{"git": {"repoURL": case.repo.url(), "revision": "HEAD", "directories": [{"path": "*"}]}}]),
            case.named_by("{{.path.path}}"),
        );
    }
    other.wait_members(&["web"]);
    assert!(stuck.members().is_empty());
    stuck.repo.resume();
    stuck.wait_members(&["web"]);
}
