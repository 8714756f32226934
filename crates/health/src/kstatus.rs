//! Health as Flux's `wait` sees it: the rules of kstatus, except that a Job must have finished.

use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Health,
    Status::{Degraded, Healthy, Progressing},
    condition::{Condition, behind},
};

/// Current is Healthy, InProgress and Terminating are Progressing, and Failed is Degraded.
pub fn kstatus(object: &Value) -> Health {
    shortfall(object).unwrap_or_else(|| Healthy.because("Current"))
}

/// Each rule gives what keeps the object from being Current.
fn shortfall(object: &Value) -> Option<Health> {
    if object.is_deleting() {
        return Some(Progressing.because("Pending deletion"));
    }
    let unobserved = object.int_at("/status/observedGeneration").and_then(|observed| behind(object, observed));
    let abnormal = || {
        Condition::all(object).filter(Condition::is_true).find_map(|condition| match condition.name {
            "Reconciling" => Some(condition.gives(Progressing)),
            "Stalled" => Some(condition.gives(Degraded)),
            _ => None,
        })
    };
    unobserved.or_else(abnormal).or_else(|| match (object.group(), object.kind()) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") => replica_set(object),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => waiting(object.str_at("/status/phase") != "Bound", "Not bound yet"),
        ("", "Service") => waiting(
            object.str_at("/spec/type") == "LoadBalancer" && object.str_at("/spec/clusterIP").is_empty(),
            "It has no cluster IP yet",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        _ => Condition::find(object, "Ready").filter(|ready| !ready.is_true()).map(|ready| ready.gives(Progressing)),
    })
}

fn waiting(holds: bool, why: &str) -> Option<Health> {
    holds.then(|| Progressing.because(why))
}

fn count(object: &Value, counter: &str) -> i64 {
    object["status"][counter].as_i64().unwrap_or(0)
}

/// The first of these counters that is below `wanted`.
fn short(object: &Value, wanted: i64, counters: &[&str]) -> Option<Health> {
    let counter = counters.iter().find(|counter| count(object, counter) < wanted)?;
    Some(Progressing.because(format!("{counter} is {} of {wanted}", count(object, counter))))
}

fn wanted_replicas(object: &Value) -> i64 {
    object.int_at("/spec/replicas").unwrap_or(1)
}

/// These counters have reached `spec.replicas`, and no further Pod is left.
fn scaled(object: &Value, counters: &[&str]) -> Option<Health> {
    let wanted = wanted_replicas(object);
    short(object, wanted, counters).or_else(|| waiting(count(object, "replicas") > wanted, "Old Pods have yet to stop"))
}

fn deployment(deployment: &Value) -> Option<Health> {
    let progress = Condition::find(deployment, "Progressing");
    if let Some(late) = progress.filter(|progress| progress.reason == "ProgressDeadlineExceeded") {
        return Some(late.gives(Degraded));
    }
    // Without a deadline, the controller never writes that condition.
    let has_deadline = deployment.int_at("/spec/progressDeadlineSeconds").is_some_and(|limit| limit < i32::MAX.into());
    let is_rolled_out = progress.is_some_and(|done| done.is_true() && done.reason == "NewReplicaSetAvailable");
    scaled(deployment, &["replicas", "updatedReplicas", "availableReplicas", "readyReplicas"])
        .or_else(|| waiting(has_deadline && !is_rolled_out, "The rollout has not finished"))
        .or_else(|| waiting(Condition::find_true(deployment, "Available").is_none(), "Not available yet"))
}

fn stateful_set(set: &Value) -> Option<Health> {
    if set.str_at("/spec/updateStrategy/type") == "OnDelete" {
        return None;
    }
    let wanted = wanted_replicas(set);
    let is_rolling = set.str_at("/status/currentRevision") != set.str_at("/status/updateRevision");
    let updated = || match set.int_at("/spec/updateStrategy/rollingUpdate/partition") {
        Some(partition) => short(set, wanted.saturating_sub(partition), &["updatedReplicas"]),
        None => short(set, wanted, &["currentReplicas"]).or(waiting(is_rolling, "The rollout has not finished")),
    };
    scaled(set, &["replicas", "readyReplicas"]).or_else(updated)
}

