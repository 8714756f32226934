//! `swell proj`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{
    connection::Connection,
    output::{Output, cells, read_objects, seconds},
};

/// These are the subcommands of `swell proj`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists projects
    List(Output),
    /// Shows a project
    Get {
        project: String,
        #[command(flatten)]
        output: Output,
    },
    /// Creates a project, from flags or a file
    Create {
        #[arg(required_unless_present = "file")]
        project: Option<String>,
        #[arg(short, long, conflicts_with_all = ["project", "src", "dest", "description"])]
        file: Option<String>,
        #[arg(long, default_value = "")]
        description: String,
        /// A repository that it may read
        #[arg(short, long)]
        src: Vec<String>,
        /// SERVER,NAMESPACE that it may write to
        #[arg(short, long, value_parser = destination)]
        dest: Vec<Value>,
        /// Change a project that exists
        #[arg(long)]
        upsert: bool,
    },
    /// Deletes a project that has no Applications
    Delete { project: String },
    /// Lets a project read a repository
    AddSource { project: String, url: String },
    /// Undoes add-source
    RemoveSource { project: String, url: String },
    /// Lets a project write to a namespace
    AddDestination(Destination),
    /// Undoes add-destination
    RemoveDestination(Destination),
    /// Lets a project write a cluster-scoped kind
    AllowClusterResource { project: String, group: String, kind: String },
    /// Manages a project's roles and their tokens
    #[command(subcommand)]
    Role(RoleCommand),
}

/// These arguments name one destination of a project.
#[derive(clap::Args)]
pub struct Destination {
    project: String,
    #[arg(value_name = "SERVER")]
    cluster: String,
    namespace: String,
    /// SERVER is a cluster's name
    #[arg(long)]
    name: bool,
}

/// These arguments name one role of a project.
#[derive(clap::Args)]
pub struct Role {
    project: String,
    role: String,
}

/// These are the subcommands of `swell proj role`.
#[derive(clap::Subcommand)]
pub enum RoleCommand {
    /// Lists a project's roles
    List {
        project: String,
        #[command(flatten)]
        output: Output,
    },
    /// Adds a role
    Create(Role),
    /// Removes a role, which voids its tokens
    Delete(Role),
    /// Allows or denies a role something within the project
    AddPolicy {
        #[command(flatten)]
        role: Role,
        #[arg(short, long)]
        action: String,
        #[arg(short, long, default_value = "allow", value_parser = ["allow", "deny"])]
        permission: String,
        /// A name or a glob, without the project
        #[arg(short, long)]
        object: String,
        #[arg(short, long, default_value = "applications")]
        resource: String,
    },
    /// Gives the role to a group of the identity provider
    AddGroup {
        #[command(flatten)]
        role: Role,
        group: String,
    },
    /// Makes a token, and prints it
    CreateToken {
        #[command(flatten)]
        role: Role,
        /// Such as 12h or 90d; 0 is for ever
        #[arg(short, long, default_value = "0", value_parser = seconds)]
        expires_in: u64,
        #[arg(short, long, default_value = "")]
        id: String,
        /// Accepted for scripts written for argocd: nothing else is printed anyway
        #[arg(short, long)]
        token_only: bool,
    },
    /// Voids a token
    DeleteToken {
        #[command(flatten)]
        role: Role,
        /// Its id, or the second at which it was issued
        token: String,
    },
}

fn destination(text: &str) -> Result<Value, &'static str> {
    text.split_once(',')
        .map(|(server, namespace)| json!({"server": server, "namespace": namespace}))
        .ok_or("expected SERVER,NAMESPACE")
}

impl Destination {
    fn entry(&self) -> Value {
        json!({if self.name { "name" } else { "server" }: self.cluster, "namespace": self.namespace})
    }
}

/// Changes one list of the spec, or of a role.
async fn edit(
    api: &Connection,
    name: &str,
    role: Option<&str>,
    list: &str,
    change: impl FnOnce(&mut Vec<Value>) -> Result<()>,
) -> Result<()> {
    let mut project = api.get(&["projects", name]).send().await?;
    let mut owner = &mut project["spec"];
    if let Some(role) = role {
        let mut roles = owner["roles"].as_array_mut().into_iter().flatten();
        owner =
            roles.find(|found| found["name"] == role).with_context(|| format!("project {name} has no role {role}"))?;
    }
    let mut entries = owner[list].as_array().cloned().unwrap_or_default();
    change(&mut entries)?;
    owner[list] = entries.into();
    api.put(&["projects", name], &json!({"project": project})).send().await.map(drop)
}

