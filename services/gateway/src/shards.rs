//! Which shard serves which cluster, by their heartbeats.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::StreamExt;
use parking_lot::Mutex;
use swell_bus::{Bus, Heard};
use swell_proto::Heartbeat;

/// Heartbeats come every second.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

/// This holds each shard's last heartbeat.
#[derive(Default)]
pub struct Shards(Mutex<HashMap<String, (Instant, Heartbeat)>>);

impl Shards {
    pub async fn follow(&self, bus: &Bus) -> anyhow::Result<()> {
        let mut heartbeats = std::pin::pin!(bus.all_heartbeats().await?);
        while let Some(Heard { shard, heartbeat }) = heartbeats.next().await {
            let mut shards = self.0.lock();
            if shards.insert(shard, (Instant::now(), heartbeat)).is_none() {
                shards.retain(|_, (heard, _)| heard.elapsed() < HEARTBEAT_TIMEOUT);
            }
        }
        Ok(())
    }

    /// The shard's name, by the cluster's id.
    pub fn holders(&self) -> HashMap<String, String> {
        let mut holders = HashMap::new();
        for (id, (_, heartbeat)) in self.0.lock().iter().filter(|(_, (heard, _))| heard.elapsed() < HEARTBEAT_TIMEOUT) {
            let name = if heartbeat.host.is_empty() { format!("shard-{id:.8}") } else { heartbeat.host.clone() };
            holders.extend(heartbeat.attended.iter().map(|cluster| (cluster.clone(), name.clone())));
        }
        holders
    }
}
