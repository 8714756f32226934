//! Follows a kustomization's references, and lays everything that they name.
//!
//! What is remote is laid locally and the reference rewritten, so Kustomize needs no network.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
};

use serde_json::{Value, json};
use swell_manifest::{Digest, Object, split_api_version, yaml};

use super::{
    Job, Layout, Node, Tree, Usage,
    chart::{Charts, check_name, scalar},
    remote_base::{self, is_web_address},
};
use crate::{Blob, Cause, Error, Result, path};

pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Where a kustomization names single files. `*` stands for each item of a list.
const FILE_FIELDS: [&str; 7] = [
    "crds/*",
    "configurations/*",
    "patchesStrategicMerge/*",
    "patches/*/path",
    "patchesJson6902/*/path",
    "replacements/*/path",
    "openapi/path",
];
/// The same for a built-in transformer's own configuration.
const PLUGIN_FILE_FIELDS: [&str; 4] = ["path", "paths/*", "replacements/*/path", "targetFilePath"];
/// Fields with which a kustomization could rewrite the paths in the configurations that it lists.
const REWRITING_FIELDS: [&str; 7] =
    ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers", "components", "vars"];
const MAX_BASE_DEPTH: usize = 100;

/// A crawler follows a kustomization to every file that its build will read.
pub struct Crawler<'a, 'j> {
    job: &'a Job<'j>,
    layout: &'a mut Layout,
    build_options: &'a [String],
    charts: Option<Charts>,
    visited: HashSet<(String, Option<String>)>,
    depth: usize,
    runs_functions: bool,
    secret_files: BTreeMap<String, String>,
}

/// This is what a crawl has learnt about a build, beyond its files.
pub struct Crawled {
    /// What its Helm charts use, if it has any.
    pub usage: Option<Usage>,
    pub runs_functions: bool,
    /// Those of Secret generators and of patches: by scratch path, the name or key that they go by.
    pub secret_files: BTreeMap<String, String>,
}

/// The folder of a kustomization, from which its paths start.
#[derive(Clone, Copy)]
struct Root<'r> {
    tree: &'r Tree<'r>,
    path: &'r str,
}

impl Root<'_> {
    fn scratch_path(&self) -> String {
        self.tree.scratch_path(self.path)
    }

    fn join(&self, relative: &str) -> Result<String> {
        if relative.starts_with('/') {
            return Err(Error::input(format!("{relative} is outside the repository")));
        }
        path::join(self.path, relative)
    }
}

impl<'a, 'j> Crawler<'a, 'j> {
    pub fn new(job: &'a Job<'j>, layout: &'a mut Layout, build_options: &'a [String]) -> Self {
        Self {
            job,
            layout,
            build_options,
            charts: None,
            visited: HashSet::new(),
            depth: 0,
            runs_functions: false,
            secret_files: BTreeMap::new(),
        }
    }

    /// Starts at the source's folder, whose lists get the `additions`.
    pub fn crawl(mut self, additions: &[(&str, Vec<Value>)]) -> Result<Crawled> {
        let job = self.job;
        self.kustomization(Root { tree: &job.tree, path: &job.folder.path }, additions, None)?;
        self.finish()
    }

    /// Starts at a kustomization that is laid in the source's folder under this name.
    pub fn crawl_in_place_of(mut self, name: &str, mut document: Value) -> Result<Crawled> {
        let root = Root { tree: &self.job.tree, path: &self.job.folder.path };
        let file = path::child(root.path, name);
        self.visited.insert((root.scratch_path(), None));
        self.follow(root, &mut document, None).map_err(|error| error.within(&file))?;
        self.layout.put(root.tree.scratch_path(&file), Blob::of(yaml::write(&document)));
        self.finish()
    }

    fn finish(self) -> Result<Crawled> {
        let usage = self.charts.map(|charts| charts.finish(self.job, self.layout)).transpose()?;
        Ok(Crawled { usage, runs_functions: self.runs_functions, secret_files: self.secret_files })
    }

    fn has_option(&self, name: &str) -> bool {
        self.build_options.iter().any(|option| option.contains(name))
    }

