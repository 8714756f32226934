//! How repositories and credential templates are kept in Secrets, and what of them is shown.

use serde_json::{Value, json};
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Data, Secret};
use swell_policy::normalize_url;

use crate::{error::Result, world::World};

const SHOWN_TEXTS: [&str; 5] = ["type", "name", "project", "username", "noProxy"];
const SHOWN_URLS: [&str; 2] = ["proxy", "githubAppEnterpriseBaseUrl"];
const SHOWN_FLAGS: [&str; 7] = [
    "insecure",
    "insecureIgnoreHostKey",
    "insecureOCIForceHttp",
    "enableLfs",
    "enableOCI",
    "forceHttpBasicAuth",
    "webhookManifestCacheWarmDisabled",
];
const SHOWN_NUMBERS: [&str; 3] = ["githubAppID", "githubAppInstallationID", "depth"];
const CREDENTIALS: [&str; 6] =
    ["password", "bearerToken", "sshPrivateKey", "tlsClientCertData", "tlsClientCertKey", "githubAppPrivateKey"];

/// A get, an update or a delete names its Secret by these. Those that it does not give are empty.
#[derive(Default)]
pub struct Target<'a> {
    pub address: &'a str,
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
            _ if key == "inheritedCreds" => return None,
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
    let has = |key: &&str| !field(secret, key).is_empty();
    for key in SHOWN_TEXTS.into_iter().filter(has) {
        shown[key] = field(secret, key).into();
    }
    for key in SHOWN_URLS.into_iter().filter(has) {
        shown[key] = without_password(field(secret, key)).into();
    }
    for key in SHOWN_FLAGS.into_iter().filter(|key| field(secret, key) == "true") {
        shown[key] = true.into();
    }
    for key in SHOWN_NUMBERS {
        if let Ok(number) = field(secret, key).parse::<i64>() {
            shown[key] = number.into();
        }
    }
    shown
}

/// The data of a repository's or a template's Secret after an update, which replaces every field of the API.
///
/// Credentials are never shown, so an update that only sends back what was shown keeps them.
pub fn updated(existing: &Secret, sent: &Value) -> Data {
    let mut data = flat_secret(sent).data;
    let is_echo = !CREDENTIALS.iter().any(|key| data.contains_key(*key))
        && (sent["connectionState"].is_object() || data.contains_key("username") || data.contains_key("githubAppID"));
    let is_shown = |key| [&SHOWN_TEXTS[..], &SHOWN_URLS, &SHOWN_FLAGS, &SHOWN_NUMBERS].concat().contains(&key);
    for (key, value) in &existing.data {
        let stays = match key.as_str() {
            key if SHOWN_URLS.contains(&key) => data.get(key) == Some(&without_password(value.trim())),
            key if CREDENTIALS.contains(&key) => is_echo,
            // These are the address, and the keys that the API has no field for.
            key => !is_shown(key),
        };
        if stays {
            data.insert(key.clone(), value.clone());
        }
    }
    data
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
        if shown["insecureIgnoreHostKey"] == true {
            shown["insecure"] = true.into();
        }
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

#[cfg(test)]
mod tests {
    use swell_manifest::Object;

    use super::*;

    #[test]
    fn an_update_keeps_credentials_only_if_it_sends_back_what_was_shown() {
        let stored = json!({
            "url": "https://a.test/x", "username": "ann", "password": "old", "proxy": "http://p:w@b.test",
            "enableLfs": true, "swell.caData": "pem",
        });
        let existing = flat_secret(&stored);
        let update = |sent: Value| json!(updated(&existing, &sent));
        assert_eq!(updated(&existing, &show_flat(&existing, "repo")).get("password"), existing.data.get("password"));
        assert_eq!(update(show_flat(&existing, "repo"))["proxy"], stored["proxy"]);
        assert_eq!(update(json!({})), json!({"url": "https://a.test/x", "swell.caData": "pem"}));
        let rekeyed = update(json!({"username": "ann", "sshPrivateKey": "new"}));
        assert_eq!((&rekeyed["password"], rekeyed.str_at("/sshPrivateKey")), (&Value::Null, "new"));
    }
}
