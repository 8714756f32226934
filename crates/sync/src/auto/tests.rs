use serde_json::json;
use swell_api::{Ending, OperationId, ResourceResult, WriteFailure};

use super::*;
use crate::{fixtures::*, retry};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// An Application whose sync of its present revision ended at second 0.
struct Story {
    self_heal: bool,
    last: OperationState,
    drift: DriftTimes,
}

impl Story {
    fn new(self_heal: bool) -> Self {
        let wanted = SyncResult::of(scope(json!({})).spec.all_sources(), &["abc".into()], false);
        let mut last = OperationState { sync_result: Some(wanted), ..OperationState::default() };
        last.end(Ending::new(EndReason::Succeeded, ""), at(0).into());
        Self { self_heal, last, drift: DriftTimes::default() }
    }

    /// The decision at second `now`, when these objects are out of sync.
    fn decide(&mut self, drifted: &[&str], now: i64) -> Decision {
        let objects: Vec<_> = drifted.iter().map(|name| manifest("ConfigMap", name, 0)).collect();
        let fixture = Fixture::new(scope(json!({"automated": {"selfHeal": self.self_heal}})), objects.clone(), objects);
        let wanted = SyncResult::of(fixture.scope.spec.all_sources(), &["abc".into()], false);
        let (scope, comparison) = (&fixture.scope, &fixture.comparison());
        self.drift.observe(comparison, at(now));
        // Only what is stored may count.
        let last: OperationState = serde_json::from_value(json!(self.last)).unwrap();
        decide(&Situation {
            may_prune: true,
            scope,
            comparison,
            wanted: &wanted,
            last: Some(&last),
            cause_cleared: false,
            drift: &self.drift,
            now: at(now),
        })
    }

    /// Carries out the sync that is due, at once. Returns the names that it selects, and its `autoHealAttemptsCount`.
    #[track_caller]
    fn sync(&mut self, drifted: &[&str], now: i64) -> (String, i64) {
        let operation = match self.decide(drifted, now) {
            Decision::Start(operation) => *operation,
            other => panic!("{other:?}"),
        };
        let sync = operation.sync.clone().unwrap();
        let begun = OperationState::begin(operation, OperationId::derive(1, []), at(now).into());
        self.last = OperationState { sync_result: self.last.sync_result.take(), ..begun };
        self.last.end(Ending::new(EndReason::Succeeded, ""), at(now).into());
        (Vec::from_iter(sync.resources.iter().map(|one| one.name.as_str())).join(" "), sync.self_heal_attempts_count)
    }

    /// The second until which it backs off.
    #[track_caller]
    fn backs_off(&mut self, drifted: &[&str], now: i64) -> i64 {
        match self.decide(drifted, now) {
            Decision::BackOff { until, .. } => until.as_second(),
            other => panic!("{other:?}"),
        }
    }

    /// Something undoes each of so many self-heals of `x` at once. Returns the second of the last.
    fn fight(&mut self, rounds: i64) -> i64 {
        self.sync(&["x"], 0);
        (1..rounds).fold(0, |healed_at, _| {
            let due = self.backs_off(&["x"], healed_at);
            self.sync(&["x"], due);
            due
        })
    }
}

#[test]
fn a_new_revision_is_synced_whole_and_a_synced_one_only_healed() {
    let mut story = Story::new(false);
    assert_eq!(story.decide(&["x"], 1), Decision::Nothing);
    story.last.sync_result.as_mut().unwrap().revision = "old".into();
    assert_eq!(story.sync(&["x"], 1), (String::new(), 0));
    assert_eq!(Story::new(true).sync(&["x"], 0), ("x".into(), 1));
}

