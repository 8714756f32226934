//! Everything on the hub that is not an Application, and the watches that keep it current.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use swell_api::{
    ApplicationSpec, ProjectSpec,
    names::{COMPILED, SKIP_RECONCILE},
};
use swell_cluster::{ClusterEntry, Clusters, Connections, Data, Hub, Resource, Selection, Watched, loaded};
use swell_policy::{
    DeclaredProject, projects_in_force,
    settings::{Settings, Stop, Work},
};
use swell_proto::ClusterSettings;

use crate::{application::Application, join::short_digest};

/// The starts of the keys of `argocd-cmd-params-cm` that shards read.
const SHARD_PARAMETERS: [&str; 2] = ["controller.self.heal.", "controller.sync."];

const SHARD_KEYS: [&str; 6] = [
    "resource.",
    "application.instanceLabelKey",
    "application.resourceTrackingMethod",
    "installationID",
    "swell.sync.",
    "swell.health.",
];

/// Each project's rules in force, or why they are not known, with the fields that Swell does not know.
pub type Projects = BTreeMap<String, Result<(ProjectSpec, Vec<String>), String>>;

pub struct World {
    pub namespace: String,
    pub projects: Arc<Projects>,
    pub clusters: Arc<Clusters>,
    pub config: Arc<Data>,
    pub settings: ClusterSettings,
    /// `application.namespaces`: where else Applications may live.
    pub other_namespaces: String,
    /// A restriction on all Applications that cannot be honoured.
    pub stop: Option<Stop>,
    /// `controller.events`: the reasons of the Events to make, or `all` or `none`. Empty for all.
    pub event_reasons: String,
    /// The projects of Flux's objects and of profiles.
    pub compiled_projects: Arc<BTreeSet<String>>,
}

impl World {
    pub fn new(namespace: &str, projects: Arc<Projects>, clusters: Arc<Clusters>, config: Arc<Data>) -> Self {
        let mut data = (*config).clone();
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
            event_reasons: String::new(),
            compiled_projects: Arc::default(),
        }
    }

    pub fn is_set(&self, key: &str, value: &str) -> bool {
        self.config.get(key).is_some_and(|set| set.trim() == value)
    }

    pub fn orders_siblings(&self) -> bool {
        self.is_set("swell.applications.orderSiblings", "true")
    }

    pub fn settings_of(&self, cluster: &str) -> ClusterSettings {
        let spoke = self.clusters.by_id(cluster).is_some_and(|entry| entry.spoke.is_some());
        ClusterSettings { spoke, ..self.settings.clone() }
    }

    pub fn cluster_of(&self, spec: &ApplicationSpec) -> Result<&ClusterEntry, String> {
        self.clusters.resolve(&spec.destination.server, &spec.destination.name)
    }

    /// Whether its cluster is surely not registered.
    pub fn is_unregistered(&self, spec: &ApplicationSpec) -> bool {
        self.clusters.is_unregistered(&spec.destination.server, &spec.destination.name)
    }

    /// Says so if the Application's cluster is paused.
    pub fn pause_of(&self, app: &Application) -> Option<String> {
        let cluster = self.cluster_of(app.spec.as_ref().ok()?).ok().filter(|cluster| cluster.is_paused)?;
        let name = if cluster.name.is_empty() { &cluster.id } else { &cluster.name };
        Some(format!(
            "waiting for the cluster {name}, which is paused: nothing is compared, synced or deleted while its Secret has the annotation {SKIP_RECONCILE}"
        ))
    }

    /// An Application anywhere else is another installation's, and is left alone.
    pub fn manages(&self, namespace: &str) -> bool {
        namespace == self.namespace || swell_policy::namespace_listed(self.other_namespaces.split(','), namespace)
    }

    /// With no other namespace allowed, Swell needs no rights outside its own.
    pub fn applications(&self) -> Selection {
        Selection::in_namespace(if self.other_namespaces.is_empty() { &self.namespace } else { "" })
    }

    /// The name in tracking ids.
    pub fn instance_name(&self, app: &Application) -> String {
        if app.namespace == self.namespace { app.name.clone() } else { format!("{}_{}", app.namespace, app.name) }
    }
}

pub struct WorldWatch {
    namespace: String,
    projects: Watched<BTreeMap<String, DeclaredProject>>,
    settings: Watched<Settings>,
    repositories: Watched<Vec<(String, String)>>,
    connections: Connections,
}

impl WorldWatch {
    pub fn start(hub: &Hub) -> Self {
        let projects = hub.mirror(Resource::projects(), Selection::in_namespace(&hub.namespace), |projects| {
            projects.iter().map(|(name, project)| (name.clone(), DeclaredProject::of(project))).collect()
        });
        Self {
            namespace: hub.namespace.clone(),
            projects,
            settings: hub.settings(),
            repositories: hub.project_repositories(),
            connections: Connections::new(hub.clone()),
        }
    }

    pub async fn current(&mut self) -> World {
        let (declared, settings) = (loaded(&mut self.projects).await, loaded(&mut self.settings).await);
        let projects = projects_in_force(&declared, &settings, &loaded(&mut self.repositories).await);
        let projects = projects.into_iter().map(|(name, project)| (name, project.map_err(|error| error.to_string())));
        let compiled = declared.iter().filter(|(_, project)| project.labels.contains_key(COMPILED));
        let clusters = Clusters::clone(&*self.connections.clusters().await).under(&settings);
        let mut config = Data::clone(&settings.config);
        let for_shards =
            settings.parameters.iter().filter(|(key, _)| SHARD_PARAMETERS.iter().any(|start| key.starts_with(start)));
        config.extend(for_shards.map(|(key, value)| (key.clone(), value.clone())));
        World {
            other_namespaces: settings.parameter("application.namespaces").into(),
            event_reasons: settings.parameter("controller.events").into(),
            stop: settings.stop(Work::Applications).cloned(),
            compiled_projects: Arc::new(compiled.map(|(name, _)| name.clone()).collect()),
            ..World::new(&self.namespace, Arc::new(projects.collect()), Arc::new(clusters), Arc::new(config))
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.projects.changed() => {}
            Ok(()) = self.settings.changed() => {}
            Ok(()) = self.repositories.changed() => {}
            () = self.connections.changed() => {}
        }
    }
}