fn daemon_set(set: &Value) -> Option<Health> {
    const COUNTERS: [&str; 4] = ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
    match set.int_at("/status/observedGeneration").and(set.int_at("/status/desiredNumberScheduled")) {
        Some(wanted) => short(set, wanted, &COUNTERS),
        None => Some(Progressing.because("Waiting for the controller to see it")),
    }
}

fn replica_set(set: &Value) -> Option<Health> {
    let failure = Condition::find_true(set, "ReplicaFailure").map(|failure| failure.gives(Progressing));
    failure.or_else(|| scaled(set, &["fullyLabeledReplicas", "availableReplicas", "readyReplicas"]))
}

fn job(job: &Value) -> Option<Health> {
    let failure = Condition::find_true(job, "Failed").map(|failure| failure.gives(Degraded));
    failure.or_else(|| waiting(Condition::find_true(job, "Complete").is_none(), "It has not finished"))
}

/// kstatus fails a Pod that has been unschedulable for 15 seconds. No verdict here depends on the clock.
fn pod(pod: &Value) -> Option<Health> {
    if matches!(pod.str_at("/status/phase"), "Succeeded" | "Failed") || Condition::find_true(pod, "Ready").is_some() {
        return None;
    }
    let mut containers = pod.list_at("/status/containerStatuses").iter();
    Some(match containers.find(|container| container.str_at("/state/waiting/reason") == "CrashLoopBackOff") {
        Some(container) => Degraded.because(format!("Container {} is in CrashLoopBackOff", container.str_at("/name"))),
        None => Progressing.because("Not ready yet"),
    })
}

fn definition(crd: &Value) -> Option<Health> {
    let is_refusal = |condition: &Condition| match condition.name {
        "NamesAccepted" => condition.is_false(),
        "Established" => condition.is_false() && condition.reason != "Installing",
        _ => false,
    };
    let refusal = Condition::all(crd).find(is_refusal).map(|refusal| refusal.gives(Degraded));
    refusal.or_else(|| waiting(Condition::find_true(crd, "Established").is_none(), "Not established yet"))
}

#[cfg(test)]
mod tests {
    use swell_api::names;

    use super::*;
    use crate::{Checks, testing::object};

    #[test]
    fn an_annotated_object_is_judged_as_by_flux() {
        let counters = "replicas: 1, updatedReplicas: 1, availableReplicas: 1, readyReplicas: 1";
        let rolled_out = format!(
            "spec: {{paused: true}}, status: {{{counters}, conditions: [{{type: Available, status: 'True'}}]}}"
        );
        for (kind, body, expected) in [
            ("v1 Service", "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}", Healthy),
            ("networking.k8s.io/v1 Ingress", "", Healthy),
            ("cert-manager.io/v1 Certificate", "", Healthy),
            ("x.example/v1 Db", "status: {phase: Error}", Healthy),
            ("x.example/v1 Db", "status: {conditions: [{type: Ready, status: 'False', reason: Failed}]}", Progressing),
            ("x.example/v1 Db", "status: {conditions: [{type: Stalled, status: 'True'}]}", Degraded),
            ("x.example/v1 Db", "metadata: {generation: 2}, status: {observedGeneration: 1}", Progressing),
            ("apps/v1 Deployment", &rolled_out, Healthy),
            ("apps/v1 Deployment", &format!("status: {{{counters}}}"), Progressing),
            (
                "apps/v1 Deployment",
                "status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}",
                Degraded,
            ),
            ("apps/v1 StatefulSet", "spec: {updateStrategy: {type: OnDelete}}", Healthy),
            ("apps/v1 StatefulSet", &format!("status: {{{counters}}}"), Progressing),
            ("apps/v1 DaemonSet", "status: {desiredNumberScheduled: 0}", Progressing),
            ("apps/v1 DaemonSet", "status: {observedGeneration: 1, desiredNumberScheduled: 0}", Healthy),
            ("batch/v1 Job", "status: {active: 1}", Progressing),
            ("v1 Pod", "status: {phase: Failed}", Healthy),
            ("v1 Pod", "metadata: {annotations: {helm.sh/hook: pre-install}}, status: {phase: Failed}", Degraded),
            ("v1 PersistentVolumeClaim", "status: {phase: Lost}", Progressing),
        ] {
            let mut object = object(kind, body);
            object.set_annotation(names::HEALTH_RULES, "kstatus");
            assert_eq!(Checks::default().assess(&object).unwrap().status, expected, "{kind} {body}");
        }
    }
}
