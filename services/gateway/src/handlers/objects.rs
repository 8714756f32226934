//! An Application's live objects: their tree, their events, and users' changes to them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_proto::{
    Answer, DeleteObject, ObjectKey, ObjectQuestion, PatchObject, RunAction, TreeNode, TreeQuestion,
    object_question::Verb, query::Question,
};

use super::shard::{self, ask};
use crate::{
    cache::{key_of, next_change},
    call::{Call, Stream},
    error::{Error, Result},
    hub::without_managed_fields,
};

/// A Pod can change without a change to its Application's status.
const TREE_POLL: Duration = Duration::from_secs(2);

pub async fn tree(call: Call) -> Result<Value> {
    Ok(show_tree(&ask(&call, Question::Tree(TreeQuestion {})).await?.nodes))
}

pub fn show_tree(nodes: &[TreeNode]) -> Value {
    let by_uid: HashMap<_, _> = nodes.iter().map(|node| (&node.uid, node)).collect();
    let reference = |node: &TreeNode| {
        let ObjectKey { group, kind, namespace, name } = node.key.clone().unwrap_or_default();
        json!({"group": group, "version": node.version, "kind": kind, "namespace": namespace, "name": name, "uid": node.uid})
    };
    let show = |node: &TreeNode| {
        let mut shown = reference(node);
        shown["parentRefs"] = node.parents.iter().filter_map(|uid| by_uid.get(uid).copied()).map(reference).collect();
        (shown["resourceVersion"], shown["images"]) = (json!(node.resource_version), json!(node.images));
        if !node.created_at.is_empty() {
            shown["createdAt"] = json!(node.created_at);
        }
        if !node.health.is_empty() {
            shown["health"] = json!({"status": node.health, "message": node.health_message});
        }
        if !node.deleted_at.is_empty() {
            shown["deletedAt"] = json!(node.deleted_at);
        }
        if !node.links.is_empty() {
            shown["links"] = json!(node.links.iter().collect::<BTreeMap<_, _>>());
        }
        if !node.containers.is_empty() {
            shown["containers"] = json!(node.containers);
        }
        shown
    };
    let those = |orphaned| nodes.iter().filter(|node| node.orphaned == orphaned).map(show).collect::<Vec<_>>();
    json!({"nodes": those(false), "orphanedNodes": those(true), "hosts": []})
}

pub async fn watch_tree(call: Call) -> Result<Stream> {
    let first = tree(call.clone()).await?;
    let later = stream::try_unfold((call, first.clone()), |(call, last)| async move {
        let (key, mut events) = (key_of(&call.app), call.api.applications.subscribe());
        loop {
            let _ = tokio::time::timeout(TREE_POLL, next_change(&mut events, &key)).await;
            let next = tree(call.clone()).await?;
            if next != last {
                return Ok(Some((next.clone(), (call, next))));
            }
        }
    });
    Ok(stream::iter([Ok(first)]).chain(later).boxed())
}

async fn ask_about(call: &Call, verb: Verb) -> Result<Answer> {
    let key = shard::key(call, "resourceName");
    if key.kind.is_empty() || key.name.is_empty() {
        return Err(Error::invalid(
            "name the object with kind and resourceName, and group and namespace if it has them",
        ));
    }
    ask(call, Question::Object(ObjectQuestion { key: Some(key), verb: Some(verb) })).await
}

pub async fn get(call: Call) -> Result<Value> {
    Ok(json!({"manifest": ask_about(&call, Verb::Get(true)).await?.object_json}))
}

pub async fn patch(call: Call) -> Result<Value> {
    let content_type =
        Some(call.text("patchType")).filter(|given| !given.is_empty()).unwrap_or("application/merge-patch+json");
    let patch = PatchObject { content_type: content_type.into(), patch_json: call.text("patch").into() };
    Ok(json!({"manifest": ask_about(&call, Verb::Patch(patch)).await?.object_json}))
}

pub async fn delete(call: Call) -> Result<Value> {
    let propagation = match (call.flag("orphan"), call.flag("force")) {
        (true, _) => "Orphan",
        (_, true) => "Background",
        _ => "Foreground",
    };
    ask_about(&call, Verb::Delete(DeleteObject { propagation: propagation.into() })).await.map(|_| json!({}))
}

pub async fn actions(call: Call) -> Result<Value> {
    Ok(json!({"actions": shard::list(&ask_about(&call, Verb::ListActions(true)).await?.actions_json)}))
}

pub fn run_action_name(call: &Call) -> String {
    format!("action/{}/{}/{}", call.text("group"), call.text("kind"), call.text("action"))
}

pub async fn run_action(call: Call) -> Result<Value> {
    super::applications::check_not_terminating(&call.app)?;
    let parameters = call.request.list_at("/resourceActionParameters").iter();
    let parameters =
        parameters.map(|parameter| (parameter.str_at("/name").into(), parameter.str_at("/value").into())).collect();
    ask_about(&call, Verb::RunAction(RunAction { name: call.text("action").into(), parameters }))
        .await
        .map(|_| json!({}))
}

/// Of one object, or else of the Application itself.
pub async fn events(call: Call) -> Result<Value> {
    let (uid, name) = (call.text("resourceUID"), call.text("resourceName"));
    let events: Vec<Value> = if uid.is_empty() && name.is_empty() {
        let path = format!(
            "{}?fieldSelector=involvedObject.uid%3D{}",
            Resource::events().collection_path(call.app.namespace()),
            call.app.uid()
        );
        call.api.hub.client.read(&path, "application/json").await?.list_at("/items").to_vec()
    } else {
        let is_named = |key: &ObjectKey| key.name == name && key.namespace == call.text("resourceNamespace");
        let nodes = ask(&call, Question::Tree(TreeQuestion {})).await?.nodes;
        let node = nodes
            .into_iter()
            .find(|node| if uid.is_empty() { node.key.as_ref().is_some_and(is_named) } else { node.uid == uid });
        let node =
            node.ok_or_else(|| Error::invalid(format!("{name} not found as part of application {}", call.app.name())))?;
        let answer =
            ask(&call, Question::Object(ObjectQuestion { key: node.key, verb: Some(Verb::Events(true)) })).await?;
        answer.events_json.iter().filter_map(|event| serde_json::from_str(event).ok()).collect()
    };
    Ok(json!({"metadata": {}, "items": events.into_iter().map(without_managed_fields).collect::<Vec<_>>()}))
}
