//! Folds a report, and what the controller itself knows, into the Application.

use swell_api::{
    Condition, EndReason, Ending, HealthStatus, HistoryEntry, Operation, OperationId, OperationPhase, OperationState,
    Reason, Summary, SyncCode, SyncResult, Time, Wait, handover::is_swells_finalizer, hydrator::HydratePhase, names,
};
use swell_proto::{Comparison, DeletionProgress, Report};

use crate::{
    application::Application,
    invalid::InvalidApplication,
    join::{Joined, is_deletion_deferred, join},
    size,
    world::{DestinationError, World},
};

const DEFAULT_HISTORY: i64 = 10;
/// The conditions that do not come from a comparison, and so are found anew each time.
const RENEWED: [&str; 7] = [
    Condition::HYDRATION,
    Condition::INVALID_SPEC,
    Condition::DELETION_ERROR,
    Condition::DEPENDENCY_ERROR,
    Condition::STALE,
    Condition::SHORTENED,
    Condition::STATUS_ERROR,
];

/// The Application as it should be. `own` are the conditions that the controller has found itself.
pub fn fold(app: &Application, report: Option<&Report>, own: &[Condition], world: &World, now: Time) -> Application {
    let mut next = app.clone();
    if app.is_skipped() {
        return next;
    }
    // Another controller may be in charge, so the rest of the status is left alone.
    if let Some(cluster) = app.paused_cluster(world) {
        let pause = InvalidApplication::ClusterPaused(cluster);
        if !app.status.conditions.iter().any(|condition| condition.cause == pause.cause()) {
            next.status.conditions.push(stamp(Wait::new(pause.cause(), pause.to_string()).into(), &[], now));
        }
        return next;
    }
    let reported = report.map(Report::operations).unwrap_or_default();
    mark_inherited_request(&mut next);
    for state in &reported {
        let had_request = has_open_request(&next);
        record_operation(&mut next, state, report.is_some_and(|report| report.has_reasons));
        // Its client is waiting for the end of a request, so the operations after it go into the next write.
        if had_request && !has_open_request(&next) {
            break;
        }
    }
    accept_request(&mut next, &reported, now);

    let mut conditions = match join(app, world) {
        Ok(joined) => fold_valid(&mut next, &joined, report, now),
        Err(error) => fold_invalid(&mut next, world, &error, now),
    };
    conditions.extend_from_slice(own);
    next.status.conditions = conditions;
    mask_messages(&mut next);
    let comparison = report.and_then(|report| report.comparison.as_ref());
    let has_new_resources = comparison.is_some_and(|comparison| !comparison.resources_json.is_empty());
    let shortened = size::shorten(&mut next, &app.status.conditions, has_new_resources);
    let conditions = std::mem::take(&mut next.status.conditions).into_iter().chain(shortened);
    next.status.conditions = conditions.map(|condition| stamp(condition, &app.status.conditions, now)).collect();

    let status = &mut next.status;
    let is_transition = status.health.status != app.status.health.status;
    status.health.last_transition_time = if is_transition { Some(now) } else { app.status.health.last_transition_time };
    if *status != app.status || next.refresh != app.refresh {
        // Argo CD's clients wait for a comparison after the operation, whose end a shard's clock has timed.
        let finished = status.operation_state.as_ref().and_then(|state| state.finished_at);
        status.reconciled_at = finished.max(Some(now));
        status.controller_namespace.clone_from(&world.namespace);
        status.resource_health_source.clear();
    }
    next
}

/// The status on record, with a condition that says that a newer one was refused; `None` if it has that already.
pub fn mark_refused(app: &Application, refusal: &str, now: Time) -> Option<Application> {
    if app.status.conditions.iter().any(|condition| condition.r#type == Condition::STATUS_ERROR) {
        return None;
    }
    let mut marked = app.clone();
    let refusal = swell_mask::text(refusal);
    let message = format!("the status is old, because the API server refuses the new one: {refusal:.500}");
    marked.status.conditions.push(stamp(Condition::new(Condition::STATUS_ERROR, message), &[], now));
    marked.status.sync.status = SyncCode::Unknown;
    Some(marked)
}

