//! Remembers what the API server said about each object, so that a quiet fleet asks nothing.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use swell_manifest::{Digest, ObjectKey};

use crate::{Live, Target, is_at_least};

/// A dry run's verdict lasts one to two days, in case a webhook or a default has changed since.
const DAY: u64 = 24 * 3600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub in_sync: bool,
    /// A dry run of this very manifest was accepted.
    pub accepted: bool,
    /// The digest of the manifest.
    pub desired: u64,
    pub fingerprint: u64,
    pub version: Box<str>,
    /// Seconds since 1970. An apply's own answer never expires: where a webhook acts only on creation,
    /// a dry run would contradict it.
    pub expires: Option<i64>,
    /// Why this is only a guess, to be replaced as soon as the server can be asked.
    pub doubt: Option<Box<str>>,
}

impl Verdict {
    /// Spread by fingerprint, so that a fleet's verdicts do not all expire together.
    pub fn expiry(now: Timestamp, fingerprint: u64) -> i64 {
        now.as_second() + (DAY + fingerprint % DAY) as i64
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    /// A digest of the rules under which they were reached.
    rules: u64,
    by_key: HashMap<u64, Verdict>,
    revision: u64,
}

pub(crate) fn slot(key: &ObjectKey) -> u64 {
    Digest::of_parts([&key.group, &key.kind, &key.namespace, &key.name]).short()
}

impl Verdicts {
    /// Forgets everything if the rules have changed.
    pub fn use_rules(&mut self, rules: u64) {
        if self.rules != rules {
            self.rules = rules;
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.by_key.clear();
        self.revision += 1;
    }

    /// Changes when there is something new to store.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn put(&mut self, key: &ObjectKey, verdict: Verdict) {
        self.by_key.insert(slot(key), verdict);
        self.revision += 1;
    }

    pub fn get(&self, target: &Target, live: &Live) -> Option<&Verdict> {
        // A watch that has not yet caught up with the verdict knows less than it does.
        let holds = |verdict: &&Verdict| {
            verdict.fingerprint == live.fingerprint || is_at_least(&verdict.version, &live.version)
        };
        self.by_key.get(&slot(&target.key)).filter(|verdict| verdict.desired == target.digest).filter(holds)
    }

    /// The watch may read another API version than the manifest uses, and so give another fingerprint
    /// for the same object. Once both have seen one resourceVersion, the watch's is kept.
    pub fn align(&mut self, key: &ObjectKey, live: &Live) {
        if let Some(verdict) = self.by_key.get_mut(&slot(key)).filter(|verdict| verdict.version == live.version) {
            verdict.fingerprint = live.fingerprint;
        }
    }

    /// Whether the manifest has changed since the object was last judged.
    pub fn manifest_changed(&self, target: &Target) -> bool {
        self.by_key.get(&slot(&target.key)).is_some_and(|verdict| verdict.desired != target.digest)
    }

    /// Drops what has expired, and what is about objects that are no longer wanted.
    pub fn tidy(&mut self, targets: &[Target], now: Timestamp) {
        self.by_key.retain(|_, verdict| verdict.expires.is_none_or(|expires| expires > now.as_second()));
        if self.by_key.len() > targets.len() {
            let wanted: std::collections::HashSet<_> = targets.iter().map(|target| slot(&target.key)).collect();
            self.by_key.retain(|slot, _| wanted.contains(slot));
        }
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.by_key.values().filter_map(|verdict| verdict.expires).min()?).ok()
    }
}
