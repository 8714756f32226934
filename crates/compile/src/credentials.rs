//! Hands a source's credentials to the repo-watcher, as a repository Secret of one project.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use crate::{
    Pass, Stop,
    json::{Texts, data_of},
    owner::{Owner, short_id},
    pass::{Result, name_of},
};

/// From the keys of Flux's and Sveltos's Secrets to those of a repository Secret.
const KEYS: [(&str, &str); 16] = [
    ("username", "username"),
    ("password", "password"),
    ("accesskey", "username"),
    ("secretkey", "password"),
    ("bearerToken", "bearerToken"),
    ("identity", "sshPrivateKey"),
    ("known_hosts", "swell.knownHosts"),
    ("caFile", "swell.caData"),
    ("ca.crt", "swell.caData"),
    ("certFile", "tlsClientCertData"),
    ("tls.crt", "tlsClientCertData"),
    ("keyFile", "tlsClientCertKey"),
    ("tls.key", "tlsClientCertKey"),
    ("githubAppID", "githubAppID"),
    ("githubAppInstallationID", "githubAppInstallationID"),
    ("githubAppPrivateKey", "githubAppPrivateKey"),
];

/// Holds a source's credentials, as the data of a repository Secret.
pub struct Credentials {
    url: String,
    data: Texts,
}

impl Credentials {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), data: Texts::new() }
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.data.insert(key.into(), value.into());
    }

    /// `docker_key` is where the Secret has a Docker configuration, if it has one.
    pub fn add(&mut self, secret: &Value, docker_key: &str) -> Result {
        let data = data_of(secret);
        if let Some(config) = data.get(docker_key) {
            return self.add_login(config).map_err(|why| failed(secret, why));
        }
        let known: Vec<_> = KEYS.iter().filter_map(|(theirs, ours)| Some((ours, data.get(*theirs)?))).collect();
        if known.is_empty() {
            return Err(failed(secret, "it has no key that holds a credential, such as username and password".into()));
        }
        known.into_iter().for_each(|(key, value)| self.set(key, value));
        data.get("githubAppBaseURL").into_iter().for_each(|url| self.set("githubAppEnterpriseBaseUrl", url));
        Ok(())
    }

    fn add_login(&mut self, config: &str) -> Result<(), String> {
        fn host(url: &str) -> &str {
            let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
            if host.ends_with(".docker.io") { "docker.io" } else { host }
        }
        let config: Value = serde_json::from_str(config).map_err(|_| "its Docker configuration is not JSON")?;
        let mut logins = config["auths"].as_object().into_iter().flatten();
        let (_, login) = logins
            .find(|(registry, _)| host(registry) == host(&self.url))
            .ok_or_else(|| format!("it has no login for {}", host(&self.url)))?;
        let pair = String::from_utf8(STANDARD.decode(login.str_at("/auth")).unwrap_or_default()).unwrap_or_default();
        let (username, password) =
            pair.split_once(':').unwrap_or((login.str_at("/username"), login.str_at("/password")));
        self.set("username", username);
        self.set("password", password);
        Ok(())
    }

    pub fn add_proxy(&mut self, secret: &Value) -> Result {
        let data = data_of(secret);
        let parts = data.get("address").and_then(|address| address.trim().split_once("://"));
        let (scheme, rest) = parts.ok_or_else(|| failed(secret, "its key address must hold a URL".into()))?;
        let escaped =
            |key: &str| data.get(key).map(|text| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>());
        let login = escaped("username").map(|name| format!("{name}:{}@", escaped("password").unwrap_or_default()));
        self.set("proxy", &format!("{scheme}://{}{rest}", login.unwrap_or_default()));
        Ok(())
    }

    pub fn keep(mut self, pass: &mut Pass, owner: &mut Owner, project: &str) -> Result {
        if self.data.is_empty() {
            return Ok(());
        }
        // Of two Secrets for one URL the first by name counts. A source's own sorts before its consumers' copies.
        let rank = u8::from(!owner.unit.kind.group.starts_with("source."));
        let name = format!("repository.{rank}.{}", short_id(&format!("{} {project} {}", owner.id, self.url)));
        self.data.extend([("url".into(), self.url), ("project".into(), project.into())]);
        owner.keep_secret(pass, &name, self.data, json!({"metadata": {"labels": {names::SECRET_TYPE: "repository"}}}))
    }
}

fn failed(secret: &Value, why: String) -> Stop {
    Stop::failed("AuthenticationFailed", format!("{}: {why}", name_of(secret)))
}
