//! Chooses the Secret for a repository, by Argo CD's rules.

use std::sync::Arc;

use swell_api::names::{SECRET_TYPE, WRITE_SECRET_TYPES};
use swell_cluster::{Data, Secret};
use swell_policy::normalize_url;

use super::url;

/// A repository Secret with none of these inherits a template's.
const CREDENTIAL_KEYS: [&str; 6] =
    ["username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData", "githubAppPrivateKey"];

const CLOUD_IDENTITY_KEYS: [&str; 3] =
    ["gcpServiceAccountKey", "useAzureWorkloadIdentity", "azureServicePrincipalClientSecret"];

/// These name a server, other than the repository's, to which credentials are sent.
const ROUTE_KEYS: [&str; 2] = ["proxy", "githubAppEnterpriseBaseUrl"];

const OWN_KNOWN_HOSTS: &str = "swell.knownHosts";
const OWN_AUTHORITIES: &str = "swell.caData";

/// Holds the hub's repository Secrets, known hosts and certificate authorities.
#[derive(Default)]
pub struct Credentials {
    repositories: Vec<Entry>,
    templates: Vec<Entry>,
    known_hosts: Arc<str>,
    /// PEM by host.
    authorities: Data,
}

struct Entry {
    name: String,
    url: String,
    data: Data,
}

/// How to reach one repository. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// The names of the Secrets that it comes from. What one identity fetched, no other may read.
    pub identity: String,
    /// The keys of Argo CD's repository Secret.
    data: Data,
    pub authority: String,
    pub known_hosts: Arc<str>,
}

impl Access {
    /// Empty when absent. A line end that came with `echo | base64` is dropped.
    pub fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", |value| value.trim_end_matches(['\r', '\n']))
    }

    pub fn is_set(&self, key: &str) -> bool {
        matches!(self.get(key), "true" | "True" | "TRUE" | "t" | "T" | "1")
    }

    pub fn has_credentials(&self) -> bool {
        CREDENTIAL_KEYS.iter().any(|key| !self.get(key).is_empty())
    }

    /// A key that asks for a way of logging in that Swell does not have.
    pub fn unsupported_key(&self) -> Option<&'static str> {
        CLOUD_IDENTITY_KEYS.into_iter().find(|key| !matches!(self.get(key), "" | "false"))
    }

    /// Adds the host keys and the authorities that its Secret has to those that all repositories share.
    fn add_own_trust(&mut self) {
        if !self.get(OWN_KNOWN_HOSTS).is_empty() {
            self.known_hosts = format!("{}\n{}", self.known_hosts, self.get(OWN_KNOWN_HOSTS)).into();
        }
        if !self.get(OWN_AUTHORITIES).is_empty() {
            self.authority = format!("{}\n{}", self.authority, self.get(OWN_AUTHORITIES));
        }
    }

    /// Removes every credential from a message that a server or a tool wrote.
    pub fn redact(&self, message: &str) -> String {
        let secrets =
            ["password", "bearerToken"].into_iter().map(|key| self.get(key)).filter(|secret| !secret.is_empty());
        secrets.fold(swell_render::without_userinfo(message), |message, secret| message.replace(secret, "***"))
    }
}

impl Credentials {
    /// Takes only the Secrets that are meant for reading.
    pub fn new(secrets: &[Secret], known_hosts: &Data, authorities: &Data) -> Self {
        Self::of_types(["repository", "repo-creds"], secrets, known_hosts, authorities)
    }

    /// Takes only the Secrets that are meant for pushing.
    pub fn for_writing(secrets: &[Secret], known_hosts: &Data, authorities: &Data) -> Self {
        Self::of_types(WRITE_SECRET_TYPES, secrets, known_hosts, authorities)
    }

