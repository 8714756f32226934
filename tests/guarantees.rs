//! The guarantees, held against the API server's audit log.

mod backwards;
mod ending;
mod stalls;
mod status;

use jiff::Timestamp;

use crate::world::*;

#[test]
fn no_wave_starts_until_the_earlier_ones_are_healthy() {
    let case = Case::new();
    case.commit_objects([
        config_map("last", "x").wave(2),
        deployment("second", "hold").wave(1),
        deployment("first", "hold").wave(-1),
        service("first").wave(-1),
    ]);
    case.create_app(json!({}));

    let mut releases = Vec::new();
    for name in ["first", "second"] {
        case.wait_message(&format!("waiting for healthy state of apps/Deployment/{name}"));
        case.wait_held(name);
        releases.push(Timestamp::now());
        case.release(name);
    }
    case.synced();

    let writes = case.writes();
    assert_eq!(
        writes.summary(),
        ["patch services/first", "patch deployments/first", "patch deployments/second", "patch configmaps/last"]
    );
    assert!(writes[0].completed <= writes[1].received, "kinds go one after another");
    assert!(writes[2].received > releases[0]);
    assert!(writes[3].received > releases[1]);
}

#[test]
fn health_from_before_an_update_opens_no_wave() {
    let case = Case::new();
    case.deploy([deployment("web", "web:1"), config_map("after", "1").wave(1)]);
    case.push_objects([deployment("web", "web:hold"), config_map("after", "2").wave(1)]);

    case.wait_message("waiting for healthy state of apps/Deployment/web");
    case.wait_held("web");
    let released = Timestamp::now();
    case.release("web");
    case.synced();
    assert_eq!(case.writes().since(released).summary(), ["patch configmaps/after"]);
}

#[test]
fn prune_last_waits_until_all_else_is_applied_and_healthy() {
    let case = Case::new();
    case.commit_objects([config_map("old", "x").wave(-5), config_map("kept", "x")]);
    case.create_app(options(&["PruneLast=true"]));
    case.synced();

    let pushed = Timestamp::now();
    case.push_objects([config_map("kept", "x"), config_map("new", "x").wave(1), deployment("web", "hold").wave(3)]);
    case.wait_message("waiting for healthy state of apps/Deployment/web");
    case.wait_held("web");
    let released = Timestamp::now();
    case.release("web");
    case.synced();

    let writes = case.writes().since(pushed);
    assert_eq!(writes.summary(), ["patch configmaps/new", "patch deployments/web", "delete configmaps/old"]);
    assert!(writes[2].received > released);
}

#[test]
fn only_what_the_application_tracks_is_pruned() {
    let case = Case::new();
    case.deploy([config_map("kept", "x"), config_map("old", "x")]);
    let id = |app: &str, name: &str| format!("{app}:/ConfigMap:{}/{name}", case.name);
    let tracked = |name: &str, id: String| config_map(name, "x").annotated("argocd.argoproj.io/tracking-id", &id);
    let owner =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": "kept", "uid": case.get("ConfigMap", "kept").uid() });
    case.apply(config_map("untracked", "x").labelled("app.kubernetes.io/instance", &case.name));
    case.apply(tracked("anothers", id("another", "anothers")));
    case.apply(tracked("copy", id(&case.name, "old")));
    case.apply(tracked("child", id(&case.name, "child")).with(json!({ "metadata": { "ownerReferences": [owner] } })));

    case.push_objects([config_map("kept", "x")]);
    case.synced();
    assert_eq!(case.writes().filter(|entry| entry.verb == "delete").summary(), ["delete configmaps/old"]);
}

