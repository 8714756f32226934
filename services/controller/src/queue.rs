//! When each Application's status is written. A write costs the API server as much as two applies,
//! so what will soon be out of date waits to be overtaken.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use swell_api::ApplicationStatus;
use swell_telemetry::metrics::{self, Waiting};
use tokio::time::Instant;

use crate::application::Application;

const LONGEST_CROWDING: Duration = Duration::from_secs(20);

static UNWRITTEN: metrics::Queue = metrics::Queue::new("app_status");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Now,
    /// An operation waits, or a rollout goes on, perhaps only briefly.
    Soon,
    /// An operation is writing, or only the revision has moved.
    Last,
}

impl Urgency {
    pub fn of(before: &Application, after: &Application, is_writing: bool) -> Self {
        let state = after.status.operation_state.as_ref();
        let is_new_request = after.operation.is_some()
            && before.status.operation_state.as_ref().map(|state| state.id()) != state.map(|state| state.id());
        if is_new_request
            || before.operation != after.operation
            || before.refresh != after.refresh
            || before.finalizers != after.finalizers
        {
            return Self::Now;
        }
        match state.filter(|state| !state.is_finished()) {
            Some(_) if is_writing => Self::Last,
            Some(_) => Self::Soon,
            None if without_revision(&before.status) == without_revision(&after.status) => Self::Last,
            None if after.status.health.status == "Progressing" => Self::Soon,
            None => Self::Now,
        }
    }

    /// The more Applications change at once, the longer each takes, and the more the API server is needed
    /// for their objects.
    fn delay(self, backlog: usize) -> Duration {
        let crowding = Duration::from_millis(100 * backlog as u64).min(LONGEST_CROWDING);
        match self {
            Self::Now => Duration::ZERO,
            Self::Soon => Duration::from_millis(150) + crowding,
            Self::Last => Duration::from_secs(2) + crowding,
        }
    }
}

fn without_revision(status: &ApplicationStatus) -> ApplicationStatus {
    let mut status = ApplicationStatus { reconciled_at: None, ..status.clone() };
    (status.sync.revision, status.sync.revisions) = Default::default();
    status
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<String, (Urgency, Instant, Waiting)>,
    /// One for each urgency.
    lanes: [BTreeSet<(Instant, String)>; 3],
}

impl Queue {
    /// Never postpones, so that a stream of changes cannot starve an Application.
    pub fn push(&mut self, uid: &str, urgency: Urgency, not_before: Instant) {
        let mut entry = (urgency, not_before.max(Instant::now() + urgency.delay(self.entries.len())));
        let old = self.remove(uid);
        if let Some(old) = &old {
            entry = (entry.0.min(old.0), entry.1.min(old.1).max(not_before));
        }
        self.entries.insert(uid.to_owned(), (entry.0, entry.1, old.map_or_else(|| UNWRITTEN.enter(), |old| old.2)));
        self.lanes[entry.0 as usize].insert((entry.1, uid.to_owned()));
    }

    pub fn remove(&mut self, uid: &str) -> Option<(Urgency, Instant, Waiting)> {
        let (urgency, due, waiting) = self.entries.remove(uid)?;
        self.lanes[urgency as usize].remove(&(due, uid.to_owned()));
        Some((urgency, due, waiting))
    }

    pub fn pop_due(&mut self) -> Option<String> {
        let now = Instant::now();
        let uid = self.lanes.iter().filter_map(BTreeSet::first).find(|(due, _)| *due <= now)?.1.clone();
        self.remove(&uid);
        Some(uid)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.lanes.iter().filter_map(BTreeSet::first).map(|(due, _)| *due).min()
    }
}
