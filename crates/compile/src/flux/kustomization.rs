//! Kustomizations.

use std::time::Duration;

use serde_json::{Value, json};
use swell_api::{
    inputs::{Build, Inheritance},
    names,
};
use swell_manifest::Object;

use super::{
    Ready, consumer, namespace_of, request,
    source::{self, Artifact},
};
use crate::{
    Objects, Pass, Stop,
    application::{Automation, Compiled},
    conditions::{Status, some_of},
    json::{Texts, data_of, duration_at, is_on, or, pick, texts},
    owner::{Owner, Withdrawal, removal_of, withdraw},
    pass::{Result, name_of},
    progress::{self, BUILD_FAILED, CONFLICT},
    world::SECRET,
};

const HEALTH_CHECK_FAILED: &str = "HealthCheckFailed";
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, object: &Value, status: &mut Status) -> Result<Ready> {
    let reference = &object["spec"]["sourceRef"];
    let source =
        source::find(pass, reference.kind(), namespace_of(pass, object, reference)?, reference.str_at("/name"))?;
    let artifact = Artifact::of(&source)?;
    let mut compiled = compile(pass, owner, object, &source, &artifact)?;
    if source.namespace() != object.namespace() {
        source::credentials(pass, &source)?.keep(pass, owner, &compiled.project)?;
    }
    match owner.application(&compiled.name) {
        None => inherit(&mut compiled, object),
        live => compiled.carry_inheritance(live),
    }
    if compiled.is_news(owner) {
        consumer::check_dependencies(pass, owner, object, |other| {
            let theirs = &other["spec"]["sourceRef"];
            let theirs = (theirs.kind(), or(theirs.str_at("/namespace"), other.namespace()), theirs.str_at("/name"));
            theirs != (source.kind(), source.namespace(), source.name())
                || other["status"]["lastAppliedRevision"] == artifact.revision
        })?;
    }
    status.fields["lastAttemptedRevision"] = artifact.revision.as_str().into();
    let application = compiled.deploy(pass, owner)?;
    progress::compared(&application)?;
    match progress::conflicts(pass, &application)? {
        none if none.is_empty() => status.unset(CONFLICT),
        all => status.set(CONFLICT, Some(true), "ObjectHeld", &some_of(&all)),
    }
    progress::applied(&application)?;
    status.fields["inventory"] = consumer::inventory(&application);
    check_health(pass, object, &application, status)?;
    status.fields["lastAppliedRevision"] = artifact.revision.as_str().into();
    Ok(("ReconciliationSucceeded", format!("Applied revision: {}", artifact.revision)))
}

fn compile(pass: &mut Pass, owner: &Owner, object: &Value, source: &Value, artifact: &Artifact) -> Result<Compiled> {
    let spec = &object["spec"];
    let mut kustomization = pick(spec, &["namePrefix", "nameSuffix", "patches", "images", "components"]);
    let namespace = spec.str_at("/targetNamespace");
    if !namespace.is_empty() {
        kustomization["namespace"] = namespace.into();
    }
    let build = Build {
        kustomization,
        ignore_missing_components: is_on(spec, "/ignoreMissingComponents"),
        ignore: source["spec"]["ignore"].as_str().map(String::from),
        age_keys: age_keys(pass, object).map_err(|stop| stop.because(BUILD_FAILED).about("spec.decryption"))?,
        force: is_on(spec, "/force"),
    };
    let variables = variables(pass, object).map_err(|stop| stop.because(BUILD_FAILED).about("spec.postBuild"))?;
    let mut compiled = consumer::begin(pass, owner, object)?;
    (compiled.inputs.build, compiled.inputs.variables) = (Some(build), variables);
    if is_on(spec, "/wait") {
        compiled.await_objects();
    }
    let retry_every = duration_at(spec, "/retryInterval").or(Some(interval(object)));
    Ok(Compiled {
        namespace: namespace.into(),
        source: artifact.folder(spec.str_at("/path")),
        token: request(object).into(),
        automation: Some(Automation { prune: is_on(spec, "/prune"), self_heal: true, retry_every }),
        ..compiled
    })
}

fn interval(object: &Value) -> Duration {
    duration_at(object, "/spec/interval").unwrap_or(Duration::from_secs(600))
}

