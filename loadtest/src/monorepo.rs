//! What a commit costs in one repository of many Applications, none with a path annotation.

use std::{
    collections::BTreeSet,
    num::NonZeroUsize,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{GitRequest, Repository, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE, REFRESH, application, in_parallel, renders},
    measure::Memory,
    workload::object,
};

/// How many Applications share a Kustomize base, or a value file.
const TEAM: usize = 10;
const NAMESPACE: &str = "default";
const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {own: {{ quote .Values.own }}, shared: {{ quote .Values.shared }} }
";

/// Holds the flags of the command `monorepo`.
#[derive(clap::Args)]
pub struct MonorepoOptions {
    /// How many Applications: a third each of plain folders, Kustomize overlays and releases of one chart
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "1000")]
    applications: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Directory,
    Kustomize,
    Helm,
}

/// Makes one ConfigMap of its own name, with a value of its own and, unless it is plain, a shared one.
struct App {
    name: String,
    kind: Kind,
    team: usize,
}

type File = (String, String);

impl App {
    fn new(index: usize) -> Self {
        let kind = [Kind::Directory, Kind::Kustomize, Kind::Helm][index % 3];
        Self { name: format!("app-{index:04}"), kind, team: index / (3 * TEAM) }
    }

    fn own_file(&self, value: &str) -> File {
        let name = &self.name;
        let (file, content) = match self.kind {
            Kind::Directory => ("map.yaml", object("v1", "ConfigMap", name, json!({ "data": { "own": value } }))),
            Kind::Kustomize => {
                let merged = json!([{ "name": "app", "behavior": "merge", "literals": [format!("own={value}")] }]);
                let base = format!("../../bases/{}", self.team);
                (
                    "kustomization.yaml",
                    json!({ "resources": [base], "nameSuffix": name[3..], "configMapGenerator": merged }),
                )
            }
            Kind::Helm => ("values.yaml", json!({ "own": value })),
        };
        (format!("apps/{name}/{file}"), content.to_string())
    }

    fn shared_file(&self, value: &str) -> File {
        if self.kind == Kind::Helm {
            return (format!("values/{}.yaml", self.team), json!({ "shared": value }).to_string());
        }
        let generators = json!([{ "name": "app", "literals": [format!("shared={value}")] }]);
        let base = json!({ "configMapGenerator": generators, "generatorOptions": { "disableNameSuffixHash": true } });
        (format!("bases/{}/kustomization.yaml", self.team), base.to_string())
    }

    fn manifest(&self, repository: &Repository) -> Value {
        let mut manifest = application(&self.name, repository, &format!("apps/{}", self.name));
        manifest["spec"]["destination"]["namespace"] = NAMESPACE.into();
        if self.kind == Kind::Helm {
            let files = [self.shared_file("").0, self.own_file("").0].map(|path| format!("/{path}"));
            manifest["spec"]["source"]["path"] = "chart".into();
            manifest["spec"]["source"]["helm"] = json!({ "valueFiles": files });
        }
        manifest
    }
}

struct Monorepo {
    bench: Bench,
    repository: Repository,
    apps: Vec<App>,
}

/// Requests are counted by the Git server, and renders in the renderers' logs.
struct Counts {
    requests: usize,
    fetches: usize,
    rendered: Vec<String>,
}

