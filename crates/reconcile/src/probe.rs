//! Asks, now and then, whether writes that failed for a transient cause would now be accepted.

use std::{collections::BTreeSet, time::Duration};

use swell_api::{OperationId, OperationState};
use swell_proto::{Judgement, WriteFailure};
use swell_sync::retry;

use crate::{
    context::{CallHandle, Context, Retry},
    event::{Answer, Call, CallId},
    live::DryRuns,
    rendered::Rendered,
};

/// An operation's id, and its number of retries.
type Attempt = (OperationId, i64);

/// A `FailureProbe` makes dry runs of the writes that failed in an operation's last attempt.
pub struct FailureProbe {
    pace: Retry,
    call: Option<(CallHandle, Attempt)>,
    cleared: Option<Attempt>,
}

impl Default for FailureProbe {
    fn default() -> Self {
        Self { pace: Retry::new(Duration::from_secs(1), Duration::from_secs(30)), call: None, cleared: None }
    }
}

impl FailureProbe {
    /// Returns true once after dry runs have passed. Until then, it keeps them coming.
    pub fn has_cleared(&mut self, last: &OperationState, rendered: &Rendered, context: &mut Context) -> bool {
        let has_failed = last.phase.is_failure() || last.awaits_retry();
        if !has_failed || !context.spec.scope.settings.retry_transient_failures {
            return false;
        }
        let failed: BTreeSet<_> = retry::transient_failures(last).into_iter().map(|result| result.key()).collect();
        let attempt = (last.id(), last.retry_count);
        if failed.is_empty() || self.call.is_some() {
            return false;
        }
        if self.cleared.take() == Some(attempt) {
            return true;
        }
        if !self.pace.has_failed() {
            self.pace.fail(context);
        } else if self.pace.is_due(context) {
            let targets = rendered.targets().list.iter().enumerate();
            let chosen = targets.filter(|(_, target)| failed.contains(&target.key) && target.forbidden.is_none());
            let indexes = chosen.map(|(index, _)| index).collect();
            let dry_runs = DryRuns { spec: context.spec.clone(), rendered: rendered.clone(), indexes };
            self.call = Some((context.call(Call::DryRun(dry_runs)), attempt));
        }
        false
    }

    pub fn awaits(&self, id: CallId) -> bool {
        self.call.as_ref().is_some_and(|(call, _)| call.id() == id)
    }

    /// Returns whether the cause has cleared.
    pub fn answer(&mut self, answer: Answer, context: &mut Context) -> bool {
        let is_transient = |judgement: &Judgement| judgement.failure == Some(WriteFailure::Transient.into());
        let attempt = self.call.take().map(|(_, attempt)| attempt);
        if matches!(answer, Answer::Judged(judgements) if !judgements.iter().any(is_transient)) {
            self.cleared = attempt;
        }
        // A write can fail again where its dry run passed, so the pauses grow until the Application is in sync.
        self.pace.fail(context);
        self.cleared.is_some()
    }

    /// A kind that was missing may have come.
    pub fn hurry(&mut self) {
        self.pace.hurry();
    }
}
