//! A child Application, as the waves of its parent see it.

use serde_json::Value;
use swell_api::{Condition, Reason};
use swell_manifest::Object;

use crate::{
    Health,
    Status::{self, Degraded, Healthy, Progressing, Suspended},
};

/// No opinion on a child that is synced by hand: its parent would wait for a person.
pub(crate) fn assess(app: &Value) -> Option<Health> {
    let automated = app.at("/spec/syncPolicy/automated")?;
    (automated.is_object() && automated["enabled"] != false).then(|| automated_child(app))
}

fn automated_child(app: &Value) -> Health {
    let (spec, sync, last) = (&app["spec"], &app["status"]["sync"], &app["status"]["operationState"]);
    let compared = &sync["comparedTo"];
    if !compared.is_object() || !same_sources(spec, compared) || !same_destination(spec, compared) {
        return waiting(app, "Waiting to be compared to its present spec");
    }
    if app["operation"].is_object() || matches!(last.str_at("/phase"), "Running" | "Terminating") {
        return Progressing.because(explained("Syncing", last));
    }
    if sync["status"] != "Synced" && !only_awaits_prunes(app) {
        // An older failure says nothing: the sync of the present revision is about to start.
        let result = &last["syncResult"];
        let is_present =
            same_sources(spec, result) && ["revision", "revisions"].iter().all(|key| same(&sync[key], &result[key]));
        if matches!(last.str_at("/phase"), "Failed" | "Error") && is_present {
            return Degraded.because(explained("Its sync failed", last));
        }
        return waiting(app, "Waiting to be synced");
    }
    let health = &app["status"]["health"];
    match health.str_at("/status").parse::<Status>() {
        Ok(Healthy) => Healthy.because("Synced and Healthy"),
        Ok(status @ (Degraded | Suspended)) => status.because(explained(&format!("Synced, but {status}"), health)),
        _ => Progressing.because(explained("Synced, but not yet Healthy", health)),
    }
}

/// The gate may be holding an object for a sibling that a later wave creates, so the parent must not wait for the prune.
fn only_awaits_prunes(app: &Value) -> bool {
    let is_done = |resource: &Value| resource["status"] != "OutOfSync" || resource["requiresPruning"] == true;
    app["status"]["sync"]["status"] == "OutOfSync"
        && app.list_at("/status/resources").iter().all(is_done)
        && Condition::all_of(app).iter().any(|condition| condition.cause.reason == Reason::PruneHeld)
}

/// Progressing, with the error that holds the child up if it has one. Such errors often pass.
fn waiting(app: &Value, summary: &str) -> Health {
    let error = app.list_at("/status/conditions").iter().find(|condition| condition.str_at("/type").ends_with("Error"));
    Progressing.because(explained(summary, error.unwrap_or(&Value::Null)))
}

fn explained(summary: &str, holder: &Value) -> String {
    match holder.str_at("/message") {
        "" => summary.to_owned(),
        detail => format!("{summary}: {detail}"),
    }
}

fn same_sources(spec: &Value, recorded: &Value) -> bool {
    match spec.list_at("/sources") {
        // With a hydrator the spec has no source, and the recorded one is derived.
        [] => spec["source"].is_null() || same(&spec["source"], &recorded["source"]),
        _ => same(&spec["sources"], &recorded["sources"]),
    }
}

/// The record may also hold the server that a name stands for, or the other way round.
fn same_destination(spec: &Value, recorded: &Value) -> bool {
    let (wanted, recorded) = (&spec["destination"], &recorded["destination"]);
    same(&wanted["namespace"], &recorded["namespace"])
        && ["server", "name"].iter().all(|key| is_blank(&wanted[key]) || wanted[key] == recorded[key])
}

