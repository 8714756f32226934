//! What keeps a deleted Application, or one of its objects, from going.

use jiff::Timestamp;
use swell_api::{Cause, Condition, Reason, names};
use swell_manifest::{Object, ObjectKey};

use crate::{Case, Finalizer, Finding, Severity, dependency};

const WARNING_MINUTES: i64 = 5;
const CRITICAL_MINUTES: i64 = 30;

/// Who lifts the finalizers of Kubernetes and of Swell, and when.
const KNOWN: [(&str, &str, &str); 6] = [
    ("foregroundDeletion", "the garbage collector", "Look at what the object owns: that goes first."),
    ("kubernetes.io/pvc-protection", "kube-controller-manager", "Delete the Pods that still use the claim."),
    ("kubernetes.io/pv-protection", "kube-controller-manager", "Delete the claim that is bound to the volume."),
    ("service.kubernetes.io/", "the cloud controller manager", "Check that the cloud can delete the load balancer."),
    ("batch.kubernetes.io/", "kube-controller-manager", "Check that kube-controller-manager runs."),
    (
        "argocd.argoproj.io",
        "Swell",
        "It goes on by itself. Removing the finalizer leaves the remaining objects in the cluster.",
    ),
];

fn severity(minutes: i64) -> Severity {
    match minutes {
        CRITICAL_MINUTES.. => Severity::Critical,
        WARNING_MINUTES.. => Severity::Warning,
        _ => Severity::Info,
    }
}

pub fn examine(case: &Case) -> Option<Finding> {
    let requested: Timestamp = case.app.str_at("/metadata/deletionTimestamp").parse().ok()?;
    let wait = case.conditions(Condition::WAITING).next();
    let error = case.conditions(Condition::DELETION_ERROR).next();
    let mut finding = if let Some(error) = error {
        let next = "Remove the cause in the message. Swell keeps trying.";
        Finding::new("", Severity::Warning, "Its objects cannot be deleted.", next).quoting(&error.message)
    } else if let Some(finding) = wait.and_then(|wait| of_wait(case, &wait.cause)) {
        finding
    } else {
        let finalizers = case.app.list_at("/metadata/finalizers").iter().filter_map(|name| name.as_str());
        let own = |name: &str| {
            let known = case.evidence.finalizers.iter().find(|finalizer| finalizer.name == name);
            known.cloned().unwrap_or(Finalizer { name: name.into(), manager: String::new() })
        };
        held_by("Its deletion", &finalizers.map(own).collect::<Vec<_>>())
    };
    finding.add_evidence(wait.map(|wait| wait.message.clone()).unwrap_or_default());
    finding.add_evidence(format!("Its deletion was asked for at {requested:.0}"));
    let age = case.now.duration_since(requested);
    if age.as_secs() < -60 {
        finding.add_evidence("That is in the future: the clocks of Swell and of the API server differ".into());
    }
    let least = if error.is_some() { Severity::Warning } else { Severity::Info };
    Some(Finding { code: "terminating", severity: severity(age.as_mins()).max(least), ..finding })
}

fn of_wait(case: &Case, cause: &Cause) -> Option<Finding> {
    let (key, _) = case.locate(cause);
    match cause.reason {
        Reason::Deletion => Some(of_object(case, key)),
        Reason::Dependency => Some(dependency::explain(case, cause)),
        Reason::PruneHeld => {
            let next = "The message says what it waits for. If the object is to go all the same, delete it by hand.";
            Some(Finding::new("", Severity::Warning, format!("{key} is not deleted for now."), next))
        }
        Reason::PruneApproval => {
            let next = format!("To approve, set the annotation {} to the time now.", names::DELETION_APPROVED);
            Some(Finding::new("", Severity::Warning, format!("The deletion of {key} waits for approval."), next))
        }
        _ => None,
    }
}

/// Names the deepest object that is held, since its owners only wait for it.
pub fn of_object(case: &Case, key: ObjectKey) -> Finding {
    let family = case.family(&key);
    let held = family.iter().rfind(|node| node.deleted_at.is_some() && !node.finalizers.is_empty());
    let subject = |key: &ObjectKey| format!("The deletion of {} {}", key.kind, key.name);
    let Some(held) = held else { return held_by(&subject(&key), &[]).about(key) };
    let minutes = held.deleted_at.map_or(0, |then| case.now.duration_since(then).as_mins());
    Finding { severity: severity(minutes), ..held_by(&subject(&held.key), &held.finalizers).about(held.key.clone()) }
}

fn held_by(subject: &str, finalizers: &[Finalizer]) -> Finding {
    let known = |finalizer: &Finalizer| KNOWN.iter().find(|(part, ..)| finalizer.name.contains(part));
    // The garbage collector's goes by itself once any other has.
    let Some(finalizer) = finalizers.iter().min_by_key(|finalizer| finalizer.name == "foregroundDeletion") else {
        return Finding::new(
            "deletion-waiting",
            Severity::Info,
            format!("{subject} is under way."),
            "If it stays, look at its finalizers.",
        );
    };
    let Finalizer { name, manager } = finalizer;
    let (controller, next) = match known(finalizer) {
        Some((_, controller, next)) => (controller.to_string(), next.to_string()),
        None => {
            // One that came from Git, or from a person, was not added by the controller that lifts it.
            let is_telling =
                !manager.is_empty() && !["argocd", "kubectl"].iter().any(|start| manager.starts_with(start));
            let domain = name.split('/').next().unwrap_or_default();
            let controller = if is_telling { manager.clone() } else { format!("the {domain} controller") };
            let next = format!(
                "Check that {controller} runs, and read its log. If it is gone for good, remove the finalizer, which skips its clean-up."
            );
            (controller, next)
        }
    };
    let cause = format!("{subject} waits for {controller} to lift the finalizer {name}.");
    Finding { field: "metadata.finalizers".into(), ..Finding::new("deletion-waiting", Severity::Info, cause, next) }
}
