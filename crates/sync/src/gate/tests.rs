use jiff::Timestamp;
use serde_json::json;
use swell_api::names;

use super::*;
use crate::{Claims, Comparison, Observed, Position, Verdicts, fixtures::*};

fn ours(options: &str) -> Live {
    let options = Options::from_annotation(options);
    Live { uid: "uid".into(), version: "7".into(), owner: APP.into(), options, ..Live::default() }
}

fn key(kind: &str) -> ObjectKey {
    match kind {
        "CustomResourceDefinition" => GroupKind::crd().key("", "x"),
        "Namespace" => GroupKind::namespace().key("", "ns"),
        kind => GroupKind::new("", kind).key("ns", "x"),
    }
}

fn unwanted() -> Neighbours {
    Neighbours { claim: Claim::Unwanted, contents: Some(Vec::new()), ..Neighbours::default() }
}

fn word(fate: &Fate) -> &'static str {
    match fate {
        Fate::Delete(_) => "delete",
        Fate::Keep(_) => "keep",
        Fate::Wait(_) => "wait",
        Fate::NeedsApproval(_) => "approve",
    }
}

/// The fate in a prune, a cascade, for a hook, under `Force`, and on request.
fn fates(kind: &str, live: &Live, neighbours: &Neighbours) -> String {
    let owner = Owner { app: APP, marks: &[], options: &Options::default() };
    let causes =
        [Cause::Prune(owner), Cause::Cascade(owner), Cause::Hook { app: APP }, Cause::Recreate, Cause::Request];
    causes.map(|cause| word(&fate(&key(kind), live, cause, neighbours))).join(" ")
}

#[test]
fn every_path_knows_every_reason_to_keep_an_object() {
    let cases = [
        ("ConfigMap", ours(""), "delete delete delete delete delete"),
        ("CustomResourceDefinition", ours(""), "keep keep keep keep delete"),
        ("Namespace", ours(""), "delete delete keep keep delete"),
        ("ConfigMap", ours("Prune=false"), "keep delete delete delete delete"),
        ("ConfigMap", ours("Delete=false"), "delete keep delete delete delete"),
        ("ConfigMap", ours("Prune=confirm,Delete=confirm"), "approve approve delete delete delete"),
        ("ConfigMap", Live { keep: true, ..ours("") }, "delete keep delete delete delete"),
        ("ConfigMap", Live { retained: true, ..ours("") }, "keep keep delete delete delete"),
        ("ConfigMap", Live { dependent: true, ..ours("") }, "keep keep delete delete delete"),
        ("ConfigMap", Live { hook: true, ..ours("") }, "keep delete delete delete delete"),
        ("ConfigMap", Live { owner: "other".into(), ..ours("") }, "keep keep keep delete delete"),
    ];
    for (kind, live, expected) in cases {
        assert_eq!(fates(kind, &live, &unwanted()), expected, "{kind} {live:?}");
    }
}

#[test]
fn what_is_not_known_waits_and_no_approval_ends_that() {
    let approved = |neighbours| Neighbours { approval: Approval::Given, mass: Some((30, 30)), ..neighbours };
    let cases = [
        ("ConfigMap", Neighbours::default(), "wait wait"),
        ("ConfigMap", approved(Neighbours::default()), "wait wait"),
        ("Namespace", Neighbours { contents: None, ..unwanted() }, "wait wait"),
        ("ConfigMap", approved(Neighbours { claim: Claim::WantedBy("other".into()), ..unwanted() }), "keep keep"),
        ("ConfigMap", Neighbours { mass: Some((30, 30)), ..unwanted() }, "approve approve"),
        ("ConfigMap", approved(unwanted()), "delete delete"),
    ];
    for (kind, neighbours, expected) in cases {
        assert!(fates(kind, &ours(""), &neighbours).starts_with(expected), "{kind} {neighbours:?}");
    }
}

#[test]
fn a_permit_is_for_the_version_that_was_judged() {
    let record = GroupKind::new("", "Secret").key("ns", "sh.helm.release.v1.web.v3");
    let of_release = |release| fate(&record, &ours(""), Cause::ReleaseRecord { release }, &Neighbours::default());
    let Fate::Delete(permit) = of_release("web") else { panic!() };
    assert_eq!(
        permit.delete_options(Propagation::Background)["preconditions"],
        json!({"uid": "uid", "resourceVersion": "7"})
    );
    assert_eq!(of_release("we"), Fate::Keep(KeepReason::NotOurs));
}

/// The fate of the Namespace `ns`, which has left Git along with `departed`.
fn namespace_fate(options: &str, wanted: Vec<Value>, mut departed: Vec<Value>, occupants: Occupants) -> String {
    departed.push(annotated(manifest("Namespace", "ns", 0), names::SYNC_OPTIONS, options));
    let mut fixture = Fixture::new(scope(json!({})), wanted, departed);
    if let Some(Observed::Present(live)) = fixture.observation.get_mut(&key("Namespace")) {
        live.occupants = Some(Box::new(occupants));
    }
    let mut claims = Claims::default();
    claims.set_position("child", Position::default());
    claims.set_position("leaving", Position { is_deleting: true, ..Position::default() });
    let Fixture { scope, targets, observation, .. } = &fixture;
    let comparison = Comparison::new(scope, targets, observation, &Verdicts::default(), &claims).unwrap();
    let namespace = comparison.extras.iter().find(|extra| extra.key.kind == "Namespace").unwrap();
    word(&namespace.fate(scope, &Options::default())).to_owned()
}

