//! The clusters that Applications can be sent to: the hub, and those in Argo CD's cluster Secrets.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};
use swell_manifest::{Digest, Object};

use crate::{Client, Hub, Secret, Watched, loaded};

pub const IN_CLUSTER: &str = "in-cluster";
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";

#[derive(Clone, PartialEq, Eq)]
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
    secret: String,
    config: String,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Clusters(Vec<ClusterEntry>);

impl Clusters {
    pub fn from_secrets(secrets: &[Secret]) -> Self {
        let mut entries: Vec<_> = secrets.iter().map(ClusterEntry::from_secret).collect();
        if !entries.iter().any(|entry| entry.id == IN_CLUSTER) {
            let data = [("name".into(), IN_CLUSTER.into()), ("server".into(), IN_CLUSTER_SERVER.into())].into();
            entries.push(ClusterEntry::from_secret(&Secret { name: String::new(), labels: BTreeMap::new(), data }));
        }
        Self(entries)
    }

    pub fn by_id(&self, id: &str) -> Option<&ClusterEntry> {
        self.0.iter().find(|entry| entry.id == id)
    }

    /// Finds an Application's destination, or says what is wrong with it.
    pub fn resolve(&self, server: &str, name: &str) -> Result<&ClusterEntry, String> {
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

/// Follows the cluster Secrets, and makes clients from them.
#[derive(Clone)]
pub struct Connections {
    hub: Hub,
    secrets: Watched<Vec<Secret>>,
}

impl Connections {
    pub fn new(hub: Hub) -> Self {
        Self { secrets: hub.secrets("argocd.argoproj.io/secret-type=cluster"), hub }
    }

    pub async fn clusters(&mut self) -> Arc<Clusters> {
        Arc::new(Clusters::from_secrets(&loaded(&mut self.secrets).await))
    }

    /// Waits until any cluster Secret has changed since the last look.
    pub async fn changed(&mut self) {
        if self.secrets.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub async fn connect(&mut self, id: &str) -> anyhow::Result<(ClusterEntry, Client)> {
        let entry = self.clusters().await.by_id(id).context("the cluster's Secret is gone")?.clone();
        if id == IN_CLUSTER {
            return Ok((entry, self.hub.client.clone()));
        }
        let client = async {
            let config =
                kube::Config::from_custom_kubeconfig(entry.kubeconfig()?, &KubeConfigOptions::default()).await?;
            // An exec provider runs here, and may hang.
            tokio::task::spawn_blocking(|| Client::new(config)).await?
        };
        let client = client.await.with_context(|| format!("cluster Secret {}", entry.secret))?;
        Ok((entry, client))
    }

    /// Waits until this cluster's Secret no longer says what it did.
    pub async fn outdated(&mut self, entry: &ClusterEntry) {
        while self.clusters().await.by_id(&entry.id) == Some(entry) {
            self.changed().await;
        }
    }
}
