//! Which status each Application should have, and how it gets written.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use swell_api::{Condition, Time, names};
use swell_manifest::Digest;
use swell_proto::Report;
use swell_util::Backoff;

use super::{Controller, Mode, Step, Tracked};
use crate::{
    application::Application,
    findings::{Finding, Findings},
    fold::{fold, mark_refused},
    invalid::InvalidApplication,
    join::join,
    pauses::Pause,
    protocol::{Effect, Measurement, WriteError},
    queue::Urgency,
    size,
    world::World,
};

const WRITES_AT_ONCE: usize = 4;
/// So many refused writes in a row are no longer a transient fault.
const MAX_SILENT_REFUSALS: u32 = 5;

/// Tracks the writes of one Application's status.
pub struct StatusWriter {
    is_writing: bool,
    backoff: Backoff,
    refusals: u32,
    not_before: Instant,
}

impl StatusWriter {
    pub fn new(uid: &str, now: Instant) -> Self {
        let backoff =
            Backoff::seeded(Duration::from_millis(100), Duration::from_secs(30), Digest::of_parts([uid]).short());
        Self { is_writing: false, backoff, refusals: 0, not_before: now }
    }

    fn clear_refusals(&mut self, uid: &str, step: &mut Step) {
        if std::mem::take(&mut self.refusals) >= MAX_SILENT_REFUSALS {
            step.measure(uid, Measurement::Writable);
        }
    }
}

impl Controller {
    /// The Application as it should be, if that differs from how it is and no write is under way.
    fn next(&self, uid: &str, now: Time) -> Option<(&Tracked, Application)> {
        let tracked = self.apps.get(uid).filter(|tracked| !tracked.writer.is_writing)?;
        let next = self.fold(tracked, now).0;
        (next != tracked.app).then_some((tracked, next))
    }

