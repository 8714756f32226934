//! Decides what each source's render reads and does.

mod build;
mod chart;
pub mod details;
mod directory;
mod exclusions;
mod helm;
mod inputs;
mod kustomization;
mod kustomize;
mod layout;
mod overrides;
mod plugin;
mod remote_base;
pub mod selection;
mod submodule;
mod tree;
mod usage;
mod variables;

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use swell_api::{Reason, inputs::Inputs, source::ApplicationSource};
use swell_manifest::{Digest, yaml};

use self::{
    layout::Layout,
    tree::{Node, Tree},
    usage::Usage,
    variables::Variables,
};
use crate::{
    Blob, Cache, Checkout, Error, Id, Origin, Origins, Recipe, Result, Settings, path,
    recipe::{REPOSITORY, Tool},
};

/// What a render can know of an Application.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Application {
    pub name: String,
    /// As in `ARGOCD_APP_NAME`.
    pub instance_name: String,
    pub project: String,
    pub destination_namespace: String,
    pub sources: Vec<ApplicationSource>,
    /// The manifest-generate-paths annotation. Only plugins need it.
    pub generate_paths: String,
}

/// A plan holds the step that renders each of an Application's sources, or why there are none.
pub struct Plan {
    /// For each source: a commit, a chart version or a digest. Empty if resolving failed.
    pub revisions: Vec<String>,
    pub outcome: Result<Vec<Option<Step>>>,
}

/// One source's render. A source that only lends its files has none.
pub struct Step {
    pub recipe: Recipe,
    /// Equal keys give equal manifests, unless `is_private`.
    pub key: Digest,
    /// The output may be random or a plugin's, so no other Application may be given it.
    pub is_private: bool,
    /// The source names no tool or plugin, so any sidecar with discovery rules may claim it.
    pub is_discovered: bool,
    pub contents: HashMap<Id, Blob>,
    pub warnings: Vec<String>,
}

/// Holds only what it has learned about files, by content id.
pub struct Planner {
    documents: Cache<Arc<Value>>,
    usage: Cache<Usage>,
    local_references: Cache<bool>,
    imports: Cache<Arc<[directory::Import]>>,
    sizes: Cache<u64>,
}

impl Default for Planner {
    fn default() -> Self {
        Self {
            documents: Cache::new(8 << 20),
            usage: Cache::new(8 << 20),
            local_references: Cache::new(1 << 20),
            imports: Cache::new(4 << 20),
            sizes: Cache::new(8 << 20),
        }
    }
}

/// One source, and everything that planning it may consult.
struct Job<'a> {
    planner: &'a Planner,
    origins: &'a dyn Origins,
    settings: &'a Settings,
    application: &'a Application,
    checkouts: &'a [Checkout],
    /// With the repository's own overrides.
    source: ApplicationSource,
    variables: Variables,
    tree: Tree<'a>,
    folder: Node,
    is_compiled: bool,
}

/// A tool's part of a recipe. The files are in the [`Layout`].
struct Planned {
    tool: Tool,
    may_vary: bool,
}

impl Planner {
    /// May block on reading files.
    pub fn plan(&self, application: &Application, settings: &Settings, origins: &dyn Origins) -> Plan {
        // All are asked for before any is waited for, so that they are fetched together.
        let resolved: Vec<_> = application.sources.iter().map(|source| resolve(source, origins)).collect();
        let inputs = match inputs::read(application, origins) {
            Ok(inputs) => inputs,
            Err(error) => return Plan { revisions: Vec::new(), outcome: Err(error) },
        };
        let resolved = resolved.into_iter().enumerate().map(|(index, result)| application.numbered(index, result));
        let mut checkouts = match resolved.collect::<Result<Vec<_>>>() {
            Ok(checkouts) if !checkouts.is_empty() => checkouts,
            Ok(_) => {
                return Plan { revisions: Vec::new(), outcome: Err(Error::input("the Application has no source")) };
            }
            Err(error) => return Plan { revisions: Vec::new(), outcome: Err(error) },
        };
        // Flux, whose sources compiled Applications stand for, applies no attributes.
        for checkout in &mut checkouts {
            if inputs.is_some()
                && let Some(files) = checkout.files.clone().without_attributes()
            {
                checkout.files = files;
            }
        }
        let steps = (0..checkouts.len()).map(|index| {
            application.numbered(index, self.step(application, index, &checkouts, inputs.as_deref(), settings, origins))
        });
        Plan { outcome: steps.collect(), revisions: checkouts.into_iter().map(|checkout| checkout.revision).collect() }
    }

    /// Plans the first source by itself, from files that stand in for its repository or chart. May block.
    pub fn plan_upload(
        &self,
        application: &Application,
        files: &Checkout,
        settings: &Settings,
        origins: &dyn Origins,
    ) -> Result<Option<Step>> {
        let source = application.sources.first().ok_or_else(|| Error::input("the Application has no source"))?;
        let alone = Application { sources: vec![source.clone()], ..application.clone() };
        self.step(&alone, 0, std::slice::from_ref(files), None, settings, origins)
    }

