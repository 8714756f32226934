//! Finds a controller of Flux's that runs the same object. Swell stands back for it.

use std::sync::Arc;

use serde_json::Value;
use swell_api::{
    foreign::{HELM_RELEASE, KUSTOMIZATION},
    handover::OTHER_CONTROLLER,
};
use swell_manifest::Object;

use super::{project_of, source};
use crate::{
    Filter, Objects, Pass,
    conditions::Status,
    json::{or, words},
    owner::{Owner, hold},
    pass::{Result, name_of},
};

const USUAL_NAMESPACE: &str = "flux-system";

/// Why Swell must leave the object alone, if it must.
pub fn find(pass: &Pass, object: &Value) -> Result<Option<String>> {
    let controller = match object.kind() {
        kind if kind == KUSTOMIZATION.kind => "kustomize-controller",
        kind if kind == HELM_RELEASE.kind => "helm-controller",
        _ => "source-controller",
    };
    let deployments = || Objects::typed("apps/v1", "Deployment");
    // Both are asked for before either answer is needed. Shards of a controller have its label and another name.
    let [named, labelled] =
        [deployments().named("", controller), deployments().labelled("app.kubernetes.io/component", controller)]
            .map(|objects| pass.list(objects, Filter::All));
    for deployment in named?.iter().chain(&labelled?) {
        let has_pods =
            deployment.int_at("/spec/replicas") != Some(0) || deployment.int_at("/status/replicas") > Some(0);
        if has_pods && watches(pass, deployment, object.namespace())? {
            return Ok(Some(format!(
                "Flux's {controller} runs {} too, as the {}. Swell writes nothing for it until that is scaled to 0",
                name_of(object),
                name_of(deployment)
            )));
        }
    }
    Ok(None)
}

/// A tenant can give a Deployment any name, so one outside Flux's namespace needs rights across the cluster to count there.
fn watches(pass: &Pass, deployment: &Value, namespace: &str) -> Result<bool> {
    if deployment.namespace() == namespace {
        return Ok(true);
    }
    let containers = deployment.list_at("/spec/template/spec/containers").iter();
    let mut arguments = containers.flat_map(|container| words(container.list_at("/args")));
    if arguments.any(|argument| argument == "--watch-all-namespaces=false") {
        return Ok(false);
    }
    if deployment.namespace() == USUAL_NAMESPACE {
        return Ok(true);
    }
    let account = or(deployment.str_at("/spec/template/spec/serviceAccountName"), "default");
    let is_its_account = |subject: &Value| subject["namespace"] == deployment.namespace() && subject["name"] == account;
    let bindings = pass.list(Objects::typed("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), Filter::All)?;
    Ok(bindings.iter().any(|binding| binding.list_at("/subjects").iter().any(is_its_account)))
}

/// Pauses the object's Application and adds the condition. The rest of its status, and its finalizer, are left to Flux.
pub fn stand_back(pass: &mut Pass, owner: &mut Owner, object: &Arc<Value>, why: &str) -> Result {
    owner.applications.iter().try_for_each(|application| hold(pass, application, why))?;
    let mut status = Status::of(object, pass);
    status.set(OTHER_CONTROLLER, Some(true), "FluxIsRunning", why);
    pass.report(owner.unit.kind, object, &status.fields)?;
    // What Swell still runs reads Flux's sources, and fetches them itself.
    if object["spec"].get("url").or(object["spec"].get("endpoint")).is_some() {
        source::credentials(pass, object)?.keep(pass, owner, &project_of(object))?;
    }
    Ok(())
}
