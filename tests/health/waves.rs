//! Waves that wait for custom resources. The test plays the operator.

use jiff::Timestamp;

use crate::world::*;

/// Installs a stub of a kind, and gives a manifest of it, called `main`.
fn custom(case: &Case, group: &str, kind: &str) -> Value {
    let definition = case.apply(crd(group, kind));
    case.wait("CustomResourceDefinition", definition.name(), |definition| {
        definition.list_at("/status/conditions").iter().any(|it| it["type"] == "Established" && it["status"] == "True")
    });
    object(&format!("{group}/v1"), kind, "main", json!({ "spec": { "size": 1 } }))
}

/// Waits until the running sync is held by `kind` for `reason`, which shows that Swell has judged the latest status.
#[track_caller]
fn wait_until_held(case: &Case, kind: &str, reason: &str) {
    case.wait_app(&format!("the sync to wait for {kind}: {reason}"), |app| {
        let message = app.str_at("/status/operationState/message");
        phase(app) == "Running" && message.contains(kind) && message.contains(reason)
    });
}

fn conditions(name: &str, message: &str) -> Value {
    json!({ "observedGeneration": 1, "conditions": [{ "type": name, "status": "True", "message": message }] })
}

/// MongoDB, ClickHouse, Kafka and then an application, a wave each. `reasons` are the messages for each of the three
/// while it has no status, and while it starts.
fn databases_come_up_in_order(case: &Case, reasons: [[&str; 2]; 3]) {
    let stages = [
        (
            "mongodbcommunity.mongodb.com",
            "MongoDBCommunity",
            json!({ "phase": "Pending" }),
            json!({ "phase": "Running" }),
        ),
        ("clickhouse.com", "ClickHouseCluster", json!({ "status": "InProgress" }), json!({ "status": "Completed" })),
        ("kafka.strimzi.io", "Kafka", conditions("NotReady", "brokers are starting"), conditions("Ready", "")),
    ];
    let databases = stages.iter().zip(0..).map(|((group, kind, ..), wave)| custom(case, group, kind).wave(wave));
    case.commit_objects(databases.chain([config_map("main", "app").wave(3)]));
    case.create_app(json!({}));

    let next = ["clickhouseclusters", "kafkas", "configmaps"];
    let mut ready_at = Vec::new();
    for ((_, kind, starting, ready), reasons) in stages.into_iter().zip(reasons) {
        wait_until_held(case, kind, reasons[0]);
        case.patch_status(kind, "main", starting);
        wait_until_held(case, kind, reasons[1]);
        ready_at.push(Timestamp::now());
        case.patch_status(kind, "main", ready);
    }
    case.synced();
    for (resource, ready_at) in next.into_iter().zip(ready_at) {
        let written = case.writes().find("patch", resource, "main").received;
        assert!(written > ready_at, "{resource} was written before the wave ahead of it was ready");
    }
}

#[test]
fn databases_gate_their_waves_without_scripts() {
    let silent = "Waiting for its operator";
    let reasons = [[silent, "phase is Pending"], [silent, "status is InProgress"], [silent, "brokers are starting"]];
    databases_come_up_in_order(&Case::new(), reasons);
}

#[test]
fn databases_gate_their_waves_with_scripts() {
    let check = |state: &str, wanted: &str| {
        format!(
            "local state = obj.status and {state} or 'nothing'
             return {{status = state == '{wanted}' and 'Healthy' or 'Progressing', message = 'script saw ' .. state}}"
        )
    };
    let case = Private::up()
        .settings(json!({
            "swell.health.conventions": "false",
            "resource.customizations.health.mongodbcommunity.mongodb.com_MongoDBCommunity": check("obj.status.phase", "Running"),
            "resource.customizations.health.clickhouse.com_ClickHouseCluster": check("obj.status.status", "Completed"),
            "resource.customizations.health.kafka.strimzi.io_Kafka": check("obj.status.conditions[1].type", "Ready"),
        }))
        .start();
    let silent = "script saw nothing";
    let reasons = [[silent, "script saw Pending"], [silent, "script saw InProgress"], [silent, "script saw NotReady"]];
    databases_come_up_in_order(&case, reasons);
}

#[test]
fn a_failing_check_holds_its_wave_until_it_is_mended() {
    const KEY: &str = "resource.customizations.health.checked.example_Queue";
    let case = Private::up().settings(json!({ KEY: "return {status = obj.status.verdict}" })).start();
    case.commit_objects([custom(&case, "checked.example", "Queue"), config_map("after", "one").wave(1)]);
    case.create_app(json!({}));

    wait_until_held(&case, "Queue", "health.lua:1: attempt to index field 'status'");
    case.wait_app("its health to be Unknown", |app| health(app) == "Unknown");
    assert!(!case.exists("ConfigMap", "after"));

    case.set_settings(
        json!({ KEY: "return {status = obj.status and obj.status.verdict or 'Progressing', message = 'mended'}" }),
    );
    wait_until_held(&case, "Queue", "mended");
    assert!(!case.exists("ConfigMap", "after"));

    case.patch_status("Queue", "main", json!({ "verdict": "Healthy" }));
    case.synced();
    assert!(case.exists("ConfigMap", "after"));
}

#[test]
fn an_unknown_kind_gates_only_once_it_has_a_status() {
    let case = Case::new();
    let cache = custom(&case, "unscripted.example", "Cache");
    case.deploy([cache.clone(), config_map("after", "one").wave(1)]);

    case.patch_status("Cache", "main", conditions("Ready", ""));
    case.push_objects([cache.with(json!({ "spec": { "size": 2 } })), config_map("after", "two").wave(1)]);
    wait_until_held(&case, "Cache", "generation 2");
    assert_eq!(case.get("ConfigMap", "after")["data"]["value"], "one");

    case.patch_status("Cache", "main", json!({ "observedGeneration": 2 }));
    case.synced();
    assert_eq!(case.get("ConfigMap", "after")["data"]["value"], "two");
}
