use super::*;

fn chart(files: &[(&str, &str)]) -> Site {
    Site::new(&[("web/Chart.yaml", CHART), ("web/templates/values.yaml", SHOW_VALUES)]).with(URL, files)
}

#[track_caller]
fn values(site: &Site, helm: Value) -> Value {
    site.render(json!({ "path": "web", "helm": helm })).manifests[0]["values"].clone()
}

#[test]
fn values_are_layered_in_order() {
    let site = chart(&[
        ("web/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, f: chart}"),
        ("envs/prod, \"eu\".yaml", "{b: relative, c: relative}"),
        ("envs/retail.yaml", "{c: rooted, d: rooted}"),
    ]);
    let site = site.with("https://files.test/v.yaml", &[("", "{d: url, e: url}")]);
    let files = ["../envs/prod, \"eu\".yaml", "/envs/$ARGOCD_APP_PROJECT_NAME.yaml", "https://files.test/v.yaml"];
    let helm = json!({ "valueFiles": files, "values": "{e: inline, f: inline}", "parameters": [{ "name": "f", "value": "set" }] });
    assert_eq!(
        values(&site, helm),
        json!({ "a": "chart", "b": "relative", "c": "rooted", "d": "url", "e": "inline", "f": "set" })
    );
}

#[test]
fn a_values_object_replaces_values_and_keeps_its_types() {
    let object = json!({ "on": "yes", "mode": "0644", "count": 12_345_678, "text": "a\n$b" });
    assert_eq!(values(&chart(&[]), json!({ "values": "dropped: 1", "valuesObject": object })), object);
}

#[test]
fn parameters_stay_one_value_each() {
    let parameters = json!([
        { "name": "comma", "value": "a,b=c" },
        { "name": "escaped", "value": "a\\,b" },
        { "name": "list", "value": "{a,b}" },
        { "name": "number", "value": "3" },
        { "name": "text", "value": "3", "forceString": true },
        { "name": "built", "value": "$ARGOCD_APP_NAME@${ARGOCD_APP_REVISION_SHORT}$NOTHING$$" },
    ]);
    let helm = json!({ "parameters": parameters, "fileParameters": [{ "name": "file", "path": "../motd" }] });
    let expected = json!({ "comma": "a,b=c", "escaped": "a,b", "list": ["a", "b"], "number": 3, "text": "3", "built": "team_shop@0123456$", "file": "hi\n" });
    assert_eq!(values(&chart(&[("motd", "hi\n")]), helm), expected);
}

#[test]
fn globs_expand_in_place_and_skip_what_is_listed() {
    let site = chart(&[("v/1.yaml", "{a: 1, b: 1}"), ("v/2.yaml", "{a: 2, b: 2}"), ("v/deep/3.yaml", "b: 3")]);
    assert_eq!(values(&site, json!({ "valueFiles": ["/v/*.yaml"] })), json!({ "a": 2, "b": 2 }));
    assert_eq!(values(&site, json!({ "valueFiles": ["/v/**/*.yaml"] })), json!({ "a": 2, "b": 3 }));
    assert_eq!(values(&site, json!({ "valueFiles": ["/v/*.yaml", "/v/1.yaml"] })), json!({ "a": 1, "b": 1 }));
}

#[test]
fn missing_value_files_are_errors_unless_ignored() {
    let source = |files| json!({ "path": "web", "helm": { "valueFiles": [files] } });
    chart(&[]).fails(source("prod.yaml"), "open web/prod.yaml: no such file or directory");
    chart(&[]).fails(source("*.yml"), r#"values file glob "*.yml" matched no files"#);
    chart(&[]).fails(source("$values/prod.yaml"), "needs a source with ref: values");
    chart(&[("web/bad.yaml", "a: 1\n b: 2\n")]).fails(source("bad.yaml"), "parse web/bad.yaml");
    assert_eq!(
        values(&chart(&[]), json!({ "valueFiles": ["prod.yaml", "*.yml"], "ignoreMissingValueFiles": true })),
        json!({})
    );
}

#[test]
fn a_remote_chart_takes_values_from_a_ref() {
    let site = Site::new(&[("envs/prod.yaml", "b: ref")]).with(
        "https://charts.test/web@1.0.0",
        &[("Chart.yaml", CHART), ("templates/a.yaml", SHOW_VALUES), ("small.yaml", "{a: own, b: own}")],
    );
    let helm = json!({ "valueFiles": ["small.yaml", "$config/envs/prod.yaml"] });
    let chart = json!({ "repoURL": "https://charts.test", "chart": "web", "targetRevision": "1.0.0", "helm": helm });
    assert_eq!(
        site.render(json!([chart, { "ref": "config" }])).manifests[0]["values"],
        json!({ "a": "own", "b": "ref" })
    );
}

#[test]
fn the_release_and_the_cluster_can_be_overridden() {
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, seen: "{{ .Release.Name }} {{ .Release.Namespace }}
        {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "example.test/v1" }}"}"#;
    let site = Site::new(&[("Chart.yaml", CHART), ("templates/a.yaml", template)]);
    assert_eq!(site.render(json!({})).manifests[0]["seen"], "shop prod v1.31.2 true");
    let helm =
        json!({ "releaseName": "r", "namespace": "n", "kubeVersion": "1.29.1-eks-1", "apiVersions": ["other/v1"] });
    assert_eq!(site.render(json!({ "helm": helm })).manifests[0]["seen"], "r n v1.29.1 false");
}