#[test]
fn tracking_is_checked_at_the_version_that_is_deleted() {
    let case = Case::new();
    case.deploy([config_map("kept", "x"), config_map("taken", "x")]);

    // The object changes hands while the API server is already handling the delete.
    let (cluster, namespace) = (case.cluster.clone(), case.name.clone());
    let _webhook = case.validate("configmaps", move |request| {
        if request["operation"] == "DELETE" {
            let id = format!("another:/ConfigMap:{namespace}/taken");
            let patch = json!({}).annotated("argocd.argoproj.io/tracking-id", &id);
            cluster.api.patch("ConfigMap", &namespace, "taken", &patch).unwrap();
        }
        Verdict::Allow
    });
    case.push_objects([config_map("kept", "x")]);
    let app = case.synced();

    assert_eq!(result(&app, "taken")["status"], "PruneSkipped");
    let deletes = case.writes().filter(|entry| entry.verb == "delete");
    assert_eq!(deletes.iter().map(|entry| entry.code).collect::<Vec<_>>(), [409]);
    assert!(case.get("ConfigMap", "taken")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_failed_or_partial_render_deletes_nothing() {
    let case = Case::new();
    case.commit([("app/a.json", config_map("a", "x")), ("app/b.json", config_map("b", "x"))]);
    let source = |patch: Value| json!({ "spec": { "source": json!({ "path": "app", "targetRevision": "HEAD", "repoURL": case.repo.url() }).with(patch) } });
    case.create_app(source(json!({})).with(policy(json!({ "automated": { "allowEmpty": true } }))));
    case.synced();
    let deployed = Timestamp::now();

    case.commit([("app/b.json", "{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {")]);
    case.refresh();
    case.wait_condition("ComparisonError", "b.json");
    assert_eq!((sync(&case.app()), health(&case.app())), ("Unknown", "Healthy"));
    case.commit([("app/b.json", config_map("b", "x"))]);
    case.refresh();
    case.synced();

    let unreachable = format!("{}-missing.git", case.repo.url());
    for (patch, named) in [
        (json!({ "path": "gone" }), "gone"),
        (json!({ "targetRevision": "no-branch" }), "no-branch"),
        (json!({ "repoURL": unreachable }), "-missing"),
    ] {
        case.patch_app(source(patch));
        case.wait_condition("ComparisonError", named);
    }
    case.patch_app(source(json!({})));
    assert_eq!(case.synced()["status"]["conditions"], Value::Null);
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
}

#[test]
fn a_kind_that_cannot_be_listed_stops_pruning() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let mut definition = crd(&group, "Widget");
    let mut second = definition["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    case.apply(definition.clone());
    let widget = object(&format!("{group}/v1"), "Widget", "w", json!({}));
    case.deploy([widget.clone(), config_map("old", "x")]);

    // Stored objects now need a conversion webhook that is not there.
    (definition["spec"]["versions"][0]["storage"], second["storage"]) = (false.into(), true.into());
    definition["spec"]["versions"][0]["served"] = false.into();
    definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    let webhook = json!({ "conversionReviewVersions": ["v1"], "clientConfig": { "url": format!("{}/convert", case.cluster.url()) } });
    case.apply(
        definition.clone().with(json!({ "spec": { "conversion": { "strategy": "Webhook", "webhook": webhook } } })),
    );
    case.wait_condition("ComparisonError", "Widget");

    let broken = Timestamp::now();
    case.push_objects([widget.with(json!({ "apiVersion": format!("{group}/v2") }))]);
    assert_eq!(sync(&case.app()), "Unknown");
    assert_eq!(case.writes().since(broken).summary(), [""; 0]);

    case.apply(definition.with(json!({ "spec": { "conversion": { "strategy": "None" } } })));
    case.synced();
    case.wait_gone("ConfigMap", "old");
}

#[test]
fn a_deposed_applier_changes_nothing() {
    let case = Private::separate(1, 2).start();
    case.swell().stop("shard-1").unwrap();
    case.commit_objects([deployment("gate", "hold"), config_map("value", "old").wave(1)]);
    case.create_app(json!({}));
    case.wait_message("waiting for healthy state of apps/Deployment/gate");

    // The first shard sleeps with a plan in hand, whose next wave becomes due meanwhile.
    case.swell().signal("shard-0", Signal::Pause).unwrap();
    case.swell().launch("shard-1").unwrap();
    case.push_objects([deployment("gate", "hold"), config_map("value", "new").wave(1)]);
    case.release("gate");
    case.synced();

    let woken = Timestamp::now();
    case.swell().signal("shard-0", Signal::Resume).unwrap();
    case.until("the old applier to notice", || case.log("applier-0").contains("lost the cluster's Lease"));
    case.refresh();
    case.synced();
    assert_eq!(case.value("value"), "new");
    assert_eq!(case.writes().since(woken).summary(), [""; 0]);
}

#[test]
fn a_successor_resumes_in_the_same_wave_and_runs_no_hook_again() {
    let case = Private::separate(1, 1).start();
    let generated =
        json!({ "metadata": { "name": null, "generateName": "migrate-" }, "spec": { "ttlSecondsAfterFinished": 0 } });
    case.commit_objects([
        job("", "done").hook("PreSync").with(generated),
        job("slow", "hold").hook("Sync"),
        config_map("after", "x").wave(1),
    ]);
    case.create_app(json!({}));
    case.wait_message("waiting for completion of hook batch/Job/slow");
    case.eventually("the first hook to delete itself", || case.list("Job").len(), |jobs| *jobs == 1);

    for service in ["applier-0", "health-assessor-0", "planner-0"] {
        let plans = |log: String| log.matches("carrying out a plan").count();
        let before = plans(case.log("applier-0"));
        case.restart(service);
        case.until("the operation to be resumed", || plans(case.log("applier-0")) > before);
    }
    assert!(!case.exists("ConfigMap", "after"));
    case.release("slow");
    let app = case.synced();

    assert_eq!(case.writes().filter(|entry| entry.resource == "jobs" && entry.code == 201).len(), 2);
    assert_eq!(app["status"]["operationState"]["retryCount"], Value::Null);
    assert_eq!(app.list_at("/status/history").len(), 1);
}

#[test]
fn with_bus_and_caches_wiped_it_converges_and_writes_nothing_that_was_in_sync() {
    let case = Private::separate(1, 1).start();
    let objects =
        |value| [deployment("web", "web:1"), job("hook", "done").hook("PreSync"), config_map("settings", value)];
    case.deploy(objects("1"));
    let deployed = Timestamp::now();

    case.swell().stop(ALL).unwrap();
    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    case.restart(ALL);
    case.refresh();
    case.synced();
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);

    // And with the bus wiped under running services.
    case.swell().nats().unwrap().wipe().unwrap();
    case.refresh();
    case.synced();
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
    case.push_objects(objects("2"));
    case.synced();
    assert_eq!(case.value("settings"), "2");
}

#[test]
fn an_old_copy_of_the_bus_rolls_nothing_back() {
    let case = Private::separate(1, 1).start();
    let nats = case.swell().nats().unwrap();
    case.deploy([config_map("settings", "old")]);
    nats.save().unwrap();
    case.push_objects([config_map("settings", "new"), config_map("added", "x")]);
    case.synced();
    let deployed = Timestamp::now();

    case.swell().stop(ALL).unwrap();
    nats.restore().unwrap();
    nats.up().unwrap();
    // The shard comes back first, and last the repo-watcher, which alone can replace the old manifests.
    case.swell().launch("shard-0").unwrap();
    case.until("the planner to doubt", || case.log("planner-0").contains("waiting for a controller"));
    case.restart("controller");
    case.wait_condition("WaitingWarning", "older manifests");

    case.swell().launch(ALL).unwrap();
    case.synced();
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
}

#[test]
fn a_project_bounds_what_is_written() {
    let case = Case::new();
    let elsewhere = case.sibling();
    elsewhere.create_namespace();
    case.create_namespace();
    let project = case.project(
        json!({ "destinations": [{ "server": "*", "namespace": case.name }], "clusterResourceWhitelist": [] }),
    );
    case.commit_objects([config_map("fine", "x"), config_map("trespass", "x").in_namespace(&elsewhere.name)]);
    case.create_app(project.with(no_retries()));
    case.wait_message(&format!("namespace {} is not permitted in project", elsewhere.name));

    case.push_objects([config_map("fine", "x"), namespace("conquest")]);
    case.wait_message("resource :Namespace is not permitted in project");
    assert_eq!(case.writes().summary(), [""; 0]);
    assert_eq!(elsewhere.calls().summary(), [""; 0]);
}
