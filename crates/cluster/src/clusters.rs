//! The clusters that Applications can be sent to: the hub, and those in Argo CD's cluster Secrets.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, bail};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};
use swell_api::names::{COMPILED, REFRESH, SECRET_TYPE, SKIP_RECONCILE};
use swell_api::switching::Mark;
use swell_manifest::{Digest, Object};
use swell_policy::settings::Settings;
use swell_util::WeakMap;
use tokio::sync::{Mutex, watch};

use crate::{Client, Hub, IN_CLUSTER_SERVER, Resource, Secret, Selection, Watched, hub, loaded};

pub const IN_CLUSTER: &str = "in-cluster";
/// The key of a cluster Secret that makes it a spoke's. It holds a public key, or [`REVOKED`].
pub const SPOKE_KEY: &str = "swell.spoke";
pub const REVOKED: &str = "revoked";
/// On a cluster Secret: it only gives the hub's own cluster another name, and grants or changes nothing.
pub const ALIAS_LABEL: &str = "swell.cd/cluster-alias";

/// An entry describes one registered cluster, as its Secret does.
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
    /// Its Secret has a `skip-reconcile` that is meant for Swell too: nothing is compared, written or deleted there.
    pub is_paused: bool,
    /// Whether it was moved from Argo CD to Swell.
    pub mark: Mark,
    /// It is the hub's own, and the settings forbid that.
    is_disabled: bool,
    /// Its Secret has [`ALIAS_LABEL`].
    is_alias: bool,
    /// When someone last asked for its cache to be dropped. Any change of an entry does that.
    refresh_requested: String,
    secret: String,
    config: String,
}

/// This registry finds a destination's cluster by its URL or its name.
#[derive(Clone, PartialEq, Eq)]
pub struct Clusters {
    entries: Vec<ClusterEntry>,
    /// The position of the entry that counts for each id: the first.
    by_id: HashMap<String, usize>,
    /// Further names of the hub's own cluster. Each counts only while no cluster has that name.
    aliases: Vec<String>,
}

impl Clusters {
    pub fn from_secrets(secrets: &[Secret]) -> Self {
        Self::new(secrets.iter().map(ClusterEntry::from_secret).collect())
    }

    fn new(mut entries: Vec<ClusterEntry>) -> Self {
        let aliases = entries.extract_if(.., |entry| entry.is_alias).map(|entry| entry.name).collect();
        if !entries.iter().any(|entry| entry.id == IN_CLUSTER && !entry.is_discovered) {
            let data = [("name".into(), IN_CLUSTER.into()), ("server".into(), IN_CLUSTER_SERVER.into())].into();
            entries.push(ClusterEntry::from_secret(&Secret { name: String::new(), labels: BTreeMap::new(), data }));
        }
        // What an administrator has registered for the same URL counts.
        entries.sort_by_key(|entry| entry.is_discovered);
        // If several Secrets have one URL, any of them pauses it.
        let paused: HashSet<_> = entries.iter().filter(|entry| entry.is_paused).map(|entry| entry.id.clone()).collect();
        entries.iter_mut().for_each(|entry| entry.is_paused = paused.contains(&entry.id));
        // Argo CD may read any of them, so it is Swell's only if all say so.
        let mut marks = HashMap::<String, Mark>::new();
        for entry in entries.iter().filter(|entry| !entry.is_discovered) {
            let least = marks.entry(entry.id.clone()).or_insert(Mark::Swell);
            *least = entry.mark.clone().min(least.clone());
        }
        entries.iter_mut().for_each(|entry| entry.mark = marks.get(&entry.id).cloned().unwrap_or_default());
        Self { aliases, ..Self::indexed(entries) }
    }

    fn indexed(entries: Vec<ClusterEntry>) -> Self {
        let by_id = entries.iter().enumerate().rev().map(|(position, entry)| (entry.id.clone(), position)).collect();
        Self { entries, by_id, aliases: Vec::new() }
    }