    /// With `configures`, its resources are generators or transformers that run in that other root.
    fn kustomization(&mut self, root: Root, additions: &[(&str, Vec<Value>)], configures: Option<Root>) -> Result<()> {
        if !self.visited.insert((root.scratch_path(), configures.map(|user| user.scratch_path()))) {
            return Ok(());
        }
        if self.depth >= MAX_BASE_DEPTH {
            return Err(Error::input(format!("bases are nested more than {MAX_BASE_DEPTH} deep")));
        }
        let mut files = Vec::new();
        for name in NAMES {
            files.extend(
                self.layout.add_with_links(root.tree, &path::child(root.path, name))?.filter(|file| !file.is_folder()),
            );
        }
        let folder = if root.path.is_empty() { "the repository's root" } else { root.path };
        let file = files.first().ok_or_else(|| Error::input(format!("{folder} has no kustomization.yaml")))?;
        let documents = self.job.planner.documents(file)?;
        let original = documents.get(0).filter(|document| document.is_object());
        let original = original.ok_or_else(|| Error::input(format!("{} is empty, or not a map", file.path)))?;

        let mut document = original.clone();
        for (field, items) in additions.iter().filter(|(_, items)| !items.is_empty()) {
            let mut list = document[field].as_array().cloned().unwrap_or_default();
            let is_new =
                |item: &&Value| !item.is_string() || !original[field].as_array().is_some_and(|own| own.contains(item));
            list.extend(items.iter().filter(is_new).cloned());
            document[field] = list.into();
        }
        self.depth += 1;
        let followed = self.follow(root, &mut document, configures);
        self.depth -= 1;
        followed.map_err(|error| error.within(&file.path))?;
        if document != *original {
            self.layout.put(root.tree.scratch_path(&file.path), Blob::of(yaml::write(&document)));
        }
        Ok(())
    }

    fn follow(&mut self, root: Root, document: &mut Value, configures: Option<Root>) -> Result<()> {
        let is_loose = self.has_option("LoadRestrictionsNone") || self.has_option("--enable-helm");
        if configures.is_some()
            && is_loose
            && let Some(field) = REWRITING_FIELDS.iter().find(|field| !select(document, field).is_empty())
        {
            return Err(Error::input(format!(
                "a folder of generators or transformers cannot have {field} under these kustomize.buildOptions"
            )));
        }
        if !select(document, "helmChartInflationGenerator").is_empty() {
            return Err(Error::input("helmChartInflationGenerator is not supported: use helmCharts"));
        }
        // A failure does not stop the rest, so that remote inputs are fetched together.
        let mut results = Vec::new();
        for field in ["resources/*", "bases/*", "components/*"] {
            results.extend(select(document, field).into_iter().map(|entry| self.resource(root, entry, configures)));
        }
        for field in ["generators/*", "transformers/*", "validators/*"] {
            results.extend(select(document, field).into_iter().map(|entry| self.resource(root, entry, Some(root))));
        }
        for field in FILE_FIELDS {
            results.extend(select(document, field).into_iter().map(|entry| self.file(root, entry).map(drop)));
        }
        for field in ["configMapGenerator/*", "secretGenerator/*"] {
            results.extend(select(document, field).into_iter().map(|generator| self.generator_files(root, generator)));
        }
        let home = select(document, "helmGlobals").pop().map(take_chart_home).unwrap_or_default();
        results.extend(select(document, "helmCharts/*").into_iter().map(|chart| self.helm_chart(root, chart, &home)));
        self.note_secret_files(root, document);
        results.into_iter().collect()
    }

    fn note_secret_files(&mut self, root: Root, document: &mut Value) {
        for field in
            ["secretGenerator/*/files/*", "secretGenerator/*/envs/*", "secretGenerator/*/env", "patches/*/path"]
        {
            for entry in select(document, field).into_iter().filter_map(|entry| entry.as_str()) {
                let (name, file) = entry.split_once('=').unwrap_or((entry, entry));
                if let Ok(Some(file)) = root.join(file).and_then(|path| root.tree.find_file(&path)) {
                    self.secret_files.insert(root.tree.scratch_path(&file.path), name.to_owned());
                }
            }
        }
    }

