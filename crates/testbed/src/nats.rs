use crate::{Daemon, Port, Scratch};
use anyhow::{Result, bail};
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use swell_tools::Tool;

/// A `nats-server` with JetStream on loopback.
pub struct Nats {
    pub daemon: Daemon,
    port: Port,
    folder: Scratch,
}

impl Nats {
    pub fn start() -> Result<Self> {
        let (port, folder) = (Port::reserve()?, Scratch::new("nats")?);
        let mut command = Command::new(Tool::NATS.ensure()?);
        command.args(["--addr=127.0.0.1", "--jetstream", "--store_dir"]).arg(folder.join("store"));
        command.arg(format!("--port={}", port.number()));
        let nats = Self { daemon: Daemon::new("nats-server", folder.path(), command)?, port, folder };
        nats.up()?;
        Ok(nats)
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address())
    }

    /// Holds its log and its streams.
    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    /// Asks JetStream's API, as in `$JS.API.INFO`.
    pub fn ask(&self, subject: &str) -> Result<serde_json::Value> {
        let mut socket = std::net::TcpStream::connect(self.port.address())?;
        socket.set_read_timeout(Some(crate::PATIENCE))?;
        let inbox = format!("_INBOX.{:x}", rand::random::<u64>());
        write!(socket, "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} 0\r\n\r\n")?;
        for line in BufReader::new(socket).lines() {
            // Only the answer is JSON from the line's start.
            if let Ok(answer) = serde_json::from_str(&line?) {
                return Ok(answer);
            }
        }
        bail!("NATS did not answer {subject}")
    }

    /// Kills the server. Its streams stay on disk.
    pub fn down(&self) {
        self.daemon.kill();
    }

    /// Starts it again at the same address.
    pub fn up(&self) -> Result<()> {
        self.daemon.start()?;
        // The port opens only when JetStream has loaded its streams.
        self.daemon.wait_until(|| self.port.is_listening())
    }

    /// Kills the server and starts it again without any stream.
    pub fn wipe(&self) -> Result<()> {
        self.down();
        std::fs::remove_dir_all(self.folder.join("store"))?;
        self.up()
    }
}
