//! `swell repo`, `swell repocreds` and `swell cluster`.

use std::path::Path;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_manifest::{Object, yaml};

use crate::{
    connection::Connection,
    output::{Output, cells, pair, prompt, read_text},
    usage,
};

/// These arguments describe a repository and how to log in to it.
#[derive(clap::Args)]
pub struct Credentials {
    url: String,
    #[arg(long = "type", default_value = "git", value_parser = ["git", "helm", "oci"])]
    kind: String,
    #[arg(long)]
    username: Option<String>,
    /// Asked for if there is a username
    #[arg(long, env = "SWELL_REPO_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    #[arg(long)]
    bearer_token: Option<String>,
    #[arg(long, value_name = "FILE")]
    ssh_private_key_path: Option<String>,
    #[arg(long, value_name = "FILE", requires = "tls_client_cert_key_path")]
    tls_client_cert_path: Option<String>,
    #[arg(long, value_name = "FILE", requires = "tls_client_cert_path")]
    tls_client_cert_key_path: Option<String>,
    #[arg(long)]
    github_app_id: Option<i64>,
    #[arg(long)]
    github_app_installation_id: Option<i64>,
    #[arg(long, value_name = "FILE")]
    github_app_private_key_path: Option<String>,
    #[arg(long)]
    enable_oci: bool,
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// Change one that exists
    #[arg(long)]
    upsert: bool,
}

impl Credentials {
    fn object(&self, url_field: &str) -> Result<Value> {
        let file = |path: &Option<String>| path.as_deref().map(read_text).transpose();
        let password = match (&self.username, &self.password) {
            (Some(_), None) => Some(prompt("Password: ", true)?),
            (_, password) => password.clone(),
        };
        Ok(json!({
            url_field: self.url,
            "type": self.kind,
            "username": self.username,
            "password": password,
            "bearerToken": self.bearer_token,
            "sshPrivateKey": file(&self.ssh_private_key_path)?,
            "tlsClientCertData": file(&self.tls_client_cert_path)?,
            "tlsClientCertKey": file(&self.tls_client_cert_key_path)?,
            "githubAppID": self.github_app_id,
            "githubAppInstallationID": self.github_app_installation_id,
            "githubAppPrivateKey": file(&self.github_app_private_key_path)?,
            "enableOCI": self.enable_oci,
            "proxy": self.proxy,
        }))
    }
}

/// These are the subcommands of `swell repo`.
#[derive(clap::Subcommand)]
pub enum Repositories {
    /// Lists repositories
    List(Output),
    /// Shows a repository
    Get {
        url: String,
        #[arg(long, default_value = "")]
        project: String,
        #[command(flatten)]
        output: Output,
    },
    /// Registers a repository
    Add {
        #[command(flatten)]
        credentials: Box<Credentials>,
        #[arg(long)]
        name: Option<String>,
        /// The only project that may use it
        #[arg(long)]
        project: Option<String>,
        /// Do not check its certificate or host key
        #[arg(long)]
        insecure_skip_server_verification: bool,
        #[arg(long)]
        enable_lfs: bool,
        /// With false, do not connect to it first
        #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
        validate: bool,
    },
    /// Removes a repository's credentials
    Rm {
        url: String,
        #[arg(long, default_value = "")]
        project: String,
    },
}

impl Repositories {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let (head, row) = (["REPO", "TYPE", "NAME", "USERNAME", "PROJECT", "STATUS", "MESSAGE"], |repo: &Value| {
            cells(
                repo,
                [
                    "/repo",
                    "/type",
                    "/name",
                    "/username",
                    "/project",
                    "/connectionState/status",
                    "/connectionState/message",
                ],
            )
        });
        match self {
            Self::List(output) => output.list(&api.get(&["repositories"]).items().await?, head, row),
            Self::Get { url, project, output } => {
                output.one(&api.get(&["repositories", &url]).with("appProject", project).send().await?, head, row)
            }
            Self::Add { credentials, name, project, insecure_skip_server_verification, enable_lfs, validate } => {
                let mut repo = credentials.object("repo")?;
                (repo["name"], repo["project"]) = (json!(name), json!(project));
                (repo["insecure"], repo["enableLfs"]) = (json!(insecure_skip_server_verification), json!(enable_lfs));
                let request = api.post(&["repositories"], &repo).with("upsert", credentials.upsert);
                let added = request.with("validate", validate).send().await?;
                say!("Repository '{}' added", added.str_at("/repo"));
            }
            Self::Rm { url, project } => {
                api.delete(&["repositories", &url]).with("appProject", project).send().await?;
                say!("Repository '{url}' removed");
            }
        }
        Ok(())
    }
}

/// These are the subcommands of `swell repocreds`.
#[derive(clap::Subcommand)]
pub enum Templates {
    /// Lists the URLs that have credentials
    List(Output),
    /// Stores credentials for every repository below a URL
    Add(Box<Credentials>),
    /// Removes them
    Rm { url: String },
}

