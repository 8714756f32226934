//! Plays Sveltos for the profiles of `examples/demo/profiles.yaml`.

use anyhow::Result;
use serde_json::{Value, json};
use swell_api::foreign::{CLUSTER_PROFILE, CLUSTER_SUMMARY, Kind};
use swell_manifest::Object;
use swell_testbed::Api;

const PROFILES: (&str, &str) = sample!("profiles.yaml");
const NAMESPACE: &str = "clusters";

pub fn stage(api: &Api) -> Result<()> {
    let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } });
    for object in [CLUSTER_PROFILE.crd(), CLUSTER_SUMMARY.crd(), namespace] {
        api.apply("swell-demo", "", &object)?;
    }
    let all = swell_manifest::yaml::read_one(PROFILES.1.as_bytes())?;
    for (name, entry) in all["profiles"].as_object().into_iter().flatten() {
        api.create("", &manifest(CLUSTER_PROFILE, name, entry["spec"].clone()))?;
        let clusters = entry["clusters"].as_array().map_or(all.list_at("/clusters"), Vec::as_slice);
        for cluster in clusters.iter().filter_map(Value::as_str) {
            let spec = json!({ "clusterNamespace": NAMESPACE, "clusterName": cluster, "clusterType": "Capi" });
            let mut summary = manifest(CLUSTER_SUMMARY, &format!("{name}-capi-{cluster}"), spec);
            summary.set_label("projectsveltos.io/cluster-profile-name", name);
            api.create(NAMESPACE, &summary)?;
            let mut status = json!({ "featureSummaries": [{ "featureID": "Helm", "status": "Provisioned" }] });
            if let Some(exception) = entry["exceptions"].get(cluster) {
                json_patch::merge(&mut status, exception);
            }
            api.patch_status(CLUSTER_SUMMARY.kind, NAMESPACE, summary.name(), &status)?;
        }
    }
    Ok(())
}

fn manifest(kind: Kind, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": { "name": name }, "spec": spec })
}
