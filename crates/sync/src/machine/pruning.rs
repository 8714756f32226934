//! Asks the gate about each prune when its turn comes, and does as it says.

use std::time::Duration;

use swell_api::names;
use swell_manifest::ObjectKey;

use super::{
    Machine, Verb,
    step::State,
    waves::{Wait, name, unreadable},
};
use crate::{
    Action, NOT_PRUNED, Observed, Task,
    gate::{Approval, ApprovalReason, Claim, Fate, WaitReason},
};

/// How long a sync that has nothing else left waits for an Application that is being created. A later sync prunes the rest.
const IMMINENT_TIMEOUT: Duration = Duration::from_secs(10);

impl Machine {
    /// `None` if the object is not there.
    pub(super) fn fate(&self, index: usize) -> Option<Fate> {
        Some(self.plan.fate(&self.plan.tasks[index], self.live(index)?, &self.neighbours(index)))
    }

    pub(super) fn begin_prune(&mut self, index: usize, task: &Task) -> Option<Wait> {
        match (&task.action, self.sighting(index), self.fate(index)) {
            (Action::Keep(why), ..) => self.conclude(index, State::Skipped, why),
            (_, Some(Observed::Unreadable(why)), _) => return Some(unreadable(task, why)),
            (_, _, None) => self.conclude(index, State::Succeeded, "pruned"),
            // The commit that replaces this one may want the object again.
            (_, _, Some(Fate::Delete(_))) if self.control.stop.is_some() => {
                return Some(Wait::Other("giving way to the next sync".into()));
            }
            (_, _, Some(Fate::Delete(_))) => return self.begin(index, Verb::Prune),
            (_, _, Some(Fate::Keep(reason))) => self.conclude(index, State::Skipped, format!("ignored ({reason})")),
            (_, _, Some(Fate::Wait(reason))) if reason.is_brief() => {
                return Some(Wait::Other(format!("{NOT_PRUNED}{reason}")));
            }
            // Once its finalizer is lifted, nothing would come back for the object.
            (_, _, Some(Fate::Wait(reason))) if self.plan.cascade => {
                return Some(Wait::Other(format!("{NOT_PRUNED}{}: {reason}", task.key)));
            }
            (_, _, Some(Fate::Wait(reason))) => {
                self.steps[index].deferred = true;
                self.conclude(index, State::Skipped, format!("ignored ({reason})"));
            }
            (_, _, Some(Fate::NeedsApproval(reason))) => return Some(self.await_approval(task, &reason)),
        }
        None
    }

    fn await_approval(&mut self, task: &Task, reason: &ApprovalReason) -> Wait {
        // Only the first such wait is told, and counting for each of thousands would be slow.
        if std::mem::replace(&mut self.awaits_approval, true) {
            return Wait::Other(format!("waiting for pruning confirmation of {} ({reason})", name(task)));
        }
        let [shown, later] = [Approval::Shown, Approval::NotShown].map(|approval| self.unconfirmed(approval).count());
        let mut message = format!(
            "waiting for pruning confirmation of {} ({reason}): annotate the Application with {}=<the time now, in RFC 3339> \
             to delete {shown} of its objects",
            name(task),
            names::DELETION_APPROVED
        );
        if later > 0 {
            message += &format!("; {later} that came later will need an approval of their own");
        }
        Wait::Other(message)
    }

    /// The open prunes that lack approval, and stand like this.
    pub(super) fn unconfirmed(&self, approval: Approval) -> impl Iterator<Item = &ObjectKey> {
        let is_unconfirmed = move |index: &usize| {
            let is_open = !self.steps[*index].has_begun() || self.steps[*index].deferred;
            self.plan.tasks[*index].action == Action::Prune
                && is_open
                && self.neighbours(*index).approval == approval
                && (approval == Approval::Shown || matches!(self.fate(*index), Some(Fate::NeedsApproval(_))))
        };
        (0..self.steps.len()).filter(is_unconfirmed).map(|index| &self.plan.tasks[index].key)
    }

    /// They run beside the waves, since a wave may be waiting for the very Application that takes a pruned one's place.
    pub(super) fn run_deferred_prunes(&mut self) -> Vec<Wait> {
        let plan = self.plan.clone();
        let mut waits = Vec::new();
        for (index, task) in plan.tasks.iter().enumerate() {
            let step = &mut self.steps[index];
            if !step.deferred || (self.control.paused.is_some() && step.state == State::Skipped) {
                continue;
            }
            if step.state == State::Skipped {
                step.state = State::Pending;
            }
            waits.extend(self.run_task(index, task, false));
        }
        waits
    }

    /// A parent that replaces one child with another can prune the old one as soon as the new one has been rendered.
    pub(super) fn await_imminent_applications(&mut self) -> Option<Wait> {
        let imminent = |index: usize| match self.neighbours(index).claim {
            Claim::Unknown(reason @ WaitReason::Uncreated { is_imminent: true, .. }) => {
                Some(format!("{NOT_PRUNED}{}: {reason}", self.plan.tasks[index].key))
            }
            _ => None,
        };
        let is_skipped = |index: &usize| self.steps[*index].deferred && self.steps[*index].state == State::Skipped;
        let message = (0..self.steps.len()).filter(is_skipped).find_map(imminent)?;
        let deadline = self.waves_ended_at.get_or_insert(self.now).checked_add(IMMINENT_TIMEOUT).ok()?;
        (!self.has_reached(deadline)).then_some(Wait::Other(message))
    }
}
