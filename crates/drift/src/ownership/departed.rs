//! Finds the fields that a manifest had earlier and has no more.
//!
//! An apply removes such a field only if no other manager owns it. After Helm or kubectl has deployed an object,
//! that tool still owns every field that the manifest has not changed since.

use serde_json::{Map, Value};

/// Maps that others add to, so that only our own keys leave with the map.
const OPEN_MAPS: [&str; 7] =
    ["f:annotations", "f:binaryData", "f:data", "f:labels", "f:metadata", "f:spec", "f:template"];

/// The records of what was applied earlier, at one place in the object.
#[derive(Clone, Copy)]
pub(super) struct Earlier<'a> {
    /// Our FieldsV1 tree.
    pub owned: Option<&'a Value>,
    pub last_applied: Option<&'a Value>,
}

/// The part of the FieldsV1 tree `fields` that was applied earlier and is not in `manifest`.
pub(super) fn among(fields: &Value, earlier: Earlier, manifest: Option<&Value>) -> Value {
    let mut departed = Map::new();
    for (step, inner) in fields.as_object().into_iter().flatten().filter(|(step, _)| *step != ".") {
        let earlier = Earlier {
            owned: earlier.owned.and_then(|owned| owned.get(step)),
            last_applied: earlier.last_applied.and_then(|last| follow(last, step)),
        };
        if earlier.owned.is_none() && earlier.last_applied.is_none() {
            continue;
        }
        let wanted = manifest.and_then(|manifest| follow(manifest, step));
        if wanted.is_none() && !is_shared(step, inner) {
            departed.insert(step.clone(), inner.clone());
            continue;
        }
        let below = among(inner, earlier, wanted);
        if !is_empty(&below) {
            departed.insert(step.clone(), below);
        }
    }
    departed.into()
}

/// Takes a result of [`among`] out of a FieldsV1 tree.
pub(super) fn subtract(fields: &mut Value, departed: &Value) {
    let Some(steps) = fields.as_object_mut() else { return };
    steps.retain(|step, inner| {
        let Some(below) = departed.get(step) else { return true };
        subtract(inner, below);
        !is_empty(inner)
    });
}

pub(super) fn is_empty(fields: &Value) -> bool {
    fields.as_object().is_none_or(Map::is_empty)
}

fn is_shared(step: &str, inner: &Value) -> bool {
    let mut below = inner.as_object().into_iter().flat_map(Map::keys);
    OPEN_MAPS.contains(&step) || below.any(|step| step.starts_with("k:") || step.starts_with("v:"))
}

/// The part of a manifest that a step of a FieldsV1 tree names.
fn follow<'a>(manifest: &'a Value, step: &str) -> Option<&'a Value> {
    let (form, name) = step.split_once(':')?;
    if form == "f" {
        return manifest.get(name);
    }
    let named: Value = serde_json::from_str(name).ok()?;
    // The server fills in a key that the manifest leaves out.
    let has = |item: &Value, (key, value): (&String, &Value)| match item.get(key) {
        Some(written) => written == value,
        None => key != "protocol" || *value == "TCP",
    };
    manifest.as_array()?.iter().find(|item| match (form, named.as_object()) {
        ("k", Some(keys)) => keys.iter().all(|key| has(item, key)),
        _ => **item == named,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn port(number: u16, protocol: &str) -> String {
        format!(r#"k:{{"port":{number},"protocol":"{protocol}"}}"#)
    }

    #[test]
    fn an_item_leaves_whole_and_what_was_never_ours_stays() {
        let item = json!({".": {}, "f:port": {}, "f:targetPort": {}});
        let mut theirs = json!({
            "f:labels": {"f:ours": {}, "f:theirs": {}},
            "f:ports": {port(53, "TCP"): item, port(53, "UDP"): item, port(80, "TCP"): item},
        });
        let owned = json!({
            "f:labels": {"f:ours": {}},
            "f:ports": {port(53, "TCP"): {".": {}}, port(53, "UDP"): {".": {}}},
        });
        let last = json!({"labels": {"ours": "1"}, "ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
        let manifest = json!({"ports": [{"port": 53}]});
        let departed = json!({"f:labels": {"f:ours": {}}, "f:ports": {port(53, "UDP"): item}});
        for (owned, last_applied) in [(Some(&owned), None), (None, Some(&last))] {
            assert_eq!(among(&theirs, Earlier { owned, last_applied }, Some(&manifest)), departed);
        }

        subtract(&mut theirs, &departed);
        assert_eq!(
            theirs,
            json!({"f:labels": {"f:theirs": {}}, "f:ports": {port(53, "TCP"): item, port(80, "TCP"): item}})
        );
    }
}
