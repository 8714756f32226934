//! What the gateway reads from `argocd-cm`, `argocd-secret` and the list of logouts.

use std::sync::Arc;

use swell_cluster::{Data, Hub, Secret, Watched, loaded};
use swell_policy::settings;

use crate::login::logouts;

const LIMIT_KEY: &str = "webhook.maxPayloadSizeMB";
const DEFAULT_LIMIT_MB: u16 = 50;
const REFERABLE: &str = "app.kubernetes.io/part-of=argocd";

#[derive(Clone)]
pub struct Settings {
    config: Watched<settings::Settings>,
    secret: Watched<Data>,
    referable: Watched<Vec<Secret>>,
    logouts: Watched<Data>,
}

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
            referable: hub.secrets(REFERABLE),
            logouts: hub.secret(logouts::SECRET),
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
    pub fn payload_limit(&self) -> Result<usize, String> {
        let megabytes = match self.config.get(LIMIT_KEY).map(|text| text.trim()).filter(|text| !text.is_empty()) {
            None => Some(DEFAULT_LIMIT_MB),
            Some(text) => text.parse().ok().filter(|megabytes| *megabytes > 0),
        };
        let invalid = || format!("{LIMIT_KEY} in argocd-cm must be a whole number from 1 to {}", u16::MAX);
        Ok(usize::from(megabytes.ok_or_else(invalid)?) << 20)
    }

    /// A value of `argocd-secret`, which may point to another as `$key` or `$secret:key`.
    pub fn secret(&self, key: &str) -> Result<Option<&str>, String> {
        let Some(value) = self.secret.get(key).map(|value| value.trim()).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        self.resolve(&format!("{key} in argocd-secret"), value).map(Some)
    }

    /// Follows `$key` or `$secret:key`. Any other value stands for itself.
    pub fn resolve<'a>(&'a self, place: &str, value: &'a str) -> Result<&'a str, String> {
        let Some(reference) = value.strip_prefix('$') else { return Ok(value) };
        let Some((name, other_key)) = reference.split_once(':') else {
            // A random password may well start with `$`.
            return Ok(self.secret.get(reference).map_or(value, |other| other.trim()));
        };
        // Taking a broken reference literally would accept a secret that anyone can guess.
        let other =
            self.referable.iter().find(|secret| secret.name == name).and_then(|secret| secret.data.get(other_key));
        match other.map(|other| other.trim()).filter(|other| !other.is_empty()) {
            None => Err(format!("{place} refers to a key that no Secret labelled {REFERABLE} has")),
            Some(found) => Ok(found),
        }
    }
}
