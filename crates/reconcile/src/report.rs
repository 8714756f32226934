//! Words comparisons for the controller, and decides when a report goes out.

use std::time::Duration;

use jiff::Timestamp;
use swell_api::{ComparedTo, Condition, OperationState, Reason, SyncCode, SyncResult, SyncStatus};
use swell_health::{Health, Status as HealthStatus};
use swell_proto::{self as proto, Desired, PendingChild};
use swell_sync::{Comparison, Phase, Standing, Targets, auto};

use crate::{
    live::View,
    rendered::{ComparisonError, Rendered},
    spec::{Spec, to_json},
};

/// How long a report waits for a comparison that is under way. After that it says what the comparison waits for.
pub const MAX_HOLD: Duration = Duration::from_secs(30);
/// The same for a report that somebody is waiting for.
const MAX_URGENT_HOLD: Duration = Duration::from_secs(2);
const MAX_NAMED_ORPHANS: usize = 3;
const MAX_OBJECT_CONDITIONS: usize = 50;

/// A `Hold` keeps a report back while a comparison is under way, so that a status never shows an operation's progress
/// ahead of the comparison that goes with it.
#[derive(Default)]
pub struct Hold {
    pub since: Option<Timestamp>,
    /// When the report is next to be looked at.
    pub due: Option<Timestamp>,
}

impl Hold {
    /// Returns whether the report may go out now.
    pub fn lets_pass(&mut self, is_busy: bool, is_urgent: bool, now: Timestamp) -> bool {
        if !is_busy {
            *self = Self::default();
            return true;
        }
        let since = *self.since.get_or_insert(now);
        let [urgent, any] = [MAX_URGENT_HOLD, MAX_HOLD].map(|limit| since.checked_add(limit).unwrap_or(since));
        let end = if is_urgent { urgent } else { any };
        self.due = [end, any].into_iter().find(|moment| *moment > now);
        end <= now
    }

    /// Returns whether the comparison has taken so long that the report must say so.
    pub fn is_overdue(&self) -> bool {
        self.since.is_some() && self.due.is_none()
    }
}

/// Words a comparison, and says whether the Application is Synced and Healthy with no operation. `decision` says why no
/// automatic sync starts.
pub fn of_comparison(
    spec: &Spec,
    rendered: &Rendered,
    comparison: &Comparison,
    view: &View,
    last: Option<&OperationState>,
    decision: Option<Condition>,
) -> (proto::Comparison, bool) {
    let (scope, targets) = (&spec.scope, rendered.targets());
    let sync = if auto::namespace_metadata_changed(scope, last) { SyncCode::OutOfSync } else { comparison.sync() };
    let health = comparison.health(scope);
    let operation = last.filter(|state| !state.is_finished());
    let is_settled = sync == SyncCode::Synced && health.status == HealthStatus::Healthy && operation.is_none();
    let conditions = decision
        .into_iter()
        .chain(comparison.prune_conditions(scope, operation.is_none()))
        .chain(comparison.conditions.iter().chain(&targets.conditions).take(MAX_OBJECT_CONDITIONS).cloned())
        .chain(rendered.desired.warnings.iter().map(|warning| Condition::new(Condition::RENDER_WARNING, warning)))
        .chain(orphan_warning(view));
    let worded = proto::Comparison {
        resources_json: to_json(&comparison.resources(scope)),
        images: view.images.clone(),
        external_urls: view.urls.clone(),
        pending_children: pending_children(targets, comparison, operation.is_some_and(|state| !state.awaits_retry())),
        has_pre_delete_hooks: Some(targets.has_hooks(Phase::PreDelete)),
        has_post_delete_hooks: Some(targets.has_hooks(Phase::PostDelete)),
        ..outline(spec, &rendered.desired, sync, health, conditions)
    };
    (worded, is_settled)
}

/// Words the comparison of a revision whose signature is refused. Its hooks and children count for nothing.
pub fn of_refusal(spec: &Spec, rendered: &Rendered, comparison: &Comparison, view: &View) -> proto::Comparison {
    let desired = &rendered.desired;
    let condition = Condition::new(Condition::COMPARISON_ERROR, &desired.error).because(desired.cause());
    proto::Comparison {
        resources_json: to_json(&comparison.resources(&spec.scope)),
        images: view.images.clone(),
        external_urls: view.urls.clone(),
        ..outline(spec, desired, comparison.sync(), comparison.health(&spec.scope), [condition])
    }
}

