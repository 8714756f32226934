//! All that the page of a Flux object shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::foreign::{HELM_RELEASE, KUSTOMIZATION};
use swell_diagnosis::{
    Finding,
    flux::{self, Neighbours, Progress},
};
use swell_manifest::{Object, ObjectKey};

use super::{
    FluxSummary, Visible, summary,
    tree::{self, FluxNode},
    verbs::Verb,
};
use crate::{
    call::Call,
    error::Result,
    handlers::{polling, schemas::FluxObject},
    reply::Stream,
    requests::swell::FluxName,
};

/// This holds all that the page of a Flux object shows.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxOverview<'a> {
    #[serde(flatten)]
    summary: FluxSummary<'a>,
    #[schemars(with = "FluxObject")]
    object: &'a Value,
    progress: Progress,
    findings: Vec<Finding>,
    tree: Vec<FluxNode>,
    consumed_by: Vec<FluxSummary<'a>>,
    application: Option<String>,
    parent: Option<FluxSummary<'a>>,
    verbs: Vec<Verb>,
    /// Why the caller cannot use a verb now.
    obstacles: BTreeMap<Verb, String>,
}

pub async fn get(call: Call, request: FluxName) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    call.compute(move |call| show(&Visible { call, snapshot: &snapshot }, &request)).await
}

pub async fn watch(call: Call, request: FluxName) -> Result<Stream> {
    polling::watch(call, move |call| get(call, request.clone())).await
}

fn show(hub: &Visible, request: &FluxName) -> Result<Value> {
    let object = hub.named(request)?;
    let application = hub.application_of(object);
    let obstacle = |verb: Verb| Some((verb, verb.check(hub, object).err()?.message));
    Ok(json!(FluxOverview {
        summary: summary(object),
        object,
        progress: Progress::of(object),
        findings: flux::diagnose(object, hub, Timestamp::now()),
        tree: tree::of(hub, object, application.as_ref().map(|app| app.object()).as_ref()),
        consumed_by: tree::consumers(hub, object).into_iter().map(summary).collect(),
        application: application.map(|app| format!("{}/{}", app.namespace, app.name)),
        parent: parent(hub, object).map(summary),
        verbs: Verb::ALL.into_iter().filter(|verb| verb.applies_to(object)).collect(),
        obstacles: Verb::ALL.into_iter().filter_map(obstacle).collect(),
    }))
}

/// The object that applies this one.
fn parent<'a>(hub: &'a Visible, object: &Value) -> Option<&'a Value> {
    [HELM_RELEASE, KUSTOMIZATION].into_iter().find_map(|kind| {
        let label = |name| object.label(&format!("{}/{name}", kind.group));
        let key = ObjectKey::new(kind.group, kind.kind, label("namespace")?, label("name")?);
        if key == ObjectKey::of(object) { None } else { hub.find(&key).found() }
    })
}
