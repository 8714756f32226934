//! When each Application's status is written. A write costs the API server as much as three applies,
//! so what will soon be out of date waits to be overtaken.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use swell_api::{ApplicationStatus, OperationPhase, SyncCode};

use crate::application::Application;

/// For what someone may be waiting for.
const SHORT_CROWDING: Duration = Duration::from_secs(20);
/// For the rest: as long as Argo CD takes between two comparisons.
const LONG_CROWDING: Duration = Duration::from_secs(180);
/// With no Application busy for so long, there is nothing left for good news to make way for.
const LULL: Duration = Duration::from_millis(250);

/// Says how soon a status must be written, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Now,
    /// It is Synced and Healthy after a sync.
    GoodNews,
    /// An operation waits, or a rollout goes on, perhaps only briefly.
    Soon,
    /// An operation is writing, or about to.
    Writing,
    /// Only the revision has moved, but people and rolling syncs choose by it what to sync.
    Revision,
    /// The same where syncs are automatic.
    Last,
}

impl Urgency {
    pub fn of(before: &Application, after: &Application, is_writing: bool) -> Self {
        let (status, state) = (&after.status, after.status.operation_state.as_ref());
        let is_new_request = after.operation.is_some()
            && before.status.operation_state.as_ref().map(|state| state.id()) != state.map(|state| state.id());
        if is_new_request
            || before.operation != after.operation
            || before.refresh != after.refresh
            || before.finalizers != after.finalizers
        {
            return Self::Now;
        }
        let is_automatic = after.spec.as_ref().is_ok_and(|spec| spec.automated().is_some());
        match state.map(|state| state.phase) {
            Some(phase) if !phase.is_finished() && is_writing => Self::Writing,
            Some(phase) if !phase.is_finished() => Self::Soon,
            _ if without_revision(&before.status) == without_revision(status) => match is_automatic {
                true => Self::Last,
                false => Self::Revision,
            },
            _ if status.health.status == "Progressing" => Self::Soon,
            Some(OperationPhase::Succeeded)
                if status.sync.status == SyncCode::Synced && status.health.status == "Healthy" =>
            {
                Self::GoodNews
            }
            _ => Self::Now,
        }
    }

    /// The more Applications change at once, the longer each takes, and the more the API server is needed
    /// for their objects. `ahead` is how many others it waits with, so a crowd's writes are spread out.
    fn delay(self, ahead: usize) -> Duration {
        let crowding = |each: u64, longest| Duration::from_millis(each * ahead as u64).min(longest);
        match self {
            Self::Now => Duration::ZERO,
            Self::GoodNews => crowding(100, SHORT_CROWDING),
            Self::Soon => Duration::from_millis(150) + crowding(100, SHORT_CROWDING),
            Self::Revision => Duration::from_secs(2) + crowding(100, SHORT_CROWDING),
            Self::Writing | Self::Last => Duration::from_secs(2) + crowding(200, LONG_CROWDING),
        }
    }

    fn is_busy(self) -> bool {
        self < Self::Revision
    }
}

fn without_revision(status: &ApplicationStatus) -> ApplicationStatus {
    let mut status = ApplicationStatus { reconciled_at: None, ..status.clone() };
    status.sync.revision.clear();
    status.sync.revisions.clear();
    status
}

/// Holds the uids whose status is to be written, each with its time.
#[derive(Default)]
pub struct Queue {
    entries: HashMap<String, (Urgency, Instant)>,
    /// One for each urgency.
    lanes: [BTreeSet<(Instant, String)>; Urgency::Last as usize + 1],
    lull: Option<Instant>,
}

impl Queue {
    /// Never postpones, so that a stream of changes cannot starve an Application.
    pub fn push(&mut self, uid: &str, mut urgency: Urgency, not_before: Instant, now: Instant) {
        let old = self.remove(uid);
        if urgency.is_busy() {
            self.lull = Some(now + LULL);
        }
        let crowd = &self.lanes[..if urgency.is_busy() { Urgency::Revision as usize } else { self.lanes.len() }];
        let mut due = now + urgency.delay(crowd.iter().map(BTreeSet::len).sum());
        if let Some(old) = &old {
            urgency = urgency.min(old.0);
            due = due.min(old.1);
        }
        // A lull must not cut short the pause after a failed write.
        if urgency == Urgency::GoodNews && not_before > now {
            urgency = Urgency::Soon;
        }
        let due = due.max(not_before);
        self.entries.insert(uid.to_owned(), (urgency, due));
        self.lanes[urgency as usize].insert((due, uid.to_owned()));
    }

    pub fn remove(&mut self, uid: &str) -> Option<(Urgency, Instant)> {
        let (urgency, due) = self.entries.remove(uid)?;
        self.lanes[urgency as usize].remove(&(due, uid.to_owned()));
        Some((urgency, due))
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<String> {
        let uid = self.heads().find(|(due, _)| *due <= now)?.1.clone();
        self.remove(&uid);
        Some(uid)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.heads().map(|(due, _)| due).min()
    }

    /// The first of each lane, most urgent first.
    fn heads(&self) -> impl Iterator<Item = (Instant, &String)> {
        self.lanes.iter().enumerate().filter_map(|(lane, entries)| {
            let (due, uid) = entries.first()?;
            let lull = if lane == Urgency::GoodNews as usize { self.lull } else { None };
            Some((lull.map_or(*due, |lull| lull.min(*due)), uid))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crowded(urgency: Urgency, count: usize) -> (Queue, Instant) {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..count).for_each(|index| queue.push(&index.to_string(), urgency, now, now));
        (queue, now)
    }

    fn due(queue: &mut Queue, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| queue.pop_due(now)).collect()
    }

    #[test]
    fn new_revisions_are_spread_out_and_delay_no_other_news() {
        let (mut queue, now) = crowded(Urgency::Last, 1000);
        queue.push("999", Urgency::GoodNews, now, now);
        assert_eq!(due(&mut queue, now), ["999"]);
        assert_eq!(due(&mut queue, now + Duration::from_secs(12)).len(), 51);
        assert_eq!(due(&mut queue, now + Duration::from_secs(2) + LONG_CROWDING).len(), 948);
    }

    #[test]
    fn in_a_crowd_good_news_waits_for_a_lull_and_bad_news_does_not() {
        let (mut queue, now) = crowded(Urgency::Writing, 100);
        queue.push("good", Urgency::GoodNews, now, now);
        queue.push("bad", Urgency::Now, now, now);
        queue.push("unwritable", Urgency::GoodNews, now + Duration::from_secs(1), now);
        assert_eq!(due(&mut queue, now), ["bad"]);
        assert_eq!(due(&mut queue, now + LULL), ["good"]);
    }
}
