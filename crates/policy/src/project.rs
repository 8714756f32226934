//! Where a project may write, and which kinds.

use swell_api::{KindPattern, ProjectSpec};
use swell_manifest::ObjectKey;

use crate::glob_matches;

/// Identifies a destination cluster. A project can match it by its server or by its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub server: String,
    pub name: String,
}

/// Says why a project does not permit an object. The messages are Argo CD's, which other tools parse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotPermitted {
    #[error("resource {group}:{kind} is not permitted in project {project}")]
    Kind { group: String, kind: String, project: String },
    #[error("namespace {namespace} is not permitted in project '{project}'")]
    Namespace { namespace: String, project: String },
}

/// Holds a `defaultServiceAccount` that does not name a service account.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("defaultServiceAccount {0:?} is not NAME or NAMESPACE:NAME")]
pub struct InvalidServiceAccount(String);

/// A `!pattern` matches all but its matches, and also denies those whatever other entries say. As in Argo CD, a denied
/// name is denied in every namespace, and so is a cluster that has no name.
pub fn destination_allowed(project: &ProjectSpec, cluster: &Target, namespace: &str) -> bool {
    let matches = |pattern: &str, text: &str| match pattern.strip_prefix('!') {
        Some(denied) => !glob_matches(denied, text),
        None => glob_matches(pattern, text),
    };
    let denies = |pattern: &str, text: &str| pattern.starts_with('!') && !matches(pattern, text);
    let mut allowed = false;
    for entry in &project.destinations {
        let server = entry.server.trim_end_matches('/');
        let by_name = !cluster.name.is_empty() && matches(&entry.name, &cluster.name);
        let cluster_matches = by_name || matches(server, &cluster.server);
        let namespace_matches = matches(&entry.namespace, namespace);
        if cluster_matches && namespace_matches {
            allowed = true;
        } else if (entry.name.starts_with('!') && !by_name)
            || (namespace_matches && denies(server, &cluster.server))
            || (cluster_matches && denies(&entry.namespace, namespace))
        {
            return false;
        }
    }
    allowed
}

/// Checks an object's kind and namespace against the project. A key with no namespace is cluster-scoped.
pub fn object_allowed(
    project: &ProjectSpec,
    name: &str,
    cluster: &Target,
    key: &ObjectKey,
) -> Result<(), NotPermitted> {
    let listed = |patterns: &[KindPattern]| patterns.iter().any(|pattern| pattern_matches(pattern, key));
    let kind_allowed = if key.namespace.is_empty() {
        listed(&project.cluster_resource_whitelist) && !listed(&project.cluster_resource_blacklist)
    } else {
        project.namespace_resource_whitelist.as_deref().is_none_or(listed)
            && !listed(&project.namespace_resource_blacklist)
    };
    if !kind_allowed {
        return Err(NotPermitted::Kind { group: key.group.clone(), kind: key.kind.clone(), project: name.into() });
    }
    if !key.namespace.is_empty() && !destination_allowed(project, cluster, &key.namespace) {
        return Err(NotPermitted::Namespace { namespace: key.namespace.clone(), project: name.into() });
    }
    Ok(())
}

/// For `application.namespaces` and `sourceNamespaces`: each pattern is a glob, or a `/regex/`.
pub fn namespace_listed<'a>(patterns: impl IntoIterator<Item = &'a str>, namespace: &str) -> bool {
    patterns.into_iter().map(str::trim).any(|pattern| {
        match pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            Some(regex) => regex::Regex::new(regex).is_ok_and(|regex| regex.is_match(namespace)),
            None => glob_matches(pattern, namespace),
        }
    })
}

/// The user that a project's syncs to this destination act as: that of the first entry that matches.
pub fn service_account(
    project: &ProjectSpec,
    cluster: &Target,
    namespace: &str,
    app_namespace: &str,
) -> Result<Option<String>, InvalidServiceAccount> {
    let mut entries = project.destination_service_accounts.iter();
    let Some(entry) =
        entries.find(|entry| glob_matches(&entry.server, &cluster.server) && glob_matches(&entry.namespace, namespace))
    else {
        return Ok(None);
    };
    let written = entry.default_service_account.trim();
    let (namespace, name) =
        written.split_once(':').unwrap_or((if namespace.is_empty() { app_namespace } else { namespace }, written));
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if !is_name(namespace) || !is_name(name) {
        return Err(InvalidServiceAccount(written.into()));
    }
    Ok(Some(format!("system:serviceaccount:{namespace}:{name}")))
}

