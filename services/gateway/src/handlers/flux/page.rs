//! All that the page of a Flux object shows.

use jiff::Timestamp;
use serde_json::Value;
use swell_api::foreign::{HELM_RELEASE, KUSTOMIZATION};
use swell_diagnosis::flux::{self, Neighbours, Progress};
use swell_manifest::{Object, ObjectKey};

use super::{Visible, summary, tree, verbs::Verb};
use crate::{
    call::{Call, Stream},
    error::Result,
    handlers::polling,
};

pub async fn get(call: Call) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    tokio::task::spawn_blocking(move || show(&Visible { call: &call, snapshot: &snapshot })).await?
}

pub async fn watch(call: Call) -> Result<Stream> {
    polling::watch(call, get).await
}

fn show(hub: &Visible) -> Result<Value> {
    let object = hub.named()?;
    let application = hub.application_of(object);
    let obstacles = Verb::ALL.map(|verb| (verb.name(), verb.check(hub, object).err().map(|error| error.message)));
    let mut page = summary(object);
    page["object"] = object.clone();
    page["progress"] = serde_json::json!(Progress::of(object));
    page["findings"] = serde_json::json!(flux::diagnose(object, hub, Timestamp::now()));
    page["tree"] = tree::of(hub, object, application.as_ref().map(|app| app.object()).as_ref()).into();
    page["consumedBy"] = tree::consumers(hub, object).into_iter().map(summary).collect();
    page["application"] = application.map(|app| format!("{}/{}", app.namespace, app.name)).into();
    page["parent"] = parent(hub, object).map(summary).into();
    page["verbs"] = Verb::ALL.iter().filter(|verb| verb.applies_to(object)).map(|verb| verb.name()).collect();
    page["obstacles"] = obstacles.into_iter().filter_map(|(verb, why)| Some((verb, why?))).collect();
    Ok(page)
}

/// The object that applies this one.
fn parent<'a>(hub: &'a Visible, object: &Value) -> Option<&'a Value> {
    [HELM_RELEASE, KUSTOMIZATION].into_iter().find_map(|kind| {
        let label = |name| object.label(&format!("{}/{name}", kind.group));
        let key = ObjectKey::new(kind.group, kind.kind, label("namespace")?, label("name")?);
        hub.find(&key).found().filter(|_| key != ObjectKey::of(object))
    })
}