    /// A file, a folder or a URL; with `configures`, also a configuration written in place.
    fn resource(&mut self, root: Root, entry: &mut Value, configures: Option<Root>) -> Result<()> {
        let Some(text) = entry.as_str().map(str::to_owned) else { return Ok(()) };
        if let Some(user) = configures
            && is_inline(&text)
        {
            self.file(root, entry)?;
            if let Some(rewritten) = self.configurations(user, text.as_bytes())? {
                *entry = rewritten.into();
            }
            return Ok(());
        }
        if !text.contains("://")
            && let Some(node) = self.layout.add_with_links(root.tree, &root.join(&text)?)?
        {
            return self.local_resource(root, &node, configures);
        }

        let mut as_file = None;
        if is_web_address(&text) && !remote_base::is_surely_git(&text) {
            match self.job.origins.download(&text).and_then(|blob| self.manifests_only(&text, blob)) {
                Ok(blob) => {
                    let rewritten = configures.map(|user| self.configurations(user, &blob.read()?)).transpose()?;
                    *entry = self.lay_download(root, &text, rewritten.flatten().map_or(blob, Blob::of)).into();
                    return Ok(());
                }
                Err(error) if error.cause == Cause::Waiting || text.ends_with("ml") => return Err(error),
                Err(error) => as_file = Some(error),
            }
        }
        let base = remote_base::parse(&text).ok_or_else(|| Error::input(format!("{text} does not exist")))?;
        let checkout = self.job.origins.git(&base.url, &base.revision, "").map_err(|error| match as_file {
            Some(first) if error.cause != Cause::Waiting => error.within(format!("{first}; as a repository")),
            _ => error,
        })?;
        let place = format!("remote/{:016x}", Digest::of_parts([&base.url, &base.revision]).short());
        let tree = Tree::new(self.job.origins, &base.url, checkout.files, place);
        let folder = tree.find_folder(&path::join("", &base.path)?)?;
        let folder =
            folder.ok_or_else(|| Error::input(format!("{text}: the repository has no folder {}", base.path)))?;
        *entry = path::between(&root.scratch_path(), &tree.scratch_path(&folder.path)).into();
        self.kustomization(Root { tree: &tree, path: &folder.path }, &[], configures)
            .map_err(|error| error.within(text))
    }

    fn local_resource(&mut self, root: Root, node: &Node, configures: Option<Root>) -> Result<()> {
        if node.is_folder() {
            return self.kustomization(Root { tree: root.tree, path: &node.path }, &[], configures);
        }
        if let Some(user) = configures
            && let Some(rewritten) =
                self.configurations(user, &node.blob().read()?).map_err(|error| error.within(&node.path))?
        {
            self.layout.put(root.tree.scratch_path(&node.path), Blob::of(rewritten));
        }
        Ok(())
    }

    /// A Git host answers a folder's address with a web page.
    fn manifests_only(&self, url: &str, blob: Blob) -> Result<Blob> {
        match blob.read()?.trim_ascii_start().first() {
            Some(b'<') => Err(Error::input(format!("{url} is a web page, not manifests"))),
            _ => Ok(blob),
        }
    }

    /// Follows generators' and transformers' configurations. Returns their new text, if it changed.
    fn configurations(&mut self, root: Root, text: &[u8]) -> Result<Option<String>> {
        let documents = yaml::read_documents(text).map_err(|error| Error::input(error.to_string()))?;
        let original: Vec<_> =
            documents.into_iter().flat_map(|document| swell_manifest::expand_lists(document.value)).collect();
        let mut configurations = original.clone();
        for configuration in &mut configurations {
            if split_api_version(configuration.api_version()).1 != "builtin" {
                // A function can read anything. Without the option, Kustomize refuses to run it.
                if self.has_option("--enable-alpha-plugins") {
                    self.layout.add_everything(root.tree)?;
                    self.runs_functions = true;
                }
                continue;
            }
            for field in PLUGIN_FILE_FIELDS {
                select(configuration, field).into_iter().try_for_each(|entry| self.file(root, entry).map(drop))?;
            }
            self.generator_files(root, configuration)?;
            if configuration.kind() == "HelmChartInflationGenerator" {
                let home = take_chart_home(configuration);
                self.helm_chart(root, configuration, &home)?;
            }
        }
        Ok((configurations != original)
            .then(|| configurations.iter().map(|each| format!("---\n{}", yaml::write(each))).collect()))
    }

    /// Lays a file that an entry names. One that is missing is left for Kustomize to report.
    fn file(&mut self, root: Root, entry: &mut Value) -> Result<Option<Blob>> {
        let Some(text) = entry.as_str().filter(|text| !text.is_empty()) else { return Ok(None) };
        if is_inline(text) {
            // Kustomize may take it for a path all the same.
            return root.join(text).map(|_| None).map_err(|_| Error::input("an entry leads outside the repository"));
        }
        if has_web_scheme(text) {
            let blob = self.job.origins.download(text)?;
            *entry = self.lay_download(root, text, blob.clone()).into();
            return Ok(Some(blob));
        }
        let node = self.layout.add_with_links(root.tree, &root.join(text)?)?;
        Ok(node.filter(|node| !node.is_folder()).map(|file| file.blob()))
    }

