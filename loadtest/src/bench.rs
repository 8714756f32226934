//! What every benchmark runs on: a fresh cluster, a Git server, and Swell as separate processes.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{
    Api, Cluster, ClusterOptions, Daemon, GitServer, Installation, InstallationOptions, Layout, Repository,
    ServerOptions, wait_for,
};

use crate::workload::{deployment, is_available, object};

pub const HUB_NAMESPACE: &str = "argocd";
pub const APPLICATIONS: (&str, &str) = ("Application", HUB_NAMESPACE);
pub const REFRESH: &str = "argocd.argoproj.io/refresh";
/// A peer may take one step for every Application before it finishes the first.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// Requests in flight. More do not make an API server faster.
const AT_ONCE: usize = 16;

/// Runs the cluster, the Git server and the Swell of one benchmark.
pub struct Bench {
    pub swell: Installation,
    pub cluster: Cluster,
    pub git: GitServer,
}

/// Returns once the controllers work, so that their start is not measured.
pub fn start_cluster() -> Result<Cluster> {
    let cluster = Cluster::start(ClusterOptions::default())?;
    let api = &cluster.api;
    api.apply("loadtest", "default", &deployment("warm-up"))?;
    wait_for("the controllers", || Ok(api.get("Deployment", "default", "warm-up")?.filter(is_available)))?;
    Ok(cluster)
}

/// Works through the items in order, 16 at a time.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let take_turns = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(&work);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(take_turns)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Syncs a folder by itself into a new namespace of the Application's own name.
pub fn application(name: &str, repository: &Repository, path: &str) -> Value {
    let spec = json!({
        "project": "default",
        "source": { "repoURL": repository.url(), "path": path, "targetRevision": "HEAD" },
        "destination": { "server": "https://kubernetes.default.svc", "namespace": name },
        "syncPolicy": { "automated": { "prune": true, "selfHeal": true }, "syncOptions": ["CreateNamespace=true"] },
    });
    object("argoproj.io/v1alpha1", "Application", name, json!({ "spec": spec }))
}

impl Bench {
    pub const SEPARATE: Layout = Layout::Separate { renderers: 2, shards: 1 };

    pub fn start(binary: &Path) -> Result<Self> {
        Self::start_as(binary, Self::SEPARATE)
    }

    pub fn start_as(binary: &Path, layout: Layout) -> Result<Self> {
        Self::start_with(InstallationOptions::new(binary, layout))
    }

    pub fn start_with(options: InstallationOptions) -> Result<Self> {
        let cluster = start_cluster()?;
        let swell = Installation::start(&cluster, with_own_settings(options))?;
        Ok(Self { swell, cluster, git: GitServer::start(ServerOptions::default())? })
    }

    pub fn create(&self, applications: &[Value]) -> Result<()> {
        in_parallel(applications, |application| self.cluster.api.create(HUB_NAMESPACE, application).map(drop))
    }

    /// Does what a Git host does after a push.
    pub fn announce(&self, repository: &Repository, files: &[String]) -> Result<()> {
        let (repository, commits) = (json!({ "clone_url": repository.url() }), json!([{ "modified": files }]));
        let push = json!({ "ref": "refs/heads/main", "repository": repository, "commits": commits });
        let url = format!("{}/api/webhook", self.swell.url()?);
        let reply = swell_testbed::post(&url, &[("X-GitHub-Event", "push")], push.to_string())?;
        anyhow::ensure!(reply.status == 200, "the webhook answered {}: {}", reply.status, reply.body);
        Ok(())
    }

    /// Waits until this many Applications are Synced and Healthy at the revision, and returns them by name.
    pub fn converged(&self, count: usize, revision: &str) -> Result<BTreeMap<String, Value>> {
        self.until(count, |application| is_converged(application, revision))
    }

    pub fn until(&self, count: usize, is_done: impl Fn(&Value) -> bool) -> Result<BTreeMap<String, Value>> {
        until(&self.cluster.api, APPLICATIONS, count, &self.swell.daemons(Installation::ALL)?, is_done, describe)
    }
}

