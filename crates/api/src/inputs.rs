//! What a compiled Application needs beyond Argo CD's fields. It may hold secrets, so it lives in a Secret beside the
//! Application, whose last source names it: `{repoURL: swell://inputs, targetRevision: <digest>}`.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_manifest::Digest;

pub const URL: &str = "swell://inputs";
/// The Secret's key. It holds the gzipped JSON of [`Inputs`].
pub const KEY: &str = "inputs";
/// The Secret's key for what its [`revision`] is keyed with.
pub const SALT: &str = "salt";

/// The source's revision. Readers of the Application see it, and without the salt could test guesses at a password in
/// the inputs. A Secret that has no salt is named by the plain SHA-256.
pub fn revision(salt: &[u8], json: &[u8]) -> Digest {
    if salt.is_empty() { Digest::of_bytes(json) } else { Digest::of_parts([salt, json]) }
}

/// In the hub's namespace. The Application's name is part of it, so that no other Application can read it.
pub fn secret_name(application: &str, revision: &str) -> String {
    format!("inputs.{application}.{revision:.16}")
}

argo_struct! {
    /// The steps run in the order of these fields, on the manifests of the Application's first source. Only a release's
    /// record is made last, so that it holds what is applied.
    pub struct Inputs {
        /// The files of the inputs source itself, for when it is the first source and has a `path`.
        pub files: BTreeMap<String, String>,
        pub build: Option<Build>,
        /// With it, the first source is a chart, and its manifests are a Helm release.
        pub release: Option<Release>,
        /// If there are any, the manifests' text is a Go template over these.
        pub template_values: BTreeMap<String, String>,
        /// Each is a kustomization without `resources`, such as `{"patches": […]}`.
        pub overlays: Vec<Value>,
        /// If there are any, `${name}` is replaced as by Flux's `postBuild`.
        pub variables: BTreeMap<String, String>,
        /// Set on each object's own metadata, and nowhere deeper.
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
    }
}

argo_struct! {
    /// The source's folder is built with Kustomize as Flux does it, also if it has no kustomization.
    pub struct Build {
        /// Laid over the folder's kustomization: `namespace`, `namePrefix`, `nameSuffix`, `patches`, `images`, `components`.
        pub kustomization: Value,
        pub ignore_missing_components: bool,
        /// The source's `spec.ignore`, in the syntax of `.gitignore`. Without it, Flux's default exclusions hold.
        pub ignore: Option<String>,
        /// Identities (`AGE-SECRET-KEY-…`) that open what SOPS has encrypted.
        pub age_keys: Vec<String>,
        /// Every object is replaced when an immutable field changes.
        pub force: bool,
    }
}

argo_struct! {
    /// Its name and namespace are the source's `helm.releaseName` and the Application's destination namespace.
    pub struct Release {
        /// Where Helm keeps its records.
        pub storage_namespace: String,
        /// Merged over the source's value files.
        pub values: Value,
        /// How many records are kept; 0 for all.
        pub history: u32,
        pub disable_hooks: bool,
        /// A change of it makes a new revision of the same chart and values.
        pub salt: String,
    }
}

argo_struct! {
    /// The annotation [`crate::names::INHERITS`]: objects that another tool deployed, and that are now this Application's to prune.
    pub struct Inheritance {
        /// Each is `<namespace>_<name>_<group>_<kind>`, as in Flux's inventory.
        pub objects: Vec<String>,
        /// Labels or annotations. An object that lacks one, or that an Application tracks, is not inherited.
        pub marks: BTreeMap<String, String>,
    }
}
