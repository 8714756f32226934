//! Puts what the planner knows into a Report.

use swell_api::{ComparedTo, Condition, OperationPhase, SyncCode, SyncResult, SyncStatus};
use swell_bus::stage;
use swell_health::{Health, Status as HealthStatus};
use swell_proto::{self as proto, Desired};
use swell_shard::to_json;
use swell_sync::{Comparison, Phase, auto};
use swell_telemetry::TraceParent;
use tonic::Status;

use super::{App, live::View, pruning::pending_children, rendered::Rendered, spec::Spec};

const NAMED_ORPHANS: usize = 3;

impl App {
    pub(super) fn has_news(&self) -> bool {
        self.report.comparison.is_some()
            || self.spec.as_ref().is_some_and(|spec| spec.intent.deletion.is_some())
            || !self.journal.unrecorded().is_empty()
    }

    pub(super) fn publish(&mut self) {
        let is_deleting = self.spec.as_ref().is_some_and(|spec| spec.intent.deletion.is_some());
        self.report.deletion = is_deleting.then(|| self.deleting.progress());
        self.report.writing = self.is_writing();
        self.report.outlook_request = self.outlook_request();
        let mut report = proto::Report {
            operations_json: self.journal.unrecorded().iter().map(to_json).collect(),
            ended_requests: self.journal.ended_requests().to_vec(),
            ..self.report.clone()
        };
        fit(&mut report, |report| self.shard.bus.can_carry(report));
        // A planner that has only just started must not blank what its predecessor said.
        if self.has_news() || self.spec.as_ref().is_some_and(|spec| spec.intent.suspended) {
            self.shard.outbox.put(stage::REPORT, &self.address, &report);
        }
    }

    pub(super) fn report_comparison(
        &mut self,
        spec: &Spec,
        rendered: &Rendered,
        comparison: &Comparison,
        view: &View,
        decision: Option<Condition>,
    ) {
        let scope = &spec.scope;
        let sync = if auto::namespace_metadata_changed(scope, self.journal.last()) {
            SyncCode::OutOfSync
        } else {
            comparison.sync()
        };
        let health = comparison.health(scope);
        let is_settled =
            sync == SyncCode::Synced && health.status == HealthStatus::Healthy && self.journal.current().is_none();
        self.rollout.see(spec, &rendered.desired, is_settled);
        if is_settled && !self.trace.is_empty() {
            // The commit's trace ends here; what happens to the Application later is another story.
            drop(tracing::info_span!("healthy", app = self.name, revision = rendered.desired.revisions.join(",")));
            self.trace = TraceParent::default();
        }

        let targets = &rendered.targets;
        let warnings =
            rendered.desired.warnings.iter().map(|warning| Condition::new(Condition::RENDER_WARNING, warning));
        let operation = self.journal.last().filter(|state| !state.is_finished());
        let is_syncing = operation.is_some_and(|state| !state.awaits_retry());
        let conditions = decision
            .into_iter()
            .chain(comparison.prune_conditions(scope, operation.is_none()))
            .chain(comparison.conditions.iter().chain(&targets.conditions).take(50).cloned())
            .chain(warnings);
        self.report.comparison = Some(proto::Comparison {
            resources_json: to_json(&comparison.resources(scope)),
            images: view.images.clone(),
            external_urls: view.urls.clone(),
            pending_children: pending_children(targets, comparison, is_syncing),
            has_pre_delete_hooks: Some(targets.has_hooks(Phase::PreDelete)),
            has_post_delete_hooks: Some(targets.has_hooks(Phase::PostDelete)),
            ..outline(spec, &rendered.desired, sync, health, conditions.chain(orphan_warning(view)))
        });
    }

    /// With no manifests there is no sync status, but what was deployed last still has a health.
    pub(super) async fn report_failure(&mut self, spec: &Spec, desired: &Desired, error: &str) -> Result<(), Status> {
        let targets = self.target.as_ref().map(|last| last.targets.clone()).unwrap_or_default();
        let view = self.observe(spec, &targets).await?.ok();
        let comparison = view.as_ref().and_then(|view| self.compare(spec, &targets, view).ok());
        let known = comparison.filter(|comparison| !comparison.entries.is_empty() || !comparison.extras.is_empty());
        let health = known.map_or(HealthStatus::Unknown.because(""), |comparison| comparison.health(&spec.scope));
        let mut comparison =
            outline(spec, desired, SyncCode::Unknown, health, [Condition::new(Condition::COMPARISON_ERROR, error)]);
        if let Some(view) = view {
            (comparison.images, comparison.external_urls, comparison.has_summary) = (view.images, view.urls, true);
        }
        self.report.comparison = Some(comparison);
        Ok(())
    }

