//! The kinds that keep a number of pods running.

use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Health,
    Status::{Degraded, Healthy, Progressing, Suspended, Unknown},
    condition::{Condition, behind},
};

/// A counter of the status. The API server leaves out those that are zero.
fn count(object: &Value, name: &str) -> i64 {
    object["status"][name].as_i64().unwrap_or(0)
}

fn wanted(object: &Value) -> i64 {
    object.int_at("/spec/replicas").unwrap_or(1)
}

/// The verdict on a status that cannot be believed.
fn unobserved(object: &Value) -> Option<Health> {
    // No API server writes a counter as text, but a file may hold one, and it would count as zero.
    let mut fields = ["spec", "status"].into_iter().filter_map(|part| object[part].as_object()).flatten();
    let is_counter =
        |name: &str| ["replicas", "number", "generation"].iter().any(|part| name.to_lowercase().contains(part));
    if let Some((name, _)) = fields.find(|(name, value)| value.is_string() && is_counter(name)) {
        return Some(Unknown.because(format!("{name} must be a number, without quotes")));
    }
    behind(object, count(object, "observedGeneration"))
}

/// Progressing while `have` is short of `want`.
fn short(have: i64, want: i64, what: &str) -> Option<Health> {
    (have < want).then(|| Progressing.because(format!("{have} of {want} {what}")))
}

pub(super) fn deployment(deployment: &Value) -> Health {
    if deployment.bool_at("/spec/paused") == Some(true) {
        return Suspended.because("The rollout is paused");
    }
    if let Some(waiting) = unobserved(deployment) {
        return waiting;
    }
    let progress = Condition::find(deployment, "Progressing");
    if let Some(stalled) = progress.filter(|progress| progress.reason == "ProgressDeadlineExceeded") {
        return stalled.gives(Degraded);
    }
    let [all, updated, available] =
        ["replicas", "updatedReplicas", "availableReplicas"].map(|name| count(deployment, name));
    let waiting = short(updated, wanted(deployment), "replicas are updated")
        .or_else(|| {
            (all > updated).then(|| {
                Progressing.because(format!("{} of {all} replicas are old and have yet to stop", all - updated))
            })
        })
        .or_else(|| short(available, updated, "updated replicas are available"));
    match (waiting, Condition::find_true(deployment, "ReplicaFailure")) {
        // A quota or an admission rule keeps pods from being created, so no pod can tell why.
        (Some(waiting), Some(failure)) => Progressing.because(format!("{}: {}", waiting.message, failure.message)),
        (Some(waiting), None) => waiting,
        (None, _) => Healthy.because(format!("{available} of {updated} replicas are available")),
    }
}

pub(super) fn stateful_set(set: &Value) -> Health {
    if set["status"]["observedGeneration"].is_null() || set["status"]["observedGeneration"] == 0 {
        return Progressing.because("Waiting for the controller to see it");
    }
    let [wanted, ready, updated] = [wanted(set), count(set, "readyReplicas"), count(set, "updatedReplicas")];
    let rolling = || {
        let strategy = &set["spec"]["updateStrategy"];
        if strategy["type"] == "OnDelete" {
            None
        } else if strategy["rollingUpdate"].is_object() {
            let partition = strategy.int_at("/rollingUpdate/partition").unwrap_or(0);
            short(updated, wanted.saturating_sub(partition), "replicas are updated")
        } else {
            (set.str_at("/status/currentRevision") != set.str_at("/status/updateRevision"))
                .then(|| Progressing.because(format!("{updated} of {wanted} replicas are at the new revision")))
        }
    };
    unobserved(set)
        .or_else(|| short(ready, wanted, "replicas are ready"))
        .or_else(rolling)
        .unwrap_or_else(|| Healthy.because(format!("{ready} of {wanted} replicas are ready")))
}

pub(super) fn daemon_set(set: &Value) -> Health {
    let [wanted, updated, available] =
        ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"].map(|name| count(set, name));
    let rolling = || {
        if set.str_at("/spec/updateStrategy/type") == "OnDelete" {
            return None;
        }
        short(updated, wanted, "pods are updated").or_else(|| short(available, wanted, "updated pods are available"))
    };
    unobserved(set)
        .or_else(rolling)
        .unwrap_or_else(|| Healthy.because(format!("{available} of {wanted} pods are available")))
}

pub(super) fn replica_set(set: &Value) -> Health {
    let [wanted, available] = [wanted(set), count(set, "availableReplicas")];
    unobserved(set)
        .or_else(|| Condition::find_true(set, "ReplicaFailure").map(|failure| failure.gives(Degraded)))
        .or_else(|| short(available, wanted, "replicas are available"))
        .unwrap_or_else(|| Healthy.because(format!("{available} of {wanted} replicas are available")))
}
