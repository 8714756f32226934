use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swell_api::{
    inputs::{self, Inputs},
    source::ApplicationSource,
};

use crate::{Blob, Error, Result, Snapshot, path};

/// What a source's fields name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Git,
    Artifact,
    Chart,
    Bucket,
    Inputs,
}

impl Origin {
    pub fn of(source: &ApplicationSource) -> Self {
        let url = source.repo_url.trim();
        // Argo CD takes an `oci://` URL as the whole address. One that does not end in the chart's name
        // can only be meant as the folder of charts.
        let is_whole = source.chart.is_empty() || source.chart == path::file_name(url.trim_end_matches('/'));
        match url {
            inputs::URL => Self::Inputs,
            _ if url.starts_with("s3+") => Self::Bucket,
            _ if url.starts_with("oci://") && is_whole => Self::Artifact,
            _ if source.chart.is_empty() => Self::Git,
            _ => Self::Chart,
        }
    }
}

/// Everything that a plan needs from outside. Any answer may be [`crate::Cause::Waiting`].
pub trait Origins {
    /// A Git repository at a branch, tag, commit or semver range.
    fn git(&self, url: &str, revision: &str, tag_prefix: &str) -> Result<Checkout>;

    /// An `oci://` artifact at a tag, digest or semver range.
    fn artifact(&self, url: &str, revision: &str) -> Result<Checkout>;

    /// A chart, with `Chart.yaml` at the root. The repository is a URL, a registry path without a
    /// scheme, or `@name`.
    fn chart(&self, repository: &str, name: &str, version: &str, pass_credentials: bool) -> Result<Checkout>;

    /// Refuses, in one error, those of a chart's dependencies' repositories that the project may not read.
    fn check_chart_repositories(&self, _repositories: &[&str]) -> Result<()> {
        Ok(())
    }

    fn download(&self, url: &str) -> Result<Blob>;

    fn facts(&self) -> Result<Facts>;

    /// An `s3+https://` bucket as it is, or at a digest.
    fn bucket(&self, _url: &str, _revision: &str) -> Result<Checkout> {
        Err(Error::input("a bucket can be read only on a hub"))
    }

    /// The Application's own inputs that have this digest.
    fn inputs(&self, _revision: &str) -> Result<Arc<Inputs>> {
        Err(Error::input(format!("{} can be read only on a hub", inputs::URL)))
    }
}

/// A checkout holds a source's files at the revision that it resolved to.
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
