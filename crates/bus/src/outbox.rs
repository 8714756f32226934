//! A publisher's latest levels, and the task that gets them onto the bus.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_nats::jetstream::context::PublishErrorKind;
use futures::future::join_all;
use parking_lot::Mutex;
use swell_telemetry::metrics::{Queue, Waiting};
use swell_util::Backoff;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{Address, Bus, Stage, envelope::Envelope};

/// Repairs a write that JetStream acknowledged and then lost without dropping the connection.
const SWEEP: Duration = Duration::from_secs(15 * 60);
const BATCH: usize = 256;

static UNPUBLISHED: Queue = Queue::new("outbox");

/// An outbox publishes levels, and never blocks or fails: a burst collapses to its last level, an equal level is
/// skipped, and whatever could not be sent is sent when the bus is back.
///
/// A tombstone takes the place of a level that is too large for NATS, so that nobody acts on the one before it.
#[derive(Clone)]
pub struct Outbox {
    shared: Arc<Shared>,
    _sender: Arc<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    queued: Notify,
    sent: Notify,
}

#[derive(Default)]
struct State {
    levels: HashMap<String, Level>,
    queue: VecDeque<String>,
}

struct Level {
    envelope: Envelope,
    delivery: Delivery,
    waiting: Option<Waiting>,
    is_too_large: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Queued,
    InFlight,
    Done,
}

impl State {
    /// Returns whether the level is new, and so has to be sent.
    fn set(&mut self, subject: &str, envelope: Envelope) -> bool {
        match self.levels.get_mut(subject) {
            Some(Level { envelope: old, .. })
                if old.payload == envelope.payload && old.tombstone == envelope.tombstone =>
            {
                return false;
            }
            Some(level) => {
                level.envelope = envelope;
                level.is_too_large = false;
            }
            None => {
                let level = Level { envelope, delivery: Delivery::Done, waiting: None, is_too_large: false };
                self.levels.insert(subject.to_owned(), level);
            }
        }
        self.enqueue(subject);
        true
    }

    fn enqueue(&mut self, subject: &str) {
        if let Some(level) = self.levels.get_mut(subject)
            && level.delivery != Delivery::Queued
        {
            level.delivery = Delivery::Queued;
            level.waiting.get_or_insert_with(|| UNPUBLISHED.enter());
            self.queue.push_back(subject.to_owned());
        }
    }

    fn enqueue_all(&mut self) {
        // The server's limit may have been raised.
        self.levels.values_mut().for_each(|level| level.is_too_large = false);
        for subject in self.levels.keys().cloned().collect::<Vec<_>>() {
            self.enqueue(&subject);
        }
    }

    fn take_batch(&mut self) -> Vec<(String, Envelope)> {
        let mut batch = Vec::new();
        while batch.len() < BATCH
            && let Some(subject) = self.queue.pop_front()
        {
            if let Some(level) = self.levels.get_mut(&subject).filter(|level| level.delivery == Delivery::Queued) {
                level.delivery = Delivery::InFlight;
                batch.push((subject, if level.is_too_large { Envelope::tombstone() } else { level.envelope.clone() }));
            }
        }
        batch
    }

    /// Queues a tombstone in place of the level that was sent, unless another has been set since.
    fn refuse(&mut self, subject: &str) {
        if let Some(level) = self.levels.get_mut(subject).filter(|level| level.delivery == Delivery::InFlight) {
            level.is_too_large = true;
            self.enqueue(subject);
        }
    }

    fn finish(&mut self, subject: &str) {
        match self.levels.get_mut(subject).filter(|level| level.delivery == Delivery::InFlight) {
            Some(level) if level.envelope.tombstone => drop(self.levels.remove(subject)),
            Some(level) => {
                level.delivery = Delivery::Done;
                level.waiting = None;
            }
            None => {}
        }
    }
}

impl Bus {
    pub fn outbox(&self) -> Outbox {
        let shared = Arc::<Shared>::default();
        let sender = AbortOnDropHandle::new(tokio::spawn(send_forever(self.clone(), shared.clone())));
        Outbox { shared, _sender: Arc::new(sender) }
    }
}

impl Outbox {
    /// Sets a level. It carries the current span's trace.
    pub fn put<E: prost::Message>(&self, stage: Stage<E>, address: &Address, event: &E) {
        self.set(stage.subject(address), Envelope::of(event));
    }

    /// Publishes a tombstone.
    pub fn remove<E>(&self, stage: Stage<E>, address: &Address) {
        self.set(stage.subject(address), Envelope::tombstone());
    }