    pub(super) fn report_unreachable(&mut self, spec: &Spec, why: &str) {
        let message = format!("cluster {}: {why}", spec.intent.server);
        if self.journal.current().is_some_and(|state| state.phase == OperationPhase::Terminating) {
            self.conclude(OperationPhase::Failed, "Operation terminated", false);
        }
        self.report_stalled(spec, Condition::new(Condition::COMPARISON_ERROR, message));
    }

    /// Nothing can be compared or deleted, for this reason.
    pub(super) fn report_stalled(&mut self, spec: &Spec, cause: Condition) {
        self.deleting.fail(cause.message.clone());
        let answered = Desired { refresh: spec.intent.refresh.clone(), ..Desired::default() };
        let conditions = [cause];
        self.report.comparison =
            Some(outline(spec, &answered, SyncCode::Unknown, HealthStatus::Unknown.because(""), conditions));
    }
}

/// A report that NATS refuses would leave the last one standing for ever.
fn fit(report: &mut proto::Report, fits: impl Fn(&proto::Report) -> bool) {
    if fits(report) {
        return;
    }
    // The later operations follow, one by one, as the record catches up.
    report.operations_json.truncate(1);
    if fits(report) {
        return;
    }
    if let Some(comparison) = &mut report.comparison {
        let sync = SyncStatus { status: SyncCode::Unknown, ..SyncStatus::default() };
        let message = "its status is too large for NATS: raise max_payload there, or split the Application".into();
        comparison.conditions =
            vec![proto::Condition { r#type: Condition::COMPARISON_ERROR.into(), message, cause: None }];
        (comparison.sync_json, comparison.resources_json) = (to_json(&sync), String::new());
    }
    if !fits(report) {
        report.operations_json.clear();
    }
}

fn outline(
    spec: &Spec,
    desired: &Desired,
    status: SyncCode,
    health: Health,
    conditions: impl IntoIterator<Item = Condition>,
) -> proto::Comparison {
    let own = &spec.scope.spec;
    let SyncResult { source, sources, revision, revisions, .. } =
        SyncResult::of(own.all_sources(), &desired.revisions, own.is_multi_source());
    let compared_to = ComparedTo {
        destination: own.destination.clone(),
        source,
        sources,
        ignore_differences: own.ignore_differences.clone(),
    };
    let problems = spec
        .problems
        .iter()
        .chain(spec.windows.as_ref().err())
        .map(|problem| Condition::new(Condition::CONFIGURATION_WARNING, problem));
    let conditions = conditions.into_iter().chain(problems).map(|condition| proto::Condition {
        r#type: condition.r#type,
        message: condition.message,
        cause: None,
    });
    proto::Comparison {
        slot_id: spec.intent.target_slot_id.clone(),
        refresh: desired.refresh.clone(),
        sync_json: to_json(&SyncStatus { status, compared_to, revision, revisions }),
        health: health.status.to_string(),
        health_message: health.message,
        conditions: conditions.collect(),
        source_types: desired.source_types.clone(),
        ..Default::default()
    }
}

fn orphan_warning(view: &View) -> Option<Condition> {
    let mut named: Vec<_> = view.orphans.iter().map(ToString::to_string).collect();
    named.sort();
    named.truncate(NAMED_ORPHANS);
    let message = format!("Application has {} orphaned resources, such as {}", view.orphans.len(), named.join(", "));
    (!named.is_empty()).then(|| Condition::new(Condition::ORPHANED_RESOURCE, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_is_too_large_sheds_later_operations_and_then_says_so() {
        let fitted = |limit: usize| {
            let comparison = Some(proto::Comparison { resources_json: "r".repeat(10), ..Default::default() });
            let operations_json = vec!["1".repeat(10), "2".repeat(10)];
            let mut report = proto::Report { comparison, operations_json, ..Default::default() };
            fit(&mut report, |report| {
                report.operations_json.concat().len() + report.comparison.as_ref().unwrap().resources_json.len()
                    <= limit
            });
            (report.operations_json.concat(), report.comparison.unwrap().conditions.len())
        };
        assert_eq!(fitted(30).0.len(), 20);
        assert_eq!([20, 10, 5].map(fitted), [("1".repeat(10), 0), ("1".repeat(10), 1), (String::new(), 1)]);
    }
}
