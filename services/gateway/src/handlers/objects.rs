//! An Application's live objects: their tree, their events, and users' changes to them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_proto::{
    Answer, DeleteObject, ObjectKey, ObjectQuestion, PatchObject, RunAction, TreeNode, TreeQuestion,
    object_question::Verb, query::Question,
};

use super::{
    schemas::KubernetesEvent,
    shard::{self, ask},
};
use crate::{
    access::{NamesApplication, Need},
    cache::{key_of, next_change},
    call::{Call, or},
    error::{Error, Result},
    events::{self, Reason},
    hub::without_managed_fields,
    masking,
    reply::Stream,
    requests::application::{
        ActionRequest, EventsQuery, ResourceDeleteRequest, ResourcePatchRequest, ResourceRequest, ResourcesQuery,
    },
};

/// A Pod can change without a change to its Application's status.
const TREE_POLL: Duration = Duration::from_secs(2);

/// A tree holds an Application's live objects, and what they have made.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    orphaned_nodes: Vec<Node<'a>>,
    /// Argo CD's clients expect this list.
    #[schemars(skip)]
    hosts: [(); 0],
}

#[derive(Serialize, JsonSchema)]
struct Reference<'a> {
    group: String,
    version: &'a str,
    kind: String,
    namespace: String,
    name: String,
    uid: &'a str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TreeNode")]
struct Node<'a> {
    #[serde(flatten)]
    reference: Reference<'a>,
    parent_refs: Vec<Reference<'a>>,
    resource_version: &'a str,
    images: &'a [String],
    #[serde(skip_serializing_if = "str::is_empty")]
    created_at: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    deleted_at: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<Health<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    links: BTreeMap<&'a String, &'a String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    containers: Vec<&'a String>,
}

#[derive(Serialize, JsonSchema)]
struct Health<'a> {
    status: &'a str,
    message: &'a str,
}

impl<'a> Tree<'a> {
    pub fn of(nodes: &'a [TreeNode]) -> Self {
        let by_uid: HashMap<_, _> = nodes.iter().map(|node| (&node.uid, node)).collect();
        let reference = |node: &'a TreeNode| {
            let ObjectKey { group, kind, namespace, name } = node.key.clone().unwrap_or_default();
            Reference { group, version: &node.version, kind, namespace, name, uid: &node.uid }
        };
        let show = |node: &'a TreeNode| Node {
            reference: reference(node),
            parent_refs: node.parents.iter().filter_map(|uid| by_uid.get(uid).copied()).map(reference).collect(),
            resource_version: &node.resource_version,
            images: &node.images,
            created_at: &node.created_at,
            deleted_at: &node.deleted_at,
            health: (!node.health.is_empty()).then_some(Health { status: &node.health, message: &node.health_message }),
            links: node.links.iter().collect(),
            containers: node.containers.iter().collect(),
        };
        let those = |orphaned| nodes.iter().filter(|node| node.orphaned == orphaned).map(show).collect();
        Self { nodes: those(false), orphaned_nodes: those(true), hosts: [] }
    }
}

pub async fn tree(call: Call, _: ResourcesQuery) -> Result<Value> {
    read_tree(&call).await
}

async fn read_tree(call: &Call) -> Result<Value> {
    let nodes = ask(call, Question::Tree(TreeQuestion {})).await?.nodes;
    call.compute(move |_| Ok(json!(Tree::of(&nodes)))).await
}

pub async fn watch_tree(call: Call, _: ResourcesQuery) -> Result<Stream> {
    let first = read_tree(&call).await?;
    let later = stream::try_unfold((call, first.clone()), |(call, last)| async move {
        let (key, mut events) = (key_of(&call.app), call.api.applications.subscribe());
        loop {
            let _ = tokio::time::timeout(TREE_POLL, next_change(&mut events, &key)).await;
            let next = read_tree(&call).await?;
            if next != last {
                return Ok(Some((next.clone(), (call, next))));
            }
        }
    });
    Ok(stream::iter([Ok(first)]).chain(later).boxed())
}

/// The live object that a request names.
macro_rules! key {
    ($request:expr) => {
        shard::key(&$request.group, &$request.kind, &$request.namespace, &$request.resource_name)
    };
}

async fn ask_about(call: &Call, key: ObjectKey, verb: Verb) -> Result<Answer> {
    if key.kind.is_empty() || key.name.is_empty() {
        return Err(Error::invalid(
            "name the object with kind and resourceName, and group and namespace if it has them",
        ));
    }
    ask(call, Question::Object(ObjectQuestion { key: Some(key), verb: Some(verb) })).await
}