    /// With `cluster.inClusterEnabled` off, the hub's own cluster is no destination, though it is still there.
    pub fn under(mut self, settings: &Settings) -> Self {
        for entry in self.entries.iter_mut().filter(|entry| entry.id == IN_CLUSTER) {
            entry.is_disabled = !settings.allows_in_cluster();
        }
        self
    }

    pub fn by_id(&self, id: &str) -> Option<&ClusterEntry> {
        self.by_id.get(id).map(|position| &self.entries[*position])
    }

    /// The id of each cluster that a spoke serves, and the key that signed its credentials.
    pub fn spokes(&self) -> impl Iterator<Item = (&str, &str)> {
        let in_force = self.entries.iter().filter(|entry| self.by_id(&entry.id) == Some(entry));
        in_force.filter_map(|entry| Some((entry.id.as_str(), entry.spoke.as_deref()?)))
    }

    /// The token for NATS subjects of the cluster at a URL.
    pub fn id_of(server: &str) -> String {
        id_of(server)
    }

    /// Finds an Application's destination, or says what is wrong with it.
    pub fn resolve(&self, server: &str, name: &str) -> Result<&ClusterEntry, DestinationError> {
        let found = match (server, name) {
            ("", "") => return Err(DestinationError::Neither),
            (server, "") => self.by_id(&id_of(server)).ok_or_else(|| DestinationError::UnknownServer(server.into())),
            ("", name) => self.by_name(name)?.ok_or_else(|| DestinationError::UnknownName(name.into())),
            _ => return Err(DestinationError::Both),
        };
        let entry = found.map_err(|unknown| match self.entries.iter().find(|entry| entry.lacks_server()) {
            Some(damaged) => {
                DestinationError::PerhapsDamaged { unknown: unknown.into(), secret: damaged.secret.clone() }
            }
            None => unknown,
        })?;
        if entry.is_disabled {
            return Err(DestinationError::Disabled);
        }
        if entry.lacks_server() {
            return Err(DestinationError::Damaged(entry.secret.clone()));
        }
        if entry.spoke.is_some() && !entry.namespaces.is_empty() {
            return Err(DestinationError::LimitedSpoke(entry.secret.clone()));
        }
        Ok(entry)
    }

    fn by_name(&self, name: &str) -> Result<Option<&ClusterEntry>, DestinationError> {
        let mut named = self.entries.iter().filter(|entry| entry.name == name && !entry.is_disabled);
        let Some(first) = named.next() else {
            let by_alias = || self.by_id(IN_CLUSTER).filter(|_| self.aliases.iter().any(|alias| alias == name));
            return Ok(self.entries.iter().find(|entry| entry.name == name).or_else(by_alias));
        };
        match named.find(|other| other.id != first.id) {
            Some(other) => Err(DestinationError::Ambiguous(first.server.clone(), other.server.clone(), name.into())),
            None => Ok(Some(first)),
        }
    }
}

const HOW_TO_REGISTER: &str = "register it with a Secret labelled argocd.argoproj.io/secret-type: cluster";

/// This error says why a destination names no cluster that can be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DestinationError {
    #[error("spec.destination needs a server or a name")]
    Neither,
    #[error("spec.destination can't have both name and server defined: remove one")]
    Both,
    #[error("cluster {0:?} not found: {HOW_TO_REGISTER}")]
    UnknownServer(String),
    #[error("there are no clusters with this name: {0}: {HOW_TO_REGISTER}")]
    UnknownName(String),
    #[error("{0} and {1} are both named {2:?}: rename one")]
    Ambiguous(String, String, String),
    #[error("cluster {IN_CLUSTER_SERVER:?} is disabled by cluster.inClusterEnabled in argocd-cm")]
    Disabled,
    #[error("cluster Secret {0} has no server: add it")]
    Damaged(String),
    #[error("{unknown}. The cluster Secret {secret} has no server, and may be the one: correct or delete it")]
    PerhapsDamaged { unknown: Box<DestinationError>, secret: String },
    #[error(
        "cluster Secret {0}: a spoke cannot be limited by namespaces: remove them, and limit the project's destinations"
    )]
    LimitedSpoke(String),
}

