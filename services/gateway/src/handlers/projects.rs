//! Projects, and their roles' tokens.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::ProjectSpec;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_policy::{
    ProjectMistake, Target, Windows, check_project, destination_allowed, global_projects_of, rbac::check_roles,
    repository_allowed,
};

use super::{
    clusters,
    kinds::{Kind, Repositories},
    operations::spec_of,
    registered,
};
use crate::{
    access::Need,
    cache::{Entry, Term, labels_of},
    call::{Call, or},
    error::{Code, Error, Result},
    events::{self, Reason},
    hub::{self, Outcome, check_name, read_spec, take_over},
    login::tokens,
    masking,
    requests::{
        project::{CreateRequest, Name, TokenName, TokenRequest, UpdateRequest},
        repository,
    },
    world::{Project, role_tokens},
};

/// The request is about one project.
pub trait NamesProject {
    fn project_name(&self) -> &str;
}

macro_rules! names_project {
    ($($request:ty: |$it:ident| $name:expr;)*) => {$(
        impl NamesProject for $request {
            fn project_name(&self) -> &str {
                let $it = self;
                $name
            }
        }
    )*};
}

names_project! {
    Name: |it| &it.name;
    CreateRequest: |it| it.project.name();
    UpdateRequest: |it| or(&it.name, it.project.name());
    TokenRequest: |it| &it.project;
    TokenName: |it| &it.project;
}

pub fn need(action: &'static str, request: &impl NamesProject) -> Result<Need> {
    check_name("project's name", request.project_name())?;
    Ok(Need::Permission("projects", action, request.project_name().into()))
}

fn absent(name: &str) -> Error {
    Error::not_found(format!("appprojects.argoproj.io {name:?} not found"))
}

/// Reads from the API server, since a client may write back what it gets.
async fn stored(call: &Call, name: &str) -> Result<Value> {
    let project = call.api.hub.client.get(&Resource::projects(), &call.world.namespace, name).await?;
    project.map(hub::without_managed_fields).ok_or_else(|| absent(name))
}

pub async fn list(call: Call, _: Name) -> Result<Value> {
    call.compute(|call| {
        let visible = call.world.projects.iter().filter(|(name, _)| call.may("projects", "get", name));
        let items: Value = visible.map(|(_, project)| role_tokens::shown(project.object.clone())).collect();
        Ok(json!({"metadata": {}, "items": items}))
    })
    .await
}

pub async fn get(call: Call, request: Name) -> Result<Value> {
    stored(&call, &request.name).await.map(role_tokens::shown)
}

pub async fn detailed(call: Call, request: Name) -> Result<Value> {
    let project = stored(&call, &request.name).await?;
    call.compute(move |call| {
        let repositories = registered::listed(call, &repository::Query::default());
        let is_own = |shown: &Value| shown["project"] == request.name;
        Ok(json!({
            "globalProjects": globals_of(call, &project).unwrap_or_default(),
            "project": role_tokens::shown(project),
            "repositories": repositories.iter().map(Repositories::show).filter(is_own).collect::<Value>(),
            "clusters": clusters::visible(call).iter().map(|cluster| cluster.show()).filter(is_own).collect::<Value>(),
        }))
    })
    .await
}

pub async fn globals(call: Call, request: Name) -> Result<Value> {
    Ok(json!({"items": globals_of(&call, &stored(&call, &request.name).await?)?}))
}

/// A global project's rules bind whoever may get this project. Its roles and metadata are only for its own readers.
fn globals_of(call: &Call, project: &Value) -> Result<Vec<Value>> {
    let names = global_projects_of(project.name(), &labels_of(project), &call.world.settings.in_force);
    let show = |global: &Project| {
        let name = global.object.name();
        if call.may("projects", "get", name) {
            return role_tokens::shown(global.object.clone());
        }
        let mut spec = global.object["spec"].as_object().cloned().unwrap_or_default();
        spec.remove("roles");
        json!({"metadata": {"namespace": global.object.namespace(), "name": name}, "spec": spec})
    };
    let names = names.map_err(Error::precondition)?;
    Ok(names.iter().filter_map(|name| call.world.projects.get(name)).map(show).collect())
}

