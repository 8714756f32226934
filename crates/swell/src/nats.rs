//! Configurations for `nats-server`, and the one that `swell up` runs for itself.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use swell_bus::{Bus, StallCause};
use swell_credentials::Operator;
use swell_tools::{Signal, Tethered, Tool};
use tokio::time::Instant;

use crate::state::{StateDir, random_token, write_private};

/// It loads its streams before it listens, which takes a while on a slow disk.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Where our own server keeps its streams, from its folder.
const STORE: &str = ".";
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
/// A server that has stored nothing for so long hangs.
const HANG_TIMEOUT: Duration = Duration::from_secs(25);
/// It is started again only with this much room on its disk.
const MIN_FREE_BYTES: usize = 16 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// Runs and supervises a `nats-server` as a child process.
pub struct OwnNats {
    process: Tethered,
    command: Command,
    config: Value,
    folder: PathBuf,
    token: Option<String>,
}

/// Writes the server's certificate and key into a folder, and returns a configuration that takes spokes. It
/// names them, and the `store` for JetStream, as they are called from that folder.
pub fn config_for_spokes(operator: &Operator, address: SocketAddr, folder: &Path, store: &str) -> Result<Value> {
    let identity = operator.server_identity()?;
    // NATS loads an account at its start if its folder is not empty, and otherwise at its first use. Two first uses
    // at once load it twice, and the server then loses track of the account's streams.
    let account = folder.join(store).join("jetstream").join(operator.account_id()?);
    fs::create_dir_all(&account).with_context(|| format!("cannot make {}", account.display()))?;
    write_private(&account, "load-at-start", "")?;
    write_private(folder, "tls.crt", &identity.certificate)?;
    write_private(folder, "tls.key", &identity.key)?;
    let mut config = operator.server_config()?;
    (config["host"], config["port"]) = (address.ip().to_string().into(), address.port().into());
    // The defaults, 2 s each, are too short for a busy hub and a distant spoke.
    config["tls"] = json!({ "cert_file": "tls.crt", "key_file": "tls.key", "timeout": 10 });
    config["authorization"] = json!({ "timeout": 10 });
    config["jetstream"] = json!({ "store_dir": store });
    Ok(config)
}

/// Holds the flags that configure a NATS server and its cluster.
#[derive(clap::Args)]
pub struct ServerOptions {
    /// Where NATS answers /healthz, in plain HTTP
    #[arg(long, env = "SWELL_MONITOR_LISTEN", value_name = "IP:PORT")]
    monitor_listen: Option<SocketAddr>,
    /// All servers of a NATS cluster, this one included. Their links use TLS in both directions
    #[arg(long, env = "SWELL_ROUTES", value_name = "HOST:PORT,...", value_delimiter = ',', requires = "server_name")]
    routes: Vec<String>,
    /// Where the other servers of the cluster reach this one
    #[arg(long, env = "SWELL_ROUTE_LISTEN", value_name = "IP:PORT", default_value = "0.0.0.0:6222")]
    route_listen: SocketAddr,
    /// This server's name in the cluster. It must stay with its data
    #[arg(long, env = "SWELL_SERVER_NAME", value_name = "NAME")]
    server_name: Option<String>,
}

impl ServerOptions {
    pub fn configure(&self, config: &mut Value, operator: &Operator, folder: &Path) -> Result<()> {
        if let Some(address) = self.monitor_listen {
            config["http"] = address.to_string().into();
        }
        if let Some(name) = &self.server_name {
            config["server_name"] = name.as_str().into();
        }
        if self.routes.is_empty() {
            return Ok(());
        }
        let host = |route: &String| {
            let (host, _) = route.rsplit_once(':').with_context(|| format!("{route} in --routes is not HOST:PORT"))?;
            Ok(host.trim_matches(['[', ']']).to_owned())
        };
        let (identity, authority) =
            operator.route_identity(&self.routes.iter().map(host).collect::<Result<Vec<_>>>()?)?;
        write_private(folder, "route.crt", &identity.certificate)?;
        write_private(folder, "route.key", &identity.key)?;
        write_private(folder, "route-ca.crt", &authority)?;
        config["cluster"] = json!({
            "name": "swell",
            "listen": self.route_listen.to_string(),
            "routes": self.routes.iter().map(|route| format!("nats://{route}")).collect::<Vec<_>>(),
            // Clients are told of every server, and a Pod's address does not last.
            "no_advertise": true,
            "tls": { "cert_file": "route.crt", "key_file": "route.key", "ca_file": "route-ca.crt", "timeout": 10 },
        });
        Ok(())
    }
}

