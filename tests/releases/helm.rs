//! A chart that the engine applies is a release to the real `helm`.

use std::process::Command;

use swell_testbed::Scratch;
use swell_tools::Tool;

use super::{owner, tier};
use crate::world::*;

const HOOKS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
const MARKER: &str = "swell.release.v1.web";

fn chart() -> Vec<(String, String)> {
    let template = |object: Value| (format!("chart/templates/{}.yaml", object.name()), object.to_string());
    let unless_lean = |(path, text)| (path, format!("{{{{ if not .Values.lean }}}}{text}{{{{ end }}}}"));
    let hook = |event| job(event, "{{ .Values.hook }}").annotated("helm.sh/hook", event);
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values.data }} }";
    let mut files = vec![
        ("chart/Chart.yaml".into(), "{apiVersion: v2, name: shop, version: 1.2.3}".into()),
        ("chart/values.yaml".into(), "{image: 'web:1', hook: 'hook:1', data: {value: default}}".into()),
        ("chart/templates/settings.yaml".into(), settings.into()),
        template(deployment("web", "{{ .Values.image }}")),
        unless_lean(template(config_map("extra", "x"))),
        unless_lean(template(config_map("kept", "x").annotated("helm.sh/resource-policy", "keep"))),
    ];
    files.extend(HOOKS.map(hook).map(template));
    files
}

/// The patch that makes the case's Application deploy the chart as the release `web`.
fn release(case: &Case, values: Value) -> Value {
    let source = json!({ "repoURL": case.repo.url(), "path": "chart", "helm": { "releaseName": "web" } });
    case.with_inputs(source, json!({ "release": { "values": values, "history": 2 } }))
}

fn value(text: &str) -> Value {
    json!({ "data": { "value": text } })
}

/// Runs `helm` in the case's namespace, with the chart at `./chart`.
#[track_caller]
fn helm(case: &Case, arguments: &str) -> String {
    let folder = Scratch::new("helm").unwrap();
    for (path, text) in chart() {
        folder.write(path, text).unwrap();
    }
    let mut helm = Command::new(Tool::HELM.ensure().unwrap());
    helm.env("HOME", folder.path()).current_dir(folder.path());
    helm.arg("--kubeconfig").arg(case.cluster.admin_kubeconfig("helm-user").unwrap());
    swell_tools::output(helm.args(["--namespace", &case.name]).args(arguments.split(' '))).unwrap()
}

#[track_caller]
fn wait_released(case: &Case, expected: &[&str]) {
    case.eventually("Helm's records", || case.revisions(), |revisions| revisions == expected);
    case.synced();
}

/// Each hook's latest Job; empty if it never ran.
fn hook_runs(case: &Case) -> [String; 4] {
    HOOKS.map(|name| case.get("Job", name).uid().to_owned())
}

#[test]
fn a_release_gets_a_revision_and_its_hooks_only_when_it_changes() {
    let case = Private::up().start();
    case.commit(chart());
    let cascade = json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } });
    case.create_app(release(&case, value("one")).with(cascade));
    wait_released(&case, &["1 deployed"]);
    let installed = hook_runs(&case);
    assert_eq!(installed.each_ref().map(|run| !run.is_empty()), [true, true, false, false]);
    let listed = yaml(&helm(&case, "list --output json"));
    assert_eq!(["name", "chart", "status"].map(|field| &listed[0][field]), ["web", "shop-1.2.3", "deployed"]);

    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    case.patch("ConfigMap", "settings", value("drifted"));
    case.delete("Secret", MARKER);
    case.restart(ALL);
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "one");
    case.wait_exists("Secret", MARKER);
    case.synced();
    assert_eq!(phase(&case.run_sync(json!({}))), "Succeeded");
    assert_eq!((case.revisions(), hook_runs(&case)), (vec!["1 deployed".into()], installed.clone()));

    case.patch_app(release(&case, value("two")));
    wait_released(&case, &["1 superseded", "2 deployed"]);
    let upgraded = hook_runs(&case);
    assert!(upgraded[..2] == installed[..2] && upgraded.iter().all(|run| !run.is_empty()), "{upgraded:?}");

    case.patch_app(release(&case, json!({ "lean": true })));
    wait_released(&case, &["2 superseded", "3 deployed"]);
    case.wait_gone("ConfigMap", "extra");

    case.delete_app();
    case.wait_app_gone();
    assert!(case.list("Secret").is_empty() && !case.exists("Deployment", "web") && case.exists("ConfigMap", "kept"));
}

#[test]
fn a_release_goes_from_helm_to_swell_and_back() {
    hand_over_and_back("--server-side=true");
}

/// As Helm 3 applies, which also makes it the owner of every defaulted field.
#[test]
fn so_does_a_release_that_was_applied_client_side() {
    hand_over_and_back("--server-side=false");
}

