//! What a running plan is told about the world outside it.

use jiff::Timestamp;
use swell_api::{EndReason, Ending, OperationPhase, OperationState, Reason, Wait};
use swell_manifest::ObjectKey;
use swell_sync::{Control, gate::Prunes, retry::SUPERSEDED};

use super::{App, rendered::Slot, spec::Spec};

impl App {
    pub(super) fn steer(&mut self, spec: &Spec, slot: &Slot) {
        if let Some(mut execution) = self.execution.take() {
            execution.steer(match execution.operation {
                Some(_) => self.operation_control(spec, slot, &execution.keys, &execution.prunes),
                None => self.deletion_control(spec, &execution.keys, &execution.prunes),
            });
            self.execution = Some(execution);
        }
    }

    pub(super) fn operation_control(
        &mut self,
        spec: &Spec,
        slot: &Slot,
        keys: &[ObjectKey],
        prunes: &Prunes,
    ) -> Control {
        let Some(state) = self.journal.last() else { return Control::default() };
        let (started, manual) = (state.started_at, !state.operation.initiated_by.automated);
        let stop = forbidden(spec, keys).filter(|_| !spec.intent.suspended).or_else(|| self.stop(spec, slot));
        self.wake_by(spec.next_window_change());
        Control {
            stop,
            paused: spec.window_refusal(manual, Some(started.timestamp())).map(|why| Wait::new(Reason::Window, why)),
            neighbours: self.neighbours(spec, prunes, started.timestamp()),
            recorded: 0,
        }
    }

    pub(super) fn deletion_control(&mut self, spec: &Spec, keys: &[ObjectKey], prunes: &Prunes) -> Control {
        let requested =
            spec.intent.deletion.as_ref().and_then(|deletion| deletion.requested_at.parse::<Timestamp>().ok());
        // Someone who takes the finalizer off wants the objects to stay.
        let is_called_off =
            spec.intent.deletion.as_ref().is_none_or(|deletion| deletion.propagation.is_empty() && !prunes.is_empty());
        let stop = (is_called_off || spec.intent.suspended)
            .then(|| Ending::new(EndReason::Terminated, "the deletion was called off"));
        Control {
            stop: stop.or_else(|| forbidden(spec, keys)),
            neighbours: self.neighbours(spec, prunes, requested.unwrap_or(Timestamp::MAX)),
            ..Control::default()
        }
    }

    /// Why the journal's current operation should end early.
    pub(super) fn stop(&mut self, spec: &Spec, slot: &Slot) -> Option<Ending> {
        let state = self.journal.last().filter(|state| !state.is_finished())?;
        let deadline = spec.scope.deadline().map(|deadline| state.started_at.after(deadline));
        let terminate = |why: &str| Some(Ending::new(EndReason::Terminated, format!("Operation terminated{why}")));
        let stop = match () {
            () if state.phase == OperationPhase::Terminating => terminate(""),
            () if spec.intent.deletion.is_some() => terminate(": the Application is being deleted"),
            () if spec.intent.suspended => {
                Some(Ending::new(EndReason::Interrupted, "Operation terminated: the Application is no longer valid"))
            }
            () if deadline.is_some_and(|deadline| deadline <= Timestamp::now()) => {
                terminate(": it has passed its deadline")
            }
            () if self.journal.has_queued_request() => {
                Some(Ending::new(EndReason::Superseded, format!("{SUPERSEDED} a sync that was asked for")))
            }
            () => self
                .newer_revision(spec, state, slot)
                .map(|revision| Ending::new(EndReason::Superseded, format!("{SUPERSEDED} the sync of {revision}"))),
        };
        self.wake_by(deadline.filter(|_| stop.is_none()));
        stop
    }

    /// A commit that changes nothing of this Application replaces nothing.
    fn newer_revision(&self, spec: &Spec, state: &OperationState, slot: &Slot) -> Option<String> {
        let (Slot::Ready(target), Some((id, operand))) = (slot, &self.operand) else { return None };
        let gives_way = state.operation.initiated_by.automated
            && spec.scope.settings.supersede
            && (spec.scope.spec.automated().is_some()
                || state.operation.info.iter().any(|info| info.name == swell_api::set::GIVES_WAY_INFO));
        (gives_way && *id == state.id() && operand.drawn_targets().list != target.drawn_targets().list)
            .then(|| target.desired.revisions.join(", "))
    }

    /// If not, the Application is woken when that changes.
    pub(super) fn may_prune(&self) -> bool {
        let mut members = self.cluster.members();
        let is_in_touch = self.shard.is_in_touch();
        if !is_in_touch {
            members.wake_while_pruning(&self.name);
        }
        is_in_touch
    }
}

/// A project that has changed since planning acts at once.
fn forbidden(spec: &Spec, keys: &[ObjectKey]) -> Option<Ending> {
    let why = keys.iter().find_map(|key| spec.scope.permits(key).err())?;
    Some(Ending::new(EndReason::Terminated, format!("Operation terminated: {why}")))
}