impl Templates {
    pub async fn run(self, api: &Connection) -> Result<()> {
        match self {
            Self::List(output) => {
                output.list(&api.get(&["repocreds"]).items().await?, ["URL PATTERN", "USERNAME"], |creds| {
                    cells(creds, ["/url", "/username"])
                })
            }
            Self::Add(credentials) => {
                let added = api
                    .post(&["repocreds"], &credentials.object("url")?)
                    .with("upsert", credentials.upsert)
                    .send()
                    .await?;
                say!("Repository credentials for '{}' added", added.str_at("/url"));
            }
            Self::Rm { url } => {
                api.delete(&["repocreds", &url]).send().await?;
                say!("Repository credentials for '{url}' removed");
            }
        }
        Ok(())
    }
}

/// These are the subcommands of `swell cluster`.
#[derive(clap::Subcommand)]
pub enum Clusters {
    /// Lists clusters
    List(Output),
    /// Shows a cluster, by its server or its name
    Get {
        cluster: String,
        #[command(flatten)]
        output: Output,
    },
    /// Registers a cluster, with the token or the client certificate of a kubeconfig's context
    Add {
        context: String,
        #[arg(long, env = "KUBECONFIG", value_name = "FILE")]
        kubeconfig: String,
        /// [default: the context's]
        #[arg(long)]
        name: Option<String>,
        /// Confine Swell to these
        #[arg(long)]
        namespace: Vec<String>,
        /// With --namespace: manage cluster-scoped objects too
        #[arg(long)]
        cluster_resources: bool,
        /// The only project that may use it
        #[arg(long)]
        project: Option<String>,
        #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
        label: Vec<(String, String)>,
        /// Change one that exists
        #[arg(long)]
        upsert: bool,
    },
    /// Removes a cluster's credentials, by its server or its name
    Rm { cluster: String },
}

impl Clusters {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let (head, row) = (["SERVER", "NAME", "NAMESPACES", "PROJECT"], |cluster: &Value| {
            cells(cluster, ["/server", "/name", "/namespaces", "/project"])
        });
        let id_type = |cluster: &str| if cluster.contains("://") { "url" } else { "name" };
        match self {
            Self::List(output) => output.list(&api.get(&["clusters"]).items().await?, head, row),
            Self::Get { cluster, output } => output.one(
                &api.get(&["clusters", &cluster]).with("id.type", id_type(&cluster)).send().await?,
                head,
                row,
            ),
            Self::Add { context, kubeconfig, name, namespace, cluster_resources, project, label, upsert } => {
                let (server, config) = read_context(&kubeconfig, &context)?;
                let cluster = json!({
                    "server": server,
                    "name": name.unwrap_or(context),
                    "config": config,
                    "namespaces": namespace,
                    "clusterResources": cluster_resources,
                    "project": project,
                    "labels": label.into_iter().collect::<Value>(),
                });
                say!(
                    "Cluster '{}' added",
                    api.post(&["clusters"], &cluster).with("upsert", upsert).send().await?.str_at("/server")
                );
            }
            Self::Rm { cluster } => {
                api.delete(&["clusters", &cluster]).with("id.type", id_type(&cluster)).send().await?;
                say!("Cluster '{cluster}' removed");
            }
        }
        Ok(())
    }
}

/// The server, and Argo CD's `config` for it.
fn read_context(path: &str, name: &str) -> Result<(String, Value)> {
    let file = yaml::read_one(read_text(path)?.as_bytes()).map_err(|_| usage(format!("{path} is not YAML")))?;
    let find = |kind: &str, name: &str| {
        let entry = file.list_at(&format!("/{kind}s")).iter().find(|entry| entry["name"] == name);
        entry.map(|entry| &entry[kind]).ok_or_else(|| usage(format!("{path} has no {kind} {name}")))
    };
    let context = find("context", name)?;
    let (cluster, user) = (find("cluster", context.str_at("/cluster"))?, find("user", context.str_at("/user"))?);
    let data = |entry: &Value, key: &str| match entry[key].as_str() {
        Some(other) => {
            let content =
                std::fs::read(Path::new(path).with_file_name(other)).with_context(|| format!("cannot read {other}"))?;
            anyhow::Ok(json!(BASE64_STANDARD.encode(content)))
        }
        None => Ok(entry[format!("{key}-data")].clone()),
    };
    let tls = json!({
        "insecure": cluster["insecure-skip-tls-verify"],
        "serverName": cluster["tls-server-name"],
        "caData": data(cluster, "certificate-authority")?,
        "certData": data(user, "client-certificate")?,
        "keyData": data(user, "client-key")?,
    });
    if user["token"].is_null() && tls["keyData"].is_null() {
        return Err(usage(format!(
            "context {name} has neither a token nor a client certificate: make one with a service account's token"
        )));
    }
    Ok((
        cluster.str_at("/server").into(),
        json!({"bearerToken": user["token"], "tlsClientConfig": tls, "proxyUrl": cluster["proxy-url"]}),
    ))
}
