//! An Application's recent operations, as its planner knows them.
//!
//! The durable record is `status.operationState`, which arrives in the Intent and always lags. The
//! journal holds what has happened since, and reports it until the record has caught up.

use swell_api::{OperationId, OperationPhase, OperationState};

/// A spoke that is cut off keeps healing; the hub needs no more than a history's worth of that.
const MAX_UNRECORDED: usize = 10;
const MAX_ENDED_REQUESTS: usize = 20;

/// Holds the operations that the durable record may not show yet, and the request that waits for them.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// Oldest first. Only the last can be unfinished.
    operations: Vec<OperationState>,
    /// The first of them is finished in the durable record too.
    first_is_recorded: bool,
    /// A request that the controller has accepted while another operation was still running.
    queued: Option<OperationState>,
    highest_sequence: u64,
    /// The ids of the last requests that are known to have ended, oldest first.
    ended_requests: Vec<String>,
}

impl Journal {
    pub fn last(&self) -> Option<&OperationState> {
        self.operations.last()
    }

    pub fn current(&mut self) -> Option<&mut OperationState> {
        self.operations.last_mut().filter(|state| !state.is_finished())
    }

    pub fn has_queued_request(&self) -> bool {
        self.queued.is_some()
    }

    /// Starts the queued request, if nothing is running any more.
    pub fn dequeue(&mut self) {
        if self.current().is_none()
            && let Some(request) = self.queued.take()
        {
            self.begin(request);
        }
    }

    pub fn next_sequence(&self) -> u64 {
        self.highest_sequence + 1
    }

    pub fn ended_requests(&self) -> &[String] {
        &self.ended_requests
    }

    /// Takes in [`Self::ended_requests`] of an earlier holder of the cluster.
    pub fn learn_ended_requests(&mut self, ids: impl IntoIterator<Item = String>) {
        for id in ids {
            if !self.ended_requests.contains(&id) {
                self.ended_requests.push(id);
            }
        }
        self.ended_requests.drain(..self.ended_requests.len().saturating_sub(MAX_ENDED_REQUESTS));
    }

    fn note_ended_requests(&mut self) {
        let requests = self.operations.iter().filter(|state| state.is_request());
        let ended: Vec<_> = requests.filter(|state| state.is_finished()).map(|state| state.id().to_string()).collect();
        self.learn_ended_requests(ended);
    }

    pub fn begin(&mut self, state: OperationState) {
        self.note_ended_requests();
        self.highest_sequence = self.highest_sequence.max(state.id().sequence);
        // An operation that was left unfinished by a predecessor will never be resumed now.
        self.operations.retain(OperationState::is_finished);
        // There is seldom more than one, and a push would make room for four.
        self.operations.reserve_exact(1);
        self.operations.push(state);
        if self.operations.len() > MAX_UNRECORDED {
            self.operations.remove(0);
            self.first_is_recorded = false;
        }
    }

    /// Takes in the durable record. `running` is the operation that an applier is carrying out now.
    pub fn learn_record(&mut self, record: &OperationState, running: Option<OperationId>) {
        self.note_ended_requests();
        let id = record.id();
        let position = self.operations.iter().position(|state| state.id() == id);
        let is_request = !record.is_finished() && record.is_request();
        self.queued = self.queued.take().filter(|queued| queued.id() == id);
        match position {
            Some(position) => {
                self.operations.drain(..position);
                let own = &mut self.operations[0];
                if record.is_request() && !own.is_request() {
                    own.mark_request();
                }
                if running != Some(id) && (record.is_finished() || progress(record) > progress(own)) {
                    *own = record.clone();
                } else if !own.is_finished() && record.phase != OperationPhase::Running {
                    own.phase = OperationPhase::Terminating;
                }
                self.first_is_recorded = record.is_finished() && own.is_finished();
            }
            None if is_request && running.is_some() => {
                self.queued = Some(record.clone());
                // The request ends only after the operation that it replaces, which may be waiting for a hook.
                if let (OperationPhase::Terminating, Some(replaced)) = (record.phase, self.current()) {
                    replaced.phase = OperationPhase::Terminating;
                }
            }
            None if running.is_none()
                && (is_request || self.operations.is_empty() || id.sequence >= self.highest_sequence) =>
            {
                self.operations.clear();
                self.queued = None;
                self.first_is_recorded = record.is_finished();
                self.begin(record.clone());
            }
            // The record has gone back, as after a restore of the hub, and has to be told again.
            None => self.first_is_recorded = false,
        }
    }

