//! Reads and rewrites `metadata.managedFields`.

use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use crate::normalize::remove;

const OUR_MANAGER: &str = "argocd-controller";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";

/// What people change objects with. Scaling and restarting are not edits.
const MANUAL_MANAGERS: [&str; 7] =
    [USER_EDIT, "kubectl-edit", "kubectl-patch", "kubectl-set", "kubectl-label", "kubectl-annotate", "kubectl-replace"];

/// The manager of the patches that users make through Swell.
pub const USER_EDIT: &str = "swell-edit";

/// Whose fields an adopted object's manifest replaces, unless the Application names another.
pub const KUBECTL_APPLY: &str = "kubectl-client-side-apply";

/// The label that Flux puts on the objects of a Kustomization.
pub const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";

/// A tool whose objects a compiled Application takes over.
#[derive(Clone, Copy, PartialEq)]
enum Predecessor {
    Flux,
    Helm,
    Sveltos,
}

impl Predecessor {
    fn of_entry(entry: &Value) -> Option<Self> {
        match entry.str_at("/manager") {
            _ if !is_main(entry) => None,
            // Its updates are finalizers, and no part of a manifest.
            "kustomize-controller" if entry["operation"] == "Apply" => Some(Self::Flux),
            "helm" | "helm-controller" => Some(Self::Helm),
            "application/apply-patch" => Some(Self::Sveltos),
            _ => None,
        }
    }

    /// The one that would have applied this manifest. A manifest may add a few fields to another tool's object, or
    /// to another release's, which must keep the rest.
    fn of_manifest(manifest: &Value, live: &Value) -> Option<Self> {
        match manifest.annotation(RELEASE_NAME) {
            _ if manifest.label(FLUX_NAME).is_some() => Some(Self::Flux),
            Some(release) => (live.annotation(RELEASE_NAME) == Some(release)).then_some(Self::Helm),
            None => Some(Self::Sveltos),
        }
    }
}

fn is_main(entry: &Value) -> bool {
    entry.str_at("/subresource").is_empty()
}

pub(crate) fn is_ours(entry: &Value) -> bool {
    entry["manager"] == OUR_MANAGER && is_main(entry)
}

pub(crate) fn is_manual(entry: &Value) -> bool {
    MANUAL_MANAGERS.contains(&entry.str_at("/manager")) && is_main(entry)
}

fn entries(live: &Value) -> &[Value] {
    live.list_at("/metadata/managedFields")
}

/// Each finalizer, and the field manager that added it, if that is on record.
pub fn finalizers(live: &Value) -> impl Iterator<Item = (&str, &str)> {
    live.list_at("/metadata/finalizers").iter().filter_map(Value::as_str).map(|name| {
        let key = format!("v:{}", json!(name));
        let owner =
            entries(live).iter().find(|entry| entry["fieldsV1"]["f:metadata"]["f:finalizers"].get(&key).is_some());
        (name, owner.map_or("", |entry| entry.str_at("/manager")))
    })
}

/// Which other entries to make our own, so that the next apply removes what Git no longer has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fold<'a> {
    /// Beside Argo CD's own client-side entry.
    pub client_side_manager: Option<&'a str>,
    pub manual_edits: bool,
    /// A manifest that replaces what Flux, Helm or Sveltos applied.
    pub successor: Option<&'a Value>,
}

impl Fold<'_> {
    fn takes(&self, entry: &Value, live: &Value) -> bool {
        if let Some((predecessor, manifest)) = Predecessor::of_entry(entry).zip(self.successor)
            && Predecessor::of_manifest(manifest, live) == Some(predecessor)
        {
            return true;
        }
        let client_side =
            is_ours(entry) || (is_main(entry) && self.client_side_manager == Some(entry.str_at("/manager")));
        entry["operation"] == "Update" && (client_side || (self.manual_edits && is_manual(entry)))
    }

    pub fn is_needed(&self, live: &Value) -> bool {
        entries(live).iter().any(|entry| self.takes(entry, live))
    }

    /// The new `managedFields`. It changes neither content nor generation.
    pub fn managed_fields(&self, live: &Value) -> Value {
        let (taken, mut kept): (Vec<_>, Vec<_>) =
            entries(live).iter().cloned().partition(|entry| is_ours(entry) || self.takes(entry, live));
        let mut fields = union(&taken);
        // Were these ours, the next apply would delete them, and so bump a Deployment's generation.
        if let Some(annotations) = fields.pointer_mut("/f:metadata/f:annotations") {
            remove(annotations, ".");
            remove(annotations, &format!("f:{}", names::LAST_APPLIED));
            if *annotations == json!({}) {
                remove(&mut fields["f:metadata"], "f:annotations");
            }
        }
        if fields["f:metadata"] == json!({}) {
            remove(&mut fields, "f:metadata");
        }
        // Argo CD's controller wrote an Application's status under the same name as it applied.
        if live.kind() == "Application" {
            remove(&mut fields, "f:status");
            remove(&mut fields, "f:operation");
        }
        kept.push(json!({
            "manager": OUR_MANAGER,
            "operation": "Apply",
            "apiVersion": taken.last().map_or(live.api_version(), |entry| entry.api_version()),
            "time": taken.last().map(|entry| &entry["time"]),
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        }));
        kept.into()
    }
}

/// Whether writing the object may take more than one apply, and so needs all of it read first.
pub fn has_history(live: &Value) -> bool {
    live.annotation(names::LAST_APPLIED).is_some()
        || Fold { client_side_manager: Some(KUBECTL_APPLY), manual_edits: true, successor: None }.is_needed(live)
        || entries(live).iter().any(|entry| Predecessor::of_entry(entry).is_some())
}

