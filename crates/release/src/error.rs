//! Why a release cannot be recorded.

use swell_manifest::ObjectKey;

/// Says why manifests cannot be a Helm release. Only a change to the source helps.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRelease {
    #[error("{0:?} cannot name a Helm release: use up to 53 lower-case letters, digits, - and .")]
    Name(String),
    #[error("release {0} has no namespace: set the destination's")]
    NoNamespace(String),
    #[error("release {0} is too large for Helm's record, a Secret of 1 MiB: split the chart, or move CRDs to crds/")]
    TooLarge(String),
    #[error("{key} is invalid: names that start with {prefix} are for Helm releases; rename it")]
    ReservedName { key: ObjectKey, prefix: &'static str },
}

/// Says that Helm is working on the release. A retry helps once Helm has finished.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "another Helm operation is in progress: revision {version} of release {release} is {status}; if it was abandoned, \
     delete Secret {namespace}/{secret}"
)]
pub struct ReleaseBusy {
    pub(crate) release: String,
    pub(crate) version: i64,
    pub(crate) status: String,
    pub(crate) namespace: String,
    pub(crate) secret: String,
}
