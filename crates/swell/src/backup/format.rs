//! What a backup file holds, and how the three forms of one are read. No I/O.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use swell_api::{
    foreign::{CLUSTER_SUMMARY, FLUX, HELM_RELEASE, KUSTOMIZATION},
    handover::{self, FIRST_UID, RESTORE_MARKER},
    names,
};
use swell_manifest::{Object, ObjectKey, expand_lists, yaml};

use super::{foreign_kind, name_of, resource_of};

const FIRST_LINE: &str = "# A backup of a Swell hub, for `swell restore`. It holds credentials.";
/// A file that was cut short could hold half an Application, which would prune the other half's objects.
const LAST_LINE: &str = "# The backup is complete.";
/// On an Application in a backup: the name of its set. It takes the place of the owner reference, whose uid is of no
/// use on another hub.
pub const SET: &str = "backup.swell.cd/set";

/// The object without what holds only in the cluster, or at the time, that it was read. `None` if it is not to be restored.
pub fn portable(mut object: Value) -> Option<Value> {
    let is_clusters_own = object["type"] == "kubernetes.io/service-account-token"
        || (object.kind() == "ConfigMap" && ["kube-root-ca.crt", RESTORE_MARKER].contains(&object.name()));
    // The garbage collector deletes an Application with a copied owner although nobody asked for that.
    let is_leaving =
        object.is_deleting() && (object.kind() != "Application" || handover::copied_owner(&object).is_none());
    if is_clusters_own || is_leaving {
        return None;
    }
    let mut owners = object.list_at("/metadata/ownerReferences").iter();
    let set = owners.find(|owner| owner["kind"] == "ApplicationSet").map(|owner| owner.str_at("/name").to_owned());
    if let Some(set) = set {
        object.set_annotation(SET, set);
    }
    let kind = foreign_kind(&object);
    // A release is not upgraded, and a OneTime profile not deployed again, while this stays the same.
    if matches!(kind, Some(HELM_RELEASE | CLUSTER_SUMMARY)) && !object.uid().is_empty() {
        object.set_annotation(FIRST_UID, handover::lasting_uid(&object).to_owned());
    }
    if object.kind() == "Application" {
        forget_the_moment(&mut object);
    }
    let fields = object.as_object_mut()?;
    // A source's artifact is an old commit, which its consumers would deploy.
    if kind.is_some_and(|kind| FLUX.contains(&kind) && ![KUSTOMIZATION, HELM_RELEASE].contains(&kind)) {
        fields.remove("status");
    }
    let metadata = fields.get_mut("metadata")?.as_object_mut()?;
    metadata.retain(|field, _| ["name", "namespace", "labels", "annotations", "finalizers"].contains(&field.as_str()));
    Some(object)
}

/// A sync that was asked for or under way, and a compiled Application's pinned sources, may be of an old commit by now.
fn forget_the_moment(application: &mut Value) {
    if application.label(names::COMPILED).is_some() {
        let origin = application.annotation(names::COMPILED_FROM).unwrap_or("its owner");
        application
            .set_annotation(handover::PAUSED, format!("it was restored, and waits for {origin} to be reconciled"));
    }
    if matches!(application.str_at("/status/operationState/phase"), "Running" | "Terminating")
        && let Some(status) = application["status"].as_object_mut()
    {
        status.remove("operationState");
    }
    if let Some(fields) = application.as_object_mut() {
        fields.remove("operation");
    }
}

pub fn write(objects: &[Value]) -> String {
    let documents: Vec<_> = objects.iter().map(yaml::write).collect();
    format!("{FIRST_LINE}\n{}{LAST_LINE}\n", documents.join("---\n"))
}

/// The [`portable`] objects of a file, with those of its hub's namespace moved to `namespace`.
pub fn read(text: &str, namespace: &str) -> Result<Vec<Value>> {
    ensure!(
        !text.starts_with(FIRST_LINE) || text.trim_end().ends_with(LAST_LINE),
        "it was cut short: use a backup that ends with the line {LAST_LINE:?}"
    );
    let (mut objects, mut lines_before) = (Vec::new(), 0);
    // One at a time, since a large hub's backup is above the limits for one input.
    for part in text.split_inclusive("\n---\n") {
        let documents = yaml::read_documents(part.as_bytes())
            .map_err(|error| yaml::Error { line: lines_before + error.line, ..error })?;
        for document in documents {
            let line = lines_before + document.line;
            for object in expand_lists(document.value) {
                check(&object).with_context(|| format!("line {line}"))?;
                objects.extend(portable(object));
            }
        }
        lines_before += part.lines().count();
    }
    ensure!(!objects.is_empty(), "it holds no objects");

    // Only a hub's namespace has projects and settings. Argo CD's export leaves that namespace out.
    let is_hubs = |object: &&Value| object.kind() == "AppProject" || object.name() == "argocd-cm";
    let hubs: BTreeSet<_> = objects.iter().filter(is_hubs).map(|object| object.namespace().to_owned()).collect();
    ensure!(
        hubs.len() <= 1,
        "it holds the projects or settings of several namespaces, {hubs:?}: restore one hub at a time"
    );
    let mut seen = BTreeSet::new();
    for object in &mut objects {
        let is_namespaced = foreign_kind(object).is_none_or(|kind| kind.is_namespaced());
        if is_namespaced && (object.namespace().is_empty() || hubs.contains(object.namespace())) {
            object["metadata"]["namespace"] = json!(namespace);
        }
        ensure!(seen.insert(ObjectKey::of(object)), "it holds {} twice: remove one", name_of(object));
    }
    Ok(objects)
}

fn check(object: &Value) -> Result<()> {
    if [object.api_version(), object.kind(), object.name()].contains(&"") {
        bail!("an object needs apiVersion, kind and metadata.name: the file may have been cut short");
    }
    let (api_version, name) = (object.api_version(), name_of(object));
    ensure!(
        resource_of(object).is_some(),
        "{name} of {api_version} is no part of a hub: remove it, and apply it yourself"
    );
    ensure!(object.group() != "argoproj.io" || object["spec"].is_object(), "{name} has no spec");
    Ok(())
}
