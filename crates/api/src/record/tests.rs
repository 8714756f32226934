use serde_json::json;
use swell_manifest::ObjectKey;

use super::*;
use crate::{Ending, OperationId, Reason, ResourceResult, Wait};

fn read(stored: Value) -> OperationState {
    serde_json::from_value(stored).unwrap()
}

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "shop", "web")
}

fn refused(message: &str, failure: WriteFailure) -> ResourceResult {
    let status = Some(ResultCode::SyncFailed);
    ResourceResult { status, message: message.into(), failure: Some(failure), ..ResourceResult::default() }
}

#[test]
fn stored_reasons_come_back_whatever_the_messages_say() {
    let request = Operation { info: vec![Info { name: "why".into(), value: "because".into() }], ..Default::default() };
    let begun = OperationState::begin(request.clone(), OperationId::derive(1, ["a"]), Time::default());
    let mut states = vec![begun.clone()];
    // Each of these would give another reason if it were read.
    for message in ["", "Replaced by a poem", "waiting for its turn", "Operation terminated", "dial tcp"] {
        let [mut busy, mut waiting, mut failed, mut succeeded] = [(); 4].map(|()| begun.clone());
        busy.set_progress(message);
        waiting.set_wait(Wait::new(Reason::Health.about(&web()), message));
        failed.sync_result.get_or_insert_default().resources =
            vec![refused(message, WriteFailure::Permanent), refused(message, WriteFailure::Transient)];
        failed.end(Ending::new(EndReason::TaskFailed, message), Time::default());
        succeeded.end(Ending::new(EndReason::Succeeded, message), Time::default());
        states.extend([busy, waiting, failed, succeeded]);
    }
    for state in states {
        let stored = json!(state);
        assert_eq!(read(stored.clone()), state);
        assert!(state.answers(&request));
        // A client may copy the last operation, entries and all, to ask for it again.
        assert!(state.answers(&serde_json::from_value(stored["operation"].clone()).unwrap()));
    }
}

#[test]
fn an_entry_that_an_older_planner_passed_on_is_not_believed() {
    let mut state = OperationState::default();
    state.end(Ending::new(EndReason::TaskFailed, "no"), Time::default());
    let mut passed_on = json!(state);
    passed_on["message"] = "Replaced by the sync of abc".into();
    let reason = |has_reasons| OperationState::from_report(&passed_on.to_string(), has_reasons).unwrap().end_reason;
    assert_eq!([true, false].map(reason), [Some(EndReason::TaskFailed), Some(EndReason::Superseded)]);
}

#[test]
fn an_end_without_an_entry_is_read_from_its_sentence() {
    for (phase, message, reason) in [
        ("Succeeded", "successfully synced (all tasks run)", EndReason::Succeeded),
        ("Failed", "Replaced by the sync of abc", EndReason::Superseded),
        ("Failed", "Operation terminated", EndReason::Terminated),
        ("Failed", "Operation terminated: the Application is no longer valid", EndReason::Interrupted),
        ("Failed", "Shared resource found: Secret/a is part of applications a and b", EndReason::SharedObject),
        ("Failed", "one or more synchronization tasks are not valid: no", EndReason::InvalidPlan),
        ("Failed", "one or more objects failed to apply (retried 5 times).", EndReason::TaskFailed),
        ("Running", "ComparisonError: no. Retrying attempt #1 at noon.", EndReason::ComparisonFailed),
        ("Error", "InvalidSpecError: no", EndReason::InvalidSpec),
        ("Error", "another hub with the same installationID holds its objects", EndReason::OtherHub),
    ] {
        let state = read(json!({"phase": phase, "message": message, "finishedAt": "2026-01-01T00:00:00Z"}));
        assert_eq!(state.end_reason, Some(reason), "{message}");
    }
}

#[test]
fn a_refusal_without_an_entry_is_read_from_its_sentence() {
    for (message, failure) in [
        ("the API server answered 429 Too Many Requests", WriteFailure::Transient),
        ("namespaces \"shop\" not found", WriteFailure::Transient),
        ("Service \"web\" is invalid", WriteFailure::Permanent),
    ] {
        let results = json!({"resources": [{"status": "SyncFailed", "message": message}]});
        assert_eq!(read(json!({"phase": "Failed", "syncResult": results})).results()[0].failure, Some(failure));
    }
}

#[test]
fn a_wait_without_an_entry_is_read_from_its_sentence() {
    let dependency = |name| Cause::from(Reason::Dependency).with_application(name);
    let unplaced = ObjectKey { namespace: String::new(), ..web() };
    for (message, cause) in [
        ("waiting for healthy state of apps/Deployment/web: 0 of 1", Reason::Health.about(&unplaced)),
        (
            "waiting for pruning confirmation of apps/Deployment/web (Prune=confirm)",
            Reason::PruneApproval.about(&unplaced),
        ),
        (
            "waiting to prune Secret shop/a: it may be",
            Reason::PruneHeld.about(&ObjectKey::new("", "Secret", "shop", "a")),
        ),
        ("waiting to prune until the hub can be reached again", Reason::PruneUndecided.into()),
        ("waiting for application base to be Synced and Healthy", dependency(Some("base"))),
        ("waiting for application wave 1 to be Synced and Healthy", dependency(None)),
        ("blocked by sync window: deny", Reason::Window.into()),
        ("waiting for the CRD of a/B/c to be established", Reason::Waiting.into()),
    ] {
        assert_eq!(read(json!({"message": message})).wait.as_ref(), Some(&cause), "{message}");
        assert_eq!(Condition::from_report(Condition::WAITING, message, None).cause, cause);
    }
    assert_eq!(read(json!({"message": "one or more tasks are running"})).wait, None);
}

