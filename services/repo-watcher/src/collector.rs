//! Decides which stored bundles to remove.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use swell_bus::Address;
use tokio::time::Instant;

/// An address's name here is a bundle's digest.
pub struct Collector {
    /// Long enough for a renderer to name what it has just stored, and a planner to read the last.
    retention: Duration,
    unnamed_since: HashMap<Address, Instant>,
}

impl Collector {
    pub fn new(retention: Duration) -> Self {
        Self { retention, unnamed_since: HashMap::new() }
    }

    /// Starts a bundle's retention again, since a preview has named it.
    pub fn renew(&mut self, bundle: &Address) {
        self.unnamed_since.remove(bundle);
    }

    pub fn garbage(&mut self, stored: &BTreeSet<Address>, named: &BTreeSet<Address>, now: Instant) -> Vec<Address> {
        let since = |bundle: &Address| (bundle.clone(), self.unnamed_since.get(bundle).copied().unwrap_or(now));
        self.unnamed_since = stored.difference(named).map(since).collect();
        let expired = self.unnamed_since.iter().filter(|(_, since)| now > **since + self.retention);
        expired.map(|(bundle, _)| bundle.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_goes_only_after_being_unnamed_for_the_whole_retention() {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let (stored, none) = (BTreeSet::from([Address::new("cluster", "ab")]), BTreeSet::new());
        let mut collector = Collector::new(minute);
        assert_eq!(collector.garbage(&stored, &none, start), []);
        assert_eq!(collector.garbage(&stored, &stored, start + minute * 2), []);
        assert_eq!(collector.garbage(&stored, &none, start + minute * 3), []);
        collector.renew(&Address::new("cluster", "ab"));
        assert_eq!(collector.garbage(&stored, &none, start + minute * 5), []);
        assert_eq!(collector.garbage(&stored, &none, start + minute * 7), [Address::new("cluster", "ab")]);
    }
}
