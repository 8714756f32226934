use crate::{Daemon, Port, Scratch};
use anyhow::{Result, bail};
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use swell_tools::{Signal, Tool};

/// A `nats-server` with JetStream on loopback.
pub struct Nats {
    pub daemon: Daemon,
    port: Port,
    _routes: Option<Port>,
    folder: Scratch,
}

impl Nats {
    pub fn start() -> Result<Self> {
        Self::start_with(&[], None)
    }

    /// Servers that form one JetStream cluster. None tells its clients of the others, so a proxy cannot be bypassed.
    pub fn start_cluster(size: usize) -> Result<Vec<Self>> {
        let ports = (0..size).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?;
        let routes: Vec<_> = ports.iter().map(|port| format!("nats://{}", port.address())).collect();
        let start = |(index, port): (usize, Port)| {
            let (name, own, all) = (format!("node-{index}"), routes[index].as_str(), routes.join(","));
            let cluster = ["--cluster_name=testbed", "--no_advertise", "--cluster", own, "--routes", &all];
            Self::start_with(&[&cluster[..], &["--server_name", &name]].concat(), Some(port))
        };
        ports.into_iter().enumerate().map(start).collect()
    }

    fn start_with(flags: &[&str], routes: Option<Port>) -> Result<Self> {
        let (port, folder) = (Port::reserve()?, Scratch::new("nats")?);
        let mut command = Command::new(Tool::NATS.ensure()?);
        command.args(["--addr=127.0.0.1", "--jetstream", "--store_dir"]).arg(folder.join("store"));
        command.arg(format!("--port={}", port.number())).args(flags);
        let nats = Self { daemon: Daemon::new("nats-server", folder.path(), command)?, port, _routes: routes, folder };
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
        socket.set_read_timeout(Some(crate::TIMEOUT))?;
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

    /// Copies the streams as they are on disk now.
    pub fn save(&self) -> Result<()> {
        self.daemon.signal(Signal::Pause)?;
        self.copy("store", "copy")?;
        self.daemon.signal(Signal::Resume)
    }

    /// Kills the server, and puts the last saved copy in the place of its streams.
    pub fn restore(&self) -> Result<()> {
        self.down();
        self.copy("copy", "store")
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let mut shell = Command::new("/bin/sh");
        shell.current_dir(self.folder()).args(["-c", r#"rm -rf "$1" && cp -R "$0" "$1""#, from, to]);
        swell_tools::output(&mut shell).map(drop)
    }

    /// Kills the server and starts it again without any stream.
    pub fn wipe(&self) -> Result<()> {
        self.down();
        std::fs::remove_dir_all(self.folder.join("store"))?;
        self.up()
    }
}
