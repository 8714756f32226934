//! Plans and runs with the real Helm and Kustomize, on repositories held in memory.

mod caching;
mod compiled;
mod directory;
mod guards;
mod helm;
mod jsonnet;
mod kustomize;
mod leaks;
mod plugins;
mod sops;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use swell_api::inputs::Inputs;
use swell_manifest::{Digest, Object};
use swell_tools::Tool;

use crate::*;

const URL: &str = "https://git.test/org/main";
const REVISION: &str = "0123456789abcdef0123456789abcdef01234567";
const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
/// A template that shows the chart's values.
const SHOW_VALUES: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\nvalues: {{ toJson .Values }}\n";

/// By path. Content that starts with `->` is a symbolic link.
type Files = BTreeMap<String, String>;

struct Site {
    /// By URL, or for a chart by `repository/name@version`. A download is the file `""`.
    remotes: BTreeMap<String, Files>,
    settings: BTreeMap<String, String>,
    facts: Option<Facts>,
    options: Options,
    planner: Planner,
    inputs: Arc<Inputs>,
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn names(rendered: &Rendered) -> Vec<&str> {
    rendered.manifests.iter().map(Object::name).collect()
}

impl Site {
    fn new(files: &[(&str, &str)]) -> Self {
        let options = Options {
            helm: Tool::HELM.ensure().unwrap(),
            kustomize: Tool::KUSTOMIZE.ensure().unwrap(),
            render_timeout: 300,
            render_output_limit: 100,
            render_object_limit: 20_000,
            render_memory_limit: 2048,
            render_memory_budget: None,
        };
        let facts = Some(Facts { kube_version: "1.31.2".into(), api_versions: vec!["example.test/v1".into()].into() });
        let site = Self {
            remotes: BTreeMap::new(),
            settings: BTreeMap::new(),
            facts,
            options,
            planner: Planner::default(),
            inputs: Arc::default(),
        };
        site.with(URL, files)
    }

    fn with(mut self, remote: &str, files: &[(&str, &str)]) -> Self {
        let files = files.iter().map(|(path, content)| ((*path).to_owned(), (*content).to_owned()));
        self.remotes.entry(remote.to_owned()).or_default().extend(files);
        self
    }

    fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    fn files(&mut self) -> &mut Files {
        self.remotes.get_mut(URL).unwrap()
    }

    /// One source or an array of them. `repoURL` defaults to the main repository.
    fn application(sources: &Value) -> Application {
        let mut sources = sources.as_array().cloned().unwrap_or_else(|| vec![sources.clone()]);
        sources
            .iter_mut()
            .filter(|source| source["repoURL"].is_null())
            .for_each(|source| source["repoURL"] = URL.into());
        Application {
            name: "shop".into(),
            instance_name: "team_shop".into(),
            project: "retail".into(),
            destination_namespace: "prod".into(),
            sources: serde_json::from_value(sources.into()).unwrap(),
            generate_paths: String::new(),
        }
    }

    fn plan(&self, application: &Application) -> Result<Step> {
        let settings = Settings::from_config_map(&self.settings);
        assert_eq!(settings.problems, [""; 0]);
        Ok(self.planner.plan(application, &settings, self).outcome?.into_iter().flatten().next().unwrap())
    }

    fn key(&self, sources: &Value) -> Digest {
        self.plan(&Self::application(sources)).unwrap().key
    }

    fn run(&self, step: &Step) -> Result<Rendered> {
        let runner = Runner::new(self.options.clone(), std::env::temp_dir());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut rendered = runtime.block_on(runner.run(&step.recipe, &Arc::new(Contents::read(step)?)))?;
        rendered.warnings.extend(step.warnings.clone());
        Ok(rendered)
    }

    fn try_render(&self, sources: Value) -> Result<Rendered> {
        self.run(&self.plan(&Self::application(&sources))?)
    }

    #[track_caller]
    fn render(&self, sources: Value) -> Rendered {
        self.try_render(sources).unwrap()
    }

    #[track_caller]
    fn fails(&self, sources: Value, expected: &str) -> Error {
        let error = self.try_render(sources).unwrap_err();
        assert!(error.message.contains(expected), "expected {expected:?} in: {error}");
        error
    }

    fn checkout(&self, remote: &str, revision: &str) -> Result<Checkout> {
        let mut memory = Memory::default();
        for (path, content) in
            self.remotes.get(remote).ok_or_else(|| Error::transient(format!("cannot reach {remote}")))?
        {
            match content.strip_prefix("->") {
                Some(target) => memory.insert(path, Kind::Link, target.to_owned()),
                None if content.starts_with("#!") => memory.insert(path, Kind::Executable, content.clone()),
                None => memory.insert(path, Kind::File, content.clone()),
            }
        }
        Ok(Checkout { revision: revision.into(), files: Arc::new(memory) })
    }
}

impl Origins for Site {
    fn git(&self, url: &str, _: &str, _: &str) -> Result<Checkout> {
        self.checkout(url, REVISION)
    }

    fn artifact(&self, url: &str, revision: &str) -> Result<Checkout> {
        self.checkout(url, revision)
    }

    fn chart(&self, repository: &str, name: &str, version: &str, _: bool) -> Result<Checkout> {
        self.checkout(&format!("{repository}/{name}@{version}"), version)
    }

    fn download(&self, url: &str) -> Result<Blob> {
        let content = self.remotes.get(url).and_then(|files| files.get(""));
        content.map(|content| Blob::of(content.clone())).ok_or_else(|| Error::transient(format!("{url} was not found")))
    }

    fn inputs(&self, _: &str) -> Result<Arc<Inputs>> {
        Ok(self.inputs.clone())
    }

    fn facts(&self) -> Result<Facts> {
        self.facts.clone().ok_or_else(Error::waiting)
    }
}
