use super::*;
use crate::{
    GroupKind,
    gate::{Claim, FileMemory, WaitReason},
};

fn at(branch: &str, commit: &str, sequence: u64) -> Position {
    let commits = vec![(format!("repository {branch}"), commit.into())];
    Position { commits, sequence, namespace: "ns".into(), ..Position::default() }
}

fn failed(sequence: u64) -> Position {
    Position { failed: true, ..at("main", "", sequence) }
}

fn key(name: &str) -> ObjectKey {
    GroupKind::new("", "ConfigMap").key("ns", name)
}

fn render(claims: &mut Claims, app: &str, names: &[&str], position: Position) {
    let keys: Vec<_> = names.iter().map(|name| key(name)).collect();
    claims.set_keys(app, keys.iter());
    claims.set_position(app, position);
}

fn claim_on(claims: &Claims, name: &str) -> Claim {
    claims.seen_by("from", []).claim(&key(name))
}

#[test]
fn a_prune_waits_until_the_applications_on_its_branch_are_at_one_commit() {
    let mut claims = Claims::default();
    claims.set_position("from", at("main", "b", 20));
    claims.set_position("elsewhere", at("release", "a", 10));
    claims.set_position("leaving", Position { is_deleting: true, ..at("main", "a", 10) });
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);

    for position in [at("main", "", 0), at("main", "a", 10), at("main", "c", 30)] {
        claims.set_position("to", position);
        assert_eq!(claim_on(&claims, "x"), Claim::Unknown(WaitReason::Unrendered("application to".into())));
    }
    claims.set_position("to", at("main", "b", 19));
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
}

#[test]
fn only_a_neighbour_that_broke_as_the_object_left_protects_it_and_later_commits_do_not_end_that() {
    let mut claims = Claims::default();
    claims.set_position("long-broken", failed(5));
    render(&mut claims, "from", &["x", "y"], at("main", "a", 10));
    render(&mut claims, "from", &["y"], at("main", "b", 20));
    claims.set_position("long-broken", failed(21));
    claims.set_position("elsewhere", Position { namespace: "other".into(), ..failed(21) });
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);

    claims.set_position("to", failed(19));
    render(&mut claims, "from", &[], at("main", "c", 30));
    assert_eq!(claim_on(&claims, "x"), Claim::Unknown(WaitReason::Broken("application to".into())));
    assert_eq!(claim_on(&claims, "y"), Claim::Unwanted);
}

#[test]
fn a_neighbour_that_was_broken_at_a_commit_that_had_the_object_protects_nothing() {
    let mut claims = Claims::default();
    render(&mut claims, "from", &["x"], at("main", "a", 10));
    claims.set_position("rendered-later", Position { failed: true, ..at("main", "a", 11) });
    render(&mut claims, "from", &[], at("main", "b", 20));
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
}

#[test]
fn an_object_stays_while_a_neighbour_has_lost_objects_to_a_damaged_file() {
    let (mut files, passed_over) = (FileMemory::default(), [DamagedFile { path: "x.yaml".into(), problem: "".into() }]);
    assert!(!files.has_lost_objects(&passed_over));
    files.learn(&[FileMemory::digest("x.yaml")], &[], true);
    // The neighbour misses nothing, as the object bears the name of `from`.
    files.learn(&[], &passed_over, true);
    assert!(files.has_lost_objects(&passed_over));

    let protected = Claim::Unknown(WaitReason::DamagedElsewhere("application to".into()));
    for (namespace, expected) in [("ns", protected), ("other", Claim::Unwanted)] {
        let mut claims = Claims::default();
        render(&mut claims, "from", &[], at("main", "b", 20));
        render(&mut claims, "to", &[], Position { namespace: namespace.into(), ..at("main", "b", 20) });
        assert!(claims.set_lost_objects("to", true));
        assert_eq!(claim_on(&claims, "x"), expected);

        assert!(claims.set_lost_objects("to", false));
        assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
    }
}

#[test]
fn after_a_restart_the_statuses_tell_which_came_first() {
    for (broken_since, synced_at, is_protected) in
        [(Some(5), 5, false), (Some(6), 5, true), (None, 5, true), (Some(5), 0, true)]
    {
        let mut claims = Claims::default();
        render(&mut claims, "from", &[], Position { synced_at, ..at("main", "b", 20) });
        // The sync of the new commit begins.
        claims.set_position("from", at("main", "b", 20));
        claims.set_position("to", Position { broken_since, ..failed(21) });
        assert_eq!(claim_on(&claims, "x") != Claim::Unwanted, is_protected, "{broken_since:?} {synced_at}");
    }
}

