use super::*;

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: 'nginx:1'}]}
";

fn overlay(kustomization: &str) -> Site {
    Site::new(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", DEPLOYMENT),
        ("prod/kustomization.yaml", kustomization),
    ])
}

#[track_caller]
fn build(site: &Site, options: Value) -> Vec<Value> {
    site.render(json!({ "path": "prod", "kustomize": options })).manifests
}

#[test]
fn every_edit_is_made() {
    let component =
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {component: 'on'}}";
    let site = overlay("resources: [../base]").with(URL, &[("parts/a/kustomization.yaml", component)]);
    let patch = "- {op: add, path: /spec/paused, value: true}";
    let web = &build(
        &site,
        json!({
            "namePrefix": "p-", "nameSuffix": "-s", "namespace": "edited",
            "images": ["nginx=mirror/nginx:$ARGOCD_APP_REVISION_SHORT_8"],
            "replicas": [{ "name": "web", "count": "3" }],
            "commonLabels": { "project": "$ARGOCD_APP_PROJECT_NAME" },
            "commonAnnotations": { "link": "https://a.test/$ARGOCD_APP_NAME" },
            "patches": [{ "patch": patch, "target": { "kind": "Deployment" } }],
            "components": ["../parts/a", "../parts/none"], "ignoreMissingComponents": true,
        }),
    )[0];
    let annotations = json!({ "component": "on", "link": "https://a.test/$ARGOCD_APP_NAME" });
    assert_eq!(
        web["metadata"],
        json!({ "name": "p-web-s", "namespace": "edited", "labels": { "project": "retail" }, "annotations": annotations })
    );
    assert_eq!(web["spec"]["selector"]["matchLabels"]["project"], "retail");
    assert_eq!((&web["spec"]["replicas"], &web["spec"]["paused"]), (&json!(3), &json!(true)));
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], "mirror/nginx:01234567");
}

#[test]
fn labels_and_annotations_follow_their_switches() {
    let site = overlay("resources: [../base]\ncommonAnnotations: {a: old}");
    site.fails(json!({ "path": "prod", "kustomize": { "commonAnnotations": { "a": "new" } } }), "already in");
    let options = json!({
        "commonAnnotations": { "a": "$ARGOCD_APP_NAMESPACE" }, "forceCommonAnnotations": true, "commonAnnotationsEnvsubst": true,
        "commonLabels": { "l": "1" }, "labelWithoutSelector": true, "labelIncludeTemplates": true,
    });
    let web = &build(&site, options)[0];
    assert_eq!(web.annotation("a"), Some("prod"));
    assert_eq!(web["spec"]["selector"]["matchLabels"], json!({ "app": "web" }));
    assert_eq!(web["spec"]["template"]["metadata"]["labels"]["l"], "1");
}

#[test]
fn every_kind_of_reference_is_followed() {
    let patch = |key: &str| {
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, annotations: {{{key}: x}}}}}}")
    };
    let transformer = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: by-transformer.yaml}";
    let replacement = "{source: {kind: Deployment, fieldPath: metadata.name}, targets: [{select: {kind: Deployment}, \
                       fieldPaths: [metadata.annotations.replaced], options: {create: true}}]}";
    let site = overlay(&format!(
        "bases: [linked]
patches: [{{path: patch.yaml}}]
patchesStrategicMerge: [merge.yaml, '{}']
replacements: [{{path: replace.yaml}}]
transformers: [transformers]
configurations: [config.yaml]
generatorOptions: {{disableNameSuffixHash: true}}
configMapGenerator: [{{name: c, files: [a.txt, key=sub/b.txt], envs: [c.env]}}]",
        patch("inline")
    ))
    .with(
        URL,
        &[
            ("prod/linked", "->../base"),
            ("prod/patch.yaml", &patch("patch")),
            ("prod/merge.yaml", &patch("merge")),
            ("prod/replace.yaml", replacement),
            ("prod/by-transformer.yaml", &patch("transformer")),
            ("prod/transformers/kustomization.yaml", "resources: [t.yaml]"),
            ("prod/transformers/t.yaml", transformer),
            ("prod/config.yaml", "nameReference: []"),
            ("prod/a.txt", "1"),
            ("prod/sub/b.txt", "2"),
            ("prod/c.env", "C=3"),
        ],
    );
    let objects = build(&site, json!({}));
    assert_eq!(objects[0]["data"], json!({ "a.txt": "1", "key": "2", "C": "3" }));
    assert_eq!(
        objects[1]["metadata"]["annotations"],
        json!({ "inline": "x", "merge": "x", "patch": "x", "replaced": "web", "transformer": "x" })
    );
}

