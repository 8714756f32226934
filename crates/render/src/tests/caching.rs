//! A cached result always equals a fresh one, and only what a render reads is in its key.

use std::{collections::HashMap, fs, path::Path, process::Command};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use swell_manifest::yaml;

use super::*;

/// Each file, with `#N` where an edit goes, and the Applications that read it.
const MONOREPO: [(&str, &str, &[&str]); 18] = [
    ("README.md", "#N", &[]),
    ("plain/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a#N}}", &["plain"]),
    ("plain/README.md", "#N", &[]),
    ("plain/sub/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: b#N}}", &[]),
    ("base/kustomization.yaml", "{resources: [c.yaml], nameSuffix: s#N}", &["blue", "green"]),
    ("base/c.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: a#N}}", &["blue", "green"]),
    ("base/unlisted.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: u#N}}", &[]),
    ("blue/kustomization.yaml", "{resources: [../base], patches: [{path: p.yaml}], namespace: n#N}", &["blue"]),
    ("blue/p.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {b: b#N}}", &["blue"]),
    ("green/kustomization.yaml", "{resources: [../base], secretGenerator: [{name: s#N, envs: [e]}]}", &["green"]),
    ("green/e", "E=#N", &["green"]),
    ("chart/Chart.yaml", "{apiVersion: v2, name: web#N, version: 1.0.0}", &["dev", "prod"]),
    ("chart/values.yaml", "own: #N", &["dev", "prod"]),
    (
        "chart/templates/a.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Chart.Name }}'}, v#N: {{ toJson .Values }}, t: '{{ tpl (.Values.text | default \"\") . }}'}",
        &["dev", "prod"],
    ),
    ("values/shared.yaml", "shared: #N", &["dev", "prod"]),
    // Only dev's values can reach the chart's other files.
    ("chart/dev.yaml", "{dev: #N, text: '{{ .Files.Get \"motd\" }}'}", &["dev"]),
    ("chart/motd", "#N", &["dev"]),
    ("values/prod.yaml", "prod: #N", &["prod"]),
];
const APPLICATIONS: [&str; 5] = ["plain", "blue", "green", "dev", "prod"];

fn value_files(application: &str) -> Option<[&'static str; 2]> {
    match application {
        "dev" => Some(["../values/shared.yaml", "dev.yaml"]),
        "prod" => Some(["../values/shared.yaml", "../values/prod.yaml"]),
        _ => None,
    }
}

fn source(application: &str) -> Value {
    value_files(application)
        .map_or(json!({ "path": application }), |files| json!({ "path": "chart", "helm": { "valueFiles": files } }))
}

fn edit(site: &mut Site, file: usize, version: u8) {
    let (path, template, _) = MONOREPO[file];
    site.files().insert(path.into(), template.replace("#N", &version.to_string()));
}

fn monorepo() -> Site {
    let mut site = Site::new(&[]);
    (0..MONOREPO.len()).for_each(|file| edit(&mut site, file, 0));
    site
}

#[test]
fn a_file_is_in_the_keys_of_exactly_its_readers() {
    let mut site = monorepo();
    for (file, (path, _, readers)) in MONOREPO.iter().enumerate() {
        let before = APPLICATIONS.map(|application| (application, site.key(&source(application))));
        edit(&mut site, file, 1);
        let changed = before.iter().filter(|(application, key)| site.key(&source(application)) != *key);
        assert_eq!(changed.map(|(application, _)| *application).collect::<Vec<_>>(), *readers, "{path}");
    }
}

/// What the real program makes of a whole checkout, with no help from planning. `None` if it fails.
fn fresh(site: &Site, checkout: &Path, application: &str) -> Option<Vec<Value>> {
    let mut command = match value_files(application) {
        Some([first, second]) => {
            let mut helm = Command::new(&site.options.helm);
            helm.args(["template", "shop", ".", "-f", first, "-f", second]).current_dir(checkout.join("chart"));
            helm
        }
        None if application == "plain" => {
            return Some(
                fs::read(checkout.join("plain/a.yaml")).iter().map(|text| yaml::read_one(text).unwrap()).collect(),
            );
        }
        None => {
            let mut kustomize = Command::new(&site.options.kustomize);
            kustomize.arg("build").arg(checkout.join(application));
            kustomize
        }
    };
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(yaml::read_documents(&output.stdout).unwrap().into_iter().map(|document| document.value).collect())
}

proptest! {
    #![proptest_config(Config { cases: 4, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    /// Each commit sets or removes a few files. There are few versions, so that keys come back.
    #[test]
    fn a_cached_result_equals_a_fresh_one(
        commits in prop::collection::vec(prop::collection::vec((0..MONOREPO.len(), prop::option::weighted(0.9, 0..3_u8)), 1..3), 6),
    ) {
        let mut site = monorepo();
        let mut cache = HashMap::new();
        let mut hits = 0;
        for commit in [Vec::new()].into_iter().chain(commits) {
            for (file, version) in commit {
                match version {
                    Some(version) => edit(&mut site, file, version),
                    None => drop(site.files().remove(MONOREPO[file].0)),
                }
            }
            let checkout = tempfile::tempdir().unwrap();
            for (path, content) in site.files() {
                fs::create_dir_all(checkout.path().join(path).parent().unwrap()).unwrap();
                fs::write(checkout.path().join(path), content).unwrap();
            }
            for application in APPLICATIONS {
                let cached = site.plan(&Site::application(&source(application))).ok().and_then(|step| {
                    hits += usize::from(cache.contains_key(&step.key));
                    cache.entry(step.key).or_insert_with(|| site.run(&step).ok().map(|rendered| rendered.manifests)).clone()
                });
                prop_assert_eq!(cached, fresh(&site, checkout.path(), application), "{}", application);
            }
        }
        prop_assert!(hits > 0);
    }
}
