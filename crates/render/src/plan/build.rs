//! Builds a folder as Flux's kustomize-controller does.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::{Map, Value, json};
use swell_api::inputs::Build;
use swell_manifest::Object;

use super::{
    Job, Layout, Planned,
    kustomization::{Crawler, NAMES},
    tree::Node,
};
use crate::{Error, Facts, Kind, Result, path, recipe::Tool};

/// Also returns the files that SOPS may have encrypted: by scratch path, the name that tells their format.
pub fn plan(job: &Job, build: &Build, layout: &mut Layout) -> Result<(Planned, BTreeMap<String, String>)> {
    if !job.settings.kustomize_enabled {
        return Err(Error::input("the source needs kustomize, which kustomize.enable in argocd-cm turns off"));
    }
    let (name, mut document) = match kustomization_in(job, &job.folder.path)? {
        Some((name, file)) => match job.planner.documents(&file)?.get(0) {
            None => (name, Map::new()),
            Some(Value::Object(fields)) => (name, fields.clone()),
            Some(_) => return Err(Error::input(format!("{} is not a map", file.path))),
        },
        None => (NAMES[0], Map::from_iter([("resources".into(), json!(scan(job)?))])),
    };
    lay_over(job, build, &mut document)?;
    // Flux keeps the order. With this field, Kustomize also accepts a kustomization that has nothing else.
    *field(&mut document, "sortOptions") = json!({ "order": "fifo" });

    // The crawler keeps every path within the source.
    let arguments = vec!["--load-restrictor=LoadRestrictionsNone".to_owned()];
    let crawled = Crawler::new(job, layout, &arguments).crawl_in_place_of(name, document.into())?;
    let tool = Tool::Kustomize {
        program: None,
        folder: job.tree.scratch_path(&job.folder.path),
        edits: Vec::new(),
        function_environment: None,
        arguments,
        facts: Facts::default(),
    };
    Ok((Planned { tool, may_vary: false }, crawled.secret_files))
}

fn kustomization_in(job: &Job, folder: &str) -> Result<Option<(&'static str, Node)>> {
    for name in NAMES {
        if let Some(file) = job.tree.find_file(&path::child(folder, name))? {
            return Ok(Some((name, file)));
        }
    }
    Ok(None)
}

/// Every YAML file below the folder. A folder with a kustomization stands for all that is in it.
fn scan(job: &Job) -> Result<Vec<String>> {
    let whole = RefCell::new(Vec::new());
    let files = job.tree.walk(&job.folder, &|relative, is_folder| {
        if !is_folder {
            return true;
        }
        let found = kustomization_in(job, &path::child(&job.folder.path, relative));
        let found = found.map(|found| found.map(|_| relative.to_owned())).transpose();
        found.map(|found| whole.borrow_mut().push(found)).is_none()
    })?;
    let mut resources = whole.into_inner().into_iter().collect::<Result<Vec<_>>>()?;
    // For Flux such a folder does not exist. To build it to nothing would prune everything.
    if files.is_empty() && resources.is_empty() && !job.folder.path.is_empty() {
        let folder = &job.folder.path;
        return Err(Error::input(format!("the path {folder} has no file that the source's ignore rules let through")));
    }
    // Flux's artifacts hold no links.
    let is_manifest =
        |(name, file): &(String, Node)| file.kind != Kind::Link && (name.ends_with(".yaml") || name.ends_with(".yml"));
    resources.extend(files.into_iter().filter(is_manifest).map(|(name, _)| name));
    resources.sort_by(|left, right| left.split('/').cmp(right.split('/')));
    Ok(resources.into_iter().map(|name| format!("./{name}")).collect())
}

fn lay_over(job: &Job, build: &Build, document: &mut Map<String, Value>) -> Result<()> {
    for (name, value) in build.kustomization.as_object().into_iter().flatten() {
        match (name.as_str(), value) {
            (_, Value::Null) => {}
            (_, Value::String(text)) if text.is_empty() => {}
            ("namespace" | "namePrefix" | "nameSuffix" | "buildMetadata", _) => *field(document, name) = value.clone(),
            ("patches", Value::Array(patches)) => list(document, name)?.extend(patches.iter().cloned()),
            ("images", Value::Array(images)) => {
                let own = list(document, name)?;
                images.iter().for_each(|image| set_image(own, image));
            }
            ("components", Value::Array(components)) => {
                for component in components.iter().filter_map(Value::as_str) {
                    if component.starts_with('/') || component.contains(':') {
                        return Err(Error::input(format!("the component {component} must be a relative path")));
                    }
                    let exists = job.tree.find(&path::join(&job.folder.path, component)?)?.is_some();
                    list(document, name)?
                        .extend((exists || !build.ignore_missing_components).then(|| json!(component)));
                }
            }
            _ => return Err(Error::input(format!("{name} cannot be laid over a kustomization"))),
        }
    }
    Ok(())
}

/// An entry for the same image keeps what the new one does not say. A tag and a digest are one choice.
fn set_image(images: &mut Vec<Value>, image: &Value) {
    let Some(Value::Object(own)) = images.iter_mut().find(|own| own["name"] == image["name"]) else {
        return images.push(image.clone());
    };
    for choice in [&["newName"][..], &["newTag", "digest"]] {
        if choice.iter().any(|name| !image.str_at(&format!("/{name}")).is_empty()) {
            choice.iter().for_each(|name| *field(own, name) = image[name].clone());
        }
    }
}

/// Kustomize ignores the case of field names.
fn field<'a>(fields: &'a mut Map<String, Value>, name: &str) -> &'a mut Value {
    let written = fields.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
    fields.entry(written.unwrap_or_else(|| name.to_owned())).or_insert(Value::Null)
}

fn list<'a>(fields: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Vec<Value>> {
    let value = field(fields, name);
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().ok_or_else(|| Error::input(format!("{name} in the folder's kustomization is not a list")))
}
