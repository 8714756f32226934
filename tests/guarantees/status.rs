//! A status says what is so, however large it is and whoever refuses it.

use jiff::Timestamp;

use crate::world::*;

const SHORTENED: &str = "StatusShortenedWarning";

/// Deploys three commits of a chart with a hook, then restarts with nothing but the hub's objects.
fn outgrows_etcd(config_maps: usize, values: usize, left_out: &str) {
    let case = Private::up().start();
    // Long names make a large status of few objects.
    let many = (0..config_maps).map(|index| format!("---\n{}\n", config_map(&format!("{index:x>250}"), "x")));
    let commit = |value: &str| {
        let hook = config_map("hook", value).hook("PreSync");
        case.commit([("templates/own.yaml", format!("{}\n---\n{hook}", config_map("settings", value)))])
    };
    case.commit([
        ("Chart.yaml", "apiVersion: v2\nname: large\nversion: 1.0.0".to_owned()),
        ("templates/many.yaml", many.collect()),
    ]);
    commit("one");
    case.create_app(
        json!({ "spec": { "source": { "helm": { "values": format!("unused: {}", "x".repeat(values)) } } } }),
    );
    case.synced();
    for value in ["two", "three"] {
        commit(value);
        case.refresh();
        case.synced();
    }
    case.wait_condition(SHORTENED, left_out);
    let app = case.app();
    assert_eq!((phase(&app), result(&app, "hook").str_at("/hookPhase")), ("Succeeded", "Succeeded"));
    assert_eq!(app.list_at("/status/history").last().unwrap()["revision"], case.head());

    let deployed = Timestamp::now();
    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    case.restart(ALL);
    case.refresh();
    assert!(condition(&case.synced(), SHORTENED).is_some());
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
}

#[test]
fn large_values_shorten_the_history() {
    outgrows_etcd(0, 280_000, "the oldest history");
}

#[test]
fn many_objects_shorten_the_results() {
    outgrows_etcd(200, 320_000, "some results");
}

#[test]
fn a_status_that_is_refused_says_that_it_is_old() {
    let case = Case::new();
    case.deploy([config_map("settings", "one")]);
    let (api, refused) = (&case.world.hub.api, case.commit_objects([config_map("settings", "two")]));
    let rules = json!([{ "apiGroups": ["argoproj.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["applications"] }]);
    let expression = format!("object.?status.?sync.?revision.orValue('') != '{refused}'");
    let policy = json!({
        "matchConstraints": { "resourceRules": rules },
        "validations": [{ "expression": expression, "message": "not this commit" }],
    });
    let binding = json!({ "policyName": case.name, "validationActions": ["Deny"] });
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        api.create("", &object("admissionregistration.k8s.io/v1", kind, &case.name, json!({ "spec": spec }))).unwrap();
    }
    let path = api.path("Application", case.hub_namespace(), &case.name).unwrap() + "?dryRun=All";
    let probe = json!({ "status": { "sync": { "revision": refused } } });
    let is_refused = || api.request("PATCH", &path, Some(("application/merge-patch+json", &probe))).is_err();
    case.until("the policy to be in force", is_refused);

    case.patch_app(json!({}).annotated(REFRESH, "normal"));
    case.wait_condition("StatusError", "not this commit");
    assert_eq!(sync(&case.app()), "Unknown");
    let is_told = |event: &Value| event["reason"] == "StatusNotWritten" && event["involvedObject"]["name"] == case.name;
    case.until("an Event", || api.list("Event", case.hub_namespace()).unwrap().iter().any(is_told));

    api.delete("ValidatingAdmissionPolicyBinding", "", &case.name).unwrap();
    api.delete("ValidatingAdmissionPolicy", "", &case.name).unwrap();
    assert_eq!(condition(&case.synced(), "StatusError"), None);
}

#[test]
fn the_images_are_those_that_run_after_a_rollback_and_under_an_operator() {
    let (case, group) = (Case::new(), "images.testbed.swell.cd");
    let database = object(&format!("{group}/v1"), "Database", "db", json!({}));
    let objects = |image| [crd(group, "Database"), database.clone(), deployment("web", image)];
    case.commit_objects(objects("web:1"));
    case.create_app(manual());
    let first = case.run_sync(json!({}))["status"]["history"][0].clone();
    case.commit_objects(objects("web:2"));
    case.refresh();
    case.run_sync(json!({}));
    let runs = |images: &[&str]| {
        case.wait_app(&format!("the images {images:?}"), |app| app["status"]["summary"]["images"] == json!(images))
    };
    runs(&["web:2"]);
    case.run_sync(json!({ "revision": first["revision"], "source": first["source"] }));
    runs(&["web:1"]);

    let uid = case.get("Database", "db")["metadata"]["uid"].take();
    let owner = json!({ "apiVersion": database["apiVersion"], "kind": "Database", "name": "db", "uid": uid });
    case.apply(deployment("db", "postgres:17").with(json!({ "metadata": { "ownerReferences": [owner] } })));
    runs(&["postgres:17", "web:1"]);
    case.delete("Deployment", "db");
    runs(&["web:1"]);
}

#[test]
#[ignore = "it takes minutes"]
fn thousands_of_objects_shorten_the_results() {
    outgrows_etcd(4400, 0, "some results");
}
