//! What is known of each cluster: whether an applier can connect to it, and what its shard has found there.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_bus::{Bus, Update, stage};
use swell_manifest::Digest;
use swell_proto::{ClusterFacts, CredentialsAnswer, CredentialsQuestion, credentials_question::Verb};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

use crate::{
    Api,
    call::Call,
    error::{Code, Error, Result},
    world::clusters::Registration,
};

/// A cluster is tried again when someone asks about it after this long.
const SUCCESS_LIFE: Duration = Duration::from_secs(60);
const FAILURE_LIFE: Duration = Duration::from_secs(5);
/// A request waits this long for new outcomes, and then shows the last.
const WAIT: Duration = Duration::from_secs(3);
/// An attempt may start a program. One that hangs gives its turn up after [`TURN`], so that it delays no other cluster.
const ATTEMPTS_AT_ONCE: usize = 16;
const TURN: Duration = Duration::from_secs(1);
/// Outcomes that nobody has asked for in this time are dropped.
const RETENTION: Duration = Duration::from_secs(3600);

/// This holds the state of every cluster that has been asked about.
pub struct States {
    /// By the digest of a cluster's address and credentials.
    attempts: Mutex<HashMap<Digest, watch::Sender<Attempts>>>,
    /// By the cluster's id.
    facts: Mutex<HashMap<String, ClusterFacts>>,
    turns: Semaphore,
}

#[derive(Default)]
struct Attempts {
    last: Option<Outcome>,
    is_running: bool,
}

#[derive(Clone)]
struct Outcome {
    /// The server's version.
    result: Result<String>,
    time: Timestamp,
    instant: Instant,
}

impl Outcome {
    fn new(result: Result<CredentialsAnswer>) -> Self {
        Self { result: result.map(|answer| answer.server_version), time: Timestamp::now(), instant: Instant::now() }
    }

    fn is_fresh(&self) -> bool {
        self.instant.elapsed() < if self.result.is_ok() { SUCCESS_LIFE } else { FAILURE_LIFE }
    }
}

impl Default for States {
    fn default() -> Self {
        Self { attempts: Mutex::default(), facts: Mutex::default(), turns: Semaphore::new(ATTEMPTS_AT_ONCE) }
    }
}

fn key(cluster: &Registration) -> Digest {
    Digest::of_parts([cluster.field("server"), cluster.field("config")])
}

impl States {
    /// Follows the shards' facts, and drops old outcomes.
    pub async fn follow(&self, bus: &Bus) {
        let follow = async {
            let mut updates = bus.subscribe(stage::FACTS);
            loop {
                match updates.next().await {
                    Update::Put { address, event, .. } => drop(self.facts.lock().insert(address.cluster, event)),
                    Update::Removed { address } => drop(self.facts.lock().remove(&address.cluster)),
                    Update::Reset | Update::CaughtUp => {}
                }
            }
        };
        let sweep = async {
            loop {
                tokio::time::sleep(RETENTION).await;
                let is_recent = |last: &Outcome| last.instant.elapsed() < RETENTION;
                self.attempts.lock().retain(|_, attempts| attempts.borrow().last.as_ref().is_none_or(is_recent));
            }
        };
        tokio::join!(follow, sweep);
    }

    fn attempts_of(&self, cluster: &Registration) -> watch::Sender<Attempts> {
        self.attempts.lock().entry(key(cluster)).or_default().clone()
    }

    pub fn forget(&self, cluster: &Registration) {
        self.attempts.lock().remove(&key(cluster));
    }

