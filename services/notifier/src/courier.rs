//! Delivers one letter, for as long as that takes. Each recipient has turns of its own, so none waits for another.

use std::{sync::Arc, time::Duration};

use swell_telemetry::metrics::Counters;
use swell_util::{Backoff, WeakMap};
use tokio::{
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::Letter,
    receivers::{Failure, TIMEOUT, Threads},
    subscriptions::Destination,
    warnings::Warnings,
    world::World,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(300);
const LIFE_SECONDS: i64 = 24 * 3600;

static DELIVERIES: Counters = Counters::new(
    "argocd_notifications_deliveries_total",
    "Tries at delivering a notification.",
    &["trigger", "service", "succeeded"],
);
pub static DROPPED: Counters =
    Counters::new("swell_notifications_dropped_total", "Notifications that were given up.", &[]);

pub struct Courier {
    pub world: watch::Receiver<Arc<World>>,
    pub shutdown: CancellationToken,
    threads: Threads,
    turns: WeakMap<Destination, Semaphore>,
}

impl Courier {
    pub fn new(world: watch::Receiver<Arc<World>>, shutdown: CancellationToken) -> Self {
        DROPPED.add(&[], 0);
        Self { world, shutdown, threads: Threads::default(), turns: WeakMap::default() }
    }

    /// Returns once it is delivered or given up; or with false at a shutdown, though never in the middle of a try.
    pub async fn deliver(&self, letter: &Letter, warnings: &Warnings) -> bool {
        let (mut worlds, mut backoff) = (self.world.clone(), Backoff::new(FIRST_PAUSE, MAX_DELAY));
        let receiver = worlds.borrow().config.receivers.get(&letter.to.service).map(|receiver| receiver.at_once());
        let (turns, mut is_first) = (self.turns_of(&letter.to, receiver.unwrap_or(1)), true);
        loop {
            let Some(turn) = self.shutdown.run_until_cancelled(turns.acquire()).await else { return false };
            let world = worlds.borrow_and_update().clone();
            let outcome = self.try_once(letter, &world).await;
            DELIVERIES.add(&[&letter.trigger, &letter.to.service, &outcome.is_ok().to_string()], 1);
            let Err(Failure { reason, is_final, pause }) = outcome else {
                tracing::info!(trigger = letter.trigger, receiver = letter.to.service, "notified");
                return true;
            };
            let (trigger, to) = (&letter.trigger, &letter.to);
            if is_final || jiff::Timestamp::now().as_second() - letter.written > LIFE_SECONDS {
                DROPPED.add(&[], 1);
                warnings.say("NotificationDropped", &format!("gave up {trigger} for {to}: {reason}"), &world.config);
                return true;
            }
            if std::mem::take(&mut is_first) {
                let message = format!("cannot deliver {trigger} to {to}, and will try again: {reason}");
                warnings.say("NotificationDelayed", &message, &world.config);
            }
            let rest = async {
                // The turn is kept, since the receiver has asked everyone to wait.
                sleep(pause.min(MAX_DELAY)).await;
                drop(turn);
                // New settings may be what it was waiting for.
                let _ = timeout(backoff.next_delay(), worlds.changed()).await;
            };
            if self.shutdown.run_until_cancelled(rest).await.is_none() {
                return false;
            }
        }
    }

    async fn try_once(&self, letter: &Letter, world: &World) -> Result<(), Failure> {
        let receiver = world.config.receivers.get(&letter.to.service);
        let receiver = receiver.ok_or_else(|| Failure::passing("there is no such service any more"))?;
        let sent = timeout(TIMEOUT, receiver.send(letter, &world.clients, &self.threads)).await;
        sent.unwrap_or_else(|_| Err(Failure::passing(format!("no answer in {} s", TIMEOUT.as_secs()))))
    }

    fn turns_of(&self, to: &Destination, at_once: usize) -> Arc<Semaphore> {
        self.turns.get_or_insert_with(to, || Semaphore::new(at_once))
    }
}
