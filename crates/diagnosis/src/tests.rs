//! What depends on the clock, or on a status that is hard to bring about. `tests/api/why` causes the rest.

use jiff::SignedDuration;
use serde_json::json;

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
