//! The latest levels for one Application. A burst collapses to its last.

use std::sync::Arc;

use parking_lot::Mutex;
use swell_proto::{Desired, Intent, Report};
use swell_telemetry::TraceParent;
use tokio::sync::Notify;

use crate::answering::Snapshot;

#[derive(Default)]
pub struct Mailbox {
    letters: Mutex<Letters>,
    pub wake: Notify,
    /// The other way: what the Application's task leaves for those who answer questions about it.
    snapshot: Mutex<Option<Snapshot>>,
}

#[derive(Clone, Default)]
pub struct Letters {
    pub intent: Option<Arc<Intent>>,
    pub desired: Option<Arc<Desired>>,
    /// A sequence of `desired` that the repo-watcher has called its newest while this process ran.
    pub confirmed: Option<u64>,
    pub pinned: Option<Arc<Desired>>,
    /// The report on the bus, while it is another process's.
    pub foreign_report: Option<Arc<Report>>,
    /// The trace of the newest render that has not been looked at.
    pub trace: Option<TraceParent>,
    pub removed: bool,
}

impl Mailbox {
    pub fn post(&self, change: impl FnOnce(&mut Letters)) {
        change(&mut self.letters.lock());
        self.wake.notify_one();
    }

    pub fn clear_foreign_report(&self) {
        self.letters.lock().foreign_report = None;
    }

    pub fn set_snapshot(&self, snapshot: Option<Snapshot>) {
        *self.snapshot.lock() = snapshot;
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.snapshot.lock().clone()
    }

    pub fn has_intent(&self) -> bool {
        self.letters.lock().intent.is_some()
    }

    pub fn read(&self) -> Letters {
        let mut letters = self.letters.lock();
        Letters { trace: letters.trace.take(), ..letters.clone() }
    }
}

/// Two renders that finish out of order never roll an Application back.
pub fn keep_newer(slot: &mut Option<Arc<Desired>>, desired: Desired) -> bool {
    let is_newer = slot.as_ref().is_none_or(|held| held.sequence <= desired.sequence && **held != desired);
    if is_newer {
        *slot = Some(Arc::new(desired));
    }
    is_newer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_or_repeated_render_changes_nothing() {
        let render = |sequence| Desired { sequence, ..Desired::default() };
        let mut slot = None;
        assert!(keep_newer(&mut slot, render(2)));
        assert!(!keep_newer(&mut slot, render(1)));
        assert!(!keep_newer(&mut slot, render(2)));
        assert_eq!(slot.unwrap().sequence, 2);
    }
}