fn hand_over_and_back(method: &str) {
    let case = Case::new();
    case.commit(chart());
    helm(&case, &format!("install web ./chart --create-namespace --no-hooks --set data.stale=x {method}"));
    let before = case.get("Deployment", "web");

    let inherited = ["extra", "kept"].map(|name| format!("{}_{name}__ConfigMap", case.name));
    let inherits = json!({ "objects": inherited, "marks": { "meta.helm.sh/release-name": "web" } });
    case.create_app(release(&case, json!({ "lean": true })).annotated("swell.cd/inherits", &inherits.to_string()));
    wait_released(&case, &["1 superseded", "2 deployed"]);
    assert_eq!(hook_runs(&case).map(|run| !run.is_empty()), [false, false, true, true]);
    assert_eq!(
        (case.get("Deployment", "web")["spec"].clone(), case.list("ReplicaSet").len()),
        (before["spec"].clone(), 1)
    );
    assert_eq!(case.get("ConfigMap", "settings")["data"], json!({ "value": "default" }));
    case.wait_gone("ConfigMap", "extra");
    assert!(case.exists("ConfigMap", "kept"));

    case.delete_app();
    case.wait_app_gone();
    helm(&case, "upgrade web ./chart --no-hooks --reuse-values --set data.value=by-helm");
    assert_eq!((case.value("settings"), case.exists("ConfigMap", "extra")), (json!("by-helm"), false));
    helm(&case, "rollback web 2");
    assert_eq!(case.value("settings"), "default");
    helm(&case, "uninstall web");
    case.wait_gone("Deployment", "web");
    assert_eq!(case.revisions(), [""; 0]);
}

#[test]
fn nothing_is_recorded_while_helm_is_at_work_or_a_hook_fails() {
    let case = Case::new();
    case.commit(chart());
    helm(&case, "install web ./chart --create-namespace --no-hooks");
    let set_status = |status| case.patch("Secret", "sh.helm.release.v1.web.v1", json!({}).labelled("status", status));
    set_status("pending-install");
    case.create_app(release(&case, json!({ "hook": "hold" })).with(no_retries()));
    let app = case.wait_phase("Failed");
    assert!(message(&app).contains("revision 1 of release web is pending-install"), "{}", message(&app));
    assert_eq!(case.writes().len(), 0);

    set_status("deployed");
    case.request_sync(json!({}));
    case.release("pre-upgrade");
    case.fail("post-upgrade");
    case.wait_app("the hook to fail the sync", |app| phase(app) == "Failed" && message(app).contains("post-upgrade"));
    assert_eq!(case.revisions(), ["1 deployed"]);
}

#[test]
fn kept_random_values_make_no_revision_and_hide_no_change() {
    let case = Case::new();
    case.commit(chart());
    case.commit([("chart/templates/password.yaml", config_map("password", "{{ randAlphaNum 16 }}"))]);
    case.create_app(release(&case, value("one")));
    wait_released(&case, &["1 deployed"]);
    let password = case.value("password");
    case.hard_refresh();
    assert_eq!(phase(&case.run_sync(json!({}))), "Succeeded");
    assert_eq!(case.revisions(), ["1 deployed"]);

    case.patch_app(release(&case, value("two")));
    wait_released(&case, &["1 superseded", "2 deployed"]);
    assert_eq!(yaml(&helm(&case, "get values web --output json")), value("two"));
    assert_eq!(case.value("password"), password);
}

#[test]
fn a_self_heal_that_undoes_helm_says_so_in_the_history() {
    let case = Case::new();
    case.commit(chart());
    case.create_app(release(&case, value("one")).with(no_self_heal()));
    wait_released(&case, &["1 deployed"]);
    helm(&case, "upgrade web ./chart --no-hooks --set data.value=by-helm");
    case.patch_app(policy(json!({ "automated": { "selfHeal": true } })));
    wait_released(&case, &["2 superseded", "3 deployed"]);
    assert_eq!(case.value("settings"), "one");
}

#[test]
fn a_release_needs_no_pod_to_become_ready() {
    let case = Case::new();
    case.commit(chart());
    case.create_app(release(&case, json!({ "image": "hold" })));
    case.wait_app("the sync to succeed", |app| (phase(app), health(app)) == ("Succeeded", "Progressing"));
    assert_eq!(case.revisions(), ["1 deployed"]);
}

#[test]
fn a_release_has_one_owner_and_changes_hands_with_one_upgrade() {
    let first = Case::new();
    let second = first.sibling();
    let destination = json!({ "spec": { "destination": { "namespace": first.name } } });
    let app = |case: &Case| {
        case.commit(chart());
        release(case, value(&case.name)).with(destination.clone()).with(options(&["FailOnSharedResource=true"]))
    };
    for (case, app) in [&first, &second].map(|case| (case, app(case))) {
        case.create_app(app.with(tier(100)));
    }
    let marker = first.wait_exists("Secret", MARKER);
    let (winner, loser) = if owner(&marker) == first.name { (&first, &second) } else { (&second, &first) };
    winner.synced();
    loser.wait_condition(
        "SharedResourceWarning",
        &format!("{MARKER} is part of applications {} and {}", loser.name, winner.name),
    );
    assert!(message(&loser.wait_phase("Failed")).starts_with("Shared resource found"));
    assert_eq!((first.revisions(), first.value("settings")), (vec!["1 deployed".into()], json!(winner.name)));

    winner.delete_app();
    loser.synced();
    assert_eq!(first.revisions(), ["1 superseded", "2 deployed"]);
    assert_eq!(first.value("settings"), loser.name);
}
