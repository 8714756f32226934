//! Failures that Swell's own syncs avoid, but that a status left by Argo CD may hold. Each is caused with kubectl.

use std::process::Command;

use swell_testbed::Tool;

use super::*;

impl Case {
    /// What kubectl says when it fails on this object.
    fn kubectl_error(&self, arguments: &[&str], object: &Value) -> String {
        let file = self.swell().folder().join(format!("{}.json", self.name));
        std::fs::write(&file, object.to_string()).unwrap();
        let mut kubectl = Command::new(Tool::KUBECTL.ensure().unwrap());
        kubectl
            .env("KUBECONFIG", self.cluster.admin_kubeconfig(&self.name).unwrap())
            .env("HOME", self.swell().folder());
        let output =
            kubectl.args(["--namespace", &self.name]).args(arguments).arg("--filename").arg(file).output().unwrap();
        assert!(!output.status.success(), "kubectl {arguments:?} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    fn leave_status(&self, status: Value) {
        self.apply_in_hub(
            self.app_manifest(json!({ "status": status })).annotated("argocd.argoproj.io/skip-reconcile", "true"),
        );
    }

    fn leave_failure(&self, message: &str) {
        let message = format!("one or more objects failed to apply, reason: {message} (retried 5 times).");
        let operation = json!({ "phase": "Failed", "message": message, "retryCount": 5, "startedAt": "2026-01-01T00:00:00Z", "operation": {} });
        self.leave_status(json!({ "sync": { "status": "OutOfSync" }, "operationState": operation }));
    }
}

#[test]
fn clashes_with_other_writers() {
    let case = Case::new();
    case.create_namespace();
    let stale = case.apply(config_map("settings", "1"));
    case.apply(config_map("settings", "2"));

    case.leave_failure(&case.kubectl_error(&["create"], &config_map("settings", "3")));
    case.wait_findings("already-exists", &["gave up after 5 retries"]);
    case.leave_failure(&case.kubectl_error(&["replace"], &stale));
    assert_eq!(case.wait_findings("write-race", &[])[0]["fix"]["label"], "Sync again");
    case.leave_failure(&case.kubectl_error(&["apply", "--server-side"], &config_map("settings", "3")));
    assert_eq!(case.wait_findings("field-conflict", &[HAND])[0]["field"], "data.value");
}

#[test]
fn a_server_that_is_away_and_a_last_applied_annotation_that_is_too_large() {
    let case = Case::new();
    case.create_namespace();
    let closed = swell_testbed::Port::reserve().unwrap();
    let server = format!("--server=https://{}", closed.address());
    case.leave_failure(&case.kubectl_error(&["apply", &server], &config_map("settings", "1")));
    case.wait_findings("cluster-unreachable", &[]);
    case.leave_failure(&case.kubectl_error(&["apply"], &config_map("large", &"x".repeat(300_000))));
    case.wait_findings("annotations-too-large", &[]);
}

#[test]
fn degraded_with_no_health_for_each_object() {
    let case = Case::new();
    case.leave_status(json!({ "sync": { "status": "Synced" }, "health": { "status": "Degraded" } }));
    assert_eq!(case.wait_findings("degraded", &["does not say which"])[1]["code"], "not-reconciled");
}
