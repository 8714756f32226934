//! Remembers what each running task waits for, so that an event costs a look at only the tasks that it concerns.

use std::collections::{BTreeMap, BTreeSet};

use swell_api::{Reason, Wait};

/// A `Blocker` says what holds one task up.
pub(super) enum Blocker {
    /// An effect is in flight, or the watch is about to show it.
    Moment,
    Hook(Wait),
    Other(Wait),
}

impl Blocker {
    pub fn other(cause: impl Into<swell_api::Cause>, message: impl Into<String>) -> Option<Self> {
        Some(Self::Other(Wait::new(cause, message)))
    }
}

/// `Waits` holds the waits of a group of tasks, by index.
#[derive(Default)]
pub(super) struct Waits {
    shown: BTreeMap<usize, Wait>,
    /// A sync that is superseded, or has been refused a write, lets these end first.
    uninterruptible: BTreeSet<usize>,
    approvals: BTreeSet<usize>,
}

impl Waits {
    pub fn set(&mut self, task: usize, blocker: Option<Blocker>) {
        self.shown.remove(&task);
        self.uninterruptible.remove(&task);
        self.approvals.remove(&task);
        if matches!(blocker, Some(Blocker::Moment | Blocker::Hook(_))) {
            self.uninterruptible.insert(task);
        }
        if let Some(Blocker::Hook(wait) | Blocker::Other(wait)) = blocker {
            if wait.cause.reason == Reason::PruneApproval {
                self.approvals.insert(task);
            }
            self.shown.insert(task, wait);
        }
    }

    pub fn has_approval(&self) -> bool {
        !self.approvals.is_empty()
    }

    pub fn remainder(&self) -> Remainder {
        Remainder {
            first: self.shown.values().next().cloned(),
            shown: self.shown.len(),
            can_stop: self.uninterruptible.is_empty(),
        }
    }
}

/// A `Remainder` sums up what a group of tasks still waits for.
pub(super) struct Remainder {
    /// The first of the waits that people are shown, and how many there are.
    pub first: Option<Wait>,
    pub shown: usize,
    pub can_stop: bool,
}

impl Remainder {
    pub fn is_empty(&self) -> bool {
        self.shown == 0 && self.can_stop
    }

    /// Adds a wait that belongs to no task.
    pub fn add(&mut self, wait: Wait) {
        self.first.get_or_insert(wait);
        self.shown += 1;
    }
}
