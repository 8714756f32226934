//! Requests that call themselves automated, as Kargo's do.

use crate::world::*;

/// The patch with which Kargo asks for a sync.
fn promotion(name: &str) -> Value {
    let operation = json!({
        "initiatedBy": { "username": "kargo-controller", "automated": true },
        "info": [{ "name": "kargo.akuity.io/promotion", "value": name }],
        "sync": { "syncOptions": ["CreateNamespace=true"] },
    });
    json!({ "operation": operation, "status": { "operationState": null } }).annotated(REFRESH, "hard")
}

fn promotion_of(app: &Value) -> &str {
    let mut info = app.list_at("/status/operationState/operation/info").iter();
    info.find(|info| info["name"] == "kargo.akuity.io/promotion").map_or("", |info| info.str_at("/value"))
}

#[test]
fn kargos_request_replaces_a_waiting_automatic_sync_and_can_be_withdrawn() {
    let case = Case::new();
    let objects = |image, value| [deployment("db", image), config_map("settings", value).wave(1)];
    case.deploy(objects("db:1", "1"));
    case.push_objects(objects("db:hold", "2"));
    case.wait_held("db");
    case.wait_message("waiting for healthy state");

    case.patch_app(promotion("first"));
    case.wait_app("the request to be carried out", |app| {
        promotion_of(app) == "first" && message(app).contains("waiting for healthy state")
    });
    case.patch_app(json!({ "operation": null }).with(manual()));
    let app = case.wait_phase("Failed");
    assert_eq!((promotion_of(&app), case.value("settings")), ("first", json!("1")));

    // Kargo pushes and asks at once. Only the refresh tells Swell of the commit.
    let promoted = case.commit_objects(objects("db:2", "3"));
    case.patch_app(promotion("second").with(policy(json!({ "automated": { "selfHeal": true } }))));
    let app = case.wait_app("the request to end", |app| app["operation"].is_null());
    assert_eq!((promotion_of(&app), phase(&app)), ("second", "Succeeded"));
    assert_eq!(app["status"]["operationState"]["syncResult"]["revision"], promoted);
    assert_eq!(case.value("settings"), "3");
}
