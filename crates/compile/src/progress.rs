//! How far an Application has got with its present spec.

use std::time::Duration;

use serde_json::Value;
use swell_api::{Cause, Condition, EndReason, OperationPhase, OperationState, names, source::ApplicationSource};
use swell_manifest::{Object, ObjectKey};
use swell_sync::retry;

use crate::{
    Pass, Stop,
    json::{is_on, or, time_at},
    pass::Result,
    world::APPLICATION,
};

/// The reasons with which [`applied`] fails. Callers put them into their own words.
pub const BUILD_FAILED: &str = "BuildFailed";
pub const APPLY_FAILED: &str = "ReconciliationFailed";
pub const CONFLICT: &str = "Conflict";

/// How long after a sync an object that is still out of sync may only be the lag of the watch, and so may its health.
const MAX_WATCH_LAG: Duration = Duration::from_secs(5);

/// Its conditions of one type.
pub fn conditions(application: &Value, kind: &str) -> Vec<Condition> {
    let mut all = Condition::all_of(application);
    all.retain(|condition| condition.r#type == kind);
    all
}

/// The message of its first condition of one type.
pub fn message_of<'a>(application: &'a Value, kind: &str) -> Option<&'a str> {
    let found = application.list_at("/status/conditions").iter().find(|condition| condition["type"] == kind);
    found.map(|condition| condition.str_at("/message"))
}

fn has_present_sources(application: &Value, pointer: &str) -> bool {
    let normalized = |pointer| {
        let read = |source: &Value| serde_json::from_value(source.clone()).ok().map(ApplicationSource::normalized);
        application.list_at(pointer).iter().map(read).collect::<Vec<_>>()
    };
    normalized(pointer) == normalized("/spec/sources")
}

pub fn compared(application: &Value) -> Result {
    if let Some(message) = message_of(application, Condition::INVALID_SPEC) {
        return Err(Stop::failed(BUILD_FAILED, message));
    }
    let sync = &application["status"]["sync"];
    let is_current = has_present_sources(application, "/status/sync/comparedTo/sources")
        && ["/server", "/namespace"].iter().all(|part| {
            sync["comparedTo"]["destination"].str_at(part) == application["spec"]["destination"].str_at(part)
        });
    match message_of(application, Condition::COMPARISON_ERROR) {
        Some(message) if is_current => Err(Stop::failed(BUILD_FAILED, message)),
        None if is_current && sync["status"] != "Unknown" => Ok(()),
        _ => Err(Stop::Waiting(format!("waiting for Application {} to be compared", application.name()))),
    }
}

/// The objects among its manifests.
pub fn resources(application: &Value) -> impl Iterator<Item = &Value> {
    let all = application.list_at("/status/resources").iter();
    all.filter(|resource| !is_on(resource, "/hook") && !is_on(resource, "/requiresPruning"))
}

pub fn has_leftovers(application: &Value) -> bool {
    application.list_at("/status/resources").iter().any(|resource| is_on(resource, "/requiresPruning"))
}

/// Lists the objects that an Application wants and another one has.
pub struct Shared(Vec<Condition>);

