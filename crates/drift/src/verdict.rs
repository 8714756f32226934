//! Reads a dry run: would applying the manifest change the object?

use serde_json::Value;
use swell_api::names;
use swell_manifest::{Object, ObjectKey};

use crate::{
    client_side::{is_same_item, remove_dropped_fields},
    ignore::{OverBudget, Rules},
    normalize::{DEPLOYMENT_REVISION, remove},
    ownership::{Fold, awaits_adoption, item_fields, our_fields, remove_manual_additions},
};

/// How one object is compared.
#[derive(Clone, Copy)]
pub struct Comparer<'a> {
    pub ignored: &'a Rules,
    pub fold: Fold<'a>,
    /// Count changes that a webhook would make to fields that are not ours.
    pub webhook_changes: bool,
    pub status: bool,
    /// The label that tracked objects before annotations did, and its value for this Application.
    pub legacy_label: Option<(&'a str, &'a str)>,
}

/// An object now, and after an apply, with nothing left in either that is not to be compared.
pub struct Prediction {
    pub live: Value,
    pub predicted: Value,
    pub differs: bool,
}

impl Comparer<'_> {
    /// `answer` is what the server returned for a dry run of `manifest` over `live`.
    pub fn predict(&self, manifest: &Value, live: &Value, answer: Value) -> Result<Prediction, OverBudget> {
        let mut predicted = answer;
        let client_side = Fold { manual_edits: false, successor: None, manifest: None, ..self.fold }.is_needed(live);
        if client_side {
            remove_dropped_fields(&mut predicted, manifest, live);
        }
        Fold { manifest: self.fold.manifest.map(|_| manifest), ..self.fold }.remove_departed(&mut predicted, live);
        if self.fold.manual_edits {
            remove_manual_additions(&mut predicted);
        }
        let owned = our_fields(live);
        let mut live = live.clone();
        self.ignored.strip(&ObjectKey::of(manifest), &mut live, &mut predicted)?;

        // Charts set that label too, so it proves nothing about an object that awaits adoption.
        let tracked_by_label = self.legacy_label.filter(|(label, app)| {
            live.label(label) == Some(app) && live.annotation(names::TRACKING_ID).is_none() && !awaits_adoption(&live)
        });
        for object in [&mut live, &mut predicted] {
            self.strip_noise(object);
            if let Some((label, _)) = tracked_by_label {
                object.remove_annotation(names::TRACKING_ID);
                remove(&mut object["metadata"]["labels"], label);
            }
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.retain(|_, field| !field.is_null() && field.as_object().is_none_or(|map| !map.is_empty()));
            }
        }
        let differs = if self.webhook_changes {
            live != predicted
        } else {
            differs(&live, &predicted, Some(manifest), Some(&owned))
        };
        Ok(Prediction { live, predicted, differs })
    }

    /// A guess for when the server cannot be asked, as while a webhook is down: is everything that the
    /// manifest says already there?
    pub fn looks_applied(&self, manifest: &Value, live: &Value) -> bool {
        let (mut manifest, mut live) = (manifest.clone(), live.clone());
        // If jq is over its budget, nothing is ignored.
        let _ = self.ignored.strip(&ObjectKey::of(&manifest), &mut live, &mut manifest);
        contains(&live, &manifest)
    }

    fn strip_noise(&self, object: &mut Value) {
        if !self.status {
            remove(object, "status");
        }
        for field in ["managedFields", "resourceVersion", "generation"] {
            remove(&mut object["metadata"], field);
        }
        object.remove_annotation(names::LAST_APPLIED);
        object.remove_annotation(DEPLOYMENT_REVISION);
    }
}