    fn of_types([repository, template]: [&str; 2], secrets: &[Secret], known_hosts: &Data, authorities: &Data) -> Self {
        let of_type = |wanted: &str| -> Vec<_> {
            let secrets =
                secrets.iter().filter(|secret| secret.labels.get(SECRET_TYPE).is_some_and(|found| found == wanted));
            let entry = |secret: &Secret| {
                let url = comparable(secret.data.get("url").filter(|url| !url.trim().is_empty())?);
                Some(Entry { name: secret.name.clone(), url, data: secret.data.clone() })
            };
            secrets.filter_map(entry).collect()
        };
        Self {
            repositories: of_type(repository),
            templates: of_type(template),
            known_hosts: known_hosts.get("ssh_known_hosts").map_or("", String::as_str).into(),
            authorities: authorities.clone(),
        }
    }

    /// Trust in the server, and no credentials.
    pub fn anonymous(&self, url: &str) -> Access {
        Access {
            authority: self.authorities.get(&url::host(url)).cloned().unwrap_or_default(),
            known_hosts: if url::is_ssh(url) { self.known_hosts.clone() } else { Arc::default() },
            ..Access::default()
        }
    }

    pub fn access(&self, url: &str, project: &str) -> Access {
        let mut access = self.anonymous(url);
        let url = comparable(url);
        let is_same = |entry: &&Entry| entry.url.trim_end_matches('/') == url.trim_end_matches('/');
        // A registry's Secret also serves the folders below its URL.
        let is_registry = |entry: &Entry| {
            !entry.url.contains("://") && (entry.get("enableOCI") == "true" || entry.get("type") == "oci")
        };
        let is_above =
            |entry: &&Entry| is_registry(entry) && url.starts_with(&format!("{}/", entry.url.trim_end_matches('/')));
        let exact = for_project(self.repositories.iter().filter(is_same), project);
        if let Some(repository) = exact.or_else(|| for_project(self.repositories.iter().filter(is_above), project)) {
            access.identity.clone_from(&repository.name);
            access.data.clone_from(&repository.data);
        }
        self.inherit(&mut access, &url, project);
        access.add_own_trust();
        access
    }

    /// How a repository Secret with this data would reach its URL, and whether it would use a template for that.
    pub fn access_with(&self, data: &Data) -> (Access, bool) {
        let get = |key: &str| data.get(key).map_or("", |value| value.trim());
        let mut access = Access { data: data.clone(), ..self.anonymous(get("url")) };
        let inherits = self.inherit(&mut access, &comparable(get("url")), get("project"));
        access.add_own_trust();
        (access, inherits)
    }

    /// Fills an access that has no credentials from the closest template, and says whether there was one.
    fn inherit(&self, access: &mut Access, url: &str, project: &str) -> bool {
        // As text, `https://a.test` is also a prefix of `https://a.test.evil`.
        let covers = |entry: &&Entry| url.starts_with(&entry.url) && url::server(&entry.url) == url::server(url);
        // A tenant may write its project's repositories, and must not lead shared credentials to a server of its own.
        let is_rerouted = |entry: &Entry| {
            let differs = |key: &&str| !access.get(key).is_empty() && access.get(key) != entry.get(key);
            !access.get("project").is_empty() && ROUTE_KEYS.iter().any(differs)
        };
        let is_usable = |entry: &&Entry| if entry.serves("") { !is_rerouted(entry) } else { entry.serves(project) };
        let usable = self.templates.iter().filter(covers).filter(is_usable);
        let Some(template) = usable.max_by_key(|entry| entry.url.len()).filter(|_| !access.has_credentials()) else {
            return false;
        };
        access.identity += &format!("/{}", template.name);
        for (key, value) in &template.data {
            if access.get(key).is_empty() {
                access.data.insert(key.clone(), value.clone());
            }
        }
        true
    }

    /// The URL of the repository that a chart's dependency calls `@name`.
    pub fn url_of(&self, name: &str, project: &str) -> Option<&str> {
        let named = self.repositories.iter().filter(|entry| entry.get("name") == name);
        Some(for_project(named, project)?.get("url"))
    }
}

impl Entry {
    fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", |value| value.trim())
    }

    fn serves(&self, project: &str) -> bool {
        self.get("project") == project
    }
}

/// The project's own, else one of no project.
fn for_project<'a>(mut entries: impl Iterator<Item = &'a Entry> + Clone, project: &str) -> Option<&'a Entry> {
    entries.clone().find(|entry| entry.serves(project)).or_else(|| entries.find(|entry| entry.serves("")))
}