    /// Stops repeating a level that is now someone else's to publish.
    pub fn forget<E>(&self, stage: Stage<E>, address: &Address) {
        self.shared.state.lock().levels.remove(&stage.subject(address));
        self.shared.sent.notify_waiters();
    }

    /// Sends a level again, as when another publisher has overwritten it.
    pub fn repeat<E>(&self, stage: Stage<E>, address: &Address) {
        self.shared.state.lock().enqueue(&stage.subject(address));
        self.shared.queued.notify_one();
    }

    /// Waits until JetStream holds nothing older than the subject's latest level. Returns false if it holds a tombstone
    /// in its place, because the level is too large.
    pub async fn delivered<E>(&self, stage: Stage<E>, address: &Address) -> bool {
        let subject = stage.subject(address);
        self.wait(|state| state.levels.get(&subject).is_none_or(|level| level.delivery == Delivery::Done)).await;
        self.shared.state.lock().levels.get(&subject).is_none_or(|level| !level.is_too_large)
    }

    /// Waits until JetStream has acknowledged everything.
    pub async fn drained(&self) {
        self.wait(|state| state.levels.values().all(|level| level.delivery == Delivery::Done)).await;
    }

    async fn wait(&self, done: impl Fn(&State) -> bool) {
        loop {
            let sent = self.shared.sent.notified();
            if done(&self.shared.state.lock()) {
                return;
            }
            sent.await;
        }
    }

    fn set(&self, subject: String, envelope: Envelope) {
        if self.shared.state.lock().set(&subject, envelope) {
            self.shared.queued.notify_one();
        }
    }
}

async fn send_forever(bus: Bus, shared: Arc<Shared>) {
    bus.wait_until_ready().await;
    let mut epoch = bus.epoch();
    epoch.mark_unchanged();
    let mut sweep = tokio::time::interval_at(tokio::time::Instant::now() + SWEEP, SWEEP);
    let mut backoff = Backoff::default();
    loop {
        let batch = shared.state.lock().take_batch();
        let pause = if batch.is_empty() {
            None
        } else if send_batch(&bus, &shared, batch).await {
            backoff.reset();
            continue;
        } else {
            Some(backoff.next_delay())
        };
        tokio::select! {
            () = shared.queued.notified(), if pause.is_none() => {}
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            Ok(()) = epoch.changed() => shared.state.lock().enqueue_all(),
            _ = sweep.tick() => shared.state.lock().enqueue_all(),
        }
    }
}

/// Returns whether nothing needs another try.
async fn send_batch(bus: &Bus, shared: &Shared, batch: Vec<(String, Envelope)>) -> bool {
    let results = join_all(batch.iter().map(|(subject, envelope)| bus.send(subject.clone(), envelope, None))).await;
    let mut state = shared.state.lock();
    let mut failure = None;
    for ((subject, envelope), result) in batch.iter().zip(results) {
        match result {
            Ok(()) => state.finish(subject),
            Err(error) if error.kind() == PublishErrorKind::MaxPayloadExceeded && !envelope.tombstone => {
                tracing::error!(subject, "an event is too large for NATS: raise its max_payload");
                state.refuse(subject);
            }
            Err(error) => {
                state.enqueue(subject);
                failure = Some(error);
            }
        }
    }
    shared.sent.notify_waiters();
    failure.inspect(|error| tracing::warn!(%error, "cannot publish; will try again")).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(text: &str) -> Envelope {
        Envelope::of(&swell_proto::Desired { error: text.into(), ..Default::default() })
    }

    fn tombstones(state: &mut State) -> Vec<bool> {
        state.take_batch().iter().map(|(_, envelope)| envelope.tombstone).collect()
    }

    #[test]
    fn a_level_that_is_too_large_is_withdrawn_until_it_changes_or_the_server_may_take_it() {
        let mut state = State::default();
        state.set("a", level("large"));
        assert_eq!(tombstones(&mut state), [false]);
        state.refuse("a");
        assert_eq!(tombstones(&mut state), [true]);
        state.finish("a");
        assert!(!state.set("a", level("large")) && state.levels["a"].is_too_large);

        state.enqueue_all();
        assert_eq!(tombstones(&mut state), [false]);
        // The refusal is about the level before, and must not withdraw this one.
        state.set("a", level("small"));
        state.refuse("a");
        assert_eq!(tombstones(&mut state), [false]);
    }
}
