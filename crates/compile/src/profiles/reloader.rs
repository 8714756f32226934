//! Restarts a profile's workloads when a ConfigMap or Secret that they use changes on the cluster.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{Objects, Pass, Write, pass::Result, progress};

/// On a summary: for each workload, a digest of each thing that it uses.
pub const MOUNTED: &str = "swell.cd/mounted";

/// Returns the next value of [`MOUNTED`]. It is stored after the restarts, so a crash repeats one and misses none.
pub fn reconcile(pass: &mut Pass, summary: &Value, applications: &[Arc<Value>]) -> Result<Value> {
    let before: Value = serde_json::from_str(summary.annotation(MOUNTED).unwrap_or("{}")).unwrap_or_default();
    let (mut mounted, mut restarts) = (json!({}), Vec::new());
    for application in applications {
        let find = |api_version, kind: &str, namespace: &str, name: &str| {
            pass.find(
                Objects::typed(api_version, kind)
                    .on(application.str_at("/spec/destination/server"))
                    .named(namespace, name),
            )
        };
        let is_workload =
            |one: &&Value| one["group"] == "apps" && matches!(one.kind(), "Deployment" | "StatefulSet" | "DaemonSet");
        for resource in progress::resources(application).filter(is_workload) {
            let namespace = resource.str_at("/namespace");
            let Some(workload) = find("apps/v1", resource.kind(), namespace, resource.str_at("/name"))? else {
                continue;
            };
            let key = ObjectKey::of(&workload);
            let (id, mut has_changed) = (key.to_string(), false);
            for (kind, name) in used_by(&workload["spec"]["template"]["spec"]) {
                let entry = format!("{kind}/{name}");
                let old = &before[&id][&entry];
                let digest = find("v1", kind, namespace, name)?.map(|holder| {
                    let content = json!([summary.uid(), holder["data"], holder["binaryData"]]);
                    format!("{:016x}", Digest::of_json(&content).short())
                });
                has_changed |= digest.as_ref().is_some_and(|digest| old.is_string() && old != digest);
                mounted[&id][entry] = digest.map_or(old.clone(), Value::from);
            }
            restarts.extend(has_changed.then(|| Write::Restart(application.clone(), key)));
        }
    }
    restarts.into_iter().try_for_each(|restart| pass.write(restart))?;
    Ok(mounted)
}

fn used_by(pod: &Value) -> BTreeSet<(&'static str, &str)> {
    let containers = || ["/containers", "/initContainers"].into_iter().flat_map(|field| pod.list_at(field));
    let volumes = || pod.list_at("/volumes").iter();
    let users = (volumes().chain(volumes().flat_map(|volume| volume.list_at("/projected/sources"))))
        .chain(containers().flat_map(|container| container.list_at("/envFrom")))
        .chain(containers().flat_map(|container| container.list_at("/env")));
    const NAMES: [(&str, &str); 7] = [
        ("ConfigMap", "/configMap/name"),
        ("ConfigMap", "/configMapRef/name"),
        ("ConfigMap", "/valueFrom/configMapKeyRef/name"),
        ("Secret", "/secret/secretName"),
        ("Secret", "/secret/name"),
        ("Secret", "/secretRef/name"),
        ("Secret", "/valueFrom/secretKeyRef/name"),
    ];
    users
        .flat_map(|user| NAMES.map(|(kind, pointer)| (kind, user.str_at(pointer))))
        .filter(|(_, name)| !name.is_empty())
        .collect()
}