/// A registry is written with `oci://` in some places and without in others.
fn comparable(url: &str) -> String {
    normalize_url(url.trim().trim_start_matches("oci://"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(kind: &str, name: &str, data: &[(&str, &str)]) -> Secret {
        let data = data.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        Secret { name: name.into(), labels: Data::from([(SECRET_TYPE.into(), kind.into())]), data }
    }

    #[test]
    fn the_most_specific_secret_that_the_project_may_use_wins() {
        let secrets = [
            secret("repo-creds", "host", &[("url", "https://a.test"), ("password", "host\n")]),
            secret("repo-creds", "org", &[("url", "https://a.test/org"), ("password", "org")]),
            secret("repository", "bare", &[("url", "https://a.test/org/bare"), ("enableLfs", "true")]),
            secret("repository", "all", &[("url", "https://a.test/org/x.git"), ("password", "all")]),
            secret("repository", "red", &[("url", "https://a.test/org/x"), ("password", "red"), ("project", "red")]),
            secret("repository", "own", &[("url", "https://b.test/y"), ("password", "own"), ("project", "red")]),
            secret("repository", "oci", &[("url", "c.test:5000/charts"), ("password", "oci")]),
            secret("repository", "colon", &[("url", "git@d.test:org/x.git"), ("password", "colon")]),
            secret("repo-creds", "slash", &[("url", "git@d.test/org"), ("password", "slash")]),
        ];
        let credentials = Credentials::new(&secrets, &Data::new(), &Data::new());
        for (url, project, password) in [
            ("https://A.test/org/X.git", "red", "red"),
            ("https://a.test/org/x", "blue", "all"),
            ("https://a.test/org/bare", "blue", "org"),
            ("https://a.test/other", "blue", "host"),
            ("https://b.test/y", "blue", ""),
            ("oci://c.test:5000/charts", "blue", "oci"),
            ("git@d.test/org/x", "blue", "colon"),
            ("git@d.test:org/y", "blue", "slash"),
            ("https://a.test.evil/org", "blue", ""),
            ("https://a.test@evil.test/org", "blue", ""),
        ] {
            assert_eq!(credentials.access(url, project).get("password"), password, "{url}");
        }
        assert!(credentials.access("https://a.test/org/bare", "blue").is_set("enableLfs"));
    }

    #[test]
    fn a_projects_repository_cannot_lead_shared_credentials_to_another_server() {
        let shared = [("url", "https://a.test"), ("password", "shared"), ("proxy", "http://company.test")];
        let credentials = Credentials::new(&[secret("repo-creds", "shared", &shared)], &Data::new(), &Data::new());
        for (project, key, server, password) in [
            ("red", "proxy", "http://red.test", ""),
            ("red", "githubAppEnterpriseBaseUrl", "https://red.test", ""),
            ("red", "proxy", "http://company.test", "shared"),
            ("", "proxy", "http://other.test", "shared"),
        ] {
            let own = secret("repository", "own", &[("url", "https://a.test/x"), ("project", project), (key, server)]);
            assert_eq!(credentials.access_with(&own.data).0.get("password"), password, "{project} {server}");
        }
    }

    #[test]
    fn a_secret_serves_either_for_reading_or_for_pushing() {
        let secrets = [
            secret("repository", "a", &[("url", "https://a.test/x"), ("password", "pull")]),
            secret("repo-creds", "b", &[("url", "https://b.test"), ("password", "pull")]),
            secret("repository-write", "c", &[("url", "https://c.test/x"), ("password", "push")]),
            secret("repo-write-creds", "d", &[("url", "https://d.test"), ("password", "push")]),
        ];
        let passwords = |credentials: Credentials| {
            ["a", "b", "c", "d"]
                .map(|host| credentials.access(&format!("https://{host}.test/x"), "").get("password").to_owned())
        };
        assert_eq!(passwords(Credentials::new(&secrets, &Data::new(), &Data::new())), ["pull", "pull", "", ""]);
        assert_eq!(passwords(Credentials::for_writing(&secrets, &Data::new(), &Data::new())), ["", "", "push", "push"]);
    }
}
