//! The steps of a compiled Application's inputs.

use swell_api::{inputs::URL as INPUTS, names};

use super::*;

impl Site {
    /// A folder of the main repository, with these inputs.
    pub(super) fn compiled(&mut self, path: &str, inputs: Value) -> Value {
        self.inputs = Arc::new(serde_json::from_value(inputs).unwrap());
        json!([{ "path": path }, { "repoURL": INPUTS, "ref": "inputs" }])
    }

    #[track_caller]
    pub(super) fn finish(&mut self, path: &str, inputs: Value) -> Rendered {
        let sources = self.compiled(path, inputs);
        self.render(sources)
    }

    #[track_caller]
    pub(super) fn refuses(&mut self, path: &str, inputs: Value, expected: &str) -> Error {
        let sources = self.compiled(path, inputs);
        self.fails(sources, expected)
    }
}

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: a, image: web}]}\n";

#[test]
fn a_folder_without_a_kustomization_is_scanned_and_ignored_files_do_not_exist() {
    let mut site = Site::new(&[
        ("app/a.yaml", &config_map("a")),
        ("app/link.yaml", "->a.yaml"),
        ("app/c.json", "{}"),
        ("app/.sops.yaml", "creation_rules: []"),
        ("app/deep/er/b.yml", &config_map("b")),
        ("app/whole/kustomization.yaml", "resources: [../../shared.yaml]"),
        ("app/whole/unlisted.yaml", &config_map("unlisted")),
        ("shared.yaml", &config_map("shared")),
        ("docs/README.md", ""),
        ("blank/kustomization.yaml", "# Nothing yet.\n"),
    ]);
    let ignoring = |ignore: &str| json!({ "build": { "ignore": ignore } });
    assert_eq!(names(&site.finish("app", json!({ "build": {} }))), ["a", "b", "shared"]);
    assert_eq!(names(&site.finish("app", ignoring("/*\r\n!/app/deep/\r\n"))), ["b"]);
    site.refuses("app", ignoring("*.md"), ".sops.yaml");
    site.refuses("app", ignoring("shared.yaml"), "shared.yaml does not exist");
    site.refuses("app", ignoring("app/"), "has no file that the source's ignore rules let through");
    for empty in ["docs", "blank"] {
        assert_eq!(site.finish(empty, json!({ "build": {} })).manifests.len(), 0);
    }
    site.files().insert("app/.sourceignore".into(), "# Not manifests\n.sops.yaml\n/deep\n".into());
    assert_eq!(names(&site.finish("app", json!({ "build": {} }))), ["a", "shared"]);
}

#[test]
fn a_kustomization_is_laid_over_the_folders_own() {
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {part: x}\n";
    let mut site = Site::new(&[
        (
            "app/kustomization.yml",
            "resources: [pod.yaml]\nnameprefix: old-\nimages: [{name: web, newName: b, newTag: '1'}]",
        ),
        ("app/pod.yaml", POD),
        ("app/.argocd-source.yaml", "path: [broken"),
        ("part/kustomization.yaml", component),
    ]);
    let patch = json!({ "target": { "kind": "Pod" }, "patch": "- {op: add, path: /spec/hostname, value: h}" });
    let kustomization = json!({
        "namespace": "shop",
        "namePrefix": "new-",
        "patches": [patch],
        "images": [{ "name": "web", "newTag": "2" }],
        "components": ["../part", "../absent"],
    });
    site.refuses("app", json!({ "build": { "kustomization": kustomization } }), "../absent does not exist");
    let inputs = json!({ "build": { "kustomization": kustomization, "ignoreMissingComponents": true } });
    let pod = &site.finish("app", inputs).manifests[0];
    assert_eq!(pod["metadata"], json!({ "name": "new-web", "namespace": "shop", "annotations": { "part": "x" } }));
    assert_eq!(pod["spec"], json!({ "hostname": "h", "containers": [{ "name": "a", "image": "b:2" }] }));
}

