//! Carries out a fault, and undoes it.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use swell_testbed::{Daemon, Nats, Proxy, Signal, wait_for};

use super::{
    schedule::{Fault, Kind},
    stage::{Process, Stage},
    workload::Workload,
};

/// Faults on different victims overlap. Those on one victim take turns.
pub struct Injector<'a> {
    stage: &'a Stage,
    workload: &'a Workload<'a>,
    nats: Mutex<()>,
    api_servers: [Mutex<()>; 2],
    links: [Mutex<()>; 2],
    git: Mutex<()>,
}

impl<'a> Injector<'a> {
    pub fn new(stage: &'a Stage, workload: &'a Workload<'a>) -> Self {
        let (nats, api_servers, links, git) = Default::default();
        Self { stage, workload, nats, api_servers, links, git }
    }

    /// Returns once the fault is over. `announce` is told the victim when it begins.
    pub fn inject(&self, fault: Fault, announce: impl Fn(&str)) -> Result<()> {
        let mut random = StdRng::seed_from_u64(fault.dice);
        let side = random.random_range(0..2);
        match fault.kind {
            Kind::RestartApiServer => {
                let (name, cluster) = [("hub", &self.stage.hub), ("target", &self.stage.target)][side];
                let _turn = self.api_servers[side].lock();
                announce(name);
                cluster.down();
                cluster.up()
            }
            Kind::CutCluster => {
                let _turn = self.links[side].lock();
                announce(["east", "west"][side]);
                cut(&self.workload.links[side..=side], fault);
                Ok(())
            }
            Kind::HangGit => {
                let _turn = self.git.lock();
                announce("the repository");
                self.workload.repository.hang();
                sleep(fault.lasts);
                self.workload.repository.resume();
                Ok(())
            }
            Kind::RestartNats | Kind::PauseNats | Kind::WipeNats | Kind::RestoreNats => {
                let _turn = self.nats.lock();
                let node = random.random_range(0..self.stage.nats.len());
                let hits_all = matches!(fault.kind, Kind::WipeNats | Kind::RestoreNats) || random.random_ratio(1, 4);
                announce(&if hits_all { "all nodes".into() } else { format!("node {node}") });
                self.strike_nats(if hits_all { &self.stage.nats } else { &self.stage.nats[node..=node] }, fault)
            }
            kind => {
                let is_one_of = |process: &Process, services: &[&str]| {
                    services.iter().any(|service| process.daemon.name().starts_with(service))
                };
                let suits = |process: &&Process| match kind {
                    Kind::WipeState | Kind::CorruptState | Kind::FillDisk => {
                        is_one_of(process, &["planner", "renderer", "repo-watcher"])
                    }
                    Kind::CutFromHub => !is_one_of(process, &["planner", "renderer"]),
                    Kind::CutFromPeers => is_one_of(process, &["planner", "applier", "generator"]),
                    _ => true,
                };
                let victims: Vec<_> = self.stage.processes.iter().filter(suits).collect();
                let process = victims.choose(&mut random).context("no process suits the fault")?;
                let _turn = process.turn.lock();
                self.stage.revive(process)?;
                announce(process.daemon.name());
                self.strike_process(process, fault, &mut random)
            }
        }
    }

    fn strike_process(&self, process: &Process, fault: Fault, random: &mut StdRng) -> Result<()> {
        let daemon = &process.daemon;
        match fault.kind {
            Kind::Pause => pause(&[daemon], fault)?,
            Kind::CutFromHub => cut(std::slice::from_ref(&process.to_hub), fault),
            Kind::CutFromNats => cut(&process.to_nats, fault),
            Kind::CutFromPeers => cut(&process.to_peers, fault),
            Kind::FillDisk => {
                limit_files(daemon, "0")?;
                // Long enough for a commit to come by.
                sleep(fault.lasts + super::COMMIT_INTERVAL);
                self.stage.revive(process)?;
                limit_files(daemon, "unlimited")?;
            }
            kind => {
                match kind {
                    Kind::Terminate => self.stage.drain(process)?,
                    _ => daemon.kill(),
                }
                sleep(fault.lasts);
                match kind {
                    Kind::WipeState => remove(&process.state)?,
                    Kind::CorruptState => corrupt(&process.state, random)?,
                    _ => {}
                }
                daemon.start()?;
            }
        }
        Ok(())
    }

    fn strike_nats(&self, nodes: &[Nats], fault: Fault) -> Result<()> {
        if fault.kind == Kind::PauseNats {
            return pause(&nodes.iter().map(|node| &node.daemon).collect::<Vec<_>>(), fault);
        }
        nodes.iter().for_each(Nats::down);
        sleep(fault.lasts);
        for node in nodes {
            match fault.kind {
                Kind::WipeNats => remove(&node.folder().join("store"))?,
                Kind::RestoreNats => node.restore()?,
                _ => {}
            }
        }
        nodes.iter().try_for_each(Nats::up)
    }
}

fn cut(links: &[Proxy], fault: Fault) {
    links.iter().for_each(Proxy::cut);
    sleep(fault.lasts);
    links.iter().for_each(Proxy::mend);
}

fn pause(daemons: &[&Daemon], fault: Fault) -> Result<()> {
    daemons.iter().try_for_each(|daemon| daemon.signal(Signal::Pause))?;
    sleep(fault.lasts);
    daemons.iter().try_for_each(|daemon| daemon.signal(Signal::Resume))
}

/// At 0, every write to a file fails, for the process and for those that it starts. Its log is such a file.
fn limit_files(daemon: &Daemon, bytes: &str) -> Result<()> {
    let id = daemon.id().with_context(|| format!("{} is not running", daemon.name()))?;
    swell_tools::output(Command::new("prlimit").arg(format!("--pid={id}")).arg(format!("--fsize={bytes}:"))).map(drop)
}

/// A `git` whose parent was killed may still be writing in it.
pub fn remove(folder: &Path) -> Result<()> {
    let is_gone = || fs::remove_dir_all(folder).is_ok() || !folder.exists();
    wait_for(&format!("{} to go", folder.display()), || Ok(is_gone().then_some(())))
}

/// Of the files in sled's folders and in the clones, every second is cut short or gets noise.
fn corrupt(folder: &Path, random: &mut StdRng) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    for path in files_below(folder) {
        let open = fs::set_permissions(&path, fs::Permissions::from_mode(0o600))
            .and_then(|()| fs::File::options().write(true).open(&path));
        let file = match open {
            // Such a `git` may have renamed it.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            file => file?,
        };
        let length = file.metadata()?.len();
        if length == 0 || random.random() {
            continue;
        }
        if random.random_ratio(1, 3) {
            file.set_len(random.random_range(0..length))?;
            continue;
        }
        for _ in 0..=length / 50_000 {
            file.write_all_at(&random.random::<[u8; 16]>(), random.random_range(0..length))?;
        }
    }
    Ok(())
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_below(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(below).collect()
}
