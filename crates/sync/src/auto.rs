//! Whether an Application that is out of sync is synced unasked.

pub mod direction;
mod drift;
mod heals;

use std::collections::HashSet;

use jiff::Timestamp;
use swell_api::{
    Condition, EndReason, Info, Initiator, Operation, OperationPhase, OperationState, Reason, ResultCode,
    RetryStrategy, SelectedResource, SyncCode, SyncOperation, SyncResult, Wait, names,
};
use swell_manifest::ObjectKey;

pub use self::drift::DriftTimes;
use self::heals::Heals;
use crate::{Comparison, Live, Options, Scope, gate::Fate};

const DEFAULT_RETRIES: i64 = 5;

/// Says what automatic sync does about a comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Nothing,
    Start(Box<Operation>),
    /// Something keeps undoing the self-heal of each object that is out of sync.
    BackOff {
        until: Timestamp,
        wait: Wait,
    },
    /// No sync starts, and this SyncError says why.
    Refuse(Condition),
}

/// Holds all that a [`Decision`] depends on.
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
    pub drift: &'a DriftTimes,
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
        let message = format!(
            "Skipping sync attempt to [{revisions}]: auto-sync will wipe out all resources; set automated.allowEmpty if that is meant"
        );
        return Decision::Refuse(Condition::new(Condition::SYNC_ERROR, message).because(Reason::WouldEmpty));
    }
    let Some(last) = attempted else {
        return start(situation, Vec::new(), 0, None);
    };
    let previous = last.operation.sync.clone().unwrap_or_default();
    if last.phase.is_failure() {
        let awaits_owner = scope.tier().is_some() && last.end_reason.is_some_and(EndReason::is_conflict);
        if awaits_owner && comparison.entries.iter().all(|entry| entry.held_by.is_none()) {
            return start(situation, Vec::new(), 0, None);
        }
        if situation.cause_cleared {
            let selection = if previous.resources.is_empty() { Vec::new() } else { work };
            let counts = last.operation.info.iter().find(|info| info.name == names::SELF_HEALS_INFO);
            return start(situation, selection, previous.self_heal_attempts_count, counts.cloned());
        }
        let message = format!("Failed last sync attempt to [{revisions}]: {}", last.message);
        return Decision::Refuse(Condition::new(Condition::SYNC_ERROR, message).because(Reason::LastSyncFailed));
    }
    if automated.self_heal {
        return heal(situation, last, work);
    }
    let mut gained = gained(scope, comparison);
    if previous.prune {
        gained.extend(held_back(comparison, last));
    }
    let is_work: HashSet<_> = work.iter().collect();
    gained.retain(|key| is_work.contains(key));
    gained.sort();
    gained.dedup();
    if !gained.is_empty() {
        return heal(situation, last, gained);
    }
    // What the sync of this revision had to leave to another Application is not drift: it was never applied.
    let applied: HashSet<_> = last.results().iter().map(|result| result.key()).collect();
    // With this option, an object that was in sync has no result either.
    let lists_all = !Options::from_list(&previous.sync_options).is_on("ApplyOutOfSyncOnly");
    let is_anothers = |live: &Live| !live.owner.is_empty() && *live.owner != scope.app;
    let candidates = comparison.entries.iter().filter(|entry| lists_all || entry.live.is_some_and(is_anothers));
    let in_git: HashSet<_> = candidates.map(|entry| &entry.target.key).collect();
    let left_out: Vec<_> = work.into_iter().filter(|key| !applied.contains(*key) && in_git.contains(*key)).collect();
    if left_out.is_empty() || last.is_from_argo() || last.is_shortened() || !previous.resources.is_empty() {
        return Decision::Nothing;
    }
    start(situation, left_out, 0, None)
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
    let gave_way = matches!(last.end_reason, Some(EndReason::Superseded | EndReason::Interrupted))
        || last.phase == OperationPhase::Error;
    let same = |result: &SyncResult| result.all_revisions() == wanted.all_revisions() && same_sources(result, wanted);
    !gave_way && last.sync_result.as_ref().is_some_and(same)
}

pub fn same_sources(one: &SyncResult, other: &SyncResult) -> bool {
    let normalized =
        |result: &SyncResult| result.all_sources().iter().map(|source| source.clone().normalized()).collect::<Vec<_>>();
    normalized(one) == normalized(other)
}

/// Heals the objects whose pause is over. By default an object is healed at once the first time, and then after 2, 6,
/// 18… seconds, unless its last heal held for a while. A fixed pause counts from the last sync, as in Argo CD.
fn heal(situation: &Situation, last: &OperationState, work: Vec<&ObjectKey>) -> Decision {
    let (settings, now) = (&situation.scope.settings, situation.now);
    let heals = Heals::after(last, situation.drift, settings.self_heal_recovery, now);
    let least_pause = settings.self_heal_pauses.after(0);
    let earliest =
        if least_pause.is_zero() { now } else { last.finished_at.unwrap_or(last.started_at).after(least_pause) };
    let due = |key: &ObjectKey| match heals.streak(key) {
        Some(streak) => streak.healed_at.after(settings.self_heal_pauses.after(streak.count)).max(earliest),
        None => earliest,
    };
    let (healed, waiting): (Vec<_>, Vec<_>) = work.into_iter().partition(|key| due(key) <= now);
    if !healed.is_empty() {
        let (counts, highest) = heals.next(&healed, &waiting);
        return start(situation, healed, highest, Some(counts));
    }
    let Some(key) = waiting.into_iter().min_by_key(|key| due(key)) else { return Decision::Nothing };
    let until = due(key);
    let message = match heals.streak(key) {
        Some(streak) => {
            format!("{key} has drifted after {} self-heals in a row; the next is at {until:.0}", streak.count)
        }
        None => format!("waiting until {until:.0} to heal {key}, as controller.self.heal.timeout.seconds asks"),
    };
    Decision::BackOff { until, wait: Wait::new(Reason::SelfHealBackoff.about(key), message) }
}

fn start(
    situation: &Situation,
    selection: Vec<&ObjectKey>,
    self_heal_attempts_count: i64,
    counts: Option<Info>,
) -> Decision {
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
        info: counts.into_iter().collect(),
    }))
}

#[cfg(test)]
mod tests;
