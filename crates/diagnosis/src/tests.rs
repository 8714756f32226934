//! What depends on the clock, or on a status that is hard to bring about. `tests/api/why` causes the rest.

use jiff::SignedDuration;
use serde_json::json;
use swell_api::{Cause, Condition, EndReason, Ending, OperationState, Reason, Wait, names};
use swell_manifest::ObjectKey;

use super::*;

const THEN: &str = "2030-01-01T12:00:00Z";

fn after(app: &Value, minutes: i64) -> Vec<Finding> {
    diagnose(app, &Evidence::default(), THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes))
}

#[test]
fn a_deletion_grows_graver_at_five_and_thirty_minutes_and_hides_the_rest() {
    let app = json!({
        "metadata": {"deletionTimestamp": THEN, "finalizers": ["backup.example.com/snapshot"]},
        "status": {"sync": {"status": "Synced"}, "health": {"status": "Degraded"}},
    });
    let ramp = [0, 4, 5, 29, 30].map(|minutes| after(&app, minutes)[0].severity);
    assert_eq!(ramp, [Severity::Info, Severity::Info, Severity::Warning, Severity::Warning, Severity::Critical]);

    let [finding] = &after(&app, -2)[..] else { panic!() };
    assert!(finding.cause.contains("the backup.example.com controller"), "{finding:?}");
    assert!(finding.symptoms[0].contains("Degraded") && finding.evidence[1].contains("clocks"), "{finding:?}");
    assert_eq!(State::of(&app), State::Terminating);
}

#[test]
fn a_wait_becomes_a_warning_after_five_minutes() {
    let operation =
        json!({"phase": "Running", "startedAt": THEN, "message": "waiting for healthy state of apps/Deployment/db"});
    let app = json!({"status": {"sync": {"status": "OutOfSync"}, "operationState": operation}});
    assert_eq!([4, 5].map(|minutes| after(&app, minutes)[0].severity), [Severity::Info, Severity::Warning]);
}

#[test]
fn an_old_failure_matters_only_while_something_is_left_undone() {
    let state = |sync: &str, result: Value, dry_run: bool| {
        let operation = json!({"phase": "Failed", "operation": {"sync": {"dryRun": dry_run}}, "syncResult": {"resources": [result]}});
        State::of(
            &json!({"status": {"sync": {"status": sync}, "health": {"status": "Healthy"}, "operationState": operation}}),
        )
    };
    let (refused, hook) = (json!({"status": "SyncFailed"}), json!({"hookType": "PostSync", "hookPhase": "Failed"}));
    assert_eq!(state("OutOfSync", refused.clone(), false), State::Failed);
    assert_eq!(state("OutOfSync", refused.clone(), true), State::OutOfSync);
    assert_eq!(state("Synced", refused, false), State::Synced);
    assert_eq!(state("Synced", hook, false), State::Failed);
}

#[test]
fn a_fix_never_deploys_a_commit_that_was_not_tried() {
    let fix = |tried: &str| {
        let result = json!({"status": "SyncFailed", "message": r#"namespaces "shop" not found"#});
        let operation = json!({"phase": "Failed", "syncResult": {"revision": tried, "resources": [result]}});
        let status = json!({"sync": {"status": "OutOfSync", "revision": "new"}, "operationState": operation});
        after(&json!({"spec": {"destination": {"namespace": "shop"}}, "status": status}), 0).remove(0).fix
    };
    assert!(fix("new").is_some() && fix("old").is_none());
}

/// An Application with these conditions and this operation, as the controller stores them.
fn stored(conditions: &[Condition], state: Option<&OperationState>) -> Value {
    let annotations = json!({names::CONDITION_REASONS: Condition::annotation(conditions)});
    let mut status = json!({"sync": {"status": "OutOfSync"}, "health": {"status": "Healthy"}});
    status["conditions"] = json!(conditions);
    status["operationState"] = json!(state);
    json!({"metadata": {"annotations": annotations}, "status": status})
}

/// The first is new, and each of the others is what another reason says today.
const WORDINGS: [&str; 5] = [
    "reworded",
    "Replaced by a sync",
    "Operation terminated",
    "waiting for application a",
    "cluster a: Failed last sync attempt",
];

#[test]
fn a_reworded_condition_gives_the_same_finding() {
    let web = ObjectKey::new("apps", "Deployment", "shop", "web");
    for (kind, cause, code) in [
        (Condition::WAITING, Reason::Window.into(), "window-closed"),
        (Condition::WAITING, Reason::PruneHeld.about(&web), "prune-held"),
        (Condition::WAITING, Reason::RegenerationApproval.into(), "regeneration-unapproved"),
        (Condition::WAITING, Reason::Dependency.into(), "dependency-waiting"),
        (Condition::SYNC_ERROR, Reason::WouldEmpty.into(), "would-empty"),
        (Condition::INVALID_SPEC, Reason::ProjectMissing.into(), "project-missing"),
        (Condition::COMPARISON_ERROR, Reason::ClusterUnattended.naming("a"), "cluster-unattended"),
        (Condition::COMPARISON_ERROR, Reason::PathMissing.naming("a"), "path-missing"),
        (Condition::COMPARISON_ERROR, Reason::Unreadable.into(), "unreadable"),
        (Condition::COMPARISON_ERROR, Cause::default(), "render-failed"),
    ] {
        for message in WORDINGS {
            let app = stored(&[Condition::new(kind, message).because(cause.clone())], None);
            assert_eq!(after(&app, 0)[0].code, code, "{message}");
            let is_outage = kind == Condition::INVALID_SPEC || code == "cluster-unattended";
            assert_eq!(is_observable(&app), !is_outage, "{message}");
        }
    }
}

#[test]
fn a_reworded_operation_gives_the_same_finding() {
    for message in WORDINGS {
        let seen = |state: &OperationState| {
            let app = stored(&[], Some(state));
            (after(&app, 0)[0].code, State::of(&app))
        };
        let mut state = OperationState::default();
        state.set_wait(Wait::new(Reason::Hook.about(&ObjectKey::new("batch", "Job", "shop", "migrate")), message));
        assert_eq!(seen(&state), ("hook-waiting", State::OutOfSync));
        for (reason, expected) in [
            (EndReason::TaskFailed, ("sync-failed", State::Failed)),
            (EndReason::ComparisonFailed, ("render-failed", State::Failed)),
            (EndReason::Terminated, ("sync-terminated", State::OutOfSync)),
            (EndReason::Superseded, ("manual-sync", State::OutOfSync)),
        ] {
            state.end(Ending::new(reason, message), Default::default());
            assert_eq!(seen(&state), expected, "{message}");
        }
    }
}
