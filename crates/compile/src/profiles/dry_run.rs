//! The ClusterReport of a profile that only compares.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::foreign::CLUSTER_REPORT;
use swell_manifest::Object;

use super::profile::Profile;
use crate::{
    Pass,
    json::{is_on, pick},
    pass::Result,
    progress,
};

/// `parts` has each compared Application with its feature, or with `None` if it would be withdrawn.
pub fn report(pass: &mut Pass, profile: &Profile, summary: &Value, parts: &[(Option<&str>, Arc<Value>)]) -> Result {
    let cluster = &summary["spec"];
    let prefix = if profile.0.namespace().is_empty() { "" } else { "p--" };
    let kind = cluster.str_at("/clusterType").to_lowercase();
    let name = format!("{prefix}{}--{kind}--{}", profile.name(), cluster.str_at("/clusterName"));
    let Some(live) = pass.get(CLUSTER_REPORT, summary.namespace(), &name)? else {
        let metadata = json!({
            "namespace": summary.namespace(),
            "name": name,
            "labels": summary["metadata"]["labels"],
            "ownerReferences": [{"apiVersion": summary.api_version(), "kind": summary.kind(), "name": summary.name(), "uid": summary.uid()}],
        });
        return pass.put(
            CLUSTER_REPORT,
            None,
            json!({"metadata": metadata, "spec": pick(cluster, &["clusterNamespace", "clusterName"])}),
        );
    };
    let (mut releases, mut resources, mut kustomized) = (Vec::new(), Vec::new(), Vec::new());
    for (feature, application) in parts {
        let all = application.list_at("/status/resources").iter().filter(|resource| !is_on(resource, "/hook"));
        let shared = progress::Shared::of(application);
        let mut actions = all.map(|resource| (resource, action(&shared, resource, feature.is_none())));
        let source = &application["spec"]["sources"][0];
        if let Some(release) = source["helm"]["releaseName"].as_str() {
            let marker = swell_release::marker::name(release);
            let action = match actions
                .find(|(resource, _)| resource["name"] == marker)
                .map_or("No Action", |(_, action)| action)
            {
                "Create" => "Install",
                "Update" => "Upgrade",
                other => other,
            };
            let namespace = &application["spec"]["destination"]["namespace"];
            releases.push(json!({"chartName": release, "releaseNamespace": namespace, "chartVersion": source["targetRevision"], "action": action}));
            continue;
        }
        let entry = |(resource, action): (&Value, &str)| {
            let mut key = pick(resource, &["kind", "version", "namespace", "name"]);
            key["group"] = resource.str_at("/group").into();
            json!({"resource": key, "action": action})
        };
        if *feature == Some("Kustomize") { &mut kustomized } else { &mut resources }.extend(actions.map(entry));
    }
    let status =
        json!({"releaseReports": releases, "resourceReports": resources, "kustomizeResourceReports": kustomized});
    pass.report(CLUSTER_REPORT, &live, &status)
}

fn action(shared: &progress::Shared, resource: &Value, is_withdrawn: bool) -> &'static str {
    let is_missing = resource["health"]["status"] == "Missing";
    match resource.str_at("/status") {
        _ if shared.contains(resource) => {
            if is_withdrawn {
                "No Action"
            } else {
                "Conflict"
            }
        }
        _ if is_withdrawn && is_missing => "No Action",
        _ if is_withdrawn || is_on(resource, "/requiresPruning") => "Delete",
        "Synced" => "No Action",
        _ if is_missing => "Create",
        _ => "Update",
    }
}
