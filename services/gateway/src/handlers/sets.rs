//! ApplicationSets, which live in the hub's namespace.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_cluster::{Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_policy::Selector;

use crate::{
    WATCH_TIMEOUT,
    cache::labels_of,
    call::{Call, Need},
    error::{Error, Result},
    hub::{self, check_name, without_managed_fields},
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

fn project_of(set: &Value) -> &str {
    set.str_at("/spec/template/spec/project")
}

pub fn rbac_name(call: &Call, set: &Value) -> String {
    call.world.rbac_name(project_of(set), &call.world.namespace, set.name())
}

/// The set that a request names, if there is one.
pub async fn find(call: &Call) -> Result<Option<Value>> {
    let (namespace, name) = call.locate(call.text("name"), call.text("appsetNamespace"))?;
    if namespace != call.world.namespace {
        return Ok(None);
    }
    Ok(call.api.hub.client.get(&Resource::application_sets(), namespace, name).await?.map(without_managed_fields))
}

pub async fn list(call: Call) -> Result<Value> {
    let (selector, projects, sets) =
        (Selector::parse(call.text("selector")).map_err(Error::invalid)?, call.texts("projects"), all(&call).await?);
    let visible = sets.iter().filter(|set| {
        (projects.is_empty() || projects.contains(&project_of(set)))
            && ["", set.namespace()].contains(&call.text("appsetNamespace"))
            && selector.matches(&labels_of(set))
            && call.may(RESOURCE, "get", &rbac_name(&call, set))
    });
    Ok(json!({"metadata": {}, "items": visible.collect::<Vec<_>>()}))
}

pub async fn get(call: Call) -> Result<Value> {
    Ok(call.app)
}

pub fn need_create(call: &Call) -> Result<Option<Need>> {
    let set = &call.request["applicationset"];
    check_name("metadata.name", set.name())?;
    Ok(Some(Need::new(RESOURCE, "create", rbac_name(call, set))))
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

pub async fn create(call: Call) -> Result<Value> {
    let (set, namespace) = (&call.request["applicationset"], &call.world.namespace);
    if !["", namespace].contains(&set.namespace()) {
        return Err(Error::invalid(format!("an ApplicationSet must be in the namespace {namespace}")));
    }
    // Permission was checked for the template's project, so that must be the only one.
    if !call.world.projects.contains_key(project_of(set)) || overrides_project(&set["spec"]["generators"]) {
        return Err(Error::invalid(
            "spec.template.spec.project must name a project that exists, with no template in it, and no generator may override it",
        ));
    }
    if call.flag("dryRun") {
        return Err(Error::invalid("dryRun is not supported: `swell appset generate` shows what a set would make"));
    }
    let may_update = |existing: &Value| call.require(RESOURCE, "update", &rbac_name(&call, existing));
    let set =
        hub::create(&call.api.hub, &Resource::application_sets(), namespace, set, call.flag("upsert"), may_update)
            .await?;
    let generation = |set: &Value| set.int_at("/metadata/generation");
    settle(&call, set.name(), |seen| seen.is_some_and(|seen| generation(seen) >= generation(&set))).await;
    Ok(set)
}

pub async fn delete(call: Call) -> Result<Value> {
    hub::delete(&call.api.hub, &Resource::application_sets(), &call.app).await?;
    settle(&call, call.app.name(), |seen| seen.is_none_or(Object::is_deleting)).await;
    Ok(json!({}))
}
