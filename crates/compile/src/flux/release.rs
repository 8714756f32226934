//! HelmReleases.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_api::{foreign::HELM_CHART, handover, inputs::Release, names};
use swell_manifest::{Digest, Object};

use super::{
    Ready, chart, consumer, namespace_of, readiness,
    remediation::Attempt,
    source::{self, Artifact},
    values,
};
use crate::{
    Pass, Stop,
    application::{ADOPTED, Automation, Compiled},
    conditions::{Status, condition, some_of},
    json::{duration_at, is_on, merge, or, pick, remove as remove_field},
    owner::{LAST_GOOD, OWNER, Owner, Withdrawal, removal_of, withdraw},
    pass::{Result, name_of},
    progress::{self, APPLY_FAILED, BUILD_FAILED},
    releases,
    world::{APPLICATION, HUB},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, object: &Value, status: &mut Status) -> Result<Ready> {
    let (source, holder, revision) = resolve_chart(pass, owner, object, status)?;
    let (name, values) = (release_name(object), values::of(pass, object)?);
    releases::check_name(&name)?;
    let storage = or(object.str_at("/spec/storageNamespace"), object.namespace());
    let records = releases::records(pass, HUB, storage, &name)?;

    if let Some(busy) = records.first().filter(|newest| releases::is_unfinished(newest)) {
        let state = busy.str_at("/snapshot/status");
        return Err(Stop::failed(
            "ReleaseBusy",
            format!("the release is {state}: if Helm was interrupted, delete {}", name_of(busy)),
        ));
    }

    let config_digest = format!("sha256:{}", Digest::of_json(&values));
    let mut compiled = compile(pass, owner, object, source, values)?;
    source::credentials(pass, &holder)?.keep(pass, owner, &compiled.project)?;
    let live = owner.application(&compiled.name).cloned();
    let attempt = Attempt::of(object, status, &revision, &config_digest, !records.is_empty());
    adopt(&mut compiled, live.as_ref(), &records, &name, status);
    let adopted = compiled.annotations.get(ADOPTED).cloned().unwrap_or_default();
    let tries = attempt.salt(&mut compiled, live.as_ref());
    if let Some(release) = &mut compiled.inputs.release {
        // The uid makes it differ from the same chart and values of a profile: adoption is one upgrade.
        release.salt = format!("{}/{adopted}/{tries}", handover::lasting_uid(object));
    }

    let recovered =
        |pass: &mut Pass, live: &Value| progress::applied(live).is_ok() && unready(pass, &attempt, live).is_empty();
    attempt.settle(pass, owner, &compiled, status, recovered)?;
    if compiled.is_news(owner) {
        consumer::check_dependencies(pass, owner, object, |_| true)?;
        status.unset("Released");
    }
    let is_released = status.condition("Released")["status"] == "True";
    if !is_released {
        attempt.record(status);
    }
    status.fields["storageNamespace"] = storage.into();
    let application = compiled.deploy(pass, owner)?;

    let timeout = duration_at(attempt.options(), "/timeout").or(duration_at(object, "/spec/timeout"));
    let applied = progress::applied_alone(pass, &application).and_then(|()| {
        records.first().filter(|record| releases::is_ours(record)).ok_or(Stop::Waiting("recording the release".into()))
    });
    // As with Helm, health counts only until the release has succeeded.
    let outcome = applied.and_then(|newest| match unready(pass, &attempt, &application) {
        unready if unready.is_empty() || is_released => Ok(newest),
        unready => Err(Stop::Waiting(format!("waiting for {}", some_of(&unready)))),
    });
    let is_under_way = progress::compared(&application).is_ok() && !is_released;
    let newest = match outcome {
        Ok(newest) => newest,
        Err(Stop::Failed { reason: BUILD_FAILED, message }) => {
            return Err(Stop::failed(attempt.failure_reason(), message));
        }
        Err(Stop::Failed { reason: APPLY_FAILED, message }) if !is_released => {
            return Err(attempt.fail(status, &message));
        }
        Err(Stop::Waiting(message))
            if is_under_way
                // Remediation would uninstall a release because a person has not answered yet.
                && !progress::awaits_approval(&application)
                && application.annotation(names::SUSPENDED).is_none()
                && consumer::has_timed_out(pass, status, &application, timeout.unwrap_or(DEFAULT_TIMEOUT)) =>
        {
            return Err(attempt.fail(status, &format!("timed out {message}")));
        }
        Err(stop) => return Err(stop),
    };

    let mut next = Value::clone(&application);
    next.set_annotation(LAST_GOOD, application["spec"]["sources"].to_string());
    pass.update(APPLICATION, &application, &next)?;
    let snapshot = |record: &Arc<Value>| {
        let mut snapshot = record["snapshot"].clone();
        merge(&mut snapshot, json!({"name": name, "namespace": compiled.namespace}));
        snapshot
    };
    status.fields["history"] = records.iter().take(2).map(snapshot).collect();
    status.fields["inventory"] = consumer::inventory(&application);
    let newest = &newest["snapshot"];
    let (action, reason) =
        if newest["version"] == 1 { ("install", "InstallSucceeded") } else { ("upgrade", "UpgradeSucceeded") };
    let message = format!(
        "Helm {action} succeeded for release {}/{name}.v{} with chart {}@{}",
        compiled.namespace,
        newest["version"],
        newest.str_at("/chartName"),
        newest.str_at("/chartVersion")
    );
    status.set("Released", Some(true), reason, &message);
    Ok((reason, message))
}

