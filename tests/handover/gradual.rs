//! Argo CD and Swell on one hub, each with its own Applications. Its workload and its writes stand for Argo CD.

use std::process::{Child, Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;

use super::*;

const SKIP: &str = "argocd.argoproj.io/skip-reconcile";
const RUN_BY: &str = "swell.cd/run-by";

fn argo_cd(replicas: u8) -> Value {
    deployment("argocd-application-controller", "argocd:3").with(json!({ "spec": { "replicas": replicas } }))
}

fn beside_argo_cd() -> Case {
    Private::up().settings(json!({ "swell.switch.gradual": "true" })).object(argo_cd(1)).start()
}

/// A `swell switch` that runs while the test goes on. Dropping it is an interruption.
struct Switching(Child);

impl Switching {
    fn start(case: &Case, arguments: &[&str]) -> Self {
        let mut command = Command::new(BINARY);
        command.env_clear().arg("switch").args(arguments).args(["--namespace", case.hub_namespace(), "--kubeconfig"]);
        command.arg(case.world.hub.admin_kubeconfig("operator").unwrap());
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    #[track_caller]
    fn succeeds(mut self, case: &Case) {
        let status = case.eventually("the command to end", || self.0.try_wait().unwrap(), Option::is_some);
        assert!(status.unwrap().success());
    }
}

impl Drop for Switching {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn wait_run_by(case: &Case, value: Option<&str>) -> Value {
    case.wait_app("its mark to change", |app| app.annotation(RUN_BY) == value)
}

/// Swell's writes to the Application itself.
fn status_writes(case: &Case) -> Entries {
    let user = &case.swell().options.user;
    case.audit(|entry| entry.user == *user && entry.is_write() && entry.name == case.name)
}

#[test]
fn an_application_moves_to_swell_and_back_while_argo_cd_keeps_the_rest() {
    let case = beside_argo_cd();
    let (other, paused) = (case.sibling(), case.sibling());
    for one in [&case, &other, &paused] {
        one.commit_objects([config_map("settings", "1")]);
    }
    let operation = |phase: &str| {
        let state = json!({ "phase": phase, "startedAt": "2020-01-01T00:00:00Z", "operation": { "sync": {} } });
        json!({ "status": { "operationState": state } })
    };
    case.create_app(operation("Running").labelled("team", "shop"));
    paused.create_app(json!({}).labelled("team", "shop").annotated(SKIP, "true"));
    other.create_app(json!({}));

    let (succeeded, text) = try_swell(&case, &["switch", "to-swell", &case.name, "--timeout", "1s"]);
    assert!(!succeeded && text.contains(&format!("the sync of {} to end", case.name)), "{text}");
    assert_eq!(case.app().annotation(SKIP), None);
    let (succeeded, text) = try_swell(&case, &["switch", "to-swell", "--cluster", "in-cluster"]);
    assert!(!succeeded && text.contains("has no Secret"), "{text}");

    // Argo CD begins a sync that it had queued, so it gets the Application back until that has ended.
    case.patch_app(operation("Succeeded"));
    let interrupted = Switching::start(&case, &["to-swell", "-l", "team=shop"]);
    wait_run_by(&case, Some("nobody"));
    case.patch_app(operation("Running"));
    wait_run_by(&case, None);
    case.patch_app(operation("Succeeded"));
    wait_run_by(&case, Some("nobody"));
    drop(interrupted);
    assert!(swell(&case, &["switch", "status"]).contains("was interrupted"));

    let resumed = Switching::start(&case, &["to-swell", "-l", "team=shop", "--settle", "1s"]);
    other.wait_app("the probe", |app| app.annotation(REFRESH).is_some());
    let answered = Timestamp::now();
    other.patch_app(json!({ "metadata": { "annotations": { REFRESH: null } } }));
    resumed.succeeds(&case);
    case.synced();
    assert!(case.writes().iter().chain(status_writes(&case).iter()).all(|write| write.received > answered));

    // Swell finishes its sync before it confirms.
    case.push_objects([deployment("database", "hold"), config_map("settings", "2").wave(1)]);
    case.wait_held("database");
    case.wait_phase("Running");
    case.patch_app(json!({}).annotated(RUN_BY, "swell-stopping-1"));
    let back = Switching::start(&case, &["to-argo-cd", "--project", "default"]);
    case.release("database");
    back.succeeds(&case);
    let (app, returned) = (case.app(), Timestamp::now());
    assert_eq!((phase(&app), case.value("settings")), ("Succeeded", json!("2")));
    assert_eq!([SKIP, RUN_BY, REFRESH].map(|name| app.annotation(name)), [None, None, Some("normal")]);
    assert_eq!(app["status"]["conditions"], Value::Null);

    // An Application that is marked in its manifest shows that Swell has had the time to act.
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "by hand" } }));
    let witness = case.sibling();
    witness.commit_objects([config_map("settings", "1")]);
    witness.create_app(json!({}).annotated(SKIP, "true").annotated(RUN_BY, "swell"));
    witness.synced();
    assert_eq!(case.writes().since(returned).summary(), [""; 0]);
    assert_eq!(status_writes(&case).since(returned).summary(), [""; 0]);
    for one in [&other, &paused] {
        assert!(one.writes().is_empty() && status_writes(one).is_empty() && one.app().annotation(RUN_BY).is_none());
    }

    let (succeeded, text) = try_swell(&case, &["switch", "finish"]);
    assert!(!succeeded && text.contains("still running"), "{text}");
    case.apply_in_hub(argo_cd(0));
    swell(&case, &["switch", "finish"]);
    other.synced();
    assert_eq!([&witness, &paused].map(|one| one.app().annotation(SKIP).is_some()), [false, true]);
}

