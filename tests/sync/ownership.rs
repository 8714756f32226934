//! Which Application an object belongs to.

use crate::world::*;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

fn owner(case: &Case, name: &str) -> String {
    case.get("ConfigMap", name).annotation(TRACKING_ID).unwrap_or_default().split(':').next().unwrap().to_owned()
}

#[test]
fn an_automatic_sync_takes_a_shared_object_only_once_it_is_let_go() {
    let first = Case::new();
    let second = first.sibling();
    first.deploy([config_map("shared", "first"), config_map("own", "x")]);
    second.commit_objects([config_map("shared", "second").in_namespace(&first.name), config_map("own", "x")]);
    second.create_app(no_self_heal());

    second.wait_condition(
        "SharedResourceWarning",
        &format!("ConfigMap/shared is part of applications {} and {}", second.name, first.name),
    );
    assert_eq!(sync(&second.wait_phase("Succeeded")), "OutOfSync");
    assert_eq!(first.value("shared"), "first");

    first.push_objects([config_map("own", "x")]);
    second.synced();
    first.synced();
    assert_eq!((owner(&first, "shared"), first.value("shared")), (second.name.clone(), json!("second")));
    assert_eq!(first.writes().filter(|entry| entry.verb == "delete").len(), 0);
}

#[test]
fn a_manual_sync_takes_a_shared_object_unless_told_to_fail() {
    let first = Case::new();
    let second = first.sibling();
    first.deploy([config_map("shared", "first")]);
    second.commit_objects([config_map("shared", "second").in_namespace(&first.name)]);
    second.create_app(manual());

    let app = second.run_sync(json!({ "syncOptions": ["FailOnSharedResource=true"] }));
    assert!(phase(&app) == "Failed" && message(&app).starts_with("Shared resource found"), "{}", message(&app));
    second.run_sync(json!({}));
    first.wait_condition("SharedResourceWarning", "ConfigMap/shared");
    assert_eq!(first.value("shared"), "second");
}

#[test]
fn an_object_that_moves_between_applications_is_never_deleted() {
    let from = Case::new();
    let to = from.sibling();
    let source = |path| json!({ "spec": { "source": { "repoURL": from.repo.url(), "path": path }, "destination": { "namespace": from.name } } });
    // The receiver is a chart, so that it is rendered well after the giver.
    from.commit([
        ("from/stays.json", config_map("stays", "x").to_string()),
        ("from/moves.json", config_map("moves", "x").to_string()),
        ("to/Chart.yaml", "{apiVersion: v2, name: to, version: 1.0.0}".into()),
        ("to/templates/own.yaml", config_map("own", "x").to_string()),
    ]);
    from.create_app(source("from"));
    to.create_app(source("to"));
    from.synced();
    to.synced();
    let uid = from.get("ConfigMap", "moves").uid().to_owned();

    from.repo.git(&["branch", "work", "main"]).unwrap();
    from.repo.commit_to("work", [("from/moves.json", Change::Remove)]).unwrap();
    let commit = from
        .repo
        .commit_to("work", [("to/templates/moves.yaml", Change::File(config_map("moves", "x").to_string().into()))])
        .unwrap();
    from.repo.git(&["update-ref", "refs/heads/main", &commit]).unwrap();
    from.refresh();
    from.synced();
    to.synced_at(&commit);
    assert_eq!((from.get("ConfigMap", "moves").uid(), owner(&from, "moves")), (uid.as_str(), to.name.clone()));
}

#[test]
fn an_object_is_kept_while_the_application_that_it_may_have_moved_to_is_broken() {
    let from = Case::new();
    let to = from.sibling();
    let source = |path| json!({ "spec": { "source": { "repoURL": from.repo.url(), "path": path }, "destination": { "namespace": from.name } } });
    let (stays, moves, own) = (config_map("stays", "x"), config_map("moves", "x"), config_map("own", "x"));
    from.commit([("from/all.json", format!("{stays}{moves}")), ("to/all.json", own.to_string())]);
    from.create_app(source("from"));
    to.create_app(source("to"));
    from.synced();
    to.synced();

    from.commit([
        ("from/all.json", config_map("stays", "changed").to_string()),
        ("to/all.json", format!("{own}{moves}{{")),
    ]);
    from.refresh();
    from.wait_app("the prune to be skipped", |app| {
        result(app, "moves")["status"] == "PruneSkipped" && phase(app) == "Succeeded"
    });
    assert_eq!(from.value("stays"), "changed");

    from.commit([("to/all.json", format!("{own}{moves}"))]);
    from.refresh();
    from.synced();
    assert_eq!(owner(&from, "moves"), to.name);
    assert_eq!(from.writes().filter(|entry| entry.verb == "delete").len(), 0);
}

