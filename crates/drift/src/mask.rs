//! Makes objects fit to be shown.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

use crate::normalize::remove;

/// Masks several states of one object alike. As in Argo CD, each value of a Secret becomes eight plus
/// signs, and four more for each other value that its key has had, so that a change still shows.
pub fn mask(states: &mut [&mut Value], sensitive_annotations: &[String]) {
    let mut seen: Vec<(String, Value)> = Vec::new();
    let mut hide = |name: &str, value: &mut Value| {
        let same_key = || seen.iter().filter(|(other, _)| other == name);
        let earlier = same_key().position(|(_, other)| other == value);
        let count = earlier.unwrap_or(same_key().count());
        let hidden = std::mem::replace(value, "+".repeat(8 + 4 * count).into());
        if earlier.is_none() {
            seen.push((name.to_owned(), hidden));
        }
    };
    for object in states.iter_mut().filter(|object| object["metadata"].is_object()) {
        remove(&mut object["metadata"], "managedFields");
        object.remove_annotation(names::LAST_APPLIED);
        if (object.group(), object.kind()) != ("", "Secret") {
            continue;
        }
        for field in ["data", "stringData"] {
            match object.get_mut(field) {
                Some(Value::Object(values)) => values.iter_mut().for_each(|(name, value)| hide(name, value)),
                Some(malformed) => hide(field, malformed),
                None => {}
            }
        }
        for name in sensitive_annotations {
            if let Some(value) =
                object["metadata"].get_mut("annotations").and_then(|annotations| annotations.get_mut(name))
            {
                hide(name, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_changed_value_gets_a_longer_mask_and_an_unchanged_one_the_same() {
        let secret = |changing: &str| {
            let annotations = json!({names::LAST_APPLIED: changing, "token": changing});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}, "data": {"same": "x", "changing": changing}})
        };
        let (mut old, mut new) = (secret("old"), secret("new"));
        mask(&mut [&mut old, &mut new], &["token".into()]);
        assert_eq!(old["data"], json!({"same": "++++++++", "changing": "++++++++"}));
        assert_eq!(new["data"], json!({"same": "++++++++", "changing": "++++++++++++"}));
        assert_eq!(new["metadata"]["annotations"], json!({"token": "++++++++++++"}));
    }
}
