//! Keeps an Application from writing while another hub or another controller does.

use swell_api::{Condition, OperationPhase, handover};
use swell_api::{EndReason, Ending, Reason, Wait};
use swell_sync::{Control, retry::SUPERSEDED};

use super::{App, direction::Clearance, rendered::Slot, spec::Spec};
use crate::locks::Lock;

impl App {
    /// An Application that this hub does not act on is free for another hub, once its last plan has ended.
    pub(super) fn want_lock(&self, is_active: bool) {
        self.cluster.locks.want(&self.address.name, &self.name, is_active || self.execution.is_some());
    }

    /// Returns whether the controller has paused it. A running plan then ends after its wave, and is not held against
    /// the commit. Unlike a termination, that deletes no hook.
    pub(super) fn gives_way(&mut self, spec: &Spec) -> bool {
        let is_paused = spec.intent.suspended && spec.intent.annotations.contains_key(handover::PAUSED);
        if is_paused {
            self.clearance = Clearance::None;
            self.report.comparison = None;
            if let Some(execution) = &mut self.execution {
                let why = format!("{SUPERSEDED} a pause");
                execution.steer(Control {
                    stop: Some(Ending::new(EndReason::Superseded, &why)),
                    paused: Some(Wait::new(Reason::Waiting, why)),
                    ..Control::default()
                });
            }
        }
        is_paused
    }

    /// Whether it may go on. If not, its report says why, and it is woken when that changes.
    pub(super) fn has_lock(&mut self, spec: &Spec, slot: &Slot) -> bool {
        let why = match self.cluster.locks.of(&self.name) {
            Lock::Pending => return false,
            Lock::Ours if self.is_fresh(spec, slot) => {
                if std::mem::take(&mut self.was_locked_out) {
                    self.report.wanted_refresh.clear();
                    self.deleting.fail(String::new());
                }
                return true;
            }
            Lock::Ours => {
                if self.report.wanted_refresh.is_empty() {
                    self.report.wanted_refresh = format!("{:016x}", rand::random::<u64>());
                }
                "this hub is taking over its objects from another, and first fetches its sources again".to_owned()
            }
            Lock::HeldBy(hub) => {
                self.was_locked_out = true;
                self.report.wanted_refresh.clear();
                format!(
                    "another hub with the same installationID holds its objects: {hub}. This hub takes over when that \
                     one stops or drops the Application"
                )
            }
            Lock::Failed(why) => format!("cannot tell whether another hub holds its objects: {why}"),
        };
        self.execution = None;
        self.clearance = Clearance::None;
        self.journal.dequeue();
        self.conclude(OperationPhase::Error, &why, false);
        self.report_stalled(spec, Condition::new(Condition::OTHER_HUB, why));
        false
    }

    /// The other hub may have deployed a commit that this one has not polled for yet.
    fn is_fresh(&self, spec: &Spec, slot: &Slot) -> bool {
        let wanted = &self.report.wanted_refresh;
        let answered = match slot {
            Slot::Ready(rendered) => &rendered.desired.refresh,
            Slot::Failed(desired, _) => &desired.refresh,
            Slot::Pending => "",
        };
        !self.was_locked_out || spec.intent.deletion.is_some() || (!wanted.is_empty() && wanted == answered)
    }
}
