//! Everything that one render reads and does. It is the message from planning to running.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_api::{inputs::Release, source::Jsonnet};
use swell_manifest::Digest;

use crate::{Facts, Id};

/// Where in the scratch folder the source's own repository lies.
pub(crate) const REPOSITORY: &str = "repo";
/// With a number, where another source's repository lies.
pub(crate) const OTHER_SOURCE: &str = "source-";

/// A recipe holds all that one render depends on: its files, by content id, and its tool's arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// By path from the scratch folder.
    pub(crate) files: BTreeMap<String, File>,
    pub(crate) tool: Tool,
    /// The same inputs may give another output, as when a chart draws a password.
    pub(crate) may_vary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum File {
    Plain(Id),
    Executable(Id),
    /// To a path from the scratch folder.
    Link(String),
    Folder,
}

/// Paths are from the scratch folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tool {
    Directory {
        manifests: Vec<String>,
        /// With its variables expanded, and the source's folder first in `libs`.
        jsonnet: Jsonnet,
    },
    Helm {
        chart: String,
        arguments: Vec<String>,
        facts: Facts,
    },
    Kustomize {
        /// In place of the renderer's own.
        program: Option<String>,
        folder: String,
        /// Each is the arguments of one `kustomize edit`.
        edits: Vec<Vec<String>>,
        /// The build variables, if it runs exec plugins or functions.
        function_environment: Option<BTreeMap<String, String>>,
        arguments: Vec<String>,
        facts: Facts,
    },
    Plugin {
        folder: String,
        environment: BTreeMap<String, String>,
        /// The first whose `find` prints something, or that has none, renders. After these come the sidecars.
        candidates: Vec<Candidate>,
        /// What to do when none does.
        otherwise: Result<Box<Recipe>, String>,
    },
    /// A compiled Application's first source, and what its inputs ask for.
    Compiled {
        source: Box<Recipe>,
        steps: Arc<Steps>,
    },
}

/// Those parts of the inputs that are not in the source's own recipe.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Steps {
    /// Every build has it, also one without keys, and nothing else does.
    pub decryption: Option<Decryption>,
    pub force: bool,
    pub template_values: BTreeMap<String, String>,
    pub overlays: Vec<Value>,
    pub variables: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub release: Option<NamedRelease>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Decryption {
    pub age_keys: Vec<String>,
    /// Those to open before the build: by scratch path, the name that tells their format.
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NamedRelease {
    pub name: String,
    pub namespace: String,
    /// Its scratch path.
    pub chart: String,
    pub release: Release,
}

impl Steps {
    pub fn is_build(&self) -> bool {
        self.decryption.is_some()
    }
}

impl File {
    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Plain(id) | Self::Executable(id) => Some(id),
            Self::Link(_) | Self::Folder => None,
        }
    }
}

/// Names a plugin that may claim a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Candidate {
    Commands(PluginCommands),
    /// One that the source names renders it even if it has no discovery rules.
    Sidecar {
        sidecar: String,
        is_named: bool,
    },
}

/// Each command is a program and its arguments, or empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PluginCommands {
    pub name: String,
    pub find: Vec<String>,
    pub init: Vec<String>,
    pub generate: Vec<String>,
}

impl Recipe {
    pub fn digest(&self) -> Digest {
        Digest::of_bytes(self.to_json())
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a recipe has only text for keys")
    }

    /// The contents that a [`crate::Runner`] must be given.
    pub fn content_ids(&self) -> BTreeSet<Id> {
        let mut ids = match &self.tool {
            Tool::Plugin { otherwise: Ok(recipe), .. } | Tool::Compiled { source: recipe, .. } => recipe.content_ids(),
            _ => BTreeSet::new(),
        };
        ids.extend(self.files.values().filter_map(File::id).cloned());
        ids
    }

    /// The folders of the files that it reads, each from the root of its repository, with repeats.
    pub fn folders_read(&self) -> impl Iterator<Item = &str> {
        let inner = match &self.tool {
            Tool::Plugin { otherwise: Ok(recipe), .. } | Tool::Compiled { source: recipe, .. } => Some(&recipe.files),
            _ => None,
        };
        let files = self.files.iter().chain(inner.into_iter().flatten()).filter(|(_, file)| **file != File::Folder);
        let places = files.filter_map(|(path, _)| path.split_once('/'));
        let paths = places.filter(|(place, _)| *place == REPOSITORY || place.starts_with(OTHER_SOURCE));
        paths.map(|(_, path)| path.rsplit_once('/').map_or("", |(folder, _)| folder))
    }

    pub fn is_compiled(&self) -> bool {
        matches!(self.tool, Tool::Compiled { .. })
    }

    /// The tool that reads the source's files.
    pub(crate) fn first_tool(&self) -> &Tool {
        if let Tool::Compiled { source, .. } = &self.tool { &source.tool } else { &self.tool }
    }

    /// The type of its source, where that is known before it runs.
    pub fn source_type(&self) -> Option<&'static str> {
        match self.first_tool() {
            Tool::Directory { .. } => Some("Directory"),
            Tool::Helm { .. } => Some("Helm"),
            Tool::Kustomize { .. } => Some("Kustomize"),
            Tool::Plugin { .. } | Tool::Compiled { .. } => None,
        }
    }

    /// Whether it runs the user's own programs, which may read anything.
    pub fn runs_plugins(&self) -> bool {
        matches!(self.tool, Tool::Plugin { .. } | Tool::Kustomize { function_environment: Some(_), .. })
    }

    /// Whether it starts no process, and so costs about a millisecond.
    pub fn is_quick(&self) -> bool {
        match &self.tool {
            Tool::Directory { manifests, .. } => !manifests.iter().any(|path| is_jsonnet(path)),
            Tool::Compiled { source, steps } => {
                source.is_quick()
                    && steps.overlays.is_empty()
                    && steps.template_values.is_empty()
                    && steps.variables.is_empty()
            }
            _ => false,
        }
    }
}

pub(crate) fn is_jsonnet(path: &str) -> bool {
    path.ends_with(".jsonnet")
}

/// A scratch path as the user knows it.
pub(crate) fn shown(path: &str) -> &str {
    path.strip_prefix(REPOSITORY).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}