impl DestinationError {
    /// Whether the destination is surely no cluster that Swell could reach, so that nothing can be deleted there.
    /// One that is ambiguous, disabled or wrongly written may still hold an Application's objects.
    pub fn is_unregistered(&self) -> bool {
        matches!(self, Self::UnknownServer(_) | Self::UnknownName(_))
    }
}

fn id_of(server: &str) -> String {
    match server.trim_end_matches('/') {
        IN_CLUSTER_SERVER => IN_CLUSTER.to_owned(),
        server => format!("c{:016x}", Digest::of_bytes(server.as_bytes()).short()),
    }
}

/// Go matches the names of JSON fields in any case.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let in_any_case =
        || object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|found| found.1);
    object.get(name).or_else(in_any_case).unwrap_or(&Value::Null)
}

impl ClusterEntry {
    fn from_object(object: &Value) -> Self {
        let mark = Mark::of(object);
        let refresh_requested = object.annotation(REFRESH).unwrap_or_default().to_owned();
        Self { is_paused: mark == Mark::Paused, mark, refresh_requested, ..Self::from_secret(&hub::secret(object)) }
    }

    fn lacks_server(&self) -> bool {
        self.server.is_empty() && !self.secret.is_empty()
    }

    fn from_secret(secret: &Secret) -> Self {
        let field = |key: &str| secret.data.get(key).map_or("", |value| value.trim()).to_owned();
        let namespaces: Vec<_> =
            field("namespaces").split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        let id = id_of(&field("server"));
        let is_spoke = secret.data.contains_key(SPOKE_KEY) && id != IN_CLUSTER;
        Self {
            id,
            name: field("name"),
            server: field("server").trim_end_matches('/').to_owned(),
            project: field("project"),
            cluster_resources: namespaces.is_empty() || field("clusterResources") == "true",
            namespaces,
            spoke: is_spoke.then(|| field(SPOKE_KEY)),
            is_discovered: secret.labels.contains_key(COMPILED),
            is_paused: false,
            mark: Mark::Unmarked,
            is_disabled: false,
            is_alias: secret.labels.contains_key(ALIAS_LABEL),
            refresh_requested: String::new(),
            secret: secret.name.clone(),
            config: field("config"),
        }
    }

    /// Errors give positions only, since the text is secret.
    fn config(&self) -> anyhow::Result<Value> {
        let config: Value =
            serde_json::from_str(if self.config.is_empty() { "{}" } else { &self.config }).map_err(|error| {
                anyhow::anyhow!("config is not JSON, at line {} column {}", error.line(), error.column())
            })?;
        anyhow::ensure!(config.is_object() || config.is_null(), "config is not a JSON object");
        Ok(config)
    }

    /// For the hub's own cluster: the token or the password that takes the place of Swell's own account.
    fn own_login(&self) -> anyhow::Result<Option<AuthInfo>> {
        let config = self.config()?;
        let [token, username, password] =
            ["bearerToken", "username", "password"].map(|name| field(&config, name)).map(|value| match value {
                Value::String(text) if text.is_empty() => &Value::Null,
                value => value,
            });
        let login = match (token, username, password) {
            (Value::Null, Value::Null, Value::Null) => return Ok(None),
            (Value::Null, ..) => json!({"username": username, "password": password}),
            _ => json!({"token": token}),
        };
        AuthInfo::deserialize(login).ok().map(Some).context("config has a field of the wrong type")
    }

