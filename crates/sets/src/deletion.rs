//! When Applications are deleted, and in what order.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names::{DELETION_APPROVED, POST_DELETE_FINALIZER, PRE_DELETE_FINALIZER, RESOURCES_FINALIZER};
use swell_manifest::Object;

use crate::{Change, LiveApplication, Set, Situation, rollout::step_of, status::Report};

pub const HELD: &str = "DeletionHeld";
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
    let count = |applications: &[&LiveApplication]| applications.iter().filter(|live| !live.is_deleting).count();
    let (doomed, all) = (count(surplus), count(owned));
    // The message starts with the count. A hold, or its approval, lasts for as long as that does not grow.
    let counted = |message: &str| message.split(' ').next()?.parse::<usize>().ok();
    let earlier = report.earlier(HELD).filter(|earlier| counted(&earlier.message) >= Some(doomed)).cloned();
    // Once held, they stay held: the share falls by itself when a renaming set creates its new Applications.
    let is_mass = doomed > HARMLESS && (doomed * 2 > all || report.earlier(HELD).is_some());
    if is_mass && set.settings.hold_mass_deletions {
        let since = earlier.map_or(situation.now.into(), |earlier| earlier.last_transition_time);
        let approval = situation.object.annotation(DELETION_APPROVED).map(str::parse::<Timestamp>);
        if matches!(approval, Some(Err(_))) {
            report.warnings.push(format!("{DELETION_APPROVED} must be a time such as 2030-01-31T12:00:00Z"));
        }
        let is_approved = matches!(approval, Some(Ok(approved)) if approved >= since.timestamp());
        let names: Vec<_> =
            surplus.iter().filter(|live| !live.is_deleting).take(HARMLESS).map(|live| live.name()).collect();
        let next = match is_approved {
            true => "Their deletion was approved".into(),
            false => format!("To delete them, set the annotation {DELETION_APPROVED} on the set to {since} or later"),
        };
        let message = format!("{doomed} Applications are no longer generated, among them {}. {next}", names.join(", "));
        report.hold(!is_approved, message, since);
        if !is_approved {
            return;
        }
    }
    remove(set, surplus, situation, changes);
}

fn remove(set: &Set, applications: &[&LiveApplication], situation: &Situation, changes: &mut Changes) {
    let steps = set.steps.as_deref().filter(|_| set.deletes_in_reverse).unwrap_or_default();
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
    let ours = finalizers.iter().position(|name| name == RESOURCES_FINALIZER)?;
    if !set.policy.delete {
        let release =
            |live: &LiveApplication| Change::Update(vec![("/metadata/ownerReferences", json!(live.other_owners(set)))]);
        changes.extend(owned.iter().map(|live| (live.name().to_owned(), release(live))));
    } else if finalizers.iter().any(|name| name == "orphan") {
        // The garbage collector is taking the owner references off, and lifts this when it has.
        return None;
    } else {
        remove(set, owned, situation, changes);
    }
    finalizers.remove(ours);
    owned.is_empty().then_some(finalizers)
}
