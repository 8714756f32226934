//! Where the router leaves the latest levels for one Application's task.

use parking_lot::Mutex;
use swell_reconcile::{Levels, Snapshot};
use swell_telemetry::TraceParent;
use tokio::sync::{Notify, watch};

/// A `Mailbox` connects an Application's task with the rest of the planner. A burst of changes wakes the task once.
#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    /// It is notified when an input has changed.
    pub changed: Notify,
    /// It is notified when one of the Application's live objects has changed.
    pub live_changed: Notify,
    /// The task leaves this for those who answer questions about the Application.
    pub snapshot: watch::Sender<Option<Snapshot>>,
}

#[derive(Default)]
struct Contents {
    levels: Levels,
    /// The trace of the newest render that has not been looked at.
    trace: Option<TraceParent>,
}

impl Mailbox {
    pub fn post<T>(&self, change: impl FnOnce(&mut Levels) -> T) -> T {
        let result = change(&mut self.contents.lock().levels);
        self.changed.notify_one();
        result
    }

    /// Posts a render. If `receive` says that it is new, the Application's work goes on in its trace.
    pub fn post_render(&self, trace: TraceParent, receive: impl FnOnce(&mut Levels) -> bool) {
        let mut contents = self.contents.lock();
        if receive(&mut contents.levels) {
            contents.trace = Some(trace);
        }
        self.changed.notify_one();
    }

    /// This process's report has replaced the other's, which is no news to the Application.
    pub fn clear_foreign_report(&self) {
        self.contents.lock().levels.foreign_report = None;
    }

    pub fn levels(&self) -> Levels {
        self.contents.lock().levels.clone()
    }

    pub fn take(&self) -> (Levels, Option<TraceParent>) {
        let mut contents = self.contents.lock();
        (contents.levels.clone(), contents.trace.take())
    }
}