pub fn run(options: &MonorepoOptions, binary: &Path) -> Result<()> {
    ensure!(options.applications.get() >= 3, "it takes 3 Applications to have each kind");
    let bench = Bench::start(binary)?;
    let apps: Vec<_> = (0..options.applications.get()).map(App::new).collect();
    let monorepo = Monorepo { repository: bench.git.create("monorepo")?, bench, apps };
    let Monorepo { bench, repository, apps } = &monorepo;
    println!("{} Applications, {} cores, {}\n", apps.len(), std::thread::available_parallelism()?, binary.display());
    println!("{:<28} {:>9} {:>8} {:>8} {:>9} {:>11}", "", "Git calls", "fetches", "renders", "applied", "all Synced");

    let chart = [("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"), ("templates/map.yaml", TEMPLATE)];
    let mut files: BTreeSet<File> =
        chart.iter().map(|(path, text)| (format!("chart/{path}"), (*text).into())).collect();
    files.extend(apps.iter().flat_map(|app| [app.own_file("first"), app.shared_file("first")]));
    repository.commit(files)?;
    let manifests: Vec<_> = apps.iter().map(|app| app.manifest(repository)).collect();
    let mut is_met = monorepo
        .measure("All created", 1, &apps.iter().collect::<Vec<_>>(), || bench.create(&manifests).map(|()| None))?;

    let last_of = |kind| apps.iter().rev().filter(move |app| app.kind == kind).take(1);
    for (label, kind) in
        [("One directory", Kind::Directory), ("One overlay", Kind::Kustomize), ("One release's values", Kind::Helm)]
    {
        for app in last_of(kind) {
            is_met &= monorepo.commit(label, app.own_file("second"), "own", &[app])?;
        }
    }
    for (label, first) in [("A shared base", &apps[1]), ("A shared value file", &apps[2])] {
        let users: Vec<_> = apps.iter().filter(|app| (app.kind, app.team) == (first.kind, first.team)).collect();
        is_met &= monorepo.commit(label, first.shared_file("second"), "shared", &users)?;
    }
    is_met &= monorepo.commit("A README in the chart", ("chart/README.md".into(), "Hello".into()), "", &[])?;
    is_met &= monorepo.measure("All refreshed", 0, &[], || monorepo.refresh(apps).map(|()| None))?;
    let memory = Memory::of(&bench.swell)?;

    // With their caches gone, any render that was asked for would be run, and counted.
    is_met &= monorepo.measure("Restart, caches wiped", 1, &[], || {
        for service in ["repo-watcher", "renderer"] {
            bench.swell.wipe(service)?;
            bench.swell.launch(service)?;
            bench.swell.wait_until_ready(service)?;
        }
        monorepo.refresh(apps).map(|()| None)
    })?;
    println!("\n{memory}");
    ensure!(is_met, "a commit cost more, or less, than it should");
    Ok(())
}

impl Monorepo {
    /// Commits a file that sets `key` to "second" for its users, and refreshes only the first Application.
    fn commit(&self, label: &str, file: File, key: &str, users: &[&App]) -> Result<bool> {
        self.repository.commit([file])?;
        self.measure(label, 1, users, || {
            let start = Instant::now();
            self.ask_for_refresh(&self.apps[0])?;
            for app in users {
                let read = || self.bench.cluster.api.get("ConfigMap", NAMESPACE, &app.name);
                wait_for("the change to be applied", || Ok(read()?.filter(|map| map["data"][key] == "second")))?;
            }
            Ok((!users.is_empty()).then(|| start.elapsed()))
        })
    }

    /// Prints a row, and returns whether the step cost exactly these fetches and renders.
    fn measure(
        &self,
        label: &str,
        fetches: usize,
        users: &[&App],
        step: impl FnOnce() -> Result<Option<Duration>>,
    ) -> Result<bool> {
        let (before, start) = (self.counts()?, Instant::now());
        let applied = step()?.map_or("-".into(), |took| format!("{took:.2?}"));
        self.bench.converged(self.apps.len(), &self.repository.git(&["rev-parse", "HEAD"])?)?;
        let (took, after) = (start.elapsed(), self.counts()?);

        let mut expected = before.rendered.clone();
        expected.extend(users.iter().map(|app| app.name.clone()));
        expected.sort();
        let (fetched, renders) = (after.fetches - before.fetches, after.rendered.len() - before.rendered.len());
        let is_met = fetched == fetches && after.rendered == expected;
        let verdict = if is_met { String::new() } else { format!("  MISSED: expected {fetches} and {}", users.len()) };
        println!(
            "{label:<28} {:>9} {fetched:>8} {renders:>8} {applied:>9} {took:>11.2?}{verdict}",
            after.requests - before.requests
        );
        Ok(is_met)
    }

    fn counts(&self) -> Result<Counts> {
        let mut rendered: Vec<_> =
            renders(&self.bench.swell)?.iter().map(|line| line.str_at("/application").to_owned()).collect();
        rendered.sort();
        Ok(Counts {
            requests: self.repository.count(GitRequest::Contact),
            fetches: self.repository.count(GitRequest::Fetch),
            rendered,
        })
    }

    fn ask_for_refresh(&self, app: &App) -> Result<()> {
        let patch = json!({ "metadata": { "annotations": { REFRESH: "normal" } } });
        self.bench.cluster.api.patch("Application", HUB_NAMESPACE, &app.name, &patch).map(drop)
    }

    fn refresh(&self, apps: &[App]) -> Result<()> {
        in_parallel(apps, |app| self.ask_for_refresh(app))?;
        apps.iter().try_for_each(|app| {
            let read = || self.bench.cluster.api.get("Application", HUB_NAMESPACE, &app.name);
            wait_for("the refresh to be done", || Ok(read()?.filter(|found| found.annotation(REFRESH).is_none())))
                .map(drop)
        })
    }
}
