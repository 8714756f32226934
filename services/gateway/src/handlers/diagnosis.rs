//! Gathers the evidence that [`swell_diagnosis`] judges.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture, future::join_all};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_diagnosis::{Evidence, Finalizer, Finding, Newest, Node, State, diagnose, drifted, is_observable, outdated};
use swell_manifest::{Object, ObjectKey};
use swell_proto::{self as proto, DiffQuestion, TreeNode, TreeQuestion, query::Question};

use super::shard::{address, ask};
use crate::{call::Call, error::Result, requests::swell::ApplicationName};

/// Each costs a dry run.
const MAX_DIFFED: usize = 3;
/// How far a chain of dependencies or children is followed, and how many of them at each step.
const DEPTH: usize = 3;
const MAX_FOLLOWED: usize = 3;
/// The repo-watcher looks at an Application again after each change to it, which takes it a moment.
const PENDING_RETRIES: usize = 5;
const PENDING_PAUSE: Duration = Duration::from_millis(100);
const HUB_TIMEOUT: Duration = Duration::from_secs(5);

/// This holds what was found out about one Application.
#[derive(Default)]
pub struct Gathered {
    pub evidence: Evidence,
    pub nodes: Vec<TreeNode>,
    /// Why the live objects could not be read.
    pub gap: Option<String>,
}

pub async fn get(call: Call, _: ApplicationName) -> Result<Value> {
    let (gathered, outdated) = tokio::join!(gather(&call), why_outdated(&call));
    let (mut findings, is_current) = (diagnose(&call.app, &gathered.evidence, Timestamp::now()), outdated.is_none());
    // It matters only where the answer would be that nothing is wrong.
    if findings.is_empty() {
        findings.extend(outdated);
    }
    Ok(json!({
        "application": format!("{}/{}", call.app.namespace(), call.app.name()),
        "state": State::of(&call.app),
        "findings": findings,
        "gap": gathered.gap,
        "current": is_current,
        "resourceVersion": call.app.resource_version(),
    }))
}

/// Asks the hub and the repo-watcher themselves, since the gateway's cache and the status both lag.
async fn why_outdated(call: &Call) -> Option<Finding> {
    let newest = newest(call).await;
    let (hub, resource) = (&call.api.hub, Resource::applications());
    let read =
        tokio::time::timeout(HUB_TIMEOUT, hub.client.get(&resource, call.app.namespace(), call.app.name())).await;
    let stale = hub.stale.borrow().first().map(|watch| format!("the gateway {watch}"));
    match (stale, read) {
        (None, Ok(Ok(stored))) => outdated(&call.app, &newest).or_else(|| outdated(&stored?, &newest)),
        (stale, _) => outdated(&call.app, &Newest::Unknown(stale.unwrap_or("the gateway cannot read the hub".into()))),
    }
}

async fn newest(call: &Call) -> Newest {
    let bus = &call.api.context.bus;
    if let Some(stall) = bus.stall() {
        return Newest::Unknown(stall.to_string());
    }
    // Nothing is rendered for an Application that is not valid.
    let (Ok(address), true) = (address(call), is_observable(&call.app)) else { return Newest::Pending };
    for _ in 0..PENDING_RETRIES {
        let mut freshness = match bus.freshness(&address.cluster, vec![address.name.clone()]).await {
            Ok(freshness) if freshness.trouble.is_empty() => freshness,
            Ok(freshness) => return Newest::Unknown(freshness.trouble),
            Err(error) => return Newest::Unknown(error.to_string()),
        };
        if let Some(render) = freshness.newest.remove(&address.name) {
            return Newest::Rendered(render.revisions);
        }
        tokio::time::sleep(PENDING_PAUSE).await;
    }
    Newest::Pending
}

pub async fn gather(call: &Call) -> Gathered {
    gather_within(call, DEPTH).await
}

fn gather_within(call: &Call, depth: usize) -> BoxFuture<'_, Gathered> {
    async move {
        let mut gathered = Gathered::default();
        if !is_observable(&call.app) {
            gathered.gap = Some("Swell is not looking at its cluster".into());
        } else if let Some(stall) = call.api.context.bus.stall() {
            gathered.gap = Some(stall.to_string());
        } else if let Err(error) = observe(call, &mut gathered).await {
            gathered.gap = Some(error.message);
        }
        gathered.evidence.finalizers = own_finalizers(call).await;
        if depth > 0 {
            let findings = diagnose(&call.app, &gathered.evidence, Timestamp::now());
            let others = findings.into_iter().map(|finding| finding.application).filter(|name| !name.is_empty());
            let others = join_all(others.take(MAX_FOLLOWED).map(|name| follow(call, name, depth - 1))).await;
            gathered.evidence.others = others.into_iter().flatten().collect();
        }
        gathered
    }
    .boxed()
}

async fn observe(call: &Call, gathered: &mut Gathered) -> Result<()> {
    gathered.nodes = ask(call, Question::Tree(TreeQuestion {})).await?.nodes;
    gathered.evidence.nodes = gathered.nodes.iter().filter(|node| !node.orphaned).map(node_of).collect();
    // Only these findings name fields.
    let findings = diagnose(&call.app, &gathered.evidence, Timestamp::now());
    if !findings.iter().any(|finding| finding.code.starts_with("drift-")) {
        return Ok(());
    }
    for key in drifted(&call.app).take(MAX_DIFFED).collect::<Vec<_>>() {
        let ObjectKey { group, kind, namespace, name } = key.clone();
        let question =
            DiffQuestion { filter: Some(proto::ObjectKey { group, kind, namespace, name }), alternative: None };
        let answer = ask(call, Question::Diff(question)).await.unwrap_or_default();
        let differences =
            answer.resources.first().and_then(|resource| serde_json::from_str(&resource.changes_json).ok());
        gathered.evidence.differences.extend(differences.map(|differences| (key, differences)));
    }
    Ok(())
}

fn node_of(node: &TreeNode) -> Node {
    let proto::ObjectKey { group, kind, namespace, name } = node.key.clone().unwrap_or_default();
    let finalizers = node.finalizers.iter().cloned();
    Node {
        key: ObjectKey { group, kind, namespace, name },
        uid: node.uid.clone(),
        parents: node.parents.clone(),
        health: node.health.clone(),
        message: node.health_message.clone(),
        deleted_at: node.deleted_at.parse().ok(),
        finalizers: finalizers.map(|proto::Finalizer { name, manager }| Finalizer { name, manager }).collect(),
    }
}

/// The gateway keeps no managed fields, so they are read when they matter.
async fn own_finalizers(call: &Call) -> Vec<Finalizer> {
    if State::of(&call.app) != State::Terminating {
        return Vec::new();
    }
    let whole = call.api.hub.client.get(&Resource::applications(), call.app.namespace(), call.app.name()).await;
    let whole = whole.ok().flatten().unwrap_or_default();
    swell_drift::ownership::finalizers(&whole)
        .map(|(name, manager)| Finalizer { name: name.into(), manager: manager.into() })
        .collect()
}

/// The findings of another Application, if the caller may see it.
async fn follow(call: &Call, full_name: String, depth: usize) -> Option<(String, Vec<Finding>)> {
    let (namespace, name) = full_name.split_once('/')?;
    let entry = call.api.applications.get(namespace, name).filter(|entry| call.may_get(entry))?;
    let other = Call { app: entry.object().into(), ..call.clone() };
    let evidence = gather_within(&other, depth).await.evidence;
    Some((full_name, diagnose(&other.app, &evidence, Timestamp::now())))
}