#[test]
fn a_condition_without_the_annotation_is_read_from_its_sentence() {
    let shared = |owner| Reason::SharedObject.about(&ObjectKey::new("", "Secret", "", "a")).with_application(owner);
    for (kind, message, cause) in [
        (Condition::SHARED_RESOURCE, "Secret/a is part of applications one and two", shared(Some("two"))),
        (Condition::SHARED_RESOURCE, "Secret/a is part of applications one and one of another project", shared(None)),
        (Condition::SYNC_ERROR, "Failed last sync attempt to [abc]: no", Reason::LastSyncFailed.into()),
        (Condition::SYNC_ERROR, "Skipping: auto-sync will wipe out all resources", Reason::WouldEmpty.into()),
        (Condition::COMPARISON_ERROR, "cluster a: cannot reach the API server", Reason::ClusterUnreachable.naming("a")),
        (
            Condition::COMPARISON_ERROR,
            "cluster a: its state is not known, because",
            Reason::ClusterUnattended.naming("a"),
        ),
        (Condition::COMPARISON_ERROR, "cannot read Secret a: forbidden", Reason::Unreadable.into()),
        (Condition::COMPARISON_ERROR, "a.yaml: line 3", Cause::default()),
        (Condition::COMPARISON_ERROR, "the path a b does not exist at abc", Reason::PathMissing.naming("a b")),
        (Condition::COMPARISON_ERROR, "rpc error: desc = a: app path does not exist", Reason::PathMissing.naming("a")),
        (Condition::COMPARISON_ERROR, "x has no branch or tag that matches v1", Reason::RevisionMissing.naming("v1")),
        (
            Condition::COMPARISON_ERROR,
            "cannot reach ssh://a: its host key",
            Reason::RepositoryRefuses.naming("ssh://a"),
        ),
        (Condition::COMPARISON_ERROR, "cannot read oci://a: timeout", Reason::RepositoryUnreachable.naming("oci://a")),
        (
            Condition::INVALID_SPEC,
            "application repo a is not permitted in project 'b'",
            Reason::RepositoryForbidden.naming("a"),
        ),
        (Condition::INVALID_SPEC, "cluster \"a\" not found", Reason::ClusterUnknown.into()),
        (Condition::SHORTENED, "it leaves out the oldest history", Reason::HistoryShortened.into()),
    ] {
        let application = json!({"status": {"conditions": [{"type": kind, "message": message}]}});
        assert_eq!(Condition::all_of(&application)[0].cause, cause, "{message}");
    }
}

#[test]
fn the_annotation_gives_each_condition_its_cause_whatever_the_messages_say() {
    let conditions = [
        Condition::new(Condition::COMPARISON_ERROR, "cluster a: a render's error may begin like this"),
        Wait::new(Reason::PruneHeld.about(&web()), "waiting for its turn").into(),
    ];
    let annotations = json!({names::CONDITION_REASONS: Condition::annotation(&conditions)});
    let mut application = json!({"metadata": {"annotations": annotations}, "status": {"conditions": conditions}});
    assert_eq!(Condition::all_of(&application), conditions);

    // Someone else has rewritten the conditions since.
    application["status"]["conditions"][1]["type"] = Condition::SYNC_ERROR.into();
    assert_eq!(Condition::all_of(&application)[1].cause, Cause::default());
    assert_eq!(Condition::annotation(&[Condition::new(Condition::PAUSED, "")]), None);
}

#[test]
fn a_comparison_error_needs_the_annotation_only_if_its_message_would_be_read_otherwise() {
    let error = |reason: Reason| Condition {
        cause: reason.naming("oci://a"),
        ..Condition::new(Condition::COMPARISON_ERROR, "cannot read oci://a: timeout")
    };
    assert_eq!(Condition::annotation(&[error(Reason::RepositoryUnreachable)]), None);
    assert!(Condition::annotation(&[error(Reason::RepositoryRefuses)]).is_some());
}

#[test]
fn a_reason_of_a_later_release_is_read_as_the_most_general_one() {
    let entry = json!({"name": names::REASONS_INFO, "value": r#"{"ended":"New","waits":{"reason":"New"}}"#});
    let state = read(json!({"phase": "Failed", "message": "Replaced by", "operation": {"info": [entry]}}));
    assert_eq!((state.end_reason, state.wait), (Some(EndReason::TaskFailed), Some(Cause::default())));
}
