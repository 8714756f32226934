//! Tells the repo-watcher which plugin sidecars this renderer has, so that it plans renders for them.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use parking_lot::Mutex;
use swell_bus::Bus;
use swell_proto::{SidecarList, SidecarStep, sidecars_client::SidecarsClient};
use swell_render::{Delegate, Error, process::Limits};
use swell_service::rpc;
use swell_sidecar::{Sidecar, sidecars_in, socket_folder};
use tokio::time::{Instant, sleep, timeout};

const SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// The repo-watcher forgets an announcement after a minute, and when it restarts.
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// Follows the sockets of this renderer's sidecars.
pub struct Sidecars {
    id: String,
    repo_watcher: SidecarsClient<rpc::Channel>,
    /// By name: whether the sidecar has discovery rules.
    known: Mutex<BTreeMap<String, bool>>,
}

impl Sidecars {
    pub fn new(bus: &Bus) -> anyhow::Result<Self> {
        // A renderer learns the repo-watcher's address only from the bus, and nothing can listen on port 0.
        let channel = rpc::channel_to_repo_watcher(bus, SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        Ok(Self {
            id: format!("{:016x}", rand::random::<u64>()),
            repo_watcher: SidecarsClient::new(channel).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
            known: Mutex::default(),
        })
    }

    /// Returns once there are so many sockets. Until then, a plugin's source might be taken for plain files.
    pub async fn wait_for(&self, count: usize) {
        let mut warned_at = Instant::now();
        while sockets().map_or(0, |sockets| sockets.len()) < count {
            if warned_at.elapsed() > WARNING_INTERVAL {
                tracing::warn!("waiting for the sockets of {count} plugin sidecars in {}", socket_folder().display());
                warned_at = Instant::now();
            }
            sleep(SCAN_INTERVAL).await;
        }
    }

    /// Returns the names of the sidecars that have discovery rules now.
    pub async fn discovering(&self) -> anyhow::Result<Vec<String>> {
        let found = self.scan(false).await?;
        Ok(found.into_iter().filter(|(_, discovers)| *discovers).map(|(name, _)| name).collect())
    }

    pub async fn announce(&self) -> anyhow::Result<()> {
        let list = SidecarList { renderer: self.id.clone(), sidecars: self.known.lock().clone() };
        let mut repo_watcher = self.repo_watcher.clone();
        let answer = timeout(ANNOUNCE_INTERVAL, repo_watcher.announce(list)).await;
        answer.context("the repo-watcher does not answer")?.context("cannot announce the plugin sidecars")?;
        Ok(())
    }

    /// A renderer that has never had a sidecar says nothing.
    pub async fn announce_forever(&self) {
        let (mut announced, mut announced_at) = (BTreeMap::new(), Instant::now());
        loop {
            let is_due = announced_at.elapsed() > ANNOUNCE_INTERVAL;
            if let Ok(found) = self.scan(is_due).await
                && (found != announced || (is_due && !found.is_empty()))
            {
                match self.announce().await {
                    Ok(()) => (announced, announced_at) = (found, Instant::now()),
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
            sleep(if socket_folder().exists() { SCAN_INTERVAL } else { Duration::from_secs(1) }).await;
        }
    }

    /// Returns the way to have one step of a job rendered with credentials, which only the repo-watcher holds.
    pub fn delegate(&self, sequence: u64, step: u32) -> Delegate {
        let repo_watcher = self.repo_watcher.clone();
        Arc::new(move |sidecar: String, limits: Limits| {
            let (timeout_seconds, max_bytes) = (limits.time.as_secs(), limits.output_bytes as u64);
            let request = SidecarStep { sequence, step, sidecar, timeout_seconds, max_bytes };
            let mut repo_watcher = repo_watcher.clone();
            Box::pin(async move {
                let answer = repo_watcher.generate_with_credentials(request).await;
                let output = answer.map_err(|status| Error::transient(status.message()))?.into_inner();
                if output.error.is_empty() { Ok(output.documents) } else { Err(Error::transient(output.error)) }
            })
        })
    }

    /// Asks each new sidecar whether it has discovery rules, and with `asks_again` the known ones too.
    async fn scan(&self, asks_again: bool) -> anyhow::Result<BTreeMap<String, bool>> {
        let mut found = BTreeMap::new();
        for sidecar in sockets()? {
            let known = self.known.lock().get(&sidecar.name).copied();
            let discovers = match known {
                Some(discovers) if !asks_again => discovers,
                // One that has never answered may have rules, so no source is rendered without it.
                _ => sidecar.configuration().await.map_or(known.unwrap_or(true), |it| it.has_discovery_rules),
            };
            found.insert(sidecar.name, discovers);
        }
        self.known.lock().clone_from(&found);
        Ok(found)
    }
}

fn sockets() -> anyhow::Result<Vec<Sidecar>> {
    let folder = socket_folder();
    sidecars_in(&folder).with_context(|| format!("cannot list the plugins' sockets in {}", folder.display()))
}
