//! Where an Application's manifests come from: `spec.source`, and each entry of `spec.sources`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A folder of a Git repository, a Helm chart or an OCI artifact, and how to render it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSource {
    /// The Git repository, Helm repository or OCI repository.
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    /// The folder to render, from the repository's root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// A branch, tag, commit, chart version or semver range. Empty means HEAD.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_revision: String,
    // Boxed: at most one is set, and each Application's status and history hold many copies of a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<Box<Helm>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kustomize: Option<Box<Kustomize>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<Box<Directory>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Box<Plugin>>,
    /// The chart's name, when repoURL is a Helm repository.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub chart: String,
    /// Lets the other sources name this repository's files as `$<ref>/path`.
    #[serde(default, rename = "ref", skip_serializing_if = "String::is_empty")]
    pub reference: String,
    /// A name for people; it does not affect the manifests.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Only tags with this prefix are matched, without it, against a semver range.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tag_prefix: String,
}

impl ApplicationSource {
    /// Drops tool blocks that say nothing, so that `helm: {}` does not choose Helm.
    ///
    /// An empty `plugin` block stays: it asks for a plugin to be discovered.
    pub fn normalized(mut self) -> Self {
        self.helm = self.helm.filter(|helm| !is_default(helm));
        self.kustomize = self.kustomize.filter(|kustomize| !is_default(kustomize));
        self.directory = self.directory.filter(|directory| !is_default(directory));
        self
    }

    /// Whether the source only lends its files to others, and renders nothing itself.
    pub fn is_bare_reference(&self) -> bool {
        self.path.is_empty() && self.chart.is_empty() && !self.reference.is_empty()
    }
}

/// Options for `helm template`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// Value files, from the chart's folder; a later one wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value_files: Vec<String>,
    /// Single values, which beat every file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<HelmParameter>,
    /// Defaults to the Application's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub release_name: String,
    /// Values as YAML text, applied after valueFiles.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub values: String,
    /// Single values that are the content of a file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_parameters: Vec<HelmFileParameter>,
    /// The major version of Helm.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Sends the repository's credentials to other hosts that its index names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_value_files: bool,
    /// Leaves out the chart's crds folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    /// Values as an object. Replaces `values`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form_object")]
    pub values_object: Option<Value>,
    /// Defaults to the destination's namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Defaults to the destination cluster's version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// Defaults to what the destination cluster serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_tests: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
}

/// Sets one Helm value, as `--set` does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Keeps a value such as `true` or `3` a string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_string: bool,
}

/// Sets one Helm value from a file, as `--set-file` does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HelmFileParameter {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

/// Edits made to the kustomization before `kustomize build`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kustomize {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name_prefix: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name_suffix: String,
    /// Each is `[old=]name[:tag|@digest]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_labels: BTreeMap<String, String>,
    /// Picks the program that `kustomize.path.<version>` names in argocd-cm.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_annotations: BTreeMap<String, String>,
    /// Overwrites labels that the kustomization already sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_labels: bool,
    /// Overwrites annotations that the kustomization already sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_annotations: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Expands build variables in commonAnnotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations_envsubst: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<KustomizeReplicas>,
    /// Appended to the kustomization's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<KustomizePatch>,
    /// Appended to the kustomization's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_components: bool,
    /// Keeps commonLabels out of selectors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_without_selector: bool,
    /// For helmCharts. Defaults to the destination cluster's version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// For helmCharts. Defaults to what the destination cluster serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    /// With labelWithoutSelector, still labels Pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_include_templates: bool,
}

/// Overrides a workload's number of replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KustomizeReplicas {
    /// The workload's name.
    pub name: String,
    pub count: IntOrString,
}

/// A number that may be written in quotes, as templates produce it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IntOrString {
    Int(i64),
    String(String),
}

impl Default for IntOrString {
    fn default() -> Self {
        Self::Int(0)
    }
}

impl JsonSchema for IntOrString {
    fn schema_name() -> Cow<'static, str> {
        "IntOrString".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true })
    }
}

/// Adds a patch to the kustomization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KustomizePatch {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub patch: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<KustomizeSelector>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, bool>,
}

/// Selects the objects that a patch applies to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizeSelector {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub annotation_selector: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
}

/// Options for a folder of YAML, JSON and Jsonnet files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    /// Reads subfolders too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jsonnet: Jsonnet,
    /// A glob of paths to leave out. Beats `include`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub exclude: String,
    /// A glob of the only paths to read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub include: String,
    /// Reads files whatever their extension.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_extension_filter: bool,
}

/// Holds the variables and library paths for Jsonnet files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jsonnet {
    /// Values for `std.extVar`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ext_vars: Vec<JsonnetVariable>,
    /// Top-level arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tlas: Vec<JsonnetVariable>,
    /// Folders searched for imports, from the repository's root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libs: Vec<String>,
}

/// Sets a Jsonnet variable to a string or to code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JsonnetVariable {
    pub name: String,
    pub value: String,
    /// The value is Jsonnet code, not a string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: bool,
}

/// Options for a config management plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plugin {
    /// Empty lets the plugins' discovery rules choose.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Each reaches the plugin as `ARGOCD_ENV_<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<PluginVariable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<PluginParameter>,
}

/// Sets an environment variable for a plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PluginVariable {
    pub name: String,
    pub value: String,
}

/// Gives a plugin a string, a map or a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PluginParameter {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub string: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<Vec<String>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn free_form_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
