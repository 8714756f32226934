//! The phases of an Application.

use crate::{execution::Execution, operation::Operation};

/// An `AppPhase` says what the planner is doing about an Application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AppPhase {
    /// It has no operation. It is compared whenever something changes.
    Watching,
    /// It has an operation that is not with the applier: a new one, one to resume, or one that awaits its retry.
    Starting,
    /// The applier is carrying out its operation.
    Syncing,
    /// It is being deleted, and goes through its PreDelete hooks, its cascade and its PostDelete hooks.
    Deleting,
    /// It is gone, and a plan of its is still winding down.
    Retiring,
    /// It is gone, and nothing is left to do.
    Retired,
}

/// A `Phase` is an [`AppPhase`] with the state that exists only in it.
#[derive(Default)]
pub enum Phase {
    #[default]
    Watching,
    Starting(Box<Operation>),
    Syncing(Box<Operation>, Box<Execution>),
    /// It has an execution while the applier carries out one of the steps.
    Deleting(Option<Box<Execution>>),
    Gone,
}

impl Phase {
    pub fn operation(&mut self) -> Option<&mut Operation> {
        match self {
            Self::Starting(operation) | Self::Syncing(operation, _) => Some(operation),
            _ => None,
        }
    }

    pub fn execution(&self) -> Option<&Execution> {
        match self {
            Self::Syncing(_, execution) | Self::Deleting(Some(execution)) => Some(execution),
            _ => None,
        }
    }

    pub fn execution_mut(&mut self) -> Option<&mut Execution> {
        match self {
            Self::Syncing(_, execution) | Self::Deleting(Some(execution)) => Some(execution),
            _ => None,
        }
    }
}