    /// Kustomize loads files only from below the root. The name is kept: it may become a key.
    fn lay_download(&mut self, root: Root, url: &str, blob: Blob) -> String {
        let name = path::file_name(url.split(['?', '#']).next().unwrap_or_default());
        let name = if matches!(name, "" | "." | "..") { "download" } else { name };
        let relative = format!("download-{:016x}/{name}", Digest::of_bytes(url).short());
        self.layout.put(path::child(&root.scratch_path(), &relative), blob);
        relative
    }

    fn generator_files(&mut self, root: Root, generator: &mut Value) -> Result<()> {
        for field in ["env", "envs/*"] {
            select(generator, field).into_iter().try_for_each(|entry| self.file(root, entry).map(drop))?;
        }
        for entry in select(generator, "files/*") {
            match entry.as_str().and_then(|text| text.split_once('=')) {
                Some((key, file)) => {
                    let mut file = json!(file);
                    self.file(root, &mut file)?;
                    *entry = format!("{key}={}", scalar(&file)).into();
                }
                None => drop(self.file(root, entry)?),
            }
        }
        Ok(())
    }

    /// Lays a chart where Kustomize looks before it would run `helm pull`.
    fn helm_chart(&mut self, root: Root, chart: &mut Value, home: &str) -> Result<()> {
        if !self.has_option("--enable-helm") {
            return Err(Error::input("helmCharts needs --enable-helm in kustomize.buildOptions of argocd-cm"));
        }
        let [name, version, repository, release] = ["name", "version", "repo", "releaseName"]
            .map(|field| select(chart, field).pop().map(|value| scalar(value)).unwrap_or_default());
        check_name(&name)?;
        // Kustomize hands the release's name to Helm as a bare argument.
        if release.starts_with('-') || version.contains('/') {
            return Err(Error::input(format!("chart {name}: releaseName cannot start with -, nor version hold /")));
        }
        let mut values = vec![Blob::of(chart.to_string())];
        for field in ["valuesFile", "additionalValuesFiles/*"] {
            for entry in select(chart, field) {
                values.extend(self.file(root, entry)?);
            }
        }

        let home = root.join(if home.is_empty() { "charts" } else { home })?;
        let versioned = !version.is_empty() && !repository.is_empty();
        let path = path::child(&home, &if versioned { format!("{name}-{version}/{name}") } else { name.clone() });
        let job = self.job;
        let charts = self.charts.get_or_insert_default();
        values.iter().try_for_each(|blob| charts.scan(job, blob))?;
        if let Some(folder) = self.layout.add_with_links(root.tree, &path)?.filter(Node::is_folder) {
            return charts.add(job, root.tree, &folder, &root.tree.scratch_path(&folder.path), self.layout);
        }
        if repository.is_empty() {
            return Err(Error::input(format!("chart {name} is not in {home}, and names no repo")));
        }
        let checkout = job
            .origins
            .chart(&repository, &name, &version, false)
            .map_err(|error| error.within(format!("chart {name}")))?;
        let tree = Tree::new(job.origins, &repository, checkout.files, "");
        charts.add(job, &tree, &tree.root, &root.tree.scratch_path(&path), self.layout)
    }
}

/// Returns `chartHome`, and empties `configHome`, from which Helm would load plugins.
fn take_chart_home(globals: &mut Value) -> String {
    for config_home in select(globals, "configHome") {
        mem::take(config_home);
    }
    select(globals, "chartHome").pop().map(|home| scalar(home)).unwrap_or_default()
}

/// Whether an entry is a document, not the name of one.
fn is_inline(entry: &str) -> bool {
    (entry.contains('\n') || entry.starts_with('{'))
        && yaml::read_documents(entry.as_bytes()).is_ok_and(|documents| {
            !documents.is_empty() && documents.iter().all(|document| !document.value.kind().is_empty())
        })
}

fn has_web_scheme(entry: &str) -> bool {
    is_web_address(&entry.get(..8).unwrap_or_default().to_ascii_lowercase())
}

/// The values at a path such as `patches/*/path`. Kustomize ignores the case of field names.
fn select<'v>(value: &'v mut Value, path: &str) -> Vec<&'v mut Value> {
    if path.is_empty() {
        return if value.is_null() { Vec::new() } else { vec![value] };
    }
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    let is_step = |key: &str| key.to_uppercase().to_lowercase() == step.to_ascii_lowercase();
    match value {
        Value::Array(items) if step == "*" => items.iter_mut().flat_map(|item| select(item, rest)).collect(),
        Value::Object(fields) => {
            let matching = fields
                .iter_mut()
                .filter(|(key, _)| key.eq_ignore_ascii_case(step) || (!key.is_ascii() && is_step(key)));
            matching.flat_map(|(_, field)| select(field, rest)).collect()
        }
        _ => Vec::new(),
    }
}