    /// Argo CD's `config` as a kubeconfig.
    fn kubeconfig(&self) -> anyhow::Result<Kubeconfig> {
        let config = self.config()?;
        if !field(&config, "awsAuthConfig").is_null() {
            bail!("awsAuthConfig is not supported: use execProviderConfig with `aws eks get-token`");
        }
        let at = |pointer: &str| pointer.split('/').skip(1).fold(&config, field);
        let text = |pointer: &str| at(pointer).as_str().filter(|text| !text.is_empty());
        // Only this spelling runs a program, since the gateway forbids it to projects by name.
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
                "insecure-skip-tls-verify": *at("/tlsClientConfig/insecure") == true,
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

/// This handle follows the cluster Secrets, and makes clients from them.
#[derive(Clone)]
pub struct Connections {
    hub: Hub,
    secrets: Watched<Clusters>,
    /// On a spoke, the id of its cluster, which is the only one.
    own: Option<String>,
    /// Lets one client at a time be made from each config, by its digest.
    making: Arc<WeakMap<Digest, Mutex<()>>>,
}

impl Connections {
    pub fn new(hub: Hub) -> Self {
        let selection =
            Selection { labels: Some(format!("{SECRET_TYPE}=cluster")), ..Selection::in_namespace(&hub.namespace) };
        let secrets = hub.mirror(Resource::secrets(), selection, |secrets| {
            Clusters::new(secrets.values().map(ClusterEntry::from_object).collect())
        });
        Self { secrets, hub, own: None, making: Arc::default() }
    }

    /// `own` is the id of a spoke's cluster. `home` is then that cluster, and no Secret is read.
    pub fn of_shard(home: Hub, own: Option<&str>) -> Self {
        match own {
            Some(id) => {
                Self { secrets: watch::channel(None).1, hub: home, own: Some(id.into()), making: Arc::default() }
            }
            None => Self::new(home),
        }
    }

    pub async fn clusters(&mut self) -> Arc<Clusters> {
        match self.own.clone() {
            Some(id) => Arc::new(Clusters::indexed(vec![ClusterEntry {
                id,
                cluster_resources: true,
                ..ClusterEntry::default()
            }])),
            None => loaded(&mut self.secrets).await,
        }
    }

    /// Waits until any cluster Secret has changed since the last look.
    pub async fn changed(&mut self) {
        if self.secrets.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub async fn connect(&mut self, id: &str) -> anyhow::Result<(ClusterEntry, Client)> {
        let entry = self.clusters().await.by_id(id).context("the cluster's Secret is gone")?.clone();
        if self.own.is_some() {
            return Ok((entry, self.hub.client.clone()));
        }
        if entry.is_paused {
            bail!("its Secret has the annotation {SKIP_RECONCILE}");
        }
        if entry.spoke.is_some() {
            bail!("a spoke is taking the cluster over");
        }
        let client = self.client_of(&entry).await.with_context(|| format!("cluster Secret {}", entry.secret))?;
        Ok((entry, client))
    }

    /// Makes a client from the `server` and `config` of a cluster Secret, which need not be stored.
    pub async fn connect_with(&self, server: &str, config: &str) -> anyhow::Result<Client> {
        let (id, server) = (id_of(server), server.trim_end_matches('/').to_owned());
        self.client_of(&ClusterEntry { id, server, config: config.into(), ..ClusterEntry::default() }).await
    }

    async fn client_of(&self, entry: &ClusterEntry) -> anyhow::Result<Client> {
        let client = if entry.id == IN_CLUSTER {
            let Some(auth_info) = entry.own_login()? else { return Ok(self.hub.client.clone()) };
            let mut config = kube::Config::clone(&self.hub.config);
            config.auth_info = auth_info;
            Client::new(config)?.known_as(IN_CLUSTER_SERVER)
        } else {
            let config =
                kube::Config::from_custom_kubeconfig(entry.kubeconfig()?, &KubeConfigOptions::default()).await?;
            // An exec provider runs here. One that hangs must keep one thread, not one for every try.
            let key = Digest::of_parts([&entry.id, &entry.config]);
            let guard = self.making.get_or_insert_with(&key, Mutex::default).lock_owned().await;
            tokio::task::spawn_blocking(move || (Client::new(config), guard).0).await??
        };
        Ok(if self.hub.client.is_read_only() { client.read_only() } else { client })
    }

    /// Waits until this cluster's Secret no longer says what it did.
    pub async fn outdated(&mut self, entry: &ClusterEntry) {
        while self.clusters().await.by_id(&entry.id) == Some(entry) {
            self.changed().await;
        }
    }
}

#[cfg(test)]
mod tests;
