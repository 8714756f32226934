//! What the gateway reads from `argocd-cm`, `argocd-secret` and the list of logouts.

use std::sync::Arc;

use swell_api::names::{SECRET_TYPE, WRITE_SECRET_TYPES};
use swell_cluster::{Data, Hub, Secret, Watched, loaded};
use swell_policy::settings;

/// This Secret lists the tokens that were logged out.
pub const LOGOUTS: &str = "swell-logouts";
const LIMIT_KEY: &str = "webhook.maxPayloadSizeMB";
const DEFAULT_LIMIT_MB: u16 = 50;
const REFERABLE: &str = "app.kubernetes.io/part-of=argocd";

/// Narrows a label selector, so that the gateway never loads what the hydrator pushes with.
pub fn without_write_secrets(selector: &str) -> String {
    format!("{selector},{SECRET_TYPE} notin ({})", WRITE_SECRET_TYPES.join(","))
}

/// This error names a setting that cannot be used. It never quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingError {
    #[error("{LIMIT_KEY} in argocd-cm must be a whole number from 1 to {}", u16::MAX)]
    PayloadLimit,
    #[error("{place} refers to a key that no Secret labelled {REFERABLE} has")]
    BrokenReference { place: String },
    #[error("{key} in argocd-secret is not a JSON list of tokens")]
    UnreadableTokens { key: String },
    #[error("oidc.config in argocd-cm is not YAML")]
    OidcNotYaml,
    #[error("{key} in oidc.config refers to a key that argocd-secret does not have")]
    OidcMissingKey { key: String },
    #[error("{field} has the wrong type; quote numbers")]
    OidcWrongType { field: String },
    #[error("oidc.config in argocd-cm needs issuer and clientID")]
    OidcIncomplete,
    /// Swell cannot honour a restriction on single sign-on.
    #[error("{0}")]
    Restricted(String),
}

/// This holds the watches of the gateway's settings.
#[derive(Clone)]
pub struct Settings {
    config: Watched<settings::Settings>,
    secret: Watched<Data>,
    referable: Watched<Vec<Secret>>,
    logouts: Watched<Data>,
}

/// A snapshot holds the settings at one moment.
pub struct Snapshot {
    pub in_force: Arc<settings::Settings>,
    /// The data of `argocd-cm`.
    pub config: Arc<Data>,
    pub secret: Arc<Data>,
    pub referable: Arc<Vec<Secret>>,
    pub logouts: Arc<Data>,
}

impl Settings {
    pub fn follow(hub: &Hub) -> Self {
        Self {
            config: hub.settings(),
            secret: hub.secret("argocd-secret"),
            referable: hub.secrets(&without_write_secrets(REFERABLE)),
            logouts: hub.secret(LOGOUTS),
        }
    }

    /// Waits for the first listing: a secret that is not known yet must not pass for one that is not set.
    pub async fn current(mut self) -> Snapshot {
        self.look().await
    }

    /// Waits until anything has changed since the last look.
    pub async fn changed(&mut self) {
        tokio::select! {
            _ = self.config.changed() => {}
            _ = self.secret.changed() => {}
            _ = self.referable.changed() => {}
            _ = self.logouts.changed() => {}
        }
    }

    pub async fn look(&mut self) -> Snapshot {
        let in_force = loaded(&mut self.config).await;
        Snapshot {
            config: in_force.config.clone(),
            in_force,
            secret: loaded(&mut self.secret).await,
            referable: loaded(&mut self.referable).await,
            logouts: loaded(&mut self.logouts).await,
        }
    }
}

impl Snapshot {
    /// The largest webhook body, in bytes.
    pub fn payload_limit(&self) -> Result<usize, SettingError> {
        let megabytes = match self.config.get(LIMIT_KEY).map(|text| text.trim()).filter(|text| !text.is_empty()) {
            None => Some(DEFAULT_LIMIT_MB),
            Some(text) => text.parse().ok().filter(|megabytes| *megabytes > 0),
        };
        Ok(usize::from(megabytes.ok_or(SettingError::PayloadLimit)?) << 20)
    }

    /// A value of `argocd-secret`, which may point to another as `$key` or `$secret:key`.
    pub fn secret(&self, key: &str) -> Result<Option<&str>, SettingError> {
        let Some(value) = self.secret.get(key).map(|value| value.trim()).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        self.resolve(&format!("{key} in argocd-secret"), value).map(Some)
    }

    /// Follows `$key` or `$secret:key`. Any other value stands for itself.
    pub fn resolve<'a>(&'a self, place: &str, value: &'a str) -> Result<&'a str, SettingError> {
        let Some(reference) = value.strip_prefix('$') else { return Ok(value) };
        let Some((name, other_key)) = reference.split_once(':') else {
            // A random password may well start with `$`.
            return Ok(self.secret.get(reference).map_or(value, |other| other.trim()));
        };
        // Taking a broken reference literally would accept a secret that anyone can guess.
        let other =
            self.referable.iter().find(|secret| secret.name == name).and_then(|secret| secret.data.get(other_key));
        match other.map(|other| other.trim()).filter(|other| !other.is_empty()) {
            None => Err(SettingError::BrokenReference { place: place.into() }),
            Some(found) => Ok(found),
        }
    }
}
