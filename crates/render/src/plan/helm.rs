//! The arguments and files of `helm template`.

use std::collections::HashSet;

use serde_json::Value;
use swell_api::source::Helm;
use swell_manifest::yaml;

use super::{
    Job, Layout, Planned, Tree, Usage,
    chart::{Charts, visible_facts},
    details::NO_MATCHING_FILES,
    tree::is_glob,
};
use crate::{Blob, Error, Result, path, recipe::Tool};

pub fn plan(job: &Job, layout: &mut Layout) -> Result<Planned> {
    plan_with(job, &Value::Null, layout)
}

/// The release's name and namespace.
pub fn release(job: &Job) -> (String, String) {
    let or = |own: &str, default: &str| if own.is_empty() { default } else { own }.to_owned();
    let (name, namespace) = job.source.helm.as_ref().map_or(("", ""), |helm| (&helm.release_name, &helm.namespace));
    (or(name, &job.application.name), or(namespace, &or(&job.application.destination_namespace, "default")))
}

/// `values`, unless null, are merged over all value files.
pub fn plan_with(job: &Job, values: &Value, layout: &mut Layout) -> Result<Planned> {
    let helm = job.source.helm.clone().unwrap_or_default();
    if !matches!(helm.version.as_str(), "" | "v3" | "v4") {
        return Err(Error::input(format!("helm.version {} is not supported: use v3, or leave it out", helm.version)));
    }
    let definition = path::child(&job.folder.path, "Chart.yaml");
    if job.tree.find_file(&definition)?.is_none() {
        let claim = if job.is_compiled { "must be a chart" } else { "has a helm block" };
        return Err(Error::input(format!("the source {claim}, but {definition} does not exist")));
    }
    let chart = job.tree.scratch_path(&job.folder.path);
    let mut charts = Charts::default();
    charts.add(job, &job.tree, &job.folder, &chart, layout)?;
    charts.add_dependencies(job, &job.folder, layout)?;

    // Every value is joined to its flag, so that none can be taken for a flag itself.
    let (name, namespace) = release(job);
    let mut arguments = vec![format!("--name-template={name}"), format!("--namespace={namespace}")];
    for parameter in &helm.parameters {
        let flag = if parameter.force_string { "--set-string" } else { "--set" };
        let value = job.variables.expand(&parameter.value);
        charts.usage |= Usage::of(value.as_bytes());
        arguments.push(format!("{flag}={}={}", parameter.name, escape_commas(&value)));
    }
    for (index, parameter) in helm.file_parameters.iter().enumerate() {
        let within = |error: Error| error.within(format!("file parameter {}", parameter.name));
        // Helm would read what follows either character as another path.
        if parameter.name.contains(['=', ',']) {
            return Err(within(Error::input("its name cannot hold = or ,")));
        }
        let blob =
            locate(job, &parameter.path).and_then(|location| location.open(job)?.ok_or_else(|| location.missing()));
        let blob = blob.map_err(within)?;
        charts.scan(job, &blob)?;
        arguments.push(format!("--set-file={}=parameters/{index}", parameter.name));
        layout.put(format!("parameters/{index}"), blob);
    }
    let last = (!values.is_null()).then(|| ("values".into(), Blob::of(yaml::write(values))));
    for (at, blob) in value_files(job, &helm)?.into_iter().chain(inline_values(&helm)).chain(last) {
        charts.scan(job, &blob)?;
        // The flag reads its value as a line of CSV.
        arguments.push(format!("--values=\"{}\"", at.replace('"', "\"\"")));
        layout.put(at, blob);
    }
    let switches = [
        ("--include-crds", !helm.skip_crds),
        ("--skip-schema-validation", helm.skip_schema_validation),
        ("--skip-tests", helm.skip_tests),
    ];
    arguments.extend(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()));

    let usage = charts.finish(job, layout)?;
    let facts = visible_facts(job, usage, &helm.kube_version, &helm.api_versions)?;
    Ok(Planned { tool: Tool::Helm { chart, arguments, facts }, may_vary: usage.randomness })
}

/// A comma would start another parameter, except in a list such as `{a,b}`.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.to_owned()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}

