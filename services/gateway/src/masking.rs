//! The step that keeps secrets out of every answer, and masks out of everything that is stored.

use serde_json::Value;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_proto::{Answer, ObjectKey};

use crate::{
    call::Call,
    error::{Error, Result},
    handlers::{compiled::is_compiled, lists::narrow, sets},
    hub::check_name,
};

/// The spec, and its copies, which clients compare with it.
const EDITABLE: [&str; 8] = [
    "/spec",
    "/metadata",
    "/status/sync/comparedTo",
    "/status/history",
    "/status/operationState/syncResult/source",
    "/status/operationState/syncResult/sources",
    "/operation/sync/source",
    "/operation/sync/sources",
];

/// Masks an answer, or one item of a stream. A route that is not named here is masked for everybody.
pub fn answer(call: &Call, mut answer: Value) -> Value {
    match route(call) {
        "ApplicationService/List" => items(&mut answer).for_each(|app| listed(call, app, "items.")),
        "ApplicationService/Watch" => listed(call, &mut answer["application"], "result.application."),
        "ApplicationService/Get"
        | "ApplicationService/Create"
        | "ApplicationService/Update"
        | "ApplicationService/Patch"
        | "ApplicationService/Sync"
        | "ApplicationService/Rollback" => application(call, &mut answer),
        "ApplicationService/UpdateSpec" if may_edit_application(call, &call.app) => {}
        "SetService/List" => items(&mut answer).for_each(|item| set(call, item)),
        "SetService/Get" | "SetService/Create" => set(call, &mut answer),
        _ => everything(&mut answer),
    }
    answer
}

/// `Service/Method`.
fn route(call: &Call) -> &'static str {
    call.rpc.rsplit('.').next().unwrap_or_default()
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten()
}

fn everything(value: &mut Value) {
    swell_mask::inputs(value);
    swell_mask::json(value);
}

/// Narrowed only now, since the mask depends on fields that the caller may not have asked for.
fn listed(call: &Call, app: &mut Value, prefix: &str) {
    application(call, app);
    *app = narrow(app.take(), call.text("fields"), prefix);
}

fn may_edit_application(call: &Call, app: &Value) -> bool {
    call.may("applications", "update", &call.rbac_name(app)) && !is_compiled(call, app)
}

fn may_edit_set(call: &Call, set: &Value) -> bool {
    call.may("applicationsets", "update", &sets::rbac_name(call, set))
}

fn application(call: &Call, app: &mut Value) {
    if may_edit_application(call, app) { all_but_the_spec(app) } else { everything(app) }
}

fn set(call: &Call, set: &mut Value) {
    if may_edit_set(call, set) { all_but_the_spec(set) } else { everything(set) }
}

fn all_but_the_spec(object: &mut Value) {
    let kept = EDITABLE.map(|pointer| object.pointer_mut(pointer).map(Value::take));
    everything(object);
    for (pointer, kept) in EDITABLE.into_iter().zip(kept) {
        object.pointer_mut(pointer).into_iter().zip(kept).for_each(|(place, kept)| *place = kept);
    }
}

/// Masks the objects that a shard or the generator has sent as text, before a handler builds anything from them.
/// A shard has masked Secrets already, but a spoke may be of the release before.
pub fn objects(call: &Call, answer: &mut Answer) {
    // Whoever may edit a parent chooses what its children are given.
    let may_edit = match call.app.kind() {
        "ApplicationSet" => may_edit_set(call, &call.app),
        _ => may_edit_application(call, &call.app),
    };
    for json in answer.manifests_json.iter_mut().chain([&mut answer.object_json]) {
        states([json], may_edit);
    }
    for it in &mut answer.resources {
        states(
            [&mut it.live_json, &mut it.normalized_live_json, &mut it.predicted_live_json, &mut it.target_json],
            may_edit,
        );
    }
    let changes = answer.resources.iter_mut().map(|it| (&it.key, &mut it.changes_json));
    for (key, json) in changes.chain(answer.steps.iter_mut().map(|step| (&step.key, &mut step.changes_json))) {
        if !may_edit && key.as_ref().is_none_or(|ObjectKey { group, .. }| has_inputs(group)) {
            changed_inputs(json);
        }
    }
}

/// Whether the kinds of this API group hand values to a tool.
fn has_inputs(group: &str) -> bool {
    group == "argoproj.io" || group.ends_with(".fluxcd.io") || group.ends_with(".projectsveltos.io")
}

fn states<const N: usize>(texts: [&mut String; N], shows_inputs: bool) {
    let mut objects = texts.each_ref().map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
    swell_mask::states(&mut objects.each_mut(), &[]);
    if !shows_inputs && objects.iter().any(|object| has_inputs(object.group())) {
        swell_mask::inputs_of_states(&mut objects.each_mut());
    }
    for (text, object) in texts.into_iter().zip(objects).filter(|(text, _)| !text.is_empty()) {
        *text = object.to_string();
    }
}

fn changed_inputs(json: &mut String) {
    let mut changes: Vec<Value> = serde_json::from_str(json).unwrap_or_default();
    for change in &mut changes {
        let path = change.str_at("/path").to_owned();
        let fields = change.as_object_mut().into_iter().flatten();
        let mut states: Vec<_> =
            fields.filter(|(name, _)| ["live", "desired"].contains(&name.as_str())).map(|(_, state)| state).collect();
        // The live state comes first, as everywhere, and so gets the shortest mask.
        states.reverse();
        swell_mask::changed_inputs(&path, &mut states);
    }
    *json = Value::from(changes).to_string();
}

/// Puts the stored values in the place of the masks in a request, or refuses it.
pub async fn restore(call: &mut Call) -> Result<()> {
    let (field, resource) = match route(call) {
        "ApplicationService/Create" | "ApplicationService/Update" => ("application", Resource::applications()),
        "ProjectService/Create" | "ProjectService/Update" => ("project", Resource::projects()),
        "SetService/Create" => ("applicationset", Resource::application_sets()),
        "ApplicationService/UpdateSpec" => return restore_field(&mut call.request, &call.app, "spec"),
        "ApplicationService/Patch" | "ApplicationService/PatchResource" => return refuse("patch", call.text("patch")),
        "ApplicationService/Sync" => return call.texts("manifests").iter().try_for_each(|it| refuse("manifests", it)),
        _ => return Ok(()),
    };
    let sent = &call.request[field];
    if !["spec", "metadata"].iter().any(|part| swell_mask::holds_mask(&sent[part])) {
        return Ok(());
    }
    let stored = if call.app.is_null() {
        check_name("metadata.name", sent.name())?;
        let (namespace, name) = call.locate(sent.name(), if field == "application" { sent.namespace() } else { "" })?;
        call.api.hub.client.get(&resource, namespace, name).await?.unwrap_or_default()
    } else {
        call.app.clone()
    };
    ["spec", "metadata"].into_iter().try_for_each(|part| restore_field(&mut call.request[field], &stored, part))
}

fn restore_field(sent: &mut Value, stored: &Value, field: &str) -> Result<()> {
    let Some(sent) = sent.get_mut(field) else { return Ok(()) };
    swell_mask::restore(field, sent, &stored[field]).map_err(|error| Error::invalid(error.to_string()))
}

/// The gateway cannot read what these masks stand for. The handler reports text that is not JSON.
fn refuse(field: &str, json: &str) -> Result<()> {
    let mut sent = swell_manifest::yaml::read_one(json.as_bytes()).unwrap_or_default();
    swell_mask::restore(field, &mut sent, &Value::Null).map_err(|error| Error::invalid(error.to_string()))
}
