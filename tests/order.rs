//! Order between Applications.

use jiff::Timestamp;

use crate::world::*;

fn depending_on(names: &str) -> Value {
    json!({}).annotated("swell.cd/depends-on", names)
}

fn cascading() -> Value {
    json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } })
}

#[test]
fn a_dependent_waits_for_health_at_the_same_commit() {
    let base = Case::new();
    let web = base.sibling();
    let commit = |image, value| {
        base.commit([("base/db.json", deployment("db", image)), ("web/settings.json", config_map("settings", value))])
    };
    let source = |path| json!({ "spec": { "source": { "repoURL": base.repo.url(), "path": path } } });
    commit("db:1", "1");
    web.create_app(source("web").with(depending_on(&base.name)));
    web.wait_condition("DependencyError", "which does not exist");
    base.create_app(source("base"));
    assert_eq!(web.synced()["status"]["conditions"], Value::Null);

    // The dependency's status says Synced and Healthy when this commit reaches the dependent.
    let second = commit("db:hold", "2");
    web.refresh();
    base.wait_held("db");
    web.wait_condition("WaitingWarning", &format!("waiting for application {}", base.name));
    let released = Timestamp::now();
    base.release("db");
    web.synced_at(&second);
    assert_eq!(web.writes().since(released).summary(), ["patch configmaps/settings"]);
}

#[test]
fn a_sync_that_is_asked_for_waits_too_and_a_cycle_is_a_condition() {
    let first = Case::new();
    let second = first.sibling();
    for (case, other) in [(&first, &second), (&second, &first)] {
        case.commit_objects([config_map("settings", "x")]);
        case.create_app(manual().with(depending_on(&other.name)));
    }
    first.wait_condition("DependencyError", &format!("circle: {0} → {1} → {0}", first.name, second.name));

    first.patch_app(depending_on(""));
    second.request_sync(json!({}));
    second.wait_message(&format!("waiting for application {} to be Synced and Healthy", first.name));
    assert!(!second.exists("ConfigMap", "settings"));
    first.run_sync(json!({}));
    assert_eq!(second.synced()["status"]["conditions"], Value::Null);
}

#[test]
fn a_dependency_at_a_later_commit_satisfies_a_request_that_waits() {
    let base = Case::new();
    let web = base.sibling();
    let commit = |value| {
        base.commit([("base/db.json", config_map("db", value)), ("web/settings.json", config_map("settings", value))])
    };
    let source = |path| manual().with(json!({ "spec": { "source": { "repoURL": base.repo.url(), "path": path } } }));
    let first = commit("1");
    base.create_app(source("base"));
    web.create_app(source("web").with(depending_on(&base.name)));
    web.request_sync(json!({}));
    web.wait_message(&format!("waiting for application {}", base.name));

    commit("2");
    base.refresh();
    web.refresh();
    base.run_sync(json!({}));
    let app = web.wait_phase("Succeeded");
    assert_eq!(app.str_at("/status/operationState/syncResult/revision"), first);
    assert_eq!(web.value("settings"), "1");
}

#[test]
fn deletion_runs_in_reverse() {
    let base = Case::new();
    let web = base.sibling();
    for (case, patch) in [(&base, json!({})), (&web, depending_on(&base.name))] {
        case.commit_objects([config_map("settings", "x")]);
        case.create_app(cascading().with(patch));
        case.synced();
    }
    base.delete_app();
    base.wait_condition("WaitingWarning", &format!("application {} depends on this one", web.name));
    web.delete_app();
    base.wait_app_gone();
    let deleted = |case: &Case| case.writes().find("delete", "configmaps", "settings").clone();
    assert!(deleted(&web).completed < deleted(&base).received);
}

#[test]
fn waves_order_the_applications_of_one_release_on_request() {
    let late = Private::up().settings(json!({ "swell.applications.orderSiblings": "true" })).start();
    let (early, stranger) = (late.sibling(), late.sibling());
    let of_release = |name, wave| {
        json!({})
            .annotated("meta.helm.sh/release-name", name)
            .annotated("meta.helm.sh/release-namespace", "x")
            .wave(wave)
    };
    late.commit_objects([config_map("settings", "x")]);
    stranger.commit_objects([config_map("settings", "x")]);
    early.commit_objects([deployment("db", "hold")]);
    early.create_app(of_release("stack", 0));
    late.create_app(of_release("stack", 10));
    stranger.create_app(of_release("other", 10));

    stranger.synced();
    late.wait_condition("WaitingWarning", &format!("waiting for application {}", early.name));
    early.wait_held("db");
    let released = Timestamp::now();
    early.release("db");
    late.synced();
    assert!(late.writes().find("patch", "configmaps", "settings").received > released);
}