/// Whether an object that no Application tracks is nevertheless expected.
pub fn is_orphan_ignored(project: &ProjectSpec, key: &ObjectKey) -> bool {
    let built_in = key.group.is_empty()
        && matches!(
            (key.kind.as_str(), key.namespace.as_str(), key.name.as_str()),
            ("ServiceAccount", _, "default")
                | ("ConfigMap", _, "kube-root-ca.crt")
                | ("Service", "default", "kubernetes")
        );
    let ignored = |pattern: &KindPattern| {
        let kind = if pattern.kind.is_empty() { "*" } else { &pattern.kind };
        pattern_matches(&KindPattern { kind: kind.to_owned(), ..pattern.clone() }, key)
    };
    built_in || project.orphaned_resources.iter().flat_map(|monitor| &monitor.ignore).any(ignored)
}

fn pattern_matches(pattern: &KindPattern, key: &ObjectKey) -> bool {
    glob_matches(&pattern.group, &key.group)
        && glob_matches(&pattern.kind, &key.kind)
        && (pattern.name.is_empty() || glob_matches(&pattern.name, &key.name))
}

#[cfg(test)]
mod tests {
    use swell_api::Destination;

    use super::*;

    fn project(destinations: &[(&str, &str, &str)]) -> ProjectSpec {
        let entry = |&(server, name, namespace): &(&str, &str, &str)| Destination {
            server: server.into(),
            name: name.into(),
            namespace: namespace.into(),
        };
        ProjectSpec { destinations: destinations.iter().map(entry).collect(), ..ProjectSpec::default() }
    }

    fn prod() -> Target {
        Target { server: "https://prod.example".into(), name: "prod".into() }
    }

    #[test]
    fn a_denied_destination_wins() {
        let cases = [
            (&[("*", "", "*")][..], true),
            (&[], false),
            (&[("", "prod", "team-*")], true),
            (&[("", "dev", "*")], false),
            (&[("*", "", "*"), ("*", "", "!team-a")], false),
            (&[("*", "", "*"), ("!https://prod.*", "", "*")], false),
            (&[("*", "", "*"), ("!https://prod.example/", "", "*")], false),
            (&[("", "!prod", ""), ("*", "", "*")], false),
            (&[("*", "", "*"), ("", "!prod", "other-*")], false),
            (&[("", "!dev", ""), ("*", "", "*")], true),
            (&[("*", "", "*"), ("https://dev.example", "", "!team-a")], true),
        ];
        for (destinations, expected) in cases {
            assert_eq!(destination_allowed(&project(destinations), &prod(), "team-a"), expected, "{destinations:?}");
        }
    }

    #[test]
    fn cluster_scoped_kinds_need_listing_and_namespaced_ones_do_not() {
        let key = |kind: &str, namespace: &str| ObjectKey {
            group: String::new(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: "x".into(),
        };
        let mut project = project(&[("*", "", "a")]);
        let check = |project: &ProjectSpec, key| object_allowed(project, "p", &prod(), &key);

        assert_eq!(check(&project, key("Secret", "a")), Ok(()));
        assert_eq!(
            check(&project, key("Secret", "b")).unwrap_err().to_string(),
            "namespace b is not permitted in project 'p'"
        );
        assert_eq!(
            check(&project, key("Namespace", "")).unwrap_err().to_string(),
            "resource :Namespace is not permitted in project p"
        );

        project.cluster_resource_whitelist =
            vec![KindPattern { group: "*".into(), kind: "*".into(), name: String::new() }];
        project.namespace_resource_blacklist = vec![KindPattern { kind: "Secret".into(), ..KindPattern::default() }];
        assert_eq!(check(&project, key("Namespace", "")), Ok(()));
        assert!(check(&project, key("Secret", "a")).is_err());
    }
}