    /// Takes in what an earlier holder of the cluster reported, before [`Self::learn_record`].
    pub fn learn_report(&mut self, reported: Vec<OperationState>) {
        let rank = |state: &OperationState| (state.id().sequence, progress(state));
        self.highest_sequence = reported.iter().map(|state| state.id().sequence).fold(self.highest_sequence, u64::max);
        // A request whose client cleared the record may have a lower sequence than the operations before it.
        let is_unheard_of = |own: &OperationState| reported.iter().all(|state| state.id() != own.id());
        let has_newer_request =
            self.last().is_some_and(|own| own.is_request() && !own.is_finished() && is_unheard_of(own));
        if !has_newer_request && reported.last().map(rank) > self.last().map(rank) {
            self.operations = reported;
            self.first_is_recorded = false;
        }
    }

    pub fn unrecorded(&self) -> &[OperationState] {
        self.operations.get(usize::from(self.first_is_recorded)..).unwrap_or_default()
    }
}

/// Orders two accounts of one operation.
fn progress(state: &OperationState) -> (bool, i64, bool, usize, usize) {
    let finished = state.results().iter().filter(|result| result.hook_phase.is_some_and(OperationPhase::is_finished));
    (state.is_finished(), state.retry_count, !state.awaits_retry(), finished.count(), state.results().len())
}

#[cfg(test)]
mod tests {
    use swell_api::{Initiator, Operation, Time};

    use super::*;

    fn operation(sequence: u64, automated: bool, phase: OperationPhase) -> OperationState {
        let request =
            Operation { initiated_by: Initiator { automated, ..Initiator::default() }, ..Operation::default() };
        let id = OperationId { sequence, digest: automated.into() };
        OperationState { phase, ..OperationState::begin(request, id, Time::default()) }
    }

    #[test]
    fn a_finished_operation_is_repeated_until_the_record_has_it() {
        let [first, second] = [1, 2].map(|sequence| operation(sequence, true, OperationPhase::Succeeded));
        let mut journal = Journal::default();
        journal.begin(first.clone());
        journal.begin(second.clone());

        journal.learn_record(&operation(1, true, OperationPhase::Running), None);
        assert_eq!(journal.unrecorded(), [first.clone(), second.clone()]);
        journal.learn_record(&second, None);
        assert_eq!(journal.unrecorded(), []);
        journal.learn_record(&first, None);
        assert_eq!(journal.unrecorded(), [second]);
    }

    #[test]
    fn a_request_that_an_old_status_shows_running_is_known_to_have_ended() {
        let request = |phase| operation(1, false, phase);
        let mut journal = Journal::default();
        journal.learn_record(&request(OperationPhase::Running), None);
        assert_eq!(journal.ended_requests(), [""; 0]);
        journal.learn_record(&request(OperationPhase::Succeeded), None);
        journal.learn_record(&operation(2, true, OperationPhase::Succeeded), None);
        journal.learn_record(&request(OperationPhase::Running), None);
        assert_eq!(journal.ended_requests(), [request(OperationPhase::Running).id().to_string()]);
    }

    #[test]
    fn a_request_waits_for_the_running_operation() {
        let running = operation(5, true, OperationPhase::Running);
        // Kargo calls its requests automated.
        let mut request = operation(3, true, OperationPhase::Running);
        request.mark_request();
        let mut journal = Journal::default();
        journal.begin(running.clone());
        journal.learn_record(&request, Some(running.id()));
        journal.dequeue();
        assert_eq!(journal.last(), Some(&running));

        journal.current().unwrap().phase = OperationPhase::Failed;
        journal.dequeue();
        assert_eq!(journal.last(), Some(&request));
        assert_eq!(journal.next_sequence(), 6);
    }

    #[test]
    fn terminating_a_request_terminates_the_operation_that_it_waits_for() {
        let running = operation(1, true, OperationPhase::Running);
        let mut journal = Journal::default();
        journal.begin(running.clone());
        journal.learn_record(&operation(2, false, OperationPhase::Terminating), Some(running.id()));
        assert_eq!(journal.last(), Some(&operation(1, true, OperationPhase::Terminating)));
    }

    #[test]
    fn an_older_report_does_not_displace_a_request_with_a_lower_sequence() {
        let request = operation(1, false, OperationPhase::Running);
        let mut journal = Journal::default();
        journal.learn_record(&request, None);
        journal.learn_report(vec![operation(3, true, OperationPhase::Running)]);
        assert_eq!((journal.last(), journal.next_sequence()), (Some(&request), 4));
    }

    #[test]
    fn a_successor_believes_whichever_account_got_further() {
        let finished = operation(1, true, OperationPhase::Succeeded);
        let mut journal = Journal::default();
        journal.learn_report(vec![finished.clone()]);
        journal.learn_record(&operation(1, true, OperationPhase::Running), None);
        assert_eq!(journal.unrecorded(), [finished]);
    }
}
