//! Remembers what the API server said about each object, so that a quiet fleet asks nothing.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use swell_manifest::{Digest, ObjectKey};

use crate::{Live, Observation, Observed, Target, is_at_least};

/// A dry run's verdict lasts one to two days, in case a webhook or a default has changed since.
const DAY: u64 = 24 * 3600;

/// How long a watch may take to show the version that a verdict is about. An older version that is still there
/// afterwards is not the watch's lag: the cluster has been restored.
const MAX_WATCH_LAG: Duration = Duration::from_secs(10);

/// A `Verdict` records whether one version of a live object matches one manifest, as the API server judged it.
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
    pub provisional_reason: Option<Box<str>>,
}

impl Verdict {
    /// Spread by fingerprint, so that a fleet's verdicts do not all expire together.
    pub fn expiry(now: Timestamp, fingerprint: u64) -> i64 {
        now.as_second() + (DAY + fingerprint % DAY) as i64
    }
}

/// `Verdicts` holds the latest verdict on each object of one Application.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    /// A digest of the rules under which they were reached.
    rules: u64,
    by_key: HashMap<u64, Verdict>,
    /// The verdicts that the watch has not caught up with, and until when it may.
    #[serde(skip)]
    ahead: HashMap<u64, Timestamp>,
    revision: u64,
}

/// Stands for a key where many are kept or sent.
pub fn key_digest(key: &ObjectKey) -> u64 {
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
        self.ahead.clear();
        self.revision += 1;
    }

    /// Changes when there is something new to store.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn put(&mut self, key: &ObjectKey, verdict: Verdict, now: Timestamp) {
        self.by_key.insert(key_digest(key), verdict);
        self.ahead.insert(key_digest(key), now.checked_add(MAX_WATCH_LAG).unwrap_or(now));
        self.revision += 1;
    }

    pub fn get(&self, target: &Target, live: &Live) -> Option<&Verdict> {
        let slot = key_digest(&target.key);
        // A watch that has not yet caught up with the verdict knows less than it does.
        let is_ahead =
            |verdict: &Verdict| self.ahead.contains_key(&slot) && is_at_least(&verdict.version, &live.version);
        let holds = |verdict: &&Verdict| verdict.fingerprint == live.fingerprint || is_ahead(verdict);
        self.by_key.get(&slot).filter(|verdict| verdict.desired == target.digest).filter(holds)
    }

    /// Notes how far the watch has got. From the verdict's version on, only the fingerprint counts, since a restore
    /// takes versions back and then uses them again.
    pub fn align(&mut self, targets: &[Target], observation: &Observation) {
        for target in targets.iter().filter(|target| target.is_ordinary()) {
            if self.ahead.is_empty() {
                break;
            }
            let Some(live) = observation.get(&target.key).and_then(Observed::live) else { continue };
            let slot = key_digest(&target.key);
            let Some(verdict) = self.by_key.get_mut(&slot) else { continue };
            if !is_at_least(&live.version, &verdict.version) || self.ahead.remove(&slot).is_none() {
                continue;
            }
            // A watch that reads another API version than the manifest's gives the same object another fingerprint.
            let is_converted = live.api_version != target.version && verdict.version == live.version;
            if is_converted && verdict.fingerprint != live.fingerprint {
                verdict.fingerprint = live.fingerprint;
                self.revision += 1;
            }
        }
        if self.ahead.is_empty() {
            self.ahead.shrink_to_fit();
        }
    }

    /// Whether the manifest has changed since the object was last judged.
    pub fn manifest_changed(&self, target: &Target) -> bool {
        self.by_key.get(&key_digest(&target.key)).is_some_and(|verdict| verdict.desired != target.digest)
    }

    /// Drops what has expired, and what is about objects that are no longer wanted. It comes after [`Self::align`].
    pub fn tidy(&mut self, targets: &[Target], now: Timestamp) {
        self.ahead.retain(|_, until| *until > now);
        self.by_key.retain(|_, verdict| verdict.expires.is_none_or(|expires| expires > now.as_second()));
        if self.by_key.len() > targets.len() {
            let wanted: std::collections::HashSet<_> = targets.iter().map(|target| key_digest(&target.key)).collect();
            self.by_key.retain(|slot, _| wanted.contains(slot));
        }
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        let expiry = self.by_key.values().filter_map(|verdict| verdict.expires).min();
        expiry
            .and_then(|second| Timestamp::from_second(second).ok())
            .into_iter()
            .chain(self.ahead.values().copied())
            .min()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;

    fn seen(version: &str, fingerprint: u64) -> Live {
        Live { api_version: "v1".into(), version: version.into(), fingerprint, ..Live::default() }
    }

    fn showing(target: &Target, live: &Live) -> Observation {
        [(target.key.clone(), Observed::Present(Box::new(live.clone())))].into()
    }

    /// One target, whose verdict is about version 100 with the fingerprint 1.
    fn just_written() -> (Vec<Target>, Verdicts) {
        let targets = Fixture::new(scope(json!({})), vec![manifest("ConfigMap", "x", 0)], vec![]).targets.list;
        let verdict = Verdict {
            in_sync: true,
            accepted: true,
            desired: targets[0].digest,
            fingerprint: 1,
            version: "100".into(),
            expires: None,
            provisional_reason: None,
        };
        let mut verdicts = Verdicts::default();
        verdicts.put(&targets[0].key, verdict, Timestamp::UNIX_EPOCH);
        (targets, verdicts)
    }

    #[test]
    fn other_content_at_the_same_version_keeps_the_verdict_only_in_another_api_version() {
        for (api_version, holds) in [("v1", false), ("v2", true)] {
            let (targets, mut verdicts) = just_written();
            let live = Live { api_version: api_version.into(), ..seen("100", 2) };
            verdicts.align(&targets, &showing(&targets[0], &live));
            assert_eq!(verdicts.get(&targets[0], &live).is_some(), holds, "{api_version}");
        }
    }

    #[test]
    fn a_verdict_does_not_outlive_a_restore() {
        let (targets, written) = just_written();
        let target = &targets[0];
        assert!(written.get(target, &seen("50", 2)).is_some(), "the watch may only lag");

        let mut caught_up = written.clone();
        caught_up.align(&targets, &showing(target, &seen("100", 1)));
        let mut overdue = written.clone();
        overdue.tidy(&targets, written.next_expiry().unwrap());
        let restarted = serde_json::from_value(json!(written)).unwrap();
        for mut verdicts in [caught_up, overdue, restarted] {
            for restored in [seen("50", 2), seen("100", 2)] {
                verdicts.align(&targets, &showing(target, &restored));
                assert_eq!(verdicts.get(target, &restored), None);
            }
            assert!(verdicts.get(target, &seen("120", 1)).is_some());
        }
    }
}
