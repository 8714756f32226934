//! What each reason of a failed Kustomization or HelmRelease means.

use serde_json::Value;
use swell_manifest::{Object, ObjectKey};

use super::status::{condition, is_stalled};
use crate::{Finding, Severity::Critical, patterns::REFUSALS};

struct Meaning {
    reasons: &'static [&'static str],
    code: &'static str,
    /// Continues the object's name.
    cause: &'static str,
    next: &'static str,
    /// Its message may be the API server's.
    writes: bool,
}

const MEND_RELEASE: &str = "Correct the chart or its values, as the message says.";

const MEANINGS: [Meaning; 9] = [
    Meaning {
        reasons: &["ArtifactFailed"],
        code: "artifact-failed",
        cause: "cannot use what its source fetched",
        next: "Check that its path or chart is in the source, and that the source's ignore rules keep it.",
        writes: false,
    },
    Meaning {
        reasons: &["ChartNotReady", "HelmChartNotReady", "SourceNotReady"],
        code: "chart-not-ready",
        cause: "has no chart",
        next: "Check the chart's name and version against its repository.",
        writes: false,
    },
    Meaning {
        reasons: &["BuildFailed"],
        code: "build-failed",
        cause: "cannot be built",
        next: "Correct the file or the variable that the message names.",
        writes: false,
    },
    Meaning {
        reasons: &["HealthCheckFailed"],
        code: "health-check-failed",
        cause: "has applied objects that do not become healthy",
        next: "Look at the objects that the message names. If they are only slow, raise spec.timeout.",
        writes: false,
    },
    Meaning {
        reasons: &["InstallFailed"],
        code: "install-failed",
        cause: "cannot be installed",
        next: MEND_RELEASE,
        writes: true,
    },
    Meaning {
        reasons: &["UpgradeFailed"],
        code: "upgrade-failed",
        cause: "cannot be upgraded",
        next: MEND_RELEASE,
        writes: true,
    },
    Meaning {
        reasons: &["TestFailed"],
        code: "test-failed",
        cause: "fails its chart's tests",
        next: "Read the logs of the test's Pod.",
        writes: false,
    },
    Meaning {
        reasons: &["ValuesError"],
        code: "values-failed",
        cause: "cannot gather its values",
        next: "Check what spec.valuesFrom names, or mark it optional.",
        writes: false,
    },
    Meaning {
        reasons: &["ReconciliationFailed", "PruneFailed"],
        code: "apply-failed",
        cause: "cannot be applied",
        next: "Remove the cause in the message.",
        writes: true,
    },
];

const OTHER: Meaning = Meaning {
    reasons: &[],
    code: "not-ready",
    cause: "is not ready",
    next: "Remove the cause in the message.",
    writes: true,
};

/// Where the advice for an Application would not fit.
fn remedy(refusal: Finding) -> String {
    match refusal.code {
        "namespace-missing" => "Add the Namespace to Git, or set spec.install.createNamespace in a HelmRelease.",
        "immutable-field" => "Revert the change, rename the object, or delete it so that it is created again.",
        "rbac-forbidden" => "Give that user the right, or name another in spec.serviceAccountName.",
        "field-conflict" => "Take the field out of Git, or stop the other manager from setting it.",
        "crd-missing" => "Install the operator that defines it, and name what installs it in spec.dependsOn.",
        "write-race" => "Reconcile it again.",
        "cluster-unreachable" => "Check that the cluster's API server runs, and the network on the way to it.",
        _ => return refusal.next_step,
    }
    .into()
}

pub fn explain(object: &Value) -> Finding {
    // After a rollback, Ready tells of that, and the failure behind it is in one of the others.
    let failed = ["Ready", "TestSuccess", "Released"].map(|kind| condition(object, kind));
    let failed = failed.into_iter().filter(|condition| condition["status"] == "False");
    let is_remediated = condition(object, "Remediated")["status"] == "True";
    let mut candidates = failed.take(if is_remediated { usize::MAX } else { 1 });
    let meant = candidates.find_map(|condition| {
        Some((MEANINGS.iter().find(|meaning| meaning.reasons.contains(&condition.str_at("/reason")))?, condition))
    });
    let (meaning, telling) = meant.unwrap_or((&OTHER, condition(object, "Ready")));
    let (key, message) = (ObjectKey::of(object), telling.str_at("/message"));
    let refusal = if meaning.writes { REFUSALS.explain(message) } else { None };
    let mut finding = match refusal {
        Some(refusal) => Finding::new(meaning.code, Critical, refusal.cause.clone(), remedy(refusal)),
        None => Finding::new(meaning.code, Critical, format!("{key} {}.", meaning.cause), meaning.next),
    };
    for said in [telling, condition(object, "Ready"), condition(object, "Stalled")] {
        finding.add_evidence(said.str_at("/message").into());
    }
    if is_stalled(object) {
        finding.add_symptom("It is not tried again until it changes".into());
    }
    finding
}
