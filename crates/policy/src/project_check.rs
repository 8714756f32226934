//! Finds the mistakes in a project's spec for which the API refuses it.

use std::{collections::HashSet, hash::Hash};

use swell_api::{Destination, DestinationServiceAccount, ProjectRole, ProjectSpec, SyncWindow};

use crate::{WindowError, Windows, glob};

/// Names a mistake in a project. Each message begins with the phrase that Argo CD's clients know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProjectMistake {
    #[error("{field} has an invalid format, '{value}': {advice}")]
    Format { field: &'static str, value: String, advice: &'static str },
    #[error("{what} '{value}' already added: list it once")]
    Repeated { what: &'static str, value: String },
    #[error("{what} '{value}' already exists{place}: list it once")]
    Exists { what: &'static str, value: String, place: String },
    #[error("invalid role name '{0}': use letters, digits, dashes and underscores, with a letter or digit at each end")]
    RoleName(String),
    #[error("group '{group}' of role '{role}' is invalid: it must be one trimmed line, in quotes if it has a comma")]
    Group { role: String, group: String },
    #[error("window '{kind}':'{schedule}':'{duration}' requires one of application, cluster or namespace")]
    UnusedWindow { kind: String, schedule: String, duration: String },
    #[error(transparent)]
    Window(#[from] WindowError),
}

type Checked = Result<(), ProjectMistake>;

/// Returns the first mistake. The roles' policies are checked by [`crate::rbac::check_roles`].
pub fn check_project(spec: &ProjectSpec) -> Checked {
    for Destination { server, name, namespace, .. } in &spec.destinations {
        not_all_denied("name", name)?;
        not_all_denied("server", server)?;
        not_all_denied("namespace", namespace)?;
    }
    let places = spec.destinations.iter().map(|Destination { server, name, namespace, .. }| {
        format!("{}/{namespace}", if server.is_empty() { name } else { server })
    });
    once_each("destination", places)?;
    once_each("source namespace", spec.source_namespaces.iter().cloned())?;
    spec.source_repos.iter().try_for_each(|pattern| not_all_denied("source repository", pattern))?;
    once_each("source repository", spec.source_repos.iter().cloned())?;

    if let Some(name) = first_repeated(spec.roles.iter().map(|role| &role.name)) {
        return Err(ProjectMistake::Exists { what: "role", value: name.clone(), place: String::new() });
    }
    spec.roles.iter().try_for_each(check_role)?;
    check_windows(&spec.sync_windows)?;

    let accounts = &spec.destination_service_accounts;
    accounts.iter().try_for_each(check_service_account)?;
    once_each("destinationServiceAccount", accounts.iter().map(|it| format!("{}/{}", it.server, it.namespace)))
}

fn first_repeated<T: Clone + Eq + Hash>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.find(|item| !seen.insert(item.clone()))
}

fn once_each(what: &'static str, items: impl Iterator<Item = String>) -> Checked {
    first_repeated(items).map_or(Ok(()), |value| Err(ProjectMistake::Repeated { what, value }))
}

fn not_all_denied(field: &'static str, pattern: &str) -> Checked {
    if pattern == "!*" {
        return Err(ProjectMistake::Format { field, value: pattern.into(), advice: "it would deny everything" });
    }
    Ok(())
}

fn check_role(role: &ProjectRole) -> Checked {
    let ProjectRole { name, policies, groups, .. } = role;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let has_only_allowed = name.chars().all(|letter| is_plain(letter) || matches!(letter, '-' | '_'));
    if !(has_only_allowed && name.starts_with(is_plain) && name.ends_with(is_plain)) {
        return Err(ProjectMistake::RoleName(name.clone()));
    }
    for (what, items) in [("policy", policies), ("group", groups)] {
        if let Some(value) = first_repeated(items.iter()) {
            return Err(ProjectMistake::Exists { what, value: value.clone(), place: format!(" for role '{name}'") });
        }
    }
    let is_valid = |group: &str| {
        let quoted = group.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let bare = quoted.unwrap_or(group);
        let has_loose_comma = quoted.is_none() && group.contains(',');
        !bare.is_empty() && bare == bare.trim() && !has_loose_comma && !bare.contains(['"', '\n', '\r', '\t'])
    };
    match groups.iter().find(|group| !is_valid(group)) {
        Some(group) => Err(ProjectMistake::Group { role: name.clone(), group: group.clone() }),
        None => Ok(()),
    }
}

fn check_windows(windows: &[SyncWindow]) -> Checked {
    Windows::compile(windows)?;
    let mut seen = HashSet::new();
    for window in windows {
        let SyncWindow { kind, schedule, duration, time_zone, applications, namespaces, clusters, .. } = window;
        if applications.is_empty() && namespaces.is_empty() && clusters.is_empty() {
            let (kind, schedule, duration) = (kind.clone(), schedule.clone(), duration.clone());
            return Err(ProjectMistake::UnusedWindow { kind, schedule, duration });
        }
        if !seen.insert((kind, schedule, duration, time_zone, applications, namespaces, clusters, window.and_operator))
        {
            let value = format!("{kind}:{schedule}:{duration}");
            return Err(ProjectMistake::Exists { what: "sync window", value, place: String::new() });
        }
    }
    Ok(())
}

fn check_service_account(account: &DestinationServiceAccount) -> Checked {
    for (field, pattern) in [("server", &account.server), ("namespace", &account.namespace)] {
        if pattern.contains('!') || !glob::is_valid(pattern) {
            return Err(ProjectMistake::Format { field, value: pattern.clone(), advice: "use a glob without !" });
        }
    }
    let name = &account.default_service_account;
    if name.trim().is_empty() || name.contains(['!', '*', '[', ']', '{', '}', '\\', '/']) {
        let advice = "use NAME or NAMESPACE:NAME";
        return Err(ProjectMistake::Format { field: "defaultServiceAccount", value: name.clone(), advice });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(spec: &Value) -> Checked {
        check_project(&swell_api::read("spec", spec).unwrap().0)
    }

    #[test]
    fn each_mistake_is_named() {
        let account = |server: &str, name: &str| json!({"server": server, "defaultServiceAccount": name});
        let window = json!({"kind": "deny", "schedule": "0 0 * * *", "duration": "1h", "clusters": ["*"]});
        for (field, value, phrase) in [
            ("destinations", json!([{"server": "!*"}]), "server has an invalid format, '!*'"),
            ("destinations", json!([{"name": "a", "namespace": "!*"}]), "namespace has an invalid format"),
            ("destinations", json!([{"name": "a"}, {"name": "a"}]), "destination 'a/' already added"),
            ("sourceRepos", json!(["!*"]), "source repository has an invalid format"),
            ("sourceRepos", json!(["*", "*"]), "source repository '*' already added"),
            ("sourceNamespaces", json!(["a", "a"]), "source namespace 'a' already added"),
            ("roles", json!([{"name": "ci"}, {"name": "ci"}]), "role 'ci' already exists"),
            ("roles", json!([{"name": "ci-"}]), "invalid role name"),
            ("roles", json!([{"name": "ci", "groups": ["a", "a"]}]), "group 'a' already exists for role 'ci'"),
            ("roles", json!([{"name": "ci", "groups": ["a,b"]}]), "group 'a,b' of role 'ci' is invalid"),
            ("syncWindows", json!([window, window]), "already exists"),
            ("syncWindows", json!([{"kind": "deny", "schedule": "0 0 * * *", "duration": "1h"}]), "requires one of"),
            ("destinationServiceAccounts", json!([account("!a", "ci")]), "server has an invalid format, '!a'"),
            ("destinationServiceAccounts", json!([account("[[a*", "ci")]), "server has an invalid format"),
            ("destinationServiceAccounts", json!([account("*", " ")]), "defaultServiceAccount has an invalid"),
            ("destinationServiceAccounts", json!([account("*", "a/b")]), "defaultServiceAccount has an invalid"),
            ("destinationServiceAccounts", json!([account("*", "a"), account("*", "b")]), "already added"),
        ] {
            let message = check(&json!({field: value})).unwrap_err().to_string();
            assert!(message.contains(phrase), "{message}");
        }
        let sound = json!({
            "destinations": [{"server": "*", "namespace": "!kube-system"}, {"server": "*", "namespace": "*"}],
            "roles": [{"name": "read_only", "groups": ["org:team", "\"CN=a,OU=b\""]}],
            "syncWindows": [window],
            "destinationServiceAccounts": [account("https://*", "ci:deployer")],
        });
        assert_eq!(check(&sound), Ok(()));
    }
}