fn inline_values(helm: &Helm) -> Option<(String, Blob)> {
    match helm.values_object.as_ref().filter(|values| !values.is_null()) {
        Some(values) => Some(("helm.valuesObject".into(), Blob::of(yaml::write(values)))),
        None => (!helm.values.is_empty()).then(|| ("helm.values".into(), Blob::of(helm.values.clone()))),
    }
}

/// Each file's scratch path and content, in the order in which Helm reads them.
pub fn value_files(job: &Job, helm: &Helm) -> Result<Vec<(String, Blob)>> {
    let within = |error: Error| error.within("helm.valueFiles");
    let locations =
        helm.value_files.iter().map(|file| locate(job, file)).collect::<Result<Vec<_>>>().map_err(within)?;
    let listed: HashSet<_> = locations.iter().map(Location::scratch_path).collect();
    let mut files: Vec<(String, Blob)> = Vec::new();
    for (written, location) in helm.value_files.iter().zip(locations) {
        let matches = match &location {
            Location::File { tree, path } if is_glob(path) => {
                let found = tree.glob(path).map_err(within)?;
                if found.is_empty() && !helm.ignore_missing_value_files {
                    return Err(within(Error::input(format!("values file glob {written:?} {NO_MATCHING_FILES}"))));
                }
                let found = found.into_iter().map(|path| Location::File { tree: tree.clone(), path });
                found.filter(|location| !listed.contains(&location.scratch_path())).collect()
            }
            _ => vec![location],
        };
        for location in matches {
            let at = location.scratch_path();
            match location.open(job).map_err(within)? {
                Some(_) if files.iter().any(|(earlier, _)| *earlier == at) => {}
                Some(blob) => files.push((at, blob)),
                None if helm.ignore_missing_value_files => {}
                None => return Err(within(location.missing())),
            }
        }
    }
    Ok(files)
}

enum Location<'a> {
    File { tree: Tree<'a>, path: String },
    Url(String),
}

fn locate<'a>(job: &Job<'a>, written: &str) -> Result<Location<'a>> {
    let (first, rest) = written.split_once('/').unwrap_or((written, ""));
    let reference = first.strip_prefix('$').filter(|name| !name.is_empty());
    if let Some(index) = job.application.sources.iter().position(|source| Some(source.reference.as_str()) == reference)
    {
        let source = &job.application.sources[index];
        if !source.chart.is_empty() {
            return Err(Error::input(format!("{first} is a chart, and only a repository can be a ref")));
        }
        let mut tree = Tree::new(
            job.origins,
            &source.repo_url,
            job.checkouts[index].files.clone(),
            format!("{}{}", crate::recipe::OTHER_SOURCE, index + 1),
        );
        tree.skips_submodules = job.tree.skips_submodules;
        return Ok(Location::File { tree, path: path::join("", &job.variables.expand(rest))? });
    }
    if reference.is_some() && job.variables.expand(first).is_empty() && !first.contains("ARGOCD_") {
        return Err(Error::input(format!("{written} needs a source with ref: {}", &first[1..])));
    }
    let expanded = job.variables.expand(written);
    match expanded.split_once("://") {
        None => Ok(Location::File { tree: job.tree.clone(), path: path::join(&job.folder.path, &expanded)? }),
        Some((scheme, _)) if !job.settings.value_file_schemes.iter().any(|allowed| allowed == scheme) => {
            Err(Error::input(format!("the scheme {scheme} is not among helm.valuesFileSchemes in argocd-cm")))
        }
        Some(("http" | "https", _)) => Ok(Location::Url(expanded)),
        Some((scheme, _)) => Err(Error::input(format!("the scheme {scheme} needs a Helm plugin, and Swell runs none"))),
    }
}

impl Location<'_> {
    fn scratch_path(&self) -> String {
        match self {
            Self::File { tree, path } => tree.scratch_path(path),
            Self::Url(url) => format!("downloads/{:016x}", swell_manifest::Digest::of_bytes(url).short()),
        }
    }

    fn open(&self, job: &Job) -> Result<Option<Blob>> {
        match self {
            Self::File { tree, path } => Ok(tree.find_file(path)?.map(|file| file.blob())),
            Self::Url(url) => job.origins.download(url).map(Some),
        }
    }

    /// These are Helm's words, which clients look for.
    fn missing(&self) -> Error {
        let (Self::File { path: name, .. } | Self::Url(name)) = self;
        Error::input(format!("Error: open {name}: no such file or directory"))
    }
}