/// Equality that forgives the empty fields which a controller drops when it copies a spec.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(left_fields), Value::Object(right_fields)) => {
            left_fields.keys().chain(right_fields.keys()).all(|key| match key.as_str() {
                // These are the user's own values, where false and absent differ.
                "valuesObject" if !left[key].is_null() && !right[key].is_null() => left[key] == right[key],
                _ => same(&left[key], &right[key]),
            })
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        _ => left == right || (is_blank(left) && is_blank(right)),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Checks, testing::configured};

    /// A settled child, with each pointer set to its value.
    fn child(edits: &[(&str, Value)]) -> Value {
        let source = json!({"repoURL": "https://git.example/a", "path": "web", "helm": {"valuesObject": {"a": 1}}});
        let mut app = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "spec": {"source": source, "destination": {"name": "edge", "namespace": "web"}, "syncPolicy": {"automated": {}}},
            "status": {
                "health": {"status": "Healthy"},
                "sync": {"status": "Synced", "revision": "b", "comparedTo": {
                    "source": source, "destination": {"name": "edge", "server": "https://edge.example", "namespace": "web"},
                }},
                "operationState": {"phase": "Succeeded", "syncResult": {"revision": "b", "source": source}},
            },
        });
        for (pointer, value) in edits {
            *pointer.split('/').skip(1).fold(&mut app, |place, key| &mut place[key]) = value.clone();
        }
        app
    }

    fn status(edits: &[(&str, Value)]) -> Option<Status> {
        Checks::default().assess(&child(edits)).map(|health| health.status)
    }

    #[test]
    fn a_settled_child_is_healthy_whatever_empty_fields_its_spec_has() {
        assert_eq!(status(&[]), Some(Healthy));
        assert_eq!(status(&[("/spec/source/directory", json!({"recurse": false, "jsonnet": {}}))]), Some(Healthy));
    }

    #[test]
    fn an_old_or_unfinished_status_does_not_pass() {
        for edit in [
            ("/status", json!(null)),
            ("/spec/source/path", json!("other")),
            ("/spec/source/helm/valuesObject/enabled", json!(false)),
            ("/spec/sources", json!([{"path": "web"}])),
            ("/spec/destination/name", json!("core")),
            ("/spec/destination/namespace", json!("")),
            ("/operation", json!({"sync": {}})),
            ("/status/operationState/phase", json!("Running")),
            ("/status/sync/status", json!("OutOfSync")),
            ("/status/health/status", json!("Missing")),
        ] {
            assert_eq!(status(std::slice::from_ref(&edit)), Some(Progressing), "{edit:?}");
        }
    }

    #[test]
    fn a_prune_that_the_gate_holds_does_not_hold_the_parent() {
        let held = |message: &str, requires_pruning: bool| {
            status(&[
                ("/status/sync/status", json!("OutOfSync")),
                ("/status/resources", json!([{"status": "OutOfSync", "requiresPruning": requires_pruning}])),
                ("/status/conditions", json!([{"type": "WaitingWarning", "message": message}])),
            ])
        };
        assert_eq!(held("waiting to prune ConfigMap ns/x: application web wants it", true), Some(Healthy));
        assert_eq!(held("waiting to prune ConfigMap ns/x: application web wants it", false), Some(Progressing));
        assert_eq!(held("waiting to prune until the hub can be reached again", true), Some(Progressing));
    }

    #[test]
    fn only_a_failure_of_the_present_revision_is_degraded() {
        let out_of_sync = ("/status/sync/status", json!("OutOfSync"));
        let failed = ("/status/operationState/phase", json!("Failed"));
        let degraded = ("/status/health/status", json!("Degraded"));
        let newer = ("/status/sync/revision", json!("c"));
        assert_eq!(status(std::slice::from_ref(&degraded)), Some(Degraded));
        assert_eq!(status(&[out_of_sync.clone(), failed.clone()]), Some(Degraded));
        assert_eq!(status(&[out_of_sync, failed, degraded, newer]), Some(Progressing));
    }

    #[test]
    fn a_manual_child_holds_nothing_up_and_the_rule_can_be_turned_off() {
        assert_eq!(status(&[("/spec/syncPolicy", json!({}))]), None);
        assert_eq!(status(&[("/spec/syncPolicy/automated/enabled", json!(false))]), None);
        assert_eq!(configured(&[("swell.health.applications", "false")]).assess(&child(&[])), None);
    }
}