    /// Also returns the report that was believed.
    fn fold(&self, tracked: &Tracked, now: Time) -> (Application, Option<Cow<'_, Report>>) {
        let Tracked { app, cluster, placement, is_oversized, .. } = tracked;
        let report = self.report(tracked).map(|(report, _)| report);
        if let Some(pause) = self.pauses.of(app) {
            let paused = pause.show(app, now);
            let Pause::Stopping(id) = &pause else { return (paused, None) };
            // The condition confirms the move. An operation that began just before it goes on record first.
            if paused == *app || report.is_none_or(|report| report.operations_json.is_empty()) {
                let has_stopped = cluster.is_none() || report.is_some_and(|report| report.stopped_for == *id);
                return (if has_stopped { paused } else { app.clone() }, None);
            }
        }
        let report = self.liveness.mark_stale(cluster.as_deref(), app, *is_oversized, report, &self.world);
        let stale = |watch| format!("the controller {watch}. It may miss changes, so nothing is deleted meanwhile");
        let own = [
            placement.error.as_deref().map(|error| Condition::new(Condition::DEPENDENCY_ERROR, error)),
            self.stale.as_ref().map(|watch| Condition::new(Condition::STALE, stale(watch))),
            self.liveness.warning(),
        ];
        let own: Vec<_> = own.into_iter().flatten().collect();
        let mut next = fold(app, report.as_deref(), &own, &self.world, now);
        next.status.conditions.retain(|condition| condition.r#type != Condition::PAUSED);
        if has_argo_cds_error(app, &self.world) {
            next.status.conditions.clone_from(&app.status.conditions);
            next.status.reconciled_at = app.status.reconciled_at;
        }
        // A cluster that seems to be gone may only be missing from an old list.
        if self.stale.is_some() && app.is_deleted() {
            next.finalizers.clone_from(&app.finalizers);
        }
        (next, report)
    }

    fn finding(&mut self, uid: &str, now: Time) -> Option<Finding> {
        let tracked = self.apps.get(uid)?;
        let (next, report) = self.fold(tracked, now);
        let finding = Finding::of(&tracked.app, next, report.as_deref(), &self.world);
        self.apps.get_mut(uid)?.is_concluded = !finding.is_pending();
        Some(finding)
    }

    pub(super) fn emit_all_findings(&mut self, step: &mut Step) {
        let mut findings = Findings::new();
        for uid in self.uids() {
            findings.extend(self.finding(&uid, step.now.wall.into()).map(|finding| (uid, finding)));
        }
        step.emit(Effect::Findings(findings));
    }

    pub(super) fn schedule(&mut self, uid: &str, step: &mut Step) {
        let now = step.now.wall.into();
        if self.mode == Mode::Observing {
            // The first conclusion stands: what follows it are dry runs of self-heals, or Argo CD's doing.
            if self.apps.get(uid).is_some_and(|tracked| !tracked.is_concluded) {
                step.emit(Effect::Finding { uid, finding: self.finding(uid, now).map(Box::new) });
            }
        } else if let Some((tracked, next)) = self.next(uid, now) {
            let is_writing = self.report(tracked).is_some_and(|(report, _)| report.writing);
            let is_awaited = !is_writing && self.order.is_awaited(&tracked.app);
            let urgency = if is_awaited { Urgency::Now } else { Urgency::of(&tracked.app, &next, is_writing) };
            let not_before = tracked.writer.not_before;
            self.queue.push(uid, urgency, not_before, step.now.instant);
            step.measure(uid, Measurement::Queued(true));
        } else if let Some(tracked) = self.apps.get_mut(uid).filter(|tracked| !tracked.writer.is_writing) {
            // The status on record is the right one, so no refusal matters any more.
            tracked.writer.clear_refusals(uid, step);
        }
    }

    pub(super) fn next_write(&self) -> Option<Instant> {
        if self.writes_in_flight < WRITES_AT_ONCE { self.queue.next_due() } else { None }
    }

    pub(super) fn start_writes(&mut self, step: &mut Step) {
        while self.writes_in_flight < WRITES_AT_ONCE
            && let Some(uid) = self.queue.pop_due(step.now.instant)
        {
            step.measure(&uid, Measurement::Queued(false));
            let Some((tracked, mut next)) = self.next(&uid, step.now.wall.into()) else { continue };
            step.emit(Effect::WriteStatus {
                before: &tracked.app,
                patch: patch(&tracked.app, &mut next),
                after: Box::new(next),
                trace: self.report(tracked).map_or("", |(_, trace)| trace),
            });
            self.writes_in_flight += 1;
            self.apps.entry(uid).and_modify(|tracked| tracked.writer.is_writing = true);
        }
    }

    pub(super) fn on_written(&mut self, mut sent: Application, result: Result<String, WriteError>, step: &mut Step) {
        self.writes_in_flight = self.writes_in_flight.saturating_sub(1);
        let Some(Tracked { app, writer, .. }) = self.apps.get_mut(&sent.uid).map(Box::as_mut) else { return };
        writer.is_writing = false;
        match result {
            Ok(version) => {
                writer.backoff.reset();
                writer.clear_refusals(&sent.uid, step);
                if !is_newer(&app.version, &version) {
                    // What was sent, not what came back: a CRD that drops a field must not cause a loop.
                    sent.version = version;
                    return self.put(sent, step);
                }
            }
            Err(WriteError::Conflict) if app.version != sent.version => {}
            Err(error) => {
                writer.not_before = step.now.instant + writer.backoff.next_delay();
                if matches!(error, WriteError::TooLarge(_)) {
                    app.size_limit = size::lower_limit(&sent);
                }
                if let WriteError::TooLarge(message) | WriteError::Refused(message) = &error {
                    writer.refusals = writer.refusals.saturating_add(1);
                    if writer.refusals == MAX_SILENT_REFUSALS {
                        step.measure(&sent.uid, Measurement::Refused { app, message });
                    }
                    // If this is refused as well, it is tried again after the next failure.
                    if writer.refusals >= MAX_SILENT_REFUSALS
                        && let Some(mut marked) = mark_refused(app, message, step.now.wall.into())
                    {
                        step.emit(Effect::MarkRefused { app, patch: patch(app, &mut marked) });
                    }
                }
            }
        }
        self.schedule(&sent.uid, step);
    }
}

/// Argo CD reports an unusable project or cluster even on an Application that it skips, and again after each change. To
/// reword that condition would set the two controllers rewriting it without end.
fn has_argo_cds_error(app: &Application, world: &World) -> bool {
    use InvalidApplication::{Destination, NamespaceNotPermitted, ProjectMissing};
    let is_error = |condition: &Condition| [Condition::INVALID_SPEC, "UnknownError"].contains(&&*condition.r#type);
    app.is_moved()
        && app.status.conditions.iter().any(is_error)
        && matches!(join(app, world), Err(ProjectMissing { .. } | Destination { .. } | NamespaceNotPermitted { .. }))
}

pub fn is_newer(version: &str, other: &str) -> bool {
    version.parse::<u128>().ok() > other.parse::<u128>().ok()
}

/// A JSON patch that fails with a conflict unless the Application is still as it was read. The causes of the
/// conditions are written with them, and noted in `after`.
fn patch(before: &Application, after: &mut Application) -> Value {
    let mut status = json!(after.status);
    // Unknown is the default, and so is left out. Clients tell it from a status that nobody has judged yet.
    if !after.status.health.status.is_empty() {
        status["sync"]["status"] = json!(after.status.sync.status);
    }
    let mut patch = vec![
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": before.version}),
        json!({"op": "add", "path": "/status", "value": status}),
    ];
    if before.finalizers != after.finalizers {
        patch.push(json!({"op": "add", "path": "/metadata/finalizers", "value": after.finalizers}));
    }
    if before.operation.is_some() && after.operation.is_none() {
        patch.push(json!({"op": "remove", "path": "/operation"}));
    }
    if before.status.conditions != after.status.conditions {
        after.condition_reasons = Condition::annotation(&after.status.conditions);
    }
    if before.condition_reasons != after.condition_reasons {
        let has_annotations =
            before.has_other_annotations || before.condition_reasons.is_some() || !before.annotations.is_empty();
        let path = format!("/metadata/annotations/{}", names::CONDITION_REASONS);
        patch.push(match &after.condition_reasons {
            Some(reasons) if has_annotations => json!({"op": "add", "path": path, "value": reasons}),
            Some(reasons) => {
                json!({"op": "add", "path": "/metadata/annotations", "value": {names::CONDITION_REASONS: reasons}})
            }
            None => json!({"op": "remove", "path": path}),
        });
    }
    for name in [names::REFRESH, names::REFRESH_TIMESTAMP, names::HYDRATE, names::HYDRATE_TIMESTAMP] {
        if before.annotations.contains_key(name) && !after.annotations.contains_key(name) {
            patch.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", name.replace('/', "~1"))}));
        }
    }
    patch.into()
}
