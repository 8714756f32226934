//! The keys of argocd-cm that change what a source renders to.

mod limits;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use swell_manifest::yaml;

use self::limits::Limits;
use crate::{Error, Result};

const PLUGIN_PREFIX: &str = "swell.plugin.";

/// These settings enable and configure the tools and plugins.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub(crate) helm_enabled: bool,
    pub(crate) kustomize_enabled: bool,
    pub(crate) jsonnet_enabled: bool,
    pub(crate) value_file_schemes: Vec<String>,
    pub(crate) plugins: Vec<Plugin>,
    /// The renderers' plugin sidecars, by name: whether each has discovery rules.
    pub sidecars: BTreeMap<String, bool>,
    kustomize: BTreeMap<String, String>,
    pub limits: Limits,
    /// Settings that were left out, and why.
    pub problems: Vec<String>,
}

/// What Swell reads of Argo CD's `plugin.yaml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Plugin {
    /// With `-<version>` if it has one, as Applications name it.
    #[serde(skip)]
    pub name: String,
    version: String,
    pub init: Command,
    pub generate: Command,
    pub discover: Discover,
    provide_git_creds: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Command {
    command: Vec<String>,
    args: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Discover {
    pub file_name: String,
    pub find: Find,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Find {
    pub glob: String,
    #[serde(flatten)]
    pub command: Command,
}

impl Command {
    pub fn words(&self) -> Vec<String> {
        if self.command.is_empty() { Vec::new() } else { [self.command.as_slice(), &self.args].concat() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_config_map(&BTreeMap::new())
    }
}

impl Settings {
    pub fn from_config_map(data: &BTreeMap<String, String>) -> Self {
        let enabled = |key: &str| data.get(key).is_none_or(|value| matches!(value.trim(), "" | "true"));
        let schemes = data.get("helm.valuesFileSchemes").map_or("https,http", String::as_str);
        let kustomize = data.iter().filter(|(key, _)| key.starts_with("kustomize."));
        let mut settings = Self {
            helm_enabled: enabled("helm.enable"),
            kustomize_enabled: enabled("kustomize.enable"),
            jsonnet_enabled: enabled("jsonnet.enable"),
            value_file_schemes: schemes.split(',').map(|scheme| scheme.trim().to_owned()).collect(),
            plugins: Vec::new(),
            sidecars: BTreeMap::new(),
            kustomize: kustomize.map(|(key, value)| (key.clone(), value.clone())).collect(),
            limits: Limits::default(),
            problems: Vec::new(),
        };
        for (key, text) in data.iter().filter(|(key, _)| key.starts_with(PLUGIN_PREFIX)) {
            if let Err(error) = settings.add_plugin(text.as_bytes()) {
                settings.problems.push(format!("{key} in argocd-cm: {error}"));
            }
        }
        settings
    }

    pub fn add_plugin(&mut self, plugin_yaml: &[u8]) -> Result<()> {
        let document = yaml::read_one(plugin_yaml).map_err(|error| Error::input(error.to_string()))?;
        let name = document["metadata"]["name"].as_str().unwrap_or_default();
        if document["kind"] != "ConfigManagementPlugin" || name.is_empty() {
            return Err(Error::input("expected kind ConfigManagementPlugin, with a metadata.name"));
        }
        let mut plugin: Plugin = serde_path_to_error::deserialize(&document["spec"])
            .map_err(|error| Error::input(format!("spec.{error}")))?;
        if plugin.generate.command.is_empty() {
            return Err(Error::input("spec.generate.command is missing"));
        }
        if plugin.provide_git_creds {
            return Err(Error::input("spec.provideGitCreds needs a sidecar, since renderers hold no credentials"));
        }
        plugin.name = if plugin.version.is_empty() { name.to_owned() } else { format!("{name}-{}", plugin.version) };
        self.plugins.push(plugin);
        self.plugins.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    /// The names by which Applications can ask for a plugin, in order.
    pub fn plugin_names(&self) -> Vec<String> {
        let names = self.plugins.iter().map(|plugin| &plugin.name).chain(self.sidecars.keys());
        names.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The sidecars that may claim a source which does not name them, in the order in which they are asked.
    pub fn discovering_sidecars(&self) -> Vec<String> {
        self.sidecars.iter().filter(|(_, discovers)| **discovers).map(|(name, _)| name.clone()).collect()
    }

    /// The program, unless it is the default one, and the build options for `kustomize.version`.
    pub(crate) fn kustomize(&self, version: &str) -> Result<(Option<String>, Vec<String>)> {
        let get = |key: &str| self.kustomize.get(&format!("kustomize.{key}"));
        let words =
            |text: Option<&String>| text.iter().flat_map(|text| text.split_whitespace()).map(Into::into).collect();
        if version.is_empty() {
            return Ok((None, words(get("buildOptions"))));
        }
        let program =
            get(&format!("path.{version}")).or_else(|| get(&format!("version.{version}"))).ok_or_else(|| {
                Error::input(format!(
                    "kustomize version {version} is not registered: set kustomize.path.{version} in argocd-cm"
                ))
            })?;
        Ok((Some(program.trim().to_owned()), words(get(&format!("buildOptions.{version}")))))
    }
}
