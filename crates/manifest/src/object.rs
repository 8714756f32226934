//! Accessors for the fields that every Kubernetes object has.

use serde_json::{Map, Value};

/// Splits `apps/v1` into group and version. The core group, as in `v1`, is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Reads and writes the common fields of an object.
///
/// A field that is absent, or of another type, reads as empty. A `pointer` is a JSON pointer,
/// such as `/spec/replicas`.
pub trait Object {
    /// Like [`Value::pointer`], but allocates only for a pointer with escapes.
    fn at(&self, pointer: &str) -> Option<&Value>;
    fn set_annotation(&mut self, key: &str, value: impl Into<String>);
    fn set_label(&mut self, key: &str, value: impl Into<String>);
    /// Also removes `metadata.annotations` if that was its last entry, as the API server does.
    fn remove_annotation(&mut self, key: &str);

    fn str_at(&self, pointer: &str) -> &str {
        self.at(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn int_at(&self, pointer: &str) -> Option<i64> {
        self.at(pointer)?.as_i64()
    }

    fn bool_at(&self, pointer: &str) -> Option<bool> {
        self.at(pointer)?.as_bool()
    }

    fn list_at(&self, pointer: &str) -> &[Value] {
        self.at(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn api_version(&self) -> &str {
        self.str_at("/apiVersion")
    }

    fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    fn kind(&self) -> &str {
        self.str_at("/kind")
    }

    fn name(&self) -> &str {
        self.str_at("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.str_at("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.str_at("/metadata/uid")
    }

    fn resource_version(&self) -> &str {
        self.str_at("/metadata/resourceVersion")
    }

    /// The resourceVersion, for telling which of two copies is newer. It is 0 for an object that was never stored.
    fn version_number(&self) -> u64 {
        self.resource_version().parse().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        !self.str_at("/metadata/deletionTimestamp").is_empty()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations")?.get(key)?.as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.at("/metadata/labels")?.get(key)?.as_str()
    }
}

impl Object for Value {
    fn at(&self, pointer: &str) -> Option<&Value> {
        let Some(path) = pointer.strip_prefix('/').filter(|path| !path.contains('~')) else {
            return self.pointer(pointer);
        };
        path.split('/').try_fold(self, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        })
    }

    fn set_annotation(&mut self, key: &str, value: impl Into<String>) {
        set_entry(self, &["metadata", "annotations", key], value.into());
    }

    fn set_label(&mut self, key: &str, value: impl Into<String>) {
        set_entry(self, &["metadata", "labels", key], value.into());
    }

    fn remove_annotation(&mut self, key: &str) {
        if let Some(Value::Object(metadata)) = self.get_mut("metadata")
            && let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
            && annotations.remove(key).is_some()
            && annotations.is_empty()
        {
            metadata.remove("annotations");
        }
    }
}

/// Whatever is in the way becomes a map: charts often render `annotations:` with nothing under it.
fn set_entry(mut target: &mut Value, path: &[&str], text: String) {
    for step in path {
        if !target.is_object() {
            *target = Value::Object(Map::new());
        }
        target = &mut target[*step];
    }
    *target = Value::String(text);
}

/// The objects that a document stands for: itself, or the items of a `List`, at any depth.
///
/// As in kubectl, an item of a typed list such as `PodList` may leave out its kind and version.
pub fn expand_lists(mut document: Value) -> Vec<Value> {
    let Some(item_kind) = document.kind().strip_suffix("List").map(str::to_owned) else {
        return vec![document];
    };
    let items = match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        Some(Value::Null) => Vec::new(),
        None if item_kind.is_empty() => Vec::new(),
        // A kind such as AllowList is an object in its own right.
        _ => return vec![document],
    };
    let with_type = |mut item: Value| {
        let untyped = item.is_object() && item.kind().is_empty() && item.api_version().is_empty();
        if untyped && !item_kind.is_empty() {
            item["kind"] = item_kind.as_str().into();
            item["apiVersion"] = document.api_version().into();
        }
        item
    };
    items.into_iter().map(with_type).flat_map(expand_lists).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn absent_and_mistyped_fields_read_as_empty() {
        let object = json!({"metadata": {"name": 7}, "spec": {"a/b": [{"n": 3}], "list": [1, 2]}});
        assert_eq!(object.name(), "");
        assert_eq!(object.annotation("a"), None);
        assert_eq!(object.int_at("/spec/a~1b/0/n"), Some(3));
        assert_eq!(object.int_at("/spec/list/1"), Some(2));
        assert!(object.list_at("/spec").is_empty());
    }

    #[test]
    fn an_annotation_replaces_a_null_map_and_leaves_no_trace() {
        let mut object = json!({"metadata": {"name": "a", "annotations": null}});
        object.set_annotation("swell.cd/x", "1");
        assert_eq!(object.annotation("swell.cd/x"), Some("1"));
        object.remove_annotation("swell.cd/x");
        assert_eq!(object, json!({"metadata": {"name": "a"}}));
    }

    #[test]
    fn lists_expand_at_any_depth() {
        let allow_list = json!({"apiVersion": "x.example/v1", "kind": "AllowList"});
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}}]},
            {"apiVersion": "v1", "kind": "List", "items": null},
            allow_list,
        ]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
        assert_eq!(expand_lists(list), [pod, allow_list]);
    }
}