fn unready(pass: &mut Pass, attempt: &Attempt, application: &Value) -> Vec<String> {
    let (waits, with_jobs) =
        (!is_on(attempt.options(), "/disableWait"), !is_on(attempt.options(), "/disableWaitForJobs"));
    let is_legacy = attempt.object["spec"]["waitStrategy"]["name"] == "legacy";
    let counts =
        |resource: &Value| releases::is_awaited(resource, with_jobs) || (!is_legacy && resource.kind() != "Job");
    progress::unready(pass, application, |resource| waits && counts(resource))
}

fn release_name(object: &Value) -> String {
    let name = match (object.str_at("/spec/releaseName"), object.str_at("/spec/targetNamespace")) {
        ("", "") => object.name().to_owned(),
        ("", namespace) => format!("{namespace}-{}", object.name()),
        (name, _) => name.to_owned(),
    };
    if name.len() <= 53 { name } else { format!("{name:.40}-{:.12}", Digest::of_bytes(&name).to_string()) }
}

/// The chart as an Application's source, the object that has its credentials, and its revision.
fn resolve_chart(
    pass: &mut Pass,
    owner: &Owner,
    object: &Value,
    status: &mut Status,
) -> Result<(Value, Arc<Value>, String)> {
    let spec = &object["spec"];
    let found = match (&spec["chart"], &spec["chartRef"]) {
        (template @ Value::Object(_), Value::Null) => own_chart(pass, owner, object, template, status)?,
        (Value::Null, reference @ Value::Object(_)) => {
            owner.owned(pass, HELM_CHART)?.iter().try_for_each(|chart| pass.delete(HELM_CHART, chart))?;
            remove_field(&mut status.fields, "helmChart");
            source::find(pass, reference.kind(), namespace_of(pass, object, reference)?, reference.str_at("/name"))?
        }
        _ => return Err(Stop::invalid("one of spec.chart and spec.chartRef is required, and not both")),
    };
    if let Err(why) = readiness(&found) {
        let ready = condition(&found["status"], "Ready");
        let message = format!("{} is not ready: {why}", name_of(&found));
        let has_failed = ready["status"] == "False" && ready["observedGeneration"] == found["metadata"]["generation"];
        return Err(if has_failed { Stop::failed("SourceNotReady", message) } else { Stop::Waiting(message) });
    }
    let artifact = Artifact::of(&found)?;
    Ok(match found.kind() {
        "HelmChart" => (chart::as_source(&found, &artifact), chart::source_of(pass, &found)?, artifact.revision),
        _ => (artifact.folder("."), found, artifact.revision),
    })
}

fn own_chart(
    pass: &mut Pass,
    owner: &Owner,
    object: &Value,
    template: &Value,
    status: &mut Status,
) -> Result<Arc<Value>> {
    let namespace = namespace_of(pass, object, &template["spec"]["sourceRef"])?;
    let name = format!("{}-{}", object.namespace(), object.name());
    let live = pass.get(HELM_CHART, namespace, &name)?;
    // `a-b/c` and `a/b-c` make the same name.
    if let Some(other) = live.as_ref().filter(|live| live.label(OWNER).is_some_and(|id| id != owner.id)) {
        let theirs = other.annotation(names::COMPILED_FROM).unwrap_or_default();
        return Err(Stop::failed(
            progress::CONFLICT,
            format!("{} needs {}, which {theirs} has: rename one", name_of(object), name_of(other)),
        ));
    }
    let mut spec = json!({"version": "*", "reconcileStrategy": "ChartVersion", "interval": or(object.str_at("/spec/interval"), "10m")});
    merge(&mut spec, template["spec"].clone());
    spec["sourceRef"] = pick(&template["spec"]["sourceRef"], &["kind", "name"]);
    let mut metadata = pick(&template["metadata"], &["labels", "annotations"]);
    merge(&mut metadata, owner.metadata(namespace, &name));
    pass.put(HELM_CHART, live.as_ref(), json!({"metadata": metadata, "spec": spec}))?;
    for moved in owner.owned(pass, HELM_CHART)?.iter().filter(|chart| chart.namespace() != namespace) {
        pass.delete(HELM_CHART, moved)?;
    }
    status.fields["helmChart"] = format!("{namespace}/{name}").into();
    live.filter(|live| live["spec"] == spec)
        .ok_or_else(|| Stop::Waiting(format!("waiting for HelmChart {namespace}/{name}")))
}

