//! Server-side apply refuses some manifests that Argo CD's client-side apply accepts. Each such
//! refusal has a way around it.

use serde_json::{Value, json};
use swell_drift::ownership::{Fold, has_other_versions};
use swell_manifest::Object;

use crate::{Task, gate, refusal};

/// A `Remedy` says how to repeat a write that the API server has refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// Send a merge patch, or a plain create, instead.
    ClientSide,
    /// Send this merge patch first: nobody owns the defaulted `rollingUpdate`, so an apply leaves it.
    ClearStrategy(Value),
    /// The manifest clashes with what someone added by hand; take those fields over, to remove them.
    FoldManualEdits,
    Recreate,
    /// The server takes a moment to use a CRD's new schema.
    AwaitSchema,
    /// Record every manager's fields under the manifest's API version. The server reads the object in each recorded
    /// version, and an older one may not know all of its fields.
    AlignVersions,
}

impl Remedy {
    pub fn for_refusal(message: &str, task: &Task, live: Option<&Value>) -> Option<Self> {
        if refusal::is_repeated_key(message) {
            return Some(Self::ClientSide);
        }
        if refusal::is_unknown_field(message) {
            let is_about_manifest = refusal::breaks_schema(message);
            if !is_about_manifest && live.is_some_and(|live| has_other_versions(live, task.manifest.api_version())) {
                return Some(Self::AlignVersions);
            }
            return if task.validate { task.crd_included.then_some(Self::AwaitSchema) } else { Some(Self::ClientSide) };
        }
        // Without validation it is for the kind's own decoder to say what it can read.
        if refusal::breaks_schema(message) && !task.validate {
            return Some(Self::ClientSide);
        }
        // As under Argo CD, a new object needs only the right to create it.
        if live.is_none() && message.contains("cannot patch resource") {
            return Some(Self::ClientSide);
        }
        let live = live?;
        if !message.contains("is invalid") && !refusal::is_immutable(message) {
            return None;
        }
        for field in ["strategy", "updateStrategy"] {
            let strategy = &task.manifest["spec"][field];
            if message.contains(&format!("spec.{field}.rollingUpdate"))
                && strategy["type"].is_string()
                && strategy["rollingUpdate"].is_null()
            {
                return Some(Self::ClearStrategy(
                    json!({"spec": {field: {"type": strategy["type"], "rollingUpdate": null}}}),
                ));
            }
        }
        if refusal::is_immutable(message) {
            let is_binding = task.key.group == "rbac.authorization.k8s.io" && message.contains("roleRef");
            return (is_binding || may_recreate(task)).then_some(Self::Recreate);
        }
        let manual = Fold { manual_edits: true, ..Fold::default() };
        manual.is_needed(live).then_some(Self::FoldManualEdits)
    }
}

pub fn may_recreate(task: &Task) -> bool {
    task.force && gate::may_be_recreated(&task.key)
}
