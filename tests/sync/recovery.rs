//! What holds a sync or a self-heal back does so no longer than it must.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::world::*;

#[test]
fn a_sync_that_was_throttled_to_its_end_is_tried_again_when_that_stops() {
    let case = Case::new();
    case.create_namespace();
    case.apply(config_map("held", "x"));
    let released = Arc::new(AtomicBool::new(false));
    let is_over = Arc::downgrade(&released);
    let _webhook = case.validate("configmaps", move |request| {
        while request["name"] == "held" && is_over.upgrade().is_some_and(|is_over| !is_over.load(Ordering::Relaxed)) {
            std::thread::sleep(Duration::from_millis(20));
        }
        Verdict::Allow
    });

    // Flow control answers in plain text. A level with no seats runs one request at a time, which the webhook holds.
    let flow_control =
        |kind, spec| object("flowcontrol.apiserver.k8s.io/v1", kind, &case.name, json!({ "spec": spec }));
    let no_seats =
        json!({ "nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": { "type": "Reject" } });
    case.apply(flow_control("PriorityLevelConfiguration", json!({ "type": "Limited", "limited": no_seats })));
    let rule = json!({
        "subjects": [{ "kind": "Group", "group": { "name": "system:authenticated" } }],
        "resourceRules": [{ "verbs": ["patch"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": [case.name] }],
    });
    let schema =
        json!({ "priorityLevelConfiguration": { "name": case.name }, "matchingPrecedence": 50, "rules": [rule] });
    case.apply(flow_control("FlowSchema", schema));
    case.wait("FlowSchema", &case.name, |schema| schema["status"]["conditions"][0]["status"] == "False");
    let (api, namespace, is_over) = (case.cluster.admin_api("holder").unwrap(), case.name.clone(), released.clone());
    std::thread::spawn(move || {
        while !is_over.load(Ordering::Relaxed) && Arc::strong_count(&is_over) > 1 {
            let _ = api.patch("ConfigMap", &namespace, "held", &json!({ "data": { "value": "y" } }));
        }
    });
    let other = case.cluster.admin_api("throttled").unwrap();
    case.until("throttling", || {
        let answer = other.patch("ConfigMap", &case.name, "absent", &json!({}));
        answer.is_err_and(|error| swell_testbed::ApiError::code_of(&error) == Some(429))
    });

    case.commit_objects([config_map("settings", "x")]);
    case.create_app(no_retries());
    assert!(message(&case.wait_phase("Failed")).contains("429 Too Many Requests"));
    assert!(!case.exists("ConfigMap", "settings"));

    released.store(true, Ordering::Relaxed);
    case.delete("FlowSchema", &case.name);
    case.delete("PriorityLevelConfiguration", &case.name);
    case.synced();
}

#[test]
fn a_fight_over_one_object_delays_no_other_and_is_remembered_after_a_restart() {
    let pause = json!({ "data": { "controller.self.heal.backoff.timeout.seconds": "300" } });
    let case = Private::up()
        .settings(json!({ "swell.sync.selfHealRecovery": "1h" }))
        .object(object("v1", "ConfigMap", "argocd-cmd-params-cm", pause))
        .start();
    case.deploy(["contested", "one", "two"].map(|name| config_map(name, "git")));
    let fight = || case.patch("ConfigMap", "contested", json!({ "data": { "value": "rival" } }));
    let backs_off = || {
        case.wait_app("the back-off, with all else in sync", |app| {
            let is_synced = |name| resource(app, name)["status"] == "Synced";
            let says_so = condition(app, "WaitingWarning").is_some_and(|why| why.contains("contested has drifted"));
            says_so && phase(app) == "Succeeded" && is_synced("one") && is_synced("two")
        })
    };
    fight();
    case.until("the first self-heal", || case.value("contested") == "git");
    case.synced();
    fight();
    backs_off();

    let comes_back = |sibling: &str| {
        case.delete("ConfigMap", sibling);
        case.wait_exists("ConfigMap", sibling);
        case.wait_app("its self-heal to be recorded", |app| {
            phase(app) == "Succeeded" && app.str_at("/status/operationState/operation/sync/resources/0/name") == sibling
        });
        assert_eq!(backs_off().int_at("/status/operationState/operation/sync/autoHealAttemptsCount"), Some(1));
        assert_eq!(case.value("contested"), "rival");
    };
    comes_back("one");

    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    case.restart(ALL);
    comes_back("two");
}
