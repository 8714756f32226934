//! What Kustomizations and HelmReleases have in common.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use super::{namespace_of, project_of, readiness};
use crate::{
    Pass, Stop,
    application::{Compiled, Reach, ensure_project},
    conditions::Status,
    json::{or, texts, time_at},
    owner::{Owner, YIELDS},
    pass::Result,
    progress,
    world::{CONFIG_MAP, HUB, SECRET},
};

pub fn application_name(owner: &Owner) -> String {
    let unit = &owner.unit;
    owner.application_name(&format!("{}-{}-{}", unit.namespace, unit.name, unit.kind.kind), "")
}

/// An Application that writes to the hub as the object's account, and labels what it writes as Flux does.
pub fn begin(pass: &mut Pass, owner: &Owner, object: &Value) -> Result<Compiled> {
    let project = project_of(object);
    ensure_project(pass, owner, &project, Reach::Hub)?;
    let mut compiled = Compiled { name: application_name(owner), project, server: HUB.into(), ..Compiled::default() };
    // It takes over only from a OneTime profile that has finished.
    compiled.annotate(names::TIER, YIELDS - 1);
    let default_account = pass.setting("swell.flux.defaultServiceAccount")?;
    match or(object.str_at("/spec/serviceAccountName"), &default_account) {
        "" => {}
        account => compiled.annotate(names::SERVICE_ACCOUNT, format!("{}/{account}", object.namespace())),
    }
    let inputs = &mut compiled.inputs;
    inputs.annotations = texts(&object["spec"]["commonMetadata"]["annotations"]);
    inputs.labels = texts(&object["spec"]["commonMetadata"]["labels"]);
    inputs.labels.extend(marks(object));
    Ok(compiled)
}

pub fn marks(object: &Value) -> [(String, String); 2] {
    [("name", object.name()), ("namespace", object.namespace())]
        .map(|(key, value)| (format!("{}/{key}", object.group()), value.to_owned()))
}

/// `is_current` says whether a dependency that is ready has got far enough.
pub fn check_dependencies(pass: &Pass, owner: &Owner, object: &Value, is_current: impl Fn(&Value) -> bool) -> Result {
    for reference in object.list_at("/spec/dependsOn") {
        let (namespace, name) = (namespace_of(pass, object, reference)?, reference.str_at("/name"));
        let problem = match pass.get(owner.unit.kind, namespace, name)? {
            None => "not found",
            Some(other) if readiness(&other).is_err() => "is not ready",
            Some(other) if !is_current(&other) => "revision is not up to date",
            Some(_) => continue,
        };
        return Err(Stop::failed("DependencyNotReady", format!("dependency '{namespace}/{name}' {problem}")));
    }
    Ok(())
}

/// The ConfigMap or Secret that a reference names in the object's namespace; `None` if it is optional and absent.
pub fn holder(pass: &Pass, object: &Value, reference: &Value) -> Result<Option<Arc<Value>>> {
    let kind = if reference.kind() == "Secret" { SECRET } else { CONFIG_MAP };
    match reference["optional"] == true {
        true => pass.get(kind, object.namespace(), reference.str_at("/name")),
        false => pass.require(kind, object.namespace(), reference.str_at("/name")).map(Some),
    }
}

/// Whether the wait that the Ready condition shows, or that began with the last sync, has lasted too long.
pub fn has_timed_out(pass: &mut Pass, status: &Status, application: &Value, timeout: Duration) -> bool {
    let ready = status.condition("Ready");
    let since = time_at(ready, "/lastTransitionTime").filter(|_| ready["status"] == "Unknown");
    let operation = &application["status"]["operationState"];
    let started = time_at(operation, "/startedAt").filter(|_| operation["operation"]["sync"]["resources"].is_null());
    pass.has_passed(since.map_or(pass.now, |since| since.max(started.unwrap_or(since))), timeout)
}

pub fn inventory(application: &Value) -> Value {
    let marker = swell_release::marker::name("");
    let own = progress::resources(application).filter(|resource| !resource.str_at("/name").starts_with(&marker));
    let entry = |resource: &Value| {
        let [namespace, name, group] = ["/namespace", "/name", "/group"].map(|part| resource.str_at(part));
        json!({"id": format!("{namespace}_{}_{group}_{}", name.replace(':', "__"), resource.kind()), "v": resource["version"]})
    };
    json!({"entries": own.map(entry).collect::<Vec<_>>()})
}
