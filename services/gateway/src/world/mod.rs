//! Everything on the hub, Applications aside, that decides a request: settings, accounts, policy and projects.

pub mod accounts;
pub mod clusters;
pub mod links;
pub mod oidc;
pub mod paths;
pub mod role_tokens;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use swell_api::ProjectSpec;
use swell_cluster::{Clusters, Data, Hub, Secret};
use swell_policy::{DeclaredProject, ProjectError, projects_in_force, rbac::Rbac, settings::Work};

use self::{accounts::Account, clusters::Registration, links::Links, paths::Paths};
use crate::{
    error::Error,
    settings::{SettingError, Snapshot},
};

/// A world holds all of that at one moment. A request keeps the one that it began with.
pub struct World {
    pub namespace: String,
    pub settings: Snapshot,
    pub accounts: BTreeMap<String, Account>,
    pub oidc: Result<Option<oidc::Config>, SettingError>,
    /// The data of `argocd-rbac-cm`.
    pub policy: Arc<Data>,
    pub rbac: Rbac,
    pub projects: Arc<BTreeMap<String, Project>>,
    /// Each project's spec with its global projects', and the fields that Swell does not know.
    rules: BTreeMap<String, Result<(ProjectSpec, Vec<String>), ProjectError>>,
    /// The Secrets of clusters, repositories and credential templates.
    pub registered: Arc<Vec<Secret>>,
    /// The Secrets of clusters, with their annotations, in order of name.
    pub registrations: Arc<Vec<Registration>>,
    pub clusters: Clusters,
    pub links: Links,
    pub paths: Paths,
    /// The patterns of the other namespaces that may hold Applications.
    pub application_namespaces: Vec<String>,
}

/// This holds an AppProject as it is stored.
#[derive(PartialEq)]
pub struct Project {
    pub object: Value,
    /// A spec that cannot be read is empty here, and allows nothing.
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

    /// Whether a caller without a valid token gets the default role.
    pub fn allows_anonymous(&self) -> bool {
        self.setting("users.anonymous.enabled") == "true"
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

/// Returns the world, and what is wrong with the settings.
pub fn build(
    hub: &Hub,
    settings: Snapshot,
    policy: Arc<Data>,
    projects: Arc<BTreeMap<String, Project>>,
    registered: Arc<Vec<Secret>>,
    registrations: Arc<Vec<Registration>>,
) -> (World, Vec<String>) {
    let (rbac, mut problems) =
        Rbac::compile(&policy, projects.iter().map(|(name, project)| (name.as_str(), &project.spec)));
    let in_force = settings.in_force.clone();
    problems.extend(in_force.not_honoured(&[]).iter().map(|place| format!("{place} is not supported")));
    let oidc = match in_force.access_stops(&rbac).into_iter().find(|stop| stop.work == Work::SingleSignOn) {
        Some(stop) => Err(SettingError::Restricted(stop.to_string())),
        None => oidc::Config::read(&settings, &mut problems),
    };
    let declared = projects.iter().map(|(name, project)| (name.clone(), DeclaredProject::of(&project.object)));
    problems.extend(oidc.as_ref().err().map(SettingError::to_string));
    let namespaces = in_force.parameter("application.namespaces").split(',').map(str::trim);
    let world = World {
        namespace: hub.namespace.clone(),
        accounts: accounts::read(&settings.config, &settings.secret, &mut problems),
        clusters: Clusters::from_secrets(&registrations.iter().map(Registration::to_secret).collect::<Vec<_>>())
            .under(&in_force),
        links: Links::read(&settings.config, &mut problems),
        paths: Paths::read(&in_force, &mut problems),
        rules: projects_in_force(&declared.collect(), &in_force, &[]),
        application_namespaces: namespaces.filter(|pattern| !pattern.is_empty()).map(String::from).collect(),
        settings,
        oidc,
        policy,
        rbac,
        projects,
        registered,
        registrations,
    };
    (world, problems)
}
