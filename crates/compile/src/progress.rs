//! How far an Application has got with its present spec.

use std::time::Duration;

use serde_json::Value;
use swell_api::{Condition, names, source::ApplicationSource};
use swell_manifest::Object;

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

/// How long after a sync an object that is still out of sync may be an old sighting, and its health with it.
const SIGHTING_LAG: Duration = Duration::from_secs(5);

pub fn conditions<'a>(application: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a str> {
    let all = application.list_at("/status/conditions").iter();
    all.filter(move |condition| condition["type"] == kind).map(|condition| condition.str_at("/message"))
}

fn has_present_sources(application: &Value, pointer: &str) -> bool {
    let normalized = |pointer| {
        let read = |source: &Value| serde_json::from_value(source.clone()).ok().map(ApplicationSource::normalized);
        application.list_at(pointer).iter().map(read).collect::<Vec<_>>()
    };
    normalized(pointer) == normalized("/spec/sources")
}

pub fn compared(application: &Value) -> Result {
    if let Some(message) = conditions(application, Condition::INVALID_SPEC).next() {
        return Err(Stop::failed(BUILD_FAILED, message));
    }
    let sync = &application["status"]["sync"];
    let is_current = has_present_sources(application, "/status/sync/comparedTo/sources")
        && ["/server", "/namespace"].iter().all(|part| {
            sync["comparedTo"]["destination"].str_at(part) == application["spec"]["destination"].str_at(part)
        });
    match conditions(application, Condition::COMPARISON_ERROR).next() {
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

pub fn is_shared(application: &Value, resource: &Value) -> bool {
    let start = format!("{}/{} ", resource.kind(), resource.str_at("/name"));
    conditions(application, Condition::SHARED_RESOURCE).any(|message| message.starts_with(&start))
}

/// Whether the present spec has been applied. Drift after that is the engine's business.
pub fn applied(application: &Value) -> Result {
    compared(application)?;
    let operation = &application["status"]["operationState"];
    let is_for_this = has_present_sources(application, "/status/operationState/syncResult/sources");
    let is_heal = is_for_this && operation.int_at("/operation/sync/selfHealAttemptsCount") > Some(0);
    let is_in_sync = resources(application).all(|one| one["status"] == "Synced" || is_shared(application, one));
    let message = operation.str_at("/message");
    match operation.str_at("/phase") {
        // The time of the next attempt would make a new status for each.
        "Running" if operation.int_at("/retryCount") > Some(0) && !message.starts_with("Retrying") => {
            Err(Stop::failed(APPLY_FAILED, message.split(". Retrying attempt").next().unwrap_or(message)))
        }
        "Running" if operation.int_at("/retryCount") > Some(0) => Err(Stop::Pending),
        "Running" | "Terminating" if !is_heal => Err(Stop::Waiting(or(message, "applying").into())),
        "Failed" | "Error" if is_for_this && !(is_heal && is_in_sync) && !message.starts_with("Replaced by") => {
            Err(Stop::failed(APPLY_FAILED, message))
        }
        "Running" | "Succeeded" if is_for_this => Ok(()),
        _ if is_in_sync => Ok(()),
        _ if application.annotation(names::SUSPENDED).is_some() => {
            Err(Stop::Waiting(format!("Application {} is suspended: resume it", application.name())))
        }
        _ => Err(Stop::Waiting(conditions(application, Condition::WAITING).next().unwrap_or("applying").into())),
    }
}

/// The objects that it wants and another has, each with both owners as their users know them.
pub fn conflicts(pass: &Pass, application: &Value) -> Result<Vec<String>> {
    let describe = |name: &str| -> Result<String> {
        let name = name.rsplit('/').next().unwrap_or(name);
        let other = pass.get(APPLICATION, pass.namespace, name)?;
        let unit = other.and_then(|other| other.annotation(names::COMPILED_FROM)?.parse::<crate::Unit>().ok());
        unit.map_or(Ok(format!("Application {name}")), |unit| unit.author(pass))
    };
    let explain = |message: &str| {
        let parts = message.split_once(" is part of applications ");
        let Some((object, (_, holder))) = parts.and_then(|(object, both)| Some((object, both.split_once(" and ")?)))
        else {
            return Ok(message.to_owned());
        };
        let object =
            object.strip_prefix("Secret/swell.release.v1.").map_or(object.into(), |name| format!("release {name}"));
        let holder = match holder.starts_with("one of another project") {
            true => "an Application of another project".to_owned(),
            false => describe(holder.split([' ', ':', ';', ',']).next().unwrap_or(holder))?,
        };
        Ok(format!("{} wants {object}, which {holder} has", describe(application.name())?))
    };
    let mut all = conditions(application, Condition::SHARED_RESOURCE).map(explain).collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|conflict| !conflict.contains(" wants release "));
    Ok(all)
}

/// [`applied`], for an Application that fails on a conflict.
pub fn applied_alone(pass: &Pass, application: &Value) -> Result {
    compared(application)?;
    match conflicts(pass, application)? {
        none if none.is_empty() => match applied(application) {
            // The other has let go, and the engine is about to try again.
            Err(Stop::Failed { message, .. }) if message.contains(" is part of applications ") => {
                Err(Stop::Waiting("applying".into()))
            }
            outcome => outcome,
        },
        all => Err(Stop::failed(CONFLICT, crate::conditions::some_of(&all))),
    }
}

/// Those of its objects that `counts` chooses and that are not ready, each with the reason.
pub fn unready(pass: &mut Pass, application: &Value, counts: impl Fn(&Value) -> bool) -> Vec<String> {
    let finished = time_at(application, "/status/operationState/finishedAt");
    let mut unready = Vec::new();
    for resource in resources(application).filter(|resource| counts(resource) && !is_shared(application, resource)) {
        let why = match resource.str_at("/health/status") {
            "" | "Healthy" | "Suspended" if resource["status"] == "Synced" => continue,
            "" | "Healthy" | "Suspended" if finished.is_none_or(|at| pass.has_passed(at, SIGHTING_LAG)) => continue,
            "" | "Healthy" | "Suspended" => "not yet seen as applied",
            status => or(resource.str_at("/health/message"), status),
        };
        let name = [resource.kind(), resource.str_at("/namespace"), resource.str_at("/name")];
        unready
            .push(format!("{}: {why}", name.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")));
    }
    unready
}
