//! RollingSync. Nothing is remembered: every decision follows from the Applications as they are.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::json;
use swell_api::{
    Info, Initiator, Operation, RetryStrategy, SyncCode, SyncOperation,
    set::{self, Generated, RolloutStatus},
};
use swell_manifest::Digest;

use crate::{
    Change, LiveApplication,
    live::ROLLOUT_INFO,
    status::Report,
    step::{Step, step_of},
};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Its status does not yet describe what the set wants.
    Unknown,
    NeedsSync,
    Requested,
    Syncing,
    /// Its sync failed, or it is still out of sync. Only a change starts another.
    Failed,
    AwaitsHealth,
    Healthy,
}

fn rollout_id(live: &LiveApplication) -> String {
    format!("{:016x}", Digest::of_json(&json!([live.content.spec, live.revisions])).short())
}

fn stage(live: &LiveApplication) -> Stage {
    let attempt = live.last_operation.as_ref().filter(|(_, id)| *id == rollout_id(live)).map(|(phase, _)| *phase);
    match live.sync {
        _ if live.last_operation.as_ref().is_some_and(|(phase, _)| !phase.is_finished()) => Stage::Syncing,
        _ if live.is_requested => Stage::Requested,
        _ if !live.is_compared => Stage::Unknown,
        SyncCode::Unknown => Stage::Unknown,
        SyncCode::OutOfSync if attempt.is_none() => Stage::NeedsSync,
        SyncCode::OutOfSync => Stage::Failed,
        SyncCode::Synced if attempt.is_some_and(|phase| phase.is_failure()) => Stage::Failed,
        // A failed test hook leaves it Synced, and an unrelated commit must not pass for a fix.
        SyncCode::Synced
            if live.last_operation.as_ref().is_some_and(|(phase, id)| phase.is_failure() && !id.is_empty()) =>
        {
            Stage::NeedsSync
        }
        SyncCode::Synced if live.health == "Healthy" => Stage::Healthy,
        SyncCode::Synced => Stage::AwaitsHealth,
    }
}

/// Each source's repository, chart and target revision, with what that resolved to.
fn followed(live: &LiveApplication) -> impl Iterator<Item = ([String; 3], &str)> {
    live.content.spec.all_sources().iter().zip(&live.revisions).map(|(source, revision)| {
        let repository = source.repo_url.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
        let target = if source.target_revision.is_empty() { "HEAD" } else { &source.target_revision };
        ([repository, source.chart.clone(), target.to_owned()], revision.as_str())
    })
}

