//! An Argo CD or a Flux that starts beside a running Swell. Their workloads and their writes stand for them.

use super::*;
use crate::flux::{flux_object, git_source};

fn scaled(workload: &Value, replicas: u8) -> Value {
    workload.clone().with(json!({ "spec": { "replicas": replicas } }))
}

#[test]
fn swell_stands_back_for_an_argo_cd_that_starts_later_until_it_stops() {
    let case = Private::up().start();
    let (late, member) = (case.sibling(), case.sibling());
    case.deploy([config_map("settings", "1")]);
    let argo_cd = deployment("argocd-application-controller", "argocd:3");
    case.apply_in_hub(argo_cd.clone());
    case.wait_condition("PausedError", "Deployment argocd-application-controller");
    case.until("the generator to pause", || {
        case.log(ALL).lines().any(|line| line.contains("paused") && line.contains("generator"))
    });

    let since = jiff::Timestamp::now();
    case.commit_objects([config_map("settings", "2")]);
    case.patch_app(json!({}).annotated(REFRESH, "normal"));
    member.commit_objects([config_map("settings", "1")]);
    let template = json!({ "metadata": { "name": member.name }, "spec": member.app_manifest(json!({}))["spec"] });
    let spec = json!({ "generators": [{ "list": { "elements": [{ "n": "1" }] } }], "template": template });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "set", json!({ "spec": spec })));
    late.commit_objects([config_map("settings", "1")]);
    late.create_app(json!({}));
    late.wait_condition("PausedError", "Argo CD");
    assert!(member.app().is_null() && case.app().annotation(REFRESH).is_some());

    let stopped = jiff::Timestamp::now();
    case.apply_in_hub(scaled(&argo_cd, 0));
    member.wait_app("its set to make it", |app| !app.is_null());
    for one in [&case, &late, &member] {
        assert_eq!(condition(&one.synced(), "PausedError"), None);
        assert!(one.writes().since(since).iter().all(|write| write.received > stopped));
    }
}

#[test]
fn swell_stands_back_from_an_application_that_an_argo_cd_elsewhere_compares() {
    let case = Case::new();
    case.deploy([config_map("settings", "1")]);
    let compared = format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2));
    let path = case.world.hub.api.path("Application", case.hub_namespace(), &case.name).unwrap();
    let patch = json!({ "status": { "reconciledAt": compared } });
    let path = format!("{path}?fieldManager=argocd-application-controller");
    case.world.hub.api.request("PATCH", &path, Some(("application/merge-patch+json", &patch))).unwrap();
    case.wait_condition("PausedError", "argocd-application-controller has written its status");

    case.commit_objects([config_map("settings", "2")]);
    case.sibling().deploy([config_map("settings", "1")]);
    assert_eq!(case.value("settings"), "1");
    assert_eq!(condition(&case.synced(), "PausedError"), None);
}

#[test]
fn swell_stands_back_for_a_running_flux_until_it_stops() {
    let case = add_ons();
    case.commit_objects([config_map("settings", "1")]);
    case.apply(git_source(&case, "1s"));
    let spec =
        json!({ "sourceRef": { "kind": "GitRepository", "name": "git" }, "targetNamespace": case.name, "prune": true });
    case.apply(flux_object("Kustomization", "app", spec));
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "");

    let flux = deployment("kustomize-controller", "flux:2");
    case.apply(flux.clone());
    let paused = case.wait("Kustomization", "app", |object| truth(object, "OtherController") == "True");
    assert!(status_condition(&paused, "OtherController").str_at("/message").contains("kustomize-controller"));
    let compiled = || {
        let all = case.world.hub.api.list("Application", case.hub_namespace()).unwrap();
        all.into_iter().find(|app| app["spec"]["destination"]["namespace"] == case.name).unwrap()
    };
    case.eventually("its Application to pause", compiled, |app| condition(app, "PausedError").is_some());

    // As Flux would deploy a new commit.
    let (since, commit) = (jiff::Timestamp::now(), case.commit_objects([config_map("settings", "2")]));
    case.wait("GitRepository", "git", |source| source.str_at("/status/artifact/revision").ends_with(&commit));
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "2" } }));
    case.apply(scaled(&flux, 0));
    let resumed = case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", &commit);
    assert_eq!(truth(&resumed, "OtherController"), "");
    assert_eq!(case.writes().since(since).filter(|write| write.resource == "configmaps").summary(), [""; 0]);
}
