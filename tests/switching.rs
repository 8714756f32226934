//! Before and at the switch from Argo CD. A Swell that has been stopped stands for it: its statuses are the same.

use std::process::Command;

use swell_testbed::Scratch;

use crate::{running::processes_mentioning, world::*};

/// Runs `swell check` as a user of its own, and returns the exit code and what was printed.
pub fn check(case: &Case, arguments: &[&str]) -> (i32, String) {
    let (folder, kubeconfig) = (Scratch::new("check").unwrap(), case.world.hub.admin_kubeconfig(&case.name).unwrap());
    let mut command = Command::new(BINARY);
    command.env_clear().env("PATH", swell_tools::search_path()).env("TMPDIR", folder.path());
    command.args(["check", "--namespace", case.hub_namespace(), "--kubeconfig"]).arg(kubeconfig).args(arguments);
    let output = command.output().unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(processes_mentioning(&format!("{}/", folder.path().display())), [""; 0]);
    assert_eq!(writes_of(&case.world.hub, &case.name), [""; 0]);
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

pub fn writes_of(cluster: &Cluster, user: &str) -> Vec<String> {
    let writes = cluster.audit.entries(|entry| entry.user == user && entry.is_write()).unwrap();
    writes.iter().map(ToString::to_string).collect()
}

/// The set `set`, which makes the Application `generated`.
fn create_set(case: &Case) {
    let template = json!({ "metadata": { "name": "{{name}}" }, "spec": case.app()["spec"] });
    let spec = json!({ "generators": [{ "list": { "elements": [{ "name": "generated" }] } }], "template": template });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "set", json!({ "spec": spec })));
}

#[test]
fn check_tells_what_the_first_day_would_bring_and_writes_nothing() {
    let case = Private::up().settings(json!({ "timeout.reconciliation": "24h", "exec.enabled": "false" })).start();
    case.deploy(["same", "changed", "removed"].map(|name| config_map(name, "1")));
    // Beside a controller that holds the Lease.
    let ready = "1 of 1 Applications and 0 of 0 ApplicationSets can switch with no change.\n";
    assert_eq!(check(&case, &[]), (0, ready.into()));

    let [broken, argo, orphan] = [(); 3].map(|()| case.sibling());
    broken.deploy([config_map("settings", "1")]);
    argo.commit_objects([deployment("argocd-application-controller", "argocd:3")]);
    argo.create_app(manual());
    argo.wait_sync("OutOfSync");
    case.swell().stop(ALL).unwrap();

    let objects = [("same", "1"), ("changed", "2"), ("added", "1")].map(|(name, value)| config_map(name, value));
    case.commit_objects(objects.into_iter().chain([job("migrate", "migrate:1").hook("PreSync")]));
    broken.commit([("manifests.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: [")]);
    orphan.create_app(json!({ "spec": { "project": "gone" } }));
    create_set(&case);
    case.set_settings(json!({ "dex.config": "connectors: []", "exec.enabled": "true" }));

    let (code, text) = check(&case, &["-o", "json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &report["ready"]), (2, &json!(false)));
    let entry = |case: &Case| report.list_at("/applications").iter().find(|entry| entry["name"] == case.name).unwrap();
    let lines = |case: &Case, list: &str| {
        let lines = entry(case).list_at(list).iter().map(|line| line.as_str().unwrap().replace(&case.name, "NS"));
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        lines
    };
    let writes = [
        "change ConfigMap NS/changed",
        "create ConfigMap NS/added",
        "prune ConfigMap NS/removed",
        "run the hook Job NS/migrate",
    ];
    assert_eq!(lines(&case, "/writes"), writes);
    let differences = [
        "ConfigMap NS/added: Argo CD says nothing, Swell OutOfSync",
        "ConfigMap NS/changed: Argo CD says Synced, Swell OutOfSync",
        "ConfigMap NS/removed: Argo CD says Synced, Swell to be pruned",
        "sync: Argo CD says Synced, Swell OutOfSync",
    ];
    assert_eq!(lines(&case, "/differences"), differences);
    assert!(lines(&broken, "/errors")[0].contains("manifests.yaml"), "{report:#}");
    assert!(lines(&orphan, "/errors")[0].contains("project gone which does not exist"), "{report:#}");
    assert_eq!([&argo, &case].map(|case| &entry(case)["installsArgoCd"]), [true, false]);
    assert_eq!(lines(&argo, "/writes"), [""; 0]);
    assert_eq!(report["applicationSets"][0]["writes"], json!(["create the Application generated"]));
    assert_eq!(report["settingsNotHonoured"], json!(["argocd-cm dex.config", "argocd-cm exec.enabled"]));

    let (_, text) = check(&case, &[]);
    assert!(text.contains("It installs Argo CD itself") && text.contains("0 of 4 Applications and 0 of 1"), "{text}");
}

#[test]
fn swell_does_not_start_beside_argo_cds_controller_unless_told_to() {
    let case = Private::up().start();
    case.deploy([config_map("settings", "1")]);
    case.swell().stop(ALL).unwrap();
    case.commit_objects([config_map("settings", "2")]);
    create_set(&case);
    let api = &case.world.hub.api;
    let process = case.swell().daemons(ALL).unwrap()[0];
    let refuses = |evidence: &str, meanwhile: &dyn Fn()| {
        process.start().unwrap();
        meanwhile();
        assert_eq!(process.wait().unwrap().code(), Some(1));
        assert!(process.log_tail(5).contains(evidence), "{}", process.log_tail(5));
        assert_eq!(case.value("settings"), "1");
        assert_eq!(api.get("Application", case.hub_namespace(), "generated").unwrap(), None);
    };
    let workload = deployment("argocd-application-controller", "argocd:3");
    case.apply_in_hub(workload.clone());
    refuses("the Deployment argocd-application-controller is not scaled to 0", &|| {});
    case.apply_in_hub(workload.clone().with(json!({ "spec": { "replicas": 0 } })));

    // One that runs elsewhere shows itself by answering a refresh.
    let compare = |second: u8| {
        let status = json!({ "reconciledAt": format!("2020-01-01T00:00:0{second}Z") });
        let patch = json!({ "metadata": { "annotations": { REFRESH: null } }, "status": status });
        api.patch("Application", case.hub_namespace(), &case.name, &patch).unwrap();
    };
    compare(1);
    refuses("it has just refreshed the Application", &|| {
        case.wait_app("a refresh", |app| app.annotation(REFRESH).is_some());
        compare(2);
    });
    api.delete("ApplicationSet", case.hub_namespace(), "set").unwrap();
    case.restart(ALL);
    case.synced();

    let told = Private::up().object(workload).env("SWELL_BESIDE_ARGO_CD", true).start();
    told.deploy([config_map("settings", "1")]);
}