#[test]
fn what_follows_a_failure_depends_on_its_reason_and_never_on_its_wording() {
    for message in ["reworded", "Replaced by a sync", "it is no longer valid", "Shared resource found", "dial tcp"] {
        for (reason, starts_again) in [
            (EndReason::TaskFailed, false),
            (EndReason::SharedObject, false),
            (EndReason::Terminated, false),
            (EndReason::Superseded, true),
            (EndReason::Interrupted, true),
            (EndReason::ComparisonFailed, true),
        ] {
            let mut story = Story::new(true);
            story.last.end(Ending::new(reason, message), at(0).into());
            match story.decide(&["x"], 1) {
                Decision::Start(operation) => assert!(starts_again && operation.sync.unwrap().resources.is_empty()),
                Decision::Refuse(why) => assert!(!starts_again && why.cause.reason == Reason::LastSyncFailed),
                other => panic!("{other:?}"),
            }
        }
        for failure in [WriteFailure::Transient, WriteFailure::Permanent] {
            let mut state = OperationState::default();
            state.sync_result.get_or_insert_default().resources.push(ResourceResult {
                status: Some(ResultCode::SyncFailed),
                hook_phase: Some(OperationPhase::Failed),
                message: message.into(),
                failure: Some(failure),
                ..ResourceResult::default()
            });
            state.end(Ending::new(EndReason::TaskFailed, message), at(0).into());
            let stored = serde_json::from_value(json!(state)).unwrap();
            assert_eq!(retry::transient_failures(&stored).len(), usize::from(failure == WriteFailure::Transient));
        }
    }
}

#[test]
fn self_heal_backs_off_as_argo_does_and_recovers_after_quiet() {
    for (rounds, pause) in [(1, 2), (2, 6), (3, 18), (6, 300), (100, 300)] {
        let mut story = Story::new(true);
        let healed_at = story.fight(rounds);
        assert_eq!(story.backs_off(&["x"], healed_at + 1), healed_at + pause);
        assert_eq!(story.sync(&["x"], healed_at + pause), ("x".into(), rounds + 1));
    }
    let mut story = Story::new(true);
    let healed_at = story.fight(6);
    story.decide(&[], healed_at);
    assert_eq!(story.sync(&["x"], healed_at + 30), ("x".into(), 1));
}

#[test]
fn a_sibling_neither_waits_for_a_fight_nor_ends_it() {
    let mut story = Story::new(true);
    let healed_at = story.fight(6);
    assert_eq!(story.backs_off(&["x"], healed_at + 1), healed_at + 300);
    // Each time, the sibling has been in sync for long enough to start again.
    for later in [40, 80, 120, 160, 200, 240] {
        assert_eq!(story.sync(&["sibling", "x"], healed_at + later), ("sibling".into(), 6));
        assert_eq!(story.backs_off(&["x"], healed_at + later), healed_at + 300);
    }
    // A second fight has a count of its own.
    assert_eq!(story.backs_off(&["sibling", "x"], healed_at + 241), healed_at + 242);
    assert_eq!(story.sync(&["x"], healed_at + 300), ("x".into(), 7));
}

#[test]
fn the_count_of_a_self_heal_by_argo_cd_belongs_to_its_objects() {
    let mut story = Story::new(true);
    let resources = vec![SelectedResource::from(&ObjectKey::new("", "ConfigMap", "ns", "x"))];
    story.last.operation.sync = Some(SyncOperation { self_heal_attempts_count: 3, resources, ..Default::default() });
    assert_eq!(story.backs_off(&["x"], 1), 18);
    assert_eq!(story.sync(&["sibling", "x"], 2), ("sibling".into(), 3));
}

#[test]
fn thousands_of_contested_objects_all_back_off_with_a_short_entry() {
    let names: Vec<_> = (0..2000).map(|number| format!("x{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut story = Story::new(true);
    story.sync(&names, 0);
    assert_eq!(story.backs_off(&names, 0), 2);
    assert_eq!(story.sync(&names, 2).1, 2);
    assert_eq!(story.backs_off(&names, 2), 8);
    assert!(json!(story.last.operation.info).to_string().len() < 20_000);
}
