//! Why Swell does not act on an Application. Each reason lasts until someone changes an object on the hub.

use swell_api::{
    Cause, Reason,
    names::{COMPILED, SERVICE_ACCOUNT, SKIP_RECONCILE},
};
use swell_policy::{ProjectError, settings::Stop, signatures::NO_LOCAL_MANIFESTS};

use crate::world::DestinationError;

/// Says why an Application's `spec` or `operation` cannot be used, whatever its project allows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("{0}")]
    Unreadable(String),
    /// No status could record a sync of these sources. Both sizes are in bytes.
    #[error(
        "the spec is too large: its sources take {} KiB, and with their copies in the status Kubernetes stores {} KiB \
         at most. Move inline values to a file in valueFiles",
        .sources >> 10,
        .limit >> 10
    )]
    TooLarge { sources: usize, limit: usize },
}

/// Says why an Application gets a suspended Intent.
#[derive(Clone, Debug, thiserror::Error)]
pub enum InvalidApplication {
    #[error(transparent)]
    Spec(#[from] SpecError),
    #[error(
        "waiting for the cluster {0}, which is paused: nothing is compared, synced or deleted while its Secret has the \
         annotation {SKIP_RECONCILE}"
    )]
    ClusterPaused(String),
    #[error("{0}")]
    Stopped(Stop),
    #[error("Application referencing project {0} which does not exist")]
    ProjectMissing(String),
    #[error("project {project}: {error}")]
    ProjectUnreadable { project: String, error: ProjectError },
    #[error(transparent)]
    Destination(#[from] DestinationError),
    #[error(
        "cluster {server} was found for profiles only: register it with a cluster Secret to use it in project {project}"
    )]
    ClusterForProfilesOnly { server: String, project: String },
    #[error("application '{name}' in namespace '{namespace}' is not permitted to use project '{project}'")]
    NamespaceNotPermitted { name: String, namespace: String, project: String },
    #[error("{SERVICE_ACCOUNT} needs a project with the label {COMPILED}")]
    ServiceAccountNotPermitted,
    #[error("project {project}: {reason}")]
    ServiceAccountUnreadable { project: String, reason: String },
    #[error(
        "project {project}: no matching service account found for destination server {server} and namespace \
         {namespace}: add one to destinationServiceAccounts"
    )]
    ServiceAccountMissing { project: String, server: String, namespace: String },
    #[error("{NO_LOCAL_MANIFESTS}")]
    LocalManifestsUnsigned,
    #[error(transparent)]
    Hydrator(swell_api::hydrator::InvalidHydrator),
    #[error("spec.source or spec.sources is required")]
    NoSource,
    #[error("a source needs repoURL and one of path, chart or ref; the repository's root is path: .")]
    IncompleteSource,
    #[error("the source with chart {0} needs a targetRevision")]
    ChartWithoutVersion(String),
    #[error("application repo {url} is not permitted in project '{project}'")]
    RepositoryNotPermitted { url: String, project: String },
    #[error(
        "application destination server '{server}' and namespace '{namespace}' do not match any of the allowed \
         destinations in project '{project}'"
    )]
    DestinationNotPermitted { server: String, namespace: String, project: String },
}

impl InvalidApplication {
    /// The cause of the condition that tells of it.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Spec(SpecError::TooLarge { .. }) => Reason::TooLarge.into(),
            Self::ClusterPaused(_) => Reason::ClusterPaused.into(),
            Self::ProjectMissing(_) => Reason::ProjectMissing.into(),
            Self::Destination(DestinationError::Unregistered(_)) => Reason::ClusterUnknown.into(),
            Self::NamespaceNotPermitted { .. } => Reason::NamespaceForbidden.into(),
            Self::RepositoryNotPermitted { url, .. } => Reason::RepositoryForbidden.naming(url),
            Self::DestinationNotPermitted { .. } => Reason::DestinationForbidden.into(),
            _ => Cause::default(),
        }
    }
}
