//! Nothing that a source says reaches outside it, becomes a flag, or runs without limit.

use super::*;

/// A manifest outside every source, which a render must never show.
fn outside() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("outside.yaml"), config_map("outside")).unwrap();
    let path = folder.path().join("outside.yaml").display().to_string();
    (folder, path)
}

fn chart() -> Site {
    Site::new(&[("Chart.yaml", CHART), ("templates/a.yaml", SHOW_VALUES)])
}

#[test]
fn links_cannot_leave_the_repository() {
    let (_folder, path) = outside();
    for target in [format!("->{path}"), format!("->../../../../../..{path}"), "->up/../x.yaml".into()] {
        let links = [("x.yaml", target.as_str()), ("up", "->.")];
        let expected = "leads outside the repository";
        Site::new(&links).fails(json!({}), expected);
        Site::new(&links).with(URL, &[("kustomization.yaml", "resources: [x.yaml]")]).fails(json!({}), expected);
        chart().with(URL, &links).with(URL, &[("a", &target)]).fails(json!({}), expected);
    }
}

#[test]
fn circles_of_links_end() {
    Site::new(&[("a.yaml", "->b.yaml"), ("b.yaml", "->a.yaml")]).fails(json!({}), "round in a circle");
    chart().with(URL, &[("files/a", "->."), ("files/b", "->.")]).fails(json!({}), "do links form a circle?");
}

#[test]
fn paths_cannot_leave_the_repository() {
    let (_folder, path) = outside();
    let climbing = format!("../../../../../..{path}");
    chart().fails(json!({ "path": ".." }), "outside the repository");
    chart().fails(json!({ "path": "/tmp" }), "is absolute");
    chart().fails(json!({ "helm": { "valueFiles": [climbing] } }), "outside the repository");
    chart().fails(
        json!([{ "path": ".", "helm": { "valueFiles": [format!("$r/{climbing}")] } }, { "ref": "r" }]),
        "outside the repository",
    );
    chart().fails(json!({ "helm": { "valueFiles": [path] } }), "no such file or directory");
    chart().fails(json!({ "helm": { "valueFiles": [format!("file://{path}")] } }), "helm.valuesFileSchemes");
    chart()
        .fails(json!({ "helm": { "fileParameters": [{ "name": "a", "path": climbing }] } }), "outside the repository");
    chart().fails(
        json!({ "helm": { "fileParameters": [{ "name": format!("a={path},b"), "path": "Chart.yaml" }] } }),
        "cannot hold",
    );
    Site::new(&[("a.jsonnet", "[]")])
        .fails(json!({ "directory": { "jsonnet": { "libs": [".."] } } }), "outside the repository");
    for repository in ["file://..".to_owned(), format!("file://{path}")] {
        let definition = format!("{CHART}dependencies: [{{name: a, repository: '{repository}'}}]");
        chart().with(URL, &[("Chart.yaml", &definition)]).fails(json!({}), "outside the repository");
    }
    for reference in [format!("file://{path}"), path[1..].to_owned()] {
        let schema = json!({ "properties": { "a": { "$ref": reference } } }).to_string();
        chart().with(URL, &[("values.schema.json", &schema)]).fails(json!({}), "refers to a file outside the chart");
    }
}

#[test]
fn a_kustomization_stays_inside_even_without_the_load_restrictor() {
    let (_folder, path) = outside();
    for path in [path.clone(), format!("../../../../../..{path}")] {
        for kustomization in [
            format!("resources: [{path}]"),
            format!("Resources: [{path}]"),
            format!("patches: [{{path: {path}}}]"),
            format!("secretGenerator: [{{name: s, files: [key={path}]}}]"),
            format!(
                "generators: ['{{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {{name: c}}, files: [{path}]}}']"
            ),
            format!("helmCharts: [{{name: a, additionalValuesFiles: [{path}]}}]"),
            format!("helmGlobals: {{chartHome: {path}}}\nhelmCharts: [{{name: a}}]"),
        ] {
            let site = Site::new(&[("kustomization.yaml", &kustomization)]);
            site.setting("kustomize.buildOptions", "--enable-helm --load-restrictor=LoadRestrictionsNone")
                .fails(json!({}), "outside the repository");
        }
    }
}

#[test]
fn no_text_becomes_a_flag() {
    chart().fails(json!({ "helm": { "releaseName": "--help" } }), "release name");
    let helm = json!({ "parameters": [{ "name": "--help", "value": "--debug" }], "valueFiles": ["--help"] });
    let rendered = chart().with(URL, &[("--help", "a: 1")]).render(json!({ "helm": helm }));
    assert_eq!(rendered.manifests[0]["values"], json!({ "--help": "--debug", "a": 1 }));

    let site = Site::new(&[("--help/kustomization.yaml", "resources: [a.yaml]"), ("--help/a.yaml", &config_map("a"))]);
    let rendered = site
        .render(json!({ "path": "--help", "kustomize": { "nameSuffix": "--help", "commonLabels": { "-h": "1" } } }));
    assert_eq!((rendered.manifests[0].name(), rendered.manifests[0].label("-h")), ("a--help", Some("1")));
    let site = Site::new(&[("kustomization.yaml", "helmCharts: [{name: a, releaseName: --help}]")]);
    site.setting("kustomize.buildOptions", "--enable-helm").fails(json!({}), "releaseName cannot start with -");
}

