use swell_tools::Tool;

use super::*;

#[track_caller]
fn released(case: &Case, revision: u32, chart: &str) -> Value {
    let reason = if revision == 1 { "InstallSucceeded" } else { "UpgradeSucceeded" };
    case.wait_reason("HelmRelease", "web", reason, &format!("/web.v{revision} with chart {chart}"))
}

#[test]
fn a_helm_release_follows_its_chart_and_values_and_is_real() {
    let (case, charts) = (add_ons(), shop_repository(&["1.0.0", "2.0.0"]));
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    let from = json!([
        { "kind": "ConfigMap", "name": "values" },
        { "kind": "Secret", "name": "token", "valuesKey": "token", "targetPath": "data.token" },
        { "kind": "Secret", "name": "absent", "optional": true },
    ]);
    let patch = json!({ "patch": config_map("settings", "patched").to_string() });
    let inline = json!({ "data": { "inline": "inline", "token": "inline" } });
    case.apply(helm_release(
        json!({ "valuesFrom": from, "values": inline, "postRenderers": [{ "kustomize": { "patches": [patch] } }] }),
    ));
    case.wait_reason("HelmRelease", "web", "ValuesError", "/values not found");
    case.apply(object(
        "v1",
        "ConfigMap",
        "values",
        json!({ "data": { "values.yaml": "data: {from: map, inline: map}" } }),
    ));
    case.apply(secret("token", json!({ "token": "one" })));
    released(&case, 1, "shop@1.0.0");
    assert_eq!(
        case.get("ConfigMap", "settings")["data"],
        json!({ "value": "patched", "from": "map", "inline": "inline", "token": "one" })
    );
    assert!(case.run(Tool::HELM, "list").contains("shop-1.0.0"));
    assert!(case.run(Tool::FLUX, "get helmreleases").contains("1.0.0"));

    case.apply(secret("token", json!({ "token": "two" })));
    released(&case, 2, "shop@1.0.0");
    charts.publish(&shop("1.1.0")).unwrap();
    case.run(Tool::FLUX, "reconcile source helm charts");
    released(&case, 3, "shop@1.1.0");
    for command in ["reconcile helmrelease web --with-source", "suspend helmrelease web", "resume helmrelease web"] {
        case.run(Tool::FLUX, command);
    }
    released(&case, 3, "shop@1.1.0");
    case.run(Tool::FLUX, "reconcile helmrelease web --force");
    released(&case, 4, "shop@1.1.0");

    case.patch("HelmRelease", "web", json!({ "spec": { "chart": { "spec": { "version": "9.x" } } } }));
    case.wait_reason("HelmRelease", "web", "SourceNotReady", "9.x");
    assert!(case.exists("Deployment", "web"));
    case.delete("HelmRelease", "web");
    case.wait_gone("HelmRelease", "web");
    assert!(!case.exists("Deployment", "web") && case.revisions().is_empty() && case.list("HelmChart").is_empty());
}

#[test]
fn helms_own_release_is_adopted_with_one_upgrade_and_no_restart() {
    let (case, charts) = (add_ons(), shop_repository(&["1.0.0"]));
    let chart = format!("web shop --repo {}", charts.http.url());
    case.run(Tool::HELM, &format!("install {chart}"));
    let before = case.wait("Deployment", "web", |web| web["status"]["readyReplicas"] == 1);
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    case.apply(helm_release(json!({})));
    released(&case, 2, "shop@1.0.0");
    assert_eq!(case.get("Deployment", "web")["spec"], before["spec"]);
    assert_eq!(case.list("ReplicaSet").len(), 1);

    case.run(Tool::HELM, &format!("upgrade {chart} --set data.value=by-hand"));
    released(&case, 4, "shop@1.0.0");
    assert_eq!(case.value("settings"), "default");
    case.run(Tool::HELM, "uninstall web");
    released(&case, 1, "shop@1.0.0");
    assert!(case.exists("Deployment", "web"));
}

