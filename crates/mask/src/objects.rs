//! Makes Kubernetes objects fit to be shown.

use serde_json::{Map, Value};

use crate::{LAST_APPLIED, Masks, each_string, is_mask, urls};

/// The fields of a Secret that say which one it is, and those of its `metadata`.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "type", "immutable"];
const METADATA_IDENTITY: [&str; 11] = [
    "name",
    "generateName",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
];
/// The annotations that say who owns a Secret and how it is synced. Any other may hold a copy of its data.
const DELIVERY_ANNOTATIONS: [&str; 7] = [
    "argocd.argoproj.io/",
    "swell.cd/",
    "helm.sh/",
    "meta.helm.sh/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "kubernetes.io/service-account.",
];

/// Whether an object is a Secret, or was meant to be one and has a mistake in its `kind` or `apiVersion`.
pub fn is_secret(object: &Value) -> bool {
    let Some(fields) = object.as_object() else { return false };
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    // The group of a custom resource always has a dot.
    let is_custom = version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
    let has_string_data = fields.keys().any(|field| field.eq_ignore_ascii_case("stringData"));
    let has_stray_data = version == "v1" && kind != "ConfigMap" && fields.contains_key("data");
    !is_custom && (kind.eq_ignore_ascii_case("Secret") || has_string_data || has_stray_data)
}

/// Masks several states of one object alike: all of a Secret but its identity, and the credentials of URLs in any kind.
/// Where two states differ, so do their masks.
pub fn states(states: &mut [&mut Value], sensitive_annotations: &[String]) {
    let mut masks = Masks::default();
    for object in states {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
                && annotations.remove(LAST_APPLIED).is_some()
                && annotations.is_empty()
            {
                metadata.remove("annotations");
            }
        }
        if is_secret(object) {
            each_secret(object, sensitive_annotations, &mut |place, value| masks.hide(place, value));
        }
        each_string(object, &mut |text| {
            if text.contains("://") {
                *text = urls::masked_with(text, |secret| masks.of("://", &secret.into())).into_owned();
            }
        });
    }
}

/// Calls `hide` with the place and the value of everything in a Secret that is not its identity.
pub(crate) fn each_secret(secret: &mut Value, sensitive: &[String], hide: &mut impl FnMut(&str, &mut Value)) {
    let Some(fields) = secret.as_object_mut() else { return };
    each_entry(fields, hide, |name, value, hide| match (name, value) {
        ("metadata", Value::Object(metadata)) => in_metadata(metadata, sensitive, hide),
        ("data" | "stringData", Value::Object(data)) => each_entry(data, hide, |key, value, hide| hide(key, value)),
        (_, Value::String(_) | Value::Bool(_)) if IDENTITY.contains(&name) => {}
        (_, value) => hide(name, value),
    });
}

fn in_metadata(metadata: &mut Map<String, Value>, sensitive: &[String], hide: &mut impl FnMut(&str, &mut Value)) {
    each_entry(metadata, hide, |field, value, hide| match (field, value) {
        ("labels" | "annotations", Value::Object(entries)) => {
            for (name, value) in entries {
                let is_delivery = DELIVERY_ANNOTATIONS.iter().any(|start| name.starts_with(start));
                let is_shown = field == "labels" || (is_delivery && !sensitive.contains(name));
                if !(is_shown && value.is_string()) {
                    hide(&format!("{field}/{name}"), value);
                }
            }
        }
        (_, value) if METADATA_IDENTITY.contains(&field) && !value.is_object() => {}
        (_, value) => hide(field, value),
    });
}

/// A missing space, as in `{password:hunter2}`, makes the value a part of the key. Such a key is hidden too.
fn each_entry<H: FnMut(&str, &mut Value)>(
    entries: &mut Map<String, Value>,
    hide: &mut H,
    visit: impl Fn(&str, &mut Value, &mut H),
) {
    let is_valid = |key: &str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    for (key, mut value) in std::mem::take(entries) {
        if is_valid(&key) || is_mask(&key) {
            visit(&key, &mut value, hide);
            entries.insert(key, value);
        } else {
            let mut key = Value::from(key);
            hide("", &mut key);
            hide("=", &mut value);
            entries.insert(key.as_str().unwrap_or_default().to_owned(), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MASK;

    #[test]
    fn a_changed_value_gets_a_longer_mask_and_an_unchanged_one_the_same() {
        let secret = |changing: &str| {
            let annotations = json!({LAST_APPLIED: changing, "swell.cd/token": changing, "helm.sh/hook": "test"});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}, "data": {"same": "x", "changing": changing}})
        };
        let (mut old, mut new) = (secret("old"), secret("new"));
        for _ in 0..2 {
            states(&mut [&mut old, &mut new], &["swell.cd/token".into()]);
            assert_eq!(old["data"], json!({"same": MASK, "changing": MASK}));
            assert_eq!(new["data"], json!({"same": MASK, "changing": "++++++++++++"}));
            assert_eq!(
                new["metadata"]["annotations"],
                json!({"swell.cd/token": "++++++++++++", "helm.sh/hook": "test"})
            );
        }
    }

    #[test]
    fn only_the_identity_of_a_badly_formed_secret_is_shown() {
        for mistake in [
            json!({"stringdata": {"password": "hunter2"}}),
            json!({"stringData": null, "password": "hunter2"}),
            json!({"stringData": "password:hunter2"}),
            json!({"stringData": {"password:hunter2": null}}),
            json!({"data": [{"password": "hunter2"}]}),
            json!({"spec": {"data": {"password": "hunter2"}}}),
            json!({"type": {"password": "hunter2"}}),
            json!({"metadata": "hunter2"}),
            json!({"metadata": {"name": "db", "stringData": {"password": "hunter2"}}}),
            json!({"metadata": {"name": "db", "labels": {"stringData": {"password": "hunter2"}}}}),
            json!({"metadata": {"name": "db", "annotations": {"original": "hunter2"}}}),
            json!({"kind": "secret", "password": "hunter2"}),
            json!({"kind": "Secert", "data": {"password": "hunter2"}}),
            json!({"kind": "ConfigMap", "stringData": {"password": "hunter2"}}),
            json!({"apiVersion": "core/v1", "data": {"password": "hunter2"}}),
        ] {
            let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}});
            secret.as_object_mut().unwrap().extend(mistake.as_object().unwrap().clone());
            let name = secret["metadata"]["name"].clone();
            states(&mut [&mut secret], &[]);
            assert!(!secret.to_string().contains("hunter2"), "{secret}");
            assert_eq!(secret["metadata"]["name"], name);
        }
    }

    #[test]
    fn other_kinds_lose_only_the_credentials_of_urls() {
        let settings = |password: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b", "dsn": format!("postgres://u:{password}@db")}});
        let (mut old, mut new) = (settings("one"), settings("two"));
        states(&mut [&mut old, &mut new], &[]);
        assert_eq!(old["data"], json!({"a": "b", "dsn": "postgres://++++++++@db"}));
        assert_eq!(new["data"]["dsn"], "postgres://++++++++++++@db");
        assert!(!is_secret(&json!({"apiVersion": "vault.example.com/v1", "kind": "Secret"})));
    }
}