/// The project's own windows that are open now.
pub async fn open_windows(call: Call, request: Name) -> Result<Value> {
    let project = stored(&call, &request.name).await?;
    let (spec, _) = swell_api::read::<ProjectSpec>("spec", &project["spec"]).map_err(Error::precondition)?;
    let windows = Windows::compile(&spec.sync_windows).map_err(Error::precondition)?;
    Ok(json!({"windows": windows.open(jiff::Timestamp::now()).collect::<Vec<_>>()}))
}

pub async fn list_events(call: Call, request: Name) -> Result<Value> {
    events::list(&call, &stored(&call, &request.name).await?).await
}

async fn checked(call: &Call, mut project: Value) -> Result<Value> {
    masking::restore(call, &mut project, &Resource::projects(), "").await?;
    let spec: ProjectSpec = read_spec(&project)?;
    check_roles(project.name(), &spec).map_err(Error::invalid)?;
    check_project(&spec).map_err(|mistake| match mistake {
        ProjectMistake::Exists { .. } => Error::new(Code::AlreadyExists, mistake.to_string()),
        _ => Error::invalid(mistake),
    })?;
    hub::check_metadata(&project)?;
    Ok(role_tokens::without_revocations(project))
}

async fn settled(call: &Call, project: Value) -> Value {
    let is_written = |seen: &Project| seen.object.version_number() >= project.version_number();
    call.api.settle(|world| world.projects.get(project.name()).is_some_and(is_written)).await;
    project
}

async fn edit(call: &Call, name: &str, change: impl Fn(&mut Value) -> Result<()>) -> Result<Value> {
    let change = |project: &mut Value| if project.is_null() { Err(absent(name)) } else { change(project) };
    let project = hub::edit(&call.api.hub, &Resource::projects(), (&call.world.namespace, name), change).await?;
    Ok(settled(call, project).await)
}

pub async fn create(call: Call, request: CreateRequest) -> Result<Value> {
    let (sent, namespace) = (checked(&call, request.project).await?, &call.world.namespace);
    let may_update = |existing: &Value| call.require("projects", "update", existing.name());
    let (project, outcome) =
        hub::create_or_update(&call.api.hub, &Resource::projects(), namespace, &sent, request.upsert, may_update)
            .await?;
    match outcome {
        Outcome::Created => events::record(&call, &project, Reason::ResourceCreated, "created project").await,
        Outcome::Updated => events::record(&call, &project, Reason::ResourceUpdated, "updated project").await,
        Outcome::Unchanged => {}
    }
    Ok(settled(&call, project).await)
}

/// As in Argo CD, changing what a project may reach also takes the right to update those clusters and repositories.
fn check_reach(call: &Call, before: &Value, after: &Value) -> Result<()> {
    let differing = |pointer| {
        let (before, after) = (before.list_at(pointer), after.list_at(pointer));
        before.iter().chain(after).filter(move |entry| before.contains(entry) != after.contains(entry))
    };
    let kind_lists = [
        "/spec/clusterResourceWhitelist",
        "/spec/clusterResourceBlacklist",
        "/spec/namespaceResourceWhitelist",
        "/spec/namespaceResourceBlacklist",
    ];
    let kinds_differ = kind_lists.into_iter().any(|pointer| differing(pointer).next().is_some());
    let affected_by_kinds = if kinds_differ { after.list_at("/spec/destinations") } else { &[] };
    for destination in differing("/spec/destinations").chain(affected_by_kinds) {
        call.require("clusters", "update", or(destination.str_at("/server"), destination.str_at("/name")))?;
    }
    differing("/spec/sourceRepos")
        .try_for_each(|url| call.require("repositories", "update", url.as_str().unwrap_or_default()))
}

fn applications_of(call: &Call, project: &str) -> Vec<Arc<Entry>> {
    let is_served = |entry: &Entry| call.world.holds_applications(&entry.namespace);
    call.api.applications.page(&[vec![Term::Project(project.into())]], "", usize::MAX, is_served)
}

