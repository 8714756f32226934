//! Everything that can break: two API servers, three NATS servers, Swell's processes, and the links between them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use swell_testbed::{Cluster, ClusterOptions, Daemon, Nats, Port, Proxy, Scratch};

use crate::bench::HUB_NAMESPACE;

pub const SWELL_USER: &str = "swell";
const HUB_SERVICES: [&str; 5] = ["controller", "generator", "gateway", "repo-watcher", "notifier"];
const SHARD_SERVICES: [&str; 4] = ["renderer", "planner", "applier", "health-assessor"];
const SHARDS: usize = 2;

/// Runs all the servers and processes that faults are injected into.
pub struct Stage {
    pub processes: Vec<Process>,
    pub nats: Vec<Nats>,
    pub hub: Cluster,
    /// The API server of both pushed clusters.
    pub target: Cluster,
    /// What happened to a process that no fault explains.
    pub mishaps: Mutex<Vec<String>>,
    pub folder: Scratch,
    _ports: Vec<Port>,
}

/// Runs one of Swell's processes, with a proxy on each of its connections.
pub struct Process {
    pub daemon: Daemon,
    pub state: PathBuf,
    pub http: Port,
    pub to_hub: Proxy,
    pub to_nats: Vec<Proxy>,
    /// To the services that it calls.
    pub to_peers: Vec<Proxy>,
    /// Held by the fault that is at work on it.
    pub turn: Mutex<()>,
}

impl Stage {
    pub fn start(binary: &Path) -> Result<Self> {
        // The run is its own Deployment and Job controller, so that it knows when each became healthy.
        let start_cluster =
            || Cluster::start(ClusterOptions { controllers: false, audit_objects: true, ..Default::default() });
        let (hub, target) = std::thread::scope(|scope| {
            let target = scope.spawn(start_cluster);
            (start_cluster(), target.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let ports = (0..1 + 2 * SHARDS).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = ports.iter().map(|port| port.address().to_string()).collect();
        let mut stage = Self {
            processes: Vec::new(),
            nats: Nats::start_cluster(3)?,
            hub: hub?,
            target: target?,
            mishaps: Mutex::default(),
            folder: Scratch::new("faults")?,
            _ports: ports,
        };
        stage.install(binary)?;
        let secret = format!("{:032x}", rand::random::<u128>());
        for service in HUB_SERVICES {
            stage.add(service, service, &secret, &[("repo-watcher", &addresses[0])])?;
        }
        for (shard, own) in addresses[1..].chunks(2).enumerate() {
            for service in SHARD_SERVICES {
                let peers = [("applier", &own[0]), ("health-assessor", &own[1])];
                stage.add(&format!("{service}-{shard}"), service, &secret, &peers)?;
            }
        }
        stage.processes.iter().try_for_each(|process| process.daemon.start())?;
        stage.processes.iter().try_for_each(Process::wait_until_ready)?;
        Ok(stage)
    }

    /// Processes that start from now on run this binary.
    pub fn install(&self, binary: &Path) -> Result<()> {
        let (new, link) = (self.folder.join("swell.new"), self.folder.join("swell"));
        std::os::unix::fs::symlink(binary, &new)?;
        Ok(fs::rename(new, link)?)
    }

    fn add(&mut self, name: &str, service: &str, secret: &str, peers: &[(&str, &String)]) -> Result<()> {
        let (http, state, to_hub) = (Port::reserve()?, self.folder.join(name), Proxy::start(self.hub.url())?);
        let to_nats = self.nats.iter().map(|nats| Proxy::start(&nats.url())).collect::<Result<Vec<_>>>()?;
        let nats: Vec<_> = to_nats.iter().map(|proxy| format!("nats://{}", proxy.address())).collect();
        let kubeconfig = fs::read_to_string(self.hub.admin_kubeconfig(SWELL_USER)?)?;
        let kubeconfig = kubeconfig.replace(self.hub.url(), &format!("https://{}", to_hub.address()));

        // With this signal ignored, a file size limit fails writes as a full disk does.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' XFSZ; exec "$0" serve "$1""#]).arg(self.folder.join("swell")).arg(service);
        command.env_clear().env("PATH", swell_tools::search_path()).env("HOME", self.folder.path());
        command.env("TMPDIR", self.folder.path()).env("SWELL_STATE_DIR", &state);
        command.env("SWELL_KUBECONFIG", self.folder.write(format!("{name}.kubeconfig"), kubeconfig)?);
        command.env("SWELL_NAMESPACE", HUB_NAMESPACE).env("SWELL_LISTEN", http.address().to_string());
        command.env("SWELL_NATS", nats.join(",")).env("SWELL_SECRET", secret);
        command.envs(std::env::var("SWELL_LOG_LEVEL").map(|level| ("SWELL_LOG_LEVEL", level)));
        let mut to_peers = Vec::new();
        for (peer, address) in peers {
            let variable = format!("SWELL_{}_ADDR", peer.to_uppercase().replace('-', "_"));
            match *peer == service {
                true => command.env(variable, address),
                false => command.env(variable, to_peers.push_mut(Proxy::start(address)?).address().to_string()),
            };
        }
        let daemon = Daemon::new(name, self.folder.path(), command)?;
        self.processes.push(Process { daemon, state, http, to_hub, to_nats, to_peers, turn: Mutex::default() });
        Ok(())
    }

    pub fn process(&self, name: &str) -> Result<&Process> {
        self.processes.iter().find(|process| process.daemon.name() == name).with_context(|| format!("no {name}"))
    }

    /// Notes a process that has ended by itself, and starts it again as a kubelet would.
    pub fn revive(&self, process: &Process) -> Result<()> {
        let Some(status) = process.daemon.ended() else { return Ok(()) };
        self.note(process, &format!("ended by itself ({status})"));
        process.daemon.start()
    }

    /// Sends SIGTERM, and notes it unless the process ends cleanly.
    pub fn drain(&self, process: &Process) -> Result<()> {
        // Until it answers probes, it has no handler for the signal either.
        process.daemon.wait_until(|| process.answers("healthz"))?;
        let status = process.daemon.stop();
        if !status.is_some_and(|status| status.success()) {
            self.note(process, &format!("did not stop cleanly on SIGTERM ({status:?})"));
        }
        Ok(())
    }

    fn note(&self, Process { daemon, .. }: &Process, what: &str) {
        let now = jiff::Timestamp::now();
        self.mishaps.lock().push(format!("{now:.3} {} {what}. Its log ends:\n{}", daemon.name(), daemon.log_tail(5)));
    }
}

impl Process {
    fn answers(&self, probe: &str) -> bool {
        swell_testbed::get(&format!("http://{}/{probe}", self.http.address())).is_ok_and(|reply| reply.status == 200)
    }

    pub fn wait_until_ready(&self) -> Result<()> {
        self.daemon.wait_until(|| self.answers("readyz"))
    }
}
