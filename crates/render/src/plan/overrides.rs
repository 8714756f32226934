//! `.argocd-source.yaml` and `.argocd-source-<app>.yaml`: a folder's own say in how it is rendered.

use swell_api::source::ApplicationSource;
use swell_manifest::yaml;

use super::tree::{Node, Tree};
use crate::{Error, Result, path};

pub fn apply(
    source: &ApplicationSource,
    tree: &Tree,
    folder: &Node,
    application: &str,
    warnings: &mut Vec<String>,
) -> Result<ApplicationSource> {
    let mut merged = source.clone().normalized();
    let listing = folder.list()?;
    for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{application}.yaml")] {
        let path = path::child(&folder.path, &name);
        if listing.contains_key(&name)
            && let Some(file) = tree.find_file(&path)?
        {
            let unknown = |field: String| warnings.push(format!("{path}: unknown field {field}"));
            merged = merge(merged, &file.blob().read()?, unknown).map_err(|error| Error::input(error).within(&path))?;
        }
    }
    Ok(ApplicationSource {
        repo_url: source.repo_url.clone(),
        path: source.path.clone(),
        chart: source.chart.clone(),
        target_revision: source.target_revision.clone(),
        ..merged
    })
}

fn merge(
    source: ApplicationSource,
    patch: &[u8],
    mut unknown: impl FnMut(String),
) -> std::result::Result<ApplicationSource, String> {
    let patch = yaml::read_one(patch).map_err(|error| error.to_string())?;
    if patch.is_null() {
        return Ok(source);
    }
    let mut merged = serde_json::to_value(source).map_err(|error| error.to_string())?;
    json_patch::merge(&mut merged, &patch);
    let mut report = |field: serde_ignored::Path| unknown(field.to_string().replace(".?", ""));
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(merged, &mut report))
        .map_err(|error| error.to_string())
}
