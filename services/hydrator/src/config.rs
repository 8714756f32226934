//! What the hub says about pushing: the settings, write Secrets, known hosts and CAs.

use std::sync::Arc;

use swell_access::Credentials;
use swell_api::{
    hydrator,
    names::{SECRET_TYPE, WRITE_SECRET_TYPES},
};
use swell_cluster::{Data, Hub, Secret, Watched, loaded};
use swell_hydration::Style;
use swell_policy::settings::Settings;
use tokio::sync::watch;

/// Holds one snapshot of the hub's settings and write credentials.
pub struct Config {
    pub style: Style,
    secrets: Arc<Vec<Secret>>,
    known_hosts: Arc<Data>,
    authorities: Arc<Data>,
}

impl Config {
    pub fn credentials(&self) -> Credentials {
        self.credentials_in(&self.secrets)
    }

    /// The hub's trust in servers, with these write Secrets in place of its own.
    pub fn credentials_in(&self, secrets: &[Secret]) -> Credentials {
        Credentials::for_writing(secrets, &self.known_hosts, &self.authorities)
    }
}

/// The other namespaces that may hold Applications; `None` while the hydrator is off.
pub fn scope(settings: &Settings) -> Option<String> {
    (settings.parameter(hydrator::ENABLED) == "true").then(|| settings.parameter("application.namespaces").to_owned())
}

struct Watches {
    settings: Watched<Settings>,
    secrets: Watched<Vec<Secret>>,
    known_hosts: Watched<Data>,
    authorities: Watched<Data>,
}

impl Watches {
    async fn current(&mut self) -> Arc<Config> {
        let style = Style::read(&loaded(&mut self.settings).await.config);
        let secrets = loaded(&mut self.secrets).await;
        let known_hosts = loaded(&mut self.known_hosts).await;
        let authorities = loaded(&mut self.authorities).await;
        Arc::new(Config { style, secrets, known_hosts, authorities })
    }
}

/// Returns once everything has been read: an unknown Secret is not an absent one.
pub async fn follow(hub: &Hub) -> watch::Receiver<Arc<Config>> {
    let mut watches = Watches {
        settings: hub.settings(),
        secrets: hub.secrets(&format!("{SECRET_TYPE} in ({})", WRITE_SECRET_TYPES.join(","))),
        known_hosts: hub.config_map("argocd-ssh-known-hosts-cm"),
        authorities: hub.config_map("argocd-tls-certs-cm"),
    };
    let (sender, receiver) = watch::channel(watches.current().await);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(()) = watches.settings.changed() => {}
                Ok(()) = watches.secrets.changed() => {}
                Ok(()) = watches.known_hosts.changed() => {}
                Ok(()) = watches.authorities.changed() => {}
                () = sender.closed() => return,
            }
            sender.send_replace(watches.current().await);
        }
    });
    receiver
}
