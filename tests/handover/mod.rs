//! Changing hands: backups, a second Swell, Argo CD or Flux on the same objects, and suspensions.

mod backups;
mod gradual;
mod hubs;
mod rivals;
mod suspensions;

use std::process::Command;

use crate::world::*;

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Runs a command that talks to the hub, and returns whether it succeeded and all that it printed.
fn try_swell(case: &Case, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(BINARY);
    command.env_clear().args(arguments).args(["--namespace", case.hub_namespace(), "--kubeconfig"]);
    let output = command.arg(case.world.hub.admin_kubeconfig("operator").unwrap()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn swell(case: &Case, arguments: &[&str]) -> String {
    let (succeeded, text) = try_swell(case, arguments);
    assert!(succeeded, "{arguments:?}: {text}");
    text
}

/// A set of the case's name that makes the usual Application for each of `members`. `spec` is a merge patch over it.
fn apply_set(case: &Case, members: &[&Case], spec: Value) -> Value {
    let elements: Vec<_> = members.iter().map(|one| json!({ "name": one.name, "url": one.repo.url() })).collect();
    let own = json!({ "spec": { "source": { "repoURL": "{{url}}" }, "destination": { "namespace": "{{name}}" } } });
    let template = json!({ "metadata": { "name": "{{name}}" }, "spec": case.app_manifest(own)["spec"] });
    let usual = json!({ "generators": [{ "list": { "elements": elements } }], "template": template });
    let set = object("argoproj.io/v1alpha1", "ApplicationSet", &case.name, json!({ "spec": usual.with(spec) }));
    let set = case.apply_in_hub(set);
    members.iter().for_each(|member| drop(member.wait_app("its set to make it", |app| !app.is_null())));
    set
}

/// Removes objects as the loss of a hub would, with no finalizer's work done. Swell must be stopped.
fn lose(case: &Case, kinds: &[&str], namespace: &str) {
    let api = &case.world.hub.api;
    for kind in kinds {
        for object in api.list(kind, namespace).unwrap().iter().filter(|object| object.name() != "kube-root-ca.crt") {
            api.patch(kind, namespace, object.name(), &json!({ "metadata": { "finalizers": null } })).unwrap();
            api.delete(kind, namespace, object.name()).unwrap();
        }
    }
}

/// A chart `shop` with the ConfigMap `settings`, and a hook for each event after its install.
fn chart_with_hooks() -> swell_testbed::FileServer {
    let hook = config_map("hook", "ran").annotated("helm.sh/hook", "pre-upgrade,pre-delete,post-delete").to_string();
    let settings = config_map("settings", "{{ .Values.word }}").to_string();
    let files =
        [("values.yaml", "word: default"), ("templates/settings.yaml", &settings), ("templates/hook.yaml", &hook)];
    let server = swell_testbed::FileServer::start(Default::default()).unwrap();
    server.publish(&swell_testbed::Chart::package("shop", "1.0.0", &files).unwrap()).unwrap();
    server
}
