//! Lets a subscriber have the Intents on the bus brought up to date before it reads them.
//!
//! A bus that was restored from an old copy looks like any other. Believing it would resume old operations, and bring
//! deleted Applications back.

use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};
use swell_util::Backoff;

use crate::{Address, Bus, Stage, stage::HUB};

/// Requests over core NATS. A spoke asks under its own cluster, and a shard of the hub under `_hub`.
pub(crate) const CONFIRM: Stage<()> = Stage::new("confirm");
pub(crate) const INTENTS: &str = "intents";
/// It doubles with each request that is not answered in time, since a large fleet takes a while.
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// A subscriber asks the controller to publish the current Intents again, and waits until it has.
pub struct ResyncRequest {
    /// The cluster whose Intents it reads; `None` for all.
    pub cluster: Option<String>,
    bus: Bus,
    reply: async_nats::Subject,
}

impl ResyncRequest {
    /// Call it once JetStream holds only current Intents.
    pub async fn ack(self) {
        // If this is lost, the subscriber asks again.
        let _ = self.bus.client().publish(self.reply, Vec::new().into()).await;
    }
}

/// A spoke must not get the hub to publish where the spoke itself may not.
pub(crate) fn inbox_of(request: async_nats::Message) -> Option<async_nats::Subject> {
    request.reply.filter(|reply| reply.starts_with("_INBOX"))
}

impl Bus {
    pub async fn resync_requests(&self) -> anyhow::Result<impl Stream<Item = ResyncRequest> + use<>> {
        let filter = CONFIRM.subject(&Address::new("*", INTENTS));
        let (requests, bus) =
            (self.client().subscribe(filter).await.context("cannot listen for shards")?, self.clone());
        Ok(requests.filter_map(move |request| {
            let asker = Address::from_subject(&request.subject).map(|address| address.cluster);
            let cluster = asker.filter(|cluster| cluster != HUB);
            std::future::ready(inbox_of(request).map(|reply| ResyncRequest { cluster, bus: bus.clone(), reply }))
        }))
    }

    /// Waits for as long as no controller runs.
    pub(crate) async fn confirm_intents(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
        let mut timeout = FIRST_TIMEOUT;
        let subject = CONFIRM.subject(&Address::new(self.own_cluster(), INTENTS));
        for tries in 1_u64.. {
            let request = async_nats::Request::new().timeout(Some(timeout));
            match self.client().send_request(subject.clone(), request).await {
                Ok(_) => return,
                Err(error) if error.kind() == async_nats::RequestErrorKind::TimedOut => {
                    timeout = MAX_TIMEOUT.min(timeout * 2);
                }
                Err(_) => backoff.wait().await,
            }
            if tries == 20 {
                tracing::warn!("waiting for a controller to confirm what NATS holds");
            }
        }
    }
}
