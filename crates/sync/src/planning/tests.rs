use super::*;
use crate::{Claims, Position, Verdicts, fixtures::*};

/// Each task as `phase wave action name`.
fn steps(options: &str, wanted: Vec<Value>, live: Vec<Value>) -> Vec<String> {
    let fixture = Fixture::new(scope(json!({})), wanted, live);
    let sync = SyncOperation { prune: true, sync_options: vec![options.into()], ..SyncOperation::default() };
    let plan =
        plan(&fixture.scope, &fixture.comparison(), &fixture.manifests, &request(&sync, "1".into(), &[])).unwrap();
    let describe = |task: &Task| {
        format!(
            "{} {} {} {}",
            task.phase.name(),
            task.wave,
            if task.is_prune() { "prune" } else { "apply" },
            task.key.name
        )
    };
    plan.tasks.iter().map(describe).collect()
}

#[test]
fn the_order_is_phase_wave_kind_name() {
    let wanted = vec![
        annotated(manifest("Job", "post", -1), names::HOOK, "PostSync"),
        manifest("Deployment", "a", 0),
        manifest("ConfigMap", "late", 1),
        manifest("ConfigMap", "z", 0),
        manifest("Service", "b", 0),
        annotated(manifest("Job", "pre", 9), names::HOOK, "PreSync"),
    ];
    let expected = [
        "PreSync 9 apply pre",
        "Sync 0 apply z",
        "Sync 0 apply b",
        "Sync 0 apply a",
        "Sync 1 apply late",
        "PostSync -1 apply post",
    ];
    assert_eq!(steps("", wanted, vec![]), expected);
}

#[test]
fn a_namespace_moves_up_to_the_first_object_in_it() {
    let wanted = vec![manifest("Namespace", "ns", 3), annotated(manifest("Job", "pre", 2), names::HOOK, "PreSync")];
    assert_eq!(steps("", wanted, vec![]), ["PreSync 2 apply ns", "PreSync 2 apply pre"]);
}

#[test]
fn prune_waves_are_mirrored_also_when_they_go_last() {
    let wanted = || vec![manifest("ConfigMap", "new", 2)];
    let live = || vec![manifest("ConfigMap", "base", 1), manifest("ConfigMap", "top", 5)];
    assert_eq!(steps("", wanted(), live()), ["Sync 1 prune top", "Sync 2 apply new", "Sync 5 prune base"]);
    assert_eq!(
        steps("PruneLast=true", wanted(), live()),
        ["Sync 2 apply new", "Sync 6 prune top", "Sync 7 prune base"]
    );
}

#[test]
fn a_generated_name_is_as_long_as_argos_and_the_same_for_a_successor() {
    let mut hook = annotated(manifest("Job", "", 0), names::HOOK, "PreSync");
    hook["metadata"]["generateName"] = "migrate-".into();
    let first = steps("", vec![hook.clone()], vec![]);
    assert_eq!(first, steps("", vec![hook], vec![]));
    assert_eq!(first[0].len(), "PreSync 0 apply migrate-0123456-presync-1700000000".len());
}

#[test]
fn a_marker_follows_the_post_hooks() {
    let hook = annotated(manifest("Job", "post", 4), names::HELM_HOOK, "post-install");
    let wanted = vec![manifest("Secret", "swell.release.v1.web", 0), hook, manifest("Deployment", "web", 0)];
    assert_eq!(
        steps("", wanted, vec![]),
        ["Sync 0 apply web", "PostSync 4 apply post", "PostSync 5 apply swell.release.v1.web"]
    );
}

#[test]
fn only_a_strictly_lower_tier_takes_what_another_has_or_has_reserved() {
    let is_written = |own: Option<i64>, theirs: Option<i64>, exists: bool| {
        let mut fixture = Fixture::new(scope(json!({})), vec![manifest("ConfigMap", "x", 0)], vec![]);
        fixture.scope.annotations.extend(own.map(|tier| (names::TIER.into(), tier.to_string())));
        let key = fixture.targets.list[0].key.clone();
        let mut claims = Claims::default();
        claims.set_position("other", Position { tier: theirs, ..Position::default() });
        if exists {
            let live = crate::Live { owner: "other".into(), ..Default::default() };
            fixture.observation.insert(key, Observed::Present(Box::new(live)));
        } else {
            claims.reserve("other", [&key].into_iter());
        }
        let Fixture { scope, targets, manifests, observation } = fixture;
        let comparison = Comparison::new(&scope, &targets, &observation, &Verdicts::default(), &claims).unwrap();
        let sync = SyncOperation::default();
        !plan(&scope, &comparison, &manifests, &request(&sync, "1".into(), &[])).unwrap().tasks.is_empty()
    };
    for exists in [true, false] {
        assert!(is_written(Some(99), Some(100), exists));
        assert!(!is_written(Some(100), Some(100), exists) && !is_written(Some(101), Some(100), exists));
    }
    assert!(!is_written(Some(1), None, true) && !is_written(None, Some(100), true));
}

#[test]
fn a_sync_of_one_object_reads_no_other_manifests() {
    let wanted = (0..3000).map(|index| manifest("ConfigMap", &format!("c{index}"), 0)).collect();
    let fixture = Fixture::new(scope(json!({})), wanted, vec![]);
    let manifests = fixture.manifests.readable_only_near(1500);
    for (namespace, planned) in [("ns", &["c1500"][..]), ("", &["c1500"]), ("other", &[])] {
        let selected = SelectedResource::from(&GroupKind::new("", "ConfigMap").key(namespace, "c1500"));
        let sync = SyncOperation { resources: vec![selected], ..SyncOperation::default() };
        let plan = plan(&fixture.scope, &fixture.comparison(), &manifests, &request(&sync, "1".into(), &[])).unwrap();
        assert_eq!(Vec::from_iter(plan.tasks.iter().map(|task| task.manifest.name())), planned);
    }
}
