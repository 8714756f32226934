//! Has Swell run the objects of `examples/demo/flux.yaml`, and breaks some of them.

use anyhow::Result;
use serde_json::{Value, json};
use swell_api::foreign::{GIT_REPOSITORY, HELM_RELEASE, KUSTOMIZATION, Kind};
use swell_manifest::Object;
use swell_testbed::{Api, Repository, wait_for};

const OBJECTS: (&str, &str) = sample!("flux.yaml");
const ADD_ON: (&str, &str) = sample!("add-on/settings.yaml");
const NAMESPACE: &str = "flux-system";

pub fn create(api: &Api, hub: &str, repository: &Repository) -> Result<()> {
    repository.commit([ADD_ON])?;
    repository.git(&["branch", "policies", "main"])?;
    // The demo has no clusters for its profiles, and writes their status itself.
    let settings = json!({ "swell.flux.enabled": "true", "swell.profiles.enabled": "false" });
    api.create(
        hub,
        &json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "argocd-cm" }, "data": settings }),
    )?;
    api.create("", &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } }))?;
    let text = OBJECTS.1.replace("REPOSITORY", &format!("{:?}", repository.url()));
    let objects = swell_manifest::yaml::read_one(text.as_bytes())?;
    for kind in [GIT_REPOSITORY, KUSTOMIZATION, HELM_RELEASE] {
        for (name, patch) in objects[kind.kind]["objects"].as_object().into_iter().flatten() {
            let mut object =
                json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": { "name": name } });
            [&objects[kind.kind]["defaults"], patch].into_iter().for_each(|part| json_patch::merge(&mut object, part));
            if kind == KUSTOMIZATION {
                object["spec"]["namePrefix"] = format!("{name}-").into();
            }
            api.create(NAMESPACE, &object)?;
        }
    }
    Ok(())
}

pub fn disturb(api: &Api, repository: &Repository) -> Result<()> {
    until_ready(api, KUSTOMIZATION, "retired", "True")?;
    api.delete(KUSTOMIZATION.kind, NAMESPACE, "retired")?;

    until_ready(api, KUSTOMIZATION, "admission", "True")?;
    repository.git(&["branch", "--delete", "--force", "policies"])?;
    let request = json!({ "metadata": { "annotations": { "reconcile.fluxcd.io/requestedAt": "once" } } });
    api.patch(GIT_REPOSITORY.kind, NAMESPACE, "policies", &request)?;
    until_ready(api, GIT_REPOSITORY, "policies", "False")?;
    until_ready(api, KUSTOMIZATION, "certificates", "ReconciliationFailed")?;
    ["gateways", "routes"].into_iter().try_for_each(|name| until_ready(api, KUSTOMIZATION, name, "DependencyNotReady"))
}

/// `word` is the status or the reason of its Ready condition.
fn until_ready(api: &Api, kind: Kind, name: &str, word: &str) -> Result<()> {
    let is_so = |condition: &Value| {
        condition["type"] == "Ready" && (condition["status"] == word || condition["reason"] == word)
    };
    let has_it = |object: &Value| object.list_at("/status/conditions").iter().any(is_so);
    wait_for(&format!("the {} {name}", kind.kind), || Ok(api.get(kind.kind, NAMESPACE, name)?.filter(has_it))).map(drop)
}
