//! Those who are measured, behind one interface.

mod applications;
mod argo;
mod floor;
mod flux;
mod swell;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};
use serde_json::json;
use swell_manifest::yaml;
use swell_testbed::{Cluster, Daemon, Port, Scratch};

pub use self::swell::Swell;
use super::fleet::{Fleet, Push};
use crate::{bench::HUB_NAMESPACE, workload::object};

/// Who every contender is in the audit log.
pub const USER: &str = "contender";

/// Names a contender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Who {
    Floor,
    Swell,
    ArgoCd,
    Flux,
}

/// Where the contenders' programs are.
pub struct Programs {
    pub swell: PathBuf,
    pub argo_cd: Option<PathBuf>,
    pub flux: Option<PathBuf>,
}

/// Drives a delivery tool through the trials.
pub trait Contender: Sync {
    /// Asks for every Application.
    fn deploy(&self, fleet: &Fleet) -> Result<()>;

    /// Does what a Git host does after a push.
    fn announce(&self, fleet: &Fleet, push: &Push) -> Result<()>;

    /// Waits until it says that every Application is in sync and healthy at the fleet's revision, with no refresh due.
    fn converged(&self, fleet: &Fleet) -> Result<()>;

    /// Asks it to compare every Application again.
    fn ask_for_refresh(&self, fleet: &Fleet) -> Result<()>;

    /// Its own processes.
    fn services(&self) -> Vec<&Daemon>;

    /// NATS or Redis, which is counted but not restarted.
    fn store(&self) -> Option<&Daemon>;

    /// How many renders it has logged, if it does that.
    fn renders(&self) -> Option<usize> {
        None
    }
}

impl Who {
    pub const ALL: [Self; 4] = [Self::Floor, Self::Swell, Self::ArgoCd, Self::Flux];

    pub fn name(self) -> &'static str {
        match self {
            Self::Floor => "Floor",
            Self::Swell => "Swell",
            Self::ArgoCd => "Argo CD",
            Self::Flux => "Flux",
        }
    }
}

impl Programs {
    pub fn has(&self, who: Who) -> bool {
        match who {
            Who::Floor | Who::Swell => true,
            Who::ArgoCd => self.argo_cd.is_some(),
            Who::Flux => self.flux.is_some(),
        }
    }

    /// Returns when it is ready for work. The first cluster is the hub.
    pub fn start(&self, who: Who, clusters: &[Cluster]) -> Result<Box<dyn Contender>> {
        Ok(match (who, &self.argo_cd, &self.flux) {
            (Who::Floor, ..) => Box::new(floor::Floor::start(clusters)?),
            (Who::Swell, ..) => Box::new(Swell::start(Swell::options(&self.swell), clusters)?),
            (Who::ArgoCd, Some(folder), _) => Box::new(argo::Argo::start(folder, clusters)?),
            (Who::Flux, _, Some(folder)) => Box::new(flux::Flux::start(folder, clusters)?),
            _ => bail!("the programs of {} were not given", who.name()),
        })
    }
}

/// Where a peer runs. Its processes see nothing of the user's settings, and listen only on loopback.
struct PeerHome {
    programs: PathBuf,
    kubeconfig: PathBuf,
    ports: Vec<Port>,
    folder: Scratch,
}

impl PeerHome {
    /// Applies the YAML files that lie beside the programs.
    fn new(programs: &Path, hub: &Cluster) -> Result<Self> {
        hub.api.apply("loadtest", "", &object("v1", "Namespace", HUB_NAMESPACE, json!({})))?;
        let programs = programs.canonicalize().with_context(|| format!("cannot find {}", programs.display()))?;
        for entry in programs.read_dir()? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                let documents = yaml::read_documents(&std::fs::read(&path)?);
                for document in documents.with_context(|| format!("cannot read {}", path.display()))? {
                    hub.api.apply("loadtest", HUB_NAMESPACE, &document.value)?;
                }
            }
        }
        Ok(Self { programs, kubeconfig: hub.admin_kubeconfig(USER)?, ports: Vec::new(), folder: Scratch::new("peer")? })
    }

    fn port(&mut self) -> Result<u16> {
        Ok(self.ports.push_mut(Port::reserve()?).number())
    }

    fn daemon(&self, name: &str, program: &Path, arguments: &str, env: &[(&str, &str)]) -> Result<Daemon> {
        let (mut command, folder) = (Command::new(program), self.folder.path());
        command.args(arguments.split_whitespace()).current_dir(folder).env_clear();
        let path = [self.programs.as_os_str(), &swell_tools::search_path()].join(":".as_ref());
        command.env("PATH", path).env("KUBECONFIG", &self.kubeconfig);
        command.env("HOME", folder).env("TMPDIR", folder).envs(env.iter().copied());
        Daemon::new(name, folder, command)
    }
}

/// Starts it, and waits until it listens.
fn launch(daemon: &Daemon, port: u16) -> Result<()> {
    daemon.start()?;
    daemon.wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok())
}
