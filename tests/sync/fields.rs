//! Fields that leave Git, change their owner, or are rewritten without changing their meaning.

use jiff::Timestamp;
use swell_testbed::{Chart, FileServer, ServerOptions};
use swell_tools::Tool;

use crate::world::*;

fn autoscaler(workload: &str, resources: &[&str]) -> Value {
    let target = json!({ "type": "Utilization", "averageUtilization": 50 });
    let metric = |name| json!({ "type": "Resource", "resource": { "name": name, "target": target } });
    let spec = json!({
        "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": workload },
        "maxReplicas": 9,
        "metrics": Value::from_iter(resources.iter().map(metric)),
    });
    // No metrics server runs.
    object("autoscaling/v2", "HorizontalPodAutoscaler", workload, json!({ "spec": spec }))
        .annotated("argocd.argoproj.io/ignore-healthcheck", "true")
}

/// Has the API server judge each object anew.
#[track_caller]
fn assert_in_sync(case: &Case) {
    let before = Timestamp::now();
    let app = case.hard_refresh();
    assert_eq!((sync(&app), &app["status"]["conditions"]), ("Synced", &Value::Null), "{:#}", app["status"]);
    assert_eq!(case.writes().since(before).summary(), [""; 0]);
}

#[test]
fn replicas_that_leave_git_stay_under_an_autoscaler() {
    let case = Case::new();
    let workloads = |replicas: Value, image| {
        ["ours", "theirs", "none"].map(|name| deployment(name, image).with(json!({ "spec": { "replicas": replicas } })))
    };
    let counts = || ["ours", "theirs", "none"].map(|name| case.get("Deployment", name)["spec"]["replicas"].clone());
    case.deploy(workloads(3.into(), "web:1"));
    case.apply(autoscaler("theirs", &["cpu"]));

    let push =
        |image| case.push_objects(workloads(Value::Null, image).into_iter().chain([autoscaler("ours", &["cpu"])]));
    push("web:1");
    case.synced();
    assert_eq!(counts(), [3, 3, 1]);
    assert_in_sync(&case);

    case.patch_as("kube-controller-manager", "Deployment", "ours", json!({ "spec": { "replicas": 2 } }));
    push("web:2");
    case.synced();
    assert_eq!(counts(), [2, 3, 1]);
}

#[test]
fn a_port_that_helm_installed_goes_when_it_leaves_git() {
    let case = Case::new();
    let with_ports = |name, ports: &[u16]| {
        let ports = Value::from_iter(ports.iter().map(|port| json!({ "name": format!("p{port}"), "port": port })));
        service(name).with(json!({ "spec": { "ports": ports } }))
    };
    // The second has the label that Argo CD once tracked objects by, as most charts' objects do.
    let services = |ports: &[u16]| {
        [with_ports("plain", ports), with_ports("labelled", ports).labelled("app.kubernetes.io/instance", &case.name)]
    };
    let [plain, labelled] = services(&[80, 81]).map(|service| service.labelled("helms", "own").to_string());
    let charts = FileServer::start(ServerOptions::default()).unwrap();
    let templates = [("templates/plain.yaml", plain.as_str()), ("templates/labelled.yaml", &labelled)];
    charts.publish(&Chart::package("web", "1.0.0", &templates).unwrap()).unwrap();
    case.create_namespace();
    case.run(Tool::HELM, &format!("install web web --repo {}", charts.http.url()));

    case.deploy(services(&[80, 81]));
    case.push_objects(services(&[80]));
    case.synced();
    for name in ["plain", "labelled"] {
        let live = case.get("Service", name);
        assert_eq!((live.list_at("/spec/ports").len(), live.label("helms")), (1, Some("own")), "{name}");
    }
    assert_in_sync(&case);
}

#[test]
fn a_null_that_a_parent_adds_to_its_childs_values_is_written() {
    let (parent, child) = (Case::new(), Case::new());
    child.commit([
        ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("values.yaml", "limits: {cpu: one, memory: much}"),
        (
            "templates/a.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {{ toJson .Values.limits }} }",
        ),
    ]);
    let with_limits = |limits: Value| {
        let mut app = child.app_manifest(json!({}));
        app["spec"]["source"]["helm"] = json!({ "valuesObject": { "limits": limits } });
        [app]
    };
    parent.deploy(with_limits(json!({ "cpu": "two" })));
    child.wait("ConfigMap", "a", |map| map["data"] == json!({ "cpu": "two", "memory": "much" }));

    parent.push_objects(with_limits(json!({ "cpu": "two", "memory": null })));
    child.wait("ConfigMap", "a", |map| map["data"] == json!({ "cpu": "two" }));
    parent.synced();
    assert_in_sync(&parent);
}