#[test]
fn remote_bases_and_files_are_laid_locally() {
    let site = overlay(
        "resources: ['https://git.test/org/lib//apps/a?ref=v1', 'https://files.test/install.yaml', 'https://git.test/org/lib/common']
namePrefix: p-
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator: [{name: c, files: ['https://files.test/board.json']}]",
    )
    .with(
        "https://git.test/org/lib",
        &[
            ("apps/a/kustomization.yaml", "resources: [../../common]\nnameSuffix: -a"),
            ("common/kustomization.yaml", "resources: [x.yaml]"),
            ("common/x.yaml", &config_map("lib")),
        ],
    )
    .with("https://files.test/install.yaml", &[("", &config_map("file"))])
    .with("https://files.test/board.json", &[("", "{}")]);
    let rendered = site.render(json!({ "path": "prod" }));
    assert_eq!(names(&rendered), ["p-c", "p-file", "p-lib", "p-lib-a"]);
    assert_eq!(rendered.manifests[0]["data"], json!({ "board.json": "{}" }));
}

#[test]
fn helm_charts_need_the_option_and_see_the_cluster() {
    let template = SHOW_VALUES.to_owned() + "kube: {{ .Capabilities.KubeVersion.Version }}\n";
    let site = overlay(
        "helmCharts:
- {name: web, repo: 'oci://charts.test', version: 1.0.0, releaseName: r, valuesFile: v.yaml, valuesInline: {b: 2}}
- {name: own, releaseName: r}",
    )
    .with(
        URL,
        &[
            ("prod/v.yaml", "a: 1"),
            ("prod/charts/own/values.yaml", ""),
            ("prod/charts/own/templates/a.yaml", SHOW_VALUES),
        ],
    )
    .with(URL, &[("prod/charts/own/Chart.yaml", &CHART.replace("web", "own"))])
    .with("oci://charts.test/web@1.0.0", &[("Chart.yaml", CHART), ("templates/a.yaml", &template)]);
    site.fails(json!({ "path": "prod" }), "needs --enable-helm in kustomize.buildOptions");
    let objects = build(&site.setting("kustomize.buildOptions", "--enable-helm"), json!({}));
    assert_eq!(objects[0].name(), "own");
    assert_eq!((&objects[1]["values"], &objects[1]["kube"]), (&json!({ "a": 1, "b": 2 }), &json!("v1.31.2")));
}

#[test]
fn build_options_and_versions_come_from_the_settings() {
    let site = overlay("resources: [../base/web.yaml]");
    site.fails(json!({ "path": "prod" }), "is not in or below");
    site.fails(json!({ "path": "prod", "kustomize": { "version": "v5" } }), "set kustomize.path.v5");
    let program = site.options.kustomize.display().to_string();
    let mut site = site
        .setting("kustomize.path.v5", &program)
        .setting("kustomize.buildOptions.v5", "--load-restrictor LoadRestrictionsNone");
    site.options.kustomize = "absent".into();
    assert_eq!(build(&site, json!({ "version": "v5" }))[0].name(), "web");
    assert_eq!(site.fails(json!({ "path": "base" }), "absent is not installed").cause, Cause::Transient);
}

#[test]
fn faults_are_named_by_their_place_in_the_repository() {
    overlay("resources: [../bass]").fails(json!({ "path": "prod" }), "prod/kustomization.yaml: ../bass does not exist");
    overlay("resources:\n- a\n b: [").fails(json!({ "path": "prod" }), "prod/kustomization.yaml: line 3");
    overlay("resources: [../prod]").fails(json!({ "path": "prod" }), "cycle");
    let error = overlay("patches: [{path: none.yaml}]").fails(json!({ "path": "prod" }), "prod/none.yaml");
    assert!(!error.message.contains("swell-render-"), "{error}");
}

#[test]
fn an_exec_function_gets_the_whole_commit_if_it_is_enabled() {
    let function = "{apiVersion: example.test/v1, kind: Make, metadata: {name: m, annotations: \
                    {config.kubernetes.io/function: 'exec: {path: ./make}'}}}";
    let script = "#!/bin/sh\ncat > /dev/null; sed \"s/NAME/$ARGOCD_APP_PROJECT_NAME/\" ../unnamed.txt";
    let site = overlay("generators: [f.yaml]")
        .with(URL, &[("prod/f.yaml", function), ("prod/make", script), ("unnamed.txt", &config_map("NAME"))]);
    site.fails(json!({ "path": "prod" }), "external plugins disabled");
    let site = site.setting("kustomize.buildOptions", "--enable-alpha-plugins --enable-exec");
    assert_eq!(names(&site.render(json!({ "path": "prod" }))), ["retail"]);
}
