//! The depth and the age of a queue, from tokens that its entries hold.

use std::{
    collections::BTreeMap,
    sync::Once,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::write_metric;

static QUEUES: Mutex<Vec<&'static Queue>> = Mutex::new(Vec::new());

/// Measures how many entries wait in a queue, and for how long.
pub struct Queue {
    name: &'static str,
    listed: Once,
    /// When each entry came, in that order.
    entries: Mutex<BTreeMap<u64, Instant>>,
}

/// Counts as an entry until it is dropped.
pub struct Waiting {
    queue: &'static Queue,
    number: u64,
}

impl Queue {
    pub const fn new(name: &'static str) -> Self {
        Self { name, listed: Once::new(), entries: Mutex::new(BTreeMap::new()) }
    }

    pub fn enter(&'static self) -> Waiting {
        self.listed.call_once(|| QUEUES.lock().push(self));
        let mut entries = self.entries.lock();
        let number = entries.last_key_value().map_or(0, |(last, _)| last + 1);
        entries.insert(number, Instant::now());
        Waiting { queue: self, number }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.queue.entries.lock().remove(&self.number);
    }
}

pub(super) fn write(page: &mut String) {
    let (mut depths, mut ages) = (Vec::new(), Vec::new());
    for queue in QUEUES.lock().iter() {
        let (labels, entries) = (format!("{{name=\"{}\"}}", queue.name), queue.entries.lock());
        depths.push((labels.clone(), entries.len() as f64));
        ages.push((labels, entries.values().next().map_or(Duration::ZERO, Instant::elapsed).as_secs_f64()));
    }
    write_metric(page, ("workqueue_depth", "Entries in a queue."), depths);
    write_metric(page, ("swell_queue_oldest_seconds", "How long the oldest entry of a queue has waited."), ages);
}
