//! The rules that are in force for each project: its own, its global projects', and its own repositories.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use swell_api::{ProjectSpec, ReadError};

use crate::{
    global_projects::{GlobalProjects, GlobalProjectsError},
    settings::Settings,
};

/// An AppProject as it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredProject {
    pub labels: BTreeMap<String, String>,
    /// The spec, and the paths of the fields that Swell does not know.
    spec: Result<(ProjectSpec, Vec<String>), ProjectError>,
}

/// Why a project's rules are not known. Nothing may then be done in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProjectError {
    #[error("{0}")]
    Unreadable(ReadError),
    #[error("globalProjects in argocd-cm cannot be read: {0}")]
    Setting(#[from] GlobalProjectsError),
    #[error("its global project {0} does not exist: create it, or take it out of globalProjects in argocd-cm")]
    GlobalMissing(String),
    #[error("its global project {0} cannot be read: {1}")]
    GlobalUnreadable(String, Box<ProjectError>),
}

impl DeclaredProject {
    pub fn of(object: &Value) -> Self {
        Self {
            labels: Deserialize::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
            spec: swell_api::read("spec", &object["spec"]).map_err(ProjectError::Unreadable),
        }
    }
}

/// Each project's rules, with the fields that Swell does not know. `repositories` holds the project and the URL of
/// each repository Secret that names a project.
pub fn projects_in_force(
    declared: &BTreeMap<String, DeclaredProject>,
    settings: &Settings,
    repositories: &[(String, String)],
) -> BTreeMap<String, Result<(ProjectSpec, Vec<String>), ProjectError>> {
    let globals = GlobalProjects::parse(settings.config.get("globalProjects").map_or("", String::as_str));
    let in_force = |name: &str, project: &DeclaredProject| -> Result<_, ProjectError> {
        let (mut spec, unknown) = project.spec.clone()?;
        spec.source_repos.extend(repositories.iter().filter(|(owner, _)| owner == name).map(|(_, url)| url.clone()));
        let globals = globals.as_ref().map_err(GlobalProjectsError::clone)?.0.iter();
        for (global, _) in globals.filter(|(global, selector)| global != name && selector.matches(&project.labels)) {
            let found = declared.get(global).ok_or_else(|| ProjectError::GlobalMissing(global.clone()))?;
            let unreadable = |error| ProjectError::GlobalUnreadable(global.clone(), Box::new(error));
            inherit(&mut spec, found.spec.clone().map_err(unreadable)?.0);
        }
        Ok((spec, unknown))
    };
    declared.iter().map(|(name, project)| (name.clone(), in_force(name, project))).collect()
}

/// The names of the global projects whose rules the project with this name and these labels gets.
pub fn global_projects_of(
    name: &str,
    labels: &BTreeMap<String, String>,
    settings: &Settings,
) -> Result<Vec<String>, ProjectError> {
    let globals = GlobalProjects::parse(settings.config.get("globalProjects").map_or("", String::as_str))?;
    let selecting = globals.0.into_iter().filter(|(global, selector)| global != name && selector.matches(labels));
    Ok(selecting.map(|(global, _)| global).collect())
}

/// These are the fields that Argo CD passes on.
fn inherit(spec: &mut ProjectSpec, global: ProjectSpec) {
    spec.source_repos.extend(global.source_repos);
    spec.destinations.extend(global.destinations);
    spec.destination_service_accounts.extend(global.destination_service_accounts);
    spec.cluster_resource_whitelist.extend(global.cluster_resource_whitelist);
    spec.cluster_resource_blacklist.extend(global.cluster_resource_blacklist);
    if let Some(listed) = global.namespace_resource_whitelist.filter(|listed| !listed.is_empty()) {
        spec.namespace_resource_whitelist.get_or_insert_default().extend(listed);
    }
    spec.namespace_resource_blacklist.extend(global.namespace_resource_blacklist);
    spec.sync_windows.extend(global.sync_windows);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PRODUCTION: &str =
        "- projectName: global\n  labelSelector:\n    matchExpressions: [{key: stage, operator: In, values: [prod]}]";

    fn in_force(setting: &str, global: Value) -> BTreeMap<String, Result<ProjectSpec, ProjectError>> {
        let project = |stage: &str, spec: Value| {
            DeclaredProject::of(&json!({"metadata": {"labels": {"stage": stage}}, "spec": spec}))
        };
        let own = json!({"sourceRepos": ["*"], "namespaceResourceBlacklist": [{"kind": "Role"}]});
        let mut declared =
            BTreeMap::from([("shop".into(), project("prod", own.clone())), ("lab".into(), project("dev", own))]);
        if !global.is_null() {
            declared.insert("global".into(), project("prod", global));
        }
        let config = BTreeMap::from([("globalProjects".into(), setting.into())]);
        let settings = Settings::new(&config, &BTreeMap::new(), Default::default());
        let projects = projects_in_force(&declared, &settings, &[]);
        projects.into_iter().map(|(name, project)| (name, project.map(|(spec, _)| spec))).collect()
    }

    #[test]
    fn a_global_project_adds_its_rules_to_the_projects_that_it_selects() {
        let kinds = json!([{"kind": "Secret"}]);
        let global = json!({
            "sourceRepos": ["!https://git.test/*"], "destinations": [{"name": "!prod"}], "syncWindows": [{"kind": "deny"}],
            "clusterResourceWhitelist": kinds, "clusterResourceBlacklist": kinds,
            "namespaceResourceWhitelist": kinds, "namespaceResourceBlacklist": kinds,
            "destinationServiceAccounts": [{"defaultServiceAccount": "deployer"}],
        });
        let projects = in_force(PRODUCTION, global.clone());
        let mut expected: ProjectSpec = swell_api::read("", &global).unwrap().0;
        assert_eq!(projects["global"], Ok(expected.clone()));
        let lab = projects["lab"].clone().unwrap();
        assert!(lab.sync_windows.is_empty() && lab.namespace_resource_whitelist.is_none());
        expected.source_repos.insert(0, "*".into());
        expected.namespace_resource_blacklist.insert(0, lab.namespace_resource_blacklist[0].clone());
        assert_eq!(projects["shop"], Ok(expected));

        let everywhere = in_force("- projectName: global", global);
        assert_eq!(everywhere["lab"].as_ref().unwrap().sync_windows.len(), 1);
    }

    #[test]
    fn rules_that_cannot_be_known_stop_the_projects_that_they_may_concern() {
        let missing = in_force(PRODUCTION, Value::Null);
        assert_eq!(missing["shop"], Err(ProjectError::GlobalMissing("global".into())));
        assert!(missing["lab"].is_ok());
        let unreadable = in_force(PRODUCTION, json!({"syncWindows": "never"}));
        assert!(matches!(unreadable["shop"], Err(ProjectError::GlobalUnreadable(..))));
        for setting in ["projectName: global", "- labelSelector: {}", &PRODUCTION.replace("In", "in")] {
            assert!(matches!(in_force(setting, json!({}))["lab"], Err(ProjectError::Setting(_))), "{setting}");
        }
        let misspelt = in_force(&PRODUCTION.replace("labelSelector", "selector"), json!({}));
        assert_eq!(misspelt["lab"], Err(GlobalProjectsError::UnknownField("selector".into()).into()));
    }
}