#[test]
fn crds_tests_and_the_schema_can_be_skipped() {
    let test = config_map("test") + "  annotations: {helm.sh/hook: test}\n";
    let site = chart(&[("web/crds/a.yaml", &config_map("crd")), ("web/templates/tests/a.yaml", &test)]);
    assert_eq!(names(&site.render(json!({ "path": "web" }))), ["crd", "web", "test"]);
    let site = site.with(URL, &[("web/values.schema.json", r#"{"required": ["password"]}"#)]);
    site.fails(json!({ "path": "web" }), "password");
    let helm = json!({ "skipCrds": true, "skipTests": true, "skipSchemaValidation": true });
    assert_eq!(names(&site.render(json!({ "path": "web", "helm": helm }))), ["web"]);
}

#[test]
fn dependencies_come_from_the_folder_the_repository_and_the_lock() {
    let named = |name: &str, version: &str| format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
    let dependencies = "dependencies:
        - {name: vendored, version: 1.0.0, repository: 'https://down.test'}
        - {name: local, version: 1.0.0, repository: 'file://../local'}
        - {name: db, alias: cache, version: ^2.0.0, repository: 'https://charts.test'}";
    let mut site = chart(&[
        ("web/Chart.yaml", &format!("{CHART}{dependencies}")),
        ("web/Chart.lock", "dependencies: [{name: db, version: 2.1.0}]"),
        ("web/charts/copy/Chart.yaml", &named("vendored", "1.0.0")),
        ("web/charts/copy/templates/a.yaml", SHOW_VALUES),
        ("local/Chart.yaml", &named("local", "1.0.0")),
        ("local/templates", "->../web/templates"),
    ])
    .with("https://charts.test/db@2.1.0", &[("Chart.yaml", &named("db", "2.1.0")), ("templates/a.yaml", SHOW_VALUES)]);
    assert_eq!(names(&site.render(json!({ "path": "web" }))), ["cache", "local", "vendored", "web"]);

    site.files().insert("web/Chart.lock".into(), "dependencies: [{name: db, version: 1.9.0}]".into());
    site.fails(json!({ "path": "web" }), "dependency db: the lock file has no version that matches ^2.0.0");
}

#[test]
fn a_failing_template_is_named() {
    chart(&[("web/templates/bad.yaml", "{{ required \"set a host\" .Values.host }}")])
        .fails(json!({ "path": "web" }), "set a host");
    let nameless = chart(&[("web/templates/bad.yaml", "apiVersion: v1\nkind: Secret\n")]);
    nameless.fails(json!({ "path": "web" }), "the output of web/templates/bad.yaml: the Secret has no metadata.name");
}

#[test]
fn fields_that_vary_are_found_and_the_render_is_private() {
    let template =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {user: a, a/b: '{{ randAlphaNum 20 }}'}}";
    let site = chart(&[("web/templates/secret.yaml", template)]);
    let step = site.plan(&Site::application(&json!({ "path": "web" }))).unwrap();
    assert!(step.is_private);
    let described = UnstableFields::describe(&site.run(&step).unwrap().unstable);
    assert_eq!(described, "the output changes between identical renders: Secret s (/data/a~1b)");
    assert!(!chart(&[]).plan(&Site::application(&json!({ "path": "web" }))).unwrap().is_private);
}

#[test]
fn only_a_chart_that_can_see_the_cluster_depends_on_it() {
    let source = json!({ "path": "web" });
    let sees = |text: &str| {
        let mut site = chart(&[("web/templates/_helpers.tpl", text)]);
        let before = site.key(&source);
        site.facts.as_mut().unwrap().api_versions = vec!["new/v1".into()].into();
        let apis = site.key(&source) != before;
        site.facts = None;
        (apis, site.plan(&Site::application(&source)).is_err_and(|error| error.cause == Cause::Waiting))
    };
    assert_eq!(sees(""), (false, false));
    assert_eq!(sees("{{ .Capabilities.KubeVersion }}"), (false, true));
    assert_eq!(sees("{{ .Capabilities.APIVersions }}"), (true, true));
}

#[test]
fn a_charts_values_are_read_without_rendering_it() {
    let site = Site::new(&[
        ("web/Chart.yaml", CHART),
        ("web/values.yaml", "image: {tag: 1}\nports: [80, {name: a}]\n"),
        ("web/envs/values-prod.yaml", "image: {tag: two}\n"),
        ("web/templates/a.yaml", "{{ fail `set me` }}"),
        ("both/Chart.yaml", CHART),
        ("both/kustomization.yaml", ""),
        ("kustomization.yaml", ""),
    ]);
    let settings = Settings::from_config_map(&site.settings);
    let values = |source| site.planner.chart_values(&Site::application(&source), &settings, &site).unwrap();
    let found =
        values(json!({ "path": "web", "helm": { "valueFiles": ["envs/values-prod.yaml", "absent"] } })).unwrap();
    assert_eq!(found.value_files, ["envs/values-prod.yaml", "values.yaml"]);
    assert_eq!(json!(found.parameters), json!({ "image.tag": "two", "ports[0]": "80", "ports[1].name": "a" }));
    assert_eq!(values(json!({ "path": "both" })), None);

    let tools = details::tools_by_folder(&Site::application(&json!({})).sources[0], &settings, &site).unwrap();
    assert_eq!(json!(tools), json!({ ".": "Kustomize", "both": "Kustomize", "web": "Helm" }));
}