/// `unsettled` are the Applications that are missing, about to change, or in doubt. Each closes the steps after its own.
pub fn advance(
    steps: &[Step],
    current: &[&LiveApplication],
    unsettled: &[&Generated],
    report: &mut Report,
    changes: &mut Vec<(String, Change)>,
) {
    let unsettled_names: HashSet<_> = unsettled.iter().map(|wanted| wanted.metadata.name.as_str()).collect();
    let stage_of = |live: &LiveApplication| match stage(live) {
        busy @ (Stage::Requested | Stage::Syncing) => busy,
        _ if unsettled_names.contains(live.name()) => Stage::Unknown,
        stage => stage,
    };
    let members = |step| {
        current.iter().filter(move |live| step_of(steps, &live.content) == step).map(|live| (*live, stage_of(live)))
    };
    // The first step that is not healthy, and the revisions at which the steps so far were seen.
    let (mut unhealthy, mut seen) = (None, HashMap::<_, BTreeSet<_>>::new());
    for (index, step) in steps.iter().enumerate() {
        let members: Vec<_> = members(Some(index)).collect();
        let is_busy = |stage| matches!(stage, Stage::Requested | Stage::Syncing | Stage::Failed | Stage::AwaitsHealth);
        let mut room =
            step.at_once(members.len()).saturating_sub(members.iter().filter(|(_, stage)| is_busy(*stage)).count());
        let is_settled = !unsettled.iter().any(|wanted| step_of(steps, wanted) == Some(index));
        for &(live, stage) in &members {
            let lags = |(source, revision)| {
                seen.get(&source).is_some_and(|earlier| earlier.iter().any(|earlier| *earlier != revision))
            };
            let (status, message) = match (stage, unhealthy) {
                (Stage::NeedsSync, _) if let Some(user) = live.suspended_by() => {
                    ("Waiting", format!("Suspended by {user}: resume it, or sync it by hand"))
                }
                (Stage::NeedsSync, Some(step)) => ("Waiting", format!("Waiting for step {} to be healthy", step + 1)),
                (Stage::NeedsSync, _) if followed(live).any(lags) => {
                    ("Waiting", "Waiting for earlier steps to reach this revision".into())
                }
                (Stage::NeedsSync, _) if room == 0 => ("Waiting", "Waiting for its turn, under maxUpdate".into()),
                (Stage::NeedsSync, _) => {
                    room -= 1;
                    changes.push((live.name().to_owned(), Change::Sync(Box::new(operation(live, index == 0)))));
                    describe(Stage::Requested)
                }
                _ => describe(stage),
            };
            report.rollout.push(entry(live, (index + 1).to_string(), status, message));
        }
        for (source, revision) in members.iter().flat_map(|(live, _)| followed(live)) {
            seen.entry(source).or_default().insert(revision);
        }
        if !is_settled || members.iter().any(|(_, stage)| *stage != Stage::Healthy) {
            unhealthy.get_or_insert(index);
        }
    }
    for (live, stage) in members(None) {
        let status = if stage == Stage::Healthy { "Healthy" } else { "Waiting" };
        report.rollout.push(entry(live, "-1".into(), status, "No step selects it, so the set never syncs it".into()));
    }
    report.rolling_step = Some(unhealthy.map(|index| index + 1));
}

fn describe(stage: Stage) -> (&'static str, String) {
    let (status, message) = match stage {
        Stage::Unknown | Stage::NeedsSync => ("Waiting", "Waiting to be compared with its sources"),
        Stage::Requested => ("Pending", "A sync was requested"),
        Stage::Syncing => ("Progressing", "Syncing"),
        Stage::Failed => ("Progressing", "Its sync failed or left it out of sync: push a fix, or sync it by hand"),
        Stage::AwaitsHealth => ("Progressing", "Synced, and not healthy yet"),
        Stage::Healthy => ("Healthy", "Synced and healthy"),
    };
    (status, message.into())
}

fn entry(live: &LiveApplication, step: String, status: &str, message: String) -> RolloutStatus {
    let target_revisions = live.revisions.iter().filter(|revision| !revision.is_empty()).cloned().collect();
    RolloutStatus {
        application: live.name().to_owned(),
        step,
        status: status.into(),
        message,
        target_revisions,
        ..Default::default()
    }
}

/// It names the revisions that earlier steps were healthy at, so a newer commit cannot slip through with it.
/// Only in the first step does it give way to a newer commit: a later one would be left half done meanwhile.
fn operation(live: &LiveApplication, gives_way: bool) -> Operation {
    let mut info = vec![Info { name: ROLLOUT_INFO.into(), value: rollout_id(live) }];
    info.extend(gives_way.then(|| Info { name: set::GIVES_WAY_INFO.into(), value: "true".into() }));
    let (spec, policy) = (&live.content.spec, live.content.spec.sync_policy.clone().unwrap_or_default());
    let mut sync = SyncOperation {
        prune: policy.automated.is_some_and(|automated| automated.prune),
        sync_options: policy.sync_options,
        ..Default::default()
    };
    if spec.is_multi_source() {
        sync.revisions.clone_from(&live.revisions);
    } else {
        sync.revision = live.revisions.concat();
    }
    Operation {
        initiated_by: Initiator { username: "applicationset-controller".into(), automated: true },
        retry: RetryStrategy {
            refresh: false,
            ..policy.retry.unwrap_or(RetryStrategy { limit: 5, ..Default::default() })
        },
        sync: Some(sync),
        info,
    }
}
