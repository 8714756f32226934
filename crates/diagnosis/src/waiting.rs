//! What a sync waits for.

use swell_api::{Cause, Condition, OperationPhase, Reason, names};
use swell_manifest::Object;

use crate::{
    Finding, Findings,
    Severity::{Info, Warning},
    case::Case,
    deletion, dependency, health,
};

/// A rollout that takes longer is worth a look.
pub const OVERDUE_MINUTES: i64 = 5;

pub fn examine(case: &Case, findings: &mut Findings) {
    let running = case.state.as_ref().filter(|state| state.phase == OperationPhase::Running && !state.awaits_retry());
    let is_late = running.is_some() && case.minutes_since("/status/operationState/startedAt") >= OVERDUE_MINUTES;
    let of_operation = running.and_then(|state| Some((state.wait.as_ref()?, &state.message)));
    let of_conditions = case.conditions(Condition::WAITING).map(|condition| (&condition.cause, &condition.message));
    for (cause, message) in of_operation.into_iter().chain(of_conditions) {
        if let Some(mut finding) = explain(case, cause, message) {
            finding.severity = finding.severity.max(if is_late { Warning } else { Info });
            findings.add_blocker(finding.quoting(message));
        }
    }
}

fn explain(case: &Case, cause: &Cause, message: &str) -> Option<Finding> {
    let (key, entry) = case.locate(cause);
    Some(match cause.reason {
        Reason::Health => {
            let what = format!("Wave {} waits for {} {}", entry.int_at("/syncWave").unwrap_or(0), key.kind, key.name);
            Finding { code: "wave-waiting", ..health::explain(case, &key, &what, message) }
        }
        Reason::Hook => {
            let what = format!("The sync waits for the hook {} {}", key.kind, key.name);
            Finding { code: "hook-waiting", ..health::explain(case, &key, &what, message) }
        }
        Reason::Deletion => deletion::of_object(case, key),
        Reason::PruneApproval => {
            let next = format!(
                "Check what would be pruned, then set the annotation {} to the time now.",
                names::DELETION_APPROVED
            );
            Finding::new("prune-unconfirmed", Warning, "A prune waits for confirmation.", next).about(key)
        }
        Reason::ClusterPaused => {
            let next = format!("Remove the annotation {} from the cluster's Secret.", names::SKIP_RECONCILE);
            Finding::new("not-reconciled", Warning, "Its cluster is paused, so its status may be old.", next)
        }
        Reason::RegenerationApproval => Finding::new(
            "regeneration-unapproved",
            Warning,
            "A change needs new passwords or certificates, and waits for approval.",
            "Run the command that the message gives, or undo the change.",
        ),
        Reason::Window => {
            let project = case.app.str_at("/spec/project");
            let cause = format!("A sync window of the project {project} keeps it from syncing.");
            Finding::new("window-closed", Warning, cause, "Wait for the window, or change the project's syncWindows.")
        }
        Reason::Dependency => dependency::explain(case, cause),
        Reason::PruneHeld => {
            let next = "The message says what it waits for. If it is to go all the same, delete it by hand.";
            Finding::new("prune-held", Warning, format!("{key} is not pruned for now."), next)
        }
        // Another condition, or the drift itself, says more.
        Reason::InvalidDependency | Reason::SelfHealBackoff | Reason::Other => return None,
        _ => Finding::new("sync-waiting", Info, "The sync is waiting.", "It goes on by itself when the wait is over."),
    })
}
