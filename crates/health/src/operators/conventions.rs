//! What most operators do alike. Nothing here names an operator.
//!
//! Each part of a status is read on its own and the worst verdict wins, so an object is Healthy
//! only if something says so and nothing says otherwise.

use serde_json::Value;
use swell_manifest::Object;

use super::words::Words;
use crate::{
    Health,
    Status::{self, Degraded, Healthy, Progressing, Suspended},
    condition::{Condition, behind, observed_generation},
};

/// The conditions that sum up an object. The first that it has is the one that counts.
const SUMMARIES: [&str; 5] = ["Ready", "Available", "Healthy", "Succeeded", "Successful"];
/// Conditions that still count beside a summary: an object can be ready as it was, yet refuse its new spec.
const VETOES: [&str; 7] = ["Synced", "Reconciled", "Healthy", "Accepted", "Programmed", "ResolvedRefs", "Valid"];
/// Conditions for which False is a refusal, not a wait.
const VERDICTS: &str = "accepted admitted resolved valid";
/// The last words of conditions that are true while work goes on.
pub(super) const BUSY: &str = "creating deleting deploying initializing installing issuing pending progress progressing \
    provisioning reconciling restarting scaling terminating updating upgrading";
/// Where an object reports once for each of the things that it attaches to or serves.
const PARTS: [&str; 4] = ["parents", "ancestors", "ingress", "listeners"];
const PHASES: [&str; 13] = [
    "/status",
    "/status/phase",
    "/status/state",
    "/status/status",
    "/status/health",
    "/status/health/status",
    "/status/compliant",
    "/status/currentState",
    "/status/overallStatus",
    "/status/printableStatus",
    "/status/provisioningState",
    "/status/state/phase",
    "/status/status/phase",
];
/// The last words of kinds that are not done while they run.
pub(super) const RUNS_TO_AN_END: &str = "backup build job migration restore run task test workflow";
const FLAGS: [&str; 4] = ["ready", "readyToUse", "healthy", "available"];
const ERRORS: [&str; 6] = ["error", "errors", "errMsg", "errorMessage", "failureMessage", "failureReason"];
const SUSPEND_FLAGS: [&str; 6] = [
    "/spec/suspend",
    "/spec/suspended",
    "/spec/paused",
    "/spec/pause",
    "/spec/updateStrategy/paused",
    "/spec/updateStrategy/rollingUpdate/paused",
];

pub(super) fn suspended(object: &Value) -> Option<Health> {
    let flag = SUSPEND_FLAGS.iter().find(|flag| object.bool_at(flag) == Some(true))?;
    Some(Suspended.because(format!("{} is true", flag[1..].replace('/', "."))))
}

/// Progressing, if the status describes an earlier spec.
pub(super) fn outdated(object: &Value) -> Option<Health> {
    // Some operators move the status's own generation only on success, so the summary's comes first.
    let conditions = object.list_at("/status/conditions");
    let summary = SUMMARIES.iter().find_map(|name| conditions.iter().rfind(|condition| condition["type"] == *name));
    let of_parts = || parts(object).filter_map(latest_generation).max();
    let observed = (summary.and_then(observed_generation).filter(|seen| *seen > 0))
        .or_else(|| observed_generation(&object["status"]))
        .or_else(|| latest_generation(&object["status"]))
        .or_else(of_parts)?;
    behind(object, observed)
}

/// The newest generation that any condition of a status, or of a part of one, describes.
fn latest_generation(holder: &Value) -> Option<i64> {
    holder.list_at("/conditions").iter().filter_map(observed_generation).filter(|seen| *seen > 0).max()
}