/// Refuses an update that takes its repository or destination away from an Application.
fn check_applications_stay(call: &Call, name: &str, after: &ProjectSpec) -> Result<()> {
    let Some(Project { spec: before, .. }) = call.world.projects.get(name) else { return Ok(()) };
    if (&before.source_repos, &before.destinations) == (&after.source_repos, &after.destinations) {
        return Ok(());
    }
    let (mut sources, mut destinations) = (0, 0);
    for spec in applications_of(call, name).iter().filter_map(|entry| spec_of(&entry.object()).ok()) {
        let is_lost =
            |url| repository_allowed(&before.source_repos, url) && !repository_allowed(&after.source_repos, url);
        sources += usize::from(spec.all_sources().iter().any(|source| is_lost(&source.repo_url)));
        if let Ok(cluster) = call.world.clusters.resolve(&spec.destination.server, &spec.destination.name) {
            let target = Target { server: cluster.server.clone(), name: cluster.name.clone() };
            let allows = |project| destination_allowed(project, &target, &spec.destination.namespace);
            destinations += usize::from(allows(before) && !allows(after));
        }
    }
    let counts = [(sources, "source"), (destinations, "destination")].into_iter().filter(|(count, _)| *count > 0);
    let losses: Vec<_> = counts.map(|(count, what)| format!("{count} applications {what} became invalid")).collect();
    if losses.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("as a result of project update {}: move or delete them first", losses.join(" and "))))
}

pub async fn update(call: Call, request: UpdateRequest) -> Result<Value> {
    if request.project.name() != request.project_name() {
        return Err(Error::invalid(format!("metadata.name must be {}", request.name)));
    }
    let sent = &checked(&call, request.project).await?;
    let (name, spec) = (sent.name().to_owned(), read_spec::<ProjectSpec>(sent)?);
    call.compute(move |call| check_applications_stay(call, &name, &spec)).await?;
    let project = edit(&call, sent.name(), |project| {
        // An old copy would drop tokens that were issued since.
        if ![project.resource_version(), ""].contains(&sent.resource_version()) {
            return Err(Error::new(Code::Aborted, "the project has changed since it was read: read it again"));
        }
        check_reach(&call, project, sent)?;
        role_tokens::update(project, sent, |project| {
            take_over(project, sent, false);
        });
        Ok(())
    })
    .await?;
    events::record(&call, &project, Reason::ResourceUpdated, "updated project").await;
    Ok(project)
}

pub async fn delete(call: Call, request: Name) -> Result<Value> {
    let (name, project) = (request.name.as_str(), &stored(&call, &request.name).await?);
    if name == "default" {
        return Err(Error::invalid("name 'default' is reserved and cannot be deleted"));
    }
    match applications_of(&call, name).len() {
        0 => hub::delete(&call.api.hub, &Resource::projects(), project).await?,
        count => return Err(Error::invalid(format!("project is referenced by {count} applications"))),
    }
    events::record(&call, project, Reason::ResourceDeleted, "deleted project").await;
    let is_later = |seen: &Project| seen.object.version_number() > project.version_number();
    call.api.settle(|world| world.projects.get(name).is_none_or(is_later)).await;
    Ok(json!({}))
}

pub async fn create_token(call: Call, request: TokenRequest) -> Result<Value> {
    let TokenRequest { project, role, id, expires_in, .. } = request;
    let record = tokens::record(&id, expires_in, 0)?;
    let edited = edit(&call, &project, |stored| role_tokens::add(stored, &role, record.clone())).await?;
    events::record(&call, &edited, Reason::ResourceCreated, "created token").await;
    let record = role_tokens::find(&edited, &role, &record.id).unwrap_or(record);
    Ok(json!({"token": tokens::sign(&call.world, format!("proj:{project}:{role}"), &record)?}))
}

pub async fn delete_token(call: Call, request: TokenName) -> Result<Value> {
    let TokenName { project, role, id, iat } = request;
    let edited = edit(&call, &project, |stored| role_tokens::revoke(stored, &role, &id, iat)).await?;
    events::record(&call, &edited, Reason::ResourceDeleted, "deleted token").await;
    Ok(json!({}))
}
