//! Plays the controllers of Flux and Sveltos for the objects of `examples/demo/watched.yaml`.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use swell_api::foreign::{self, Kind};
use swell_manifest::Object;
use swell_testbed::Api;

const WATCHED: (&str, &str) = sample!("watched.yaml");
const FLUX: &str = "flux-system";
const CLUSTERS: &str = "clusters";

/// The threads end with the cluster.
pub fn stage(api: &Api) -> Result<()> {
    let flux: Vec<_> = foreign::FLUX.into_iter().chain([foreign::EXTERNAL_ARTIFACT, foreign::ALERT]).collect();
    for kind in flux.iter().chain(&[foreign::CLUSTER_PROFILE, foreign::CLUSTER_SUMMARY]) {
        api.create("", &kind.crd())?;
    }
    for name in [FLUX, CLUSTERS] {
        api.create("", &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }))?;
    }
    let watched = swell_manifest::yaml::read_one(WATCHED.1.as_bytes())?;
    for entry in watched.list_at("/flux") {
        let kind = flux.iter().find(|kind| kind.kind == entry.kind());
        create_flux(api, *kind.with_context(|| format!("{}: no kind {}", WATCHED.0, entry.kind()))?, entry)?;
    }
    api.delete(foreign::KUSTOMIZATION.kind, FLUX, "retired")?;
    for kind in foreign::FLUX {
        let api = api.clone();
        std::thread::spawn(move || answer_requests(&api, kind));
    }
    for (name, entry) in watched["profiles"].as_object().into_iter().flatten() {
        let clusters = entry["clusters"].as_array().map_or(watched.list_at("/clusters"), Vec::as_slice);
        create_profile(api, name, entry, clusters)?;
    }
    Ok(())
}

fn manifest(kind: Kind, name: &str, entry: &Value) -> Value {
    let mut manifest =
        json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": { "name": name }, "spec": {} });
    for part in ["metadata", "spec"].into_iter().filter(|part| entry[part].is_object()) {
        json_patch::merge(&mut manifest[part], &entry[part]);
    }
    manifest
}

fn create_flux(api: &Api, kind: Kind, entry: &Value) -> Result<()> {
    let name = entry.str_at("/name");
    let created = api.create(FLUX, &manifest(kind, name, entry))?;
    if let [status, reason, message] = entry.list_at("/ready") {
        let now = &created["metadata"]["creationTimestamp"];
        let mut written = entry["status"].clone();
        written["observedGeneration"] = 1.into();
        written["conditions"] = json!([{ "type": "Ready", "status": status, "reason": reason, "message": message, "lastTransitionTime": now }]);
        api.patch_status(kind.kind, FLUX, name, &written)?;
    }
    Ok(())
}

/// Each reconciliation ends as the one before did.
fn answer_requests(api: &Api, kind: Kind) -> Result<()> {
    loop {
        for event in api.watch(kind.kind, FLUX)? {
            let object = &event["object"];
            let answer = json!({
                "observedGeneration": object["metadata"]["generation"],
                "lastHandledReconcileAt": object.annotation("reconcile.fluxcd.io/requestedAt"),
            });
            let is_due = answer.as_object().into_iter().flatten().any(|(key, value)| object["status"][key] != *value);
            if is_due && event["type"] != "DELETED" && object["spec"]["suspend"] != true {
                api.patch_status(kind.kind, FLUX, object.name(), &answer)?;
            }
        }
    }
}

fn create_profile(api: &Api, name: &str, entry: &Value, clusters: &[Value]) -> Result<()> {
    api.create("", &manifest(foreign::CLUSTER_PROFILE, name, entry))?;
    for cluster in clusters.iter().filter_map(Value::as_str) {
        let summary = json!({
            "metadata": { "labels": { "projectsveltos.io/cluster-profile-name": name } },
            "spec": { "clusterNamespace": CLUSTERS, "clusterName": cluster, "clusterType": "Capi" },
        });
        let own_name = format!("{name}-capi-{cluster}");
        api.create(CLUSTERS, &manifest(foreign::CLUSTER_SUMMARY, &own_name, &summary))?;
        let mut status = json!({ "featureSummaries": [{ "featureID": "Helm", "status": "Provisioned" }] });
        entry["exceptions"].get(cluster).into_iter().for_each(|exception| json_patch::merge(&mut status, exception));
        api.patch_status(foreign::CLUSTER_SUMMARY.kind, CLUSTERS, &own_name, &status)?;
    }
    Ok(())
}
