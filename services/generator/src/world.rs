//! What every set depends on: settings, clusters and projects.

use std::{collections::BTreeSet, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::{
    Destination,
    names::{COMPILED, SECRET_TYPE},
};
use swell_cluster::{Clusters, Data, Hub, Resource, Secret, Selection, loaded};
use swell_sets::{Cluster, Settings};
use tokio::sync::watch;

#[derive(PartialEq)]
pub struct World {
    pub settings: Settings,
    pub clusters: Arc<Vec<Cluster>>,
    destinations: Clusters,
    projects: Arc<BTreeSet<String>>,
}

impl World {
    fn new(config: &Data, parameters: &Data, clusters: Arc<Vec<Cluster>>, projects: Arc<BTreeSet<String>>) -> Self {
        let address = |cluster: &Cluster| Secret {
            name: cluster.name.clone(),
            labels: Data::new(),
            data: [("name".into(), cluster.name.clone()), ("server".into(), cluster.server.clone())].into(),
        };
        let destinations = Clusters::from_secrets(&clusters.iter().map(address).collect::<Vec<_>>());
        Self { settings: Settings::new(config, parameters), clusters, destinations, projects }
    }

    pub fn check(&self, project: &str, destination: &Destination) -> Result<(), String> {
        if !self.projects.contains(project) {
            return Err(format!("project {project} does not exist"));
        }
        self.destinations.resolve(&destination.server, &destination.name).map(drop)
    }

    /// Two clusters of one name make a destination invalid, but its cluster is still there.
    pub fn is_registered(&self, destination: &Destination) -> bool {
        self.destinations.resolve(&destination.server, "").is_ok()
            || self.destinations.resolve("", &destination.name).is_ok()
            || self.clusters.iter().any(|cluster| !cluster.name.is_empty() && cluster.name == destination.name)
    }
}

pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&STANDARD.decode(secret["data"][key].as_str()?).ok()?).trim().to_owned())
}

/// Returns once everything has been read. Of a cluster's Secret, it keeps no credential.
pub async fn follow(hub: &Hub) -> watch::Receiver<Arc<World>> {
    let (mut config, mut parameters) = (hub.config_map("argocd-cm"), hub.config_map("argocd-cmd-params-cm"));
    let here = Selection::in_namespace(&hub.namespace);
    // Clusters that were found for profiles are not for sets.
    let labels = format!("{SECRET_TYPE}=cluster,!{COMPILED}");
    let labelled = Selection { labels: Some(labels), ..here.clone() };
    let mut clusters = hub.mirror(Resource::secrets(), labelled, |secrets| {
        secrets
            .values()
            .map(|secret| Cluster::of_secret(secret, |key| secret_text(secret, key).unwrap_or_default()))
            .collect()
    });
    // Nor are their projects, whose Applications may choose whom they write as.
    let ordinary = Selection { labels: Some(format!("!{COMPILED}")), ..here };
    let mut projects = hub.mirror(Resource::projects(), ordinary, |projects| projects.keys().cloned().collect());

    let first = World::new(
        &*loaded(&mut config).await,
        &*loaded(&mut parameters).await,
        loaded(&mut clusters).await,
        loaded(&mut projects).await,
    );
    let (sender, receiver) = watch::channel(Arc::new(first));
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(()) = config.changed() => {}
                Ok(()) = parameters.changed() => {}
                Ok(()) = clusters.changed() => {}
                Ok(()) = projects.changed() => {}
                () = sender.closed() => return,
            }
            let world = World::new(
                &*loaded(&mut config).await,
                &*loaded(&mut parameters).await,
                loaded(&mut clusters).await,
                loaded(&mut projects).await,
            );
            if **sender.borrow() != world {
                sender.send_replace(Arc::new(world));
            }
        }
    });
    receiver
}