pub(super) fn read_status(object: &Value) -> Option<Health> {
    let status = &object["status"];
    let mut signs = conditions(status.list_at("/conditions"));
    // A controller leaves behind the entry for a parent that the spec no longer names.
    let newest = parts(object).filter_map(latest_generation).max();
    let present = parts(object).filter(|part| latest_generation(part).is_none_or(|seen| Some(seen) == newest));
    signs.extend(present.flat_map(|part| conditions(part.list_at("/conditions"))));
    signs.extend(PHASES.iter().filter_map(|pointer| read_phase(object, pointer)));
    for flag in FLAGS {
        let holds = status[flag].as_bool().or_else(|| status[flag].as_str()?.to_ascii_lowercase().parse().ok());
        let verdict = |holds| if holds { Healthy } else { Progressing };
        signs.extend(holds.map(|holds| verdict(holds).because(explain(object, flag, &holds.to_string()))));
    }
    signs.extend(replicas(object));
    if signs.is_empty() {
        signs.extend(inner_phases(status).iter().filter_map(|pointer| read_phase(object, pointer)));
    }
    // The list is there, so the operator means to fill it, and it has not said that it is done.
    if signs.is_empty()
        && status["conditions"].as_array().is_some_and(Vec::is_empty)
        && observed_generation(status).is_none()
    {
        signs.push(Progressing.because("Waiting for its operator to report a condition"));
    }
    // An old error may linger in a status that is otherwise good.
    if signs.is_empty() || signs.iter().any(|sign| sign.status != Healthy) {
        signs.extend(ERRORS.iter().find_map(|field| error_text(&status[field])).map(|error| Degraded.because(error)));
    }
    worst(signs)
}

/// The first of the worst. What is suspended is often also not ready, and no wait will change that.
pub(super) fn worst(signs: impl IntoIterator<Item = Health>) -> Option<Health> {
    let rank = |sign: &Health| {
        [Degraded, Suspended, Progressing].iter().position(|status| *status == sign.status).unwrap_or(3)
    };
    signs.into_iter().min_by_key(rank)
}

fn parts(object: &Value) -> impl Iterator<Item = &Value> {
    PARTS.iter().filter_map(|name| object["status"][name].as_array()).flatten()
}

pub(super) fn phase(object: &Value) -> Option<&str> {
    PHASES.iter().map(|pointer| object.str_at(pointer)).find(|phase| !phase.is_empty())
}

fn read_phase(object: &Value, pointer: &str) -> Option<Health> {
    let phase = Some(object.str_at(pointer)).filter(|phase| !phase.is_empty())?;
    let words = Words::of(phase);
    let verdict = match words.status()? {
        Healthy if words.any_of("active running") && Words::of(object.kind()).ends_in(RUNS_TO_AN_END) => Progressing,
        verdict => verdict,
    };
    Some(verdict.because(explain(object, pointer, phase)))
}

/// Where a phase may hide under a name of the operator's own, such as `applicationState.state`.
fn inner_phases(status: &Value) -> Vec<String> {
    let mut pointers = Vec::new();
    for (name, field) in status.as_object().into_iter().flatten() {
        let mut holders = Vec::new();
        let words = Words::of(name);
        if words.any_of("desired last previous") {
            continue;
        } else if words.ends_in("phase result state status") {
            holders.push(format!("/status/{name}"));
        } else if words.ends_in("statuses") {
            holders.extend(field.as_object().into_iter().flatten().map(|(part, _)| format!("/status/{name}/{part}")));
        }
        pointers.extend(
            holders
                .iter()
                .flat_map(|holder| ["", "/phase", "/state", "/status"].map(|inner| format!("{holder}{inner}"))),
        );
    }
    pointers
}

/// Such as `phase is Failed: the disk is full`.
pub(super) fn explain(object: &Value, pointer: &str, value: &str) -> String {
    let (parent, field) = pointer.rsplit_once('/').unwrap_or(("/status", pointer));
    let holders = [object.at(parent), object.get("status")];
    let details =
        holders.into_iter().flatten().flat_map(|holder| ["message", "phaseReason", "reason"].map(|name| &holder[name]));
    match details.filter_map(error_text).next() {
        Some(detail) if detail != value => format!("{field} is {value}: {detail}"),
        _ => format!("{field} is {value}"),
    }
}

fn error_text(field: &Value) -> Option<&str> {
    match field {
        Value::String(text) if !text.is_empty() => Some(text),
        Value::Array(errors) => error_text(errors.first()?),
        Value::Object(error) => error_text(error.get("message")?),
        _ => None,
    }
}