#[test]
fn a_child_that_has_lost_its_folder_does_not_keep_its_parent_from_pruning_it() {
    let child = GroupKind::new("argoproj.io", "Application").key("ns", "child");
    let mut claims = Claims::default();
    render(&mut claims, "from", &[], at("main", "a", 10));
    claims.set_position("child", Position { application: key_digest(&child), ..failed(11) });
    assert_eq!(claims.seen_by("from", [&child]).claim(&child), Claim::Unwanted);
    assert_ne!(claims.seen_by("from", []).claim(&key("x")), Claim::Unwanted);
}

#[test]
fn a_status_stands_in_for_manifests_until_they_are_known() {
    let mut claims = Claims::default();
    let recorded = Position { contested: vec![key_digest(&key("x"))], failed: true, ..Position::default() };
    render(&mut claims, "from", &[], at("main", "a", 10));
    claims.set_position("to", recorded.clone());
    assert_eq!(claim_on(&claims, "x"), Claim::WantedBy("application to".into()));

    render(&mut claims, "to", &[], Position { failed: false, ..recorded });
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
}

#[test]
fn an_application_that_is_yet_to_be_created_protects_only_where_it_may_deploy() {
    let reason = WaitReason::Uncreated { creator: "application parent".into(), is_imminent: false };
    for (namespace, is_protected) in [(None, true), (Some("ns"), true), (Some("other"), false)] {
        let mut claims = Claims::default();
        render(&mut claims, "from", &[], at("main", "a", 10));
        let newcomer = Newcomer { namespace: namespace.map(String::from), reason: reason.clone() };
        claims.set_obstacles("from", Outlook::Known(vec![newcomer]), None);
        assert_eq!(claim_on(&claims, "x") == Claim::Unknown(reason.clone()), is_protected, "{namespace:?}");
    }
}

#[test]
fn a_tenant_learns_only_the_names_in_its_own_project() {
    for (own, theirs, is_named) in [
        ("a", "a", true),
        ("", "default", true),
        ("a", "b", false),
        ("flux.a", "flux.b", false),
        ("a", "profiles", false),
        ("flux.a", "profiles", true),
    ] {
        let mut claims = Claims::default();
        claims.set_position("reader", Position { project: own.into(), ..Position::default() });
        claims.set_position("web", Position { project: theirs.into(), ..Position::default() });
        assert_eq!(claims.mention("web", "reader") == "application web", is_named, "{own} and {theirs}");
    }
}

#[test]
fn an_owner_keeps_an_object_until_it_is_known_not_to_want_it() {
    let mut claims = Claims::default();
    assert!(!claims.still_wants("owner", &key("x")));
    claims.set_position("owner", Position::default());
    assert!(claims.still_wants("owner", &key("x")));
    render(&mut claims, "owner", &["x"], Position::default());
    assert_eq!(claim_on(&claims, "x"), Claim::WantedBy("application owner".into()));
    render(&mut claims, "owner", &[], Position::default());
    assert!(!claims.still_wants("owner", &key("x")));
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
}

#[test]
fn a_render_that_may_be_an_old_copy_does_not_show_that_nothing_has_moved() {
    let mut claims = Claims::default();
    claims.set_position("from", at("main", "a", 10));
    render(&mut claims, "to", &[], Position { is_unconfirmed: true, ..at("main", "a", 11) });
    assert_eq!(claim_on(&claims, "x"), Claim::Unknown(WaitReason::Unrendered("application to".into())));
    claims.set_position("to", at("main", "a", 11));
    assert_eq!(claim_on(&claims, "x"), Claim::Unwanted);
}

#[test]
fn a_forbidden_object_is_claimed_only_within_its_project() {
    for (project, claim) in [("", Claim::WantedBy("application to".into())), ("tenant", Claim::Unwanted)] {
        let mut claims = Claims::default();
        claims.set_position("from", at("main", "a", 10));
        render(&mut claims, "to", &[], Position { project: project.into(), ..at("main", "a", 11) });
        claims.set_forbidden("to", [key("x")].iter());
        assert_eq!(claim_on(&claims, "x"), claim);
    }
}
