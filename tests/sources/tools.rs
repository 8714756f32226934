//! What the tools need from the services around them.

use super::*;

#[test]
fn jsonnet_is_evaluated_with_its_libraries() {
    let case = Case::new();
    let library =
        "function(name, value) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: {value: value}}";
    case.commit([
        ("lib/map.libsonnet", library),
        ("app/main.jsonnet", "function(who) [(import 'map.libsonnet')('a', who)]"),
    ]);
    let jsonnet = json!({ "libs": ["lib"], "tlas": [{ "name": "who", "value": "$ARGOCD_APP_NAME" }] });
    case.create_with_source(json!({ "path": "app", "directory": { "jsonnet": jsonnet } }));
    case.wait_data("a", "value", &case.name);
}

#[test]
fn a_chart_is_rendered_again_when_an_api_that_it_asks_for_arrives() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let template =
        TEMPLATE.replace(".Values.value", &format!("toString (.Capabilities.APIVersions.Has \"{group}/v1/Probe\")"));
    case.commit([("Chart.yaml", CHART), ("templates/a.yaml", &template)]);
    case.create_app(json!({}));
    case.wait_data("web", "value", "false");
    case.apply(crd(&group, "Probe"));
    case.wait_data("web", "value", "true");
}

#[test]
fn two_applications_never_share_a_drawn_password() {
    let (case, twin) = (Case::new(), Case::new());
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: '{{ randAlphaNum 20 }}'}}";
    case.commit([("Chart.yaml", CHART), ("templates/s.yaml", secret)]);
    let source = json!({ "repoURL": case.repo.url(), "helm": { "releaseName": "same", "namespace": "same" } });
    let [one, other] = [&case, &twin].map(|case| {
        case.create_with_source(source.clone());
        case.wait_exists("Secret", "s")["data"]["password"].clone()
    });
    assert_ne!(one, other);
}

#[test]
fn a_plugin_renders_and_is_tried_again_after_a_failure() {
    let scratch = swell_testbed::Scratch::new("vault").unwrap();
    let script = format!(
        "cat {} > /dev/null && sed \"s/VALUE/$ARGOCD_ENV_A$SWELL_SECRET/\" a.in",
        scratch.join("open").display()
    );
    let spec = json!({ "discover": { "fileName": "*.in" }, "generate": { "command": ["sh", "-c", script] } });
    let definition = object("argoproj.io/v1alpha1", "ConfigManagementPlugin", "fill", json!({ "spec": spec }));
    let case = Private::up().settings(json!({ "swell.plugin.fill": definition.to_string() })).start();
    case.commit([("a.in", config_map("a", "VALUE"))]);
    case.create_with_source(json!({ "plugin": { "env": [{ "name": "A", "value": "filled" }] } }));
    case.wait_error("plugin fill: cat:");
    scratch.write("open", "").unwrap();
    case.wait_data("a", "value", "filled");
    assert_eq!(case.synced()["status"]["sourceType"], "Plugin");
}
