//! Decides which Applications Swell must leave alone for now, and says why in their status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{Condition, Time, handover, names, switching};
use swell_manifest::Object;

use crate::{application::Application, runner::Runner};

/// The controller writes as this field manager. Under Argo CD's name, a parent Application applies this one's spec.
pub const FIELD_MANAGER: &str = "swell-controller";
/// So many Applications are refreshed to see whether another controller still runs. One of them may have a slow repository.
const ASKED: usize = 3;

/// Says why nothing is written for an Application.
#[derive(Clone, Debug, PartialEq)]
pub enum Pause {
    /// Argo CD's controller runs as this workload in the hub's namespace.
    ArgoCd(String),
    /// A controller that runs elsewhere has written its status as this field manager.
    OtherController(String),
    /// It is being moved to Argo CD, by the move with this id.
    Stopping(String),
    /// It was created by a restore that is not complete.
    Restore,
    /// The generator gave this reason.
    Annotated(String),
    /// It is compiled, came from a backup, and has not been compiled again.
    UnconfirmedCopy,
    /// It is being deleted, perhaps only because the reference to this owner came from a backup.
    CopiedOwner(String),
}

/// Knows the causes of pauses on the hub as a whole.
#[derive(Default)]
pub struct Pauses {
    pub argo_cd: Option<String>,
    pub restore_start: Option<Timestamp>,
    /// By uid, the Applications whose status another controller writes.
    contested: BTreeMap<String, Contested>,
    is_probing: bool,
}

struct Contested {
    namespace: String,
    name: String,
    manager: String,
}

impl Pauses {
    /// Looks at who made a change to an Application. `after` was read from `object`.
    pub fn notice(&mut self, object: &Value, before: &Application, after: &Application) {
        if (self.argo_cd.is_none() || after.is_moved())
            && let Some(manager) = other_controller(object, before, after)
        {
            let contested = Contested { namespace: after.namespace.clone(), name: after.name.clone(), manager };
            self.contested.entry(after.uid.clone()).or_insert(contested);
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.contested.remove(uid);
    }

    /// The namespaces and names of the Applications to refresh, if a probe for the other controller is due.
    pub fn start_probe(&mut self) -> Option<Vec<(String, String)>> {
        if self.is_probing || self.contested.is_empty() {
            return None;
        }
        self.is_probing = true;
        Some(self.contested.values().take(ASKED).map(|app| (app.namespace.clone(), app.name.clone())).collect())
    }

    pub fn end_probe(&mut self, is_answered: bool) {
        self.is_probing = false;
        if !is_answered {
            self.contested.clear();
        }
    }

    pub fn of(&self, app: &Application) -> Option<Pause> {
        if app.is_skipped() {
            return None;
        }
        // Argo CD would not finish an automatic sync of Swell's.
        if let Runner::Stopping(id) = &app.runner
            && app.status.operation_state.as_ref().is_none_or(|state| state.is_finished())
        {
            return Some(Pause::Stopping(id.clone()));
        }
        if let Some(workload) = self.argo_cd.as_ref().filter(|_| !app.is_moved()) {
            return Some(Pause::ArgoCd(workload.clone()));
        }
        if let Some(contested) = self.contested.get(&app.uid) {
            return Some(Pause::OtherController(contested.manager.clone()));
        }
        if app.is_deleted() {
            let time = |text: &String| text.parse::<Timestamp>().ok();
            let is_approved = app.annotations.get(names::DELETION_APPROVED).and_then(time) >= time(&app.deleted_at);
            let deletes = app.finalizers.iter().any(|finalizer| handover::is_swells_finalizer(finalizer));
            return if deletes && !is_approved { app.copied_owner.clone().map(Pause::CopiedOwner) } else { None };
        }
        if self.restore_start.is_some_and(|start| start <= app.created.timestamp()) {
            return Some(Pause::Restore);
        }
        let annotated = app.annotations.get(handover::PAUSED).cloned().map(Pause::Annotated);
        annotated.or(app.is_unconfirmed_copy.then_some(Pause::UnconfirmedCopy))
    }
}

impl Pause {
    fn condition(&self, app: &Application) -> Condition {
        let message = match self {
            Self::ArgoCd(workload) => format!(
                "Argo CD's controller runs on the same Applications, as the {workload}. Swell writes nothing until that is \
                 scaled to 0"
            ),
            Self::OtherController(manager) => format!(
                "another controller, such as Argo CD's, runs this Application too: {manager} has written its status. Swell \
                 writes nothing until that has stopped"
            ),
            Self::Stopping(id) => switching::stopped_message(id),
            Self::Restore => format!(
                "a restore is under way, and Swell writes nothing until it is complete. If it was interrupted, run `swell \
                 restore` again, or give it up by deleting the ConfigMap {}",
                handover::RESTORE_MARKER
            ),
            Self::Annotated(why) => why.clone(),
            Self::UnconfirmedCopy => {
                let origin = app.annotations.get(names::COMPILED_FROM).map_or("its owner", String::as_str);
                format!("it came from a backup, and waits for {origin} to be reconciled")
            }
            Self::CopiedOwner(owner) => {
                let message = format!(
                    "its deletion needs approval: the reference to its owner, {owner}, was copied, as from a backup, and \
                     Kubernetes deletes an object whose owner it cannot find. To keep its objects, remove its finalizers or \
                     run `swell restore`. To delete them, set the annotation {} to {} or later",
                    names::DELETION_APPROVED,
                    app.deleted_at
                );
                return Condition::new(Condition::DELETION_ERROR, message);
            }
        };
        Condition::new(Condition::PAUSED, message)
    }

