//! What the Application's conditions say.

use swell_api::{Condition, Reason, names};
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
    for condition in &case.conditions {
        let message = &condition.message;
        match condition.r#type.as_str() {
            // The operation, the wait and the deletion say more.
            _ if condition.cause.reason == Reason::LastSyncFailed => {}
            Condition::WAITING | Condition::DELETION_ERROR => {}
            Condition::STALE => {
                findings.add(crate::freshness::stale(message));
            }
            kind if kind.ends_with("Error") => findings.add_blocker(error(case, condition).quoting(message)),
            kind => {
                findings.add(warning(kind).quoting(message));
            }
        }
    }
}

/// Explains an error that has a reason of its own.
fn of_cause(case: &Case, condition: &Condition) -> Option<Finding> {
    let destination = |field: &str| case.app["spec"]["destination"][field].as_str().unwrap_or_default();
    let cluster = if destination("name").is_empty() { destination("server") } else { destination("name") };
    let subject = condition.cause.subject.as_deref().unwrap_or(cluster);
    let project = case.app.str_at("/spec/project");
    let (code, cause, next): (_, String, _) = match condition.cause.reason {
        Reason::WouldEmpty => (
            "would-empty",
            "Git holds no manifests for it, so a sync would delete everything.".into(),
            "Check the source's path. If that is meant, set automated.allowEmpty, or sync by hand with prune.",
        ),
        Reason::BusStalled => (
            "bus-stalled",
            "NATS does not store Swell's events, so no commit is deployed and no status is renewed.".into(),
            "Make room on the disk under NATS, and restart it if it hangs. Swell catches up by itself.",
        ),
        Reason::TooLarge => {
            ("too-large", "The Application is too large.".into(), "Split it, or move inline values to a file.")
        }
        Reason::ClusterUnattended => (
            "cluster-unattended",
            format!("Nothing reports on the cluster {subject}."),
            "To bring it back, do as the message says.",
        ),
        Reason::ClusterUnreachable => (
            "cluster-unreachable",
            format!("The cluster {subject} cannot be reached."),
            "Check that its API server runs, and the network between it and Swell. Syncs resume by themselves.",
        ),
        Reason::ClusterUnusable => (
            "cluster-unusable",
            format!("The cluster {subject} cannot be used."),
            "Check the credentials in its cluster Secret, and their rights.",
        ),
        Reason::ClusterUnknown => (
            "cluster-unknown",
            format!("No cluster is registered as {cluster}."),
            "Correct spec.destination, or register the cluster with `swell cluster add`.",
        ),
        Reason::ProjectMissing => (
            "project-missing",
            format!("The project {project} does not exist."),
            "Correct spec.project, or create the project.",
        ),
        Reason::RepositoryForbidden => (
            "project-refuses",
            format!("The project {project} does not allow the repository {subject}."),
            "Have the project's owner add it to sourceRepos.",
        ),
        Reason::DestinationForbidden => (
            "project-refuses",
            format!(
                "The project {project} does not allow the namespace {:?} on this cluster.",
                destination("namespace")
            ),
            "Deploy elsewhere, or have the project's owner add it to the project's destinations.",
        ),
        Reason::NamespaceForbidden => (
            "project-refuses",
            format!("The project {project} takes no Applications from the namespace {}.", case.app.namespace()),
            "Have the project's owner add it to sourceNamespaces.",
        ),
        Reason::PathMissing => (
            "path-missing",
            format!("The repository has no folder {subject} at the target revision."),
            "Correct the source's path, or commit the folder.",
        ),
        Reason::RevisionMissing => (
            "revision-missing",
            format!("The repository has no branch or tag {subject}."),
            "Correct the source's targetRevision, or push it.",
        ),
        Reason::RepositoryRefuses => (
            "repository-refuses",
            format!("{subject} does not let Swell in."),
            "Check the URL, and its credentials and host key. `swell repo add` stores credentials.",
        ),
        Reason::RepositoryUnreachable => (
            "repository-unreachable",
            format!("{subject} cannot be read."),
            "Check the URL, and that its server can be reached from the repo-watcher. Swell keeps trying.",
        ),
        Reason::SignatureRefused => (
            "signature-refused",
            format!("The target revision lacks a signature that the project {project} accepts."),
            "Sign it with one of the project's keys. A key must also be in argocd-gpg-keys-cm: `argocd gpg add`.",
        ),
        Reason::Unreadable if let Some(known) = REFUSALS.explain(&condition.message) => return Some(known),
        Reason::Unreadable => {
            ("unreadable", "One of its objects cannot be read.".into(), "Check the API that serves the kind.")
        }
        _ => return None,
    };
    Some(Finding::new(code, Critical, cause, next))
}

pub fn error(case: &Case, condition: &Condition) -> Finding {
    let (code, cause, next) = match condition.r#type.as_str() {
        _ if let Some(known) = of_cause(case, condition) => return known,
        Condition::DEPENDENCY_ERROR => {
            ("dependency-invalid", "Its dependencies can never be met.", "Correct the annotation swell.cd/depends-on.")
        }
        Condition::PAUSED => ("paused", "Swell writes nothing for it for now.", "Do as the message says."),
        Condition::OTHER_HUB => (
            "other-hub",
            "Another hub holds its objects.",
            "Stop that hub, or delete the Application there without a cascade.",
        ),
        Condition::STATUS_ERROR => (
            "status-refused",
            "The hub refuses its status, so the one that is shown is old.",
            "Remove what the message names, such as an admission webhook on Applications.",
        ),
        _ if let Some(known) = ERRORS.explain(&condition.message) => return known,
        Condition::INVALID_SPEC => {
            ("invalid-spec", "The Application's spec is not valid.", "Correct it as the message says.")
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
        Condition::HYDRATION => (
            "hydration-failed",
            "Its dry source could not be hydrated, so it syncs older manifests, or none.",
            "Mend what the message names. The hydrator then tries again by itself.",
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