fn conditions(list: &[Value]) -> Vec<Health> {
    // Some operators append to the list, so of each type the last is the present one.
    let mut present: Vec<Condition> = Vec::new();
    for condition in list.iter().rev().take(100).map(Condition::read) {
        if present.iter().all(|later| later.name != condition.name) {
            present.insert(0, condition);
        }
    }
    let summary =
        SUMMARIES.iter().find_map(|name| present.iter().find(|condition| condition.name.eq_ignore_ascii_case(name)));
    let mut signs: Vec<_> = summary.map(|summary| summary.gives(goal(summary))).into_iter().collect();
    let is_met = summary.is_some_and(|summary| !summary.is_false());
    for condition in &present {
        let name = Words::of(condition.name);
        let is_goal =
            (name.are_well() || condition.name == "ResolvedRefs") && !name.any_of("active running") && !name.fail();
        let status = match condition.holds {
            Some(true) if name.any_of("warning") => None,
            Some(true) if name.fail() => Some(Degraded),
            Some(true) if name.rest() => Some(Suspended),
            Some(true) if name.is_negated() && name.ends_in("ready") => Some(shortfall(condition)),
            Some(true)
                if (name.ends_in(BUSY) || name.any_of("rolling scaling"))
                    && !name.any_of("active limited")
                    && !name.is_negated() =>
            {
                // As on a Deployment, Progressing may stay true after the work is done.
                (!Words::of(condition.reason).are_well()).then_some(Progressing)
            }
            Some(false) if condition.name == "Progressing" => Words::of(condition.reason).fail().then_some(Degraded),
            _ if is_goal && summary.is_none() => Some(goal(condition)),
            Some(false) if VETOES.contains(&condition.name) => Some(goal(condition)),
            // Whatever it is, it may be why the goal is not met.
            Some(false) if !is_met && !name.fail() && condition.severity.is_empty() => {
                Words::of(condition.reason).fail().then_some(Degraded)
            }
            _ => None,
        };
        signs.extend(status.map(|status| condition.gives(status)));
    }
    signs
}

/// The meaning of a condition that ought to be true.
fn goal(condition: &Condition) -> Status {
    match condition.holds {
        // To have finished is not to have succeeded.
        Some(true)
            if Words::of(condition.name).ends_in("complete completed finished")
                && Words::of(condition.reason).fail() =>
        {
            Degraded
        }
        Some(true) => Healthy,
        Some(false) => shortfall(condition),
        None => Progressing,
    }
}

/// Whether an unmet goal is a failure. In doubt it is not: Degraded ends a sync, and Progressing waits.
fn shortfall(condition: &Condition) -> Status {
    let reason = Words::of(condition.reason);
    match (condition.severity, reason.status()) {
        ("Error", _) => Degraded,
        (_, Some(Suspended)) => Suspended,
        ("Info", _) => Progressing,
        (_, Some(Degraded)) => Degraded,
        _ if reason.work() => Progressing,
        _ if Words::of(condition.name).any_of(VERDICTS) || Words::of(condition.message).fail() => Degraded,
        _ => Progressing,
    }
}

/// The counters that workloads borrow from Deployments and DaemonSets.
fn replicas(object: &Value) -> Option<Health> {
    let wanted = ["/spec/replicas", "/status/desiredReplicas", "/status/desiredNumberScheduled"]
        .iter()
        .find_map(|pointer| object.int_at(pointer))?;
    let counters = [
        ("readyReplicas", "ready"),
        ("availableReplicas", "available"),
        ("numberReady", "ready"),
        ("updatedReadyReplicas", "updated and ready"),
        ("updatedReplicas", "updated"),
        ("updatedNumberScheduled", "updated"),
    ];
    let counts = counters.iter().filter_map(|(field, state)| Some((object["status"][field].as_i64()?, *state)));
    let (fewest, state) = counts.clone().min_by_key(|(count, _)| *count)?;
    let message = format!("{fewest} of {wanted} replicas are {state}");
    let held_back = object.int_at("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);
    if fewest < wanted && state.starts_with("updated") && fewest >= wanted.saturating_sub(held_back) {
        return Some(Suspended.because(format!("{message}; the partition holds back the rest")));
    }
    if fewest < wanted {
        return Some(Progressing.because(message));
    }
    counts.clone().any(|(_, state)| state != "updated").then(|| Healthy.because(message))
}
