use super::*;
use crate::testing::{configured, object};

fn names(checks: &Checks, object: &Value) -> Vec<String> {
    let label = |action: Action| if action.disabled { format!("({})", action.name) } else { action.name };
    checks.actions(object).unwrap().into_iter().map(label).collect()
}

fn plan(checks: &Checks, object: &Value, name: &str, parameters: &[(&str, &str)]) -> Result<Vec<Change>, String> {
    let parameters = parameters.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let now = "2026-03-04T05:06:07.5Z".parse().unwrap();
    checks.plan_action(object, name, &parameters, now).map_err(|error| error.to_string())
}

fn patch(spec: Value) -> Result<Vec<Change>, String> {
    Ok(vec![Change::Patch(json!({"spec": spec}))])
}

#[test]
fn workloads_restart_scale_and_pause() {
    let (checks, web) = (Checks::default(), object("apps/v1 Deployment", "metadata: {name: web}"));
    assert_eq!(names(&checks, &web), ["pause", "restart", "(resume)", "scale"]);
    assert_eq!(
        plan(&checks, &web, "restart", &[]),
        patch(
            json!({"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-03-04T05:06:07Z"}}}})
        )
    );
    assert_eq!(plan(&checks, &web, "scale", &[("replicas", "0")]), patch(json!({"replicas": 0})));
    assert_eq!(plan(&checks, &web, "pause", &[]), patch(json!({"paused": true})));
}

#[test]
fn a_wrong_request_says_what_would_be_right() {
    let (checks, web) = (Checks::default(), object("apps/v1 Deployment", "metadata: {name: web}"));
    let error = |name, parameters| plan(&checks, &web, name, parameters).unwrap_err();
    assert_eq!(error("stop", &[]), "Deployment web has no action \"stop\"; it has: pause, restart, resume, scale");
    assert!(error("resume", &[]).contains("disabled"));
    assert!(error("scale", &[]).contains("needs the parameter replicas"));
    assert!(error("scale", &[("replicas", "-1")]).contains("from 0 up"));
    assert!(error("restart", &[("replicas", "1")]).contains("no parameter replicas"));
}

#[test]
fn operators_kinds_suspend_and_resume() {
    let checks = Checks::default();
    let release = object("helm.toolkit.fluxcd.io/v2 HelmRelease", "spec: {suspend: true}");
    assert_eq!(names(&checks, &release), ["resume", "(suspend)"]);
    assert_eq!(plan(&checks, &release, "resume", &[]), patch(json!({"suspend": false})));
    let canary = object("argoproj.io/v1alpha1 Rollout", "status: {pauseConditions: [{reason: CanaryPauseStep}]}");
    assert_eq!(
        plan(&checks, &canary, "resume", &[]).unwrap()[0],
        Change::PatchStatus(json!({"status": {"pauseConditions": null}}))
    );
    assert!(names(&checks, &object("x.example/v1 Db", "")).is_empty());
}

#[test]
fn a_cron_job_runs_now_as_a_job_that_it_owns() {
    let name = "n".repeat(52);
    let body = format!(
        "metadata: {{name: {name}, namespace: ops, uid: u}}, spec: {{jobTemplate: {{metadata: {{labels: {{a: b}}}}, spec: {{backoffLimit: 1}}}}}}"
    );
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "spec": {"backoffLimit": 1},
        "metadata": {
            "name": format!("{}-260304050607", &name[..50]), "namespace": "ops", "labels": {"a": "b"},
            "annotations": {"cronjob.kubernetes.io/instantiate": "manual"},
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "uid": "u", "controller": true}],
        },
    });
    assert_eq!(
        plan(&Checks::default(), &object("batch/v1 CronJob", &body), "create-job", &[]),
        Ok(vec![Change::Create(job)])
    );
}

const SCRIPTED: &str = r#"
discovery.lua: |
  return {retag = {params = {{name = "tag"}}}, backup = {}, stray = {}, off = {disabled = true}}
definitions:
- name: retag
  action.lua: |
    obj.spec.containers[1].image = actionParams["tag"]
    obj.spec.old = nil
    obj.status = {note = "retagged"}
    return obj
- name: backup
  action.lua: |
    local backup = {apiVersion = "x.example/v1", kind = "Backup", spec = {of = obj.metadata.name}}
    return {{operation = "create", resource = backup}, {operation = "patch", resource = obj}}
- name: stray
  action.lua: obj.metadata.name = "other" return obj
"#;

#[test]
fn scripted_actions_become_minimal_changes() {
    let checks = configured(&[("resource.customizations.actions.apps_DaemonSet", SCRIPTED)]);
    let set = object(
        "apps/v1 DaemonSet",
        "metadata: {name: a, labels: {}}, spec: {old: 1, unset: null, containers: [{image: v1, resources: {}}]}",
    );
    assert_eq!(names(&checks, &set), ["backup", "(off)", "retag", "stray"]);
    assert_eq!(checks.actions(&set).unwrap()[2].params[0].name, "tag");
    assert_eq!(
        plan(&checks, &set, "retag", &[("tag", "v2")]).unwrap(),
        [
            Change::PatchStatus(json!({"status": {"note": "retagged"}})),
            Change::Patch(json!({"spec": {"old": null, "containers": [{"image": "v2", "resources": {}}]}})),
        ]
    );
    let backup = json!({"apiVersion": "x.example/v1", "kind": "Backup", "spec": {"of": "a"}});
    assert_eq!(plan(&checks, &set, "backup", &[]).unwrap(), [Change::Create(backup)]);
    assert!(plan(&checks, &set, "stray", &[]).unwrap_err().contains("only the object that it runs on"));
}

#[test]
fn built_in_actions_can_be_merged_in() {
    let setting = format!("mergeBuiltinActions: true{SCRIPTED}");
    let checks = configured(&[("resource.customizations.actions.apps_DaemonSet", &setting)]);
    assert_eq!(names(&checks, &object("apps/v1 DaemonSet", "")), ["backup", "(off)", "restart", "retag", "stray"]);
}
