//! Asks the gate about each prune when its turn comes, and does as it says.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use swell_api::{Reason, Wait, names};
use swell_manifest::ObjectKey;

use super::{
    Machine, Verb, after,
    step::{State, name},
    task::unreadable,
    waits::{Blocker, Waits},
};
use crate::{
    Action, NOT_PRUNED, Observed, Task,
    gate::{Approval, Claim, Fate, WaitReason},
};

/// How long a sync that has nothing else left waits for an Application that is being created. A later sync prunes the rest.
const IMMINENT_TIMEOUT: Duration = Duration::from_secs(10);

/// `Deferred` holds the prunes that the waves have gone on without. Each is taken up again if its fate changes.
#[derive(Default)]
pub(super) struct Deferred {
    /// The prunes that have been woken.
    pub due: BTreeSet<usize>,
    pub waits: Waits,
    /// The prunes that wait for an Application that is being created.
    imminent: BTreeMap<usize, Wait>,
    /// When the sync stops waiting for those. It is set once the last wave has ended.
    deadline: Option<Timestamp>,
}

impl Machine {
    /// `None` if the object is not there.
    pub(super) fn fate(&self, index: usize) -> Option<Fate> {
        Some(self.plan.fate(&self.plan.tasks[index], self.live(index)?, &self.neighbours(index)))
    }

    pub(super) fn begin_prune(&mut self, index: usize, task: &Task) -> Option<Blocker> {
        self.awaiting_control.insert(index);
        self.approval_counts = None;
        match (&task.action, self.observed(index), self.fate(index)) {
            (Action::Keep(why), ..) => self.conclude(index, State::Skipped, why),
            (_, Some(Observed::Unreadable(why)), _) => return Some(unreadable(task, why)),
            (_, _, None) => self.conclude(index, State::Succeeded, "pruned"),
            // The commit that replaces this one may want the object again.
            (_, _, Some(Fate::Delete(_))) if self.control.stop.is_some() => {
                return Blocker::other(Reason::Waiting, "giving way to the next sync");
            }
            (_, _, Some(Fate::Delete(_))) => return self.begin(index, Verb::Prune),
            (_, _, Some(Fate::Keep(reason))) => self.conclude(index, State::Skipped, format!("ignored ({reason})")),
            (_, _, Some(Fate::Wait(reason))) if reason.is_brief() => {
                return Blocker::other(Reason::PruneUndecided, format!("{NOT_PRUNED}{reason}"));
            }
            // Once its finalizer is lifted, nothing would come back for the object.
            (_, _, Some(Fate::Wait(reason))) if self.plan.cascade => {
                return Some(Blocker::Other(held(task, &reason)));
            }
            (_, _, Some(Fate::Wait(reason))) => {
                if !std::mem::replace(&mut self.steps[index].deferred, true) {
                    self.wake(index);
                }
                self.conclude(index, State::Skipped, format!("ignored ({reason})"));
            }
            (_, _, Some(Fate::NeedsApproval(reason))) => {
                let message = format!("waiting for pruning confirmation of {} ({reason})", name(task));
                return Blocker::other(Reason::PruneApproval.about(&task.key), message);
            }
        }
        None
    }

    pub(super) fn how_to_approve(&mut self) -> String {
        let count = || [Approval::Shown, Approval::NotShown].map(|approval| self.unconfirmed(approval).count());
        let [shown, later] = self.approval_counts.unwrap_or_else(count);
        self.approval_counts = Some([shown, later]);
        let mut message = format!(
            "annotate the Application with {}=<the time now, in RFC 3339> to delete {shown} of its objects",
            names::DELETION_APPROVED
        );
        if later > 0 {
            message += &format!("; {later} that came later will need an approval of their own");
        }
        message
    }

    /// Returns the open prunes that lack approval, and are or are not in the list that is shown for it.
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
    pub(super) fn run_deferred_prunes(&mut self) {
        while let Some(index) = self.deferred.due.pop_first() {
            let is_skipped = self.steps[index].state == State::Skipped;
            if is_skipped && self.control.paused.is_some() {
                self.awaiting_control.insert(index);
                self.deferred.waits.set(index, None);
            } else {
                if is_skipped {
                    self.set_state(index, State::Pending);
                }
                let wait = self.look_at(index, false);
                self.deferred.waits.set(index, wait);
            }
            self.deferred.imminent.remove(&index);
            if self.steps[index].state == State::Skipped
                && let Claim::Unknown(reason @ WaitReason::Uncreated { is_imminent: true, .. }) =
                    self.neighbours(index).claim
            {
                self.deferred.imminent.insert(index, held(&self.plan.tasks[index], &reason));
            }
        }
    }

    /// A parent that replaces one child with another can prune the old one as soon as the new one has been rendered.
    pub(super) fn await_imminent_applications(&mut self) -> Option<Wait> {
        let wait = self.deferred.imminent.values().next()?.clone();
        let deadline = *self.deferred.deadline.get_or_insert(after(self.now, IMMINENT_TIMEOUT));
        (!self.has_reached(deadline)).then_some(wait)
    }
}

fn held(task: &Task, reason: &WaitReason) -> Wait {
    Wait::new(Reason::PruneHeld.about(&task.key), format!("{NOT_PRUNED}{}: {reason}", task.key))
}