/// With no comparison of the target revision there is no sync status, but what was deployed last still has a health.
pub fn of_failure(
    spec: &Spec,
    desired: &Desired,
    error: &ComparisonError,
    view: Option<&View>,
    deployed: Option<Comparison>,
) -> proto::Comparison {
    // As in Argo CD, an Application without objects is Healthy, but only if its cluster could be read.
    let is_read = matches!(error, ComparisonError::Manifests(_));
    let known =
        deployed.filter(|comparison| is_read || !comparison.entries.is_empty() || !comparison.extras.is_empty());
    let health = known.map_or(HealthStatus::Unknown.because(""), |comparison| comparison.health(&spec.scope));
    let cause =
        if matches!(error, ComparisonError::LiveState(_)) { Reason::Unreadable.into() } else { desired.cause() };
    let condition = Condition::new(Condition::COMPARISON_ERROR, error.to_string()).because(cause);
    proto::Comparison {
        images: view.map(|view| view.images.clone()).unwrap_or_default(),
        external_urls: view.map(|view| view.urls.clone()).unwrap_or_default(),
        has_summary: view.is_some(),
        ..outline(spec, desired, SyncCode::Unknown, health, [condition])
    }
}

/// Says that nothing can be compared, and why.
pub fn of_stall(spec: &Spec, cause: Condition) -> proto::Comparison {
    let answered = Desired { refresh: spec.intent.refresh.clone(), ..Desired::default() };
    outline(spec, &answered, SyncCode::Unknown, HealthStatus::Unknown.because(""), [cause])
}

/// Stands in for a first comparison that is overdue, so that the report can say what that waits for.
pub fn of_predecessor(spec: &Spec, report: Option<&proto::Report>) -> proto::Comparison {
    let unknown = || outline(spec, &Desired::default(), SyncCode::Unknown, HealthStatus::Unknown.because(""), []);
    let known = report.and_then(|report| report.comparison.clone());
    known.filter(|known| known.slot_id == spec.intent.target_slot_id).unwrap_or_else(unknown)
}

fn outline(
    spec: &Spec,
    desired: &Desired,
    status: SyncCode,
    health: Health,
    conditions: impl IntoIterator<Item = Condition>,
) -> proto::Comparison {
    let own = &spec.scope.spec;
    let SyncResult { source, sources, revision, revisions, .. } = spec.sources_at(desired);
    let compared_to = ComparedTo {
        destination: own.destination.clone(),
        source,
        sources,
        ignore_differences: own.ignore_differences.clone(),
    };
    let warnings = spec.warnings.iter().map(|warning| Condition::new(Condition::CONFIGURATION_WARNING, warning));
    proto::Comparison {
        slot_id: spec.intent.target_slot_id.clone(),
        refresh: desired.refresh.clone(),
        sync_json: to_json(&SyncStatus { status, compared_to, revision, revisions }),
        health: health.status.to_string(),
        health_message: health.message,
        conditions: conditions.into_iter().chain(warnings).map(Into::into).collect(),
        source_types: desired.source_types.clone(),
        ..Default::default()
    }
}

/// Returns the children that a sync has yet to write. `is_imminent` says that one is under way.
fn pending_children(targets: &Targets, comparison: &Comparison, is_imminent: bool) -> Vec<PendingChild> {
    let pending = targets.children.iter().filter_map(|child| {
        let entry = &comparison.entries[child.target];
        (entry.is_out_of_sync() && entry.target.forbidden.is_none()).then(|| PendingChild {
            namespace: entry.target.key.namespace.clone(),
            name: entry.target.key.name.clone(),
            is_set: child.is_set,
            is_missing: entry.standing == Standing::Missing,
            is_imminent,
            project: child.project.clone(),
            destination_server: child.destination.server.clone(),
            destination_name: child.destination.name.clone(),
            destination_namespace: child.destination.namespace.clone(),
        })
    });
    pending.collect()
}

fn orphan_warning(view: &View) -> Option<Condition> {
    let mut named: Vec<_> = view.orphans.iter().map(ToString::to_string).collect();
    named.sort();
    named.truncate(MAX_NAMED_ORPHANS);
    let message = format!("Application has {} orphaned resources, such as {}", view.orphans.len(), named.join(", "));
    (!named.is_empty()).then(|| Condition::new(Condition::ORPHANED_RESOURCE, message))
}
