//! Keeps an Application small enough for etcd to store. No I/O.
//!
//! Three lists grow: the objects, the last operation's results, and the history. They share the room equally, and each
//! keeps what matters most. What a planner needs to resume an operation or to find an object is never left out.

use std::{collections::HashSet, fmt, io};

use serde::Serialize;
use swell_api::{
    ApplicationSpec, ApplicationStatus, Condition, OperationPhase, ResourceResult, ResourceStatus, ResultCode, SyncCode,
};
use swell_cluster::ApiError;

use crate::application::Application;

/// etcd's default limit is 1.5 MiB. The rest is left for others' changes to the object.
pub const MAX_OBJECT_BYTES: usize = 1408 << 10;
/// How far the limit comes down for a hub that refuses less.
const MIN_OBJECT_BYTES: usize = 128 << 10;
/// For times and for the condition, which are added after measuring.
const RESERVE: usize = 8 << 10;
const MAX_MESSAGE_BYTES: usize = 4 << 10;
/// In `comparedTo`, in the operation's result, and in the newest entry of the history.
const COPIES_OF_SOURCES: usize = 3;

const RESOURCES: &str = "some objects in status.resources";
const RESULTS: &str = "some results of the last sync";
const HISTORY: &str = "the oldest history";

pub fn json_size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("plain data serialises");
    counter.0
}

/// The sources of an Application are so large that no status could record a sync of them.
#[derive(Debug)]
pub struct SpecTooLarge {
    sources: usize,
    limit: usize,
}

impl fmt::Display for SpecTooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the spec is too large: its sources take {} KiB, and with their copies in the status Kubernetes stores {} KiB \
             at most. Move inline values to a file in valueFiles",
            self.sources >> 10,
            self.limit >> 10
        )
    }
}

/// `metadata` is the size of the object's metadata.
pub fn check_spec(spec: &ApplicationSpec, metadata: usize) -> Result<(), SpecTooLarge> {
    let limit = MAX_OBJECT_BYTES.saturating_sub(metadata + 4 * RESERVE) / (1 + COPIES_OF_SOURCES);
    match json_size(&spec.all_sources()) {
        sources if sources > limit => Err(SpecTooLarge { sources, limit }),
        _ => Ok(()),
    }
}

/// A lower limit to try, if the write was refused for its size.
pub fn lower_limit(refused: &Application, error: &ApiError) -> Option<usize> {
    let is_size = error.code == 413 || ["too large", "larger than max"].iter().any(|text| error.message.contains(text));
    let size = refused.size_limit.min(refused.size_without_status + json_size(&refused.status));
    is_size.then(|| MIN_OBJECT_BYTES.max(size / 4 * 3))
}

/// Cuts the status down to the room that it has, and returns the condition that says so.
///
/// `earlier` are the conditions on record, and `has_new_resources` tells that `status.resources` is a whole, new list.
pub fn shorten(app: &mut Application, earlier: &[Condition], has_new_resources: bool) -> Option<Condition> {
    let room = app.size_limit.saturating_sub(app.size_without_status + RESERVE);
    let (has_request, status) = (app.operation.is_some(), &mut app.status);
    let (mut size, mut cut) = (json_size(status), Cut::default());
    if size > room {
        drop_ballast(status, has_request);
        cut = cut_lists(status, room);
        size = json_size(status);
    }

    // What was cut from the record stays cut, though it now fits.
    let earlier = earlier.iter().find(|condition| condition.r#type == Condition::SHORTENED);
    let was_cut = |part: &str| earlier.is_some_and(|condition| condition.message.contains(part));
    let is_history_full = || status.history.last().is_some_and(|entry| size + json_size(entry) > room);
    let parts = [
        (RESOURCES, cut.resources || (!has_new_resources && was_cut(RESOURCES))),
        (RESULTS, status.operation_state.as_ref().is_some_and(|state| state.is_shortened())),
        (HISTORY, cut.history || (was_cut(HISTORY) && is_history_full())),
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
    Some(Condition::new(Condition::SHORTENED, message))
}

/// Drops what repeats another field, and the tails of very long messages.
fn drop_ballast(status: &mut ApplicationStatus, has_request: bool) {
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
    if let Some(sync) = state.operation.sync.as_mut().filter(|_| !has_request && state.sync_result.is_some()) {
        (sync.source, sync.sources) = (None, Vec::new());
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
            (used, count) = (used + size, count + 1);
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
