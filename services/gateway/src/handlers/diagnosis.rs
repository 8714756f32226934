//! Gathers the evidence that [`swell_diagnosis`] judges.

use futures::{FutureExt, future::BoxFuture, future::join_all};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_diagnosis::{Evidence, Finalizer, Finding, Node, State, diagnose, drifted, is_observable};
use swell_manifest::{Object, ObjectKey};
use swell_proto::{self as proto, DiffQuestion, TreeNode, TreeQuestion, query::Question};

use super::shard::ask;
use crate::{call::Call, error::Result};

/// Each costs a dry run.
const MOST_DIFFED: usize = 3;
/// How far a chain of dependencies or children is followed, and how many of them at each step.
const DEPTH: usize = 3;
const MOST_FOLLOWED: usize = 3;

#[derive(Default)]
pub struct Gathered {
    pub evidence: Evidence,
    pub nodes: Vec<TreeNode>,
    /// Why the live objects could not be read.
    pub gap: Option<String>,
}

pub async fn get(call: Call) -> Result<Value> {
    let Gathered { evidence, gap, .. } = gather(&call).await;
    Ok(json!({
        "application": format!("{}/{}", call.app.namespace(), call.app.name()),
        "state": State::of(&call.app),
        "findings": diagnose(&call.app, &evidence, Timestamp::now()),
        "gap": gap,
    }))
}

pub async fn gather(call: &Call) -> Gathered {
    gather_within(call, DEPTH).await
}

fn gather_within(call: &Call, depth: usize) -> BoxFuture<'_, Gathered> {
    async move {
        let mut gathered = Gathered::default();
        if !is_observable(&call.app) {
            gathered.gap = Some("Swell is not looking at its cluster".into());
        } else if let Err(error) = observe(call, &mut gathered).await {
            gathered.gap = Some(error.message);
        }
        gathered.evidence.finalizers = own_finalizers(call).await;
        if depth > 0 {
            let findings = diagnose(&call.app, &gathered.evidence, Timestamp::now());
            let others = findings.into_iter().map(|finding| finding.application).filter(|name| !name.is_empty());
            let others = join_all(others.take(MOST_FOLLOWED).map(|name| follow(call, name, depth - 1))).await;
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
    for key in drifted(&call.app).take(MOST_DIFFED).collect::<Vec<_>>() {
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
    let other = Call { app: entry.object(), ..call.clone() };
    let evidence = gather_within(&other, depth).await.evidence;
    Some((full_name, diagnose(&other.app, &evidence, Timestamp::now())))
}
