//! Everything on the hub that is not an Application, and the watches that keep it current.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use swell_api::{ApplicationSpec, ProjectSpec, names::COMPILED};
use swell_cluster::{ClusterEntry, Clusters, Connections, Data, Hub, Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_proto::ClusterSettings;

use crate::{application::Application, join::short_digest};

const SHARD_KEYS: [&str; 6] = [
    "resource.",
    "application.instanceLabelKey",
    "application.resourceTrackingMethod",
    "installationID",
    "swell.sync.",
    "swell.health.",
];

/// Each project, or why it cannot be read, with the fields that Swell does not know.
pub type Projects = BTreeMap<String, Result<(ProjectSpec, Vec<String>), String>>;

pub struct World {
    pub namespace: String,
    pub projects: Arc<Projects>,
    pub clusters: Arc<Clusters>,
    pub config: Arc<Data>,
    pub settings: ClusterSettings,
    /// `application.namespaces`: where else Applications may live.
    pub other_namespaces: String,
    /// The project and URL of each repository Secret that names a project.
    pub scoped_repositories: Arc<Vec<(String, String)>>,
    /// The projects of Flux's objects and of profiles.
    pub compiled_projects: Arc<BTreeSet<String>>,
}

impl World {
    pub fn new(namespace: &str, projects: Arc<Projects>, clusters: Arc<Clusters>, config: Arc<Data>) -> Self {
        let mut data = (*config).clone();
        data.retain(|key, _| SHARD_KEYS.iter().any(|prefix| key.starts_with(prefix)));
        let settings = ClusterSettings { id: short_digest(&data), data, ..ClusterSettings::default() };
        Self {
            namespace: namespace.into(),
            projects,
            clusters,
            config,
            settings,
            other_namespaces: String::new(),
            scoped_repositories: Arc::default(),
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

    pub fn repositories_of(&self, project: &str) -> impl Iterator<Item = String> {
        self.scoped_repositories.iter().filter(move |(owner, _)| owner == project).map(|(_, url)| url.clone())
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
    projects: Watched<Projects>,
    config: Watched<Data>,
    parameters: Watched<Data>,
    repositories: Watched<Vec<(String, String)>>,
    compiled_projects: Watched<BTreeSet<String>>,
    connections: Connections,
}

impl WorldWatch {
    pub fn start(hub: &Hub) -> Self {
        let here = Selection::in_namespace(&hub.namespace);
        let projects = hub.mirror(Resource::projects(), here.clone(), |projects| {
            projects.iter().map(|(name, project)| (name.clone(), swell_api::read("spec", &project["spec"]))).collect()
        });
        let compiled = Selection { labels: Some(COMPILED.into()), ..here.clone() };
        let compiled_projects =
            hub.mirror(Resource::projects(), compiled, |projects| projects.keys().cloned().collect());
        // A compiled Secret is a tenant's doing, and must not widen a project.
        let labels = format!("argocd.argoproj.io/secret-type=repository,!{COMPILED}");
        let selection = Selection { labels: Some(labels), ..here };
        let repositories = hub.mirror(Resource::secrets(), selection, |secrets| {
            let text = |encoded: &str| {
                String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(|text| text.trim().to_owned())
            };
            let scoped = secrets
                .values()
                .filter_map(|secret| text(secret.str_at("/data/project")).zip(text(secret.str_at("/data/url"))));
            scoped.filter(|(project, _)| !project.is_empty()).collect()
        });
        Self {
            namespace: hub.namespace.clone(),
            projects,
            config: hub.config_map("argocd-cm"),
            parameters: hub.config_map("argocd-cmd-params-cm"),
            repositories,
            compiled_projects,
            connections: Connections::new(hub.clone()),
        }
    }

    pub async fn current(&mut self) -> World {
        let (projects, config) = (loaded(&mut self.projects).await, loaded(&mut self.config).await);
        World {
            other_namespaces: loaded(&mut self.parameters)
                .await
                .get("application.namespaces")
                .map_or("", |list| list.trim())
                .into(),
            scoped_repositories: loaded(&mut self.repositories).await,
            compiled_projects: loaded(&mut self.compiled_projects).await,
            ..World::new(&self.namespace, projects, self.connections.clusters().await, config)
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.projects.changed() => {}
            Ok(()) = self.config.changed() => {}
            Ok(()) = self.parameters.changed() => {}
            Ok(()) = self.repositories.changed() => {}
            Ok(()) = self.compiled_projects.changed() => {}
            () = self.connections.changed() => {}
        }
    }
}