fn has_fields(entry: &Value, wanted: &Value) -> bool {
    wanted.as_object().map_or(entry == wanted, |fields| fields.iter().all(|(key, value)| entry[key] == *value))
}

fn add(entry: Value) -> impl FnOnce(&mut Vec<Value>) -> Result<()> {
    move |entries| {
        if !entries.iter().any(|other| has_fields(other, &entry)) {
            entries.push(entry);
        }
        Ok(())
    }
}

fn remove(entry: Value) -> impl FnOnce(&mut Vec<Value>) -> Result<()> {
    move |entries| {
        let before = entries.len();
        entries.retain(|other| !has_fields(other, &entry));
        ensure!(entries.len() < before, "the project does not have {entry}");
        Ok(())
    }
}

fn row(project: &Value) -> [String; 4] {
    let [name, description, sources] = cells(project, ["/metadata/name", "/spec/description", "/spec/sourceRepos"]);
    let destination = |entry| {
        let [server, name, namespace] = cells(entry, ["/server", "/name", "/namespace"]);
        format!("{},{namespace}", if server.is_empty() { name } else { server })
    };
    [
        name,
        description,
        project.list_at("/spec/destinations").iter().map(destination).collect::<Vec<_>>().join(" "),
        sources,
    ]
}

impl Command {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let head = ["NAME", "DESCRIPTION", "DESTINATIONS", "SOURCES"];
        match self {
            Self::List(output) => output.list(&api.get(&["projects"]).items().await?, head, row),
            Self::Get { project, output } => output.one(&api.get(&["projects", &project]).send().await?, head, row),
            Self::Create { project, file, description, src, dest, upsert } => {
                let from_flags = || {
                    vec![
                        json!({"metadata": {"name": project}, "spec": {"description": description, "sourceRepos": src, "destinations": dest}}),
                    ]
                };
                for project in file.map_or_else(|| Ok(from_flags()), |file| read_objects(&file, "AppProject"))? {
                    api.post(&["projects"], &json!({"project": project, "upsert": upsert})).send().await?;
                }
            }
            Self::Delete { project } => drop(api.delete(&["projects", &project]).send().await?),
            Self::AddSource { project, url } => edit(api, &project, None, "sourceRepos", add(url.into())).await?,
            Self::RemoveSource { project, url } => edit(api, &project, None, "sourceRepos", remove(url.into())).await?,
            Self::AddDestination(place) => edit(api, &place.project, None, "destinations", add(place.entry())).await?,
            Self::RemoveDestination(place) => {
                edit(api, &place.project, None, "destinations", remove(place.entry())).await?
            }
            Self::AllowClusterResource { project, group, kind } => {
                edit(api, &project, None, "clusterResourceWhitelist", add(json!({"group": group, "kind": kind})))
                    .await?
            }
            Self::Role(command) => command.run(api).await?,
        }
        Ok(())
    }
}

impl RoleCommand {
    async fn run(self, api: &Connection) -> Result<()> {
        match self {
            Self::List { project, output } => {
                let project = api.get(&["projects", &project]).send().await?;
                output.list(project.list_at("/spec/roles"), ["ROLE-NAME", "DESCRIPTION", "GROUPS"], |role| {
                    cells(role, ["/name", "/description", "/groups"])
                });
            }
            Self::Create(Role { project, role }) => {
                edit(api, &project, None, "roles", add(json!({"name": role}))).await?
            }
            Self::Delete(Role { project, role }) => {
                edit(api, &project, None, "roles", remove(json!({"name": role}))).await?
            }
            Self::AddPolicy { role: Role { project, role }, action, permission, object, resource } => {
                let policy =
                    format!("p, proj:{project}:{role}, {resource}, {action}, {project}/{object}, {permission}");
                edit(api, &project, Some(&role), "policies", add(policy.into())).await?;
            }
            Self::AddGroup { role: Role { project, role }, group } => {
                edit(api, &project, Some(&role), "groups", add(group.into())).await?
            }
            Self::CreateToken { role: Role { project, role }, expires_in, id, .. } => {
                let made = api
                    .post(&["projects", &project, "roles", &role, "token"], &json!({"expiresIn": expires_in, "id": id}))
                    .send()
                    .await?;
                say!("{}", made.str_at("/token"));
            }
            Self::DeleteToken { role: Role { project, role }, token } => {
                let (issued, id) =
                    if token.parse::<u32>().is_ok() { (token.as_str(), "") } else { ("0", token.as_str()) };
                api.delete(&["projects", &project, "roles", &role, "token", issued]).with("id", id).send().await?;
            }
        }
        Ok(())
    }
}
