//! The step that keeps secrets out of every answer, and masks out of everything that is stored.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_proto::ObjectKey;

use crate::{
    cache::{Entry, Event},
    call::Call,
    error::{Error, Result},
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

/// This is an answer, or one item of a stream, before it is masked. Whoever may edit an object sees its spec as it is.
#[derive(Clone)]
pub enum Answer {
    /// This is masked for everybody.
    Other(Value),
    Application(Value),
    /// The spec of the call's Application.
    Spec(Value),
    /// Some Applications of a list, and the `fields` that were asked for.
    Page(Vec<Arc<Entry>>, Arc<str>),
    Event(Event, Arc<str>),
    Set(Value),
    Sets(Vec<Value>),
    /// What happened to a set, such as `ADDED`, and the set.
    SetEvent(&'static str, Value),
    /// The Applications of a set that the caller has sent itself, and may create.
    Generated(Vec<Value>),
    /// A chart's values, for a caller who may have an Application render them.
    Values(Value),
}

impl Answer {
    /// This takes time, so it runs in the client's turn.
    pub fn masked(self, call: &Call) -> Value {
        // The mask depends on fields that the caller may not have asked for, so they are dropped only afterwards.
        let listed = |entry: &Entry, fields: &str, prefix| narrow(application(call, entry.object()), fields, prefix);
        match self {
            Self::Spec(spec) if may_edit_application(call, &call.app) => spec,
            Self::Other(mut value) | Self::Spec(mut value) => {
                everything(&mut value);
                value
            }
            Self::Values(mut values) => {
                swell_mask::json(&mut values);
                values
            }
            Self::Application(app) => application(call, app),
            Self::Page(entries, fields) => {
                Value::from_iter([("items", entries.iter().map(|it| listed(it, &fields, "items.")).collect::<Value>())])
            }
            Self::Event(Event { kind, entry }, fields) => Value::from_iter([
                ("type", kind.into()),
                ("application", listed(&entry, &fields, "result.application.")),
            ]),
            Self::Set(object) => set(call, object),
            Self::SetEvent(kind, object) => json!({"type": kind, "applicationSet": set(call, object)}),
            Self::Generated(apps) => {
                json!({"applications": apps.into_iter().map(|app| masked(app, true)).collect::<Value>()})
            }
            Self::Sets(sets) => {
                json!({"metadata": {}, "items": sets.into_iter().map(|it| set(call, it)).collect::<Value>()})
            }
        }
    }
}

fn everything(value: &mut Value) {
    swell_mask::inputs(value);
    swell_mask::json(value);
}

/// Keeps the paths in `fields`, such as `items.metadata.name,items.spec`; or after a leading `-`, drops them.
fn narrow(mut app: Value, fields: &str, prefix: &str) -> Value {
    if fields.is_empty() {
        return app;
    }
    let mut kept = json!({});
    for path in fields.trim_start_matches('-').split(',').filter_map(|path| path.strip_prefix(prefix)) {
        let (parents, last) = path.rsplit_once('.').unwrap_or(("", path));
        let parents = || parents.split('.').filter(|part| !part.is_empty());
        let parent = parents().try_fold(&mut app, |value, part| value.get_mut(part));
        if let Some(value) = parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(last)) {
            parents().fold(&mut kept, |value, part| &mut value[part])[last] = value;
        }
    }
    if fields.starts_with('-') { app } else { kept }
}

fn may_edit_application(call: &Call, app: &Value) -> bool {
    call.may("applications", "update", &call.rbac_name(app)) && !call.is_compiled(app)
}

fn may_edit_set(call: &Call, set: &Value) -> bool {
    call.may("applicationsets", "update", &call.rbac_name_of_set(set))
}

fn application(call: &Call, app: Value) -> Value {
    let may_edit = may_edit_application(call, &app);
    masked(app, may_edit)
}

fn set(call: &Call, set: Value) -> Value {
    let may_edit = may_edit_set(call, &set);
    masked(set, may_edit)
}

fn masked(mut object: Value, may_edit: bool) -> Value {
    if may_edit {
        all_but_the_spec(&mut object);
    } else {
        everything(&mut object);
    }
    object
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
pub fn objects(call: &Call, answer: &mut swell_proto::Answer) {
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

/// Puts the stored values in the place of the masks in an object that a user sent, or refuses it. An empty `namespace`
/// is the hub's.
pub async fn restore(call: &Call, sent: &mut Value, resource: &Resource, namespace: &str) -> Result<()> {
    if !["spec", "metadata"].iter().any(|part| swell_mask::holds_mask(&sent[part])) {
        return Ok(());
    }
    let stored = if call.app.is_null() {
        check_name("metadata.name", sent.name())?;
        let (namespace, name) = call.locate(sent.name(), namespace)?;
        Arc::new(call.api.hub.client.get(resource, namespace, name).await?.unwrap_or_default())
    } else {
        call.app.clone()
    };
    for field in ["spec", "metadata"] {
        if let Some(part) = sent.get_mut(field) {
            restore_field(part, &stored, field)?;
        }
    }
    Ok(())
}

/// The same for one top-level field of the stored object.
pub fn restore_field(sent: &mut Value, stored: &Value, field: &str) -> Result<()> {
    swell_mask::restore(field, sent, &stored[field]).map_err(|error| Error::invalid(error.to_string()))
}

/// Refuses masks in a patch or a manifest, since the gateway cannot read what they stand for.
pub fn refuse_masks(field: &str, json: &str) -> Result<()> {
    let mut sent = swell_manifest::yaml::read_one(json.as_bytes()).unwrap_or_default();
    swell_mask::restore(field, &mut sent, &Value::Null).map_err(|error| Error::invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_kept_or_dropped() {
        let app = json!({"metadata": {"name": "web", "uid": "1"}, "spec": {"project": "a"}});
        let kept = narrow(
            app.clone(),
            "metadata.resourceVersion,items.metadata.name,items.metadata.name.x,items.no.such",
            "items.",
        );
        assert_eq!(kept, json!({"metadata": {"name": "web"}}));
        assert_eq!(narrow(app, "-items.metadata", "items."), json!({"spec": {"project": "a"}}));
    }
}