#[test]
fn an_object_moves_to_a_newer_version_that_has_a_default() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let version = |name: &str, storage: bool, mode: Value| {
        let fields =
            json!({ "size": { "type": "integer" }, "note": { "type": "string" } }).with(json!({ "mode": mode }));
        let schema = json!({ "type": "object", "properties": { "spec": { "type": "object", "properties": fields } } });
        json!({ "name": name, "served": true, "storage": storage, "schema": { "openAPIV3Schema": schema } })
    };
    let definition = |versions: Value| crd(&group, "Widget").with(json!({ "spec": { "versions": versions } }));
    let widget =
        |version: &str, spec: Value| object(&format!("{group}/{version}"), "Widget", "w", json!({ "spec": spec }));
    case.deploy([
        definition(json!([version("v1", true, Value::Null)])),
        widget("v1", json!({ "size": 1, "note": "x" })),
    ]);
    // An operator that goes on using the older version.
    let operate = |count: &str| {
        let path = format!("/apis/{group}/v1/namespaces/{}/widgets/w?fieldManager=operator", case.name);
        let patch = json!({}).labelled("count", count);
        case.cluster.api.request("PATCH", &path, Some(("application/merge-patch+json", &patch))).unwrap();
    };
    operate("1");

    let mode = json!({ "type": "string", "default": "fast" });
    let newer = definition(json!([version("v1", false, Value::Null), version("v2", true, mode)]));
    let path = format!("/apis/{group}/v2/namespaces/{}/widgets/w", case.name);
    for spec in [json!({ "size": 2, "note": "x" }), json!({ "size": 3, "note": "x" }), json!({ "size": 3 })] {
        case.push_objects([newer.clone(), widget("v2", spec.clone())]);
        case.synced();
        let live = case.cluster.api.request("GET", &path, None).unwrap();
        assert_eq!(live["spec"], spec.with(json!({ "mode": "fast" })));
        operate(live.resource_version());
        assert_in_sync(&case);
    }
}

#[test]
fn a_quantity_that_an_operator_respells_is_no_drift_once_its_type_is_known() {
    const GROUP: &str = "known-types.example.com";
    let key = format!("resource.customizations.knownTypeFields.{GROUP}_Widget");
    let case =
        Private::up().settings(json!({ key: "[{field: spec.resources, type: core/v1/ResourceRequirements}]" })).start();
    let kind = format!("Widget.{GROUP}");
    let cpu = |amount: &str| json!({ "spec": { "resources": { "limits": { "cpu": amount } } } });
    case.deploy([crd(GROUP, "Widget"), object(&format!("{GROUP}/v1"), "Widget", "w", cpu("0.5"))]);

    case.patch_as("operator", &kind, "w", cpu("500m"));
    assert_in_sync(&case);
    assert_eq!(case.get(&kind, "w")["spec"], cpu("500m")["spec"]);

    case.patch_as("operator", &kind, "w", cpu("600m"));
    case.wait(&kind, "w", |widget| widget["spec"] == cpu("0.5")["spec"]);
}

#[test]
fn metrics_that_the_server_reorders_are_no_drift() {
    let case = Case::new();
    case.commit_objects([deployment("web", "web:1"), autoscaler("web", &["cpu", "memory"])]);
    case.create_app(no_self_heal());
    case.synced();

    let path = format!("/apis/autoscaling/v1/namespaces/{}/horizontalpodautoscalers/web", case.name);
    let patch = json!({}).labelled("seen", "yes");
    case.cluster.api.request("PATCH", &path, Some(("application/merge-patch+json", &patch))).unwrap();
    let live = case.cluster.api.request("GET", &path.replace("/v1/", "/v2/"), None).unwrap();
    assert_eq!(live["spec"]["metrics"][0]["resource"]["name"], "memory");
    assert_in_sync(&case);
}