fn compile(pass: &mut Pass, owner: &Owner, object: &Value, mut source: Value, values: Value) -> Result<Compiled> {
    let spec = &object["spec"];
    // One Application serves both actions, and must not change when the install has become an upgrade.
    let either = |flag: &str| ["install", "upgrade"].iter().any(|action| spec[action][flag] == true);
    if spec["install"]["disableHooks"].as_bool().unwrap_or(false)
        != spec["upgrade"]["disableHooks"].as_bool().unwrap_or(false)
    {
        return Err(Stop::invalid(
            "spec.install.disableHooks and spec.upgrade.disableHooks are honoured only together: set both or neither",
        ));
    }
    let skips_crds = spec["install"]["crds"] == "Skip" || is_on(spec, "/install/skipCRDs");
    match (skips_crds, spec.str_at("/upgrade/crds")) {
        (_, "") | (true, "Skip") | (false, "CreateReplace") => {}
        (_, policy) => {
            return Err(Stop::invalid(format!(
                "spec.upgrade.crds: {policy} is not honoured here: Swell keeps a chart's CRDs up to date, unless both install and upgrade skip them"
            )));
        }
    }
    let helm = json!({"releaseName": release_name(object), "skipCrds": skips_crds, "skipSchemaValidation": either("disableSchemaValidation")});
    merge(&mut source, json!({ "helm": helm }));

    let mut compiled = consumer::begin(pass, owner, object)?;
    compiled.inputs.release = Some(Release {
        storage_namespace: or(spec.str_at("/storageNamespace"), object.namespace()).into(),
        values,
        history: spec.int_at("/maxHistory").unwrap_or(5).try_into().unwrap_or(0),
        disable_hooks: either("disableHooks"),
        salt: String::new(),
    });
    let renderers = spec.list_at("/postRenderers").iter();
    compiled.inputs.overlays = renderers.map(|renderer| pick(&renderer["kustomize"], &["patches", "images"])).collect();
    if !either("disableWait") {
        compiled.await_objects();
    }
    compiled.annotate(names::KEEP_UNSTABLE_FIELDS, true);
    compiled.options.push("FailOnSharedResource=true");
    compiled.options.extend(is_on(spec, "/install/createNamespace").then_some("CreateNamespace=true"));
    compiled.options.extend(either("disableOpenAPIValidation").then_some("Validate=false"));
    let self_heal = spec["driftDetection"]["mode"] == "enabled";
    Ok(Compiled {
        namespace: or(spec.str_at("/targetNamespace"), object.namespace()).into(),
        source,
        automation: Some(Automation { prune: true, self_heal, retry_every: None }),
        ignored: spec.list_at("/driftDetection/ignore").to_vec(),
        ..compiled
    })
}

/// A revision that somebody else made, or an uninstall by hand, is answered with one revision of ours.
fn adopt(compiled: &mut Compiled, live: Option<&Arc<Value>>, records: &[Arc<Value>], name: &str, status: &Status) {
    compiled.carry_over(live, LAST_GOOD);
    compiled.carry_over(live, ADOPTED);
    compiled.carry_inheritance(live);
    let known = &status.fields["history"][0];
    match records.first() {
        Some(newest) if live.is_none() || !releases::is_ours(newest) => {
            compiled.annotate(ADOPTED, newest.str_at("/snapshot/digest"));
            releases::inherit(compiled, newest, name);
        }
        None if known["name"] == name && status.condition("Released")["status"] == "True" => {
            compiled.annotate(ADOPTED, format!("gone since {}", known.str_at("/lastDeployed")));
        }
        _ => {}
    }
}

pub fn remove(pass: &mut Pass, owner: &Owner, object: &Value) -> Result {
    for application in &owner.applications {
        let leaves_objects = is_on(object, "/spec/suspend");
        withdraw(pass, application, Withdrawal { leaves_objects, ..Withdrawal::default() })?;
        if leaves_objects {
            continue;
        }
        if !is_on(object, "/spec/uninstall/disableWait") {
            return Err(removal_of(application));
        }
    }
    owner.owned(pass, HELM_CHART)?.iter().try_for_each(|chart| pass.delete(HELM_CHART, chart))
}
