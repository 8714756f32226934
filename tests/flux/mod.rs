//! Flux's objects, run by Swell.

mod kustomizations;
mod releases;
mod sources;

use crate::world::*;

pub fn flux_object(kind: &str, name: &str, spec: Value) -> Value {
    let kind = swell_api::foreign::FLUX.into_iter().find(|known| known.kind == kind).unwrap();
    object(&kind.api_version(), kind.kind, name, json!({ "spec": json!({ "interval": "1h" }).with(spec) }))
}

/// The GitRepository `git`, of the case's repository.
pub fn git_source(case: &Case, interval: &str) -> Value {
    flux_object(
        "GitRepository",
        "git",
        json!({ "url": case.repo.url(), "ref": { "branch": "main" }, "interval": interval }),
    )
}

/// Builds the folder of its name into the case's namespace.
fn kustomization(case: &Case, name: &str, spec: Value) -> Value {
    let source = json!({ "kind": "GitRepository", "name": "git" });
    let usual =
        json!({ "sourceRef": source, "path": format!("./{name}"), "prune": true, "targetNamespace": case.name });
    flux_object("Kustomization", name, usual.with(spec))
}

/// The release `web` of the chart `shop`, from the HelmRepository `charts`.
pub fn helm_release(spec: Value) -> Value {
    let chart =
        json!({ "chart": "shop", "version": "1.x", "sourceRef": { "kind": "HelmRepository", "name": "charts" } });
    flux_object("HelmRelease", "web", json!({ "chart": { "spec": chart } }).with(spec))
}
