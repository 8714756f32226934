//! Knows which of a service's watches of the hub keep failing, so that what they last showed is not taken for current.

use std::{
    collections::BTreeMap,
    fmt,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use swell_telemetry::metrics::{Row, Table};
use tokio::{sync::watch, time::Instant};

use crate::{ApiError, Change};

/// Every watch fails for a moment when an API server restarts.
pub const STALE_AFTER: Duration = Duration::from_secs(5);

static CURRENT: Table = Table::new(
    "swell_hub_watch_current",
    "0 while a watch of the hub keeps failing, so that changes are missed; else 1.",
    &["resource"],
);

/// This set holds the watches of the hub that keep failing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StaleWatches(BTreeMap<u64, StaleWatch>);

/// A watch is stale when it keeps failing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleWatch {
    /// The plural, such as `secrets`.
    pub resource: String,
    pub error: ApiError,
}

impl fmt::Display for StaleWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot watch the hub's {}: {}", self.resource, self.error)
    }
}

impl StaleWatches {
    /// The oldest watch first.
    pub fn iter(&self) -> impl Iterator<Item = &StaleWatch> {
        self.0.values()
    }

    pub fn first(&self) -> Option<&StaleWatch> {
        self.iter().next()
    }
}

/// A monitor lists one watch among the stale ones while it fails.
pub(crate) struct Monitor {
    id: u64,
    resource: String,
    all: watch::Sender<StaleWatches>,
    has_listed: bool,
    failing_since: Option<Instant>,
    is_stale: bool,
    metric: Row,
}

impl Monitor {
    pub fn new(resource: &str, all: watch::Sender<StaleWatches>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        let metric = CURRENT.row(&[resource], 1.0);
        Self { id, resource: resource.to_owned(), all, has_listed: false, failing_since: None, is_stale: false, metric }
    }

    /// A watch that fails tries again every few seconds, so this needs no timer.
    pub fn see(&mut self, change: &Change, now: Instant) {
        match change {
            Change::Listed => {
                self.has_listed = true;
                self.failing_since = None;
                self.clear();
            }
            // A kind that the hub has never served has no objects to miss.
            Change::Failed(error) if error.is_not_found() && !self.has_listed => {}
            Change::Failed(error) => {
                let since = *self.failing_since.get_or_insert(now);
                if !self.is_stale && now - since >= STALE_AFTER {
                    self.is_stale = true;
                    self.metric.add(-1.0);
                    let stale = StaleWatch { resource: self.resource.clone(), error: error.clone() };
                    self.all.send_modify(|all| drop(all.0.insert(self.id, stale)));
                }
            }
            Change::Listing | Change::Put(_) | Change::Deleted(_) => {}
        }
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            self.metric.add(1.0);
            self.all.send_modify(|all| drop(all.0.remove(&self.id)));
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_stale_from_its_lasting_failure_until_a_whole_listing() {
        let (all, start) = (watch::Sender::new(StaleWatches::default()), Instant::now());
        let mut monitor = Monitor::new("secrets", all.clone());
        let failed = |code| Change::Failed(ApiError::local(code, "no"));
        for (second, change, is_stale) in [
            (0, failed(404), false),
            (9, failed(404), false),
            (10, failed(500), false),
            (11, Change::Listed, false),
            (20, failed(500), false),
            (25, failed(500), true),
            (26, Change::Listing, true),
            (27, Change::Listed, false),
            (30, failed(404), false),
            (40, failed(404), true),
        ] {
            monitor.see(&change, start + Duration::from_secs(second));
            assert_eq!(all.borrow().first().is_some(), is_stale, "at {second}");
        }
        assert_eq!(all.borrow().first().unwrap().to_string(), "cannot watch the hub's secrets: no");
        drop(monitor);
        assert_eq!(all.borrow().first(), None);
    }
}