#[test]
fn a_failure_is_remediated_as_often_as_asked() {
    let (case, charts) = (add_ons(), shop_repository(&["1.0.0"]));
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    let once_more = json!({ "remediation": { "retries": 1, "remediateLastFailure": true } });
    let release = |image: &str, timeout: &str| {
        case.apply(helm_release(
            json!({ "values": { "image": image }, "timeout": timeout, "install": once_more, "upgrade": once_more }),
        ))
    };
    release("web:hold", "1s");
    let failed = case.wait_reason("HelmRelease", "web", "InstallFailed", "after 2 attempts");
    assert_eq!((truth(&failed, "Stalled"), &failed["status"]["installFailures"]), ("True", &json!(2)));
    assert!(!case.exists("Deployment", "web") && case.revisions().is_empty());

    release("web:1", "5m");
    released(&case, 1, "shop@1.0.0");
    let uid = case.get("Deployment", "web").uid().to_owned();
    release("web:hold", "1s");
    let failed = case.wait_reason("HelmRelease", "web", "UpgradeFailed", "after 2 attempts");
    assert_eq!(status_condition(&failed, "Remediated")["reason"], "RollbackSucceeded");
    let web = case.get("Deployment", "web");
    assert_eq!((web.uid(), web.str_at("/spec/template/spec/containers/0/image")), (uid.as_str(), "web:1"));
}

#[test]
fn a_release_that_waits_for_new_values_to_be_approved_is_not_remediated() {
    let (case, charts) = (add_ons(), shop_repository(&[]));
    let data = json!({ "password": "{{ $password }}", "url": "db://app:{{ $password }}@{{ .Values.host }}" });
    let template = format!("{{{{ $password := randAlphaNum 20 }}}}\n{}", secret("db", data));
    charts
        .publish(&swell_testbed::Chart::package("shop", "1.0.0", &[("templates/db.yaml", &template)]).unwrap())
        .unwrap();
    case.apply(flux_object("HelmRepository", "charts", json!({ "url": charts.http.url() })));
    let upgrade = json!({ "timeout": "1s", "remediation": { "retries": 1, "strategy": "uninstall" } });
    let release = |host: &str| case.apply(helm_release(json!({ "values": { "host": host }, "upgrade": upgrade })));
    release("one");
    released(&case, 1, "shop@1.0.0");
    let before = case.get("Secret", "db");

    release("two");
    let is_waiting =
        |release: &Value| status_condition(release, "Ready").str_at("/message").starts_with("waiting for approval");
    case.wait("HelmRelease", "web", is_waiting);
    let timed_out = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    case.until("the timeout to pass", || jiff::Timestamp::now() > timed_out);
    let change = |spec: Value| {
        let generation = case.patch("HelmRelease", "web", json!({ "spec": spec }))["metadata"]["generation"].clone();
        case.wait("HelmRelease", "web", |release| release["status"]["observedGeneration"] == generation)
    };
    let after = change(json!({ "upgrade": { "remediation": { "retries": 2 } } }));
    assert!(is_waiting(&after), "{:#}", after["status"]);
    assert_eq!(case.get("Secret", "db"), before);

    change(json!({ "upgrade": { "timeout": "5m" } }));
    let command = status_condition(&after, "Ready").str_at("/message").split_once("swell app sync ").unwrap().1;
    let (application, fields) = command.split_once(" --regenerate=").unwrap();
    let approval = json!({ "operation": { "sync": {}, "info": [{ "name": "swell.cd/regenerate", "value": fields }] } });
    case.world.hub.api.patch("Application", case.hub_namespace(), application, &approval).unwrap();
    released(&case, 2, "shop@1.0.0");
    assert_ne!(case.get("Secret", "db")["data"]["password"], before["data"]["password"]);
}

#[test]
fn a_chart_in_git_is_upgraded_when_its_version_changes() {
    let case = add_ons();
    let commit = |version: &str, value: &str| {
        let chart = json!({ "apiVersion": "v2", "name": "own", "version": version });
        case.commit([("chart/Chart.yaml", chart), ("chart/templates/settings.yaml", config_map("settings", value))])
    };
    commit("1.0.0", "one");
    case.apply(git_source(&case, "1h"));
    let chart = json!({ "chart": "./chart", "sourceRef": { "kind": "GitRepository", "name": "git" } });
    case.apply(helm_release(json!({ "chart": { "spec": chart }, "driftDetection": { "mode": "enabled" } })));
    released(&case, 1, "own@1.0.0");
    commit("1.0.0", "two");
    case.run(Tool::FLUX, "reconcile source git git");
    case.delete("ConfigMap", "settings");
    assert_eq!(case.wait_exists("ConfigMap", "settings")["data"]["value"], "one");
    commit("1.0.1", "three");
    case.run(Tool::FLUX, "reconcile source git git");
    released(&case, 2, "own@1.0.1");
    assert_eq!(case.value("settings"), "three");
}
