//! The difference between a live object and what applying would make of it, field by field.

pub(crate) mod lists;
pub(crate) mod owners;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use swell_manifest::Object;

use owners::Owners;

/// Holds a whole manifest, and with it the values of a Secret.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Bookkeeping that differs between an object and its dry run.
const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];
/// As in Argo CD, masks of different lengths show that two hidden values differ.
const MASKS: [&str; 2] = ["++++++++", "++++++++++++"];

/// One field that differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Such as `spec.containers[name=web].image` or `metadata.labels["app.kubernetes.io/name"]`.
    pub path: String,
    /// `None` if the cluster lacks the field.
    pub live: Option<Value>,
    /// `None` if applying would remove the field.
    pub desired: Option<Value>,
    /// The field managers that own the live value: whoever made the change.
    pub managers: Vec<String>,
}

/// Lists the fields that differ. A Secret's values are masked, and only changed ones are listed.
///
/// Either object may be `Null`, for one that is yet to be created or is to be pruned.
pub fn diff(live: &Value, predicted: &Value, live_managed_fields: &[Value]) -> Vec<FieldChange> {
    let is_secret = [live, predicted].iter().any(|object| (object.group(), object.kind()) == ("", "Secret"));
    let mut changes = Vec::new();
    let (live, predicted) = (presentable(live), presentable(predicted));
    compare(&mut changes, "", live.as_ref(), predicted.as_ref(), &Owners::of(live_managed_fields));
    for change in &mut changes {
        if is_secret && matches!(change.path.split(['.', '[']).next(), Some("data" | "stringData")) {
            let mut masks = MASKS.into_iter().map(Value::from);
            change.live = change.live.take().and_then(|_| masks.next());
            change.desired = change.desired.take().and_then(|_| masks.next());
        }
    }
    changes
}

fn presentable(object: &Value) -> Option<Value> {
    let mut object = Value::Object(object.as_object()?.clone());
    object.remove_annotation(LAST_APPLIED);
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    }
    Some(object)
}

fn compare(changes: &mut Vec<FieldChange>, path: &str, live: Option<&Value>, desired: Option<&Value>, owners: &Owners) {
    match (live, desired) {
        _ if live == desired => {}
        (Some(Value::Object(live)), Some(Value::Object(desired))) => compare_maps(changes, path, live, desired, owners),
        // Each field of a map that comes or goes has its own managers.
        (Some(Value::Object(live)), None) if !live.is_empty() => compare_maps(changes, path, live, &Map::new(), owners),
        (None, Some(Value::Object(desired))) if !desired.is_empty() => {
            compare_maps(changes, path, &Map::new(), desired, owners)
        }
        (Some(Value::Array(live)), Some(Value::Array(desired))) => compare_lists(changes, path, live, desired, owners),
        _ => changes.push(change(path.to_owned(), live.cloned(), desired.cloned(), owners)),
    }
}

fn compare_maps(
    changes: &mut Vec<FieldChange>,
    path: &str,
    live: &Map<String, Value>,
    desired: &Map<String, Value>,
    owners: &Owners,
) {
    for key in live.keys().chain(desired.keys()).collect::<BTreeSet<_>>() {
        let is_word = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let path = match (is_word, path) {
            (true, "") => key.clone(),
            (true, _) => format!("{path}.{key}"),
            (false, _) => format!("{path}[{}]", Value::from(key.as_str())),
        };
        compare(changes, &path, live.get(key), desired.get(key), &owners.field(key));
    }
}

fn compare_lists(changes: &mut Vec<FieldChange>, path: &str, live: &[Value], desired: &[Value], owners: &Owners) {
    let Some(key) = lists::merge_key(live, desired) else {
        if live.len() != desired.len() {
            return changes.push(change(path.to_owned(), Some(live.into()), Some(desired.into()), owners));
        }
        for (index, (live, desired)) in live.iter().zip(desired).enumerate() {
            compare(changes, &format!("{path}[{index}]"), Some(live), Some(desired), &owners.item(live));
        }
        return;
    };
    let item_path = |item: &Value| match &item[key] {
        Value::String(id) => format!("{path}[{key}={id}]"),
        id => format!("{path}[{key}={id}]"),
    };
    let partners = lists::pair_by_key(key, live, desired);
    for (item, partner) in live.iter().zip(&partners) {
        match partner.map(|index| &desired[index]) {
            Some(partner) if partner == item => {}
            Some(partner) => compare(changes, &item_path(item), Some(item), Some(partner), &owners.item(item)),
            None => changes.push(change(item_path(item), Some(item.clone()), None, &owners.item(item))),
        }
    }
    for (item, partner) in desired.iter().zip(lists::pair_by_key(key, desired, live)) {
        if partner.is_none() {
            changes.push(change(item_path(item), None, Some(item.clone()), &owners.item(item)));
        }
    }
    // Order matters, for init containers and for variables that name earlier ones.
    if !partners.iter().flatten().is_sorted() {
        let order = |items: &[Value]| Some(items.iter().map(|item| item[key].clone()).collect());
        changes.push(change(format!("{path}[*].{key}"), order(live), order(desired), owners));
    }
}