#[test]
fn a_cluster_and_a_sets_member_move_and_can_prune_and_be_deleted_without_the_generator() {
    let case = beside_argo_cd();
    let (hub, encode) = (&case.world.hub, |text: String| BASE64_STANDARD.encode(text));
    let identity = hub.admin_identity(&case.name).unwrap();
    let tls = json!({
        "caData": encode(hub.authority().pem()), "certData": encode(identity.certificate), "keyData": encode(identity.key),
    });
    let config = json!({ "tlsClientConfig": tls }).to_string();
    let fields = json!({ "name": "second", "server": hub.url(), "config": config });
    case.apply_in_hub(typed_secret("cluster", "second", fields));
    let to_second = json!({ "spec": { "destination": { "server": null, "name": "second" } } });
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(to_second.clone());
    swell(&case, &["switch", "to-swell", "--cluster", "second", "--settle", "1s"]);
    case.synced();
    let later = case.sibling();
    later.commit_objects([config_map("settings", "1")]);
    later.create_app(to_second.with(json!({ "metadata": { "finalizers": [FINALIZER] } })));
    later.synced();
    later.delete_app();
    later.wait_app_gone();
    assert!(!later.exists("ConfigMap", "settings"));

    // As Argo CD's controller for sets would make it.
    let (set, member) = (apply_set(&case, &[], json!({})), case.sibling());
    let owner = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": set.name(), "uid": set.uid(), "controller": true,
    });
    member.commit_objects([config_map("settings", "1"), config_map("extra", "1")]);
    member.create_app(json!({ "metadata": { "ownerReferences": [owner] } }));
    swell(&case, &["switch", "to-swell", &member.name, "--settle", "1s"]);
    let set = case.get_in_hub("ApplicationSet", &case.name);
    assert_eq!(set["spec"]["preservedFields"]["annotations"], json!([SKIP, RUN_BY]));
    assert_eq!(set["status"], Value::Null);
    member.synced();
    member.push_objects([config_map("settings", "1")]);
    member.wait_gone("ConfigMap", "extra");

    let (succeeded, text) = try_swell(&case, &["switch", "to-argo-cd", &case.name]);
    assert!(!succeeded && text.contains("--cluster"), "{text}");
    swell(&case, &["switch", "to-argo-cd", "--cluster", "second"]);
    let secret = case.get_in_hub("Secret", "second");
    assert_eq!([SKIP, RUN_BY].map(|name| secret.annotation(name)), [None, None]);
    assert_eq!((case.app().annotation(REFRESH), condition(&case.app(), "PausedError")), (Some("normal"), None));
    assert_eq!(member.app().annotation(RUN_BY), Some("swell"));
}
