//! What the Application's conditions say.

use swell_api::{Condition, names};
use swell_manifest::Object;

use crate::{
    Case, Finding, Findings,
    Severity::{Critical, Info, Warning},
    evidence::is_skipped,
    patterns::{ERRORS, REFUSALS},
};

pub fn examine(case: &Case, findings: &mut Findings) {
    if is_skipped(case.app) {
        let next = format!("Remove the annotation {} to bring it up to date.", names::SKIP_RECONCILE);
        findings.add(Finding::new(
            "not-reconciled",
            Info,
            "Swell is told to leave it alone, so its status may be old.",
            next,
        ));
    } else if !case.app["status"]["sync"].is_object() && case.app.list_at("/status/conditions").is_empty() {
        let next = "If this lasts, check that the controller, the repo-watcher and a renderer run.";
        findings.add_blocker(Finding::new("not-compared", Info, "It has not been compared with Git yet.", next));
    }
    for condition in case.app.list_at("/status/conditions") {
        let (kind, message) = (condition.str_at("/type"), condition.str_at("/message"));
        match kind {
            // The operation, the wait and the deletion say more.
            Condition::SYNC_ERROR if message.starts_with("Failed last sync attempt") => {}
            Condition::WAITING | Condition::DELETION_ERROR => {}
            Condition::STALE => drop(findings.add(crate::freshness::stale(message))),
            _ if kind.ends_with("Error") => findings.add_blocker(error(kind, message).quoting(message)),
            _ => drop(findings.add(warning(kind).quoting(message))),
        }
    }
}

pub fn error(kind: &str, message: &str) -> Finding {
    let (code, cause, next) = match kind {
        Condition::DEPENDENCY_ERROR => {
            ("dependency-invalid", "Its dependencies can never be met.", "Correct the annotation swell.cd/depends-on.")
        }
        Condition::PAUSED => ("paused", "Swell writes nothing for it for now.", "Do as the message says."),
        Condition::OTHER_HUB => (
            "other-hub",
            "Another hub holds its objects.",
            "Stop that hub, or delete the Application there without a cascade.",
        ),
        Condition::SYNC_ERROR if message.contains("wipe out all resources") => (
            "would-empty",
            "Git holds no manifests for it, so a sync would delete everything.",
            "Check the source's path. If that is meant, set automated.allowEmpty, or sync by hand with prune.",
        ),
        Condition::STATUS_ERROR => (
            "status-refused",
            "The hub refuses its status, so the one that is shown is old.",
            "Remove what the message names, such as an admission webhook on Applications.",
        ),
        _ if let Some(known) = ERRORS.explain(message) => return known,
        Condition::INVALID_SPEC => {
            ("invalid-spec", "The Application's spec is not valid.", "Correct it as the message says.")
        }
        Condition::COMPARISON_ERROR if message.starts_with("cannot read ") => {
            return REFUSALS.explain(message).unwrap_or_else(|| {
                Finding::new(
                    "unreadable",
                    Critical,
                    "One of its objects cannot be read.",
                    "Check the API that serves the kind.",
                )
            });
        }
        Condition::COMPARISON_ERROR => (
            "render-failed",
            "The manifests cannot be rendered.",
            "Correct the source. `swell render` shows the same error without a cluster.",
        ),
        _ => ("error", "It reports an error.", "See the message."),
    };
    Finding::new(code, Critical, cause, next)
}

fn warning(kind: &str) -> Finding {
    let (code, cause, next) = match kind {
        Condition::SHARED_RESOURCE => {
            ("shared-object", "Another Application wants one of its objects.", "Take the object out of one of them.")
        }
        Condition::REPEATED_RESOURCE => {
            ("repeated-object", "An object is in its manifests more than once.", "Remove all copies but one.")
        }
        Condition::EXCLUDED_RESOURCE => (
            "excluded-object",
            "One of its kinds is excluded, and is not synced.",
            "Take it out of Git, or change resource.exclusions in argocd-cm.",
        ),
        Condition::ORPHANED_RESOURCE => (
            "orphaned-objects",
            "Its namespace holds objects that no Application tracks.",
            "Add them to Git, delete them, or list them in the project's orphanedResources.ignore.",
        ),
        Condition::RENDER_WARNING => {
            ("render-warning", "Rendering gave a warning.", "Change the source as the message says.")
        }
        Condition::GENERATED_VALUE => (
            "generated-value",
            "A generated certificate or password should be replaced.",
            "Run the command that the message gives.",
        ),
        Condition::COMPARISON_WARNING => {
            ("drift-unknown", "Swell cannot tell whether an object has drifted.", "Remove what refuses the dry run.")
        }
        Condition::CONFIGURATION_WARNING => (
            "ignored-setting",
            "A setting is misspelt or not supported, and has no effect.",
            "Correct it, or remove it.",
        ),
        Condition::SHORTENED => (
            "status-shortened",
            "Its status is too large for Kubernetes, and leaves some details out.",
            "Split the Application, or move inline values to a file.",
        ),
        _ => ("warning", "It reports a warning.", "See the message."),
    };
    Finding::new(code, Warning, cause, next)
}
