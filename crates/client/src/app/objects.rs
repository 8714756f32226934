//! `resources`, `actions` and `logs`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Value, json};
use swell_manifest::Object;

use super::{APPS, Name, qualified_name};
use crate::{
    connection::Connection,
    output::{Output, cells, pair, table, title},
    usage,
};

/// These are the arguments of `swell app resources`.
#[derive(clap::Args)]
pub struct Resources {
    #[command(flatten)]
    name: Name,
    /// Only the objects in its namespace that no Application tracks
    #[arg(long)]
    orphaned: bool,
    #[arg(short, long, default_value = "tree", value_parser = ["tree", "tree=detailed", "json", "yaml"])]
    output: String,
}

impl Resources {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let name = self.name.full();
        match clap::ValueEnum::from_str(&self.output, false) {
            Ok(output) => drop(Output { output }.document(&api.get(&[APPS, &name, "resource-tree"]).send().await?)),
            Err(_) => print_tree(api, &api.get(&[APPS, &name]).send().await?, self.orphaned).await?,
        }
        Ok(())
    }
}

fn key(resource: &Value) -> [String; 4] {
    cells(resource, ["/kind", "/namespace", "/name", "/group"])
}

pub async fn print_tree(api: &Connection, app: &Value, orphaned: bool) -> Result<()> {
    let tree = api.get(&[APPS, &qualified_name(app), "resource-tree"]).send().await?;
    let wanted = if orphaned { &[] } else { app.list_at("/status/resources") };
    table(
        ["OBJECT", "STATUS", "HEALTH", "REASON"],
        tree_rows(tree.list_at(if orphaned { "/orphanedNodes" } else { "/nodes" }), wanted),
    );
    Ok(())
}

