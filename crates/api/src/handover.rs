//! What marks an object that is changing hands: from a backup to a hub, or between Swell and a person or another
//! controller.

use serde_json::Value;
use swell_manifest::Object;

use crate::{Condition, foreign::FLUX, names};

/// On a compiled Application: why nothing may be written for it. The generator removes it with its next change of spec.
/// On a suspended Intent: the Application is paused, not invalid.
pub const PAUSED: &str = "swell.cd/paused";
/// On a restored object: the uid of the object that was first backed up.
pub const FIRST_UID: &str = "swell.cd/first-uid";
/// On a compiled Application that came from a backup: its own uid, once the generator has brought it up to date.
pub const CONFIRMED_UID: &str = "swell.cd/confirmed-uid";
/// The label of what the generator has compiled: a digest of the object that it stands for.
pub const OWNER: &str = "swell.cd/owner";
/// The field manager with which the generator writes what it compiles.
pub const COMPILER_MANAGER: &str = "swell-generator";
/// The ConfigMap that is in the hub's namespace from the start of a restore until it is complete.
pub const RESTORE_MARKER: &str = "swell-restore";
/// The field manager with which Swell and Argo CD write a set's Applications.
pub const SET_MANAGER: &str = "argocd-applicationset-controller";
/// The condition of a Flux object that names a running controller of Flux's. Flux keeps conditions that are not its own.
pub const OTHER_CONTROLLER: &str = "OtherController";

impl Condition {
    /// Swell writes nothing for the Application, because another controller runs it or it is being restored.
    pub const PAUSED: &str = "PausedError";
    /// Another hub with the same `installationID` holds the Application's objects.
    pub const OTHER_HUB: &str = "OtherHubError";
}

/// A uid that stays the same through a backup and a restore.
pub fn lasting_uid(object: &Value) -> &str {
    object.annotation(FIRST_UID).unwrap_or(object.uid())
}

/// An owner reference that was copied into the Application, as by `kubectl apply` of a backup. Its owner may never have
/// existed in this cluster, and the garbage collector then deletes the Application although nobody asked for that.
///
/// The API server records who wrote each reference, and gives all fields of a new object to whoever creates it.
pub fn copied_owner(application: &Value) -> Option<&Value> {
    let entries = application.list_at("/metadata/managedFields");
    application.list_at("/metadata/ownerReferences").iter().find(|owner| {
        let key = format!(r#"k:{{"uid":"{}"}}"#, owner.str_at("/uid"));
        let wrote_it = |entry: &&Value| entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].get(&key).is_some();
        let mut writers = entries.iter().filter(wrote_it).map(|entry| entry.str_at("/manager"));
        match owner.kind() {
            "ApplicationSet" => !entries.is_empty() && !writers.any(|manager| manager == SET_MANAGER),
            _ => writers.next().is_some_and(|manager| manager.starts_with("kubectl")),
        }
    })
}

/// Whether a compiled Application was created by somebody else, as from a backup, and the generator has not written it
/// since. Its sources are pinned to what may be an old commit, which it would go back to.
pub fn is_unconfirmed_copy(application: &Value) -> bool {
    let labelled =
        |entry: &Value| entry["manager"] == COMPILER_MANAGER && entry.at("/fieldsV1/f:metadata/f:labels").is_some();
    let entries = application.list_at("/metadata/managedFields");
    application.label(OWNER).is_some()
        && !entries.is_empty()
        && !entries.iter().any(labelled)
        && application.annotation(CONFIRMED_UID) != Some(application.uid())
}

/// Whether Swell lifts this finalizer of an Application, once it has deleted objects or run hooks.
pub fn is_swells_finalizer(finalizer: &str) -> bool {
    [names::RESOURCES_FINALIZER, names::PRE_DELETE_FINALIZER, names::POST_DELETE_FINALIZER]
        .iter()
        .any(|ours| finalizer.starts_with(ours))
}

/// Whether a person has suspended this Application, or this object of Flux's, with Swell or with `flux suspend`.
pub fn is_suspended_by_hand(live: &Value) -> bool {
    let is_marked = live.annotation(names::SUSPENDED).is_some();
    if is_application(live) {
        return is_marked;
    }
    // An action in the UI writes as `swell`.
    let by_command = |entry: &Value| {
        matches!(entry.str_at("/manager"), "flux" | "swell") && entry.at("/fieldsV1/f:spec/f:suspend").is_some()
    };
    live["spec"]["suspend"] == true
        && FLUX.iter().any(|kind| (kind.group, kind.kind) == (live.group(), live.kind()))
        && (is_marked || live.list_at("/metadata/managedFields").iter().any(by_command))
}

fn is_application(object: &Value) -> bool {
    (object.group(), object.kind()) == ("argoproj.io", "Application")
}

/// Changes a manifest so that writing it leaves such an object suspended.
pub fn keep_suspension(manifest: &mut Value, live: &Value) {
    if !is_suspended_by_hand(live) {
        return;
    }
    if let Some(user) = live.annotation(names::SUSPENDED) {
        manifest.set_annotation(names::SUSPENDED, user);
    }
    let (parent, field, value) = match is_application(live) {
        true => ("/spec/syncPolicy/automated", "enabled", false),
        false => ("/spec", "suspend", true),
    };
    if let Some(Value::Object(fields)) = manifest.pointer_mut(parent) {
        fields.insert(field.into(), value.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_manifest_ends_a_suspension_only_if_no_person_made_it() {
        for (manager, user, stays) in
            [("flux", None, true), ("argocd-server", Some("admin"), true), ("argocd-controller", None, false)]
        {
            let entry = json!({"manager": manager, "fieldsV1": {"f:spec": {"f:suspend": {}}}});
            let metadata = json!({"annotations": {names::SUSPENDED: user}, "managedFields": [entry]});
            let live = json!({"apiVersion": FLUX[0].api_version(), "kind": FLUX[0].kind, "metadata": metadata, "spec": {"suspend": true}});
            let mut manifest = json!({"spec": {"suspend": false}});
            keep_suspension(&mut manifest, &live);
            assert_eq!((&manifest["spec"]["suspend"], manifest.annotation(names::SUSPENDED)), (&json!(stays), user));
        }
    }

    #[test]
    fn an_owner_reference_is_a_copy_unless_the_owners_controller_wrote_it() {
        for (kind, writers, is_copy) in [
            ("ApplicationSet", &[(SET_MANAGER, "1")][..], false),
            ("ApplicationSet", &[("kubectl", "1"), (SET_MANAGER, "1")], false),
            ("ApplicationSet", &[("kubectl-client-side-apply", "1")], true),
            ("ApplicationSet", &[("terraform", "1"), (SET_MANAGER, "2")], true),
            ("Environment", &[("an-operator", "1")], false),
            ("Environment", &[("kubectl", "1")], true),
        ] {
            let entry = |(manager, uid): &(&str, &str)| {
                let references = json!({format!(r#"k:{{"uid":"{uid}"}}"#): {}});
                json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:ownerReferences": references}}})
            };
            let entries: Vec<_> = writers.iter().map(entry).collect();
            let app = json!({"metadata": {"ownerReferences": [{"kind": kind, "uid": "1"}], "managedFields": entries}});
            assert_eq!(copied_owner(&app).is_some(), is_copy, "{kind} {writers:?}");
        }
    }
}
