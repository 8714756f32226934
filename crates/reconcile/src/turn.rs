//! An Application's turn at dry runs and writes, among those of its project on its cluster.

use std::time::Duration;

use jiff::Timestamp;

use crate::context::Context;

/// An Application that is large or slow goes on after this, but no longer keeps another out.
const MAX_TURN: Duration = Duration::from_secs(5);

/// A `Turn` is a place in the project's queue.
#[derive(Default)]
pub enum Turn {
    #[default]
    None,
    Waiting {
        project: String,
    },
    Held {
        project: String,
        until: Timestamp,
    },
    /// The Application has left the queue, and is still at work.
    Overtime,
}

impl Turn {
    /// Joins the queue, and returns whether the turn has come. If it has not, the Application is woken when it does.
    pub fn take(&mut self, context: &Context) -> bool {
        if matches!(self, Self::None) {
            let project = context.spec.scope.spec.project.clone();
            context.cluster.members().enqueue(&project, &context.identity.uid);
            *self = Self::Waiting { project };
        }
        self.update(context);
        !self.is_waiting()
    }

    /// Notes that the turn has come, or has lasted too long.
    pub fn update(&mut self, context: &Context) {
        match self {
            Self::Waiting { project } if context.cluster.members().has_turn(project, &context.identity.uid) => {
                *self = Self::Held { project: std::mem::take(project), until: context.after(MAX_TURN) };
            }
            Self::Held { until, .. } if *until <= context.now => {
                self.release(context);
                *self = Self::Overtime;
            }
            _ => {}
        }
    }

    pub fn release(&mut self, context: &Context) {
        if let Self::Waiting { project } | Self::Held { project, .. } = std::mem::take(self) {
            context.cluster.members().dequeue(&project, &context.identity.uid);
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting { .. })
    }

    pub fn ends_at(&self) -> Option<Timestamp> {
        match self {
            Self::Held { until, .. } => Some(*until),
            _ => None,
        }
    }
}