/// `wanted` has the sync status, and the objects that do not exist yet.
fn tree_rows(nodes: &[Value], wanted: &[Value]) -> Vec<[String; 4]> {
    let statuses: BTreeMap<_, _> = wanted.iter().map(|resource| (key(resource), resource)).collect();
    let mut all = statuses.clone();
    all.extend(nodes.iter().map(|node| (key(node), node)));
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for node in all.values() {
        children
            .entry(node.list_at("/parentRefs").first().map(key).filter(|parent| all.contains_key(parent)))
            .or_default()
            .push(*node);
    }
    // After the roots, the rest: objects that own each other have no root.
    let starts = children.get(&None).into_iter().flatten().chain(all.values());
    let mut pending: Vec<_> = starts.map(|node| (*node, String::new(), String::new())).collect();
    pending.reverse();
    let (mut rows, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some((node, branch, indent)) = pending.pop() {
        if !seen.insert(key(node)) {
            continue;
        }
        let [health, reason] = cells(node, ["/health/status", "/health/message"]);
        let status = statuses.get(&key(node)).map_or("", |resource| resource.str_at("/status"));
        rows.push([branch + &title(node), status.into(), health, reason]);
        for (index, child) in children.get(&Some(key(node))).into_iter().flatten().rev().enumerate() {
            let (branch, below) = if index == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push((child, format!("{indent}{branch}"), format!("{indent}{below}")));
        }
    }
    rows
}

/// These flags choose among an Application's objects.
#[derive(clap::Args)]
pub struct Choice {
    #[arg(long)]
    group: Option<String>,
    #[arg(long)]
    kind: Option<String>,
    #[arg(long)]
    namespace: Option<String>,
    #[arg(long)]
    resource_name: Option<String>,
}

impl Choice {
    /// The Application's own objects that exist and match, as the routes name them.
    async fn among(&self, api: &Connection, name: &str) -> Result<Vec<Value>> {
        let (app, tree) = (api.get(&[APPS, name]).send().await?, api.get(&[APPS, name, "resource-tree"]).send().await?);
        let own: BTreeSet<_> = app.list_at("/status/resources").iter().map(key).collect();
        let wanted = [
            ("/group", &self.group),
            ("/kind", &self.kind),
            ("/namespace", &self.namespace),
            ("/name", &self.resource_name),
        ];
        let is_chosen = |node: &&Value| {
            own.contains(&key(node))
                && wanted.iter().all(|(part, value)| value.as_ref().is_none_or(|value| value == node.str_at(part)))
        };
        let name_it = |node: &Value| json!({"group": node["group"], "version": node["version"], "kind": node["kind"], "namespace": node["namespace"], "resourceName": node["name"]});
        let chosen: Vec<_> = tree.list_at("/nodes").iter().filter(is_chosen).map(name_it).collect();
        if chosen.is_empty() { Err(usage("No matching resource found")) } else { Ok(chosen) }
    }
}

/// These are the subcommands of `swell app actions`.
#[derive(clap::Subcommand)]
pub enum Actions {
    /// Lists the actions on an Application's objects
    List {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        output: Output,
    },
    /// Runs an action
    Run {
        #[command(flatten)]
        name: Name,
        action: String,
        #[command(flatten)]
        choice: Choice,
        /// Run it on every object that matches
        #[arg(long)]
        all: bool,
        /// For an action that takes parameters, such as scale
        #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
        param: Vec<(String, String)>,
    },
}

impl Actions {
    pub async fn run(self, api: &Connection) -> Result<()> {
        match self {
            Self::List { name, choice, output } => {
                let mut found = Vec::new();
                for object in choice.among(api, &name.full()).await? {
                    let request = api.get(&[APPS, &name.full(), "resource", "actions"]);
                    let fields = object.as_object().into_iter().flatten();
                    let answer = fields
                        .fold(request, |request, (field, value)| request.with_all(field, value.as_str()))
                        .send()
                        .await?;
                    found.extend(answer.list_at("/actions").iter().map(|action| {
                        json!({"group": object["group"], "kind": object["kind"], "name": object["resourceName"], "action": action["name"], "disabled": action["disabled"]})
                    }));
                }
                output.list(&found, ["GROUP", "KIND", "NAME", "ACTION", "DISABLED"], |action| {
                    cells(action, ["/group", "/kind", "/name", "/action", "/disabled"])
                });
            }
            Self::Run { name, action, choice, all, param } => {
                let objects = choice.among(api, &name.full()).await?;
                if objects.len() > 1 && !all {
                    return Err(usage(
                        "several objects match: choose one with --kind and --resource-name, or give --all",
                    ));
                }
                for mut request in objects {
                    request["action"] = json!(action);
                    request["resourceActionParameters"] =
                        param.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
                    api.post(&[APPS, &name.full(), "resource", "actions", "v2"], &request).send().await?;
                }
            }
        }
        Ok(())
    }
}

/// These are the arguments of `swell app logs`.
#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    app: Name,
    #[arg(long)]
    group: Option<String>,
    /// With --name: only the Pods of this object
    #[arg(long)]
    kind: Option<String>,
    #[arg(long)]
    namespace: Option<String>,
    #[arg(long)]
    name: Option<String>,
    #[arg(short, long)]
    container: Option<String>,
    #[arg(short, long)]
    follow: bool,
    /// Of the container that ran before
    #[arg(short, long)]
    previous: bool,
    /// Only the last lines
    #[arg(long)]
    tail: Option<u32>,
    #[arg(long)]
    since_seconds: Option<u32>,
    /// In RFC 3339
    #[arg(long)]
    until_time: Option<String>,
    /// Only lines with this text; after a leading !, without it
    #[arg(long)]
    filter: Option<String>,
    #[arg(short, long)]
    match_case: bool,
}

impl Logs {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let texts = [
            ("group", self.group),
            ("kind", self.kind),
            ("namespace", self.namespace),
            ("resourceName", self.name),
            ("container", self.container),
            ("untilTime", self.until_time),
            ("filter", self.filter),
        ];
        let request = texts
            .into_iter()
            .fold(api.get(&[APPS, &self.app.full(), "logs"]), |request, (name, text)| request.with_all(name, text));
        let request = request.with_all("tailLines", self.tail).with_all("sinceSeconds", self.since_seconds);
        let mut entries = request
            .with("follow", self.follow)
            .with("previous", self.previous)
            .with("matchCase", self.match_case)
            .stream()
            .await?;
        while let Some(entry) = entries.next().await?.filter(|entry| entry["last"] != true) {
            say!("{}", entry.str_at("/content"));
        }
        Ok(())
    }
}
