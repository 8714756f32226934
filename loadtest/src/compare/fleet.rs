//! The repository that every contender deploys.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_testbed::{GitServer, Repository, ServerOptions};

use crate::workload::{self, object};

pub const CHART: &str = "chart";
/// The ConfigMap that commits and drift change, and its key.
pub const SETTINGS: &str = "settings-0";
pub const RELEASE: &str = "release";

/// Names the tool that renders an Application.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Plain,
    Kustomize,
    Helm,
}

/// Ten objects in a namespace of the same name.
pub struct App {
    pub name: String,
    pub source: Source,
    /// The index of its cluster. The hub is 0.
    pub cluster: usize,
    pub release: usize,
}

/// Holds the Applications of a trial, and their repository.
pub struct Fleet {
    pub apps: Vec<App>,
    pub repository: Repository,
    pub revision: String,
    _git: GitServer,
}

/// What a Git host knows of a push.
pub struct Push {
    pub before: String,
    pub files: Vec<String>,
    /// Indexes into [`Fleet::apps`].
    pub changed: Vec<usize>,
}

type File = (String, String);

impl App {
    pub fn folder(&self) -> String {
        format!("apps/{}", self.name)
    }

    pub fn values_file(&self) -> String {
        format!("{}/values.yaml", self.folder())
    }

    pub fn namespace(&self) -> Value {
        object("v1", "Namespace", &self.name, json!({}))
    }

    pub fn objects(&self) -> Vec<Value> {
        service(&self.name, &format!("r{}", self.release))
    }

    /// The first is the one that holds the release.
    fn files(&self) -> Vec<File> {
        if self.source == Source::Helm {
            return vec![(self.values_file(), yaml::write(&json!({ RELEASE: format!("r{}", self.release) })))];
        }
        let mut files: Vec<_> = self.objects().iter().chain([&self.namespace()]).map(file).collect();
        if self.source == Source::Kustomize {
            let resources: Vec<_> = files.iter().map(|(name, _)| name).collect();
            let kustomization = json!({ "resources": resources, "labels": [{ "pairs": { "team": "platform" } }] });
            files.push(("kustomization.yaml".into(), yaml::write(&kustomization)));
        }
        files.into_iter().map(|(name, text)| (format!("{}/{name}", self.folder()), text)).collect()
    }
}

fn service(name: &str, release: &str) -> Vec<Value> {
    let mut objects = workload::service(name);
    objects[0]["data"][RELEASE] = release.into();
    objects
}

fn file(object: &Value) -> File {
    (format!("{}-{}.yaml", object.kind(), object.name()), yaml::write(object))
}

fn chart() -> Vec<File> {
    let template = |(name, text): File| {
        let text = text.replace("its-release", "{{ .Values.release }}");
        (format!("{CHART}/templates/{name}"), text.replace("its-name", "{{ .Release.Name }}"))
    };
    let description = (format!("{CHART}/Chart.yaml"), "apiVersion: v2\nname: service\nversion: 1.0.0\n".into());
    // Flux refuses value files for a chart that has none of its own.
    let defaults = (format!("{CHART}/values.yaml"), format!("{RELEASE}: none\n"));
    service("its-name", "its-release").iter().map(file).map(template).chain([description, defaults]).collect()
}

impl Fleet {
    /// Plain folders and Kustomize in turn, all on the hub.
    pub fn monorepo(count: usize) -> Result<Self> {
        Self::new(count, |index| ([Source::Plain, Source::Kustomize][index % 2], 0))
    }

    /// Releases of one chart, each with a value file of its own.
    pub fn releases(count: usize, clusters: usize) -> Result<Self> {
        Self::new(count, |index| (Source::Helm, index % clusters))
    }

    fn new(count: usize, place: impl Fn(usize) -> (Source, usize)) -> Result<Self> {
        let app = |index| {
            let (source, cluster) = place(index);
            App { name: format!("service-{index:05}"), source, cluster, release: index }
        };
        let apps: Vec<_> = (0..count).map(app).collect();
        let git = GitServer::start(ServerOptions::default())?;
        let repository = git.create("fleet")?;
        let revision = repository.commit(apps.iter().flat_map(App::files).chain(chart()))?;
        Ok(Self { apps, repository, revision, _git: git })
    }

    pub fn clusters(&self) -> usize {
        self.apps.iter().map(|app| app.cluster).collect::<BTreeSet<_>>().len()
    }

    /// Commits the next release of these Applications, which changes one ConfigMap of each.
    pub fn commit(&mut self, changed: Vec<usize>) -> Result<Push> {
        changed.iter().for_each(|index| self.apps[*index].release += 1);
        let files: Vec<_> = changed.iter().map(|index| self.apps[*index].files().swap_remove(0)).collect();
        let before = std::mem::replace(&mut self.revision, self.repository.commit(files.iter().cloned())?);
        Ok(Push { before, files: files.into_iter().map(|(path, _)| path).collect(), changed })
    }
}
