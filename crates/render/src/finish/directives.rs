//! Makes the engine read an object's annotations as Flux and Helm read them.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

/// Argo CD's hooks, waves and options mean nothing to Flux or Helm. Options that spare an object from deletion stay.
pub fn drop_argos(object: &mut Value) {
    let spares = |option: &&str| matches!(*option, "Prune=false" | "Delete=false");
    let kept = words(object, names::SYNC_OPTIONS).filter(spares).collect::<Vec<_>>().join(",");
    for annotation in [names::HOOK, names::HOOK_DELETE_POLICY, names::SYNC_WAVE, names::SYNC_OPTIONS] {
        object.remove_annotation(annotation);
    }
    if !kept.is_empty() {
        object.set_annotation(names::SYNC_OPTIONS, kept);
    }
    if object.annotation(names::HELM_HOOK).is_none() {
        object.remove_annotation(names::HELM_HOOK_WEIGHT);
    }
}

/// Outside a release, a Helm hook is an ordinary object.
pub fn drop_helms(object: &mut Value) {
    for annotation in [names::HELM_HOOK, names::HELM_HOOK_WEIGHT, names::HELM_HOOK_DELETE_POLICY] {
        object.remove_annotation(annotation);
    }
}

/// Whether the label or the annotation `kustomize.toolkit.fluxcd.io/<key>` has this value.
pub fn flux_says(object: &Value, key: &str, value: &str) -> bool {
    let key = format!("kustomize.toolkit.fluxcd.io/{key}");
    [object.label(&key), object.annotation(&key)].into_iter().flatten().any(|found| found.eq_ignore_ascii_case(value))
}

pub fn translate_fluxs(object: &mut Value, force_all: bool) {
    if flux_says(object, "reconcile", "disabled") || flux_says(object, "ssa", "Ignore") {
        object.set_annotation(names::HOOK, "Skip");
    }
    if flux_says(object, "prune", "disabled") {
        put_first(object, names::SYNC_OPTIONS, &["Prune=false", "Delete=false"]);
        // Or the Application would be out of sync for good once the object has left Git.
        put_first(object, names::COMPARE_OPTIONS, &["IgnoreExtraneous"]);
    }
    if force_all || flux_says(object, "force", "enabled") {
        put_first(object, names::SYNC_OPTIONS, &["Force=true"]);
    }
}

/// Of two options with one name the first counts.
fn put_first(object: &mut Value, annotation: &str, options: &[&str]) {
    let others = words(object, annotation).filter(|word| !options.contains(word));
    let all = options.iter().copied().chain(others).collect::<Vec<_>>().join(",");
    object.set_annotation(annotation, all);
}

fn words<'a>(object: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|word| !word.is_empty())
}
