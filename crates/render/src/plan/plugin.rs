//! Config management plugins. What one reads cannot be known, so it gets the whole commit.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobSet};
use serde_json::json;
use swell_manifest::Digest;

use super::{Job, Layout, Planned, tree::is_glob};
use crate::{
    Cause, Error, Recipe, Result, path,
    recipe::{Candidate, PluginCommands, Tool},
    settings::Plugin,
};

/// Argo CD tells plugins only of the kinds that can be watched. These of Kubernetes' own cannot be.
const UNWATCHABLE: [&str; 4] = ["authentication.k8s.io/", "authorization.k8s.io/", "v1/Binding", "v1/ComponentStatus"];

/// For a source with a `plugin` block.
pub fn plan_requested(job: &Job, layout: &mut Layout) -> Result<Planned> {
    let name = job.source.plugin.as_ref().map_or("", |plugin| &plugin.name);
    let named: Vec<_> = job.settings.plugins.iter().filter(|plugin| plugin.name == name).collect();
    let refusal = match name {
        "" => "no plugin's discovery rules match the source".to_owned(),
        name => format!("the discovery rules of the plugin {name} do not match the source"),
    };
    let candidates = match name {
        "" => discover(job, layout)?,
        // Only a renderer knows for sure which sidecars it has.
        name if named.is_empty() => vec![Candidate::Sidecar { sidecar: name.to_owned(), is_named: true }],
        _ => candidates(job, named, true)?,
    };
    if candidates.is_empty() { Err(Error::input(refusal)) } else { plan(job, candidates, Err(refusal), layout) }
}

/// For a source that names no tool: plugins come before the built-in ones.
pub fn plan_discovered(job: &Job, layout: &mut Layout) -> Result<Planned> {
    let candidates = discover(job, layout)?;
    let otherwise = match candidates.last() {
        None => return job.plan_detected(layout),
        Some(last) if is_sure(last) => Err(String::new()),
        Some(_) => {
            let mut inner = Layout::default();
            let planned = job.plan_detected(&mut inner);
            layout.contents.extend(inner.contents);
            match planned {
                Ok(Planned { tool, may_vary }) => Ok(Box::new(Recipe { files: inner.files, tool, may_vary })),
                Err(error) if error.cause == Cause::Waiting => return Err(error),
                Err(error) => Err(error.message),
            }
        }
    };
    plan(job, candidates, otherwise, layout)
}

/// The plugins of argocd-cm whose rules may match, and then the sidecars, whose rules only they know.
fn discover(job: &Job, layout: &mut Layout) -> Result<Vec<Candidate>> {
    let mut candidates = candidates(job, job.settings.plugins.iter().collect(), false)?;
    if !candidates.last().is_some_and(is_sure) {
        layout.is_discovered = true;
        let sidecars = job.settings.discovering_sidecars().into_iter();
        candidates.extend(sidecars.map(|sidecar| Candidate::Sidecar { sidecar, is_named: false }));
    }
    Ok(candidates)
}

fn is_sure(candidate: &Candidate) -> bool {
    matches!(candidate, Candidate::Commands(commands) if commands.find.is_empty())
}

/// The plugins that may claim the source, up to the first that surely does.
fn candidates(job: &Job, plugins: Vec<&Plugin>, is_named: bool) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for plugin in plugins {
        let discover = &plugin.discover;
        let pattern = [&discover.file_name, &discover.find.glob].into_iter().find(|pattern| !pattern.is_empty());
        let find = if pattern.is_some() { Vec::new() } else { discover.find.command.words() };
        let may_claim = match pattern {
            Some(pattern) => !matching(job, pattern)?.is_empty(),
            None => is_named || !find.is_empty(),
        };
        if may_claim {
            let (init, generate) = (plugin.init.words(), plugin.generate.words());
            candidates.push(Candidate::Commands(PluginCommands { name: plugin.name.clone(), find, init, generate }));
            if candidates.last().is_some_and(is_sure) {
                break;
            }
        }
    }
    Ok(candidates)
}

