//! Swell itself, run from its binary against a [`Cluster`].

use crate::{Cluster, Daemon, Nats, Port, Scratch};
use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use std::path::{Path, PathBuf};
use std::process::Command;
use swell_tools::{Signal, Tool};

/// Says how Swell's services are divided among processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// One process named `up`, which starts its own NATS.
    Up,
    /// The same, with a NATS that the test bed controls.
    UpWithNats,
    /// A process for each service: `controller`, `gateway`, `generator`, `notifier`, `repo-watcher`, `renderer-N`, and
    /// for each shard `planner-N`, `applier-N` and `health-assessor-N`. Counting starts at 0.
    Separate { renderers: usize, shards: usize },
}

/// Describes the Swell that an [`Installation`] starts.
#[derive(Clone, Debug)]
pub struct InstallationOptions {
    pub binary: PathBuf,
    pub layout: Layout,
    /// The hub namespace.
    pub namespace: String,
    /// Who Swell is in the audit log.
    pub user: String,
    /// Given to every process. Any flag can be set this way.
    pub env: Vec<(String, String)>,
}

impl InstallationOptions {
    pub fn new(binary: impl Into<PathBuf>, layout: Layout) -> Self {
        Self { binary: binary.into(), layout, namespace: "argocd".into(), user: "swell".into(), env: Vec::new() }
    }
}

/// Methods choose processes by name: `renderer-1`, `renderer` for all of those, `shard-0`, or [`Installation::ALL`].
pub struct Installation {
    pub options: InstallationOptions,
    processes: Vec<Process>,
    nats: Option<Nats>,
    rpc_ports: Vec<Port>,
    folder: Scratch,
}

struct Process {
    daemon: Daemon,
    service: &'static str,
    shard: Option<usize>,
    http: Port,
    /// Only beside the gateway. The others serve metrics at `http`.
    metrics: Option<Port>,
}

impl Installation {
    pub const ALL: &str = "*";

    /// Returns when every process says that it is ready.
    pub fn start(cluster: &Cluster, options: InstallationOptions) -> Result<Self> {
        swell_tools::ensure(&[Tool::GIT, Tool::HELM, Tool::KUSTOMIZE, Tool::NATS])?;
        let layout = options.layout;
        let nats = (layout != Layout::Up).then(Nats::start).transpose()?;
        let mut env = vec![("SWELL_KUBECONFIG", cluster.admin_kubeconfig(&options.user)?.display().to_string())];
        env.extend(nats.iter().map(|nats| ("SWELL_NATS", nats.url())));
        let folder = Scratch::new("services")?;
        let mut swell = Self { options, processes: Vec::new(), nats, rpc_ports: Vec::new(), folder };

        if let Layout::Separate { renderers, shards } = layout {
            env.push(("SWELL_SECRET", hex::encode(rand::random::<[u8; 16]>())));
            env.push(("SWELL_REPO_WATCHER_ADDR", swell.rpc_address()?));
            for service in ["controller", "gateway", "generator", "notifier", "repo-watcher"] {
                swell.add(service, None, &env)?;
            }
            for index in 0..renderers {
                swell.add("renderer", Some(index), &env)?;
            }
            for index in 0..shards {
                let mut env = env.clone();
                env.push(("SWELL_APPLIER_ADDR", swell.rpc_address()?));
                env.push(("SWELL_HEALTH_ASSESSOR_ADDR", swell.rpc_address()?));
                for service in ["health-assessor", "applier", "planner"] {
                    swell.add(service, Some(index), &env)?;
                }
            }
        } else {
            swell.add("up", None, &env)?;
        }
        swell.launch(Self::ALL)?;
        swell.wait_until_ready(Self::ALL)?;
        Ok(swell)
    }

    fn rpc_address(&mut self) -> Result<String> {
        Ok(self.rpc_ports.push_mut(Port::reserve()?).address().to_string())
    }

    fn add(&mut self, service: &'static str, index: Option<usize>, env: &[(&str, String)]) -> Result<()> {
        let name = index.map_or_else(|| service.into(), |index| format!("{service}-{index}"));
        let http = Port::reserve()?;
        let mut command = Command::new(&self.options.binary);
        command.args((service != "up").then_some("serve")).arg(service);
        // The user's own settings, proxies and collectors must not leak in.
        command.env_clear().env("PATH", swell_tools::search_path()).env("HOME", self.folder.path());
        command.env("TMPDIR", self.folder.path()).env("SWELL_STATE_DIR", self.state_dir(&name));
        command.env("SWELL_NAMESPACE", &self.options.namespace).env("SWELL_LISTEN", http.address().to_string());
        let metrics = ["up", "gateway"].contains(&service).then(Port::reserve).transpose()?;
        command.envs(metrics.iter().map(|port| ("SWELL_METRICS_LISTEN", port.address().to_string())));
        command.envs(env.iter().cloned()).envs(self.options.env.iter().cloned());
        let daemon = Daemon::new(&name, self.folder.path(), command)?;
        let shard = if service == "renderer" { None } else { index };
        self.processes.push(Process { daemon, service, shard, http, metrics });
        Ok(())
    }

