//! Reads, creates and deletes ApplicationSets.

mod generation;
mod listing;

use std::sync::Arc;

pub use generation::generate;
pub use listing::{all, list, watch};
use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_policy::namespace_listed;

use self::listing::settle;
use crate::{
    access::Need,
    call::{Call, or, project_of_set},
    error::{Code, Error, Result},
    events::{self, Reason},
    hub::{self, Outcome, check_name},
    masking::{self, Answer},
    requests::applicationset::{CreateRequest, Name},
    world::World,
};

const RESOURCE: &str = "applicationsets";
const NAMESPACES: &str = "applicationsetcontroller.namespaces";

fn holds_sets(world: &World, namespace: &str) -> bool {
    namespace == world.namespace || namespace_listed(world.parameter(NAMESPACES).split(','), namespace)
}

fn check_namespace(world: &World, namespace: &str) -> Result<()> {
    if holds_sets(world, namespace) {
        return Ok(());
    }
    Err(Error::new(
        Code::PermissionDenied,
        format!("namespace '{namespace}' is not permitted: it is not in {NAMESPACES}"),
    ))
}

pub fn need(action: &'static str, name: &str, namespace: &str) -> Result<Need> {
    Ok(Need::Set { action, name: name.into(), namespace: namespace.into() })
}

pub fn need_get(_: &Call, request: &Name) -> Result<Need> {
    need("get", &request.name, &request.appset_namespace)
}

/// For a set that the request holds, whether it is to be stored or only tried.
pub fn need_create(call: &Call, set: &Value) -> Result<Need> {
    check_name("metadata.name", set.name())?;
    check_name("metadata.namespace", or(set.namespace(), &call.world.namespace))?;
    Ok(Need::Permission(RESOURCE, "create", call.rbac_name_of_set(set)))
}

/// Returns the set, if the caller may do `action` to it.
///
/// Clients read a set before they create it, and go on only after a 404. So a caller who could have a set of this name
/// gets 404 for an absent one and for one that it may not get. Any other caller gets 403 for both.
pub async fn authorise(call: &Call, action: &str, name: &str, namespace: &str) -> Result<Value> {
    let (namespace, name) = call.locate(name, namespace)?;
    let stored = if holds_sets(&call.world, namespace) {
        call.api.hub.client.get(&Resource::application_sets(), namespace, name).await?
    } else {
        None
    };
    let may = |action, set: &Value| call.may(RESOURCE, action, &call.rbac_name_of_set(set));
    match stored {
        Some(set) if may(action, &set) => return Ok(set),
        Some(set) if may("get", &set) => return Err(Error::denied()),
        _ => {}
    }
    let could_have_it = call.world.projects.keys().any(|project| {
        let object = call.world.rbac_name(project, namespace, name);
        [action, "create"].iter().any(|action| call.may(RESOURCE, action, &object))
    });
    if !could_have_it {
        return Err(Error::denied());
    }
    check_namespace(&call.world, namespace)?;
    Err(Error::not_found(format!("applicationsets.argoproj.io {name:?} not found")))
}

pub async fn get(call: Call, _: Name) -> Result<Answer> {
    Ok(Answer::Set(Arc::unwrap_or_clone(call.app)))
}

/// The set's Applications, as its status lists them.
pub async fn tree(call: Call, _: Name) -> Result<Value> {
    call.compute(|call| {
        let (set, namespace) = (&*call.app, call.app.namespace());
        let parents = json!([{
            "group": "argoproj.io", "version": "v1alpha1", "kind": "ApplicationSet",
            "namespace": namespace, "name": set.name(), "uid": set.uid(),
        }]);
        let node = |listed: &Value| {
            let mut node = json!({
                "group": "argoproj.io", "version": "v1alpha1", "kind": "Application",
                "namespace": namespace, "name": listed["name"], "parentRefs": parents,
            });
            if let Some(health) = listed.get("health") {
                node["health"] = health.clone();
            }
            node
        };
        Ok(json!({"nodes": set.list_at("/status/resources").iter().map(node).collect::<Value>()}))
    })
    .await
}

pub async fn list_events(call: Call, _: Name) -> Result<Value> {
    events::list(&call, &call.app).await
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

/// Checks a set that was sent, and returns its namespace. Permission was checked for the template's project, so that must
/// be the only one.
fn check_sent(world: &World, set: &Value) -> Result<String> {
    let (namespace, project) = (or(set.namespace(), &world.namespace), project_of_set(set));
    check_namespace(world, namespace)?;
    hub::check_metadata(set)?;
    if project.is_empty() || project.contains("{{") || overrides_project(&set["spec"]["generators"]) {
        return Err(Error::invalid(
            "spec.template.spec.project must name a project that exists, with no template in it, and no generator may override it",
        ));
    }
    let rules = world.rules_of(project)?;
    let rules = rules
        .ok_or_else(|| Error::invalid(format!("ApplicationSet references project {project} which does not exist")))?;
    // A set reads the tokens of its namespace, and a right to `project/*` covers every namespace.
    if namespace != world.namespace && !namespace_listed(rules.source_namespaces.iter().map(String::as_str), namespace)
    {
        return Err(Error::invalid(format!(
            "namespace {namespace} is not in the sourceNamespaces of project {project}"
        )));
    }
    Ok(namespace.to_owned())
}

pub async fn create(call: Call, request: CreateRequest) -> Result<Answer> {
    let (mut set, sets) = (request.applicationset, Resource::application_sets());
    let namespace = check_sent(&call.world, &set)?;
    if request.dry_run {
        return generation::dry_run(&call, set, &namespace).await;
    }
    masking::restore(&call, &mut set, &sets, &namespace).await?;
    let may_update = |existing: &Value| {
        [existing, &set].into_iter().try_for_each(|it| call.require(RESOURCE, "update", &call.rbac_name_of_set(it)))
    };
    let (stored, outcome) =
        hub::create_or_update(&call.api.hub, &sets, &namespace, &set, request.upsert, may_update).await?;
    match outcome {
        Outcome::Created => events::record(&call, &stored, Reason::ResourceCreated, "created ApplicationSet").await,
        Outcome::Updated => {
            events::record(&call, &stored, Reason::ResourceUpdated, "updated ApplicationSets spec").await;
        }
        Outcome::Unchanged => {}
    }
    settle(&call, &stored, |seen| seen.is_some_and(|seen| seen.version_number() >= stored.version_number())).await;
    Ok(Answer::Set(stored))
}

pub async fn delete(call: Call, _: Name) -> Result<Value> {
    hub::delete(&call.api.hub, &Resource::application_sets(), &call.app).await?;
    events::record(&call, &call.app, Reason::ResourceDeleted, "deleted ApplicationSets").await;
    settle(&call, &call.app, |seen| seen.is_none_or(Object::is_deleting)).await;
    Ok(json!({}))
}
