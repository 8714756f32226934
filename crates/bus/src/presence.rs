//! Shards' heartbeats. They go over core NATS, since an old one means nothing.

use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};
use prost::Message;
use swell_proto::Heartbeat;

use crate::{Address, Bus, Stage, stage::HUB};

pub(crate) const PRESENCE: Stage<Heartbeat> = Stage::new("presence");
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// A shard has sent this heartbeat.
pub struct Heard {
    pub shard: String,
    pub heartbeat: Heartbeat,
}

impl Bus {
    /// A heartbeat is dropped, not queued, while NATS cannot be reached.
    pub async fn beat(&self, shard: &str, heartbeat: &Heartbeat) {
        let stall = self.stall().map(|stall| stall.to_string()).unwrap_or_default();
        let heartbeat = Heartbeat { stall, ..heartbeat.clone() };
        let send = async {
            let subject = PRESENCE.subject(&Address::new(self.own_cluster(), shard));
            self.client().publish(subject, heartbeat.encode_to_vec().into()).await.ok()?;
            self.client().flush().await.ok()
        };
        if self.is_connected() {
            let _ = tokio::time::timeout(SEND_TIMEOUT, send).await;
        }
    }

    /// Follows the shards that may serve the same clusters as this one, itself included.
    pub async fn peers_heartbeats(&self) -> anyhow::Result<impl Stream<Item = Heard> + use<>> {
        self.hear(PRESENCE.filter_in(self.own_cluster())).await
    }

    /// Follows the hub's shards and all spokes.
    pub async fn all_heartbeats(&self) -> anyhow::Result<impl Stream<Item = Heard> + use<>> {
        self.hear(PRESENCE.filter()).await
    }

    async fn hear(&self, filter: String) -> anyhow::Result<impl Stream<Item = Heard> + use<>> {
        let messages = self.client().subscribe(filter).await.context("cannot listen for shards")?;
        Ok(messages.filter_map(|message| std::future::ready(read(&message.subject, &message.payload))))
    }

    /// Returns the cluster in this process's own subjects: a spoke's cluster, or [`HUB`].
    pub(crate) fn own_cluster(&self) -> &str {
        self.spoke().map_or(HUB, |spoke| &spoke.cluster)
    }
}

fn read(subject: &str, payload: &[u8]) -> Option<Heard> {
    let (address, mut heartbeat) = (Address::from_subject(subject)?, Heartbeat::decode(payload).ok()?);
    if address.cluster != HUB {
        heartbeat.claimed.retain(|cluster| *cluster == address.cluster);
        heartbeat.attended.retain(|cluster| *cluster == address.cluster);
    }
    Some(Heard { shard: address.name, heartbeat })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spoke_speaks_only_for_its_own_cluster() {
        let payload = Heartbeat { attended: vec!["c1".into(), "c2".into()], ..Heartbeat::default() }.encode_to_vec();
        let attended = |subject| read(subject, &payload).unwrap().heartbeat.attended;
        assert_eq!(attended("swell.v1.c1.presence.a"), ["c1"]);
        assert_eq!(attended("swell.v1._hub.presence.a"), ["c1", "c2"]);
    }
}
