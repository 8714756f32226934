//! Everything on the hub that is not an Application.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use swell_api::{ApplicationSpec, ProjectSpec, switching::Mark};
use swell_manifest::Digest;
use swell_policy::{ProjectError, events::EventSettings, settings::Stop};
use swell_proto::ClusterSettings;

/// The id of the hub's own cluster.
pub const HUB: &str = "in-cluster";

/// The starts of the keys of `argocd-cmd-params-cm` that shards read.
pub const SHARD_PARAMETERS: [&str; 2] = ["controller.self.heal.", "controller.sync."];

const SHARD_KEYS: [&str; 6] = [
    "resource.",
    "application.instanceLabelKey",
    "application.resourceTrackingMethod",
    "installationID",
    "swell.sync.",
    "swell.health.",
];

/// Each project's rules in force, or why they are not known, with the fields that Swell does not know.
pub type Projects = BTreeMap<String, Result<(ProjectSpec, Vec<String>), ProjectError>>;

/// Describes a cluster that Applications can be sent to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// Its token in NATS subjects.
    pub id: String,
    pub name: String,
    pub server: String,
    /// The only project that may use it; empty for all.
    pub project: String,
    /// The only namespaces that may be read and written; empty for all.
    pub namespaces: Vec<String>,
    pub kind: ClusterKind,
    /// The generator registered it, for profiles.
    pub is_discovered: bool,
    pub is_paused: bool,
    /// Whether it was moved from Argo CD to Swell.
    pub mark: Mark,
}

/// Says who serves a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClusterKind {
    /// One of the hub's shards does.
    #[default]
    Direct,
    Spoke,
    RevokedSpoke,
}

/// Says why a destination names no cluster that can be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DestinationError {
    /// It is surely no cluster that Swell could reach, so nothing can be deleted there.
    #[error("{0}")]
    Unregistered(String),
    /// It is ambiguous, disabled or wrongly written, and may still hold the Application's objects.
    #[error("{0}")]
    Unusable(String),
}

/// Looks clusters up in a snapshot of the cluster Secrets.
pub trait Destinations: Send + Sync {
    fn resolve(&self, server: &str, name: &str) -> Result<Cluster, DestinationError>;
    fn by_id(&self, id: &str) -> Option<Cluster>;
}

/// Stands for a hub with no cluster Secrets, on which Applications name `in-cluster`.
pub struct HubOnly;

impl Destinations for HubOnly {
    fn resolve(&self, _server: &str, name: &str) -> Result<Cluster, DestinationError> {
        self.by_id(name).ok_or_else(|| DestinationError::Unregistered(format!("there is no cluster {name:?}")))
    }

    fn by_id(&self, id: &str) -> Option<Cluster> {
        let server = "https://kubernetes.default.svc".into();
        (id == HUB).then(|| Cluster { id: HUB.into(), name: HUB.into(), server, ..Cluster::default() })
    }
}

/// Holds the projects, clusters and settings at one moment.
pub struct World {
    pub namespace: String,
    pub projects: Projects,
    pub clusters: Box<dyn Destinations>,
    pub config: BTreeMap<String, String>,
    pub settings: ClusterSettings,
    /// `application.namespaces`: where else Applications may live.
    pub other_namespaces: String,
    /// A restriction on all Applications that cannot be honoured.
    pub stop: Option<Stop>,
    pub events: EventSettings,
    /// The projects of Flux's objects and of profiles.
    pub compiled_projects: BTreeSet<String>,
}

impl World {
    pub fn new(
        namespace: &str,
        projects: Projects,
        clusters: Box<dyn Destinations>,
        config: BTreeMap<String, String>,
    ) -> Self {
        let mut data = config.clone();
        data.retain(|key, _| SHARD_KEYS.iter().chain(&SHARD_PARAMETERS).any(|prefix| key.starts_with(prefix)));
        let settings = ClusterSettings { id: short_digest(&data), data, ..ClusterSettings::default() };
        Self {
            namespace: namespace.into(),
            projects,
            clusters,
            config,
            settings,
            other_namespaces: String::new(),
            stop: None,
            events: EventSettings::default(),
            compiled_projects: BTreeSet::new(),
        }
    }

    pub fn is_set(&self, key: &str, value: &str) -> bool {
        self.config.get(key).is_some_and(|set| set.trim() == value)
    }

    pub fn orders_siblings(&self) -> bool {
        self.is_set("swell.applications.orderSiblings", "true")
    }

    pub fn settings_of(&self, cluster: &str) -> ClusterSettings {
        let spoke = self.clusters.by_id(cluster).is_some_and(|entry| entry.kind != ClusterKind::Direct);
        ClusterSettings { spoke, ..self.settings.clone() }
    }

    pub fn cluster_of(&self, spec: &ApplicationSpec) -> Result<Cluster, DestinationError> {
        self.clusters.resolve(&spec.destination.server, &spec.destination.name)
    }

    /// An Application anywhere else is another installation's, and is left alone.
    pub fn manages(&self, namespace: &str) -> bool {
        namespace == self.namespace || swell_policy::namespace_listed(self.other_namespaces.split(','), namespace)
    }

    /// The name of an Application in tracking ids.
    pub fn instance_name(&self, namespace: &str, name: &str) -> String {
        if namespace == self.namespace { name.to_owned() } else { format!("{namespace}_{name}") }
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

pub fn short_digest(value: &impl Serialize) -> String {
    format!("{:016x}", Digest::of_bytes(to_json(value).as_bytes()).short())
}
