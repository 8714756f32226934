//! What a message says beyond the status: why the Application is stuck, and who made a commit.
//!
//! Both are asked over the bus, so the notifier needs no credentials for a cluster or a repository.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_bus::{Address, Bus, Update, stage::INTENT};
use swell_diagnosis::{Evidence, Finding, Node, Severity, diagnose, is_observable};
use swell_manifest::{Object, ObjectKey};
use swell_proto::{Commit, CommitQuestion, Query, TreeNode, TreeQuestion, preview_question::Subject, query::Question};
use tokio::{sync::Semaphore, time::timeout};

/// After this, a message goes out with what the status alone can tell.
const SHARD_TIMEOUT: Duration = Duration::from_secs(4);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
const COMMITS_AT_ONCE: usize = 32;
const MAX_CAUSES: usize = 3;
const MAX_LINE_LENGTH: usize = 300;

/// Asks the shards for diagnoses, and the repo-watcher for commits.
pub struct Details {
    bus: Bus,
    /// Each Application's cluster, by its uid.
    clusters: Mutex<HashMap<String, String>>,
    commit_permits: Semaphore,
}

impl Details {
    pub fn new(bus: &Bus) -> Self {
        Self { bus: bus.clone(), clusters: Mutex::default(), commit_permits: Semaphore::new(COMMITS_AT_ONCE) }
    }

    pub async fn follow_clusters(&self) {
        let mut intents = self.bus.subscribe(INTENT);
        loop {
            let update = intents.next().await;
            let mut clusters = self.clusters.lock();
            match update {
                Update::Put { address, .. } => drop(clusters.insert(address.name, address.cluster)),
                Update::Removed { address } if clusters.get(&address.name) == Some(&address.cluster) => {
                    clusters.remove(&address.name);
                }
                _ => {}
            }
        }
    }

    /// Returns the Application's address on the bus. Just after a start, it waits until that is known.
    async fn address(&self, app: &Value) -> Address {
        loop {
            if let Some(cluster) = self.clusters.lock().get(app.uid()) {
                return Address::new(cluster, app.uid());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Builds the variable `diagnosis`.
    pub async fn diagnose(&self, app: &Value) -> Value {
        let mut findings = diagnose(app, &Evidence::default(), Timestamp::now());
        // What the status calls progress may be a Pod that keeps crashing.
        if !findings.is_empty() && is_observable(app) {
            let query = Query { question: Some(Question::Tree(TreeQuestion {})) };
            let tree = async { self.bus.ask(&self.address(app).await, &query).await };
            if let Ok(Ok(answer)) = timeout(SHARD_TIMEOUT, tree).await {
                let nodes = answer.nodes.into_iter().filter(|node| !node.orphaned).map(node_of).collect();
                findings = diagnose(app, &Evidence { nodes, ..Evidence::default() }, Timestamp::now());
            }
        }
        json!({"summary": summarise(&findings), "findings": findings})
    }

    /// Asks the repo-watcher. A commit that it cannot find has empty fields, so that the message still goes out.
    pub async fn describe_commit(&self, app: &Value, revision: &str) -> Option<Value> {
        // With a hydrator, the spec has no source.
        let source = app.at("/spec/source").or(app.at("/status/sync/comparedTo/source"));
        let repository = source.map_or("", |source| source.str_at("/repoURL")).to_owned();
        let question = Subject::Commit(CommitQuestion { repository, revision: revision.to_owned() });
        let describe = async {
            let _permit = self.commit_permits.acquire().await;
            self.bus.preview(&self.address(app).await, question).await
        };
        let commit = match timeout(COMMIT_TIMEOUT, describe).await.ok()? {
            Ok(answer) => answer.commit?,
            Err(status) if status.code() == tonic::Code::NotFound => Commit::default(),
            Err(_) => return None,
        };
        let date = swell_template::time(Timestamp::from_second(commit.time).unwrap_or_default());
        Some(json!({"Author": commit.author, "Message": commit.message, "Date": date, "Tags": commit.tags}))
    }
}

fn summarise(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for finding in findings.iter().filter(|finding| finding.severity >= Severity::Warning).take(MAX_CAUSES) {
        lines.push(format!("Cause: {}", finding.cause));
        lines.extend(finding.object.iter().map(|object| format!("Object: {object}")));
        // The last is the deepest, such as a Pod's.
        lines.extend(finding.evidence.last().map(|evidence| format!("Evidence: {evidence}")));
        lines.push(format!("Next: {}", finding.next_step));
    }
    Vec::from_iter(lines.iter().map(|line| format!("{:.MAX_LINE_LENGTH$}", line.replace('\n', " ")))).join("\n")
}

fn node_of(node: TreeNode) -> Node {
    let swell_proto::ObjectKey { group, kind, namespace, name } = node.key.unwrap_or_default();
    let finalizers = node.finalizers.into_iter();
    Node {
        key: ObjectKey { group, kind, namespace, name },
        uid: node.uid,
        parents: node.parents,
        health: node.health,
        message: node.health_message,
        deleted_at: node.deleted_at.parse().ok(),
        finalizers: finalizers.map(|it| swell_diagnosis::Finalizer { name: it.name, manager: it.manager }).collect(),
    }
}
