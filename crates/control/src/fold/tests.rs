use serde_json::{Value, json};
use swell_api::{Initiator, SyncOperation};

use super::*;
use crate::{BusHealth, HubOnly, liveness::ShardLiveness};

fn world() -> World {
    let project =
        swell_api::read("spec", &json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}));
    World::new("", [("default".into(), Ok(project.unwrap()))].into(), Box::new(HubOnly), Default::default())
}

fn app(rest: Value) -> Application {
    let mut object = rest;
    object["spec"] =
        json!({"source": {"repoURL": "https://git.example/r", "path": "."}, "destination": {"name": "in-cluster"}});
    Application::read(&object, None)
}

fn automatic(sequence: u64, phase: OperationPhase) -> OperationState {
    let operation = Operation {
        initiated_by: Initiator { automated: true, ..Default::default() },
        sync: Some(SyncOperation::default()),
        ..Default::default()
    };
    let sync_result = Some(SyncResult::of(
        &[serde_json::from_value(json!({"repoURL": "https://git.example/r", "path": "."})).unwrap()],
        &["abc".into()],
        false,
    ));
    OperationState {
        phase,
        sync_result,
        ..OperationState::begin(operation, OperationId { sequence, digest: 0 }, Time::default())
    }
}

fn folded(app: &Application, operations: &[OperationState]) -> Application {
    let operations_json = operations.iter().map(|state| serde_json::to_string(state).unwrap()).collect();
    fold(app, Some(&Report { operations_json, has_reasons: true, ..Report::default() }), &[], &world(), Time::default())
}

#[test]
fn repeated_and_older_reports_change_nothing() {
    let reported = [1, 2].map(|sequence| automatic(sequence, OperationPhase::Succeeded));
    let once = folded(&app(json!({})), &reported);
    assert_eq!(once.status.history.len(), 2);
    assert_eq!(folded(&once, &reported), once);
    assert_eq!(folded(&once, &[automatic(2, OperationPhase::Running)]), once);
}

#[test]
fn a_request_stays_on_record_until_its_own_end_is_reported() {
    let accepted = folded(&app(json!({"operation": {"sync": {}}})), &[automatic(4, OperationPhase::Running)]);
    let mut record = accepted.status.operation_state.clone().unwrap();
    assert_eq!((record.id().sequence, record.operation.initiated_by.automated), (5, false));
    assert_eq!(folded(&accepted, &[automatic(6, OperationPhase::Succeeded)]), accepted);

    record.phase = OperationPhase::Succeeded;
    let reported = [record.clone(), automatic(6, OperationPhase::Running)];
    let ended = folded(&accepted, &reported);
    assert_eq!(ended.operation, None);
    assert_eq!(ended.status.operation_state.as_ref().unwrap().id(), record.id());
    assert_eq!(folded(&ended, &reported).status.operation_state.unwrap().id().sequence, 6);
}

#[test]
fn a_request_that_calls_itself_automated_is_a_request_all_the_same() {
    let request = json!({"initiatedBy": {"username": "kargo-controller", "automated": true}, "sync": {}});
    let accepted = folded(&app(json!({"operation": request})), &[automatic(4, OperationPhase::Running)]);
    assert!(accepted.status.operation_state.as_ref().unwrap().is_request());
    assert_eq!(folded(&accepted, &[automatic(6, OperationPhase::Succeeded)]), accepted);

    let withdrawn = folded(&Application { operation: None, ..accepted }, &[]);
    assert_eq!(withdrawn.status.operation_state.unwrap().phase, OperationPhase::Terminating);
}

#[test]
fn an_unmarked_record_is_a_request_unless_it_is_argo_cds_automatic_sync() {
    let id = json!([{"name": "swell.cd/operation", "value": "3-00000001"}]);
    for (username, info, is_request) in [("kargo", json!([]), true), ("", json!([]), false), ("", id, true)] {
        let request = json!({"initiatedBy": {"username": username, "automated": true}, "sync": {}});
        let mut record = json!({"operation": request, "phase": "Running"});
        record["operation"]["info"] = info;
        record["syncResult"] = json!({"source": {"repoURL": "https://git.example/r", "path": "."}});
        let app = folded(&app(json!({"operation": request, "status": {"operationState": record}})), &[]);
        assert_eq!(app.status.operation_state.unwrap().is_request(), is_request, "{record}");
    }
}

#[test]
fn progress_does_not_undo_a_request_to_terminate() {
    let terminating = app(json!({"status": {"operationState": automatic(1, OperationPhase::Terminating)}}));
    let state = folded(&terminating, &[automatic(1, OperationPhase::Running)]).status.operation_state.unwrap();
    assert_eq!(state.phase, OperationPhase::Terminating);
}

#[test]
fn a_terminated_operation_ends_without_a_shard_once_none_is_expected() {
    for (phase, seconds, ends) in [
        (OperationPhase::Terminating, 25, true),
        (OperationPhase::Terminating, 5, false),
        (OperationPhase::Running, 25, false),
    ] {
        let app = app(json!({"status": {"operationState": automatic(1, phase)}}));
        let mut liveness = ShardLiveness::default();
        liveness.track("in-cluster");
        for _ in 0..seconds {
            liveness.count_second(&BusHealth { is_connected: true, ..BusHealth::default() });
        }
        let report = liveness.mark_stale(Some("in-cluster"), &app, false, None, &world());
        let state = fold(&app, report.as_deref(), &[], &world(), Time::default()).status.operation_state.unwrap();
        assert_eq!(state.end_reason, ends.then_some(EndReason::Terminated), "{phase:?} {seconds}");
    }
}

#[test]
fn an_unreadable_status_field_does_not_cost_the_history() {
    let app = app(json!({"status": {"sync": {"status": "Maybe"}, "history": [{"id": 3}]}}));
    assert_eq!(app.status.history[0].id, 3);
}
