//! `swell app`.

mod diff;
mod edit;
mod freshness;
mod objects;
mod progress;
mod show;
mod sync;

use anyhow::Result;
use serde_json::Value;
use swell_manifest::Object;

use crate::{
    connection::{Connection, Request},
    usage,
};

const APPS: &str = "applications";

/// These are the subcommands of `swell app`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists Applications
    List(show::List),
    /// Shows an Application
    Get(show::Get),
    /// Creates an Application, from flags or a file
    Create(edit::Create),
    /// Changes an Application's spec
    Set(edit::Set),
    /// Syncs Applications, and waits for the operation
    Sync(sync::Sync),
    /// Waits until Applications are synced, healthy and idle
    Wait(sync::Wait),
    /// Shows how the cluster differs from Git, and who changed each field
    Diff(diff::Diff),
    /// Lists an Application's past syncs
    History(show::History),
    /// Syncs an entry of the history
    Rollback(sync::Rollback),
    /// Prints an Application's manifests
    Manifests(diff::Manifests),
    /// Prints the logs of an Application's Pods
    Logs(objects::Logs),
    /// Shows an Application's objects as a tree, with the reasons of failures
    Resources(objects::Resources),
    /// Lists and runs actions, such as restart
    #[command(subcommand)]
    Actions(objects::Actions),
    /// Stops the running operation
    TerminateOp(Name),
    /// Turns automatic sync off, and keeps its settings
    Suspend(Name),
    /// Turns automatic sync on again
    Resume(Name),
    /// Deletes Applications
    Delete(edit::Delete),
}

impl Command {
    pub async fn run(self, api: &Connection) -> Result<()> {
        match self {
            Self::List(command) => command.run(api).await,
            Self::Get(command) => command.run(api).await,
            Self::Create(command) => command.run(api).await,
            Self::Set(command) => command.run(api).await,
            Self::Sync(command) => command.run(api).await,
            Self::Wait(command) => command.run(api).await,
            Self::Diff(command) => command.run(api).await,
            Self::History(command) => command.run(api).await,
            Self::Rollback(command) => command.run(api).await,
            Self::Manifests(command) => command.run(api).await,
            Self::Logs(command) => command.run(api).await,
            Self::Resources(command) => command.run(api).await,
            Self::Actions(command) => command.run(api).await,
            Self::Delete(command) => command.run(api).await,
            Self::Suspend(name) => name.switch(api, "suspend", "suspended").await,
            Self::Resume(name) => name.switch(api, "resume", "resumed").await,
            Self::TerminateOp(name) => {
                api.delete(&[APPS, &name.full(), "operation"]).send().await?;
                say!("Application '{}' operation terminating", name.full());
                Ok(())
            }
        }
    }
}

pub fn qualify(name: &str, namespace: Option<&str>) -> String {
    match namespace {
        Some(namespace) if !name.contains('/') => format!("{namespace}/{name}"),
        _ => name.to_owned(),
    }
}

pub fn qualified_name(app: &Value) -> String {
    qualify(app.name(), Some(app.namespace()))
}

/// These arguments name one Application.
#[derive(clap::Args)]
pub struct Name {
    /// NAME or NAMESPACE/NAME
    #[arg(value_name = "APP")]
    app: String,
    /// The Application's own namespace [default: the hub's]
    #[arg(short = 'N', long)]
    app_namespace: Option<String>,
}

impl Name {
    async fn switch(&self, api: &Connection, route: &str, done: &str) -> Result<()> {
        api.post(&[APPS, &self.full(), route], &serde_json::json!({})).send().await?;
        say!("Application '{}' {done}", self.full());
        Ok(())
    }

    fn full(&self) -> String {
        qualify(&self.app, self.app_namespace.as_deref())
    }
}

#[derive(clap::Args)]
struct Names {
    /// NAME or NAMESPACE/NAME
    #[arg(value_name = "APP")]
    apps: Vec<String>,
    /// The Applications with these labels
    #[arg(short = 'l', long, conflicts_with = "apps")]
    selector: Option<String>,
    /// The Applications of these projects
    #[arg(long, conflicts_with = "apps")]
    project: Vec<String>,
    /// The Applications' own namespace
    #[arg(short = 'N', long)]
    app_namespace: Option<String>,
}

impl Names {
    async fn resolve(&self, api: &Connection) -> Result<Vec<String>> {
        if !self.apps.is_empty() {
            return Ok(self.apps.iter().map(|name| qualify(name, self.app_namespace.as_deref())).collect());
        }
        // An unset variable in a script must not select everything.
        if self.selector.iter().chain(&self.project).all(|text| text.trim().is_empty()) {
            return Err(usage("name an Application, or give --selector or --project"));
        }
        let request = api
            .get(&[APPS])
            .with_all("selector", &self.selector)
            .with_all("projects", &self.project)
            .with_all("appNamespace", &self.app_namespace);
        let apps = request.with("fields", "items.metadata.name,items.metadata.namespace").items().await?;
        if apps.is_empty() {
            Err(usage("No matching apps found for filter"))
        } else {
            Ok(apps.iter().map(qualified_name).collect())
        }
    }
}

#[derive(clap::Args)]
struct Refresh {
    /// Look at Git first
    #[arg(long)]
    refresh: bool,
    /// Also render again, and compare again
    #[arg(long)]
    hard_refresh: bool,
}

impl Refresh {
    async fn get(&self, api: &Connection, name: &str) -> Result<Value> {
        let kind = if self.hard_refresh { Some("hard") } else { self.refresh.then_some("normal") };
        api.get(&[APPS, name]).with_all("refresh", kind).send().await
    }
}

#[derive(clap::Args)]
struct Revisions {
    /// A revision other than the target
    #[arg(long)]
    revision: Option<String>,
    /// For an Application with several sources, with --source-positions
    #[arg(long, conflicts_with = "revision")]
    revisions: Vec<String>,
    /// Counted from 1
    #[arg(long, value_delimiter = ',')]
    source_positions: Vec<u32>,
}

impl Revisions {
    fn add_to(&self, request: Request) -> Request {
        request
            .with_all("revision", &self.revision)
            .with_all("revisions", &self.revisions)
            .with_all("sourcePositions", &self.source_positions)
    }
}
