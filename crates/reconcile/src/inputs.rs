//! What an Application is told about the world: the bus's latest events, and the state of its cluster.

use std::sync::Arc;

use swell_api::Reason;
use swell_proto::{Desired, Intent, Report};
use swell_sync::{Catalog, Settings};

/// An `Identity` says which Application a state machine stands for, and where it runs.
#[derive(Clone, Debug)]
pub struct Identity {
    pub uid: String,
    /// The name in tracking ids.
    pub name: String,
    /// The id of the destination cluster.
    pub cluster: String,
    /// The id of this process, which tells its reports from a predecessor's.
    pub shard: String,
}

/// `Inputs` holds the latest value of everything that an Application does not ask for with a call.
#[derive(Clone, Default)]
pub struct Inputs {
    pub levels: Levels,
    pub link: Link,
    pub catalog: Arc<Catalog>,
    pub lock: Lock,
}

/// A `Link` says whether this shard can work on a cluster.
#[derive(Clone, Default)]
pub enum Link {
    /// Another shard holds the cluster, or nothing is known yet. This shard says nothing.
    #[default]
    Standby,
    /// The cluster cannot be reached or used.
    Down(Outage),
    Up(Arc<Session>),
}

impl Link {
    pub(crate) fn session(&self) -> Option<&Arc<Session>> {
        match self {
            Self::Up(session) => Some(session),
            Self::Standby | Self::Down(_) => None,
        }
    }
}

/// An `Outage` says why a cluster cannot be worked on.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub reason: Reason,
    pub message: String,
}

/// A `Session` lasts while a shard holds and watches a cluster, without a break and under one set of settings.
pub struct Session {
    pub settings_id: String,
    pub settings: Arc<Settings>,
}

/// A `Lock` says whether this hub, and not another with the same `installationID`, may write an Application's objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Lock {
    #[default]
    Pending,
    Ours,
    /// It names the other hub.
    HeldBy(String),
    /// The lock cannot be read, for this reason.
    Failed(String),
}

/// `Levels` holds the bus's latest events about one Application. A burst collapses to its last.
#[derive(Clone, Default)]
pub struct Levels {
    pub intent: Option<Arc<Intent>>,
    /// The render of the target revision.
    pub desired: Option<Arc<Desired>>,
    /// A sequence of `desired` that the repo-watcher has called its newest while this process ran.
    pub confirmed: Option<u64>,
    /// The render of the revision that an operation keeps to.
    pub pinned: Option<Arc<Desired>>,
    /// The report on the bus, while it is another process's.
    pub foreign_report: Option<Arc<Report>>,
    /// The Application is gone, or has moved to another cluster.
    pub is_removed: bool,
}

impl Levels {
    /// Takes in a render of the target revision, and returns whether it is new. One that `is_replayed` was found on the
    /// bus, and may be of any age. Any other has just been made, and so confirms itself.
    pub fn receive_desired(&mut self, desired: Desired, is_replayed: bool) -> bool {
        if !is_replayed {
            self.confirm(desired.sequence);
        } else if self.foreign_report.is_some() {
            // Another shard may have deployed newer renders while this one was not listening.
            self.confirmed = None;
        }
        keep_newer(&mut self.desired, desired)
    }

    /// Takes in a render for an operation, and returns whether it is new.
    pub fn receive_pinned(&mut self, desired: Desired) -> bool {
        keep_newer(&mut self.pinned, desired)
    }

    /// Notes that the repo-watcher calls this sequence its newest.
    pub fn confirm(&mut self, sequence: u64) {
        self.confirmed = self.confirmed.max(Some(sequence));
    }

    pub fn is_empty(&self) -> bool {
        self.intent.is_none() && self.desired.is_none() && self.pinned.is_none() && self.foreign_report.is_none()
    }
}

/// Two renders that finish out of order never roll an Application back.
fn keep_newer(slot: &mut Option<Arc<Desired>>, desired: Desired) -> bool {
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
        let mut levels = Levels::default();
        let are_new =
            [2, 1, 2].map(|sequence| levels.receive_desired(Desired { sequence, ..Desired::default() }, false));
        assert_eq!(are_new, [true, false, false]);
        assert_eq!((levels.desired.unwrap().sequence, levels.confirmed), (2, Some(2)));
    }
}
