//! `swell backup`, `swell restore`, and a plain `kubectl apply` of a backup.

use std::{fs, os::unix::fs::PermissionsExt};

use swell_testbed::Scratch;
use swell_tools::Tool;

use super::*;
use crate::flux::{flux_object, helm_release};

const HUB_KINDS: [&str; 5] = ["Application", "ApplicationSet", "AppProject", "ConfigMap", "Secret"];

#[test]
fn a_restore_beside_a_running_swell_brings_everything_back_even_if_it_is_interrupted() {
    let case = Private::up().settings(json!({ "timeout.reconciliation": "60s" })).start();
    let (api, hub, tenant) = (&case.world.hub.api, case.hub_namespace(), case.sibling());
    let parameters = json!({ "data": { "application.namespaces": tenant.name } });
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-cmd-params-cm", parameters));
    api.patch("AppProject", hub, "default", &json!({ "spec": { "sourceNamespaces": [tenant.name] } })).unwrap();
    tenant.create_namespace();
    tenant.commit_objects([config_map("settings", "one")]);
    api.create("", &tenant.app_manifest(json!({})).in_namespace(&tenant.name)).unwrap();
    tenant.wait("Application", &tenant.name, |app| phase(app) == "Succeeded");
    case.commit_objects([config_map("settings", "one"), job("migrate", "done").hook("PreSync")]);
    apply_set(&case, &[&case], json!({ "syncPolicy": { "applicationsSync": "create-only" } }));
    let (before, token) = (case.synced(), case.swell().admin_token(&case.world.hub).unwrap());

    let folder = Scratch::new("backup").unwrap();
    let file = folder.join("swell.yaml").display().to_string();
    swell(&case, &["backup", "--out", &file]);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    case.swell().stop(ALL).unwrap();
    case.swell().wipe(ALL).unwrap();
    case.swell().nats().unwrap().wipe().unwrap();
    lose(&case, &HUB_KINDS, hub);
    lose(&case, &["Application"], &tenant.name);
    case.restart(ALL);

    // The API server refuses the set, which comes last.
    let since = jiff::Timestamp::now();
    let text = fs::read_to_string(&file).unwrap();
    folder.write("broken.yaml", text.replace("applicationsSync: create-only", "applicationsSync: [a]")).unwrap();
    let (succeeded, said) = try_swell(&case, &["restore", &folder.join("broken.yaml").display().to_string()]);
    assert!(!succeeded && said.contains("not complete") && said.contains("ApplicationSet"), "{said}");
    case.wait_condition("PausedError", "a restore is under way");
    swell(&case, &["restore", &file]);

    case.refresh();
    let after =
        case.wait_app("the pause to end", |app| condition(app, "PausedError").is_none() && sync(app) == "Synced");
    assert_ne!(after.uid(), before.uid());
    assert_eq!(after["status"]["history"], before["status"]["history"]);
    assert_eq!(after.str_at("/metadata/ownerReferences/0/uid"), case.get_in_hub("ApplicationSet", &case.name).uid());
    tenant
        .wait("Application", &tenant.name, |app| app.list_at("/status/conditions").is_empty() && sync(app) == "Synced");
    assert_eq!(case.writes().since(since).summary(), [""; 0]);
    let (url, bearer) = (format!("{}/api/v1/session/userinfo", case.swell().url().unwrap()), format!("Bearer {token}"));
    let (client, ask) = (reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(), "authorization");
    case.until("the old token to be valid", || {
        let request = client.get(&url).header(ask, &bearer);
        swell_testbed::block_on(async move { request.send().await?.text().await }).unwrap().contains("admin")
    });

    // On a hub that is in use, it takes nothing back unless it is told to.
    case.set_settings(json!({ "timeout.reconciliation": "90s" }));
    let interval = || case.get_in_hub("ConfigMap", "argocd-cm")["data"]["timeout.reconciliation"].clone();
    assert!(swell(&case, &["restore", &file]).contains(&format!("kept     ConfigMap {hub}/argocd-cm")));
    assert_eq!(interval(), "90s");
    swell(&case, &["restore", &file, "--overwrite"]);
    assert_eq!(interval(), "60s");
}

#[test]
fn an_export_of_argo_cd_is_restored() {
    let (case, folder) = (Private::up().start(), Scratch::new("export").unwrap());
    case.commit_objects([config_map("settings", "one")]);
    let app = case.app_manifest(json!({ "metadata": { "namespace": null, "finalizers": [FINALIZER] } }));
    let settings = object("v1", "ConfigMap", "argocd-cm", json!({ "data": { "installationID": "east" } }));
    let export = [settings, app].map(|object| swell_manifest::yaml::write(&object) + "---\n").concat();
    folder.write("export.yaml", export).unwrap();
    swell(&case, &["restore", &folder.join("export.yaml").display().to_string()]);
    case.synced();
    assert_eq!(case.get("ConfigMap", "settings").annotation("argocd.argoproj.io/installation-id"), Some("east"));
}

