//! The built-in actions' writes, made on a real API server.

use swell_health::{Change, Checks, Status};

use crate::world::*;

fn act(case: &Case, kind: &str, name: &str, action: &str, parameters: &[(&str, &str)]) {
    let parameters = parameters.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let changes = Checks::default().plan_action(&case.get(kind, name), action, &parameters, jiff::Timestamp::now());
    for change in changes.unwrap() {
        match change {
            Change::Create(object) => case.cluster.api.create(&case.name, &object).unwrap(),
            Change::Patch(patch) => case.patch(kind, name, patch),
            Change::PatchStatus(patch) => case.patch_status(kind, name, patch["status"].clone()),
        };
    }
}

fn is(object: &Value, status: Status) -> bool {
    Checks::default().assess(object).is_some_and(|health| health.status == status)
}

#[test]
fn a_deployment_scales_restarts_and_pauses() {
    let case = Case::new();
    case.create_namespace();
    case.apply(deployment("web", "web:1"));
    act(&case, "Deployment", "web", "scale", &[("replicas", "2")]);
    case.wait("Deployment", "web", |web| is(web, Status::Healthy) && web["status"]["availableReplicas"] == 2);

    act(&case, "Deployment", "web", "pause", &[]);
    assert!(is(&case.get("Deployment", "web"), Status::Suspended));
    act(&case, "Deployment", "web", "resume", &[]);
    act(&case, "Deployment", "web", "restart", &[]);
    case.wait("Deployment", "web", |web| is(web, Status::Healthy));
    assert_eq!(case.list("ReplicaSet").len(), 2);
}

#[test]
fn a_suspended_cron_job_can_be_run_now() {
    let case = Case::new();
    case.create_namespace();
    let spec = json!({ "schedule": "0 0 29 2 *", "jobTemplate": { "spec": job("", "report:1")["spec"] } });
    let name = "n".repeat(52);
    case.apply(object("batch/v1", "CronJob", &name, json!({ "spec": spec })));
    act(&case, "CronJob", &name, "suspend", &[]);
    assert!(is(&case.get("CronJob", &name), Status::Suspended));

    act(&case, "CronJob", &name, "create-job", &[]);
    let jobs = case.list("Job");
    assert_eq!(jobs.len(), 1);
    case.wait("Job", jobs[0].name(), |job| is(job, Status::Healthy));
}
