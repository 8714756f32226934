use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{
    names::{SKIP_RECONCILE, SYNC_OPTIONS},
    switching::{Mark, RUN_BY, stopped_message},
};
use swell_policy::settings::Settings;

use super::{
    obstacles::{Obstacle, Owners},
    steps::{Delays, Direction, Move, Observation, Step, Unit, Wait},
};

const BACK: Direction = Direction::ToArgoCd { is_swell_stopped: false };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_900_000_000 + second).unwrap()
}

fn app(mark: &Mark, patch: &Value) -> Value {
    let mut app = json!({"kind": "Application", "metadata": {"namespace": "hub", "name": "web"}});
    json_patch::merge(&mut app, &json!({"metadata": {"annotations": mark.annotations()}}));
    json_patch::merge(&mut app, patch);
    app
}

fn unit(app: &Value) -> Unit<'_> {
    Unit { name: "web".into(), holders: vec![app], members: vec![app] }
}

fn step(direction: Direction, app: &Value, seen: &mut Option<Observation>, second: i64) -> Step {
    Move { direction, delays: Delays::of(&Settings::default()), id: "new".into() }.step(&unit(app), seen, at(second))
}

fn operation(phase: &str, heals: u32) -> Value {
    let (time, operation) = (at(0).to_string(), json!({"sync": {"autoHealAttemptsCount": heals}}));
    json!({"status": {"operationState": {"phase": phase, "startedAt": time, "finishedAt": time, "operation": operation}}})
}

#[test]
fn each_mark_has_one_next_step_in_each_direction() {
    let (idle, running, asked) = (json!({}), operation("Running", 0), json!({"operation": {"sync": {}}}));
    let deleted = json!({"metadata": {"deletionTimestamp": at(0).to_string()}});
    let confirmed = |id| json!({"status": {"conditions": [{"type": "PausedError", "message": stopped_message(id)}]}});
    let (stopping, syncing) = (Mark::Stopping("new".into()), Step::Wait(Wait::Operation("web".into())));
    let unconfirmed = Step::Wait(Wait::Confirmation("web".into()));
    for (direction, mark, patch, expected) in [
        (Direction::ToSwell, Mark::Unmarked, &idle, Step::Mark(Mark::Nobody)),
        (Direction::ToSwell, Mark::Unmarked, &running, syncing.clone()),
        (Direction::ToSwell, Mark::Unmarked, &asked, syncing.clone()),
        (Direction::ToSwell, Mark::Unmarked, &deleted, Step::Wait(Wait::Deletion("web".into()))),
        (Direction::ToSwell, Mark::Nobody, &running, Step::Release),
        (Direction::ToSwell, Mark::Nobody, &deleted, Step::Release),
        (Direction::ToSwell, Mark::Paused, &idle, Step::Wait(Wait::Paused)),
        (Direction::ToSwell, stopping.clone(), &idle, Step::Mark(Mark::Swell)),
        (Direction::ToSwell, Mark::Swell, &running, Step::Done),
        (BACK, Mark::Swell, &running, syncing.clone()),
        (BACK, Mark::Swell, &idle, Step::Mark(stopping.clone())),
        (BACK, stopping.clone(), &idle, unconfirmed.clone()),
        (BACK, stopping.clone(), &confirmed("old"), unconfirmed),
        (BACK, stopping.clone(), &confirmed("new"), Step::Mark(Mark::Nobody)),
        (Direction::ToArgoCd { is_swell_stopped: true }, Mark::Swell, &running, Step::Mark(Mark::Nobody)),
        (BACK, Mark::Nobody, &idle, Step::Release),
        (BACK, Mark::Unmarked, &running, Step::Done),
    ] {
        assert_eq!(step(direction, &app(&mark, patch), &mut None, 0), expected, "{direction:?} {mark:?} {patch}");
    }
}

