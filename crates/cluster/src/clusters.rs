//! The clusters that Applications can be sent to: the hub, and those in Argo CD's cluster Secrets.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use anyhow::{Context, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};
use swell_api::names::COMPILED;
use swell_manifest::{Digest, Object};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::{Client, Hub, Secret, Watched, loaded};

pub const IN_CLUSTER: &str = "in-cluster";
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
/// The key of a cluster Secret that makes it a spoke's. It holds a public key, or [`REVOKED`].
pub const SPOKE_KEY: &str = "swell.spoke";
pub const REVOKED: &str = "revoked";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClusterEntry {
    /// A token for NATS subjects, derived from the server's URL.
    pub id: String,
    pub name: String,
    pub server: String,
    /// The only project that may use it; empty for all.
    pub project: String,
    /// The only namespaces that may be read and written; empty for all.
    pub namespaces: Vec<String>,
    /// Whether cluster-scoped objects are managed.
    pub cluster_resources: bool,
    /// If a spoke serves it, the key that signed the spoke's credentials.
    pub spoke: Option<String>,
    /// The generator registered it, from a Cluster or a SveltosCluster.
    pub is_discovered: bool,
    secret: String,
    config: String,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Clusters(Vec<ClusterEntry>);

impl Clusters {
    pub fn from_secrets(secrets: &[Secret]) -> Self {
        let mut entries: Vec<_> = secrets.iter().map(ClusterEntry::from_secret).collect();
        if !entries.iter().any(|entry| entry.id == IN_CLUSTER && !entry.is_discovered) {
            let data = [("name".into(), IN_CLUSTER.into()), ("server".into(), IN_CLUSTER_SERVER.into())].into();
            entries.push(ClusterEntry::from_secret(&Secret { name: String::new(), labels: BTreeMap::new(), data }));
        }
        // What an administrator has registered for the same URL counts.
        entries.sort_by_key(|entry| entry.is_discovered);
        Self(entries)
    }

    pub fn by_id(&self, id: &str) -> Option<&ClusterEntry> {
        self.0.iter().find(|entry| entry.id == id)
    }

    /// The id of each cluster that a spoke serves, and the key that signed its credentials.
    pub fn spokes(&self) -> impl Iterator<Item = (&str, &str)> {
        let in_force = self.0.iter().filter(|entry| self.by_id(&entry.id) == Some(entry));
        in_force.filter_map(|entry| Some((entry.id.as_str(), entry.spoke.as_deref()?)))
    }

    /// The token for NATS subjects of the cluster at a URL.
    pub fn id_of(server: &str) -> String {
        id_of(server)
    }

    /// Finds an Application's destination, or says what is wrong with it.
    pub fn resolve(&self, server: &str, name: &str) -> Result<&ClusterEntry, String> {
        match self.find(server, name)? {
            entry if entry.spoke.is_some() && !entry.namespaces.is_empty() => Err(format!(
                "cluster Secret {}: a spoke cannot be limited by namespaces: remove them, and limit the project's destinations",
                entry.secret
            )),
            entry => Ok(entry),
        }
    }

    fn find(&self, server: &str, name: &str) -> Result<&ClusterEntry, String> {
        const HOW: &str = "register it with a Secret labelled argocd.argoproj.io/secret-type: cluster";
        match (server, name) {
            ("", "") => Err("spec.destination needs a server or a name".into()),
            (server, "") => self.by_id(&id_of(server)).ok_or_else(|| format!("cluster {server:?} not found: {HOW}")),
            ("", name) => {
                let mut named = self.0.iter().filter(|entry| entry.name == name);
                let first =
                    named.next().ok_or_else(|| format!("there are no clusters with the name {name:?}: {HOW}"))?;
                match named.find(|other| other.id != first.id) {
                    Some(other) => {
                        Err(format!("{} and {} are both named {name:?}: rename one", first.server, other.server))
                    }
                    None => Ok(first),
                }
            }
            _ => Err("spec.destination can't have both name and server defined: remove one".into()),
        }
    }
}

fn id_of(server: &str) -> String {
    match server.trim_end_matches('/') {
        IN_CLUSTER_SERVER => IN_CLUSTER.to_owned(),
        server => format!("c{:016x}", Digest::of_bytes(server.as_bytes()).short()),
    }
}

impl ClusterEntry {
    fn from_secret(secret: &Secret) -> Self {
        let field = |key: &str| secret.data.get(key).map_or("", |value| value.trim()).to_owned();
        let namespaces: Vec<_> =
            field("namespaces").split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        Self {
            id: id_of(&field("server")),
            name: field("name"),
            server: field("server").trim_end_matches('/').to_owned(),
            project: field("project"),
            cluster_resources: namespaces.is_empty() || field("clusterResources") == "true",
            namespaces,
            spoke: secret
                .data
                .contains_key(SPOKE_KEY)
                .then(|| field(SPOKE_KEY))
                .filter(|_| id_of(&field("server")) != IN_CLUSTER),
            is_discovered: secret.labels.contains_key(COMPILED),
            secret: secret.name.clone(),
            config: field("config"),
        }
    }

    /// Argo CD's `config` as a kubeconfig. Errors give positions only, since the text is secret.
    fn kubeconfig(&self) -> anyhow::Result<Kubeconfig> {
        let config: Value =
            serde_json::from_str(if self.config.is_empty() { "{}" } else { &self.config }).map_err(|error| {
                anyhow::anyhow!("config is not JSON, at line {} column {}", error.line(), error.column())
            })?;
        if !config["awsAuthConfig"].is_null() {
            bail!("awsAuthConfig is not supported: use execProviderConfig with `aws eks get-token`");
        }
        let text = |pointer: &str| Some(config.str_at(pointer)).filter(|text| !text.is_empty());
        let exec = config.get("execProviderConfig").filter(|exec| exec.is_object()).map(|exec| {
            let variables = exec["env"].as_object().into_iter().flatten();
            let env: Vec<_> = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
            json!({"command": exec["command"], "args": exec["args"], "apiVersion": exec["apiVersion"], "env": env, "interactiveMode": "Never"})
        });
        let kubeconfig = json!({
            "current-context": "target",
            "contexts": [{"name": "target", "context": {"cluster": "target", "user": "target"}}],
            "clusters": [{"name": "target", "cluster": {
                "server": self.server,
                "certificate-authority-data": text("/tlsClientConfig/caData"),
                "tls-server-name": text("/tlsClientConfig/serverName"),
                "insecure-skip-tls-verify": config["tlsClientConfig"]["insecure"] == true,
                "proxy-url": text("/proxyUrl"),
            }}],
            "users": [{"name": "target", "user": {
                "token": text("/bearerToken"),
                "username": text("/username"),
                "password": text("/password"),
                "client-certificate-data": text("/tlsClientConfig/certData"),
                "client-key-data": text("/tlsClientConfig/keyData"),
                "exec": exec,
            }}],
        });
        Kubeconfig::deserialize(kubeconfig).ok().context("config has a field of the wrong type")
    }
}

impl Client {
    /// From the `server` and `config` of a cluster Secret that is not stored yet. It must have no exec provider.
    pub async fn with_credentials(server: &str, config: &str) -> anyhow::Result<Self> {
        let entry = ClusterEntry { server: server.into(), config: config.into(), ..ClusterEntry::default() };
        Self::new(kube::Config::from_custom_kubeconfig(entry.kubeconfig()?, &KubeConfigOptions::default()).await?)
    }
}

/// Follows the cluster Secrets, and makes clients from them.
#[derive(Clone)]
pub struct Connections {
    hub: Hub,
    secrets: Watched<Vec<Secret>>,
    /// On a spoke, the id of its cluster, which is the only one.
    own: Option<String>,
    /// By the digest of a cluster's config.
    turns: Arc<Mutex<HashMap<Digest, Weak<Mutex<()>>>>>,
}

impl Connections {
    pub fn new(hub: Hub) -> Self {
        let secrets = hub.secrets("argocd.argoproj.io/secret-type=cluster");
        Self { secrets, hub, own: None, turns: Arc::default() }
    }

    /// `own` is the id of a spoke's cluster. `home` is then that cluster, and no Secret is read.
    pub fn of_shard(home: Hub, own: Option<&str>) -> Self {
        match own {
            Some(id) => {
                Self { secrets: watch::channel(None).1, hub: home, own: Some(id.into()), turns: Arc::default() }
            }
            None => Self::new(home),
        }
    }

    pub async fn clusters(&mut self) -> Arc<Clusters> {
        Arc::new(match self.own.clone() {
            Some(id) => Clusters(vec![ClusterEntry { id, cluster_resources: true, ..ClusterEntry::default() }]),
            None => Clusters::from_secrets(&loaded(&mut self.secrets).await),
        })
    }

    /// Waits until any cluster Secret has changed since the last look.
    pub async fn changed(&mut self) {
        if self.secrets.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub async fn connect(&mut self, id: &str) -> anyhow::Result<(ClusterEntry, Client)> {
        let entry = self.clusters().await.by_id(id).context("the cluster's Secret is gone")?.clone();
        if id == IN_CLUSTER || self.own.is_some() {
            return Ok((entry, self.hub.client.clone()));
        }
        if entry.spoke.is_some() {
            bail!("a spoke is taking the cluster over");
        }
        let client = async {
            let config =
                kube::Config::from_custom_kubeconfig(entry.kubeconfig()?, &KubeConfigOptions::default()).await?;
            // An exec provider runs here. One that hangs must keep one thread, not one for every try.
            let turn = self.turn(&entry).await;
            tokio::task::spawn_blocking(move || (Client::new(config), turn).0).await?
        };
        let client = client.await.with_context(|| format!("cluster Secret {}", entry.secret))?;
        Ok((entry, if self.hub.client.is_read_only() { client.read_only() } else { client }))
    }

    async fn turn(&self, entry: &ClusterEntry) -> OwnedMutexGuard<()> {
        let key = Digest::of_parts([&entry.id, &entry.config]);
        let mut turns = self.turns.lock().await;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(key, Arc::downgrade(&turn));
        drop(turns);
        turn.lock_owned().await
    }

    /// Waits until this cluster's Secret no longer says what it did.
    pub async fn outdated(&mut self, entry: &ClusterEntry) {
        while self.clusters().await.by_id(&entry.id) == Some(entry) {
            self.changed().await;
        }
    }
}
