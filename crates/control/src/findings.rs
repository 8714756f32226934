//! What a controller that may not write has found out about each Application.

use std::collections::HashMap;

use swell_api::{ApplicationStatus, OperationState};
use swell_proto::Report;

use crate::{application::Application, join::join, world::World};

/// Holds a finding for each uid.
pub type Findings = HashMap<String, Finding>;

/// Says what Swell would do with one Application.
#[derive(Clone)]
pub struct Finding {
    pub name: String,
    /// As it is in the cluster.
    pub status: ApplicationStatus,
    pub outcome: Outcome,
}

/// Says how far an observer has got with an Application.
#[derive(Clone)]
pub enum Outcome {
    Pending,
    /// It says that no controller should touch it.
    Skipped,
    /// Its cluster's Secret says so.
    Paused,
    Deleting,
    Compared {
        status: Box<ApplicationStatus>,
        /// The dry run of the sync that Swell would start or finish.
        operation: Option<Box<OperationState>>,
    },
}

impl Finding {
    /// `next` is the Application with the report folded in.
    pub(crate) fn of(app: &Application, next: Application, report: Option<&Report>, world: &World) -> Self {
        // Since a dry run mends nothing, later ones are self-heals that would never be.
        let operation = report.and_then(|report| report.operations().into_iter().next()).map(Box::new);
        let is_compared = join(app, world).ok().is_none_or(|joined| {
            let comparison = report.and_then(|report| report.comparison.as_ref());
            comparison.is_some_and(|comparison| comparison.slot_id == joined.target_slot_id)
        });
        let request = report.and_then(|report| report.outlook_request.as_ref());
        let outcome = match () {
            () if app.is_skipped() => Outcome::Skipped,
            () if app.paused_cluster(world).is_some() => Outcome::Paused,
            () if app.is_deleted() => Outcome::Deleting,
            () if !is_compared => Outcome::Pending,
            // A self-heal prunes only once it knows that nothing is about to want the object.
            () if operation.is_none() && request.is_some_and(|request| !request.is_answered) => Outcome::Pending,
            () if operation.as_ref().is_some_and(|state| !state.is_finished() && !state.awaits_retry()) => {
                Outcome::Pending
            }
            () => Outcome::Compared { status: Box::new(next.status), operation },
        };
        Self { name: app.instance_name(world), status: app.status.clone(), outcome }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.outcome, Outcome::Pending)
    }
}
