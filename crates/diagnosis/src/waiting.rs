//! What a sync waits for.

use serde_json::Value;
use swell_api::{Condition, names};
use swell_manifest::{Object, ObjectKey};

use crate::{
    Case, Finding, Findings,
    Severity::{Info, Warning},
    deletion,
    evidence::key_of,
    health,
};

/// A rollout that takes longer is worth a look.
pub const OVERDUE_MINUTES: i64 = 5;

pub fn examine(case: &Case, findings: &mut Findings) {
    let operation = case.operation();
    let is_running = operation["phase"] == "Running" && operation["finishedAt"].is_null();
    let is_late = is_running && case.minutes_since("/status/operationState/startedAt") >= OVERDUE_MINUTES;
    let running = is_running.then(|| operation.str_at("/message"));
    for message in running.into_iter().chain(case.conditions(Condition::WAITING)) {
        if let Some(mut finding) = explain(case, message) {
            finding.severity = finding.severity.max(if is_late { Warning } else { Info });
            findings.add_blocker(finding);
        }
    }
}

fn explain(case: &Case, message: &str) -> Option<Finding> {
    let after = |start: &str| message.strip_prefix(start);
    if let Some(rest) = after("waiting for healthy state of ") {
        let (key, entry, reason) = named(case, rest);
        let what = format!("Wave {} waits for {} {}", entry.int_at("/syncWave").unwrap_or(0), key.kind, key.name);
        return Some(Finding { code: "wave-waiting", ..health::explain(case, &key, &what, reason) });
    }
    if let Some(rest) = after("waiting for completion of hook ") {
        let (key, _, reason) = named(case, rest);
        let what = format!("The sync waits for the hook {} {}", key.kind, key.name);
        return Some(Finding { code: "hook-waiting", ..health::explain(case, &key, &what, reason) });
    }
    let finding = if let Some(rest) = after("waiting for deletion of ") {
        deletion::of_object(case, rest)
    } else if let Some(rest) = after("waiting for pruning confirmation of ") {
        let next = format!(
            "Check what would be pruned, then set the annotation {} to the time now.",
            names::DELETION_APPROVED
        );
        Finding::new("prune-unconfirmed", Warning, "A prune waits for confirmation.", next).about(named(case, rest).0)
    } else if message.starts_with("waiting for the cluster ") && message.contains(names::SKIP_RECONCILE) {
        let next = format!("Remove the annotation {} from the cluster's Secret.", names::SKIP_RECONCILE);
        Finding::new("not-reconciled", Warning, "Its cluster is paused, so its status may be old.", next)
    } else if message.starts_with("waiting for approval to generate") {
        let cause = "A change needs new passwords or certificates, and waits for approval.";
        Finding::new(
            "regeneration-unapproved",
            Warning,
            cause,
            "Run the command that the message gives, or undo the change.",
        )
    } else if message.contains("blocked by sync window") {
        let cause = format!("A sync window of the project {} keeps it from syncing.", case.app.str_at("/spec/project"));
        Finding::new("window-closed", Warning, cause, "Wait for the window, or change the project's syncWindows.")
    } else if let Some(other) = after("waiting for application ").or(after("waiting to prune until application ")) {
        of_dependency(case, other)
    } else if let Some((object, reason)) = after("waiting to prune ").and_then(|rest| rest.split_once(": ")) {
        let cause = format!("{object} is not pruned: {reason}.");
        let next = "It is pruned when that has changed. If it is to go all the same, delete it by hand.";
        Finding::new("prune-held", Warning, cause, next)
    } else if message.starts_with("waiting") && !message.starts_with("waiting, because") {
        Finding::new("sync-waiting", Info, "The sync is waiting.", "It goes on by itself when the wait is over.")
    } else {
        return None;
    };
    Some(finding.quoting(message))
}

pub fn of_dependency(case: &Case, rest: &str) -> Finding {
    let other = rest.split([' ', ',']).next().unwrap_or_default();
    if other == "wave" {
        let cause = "It waits for the Applications of an earlier wave.";
        return Finding::new("dependency-waiting", Info, cause, "Look at the Applications that were created with it.");
    }
    let finding = Finding::new(
        "dependency-waiting",
        Info,
        format!("It waits for the Application {other}."),
        format!("Look at {other}."),
    );
    let full = if other.contains('/') { other.to_owned() } else { format!("{}/{other}", case.app.namespace()) };
    let theirs = case.evidence.others.get(&full).and_then(|findings| findings.first());
    Finding { severity: theirs.map_or(Info, |theirs| theirs.severity.min(Warning)), ..case.refer(finding, full) }
}

/// Reads `group/Kind/name: reason`. The namespace comes from the status, whose entry is returned too.
pub fn named<'a>(case: &'a Case, text: &'a str) -> (ObjectKey, &'a Value, &'a str) {
    let (path, reason) = text.split_once(": ").unwrap_or((text, ""));
    let mut parts = path.split(' ').next().unwrap_or_default().splitn(3, '/');
    let [group, kind, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let is_it =
        |entry: &&Value| [entry.str_at("/group"), entry.str_at("/kind"), entry.str_at("/name")] == [group, kind, name];
    let mut entries = case.resources().iter().chain(case.operation().list_at("/syncResult/resources")).filter(is_it);
    // Of namesakes in several namespaces, it is one that is not healthy.
    let entry = entries.clone().find(|entry| entry["health"]["status"] != "Healthy").or(entries.next());
    match entry {
        Some(entry) => (key_of(entry), entry, reason),
        None => {
            (ObjectKey::new(group, kind, case.app.str_at("/spec/destination/namespace"), name), &Value::Null, reason)
        }
    }
}
