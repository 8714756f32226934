//! The planner's decisions about one Application, as a state machine.
//!
//! [`step`] takes an [`Event`] and the time, and returns [`Effect`]s. It does no I/O and never waits. Whatever takes
//! time is a [`Call`], whose [`Answer`] is another event, so a termination or a pause is acted on even while a call
//! hangs. Start reading at the module `app`, which has the [`AppPhase`]s and every transition between them.

mod app;
mod automatic;
mod check;
mod context;
mod deletion;
mod dependencies;
mod event;
mod execution;
mod generated;
mod inputs;
mod live;
mod local;
mod members;
mod operation;
mod probe;
mod pruning;
mod rendered;
mod report;
mod slot;
mod spec;
mod state;
mod takeover;
mod turn;

#[cfg(test)]
mod tests;

pub use app::AppPhase;
pub use event::{Answer, Call, CallId, Effect, Event, Stored};
pub use generated::{Audience, Settlement};
pub use inputs::{Identity, Inputs, Levels, Link, Lock, Outage, Session};
pub use live::{DryRuns, LiveQuery, Look, View};
pub use members::{ClusterState, Members};
pub use rendered::{ComparisonError, Preparation, Rendered, Source};
pub use spec::Spec;
pub use state::{AppState, Snapshot, step};
