//! Everything on the hub, Applications aside, that decides a request: settings, accounts, policy and projects.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use swell_api::{ProjectSpec, names::SECRET_TYPE};
use swell_cluster::{Clusters, Data, Hub, Resource, Secret, Selection, loaded};
use swell_policy::{DeclaredProject, ProjectError, projects_in_force, rbac::Rbac, settings::Work};
use tokio::sync::watch;

use crate::{
    error::Error,
    hub::without_managed_fields,
    login::{
        accounts::{self, Account},
        bootstrap, oidc,
    },
    settings::{Settings, Snapshot},
};

pub struct World {
    pub namespace: String,
    pub settings: Snapshot,
    pub accounts: BTreeMap<String, Account>,
    pub oidc: Result<Option<oidc::Config>, String>,
    pub rbac: Rbac,
    pub projects: Arc<BTreeMap<String, Project>>,
    /// Each project's spec with its global projects', and the fields that Swell does not know.
    rules: BTreeMap<String, Result<(ProjectSpec, Vec<String>), ProjectError>>,
    /// The Secrets of clusters, repositories and credential templates.
    pub registered: Arc<Vec<Secret>>,
    pub clusters: Clusters,
    /// The patterns of the other namespaces that may hold Applications.
    pub application_namespaces: Vec<String>,
}

#[derive(PartialEq)]
pub struct Project {
    pub object: Value,
    /// One that cannot be read allows nothing.
    pub spec: ProjectSpec,
}

impl World {
    pub fn setting(&self, key: &str) -> &str {
        self.settings.config.get(key).map_or("", |value| value.trim())
    }

    /// A key of `argocd-cmd-params-cm`.
    pub fn parameter(&self, key: &str) -> &str {
        self.settings.in_force.parameter(key)
    }

    /// Refuses work that a restriction concerns, if that cannot be honoured.
    pub fn check_not_stopped(&self, work: Work) -> Result<(), Error> {
        self.settings.in_force.stop(work).map_or(Ok(()), |stop| Err(Error::precondition(stop.to_string())))
    }

    /// What a project allows, with what it has from global projects. `None` if there is no such project.
    pub fn rules_of(&self, project: &str) -> Result<Option<&ProjectSpec>, Error> {
        match self.rules.get(project) {
            Some(Ok((spec, _))) => Ok(Some(spec)),
            Some(Err(error)) => Err(Error::precondition(format!("project {project}: {error}"))),
            None => Ok(None),
        }
    }

    pub fn setting_or<'a>(&'a self, key: &str, default: &'a str) -> &'a str {
        Some(self.setting(key)).filter(|value| !value.is_empty()).unwrap_or(default)
    }

    pub fn instance_label(&self) -> &str {
        self.setting_or("application.instanceLabelKey", "app.kubernetes.io/instance")
    }

    pub fn holds_applications(&self, namespace: &str) -> bool {
        namespace == self.namespace
            || swell_policy::namespace_listed(self.application_namespaces.iter().map(String::as_str), namespace)
    }

    /// An Application's or a set's name in the policy.
    pub fn rbac_name(&self, project: &str, namespace: &str, name: &str) -> String {
        let project = if project.is_empty() { "default" } else { project };
        if namespace == self.namespace { format!("{project}/{name}") } else { format!("{project}/{namespace}/{name}") }
    }
}

pub async fn follow(hub: &Hub, mut settings: Settings, worlds: watch::Sender<Option<Arc<World>>>) {
    wait_for_controller(hub).await;
    let mut policy = hub.config_map("argocd-rbac-cm");
    let mut registered = hub.secrets(SECRET_TYPE);
    let mut projects = hub.mirror(Resource::projects(), Selection::in_namespace(&hub.namespace), |objects| {
        let read = |object: &Value| Project {
            spec: swell_api::read("spec", &object["spec"]).map(|(spec, _)| spec).unwrap_or_default(),
            object: without_managed_fields(object.clone()),
        };
        objects.iter().map(|(name, object)| (name.clone(), read(object))).collect::<BTreeMap<_, _>>()
    });
    let mut reported = Vec::new();
    loop {
        let snapshot = settings.look().await;
        let bootstrapped = bootstrap::complete(hub, &snapshot).await;
        let policy_data = loaded(&mut policy).await;
        let (world, mut problems) =
            build(hub, snapshot, &policy_data, loaded(&mut projects).await, loaded(&mut registered).await);
        problems.extend(
            bootstrapped.as_ref().err().map(|error| format!("cannot complete argocd-secret: {}", error.message)),
        );
        for problem in problems.iter().filter(|problem| !reported.contains(*problem)) {
            tracing::warn!("{problem}");
        }
        reported = problems;
        // At the start, a Secret that was just written is awaited, so that ready means that admin can log in.
        if bootstrapped != Ok(true) || worlds.borrow().is_some() {
            worlds.send_replace(Some(Arc::new(world)));
        }
        tokio::select! {
            () = settings.changed() => {}
            _ = policy.changed() => {}
            _ = registered.changed() => {}
            _ = projects.changed() => {}
            () = tokio::time::sleep(Duration::from_secs(10)), if bootstrapped != Ok(false) => {}
        }
    }
}

/// It creates the namespace and the CRDs. A watch would complain meanwhile, and back off.
async fn wait_for_controller(hub: &Hub) {
    let path = format!("{}?limit=1", Resource::projects().collection_path(&hub.namespace));
    let has_project = |list: &Value| list["items"].as_array().is_some_and(|items| !items.is_empty());
    for tries in 1.. {
        match hub.client.read(&path, "application/json").await {
            // Someone may have deleted every project.
            Ok(list) if has_project(&list) || tries > 20 => return,
            Err(error) if !error.is_not_found() => return,
            _ => tokio::time::sleep(Duration::from_millis(20 * tries.min(100))).await,
        }
    }
}

fn build(
    hub: &Hub,
    settings: Snapshot,
    policy: &Data,
    projects: Arc<BTreeMap<String, Project>>,
    registered: Arc<Vec<Secret>>,
) -> (World, Vec<String>) {
    let (rbac, mut problems) =
        Rbac::compile(policy, projects.iter().map(|(name, project)| (name.as_str(), &project.spec)));
    let in_force = settings.in_force.clone();
    problems.extend(in_force.not_honoured(&[]).iter().map(|place| format!("{place} is not supported")));
    let oidc = match in_force.access_stops(&rbac).into_iter().find(|stop| stop.work == Work::SingleSignOn) {
        Some(stop) => Err(stop.to_string()),
        None => oidc::Config::read(&settings, &mut problems),
    };
    let declared = projects.iter().map(|(name, project)| (name.clone(), DeclaredProject::of(&project.object)));
    problems.extend(oidc.as_ref().err().cloned());
    let is_cluster = |secret: &&Secret| secret.labels.get(SECRET_TYPE).is_some_and(|kind| kind == "cluster");
    let namespaces = in_force.parameter("application.namespaces").split(',').map(str::trim);
    let world = World {
        namespace: hub.namespace.clone(),
        accounts: accounts::read(&settings.config, &settings.secret, &mut problems),
        clusters: Clusters::from_secrets(&registered.iter().filter(is_cluster).cloned().collect::<Vec<_>>())
            .under(&in_force),
        rules: projects_in_force(&declared.collect(), &in_force, &[]),
        application_namespaces: namespaces.filter(|pattern| !pattern.is_empty()).map(String::from).collect(),
        settings,
        oidc,
        rbac,
        projects,
        registered,
    };
    (world, problems)
}
