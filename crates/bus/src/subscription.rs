//! Follows one stage: first what the bus holds, then every change.

use std::{
    future::poll_fn,
    task::Poll,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow};
use async_nats::jetstream::{self, consumer::push::OrderedConfig};
use futures::StreamExt;
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{Address, Bus, Stage, envelope::Envelope, stage, streams};

/// How long a subscriber may be away and still learn of a removal.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// A replay stalls if its last message is purged before it is delivered.
const REPLAY_STALL: Duration = Duration::from_secs(10);

/// An update is one thing that a subscription reports.
#[derive(Debug)]
pub enum Update<E> {
    /// A replay begins: at first, and whenever the bus may have lost something. A level that has not
    /// come again by [`Update::CaughtUp`] is not on the bus, which does not mean it was removed.
    Reset,
    Put {
        address: Address,
        event: E,
        trace: TraceParent,
    },
    Removed {
        address: Address,
    },
    CaughtUp,
}

/// A subscription yields the levels of one stage, and replays them whenever the bus may have lost something.
pub struct Subscription<E> {
    updates: mpsc::Receiver<Update<E>>,
    _reader: AbortOnDropHandle<()>,
}

impl Bus {
    pub fn subscribe<E: prost::Message + Default + 'static>(&self, stage: Stage<E>) -> Subscription<E> {
        Subscription::start(self.clone(), stage, self.filter(stage), false)
    }

    /// Follows the Intents of one cluster only.
    pub fn subscribe_to_intents_of(&self, cluster: &str) -> Subscription<swell_proto::Intent> {
        Subscription::start(self.clone(), stage::INTENT, stage::INTENT.filter_in(cluster), false)
    }

    /// Each replay waits for the controller to bring the Intents up to date.
    pub fn subscribe_to_confirmed_intents(&self) -> Subscription<swell_proto::Intent> {
        Subscription::start(self.clone(), stage::INTENT, self.filter(stage::INTENT), true)
    }
}

impl<E: prost::Message + Default + 'static> Subscription<E> {
    fn start(bus: Bus, stage: Stage<E>, filter: String, confirms: bool) -> Self {
        let (sender, updates) = mpsc::channel(64);
        Self {
            updates,
            _reader: AbortOnDropHandle::new(tokio::spawn(read_forever(bus, stage, filter, confirms, sender))),
        }
    }

    /// Safe to use in `select!`.
    pub async fn next(&mut self) -> Update<E> {
        match self.updates.recv().await {
            Some(update) => update,
            // The reader ends only with the runtime.
            None => std::future::pending().await,
        }
    }
}

async fn read_forever<E: prost::Message + Default>(
    bus: Bus,
    stage: Stage<E>,
    filter: String,
    confirms: bool,
    updates: mpsc::Sender<Update<E>>,
) {
    bus.wait_until_ready().await;
    let mut epoch = bus.epoch();
    let mut backoff = Backoff::default();
    while !updates.is_closed() {
        epoch.mark_unchanged();
        // The consumer wakes this task when the connection is lost. It is dropped before it can start to
        // mend itself, which a spoke may not do, and which the next epoch's replay makes needless.
        let disconnected = poll_fn(|_| if bus.is_connected() { Poll::Pending } else { Poll::Ready(()) });
        let replay = async {
            if confirms {
                bus.confirm_intents().await;
            }
            read(&bus, &filter, &updates).await
        };
        tokio::select! {
            biased;
            () = disconnected => drop(epoch.changed().await),
            Err(error) = replay => {
                tracing::debug!(stage = stage.name, "subscribing again: {error:#}");
                bus.recheck_streams();
                let _ = tokio::time::timeout(backoff.next_delay(), epoch.changed()).await;
            }
            Ok(()) = epoch.changed() => backoff.reset(),
        }
    }
}

async fn read<E: prost::Message + Default>(
    bus: &Bus,
    filter: &str,
    updates: &mpsc::Sender<Update<E>>,
) -> anyhow::Result<std::convert::Infallible> {
    let send = async |update| updates.send(update).await.map_err(|_| anyhow!("nobody listens"));
    let stream = bus.jetstream().get_stream_no_info(streams::LEVELS).await?;
    let config = OrderedConfig {
        deliver_subject: bus.client().new_inbox(),
        // With a name, the request carries the filter in its subject, where NATS can check a spoke's right to it.
        name: Some(format!("{:032x}", rand::random::<u128>())),
        filter_subject: filter.to_owned(),
        ..Default::default()
    };
    let consumer = stream.create_consumer(config).await?;
    let mut pending = consumer.cached_info().num_pending;
    let mut messages = consumer.messages().await?;

    send(Update::Reset).await?;
    let mut replaying = true;
    loop {
        if replaying && pending == 0 {
            replaying = false;
            send(Update::CaughtUp).await?;
        }
        let message = match replaying {
            true => tokio::time::timeout(REPLAY_STALL, messages.next()).await?,
            false => messages.next().await,
        };
        let message = message.context("the consumer ended")??;
        let info = message.info().map_err(|error| anyhow!(error))?;
        pending = info.pending;

        let envelope = Envelope::received(message.headers.as_ref(), message.payload.clone());
        let Some(address) = Address::from_subject(&message.subject) else { continue };
        if envelope.tombstone {
            if bus.spoke().is_none() {
                collect_if_old(&stream, &message, &info).await;
            }
            send(Update::Removed { address }).await?;
            continue;
        }
        match envelope.decode() {
            Ok(event) => send(Update::Put { address, event, trace: envelope.trace }).await?,
            Err(error) => tracing::warn!(subject = %message.subject, "skipping an unreadable event: {error:#}"),
        }
    }
}

async fn collect_if_old(
    stream: &jetstream::stream::Stream<()>,
    message: &jetstream::Message,
    info: &jetstream::message::Info<'_>,
) {
    if SystemTime::from(info.published).elapsed().is_ok_and(|age| age > TOMBSTONE_LIFE) {
        // Another subscriber may have been first.
        let _ = stream.purge().filter(message.subject.as_str()).sequence(info.stream_sequence + 1).await;
    }
}
