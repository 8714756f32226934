//! The actions that need no script. Their names are Argo CD's, so its RBAC rules carry over.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;

use super::{Action, ActionError, Change, Parameter, rollout::Order};
use crate::operators::Row;

/// A Job's name becomes a label of its pods.
const MAX_JOB_NAME_LENGTH: usize = 63;

#[derive(Clone, Copy)]
enum Verb {
    Restart,
    Scale,
    /// Sets a flag of the spec.
    Set(&'static str, bool),
    CreateJob,
    Steer(Order),
}

fn verbs(object: &Value) -> Vec<(&'static str, Verb)> {
    let (restart, scale) = (("restart", Verb::Restart), ("scale", Verb::Scale));
    let (mut verbs, flag) = match (object.group(), object.kind()) {
        ("apps", "Deployment") => (vec![restart, scale], Some("paused")),
        ("argoproj.io", "Rollout") => {
            let orders = Order::ALL.map(|(name, order)| (name, Verb::Steer(order)));
            ([restart, scale].into_iter().chain(orders).collect(), Some("paused"))
        }
        ("apps", "StatefulSet") => (vec![restart, scale], None),
        ("apps", "DaemonSet") => (vec![restart], None),
        ("batch", "CronJob") => (vec![("create-job", Verb::CreateJob)], Some("suspend")),
        ("batch", "Job") => (Vec::new(), Some("suspend")),
        (group, kind) => (Vec::new(), Row::find(group, kind).and_then(|row| row.suspend_flag.as_deref())),
    };
    if let Some(flag) = flag {
        verbs.push((if flag == "paused" { "pause" } else { "suspend" }, Verb::Set(flag, true)));
        verbs.push(("resume", Verb::Set(flag, false)));
    }
    verbs
}

pub(super) fn list(object: &Value) -> Vec<Action> {
    let offer = |(name, verb): (&str, Verb)| Action {
        name: name.to_owned(),
        disabled: match verb {
            Verb::Set(flag, false) => object["spec"][flag] != true && !waits_at_a_step(object),
            Verb::Set(flag, true) => object["spec"][flag] == true,
            Verb::Steer(order) => !order.is_possible(object),
            _ => false,
        },
        params: matches!(verb, Verb::Scale).then(|| Parameter { name: "replicas".to_owned() }).into_iter().collect(),
        ..Action::default()
    };
    verbs(object).into_iter().map(offer).collect()
}

/// A Rollout that stopped at a pause step says so in its status, not in its spec.
fn waits_at_a_step(object: &Value) -> bool {
    object.kind() == "Rollout" && !object.list_at("/status/pauseConditions").is_empty()
}

pub(super) fn plan(
    object: &Value,
    name: &str,
    parameters: &BTreeMap<String, String>,
    now: Timestamp,
) -> Result<Vec<Change>, ActionError> {
    let Some((_, verb)) = verbs(object).into_iter().find(|(listed, _)| *listed == name) else {
        return Err(ActionError::Script(format!("discovery.lua offers {name}, but no action.lua defines it")));
    };
    if let Some(unknown) = parameters.keys().find(|key| !(matches!(verb, Verb::Scale) && *key == "replicas")) {
        return Err(ActionError::Parameter(format!("the action {name} has no parameter {unknown}")));
    }
    let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let spec = match verb {
        Verb::CreateJob => return Ok(vec![Change::Create(job_of(object, now))]),
        Verb::Steer(order) => return Ok(order.changes(object)),
        Verb::Restart if object.kind() == "Rollout" => json!({"restartAt": time}),
        Verb::Restart => {
            json!({"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": time}}}})
        }
        Verb::Scale => {
            let replicas =
                parameters.get("replicas").and_then(|text| text.trim().parse::<i32>().ok()).filter(|count| *count >= 0);
            let problem = "the action scale needs the parameter replicas, a whole number from 0 up";
            json!({"replicas": replicas.ok_or_else(|| ActionError::Parameter(problem.to_owned()))?})
        }
        Verb::Set(flag, value) => json!({flag: value}),
    };
    let leaves_step = matches!(verb, Verb::Set(_, false)) && waits_at_a_step(object);
    let status = leaves_step.then(|| Change::PatchStatus(json!({"status": {"pauseConditions": null}})));
    Ok(status.into_iter().chain([Change::Patch(json!({"spec": spec}))]).collect())
}

/// The Job that `kubectl create job --from=cronjob/NAME` would make.
fn job_of(cron_job: &Value, now: Timestamp) -> Value {
    let template = &cron_job["spec"]["jobTemplate"];
    let suffix = now.strftime("-%y%m%d%H%M%S").to_string();
    let stem: String = cron_job.name().chars().take(MAX_JOB_NAME_LENGTH - suffix.len()).collect();
    let mut job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": format!("{}{suffix}", stem.trim_end_matches(['-', '.'])),
            "namespace": cron_job.namespace(),
            "ownerReferences": [{
                "apiVersion": cron_job.api_version(),
                "kind": cron_job.kind(),
                "name": cron_job.name(),
                "uid": cron_job.uid(),
                "controller": true,
            }],
        },
        "spec": template["spec"],
    });
    for field in ["labels", "annotations"] {
        if template["metadata"][field].is_object() {
            job["metadata"][field] = template["metadata"][field].clone();
        }
    }
    job.set_annotation("cronjob.kubernetes.io/instantiate", "manual");
    job
}
