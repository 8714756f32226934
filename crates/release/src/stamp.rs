//! Makes a chart's manifests a release.

use serde_json::{Value, json};
use swell_api::{inputs::Release, names};
use swell_manifest::{Object, ObjectKey, yaml};

use crate::{Chart, InvalidRelease, marker};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The hooks that the engine runs. Those for tests and rollbacks are only recorded, for Helm to run.
const RUN: [&str; 6] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete"];

/// The manifests with Helm's marks of ownership, and last among them the release's marker.
pub fn as_release(
    manifests: Vec<Value>,
    chart: Chart,
    name: &str,
    namespace: &str,
    release: &Release,
) -> Result<Vec<Value>, InvalidRelease> {
    marker::check_release_name(name)?;
    if namespace.is_empty() {
        return Err(InvalidRelease::NoNamespace(name.into()));
    }
    let (mut applied, mut text, mut hooks) = (Vec::new(), String::new(), Vec::new());
    for mut manifest in manifests {
        if chart.crds.contains(&ObjectKey::of(&manifest)) {
            keep_for_good(&mut manifest);
        } else if manifest.annotation(names::HELM_HOOK).is_some_and(|events| events != "crd-install") {
            hooks.push(hook(&manifest));
            if release.disable_hooks || !words(&manifest, names::HELM_HOOK).any(|event| RUN.contains(&event)) {
                continue;
            }
        } else {
            text += &format!("---\n{}", yaml::write(&manifest));
            manifest.set_label("app.kubernetes.io/managed-by", "Helm");
            manifest.set_annotation(RELEASE_NAME, name);
            manifest.set_annotation(RELEASE_NAMESPACE, namespace);
            // Helm keeps these through an upgrade too, where Argo CD would prune them.
            if manifest.annotation(names::HELM_RESOURCE_POLICY) == Some("keep") {
                keep_for_good(&mut manifest);
            }
        }
        applied.push(manifest);
    }
    let body = json!({
        "name": name,
        "namespace": namespace,
        "chart": chart.recorded(),
        "config": release.values.as_object(),
        "manifest": text,
        "hooks": hooks,
        // Helm upgrades a release by the method on record, and only this one takes fields from another manager.
        "apply_method": "csa",
    });
    let storage = if release.storage_namespace.is_empty() { namespace } else { &release.storage_namespace };
    applied.push(marker::write(&body, storage, release)?);
    Ok(applied)
}

pub(crate) fn words<'a>(manifest: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> {
    manifest.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|word| !word.is_empty())
}

/// Exempts a manifest from pruning and deletion. These options go first, since the first of two with one name counts.
fn keep_for_good(manifest: &mut Value) {
    for (annotation, ours) in
        [(names::SYNC_OPTIONS, "Prune=false,Delete=false"), (names::COMPARE_OPTIONS, "IgnoreExtraneous")]
    {
        let all: Vec<_> = [ours].into_iter().chain(words(manifest, annotation)).collect();
        manifest.set_annotation(annotation, all.join(","));
    }
}

fn hook(manifest: &Value) -> Value {
    let events = words(manifest, names::HELM_HOOK).map(|event| if event == "test-success" { "test" } else { event });
    let weight = manifest.annotation(names::HELM_HOOK_WEIGHT).and_then(|weight| weight.parse::<i32>().ok());
    json!({
        "name": manifest.name(),
        "kind": manifest.kind(),
        "path": format!("{}/{}", manifest.kind(), manifest.name()),
        "manifest": yaml::write(manifest),
        "events": events.collect::<Vec<_>>(),
        "weight": weight.unwrap_or(0),
        "delete_policies": words(manifest, names::HELM_HOOK_DELETE_POLICY).collect::<Vec<_>>(),
    })
}
