//! Nothing goes back to an older commit, unless a person asks for it.

use jiff::Timestamp;

use crate::world::*;

fn objects(value: &str) -> [Value; 3] {
    [job("migrate", "done").hook("PreSync"), deployment("gate", "hold"), config_map("settings", value).wave(1)]
}

/// Stops Swell, and puts back the Application's status and request, as a restore of the hub does.
fn restore_status(case: &Case, old: &Value) {
    case.swell().stop(ALL).unwrap();
    let path = case.world.hub.api.path("Application", case.hub_namespace(), &case.name).unwrap();
    let restored = Value::from_iter(
        ["status", "operation"]
            .into_iter()
            .filter(|field| !old[field].is_null())
            .map(|field| json!({ "op": "add", "path": format!("/{field}"), "value": old[field] })),
    );
    case.world.hub.api.request("PATCH", &path, Some(("application/json-patch+json", &restored))).unwrap();
}

#[test]
fn a_hub_restored_in_the_middle_of_a_sync_does_not_finish_the_old_commit() {
    let case = Private::up().start();
    let nats = case.swell().nats().unwrap();
    let first = case.commit_objects(objects("one"));
    case.create_app(json!({}));
    let old = case.wait_message("waiting for healthy state of apps/Deployment/gate");
    nats.save().unwrap();
    case.release("gate");
    case.synced();
    let second = case.push_objects(objects("two"));
    case.synced();

    let deployed = Timestamp::now();
    restore_status(&case, &old);
    case.swell().wipe(ALL).unwrap();
    nats.restore().unwrap();
    nats.up().unwrap();
    case.restart(ALL);
    let app = case.synced();
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
    assert!(message(&app).starts_with("Replaced by"), "{app}");

    // People may go back: by the targetRevision, and by a force-push.
    let follow = |revision: &str| case.patch_app(json!({ "spec": { "source": { "targetRevision": revision } } }));
    follow(&first);
    case.synced_at(&first);
    assert_eq!(case.value("settings"), "one");
    follow("HEAD");
    case.synced_at(&second);
    case.repo.git(&["update-ref", "refs/heads/main", &first]).unwrap();
    case.refresh();
    case.synced_at(&first);
    assert_eq!(case.value("settings"), "one");
}

#[test]
fn a_request_that_an_old_status_shows_running_is_not_carried_out_again() {
    let case = Private::up().start();
    case.commit_objects(objects("one"));
    case.create_app(manual());
    case.request_sync(json!({}));
    let old = case.wait_message("waiting for healthy state of apps/Deployment/gate");
    case.release("gate");
    case.synced();
    case.push_objects(objects("two"));
    case.run_sync(json!({}));
    case.synced();

    let deployed = Timestamp::now();
    restore_status(&case, &old);
    case.restart(ALL);
    let app = case.wait_app("the request to end", |app| app["operation"].is_null());
    assert_eq!(case.writes().since(deployed).summary(), [""; 0]);
    assert!(message(&app).contains("old copy"), "{app}");
}

#[test]
fn a_report_from_an_old_copy_of_the_bus_does_not_take_the_status_back() {
    let case = Private::separate(1, 1).start();
    let nats = case.swell().nats().unwrap();
    case.deploy([config_map("settings", "one")]);
    nats.save().unwrap();
    let second = case.push_objects([config_map("settings", "two")]);
    case.synced();

    case.swell().stop(ALL).unwrap();
    nats.restore().unwrap();
    nats.up().unwrap();
    case.restart("controller");
    // This makes the controller write the status, with whatever report it believes.
    case.request_sync(json!({}));
    assert_eq!(case.wait_phase("Running")["status"]["sync"]["revision"], second);
}
