//! What a user can do to a live object, such as restart it. An action only describes its changes.

mod builtin;
mod rollout;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use swell_manifest::{Object, ObjectKey};

use crate::{Checks, lua::Script, scripts::ScriptedActions};

/// An action on offer, in the form of Argo CD's API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Action {
    pub name: String,
    /// It makes no sense in the object's present state.
    pub disabled: bool,
    pub params: Vec<Parameter>,
    pub display_name: String,
    pub icon_class: String,
}

/// Names a value that the user gives to an action.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
}

/// One write. The caller must check a created object against the project, as it would a manifest.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Create(Value),
    /// A JSON merge patch for the object itself.
    Patch(Value),
    /// A JSON merge patch for its `status` subresource, or for the object if it has none.
    PatchStatus(Value),
}

/// Says why an action cannot be listed or planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ActionError {
    #[error("{object} has no action {name:?}; it has: {}", .available.join(", "))]
    Unknown { object: String, name: String, available: Vec<String> },
    #[error("the action {name} is disabled for {object} in its present state")]
    Disabled { object: String, name: String },
    #[error("{0}")]
    Parameter(String),
    #[error("the script failed: {0}")]
    Script(String),
}

impl Checks {
    /// The actions for a live object, by name. May run a script, and so block for a second.
    ///
    /// The settings lie over the folder, and that over the built-in actions. As in Argo CD, a kind's own
    /// `discovery.lua` hides what is below it unless `mergeBuiltinActions` is set.
    pub fn actions(&self, object: &Value) -> Result<Vec<Action>, ActionError> {
        let mut actions = builtin::list(object);
        for scripted in self.scripted_actions(object).rev() {
            match &scripted.discovery {
                Some(discovery) => {
                    if !scripted.merge_builtin {
                        actions.clear();
                    }
                    actions.extend(discover(discovery, object).map_err(ActionError::Script)?);
                }
                None => {
                    let defined = scripted.definitions.keys();
                    actions.extend(defined.map(|name| Action { name: name.clone(), ..Action::default() }));
                }
            }
        }
        let by_name: BTreeMap<_, _> = actions.into_iter().map(|action| (action.name.clone(), action)).collect();
        Ok(by_name.into_values().collect())
    }

    /// The writes, in order, that carry out one of [`Self::actions`].
    pub fn plan_action(
        &self,
        object: &Value,
        name: &str,
        parameters: &BTreeMap<String, String>,
        now: Timestamp,
    ) -> Result<Vec<Change>, ActionError> {
        let actions = self.actions(object)?;
        let key = ObjectKey::of(object).to_string();
        match actions.iter().find(|action| action.name == name) {
            Some(action) if action.disabled => {
                return Err(ActionError::Disabled { object: key, name: name.to_owned() });
            }
            Some(_) => {}
            None => {
                let available = actions.into_iter().map(|action| action.name).collect();
                return Err(ActionError::Unknown { object: key, name: name.to_owned(), available });
            }
        }
        match self.scripted_actions(object).find_map(|scripted| scripted.definitions.get(name)) {
            Some(script) => run(script, object, parameters).map_err(ActionError::Script),
            None => builtin::plan(object, name, parameters, now),
        }
    }

    fn scripted_actions(&self, object: &Value) -> impl DoubleEndedIterator<Item = &ScriptedActions> {
        self.layers().map(|scripts| scripts.actions(object.group(), object.kind())).into_iter().flatten()
    }
}

fn discover(script: &Script, object: &Value) -> Result<Vec<Action>, String> {
    let offers = match script.run(object, &json!({})).map_err(|error| error.to_string())? {
        Value::Object(offers) => offers,
        Value::Array(none) if none.is_empty() => Map::new(),
        _ => return Err("discovery.lua must return a table of actions by name".to_owned()),
    };
    let read = |(name, offer): (String, Value)| {
        let details = if offer.is_object() { serde_json::from_value(offer) } else { Ok(Action::default()) };
        let details = details.map_err(|error| format!("discovery.lua: action {name}: {error}"))?;
        Ok(Action { name, ..details })
    };
    offers.into_iter().map(read).collect()
}

fn run(script: &Script, object: &Value, parameters: &BTreeMap<String, String>) -> Result<Vec<Change>, String> {
    let steps = match script.run(object, &json!(parameters)).map_err(|error| error.to_string())? {
        Value::Array(steps) => steps,
        changed @ Value::Object(_) => vec![json!({"operation": "patch", "resource": changed})],
        _ => return Err("action.lua must return the object, or a list of {operation, resource}".to_owned()),
    };
    let mut changes = Vec::new();
    for step in &steps {
        let resource = &step["resource"];
        match step.str_at("/operation") {
            "create" if resource.kind().is_empty() || resource.api_version().is_empty() => {
                return Err("action.lua: a resource to create needs an apiVersion and a kind".to_owned());
            }
            "create" => changes.push(Change::Create(resource.clone())),
            "patch" if ObjectKey::of(resource) != ObjectKey::of(object) => {
                return Err("action.lua: an action may patch only the object that it runs on".to_owned());
            }
            "patch" => {
                let mut patch = merge_patch(object, resource);
                changes.extend(patch.remove("status").map(|status| Change::PatchStatus(json!({"status": status}))));
                changes.extend((!patch.is_empty()).then_some(Change::Patch(patch.into())));
            }
            other => return Err(format!("action.lua: the operation {other:?} is neither create nor patch")),
        }
    }
    Ok(changes)
}

/// The JSON merge patch from one object to another. Lua has no null, so a null is as good as absent.
fn merge_patch(before: &Value, after: &Value) -> Map<String, Value> {
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let field = |key: &String| match (&before[key], &after[key]) {
        (old, new) if old == new => None,
        (old @ Value::Object(_), new @ Value::Object(_)) => {
            let patch = merge_patch(old, new);
            (!patch.is_empty()).then(|| (key.clone(), patch.into()))
        }
        (_, new) => Some((key.clone(), new.clone())),
    };
    keys.collect::<std::collections::BTreeSet<_>>().into_iter().filter_map(field).collect()
}
