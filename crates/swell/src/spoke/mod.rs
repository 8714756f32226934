//! `swell spoke`: what the hub's administrator does for shards that run in their own clusters.

mod manifests;

use std::{io::Write, net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Clusters, Hub, IN_CLUSTER, REVOKED, Resource, SPOKE_KEY, WriteOptions};
use swell_credentials::Operator;
use swell_manifest::{Object, yaml};

use crate::{
    nats::{ServerOptions, config_for_spokes},
    state::write_private,
};

const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: true, manager: Some("swell") };

/// Lists the subcommands of `swell spoke`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Registers a cluster, issues its spoke's credentials, and prints what to install there
    Add(Add),
    /// Shuts a spoke out for good. Its cluster stays registered, and nothing in it is touched
    Revoke {
        /// The cluster's name
        name: String,
        #[command(flatten)]
        hub: HubOptions,
    },
    /// Writes a configuration, certificate and key for a NATS of your own that takes spokes
    NatsConfig {
        /// The folder for nats.conf, tls.crt and tls.key. Start nats-server in it
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Where NATS listens
        #[arg(long, env = "SWELL_SPOKE_LISTEN", value_name = "IP:PORT", default_value = "0.0.0.0:4222")]
        spoke_listen: SocketAddr,
        #[command(flatten)]
        server: ServerOptions,
        #[command(flatten)]
        secret: SecretOptions,
    },
}

/// Holds the arguments of `swell spoke add`.
#[derive(clap::Args)]
pub struct Add {
    /// The cluster's name, for spec.destination.name
    name: String,
    /// Where the spoke reaches the hub's NATS
    #[arg(long, env = "SWELL_HUB_ADDRESS", value_name = "HOST:PORT", required_unless_present = "credentials_only")]
    hub_address: Option<String>,
    /// An image whose entry point is this release of swell
    #[arg(long, env = "SWELL_IMAGE", required_unless_present = "credentials_only")]
    image: Option<String>,
    /// Print only the credentials, for the Helm chart's spoke.credentials
    #[arg(long, env = "SWELL_CREDENTIALS_ONLY")]
    credentials_only: bool,
    /// The namespace that the spoke runs in
    #[arg(long, env = "SWELL_SPOKE_NAMESPACE", value_name = "NAME", default_value = "swell")]
    spoke_namespace: String,
    /// If the name is registered, drop the credentials that the hub has for it, or revoke those of its spoke
    #[arg(long, env = "SWELL_REPLACE")]
    replace: bool,
    #[command(flatten)]
    hub: HubOptions,
    #[command(flatten)]
    secret: SecretOptions,
}

/// Holds the flags that locate the hub.
#[derive(clap::Args)]
pub struct HubOptions {
    /// The hub cluster [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "SWELL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The hub namespace
    #[arg(long, env = "SWELL_NAMESPACE", default_value = "argocd")]
    namespace: String,
}

/// Holds the flags that locate the installation's secret.
#[derive(clap::Args)]
pub struct SecretOptions {
    /// The secret of the hub's services [default: the one that `swell up` generated]
    #[arg(long, env = "SWELL_SECRET", hide_env_values = true)]
    secret: Option<String>,
    /// The state directory of `swell up` [default: ~/.cache/swell/state/up]
    #[arg(long, env = "SWELL_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl HubOptions {
    pub async fn connect(&self) -> Result<Hub> {
        Hub::connect(self.kubeconfig.as_deref(), &self.namespace).await
    }
}

impl SecretOptions {
    fn operator(&self) -> Result<Operator> {
        let path = self.state_dir.clone().unwrap_or_else(|| swell_tools::cache_dir().join("state/up")).join("secret");
        let missing =
            || format!("cannot read {}: set SWELL_SECRET to the hub's, or name its --state-dir", path.display());
        let secret = match &self.secret {
            Some(secret) => secret.clone(),
            None => std::fs::read_to_string(&path).with_context(missing)?.trim().to_owned(),
        };
        Operator::new(Some(&secret))
    }
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Add(options) => add(options).await,
        Command::Revoke { name, hub } => revoke(&name, &hub.connect().await?).await,
        Command::NatsConfig { folder, spoke_listen, server, secret } => {
            let operator = secret.operator()?;
            let mut config = config_for_spokes(&operator, spoke_listen, &folder, "data")?;
            server.configure(&mut config, &operator, &folder)?;
            write_private(&folder, "nats.conf", &format!("{config:#}\n"))?;
            eprintln!("Run `nats-server --config nats.conf` in {}, and the hub with --spokes.", folder.display());
            Ok(())
        }
    }
}