#[test]
fn an_alias_bomb_is_refused_by_every_tool() {
    let levels = (1..12).map(|level| format!("  l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    let bomb = format!("{}data:\n  l0: &l0 x\n{}", config_map("bomb"), levels.collect::<String>());
    Site::new(&[("a.yaml", &bomb)]).fails(json!({}), "alias");
    Site::new(&[("a.yaml", &bomb), ("kustomization.yaml", "resources: [a.yaml]")]).fails(json!({}), "alias");
    Site::new(&[("a.yaml", "a: &a [*a]"), ("kustomization.yaml", "resources: [a.yaml]")])
        .fails(json!({}), "a.yaml: line 1: an alias");
    chart().with(URL, &[("templates/bomb.yaml", &bomb)]).fails(json!({}), "alias");
    chart().with(URL, &[("values.yaml", &bomb)]).fails(json!({}), "alias");
}

#[test]
fn output_and_time_are_limited() {
    let mut site =
        chart().with(URL, &[("templates/big.yaml", "{{ range until 20000 }}# {{ repeat 100 \"x\" }}\n{{ end }}")]);
    site.options.render_output_limit = 1;
    assert_eq!(site.fails(json!({}), "printed more than the limit of 1 MiB").cause, Cause::Input);

    site.files().insert("plain/big.yaml".into(), "#".repeat(2 << 20));
    site.fails(json!({ "path": "plain" }), "with plain/big.yaml, the manifests are larger than the limit of 1 MiB");

    site.files().insert("templates/big.yaml".into(), "{{ range 100000000000 }}{{ end }}".into());
    site.options.render_timeout = 1;
    assert_eq!(site.fails(json!({}), "helm template was stopped at the limit of 1 s").cause, Cause::Transient);
}

#[test]
fn objects_are_limited_whichever_tool_makes_them() {
    let maps =
        |range: std::ops::Range<usize>| range.map(|n| config_map(&format!("m{n}"))).collect::<Vec<_>>().join("---\n");
    let (first, second, all) = (maps(0..3), maps(3..6), maps(0..6));
    for mut site in [
        Site::new(&[("a.yaml", &first), ("b.yaml", &second)]),
        Site::new(&[("a.yaml", &all), ("kustomization.yaml", "resources: [a.yaml]")]),
        Site::new(&[("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("templates/a.yaml", &all)]),
    ] {
        site.options.render_object_limit = 6;
        assert_eq!(site.render(json!({})).manifests.len(), 6);
        site.options.render_object_limit = 5;
        let error = site.fails(json!({}), "more than the limit of 5 objects: split the Application, or raise");
        assert_eq!(error.cause, Cause::Input);
    }
}

#[test]
fn short_texts_that_are_large_in_memory_are_limited() {
    let dense = format!("{}list: [{}]", config_map("a"), "1,".repeat(30_000));
    let aliased = |name| format!("{}a: &a {}\nb: [{}]", config_map(name), "x".repeat(1000), "*a,".repeat(600));
    for (mut site, limit) in [
        (Site::new(&[("a.yaml", &dense)]), "with a.yaml, the manifests have more than the limit of 30000 keys"),
        (Site::new(&[("a.yaml", &aliased("a")), ("b.yaml", &aliased("b"))]), "with b.yaml, the manifests are larger"),
    ] {
        site.options.render_output_limit = 1;
        site.fails(json!({}), limit);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_limited() {
    let mut site = chart().with(
        URL,
        &[("templates/big.yaml", "{{ $a := until 20000000 }}{{ range 100000000000 }}{{ end }}{{ len $a }}")],
    );
    site.options.render_memory_limit = 150;
    site.fails(json!({}), "stopped at the limit of 150 MiB of memory");
}

#[test]
fn credentials_in_urls_are_dropped_from_messages() {
    assert_eq!(
        without_userinfo("at HTTPS://me:p@ss@a.test/x@y and git@b.test:c"),
        "at HTTPS://a.test/x@y and git@b.test:c"
    );
}

#[test]
fn secret_values_are_masked_in_a_tools_complaint() {
    let schema = r#"{"properties": {"dbPassword": {"pattern": "^[0-9]+$"}}}"#;
    let chart = chart().with(URL, &[("values.schema.json", schema)]);
    let kustomization = |text: &str| Site::new(&[("kustomization.yaml", text)]);
    let patch = "patches: [{patch: '{kind: Secret, stringData: {pin: hunter2}}'}]";
    for (site, source) in [
        (&chart, json!({ "helm": { "valuesObject": { "dbPassword": "hunter2" } } })),
        (&chart, json!({ "helm": { "parameters": [{ "name": "dbPassword", "value": "hunter2" }] } })),
        (&kustomization("secretGenerator: [{name: s, literals: [pin=hunter2, oops]}]"), json!({})),
        (&kustomization(patch), json!({})),
    ] {
        let error = site.fails(source, "***");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
    let values = "db:\n  password: ''\n  secretKey: password\n";
    let template = r#"{{ required "set db.password" .Values.db.password }}"#;
    chart.with(URL, &[("values.yaml", values), ("templates/b.yaml", template)]).fails(json!({}), "set db.password");
}
