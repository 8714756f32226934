//! Keeps a mask from being stored by a client that writes back what it has read.

use serde_json::Value;

use crate::{MASK, is_mask, leaves, urls};

/// A request holds a mask where nothing that is stored says what it stands for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} holds the mask {MASK}, which stands for a value that was not shown: send the real value")]
pub struct MaskSent {
    pub field: String,
}

/// Whether any string is a mask, or has a URL with one.
pub fn holds_mask(value: &Value) -> bool {
    let has_masked_url =
        |text: &str| urls::credentials(text).iter().any(|credential| is_mask(&text[credential.range()]));
    leaves(value).into_iter().filter_map(Value::as_str).any(|text| is_mask(text) || has_masked_url(text))
}

/// Puts the stored value in the place of each mask. A URL gets its credentials back only if the rest of it is
/// unchanged, so that nobody can send them to another host. `field` names `sent` in the error.
pub fn restore(field: &str, sent: &mut Value, stored: &Value) -> Result<(), MaskSent> {
    restore_within(field, sent, stored, stored)
}

fn restore_within(field: &str, sent: &mut Value, own: &Value, stored: &Value) -> Result<(), MaskSent> {
    if !holds_mask(sent) {
        return Ok(());
    }
    match sent {
        Value::Object(fields) => fields
            .iter_mut()
            .try_for_each(|(name, value)| restore_within(&format!("{field}.{name}"), value, &own[name], stored)),
        Value::Array(items) => {
            let count = items.len();
            items.iter_mut().enumerate().try_for_each(|(index, item)| {
                let partner = partner(item, index, count, own.as_array().map_or(&[], Vec::as_slice));
                restore_within(&format!("{field}[{index}]"), item, partner, stored)
            })
        }
        _ => {
            let original = original(sent.as_str().unwrap_or_default(), own, stored);
            *sent = original.ok_or_else(|| MaskSent { field: field.to_owned() })?.clone();
            Ok(())
        }
    }
}

/// The stored item that a sent one was read from. Items may have been added, removed or moved.
fn partner<'a>(item: &Value, index: usize, count: usize, stored: &'a [Value]) -> &'a Value {
    let identity = |item: &Value| {
        let mut identity = Value::from_iter(["name", "repoURL", "path", "chart"].map(|field| item[field].clone()));
        urls::json(&mut identity);
        identity
    };
    let mut alike = stored.iter().filter(|other| identity(other) == identity(item));
    let in_place = stored.get(index).filter(|other| stored.len() == count && identity(other) == identity(item));
    let only_alike = match (alike.next(), alike.next()) {
        (Some(only), None) => Some(only),
        _ => None,
    };
    in_place.or(only_alike).unwrap_or(&Value::Null)
}

fn original<'a>(sent: &str, own: &'a Value, stored: &'a Value) -> Option<&'a Value> {
    if is_mask(sent) {
        return (own.is_string() || own.is_number()).then_some(own);
    }
    let is_original = |other: &&Value| other.as_str().is_some_and(|other| urls::text(other) == sent);
    if is_original(&own) {
        return Some(own);
    }
    let mut candidates = leaves(stored).into_iter().filter(is_original);
    let first = candidates.next()?;
    candidates.all(|other| other == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored() -> Value {
        let parameters = json!([{"name": "a", "value": "one"}, {"name": "b", "value": "two"}]);
        json!({"repos": ["https://u:one@a.test", "https://u:two@b.test"], "helm": {"parameters": parameters, "valuesObject": {"pin": 4711}}})
    }

    fn shown() -> Value {
        let mut shown = stored();
        crate::inputs(&mut shown);
        crate::json(&mut shown);
        shown
    }

    #[test]
    fn what_was_read_and_edited_is_stored_with_its_real_values() {
        let edit = |spec: &mut Value| {
            spec["repos"].as_array_mut().unwrap().remove(0);
            let parameters = spec["helm"]["parameters"].as_array_mut().unwrap();
            parameters.reverse();
            parameters.push(json!({"name": "c", "value": "three"}));
        };
        let (mut sent, mut expected) = (shown(), stored());
        edit(&mut sent);
        edit(&mut expected);
        assert_eq!(restore("spec", &mut sent, &stored()), Ok(()));
        assert_eq!(sent, expected);
    }

    #[test]
    fn a_mask_with_no_original_is_refused() {
        for (pointer, value, field) in [
            ("/repos/0", "https://++++++++@elsewhere.test", "spec.repos[0]"),
            ("/helm/parameters/0/name", "renamed", "spec.helm.parameters[0].value"),
        ] {
            let mut sent = shown();
            *sent.pointer_mut(pointer).unwrap() = value.into();
            assert_eq!(restore("spec", &mut sent, &stored()), Err(MaskSent { field: field.into() }));
        }
        assert!(restore("spec", &mut shown(), &Value::Null).is_err());
    }
}
