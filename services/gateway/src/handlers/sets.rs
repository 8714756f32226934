//! ApplicationSets, which live in the hub's namespace.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_cluster::{Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_policy::Selector;

use crate::{
    WATCH_TIMEOUT,
    access::Need,
    cache::labels_of,
    call::{Call, project_of_set},
    error::{Error, Result},
    hub::{self, check_name, without_managed_fields},
    masking::{self, Answer},
    requests::swell::{SetQuery, SetRequest},
};

const RESOURCE: &str = "applicationsets";

fn watch(hub: &swell_cluster::Hub) -> Watched<Vec<Value>> {
    hub.mirror(Resource::application_sets(), Selection::in_namespace(&hub.namespace), |sets| {
        sets.values().cloned().map(without_managed_fields).collect()
    })
}

async fn watched(call: &Call) -> Watched<Vec<Value>> {
    call.api.sets.get_or_init(async || watch(&call.api.hub)).await.clone()
}

pub async fn all(call: &Call) -> Result<Arc<Vec<Value>>> {
    let sets = tokio::time::timeout(WATCH_TIMEOUT, loaded(&mut watched(call).await)).await;
    sets.map_err(|_| Error::unavailable("the gateway cannot list ApplicationSets: see its log"))
}

async fn settle(call: &Call, name: &str, is_seen: impl Fn(Option<&Value>) -> bool) {
    let mut sets = watched(call).await;
    let seen =
        sets.wait_for(|sets| sets.as_ref().is_some_and(|sets| is_seen(sets.iter().find(|set| set.name() == name))));
    let _ = tokio::time::timeout(WATCH_TIMEOUT, seen).await;
}

pub fn need(action: &'static str, name: &str, namespace: &str) -> Result<Need> {
    Ok(Need::Set { action, name: name.into(), namespace: namespace.into() })
}

pub async fn list(call: Call, query: SetQuery) -> Result<Answer> {
    let (selector, sets) = (Selector::parse(&query.selector).map_err(Error::invalid)?, all(&call).await?);
    call.compute(move |call| {
        let visible = sets.iter().filter(|set| {
            (query.projects.is_empty() || query.projects.iter().any(|project| project == project_of_set(set)))
                && ["", set.namespace()].contains(&query.appset_namespace.as_str())
                && selector.matches(&labels_of(set))
                && call.may(RESOURCE, "get", &call.rbac_name_of_set(set))
        });
        Ok(Answer::Sets(visible.cloned().collect()))
    })
    .await
}

pub async fn get(call: Call, _: SetQuery) -> Result<Answer> {
    Ok(Answer::Set(Arc::unwrap_or_clone(call.app)))
}

pub fn need_create(call: &Call, request: &SetRequest) -> Result<Need> {
    check_name("metadata.name", request.applicationset.name())?;
    Ok(Need::Permission(RESOURCE, "create", call.rbac_name_of_set(&request.applicationset)))
}

/// Whether anything below a generator could put its Applications into another project.
fn overrides_project(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            !value.str_at("/template/spec/project").is_empty() || fields.values().any(overrides_project)
        }
        Value::Array(items) => items.iter().any(overrides_project),
        _ => false,
    }
}

pub async fn create(call: Call, mut request: SetRequest) -> Result<Answer> {
    masking::restore(&call, &mut request.applicationset, &Resource::application_sets(), "").await?;
    let (set, namespace) = (&request.applicationset, &call.world.namespace);
    if !["", namespace].contains(&set.namespace()) {
        return Err(Error::invalid(format!("an ApplicationSet must be in the namespace {namespace}")));
    }
    // Permission was checked for the template's project, so that must be the only one.
    if !call.world.projects.contains_key(project_of_set(set)) || overrides_project(&set["spec"]["generators"]) {
        return Err(Error::invalid(
            "spec.template.spec.project must name a project that exists, with no template in it, and no generator may override it",
        ));
    }
    if request.dry_run {
        return Err(Error::invalid("dryRun is not supported: `swell appset generate` shows what a set would make"));
    }
    let may_update = |existing: &Value| call.require(RESOURCE, "update", &call.rbac_name_of_set(existing));
    let set =
        hub::create(&call.api.hub, &Resource::application_sets(), namespace, set, request.upsert, may_update).await?;
    let generation = |set: &Value| set.int_at("/metadata/generation");
    settle(&call, set.name(), |seen| seen.is_some_and(|seen| generation(seen) >= generation(&set))).await;
    Ok(Answer::Set(set))
}

pub async fn delete(call: Call, _: SetQuery) -> Result<Value> {
    hub::delete(&call.api.hub, &Resource::application_sets(), &call.app).await?;
    settle(&call, call.app.name(), |seen| seen.is_none_or(Object::is_deleting)).await;
    Ok(json!({}))
}
