//! Whether an Application that is out of sync is synced unasked.

pub mod direction;
mod drift;

use std::collections::HashSet;

use jiff::Timestamp;
use swell_api::{
    Initiator, Operation, OperationPhase, OperationState, ResultCode, RetryStrategy, SelectedResource, SyncCode,
    SyncOperation, SyncResult,
};
use swell_manifest::ObjectKey;

pub use self::drift::DriftTimes;
use crate::{Comparison, Live, SHARED, Scope, gate::Fate, retry};

const DEFAULT_RETRIES: i64 = 5;
/// Ends the message of an operation that was terminated because its Application became invalid, or was paused.
const INTERRUPTED: &str = "no longer valid";

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Nothing,
    Start(Box<Operation>),
    /// Something keeps undoing the self-heal.
    BackOff {
        until: Timestamp,
        reason: String,
    },
    /// Shown as a SyncError.
    Refuse(String),
}

pub struct Situation<'a> {
    pub scope: &'a Scope,
    pub comparison: &'a Comparison<'a>,
    /// The sources and revisions that were compared.
    pub wanted: &'a SyncResult,
    /// The last operation, which has finished.
    pub last: Option<&'a OperationState>,
    /// Dry runs show that what made it fail has cleared.
    pub cause_cleared: bool,
    /// Without this, a self-heal leaves prunes out, since waiting for them would hold up the next one.
    pub may_prune: bool,
    pub out_of_sync_since: Timestamp,
    pub now: Timestamp,
}

/// `managedNamespaceMetadata` is on no tracked object, so a change to it shows only against the last sync.
pub fn namespace_metadata_changed(scope: &Scope, last: Option<&OperationState>) -> bool {
    let wanted = scope.spec.sync_policy.as_ref().and_then(|policy| policy.managed_namespace_metadata.as_ref());
    let applied = last.and_then(|last| last.sync_result.as_ref()?.managed_namespace_metadata.as_ref());
    wanted.is_some() && wanted != applied && scope.options().is_on("CreateNamespace")
}

pub fn decide(situation: &Situation) -> Decision {
    let Situation { scope, comparison, wanted, last, .. } = *situation;
    let Some(automated) = scope.spec.automated() else { return Decision::Nothing };
    let metadata_changed = namespace_metadata_changed(scope, last);
    let attempted = last.filter(|last| !metadata_changed && has_attempted(last, wanted));
    let work = work(scope, comparison, automated.prune && situation.may_prune, attempted.is_none());
    if !metadata_changed && (comparison.sync() == SyncCode::Synced || work.is_empty()) {
        return Decision::Nothing;
    }

    let revisions = wanted.all_revisions().join(", ");
    if !automated.allow_empty && !work.is_empty() && !comparison.entries.iter().any(|entry| entry.target.is_ordinary())
    {
        return Decision::Refuse(format!(
            "Skipping sync attempt to [{revisions}]: auto-sync will wipe out all resources; set automated.allowEmpty if that is meant"
        ));
    }
    let Some(last) = attempted else {
        return start(situation, Vec::new(), 0);
    };
    let previous = last.operation.sync.clone().unwrap_or_default();
    if last.phase.is_failure() {
        if awaits_owner(scope, &last.message) && comparison.entries.iter().all(|entry| entry.held_by.is_none()) {
            return start(situation, Vec::new(), 0);
        }
        if situation.cause_cleared {
            let selection = if previous.resources.is_empty() { Vec::new() } else { work };
            return start(situation, selection, previous.self_heal_attempts_count);
        }
        return Decision::Refuse(format!("Failed last sync attempt to [{revisions}]: {}", last.message));
    }
    if automated.self_heal {
        return heal(situation, last, previous.self_heal_attempts_count, work);
    }
    let mut gained = gained(scope, comparison);
    gained.extend(held_back(comparison, last).filter(|_| previous.prune));
    gained.retain(|key| work.contains(key));
    gained.sort();
    gained.dedup();
    if !gained.is_empty() {
        return heal(situation, last, previous.self_heal_attempts_count, gained);
    }
    // What the sync of this revision had to leave to another Application is not drift: it was never applied.
    let was_applied = |key: &ObjectKey| last.results().iter().any(|result| result.key() == *key);
    let left_out: Vec<_> = work
        .into_iter()
        .filter(|key| !was_applied(key) && comparison.entries.iter().any(|entry| entry.target.key == **key))
        .collect();
    if left_out.is_empty() || last.is_from_argo() || last.is_shortened() || !previous.resources.is_empty() {
        return Decision::Nothing;
    }
    start(situation, left_out, 0)
}

/// Whether a sync that failed like this is started again when the other Application lets go, and so needs no retries.
pub fn awaits_owner(scope: &Scope, failure: &str) -> bool {
    scope.tier().is_some() && failure.starts_with(SHARED)
}

