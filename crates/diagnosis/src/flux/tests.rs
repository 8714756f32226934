//! Statuses as Flux's controllers write them.

use serde_json::json;

use super::*;

const THEN: &str = "2030-01-01T12:00:00Z";

impl Neighbours for Vec<Value> {
    fn find(&self, key: &ObjectKey) -> Lookup<'_> {
        let absence = if key.name == "hidden" { Lookup::Unknown } else { Lookup::Absent };
        self.iter().find(|object| ObjectKey::of(object) == *key).map_or(absence, Lookup::Found)
    }

    fn are_run_by_swell(&self) -> bool {
        false
    }
}

fn object(kind: foreign::Kind, name: &str, spec: Value, reason: &str, message: &str) -> Value {
    let status = if reason == "Succeeded" { "True" } else { "False" };
    json!({
        "apiVersion": kind.api_version(), "kind": kind.kind,
        "metadata": {"namespace": "a", "name": name, "generation": 1},
        "spec": spec,
        "status": {"conditions": [{"type": "Ready", "status": status, "reason": reason, "message": message}]},
    })
}

fn waiter(name: &str, others: &[&str]) -> Value {
    let others: Vec<_> = others.iter().map(|name| json!({"name": name})).collect();
    object(foreign::KUSTOMIZATION, name, json!({"dependsOn": others}), "DependencyNotReady", "")
}

fn first(object: &Value, hub: &Vec<Value>) -> Finding {
    diagnose(object, hub, THEN.parse().unwrap()).remove(0)
}

#[test]
fn a_wait_names_the_root_of_its_chain() {
    let broken = object(foreign::KUSTOMIZATION, "crds", json!({}), "BuildFailed", "");
    let fine = object(foreign::KUSTOMIZATION, "fine", json!({}), "Succeeded", "");
    let hub =
        vec![broken, fine, waiter("infra", &["fine", "hidden", "crds"]), waiter("x", &["y"]), waiter("y", &["x"])];
    for (dependency, severity, cause) in [
        ("infra", Warning, "It waits for Kustomization a/crds, which is Failed."),
        ("typo", Warning, "It waits for Kustomization a/typo, which does not exist."),
        ("hidden", Info, "It waits for Kustomization a/hidden."),
        ("fine", Info, "Kustomization a/apps waits for dependencies that are ready."),
        ("y", Critical, "Kustomization a/x depends on itself through spec.dependsOn."),
    ] {
        let finding = first(&waiter("apps", &[dependency]), &hub);
        assert_eq!((finding.severity, finding.cause.as_str()), (severity, cause));
    }
    let evidence = first(&waiter("apps", &["infra"]), &hub).evidence;
    assert_eq!(evidence, ["Kustomization a/crds cannot be built.", "apps → infra → crds"]);
}

#[test]
fn each_reason_has_its_code_also_behind_a_rollback() {
    for (reason, code) in [
        ("ArtifactFailed", "artifact-failed"),
        ("ChartNotReady", "chart-not-ready"),
        ("BuildFailed", "build-failed"),
        ("HealthCheckFailed", "health-check-failed"),
        ("InstallFailed", "install-failed"),
        ("TestFailed", "test-failed"),
        ("Unheard", "not-ready"),
    ] {
        assert_eq!(first(&object(foreign::HELM_RELEASE, "web", json!({}), reason, ""), &vec![]).code, code);
    }
    let mut release = object(foreign::HELM_RELEASE, "web", json!({}), "RollbackSucceeded", "rolled back");
    release["status"]["conditions"].as_array_mut().unwrap().extend([
        json!({"type": "Remediated", "status": "True"}),
        json!({"type": "Released", "status": "False", "reason": "UpgradeFailed", "message": r#"namespaces "b" not found"#}),
    ]);
    let finding = first(&release, &vec![]);
    assert_eq!((finding.code, finding.cause.as_str()), ("upgrade-failed", "The namespace b does not exist."));
    assert!(!finding.next_step.contains("sync options"));
}

#[test]
fn a_release_is_blamed_on_its_repository_before_its_chart() {
    let reference = json!({"sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    let release = object(foreign::HELM_RELEASE, "web", json!({"chart": {"spec": reference}}), "SourceNotReady", "");
    let chart = object(foreign::HELM_CHART, "a-web", reference, "InvalidChartReference", "");
    let cause = |reason| {
        first(&release, &vec![chart.clone(), object(foreign::HELM_REPOSITORY, "charts", json!({}), reason, "")]).cause
    };
    assert_eq!(cause("Failed"), "HelmRepository a/charts has never been fetched.");
    assert_eq!(cause("Succeeded"), "HelmChart a/a-web cannot get its chart.");
    assert_eq!(first(&release, &vec![]).cause, "HelmRepository a/charts does not exist.");
}

#[test]
fn progress_needs_the_echo_and_the_latest_generation() {
    let progress = |reason, handled: &str, seen: i64| {
        let mut object = object(foreign::KUSTOMIZATION, "web", json!({}), reason, "");
        object.set_annotation(REQUESTED_AT, "now");
        (object["status"]["lastHandledReconcileAt"], object["status"]["observedGeneration"]) =
            (handled.into(), seen.into());
        Progress::of(&object)
    };
    assert_eq!(progress("Succeeded", "now", 1), Progress::Ready);
    assert_eq!(progress("Succeeded", "before", 1), Progress::Pending);
    assert_eq!(progress("Succeeded", "now", 0), Progress::Pending);
    assert_eq!(progress("BuildFailed", "now", 0), Progress::Retrying);
}

#[test]
fn an_inventory_keeps_colons_and_empty_parts() {
    let entries = ["_system__view_rbac.authorization.k8s.io_ClusterRole", "a_web__Service", "nonsense"];
    let object = json!({"status": {"inventory": {"entries": entries.map(|id| json!({"id": id}))}}});
    let keys: Vec<_> = inventory_of(&object).map(|key| key.to_string()).collect();
    assert_eq!(keys, ["ClusterRole system:view", "Service a/web"]);
}
