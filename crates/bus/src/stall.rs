//! Notices that NATS has stopped storing events, which a connection that is up does not show.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use async_nats::jetstream::{
    self,
    context::{PublishError, PublishErrorKind},
};
use bytes::Bytes;
use parking_lot::Mutex;
use swell_telemetry::metrics::{Row, Table};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::{
    Address,
    stage::{self, HUB},
    streams,
};

/// This is no bundle's first chunk, so no listing of bundles shows it.
const BUNDLE_PROBE: &str = "swell.v1._hub.bundle.probe.1";
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A reconnection or the election of a stream's leader takes less.
const GRACE: Duration = Duration::from_secs(5);
/// A spoke cannot probe. If it has stopped trying to write, its last failure says nothing about the present.
const FAILURE_LIFETIME: Duration = Duration::from_secs(30);

static STORING: Table =
    Table::new("swell_nats_storing", "0 while NATS does not store what the process writes, else 1.", &[]);

/// A cause says why NATS does not store what this process writes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StallCause {
    #[error("NATS does not answer: check that it runs and that its disk is not full, and restart it if it hangs")]
    NoAnswer,
    #[error("NATS refuses to store events: check that its disk is not full. It says: {0}")]
    Refused(String),
}

/// A stall is a time in which every write to NATS has failed.
#[derive(Clone, Debug)]
pub struct Stall {
    pub cause: StallCause,
    pub duration: Duration,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// This monitor keeps the outcome of a process's recent writes.
pub(crate) struct WriteMonitor {
    failures: Mutex<Option<Failures>>,
    failed: Arc<Notify>,
    _metric: Row,
}

impl Default for WriteMonitor {
    fn default() -> Self {
        Self { failures: Mutex::default(), failed: Arc::default(), _metric: STORING.row(&[], 1.0) }
    }
}

struct Failures {
    cause: StallCause,
    first: Instant,
    last: Instant,
    /// A disk that is nearly full still takes a small write, so probes are as large as the largest failure.
    bytes: usize,
    /// Once they have lasted. Of two rows, the lower is shown.
    metric: Option<Row>,
}

impl StallCause {
    /// `None` if the write itself was at fault.
    fn of(error: &PublishError) -> Option<Self> {
        match error.kind() {
            PublishErrorKind::WrongLastSequence | PublishErrorKind::MaxPayloadExceeded => None,
            PublishErrorKind::Other => Some(Self::Refused(error.to_string())),
            _ => Some(Self::NoAnswer),
        }
    }
}

impl WriteMonitor {
    pub fn stall(&self) -> Option<Stall> {
        let failures = self.failures.lock();
        let failures = failures.as_ref().filter(|failures| failures.last.elapsed() < FAILURE_LIFETIME)?;
        let duration = failures.last - failures.first;
        (duration >= GRACE).then(|| Stall { cause: failures.cause.clone(), duration })
    }

    pub fn record_error(&self, error: &PublishError, bytes: usize) {
        if let Some(cause) = StallCause::of(error) {
            self.record_failure(cause, bytes);
            self.failed.notify_one();
        }
    }

    fn record_failure(&self, cause: StallCause, bytes: usize) {
        let (mut failures, now) = (self.failures.lock(), Instant::now());
        failures.take_if(|failures| now - failures.last >= FAILURE_LIFETIME);
        let first = || Failures { cause: cause.clone(), first: now, last: now, bytes, metric: None };
        let failures = failures.get_or_insert_with(first);
        // The first refusal is kept, since each new wording would cost a write to every status.
        if failures.cause == StallCause::NoAnswer {
            failures.cause = cause;
        }
        failures.last = now;
        failures.bytes = failures.bytes.max(bytes);
        if now - failures.first >= GRACE && failures.metric.is_none() {
            failures.metric = Some(STORING.row(&[], 0.0));
            tracing::warn!("the bus has stalled: {}", failures.cause);
        }
    }

    pub fn record_success(&self) {
        if self.failures.lock().take().is_some_and(|failures| failures.metric.is_some()) {
            tracing::info!("NATS stores events again");
        }
    }
}

/// Tries each stream now and then, and every second after a failure. Ends with the monitor.
pub(crate) async fn probe_forever(jetstream: jetstream::Context, monitor: Weak<WriteMonitor>) {
    let Some(failed) = monitor.upgrade().map(|monitor| monitor.failed.clone()) else { return };
    loop {
        sleep(RETRY_INTERVAL).await;
        let Some(monitor) = monitor.upgrade() else { return };
        let bytes = monitor.failures.lock().as_ref().map_or(0, |failures| failures.bytes);
        match timeout(PROBE_TIMEOUT, probe(&jetstream, bytes)).await.unwrap_or(Err(StallCause::NoAnswer)) {
            Err(cause) => monitor.record_failure(cause, bytes),
            Ok(()) => {
                monitor.record_success();
                drop(monitor);
                let _ = timeout(PROBE_INTERVAL, failed.notified()).await;
            }
        }
    }
}

async fn probe(jetstream: &jetstream::Context, bytes: usize) -> Result<(), StallCause> {
    let payload = Bytes::from(vec![0; bytes]);
    for subject in [stage::PROBE.subject(&Address::of_cluster(HUB)), BUNDLE_PROBE.to_owned()] {
        let publish = async { jetstream.publish(subject, payload.clone()).await?.await };
        if let Some(cause) = publish.await.err().as_ref().and_then(StallCause::of) {
            return Err(cause);
        }
    }
    // Whatever is put in the queue is work, so it is only asked how it is.
    jetstream.get_stream(streams::RENDERS).await.map(drop).map_err(|_| StallCause::NoAnswer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing_since(age: Duration, cause: StallCause) -> WriteMonitor {
        let (monitor, then) = (WriteMonitor::default(), Instant::now() - age);
        *monitor.failures.lock() = Some(Failures { cause, first: then, last: then, bytes: 0, metric: None });
        monitor
    }

    #[test]
    fn only_failures_that_go_on_are_a_stall_and_the_first_refusal_names_it() {
        let monitor = failing_since(GRACE, StallCause::NoAnswer);
        assert!(monitor.stall().is_none());
        for cause in [StallCause::Refused("full".into()), StallCause::Refused("other".into()), StallCause::NoAnswer] {
            monitor.record_failure(cause, 0);
            assert_eq!(monitor.stall().unwrap().cause, StallCause::Refused("full".into()));
        }
        monitor.record_success();
        assert!(monitor.stall().is_none());

        let monitor = failing_since(FAILURE_LIFETIME, StallCause::NoAnswer);
        monitor.record_failure(StallCause::NoAnswer, 0);
        assert!(monitor.stall().is_none());
    }
}
