//! When Applications are deleted, and in what order.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names::{DELETION_APPROVED, POST_DELETE_FINALIZER, PRE_DELETE_FINALIZER, RESOURCES_FINALIZER};
use swell_manifest::{Object, ObjectKey};
use swell_sync::{
    Live,
    gate::{Approval, Approvals, Cause, Claim, Fate, Neighbours, fate},
};

use crate::{
    Change, LiveApplication, Set, Situation,
    status::{APPROVALS, HELD, Report},
    step::step_of,
};

/// So many may go at once without confirmation, however small the set.
const HARMLESS: usize = 5;

type Changes = Vec<(String, Change)>;

/// Deletes the Applications that a complete generation no longer holds.
pub fn of_surplus(
    set: &Set,
    surplus: &[&LiveApplication],
    owned: &[&LiveApplication],
    situation: &Situation,
    report: &mut Report,
    changes: &mut Changes,
) {
    let doomed: Vec<_> = surplus.iter().copied().filter(|live| !live.is_deleting).collect();
    let all = owned.iter().filter(|live| !live.is_deleting).count();
    let mut approvals: Approvals =
        report.earlier(APPROVALS).and_then(|earlier| serde_json::from_str(&earlier.message).ok()).unwrap_or_default();
    let held_since = report.earlier(HELD).map(|earlier| earlier.last_transition_time.timestamp());
    // Once held, they stay held: the share falls by itself when a renaming set creates its new Applications.
    let is_many = doomed.len() > HARMLESS && (doomed.len() * 2 > all || held_since.is_some());
    let is_mass = set.settings.hold_mass_deletions && (is_many || (approvals.any_given() && !doomed.is_empty()));
    if is_mass {
        let approval = situation.object.annotation(DELETION_APPROVED).map(str::parse::<Timestamp>);
        if matches!(approval, Some(Err(_))) {
            report.warnings.push(format!("{DELETION_APPROVED} must be a time such as 2030-01-31T12:00:00Z"));
        }
        let (uids, started) = (doomed.iter().map(|live| live.uid.as_str()), held_since.unwrap_or(situation.now));
        approvals.update(uids, approval.and_then(Result::ok), started, situation.now);
        report_hold(&doomed, &approvals, started, report);
    }
    let neighbours = |live: &LiveApplication| Neighbours {
        claim: Claim::Unwanted,
        mass: is_mass.then_some((doomed.len(), all)),
        approval: approvals.of(&live.uid),
        contents: None,
    };
    let may_go = |live: &&LiveApplication| live.is_deleting || is_permitted(set, live, &neighbours(live));
    remove(set, &surplus.iter().copied().filter(may_go).collect::<Vec<_>>(), situation, changes);
}

fn is_permitted(set: &Set, live: &LiveApplication, neighbours: &Neighbours) -> bool {
    let key = ObjectKey::new("argoproj.io", "Application", &set.namespace, live.name());
    let object = Live { uid: live.uid.as_str().into(), ..Live::default() };
    matches!(fate(&key, &object, Cause::Withdrawal, neighbours), Fate::Delete(_))
}

fn report_hold(doomed: &[&LiveApplication], approvals: &Approvals, started: Timestamp, report: &mut Report) {
    let with = |approval| doomed.iter().filter(move |live| approvals.of(&live.uid) == approval).map(|live| live.name());
    let since = approvals.awaited_since();
    let listed: Vec<_> = with(if since.is_some() { Approval::Shown } else { Approval::Given }).collect();
    let names = listed[..listed.len().min(HARMLESS)].join(", ");
    let mut message = format!("{} Applications are no longer generated, among them {names}. ", listed.len());
    message += &match since {
        Some(since) => format!("To delete them, set the annotation {DELETION_APPROVED} on the set to {since} or later"),
        None => "Their deletion was approved".into(),
    };
    if let later @ 1.. = with(Approval::NotShown).count() {
        message += &format!(". {later} that came later will need an approval of their own");
    }
    report.hold(since.is_some(), message, since.unwrap_or(started).into(), json!(approvals).to_string());
}

fn remove(set: &Set, applications: &[&LiveApplication], situation: &Situation, changes: &mut Changes) {
    let steps = if set.deletes_in_reverse { set.steps.as_deref().unwrap_or_default() } else { &[] };
    let rank = |live: &LiveApplication| step_of(steps, &live.content).unwrap_or(usize::MAX);
    let last = applications.iter().map(|live| rank(live)).max();
    for live in applications.iter().filter(|live| Some(rank(live)) == last) {
        // Nobody can reach a cluster whose Secret is gone, so these finalizers would never be lifted.
        let needs_cluster = |finalizer: &&String| {
            [RESOURCES_FINALIZER, PRE_DELETE_FINALIZER, POST_DELETE_FINALIZER]
                .iter()
                .any(|name| finalizer.starts_with(name))
        };
        let (stuck, others): (Vec<_>, Vec<_>) = live.content.metadata.finalizers.iter().partition(needs_cluster);
        if !live.is_deleting {
            changes.push((live.name().to_owned(), Change::Delete));
        } else if !stuck.is_empty() && !(situation.is_registered)(&live.content.spec.destination) {
            changes.push((live.name().to_owned(), Change::Update(vec![("/metadata/finalizers", json!(others))])));
        }
    }
}

fn finalizers(object: &Value) -> Vec<String> {
    object.list_at("/metadata/finalizers").iter().filter_map(Value::as_str).map(String::from).collect()
}

/// Deleting in order takes a finalizer, or the garbage collector would delete all at once.
pub fn guard(set: &Set, situation: &Situation) -> Option<Vec<String>> {
    let mut finalizers = finalizers(situation.object);
    (set.deletes_in_reverse && !finalizers.iter().any(|name| name == RESOURCES_FINALIZER)).then(|| {
        finalizers.push(RESOURCES_FINALIZER.into());
        finalizers
    })
}

/// For a set that is being deleted. Returns its finalizers once ours can go; the garbage collector does the rest.
pub fn of_set(
    set: &Set,
    owned: &[&LiveApplication],
    situation: &Situation,
    changes: &mut Changes,
) -> Option<Vec<String>> {
    let mut finalizers = finalizers(situation.object);
    if !set.policy.delete {
        // Without our finalizer this races the garbage collector, which is still better than leaving them to it.
        let release =
            |live: &LiveApplication| Change::Update(vec![("/metadata/ownerReferences", json!(live.other_owners(set)))]);
        changes.extend(owned.iter().map(|live| (live.name().to_owned(), release(live))));
    }
    let ours = finalizers.iter().position(|name| name == RESOURCES_FINALIZER)?;
    if set.policy.delete {
        if finalizers.iter().any(|name| name == "orphan") {
            // The garbage collector is taking the owner references off, and lifts this when it has.
            return None;
        }
        remove(set, owned, situation, changes);
    }
    finalizers.remove(ours);
    owned.is_empty().then_some(finalizers)
}
