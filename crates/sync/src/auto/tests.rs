use serde_json::json;

use super::*;
use crate::fixtures::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The decision at second `now`, for an Application that has been out of sync since `drifted`, and whose
/// last operation ended at second 0.
fn decide_after(self_heal: bool, change_last: impl FnOnce(&mut OperationState), drifted: i64, now: i64) -> Decision {
    let object = manifest("ConfigMap", "x", 0);
    let fixture =
        Fixture::new(scope(json!({"automated": {"selfHeal": self_heal}})), vec![object.clone()], vec![object]);
    let wanted = SyncResult::of(fixture.scope.spec.all_sources(), &["abc".into()], false);
    let mut last = OperationState { sync_result: Some(wanted.clone()), ..OperationState::default() };
    last.finish(OperationPhase::Succeeded, "", at(0).into());
    change_last(&mut last);
    let (scope, comparison) = (&fixture.scope, &fixture.comparison());
    decide(&Situation {
        may_prune: true,
        scope,
        comparison,
        wanted: &wanted,
        last: Some(&last),
        cause_cleared: false,
        out_of_sync_since: at(drifted),
        now: at(now),
    })
}

fn healed(attempts: i64) -> impl FnOnce(&mut OperationState) {
    move |last| {
        last.operation.sync = Some(SyncOperation { self_heal_attempts_count: attempts, ..SyncOperation::default() })
    }
}

fn started(decision: Decision) -> SyncOperation {
    match decision {
        Decision::Start(operation) => operation.sync.unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_new_revision_is_synced_whole_and_a_synced_one_only_healed() {
    let older = |last: &mut OperationState| last.sync_result.as_mut().unwrap().revision = "old".into();
    assert_eq!(started(decide_after(false, older, 1, 1)).resources, []);
    assert_eq!(decide_after(false, healed(0), 1, 1), Decision::Nothing);
    assert_eq!(started(decide_after(true, healed(0), 0, 0)).resources.len(), 1);
}

#[test]
fn a_failed_revision_is_left_even_with_self_heal_unless_it_only_gave_way() {
    let failed = |message: &'static str| {
        move |last: &mut OperationState| last.finish(OperationPhase::Failed, message, at(0).into())
    };
    assert!(matches!(decide_after(true, failed("no"), 1, 1), Decision::Refuse(_)));
    assert_eq!(started(decide_after(true, failed(retry::SUPERSEDED), 1, 1)).resources, []);
}

#[test]
fn self_heal_backs_off_as_argo_does_and_recovers_after_quiet() {
    for (attempts, delay) in [(1, 2), (2, 6), (3, 18), (6, 300), (1000, 300)] {
        assert!(
            matches!(decide_after(true, healed(attempts), 1, 1), Decision::BackOff { until, .. } if until == at(delay)),
            "{attempts}"
        );
        assert_eq!(started(decide_after(true, healed(attempts), 1, delay)).self_heal_attempts_count, attempts + 1);
    }
    assert_eq!(started(decide_after(true, healed(6), 30, 30)).self_heal_attempts_count, 1);
}