/// So that the effect of a setting can be measured.
pub fn with_own_settings(mut options: InstallationOptions) -> InstallationOptions {
    let is_setting = |name: &str| ["SWELL_", "MIMALLOC_", "MALLOC_"].iter().any(|prefix| name.starts_with(prefix));
    options.env.extend(std::env::vars().filter(|(name, _)| is_setting(name)));
    options
}

/// The line that the renderers logged for each render.
pub fn renders(swell: &Installation) -> Result<Vec<Value>> {
    let logs: String = swell.daemons("renderer")?.iter().map(|daemon| daemon.log()).collect();
    let lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    Ok(lines.filter(|line| line["message"] == "rendered").collect())
}

/// Registers a cluster that is reached at `server`, as `user`.
pub fn cluster_secret(cluster: &Cluster, user: &str, name: &str, server: &str) -> Result<Value> {
    let identity = cluster.admin_identity(user)?;
    let [authority, certificate, key] =
        [cluster.authority().pem(), identity.certificate, identity.key].map(|pem| BASE64_STANDARD.encode(pem));
    let config = json!({ "tlsClientConfig": { "caData": authority, "certData": certificate, "keyData": key } });
    let data = json!({ "name": name, "server": server, "config": config.to_string() });
    let mut secret = object("v1", "Secret", name, json!({ "stringData": data }));
    secret.set_label("argocd.argoproj.io/secret-type", "cluster");
    Ok(secret)
}

/// Waits until so many objects are done, and returns them by name. The namespace may be empty, for all.
///
/// It watches, so it adds no delay and little load. It gives up when a worker ends, or none gets done for a long time.
pub fn until(
    api: &Api,
    (kind, namespace): (&str, &str),
    count: usize,
    workers: &[&Daemon],
    is_done: impl Fn(&Value) -> bool,
    describe: impl Fn(&Value) -> String,
) -> Result<BTreeMap<String, Value>> {
    let (mut done, mut waiting) = (BTreeMap::new(), BTreeMap::new());
    let mut events = api.watch(kind, namespace)?;
    let mut last_progress = Instant::now();
    while done.len() < count {
        if last_progress.elapsed() > STALL_TIMEOUT {
            let states: Vec<_> = waiting.values().take(10).map(&describe).collect();
            bail!("only {} of {count} {kind}s converged. Among the rest:\n{}", done.len(), states.join("\n"));
        }
        let object = match events.recv_timeout(Duration::from_secs(1)) {
            Ok(mut event) if event["type"] != "ERROR" => event["object"].take(),
            Ok(_) | Err(RecvTimeoutError::Timeout) => {
                workers.iter().try_for_each(|worker| worker.check_alive())?;
                continue;
            }
            Err(RecvTimeoutError::Disconnected) => {
                events = api.watch(kind, namespace)?;
                continue;
            }
        };
        let name = object.name().to_owned();
        if is_done(&object) {
            waiting.remove(&name);
            if done.insert(name, object).is_none() {
                last_progress = Instant::now();
            }
        } else {
            done.remove(&name);
            waiting.insert(name, object);
        }
    }
    Ok(done)
}

pub fn is_converged(application: &Value, revision: &str) -> bool {
    let status = &application["status"];
    [&status["sync"]["status"], &status["health"]["status"], &status["sync"]["revision"]]
        == ["Synced", "Healthy", revision]
        && status["operationState"]["phase"] != "Running"
}

pub fn describe(application: &Value) -> String {
    let status = &application["status"];
    let conditions = status.list_at("/conditions").iter().map(|condition| condition.str_at("/message"));
    let states = ["/sync/status", "/health/status", "/operationState/message"].map(|pointer| status.str_at(pointer));
    let words: Vec<_> = states.into_iter().chain(conditions).filter(|word| !word.is_empty()).collect();
    format!("{}: {} objects, {}", application.name(), status.list_at("/resources").len(), words.join(", "))
}