/// What has fallen to the Application with no commit, and is no drift: another's object that its tier lets it take
/// or that was let go, and an inherited one that is to be pruned.
fn gained<'a>(scope: &Scope, comparison: &'a Comparison) -> Vec<&'a ObjectKey> {
    let is_anothers = |live: &Live| !live.owner.is_empty() && *live.owner != scope.app && scope.tier().is_some();
    let taken =
        comparison.entries.iter().filter(|entry| entry.held_by.is_none() && entry.live.is_some_and(is_anothers));
    let inherited = comparison.prunable().filter(|extra| !extra.marks.is_empty());
    taken.map(|entry| &entry.target.key).chain(inherited.map(|extra| extra.key)).collect()
}

/// The prunes that the last sync had to go on without. They belong to its commit, and are no drift.
fn held_back<'a>(comparison: &'a Comparison, last: &OperationState) -> impl Iterator<Item = &'a ObjectKey> {
    let skipped = last.results().iter().filter(|result| result.status == Some(ResultCode::PruneSkipped));
    let skipped: HashSet<_> = skipped.map(|result| result.key()).collect();
    comparison.prunable().map(|extra| extra.key).filter(move |key| skipped.contains(*key))
}

/// The objects that a sync could do something about. Only a commit's first sync, `is_first`, waits for the gate: a
/// self-heal that did would hold up the next one.
fn work<'a>(scope: &Scope, comparison: &'a Comparison, prune: bool, is_first: bool) -> Vec<&'a ObjectKey> {
    let options = scope.options();
    // With this option the sync starts in order to fail, and so to say why.
    let fails = options.is_on("FailOnSharedResource");
    let takes_shared = fails || (!scope.settings.protect_shared_objects && scope.tier().is_none());
    let differing =
        comparison.entries.iter().filter(|entry| entry.is_out_of_sync() && (entry.held_by.is_none() || takes_shared));
    let prunable = comparison.prunable().filter(|extra| {
        let is_due = || match extra.fate(scope, &options) {
            Fate::Delete(_) | Fate::NeedsApproval(_) => true,
            Fate::Wait(reason) => is_first && reason.is_brief(),
            Fate::Keep(_) => false,
        };
        prune && !extra.live.terminating && !extra.live.ignore_extraneous && is_due()
    });
    differing.map(|entry| &entry.target.key).chain(prunable.map(|extra| extra.key)).collect()
}

fn has_attempted(last: &OperationState, wanted: &SyncResult) -> bool {
    // An Error means that the revision could not even be compared, which it now has been.
    let gave_way = last.message.starts_with(retry::SUPERSEDED)
        || last.message.ends_with(INTERRUPTED)
        || last.phase == OperationPhase::Error;
    let same = |result: &SyncResult| result.all_revisions() == wanted.all_revisions() && same_sources(result, wanted);
    !gave_way && last.sync_result.as_ref().is_some_and(same)
}

pub fn same_sources(one: &SyncResult, other: &SyncResult) -> bool {
    let normalized =
        |result: &SyncResult| result.all_sources().iter().map(|source| source.clone().normalized()).collect::<Vec<_>>();
    normalized(one) == normalized(other)
}

/// By default at once the first time; then after 2, 6, 18… seconds, unless the last heal held for a while.
fn heal(situation: &Situation, last: &OperationState, attempts: i64, work: Vec<&ObjectKey>) -> Decision {
    let finished = last.finished_at.unwrap_or(last.started_at);
    let held = situation.out_of_sync_since >= finished.after(situation.scope.settings.self_heal_recovery);
    let attempts = if held { 0 } else { attempts.max(0) };
    let pause = situation.scope.settings.self_heal_pauses.after(attempts);
    let until = finished.after(pause);
    if pause.is_zero() || until <= situation.now {
        return start(situation, work, attempts + 1);
    }
    let reason = match attempts {
        0 => format!("waiting until {until:.0} to heal {}, as controller.self.heal.timeout.seconds asks", work[0]),
        _ => format!("{} has drifted after {attempts} self-heals in a row; the next is at {until:.0}", work[0]),
    };
    Decision::BackOff { until, reason }
}

fn start(situation: &Situation, selection: Vec<&ObjectKey>, self_heal_attempts_count: i64) -> Decision {
    let spec = &situation.scope.spec;
    let wanted = situation.wanted.clone();
    let sync = SyncOperation {
        revision: wanted.revision,
        revisions: wanted.revisions,
        source: wanted.source,
        sources: wanted.sources,
        prune: spec.automated().is_some_and(|automated| automated.prune),
        resources: selection.into_iter().map(SelectedResource::from).collect(),
        sync_options: spec.sync_options().to_vec(),
        self_heal_attempts_count,
        ..SyncOperation::default()
    };
    let retry = spec.sync_policy.as_ref().and_then(|policy| policy.retry.clone());
    Decision::Start(Box::new(Operation {
        initiated_by: Initiator { automated: true, ..Initiator::default() },
        retry: retry.unwrap_or(RetryStrategy { limit: DEFAULT_RETRIES, ..RetryStrategy::default() }),
        sync: Some(sync),
        info: Vec::new(),
    }))
}

#[cfg(test)]
mod tests;