fn change(path: String, live: Option<Value>, desired: Option<Value>, owners: &Owners) -> FieldChange {
    let managers = owners.managers().into_iter().map(str::to_owned).collect();
    FieldChange { path, live, desired, managers }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(live: Value, predicted: Value) -> Vec<String> {
        let show = |value: &Option<Value>| value.as_ref().map_or("-".to_owned(), Value::to_string);
        let changes = diff(&live, &predicted, live.list_at("/metadata/managedFields"));
        changes
            .iter()
            .map(|c| format!("{}: {} > {} by {:?}", c.path, show(&c.live), show(&c.desired), c.managers))
            .collect()
    }

    #[test]
    fn each_change_names_its_managers_and_keyed_lists_match_by_name() {
        let live = json!({
            "metadata": {"resourceVersion": "7", "labels": {"a.example/b": "1"}, "managedFields": [
                {"manager": "argocd-controller", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"web\"}": {".": {}, "f:name": {}}}}}},
                {"manager": "kubectl-edit", "fieldsV1": {
                    "f:metadata": {"f:labels": {".": {}, "f:a.example/b": {}}},
                    "f:spec": {"f:nodeSelector": {}, "f:containers": {"k:{\"name\":\"web\"}": {"f:image": {}, "f:args": {}}}},
                }},
                {"manager": "injector", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"proxy\"}": {".": {}, "f:name": {}}}}}},
            ]},
            "spec": {"nodeSelector": {"disk": "hdd"}, "containers": [{"name": "proxy"}, {"name": "web", "image": "b", "args": ["-v"]}]},
        });
        let predicted = json!({
            "metadata": {"resourceVersion": "8"},
            "spec": {"nodeSelector": {"disk": "ssd"}, "containers": [{"name": "web", "image": "a", "args": ["-q"]}, {"name": "log"}]},
        });
        assert_eq!(
            lines(live, predicted),
            [
                r#"metadata.labels["a.example/b"]: "1" > - by ["kubectl-edit"]"#,
                r#"spec.containers[name=proxy]: {"name":"proxy"} > - by ["injector"]"#,
                r#"spec.containers[name=web].args[0]: "-v" > "-q" by ["kubectl-edit"]"#,
                r#"spec.containers[name=web].image: "b" > "a" by ["kubectl-edit"]"#,
                r#"spec.containers[name=log]: - > {"name":"log"} by []"#,
                r#"spec.nodeSelector.disk: "hdd" > "ssd" by ["kubectl-edit"]"#,
            ]
        );
    }

    #[test]
    fn a_change_of_order_alone_is_shown() {
        assert_eq!(
            lines(json!({"env": [{"name": "A"}, {"name": "B"}]}), json!({"env": [{"name": "B"}, {"name": "A"}]})),
            [r#"env[*].name: ["A","B"] > ["B","A"] by []"#]
        );
    }

    #[test]
    fn secret_values_are_masked_and_last_applied_is_never_shown() {
        let live = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {LAST_APPLIED: "hunter2"}},
            "data": {"same": "hunter2", "tls.key": "hunter2", "old": "hunter2"},
        });
        let predicted = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {},
            "data": {"same": "hunter2", "tls.key": "hunter3"}, "stringData": ["hunter2"],
        });
        assert_eq!(
            lines(live.clone(), predicted.clone()),
            [
                r#"data.old: "++++++++" > - by []"#,
                r#"data["tls.key"]: "++++++++" > "++++++++++++" by []"#,
                r#"stringData: - > "++++++++" by []"#,
            ]
        );
        for whole in [lines(live, Value::Null), lines(Value::Null, predicted)] {
            assert!(whole.len() > 3 && !whole.concat().contains("hunter"), "{whole:?}");
        }
    }
}
