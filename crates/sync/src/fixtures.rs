//! An Application and a cluster in a few lines, for tests.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::{ResourceResult, SyncOperation, names};
use swell_manifest::{Object, ObjectKey};

use crate::*;

pub const APP: &str = "app";

pub fn scope(policy: Value) -> Scope {
    let spec =
        json!({"project": "p", "source": {"repoURL": "r"}, "destination": {"namespace": "ns"}, "syncPolicy": policy});
    let everything = json!({"destinations": [{"server": "*", "namespace": "*"}], "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
    Scope {
        app: APP.into(),
        spec: serde_json::from_value(spec).unwrap(),
        project: Arc::new(serde_json::from_value(everything).unwrap()),
        ..Scope::default()
    }
}

pub fn catalog() -> Catalog {
    let info = |namespaced| KindInfo { namespaced, ..KindInfo::default() };
    let namespaced = ["ConfigMap", "Service", "Deployment", "Job"].map(|kind| (GroupKind::new("", kind), info(true)));
    namespaced.into_iter().chain([GroupKind::namespace(), GroupKind::crd()].map(|kind| (kind, info(false)))).collect()
}

pub fn manifest(kind: &str, name: &str, wave: i64) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": {names::SYNC_WAVE: wave.to_string()}}})
}

pub fn annotated(mut manifest: Value, name: &str, value: &str) -> Value {
    manifest.set_annotation(name, value);
    manifest
}

/// What is wanted and what is live. A live object with a wanted one's key differs from it.
pub struct Fixture {
    pub scope: Scope,
    pub targets: Targets,
    pub manifests: Manifests,
    pub observation: Observation,
}

impl Fixture {
    pub fn new(scope: Scope, wanted: Vec<Value>, live: Vec<Value>) -> Self {
        let (targets, manifests) = Targets::prepare(wanted, &scope, &catalog()).unwrap();
        let (_, live) = Targets::prepare(live, &scope, &catalog()).unwrap();
        let live = live.iter().map(|mut object| {
            object["metadata"]["uid"] = object.name().to_owned().into();
            (ObjectKey::of(&object), Observed::Present(Box::new(Live::of(&object, &scope.settings.tracking))))
        });
        let observation = targets.readable_keys().map(|key| (key.clone(), Observed::Absent)).chain(live).collect();
        Self { scope, targets, manifests, observation }
    }

    pub fn comparison(&self) -> Comparison<'_> {
        Comparison::new(&self.scope, &self.targets, &self.observation, &Verdicts::default(), &Claims::default())
            .unwrap()
    }
}

pub fn request<'a>(sync: &'a SyncOperation, run: String, resumed: &'a [ResourceResult]) -> Request<'a> {
    Request { sync, automated: true, run, revision: "0123456789", argo_start: None, kept_fields: &[], resumed }
}