    fn step(
        &self,
        application: &Application,
        index: usize,
        checkouts: &[Checkout],
        inputs: Option<&Inputs>,
        settings: &Settings,
        origins: &dyn Origins,
    ) -> Result<Option<Step>> {
        let (source, checkout) = (&application.sources[index], &checkouts[index]);
        let names_nothing = source.path.is_empty() && source.chart.is_empty() && Origin::of(source) != Origin::Artifact;
        if source.is_bare_reference() || (names_nothing && application.sources.len() > 1 && inputs.is_none()) {
            return Ok(None);
        }
        if source.path.starts_with('/') {
            return Err(Error::input(format!(
                "the path {} is absolute: write it from the repository's root",
                source.path
            )));
        }
        let mut tree = Tree::new(origins, &source.repo_url, checkout.files.clone(), REPOSITORY);
        if inputs.is_none() {
            tree.skips_submodules = settings.limits.skips_submodules;
            if let Some(archive) = checkout.files.archive() {
                settings.limits.check_archive(Origin::of(source), archive)?;
            }
        }
        if let Some(build) = inputs.and_then(|inputs| inputs.build.as_ref()) {
            tree = tree.ignoring(build.ignore.as_deref().unwrap_or_default());
        }
        let folder = folder_of(source, &tree, &checkout.revision)?;
        let mut warnings = Vec::new();
        // Flux and Sveltos know nothing of Argo CD's override files.
        let is_compiled = inputs.is_some();
        let source = match is_compiled {
            true => source.clone().normalized(),
            false => overrides::apply(source, &tree, &folder, &application.instance_name, &mut warnings)?,
        };
        let variables = Variables::of(application, &source, &checkout.revision);
        let job = Job {
            planner: self,
            origins,
            settings,
            application,
            checkouts,
            source,
            variables,
            tree,
            folder,
            is_compiled,
        };
        if let Some(inputs) = inputs {
            return inputs::step(&job, inputs).map(Some);
        }
        let mut layout = Layout { warnings, ..Layout::default() };
        job.step(job.plan(&mut layout)?, layout).map(Some)
    }

    /// The documents of a small YAML file that planning must understand, as an array.
    fn documents(&self, file: &Node) -> Result<Arc<Value>> {
        self.documents.get_or_make(&file.id, || {
            let content = file.blob().read()?;
            let documents =
                yaml::read_documents(&content).map_err(|error| Error::input(format!("{}: {error}", file.path)))?;
            // Small maps take far more room than their text.
            Ok((Arc::new(documents.into_iter().map(|document| document.value).collect()), 1000 + content.len() * 10))
        })
    }
}

impl Application {
    fn numbered<T>(&self, index: usize, result: Result<T>) -> Result<T> {
        let count = self.sources.iter().filter(|source| Origin::of(source) != Origin::Inputs).count();
        result.map_err(|error| if count > 1 { error.within(format!("source {} of {count}", index + 1)) } else { error })
    }
}

impl Job<'_> {
    fn step(&self, Planned { tool, may_vary }: Planned, layout: Layout) -> Result<Step> {
        let Layout { files, contents, warnings, is_discovered } = layout;
        let recipe = Recipe { files, tool, may_vary };
        let is_plugin = recipe.runs_plugins();
        let key = if is_plugin { plugin::key(self, &recipe)? } else { recipe.digest() };
        Ok(Step { recipe, key, is_private: may_vary || is_plugin, is_discovered, contents, warnings })
    }

    fn plan(&self, layout: &mut Layout) -> Result<Planned> {
        let source = &self.source;
        let blocks = [
            ("helm", source.helm.is_some()),
            ("kustomize", source.kustomize.is_some()),
            ("directory", source.directory.is_some()),
            ("plugin", source.plugin.is_some()),
        ];
        let named: Vec<_> = blocks.into_iter().filter_map(|(name, present)| present.then_some(name)).collect();
        match named[..] {
            ["helm"] if self.settings.helm_enabled => helm::plan(self, layout),
            ["kustomize"] if self.settings.kustomize_enabled => kustomize::plan(self, layout),
            ["directory"] => directory::plan(self, layout),
            ["plugin"] => plugin::plan_requested(self, layout),
            [tool] => {
                Err(Error::input(format!("the source asks for {tool}, which {tool}.enable in argocd-cm turns off")))
            }
            [] if self.is_compiled => self.plan_detected(layout),
            [] => plugin::plan_discovered(self, layout),
            _ => Err(Error::input(format!("the source has {} blocks: keep one", named.join(" and ")))),
        }
    }

    /// Chooses among the built-in tools by the folder's files.
    fn plan_detected(&self, layout: &mut Layout) -> Result<Planned> {
        let listing = self.folder.list()?;
        if self.settings.kustomize_enabled && kustomization::NAMES.iter().any(|name| listing.contains_key(*name)) {
            kustomize::plan(self, layout)
        } else if self.settings.helm_enabled && listing.contains_key("Chart.yaml") {
            helm::plan(self, layout)
        } else {
            directory::plan(self, layout)
        }
    }
}

/// The folder that a source renders.
fn folder_of(source: &ApplicationSource, tree: &Tree, revision: &str) -> Result<Node> {
    let path = if source.chart.is_empty() { path::join("", &source.path)? } else { String::new() };
    match tree.find(&path)? {
        Some(folder) if folder.is_folder() => Ok(folder),
        Some(_) => Err(Error::input(format!("{path}: app path is not a directory"))),
        None => {
            let error = Error::input(format!("{path}: app path does not exist at {revision}"));
            Err(error.because(Reason::PathMissing.naming(&path)))
        }
    }
}

fn resolve(source: &ApplicationSource, origins: &dyn Origins) -> Result<Checkout> {
    let (url, revision) = (source.repo_url.trim(), source.target_revision.trim());
    match Origin::of(source) {
        Origin::Git => origins.git(url, revision, &source.tag_prefix),
        Origin::Artifact => origins.artifact(url, revision),
        Origin::Chart => {
            origins.chart(url, &source.chart, revision, source.helm.as_ref().is_some_and(|helm| helm.pass_credentials))
        }
        Origin::Bucket if !source.chart.is_empty() => {
            Err(Error::input("a chart in a bucket is named by path, not by chart"))
        }
        Origin::Bucket => origins.bucket(url, revision),
        Origin::Inputs => inputs::checkout(&*origins.inputs(revision)?, revision),
    }
}
