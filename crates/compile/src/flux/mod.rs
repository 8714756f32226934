//! Flux's objects. All report in the same way, which is what the `flux` program waits for.

mod chart;
mod consumer;
mod fields;
mod instance;
mod kustomization;
mod release;
mod remediation;
mod rival;
pub mod source;
mod values;

use std::sync::Arc;

use serde_json::Value;
use swell_api::{
    foreign::{FLUX_INSTANCE, HELM_CHART, HELM_RELEASE, KUSTOMIZATION},
    names,
};
use swell_manifest::Object;

use crate::{
    Pass, Stop,
    conditions::Status,
    json::{is_on, or},
    owner::Owner,
    pass::Result,
};

/// Flux's own, so that objects which it left can be deleted, and it can take ours back.
const FINALIZER: &str = "finalizers.fluxcd.io";

/// The reason and the message of a Ready condition that is true.
type Ready = (&'static str, String);

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, object: &Arc<Value>) -> Result {
    let kind = owner.unit.kind;
    if kind == FLUX_INSTANCE {
        return instance::reconcile(pass, owner, object);
    }
    let mut status = Status::of(object, pass);
    match rival::find(pass, object) {
        Ok(None) => status.unset(swell_api::handover::OTHER_CONTROLLER),
        Ok(Some(why)) => return rival::stand_back(pass, owner, object, &why),
        Err(Stop::Pending) => return Ok(()),
        Err(stop) => {
            conclude(&mut status, object, &Err(stop.about("cannot tell whether Flux runs")));
            return pass.report(kind, object, &status.fields);
        }
    }
    let outcome = if object.is_deleting() {
        let removed = match kind {
            KUSTOMIZATION => kustomization::remove(pass, owner, object),
            HELM_RELEASE => release::remove(pass, owner, object),
            _ => Ok(()),
        };
        match removed {
            Ok(()) => return pass.set_finalizer(kind, object, FINALIZER, false),
            Err(stop) => Err(stop),
        }
    } else if is_on(object, "/spec/suspend") {
        owner.pause(pass)?;
        return if object["status"].is_object() { pass.report(kind, object, &status.fields) } else { Ok(()) };
    } else {
        // `flux resume` leaves it behind, and it would make a later suspension in Git pass for a person's.
        let mut resumed = Value::clone(object);
        resumed.remove_annotation(names::SUSPENDED);
        pass.update(kind, object, &resumed)?;
        fields::check(kind, &object["spec"]).and_then(|()| match kind {
            KUSTOMIZATION | HELM_RELEASE => {
                pass.set_finalizer(kind, object, FINALIZER, true)?;
                let run = if kind == KUSTOMIZATION { kustomization::reconcile } else { release::reconcile };
                run(pass, owner, object, &mut status)
            }
            HELM_CHART => chart::reconcile(pass, object, &mut status),
            _ => source::reconcile(pass, owner, object, &mut status),
        })
    };
    if outcome == Err(Stop::Pending) {
        return Ok(());
    }
    conclude(&mut status, object, &outcome);
    pass.report(kind, object, &status.fields)?;
    owner.tidy(pass, outcome.is_ok())
}

fn conclude(status: &mut Status, object: &Value, outcome: &Result<Ready>) {
    status.set_ready(outcome.as_ref().map(|(reason, message)| (*reason, message.as_str())));
    match outcome {
        Err(Stop::Waiting(message)) => status.set("Reconciling", Some(true), "Progressing", message),
        Err(Stop::Failed { message, .. }) => status.set("Reconciling", Some(true), "ProgressingWithRetry", message),
        _ => status.unset("Reconciling"),
    }
    match outcome {
        Err(Stop::Refused { reason, message }) => status.set("Stalled", Some(true), reason, message),
        _ => status.unset("Stalled"),
    }
    status.fields["observedGeneration"] = object["metadata"]["generation"].clone();
    if !request(object).is_empty() && !matches!(outcome, Err(Stop::Waiting(_))) {
        status.fields["lastHandledReconcileAt"] = request(object).into();
    }
}

/// What `flux reconcile` last set.
fn request(object: &Value) -> &str {
    object.annotation("reconcile.fluxcd.io/requestedAt").unwrap_or_default()
}

fn project_of(object: &Value) -> String {
    format!("flux.{}", object.namespace())
}

/// The namespace that a reference names, if this object may look there.
fn namespace_of<'a>(pass: &Pass, object: &'a Value, reference: &'a Value) -> Result<&'a str> {
    let namespace = or(reference.str_at("/namespace"), object.namespace());
    if namespace != object.namespace() && pass.setting("swell.flux.noCrossNamespaceRefs")? == "true" {
        let message = format!(
            "cannot refer to {namespace}/{}: swell.flux.noCrossNamespaceRefs allows only namespace {}",
            reference.str_at("/name"),
            object.namespace()
        );
        return Err(Stop::Refused { reason: "AccessDenied", message });
    }
    Ok(namespace)
}

/// Ready at its present generation, or else why not.
fn readiness(object: &Value) -> Result<(), String> {
    let ready = crate::conditions::condition(&object["status"], "Ready");
    match ready.str_at("/status") {
        _ if object["status"]["observedGeneration"] != object["metadata"]["generation"] => {
            Err("its latest spec has not been reconciled".into())
        }
        "True" => Ok(()),
        _ => Err(ready.str_at("/message").into()),
    }
}
