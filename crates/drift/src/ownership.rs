//! Reads and rewrites `metadata.managedFields`.

mod departed;

use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use self::departed::Earlier;
use crate::{client_side::last_applied, normalize::remove};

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

/// Whether the entry is that of another tool that deploys manifests, as opposed to a controller's.
fn is_deployer(entry: &Value) -> bool {
    let is_kubectl = matches!(entry.str_at("/manager"), "kubectl" | "kubectl-create") && is_main(entry);
    is_kubectl || Predecessor::of_entry(entry).is_some()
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
    /// What has left this manifest is taken from the tools that deployed the object earlier.
    pub manifest: Option<&'a Value>,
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
        entries(live).iter().any(|entry| self.takes(entry, live)) || !departed::is_empty(&self.departed(live))
    }

    /// The fields that have left the manifest, and that another tool's entry would keep alive.
    fn departed(&self, live: &Value) -> Value {
        let theirs = union(entries(live).iter().filter(|entry| is_deployer(entry)));
        if self.manifest.is_none() || departed::is_empty(&theirs) {
            return json!({});
        }
        let (owned, last) = (our_fields(live), last_applied(live));
        departed::among(&theirs, Earlier { owned: Some(&owned), last_applied: last.as_ref() }, self.manifest)
    }

    /// Removes those fields from a dry run's answer, which was given before they were taken.
    pub(crate) fn remove_departed(&self, predicted: &mut Value, live: &Value) {
        let departed = self.departed(live);
        if !departed::is_empty(&departed) {
            let others = union(entries(predicted).iter().filter(|entry| !is_deployer(entry)));
            remove_fields(predicted, &departed, &others);
        }
    }

    /// All that is ours after folding, as one FieldsV1 tree.
    pub fn fields(&self, live: &Value) -> Value {
        let mut fields = union(entries(live).iter().filter(|entry| is_ours(entry) || self.takes(entry, live)));
        merge(&mut fields, &self.departed(live));
        fields
    }

    /// The new `managedFields`. It changes neither content nor generation.
    pub fn managed_fields(&self, live: &Value) -> Value {
        let (taken, mut kept): (Vec<_>, Vec<_>) =
            entries(live).iter().cloned().partition(|entry| is_ours(entry) || self.takes(entry, live));
        let (mut fields, departed) = (self.fields(live), self.departed(live));
        for entry in kept.iter_mut().filter(|entry| is_deployer(entry)) {
            departed::subtract(&mut entry["fieldsV1"], &departed);
        }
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
pub fn needs_field_manager_migration(live: &Value) -> bool {
    live.annotation(names::LAST_APPLIED).is_some()
        || Fold { client_side_manager: Some(KUBECTL_APPLY), manual_edits: true, ..Fold::default() }.is_needed(live)
        || entries(live).iter().any(is_deployer)
}

/// Whether another tool deployed the object, and nothing records which of its fields are the manifest's.
pub(crate) fn awaits_adoption(live: &Value) -> bool {
    !was_applied(live) && entries(live).iter().any(is_deployer)
}

/// Whether some manager's fields are recorded under another API version.
pub fn has_other_versions(live: &Value, api_version: &str) -> bool {
    entries(live).iter().any(|entry| entry.api_version() != api_version)
}

/// Records all of these `managedFields` under one API version, which must have the same paths as the others.
pub fn align_versions(entries: &mut Value, api_version: &str) {
    let mut aligned: Vec<Value> = Vec::new();
    for mut entry in entries.as_array_mut().map(std::mem::take).unwrap_or_default() {
        entry["apiVersion"] = api_version.into();
        let is_same =
            |other: &&mut Value| ["manager", "operation", "subresource"].iter().all(|key| other[key] == entry[key]);
        match aligned.iter_mut().find(is_same) {
            Some(same) => merge(&mut same["fieldsV1"], &entry["fieldsV1"]),
            None => aligned.push(entry),
        }
    }
    *entries = aligned.into();
}

/// The fields that we own and that `manifest` lacks, as a FieldsV1 tree.
pub fn departed_fields(live: &Value, manifest: &Value) -> Value {
    let owned = our_fields(live);
    departed::among(&owned, Earlier { owned: Some(&owned), last_applied: None }, Some(manifest))
}

/// Whether the object came from a manifest, as opposed to being made by a controller.
pub fn was_applied(live: &Value) -> bool {
    live.annotation(names::LAST_APPLIED).is_some() || entries(live).iter().any(is_ours)
}

/// Whether we have ever applied the object server-side.
pub fn was_applied_by_us(live: &Value) -> bool {
    entries(live).iter().any(|entry| is_ours(entry) && entry["operation"] == "Apply")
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

/// Removes what the FieldsV1 tree `fields` names and `spared` does not.
pub fn remove_fields(value: &mut Value, fields: &Value, spared: &Value) {
    match value {
        _ if fields.is_null() => {}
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

fn merge(into: &mut Value, from: &Value) {
    for (step, inner) in from.as_object().into_iter().flatten() {
        if into[step].is_null() {
            into[step] = json!({});
        }
        merge(&mut into[step], inner);
    }
}

fn union<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Value {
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
    fn a_field_that_left_is_taken_from_other_tools_but_not_from_controllers() {
        let fields = |names: &[&str]| json!({"f:data": Value::from_iter(names.iter().map(|name| (format!("f:{name}"), json!({}))))});
        let live = json!({"metadata": {"managedFields": [
            entry("helm", "Update", fields(&["gone", "helms", "stays"])),
            entry("operator", "Apply", fields(&["gone"])),
            entry(OUR_MANAGER, "Apply", fields(&["gone", "stays"])),
        ]}});
        let (before, after) = (json!({"data": {"gone": "", "stays": ""}}), json!({"data": {"stays": ""}}));
        assert!(!Fold { manifest: Some(&before), ..Fold::default() }.is_needed(&live));

        let fold = Fold { manifest: Some(&after), ..Fold::default() };
        assert!(fold.is_needed(&live));
        let folded = fold.managed_fields(&live);
        assert_eq!(
            [&folded[0]["fieldsV1"], &folded[1]["fieldsV1"]],
            [&fields(&["helms", "stays"]), &fields(&["gone"])]
        );
        assert!(!fold.is_needed(&json!({"metadata": {"managedFields": folded}})));
    }

    #[test]
    fn a_managers_records_of_two_versions_become_one() {
        let mut entries = json!([entry("a", "Update", json!({"f:x": {}})), entry("a", "Update", json!({"f:y": {}}))]);
        entries[1]["apiVersion"] = "v2".into();
        align_versions(&mut entries, "v1");
        assert_eq!(entries, json!([entry("a", "Update", json!({"f:x": {}, "f:y": {}}))]));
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
