//! What every set depends on: settings, clusters and projects.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::{
    Destination, ProjectSpec,
    names::{COMPILED, SECRET_TYPE},
};
use swell_cluster::{
    ALIAS_LABEL, Clusters, Data, DestinationError, Hub, Resource, Secret, Selection, StaleWatch, StaleWatches, Watched,
    loaded,
};
use swell_policy::{
    DeclaredProject, ProjectError, namespace_listed, projects_in_force,
    settings::{self, Work},
};
use swell_sets::{Cluster, Set, Settings, Unknown};
use tokio::sync::watch;

/// The world holds what sets read from the hub: the settings, the clusters and the projects.
#[derive(PartialEq)]
pub struct World {
    pub settings: Settings,
    pub clusters: Arc<Vec<Cluster>>,
    /// The patterns of the other namespaces that may hold sets.
    pub set_namespaces: String,
    application_namespaces: String,
    destinations: Clusters,
    /// For each project, what its sets may read.
    projects: BTreeMap<String, Result<Sources, ProjectError>>,
}

#[derive(PartialEq)]
struct Sources {
    repositories: Vec<String>,
    /// The signatures that it requires, in JSON.
    integrity: String,
    /// The patterns of the tenants' namespaces that may use the project.
    namespaces: Vec<String>,
}

impl Sources {
    fn admits(&self, namespace: &str) -> bool {
        namespace_listed(self.namespaces.iter().map(String::as_str), namespace)
    }
}

/// This error says why a generated Application's project or destination cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InvalidTarget {
    #[error("project {0} does not exist")]
    UnknownProject(String),
    #[error("namespace {0} is not in application.namespaces, so an Application there would never sync")]
    UnwatchedNamespace(String),
    #[error("namespace {namespace} is not in the sourceNamespaces of project {project}")]
    ForeignProject { namespace: String, project: String },
    #[error(transparent)]
    Destination(DestinationError),
}

impl World {
    fn new(
        hub_namespace: &str,
        in_force: &settings::Settings,
        clusters: Arc<Vec<Cluster>>,
        declared: &BTreeMap<String, DeclaredProject>,
        repositories: &[(String, String)],
        stale: &StaleWatches,
    ) -> Self {
        let address = |cluster: &Cluster| Secret {
            name: cluster.name.clone(),
            labels: Data::new(),
            data: [("name".into(), cluster.name.clone()), ("server".into(), cluster.server.clone())].into(),
        };
        let destinations = Clusters::from_secrets(&clusters.iter().map(address).collect::<Vec<_>>()).under(in_force);
        let sources = |(spec, _): (ProjectSpec, _)| Sources {
            integrity: swell_policy::signatures::policies_json(&spec),
            repositories: spec.source_repos,
            namespaces: spec.source_namespaces,
        };
        // The projects of profiles and of Flux's objects are not for sets: their Applications choose whom they write as.
        let projects = (projects_in_force(declared, in_force, repositories).into_iter())
            .filter(|(name, _)| !declared[name].labels.contains_key(COMPILED))
            .map(|(name, project)| (name, project.map(sources)))
            .collect();
        let [stop, providers_stop] =
            [Work::Sets, Work::GitHosts].map(|work| in_force.stop(work).map(ToString::to_string));
        // Every set depends on the settings, the projects and the Applications, but only some on the list of clusters.
        let [stale_secrets, stale_others] = [true, false].map(|is_wanted| {
            stale.iter().find(|watch| is_of_secrets(watch) == is_wanted).map(|watch| format!("the generator {watch}"))
        });
        let mut settings =
            Settings::new(&in_force.config, &in_force.parameters).stopped(stop.or(stale_others), providers_stop);
        settings.stale_clusters = stale_secrets;
        // Where the policy is a flag, Argo CD lets a set's own count, so what that forbids must stay forbidden.
        settings.sets_narrow_policy = in_force.flags.sets("applicationsetcontroller.policy");
        settings.hub_namespace = Some(hub_namespace.to_owned());
        let [set_namespaces, application_namespaces] =
            ["applicationsetcontroller.namespaces", "application.namespaces"]
                .map(|key| in_force.parameter(key).to_owned());
        Self { settings, clusters, set_namespaces, application_namespaces, destinations, projects }
    }

    /// Whether the sets of this namespace are run.
    pub fn serves(&self, namespace: &str) -> bool {
        !self.settings.is_tenants(namespace) || namespace_listed(self.set_namespaces.split(','), namespace)
    }

    /// The namespace in which to look for sets and their Applications; empty for the whole cluster.
    pub fn scope(&self) -> &str {
        if self.set_namespaces.is_empty() { self.settings.hub_namespace.as_deref().unwrap_or_default() } else { "" }
    }

    pub async fn read_set(self: &Arc<Self>, object: &Value) -> Arc<Set> {
        let (world, own) = (self.clone(), object.clone());
        swell_pool::run(Set::project_of(object), move || Arc::new(Set::read(&own, &world.settings))).await
    }

    /// `namespace` is the set's, and so the Application's.
    pub fn check(&self, namespace: &str, project: &str, destination: &Destination) -> Result<(), InvalidTarget> {
        if !self.projects.contains_key(project) {
            return Err(InvalidTarget::UnknownProject(project.to_owned()));
        }
        if self.settings.is_tenants(namespace) && !namespace_listed(self.application_namespaces.split(','), namespace) {
            return Err(InvalidTarget::UnwatchedNamespace(namespace.to_owned()));
        }
        self.check_admitted(namespace, project)?;
        self.destinations.resolve(&destination.server, &destination.name).map(drop).map_err(InvalidTarget::Destination)
    }