#[test]
fn swell_is_let_in_after_argo_cds_jitter_its_answer_and_a_quiet_spell() {
    let (idle, mut seen) = (app(&Mark::Nobody, &json!({})), None);
    for second in [0, 74] {
        assert_eq!(step(Direction::ToSwell, &idle, &mut seen, second), Step::Wait(Wait::Settling(at(75))));
    }
    assert_eq!(step(Direction::ToSwell, &idle, &mut seen, 75), Step::Probe);
    seen.as_mut().unwrap().is_drained = true;
    let written = app(&Mark::Nobody, &json!({"status": {"reconciledAt": at(76).to_string()}}));
    assert_eq!(step(Direction::ToSwell, &written, &mut seen, 77), Step::Wait(Wait::Quiet));
    assert_eq!(step(Direction::ToSwell, &written, &mut seen, 92), Step::Mark(Mark::Swell));

    // An owner that takes the mark off lets Argo CD queue new work.
    step(Direction::ToSwell, &app(&Mark::Unmarked, &json!({})), &mut seen, 93);
    assert_eq!(step(Direction::ToSwell, &written, &mut seen, 94), Step::Wait(Wait::Settling(at(169))));
}

#[test]
fn a_self_heal_that_argo_cd_may_have_put_off_is_waited_for() {
    let healed = operation("Succeeded", 9);
    let timer = Step::Wait(Wait::Timer("web".into(), at(315)));
    assert_eq!(step(Direction::ToSwell, &app(&Mark::Unmarked, &healed), &mut None, 10), timer);
    assert_eq!(step(Direction::ToSwell, &app(&Mark::Unmarked, &healed), &mut None, 240), Step::Mark(Mark::Nobody));

    let mut delays = Delays::of(&Settings::default());
    delays.settle = Duration::ZERO;
    let hurried = Move { direction: Direction::ToSwell, delays, id: String::new() };
    let marked = app(&Mark::Nobody, &healed);
    assert_eq!(hurried.step(&unit(&marked), &mut None, at(299)), Step::Wait(Wait::Timer("web".into(), at(300))));
}

#[test]
fn an_owner_that_would_undo_the_move_is_an_obstacle() {
    let parent = |kind: &str, options: Value| {
        let status = json!({"resources": [{"kind": kind, "namespace": "hub", "name": "web"}]});
        let spec = json!({"syncPolicy": {"syncOptions": options}});
        app(&Mark::Unmarked, &json!({"metadata": {"name": "root"}, "spec": spec, "status": status}))
    };
    let set = |preserved: Value| {
        let metadata = json!({"namespace": "hub", "name": "web", "uid": "1"});
        json!({"kind": "ApplicationSet", "metadata": metadata, "spec": {"preservedFields": preserved}})
    };
    let member = json!({"metadata": {"ownerReferences": [{"kind": "ApplicationSet", "uid": "1"}]}});
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let name = || "Application hub/web".to_owned();
    let replaced = Some(Obstacle::Replaced { object: name(), parent: "Application hub/root".into() });
    let unpreserved = Some(Obstacle::NotPreserved("ApplicationSet hub/web".into()));
    let (none, listed) = (json!({}), json!({"annotations": ["other"]}));
    let complete = json!({"annotations": [SKIP_RECONCILE, RUN_BY]});
    for (patch, parent, preserved, obstacle) in [
        (none.clone(), parent("Application", json!([])), &none, None),
        (none.clone(), parent("Application", json!(["Replace=true"])), &none, replaced.clone()),
        (annotated(SYNC_OPTIONS, "Prune=false, Replace=true"), parent("Application", json!([])), &none, replaced),
        (annotated(SKIP_RECONCILE, "false"), none.clone(), &none, Some(Obstacle::Unskipped(name()))),
        (json!({"spec": {"sourceHydrator": {}}}), none.clone(), &none, Some(Obstacle::Hydrated(name()))),
        (member.clone(), none.clone(), &listed, None),
        (member.clone(), parent("ApplicationSet", json!([])), &none, None),
        (member.clone(), parent("ApplicationSet", json!([])), &complete, None),
        (member.clone(), parent("ApplicationSet", json!([])), &listed, unpreserved),
    ] {
        let (apps, sets) = ([parent], [set(preserved.clone())]);
        let found = Owners { apps: &apps, sets: &sets, preserved: "" }.obstacles(&unit(&app(&Mark::Unmarked, &patch)));
        assert_eq!(found, Vec::from_iter(obstacle), "{patch} {preserved}");
    }

    let (sets, member) = ([set(listed)], app(&Mark::Unmarked, &member));
    let needed = |preserved| Owners { apps: &[], sets: &sets, preserved }.set_to_prepare(&member).map(|(_, kept)| kept);
    assert_eq!(needed(RUN_BY), Some(vec!["other", SKIP_RECONCILE]));
    assert_eq!(needed("argocd.argoproj.io/skip-reconcile, swell.cd/run-by"), None);
}
