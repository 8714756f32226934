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

#[test]
fn a_rollout_is_steered_only_in_the_middle_of_an_update() {
    let checks = Checks::default();
    let rollout = |status: &str| {
        let spec = "{paused: true, strategy: {canary: {steps: [{setWeight: 20}, {pause: {}}]}}}";
        object("argoproj.io/v1alpha1 Rollout", &format!("spec: {spec}, status: {{stableRS: a, {status}}}"))
    };
    for (status, possible) in [
        ("currentPodHash: a, currentStepIndex: 2", &[][..]),
        ("currentPodHash: b, currentStepIndex: 1", &["abort", "promote-full", "skip-current-step"]),
        ("currentPodHash: b, currentStepIndex: 2", &["abort", "promote-full"]),
        ("currentPodHash: b, currentStepIndex: 0, abort: true", &["promote-full", "retry"]),
    ] {
        let mut offered = names(&checks, &rollout(status));
        offered.retain(|name| ["abort", "promote-full", "retry", "skip-current-step"].contains(&name.as_str()));
        assert_eq!(offered, possible, "{status}");
    }

    let order = |status: Value| Change::PatchStatus(json!({"status": status}));
    let (updating, aborted) =
        (rollout("currentPodHash: b, currentStepIndex: 1"), rollout("currentPodHash: b, abort: true"));
    let unpause = Change::Patch(json!({"spec": {"paused": false}}));
    for (object, name, changes) in [
        (&updating, "abort", vec![order(json!({"abort": true}))]),
        (&aborted, "retry", vec![order(json!({"abort": false}))]),
        (&updating, "promote-full", vec![order(json!({"promoteFull": true})), unpause]),
        (&updating, "skip-current-step", vec![order(json!({"currentStepIndex": 2, "pauseConditions": null}))]),
    ] {
        assert_eq!(plan(&checks, object, name, &[]), Ok(changes), "{name}");
    }
}

#[test]
fn the_settings_lie_over_a_folder_and_that_over_what_is_built_in() {
    let dir = tempfile::tempdir().unwrap();
    for (path, source) in [
        ("apps/Deployment/health.lua", "return {status = 'Degraded'}"),
        ("apps/Deployment/actions/discovery.lua", "return {drain = {}}"),
        ("apps/Deployment/actions/drain/action.lua", "obj.spec.replicas = 0 return obj"),
    ] {
        let path = dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, source).unwrap();
    }
    let with = |settings: &[(&str, &str)]| configured(settings).with_folder(crate::ScriptFolder::read(dir.path()).0);
    let web = object("apps/v1 Deployment", "metadata: {name: web}, spec: {replicas: 2}");
    assert_eq!(names(&with(&[]), &web), ["drain"]);
    assert_eq!(plan(&with(&[]), &web, "drain", &[]), patch(json!({"replicas": 0})));
    assert_eq!(with(&[]).assess(&web).unwrap().status, crate::Status::Degraded);

    let wildcard = [("resource.customizations", r#"{"apps/*": {"health.lua": "return {status = 'Suspended'}"}}"#)];
    assert_eq!(with(&wildcard).assess(&web).unwrap().status, crate::Status::Suspended);
    for (merges, offered) in [(false, &["own"][..]), (true, &["drain", "own"])] {
        let definitions = json!([{"name": "drain", "action.lua": "obj.spec.replicas = 1 return obj"}]);
        let setting =
            json!({"discovery.lua": "return {own = {}}", "mergeBuiltinActions": merges, "definitions": definitions});
        let checks = with(&[("resource.customizations.actions.apps_Deployment", &setting.to_string())]);
        assert_eq!(names(&checks, &web), offered);
        assert_eq!(plan(&checks, &web, "drain", &[]).ok(), patch(json!({"replicas": 1})).ok().filter(|_| merges));
    }
}
