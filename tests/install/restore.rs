//! Restoring a list that `kubectl get` wrote, before Swell starts.

use std::process::Command;

use swell_testbed::{Scratch, Tool};
use swell_tools::output;

use crate::world::*;

#[test]
fn a_restored_hub_takes_its_applications_back_and_writes_nothing() {
    let case = Private::up().settings(json!({ "timeout.reconciliation": "60s" })).start();
    case.commit_objects([config_map("settings", "one"), job("migrate", "done").hook("PreSync")]);
    let template = json!({ "metadata": { "name": case.name }, "spec": case.app_manifest(json!({}))["spec"] });
    let spec = json!({ "generators": [{ "list": { "elements": [{ "n": "1" }] } }], "template": template });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "set", json!({ "spec": spec })));
    let (api, hub) = (&case.cluster.api, case.hub_namespace());
    let app = || api.get("Application", hub, &case.name).unwrap();
    case.until("the set's Application", || app().is_some());
    let before = case.synced();

    let (folder, kubeconfig) = (Scratch::new("backup").unwrap(), case.cluster.admin_kubeconfig(&case.name).unwrap());
    let kubectl = |words: &str| {
        let mut kubectl = Command::new(Tool::KUBECTL.ensure().unwrap());
        kubectl.current_dir(folder.path()).env("HOME", folder.path()).env("KUBECONFIG", &kubeconfig);
        output(kubectl.args(["-n", hub]).args(words.split(' '))).unwrap()
    };
    let backup = kubectl("get appprojects,applicationsets,applications,configmaps,secrets -o yaml");
    folder.write("swell.yaml", backup).unwrap();

    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    case.patch_app(json!({ "metadata": { "finalizers": null } }));
    kubectl("delete -f swell.yaml --ignore-not-found");
    assert_eq!(app(), None);

    let since = jiff::Timestamp::now();
    let mut restore = Command::new(BINARY);
    restore.current_dir(folder.path()).args(["restore", "swell.yaml", "--namespace", hub, "--kubeconfig"]);
    output(restore.arg(&kubeconfig)).unwrap();
    case.restart(ALL);
    let set = case.get_in_hub("ApplicationSet", "set");
    case.wait_app("its set to take it back", |app| app.str_at("/metadata/ownerReferences/0/uid") == set.uid());
    case.refresh();
    let after = case.synced();
    assert_ne!(after.uid(), before.uid());
    assert_eq!(after["status"]["history"], before["status"]["history"]);
    assert_eq!(case.writes().since(since).summary(), [""; 0]);

    case.push_objects([config_map("settings", "two")]);
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "two");
}
