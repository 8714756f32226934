//! The inputs source of a compiled Application: where it may stand, its files, and its steps.

use std::sync::Arc;

use serde_json::Value;
use swell_api::inputs::{Inputs, URL};
use swell_manifest::Digest;

use super::{Application, Job, Layout, Planned, Step, Usage, build, helm};
use crate::{
    Checkout, Error, Memory, Origin, Origins, Recipe, Result,
    recipe::{Decryption, NamedRelease, Steps, Tool},
};

/// With these, and with patches that are written in place, Kustomize reads no file and no URL.
const OVERLAY_FIELDS: [&str; 9] = [
    "patches",
    "images",
    "replicas",
    "namespace",
    "namePrefix",
    "nameSuffix",
    "labels",
    "commonLabels",
    "commonAnnotations",
];

/// `None` for an Application that has no inputs source.
pub fn read(application: &Application, origins: &dyn Origins) -> Result<Option<Arc<Inputs>>> {
    let sources = &application.sources;
    let Some(position) = sources.iter().position(|source| Origin::of(source) == Origin::Inputs) else {
        return Ok(None);
    };
    let own = &sources[position];
    let is_in_place = match &sources[..] {
        [_] => !own.path.is_empty() && own.chart.is_empty(),
        [first, _] => position == 1 && own.is_bare_reference() && !first.is_bare_reference(),
        _ => false,
    };
    if !is_in_place {
        return Err(Error::input(format!(
            "{URL} must be the only source, with a path, or follow one ordinary source, with a ref"
        )));
    }
    origins.inputs(own.target_revision.trim()).map(Some)
}

pub fn checkout(inputs: &Inputs, revision: &str) -> Result<Checkout> {
    let files = Memory::of_files(inputs.files.iter().map(|(path, content)| (path.as_str(), content.clone())))?;
    Ok(Checkout { revision: revision.to_owned(), files: Arc::new(files) })
}

/// The render of the first source. Its key holds nothing of the Application but what the tool is given.
pub fn step(job: &Job, inputs: &Inputs) -> Result<Step> {
    inputs.overlays.iter().try_for_each(check_overlay)?;
    let mut steps = Steps {
        template_values: inputs.template_values.clone(),
        overlays: inputs.overlays.clone(),
        variables: inputs.variables.clone(),
        labels: inputs.labels.clone(),
        annotations: inputs.annotations.clone(),
        ..Steps::default()
    };
    let mut layout = Layout::default();
    let Planned { tool, mut may_vary } = match (&inputs.build, &inputs.release) {
        (Some(_), Some(_)) => return Err(Error::input("the inputs have a build and a release: keep one")),
        (Some(build), None) => {
            let (planned, mut files) = build::plan(job, build, &mut layout)?;
            files.retain(|_, _| !build.age_keys.is_empty());
            steps.decryption = Some(Decryption { age_keys: build.age_keys.clone(), files });
            steps.force = build.force;
            planned
        }
        (None, Some(_)) if !job.settings.helm_enabled => {
            return Err(Error::input("a release needs helm, which helm.enable in argocd-cm turns off"));
        }
        (None, Some(release)) => {
            let ((name, namespace), chart) = (helm::release(job), job.tree.scratch_path(&job.folder.path));
            steps.release = Some(NamedRelease { name, namespace, chart, release: release.clone() });
            helm::plan_with(job, &release.values, &mut layout)?
        }
        (None, None) => job.plan(&mut layout)?,
    };
    if !steps.template_values.is_empty() {
        for blob in layout.contents.values() {
            may_vary |= job.planner.usage.get_or_make(&blob.id, || Ok((Usage::of(&blob.read()?), 0)))?.randomness;
        }
    }

    let first = job.step(Planned { tool, may_vary: false }, layout)?;
    let key = Digest::of_json(&serde_json::json!([first.key.to_string(), steps, may_vary]));
    let tool = Tool::Compiled { source: Box::new(first.recipe), steps: Arc::new(steps) };
    let recipe = Recipe { files: Default::default(), tool, may_vary };
    Ok(Step { recipe, key, is_private: first.is_private || may_vary, ..first })
}

fn check_overlay(overlay: &Value) -> Result<()> {
    let fields = overlay.as_object().ok_or_else(|| Error::input("an overlay must be a map"))?;
    if let Some(field) = fields.keys().find(|field| !OVERLAY_FIELDS.contains(&field.as_str())) {
        return Err(Error::input(format!("an overlay cannot have {field}: use {}", OVERLAY_FIELDS.join(", "))));
    }
    let patches = overlay["patches"].as_array().into_iter().flatten().filter_map(Value::as_object);
    match patches.flat_map(|patch| patch.keys()).find(|field| !matches!(field.as_str(), "patch" | "target" | "options"))
    {
        Some(field) => Err(Error::input(format!("an overlay's patch cannot have {field}: use patch and target"))),
        None => Ok(()),
    }
}
