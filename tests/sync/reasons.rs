//! Swell decides on stored reasons, not on its messages, under CRDs that drop unknown fields as Argo CD's do.

use swell_api::{Condition, EndReason, OperationState, Reason, names};

use crate::world::*;

/// An Application's CRD that keeps no more of a condition, an operation's record or a result than Argo CD's does.
fn pruning_crd() -> Value {
    let anything = json!({ "x-kubernetes-preserve-unknown-fields": true });
    let with_fields = |names: &str| {
        let fields: Value = names.split(' ').map(|name| (name, anything.clone())).collect();
        json!({ "type": "object", "properties": fields })
    };
    let list_of = |names: &str| json!({ "type": "array", "items": with_fields(names) });
    let mut result = with_fields("revision revisions source sources managedNamespaceMetadata");
    result["properties"]["resources"] =
        list_of("group version kind namespace name status message hookType hookPhase syncPhase images");
    let mut state = with_fields("phase message startedAt finishedAt retryCount");
    state["properties"]["syncResult"] = result;
    state["properties"]["operation"] = with_fields("initiatedBy retry sync");
    state["properties"]["operation"]["properties"]["info"] = list_of("name value");
    let mut status =
        with_fields("sync health resources history reconciledAt sourceType sourceTypes summary controllerNamespace");
    status["properties"]["operationState"] = state;
    status["properties"]["conditions"] = list_of("type message lastTransitionTime");

    let mut crd = swell_api::crds().remove(0);
    crd["metadata"]["labels"] = json!({});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
    crd
}

fn reword(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(reword),
        Value::Object(fields) => {
            fields.values_mut().for_each(reword);
            fields.entry("message").and_modify(|message| *message = "reworded".into());
        }
        _ => {}
    }
}

#[test]
fn reasons_survive_a_pruning_crd_and_outlast_their_messages() {
    let hub = start_cluster();
    // `SWELL_TEST_CRDS` may have brought Argo CD's own.
    if hub.api.get("CustomResourceDefinition", "", "applications.argoproj.io").unwrap().is_none() {
        hub.api.create("", &pruning_crd()).unwrap();
    }
    let failed = Private::up().on(&hub).start();
    failed.create_namespace();
    let webhook = failed.validate("configmaps", |_| Verdict::Allow);
    webhook.down();
    failed.commit_objects([config_map("guarded", "x")]);
    failed.create_app(no_retries());
    let dependent = failed.sibling();
    dependent.commit_objects([config_map("later", "x")]);
    dependent.create_app(json!({}).annotated(names::DEPENDS_ON, &failed.name));
    failed.wait_condition("SyncError", "failed calling webhook");
    dependent.wait_condition("WaitingWarning", &failed.name);

    // From here on, only the hub's objects know why anything happened.
    failed.swell().stop(ALL).unwrap();
    failed.swell().wipe(ALL).unwrap();
    failed.swell().nats().unwrap().wipe().unwrap();
    let [stored, waiting] = [&failed, &dependent].map(|case| {
        let mut status = case.app()["status"].take();
        reword(&mut status);
        status["unknown"] = true.into();
        case.world.hub.api.patch("Application", case.hub_namespace(), &case.name, &json!({ "status": status })).unwrap()
    });
    assert_eq!((message(&stored), &stored["status"]["unknown"]), ("reworded", &Value::Null));
    failed.restart(ALL);

    // The failure was the server's, so the sync is tried again with no commit.
    webhook.up();
    failed.synced();
    assert_eq!(dependent.synced().annotation(names::CONDITION_REASONS), None);

    assert_eq!(OperationState::of(&stored).unwrap().end_reason, Some(EndReason::TaskFailed));
    assert_eq!(Condition::all_of(&stored)[0].cause.reason, Reason::LastSyncFailed);
    let cause = Condition::all_of(&waiting).remove(0).cause;
    assert_eq!((cause.reason, cause.application), (Reason::Dependency, Some(failed.name.clone())));
}
