//! Why the last sync failed.

use serde_json::{Value, json};
use swell_api::{Condition, EndReason, OperationState};
use swell_manifest::Object;

use crate::{
    Case, Finding, Findings, Fix,
    Severity::{Critical, Warning},
    conditions,
    evidence::key_of,
    health,
    patterns::{ERRORS, REFUSALS},
};

fn failures(operation: &Value) -> impl Iterator<Item = &Value> {
    let has_failed = |result: &&Value| {
        result["status"] == "SyncFailed" || ["Failed", "Error"].contains(&result.str_at("/hookPhase"))
    };
    operation.list_at("/syncResult/resources").iter().filter(has_failed)
}

/// Whether the last attempt at a sync failed, and that still matters. A rehearsal, or one that gave way, does not.
pub fn is_failing(app: &Value, state: Option<&OperationState>) -> bool {
    let operation = &app["status"]["operationState"];
    let has_failed = match operation.str_at("/phase") {
        "Failed" | "Error" => true,
        // It awaits a retry.
        "Running" => operation["finishedAt"].is_string(),
        _ => false,
    };
    let is_stopped = state.and_then(|state| state.end_reason).is_some_and(EndReason::is_stop);
    // Hooks are not compared, so an Application whose hook failed may well be Synced.
    let matters =
        app["status"]["sync"]["status"] != "Synced" || failures(operation).any(|result| result["hookType"].is_string());
    has_failed && matters && !is_stopped && operation["operation"]["sync"]["dryRun"] != true
}

pub fn examine(case: &Case, findings: &mut Findings) {
    let (operation, message) = (case.operation(), case.operation().str_at("/message"));
    let end_reason = case.state.as_ref().and_then(|state| state.end_reason);
    let was_terminated = matches!(end_reason, Some(EndReason::Terminated | EndReason::Interrupted));
    if was_terminated && case.app["status"]["sync"]["status"] == "OutOfSync" {
        let stopped =
            Finding::new("sync-terminated", Warning, "The last sync was stopped before it was done.", "Sync again.");
        return findings.add_blocker(stopped.quoting(message));
    }
    if !is_failing(case.app, case.state.as_ref()) {
        return;
    }
    let could_not_begin = match end_reason {
        Some(EndReason::ComparisonFailed) => Some(Condition::COMPARISON_ERROR),
        Some(EndReason::InvalidSpec) => Some(Condition::INVALID_SPEC),
        _ => None,
    };
    if let Some(kind) = could_not_begin {
        if !findings.blame_blocker("The last sync could not begin".into()) {
            findings.add_blocker(conditions::error(case, &Condition::new(kind, message)).quoting(message));
        }
        return;
    }

    let mut causes: Vec<_> = failures(operation).map(|result| of_result(case, result)).collect();
    if causes.is_empty() {
        causes.push(of_message(case, message));
    }
    for finding in causes {
        findings.add_blocker(Finding { fix: fix(case, &finding), ..finding });
    }
    match (operation.int_at("/retryCount").unwrap_or(0), operation["phase"] == "Running") {
        (attempts, true) => findings.blame_blocker(format!("The sync failed, and retry {attempts} is due")),
        (0, false) => findings.blame_blocker("The sync failed".into()),
        (retries, false) => findings.blame_blocker(format!("The sync failed, and gave up after {retries} retries")),
    };
}

fn of_result(case: &Case, result: &Value) -> Finding {
    let (key, message) = (key_of(result), result.str_at("/message"));
    if result["status"] == "SyncFailed" {
        return of_message(case, message).about(key);
    }
    let (code, what) = match result["hookType"].as_str() {
        Some(phase) => ("hook-failed", format!("The {phase} hook {} {} failed", key.kind, key.name)),
        None => ("wave-failed", format!("The sync stopped because {} {} became Degraded", key.kind, key.name)),
    };
    Finding { code, severity: Critical, ..health::explain(case, &key, &what, message) }
}

fn of_message(case: &Case, message: &str) -> Finding {
    let known = REFUSALS.explain(message).or_else(|| ERRORS.explain(message));
    // Swell keeps a result for every hook, and Argo CD's message may be all that tells of one.
    let is_from_argo = case.state.as_ref().is_some_and(OperationState::is_from_argo);
    let is_hook = || is_from_argo && message.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "hook");
    let other = || match is_hook() {
        true => Finding::new("hook-failed", Critical, "A hook failed.", "Read the hook's logs."),
        false => Finding::new(
            "sync-failed",
            Critical,
            "The sync failed.",
            "Remove the cause in the message, and sync again.",
        ),
    };
    known.unwrap_or_else(other).quoting(message)
}

/// Only a whole sync of the present revision is repeated, so that a click deploys nothing new.
fn fix(case: &Case, finding: &Finding) -> Option<Fix> {
    let asked = &case.operation()["operation"];
    let is_whole = asked.list_at("/sync/resources").is_empty() || asked["initiatedBy"]["automated"] == true;
    let namespace = case.app.str_at("/spec/destination/namespace");
    let mut options = case.app.list_at("/spec/syncPolicy/syncOptions").to_vec();
    let label = match finding.code {
        _ if !case.has_tried_current_revision() || !is_whole => return None,
        // The option makes only the destination's namespace.
        "namespace-missing"
            if finding.evidence.iter().any(|line| line.contains(&format!("namespaces {namespace:?}"))) =>
        {
            options.retain(|option| option != "CreateNamespace=false");
            options.push("CreateNamespace=true".into());
            "Create the namespace and sync"
        }
        "write-race" => "Sync again",
        _ => return None,
    };
    Some(Fix::new(label, case.app, json!({"syncOptions": {"items": options}})))
}
