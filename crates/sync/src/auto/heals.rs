//! How often each object has been self-healed in a row.
//!
//! Each self-heal carries the counts in its `info`, and hands them on to the next. So they survive a restart, and any
//! other sync starts them again.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use swell_api::{Info, OperationState, Time, names};
use swell_manifest::ObjectKey;

use super::drift::DriftTimes;
use crate::key_digest;

/// Every status write carries the counts. Beyond this many, the objects with the lowest share one.
const MAX_COUNTED: usize = 500;
/// Stands for every object that has no count of its own.
const OTHERS: &str = "*";

/// Counts the self-heals of one object that followed one another with no quiet spell between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Streak {
    pub count: i64,
    /// When the last of them ended.
    pub healed_at: Time,
}

/// Is a count, and the time of the last self-heal, unless that is the operation that carries it.
#[derive(Serialize, Deserialize)]
struct StoredStreak(i64, Option<Time>);

/// Holds the streaks as of the last operation, by the digest of each object's key.
pub struct Heals<'a> {
    streaks: BTreeMap<String, Streak>,
    drift: &'a DriftTimes,
    /// An object that stays in sync for this long starts again.
    recovery: Duration,
    now: Timestamp,
}

fn id(key: &ObjectKey) -> String {
    format!("{:x}", key_digest(key))
}

impl<'a> Heals<'a> {
    pub fn after(last: &OperationState, drift: &'a DriftTimes, recovery: Duration, now: Timestamp) -> Self {
        let ended_at = last.finished_at.unwrap_or(last.started_at);
        let entry = last.operation.info.iter().find(|info| info.name == names::SELF_HEALS_INFO);
        let stored = entry.and_then(|info| serde_json::from_str::<BTreeMap<String, StoredStreak>>(&info.value).ok());
        let stored = match (stored, &last.operation.sync) {
            (Some(stored), _) => stored,
            // Argo CD has one count, for all the objects of a self-heal.
            (None, Some(sync)) if sync.self_heal_attempts_count > 0 => {
                let keys =
                    sync.resources.iter().map(|one| ObjectKey::new(&one.group, &one.kind, &one.namespace, &one.name));
                let ids = keys.map(|key| id(&key)).chain(sync.resources.is_empty().then(|| OTHERS.into()));
                ids.map(|id| (id, StoredStreak(sync.self_heal_attempts_count, None))).collect()
            }
            (None, _) => BTreeMap::new(),
        };
        let streak =
            |StoredStreak(count, healed_at)| Streak { count: count.max(0), healed_at: healed_at.unwrap_or(ended_at) };
        let streaks = stored.into_iter().map(|(id, stored)| (id, streak(stored))).collect();
        Self { streaks, drift, recovery, now }
    }

    /// The streak of an object that is out of sync, unless its last self-heal held.
    pub fn streak(&self, key: &ObjectKey) -> Option<Streak> {
        let streak = *self.streaks.get(&id(key)).or(self.streaks.get(OTHERS))?;
        let drifted_at = self.drift.since(key).unwrap_or(self.now);
        (drifted_at < streak.healed_at.after(self.recovery)).then_some(streak)
    }

    /// Returns the entry for a self-heal of `healed` that leaves `waiting` out, and the highest count in it.
    pub fn next(&self, healed: &[&ObjectKey], waiting: &[&ObjectKey]) -> (Info, i64) {
        let recent = self.streaks.iter().filter(|(_, streak)| self.now < streak.healed_at.after(self.recovery));
        let carry = |streak: &Streak| StoredStreak(streak.count, Some(streak.healed_at));
        let mut next: BTreeMap<_, _> = recent.map(|(id, streak)| (id.clone(), carry(streak))).collect();
        next.extend(waiting.iter().filter_map(|key| Some((id(key), carry(&self.streak(key)?)))));
        for key in healed {
            let count = self.streak(key).map_or(0, |streak| streak.count);
            next.insert(id(key), StoredStreak(count.saturating_add(1), None));
        }
        let highest = next.values().map(|stored| stored.0).max().unwrap_or(1);
        if next.len() > MAX_COUNTED {
            let mut ranked: Vec<_> = next.into_iter().collect();
            ranked.sort_by_key(|(id, stored)| (id != OTHERS, std::cmp::Reverse(stored.0)));
            let shared = ranked[MAX_COUNTED].1.0;
            ranked.truncate(MAX_COUNTED);
            next = ranked.into_iter().collect();
            let others = next.remove(OTHERS).map_or(shared, |others| others.0.max(shared));
            next.insert(OTHERS.into(), StoredStreak(others, None));
        }
        let value = serde_json::to_string(&next).unwrap_or_default();
        (Info { name: names::SELF_HEALS_INFO.into(), value }, highest)
    }
}
