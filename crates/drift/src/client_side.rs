//! Objects that were, or must be, applied client-side, with the last-applied annotation.

use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use crate::normalize;

/// All annotations together may hold 256 KiB.
const MAX_ANNOTATION_BYTES: usize = 200 << 10;

pub(crate) fn last_applied(live: &Value) -> Option<Value> {
    let mut last: Value = serde_json::from_str(live.annotation(names::LAST_APPLIED)?).ok()?;
    last.is_object().then(|| {
        normalize(&mut last);
        last
    })
}

/// Records `manifest` on `body`, so that a later client-side apply, as by Argo CD, removes the right fields.
pub fn record_last_applied(body: &mut Value, manifest: &Value) {
    let text = format!("{manifest}\n");
    if text.len() <= MAX_ANNOTATION_BYTES {
        body.set_annotation(names::LAST_APPLIED, &text);
    }
}

/// A JSON merge patch that does what client-side apply would, for manifests that the server cannot apply.
pub fn merge_patch(manifest: &Value, live: &Value) -> Value {
    fn add_removals(patch: &mut Value, last: &Value) {
        let (Some(patch), Some(last)) = (patch.as_object_mut(), last.as_object()) else { return };
        for (name, old) in last {
            // Others may have added to a map that left Git, so only our keys go.
            let field = patch.entry(name).or_insert_with(|| if is_open_map(name) { json!({}) } else { Value::Null });
            add_removals(field, old);
        }
    }
    let mut patch = manifest.clone();
    add_removals(&mut patch, &last_applied(live).unwrap_or_default());
    patch
}

/// A dry run cannot show what leaves Git until the object's ownership is folded, so it is found here.
pub(crate) fn remove_dropped_fields(predicted: &mut Value, manifest: &Value, live: &Value) {
    fn walk(predicted: &mut Value, manifest: &Value, last: &Value) {
        match (predicted, last) {
            (Value::Object(fields), Value::Object(last)) => fields.retain(|name, field| {
                let Some(old) = last.get(name) else { return true };
                walk(field, &manifest[name], old);
                manifest.get(name).is_some() || is_open_map(name) || *old == json!({}) || *old == json!([])
            }),
            (Value::Array(items), Value::Array(last)) => items.retain_mut(|item| {
                let Some(old) = last.iter().find(|old| is_same_item(old, item)) else { return true };
                let wanted = manifest.as_array().into_iter().flatten().find(|wanted| is_same_item(wanted, item));
                wanted.inspect(|wanted| walk(item, wanted, old)).is_some()
            }),
            _ => {}
        }
    }
    if let Some(mut last) = last_applied(live) {
        // These say where the manifest was sent, and are never removed.
        normalize::remove(&mut last["metadata"], "namespace");
        walk(predicted, manifest, &last);
    }
}

fn is_open_map(name: &str) -> bool {
    matches!(name, "labels" | "annotations")
}

/// Compares by the field that Kubernetes merges such lists on. An item with none is replaced with its list.
pub(crate) fn is_same_item(written: &Value, live: &Value) -> bool {
    const MERGE_KEYS: [&str; 8] =
        ["mountPath", "devicePath", "containerPort", "port", "name", "ip", "topologyKey", "uid"];
    match MERGE_KEYS.iter().find(|key| written.get(key).is_some()) {
        Some(key) => {
            let protocol = |item: &Value| item["protocol"].as_str().unwrap_or("TCP").to_owned();
            written[key] == live[key] && protocol(written) == protocol(live)
        }
        None => written == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(last: &Value, mut live: Value) -> Value {
        record_last_applied(&mut live, last);
        live
    }

    #[test]
    fn what_left_git_is_removed_and_what_others_added_stays() {
        let last = json!({"metadata": {"labels": {"old": "1"}}, "env": [{"name": "A", "value": "1"}, {"name": "B"}]});
        let labels = json!({"old": "1", "theirs": "1"});
        let live = applied(
            &last,
            json!({"metadata": {"labels": labels}, "env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "C"}]}),
        );
        let manifest = json!({"metadata": {}, "env": [{"name": "A"}]});

        let mut predicted = live.clone();
        remove_dropped_fields(&mut predicted, &manifest, &live);
        assert_eq!(predicted["metadata"]["labels"], json!({"theirs": "1"}));
        assert_eq!(predicted["env"], json!([{"name": "A"}, {"name": "C"}]));

        assert_eq!(
            merge_patch(&manifest, &live),
            json!({"metadata": {"labels": {"old": null}}, "env": [{"name": "A"}]})
        );
    }
}
