use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Blob, Result, Snapshot};

/// Everything that a plan needs from outside. Any answer may be [`crate::Cause::Waiting`].
pub trait Origins {
    /// A Git repository at a branch, tag, commit or semver range.
    fn git(&self, url: &str, revision: &str, tag_prefix: &str) -> Result<Checkout>;

    /// An `oci://` artifact at a tag, digest or semver range.
    fn artifact(&self, url: &str, revision: &str) -> Result<Checkout>;

    /// A chart, with `Chart.yaml` at the root. The repository is a URL, a registry path without a
    /// scheme, or `@name`.
    fn chart(&self, repository: &str, name: &str, version: &str, pass_credentials: bool) -> Result<Checkout>;

    fn download(&self, url: &str) -> Result<Blob>;

    fn facts(&self) -> Result<Facts>;
}

#[derive(Clone)]
pub struct Checkout {
    /// A commit, a chart version or a digest.
    pub revision: String,
    pub files: Arc<dyn Snapshot>,
}

/// What a chart can see of its cluster. What is empty is left to Helm's defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub kube_version: String,
    pub api_versions: Arc<Vec<String>>,
}
