//! Lays charts, with the dependencies that `helm dependency build` would fetch.

use serde_json::Value;
use swell_manifest::Object;
use swell_registry::Constraint;

use super::{Job, Layout, Node, Tree, Usage};
use crate::{Blob, Error, Facts, Result, path};

/// What Helm reads whatever the templates say.
const DEFINING_FILES: [&str; 6] =
    ["Chart.yaml", "values.yaml", "values.schema.json", "requirements.yaml", ".helmignore", "templates"];

/// The charts of one render.
#[derive(Default)]
pub struct Charts {
    pub usage: Usage,
    /// READMEs, other environments' value files and the like, by scratch path.
    spare_files: Vec<(String, Node)>,
}

enum Role {
    Defining,
    /// Printed as it is.
    Crd,
    Spare,
}

impl Charts {
    /// Lays a chart's folder at a path from the scratch folder.
    pub fn add(&mut self, job: &Job, tree: &Tree, folder: &Node, at: &str, layout: &mut Layout) -> Result<()> {
        for (relative, file) in tree.walk_following(folder, &|_, _| true)? {
            let scratch_path = path::child(at, &relative);
            match role(&relative) {
                Role::Spare => self.spare_files.push((scratch_path, file)),
                Role::Crd => layout.add(scratch_path, &file),
                Role::Defining => {
                    if path::file_name(&relative) == "values.schema.json" {
                        refuse_local_references(job, &file)?;
                    }
                    self.scan(job, &file.blob())?;
                    layout.add(scratch_path, &file);
                }
            }
        }
        Ok(())
    }

    /// Notes what a template or a value file uses.
    pub fn scan(&mut self, job: &Job, blob: &Blob) -> Result<()> {
        self.usage |= job.planner.usage.get_or_make(&blob.id, || Ok((Usage::of(&blob.read()?), 0)))?;
        Ok(())
    }

    /// Lays the dependencies that are not already in the chart's `charts` folder.
    pub fn add_dependencies(&mut self, job: &Job, folder: &Node, layout: &mut Layout) -> Result<()> {
        let declared = dependencies(job, folder, ["requirements.yaml", "Chart.yaml"])?;
        if declared.is_empty() {
            return Ok(());
        }
        let locked = dependencies(job, folder, ["Chart.lock", "requirements.lock"])?;
        let present = vendored_names(job, folder)?;
        let missing =
            declared.iter().filter(|dependency| !present.iter().any(|name| name == dependency.str_at("/name")));
        let repositories = missing.clone().map(|dependency| dependency.str_at("/repository"));
        let remote: Vec<_> = repositories.filter(|url| !url.is_empty() && !url.starts_with("file://")).collect();
        job.origins.check_chart_repositories(&remote)?;
        // All are asked for before any is waited for.
        let added = missing.map(|dependency| {
            let result = self.add_dependency(job, folder, dependency, &locked, layout);
            result.map_err(|error| error.within(format!("dependency {}", dependency.str_at("/name"))))
        });
        added.collect::<Vec<_>>().into_iter().collect()
    }

    fn add_dependency(
        &mut self,
        job: &Job,
        folder: &Node,
        dependency: &Value,
        locked: &[Value],
        layout: &mut Layout,
    ) -> Result<()> {
        let (name, repository) = (dependency.str_at("/name"), dependency.str_at("/repository"));
        check_name(name)?;
        let charts = job.tree.scratch_path(&path::child(&folder.path, "charts"));
        if repository.is_empty() {
            return Err(Error::input("it is not in the charts folder, and names no repository"));
        }
        if let Some(relative) = repository.strip_prefix("file://") {
            if relative.starts_with('/') {
                return Err(Error::input(format!("{repository} is outside the repository")));
            }
            let chart = job.tree.find_folder(&path::join(&folder.path, relative)?)?;
            let chart = chart.ok_or_else(|| Error::input(format!("{repository} does not exist")))?;
            return self.add(job, &job.tree, &chart, &format!("{charts}/{name}"), layout);
        }
        let version = locked_version(dependency, locked)?;
        let pass_credentials = job.source.helm.as_ref().is_some_and(|helm| helm.pass_credentials);
        let checkout = job.origins.chart(repository, name, &version, pass_credentials)?;
        check_name(&checkout.revision)?;
        let tree = Tree::new(job.origins, repository, checkout.files, "");
        self.add(job, &tree, &tree.root, &format!("{charts}/{name}-{}", checkout.revision), layout)
    }

    /// Lays the spare files if anything can read them, once all values have been scanned.
    pub fn finish(mut self, job: &Job, layout: &mut Layout) -> Result<Usage> {
        if self.usage.files {
            for (at, file) in std::mem::take(&mut self.spare_files) {
                self.scan(job, &file.blob())?;
                layout.add(at, &file);
            }
        }
        Ok(self.usage)
    }
}

