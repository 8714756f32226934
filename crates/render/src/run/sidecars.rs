//! Has a source rendered by a plugin's sidecar.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use serde_json::Value;
use swell_sidecar::{Archive, ArchiveBuilder, Sidecar, Source, sidecars_in, socket_folder};

use super::{Contents, Runner};
use crate::{
    Error, Recipe, Result,
    process::Limits,
    recipe::{Candidate, File, REPOSITORY, Tool},
};

/// Of a sidecar's complaint, only so much reaches a condition.
const MAX_MESSAGE_LENGTH: usize = 4000;

/// A delegate has the named sidecar run where the credentials of the source's repository are, and returns the
/// documents that it prints.
pub type Delegate =
    Arc<dyn Fn(String, Limits) -> Pin<Box<dyn Future<Output = Result<Vec<String>>> + Send>> + Send + Sync>;

/// Holds what a sidecar gets of a recipe.
pub struct SidecarInput {
    archive: Archive,
    path: String,
    pub environment: BTreeMap<String, String>,
}

impl SidecarInput {
    /// Packs the recipe's repository. It fails unless the recipe lets this sidecar render. It is work for the CPU.
    pub fn pack(recipe: &Recipe, contents: &Contents, name: &str) -> Result<Self> {
        let is_it = |candidate: &Candidate| matches!(candidate, Candidate::Sidecar { sidecar, .. } if sidecar == name);
        let (folder, environment) = match &recipe.tool {
            Tool::Plugin { folder, environment, candidates, .. } if candidates.iter().any(is_it) => {
                (folder, environment)
            }
            _ => return Err(Error::input(format!("the source is not for the plugin {name}"))),
        };
        let mut archive = ArchiveBuilder::default();
        let (links, others): (Vec<_>, Vec<_>) =
            recipe.files.iter().partition(|(_, file)| matches!(file, File::Link(_)));
        for (path, file) in others.into_iter().chain(links) {
            let path = from_root(path);
            let added = match file {
                File::Folder if path.is_empty() => Ok(()),
                File::Folder => archive.folder(path),
                File::Plain(id) => archive.file(path, contents.get(id)?, false),
                File::Executable(id) => archive.file(path, contents.get(id)?, true),
                File::Link(target) => archive.link(path, from_root(target)),
            };
            added.map_err(|error| Error::input(format!("cannot pack {path} for the plugin: {error}")))?;
        }
        Ok(Self { archive: archive.finish()?, path: from_root(folder).to_owned(), environment: environment.clone() })
    }

    pub fn source(&self, timeout: Duration) -> Source<'_> {
        Source { archive: &self.archive, path: &self.path, environment: &self.environment, timeout }
    }
}

fn from_root(scratch_path: &str) -> &str {
    scratch_path.strip_prefix(REPOSITORY).unwrap_or(scratch_path).trim_start_matches('/')
}

impl Runner {
    /// Returns a runner that leaves a plugin with `provideGitCreds` to `delegate`. Any other runs it without them.
    pub fn delegating(self, delegate: Delegate) -> Self {
        Self { delegate: Some(delegate), ..self }
    }

    /// Returns `None` if no sidecar claims the source. One that is missing or silent might, and so fails the render.
    pub(super) async fn sidecar(
        &self,
        recipe: &Recipe,
        contents: &Arc<Contents>,
        candidates: &[Candidate],
    ) -> Result<Option<Vec<Value>>> {
        let (limits, mut packed) = (self.limits(), None);
        for candidate in candidates {
            let Candidate::Sidecar { sidecar: name, is_named } = candidate else { continue };
            let sidecar = find(name)?;
            let configuration = sidecar.configuration().await.map_err(|error| failure(name, &error.to_string()))?;
            let input = match packed.take() {
                Some(input) => input,
                None => {
                    let (recipe, contents, name) = (recipe.clone(), contents.clone(), name.clone());
                    self.on_pool(move || SidecarInput::pack(&recipe, &contents, &name)).await?
                }
            };
            let source = packed.insert(input).source(limits.time);
            let is_claimed =
                if configuration.has_discovery_rules { claims(&sidecar, &source).await? } else { *is_named };
            if !is_claimed {
                continue;
            }
            let documents = match &self.delegate {
                Some(delegate) if configuration.wants_git_credentials => {
                    delegate(name.clone(), limits).await.map_err(|error| error.message)
                }
                _ => sidecar.generate(&source, limits.output_bytes).await.map_err(|error| error.to_string()),
            };
            let output = documents.map_err(|message| failure(name, &message))?.join("\n---\n");
            return self.read_output(&format!("plugin {name}"), output.into_bytes()).await.map(Some);
        }
        Ok(None)
    }
}

fn find(name: &str) -> Result<Sidecar> {
    let found = sidecars_in(&socket_folder())?.into_iter().find(|sidecar| sidecar.name == name);
    found.ok_or_else(|| {
        Error::transient(format!(
            "there is no plugin {name}: run it as a sidecar of the renderer, or put its plugin.yaml in argocd-cm as \
             swell.plugin.{name}. The name of a plugin with a version ends in -VERSION"
        ))
    })
}

async fn claims(sidecar: &Sidecar, source: &Source<'_>) -> Result<bool> {
    match sidecar.claims(source).await {
        // As in Argo CD, a search that fails has found nothing: `grep` ends that way.
        Err(swell_sidecar::Error::Failed(message)) if message.contains("find command") => Ok(false),
        answer => answer.map_err(|error| failure(&sidecar.name, &error.to_string())),
    }
}

/// A plugin may depend on a network or a vault, so any failure may pass.
fn failure(name: &str, message: &str) -> Error {
    // The cause usually comes last. The rest of a secret that was cut in two would not be recognised, and so not masked.
    let end = &message[message.ceil_char_boundary(message.len().saturating_sub(MAX_MESSAGE_LENGTH))..];
    let is_cut = end.len() < message.len();
    let end = if is_cut { end.split_once('\n').or(end.split_once(' ')).map_or("", |(_, rest)| rest) } else { end };
    Error::transient(format!("plugin {name}: {end}"))
}
