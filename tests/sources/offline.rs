//! `swell render`.

use std::process::{Command, Output};

use swell_testbed::{Chart, FileServer, GitServer, Scratch, Tool};

use super::*;

const URL: &str = "https://git.test/org/fleet.git";

fn folder(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new("render").unwrap();
    files.iter().for_each(|(path, content)| drop(scratch.write(path, content).unwrap()));
    scratch
}

fn run(folder: &Scratch, arguments: &[&str]) -> Output {
    let mut command = Command::new(BINARY);
    command.env("SWELL_HELM", Tool::HELM.ensure().unwrap()).env("SWELL_KUSTOMIZE", Tool::KUSTOMIZE.ensure().unwrap());
    command.current_dir(folder.path()).arg("render").args(arguments).output().unwrap()
}

#[track_caller]
fn render(folder: &Scratch, arguments: &[&str]) -> Vec<Value> {
    let output = run(folder, &[arguments, &["-o", "json"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn fails(folder: &Scratch, arguments: &[&str], expected: &str) {
    let output = run(folder, arguments);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty() && complaint.contains(expected), "{complaint}");
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}

fn application(name: &str, spec: Value) -> String {
    let spec = spec.with(json!({ "project": "default", "destination": { "name": "in-cluster", "namespace": name } }));
    format!("---\n{}\n", object("argoproj.io/v1alpha1", "Application", name, json!({ "spec": spec })))
}

#[test]
fn a_folder_renders_by_its_kind_with_its_hooks() {
    let hook = job("migrate", "tool").hook("PreSync");
    let folder = folder(&[
        ("base/kustomization.yaml", "resources: [job.json]"),
        ("base/job.json", &hook.to_string()),
        ("envs/prod/kustomization.yaml", "resources: [../../base]\nnamePrefix: prod-"),
        ("My Chart/Chart.yaml", CHART),
        (
            "My Chart/templates/a.yaml",
            &TEMPLATE.replace(".Values.value", "print .Release.Name \" \" .Release.Namespace"),
        ),
        ("plain/job.json", &hook.to_string()),
        ("empty/README.md", ""),
    ]);
    assert_eq!(yaml(&String::from_utf8(run(&folder, &["plain"]).stdout).unwrap()), hook);
    assert_eq!(names(&render(&folder, &["envs/prod"])), ["prod-migrate"]);
    assert_eq!(render(&folder, &["My Chart"])[0]["data"]["value"], "my-chart default");
    assert_eq!(render(&folder, &["My Chart", "--name", "a", "--namespace", "b"])[0]["data"]["value"], "a b");
    assert!(render(&folder, &["empty"]).is_empty());
    fails(&folder, &["envs/prod", "--repo", &format!("{URL}=envs")], "outside the repository");
    fails(&folder, &["absent"], "absent: No such file");
}

#[test]
fn an_app_of_apps_is_followed_down_once() {
    let root = application("root", json!({ "source": { "repoURL": URL, "path": "apps" } }));
    let sources = json!([
        { "repoURL": "https://charts.test", "chart": "web", "targetRevision": "1.x" },
        { "repoURL": URL, "path": "overrides" },
    ]);
    let folder = folder(&[
        ("apps/root.yaml", &root),
        ("apps/shop.yaml", &application("shop", json!({ "sources": sources }))),
        ("overrides/a.json", &config_map("web", "overridden").to_string()),
    ]);
    let files = [("templates/a.yaml", TEMPLATE), ("templates/b.yaml", &config_map("other", "").to_string())];
    folder.write("charts/web-1.2.0.tgz", Chart::package("web", "1.2.0", &files).unwrap().bytes().unwrap()).unwrap();

    let mapped = ["apps/root.yaml", "--repo", "https://GIT.test/org/fleet=."];
    assert_eq!(names(&render(&folder, &mapped)), ["root", "shop"]);
    fails(&folder, &[&mapped[..], &["--recursive"]].concat(), "add --repo https://charts.test=DIR");
    let all = render(&folder, &[&mapped[..], &["--recursive", "--repo", "https://charts.test=charts"]].concat());
    assert_eq!(names(&all), ["root", "shop", "other", "web"]);
    assert_eq!(all[3]["data"]["value"], "overridden");
}

#[test]
fn a_checkout_stands_for_its_own_remotes() {
    let folder = folder(&[
        ("app.yaml", &application("a", json!({ "source": { "repoURL": URL, "path": "a" } }))),
        ("a/a.json", &config_map("a", "").to_string()),
    ]);
    fails(&folder, &["app.yaml"], "Application a: https://git.test/org/fleet.git is not on this machine");
    for arguments in [&["init", "--quiet"][..], &["remote", "add", "origin", URL]] {
        assert!(swell_testbed::git().current_dir(folder.path()).args(arguments).status().unwrap().success());
    }
    assert_eq!(names(&render(&folder, &["app.yaml"])), ["a"]);
}

#[test]
fn remote_inputs_are_fetched_only_on_request() {
    let (git, charts) =
        (GitServer::start(ServerOptions::default()).unwrap(), FileServer::start(ServerOptions::default()).unwrap());
    let library = git.create("library").unwrap();
    library
        .commit([("kustomization.yaml", "resources: [a.json]".into()), ("a.json", config_map("base", "").to_string())])
        .unwrap();
    charts
        .publish(&Chart::package("web", "1.0.0", &[("templates/a.yaml", TEMPLATE), ("values.yaml", "")]).unwrap())
        .unwrap();
    let kustomization = json!({ "resources": [library.url()], "helmCharts": [{ "name": "web", "repo": charts.http.url(), "releaseName": "r" }] });
    let settings =
        object("v1", "ConfigMap", "argocd-cm", json!({ "data": { "kustomize.buildOptions": "--enable-helm" } }));
    let folder =
        folder(&[("app/kustomization.yaml", &kustomization.to_string()), ("settings.yaml", &settings.to_string())]);

    fails(&folder, &["app", "--settings", "settings.yaml"], "or --fetch to download it");
    assert_eq!((library.count(GitRequest::Contact), charts.requests().len()), (0, 0));
    assert_eq!(names(&render(&folder, &["app", "--settings", "settings.yaml", "--fetch"])), ["base", "web"]);
}

#[test]
fn files_from_windows_read_the_same_in_every_tool() {
    let utf16 = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let utf8 = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let manifest = swell_manifest::yaml::write(&config_map("a", "grüße"));
    let sources = ["plain", "kustomize", "chart"].map(|path| json!({ "repoURL": URL, "path": path }));
    let root = application("a", json!({ "sources": sources }));
    for save in [&utf16 as &dyn Fn(&str) -> Vec<u8>, &utf8] {
        let folder = folder(&[]);
        for (path, text) in [
            ("app.yaml", root.as_str()),
            ("plain/a.yaml", &manifest),
            ("kustomize/a.yaml", &manifest),
            ("kustomize/kustomization.yaml", "resources:\n- a.yaml\nnamePrefix: k-\n"),
            ("chart/Chart.yaml", CHART),
            ("chart/templates/a.yaml", TEMPLATE),
            ("chart/values.yaml", "value: grüße\n"),
        ] {
            folder.write(path, save(text)).unwrap();
        }
        let objects = render(&folder, &["app.yaml", "--repo", &format!("{URL}=.")]);
        assert_eq!(names(&objects), ["a", "k-a", "web"]);
        assert!(objects.iter().all(|object| object["data"]["value"] == "grüße"), "{objects:?}");
    }
}
