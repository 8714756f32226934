//! Delivers one notification, for as long as that takes. Each recipient has its own permits, so none waits for another.

use std::{sync::Arc, time::Duration};

use swell_telemetry::metrics::Counters;
use swell_util::{Backoff, WeakMap};
use tokio::{
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    hub_state::HubState,
    receivers::{DeliveryError, Destination, Notification, Receiver, TIMEOUT, Threads},
    warnings::Warnings,
};

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(300);
const MAX_AGE_SECONDS: i64 = 24 * 3600;

static DELIVERIES: Counters = Counters::new(
    "argocd_notifications_deliveries_total",
    "Tries at delivering a notification.",
    &["trigger", "service", "succeeded"],
);
pub static DROPPED: Counters =
    Counters::new("swell_notifications_dropped_total", "Notifications that were given up.", &[]);

/// Sends notifications, with retries and a limit on the concurrent requests to each recipient.
pub struct Dispatcher {
    pub hub_state: watch::Receiver<Arc<HubState>>,
    pub shutdown: CancellationToken,
    threads: Threads,
    permits: WeakMap<Destination, Semaphore>,
}

impl Dispatcher {
    pub fn new(hub_state: watch::Receiver<Arc<HubState>>, shutdown: CancellationToken) -> Self {
        DROPPED.add(&[], 0);
        Self { hub_state, shutdown, threads: Threads::default(), permits: WeakMap::default() }
    }

    /// Returns true once the notification is delivered or dropped. At a shutdown it returns false, between attempts.
    pub async fn deliver(&self, notification: &Notification, warnings: &Warnings) -> bool {
        let (mut hub_states, mut backoff) = (self.hub_state.clone(), Backoff::new(FIRST_RETRY_DELAY, MAX_DELAY));
        let receiver = receiver_of(&hub_states.borrow(), &notification.to).map(Receiver::at_once);
        let (permits, mut is_first) = (self.permits_of(&notification.to, receiver.unwrap_or(1)), true);
        loop {
            let Some(permit) = self.shutdown.run_until_cancelled(permits.acquire()).await else { return false };
            let hub_state = hub_states.borrow_and_update().clone();
            let outcome = self.try_once(notification, &hub_state).await;
            DELIVERIES.add(&[&notification.trigger, &notification.to.service, &outcome.is_ok().to_string()], 1);
            let Err(DeliveryError { reason, is_permanent, retry_after }) = outcome else {
                tracing::info!(trigger = notification.trigger, receiver = notification.to.service, "notified");
                return true;
            };
            let (trigger, to) = (&notification.trigger, &notification.to);
            let config = hub_state.config_of(to).unwrap_or(&hub_state.config);
            if is_permanent || jiff::Timestamp::now().as_second() - notification.written > MAX_AGE_SECONDS {
                DROPPED.add(&[], 1);
                warnings.report("NotificationDropped", &format!("gave up {trigger} for {to}: {reason}"), config);
                return true;
            }
            if std::mem::take(&mut is_first) {
                let message = format!("cannot deliver {trigger} to {to}, and will try again: {reason}");
                warnings.report("NotificationDelayed", &message, config);
            }
            let rest = async {
                // The permit is kept, since the receiver has asked everyone to wait.
                sleep(retry_after.min(MAX_DELAY)).await;
                drop(permit);
                // New settings may be what it was waiting for.
                let _ = timeout(backoff.next_delay(), hub_states.changed()).await;
            };
            if self.shutdown.run_until_cancelled(rest).await.is_none() {
                return false;
            }
        }
    }

    async fn try_once(&self, notification: &Notification, hub_state: &HubState) -> Result<(), DeliveryError> {
        let receiver = receiver_of(hub_state, &notification.to);
        let receiver = receiver.ok_or_else(|| DeliveryError::transient("there is no such service any more"))?;
        let sent = timeout(TIMEOUT, receiver.send(notification, &hub_state.clients, &self.threads)).await;
        sent.unwrap_or_else(|_| Err(DeliveryError::transient(format!("no answer in {} s", TIMEOUT.as_secs()))))
    }

    fn permits_of(&self, to: &Destination, at_once: usize) -> Arc<Semaphore> {
        self.permits.get_or_insert_with(to, || Semaphore::new(at_once))
    }
}

fn receiver_of<'a>(hub_state: &'a HubState, to: &Destination) -> Option<&'a Receiver> {
    hub_state.config_of(to)?.receivers.get(&to.service)
}
