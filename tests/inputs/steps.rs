//! Builds and releases, from their inputs to the cluster.

use std::process::Command;

use swell_testbed::Tool;

use super::*;

fn flux(object: Value, key: &str, value: &str) -> Value {
    object.annotated(&format!("kustomize.toolkit.fluxcd.io/{key}"), value)
}

#[test]
fn a_build_obeys_fluxs_keys_and_nobodys_hooks() {
    let case = Case::new();
    let build = |objects: &[Value]| {
        let files: serde_json::Map<_, _> =
            objects.iter().map(|object| (format!("in/{}.yaml", object.name()), object.to_string().into())).collect();
        only_source(case.write_inputs(json!({ "files": files, "build": {}, "variables": { "v": "set" } })))
    };
    let frozen = |value| {
        let immutable = config_map("frozen", value).with(json!({ "immutable": true }));
        immutable.labelled("kustomize.toolkit.fluxcd.io/force", "Enabled")
    };
    let argos =
        config_map("argos", "${v}").hook("PreSync").annotated("argocd.argoproj.io/hook-delete-policy", "HookSucceeded");
    case.create_app(build(&[
        argos.clone(),
        config_map("helms", "1").annotated("helm.sh/hook", "test"),
        flux(config_map("kept", "1"), "prune", "disabled"),
        flux(config_map("literal", "${v}"), "substitute", "disabled"),
        flux(config_map("ignored", "1"), "ssa", "Ignore"),
        config_map("released", "1"),
        frozen("1"),
    ]));
    case.wait_phase("Succeeded");
    assert_eq!(["argos", "helms", "literal"].map(|name| case.value(name)), ["set", "1", "${v}"]);
    assert!(!case.exists("ConfigMap", "ignored"));
    let created = case.get("ConfigMap", "argos");

    case.patch_app(build(&[argos, flux(config_map("released", "2"), "reconcile", "disabled"), frozen("2")]));
    wait_value(&case, "frozen", "2");
    case.wait_gone("ConfigMap", "helms");
    case.wait_app("the second sync", |app| sync(app) == "Synced" && phase(app) == "Succeeded");
    assert_eq!(["kept", "released"].map(|name| case.value(name)), ["1", "1"]);
    assert_eq!(case.get("ConfigMap", "argos").uid(), created.uid());
}

#[test]
fn helm_reads_a_release_as_it_was_applied() {
    let case = Case::new();
    case.commit([
        ("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n"),
        ("web/templates/all.yaml", TEMPLATE),
        ("web/east.yaml", "value: from a file"),
    ]);
    let helm = json!({ "releaseName": "settings", "valueFiles": ["east.yaml"] });
    let patch = json!({ "target": { "kind": "ConfigMap" }, "patch": "- {op: add, path: /data/patched, value: too}" });
    let inputs = json!({
        "release": { "values": { "value": "inline" } },
        "overlays": [{ "patches": [patch] }],
        "labels": { "team": "east" },
    });
    case.create_app(case.with_inputs(json!({ "repoURL": case.repo.url(), "path": "web", "helm": helm }), inputs));
    assert_eq!(wait_value(&case, "settings", "inline")["data"]["patched"], "too");

    case.wait_exists("Secret", "sh.helm.release.v1.settings.v1");
    let mut helm = Command::new(Tool::HELM.ensure().unwrap());
    helm.args(["get", "manifest", "settings", "-n", &case.name, "--kubeconfig"])
        .arg(case.cluster.admin_kubeconfig("helm").unwrap());
    let recorded = yaml(&swell_tools::output(&mut helm).unwrap());
    assert_eq!((recorded.label("team"), recorded.str_at("/data/patched")), (Some("east"), "too"));
}

#[test]
fn equal_releases_of_many_applications_are_rendered_once() {
    const COUNT: usize = 100;
    let case = Private::separate(2, 1).start();
    let template = format!("{TEMPLATE}# {{{{ .Capabilities.KubeVersion }}}}\n");
    case.commit([("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n"), ("templates/all.yaml", &template)]);
    let chart = json!({ "repoURL": case.repo.url(), "path": ".", "helm": { "releaseName": "settings" } });
    let create = |index: usize, value: &str| {
        let name = format!("{}-{index}", case.name);
        let (secret, revision) = inputs_secret(&name, &json!({ "release": { "values": { "value": value } } }));
        case.apply_in_hub(secret);
        let inputs = json!({ "repoURL": swell_api::inputs::URL, "targetRevision": revision, "ref": "inputs" });
        let spec = json!({ "source": null, "sources": [chart, inputs], "syncPolicy": null });
        case.create_app(json!({ "metadata": { "name": name }, "spec": spec }));
        name
    };
    let mut names: Vec<_> = (0..COUNT).map(|index| create(index, "equal")).collect();
    names.push(create(COUNT, "other"));
    for name in names {
        case.eventually(&name, || case.get_in_hub("Application", &name), |app| sync(app) == "OutOfSync");
    }
    assert_eq!(case.log(ALL).lines().filter(|line| line.contains(r#""rendered""#)).count(), 2);
}
