//! Keeps an Application small enough for etcd to store. No I/O.
//!
//! Three lists grow: the objects, the last operation's results, and the history. They share the room equally, and each
//! keeps what matters most. What a planner needs to resume an operation or to find an object is never left out.

use std::collections::HashSet;

use serde::Serialize;
use swell_api::{
    ApplicationStatus, Condition, OperationPhase, Reason, ResourceResult, ResourceStatus, ResultCode, SyncCode,
};

use crate::{
    application::Application,
    limits::{MIN_OBJECT_BYTES, RESERVE, json_size},
};

const MAX_MESSAGE_BYTES: usize = 4 << 10;

const RESOURCES: &str = "some objects in status.resources";
const RESULTS: &str = "some results of the last sync";
const HISTORY: &str = "the oldest history";

/// The limit to try after a write was refused for its size.
pub fn lower_limit(refused: &Application) -> usize {
    let size = refused.size_limit.min(refused.size_without_status + json_size(&refused.status));
    MIN_OBJECT_BYTES.max(size / 4 * 3)
}

/// Cuts the status down to the room that it has, and returns the condition that says so.
///
/// `earlier` are the conditions on record, and `has_new_resources` tells that `status.resources` is a whole, new list.
pub fn shorten(app: &mut Application, earlier: &[Condition], has_new_resources: bool) -> Option<Condition> {
    let room = app.size_limit.saturating_sub(app.size_without_status + RESERVE);
    let (has_request, status) = (app.operation.is_some(), &mut app.status);
    let (mut size, mut cut) = (json_size(status), Cut::default());
    if size > room {
        drop_redundant(status, has_request);
        cut = cut_lists(status, room);
        size = json_size(status);
    }

    // What was cut from the record stays cut, though it now fits.
    let earlier = earlier.iter().find(|condition| condition.r#type == Condition::SHORTENED);
    let was_cut = |part: Reason| {
        earlier.is_some_and(|condition| [part, Reason::ResourcesAndHistoryShortened].contains(&condition.cause.reason))
    };
    let is_history_full = || status.history.last().is_some_and(|entry| size + json_size(entry) > room);
    cut.resources |= !has_new_resources && was_cut(Reason::ResourcesShortened);
    cut.history |= was_cut(Reason::HistoryShortened) && is_history_full();
    let parts = [
        (RESOURCES, cut.resources),
        (RESULTS, status.operation_state.as_ref().is_some_and(|state| state.is_shortened())),
        (HISTORY, cut.history),
    ];
    let parts: Vec<_> = parts.into_iter().filter_map(|(part, is_cut)| is_cut.then_some(part)).collect();
    if parts.is_empty() {
        return None;
    }
    let message = format!(
        "the status is shortened to fit in one Kubernetes object, and leaves out {}. The sync status and the health \
         cover every object. To see all of it, split the Application, or move inline values to a file",
        parts.join(", and ")
    );
    let reason = match (cut.resources, cut.history) {
        (true, true) => Reason::ResourcesAndHistoryShortened,
        (true, false) => Reason::ResourcesShortened,
        (false, true) => Reason::HistoryShortened,
        (false, false) => Reason::Other,
    };
    Some(Condition::new(Condition::SHORTENED, message).because(reason))
}

/// Drops what repeats another field, and the tails of very long messages.
fn drop_redundant(status: &mut ApplicationStatus, has_request: bool) {
    let clip = |message: &mut String| {
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
    };
    status.conditions.iter_mut().for_each(|condition| clip(&mut condition.message));
    let Some(state) = &mut status.operation_state else { return };
    clip(&mut state.message);
    // While `.operation` is there, its record is recognised by being equal to it.
    if !has_request
        && state.sync_result.is_some()
        && let Some(sync) = &mut state.operation.sync
    {
        sync.source = None;
        sync.sources = Vec::new();
    }
}

#[derive(Default)]
struct Cut {
    resources: bool,
    history: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Required,
    /// It shows that something is wrong or under way.
    Notable,
    Routine,
}

/// The index and the size of each entry of a list that may be left out, the most wanted first.
struct Optional(Vec<(usize, usize)>);

impl Optional {
    fn of<'a, T: Serialize + 'a>(
        entries: impl Iterator<Item = (usize, &'a T)>,
        mut need: impl FnMut(&T) -> Need,
    ) -> Self {
        let mut ranked: Vec<_> = entries.map(|(index, entry)| (need(entry), index, json_size(entry) + 1)).collect();
        ranked.retain(|(need, ..)| *need != Need::Required);
        ranked.sort_by_key(|(need, ..)| *need);
        Self(ranked.into_iter().map(|(_, index, size)| (index, size)).collect())
    }

    fn size(&self) -> usize {
        self.0.iter().map(|(_, size)| size).sum()
    }

    /// Forgets the entries that fit, so that only those to leave out remain. Returns the room that they take.
    fn admit(&mut self, room: usize) -> usize {
        let (mut used, mut count) = (0, 0);
        for (_, size) in &self.0 {
            if used + size > room {
                break;
            }
            used += size;
            count += 1;
        }
        self.0.drain(..count);
        used
    }

    /// Returns whether there were any.
    fn remove_from<T>(&self, list: &mut Vec<T>) -> bool {
        let (removed, mut indexes): (HashSet<_>, _) = (self.0.iter().map(|(index, _)| *index).collect(), 0..);
        list.retain(|_| indexes.next().is_some_and(|index| !removed.contains(&index)));
        !removed.is_empty()
    }
}

fn cut_lists(status: &mut ApplicationStatus, room: usize) -> Cut {
    let mut kinds = HashSet::new();
    let mut resources = Optional::of(status.resources.iter().enumerate(), |row: &ResourceStatus| {
        // A kind that has left Git is searched for objects to prune only while a row names it.
        let is_first = row.status != Some(SyncCode::Unknown) && kinds.insert((row.group.clone(), row.kind.clone()));
        if is_first { Need::Required } else { need_of_resource(row) }
    });
    let all_results = status.operation_state.iter().flat_map(|state| state.results());
    let mut results = Optional::of(all_results.enumerate(), need_of_result);
    let mut history = Optional::of(status.history.iter().enumerate().rev().skip(1), |_| Need::Routine);

    let mut lists = [&mut resources, &mut results, &mut history];
    let required = json_size(status).saturating_sub(lists.iter().map(|list| list.size()).sum());
    let mut room = room.saturating_sub(required);
    // The smallest goes first, so that what it leaves of its share goes to the others.
    lists.sort_by_key(|list| list.size());
    for (list, sharers) in lists.into_iter().zip([3, 2, 1]) {
        room -= list.admit(room / sharers);
    }

    if let Some(state) = &mut status.operation_state
        && state.sync_result.as_mut().is_some_and(|result| results.remove_from(&mut result.resources))
    {
        state.mark_shortened();
    }
    Cut { resources: resources.remove_from(&mut status.resources), history: history.remove_from(&mut status.history) }
}

fn need_of_resource(row: &ResourceStatus) -> Need {
    let is_healthy = row.health.as_ref().is_none_or(|health| health.status == "Healthy");
    if is_healthy && row.status == Some(SyncCode::Synced) { Need::Routine } else { Need::Notable }
}

fn need_of_result(result: &ResourceResult) -> Need {
    if !result.hook_type.is_empty() {
        // Without it, the hook would run again. Any other object is only found to be in sync.
        Need::Required
    } else if result.hook_phase.is_some_and(OperationPhase::is_failure)
        || result.status == Some(ResultCode::PruneSkipped)
    {
        Need::Notable
    } else {
        Need::Routine
    }
}

#[cfg(test)]
mod tests;
