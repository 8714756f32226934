//! `list`, `get` and `history`.

use anyhow::Result;
use serde_json::Value;
use swell_manifest::Object;

use super::{APPS, Name, Refresh, objects::print_tree, qualified_name};
use crate::{
    connection::Connection,
    output::{Format, Output, cells, table},
};

/// These are the arguments of `swell app list`.
#[derive(clap::Args)]
pub struct List {
    /// Such as team=a,tier!=db
    #[arg(short = 'l', long)]
    selector: Option<String>,
    #[arg(short, long)]
    project: Vec<String>,
    #[arg(short, long, value_name = "URL")]
    repo: Option<String>,
    /// The destination's server or name
    #[arg(short, long)]
    cluster: Option<String>,
    #[arg(short = 'N', long)]
    app_namespace: Option<String>,
    #[command(flatten)]
    output: Output,
}

fn sources(owner: &Value) -> &[Value] {
    match owner.list_at("/sources") {
        _ if let Some(dry) = owner.pointer("/sourceHydrator/drySource") => std::slice::from_ref(dry),
        [] => owner.get("source").map_or(&[], std::slice::from_ref),
        sources => sources,
    }
}

fn sync_policy(app: &Value) -> String {
    let automated = &app["spec"]["syncPolicy"]["automated"];
    let is_on = automated.is_object() && automated["enabled"] != false;
    if !is_on {
        "Manual"
    } else if automated["prune"] == true {
        "Auto-Prune"
    } else {
        "Auto"
    }
    .into()
}

impl List {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let request = api
            .get(&[APPS])
            .with_all("selector", self.selector)
            .with_all("projects", self.project)
            .with_all("repo", self.repo);
        let is_brief = matches!(self.output.output, Format::Wide | Format::Name);
        let fields = is_brief.then_some("-items.status.resources,items.status.history,items.status.operationState");
        let mut apps = request.with_all("appNamespace", self.app_namespace).with_all("fields", fields).items().await?;
        apps.retain(|app| {
            self.cluster
                .as_ref()
                .is_none_or(|cluster| cells(&app["spec"]["destination"], ["/server", "/name"]).contains(cluster))
        });
        let head = [
            "NAME",
            "CLUSTER",
            "NAMESPACE",
            "PROJECT",
            "STATUS",
            "HEALTH",
            "SYNCPOLICY",
            "CONDITIONS",
            "REPO",
            "PATH",
            "TARGET",
        ];
        self.output.list(&apps, head, |app| {
            let [server, name, namespace] = cells(&app["spec"]["destination"], ["/server", "/name", "/namespace"]);
            let [project, sync, health] = cells(app, ["/spec/project", "/status/sync/status", "/status/health/status"]);
            let [repo, path, target] =
                cells(sources(&app["spec"]).first().unwrap_or(&Value::Null), ["/repoURL", "/path", "/targetRevision"]);
            let conditions: Vec<_> =
                app.list_at("/status/conditions").iter().map(|condition| condition.str_at("/type")).collect();
            let conditions = if conditions.is_empty() { "<none>".into() } else { conditions.join(",") };
            [
                qualified_name(app),
                server + &name,
                namespace,
                project,
                sync,
                health,
                sync_policy(app),
                conditions,
                repo,
                path,
                target,
            ]
        });
        Ok(())
    }
}

/// These are the arguments of `swell app get`.
#[derive(clap::Args)]
pub struct Get {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    refresh: Refresh,
    /// Accepted for scripts written for argocd: the last operation is always shown
    #[arg(long)]
    show_operation: bool,
    #[arg(short, long, default_value = "wide", value_parser = ["wide", "json", "yaml", "tree", "tree=detailed"])]
    output: String,
}

impl Get {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let app = self.refresh.get(api, &self.name.full()).await?;
        match clap::ValueEnum::from_str(&self.output, false) {
            Ok(output) => print(&app, &Output { output }),
            Err(_) => {
                print_summary(&app);
                print_tree(api, &app, false).await?;
            }
        }
        Ok(())
    }
}

fn print_summary(app: &Value) {
    let field = |name: &str, value: &str| {
        if !value.is_empty() {
            say!("{:20}{value}", format!("{name}:"));
        }
    };
    field("Name", &qualified_name(app));
    field("Project", app.str_at("/spec/project"));
    field("Server", &cells(&app["spec"]["destination"], ["/server", "/name"]).concat());
    field("Namespace", app.str_at("/spec/destination/namespace"));
    for source in sources(&app["spec"]) {
        for (name, pointer) in
            [("Repo", "/repoURL"), ("  Target", "/targetRevision"), ("  Path", "/path"), ("  Chart", "/chart")]
        {
            field(name, source.str_at(pointer));
        }
    }
    field("Sync Policy", &sync_policy(app));
    let [status, revision, revisions] = cells(&app["status"]["sync"], ["/status", "/revision", "/revisions"]);
    field("Sync Status", &status);
    field("Revision", &(revision + &revisions));
    field("Health Status", app.str_at("/status/health/status"));
    for (name, pointer) in [
        ("Phase", "/phase"),
        ("  By", "/operation/initiatedBy/username"),
        ("  Finished", "/finishedAt"),
        ("  Message", "/message"),
    ] {
        field(name, app["status"]["operationState"].str_at(pointer));
    }
    say!("");
    if !app.list_at("/status/conditions").is_empty() {
        table(
            ["CONDITION", "MESSAGE"],
            app.list_at("/status/conditions").iter().map(|condition| cells(condition, ["/type", "/message"])),
        );
        say!("");
    }
}

pub fn print(app: &Value, output: &Output) {
    if output.output == Format::Name {
        say!("{}", qualified_name(app));
    } else if !output.document(app) {
        print_summary(app);
        let pointers = ["/group", "/kind", "/namespace", "/name", "/status", "/health/status", "/health/message"];
        table(
            ["GROUP", "KIND", "NAMESPACE", "NAME", "STATUS", "HEALTH", "MESSAGE"],
            app.list_at("/status/resources").iter().map(|resource| cells(resource, pointers)),
        );
    }
}

/// These are the arguments of `swell app history`.
#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    name: Name,
    #[arg(short, long, default_value = "wide", value_parser = ["wide", "id", "json", "yaml"])]
    output: String,
}

impl History {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let app = api.get(&[APPS, &self.name.full()]).send().await?;
        let output = Output { output: clap::ValueEnum::from_str(&self.output, false).unwrap_or(Format::Name) };
        output.list(app.list_at("/status/history"), ["ID", "DATE", "REVISION", "BY"], |entry| {
            let [date, revision, revisions, user] =
                cells(entry, ["/deployedAt", "/revision", "/revisions", "/initiatedBy/username"]);
            let by = if entry["initiatedBy"]["automated"] == true { "automated".into() } else { user };
            [entry.int_at("/id").unwrap_or_default().to_string(), date, revision + &revisions, by]
        });
        Ok(())
    }
}