/// Whether the object came from a manifest, as opposed to being made by a controller.
pub fn was_applied(live: &Value) -> bool {
    live.annotation(names::LAST_APPLIED).is_some() || entries(live).iter().any(is_ours)
}

/// Everything that we own, as one FieldsV1 tree.
pub(crate) fn our_fields(live: &Value) -> Value {
    union(entries(live).iter().filter(|entry| is_ours(entry)))
}

/// Removes from `predicted` the fields that only people's edits own.
pub(crate) fn remove_manual_additions(predicted: &mut Value) {
    let manual = union(entries(predicted).iter().filter(|entry| is_manual(entry)));
    let others = union(entries(predicted).iter().filter(|entry| !is_manual(entry)));
    remove_fields(predicted, &manual, &others);
}

fn remove_fields(value: &mut Value, fields: &Value, spared: &Value) {
    match value {
        Value::Object(object) => object.retain(|name, child| {
            let step = format!("f:{name}");
            let Some(inner) = fields.get(&step) else { return true };
            remove_fields(child, inner, &spared[&step]);
            let emptied = *child == json!({}) || *child == json!([]);
            spared.get(&step).is_some() || !(emptied || *inner == json!({}))
        }),
        Value::Array(items) => items.retain_mut(|item| {
            let Some(inner) = item_fields(fields, item) else { return true };
            let kept = item_fields(spared, item);
            if kept.is_none() && (inner.get(".").is_some() || *inner == json!({})) {
                return false;
            }
            remove_fields(item, inner, kept.unwrap_or(&Value::Null));
            true
        }),
        _ => {}
    }
}

/// The part of a list's FieldsV1 tree that is about this item.
pub(crate) fn item_fields<'a>(list_fields: &'a Value, item: &Value) -> Option<&'a Value> {
    let names_item = |step: &str| match step.split_once(':').map(|(how, json)| (how, serde_json::from_str(json))) {
        Some(("k", Ok(Value::Object(key)))) => key.iter().all(|(name, value)| item[name] == *value),
        Some(("v", Ok(value))) => *item == value,
        _ => false,
    };
    list_fields.as_object()?.iter().find(|(step, _)| names_item(step)).map(|(_, fields)| fields)
}

fn union<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Value {
    fn merge(into: &mut Value, from: &Value) {
        for (step, inner) in from.as_object().into_iter().flatten() {
            if into[step].is_null() {
                into[step] = json!({});
            }
            merge(&mut into[step], inner);
        }
    }
    let mut all = json!({});
    entries.into_iter().for_each(|entry| merge(&mut all, &entry["fieldsV1"]));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    #[test]
    fn folding_takes_client_side_fields_but_not_the_last_applied_annotation() {
        let annotations = json!({".": {}, format!("f:{}", names::LAST_APPLIED): {}});
        let other = entry("operator", "Update", json!({"f:data": {"f:c": {}}}));
        let live = json!({"metadata": {"managedFields": [
            entry(OUR_MANAGER, "Update", json!({"f:data": {"f:a": {}}, "f:metadata": {"f:annotations": annotations}})),
            entry(OUR_MANAGER, "Apply", json!({"f:data": {"f:b": {}}})),
            other,
        ]}});
        assert!(Fold::default().is_needed(&live));

        let folded = Fold::default().managed_fields(&live);
        assert_eq!(folded[0], other);
        assert_eq!(folded[1]["fieldsV1"], json!({"f:data": {"f:a": {}, "f:b": {}}}));
        assert!(!Fold::default().is_needed(&json!({"metadata": {"managedFields": folded}})));
    }

    #[test]
    fn a_manifest_takes_only_the_fields_of_the_tool_that_it_replaces() {
        let managers = ["kustomize-controller", "helm", "helm-controller", "application/apply-patch"];
        let entries = managers.map(|manager| entry(manager, "Apply", json!({format!("f:{manager}"): {}})));
        let live = json!({"metadata": {"annotations": {RELEASE_NAME: "web"}, "managedFields": entries}});
        for (metadata, taken) in [
            (json!({"labels": {FLUX_NAME: "apps"}}), json!({"f:kustomize-controller": {}})),
            (json!({"annotations": {RELEASE_NAME: "web"}}), json!({"f:helm": {}, "f:helm-controller": {}})),
            (json!({"annotations": {RELEASE_NAME: "other"}}), json!({})),
            (json!({}), json!({"f:application/apply-patch": {}})),
        ] {
            let folded =
                Fold { successor: Some(&json!({"metadata": metadata})), ..Fold::default() }.managed_fields(&live);
            assert_eq!(folded.as_array().unwrap().last().unwrap()["fieldsV1"], taken);
        }
        assert!(!Fold::default().is_needed(&live));
    }

    #[test]
    fn only_what_people_alone_added_is_removed() {
        let item = |name: &str| format!(r#"k:{{"name":"{name}"}}"#);
        let mut object = json!({
            "metadata": {"managedFields": [
                entry(OUR_MANAGER, "Apply", json!({"f:env": {item("A"): {".": {}, "f:name": {}}}})),
                entry("kubectl-edit", "Update", json!({"f:env": {item("A"): {"f:value": {}}, item("B"): {".": {}}}, "f:extra": {"f:x": {}}})),
            ]},
            "env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "C"}],
            "extra": {"x": 1},
        });
        remove_manual_additions(&mut object);
        assert_eq!(object["env"], json!([{"name": "A"}, {"name": "C"}]));
        assert!(object.get("extra").is_none());
    }
}
