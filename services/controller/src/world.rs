//! Watches everything on the hub that is not an Application.

use std::collections::BTreeMap;

use swell_api::{hydrator, names::COMPILED};
use swell_cluster::{ClusterEntry, Clusters, Connections, Data, Hub, REVOKED, Resource, Selection, Watched, loaded};
use swell_control::{Cluster, ClusterKind, DestinationError, Destinations, SHARD_PARAMETERS, World};
use swell_policy::{
    DeclaredProject,
    events::{EventSettings, Source},
    projects_in_force,
    settings::{Settings, Work},
};

/// Shows the controller the cluster Secrets, without their credentials.
struct Registered(Clusters);

impl Destinations for Registered {
    fn resolve(&self, server: &str, name: &str) -> Result<Cluster, DestinationError> {
        self.0.resolve(server, name).map(cluster).map_err(|error| match error.is_unregistered() {
            true => DestinationError::Unregistered(error.to_string()),
            false => DestinationError::Unusable(error.to_string()),
        })
    }

    fn by_id(&self, id: &str) -> Option<Cluster> {
        self.0.by_id(id).map(cluster)
    }
}

fn cluster(entry: &ClusterEntry) -> Cluster {
    Cluster {
        id: entry.id.clone(),
        name: entry.name.clone(),
        server: entry.server.clone(),
        project: entry.project.clone(),
        namespaces: entry.namespaces.clone(),
        kind: match entry.spoke.as_deref() {
            None => ClusterKind::Direct,
            Some(REVOKED) => ClusterKind::RevokedSpoke,
            Some(_) => ClusterKind::Spoke,
        },
        is_discovered: entry.is_discovered,
        is_paused: entry.is_paused,
        mark: entry.mark.clone(),
    }
}

/// With no other namespace allowed, Swell needs no rights outside its own.
pub fn applications(world: &World) -> Selection {
    Selection::in_namespace(if world.other_namespaces.is_empty() { &world.namespace } else { "" })
}

/// Keeps the [`World`] current.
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
        let compiled = declared.iter().filter(|(_, project)| project.labels.contains_key(COMPILED));
        let labels = declared.iter().map(|(name, project)| (name.as_str(), &project.labels));
        let clusters = Clusters::clone(&*self.connections.clusters().await).under(&settings);
        let mut config = Data::clone(&settings.config);
        let for_shards =
            settings.parameters.iter().filter(|(key, _)| SHARD_PARAMETERS.iter().any(|start| key.starts_with(start)));
        config.extend(for_shards.map(|(key, value)| (key.clone(), value.clone())));
        config.insert(hydrator::ENABLED.into(), settings.parameter(hydrator::ENABLED).into());
        World {
            other_namespaces: settings.parameter("application.namespaces").into(),
            events: EventSettings::new(&settings, Source::Controller, labels),
            stop: settings.stop(Work::Applications).cloned(),
            compiled_projects: compiled.map(|(name, _)| name.clone()).collect(),
            ..World::new(&self.namespace, projects, Box::new(Registered(clusters)), config)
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
