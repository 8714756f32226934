//! What goes into the state machine, and what comes out.

use std::{sync::Arc, time::Duration};

use swell_api::OperationId;
use swell_proto::{Desired, Judgement, Report};
use swell_sync::{Control, Plan, Verdicts, gate::FileMemory, machine::Progress};

use crate::{
    generated::Settlement,
    inputs::Inputs,
    live::{DryRuns, LiveQuery, View},
    rendered::{ComparisonError, Preparation, Rendered},
    spec::Spec,
};

/// An `Event` is anything that an Application reacts to. A repeated or late one does no harm.
pub enum Event {
    /// An input has changed, or [`Effect::Wake`] has named this Application. It carries the latest of every input.
    Changed(Box<Inputs>),
    /// The health-assessor has seen a change to an object that this Application asked about or tracks.
    LiveChanged,
    /// The time of [`AppState::wake_at`](crate::AppState::wake_at) has come.
    Timer,
    Answer(CallId, Answer),
}

/// An `Effect` is something for the service to do. None makes it wait, and they are done in order.
pub enum Effect {
    /// Starts a call, whose answer is to come back as an event.
    Call(CallId, Call),
    /// Abandons a call. For [`Call::Execute`], that abandons the plan.
    Cancel(CallId),
    /// Replaces the control of a running plan.
    Steer(CallId, Control),
    /// Publishes the report. With `repeat`, another process's report is on the bus: this one is sent even if it has not
    /// changed, and [`Levels::foreign_report`](crate::Levels::foreign_report) is cleared.
    Publish { report: Box<Report>, repeat: bool },
    /// Stops repeating the report, which is now another shard's to publish.
    StopReporting,
    /// Says whether this hub needs the Application's lock on the cluster.
    WantLock(bool),
    /// Sends [`Event::Changed`] to the cluster's Application with this uid.
    Wake(String),
    /// Writes to the local cache.
    Store(Stored),
    /// Tells the log that an automatic sync has begun.
    SyncStarted { operation: OperationId, revision: String },
    /// Tells metrics and traces of a comparison. `is_settled` means Synced and Healthy, with no operation.
    Compared { spec: Arc<Spec>, desired: Arc<Desired>, took: Duration, is_settled: bool },
    /// Tells metrics how many live objects had a verdict, and how many needed a dry run.
    VerdictLookups { known: usize, unknown: usize },
    /// Removes the report and the local cache of an Application that is gone.
    Forget,
}

/// `Stored` is what an Application keeps on disk, so that a restart needs no dry runs. It may be lost.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Stored {
    pub verdicts: Verdicts,
    pub files: FileMemory,
}

/// A `CallId` names one call of one [`AppState`](crate::AppState).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) u64);

/// A `Call` is work that takes time. Any of them may be answered with [`Answer::Unavailable`].
pub enum Call {
    /// Fetches, unpacks and prepares manifests. The answer is [`Answer::Rendered`] or [`Answer::Failed`].
    Prepare(Preparation),
    /// Asks the health-assessor what is live. The answer is [`Answer::Observed`] or [`Answer::Failed`].
    Observe(LiveQuery),
    /// Reads the live values of generated fields. The answer is [`Answer::Rendered`] or [`Answer::Failed`].
    KeepGenerated(Settlement),
    /// Has the applier make dry runs. The answer is [`Answer::Judged`].
    DryRun(DryRuns),
    /// Has the applier carry out a plan. It answers with [`Answer::Progress`] until the plan has finished.
    Execute(Box<Plan>, Control),
    /// Waits, for a few seconds at most, until the bus has stored the last report. The answer is [`Answer::Delivered`].
    AwaitDelivery,
}

/// An `Answer` is the result of a [`Call`].
pub enum Answer {
    Rendered(Rendered),
    Observed(View),
    /// It has one judgement for each dry run, in order.
    Judged(Vec<Judgement>),
    Progress {
        progress: Box<Progress>,
        /// The objects that were written since the last answer.
        written: Vec<Judgement>,
        /// The trace that the plan runs in.
        trace_id: String,
    },
    Delivered,
    /// The call has failed, and would fail again until something changes.
    Failed(ComparisonError),
    /// The call did not get through, or was cut off. It is made again later.
    Unavailable,
}
