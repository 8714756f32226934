//! How clusters, repositories and credential templates are kept in Secrets, and what of them is shown.

use serde_json::{Value, json};
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Data, IN_CLUSTER, IN_CLUSTER_SERVER, Secret};
use swell_manifest::Object;
use swell_policy::normalize_url;

use crate::{
    error::{Error, Result},
    world::World,
};

/// A get, an update or a delete names its Secret by these. Those that it does not give are empty.
#[derive(Default)]
pub struct Target<'a> {
    pub address: &'a str,
    pub name: &'a str,
    pub project: &'a str,
}

/// A kind is one of the things that are registered in Secrets.
pub trait Kind: 'static {
    const SECRET_TYPE: &str;
    /// Its name in the policy.
    const RESOURCE: &str;
    /// The Secret's key for the address.
    const ADDRESS: &str;

    fn is_meant(target: &Target, secret: &Secret) -> bool;
    /// The Secret has no name yet: that is the caller's to choose.
    fn to_secret(sent: &Value) -> Result<Secret>;
    /// Shows only fields that are known to hold no credential.
    fn show(secret: &Secret) -> Value;

    fn secrets(world: &World) -> impl Iterator<Item = &Secret> {
        world
            .registered
            .iter()
            .filter(|secret| secret.labels.get(SECRET_TYPE).is_some_and(|kind| kind == Self::SECRET_TYPE))
    }

    /// Includes those that exist without a Secret.
    fn all(world: &World) -> Vec<Secret> {
        Self::secrets(world).cloned().collect()
    }

    /// Two Secrets with the same one cannot both be used.
    fn identity(secret: &Secret) -> String {
        format!("{} {}", normalize_url(field(secret, Self::ADDRESS)), field(secret, "project"))
    }
}

pub fn field<'a>(secret: &'a Secret, key: &str) -> &'a str {
    secret.data.get(key).map_or("", |value| value.trim())
}

/// The address by which the API and the policy know a cluster or a repository.
pub fn without_password(url: &str) -> String {
    swell_mask::without_logins(url)
}

fn flat_secret(sent: &Value) -> Secret {
    let entry = |(key, value): (&String, &Value)| {
        let text = match value {
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Bool(true) => "true".into(),
            Value::Number(number) if *value != 0 => number.to_string(),
            _ => return None,
        };
        Some((if key == "repo" { "url" } else { key }.to_owned(), text))
    };
    Secret {
        name: String::new(),
        labels: Data::new(),
        data: sent.as_object().into_iter().flatten().filter_map(entry).collect(),
    }
}

fn show_flat(secret: &Secret, address: &str) -> Value {
    let mut shown = json!({address: without_password(field(secret, "url")), "type": "git"});
    for key in ["type", "name", "project", "username"].into_iter().filter(|key| !field(secret, key).is_empty()) {
        shown[key] = field(secret, key).into();
    }
    for key in ["insecure", "enableLfs", "enableOCI"].into_iter().filter(|key| field(secret, key) == "true") {
        shown[key] = true.into();
    }
    shown
}

/// A Secret matches its real address, and the one that is shown without its password.
fn has_url(secret: &Secret, asked: &str) -> bool {
    normalize_url(&without_password(field(secret, "url"))) == normalize_url(&without_password(asked))
}

/// This kind holds one repository and its credentials.
pub struct Repositories;

impl Kind for Repositories {
    const SECRET_TYPE: &str = "repository";
    const RESOURCE: &str = "repositories";
    const ADDRESS: &str = "url";

    fn is_meant(target: &Target, secret: &Secret) -> bool {
        has_url(secret, target.address) && ["", field(secret, "project")].contains(&target.project)
    }

    fn to_secret(sent: &Value) -> Result<Secret> {
        Ok(flat_secret(sent))
    }

    fn show(secret: &Secret) -> Value {
        let mut shown = show_flat(secret, "repo");
        shown["connectionState"] =
            json!({"status": "Unknown", "message": "a failure shows on the Applications that use it"});
        shown
    }
}

/// This kind holds credentials for every repository below a URL.
pub struct Templates;

impl Kind for Templates {
    const SECRET_TYPE: &str = "repo-creds";
    const RESOURCE: &str = "repositories";
    const ADDRESS: &str = "url";

    fn is_meant(target: &Target, secret: &Secret) -> bool {
        has_url(secret, target.address)
    }

    fn to_secret(sent: &Value) -> Result<Secret> {
        Ok(flat_secret(sent))
    }

    fn show(secret: &Secret) -> Value {
        show_flat(secret, "url")
    }
}

/// This kind holds a target cluster and its credentials.
pub struct Clusters;

impl Kind for Clusters {
    const SECRET_TYPE: &str = "cluster";
    const RESOURCE: &str = "clusters";
    const ADDRESS: &str = "server";

    fn is_meant(&Target { address: server, name, .. }: &Target, secret: &Secret) -> bool {
        let has_name = !name.is_empty() && [field(secret, "name"), field(secret, "server")].contains(&name);
        has_name || (!server.is_empty() && Self::identity(secret) == server.trim_end_matches('/'))
    }

    fn to_secret(sent: &Value) -> Result<Secret> {
        if !sent.str_at("/project").is_empty() && sent.pointer("/config/execProviderConfig").is_some() {
            return Err(Error::invalid(
                "execProviderConfig runs a program inside Swell, so a project's own cluster cannot have one",
            ));
        }
        let mut secret = flat_secret(sent);
        let namespaces: Vec<_> = sent.list_at("/namespaces").iter().filter_map(Value::as_str).collect();
        secret.data.remove("serverVersion");
        secret.data.insert("namespaces".into(), namespaces.join(","));
        secret.data.extend(sent.get("config").map(|config| ("config".into(), config.to_string())));
        secret.labels = serde_json::from_value(sent["labels"].clone()).unwrap_or_default();
        Ok(secret)
    }

    fn show(secret: &Secret) -> Value {
        let mut labels = secret.labels.clone();
        labels.remove(SECRET_TYPE);
        json!({
            "server": without_password(field(secret, "server")),
            "name": field(secret, "name"),
            "project": field(secret, "project"),
            "namespaces": field(secret, "namespaces").split(',').map(str::trim).filter(|name| !name.is_empty()).collect::<Vec<_>>(),
            "clusterResources": field(secret, "clusterResources") == "true",
            "labels": labels,
        })
    }

    fn all(world: &World) -> Vec<Secret> {
        let mut secrets: Vec<_> = Self::secrets(world).cloned().collect();
        if !secrets.iter().any(|secret| Self::identity(secret) == IN_CLUSTER_SERVER) {
            secrets.push(flat_secret(&json!({"name": IN_CLUSTER, "server": IN_CLUSTER_SERVER})));
        }
        if !world.settings.in_force.allows_in_cluster() {
            secrets.retain(|secret| Self::identity(secret) != IN_CLUSTER_SERVER);
        }
        secrets
    }

    fn identity(secret: &Secret) -> String {
        field(secret, "server").trim_end_matches('/').to_owned()
    }
}