    fn chosen(&self, which: &str) -> Result<Vec<&Process>> {
        let is_chosen = |process: &&Process| {
            let in_shard = process.shard.is_some_and(|shard| which == format!("shard-{shard}"));
            in_shard || [Self::ALL, process.service, process.daemon.name()].contains(&which)
        };
        let chosen: Vec<_> = self.processes.iter().filter(is_chosen).collect();
        ensure!(!chosen.is_empty(), "no process is called {which} in the layout {:?}", self.options.layout);
        Ok(chosen)
    }

    pub fn daemons(&self, which: &str) -> Result<Vec<&Daemon>> {
        Ok(self.chosen(which)?.into_iter().map(|process| &process.daemon).collect())
    }

    /// The base URL of the first chosen process.
    pub fn url_of(&self, which: &str) -> Result<String> {
        Ok(format!("http://{}", self.chosen(which)?[0].http.address()))
    }

    /// Where to scrape the first chosen process.
    pub fn metrics_url(&self, which: &str) -> Result<String> {
        let process = self.chosen(which)?[0];
        Ok(format!("http://{}/metrics", process.metrics.as_ref().unwrap_or(&process.http).address()))
    }

    /// The base URL of the gateway.
    pub fn url(&self) -> Result<String> {
        self.url_of("gateway").or_else(|_| self.url_of("up"))
    }

    pub fn admin_password(&self, hub: &Cluster) -> Result<String> {
        let secret = hub.api.get("Secret", &self.options.namespace, "argocd-initial-admin-secret")?;
        let encoded = secret.as_ref().and_then(|secret| secret["data"]["password"].as_str());
        Ok(String::from_utf8(BASE64_STANDARD.decode(encoded.context("there is no initial admin password")?)?)?)
    }

    pub fn admin_token(&self, hub: &Cluster) -> Result<String> {
        let login = serde_json::json!({ "username": "admin", "password": self.admin_password(hub)? });
        let reply = crate::post(&format!("{}/api/v1/session", self.url()?), &[], login.to_string())?;
        let session: serde_json::Value = serde_json::from_str(&reply.body)?;
        Ok(session["token"].as_str().with_context(|| format!("cannot log in: {}", reply.body))?.into())
    }

    pub fn nats(&self) -> Result<&Nats> {
        self.nats.as_ref().context("in this layout Swell runs its own NATS")
    }

    /// Holds the logs, and the state of every process.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn state_dir(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.state"))
    }

    /// Starts those that are not running, without waiting for them.
    pub fn launch(&self, which: &str) -> Result<()> {
        self.daemons(which)?.into_iter().try_for_each(Daemon::start)
    }

    pub fn wait_until_ready(&self, which: &str) -> Result<()> {
        self.chosen(which)?.into_iter().try_for_each(|process| {
            let url = format!("http://{}/readyz", process.http.address());
            process.daemon.wait_until(|| crate::get(&url).is_ok_and(|reply| reply.status == 200))
        })
    }

    /// Sends SIGTERM, and fails unless each ends cleanly.
    pub fn stop(&self, which: &str) -> Result<()> {
        for daemon in self.daemons(which)?.into_iter().filter(|daemon| daemon.id().is_some()) {
            let status = daemon.stop();
            if !status.is_some_and(|status| status.success()) {
                bail!("{} did not stop cleanly ({status:?}). Its log ends:\n{}", daemon.name(), daemon.log_tail(30));
            }
        }
        Ok(())
    }

    pub fn kill(&self, which: &str) -> Result<()> {
        self.daemons(which)?.into_iter().for_each(Daemon::kill);
        Ok(())
    }

    pub fn signal(&self, which: &str, signal: Signal) -> Result<()> {
        self.daemons(which)?.into_iter().try_for_each(|daemon| daemon.signal(signal))
    }

    /// Kills the processes and deletes their state directories.
    pub fn wipe(&self, which: &str) -> Result<()> {
        for daemon in self.daemons(which)? {
            daemon.kill();
            let state = self.state_dir(daemon.name());
            if state.exists() {
                std::fs::remove_dir_all(state)?;
            }
        }
        Ok(())
    }

    /// Fails if a process has ended that nobody stopped.
    pub fn check_alive(&self) -> Result<()> {
        self.processes.iter().try_for_each(|process| process.daemon.check_alive())
    }
}
