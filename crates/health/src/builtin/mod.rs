//! Rules for Kubernetes' own kinds, and for the two of Argo's that need code.

pub(crate) mod application;
mod pod;
#[cfg(test)]
mod tests;
mod workload;

use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Health,
    Status::{Degraded, Healthy, Progressing, Suspended, Unknown},
    condition::{Condition, behind},
};

pub(crate) fn assess(object: &Value) -> Option<Health> {
    let rule = match (object.group(), object.kind()) {
        ("", "PersistentVolumeClaim") => claim,
        ("", "Pod") => pod::assess,
        ("", "Service") => service,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
        ("apiregistration.k8s.io", "APIService") => api_service,
        ("apps", "DaemonSet") => workload::daemon_set,
        ("apps", "Deployment") => workload::deployment,
        ("apps", "ReplicaSet") => workload::replica_set,
        ("apps", "StatefulSet") => workload::stateful_set,
        ("argoproj.io", "Workflow") => workflow,
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaler,
        ("batch", "CronJob") => cron_job,
        ("batch", "Job") => job,
        ("extensions" | "networking.k8s.io", "Ingress") => load_balancer,
        ("policy", "PodDisruptionBudget") => disruption_budget,
        _ => return None,
    };
    Some(rule(object))
}

/// The object's `status.message`, or else `fallback`.
fn message_or<'a>(object: &'a Value, fallback: &'a str) -> &'a str {
    Some(object.str_at("/status/message")).filter(|message| !message.is_empty()).unwrap_or(fallback)
}

fn claim(claim: &Value) -> Health {
    match claim.str_at("/status/phase") {
        "Bound" => Healthy.because("Bound to a volume"),
        "Pending" => Progressing.because("Waiting for a volume"),
        "Lost" => Degraded.because("Its volume no longer exists"),
        _ => Unknown.because("The claim has no known phase"),
    }
}

fn service(service: &Value) -> Health {
    match service.str_at("/spec/type") {
        "LoadBalancer" => load_balancer(service),
        _ => Healthy.because(""),
    }
}

fn load_balancer(object: &Value) -> Health {
    match object.list_at("/status/loadBalancer/ingress") {
        [] => Progressing.because("Waiting for a load balancer to give it an address"),
        _ => Healthy.because("The load balancer has an address"),
    }
}

fn definition(definition: &Value) -> Health {
    let find = |name| Condition::find(definition, name);
    if let Some(terminating) = Condition::find_true(definition, "Terminating") {
        return terminating.gives(Progressing);
    }
    let refused = find("NamesAccepted").filter(Condition::is_false);
    if let Some(fault) = refused.or_else(|| Condition::find_true(definition, "NonStructuralSchema")) {
        return fault.gives(Degraded);
    }
    match find("Established") {
        Some(established) if established.is_true() => Healthy.because("Established"),
        _ => Progressing.because("Waiting for the API server to establish it"),
    }
}

fn api_service(service: &Value) -> Health {
    match Condition::find(service, "Available") {
        Some(available) => available.gives(if available.is_true() { Healthy } else { Progressing }),
        None => Progressing.because("Waiting for the API server to check it"),
    }
}

fn workflow(workflow: &Value) -> Health {
    let phase = workflow.str_at("/status/phase");
    let status = match phase {
        "" | "Pending" | "Running" => Progressing,
        "Succeeded" => Healthy,
        "Failed" | "Error" => Degraded,
        _ => Unknown,
    };
    status.because(message_or(workflow, if phase.is_empty() { "Waiting to start" } else { phase }))
}

fn autoscaler(autoscaler: &Value) -> Health {
    // Version 1 has no field for conditions, and carries them in an annotation.
    let annotated: Vec<Value> = autoscaler
        .annotation("autoscaling.alpha.kubernetes.io/conditions")
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let conditions = || Condition::all(autoscaler).chain(annotated.iter().map(Condition::read));
    let failed = |condition: &Condition| {
        matches!(
            condition.reason,
            "FailedGetScale"
                | "FailedUpdateScale"
                | "FailedGetResourceMetric"
                | "FailedGetObjectMetric"
                | "FailedGetPodsMetric"
                | "FailedGetExternalMetric"
                | "FailedComputeMetricsReplicas"
                | "InvalidSelector"
        )
    };
    if let Some(failure) = conditions().find(failed) {
        return failure.gives(Degraded);
    }
    conditions()
        .find(|condition| matches!(condition.name, "AbleToScale" | "ScalingLimited") && condition.is_true())
        .map_or_else(|| Progressing.because("Waiting for the autoscaler to start"), |working| working.gives(Healthy))
}

/// Argo CD takes a resumed Job, with `Suspended` false, for finished. It is still running.
fn job(job: &Value) -> Health {
    for (name, status) in [("Failed", Degraded), ("Complete", Healthy), ("Suspended", Suspended)] {
        if let Some(condition) = Condition::find_true(job, name) {
            return condition.gives(status);
        }
    }
    let [active, succeeded, failed] =
        ["/status/active", "/status/succeeded", "/status/failed"].map(|count| job.int_at(count).unwrap_or(0));
    Progressing.because(format!("Pods: {active} running, {succeeded} succeeded, {failed} failed"))
}

/// A CronJob is never Progressing: a wave would wait for as long as its Job happened to run.
fn cron_job(cron_job: &Value) -> Health {
    if cron_job.bool_at("/spec/suspend") == Some(true) {
        return Suspended.because("The schedule is suspended");
    }
    let time = |pointer| cron_job.str_at(pointer).parse::<jiff::Timestamp>().ok();
    let Some(scheduled) = time("/status/lastScheduleTime") else {
        return Healthy.because("Waiting for its first run");
    };
    if !cron_job.list_at("/status/active").is_empty() {
        return Healthy.because("A Job is running");
    }
    match time("/status/lastSuccessfulTime") {
        Some(succeeded) if succeeded >= scheduled => Healthy.because("The last run succeeded"),
        _ => Degraded.because(format!("The run scheduled for {scheduled} did not succeed")),
    }
}

/// Allowing no disruption is a budget at work, as with one replica; only a failed sync is a fault.
fn disruption_budget(budget: &Value) -> Health {
    let allowed = Condition::find(budget, "DisruptionAllowed");
    if let Some(failure) = allowed.filter(|allowed| allowed.is_false() && allowed.reason != "InsufficientPods") {
        return failure.gives(Degraded);
    }
    if budget["status"].is_null() {
        return Progressing.because("Waiting for the controller to see it");
    }
    behind(budget, budget.int_at("/status/observedGeneration").unwrap_or(0)).unwrap_or_else(|| {
        let [healthy, needed] =
            ["/status/currentHealthy", "/status/desiredHealthy"].map(|count| budget.int_at(count).unwrap_or(0));
        Healthy.because(format!("{healthy} pods are healthy; the budget asks for {needed}"))
    })
}
