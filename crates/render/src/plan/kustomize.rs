//! The edits and arguments of `kustomize build`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use swell_api::source::{IntOrString, Kustomize};

use super::{
    Job, Layout, Planned,
    chart::visible_facts,
    kustomization::{Crawled, Crawler},
};
use crate::{Error, Result, path, recipe::Tool};

pub fn plan(job: &Job, layout: &mut Layout) -> Result<Planned> {
    let options = job.source.kustomize.clone().unwrap_or_default();
    let (program, arguments) = job.settings.kustomize(&options.version)?;

    let mut components = Vec::new();
    for component in &options.components {
        let exists = || Ok::<_, Error>(job.tree.find(&path::join(&job.folder.path, component)?)?.is_some());
        if !options.ignore_missing_components || exists()? {
            components.push(json!(component));
        }
    }
    let patches: Vec<Value> = options.patches.iter().map(|patch| json!(patch)).collect();
    let Crawled { usage, runs_functions, .. } =
        Crawler::new(job, layout, &arguments).crawl(&[("patches", patches), ("components", components)])?;

    let facts = match usage {
        Some(usage) => visible_facts(job, usage, &options.kube_version, &options.api_versions)?,
        None => Default::default(),
    };
    let folder = job.tree.scratch_path(&job.folder.path);
    let function_environment = runs_functions.then(|| job.variables.0.clone());
    let tool =
        Tool::Kustomize { program, folder, edits: edits(job, &options)?, function_environment, arguments, facts };
    Ok(Planned { tool, may_vary: usage.is_some_and(|usage| usage.randomness) })
}

/// In Argo CD's order. The user's text always follows `--`.
fn edits(job: &Job, options: &Kustomize) -> Result<Vec<Vec<String>>> {
    let one = |text: &String| if text.is_empty() { Vec::new() } else { vec![text.clone()] };
    let pairs = |map: &BTreeMap<String, String>, expand: bool| -> Vec<String> {
        let value = |text: &String| if expand { job.variables.expand(text) } else { text.clone() };
        map.iter().map(|(key, text)| format!("{key}:{}", value(text))).collect()
    };
    let replicas = options.replicas.iter().map(|replicas| {
        let count = match &replicas.count {
            IntOrString::Int(count) => Ok(*count),
            IntOrString::String(text) => text.parse(),
        };
        let name = &replicas.name;
        count
            .map(|count| format!("{name}={count}"))
            .map_err(|_| Error::input(format!("kustomize.replicas: the count of {name} is not a number")))
    });
    let label_flags = [
        ("--force", options.force_common_labels),
        ("--without-selector", options.label_without_selector),
        ("--include-templates", options.label_include_templates),
    ];
    let annotation_flags = [("--force", options.force_common_annotations)];

    let edits: [(_, &[_], Vec<String>); 7] = [
        ("set nameprefix", &[], one(&options.name_prefix)),
        ("set namesuffix", &[], one(&options.name_suffix)),
        ("set image", &[], options.images.iter().map(|image| job.variables.expand(image)).collect()),
        ("set replicas", &[], replicas.collect::<Result<_>>()?),
        ("add label", &label_flags, pairs(&options.common_labels, true)),
        ("add annotation", &annotation_flags, pairs(&options.common_annotations, options.common_annotations_envsubst)),
        ("set namespace", &[], one(&options.namespace)),
    ];
    let edits = edits.into_iter().filter(|(_, _, values)| !values.is_empty()).map(|(verb, flags, values)| {
        let flags = flags.iter().filter(|(_, on)| *on).map(|(flag, _)| *flag);
        verb.split(' ').chain(flags).chain(["--"]).map(str::to_owned).chain(values).collect()
    });
    Ok(edits.collect())
}