#[test]
fn an_object_that_moves_to_another_api_version_is_never_deleted() {
    let case = Case::new();
    let scaler = |version: &str| {
        let spec = json!({ "maxReplicas": 3, "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "web" } });
        object(&format!("autoscaling/{version}"), "HorizontalPodAutoscaler", "web", json!({ "spec": spec }))
    };
    case.commit_objects([scaler("v1")]);
    case.create_app(json!({}));
    case.wait_sync("Synced");
    let commit = case.push_objects([scaler("v2").labelled("moved", "yes")]);
    case.wait_app("the new version", |app| sync(app) == "Synced" && app["status"]["sync"]["revision"] == commit);
    assert_eq!(
        case.writes().filter(|entry| entry.resource != "namespaces" && entry.succeeded()).summary(),
        ["patch horizontalpodautoscalers/web"; 2]
    );
}

#[test]
fn of_repeated_objects_the_last_wins() {
    let case = Case::new();
    let app = case.deploy([config_map("twice", "first"), config_map("twice", "last")]);
    assert!(condition(&app, "RepeatedResourceWarning").unwrap().contains("twice appeared 2 times"));
    assert_eq!(case.value("twice"), "last");
}

#[test]
fn label_tracking_prunes_what_was_applied_and_not_what_inherited_the_label() {
    let case = Private::up()
        .settings(
            json!({ "application.resourceTrackingMethod": "label", "application.instanceLabelKey": "example.com/app" }),
        )
        .start();
    case.deploy([service("web"), config_map("old", "x")]);
    let old = case.get("ConfigMap", "old");
    assert_eq!((old.label("example.com/app"), old.annotation(TRACKING_ID)), (Some(case.name.as_str()), None));
    case.apply(config_map("inherited", "x").labelled("example.com/app", &case.name));
    case.wait_sync("OutOfSync");

    case.push_objects([service("web")]);
    let app = case.wait_app("the prune", |app| result(app, "old")["status"] == "Pruned" && phase(app) == "Succeeded");
    assert_eq!((sync(&app), result(&app, "inherited").str_at("/status")), ("OutOfSync", "PruneSkipped"));
    assert_eq!(case.writes().filter(|entry| entry.verb == "delete").summary(), ["delete configmaps/old"]);
}

#[test]
fn an_installation_id_keeps_two_installations_apart() {
    let case = Private::up()
        .settings(json!({ "application.resourceTrackingMethod": "annotation+label", "installationID": "east" }))
        .start();
    case.deploy([config_map("ours", "x")]);
    let ours = case.get("ConfigMap", "ours");
    assert_eq!(ours.label("app.kubernetes.io/instance"), Some(case.name.as_str()));
    assert_eq!(ours.annotation("argocd.argoproj.io/installation-id"), Some("east"));

    let tracked = |name: &str, installation| {
        config_map(name, "x")
            .annotated(TRACKING_ID, &format!("{0}:/ConfigMap:{0}/{name}", case.name))
            .annotated("argocd.argoproj.io/installation-id", installation)
    };
    case.apply(tracked("theirs", "west"));
    case.apply(tracked("stray", "east"));
    case.wait_gone("ConfigMap", "stray");
    assert!(case.exists("ConfigMap", "theirs"));
}

#[test]
fn an_excluded_kind_is_neither_applied_nor_pruned() {
    let case = Private::up().start();
    case.deploy([config_map("settings", "x"), secret("old", json!({}))]);
    case.set_settings(json!({ "resource.exclusions": "- apiGroups: ['']\n  kinds: [Secret]" }));
    case.wait_condition("ExcludedResourceWarning", "/Secret old is excluded");

    case.push_objects([config_map("settings", "x"), secret("new", json!({}))]);
    case.synced();
    assert!(case.exists("Secret", "old") && !case.exists("Secret", "new"));
}

#[test]
fn orphans_are_reported_and_left() {
    let case = Case::new();
    case.commit_objects([config_map("ours", "x"), deployment("web", "web:1")]);
    case.create_app(case.project(
        json!({ "orphanedResources": { "warn": true, "ignore": [{ "kind": "ConfigMap", "name": "expected-*" }] } }),
    ));
    case.synced();
    case.apply(config_map("expected-one", "x"));
    case.apply(config_map("stray", "x"));
    let warning = case.wait_condition("OrphanedResourceWarning", "stray");
    assert!(warning.starts_with("Application has 1 orphaned resources"), "{warning}");

    case.delete("ConfigMap", "stray");
    case.wait_app("the warning to go", |app| condition(app, "OrphanedResourceWarning").is_none());
}