/// Every message passes this on its way into the status, and from there into Events. The copies of the spec stay whole,
/// since syncs and rollbacks are made from them.
fn mask_messages(app: &mut Application) {
    let status = &mut app.status;
    let mut messages = vec![&mut status.health.message];
    for Condition { message, cause, .. } in &mut status.conditions {
        messages.push(message);
        messages.extend(&mut cause.subject);
    }
    messages.extend(status.resources.iter_mut().filter_map(|row| Some(&mut row.health.as_mut()?.message)));
    if let Some(state) = &mut status.operation_state {
        messages.push(&mut state.message);
        let results = state.sync_result.iter_mut().flat_map(|result| &mut result.resources);
        messages.extend(results.map(|result| &mut result.message));
    }
    messages.into_iter().for_each(swell_mask::text_in_place);
}

/// A condition that goes on keeps its time.
fn stamp(mut condition: Condition, previous: &[Condition], now: Time) -> Condition {
    let same = previous.iter().find(|old| (&old.r#type, &old.message) == (&condition.r#type, &condition.message));
    condition.last_transition_time = same.map_or(Some(now), |old| old.last_transition_time);
    condition
}

fn fold_invalid(app: &mut Application, world: &World, error: &InvalidApplication, now: Time) -> Vec<Condition> {
    app.status.sync.status = SyncCode::Unknown;
    app.status.health = HealthStatus { status: "Unknown".into(), ..HealthStatus::default() };
    fail_operation(app, &format!("InvalidSpecError: {error}"), now);
    clear_refresh(app);
    // The hydrator hears only of valid Applications.
    app.annotations.retain(|name, _| name != names::HYDRATE && name != names::HYDRATE_TIMESTAMP);
    if let Some(hydration) = app.spec.as_ref().ok().and_then(|spec| spec.source_hydrator.as_ref()) {
        app.status.source_hydrator.refuse(hydration, &swell_mask::text(&error.to_string()), now);
    }

    let mut conditions = vec![Condition::new(Condition::INVALID_SPEC, error.to_string()).because(error.cause())];
    if app.is_deleted() {
        // Nothing can be deleted on a cluster that is no longer known.
        if let Ok(Err(DestinationError::Unregistered(_))) = app.spec.as_ref().map(|spec| world.cluster_of(spec)) {
            app.finalizers.retain(|finalizer| !is_swells_finalizer(finalizer));
        }
        conditions.push(Condition::new(Condition::DELETION_ERROR, error.to_string()));
    }
    conditions
}

fn fold_valid(app: &mut Application, joined: &Joined, report: Option<&Report>, now: Time) -> Vec<Condition> {
    let running = app.status.operation_state.as_ref().filter(|state| !state.is_finished());
    if let Some(Err(error)) = running.map(|state| joined.check_operation(state)) {
        fail_operation(app, &format!("InvalidSpecError: {error}"), now);
    }
    let mut conditions = match report
        .and_then(|report| report.comparison.as_ref())
        .filter(|comparison| comparison.slot_id == joined.target_slot_id)
    {
        Some(comparison) => fold_comparison(app, comparison, joined),
        // Until the new spec has been compared, what was said of the old one stands.
        None => {
            let is_renewed = |kind: &str| RENEWED.contains(&kind) || app.is_deleted();
            let kept = app.status.conditions.iter().filter(|old| {
                !is_renewed(&old.r#type)
                    && !joined.warnings.iter().any(|warning| swell_mask::text(warning) == old.message)
            });
            kept.cloned().collect()
        }
    };
    if conditions.iter().any(|condition| condition.cause.reason == Reason::ClusterUnattended) {
        end_termination(app, now);
    }
    conditions.extend(joined.sync_refusal.iter().map(|why| Condition::new(Condition::INVALID_SPEC, why.to_string())));
    if is_deletion_deferred(app) {
        let message =
            "the deletion waits up to a minute for the sync that was asked for; terminate that to go on at once";
        conditions.push(Wait::new(Reason::Waiting, message).into());
    }
    conditions.extend(joined.warnings.iter().map(|warning| Condition::new(Condition::CONFIGURATION_WARNING, warning)));
    if joined.spec.source_hydrator.is_some()
        && let Some(hydration) = &app.status.source_hydrator.current_operation
        && hydration.phase == HydratePhase::Failed
    {
        conditions.push(Condition::new(Condition::HYDRATION, &hydration.message));
    }
    if app.is_deleted()
        && let Some(deletion) = report.and_then(|report| report.deletion.as_ref())
    {
        conditions.extend(fold_deletion(app, deletion));
    }
    conditions
}

fn fold_comparison(app: &mut Application, comparison: &Comparison, joined: &Joined) -> Vec<Condition> {
    let status = &mut app.status;
    status.sync = serde_json::from_str(&comparison.sync_json).unwrap_or_default();
    status.health = HealthStatus {
        status: comparison.health.clone(),
        message: comparison.health_message.clone(),
        last_transition_time: None,
    };
    if comparison.has_summary || !comparison.resources_json.is_empty() {
        status.summary = Summary { images: comparison.images.clone(), external_urls: comparison.external_urls.clone() };
    }
    // A render that fails still says which tool it ran.
    let mut has_types = comparison.source_types.len() == joined.spec.all_sources().len();
    if let Ok(resources) = serde_json::from_str(&comparison.resources_json) {
        status.resources = resources;
        has_types = true;
    }
    if has_types {
        (status.source_type, status.source_types) = match joined.spec.is_multi_source() {
            true => (String::new(), comparison.source_types.clone()),
            false => (comparison.source_types.first().cloned().unwrap_or_default(), Vec::new()),
        };
    }
    if comparison.refresh == app.refresh {
        clear_refresh(app);
    }
    for (finalizer, has_hooks) in [
        (names::PRE_DELETE_FINALIZER, comparison.has_pre_delete_hooks),
        (names::POST_DELETE_FINALIZER, comparison.has_post_delete_hooks),
    ] {
        match has_hooks.filter(|has_hooks| !app.is_deleted() && *has_hooks != app.has_finalizer(finalizer)) {
            Some(true) => app.finalizers.push(finalizer.into()),
            Some(false) => app.finalizers.retain(|other| !other.starts_with(finalizer)),
            None => {}
        }
    }
    comparison.conditions.iter().map(Condition::from).collect()
}

fn fold_deletion(app: &mut Application, deletion: &DeletionProgress) -> Vec<Condition> {
    let is_lifted = |finalizer: &str| {
        (deletion.done && is_swells_finalizer(finalizer))
            || (deletion.pre_delete_done && finalizer.starts_with(names::PRE_DELETE_FINALIZER))
    };
    app.finalizers.retain(|finalizer| !is_lifted(finalizer));
    app.status.health =
        HealthStatus { status: "Progressing".into(), message: "Pending deletion".into(), last_transition_time: None };
    clear_refresh(app);
    let error = (!deletion.error.is_empty()).then(|| Condition::new(Condition::DELETION_ERROR, &deletion.error));
    error.into_iter().chain(deletion.wait_condition()).collect()
}

fn clear_refresh(app: &mut Application) {
    if !std::mem::take(&mut app.refresh).is_empty() {
        app.annotations.retain(|name, _| name != names::REFRESH && name != names::REFRESH_TIMESTAMP);
    }
}

fn has_open_request(app: &Application) -> bool {
    app.status.operation_state.as_ref().is_some_and(|record| record.is_request() && !record.is_finished())
}

/// Argo CD and the release before did not mark a request that calls itself automated, but its `.operation` shows it.
/// Argo CD starts its own automatic syncs through `.operation` too, with no user. The planner takes those over as its own.
fn mark_inherited_request(app: &mut Application) {
    if let (Some(Ok(request)), Some(record)) = (&app.operation, &mut app.status.operation_state)
        && !record.is_finished()
        && !record.is_request()
        && record.answers(request)
        && !(record.is_from_argo() && request.initiated_by.username.is_empty())
    {
        record.mark_request();
    }
}

/// A duplicate, or an account of an older operation, changes nothing. Without `knows_marks`, the planner is of the
/// release before, and may pass over a request that calls itself automated.
fn record_operation(app: &mut Application, reported: &OperationState, knows_marks: bool) {
    let is_awaited =
        |record: &OperationState| record.is_request() && (knows_marks || !record.operation.initiated_by.automated);
    let mut state = reported.clone();
    match &app.status.operation_state {
        Some(record) if record.id() == state.id() => {
            if record.is_finished() {
                return;
            }
            if record.phase == OperationPhase::Terminating && !state.is_finished() {
                state.phase = OperationPhase::Terminating;
            }
            if record.is_request() && !state.is_request() {
                state.mark_request();
            }
        }
        // An accepted request stays on record until it has ended.
        Some(record) if !record.is_finished() && is_awaited(record) => return,
        Some(record) if record.id().sequence >= state.id().sequence => return,
        // A client that asks for a sync clears the record, and must not get the last one back.
        None if app.operation.is_some() => return,
        _ => {}
    }
    let was_running = app.status.operation_state.as_ref().is_some_and(|record| record.id() == state.id());
    if state.is_finished() && was_running && matches!(&app.operation, Some(Ok(request)) if state.answers(request)) {
        app.operation = None;
    }
    add_history(app, &state);
    app.status.operation_state = Some(state);
}

/// Only a whole, real and successful sync is something to roll back to.
fn add_history(app: &mut Application, state: &OperationState) {
    let is_whole = state.operation.sync.as_ref().is_some_and(|sync| !sync.dry_run && sync.resources.is_empty());
    if !is_whole || state.phase != OperationPhase::Succeeded {
        return;
    }
    let Some(result) = state.sync_result.clone() else { return };
    let history = &mut app.status.history;
    history.push(HistoryEntry {
        id: history.last().map_or(0, |last| last.id + 1),
        deployed_at: state.finished_at.unwrap_or(state.started_at),
        deploy_started_at: Some(state.started_at),
        initiated_by: state.operation.initiated_by.clone(),
        revision: result.revision,
        revisions: result.revisions,
        source: result.source,
        sources: result.sources,
    });
    let limit = app.spec.as_ref().ok().and_then(|spec| spec.revision_history_limit).unwrap_or(DEFAULT_HISTORY);
    history.drain(..history.len().saturating_sub(limit.try_into().unwrap_or(0)));
}

/// A request goes on record before anything is done about it, so that it is carried out once.
fn accept_request(app: &mut Application, reported: &[OperationState], now: Time) {
    let record = app.status.operation_state.as_mut();
    let request = match &app.operation {
        Some(request) => request.clone(),
        None => {
            // Taking the request away is how people stop a sync with kubectl.
            if let Some(record) = record.filter(|record| !record.is_finished() && record.is_request()) {
                record.phase = OperationPhase::Terminating;
            }
            return;
        }
    };
    if record
        .is_some_and(|record| !record.is_finished() && request.as_ref().is_ok_and(|request| record.answers(request)))
    {
        return;
    }
    let sequences = reported.iter().chain(&app.status.operation_state).map(|state| state.id().sequence);
    let id = OperationId::derive(sequences.max().unwrap_or(0) + 1, [app.uid.as_str(), &app.version]);
    let mut state = OperationState::begin(request.clone().unwrap_or_else(|_| Operation::default()), id, now);
    if !state.is_request() {
        state.mark_request();
    }
    let problem = match (&state.operation.sync, &app.spec) {
        (None, _) => {
            Some(request.err().map_or_else(|| "the operation has no sync field".into(), |error| error.to_string()))
        }
        (Some(sync), Ok(spec)) => {
            let is_multi_source = !sync.sources.is_empty() || (sync.source.is_none() && spec.is_multi_source());
            let own = if sync.sources.is_empty() { sync.source.as_slice() } else { &sync.sources };
            let sources = if own.is_empty() { spec.all_sources() } else { own };
            state.sync_result = Some(SyncResult::of(sources, &vec![String::new(); sources.len()], is_multi_source));
            None
        }
        (Some(_), Err(_)) => None,
    };
    app.status.operation_state = Some(state);
    if let Some(problem) = problem {
        fail_operation(app, &problem, now);
    }
}

/// With no shard, nobody else would end a terminated operation. A shard that returns stops it on seeing the record.
fn end_termination(app: &mut Application, now: Time) {
    if let Some(state) = app.status.operation_state.as_mut().filter(|state| state.phase == OperationPhase::Terminating)
    {
        let message = "Operation terminated while no shard reports on the cluster: what it has begun there may go on";
        state.end(Ending::new(EndReason::Terminated, message), now);
        app.operation = None;
    }
}

fn fail_operation(app: &mut Application, message: &str, now: Time) {
    if let Some(state) = app.status.operation_state.as_mut().filter(|state| !state.is_finished()) {
        state.end(Ending::new(EndReason::InvalidSpec, message), now);
        app.operation = None;
    }
}

#[cfg(test)]
mod tests;