    fn check_admitted(&self, namespace: &str, project: &str) -> Result<(), InvalidTarget> {
        match self.projects.get(project) {
            Some(Ok(sources)) if self.settings.is_tenants(namespace) && !sources.admits(namespace) => {
                Err(InvalidTarget::ForeignProject { namespace: namespace.to_owned(), project: project.to_owned() })
            }
            _ => Ok(()),
        }
    }

    /// A set whose project is a template reads anything if it is an administrator's, and otherwise what the projects of
    /// its namespace may read.
    fn repositories_of_any_project(&self, namespace: &str) -> Vec<String> {
        if !self.settings.is_tenants(namespace) {
            return vec!["*".into()];
        }
        let admitting = self.projects.values().flatten().filter(|sources| sources.admits(namespace));
        admitting.flat_map(|sources| sources.repositories.clone()).collect()
    }

    /// The patterns of the repositories that a set of this namespace and project may read.
    pub fn repositories(&self, namespace: &str, project: &str) -> Result<Vec<String>, Unknown> {
        if project.is_empty() {
            return Ok(self.repositories_of_any_project(namespace));
        }
        self.check_admitted(namespace, project).map_err(|error| Unknown::Failed(error.to_string()))?;
        let problem = match self.projects.get(project) {
            Some(Ok(sources)) => return Ok(sources.repositories.clone()),
            Some(Err(error)) => format!("project {project}: {error}"),
            None => format!("project {project} does not exist"),
        };
        Err(Unknown::Failed(problem))
    }

    /// The signatures that a project requires, in JSON. A project that is not known has no `repositories` either.
    pub fn source_integrity(&self, project: &str) -> String {
        let sources = self.projects.get(project).and_then(|sources| sources.as_ref().ok());
        sources.map(|sources| sources.integrity.clone()).unwrap_or_default()
    }

    /// A destination that is ambiguous, disabled or wrongly written is invalid, but its cluster may still be there.
    pub fn is_registered(&self, destination: &Destination) -> bool {
        self.settings.stale_clusters.is_some()
            || !self
                .destinations
                .resolve(&destination.server, &destination.name)
                .is_err_and(|error| error.is_unregistered())
    }
}

fn is_of_secrets(watch: &StaleWatch) -> bool {
    watch.resource == Resource::secrets().plural
}

/// Empty if the Secrets cannot be listed from the start, so that the sets can say so.
async fn loaded_unless_stale<T: Default>(secrets: &mut Watched<T>, stale: &watch::Receiver<StaleWatches>) -> Arc<T> {
    let mut stale = stale.clone();
    tokio::select! {
        biased;
        current = loaded(secrets) => current,
        true = async { stale.wait_for(|all| all.iter().any(is_of_secrets)).await.is_ok() } => Arc::default(),
    }
}

pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&STANDARD.decode(secret["data"][key].as_str()?).ok()?).trim().to_owned())
}

/// Returns once everything has been read. Of a cluster's Secret, it keeps no credential.
pub async fn follow(hub: &Hub) -> watch::Receiver<Arc<World>> {
    let (settings, repositories) = (hub.settings(), hub.project_repositories());
    let here = Selection::in_namespace(&hub.namespace);
    // Clusters that were found for profiles are not for sets, and neither is a tenant's own name for the hub.
    let labels = format!("{SECRET_TYPE}=cluster,!{COMPILED},!{ALIAS_LABEL}");
    let labelled = Selection { labels: Some(labels), ..here.clone() };
    let clusters = hub.mirror(Resource::secrets(), labelled, |secrets| {
        secrets
            .values()
            .map(|secret| Cluster::of_secret(secret, |key| secret_text(secret, key).unwrap_or_default()))
            .collect()
    });
    let projects = hub.mirror(Resource::projects(), here, |projects| {
        projects.iter().map(|(name, project)| (name.clone(), DeclaredProject::of(project))).collect::<BTreeMap<_, _>>()
    });

    let mut inputs = Inputs {
        namespace: hub.namespace.clone(),
        settings,
        clusters,
        projects,
        repositories,
        stale: hub.stale.subscribe(),
    };
    let (sender, receiver) = watch::channel(Arc::new(inputs.world().await));
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(()) = inputs.settings.changed() => {}
                Ok(()) = inputs.repositories.changed() => {}
                Ok(()) = inputs.clusters.changed() => {}
                Ok(()) = inputs.projects.changed() => {}
                Ok(()) = inputs.stale.changed() => {}
                () = sender.closed() => return,
            }
            let world = inputs.world().await;
            if **sender.borrow() != world {
                sender.send_replace(Arc::new(world));
            }
        }
    });
    receiver
}

struct Inputs {
    namespace: String,
    settings: Watched<settings::Settings>,
    clusters: Watched<Vec<Cluster>>,
    projects: Watched<BTreeMap<String, DeclaredProject>>,
    repositories: Watched<Vec<(String, String)>>,
    stale: watch::Receiver<StaleWatches>,
}

impl Inputs {
    async fn world(&mut self) -> World {
        let (settings, projects) = (loaded(&mut self.settings).await, loaded(&mut self.projects).await);
        loop {
            let stale = self.stale.borrow_and_update().clone();
            let clusters = loaded_unless_stale(&mut self.clusters, &self.stale).await;
            let repositories = loaded_unless_stale(&mut self.repositories, &self.stale).await;
            // A list that is empty for want of an answer must go with the word that it is stale.
            if *self.stale.borrow() == stale {
                return World::new(&self.namespace, &settings, clusters, &projects, &repositories, &stale);
            }
        }
    }
}