    /// The cluster's `info`. `holders` has the id of each cluster that a shard reports on.
    pub fn info(&self, cluster: &Registration, holders: &HashMap<String, String>) -> Value {
        let id = cluster.id();
        let facts = self.facts.lock().get(&id).cloned().unwrap_or_default();
        let last = self.attempts.lock().get(&key(cluster)).and_then(|attempts| attempts.borrow().last.clone());
        let mut version = match facts.kube_version.as_str() {
            "" => String::new(),
            number => format!("v{number}"),
        };
        let connection = match last {
            _ if cluster.is_spoke() && holders.contains_key(&id) => {
                json!({"status": "Successful", "message": "", "attemptedAt": Timestamp::now()})
            }
            _ if cluster.is_spoke() => {
                json!({"status": "Unknown", "message": "its spoke is cut off, or has no Applications to report on"})
            }
            None => json!({"status": "Unknown", "message": "it has not answered yet"}),
            Some(Outcome { result: Ok(found), time, .. }) => {
                version = found;
                json!({"status": "Successful", "message": "", "attemptedAt": time})
            }
            Some(Outcome { result: Err(error), time, .. }) => {
                // Any other error is about the way to an applier, and says nothing of the cluster.
                let status = if error.code == Code::FailedPrecondition { "Failed" } else { "Unknown" };
                json!({"status": status, "message": error.message, "attemptedAt": time})
            }
        };
        let is_kind = |api: &&String| api.rsplit('/').next().is_some_and(|last| last.starts_with(char::is_uppercase));
        json!({
            "connectionState": connection,
            "serverVersion": version,
            "cacheInfo": {"apisCount": facts.api_versions.iter().filter(is_kind).count()},
            "apiVersions": facts.api_versions,
        })
    }
}

/// Has an applier do something with the cluster's credentials.
pub async fn ask(api: &Api, cluster: &Registration, verb: Verb) -> Result<CredentialsAnswer> {
    let (server, config) = (cluster.field("server").into(), cluster.field("config").into());
    let answer = api.context.bus.ask_applier(CredentialsQuestion { server, config, verb: Some(verb) }).await;
    answer.map_err(|status| Error::new(status.code(), status.message()))
}

/// Refuses a cluster that cannot be reached with its credentials. The hub has none for a spoke's.
pub async fn check(call: &Call, cluster: &Registration) -> Result<()> {
    if cluster.is_spoke() {
        return Ok(());
    }
    let _permit = call.client.questions.acquire().await;
    let answer = ask(&call.api, cluster, Verb::Check(true)).await;
    let answer =
        answer.map_err(|error| error.about(format!("error getting server version of {}", cluster.server())))?;
    let last = Some(Outcome::new(Ok(answer)));
    call.api.cluster_states.attempts_of(cluster).send_modify(|attempts| attempts.last = last);
    Ok(())
}

/// Tries the clusters whose last outcome is old, once for all callers, and waits a little for them.
pub async fn refresh(api: &Arc<Api>, clusters: &[Registration]) {
    let mut awaited = Vec::new();
    for cluster in clusters.iter().filter(|cluster| !cluster.is_spoke()) {
        let attempts = api.cluster_states.attempts_of(cluster);
        let is_due = attempts.send_if_modified(|attempts| {
            let is_due = !attempts.is_running && !attempts.last.as_ref().is_some_and(Outcome::is_fresh);
            attempts.is_running |= is_due;
            is_due
        });
        // A cluster that is known to fail may hang, and must not slow every list down.
        if attempts.borrow().last.as_ref().is_none_or(|last| last.result.is_ok()) {
            awaited.push(attempts.subscribe());
        }
        if is_due {
            tokio::spawn(attempt(api.clone(), cluster.clone(), attempts));
        }
    }
    let all_ended = async {
        for mut attempts in awaited {
            let _ = attempts.wait_for(|attempts| !attempts.is_running).await;
        }
    };
    let _ = timeout(WAIT, all_ended).await;
}

async fn attempt(api: Arc<Api>, cluster: Registration, attempts: watch::Sender<Attempts>) {
    let turn = api.cluster_states.turns.acquire().await;
    let mut asking = std::pin::pin!(ask(&api, &cluster, Verb::Check(true)));
    let in_turn = timeout(TURN, &mut asking).await;
    drop(turn);
    let result = match in_turn {
        Ok(result) => result,
        Err(_) => asking.await,
    };
    attempts.send_replace(Attempts { last: Some(Outcome::new(result)), is_running: false });
}