pub async fn get(call: Call, request: ResourceRequest) -> Result<Value> {
    Ok(json!({"manifest": ask_about(&call, key!(request), Verb::Get(true)).await?.object_json}))
}

pub fn need_patch(_: &Call, request: &ResourcePatchRequest) -> Result<Need> {
    Ok(Need::LiveObject("update", key!(request), request.application_name()))
}

pub async fn patch(call: Call, request: ResourcePatchRequest) -> Result<Value> {
    masking::refuse_masks("patch", &request.patch)?;
    let content_type = or(&request.patch_type, "application/merge-patch+json");
    let patch = PatchObject { content_type: content_type.into(), patch_json: request.patch };
    let key = key!(request);
    let action = format!("patched resource {}/{} '{}'", key.group, key.kind, key.name);
    let patched = ask_about(&call, key.clone(), Verb::Patch(patch)).await.map_err(|error| of_patch(&key, error))?;
    events::record(&call, &call.app, Reason::ResourceUpdated, &action).await;
    Ok(json!({"manifest": patched.object_json}))
}

/// Clients know a Secret's refused patch by this phrase. The shard has taken the values out of the cause.
fn of_patch(key: &ObjectKey, error: Error) -> Error {
    if !key.group.is_empty() || key.kind != "Secret" {
        return error;
    }
    Error::new(error.code, format!("failed to patch Secret {}/{}: {}", key.namespace, key.name, error.message))
}

pub fn need_delete(_: &Call, request: &ResourceDeleteRequest) -> Result<Need> {
    Ok(Need::LiveObject("delete", key!(request), request.application_name()))
}

pub async fn delete(call: Call, request: ResourceDeleteRequest) -> Result<Value> {
    let propagation = match (request.orphan, request.force) {
        (true, _) => "Orphan",
        (_, true) => "Background",
        _ => "Foreground",
    };
    let action = format!("deleted resource {}/{} '{}'", request.group, request.kind, request.resource_name);
    ask_about(&call, key!(request), Verb::Delete(DeleteObject { propagation: propagation.into() })).await?;
    events::record(&call, &call.app, Reason::ResourceDeleted, &action).await;
    Ok(json!({}))
}

pub async fn actions(call: Call, request: ResourceRequest) -> Result<Value> {
    Ok(json!({"actions": shard::list(&ask_about(&call, key!(request), Verb::ListActions(true)).await?.actions_json)}))
}

pub fn need_action(_: &Call, request: &ActionRequest) -> Result<Need> {
    Need::on_application(format!("action/{}/{}/{}", request.group, request.kind, request.action), request)
}

pub async fn run_action(call: Call, request: ActionRequest) -> Result<Value> {
    super::applications::check_not_terminating(&call.app)?;
    let parameters = request.resource_action_parameters.into_iter().map(|it| (it.name, it.value)).collect();
    let key = key!(request);
    let action = format!("ran action {} on resource {}/{}/{}", request.action, key.group, key.kind, key.name);
    ask_about(&call, key, Verb::RunAction(RunAction { name: request.action, parameters })).await?;
    events::record(&call, &call.app, Reason::ResourceActionRan, &action).await;
    Ok(json!({}))
}

/// These are the events of one object, or else of the Application itself.
#[derive(Serialize, JsonSchema)]
pub struct Events {
    metadata: BTreeMap<String, String>,
    #[schemars(with = "Vec<KubernetesEvent>")]
    items: Vec<Value>,
}

pub async fn events(call: Call, request: EventsQuery) -> Result<Value> {
    let (uid, name) = (request.resource_uid.as_str(), request.resource_name.as_str());
    if uid.is_empty() && name.is_empty() {
        return events::list(&call, &call.app).await;
    }
    let is_named = |key: &ObjectKey| key.name == name && key.namespace == request.resource_namespace;
    let nodes = ask(&call, Question::Tree(TreeQuestion {})).await?.nodes;
    let node = nodes
        .into_iter()
        .find(|node| if uid.is_empty() { node.key.as_ref().is_some_and(is_named) } else { node.uid == uid });
    let node =
        node.ok_or_else(|| Error::invalid(format!("{name} not found as part of application {}", call.app.name())))?;
    let answer = ask(&call, Question::Object(ObjectQuestion { key: node.key, verb: Some(Verb::Events(true)) })).await?;
    let events = answer.events_json.iter().filter_map(|event| serde_json::from_str(event).ok());
    Ok(json!(Events { metadata: BTreeMap::new(), items: events.map(without_managed_fields).collect() }))
}
