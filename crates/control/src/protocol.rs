//! What the controller is told, and what it asks for.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use serde_json::Value;
use swell_proto::{ClusterSettings, Heartbeat, Intent, Report, SetProgress, Sources};

use crate::{
    application::Application,
    findings::{Finding, Findings},
    liveness::BusHealth,
    world::World,
};

/// Holds the present by two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Dates what goes into a status.
    pub wall: Timestamp,
    /// Measures delays, which a change of the wall clock must not stretch.
    pub instant: Instant,
}

/// Names one Application's subjects on the bus.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AppAddress {
    pub cluster: String,
    pub uid: String,
}

impl AppAddress {
    pub fn new(cluster: impl Into<String>, uid: impl Into<String>) -> Self {
        Self { cluster: cluster.into(), uid: uid.into() }
    }
}

/// Tells the controller of something that has happened.
pub enum Event {
    /// A project, a cluster or a setting has changed.
    World(Arc<World>),
    /// A full listing of the Applications follows. What it leaves out by [`Event::Listed`] is gone.
    Listing,
    Listed,
    Put(Value),
    Deleted {
        uid: String,
    },
    /// Says why the watches of the hub may be out of date, or that they are current again.
    HubStale(Option<String>),
    /// Gives the workload of Argo CD's controller while that runs, and the start of a restore that is under way.
    HubPauses {
        argo_cd: Option<String>,
        restore_start: Option<Timestamp>,
    },
    /// The bus begins to replay its reports, which may be an old copy.
    ReportsReset,
    ReportsCaughtUp,
    /// `trace` is the `traceparent` that the status write continues.
    Report {
        address: AppAddress,
        report: Box<Report>,
        trace: String,
    },
    ReportRemoved(AppAddress),
    /// The bus holds an Intent, perhaps a predecessor's for an Application that has gone or moved since.
    IntentFound(AppAddress),
    /// An Application's Intent has become too large for the bus, or fits again.
    Oversized {
        uid: String,
        is_oversized: bool,
    },
    Heartbeat {
        shard: String,
        heartbeat: Heartbeat,
    },
    /// Says why the repo-watcher may miss commits, or that nothing is wrong.
    RepoWatcherTrouble(Option<String>),
    /// Another second of listening for heartbeats has passed.
    Second(BusHealth),
    /// Answers [`Effect::AskGenerator`]; `None` if no generator answers.
    Sets(Option<Vec<SetProgress>>),
    /// Answers [`Effect::ProbeOtherController`].
    Probed {
        is_answered: bool,
    },
    /// Answers [`Effect::WriteStatus`] with its `after`, and with the new resourceVersion.
    Written {
        sent: Box<Application>,
        result: Result<String, WriteError>,
    },
    /// The time that [`crate::Controller::next_wake`] gave has come.
    Wake,
}

/// Says why a status was not written. Every such write is tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the Application has changed")]
    Conflict,
    #[error("the Application has gone")]
    NotFound,
    #[error("the API server did not answer")]
    NoAnswer,
    /// Only a smaller status can succeed.
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Refused(String),
}

/// Asks for I/O. Effects borrow from the controller, so that a change to 50,000 Applications copies none of them.
pub enum Effect<'a> {
    PublishSettings {
        cluster: &'a str,
        settings: ClusterSettings,
    },
    /// Without `sources`, those on the bus are removed. If the bus judges the Intent's size otherwise than
    /// `is_oversized` does, the answer is [`Event::Oversized`].
    Publish {
        address: AppAddress,
        intent: &'a Intent,
        sources: Option<&'a Sources>,
        is_oversized: bool,
    },
    /// Removes the Intent and the Sources.
    Withdraw(&'a AppAddress),
    /// Sends a JSON patch, which fails with a conflict unless the Application is still `before`.
    WriteStatus {
        before: &'a Application,
        after: Box<Application>,
        patch: Value,
        trace: &'a str,
    },
    /// Sends a small JSON patch that says that the status is old. The watch brings the outcome.
    MarkRefused {
        app: &'a Application,
        patch: Value,
    },
    AskGenerator,
    /// Refreshes these Applications, each given by namespace and name, to see whether another controller answers.
    ProbeOtherController(Vec<(String, String)>),
    /// Replaces all that an observer has found.
    Findings(Findings),
    /// Replaces or removes what an observer has found of one Application.
    Finding {
        uid: &'a str,
        finding: Option<Box<Finding>>,
    },
    Measure {
        uid: &'a str,
        measurement: Measurement<'a>,
    },
}

/// Tells what metrics and Kubernetes Events may show of an Application.
pub enum Measurement<'a> {
    State(&'a Application),
    Replaced {
        before: &'a Application,
        after: &'a Application,
    },
    /// Its status waits to be written, or no longer does.
    Queued(bool),
    /// The API server keeps refusing its status.
    Refused {
        app: &'a Application,
        message: &'a str,
    },
    /// No refusal matters any more.
    Writable,
    Gone,
}
