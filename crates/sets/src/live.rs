//! What a set needs to know of a live Application.

use serde::Deserialize;
use serde_json::Value;
use swell_api::{
    ApplicationSpec, Operation, OperationPhase, SyncCode, SyncStatus, handover, names,
    set::{Generated, GeneratedMetadata},
};
use swell_manifest::Object;

use crate::{Set, params::strings};

/// Among an operation's `info`: the spec and revisions that it was to roll out.
pub const ROLLOUT_INFO: &str = "swell.cd/rollout";

/// This view of an Application leaves out the resourceVersion, so that two are equal if no set could tell them apart.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveApplication {
    pub uid: String,
    pub(crate) content: Generated,
    pub(crate) owners: Vec<Value>,
    /// Its reference to its set was written by somebody else, as from a backup.
    pub(crate) has_copied_owner: bool,
    pub(crate) is_deleting: bool,
    pub(crate) sync: SyncCode,
    pub(crate) health: String,
    /// The status describes the spec as it is now.
    pub(crate) is_compared: bool,
    pub(crate) revisions: Vec<String>,
    pub(crate) is_requested: bool,
    /// The last operation's phase, and the rollout that asked for it, if one did.
    pub(crate) last_operation: Option<(OperationPhase, String)>,
}

impl LiveApplication {
    pub fn of(object: &Value) -> Self {
        let finalizers = object.list_at("/metadata/finalizers").iter().filter_map(Value::as_str);
        let metadata = GeneratedMetadata {
            name: object.name().to_owned(),
            namespace: object.namespace().to_owned(),
            labels: strings(&object["metadata"]["labels"]),
            annotations: strings(&object["metadata"]["annotations"]),
            finalizers: finalizers.map(String::from).collect(),
        };
        let spec: ApplicationSpec = swell_api::read("spec", &object["spec"]).map(|(spec, _)| spec).unwrap_or_default();
        let sync = SyncStatus::deserialize(&object["status"]["sync"]).unwrap_or_default();
        let compared = &sync.compared_to;
        let compared_sources = if compared.sources.is_empty() { compared.source.as_slice() } else { &compared.sources };
        let normalized = |sources: &[swell_api::source::ApplicationSource]| -> Vec<_> {
            sources.iter().map(|source| source.clone().normalized()).collect()
        };
        let state = &object["status"]["operationState"];
        let last_operation = OperationPhase::deserialize(&state["phase"]).ok().map(|phase| {
            let info = Operation::deserialize(&state["operation"]).unwrap_or_default().info;
            (phase, info.into_iter().find(|info| info.name == ROLLOUT_INFO).unwrap_or_default().value)
        });
        Self {
            uid: object.uid().to_owned(),
            owners: object.list_at("/metadata/ownerReferences").to_vec(),
            has_copied_owner: handover::copied_owner(object).is_some_and(|owner| owner["kind"] == "ApplicationSet"),
            is_deleting: object.is_deleting(),
            sync: sync.status,
            health: object.str_at("/status/health/status").to_owned(),
            is_compared: normalized(compared_sources) == normalized(spec.all_sources())
                && compared.destination == spec.destination,
            revisions: if spec.is_multi_source() { sync.revisions } else { vec![sync.revision] },
            is_requested: !object["operation"].is_null(),
            last_operation,
            content: Generated { metadata, spec },
        }
    }

    pub fn name(&self) -> &str {
        &self.content.metadata.name
    }

    /// Who has suspended it.
    pub(crate) fn suspended_by(&self) -> Option<&String> {
        self.content.metadata.annotations.get(names::SUSPENDED)
    }

    pub(crate) fn controller(&self) -> Option<&Value> {
        self.owners.iter().find(|owner| owner["controller"] == true)
    }

    /// The name of the set that owns it.
    pub fn set_name(&self) -> Option<&str> {
        let is_set =
            |owner: &&Value| owner["kind"] == "ApplicationSet" && owner.api_version().starts_with("argoproj.io/");
        self.controller().filter(is_set)?["name"].as_str()
    }

    pub(crate) fn belongs_to(&self, set: &Set) -> bool {
        self.set_name() == Some(&set.name)
    }

    pub(crate) fn other_owners(&self, set: &Set) -> Vec<Value> {
        self.owners
            .iter()
            .filter(|owner| owner["kind"] != "ApplicationSet" || owner["name"] != *set.name)
            .cloned()
            .collect()
    }
}
