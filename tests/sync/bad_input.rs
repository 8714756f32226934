//! Each mistake is a condition or a message that names it, and clears once it is mended.

use crate::world::*;

#[test]
fn a_malformed_application_is_a_condition_until_it_is_mended() {
    let case = Case::new();
    let project = case.project(
        json!({ "sourceRepos": [case.repo.url()], "destinations": [{ "server": "*", "namespace": case.name }] }),
    );
    case.commit_objects([config_map("settings", "x")]);
    let good = case.create_app(project)["spec"].clone();
    case.synced();

    for (mistake, expected) in [
        (json!({ "project": "nowhere" }), "project nowhere which does not exist"),
        (json!({ "source": null }), "spec.source or spec.sources is required"),
        (json!({ "source": { "path": "" } }), "one of path, chart or ref"),
        (
            json!({ "source": { "repoURL": "https://user:hunter2@git.invalid/other" } }),
            "repo https://git.invalid/other is not permitted",
        ),
        (json!({ "destination": { "namespace": "kube-system" } }), "do not match any of the allowed destinations"),
        (json!({ "destination": { "name": "in-cluster" } }), "can't have both name and server"),
        (
            json!({ "destination": { "server": "https://unknown.invalid" } }),
            "cluster \"https://unknown.invalid\" not found",
        ),
    ] {
        case.patch_app(json!([{ "op": "replace", "path": "/spec", "value": good.clone().with(mistake) }]));
        case.wait_condition("InvalidSpecError", expected);
        assert_eq!((sync(&case.app()), health(&case.app())), ("Unknown", "Unknown"));
    }
    case.patch_app(json!([{ "op": "replace", "path": "/spec", "value": good }]));
    assert_eq!(case.synced()["status"]["conditions"], Value::Null);
    assert_eq!(case.writes().filter(|entry| entry.resource == "configmaps").len(), 1);
}

#[test]
fn an_unreachable_cluster_is_a_condition_and_delays_no_other() {
    let remote = start_cluster();
    let case = Case::new().on(&remote);
    let identity = remote.admin_identity("swell-remote").unwrap();
    let encode = |pem: &str| base64::Engine::encode(&base64::engine::general_purpose::STANDARD, pem);
    let tls = json!({ "caData": encode(&remote.authority().pem()), "certData": encode(&identity.certificate), "keyData": encode(&identity.key) });
    let config = json!({ "tlsClientConfig": tls }).to_string();
    case.apply_in_hub(typed_secret(
        "cluster",
        &case.name,
        json!({ "name": case.name, "server": remote.url(), "config": config }),
    ));
    case.commit_objects([config_map("settings", "1"), config_map("old", "x")]);
    case.create_app(json!({ "spec": { "destination": { "server": null, "name": case.name } } }));
    case.synced();

    remote.down();
    case.wait_condition("ComparisonError", "cannot reach the API server");
    case.commit_objects([config_map("settings", "2")]);
    assert_eq!(sync(&case.refresh()), "Unknown");
    case.sibling().deploy([config_map("elsewhere", "x")]);

    remote.up().unwrap();
    assert_eq!(case.synced()["status"]["conditions"], Value::Null);
    assert_eq!(case.value("settings"), "2");
}

#[test]
fn misspellings_are_warnings_that_suggest_the_right_word() {
    let case = Case::new();
    case.commit_objects([
        config_map("wave", "x").annotated("argocd.argoproj.io/sync-wave", "1.0"),
        config_map("option", "x").sync_options("Prune=fasle"),
        job("hook", "done").hook("Presync"),
    ]);
    case.create_app(options(&["PruneLsat=true"]));
    case.synced();
    for suggestion in
        ["did you mean \"1\"?", "did you mean Prune=false?", "did you mean PreSync?", "did you mean PruneLast=true?"]
    {
        case.wait_condition("ConfigurationWarning", suggestion);
    }
    assert!(!case.exists("Job", "hook"));
}

#[test]
fn a_wave_that_is_not_quoted_is_an_error() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "x")
        .with(json!({ "metadata": { "annotations": { "argocd.argoproj.io/sync-wave": 1 } } }))]);
    case.create_app(json!({}));
    case.wait_condition("ComparisonError", "put its value in quotes");
}

#[test]
fn an_object_that_would_be_refused_stops_the_sync_before_any_write() {
    let case = Case::new();
    case.create_namespace();
    let _policy = case.validate("services", |_| Verdict::Deny("no services here".into()));
    let first = [job("hook", "done").hook("PreSync"), job("alarm", "done").hook("SyncFail"), config_map("fine", "x")];
    let invalid = deployment("web", "web:1").with(json!({ "spec": { "replicas": -1 } }));
    case.commit_objects(first.into_iter().chain([invalid.wave(5), service("web").wave(5)]));
    case.create_app(no_retries());

    let app = case.wait_phase("Failed");
    for reason in ["spec.replicas: Invalid value", "no services here"] {
        assert!(message(&app).contains(reason), "{}", message(&app));
    }
    assert_eq!(case.writes().summary(), [""; 0]);
}

#[test]
fn a_malformed_object_is_found_even_if_its_namespace_is_still_to_be_made() {
    let case = Case::new();
    let misspelt = service("web").with(json!({ "spec": { "prots": [] } }));
    let mistyped = deployment("web", "web:1").with(json!({ "spec": { "replicas": "two" } }));
    case.commit_objects([namespace(&case.name), config_map("fine", "x"), misspelt, mistyped]);
    case.create_app(no_retries().with(options(&[])));

    let app = case.wait_phase("Failed");
    assert!(message(&app).contains("prots") && message(&app).contains("replicas"), "{}", message(&app));
    assert_eq!(case.writes().summary(), [""; 0]);
    // A conflict comes before admission, which would have been slow to answer 404.
    let tries = case.calls().filter(|call| call.name == "fine");
    assert_eq!(tries.iter().map(|call| call.code).collect::<Vec<_>>(), [409]);
}

#[test]
fn a_refusal_that_an_earlier_wave_lifts_stops_nothing() {
    let case = Case::new();
    let pod = object(
        "v1",
        "Pod",
        "worker",
        json!({ "spec": { "serviceAccountName": "worker", "containers": [{ "name": "main", "image": "work:1" }] } }),
    );
    let app = case.deploy([object("v1", "ServiceAccount", "worker", json!({})), pod.wave(1)]);
    assert_eq!(app["status"]["operationState"]["retryCount"], Value::Null);
}

#[test]
fn a_secrets_value_is_in_no_status_or_log() {
    let case = Private::up().start();
    case.create_namespace();
    let _policy = case.validate("secrets", |request| Verdict::Deny(format!("weak: {}", request["object"]["data"])));
    case.commit_objects([
        secret("mistyped", json!({ "pin": 47114711 })),
        secret("weak", json!({ "password": "correct-horse" })),
    ]);
    case.create_app(no_retries());

    let app = case.wait_phase("Failed");
    assert!(message(&app).contains("pin") && message(&app).contains("weak: "), "{}", message(&app));
    let shown = format!("{app}{}", case.log(ALL));
    for value in ["47114711", "correct-horse", "Y29ycmVjdC1ob3JzZQ=="] {
        assert!(!shown.contains(value), "{value} in {shown}");
    }
}
