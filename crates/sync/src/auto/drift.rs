//! When an object that has drifted is healed again.

use std::collections::BTreeMap;

use jiff::Timestamp;
use swell_manifest::ObjectKey;

use crate::Comparison;

/// Remembers since when each object has been out of sync without a break.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DriftTimes(BTreeMap<ObjectKey, Timestamp>);

impl DriftTimes {
    /// Takes in a comparison that was made while no operation ran.
    pub fn observe(&mut self, comparison: &Comparison, now: Timestamp) {
        let differing = comparison.entries.iter().filter(|entry| entry.is_out_of_sync()).map(|entry| &entry.target.key);
        let drifting = differing.chain(comparison.prunable().map(|extra| extra.key));
        self.0 = drifting.map(|key| (key.clone(), self.since(key).unwrap_or(now))).collect();
    }

    pub fn since(&self, key: &ObjectKey) -> Option<Timestamp> {
        self.0.get(key).copied()
    }
}