#[test]
fn a_namespace_goes_only_if_all_that_it_holds_may() {
    let own = |options| vec![annotated(manifest("ConfigMap", "own", 0), names::SYNC_OPTIONS, options)];
    let tracked_by = |owner: &str| Occupants { tracked: vec![(owner.into(), key("Service"))], ..Occupants::default() };
    let with_claim = || Occupants { claim: Some(key("PersistentVolumeClaim")), ..Occupants::default() };
    let cases = [
        ("", vec![], own(""), Occupants::default(), "delete"),
        ("", own(""), vec![], Occupants::default(), "keep"),
        ("", vec![], own("Prune=false"), Occupants::default(), "keep"),
        ("", vec![], own("Prune=confirm"), Occupants::default(), "approve"),
        ("Prune=true", vec![], vec![], tracked_by("child"), "keep"),
        ("", vec![], vec![], tracked_by("leaving"), "wait"),
        ("", vec![], vec![], tracked_by("of-another-hub"), "approve"),
        ("", vec![], vec![], with_claim(), "approve"),
        ("Prune=true", vec![], vec![], with_claim(), "delete"),
        ("", vec![], vec![], Occupants { are_claims_unreadable: true, ..Occupants::default() }, "approve"),
    ];
    for (index, (options, wanted, departed, occupants, expected)) in cases.into_iter().enumerate() {
        assert_eq!(namespace_fate(options, wanted, departed, occupants), expected, "case {index}");
    }
}

#[test]
fn a_managed_namespace_is_wanted_until_the_cascade() {
    let policy = json!({"managedNamespaceMetadata": {}, "syncOptions": ["CreateNamespace=true"]});
    let mut fixture = Fixture::new(scope(policy), vec![], vec![manifest("Namespace", "ns", 0)]);
    assert_eq!(fixture.comparison().extras.len(), 0);
    fixture.scope.is_deleting = true;
    assert_eq!(fixture.comparison().extras.len(), 1);
}

#[test]
fn a_misspelt_kind_does_not_prune_its_namesake() {
    let deployed = ["x", "y"].map(|name| manifest("ConfigMap", name, 0)).into();
    let mut fixture = Fixture::new(scope(json!({})), vec![manifest("ConfigMpa", "x", 0)], deployed);
    fixture.observation.insert(key("ConfigMpa"), Observed::KindUnknown);
    let comparison = fixture.comparison();
    let fates = comparison.extras.iter().map(|extra| word(&extra.fate(&fixture.scope, &Options::default())));
    assert_eq!(Vec::from_iter(fates), ["wait", "delete"]);
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Updates at second `now` of a change that began at second 100, and tells where a, b and c stand.
fn update(approvals: &mut Approvals, needed: &[&str], approved: Option<i64>, now: i64) -> [Approval; 3] {
    // Every update is also a restart.
    *approvals = serde_json::from_value(json!(approvals)).unwrap();
    approvals.update(needed.iter().copied(), approved.map(at), at(100), at(now));
    ["a", "b", "c"].map(|uid| approvals.of(uid))
}

#[test]
fn an_approval_covers_the_list_that_was_shown_and_is_used_once() {
    use Approval::{Given, NotShown, Shown};
    let mut approvals = Approvals::default();
    assert_eq!(update(&mut approvals, &["a", "b"], Some(99), 101), [Shown, Shown, NotShown]);
    assert_eq!(update(&mut approvals, &["a", "b", "c"], Some(99), 110), [Shown, Shown, NotShown]);
    assert_eq!(update(&mut approvals, &["a", "b", "c"], Some(120), 120), [Given, Given, Shown]);
    assert_eq!(update(&mut approvals, &["c"], Some(120), 130), [Given, Given, Shown]);
    assert_eq!(approvals.awaited_since(), Some(at(121)));
    assert_eq!(update(&mut approvals, &["c"], Some(121), 130), [Given, Given, Given]);
}

#[test]
fn an_approval_that_is_dated_ahead_never_counts() {
    let mut approvals = Approvals::default();
    for now in [101, 9000, 9001] {
        assert_eq!(update(&mut approvals, &["a"], Some(9000), now)[0], Approval::Shown);
    }
}

#[test]
fn a_passed_over_file_is_suspect_by_its_looks_or_its_past_unless_it_is_known_to_be_harmless() {
    let file = |path: &str, problem: &str| DamagedFile { path: path.into(), problem: problem.into() };
    let is_suspect = |memory: &FileMemory, file| memory.suspect(&[file]).is_some();
    let mut memory = FileMemory::default();
    assert!(is_suspect(&memory, file("ci.yaml", "is not valid YAML")) && !is_suspect(&memory, file("a.yaml", "")));

    memory.learn(&[FileMemory::digest("a.yaml")], &[file("ci.yaml", "is not valid YAML")], true);
    memory.learn(&[], &[file("a.yaml", "")], false);
    assert!(!is_suspect(&memory, file("ci.yaml", "is not valid YAML")) && is_suspect(&memory, file("a.yaml", "")));
    assert!(!is_suspect(&memory, file("values.yaml", "")));
}