impl Shared {
    pub fn of(application: &Value) -> Self {
        Self(conditions(application, Condition::SHARED_RESOURCE))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an entry of `status.resources` is among them.
    pub fn contains(&self, resource: &Value) -> bool {
        let [group, kind, namespace, name] = ["/group", "/kind", "/namespace", "/name"].map(|at| resource.str_at(at));
        self.0.iter().any(|condition| condition.cause.concerns(&ObjectKey::new(group, kind, namespace, name)))
    }
}

/// Whether the present spec has been applied. Drift after that is the engine's business.
pub fn applied(application: &Value) -> Result {
    compared(application)?;
    let shared = Shared::of(application);
    let is_in_sync = resources(application).all(|one| one["status"] == "Synced" || shared.contains(one));
    if let Some(state) = OperationState::of(application) {
        let is_for_this = has_present_sources(application, "/status/operationState/syncResult/sources");
        let is_heal =
            is_for_this && state.operation.sync.as_ref().is_some_and(|sync| sync.self_heal_attempts_count > 0);
        let failed = |message: &str| Err(Stop::failed(APPLY_FAILED, message));
        match state.phase {
            // The time of the next attempt would make a new status for each.
            OperationPhase::Running if state.awaits_retry() => return failed(retry::failure_message(&state)),
            OperationPhase::Running if state.retry_count > 0 && state.wait.is_some() => return failed(&state.message),
            OperationPhase::Running if state.retry_count > 0 => return Err(Stop::Pending),
            OperationPhase::Running | OperationPhase::Terminating if !is_heal => {
                return Err(Stop::Waiting(or(&state.message, "applying").into()));
            }
            phase if phase.is_failure() && is_for_this && !(is_heal && is_in_sync) && !state.was_superseded() => {
                return failed(&state.message);
            }
            OperationPhase::Running | OperationPhase::Succeeded if is_for_this => return Ok(()),
            _ => {}
        }
    }
    if is_in_sync {
        return Ok(());
    }
    if application.annotation(names::SUSPENDED).is_some() {
        return Err(Stop::Waiting(format!("Application {} is suspended: resume it", application.name())));
    }
    Err(Stop::Waiting(message_of(application, Condition::WAITING).unwrap_or("applying").into()))
}

/// Whether its sync waits for a person.
pub fn awaits_approval(application: &Value) -> bool {
    let running = OperationState::of(application).and_then(|state| state.wait);
    let others = conditions(application, Condition::WAITING).into_iter().map(|condition| condition.cause);
    running.into_iter().chain(others).any(|cause| cause.reason.is_approval())
}

/// The objects that it wants and another has, each with both owners as their users know them. Releases come first.
pub fn conflicts(pass: &Pass, application: &Value) -> Result<Vec<String>> {
    let describe = |name: &str| -> Result<String> {
        let other = pass.get(APPLICATION, pass.namespace, name)?;
        let unit = other.and_then(|other| other.annotation(names::COMPILED_FROM)?.parse::<crate::Unit>().ok());
        unit.map_or(Ok(format!("Application {name}")), |unit| unit.author(pass))
    };
    let explain = |condition: &Condition| {
        let Some(key) = &condition.cause.object else { return Ok(condition.message.clone()) };
        let object = match release_of(&condition.cause) {
            Some(release) => format!("release {release}"),
            None => format!("{}/{}", key.kind, key.name),
        };
        let holder = match &condition.cause.application {
            Some(name) => describe(name)?,
            None => "an Application of another project".to_owned(),
        };
        Ok(format!("{} wants {object}, which {holder} has", describe(application.name())?))
    };
    let Shared(mut all) = Shared::of(application);
    all.sort_by_key(|condition| release_of(&condition.cause).is_none());
    all.iter().map(explain).collect()
}

fn release_of(cause: &Cause) -> Option<&str> {
    swell_release::marker::release_of(cause.object.as_ref()?)
}

/// [`applied`], for an Application that fails on a conflict.
pub fn applied_alone(pass: &Pass, application: &Value) -> Result {
    compared(application)?;
    let conflicts = conflicts(pass, application)?;
    if !conflicts.is_empty() {
        return Err(Stop::failed(CONFLICT, crate::conditions::some_of(&conflicts)));
    }
    let met_conflict =
        || OperationState::of(application).and_then(|state| state.end_reason).is_some_and(EndReason::is_conflict);
    match applied(application) {
        // The other has let go, and the engine is about to try again.
        Err(Stop::Failed { .. }) if met_conflict() => Err(Stop::Waiting("applying".into())),
        outcome => outcome,
    }
}

/// Those of its objects that `counts` chooses and that are not ready, each with the reason.
pub fn unready(pass: &mut Pass, application: &Value, counts: impl Fn(&Value) -> bool) -> Vec<String> {
    let finished = time_at(application, "/status/operationState/finishedAt");
    let shared = Shared::of(application);
    let mut unready = Vec::new();
    for resource in resources(application).filter(|resource| counts(resource) && !shared.contains(resource)) {
        let why = match resource.str_at("/health/status") {
            "" | "Healthy" | "Suspended" if resource["status"] == "Synced" => continue,
            "" | "Healthy" | "Suspended" if finished.is_none_or(|at| pass.has_passed(at, MAX_WATCH_LAG)) => continue,
            "" | "Healthy" | "Suspended" => "not yet seen as applied",
            status => or(resource.str_at("/health/message"), status),
        };
        let name = [resource.kind(), resource.str_at("/namespace"), resource.str_at("/name")];
        unready
            .push(format!("{}: {why}", name.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")));
    }
    unready
}
