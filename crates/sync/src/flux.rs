//! Flux's switches on an object. They count only with the label of a Kustomization, so other objects behave as in Argo CD.

use serde_json::Value;
use swell_drift::ownership::FLUX_NAME;
use swell_manifest::Object;

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";

pub(crate) fn is_labelled(object: &Value) -> bool {
    object.label(FLUX_NAME).is_some()
}

/// Flux reads each as a label or an annotation, in any case.
fn says(object: &Value, key: &str, word: &str) -> bool {
    [object.label(key), object.annotation(key)].into_iter().flatten().any(|value| value.eq_ignore_ascii_case(word))
}

pub(crate) fn is_disabled(object: &Value) -> bool {
    says(object, RECONCILE, "disabled") || says(object, SSA, "Ignore")
}

/// The manifest is not even created.
pub(crate) fn skips(manifest: &Value) -> bool {
    is_labelled(manifest) && is_disabled(manifest)
}

pub(crate) fn forces(manifest: &Value) -> bool {
    is_labelled(manifest) && says(manifest, FORCE, "enabled")
}

pub(crate) fn never_prunes(live: &Value) -> bool {
    is_labelled(live) && (says(live, PRUNE, "disabled") || is_disabled(live))
}

pub fn only_creates(manifest: &Value) -> bool {
    is_labelled(manifest) && says(manifest, SSA, "IfNotPresent")
}

/// The object is not written, and is in sync as it is.
pub fn leaves(manifest: &Value, live: &Value) -> bool {
    only_creates(manifest) || (is_labelled(manifest) && is_disabled(live))
}
