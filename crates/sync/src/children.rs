//! The Applications and sets among an Application's manifests.

use serde_json::Value;
use swell_api::Destination;
use swell_manifest::Object;

/// Where a child would deploy, which tells whose objects may move to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    /// Its index among the targets.
    pub target: usize,
    pub is_set: bool,
    pub project: String,
    pub destination: Destination,
}

impl Child {
    pub(crate) fn of(target: usize, manifest: &Value) -> Option<Self> {
        if !swell_policy::is_child(manifest.group(), manifest.kind()) {
            return None;
        }
        let is_set = manifest.kind() == "ApplicationSet";
        let destination = serde::Deserialize::deserialize(&manifest["spec"]["destination"]).unwrap_or_default();
        Some(Self { target, is_set, project: manifest.str_at("/spec/project").to_owned(), destination })
    }
}
