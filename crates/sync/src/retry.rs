//! What becomes of an operation when an attempt ends.

use std::time::Duration;

use jiff::Timestamp;
use swell_api::{Ending, OperationPhase, OperationState, ResourceResult, RetryStrategy, WriteFailure, parse_duration};

/// Records the end of an attempt. If it failed and is to be retried, the operation stays Running.
pub fn end_attempt(state: &mut OperationState, ending: Ending, now: Timestamp) {
    let is_retried = ending.reason.is_retried() && state.phase != OperationPhase::Terminating;
    let limit = state.operation.retry.limit;
    state.end(ending, now.into());
    if is_retried && (limit < 0 || state.retry_count < limit) {
        state.retry_count += 1;
        state.phase = OperationPhase::Running;
        let note = retry_note(state);
        state.message += &note;
    } else if is_retried && state.retry_count > 0 {
        state.message += &format!(" (retried {} times).", state.retry_count);
    }
}

/// What the message of an operation that awaits a retry ends with.
fn retry_note(state: &OperationState) -> String {
    format!(". Retrying attempt #{} at {:.0}.", state.retry_count, due(state).unwrap_or_default())
}

/// The message of an operation that awaits a retry, for showing without the time of that retry.
pub fn failure_message(state: &OperationState) -> &str {
    state.message.strip_suffix(&retry_note(state)).unwrap_or(&state.message)
}

/// When an operation that awaits a retry gets it.
pub fn due(state: &OperationState) -> Option<Timestamp> {
    if state.is_finished() {
        return None;
    }
    Some(state.finished_at?.after(delay(&state.operation.retry, state.retry_count)))
}

/// A retry starts from scratch, at the same revision.
pub fn restart(state: &mut OperationState) {
    state.finished_at = None;
    state.end_reason = None;
    state.clear_waves();
    state.set_progress(format!("Retrying operation. Attempt #{}", state.retry_count));
    if let Some(result) = &mut state.sync_result {
        result.resources.clear();
    }
}

/// As in Argo CD, the first wait is `duration × factor`.
fn delay(strategy: &RetryStrategy, retry: i64) -> Duration {
    let backoff = strategy.backoff.clone().unwrap_or_default();
    let first = parse_duration(&backoff.duration).unwrap_or(Duration::from_secs(5));
    let longest = parse_duration(&backoff.max_duration).unwrap_or(Duration::from_secs(180));
    let growth = (backoff.factor.unwrap_or(2).max(1) as f64).powi(retry.min(1000) as i32);
    Duration::try_from_secs_f64(first.as_secs_f64() * growth).unwrap_or(longest).min(longest)
}

/// The objects that failed, if all of them did for causes that may clear. Otherwise none.
pub fn transient_failures(state: &OperationState) -> Vec<&ResourceResult> {
    let failed: Vec<_> =
        state.results().iter().filter(|result| result.hook_phase.is_some_and(OperationPhase::is_failure)).collect();
    if failed.iter().all(|result| result.failure == Some(WriteFailure::Transient)) { failed } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_until_the_limit() {
        let mut state = OperationState::default();
        state.operation.retry.limit = 6;
        let now = Timestamp::UNIX_EPOCH;
        let mut waits = Vec::new();
        while !state.is_finished() {
            restart(&mut state);
            end_attempt(&mut state, Ending::new(swell_api::EndReason::TaskFailed, "no"), now);
            assert!(state.is_finished() || failure_message(&state) == "no");
            waits.extend(due(&state).map(|due| due.as_second()));
        }
        assert_eq!(waits, [10, 20, 40, 80, 160, 180]);
        assert_eq!((state.phase, state.message.as_str()), (OperationPhase::Failed, "no (retried 6 times)."));
    }
}