#[test]
fn a_plain_apply_of_a_backup_deletes_nothing_without_approval_and_deleting_the_set_still_cascades() {
    let case = Private::up().start();
    let [held, mended] = [(); 2].map(|()| case.sibling());
    let all = [&case, &held, &mended];
    all.iter().for_each(|one| drop(one.commit_objects([config_map("settings", "one")])));
    apply_set(&case, &all, json!({}));
    let [before, ..] = all.map(Case::synced);
    for suspended in [&held, &mended] {
        suspended.patch_app(json!({}).annotated("swell.cd/suspended", "admin"));
    }
    case.swell().stop(ALL).unwrap();

    let (hub, folder) = (case.hub_namespace(), Scratch::new("backup").unwrap());
    let path = |name: &str| folder.join(name).display().to_string();
    let list = case.run(Tool::KUBECTL, &format!("-n {hub} get applicationsets,applications -o yaml"));
    folder.write("all.yaml", list).unwrap();
    folder
        .write("one.yaml", case.run(Tool::KUBECTL, &format!("-n {hub} get application {} -o yaml", mended.name)))
        .unwrap();
    lose(&case, &["Application", "ApplicationSet"], hub);
    let since = jiff::Timestamp::now();
    case.run(Tool::KUBECTL, &format!("-n {hub} apply -f {}", path("all.yaml")));
    all.iter().for_each(|one| drop(one.wait_app("the garbage collector", Object::is_deleting)));
    case.restart(ALL);

    case.wait_app("its set to make it again", |app| !app.is_null() && !app.is_deleting());
    assert_ne!(case.synced().uid(), before.uid());
    held.wait_condition("DeletionError", "needs approval");
    mended.wait_condition("DeletionError", "needs approval");
    all.iter().for_each(|one| assert_eq!(one.writes().since(since).summary(), [""; 0]));

    swell(&case, &["restore", &path("one.yaml")]);
    assert!(!mended.app().is_deleting() && mended.app().annotation("swell.cd/suspended").is_some());
    let deployed = held.get("ConfigMap", "settings");
    held.approve_deletions();
    held.wait("ConfigMap", "settings", |made_again| made_again.uid() != deployed.uid());
    assert_eq!(mended.writes().since(since).summary(), [""; 0]);

    // Swell need not see the set go.
    case.swell().stop(ALL).unwrap();
    case.world.hub.api.delete("ApplicationSet", hub, &case.name).unwrap();
    case.wait_app("the garbage collector", Object::is_deleting);
    case.restart(ALL);
    all.iter().for_each(|one| one.wait_gone("ConfigMap", "settings"));
}

#[test]
fn a_release_is_restored_with_no_upgrade_and_handed_back_to_flux_with_no_delete_hook() {
    let (case, charts) = (start_add_ons(Private::up(), json!({})), chart_with_hooks());
    case.apply(secret("values", json!({ "values.yaml": "word: secret" })));
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    case.apply(helm_release(json!({ "valuesFrom": [{ "kind": "Secret", "name": "values" }] })));
    case.wait_reason("HelmRelease", "web", "InstallSucceeded", "");
    let (api, hub, folder) = (&case.world.hub.api, case.hub_namespace(), Scratch::new("backup").unwrap());
    let compiled = || api.list("Application", hub).unwrap().pop().unwrap_or_default();
    let (deployed, application) = (case.get("ConfigMap", "settings"), compiled());
    let file = folder.join("swell.yaml").display().to_string();
    swell(&case, &["backup", "--out", &file]);

    case.swell().stop(ALL).unwrap();
    lose(&case, &["Application", "Secret"], hub);
    lose(&case, &["HelmRelease", "HelmChart", "HelmRepository"], &case.name);
    case.delete("Secret", "values");
    let forget = json!({ "metadata": { "uid": null, "resourceVersion": null, "managedFields": null } });
    api.create("", &application.with(forget)).unwrap();
    case.restart(ALL);
    let is_waiting = |app: &Value| condition(app, "PausedError").is_some_and(|why| why.contains("restored without"));
    case.eventually("the Application to wait for its owner", compiled, is_waiting);

    swell(&case, &["restore", &file]);
    case.eventually("the pause to end", compiled, |app| {
        condition(app, "PausedError").is_none() && sync(app) == "Synced"
    });
    case.run(Tool::FLUX, "reconcile helmrelease web");
    assert_eq!(case.revisions(), ["1 deployed"]);

    assert!(!compiled().list_at("/metadata/finalizers").is_empty());
    api.patch("Application", hub, compiled().name(), &json!({}).annotated("swell.cd/suspended", "admin")).unwrap();
    assert!(swell(&case, &["flux", "hand-back"]).contains("1 Applications were removed"));
    assert_eq!(compiled(), Value::Null);
    assert_eq!(case.get_in_hub("ConfigMap", "argocd-cm")["data"]["swell.flux.enabled"], "false");
    assert_eq!((case.get("ConfigMap", "settings"), case.revisions()), (deployed, vec!["1 deployed".to_owned()]));
    assert!(!case.exists("ConfigMap", "hook"));
    assert_eq!(case.get("HelmRelease", "web")["spec"]["suspend"], true);
}

#[test]
fn deleting_a_releases_application_by_hand_runs_no_delete_hook() {
    let (case, charts) = (add_ons(), chart_with_hooks());
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    case.apply(helm_release(json!({})));
    case.wait_reason("HelmRelease", "web", "InstallSucceeded", "");
    case.patch("HelmRelease", "web", json!({ "spec": { "suspend": true } }));
    let (api, hub) = (&case.world.hub.api, case.hub_namespace());
    let compiled = || {
        let mut all = api.list("Application", hub).unwrap().into_iter();
        all.find(|app| app["spec"]["destination"]["namespace"] == case.name).unwrap_or_default()
    };
    let paused = case
        .eventually("its Application to be manual", compiled, |app| app["spec"]["syncPolicy"]["automated"].is_null());
    assert!(!paused.list_at("/metadata/finalizers").is_empty());
    api.delete("Application", hub, paused.name()).unwrap();
    case.eventually("its Application to go", compiled, Value::is_null);
    assert!(case.exists("ConfigMap", "settings") && !case.exists("ConfigMap", "hook"));
}