fn age_keys(pass: &Pass, object: &Value) -> Result<Vec<String>> {
    let Some(name) = object["spec"]["decryption"]["secretRef"]["name"].as_str() else { return Ok(Vec::new()) };
    let secret = pass.require(SECRET, object.namespace(), name)?;
    let data = data_of(&secret);
    let lines = data.iter().filter(|(key, _)| key.ends_with(".agekey")).flat_map(|(_, text)| text.lines());
    let keys: Vec<_> =
        lines.map(str::trim).filter(|line| line.starts_with("AGE-SECRET-KEY-")).map(String::from).collect();
    if keys.is_empty() {
        let why = format!(
            "{} has no age identity under a key that ends in .agekey, and Swell decrypts with no other",
            name_of(&secret)
        );
        return Err(Stop::failed(BUILD_FAILED, why));
    }
    Ok(keys)
}

fn variables(pass: &Pass, object: &Value) -> Result<Texts> {
    let mut variables = Texts::new();
    for reference in object.list_at("/spec/postBuild/substituteFrom") {
        variables.extend(consumer::holder(pass, object, reference)?.iter().flat_map(|holder| data_of(holder)));
    }
    variables.extend(texts(&object["spec"]["postBuild"]["substitute"]));
    // As Flux does, so that a value cannot break the YAML around it.
    variables.values_mut().for_each(|value| value.retain(|c| c != '\n'));
    Ok(variables)
}

fn inherit(compiled: &mut Compiled, object: &Value) {
    let entries = object.list_at("/status/inventory/entries");
    if !entries.is_empty() {
        let objects = entries.iter().map(|entry| entry.str_at("/id").to_owned()).collect();
        compiled.annotate(names::INHERITS, json!(Inheritance { objects, marks: consumer::marks(object).into() }));
    }
}

fn check_health(pass: &mut Pass, object: &Value, application: &Value, status: &mut Status) -> Result {
    let checks = object.list_at("/spec/healthChecks");
    let unready = if is_on(object, "/spec/wait") {
        progress::unready(pass, application, |_| true)
    } else if checks.is_empty() {
        status.unset("Healthy");
        return Ok(());
    } else {
        let is_checked = |resource: &Value| {
            checks.iter().any(|check| check["kind"] == resource["kind"] && check["name"] == resource["name"])
        };
        // Our own watch of an object that was just written may lag behind the shard's.
        let mut unready = progress::unready(pass, application, |one| is_checked(one) && one["status"] != "Synced");
        for check in checks {
            unready.extend(run_check(pass, object, check)?);
        }
        unready
    };
    if unready.is_empty() {
        status.set("Healthy", Some(true), "Succeeded", "Health check passed");
        return Ok(());
    }
    let timeout = duration_at(object, "/spec/timeout");
    let timeout = timeout.unwrap_or_else(|| interval(object).saturating_sub(SHORTEST_TIMEOUT).max(SHORTEST_TIMEOUT));
    let has_failed = status.condition("Ready")["reason"] == HEALTH_CHECK_FAILED;
    if has_failed || consumer::has_timed_out(pass, status, application, timeout) {
        let message = format!("health check failed after {}s: {}", timeout.as_secs(), some_of(&unready));
        status.set("Healthy", Some(false), HEALTH_CHECK_FAILED, &message);
        return Err(Stop::failed(HEALTH_CHECK_FAILED, message));
    }
    let message = format!("waiting for {}", some_of(&unready));
    status.set("Healthy", None, "Progressing", &message);
    Err(Stop::Waiting(message))
}

/// Why the object that a check names is not ready, if it is not.
fn run_check(pass: &Pass, object: &Value, check: &Value) -> Result<Option<String>> {
    let (kind, name) = (check.kind(), check.str_at("/name"));
    let namespace = namespace_of(pass, object, check)?;
    let why = match pass.find(Objects::typed(or(check.api_version(), "apps/v1"), kind).named(namespace, name))? {
        None => "not found".into(),
        Some(found) => match swell_health::kstatus(&found) {
            health if health.status == swell_health::Status::Healthy => return Ok(None),
            health => health.message,
        },
    };
    Ok(Some(format!("{kind}/{namespace}/{name}: {why}")))
}

pub fn remove(pass: &mut Pass, owner: &Owner, object: &Value) -> Result {
    let policy = or(object.str_at("/spec/deletionPolicy"), "MirrorPrune");
    let prunes = match policy {
        "MirrorPrune" => is_on(object, "/spec/prune"),
        other => ["Delete", "WaitForTermination"].contains(&other),
    };
    for application in &owner.applications {
        let leaves_objects = !prunes || is_on(object, "/spec/suspend");
        withdraw(pass, application, Withdrawal { leaves_objects, ..Withdrawal::default() })?;
        if leaves_objects {
            continue;
        }
        // Otherwise it is not awaited: a Kustomization may well be among its own objects.
        if policy == "WaitForTermination" {
            return Err(removal_of(application));
        }
    }
    Ok(())
}