impl OwnNats {
    pub fn spawn(state: &StateDir) -> Result<Self> {
        // The token goes in a private file, since any user can read a command line. Port -1 is any free one.
        let token = random_token();
        Self::start(state, json!({ "host": "127.0.0.1", "port": -1, "authorization": { "token": token } }), Some(token))
    }

    pub fn spawn_for_spokes(state: &StateDir, operator: &Operator, address: SocketAddr) -> Result<Self> {
        anyhow::ensure!(address.port() != 0, "--spoke-listen needs a fixed port, for spokes to find it");
        Self::start(state, config_for_spokes(operator, address, &state.path.join("nats"), STORE)?, None)
    }

    fn start(state: &StateDir, mut config: Value, token: Option<String>) -> Result<Self> {
        let program = Tool::NATS.find().context(
            "nats-server is not on PATH: install it (apt-get install nats-server, or brew install nats-server), \
             or name a running one with --nats",
        )?;
        let folder = state.path.join("nats");
        // An earlier run's file could bear the same process id.
        let _ = fs::remove_dir_all(folder.join("ports"));
        fs::create_dir_all(folder.join("ports"))?;

        config["ports_file_dir"] = "ports".into();
        config["jetstream"] = json!({ "store_dir": STORE });
        let file = state.write_private("nats/server.conf", &format!("{config:#}"))?;
        let log = File::create(folder.join("server.log"))?;
        let mut command = Command::new(program);
        command.arg("--config").arg(file).current_dir(&folder).stdout(log.try_clone()?).stderr(log);
        Ok(Self { process: Tethered::spawn(&mut command)?, command, config, folder, token })
    }

    /// Waits until the server listens. The URL holds the token, if there is one.
    pub async fn url(&mut self) -> Result<String> {
        let ports = self.folder.join("ports");
        let login = self.token.as_ref().map(|token| format!("{token}@")).unwrap_or_default();
        let announced = || {
            let file = fs::read_dir(&ports).ok()?.next()?.ok()?;
            let ports: Value = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
            // A server that listens on all addresses announces them all.
            let urls: Vec<_> = ports["nats"].as_array()?.iter().filter_map(Value::as_str).collect();
            let url = urls.iter().find(|url| url.contains("//127.")).or(urls.first())?;
            Some(url.replace("://", &format!("://{login}")))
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
            url = tokio::time::timeout(START_TIMEOUT, url) => url.context("nats-server did not start listening"),
            error = self.failure() => Err(error),
        }
    }

    /// Restarts the server when it hangs, as NATS 2.9 does for good once a write has found the disk full. `options` lead
    /// to it. Returns only if it ends.
    pub async fn supervise(&mut self, options: &swell_bus::Options) -> anyhow::Error {
        let bus = match Bus::connect(options).await {
            Ok(bus) => bus,
            Err(error) => return error,
        };
        let mut not_before = Instant::now();
        loop {
            if let Ok(error) = tokio::time::timeout(LOOK_INTERVAL, self.failure()).await {
                return error;
            }
            let hangs =
                bus.stall().is_some_and(|stall| stall.cause == StallCause::NoAnswer && stall.duration >= HANG_TIMEOUT);
            if !hangs || Instant::now() < not_before {
                continue;
            }
            if !self.has_room().await {
                tracing::warn!(
                    "the disk under {} is full: NATS is restarted when there is room",
                    self.folder.display()
                );
                not_before = Instant::now() + HANG_TIMEOUT;
                continue;
            }
            tracing::warn!("restarting NATS, which hangs");
            if let Err(error) = self.restart(options.nats.as_deref().unwrap_or_default()) {
                return error.context("cannot restart nats-server");
            }
            not_before = Instant::now() + START_TIMEOUT;
        }
    }

    async fn has_room(&self) -> bool {
        let path = self.folder.join("room");
        let try_writing = move || {
            let written = fs::write(&path, vec![0; MIN_FREE_BYTES]);
            let _ = fs::remove_file(&path);
            written.is_ok()
        };
        tokio::task::spawn_blocking(try_writing).await.is_ok_and(|has_room| has_room)
    }

    /// On the port of `url`, to which every service is connected.
    fn restart(&mut self, url: &str) -> Result<()> {
        let port = url.rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
        self.config["port"] = port.context("its address has no port")?.into();
        write_private(&self.folder, "server.conf", &format!("{:#}", self.config))?;
        self.process.signal(Signal::Kill)?;
        self.process.wait(STOP_TIMEOUT);
        self.process = Tethered::spawn(&mut self.command)?;
        Ok(())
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
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    pub fn stop(self) {
        self.process.stop(STOP_TIMEOUT);
    }
}