/// The paths that a pattern matches, from the source's folder.
fn matching(job: &Job, pattern: &str) -> Result<Vec<String>> {
    let pattern = path::join(&job.folder.path, pattern)?;
    if is_glob(&pattern) {
        job.tree.glob(&pattern)
    } else {
        Ok(job.tree.find(&pattern)?.map(|node| node.path).into_iter().collect())
    }
}

fn plan(
    job: &Job,
    candidates: Vec<Candidate>,
    otherwise: std::result::Result<Box<Recipe>, String>,
    layout: &mut Layout,
) -> Result<Planned> {
    let exclusions = exclusions(&job.settings.limits.plugin_exclusions)
        .map_err(|error| Error::input(format!("reposerver.plugin.tar.exclusions: {error}")))?;
    layout.add_all_but(&job.tree, &|path| exclusions.is_match(path))?;
    let folder = job.tree.scratch_path(&job.folder.path);
    layout.add(folder.clone(), &job.folder);
    Ok(Planned {
        tool: Tool::Plugin { folder, environment: environment(job)?, candidates, otherwise },
        may_vary: false,
    })
}

/// As in Go's `filepath.Match`, no number of stars crosses a slash.
fn exclusions(patterns: &[String]) -> std::result::Result<GlobSet, globset::Error> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        set.add(GlobBuilder::new(&pattern.replace("**", "*")).literal_separator(true).build()?);
    }
    set.build()
}

fn environment(job: &Job) -> Result<BTreeMap<String, String>> {
    let facts = job.origins.facts()?;
    let is_listed = |api: &&str| !UNWATCHABLE.iter().any(|start| api.starts_with(start));
    let served: Vec<_> = facts.api_versions.iter().map(String::as_str).filter(is_listed).collect();
    let mut variables = job.variables.clone();
    variables.0.insert("KUBE_VERSION".into(), facts.kube_version);
    variables.0.insert("KUBE_API_VERSIONS".into(), served.join(","));
    let mut environment = variables.0.clone();
    let Some(plugin) = &job.source.plugin else { return Ok(environment) };

    for variable in &plugin.env {
        environment.insert(format!("ARGOCD_ENV_{}", variable.name), variables.expand(&variable.value));
    }
    let parameters = if plugin.parameters.is_empty() { json!(null) } else { json!(plugin.parameters) };
    environment.insert("ARGOCD_APP_PARAMETERS".into(), parameters.to_string());
    let upper = |name: &str| name.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    for parameter in &plugin.parameters {
        let name = format!("PARAM_{}", upper(&parameter.name));
        environment.extend(parameter.string.iter().map(|value| (name.clone(), value.clone())));
        environment.extend(
            parameter.map.iter().flatten().map(|(key, value)| (format!("{name}_{}", upper(key)), value.clone())),
        );
        let items = parameter.array.iter().flatten().enumerate();
        environment.extend(items.map(|(index, value)| (format!("{name}_{index}"), value.clone())));
    }
    Ok(environment)
}

/// The whole recipe, unless the Application says which paths matter.
pub fn key(job: &Job, recipe: &Recipe) -> Result<Digest> {
    let patterns: Vec<_> =
        job.application.generate_paths.split(';').map(str::trim).filter(|path| !path.is_empty()).collect();
    if patterns.is_empty() {
        return Ok(recipe.digest());
    }
    let mut paths = Vec::new();
    for pattern in patterns {
        paths.extend(matching(job, pattern)?.iter().map(|path| job.tree.scratch_path(path)));
    }
    let mut narrowed = recipe.clone();
    let is_within =
        |file: &str, path: &str| file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    narrowed.files.retain(|file, _| paths.iter().any(|path| is_within(file, path)));
    if let Tool::Plugin { environment, .. } | Tool::Kustomize { function_environment: Some(environment), .. } =
        &mut narrowed.tool
    {
        environment.retain(|name, _| !name.starts_with("ARGOCD_APP_REVISION"));
    }
    Ok(narrowed.digest())
}
