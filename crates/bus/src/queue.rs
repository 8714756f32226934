//! The work queue that all renderers share.

use std::{pin::pin, time::Duration};

use anyhow::anyhow;
use async_nats::jetstream::{
    self, AckKind,
    consumer::{PullConsumer, pull},
};
use futures::StreamExt;
use swell_proto::RenderRequest;
use swell_telemetry::TraceParent;
use swell_util::Backoff;

pub use crate::stage::{QUICK, SLOW};
use crate::{Address, Bus, Stage, envelope::Envelope, streams};

/// How soon the work of a renderer that died goes to another.
const ACK_WAIT: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(2);
const PULL_LIFE: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// After so many tries, a request is left for the repo-watcher to repeat.
const MAX_DELIVERIES: i64 = 30;

/// A renderer pulls the requests of one lane from a queue.
pub struct Queue {
    bus: Bus,
    lane: Stage<RenderRequest>,
    consumer: Option<PullConsumer>,
}

/// A renderer has taken this request from the queue, and must settle it.
pub struct Taken {
    pub cluster: String,
    pub request: RenderRequest,
    pub trace: TraceParent,
    message: jetstream::Message,
    deliveries: i64,
}

impl Queue {
    pub fn new(bus: &Bus, lane: Stage<RenderRequest>) -> Self {
        Self { bus: bus.clone(), lane, consumer: None }
    }

    /// Pulls one request. Call it only when free to start: nothing is fetched ahead, where it would
    /// wait while another renderer idles.
    pub async fn take(&mut self) -> Taken {
        self.bus.wait_until_ready().await;
        let mut epoch = self.bus.epoch();
        let mut backoff = Backoff::default();
        loop {
            epoch.mark_unchanged();
            tokio::select! {
                pulled = self.pull() => match pulled {
                    Ok(Some(taken)) => return taken,
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!(lane = self.lane.name, "cannot pull from the queue: {error:#}");
                        self.bus.recheck_streams();
                        let _ = tokio::time::timeout(backoff.next_delay(), epoch.changed()).await;
                    }
                },
                Ok(()) = epoch.changed() => {}
            }
        }
    }

    async fn pull(&mut self) -> anyhow::Result<Option<Taken>> {
        // The consumer is put back only after a success, so after any failure it is looked up again.
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => {
                let config = pull::Config {
                    durable_name: Some(self.lane.name.into()),
                    filter_subject: self.lane.filter(),
                    ack_wait: ACK_WAIT,
                    max_ack_pending: -1,
                    ..Default::default()
                };
                let stream = self.bus.jetstream().get_stream_no_info(streams::RENDERS).await?;
                stream.get_or_create_consumer(self.lane.name, config).await?
            }
        };
        let mut batch = consumer.batch().max_messages(1).expires(PULL_LIFE).messages().await?;
        let Some(message) = batch.next().await.transpose().map_err(|error| anyhow!(error))? else { return Ok(None) };
        self.consumer = Some(consumer);

        let envelope = Envelope::received(message.headers.as_ref(), message.payload.clone());
        let (Some(address), Ok(request)) = (Address::from_subject(&message.subject), envelope.decode()) else {
            tracing::warn!(subject = %message.subject, "dropping an unreadable render request");
            let _ = message.ack().await;
            return Ok(None);
        };
        let deliveries = message.info().map_or(1, |info| info.delivered);
        Ok(Some(Taken { cluster: address.cluster, request, trace: envelope.trace, message, deliveries }))
    }
}

impl Taken {
    /// Holds the request while the work runs. If the work fails, the request goes back in the queue.
    pub async fn settle(&self, work: impl Future<Output = anyhow::Result<()>>) {
        let mut work = pin!(work);
        let result = loop {
            match tokio::time::timeout(HEARTBEAT, &mut work).await {
                Ok(result) => break result,
                Err(_) => drop(self.message.ack_with(AckKind::Progress).await),
            }
        };
        if let Err(error) = &result {
            tracing::warn!(deliveries = self.deliveries, "cannot answer a render request: {error:#}");
        }
        let again = result.is_err() && self.deliveries < MAX_DELIVERIES;
        // A lost acknowledgement costs one more delivery, which finds the job gone.
        let _ = self.message.ack_with(if again { AckKind::Nak(Some(RETRY_DELAY)) } else { AckKind::Ack }).await;
    }
}