async fn add(options: Add) -> Result<()> {
    let (name, hub_address) = (&options.name, options.hub_address.as_deref().unwrap_or_default());
    let address = hub_address.strip_prefix("tls://").unwrap_or(hub_address);
    let is_address = |(host, port): (&str, &str)| {
        !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok_and(|port| port > 0)
    };
    ensure!(
        options.credentials_only || address.rsplit_once(':').is_some_and(is_address),
        "--hub-address is not HOST:PORT"
    );
    ensure!(is_label(&options.spoke_namespace), "--spoke-namespace {LABEL_RULE}");
    let (operator, hub) = (options.secret.operator()?, options.hub.connect().await?);
    let namespace = hub.client.get(&Resource::namespaces(), "", &hub.namespace).await?;
    let namespace =
        namespace.with_context(|| format!("there is no namespace {}: start the hub first", hub.namespace))?;

    let mut secret = match find(&hub, name).await? {
        Some(secret) if options.replace => secret,
        Some(secret) => bail!("the Secret {} registers {name} already: --replace takes its place", secret.name()),
        None => {
            ensure!(is_label(name), "a spoke's name {LABEL_RULE}");
            let metadata = json!({ "namespace": hub.namespace, "name": format!("spoke-{name}"), "labels": { SECRET_TYPE: "cluster" } });
            let data = json!({ "name": encode(name), "server": encode(&format!("spoke://{name}")) });
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data })
        }
    };
    let cluster = Clusters::id_of(&field(&secret, "server"));
    ensure!(name != IN_CLUSTER && cluster != IN_CLUSTER, "{name} is the hub itself: choose another name");
    ensure!(
        field(&secret, "namespaces").is_empty(),
        "a spoke cannot be limited by namespaces: remove them from the Secret {}, and limit the project's destinations",
        secret.name()
    );

    let (credentials, admission) = operator.issue(&cluster, namespace.uid())?;
    (secret["data"][SPOKE_KEY], secret["data"]["config"]) = (encode(&admission.signer), encode("{}"));
    // It holds a copy of the credentials that are being dropped.
    secret.remove_annotation("kubectl.kubernetes.io/last-applied-configuration");
    let stored = match secret.resource_version() {
        "" => hub.client.create(&Resource::secrets(), &secret, WRITES).await,
        _ => hub.client.replace(&Resource::secrets(), &secret, WRITES).await,
    };
    stored.with_context(|| format!("cannot write the Secret {}", secret.name()))?;

    if options.credentials_only {
        writeln!(std::io::stdout(), "{}", credentials.encode())?;
        eprintln!("Registered {name}. The credentials are not shown again.");
        return Ok(());
    }
    let objects =
        manifests::spoke(&options.spoke_namespace, &options.image.unwrap_or_default(), address, &credentials.encode());
    std::io::stdout().write_all(objects.iter().map(yaml::write).collect::<Vec<_>>().join("---\n").as_bytes())?;
    eprintln!("Registered {name}. Apply the output to that cluster; the credentials in it are not shown again.");
    Ok(())
}

async fn revoke(name: &str, hub: &Hub) -> Result<()> {
    let secret = find(hub, name).await?;
    let mut secret =
        secret.with_context(|| format!("no cluster is called {name} in the namespace {}", hub.namespace))?;
    ensure!(!secret["data"][SPOKE_KEY].is_null(), "{name} is not a spoke: the hub has its credentials");
    secret["data"][SPOKE_KEY] = encode(REVOKED);
    let stored = hub.client.replace(&Resource::secrets(), &secret, WRITES).await;
    stored.with_context(|| format!("cannot write the Secret {}", secret.name()))?;
    eprintln!("Revoked {name}. Its spoke goes on healing to what it last knew until it is uninstalled.");
    Ok(())
}

/// The cluster Secret that bears a cluster's name.
async fn find(hub: &Hub, name: &str) -> Result<Option<Value>> {
    let mut secrets = hub.client.list(&Resource::secrets(), &hub.namespace, "").await.context("cannot list Secrets")?;
    secrets.retain(|secret| secret.label(SECRET_TYPE) == Some("cluster") && field(secret, "name") == name);
    if let [first, second, ..] = secrets.as_slice() {
        bail!("the Secrets {} and {} both name a cluster {name}: rename one", first.name(), second.name());
    }
    Ok(secrets.pop())
}

fn field(secret: &Value, key: &str) -> String {
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

fn encode(text: &str) -> Value {
    BASE64_STANDARD.encode(text).into()
}

const LABEL_RULE: &str = "must be at most 63 lower-case letters, digits and inner hyphens";

fn is_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && name.trim_matches('-') == name
}
