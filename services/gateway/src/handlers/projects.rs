//! Projects, and their roles' tokens.

use serde_json::{Value, json};
use swell_api::ProjectSpec;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_policy::{Windows, rbac::check_roles};

use crate::{
    access::Need,
    cache::Term,
    call::{Call, or},
    error::{Code, Error, Result},
    hub::{self, check_name, read_spec, take_over},
    login::tokens,
    masking,
    requests::project::{CreateRequest, Name, TokenName, TokenRequest, UpdateRequest},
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

fn stored<'a>(call: &'a Call, name: &str) -> Result<&'a Value> {
    call.world.projects.get(name).map(|project| &project.object).ok_or_else(|| absent(name))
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
    Ok(role_tokens::shown(stored(&call, &request.name)?.clone()))
}

pub async fn detailed(call: Call, request: Name) -> Result<Value> {
    Ok(json!({"project": get(call, request).await?}))
}

async fn checked(call: &Call, mut project: Value) -> Result<Value> {
    masking::restore(call, &mut project, &Resource::projects(), "").await?;
    let spec: ProjectSpec = read_spec(&project)?;
    check_roles(project.name(), &spec).map_err(Error::invalid)?;
    Windows::compile(&spec.sync_windows).map_err(Error::invalid)?;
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
    let project =
        hub::create(&call.api.hub, &Resource::projects(), namespace, &sent, request.upsert, may_update).await?;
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

pub async fn update(call: Call, request: UpdateRequest) -> Result<Value> {
    if request.project.name() != request.project_name() {
        return Err(Error::invalid(format!("metadata.name must be {}", request.name)));
    }
    let sent = &checked(&call, request.project).await?;
    edit(&call, sent.name(), |project| {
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
    .await
}

pub async fn delete(call: Call, request: Name) -> Result<Value> {
    let (name, project) = (request.name.as_str(), stored(&call, &request.name)?);
    if name == "default" {
        return Err(Error::invalid("name 'default' is reserved and cannot be deleted"));
    }
    let is_served = |entry: &crate::cache::Entry| call.world.holds_applications(&entry.namespace);
    match call.api.applications.page(&[vec![Term::Project(name.into())]], "", usize::MAX, is_served).len() {
        0 => hub::delete(&call.api.hub, &Resource::projects(), project).await?,
        count => return Err(Error::invalid(format!("project is referenced by {count} applications"))),
    }
    call.api.settle(|world| world.projects.get(name).is_none_or(|seen| seen.object != *project)).await;
    Ok(json!({}))
}

pub async fn create_token(call: Call, request: TokenRequest) -> Result<Value> {
    let TokenRequest { project, role, id, expires_in, .. } = request;
    let record = tokens::record(&id, expires_in, 0)?;
    let edited = edit(&call, &project, |stored| role_tokens::add(stored, &role, record.clone())).await?;
    let record = role_tokens::find(&edited, &role, &record.id).unwrap_or(record);
    Ok(json!({"token": tokens::sign(&call.world, format!("proj:{project}:{role}"), &record)?}))
}

pub async fn delete_token(call: Call, request: TokenName) -> Result<Value> {
    let TokenName { project, role, id, iat } = request;
    edit(&call, &project, |stored| role_tokens::revoke(stored, &role, &id, iat)).await?;
    Ok(json!({}))
}
