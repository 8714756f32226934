//! The `nats-server` that `swell up` runs for itself.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use swell_tools::{Tethered, Tool};

use crate::state::{StateDir, random_token};

/// It loads its streams before it listens, which takes a while on a slow disk.
const START_PATIENCE: Duration = Duration::from_secs(120);
const STOP_PATIENCE: Duration = Duration::from_secs(4);

pub struct OwnNats {
    process: Tethered,
    folder: PathBuf,
    token: String,
}

impl OwnNats {
    pub fn spawn(state: &StateDir) -> Result<Self> {
        let program = Tool::NATS.find().context(
            "nats-server is not on PATH: install it (apt-get install nats-server, or brew install nats-server), \
             or name a running one with --nats",
        )?;
        let folder = state.path.join("nats");
        // An earlier run's file could bear the same process id.
        let _ = fs::remove_dir_all(folder.join("ports"));
        fs::create_dir_all(folder.join("ports"))?;

        // The token goes in a private file, since any user can read a command line. Port -1 is any free one.
        let token = random_token();
        let config = json!({
            "host": "127.0.0.1",
            "port": -1,
            "ports_file_dir": "ports",
            "authorization": { "token": token },
            "jetstream": { "store_dir": "." },
        });
        let config = state.write_private("nats/server.conf", &format!("{config:#}"))?;
        let log = File::create(folder.join("server.log"))?;
        let mut command = Command::new(program);
        command.arg("--config").arg(config).current_dir(&folder).stdout(log.try_clone()?).stderr(log);
        Ok(Self { process: Tethered::spawn(&mut command)?, folder, token })
    }

    /// Waits until the server listens. The URL holds the token.
    pub async fn url(&mut self) -> Result<String> {
        let (ports, token) = (self.folder.join("ports"), self.token.clone());
        let announced = || {
            let file = fs::read_dir(&ports).ok()?.next()?.ok()?;
            let ports: Value = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
            Some(ports["nats"][0].as_str()?.replace("://", &format!("://{token}@")))
        };
        let url = async {
            loop {
                match announced() {
                    Some(url) => return url,
                    None => tokio::time::sleep(Duration::from_millis(10)).await,
                }
            }
        };
        tokio::select! {
            url = tokio::time::timeout(START_PATIENCE, url) => url.context("nats-server did not start listening"),
            error = self.failure() => Err(error),
        }
    }

    /// Returns only if the server ends.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            if let Some(status) = self.process.ended() {
                let path = self.folder.join("server.log");
                let log = fs::read_to_string(&path).unwrap_or_default();
                let last_line = log.lines().next_back().unwrap_or_default();
                return anyhow!("nats-server ended ({status}); {} ends with: {last_line}", path.display());
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub fn stop(self) {
        self.process.stop(STOP_PATIENCE);
    }
}