#[test]
fn a_build_or_an_overlay_reads_nothing_outside_its_source() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    let path = outside.path().to_str().unwrap();
    let climbing = format!("{}{path}", "/..".repeat(30));
    let generator =
        json!({ "apiVersion": "/builtin", "kind": "ConfigMapGenerator", "metadata": { "name": "a" }, "files": [path] });
    for kustomization in [
        json!({ "configMapGenerator": [{ "name": "a", "files": [path] }] }),
        json!({ "configMapGenerator": [{ "name": "a", "files": [format!("key=.{climbing}")] }] }),
        json!({ "configMapGenerator": [{ "name": "a", "files": [format!("key={{kind: a}} #{climbing}")] }] }),
        json!({ "generators": [generator.to_string()] }),
    ] {
        let mut site = Site::new(&[("kustomization.yaml", &kustomization.to_string())]);
        site.refuses(".", json!({ "build": {} }), "outside the repository");
    }
    let mut site = Site::new(&[("pod.yaml", POD)]);
    site.refuses(
        ".",
        json!({ "build": { "kustomization": { "patches": [{ "path": path }] } } }),
        "outside the repository",
    );
    site.refuses(".", json!({ "overlays": [{ "resources": [path] }] }), "an overlay cannot have resources");
    site.refuses(".", json!({ "overlays": [{ "patches": [{ "Path": path }] }] }), "patch cannot have Path");
}

#[test]
fn the_steps_run_in_order_on_a_plain_folder() {
    let mut site = Site::new(&[("pod.yaml", &POD.replace("{name: web}", "{name: '{{ .Name | lower }}'}"))]);
    let patch = json!({ "target": { "name": "shop" }, "patch": "- {op: add, path: /spec/priority, value: '${rank}'}" });
    let mut inputs = json!({
        "templateValues": { "Name": "Shop" },
        "overlays": [{ "patches": [patch] }, { "namespace": "east" }],
        "labels": { "left": "${rank}" },
        "annotations": { "note": "x" },
    });
    assert_eq!(site.finish(".", inputs.clone()).manifests[0]["spec"]["priority"], "${rank}");
    inputs["variables"] = json!({ "other": "1" });
    site.refuses(".", inputs.clone(), "shop: the variable rank is not set");
    inputs["variables"] = json!({ "rank": "7" });
    let pod = &site.finish(".", inputs).manifests[0];
    let metadata =
        json!({ "name": "shop", "namespace": "east", "labels": { "left": "${rank}" }, "annotations": { "note": "x" } });
    assert_eq!((&pod["metadata"], &pod["spec"]["priority"]), (&metadata, &json!(7)));
}

#[test]
fn a_release_records_what_is_applied_and_leaves_its_crds_alone() {
    let crd = |name: &str| {
        format!("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: {name}\n")
    };
    let generated = format!("{}---\n# Source: web/templates/crd.yaml\n{}", crd("first"), crd("second"));
    let hook = format!("{}  annotations: {{helm.sh/hook: pre-install}}\n", config_map("web"));
    let mut site = Site::new(&[
        ("Chart.yaml", CHART),
        ("values.yaml", "a: default\nb: default"),
        ("crds/all.yaml", &generated),
        ("templates/crd.yaml", &format!("{}  annotations: {{argocd.argoproj.io/hook: PreSync}}\n", crd("templated"))),
        ("templates/hook.yaml", &hook),
        ("templates/values.yaml", SHOW_VALUES),
    ]);
    let inputs = json!({
        "release": { "values": { "b": "set" } },
        "overlays": [{ "commonAnnotations": { "overlaid": "yes" } }],
        "labels": { "owner": "flux" },
    });
    let rendered = site.finish(".", inputs);
    assert_eq!(names(&rendered), ["first", "second", "web", "templated", "web", "swell.release.v1.shop"]);
    let [_, second, values, templated, _, marker] = &rendered.manifests[..] else { unreachable!() };
    assert_eq!(second.annotation(names::SYNC_OPTIONS), Some("Prune=false,Delete=false"));
    assert_eq!((second.annotation("overlaid"), second.label("owner")), (None, Some("flux")));
    assert_eq!(
        (templated.annotation(swell_release::RELEASE_NAME), templated.annotation(names::HOOK)),
        (Some("shop"), None)
    );
    assert_eq!(
        (&values["values"], values.annotation("overlaid")),
        (&json!({ "a": "default", "b": "set" }), Some("yes"))
    );
    assert_eq!(marker.namespace(), "prod");
}

#[test]
fn a_template_that_draws_random_values_is_not_shared() {
    let mut site = Site::new(&[("a.yaml", &format!("{}data: {{a: '{{{{ randAlpha 20 }}}}'}}\n", config_map("a")))]);
    let sources = site.compiled(".", json!({ "templateValues": { "a": "" } }));
    let step = site.plan(&Site::application(&sources)).unwrap();
    assert!(step.is_private);
    assert_eq!(site.run(&step).unwrap().unstable[0].generated[0].pointer, "/data/a");
}
