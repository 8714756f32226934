//! What can be read from a source without running a tool, for whoever writes an Application.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_api::source::{ApplicationSource, Helm};
use swell_manifest::yaml;

use super::{Application, Job, Planner, Tree, Variables, chart::scalar, helm, kustomization, overrides};
use crate::{Error, Origins, Result, Settings, path, recipe::REPOSITORY};

/// Ends the error for a pattern of value files that matches none.
pub const NO_MATCHING_FILES: &str = "matched no files";

/// This holds what can be set in a chart.
#[derive(Debug, PartialEq)]
pub struct ChartValues {
    /// The chart's files that look like value files.
    pub value_files: Vec<String>,
    /// The text of its `values.yaml`.
    pub values: String,
    /// Each value of that file and of the source's value files, by the name that `--set` takes.
    pub parameters: BTreeMap<String, String>,
}

/// The folders that hold a chart or a kustomization, each with its tool. The root is `.`.
pub fn tools_by_folder(
    source: &ApplicationSource,
    settings: &Settings,
    origins: &dyn Origins,
) -> Result<BTreeMap<String, String>> {
    let mut tree = Tree::new(origins, &source.repo_url, super::resolve(source, origins)?.files, "");
    tree.skips_submodules = settings.limits.skips_submodules;
    let tool = |path: &str| match path::file_name(path) {
        "Chart.yaml" if settings.helm_enabled => Some("Helm"),
        name if settings.kustomize_enabled && kustomization::NAMES.contains(&name) => Some("Kustomize"),
        _ => None,
    };
    let mut tools = BTreeMap::new();
    for (path, _) in tree.walk(&tree.root, &|path, is_folder| is_folder || tool(path).is_some())? {
        let folder = Some(path::parent(&path)).filter(|folder| !folder.is_empty()).unwrap_or(".");
        // As in a render, a kustomization comes before a chart.
        if tools.get(folder).is_none_or(|known| known != "Kustomize") {
            tools.extend(tool(&path).map(|tool| (folder.to_owned(), tool.to_owned())));
        }
    }
    Ok(tools)
}

/// The `Chart.yaml` of a source that is a chart.
pub fn chart_definition(source: &ApplicationSource, origins: &dyn Origins) -> Result<Value> {
    let tree = Tree::new(origins, &source.repo_url, super::resolve(source, origins)?.files, "");
    let file = tree.find_file("Chart.yaml")?.ok_or_else(|| Error::input("the chart has no Chart.yaml"))?;
    read("Chart.yaml", &file.blob().read()?)
}

impl Planner {
    /// Reads the first source, if that is a chart. The others only lend their files. May block.
    pub fn chart_values(
        &self,
        application: &Application,
        settings: &Settings,
        origins: &dyn Origins,
    ) -> Result<Option<ChartValues>> {
        let resolved: Vec<_> = application.sources.iter().map(|source| super::resolve(source, origins)).collect();
        let checkouts = resolved.into_iter().collect::<Result<Vec<_>>>()?;
        let Some((source, checkout)) = application.sources.first().zip(checkouts.first()) else { return Ok(None) };
        let mut tree = Tree::new(origins, &source.repo_url, checkout.files.clone(), REPOSITORY);
        tree.skips_submodules = settings.limits.skips_submodules;
        let folder = super::folder_of(source, &tree, &checkout.revision)?;
        let source = overrides::apply(source, &tree, &folder, &application.instance_name, &mut Vec::new())?;

        let listing = folder.list()?;
        let is_other = source.kustomize.is_some()
            || source.directory.is_some()
            || source.plugin.is_some()
            || (settings.kustomize_enabled && kustomization::NAMES.iter().any(|name| listing.contains_key(*name)));
        if !settings.helm_enabled || !listing.contains_key("Chart.yaml") || (is_other && source.helm.is_none()) {
            return Ok(None);
        }
        let variables = Variables::of(application, &source, &checkout.revision);
        let (planner, checkouts) = (self, checkouts.as_slice());
        let job = Job {
            planner,
            origins,
            settings,
            application,
            checkouts,
            source,
            variables,
            tree,
            folder,
            is_compiled: false,
        };
        values_of(&job).map(Some)
    }
}

fn values_of(job: &Job) -> Result<ChartValues> {
    let looks_like_values =
        |name: &str| name.contains("values") && [".yaml", ".yml"].iter().any(|ending| name.ends_with(ending));
    let found = job.tree.walk(&job.folder, &|path, is_folder| is_folder || looks_like_values(path::file_name(path)))?;
    let defaults = job.tree.find_file(&path::child(&job.folder.path, "values.yaml"))?;
    let defaults = defaults.map(|file| file.blob().read()).transpose()?.unwrap_or_default();

    let mut parameters = BTreeMap::new();
    flatten("", &read("values.yaml", &defaults)?, &mut parameters);
    let chosen = Helm { ignore_missing_value_files: true, ..*job.source.helm.clone().unwrap_or_default() };
    for (name, blob) in helm::value_files(job, &chosen)? {
        flatten("", &read(path::file_name(&name), &blob.read()?)?, &mut parameters);
    }
    let value_files = found.into_iter().map(|(path, _)| path).collect();
    Ok(ChartValues { value_files, values: String::from_utf8_lossy(&defaults).into_owned(), parameters })
}

fn read(name: &str, content: &[u8]) -> Result<Value> {
    yaml::read_one(content).map_err(|error| Error::input(format!("{name}: {error}")))
}

fn flatten(name: &str, value: &Value, parameters: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) => {
            let dot = if name.is_empty() { "" } else { "." };
            fields.iter().for_each(|(key, value)| flatten(&format!("{name}{dot}{key}"), value, parameters));
        }
        _ if name.is_empty() => {}
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| flatten(&format!("{name}[{index}]"), item, parameters));
        }
        _ => drop(parameters.insert(name.to_owned(), scalar(value))),
    }
}
