//! Flux's switches on an object. They count only with the label of a Kustomization, so other objects behave as in Argo CD.

use serde_json::Value;
use swell_drift::ownership::FLUX_NAME;
use swell_manifest::Object;

use crate::options::{Switch, is_set};

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
const DISABLING: [(&str, &str); 2] = [("kustomize.toolkit.fluxcd.io/reconcile", "disabled"), (SSA, "Ignore")];

pub(crate) fn is_labelled(object: &Value) -> bool {
    object.label(FLUX_NAME).is_some()
}

pub(crate) fn is_disabled(object: &Value) -> bool {
    DISABLING.iter().any(|(key, value)| is_set(object, key, value))
}

/// Whether the manifest is not even created.
pub(crate) fn skips(manifest: &Value) -> bool {
    is_labelled(manifest) && is_disabled(manifest)
}

pub(crate) fn forces(manifest: &Value) -> bool {
    is_labelled(manifest) && is_set(manifest, FORCE, "enabled")
}

pub(crate) fn never_prunes(live: &Value) -> bool {
    is_labelled(live) && (is_set(live, PRUNE, "disabled") || is_disabled(live))
}

pub(crate) fn only_creates(manifest: &Value) -> bool {
    is_labelled(manifest) && is_set(manifest, SSA, "IfNotPresent")
}

/// Returns the switches with which someone can take the manifest's live object out of Swell's hands.
pub(crate) fn opt_outs(manifest: &Value) -> Vec<Switch> {
    if !is_labelled(manifest) {
        return Vec::new();
    }
    DISABLING.map(|(key, value)| Switch { key: key.into(), value: value.into() }).into()
}