    /// The Application with this pause among its conditions. All else stays, since it may be another controller's.
    pub fn show(&self, app: &Application, now: Time) -> Application {
        let (mut next, mut condition) = (app.clone(), self.condition(app));
        let conditions = &mut next.status.conditions;
        if !conditions.iter().any(|old| (&old.r#type, &old.message) == (&condition.r#type, &condition.message)) {
            conditions.retain(|old| old.r#type != Condition::PAUSED && old.r#type != condition.r#type);
            condition.last_transition_time = Some(now);
            conditions.push(condition);
        }
        next
    }
}

/// The field manager of another controller, if that has just compared the Application.
fn other_controller(object: &Value, before: &Application, after: &Application) -> Option<String> {
    // People and the gateway also write a status, but they do not move this time forward.
    if after.status.reconciled_at <= before.status.reconciled_at || after.is_skipped() {
        return None;
    }
    let owns_the_time = |entry: &&Value| {
        // Under Swell's CRD a status is owned whole.
        let owns = |status: &Value| status.get("f:reconciledAt").is_some() || *status == json!({});
        entry["operation"] == "Update" && entry.pointer("/fieldsV1/f:status").is_some_and(owns)
    };
    let manager = object.list_at("/metadata/managedFields").iter().find(owns_the_time)?.str_at("/manager");
    let is_controller = manager != FIELD_MANAGER && manager != "argocd-server" && !manager.starts_with("kubectl");
    is_controller.then(|| manager.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: &str = "2030-01-01T12:00:00Z";
    const EARLIER: &str = "2030-01-01T11:00:00Z";

    fn app(metadata: Value) -> Application {
        Application::read(&json!({"metadata": metadata, "spec": {}}), None)
    }

    #[test]
    fn a_deletion_under_a_copied_owner_waits_for_an_approval_that_is_not_older() {
        for (finalizer, approval, is_held) in [
            (names::RESOURCES_FINALIZER, "", true),
            (names::PRE_DELETE_FINALIZER, "", true),
            (names::RESOURCES_FINALIZER, EARLIER, true),
            (names::RESOURCES_FINALIZER, NOON, false),
            ("example.com/other", "", false),
        ] {
            let app = app(json!({
                "deletionTimestamp": NOON,
                "finalizers": [finalizer],
                "annotations": {names::DELETION_APPROVED: approval},
                "ownerReferences": [{"kind": "ApplicationSet", "name": "web", "uid": "1"}],
                "managedFields": [{"manager": "kubectl"}],
            }));
            let expected = is_held.then(|| Pause::CopiedOwner("ApplicationSet web".into()));
            assert_eq!(Pauses::default().of(&app), expected, "{finalizer} {approval}");
        }
    }

    #[test]
    fn a_restore_pauses_only_what_was_created_since_it_began() {
        let causes = Pauses { restore_start: NOON.parse().ok(), ..Pauses::default() };
        assert_eq!(causes.of(&app(json!({"creationTimestamp": EARLIER}))), None);
        let restored = app(json!({"creationTimestamp": NOON}));
        assert_eq!(causes.of(&restored), Some(Pause::Restore));

        let shown = Pause::Restore.show(&restored, Time::default());
        assert_eq!(shown.status.conditions.len(), 1);
        assert_eq!(Pause::Restore.show(&shown, Timestamp::now().into()), shown);
    }

    #[test]
    fn a_compiled_application_from_a_backup_waits_for_the_generator() {
        for (confirmed, pause) in [("old", Some(Pause::UnconfirmedCopy)), ("new", None)] {
            let app = app(json!({
                "uid": "new",
                "labels": {handover::OWNER: "a"},
                "annotations": {handover::CONFIRMED_UID: confirmed},
                "managedFields": [{"manager": "kubectl"}],
            }));
            assert_eq!(Pauses::default().of(&app), pause);
        }
    }

    #[test]
    fn only_a_newer_comparison_by_another_controller_contests_an_application() {
        for (manager, time, contests) in [
            ("argocd-application-controller", NOON, true),
            ("argocd-application-controller", EARLIER, false),
            ("swell-controller", NOON, false),
            ("kubectl-client-side-apply", NOON, false),
        ] {
            let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:status": {}}});
            let at = |time| json!({"metadata": {"managedFields": [entry]}, "status": {"reconciledAt": time}});
            let [before, after] = [EARLIER, time].map(|time| Application::read(&at(time), None));
            assert_eq!(other_controller(&at(time), &before, &after).is_some(), contests, "{manager} {time}");
        }
    }
}