/// A field that is neither in the manifest nor ours can only have been changed by a webhook, such as
/// one that stamps the time, and is no reason to sync.
fn differs(live: &Value, predicted: &Value, wanted: Option<&Value>, owned: Option<&Value>) -> bool {
    match (live, predicted) {
        _ if live == predicted => false,
        (Value::Object(live), Value::Object(predicted)) => {
            live.keys().any(|name| !predicted.contains_key(name))
                || predicted.iter().any(|(name, field)| {
                    let wanted = wanted.and_then(|wanted| wanted.get(name));
                    // In Helm values, a null removes a default.
                    let adds_null = field.is_null() && wanted.is_some() && !live.contains_key(name);
                    adds_null
                        || differs(
                            live.get(name).unwrap_or(&Value::Null),
                            field,
                            wanted,
                            inner(owned, |owned| owned.get(format!("f:{name}"))),
                        )
                })
        }
        (Value::Array(live), Value::Array(predicted)) if live.len() == predicted.len() => {
            live.iter().zip(predicted).any(|(live, item)| {
                let matched = wanted
                    .and_then(Value::as_array)
                    .and_then(|wanted| wanted.iter().find(|wanted| is_same_item(wanted, item)));
                // An item of ours that cannot be told from its neighbours counts in full.
                let wanted = matched.or(wanted.map(|_| item));
                differs(live, item, wanted, inner(owned, |owned| item_fields(owned, live)))
            })
        }
        (Value::Array(live), Value::Array(predicted)) if live.len() > predicted.len() => true,
        _ => wanted.is_some() || owned.is_some(),
    }
}

/// An empty node below the root is an atomic value, and owns everything within it.
fn inner<'a>(owned: Option<&'a Value>, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Option<&'a Value> {
    owned.and_then(|owned| {
        step(owned).or(Some(owned).filter(|owned| owned.as_object().is_some_and(|steps| steps.is_empty())))
    })
}

fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| contains(&live[name], field)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        // Go's types omit what is empty.
        (Value::Null, wanted) => {
            wanted.is_null()
                || *wanted == ""
                || *wanted == false
                || *wanted == 0
                || wanted.as_array().is_some_and(Vec::is_empty)
        }
        (Value::String(live), Value::Number(wanted)) => *live == wanted.to_string(),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(manifest: Value, owned: Value, live: Value, answer: Value) -> bool {
        let metadata = json!({"managedFields": [{"manager": "argocd-controller", "operation": "Apply", "fieldsV1": {"f:spec": owned}}]});
        let rules = Rules::default();
        let comparer = Comparer {
            ignored: &rules,
            fold: Fold::default(),
            webhook_changes: false,
            status: false,
            legacy_label: None,
        };
        let (live, answer) =
            (json!({"metadata": metadata, "spec": live}), json!({"metadata": metadata, "spec": answer}));
        comparer.predict(&json!({"spec": manifest}), &live, answer).unwrap().differs
    }

    #[test]
    fn a_webhooks_own_field_is_not_drift() {
        assert!(!check(json!({"a": 1}), json!({"f:a": {}}), json!({"a": 1, "stamp": 1}), json!({"a": 1, "stamp": 2})));
    }

    #[test]
    fn a_field_of_ours_is_drift_when_changed_removed_or_reset() {
        assert!(check(json!({"a": 1}), json!({"f:b": {}}), json!({"a": 2}), json!({"a": 1})));
        assert!(check(json!({"a": 1}), json!({"f:b": {}}), json!({}), json!({"a": 1})));
        assert!(check(json!({}), json!({"f:a": {}}), json!({"a": 1}), json!({})));
        assert!(check(json!({}), json!({"f:replicas": {}}), json!({"replicas": 3}), json!({"replicas": 1})));
    }

    #[test]
    fn a_null_that_the_server_would_store_is_a_change() {
        let (owned, with_null) = (json!({"f:a": {}}), json!({"a": 1, "b": null}));
        assert!(check(with_null.clone(), owned.clone(), json!({"a": 1}), with_null.clone()));
        assert!(!check(with_null, owned, json!({"a": 1}), json!({"a": 1})));
    }

    #[test]
    fn list_items_are_compared_whether_or_not_they_have_keys() {
        let owned = json!({"f:other": {}});
        assert!(check(json!({"args": ["a"]}), owned.clone(), json!({"args": ["b"]}), json!({"args": ["a"]})));
        let ordered = json!({"env": [{"name": "A"}, {"name": "B"}]});
        assert!(check(ordered.clone(), owned, json!({"env": [{"name": "B"}, {"name": "A"}]}), ordered));
    }
}