/// The source's own values, else the cluster's, where a chart can see them.
pub fn visible_facts(job: &Job, usage: Usage, kube_version: &str, api_versions: &[String]) -> Result<Facts> {
    let mut facts = Facts { kube_version: kube_version.to_owned(), api_versions: api_versions.to_vec().into() };
    if usage.kube_version && kube_version.is_empty() {
        facts.kube_version = job.origins.facts()?.kube_version;
    }
    if usage.api_versions && api_versions.is_empty() {
        facts.api_versions = job.origins.facts()?.api_versions;
    }
    // Helm compares a vendor's suffix, as in 1.34.3-eks-1, as a pre-release, which no range admits.
    facts.kube_version.truncate(facts.kube_version.find(['-', '+']).unwrap_or(usize::MAX));
    Ok(facts)
}

/// A name or version that becomes a folder's name, and an argument.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with(['.', '-']) || name.contains(['/', '\\']) {
        return Err(Error::input(format!("{name:?} cannot be the name or version of a chart")));
    }
    Ok(())
}

fn role(relative: &str) -> Role {
    let mut parts = relative.splitn(3, '/');
    match (parts.next().unwrap_or_default(), parts.next(), parts.next()) {
        ("charts", Some(_), Some(within_subchart)) => role(within_subchart),
        ("charts", Some(archive), None) if archive.ends_with(".tgz") => Role::Defining,
        ("crds", ..) => Role::Crd,
        (first, ..) if DEFINING_FILES.contains(&first) => Role::Defining,
        _ => Role::Spare,
    }
}

/// Helm follows a schema's `file:` references to anywhere on the disk.
fn refuse_local_references(job: &Job, schema: &Node) -> Result<()> {
    /// Without an `$id` above it, a relative reference starts from the root of the disk.
    fn has_one(value: &Value, has_base: bool) -> bool {
        let is_file = |text: &str| text.trim_start().get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
        let is_relative = |text: &str| {
            !(text.is_empty() || text.starts_with('#') || text.contains("://") || text.starts_with("urn:"))
        };
        let has_base = has_base || value["$id"].as_str().is_some_and(|id| id.starts_with("http"));
        match value {
            Value::Array(items) => items.iter().any(|item| has_one(item, has_base)),
            Value::Object(fields) => fields.iter().any(|(key, value)| match (key.as_str(), value.as_str()) {
                ("$ref" | "$dynamicRef" | "$recursiveRef" | "$schema", Some(text)) => {
                    is_file(text) || (is_relative(text) && !has_base)
                }
                ("$id" | "id", Some(text)) => is_file(text),
                _ => has_one(value, has_base),
            }),
            _ => false,
        }
    }
    let check = || Ok((serde_json::from_slice(&schema.blob().read()?).is_ok_and(|schema| has_one(&schema, false)), 0));
    if job.planner.local_references.get_or_make(&schema.id, check)? {
        return Err(Error::input(format!("{} refers to a file outside the chart", schema.path)));
    }
    Ok(())
}

/// The `dependencies` of the first of these files that has any.
fn dependencies(job: &Job, folder: &Node, files: [&str; 2]) -> Result<Vec<Value>> {
    for name in files {
        if let Some(file) = job.tree.find_file(&path::child(&folder.path, name))? {
            let documents = job.planner.documents(&file)?;
            if let listed @ [_, ..] = documents.list_at("/0/dependencies") {
                return Ok(listed.to_vec());
            }
        }
    }
    Ok(Vec::new())
}

fn vendored_names(job: &Job, folder: &Node) -> Result<Vec<String>> {
    let Some(charts) = job.tree.find_folder(&path::child(&folder.path, "charts"))? else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for entry in charts.list()?.keys() {
        if let Some(stem) = entry.strip_suffix(".tgz") {
            // The name ends at one of the dashes that a version follows.
            let is_version =
                |rest: &str| rest.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
            let ends = stem.match_indices('-').map(|(at, _)| at).filter(|at| is_version(&stem[at + 1..]));
            names.extend(ends.chain([stem.len()]).map(|end| stem[..end].to_owned()));
        } else if let Some(file) = job.tree.find_file(&format!("{}/{entry}/Chart.yaml", charts.path))? {
            names.push(job.planner.documents(&file)?.str_at("/0/name").to_owned());
        }
    }
    Ok(names)
}

/// The lock file's version of a dependency, or without one its range.
fn locked_version(dependency: &Value, locked: &[Value]) -> Result<String> {
    let wanted = scalar(&dependency["version"]);
    let mut versions =
        locked.iter().filter(|entry| entry["name"] == dependency["name"]).map(|entry| scalar(&entry["version"]));
    if locked.is_empty() {
        return Ok(wanted);
    }
    versions.find(|version| *version == wanted || admits(&wanted, version)).ok_or_else(|| {
        Error::input(format!("the lock file has no version that matches {wanted}: run helm dependency update"))
    })
}

fn admits(range: &str, version: &str) -> bool {
    range.is_empty() || Constraint::parse(range).is_ok_and(|range| range.highest([version]).is_some())
}

/// A version may be written without quotes.
pub fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
