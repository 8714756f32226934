//! Projects, and their roles' tokens.

use serde_json::{Value, json};
use swell_api::ProjectSpec;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_policy::{Windows, rbac::check_roles};

use crate::{
    cache::Term,
    call::{Call, Need},
    error::{Code, Error, Result},
    hub::{self, check_name, read_spec, take_over},
    login::tokens,
    world::Project,
};

fn name(call: &Call) -> &str {
    let names = [call.text("name"), call.text("project"), call.request["project"].name()];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
}

pub fn need(call: &Call, action: &str) -> Result<Option<Need>> {
    check_name("project's name", name(call))?;
    Ok(Some(Need::new("projects", action, name(call))))
}

fn absent(call: &Call) -> Error {
    Error::not_found(format!("appprojects.argoproj.io {:?} not found", name(call)))
}

pub async fn list(call: Call) -> Result<Value> {
    let visible = call.world.projects.iter().filter(|(name, _)| call.may("projects", "get", name));
    Ok(json!({"metadata": {}, "items": visible.map(|(_, project)| &project.object).collect::<Vec<_>>()}))
}

pub async fn get(call: Call) -> Result<Value> {
    call.world.projects.get(name(&call)).map(|project| project.object.clone()).ok_or_else(|| absent(&call))
}

pub async fn detailed(call: Call) -> Result<Value> {
    Ok(json!({"project": get(call).await?}))
}

fn sent(call: &Call) -> Result<&Value> {
    let project = &call.request["project"];
    if project.name() != name(call) {
        return Err(Error::invalid(format!("metadata.name must be {}", name(call))));
    }
    let spec: ProjectSpec = read_spec(project)?;
    check_roles(project.name(), &spec).map_err(Error::invalid)?;
    Windows::compile(&spec.sync_windows).map_err(Error::invalid)?;
    Ok(project)
}

async fn settled(call: &Call, project: Value) -> Value {
    let is_written = |seen: &Project| seen.object.version_number() >= project.version_number();
    call.api.settle(|world| world.projects.get(name(call)).is_some_and(is_written)).await;
    project
}

async fn edit(call: &Call, change: impl Fn(&mut Value) -> Result<()>) -> Result<Value> {
    let change = |project: &mut Value| if project.is_null() { Err(absent(call)) } else { change(project) };
    let project = hub::edit(&call.api.hub, &Resource::projects(), (&call.world.namespace, name(call)), change).await?;
    Ok(settled(call, project).await)
}

pub async fn create(call: Call) -> Result<Value> {
    let may_update = |existing: &Value| call.require("projects", "update", existing.name());
    let project = hub::create(
        &call.api.hub,
        &Resource::projects(),
        &call.world.namespace,
        sent(&call)?,
        call.flag("upsert"),
        may_update,
    )
    .await?;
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
    for destination in
        differing("/spec/destinations").chain(after.list_at("/spec/destinations").iter().filter(|_| kinds_differ))
    {
        let server = Some(destination.str_at("/server")).filter(|server| !server.is_empty());
        call.require("clusters", "update", server.unwrap_or(destination.str_at("/name")))?;
    }
    differing("/spec/sourceRepos")
        .try_for_each(|url| call.require("repositories", "update", url.as_str().unwrap_or_default()))
}

pub async fn update(call: Call) -> Result<Value> {
    let sent = sent(&call)?;
    edit(&call, |project| {
        // Else an old copy would bring back tokens that were deleted since.
        if ![project.resource_version(), ""].contains(&sent.resource_version()) {
            return Err(Error::new(Code::Aborted, "the project has changed since it was read: read it again"));
        }
        check_reach(&call, project, sent)?;
        take_over(project, sent, false);
        Ok(())
    })
    .await
}

pub async fn delete(call: Call) -> Result<Value> {
    let (name, project) = (name(&call), get(call.clone()).await?);
    if name == "default" {
        return Err(Error::invalid("name 'default' is reserved and cannot be deleted"));
    }
    let is_served = |entry: &crate::cache::Entry| call.world.holds_applications(&entry.namespace);
    match call.api.applications.page(&[vec![Term::Project(name.into())]], "", usize::MAX, is_served).len() {
        0 => hub::delete(&call.api.hub, &Resource::projects(), &project).await?,
        count => return Err(Error::invalid(format!("project is referenced by {count} applications"))),
    }
    call.api.settle(|world| world.projects.get(name).is_none_or(|seen| seen.object != project)).await;
    Ok(json!({}))
}

async fn edit_tokens(call: &Call, change: impl Fn(&mut Vec<Value>) -> Result<()>) -> Result<Value> {
    let name = call.text("role");
    edit(call, |project| {
        let mut roles = project.pointer_mut("/spec/roles").and_then(Value::as_array_mut).into_iter().flatten();
        let role = roles
            .find(|role| role["name"] == name)
            .ok_or_else(|| Error::not_found(format!("the project has no role '{name}'")))?;
        let mut tokens = role.list_at("/jwtTokens").to_vec();
        change(&mut tokens)?;
        role["jwtTokens"] = json!(tokens);
        // Argo CD keeps a copy there, and would bring a deleted token back from it.
        if let Some(copy) = project.pointer_mut("/status/jwtTokensByRole").and_then(|roles| roles.get_mut(name)) {
            *copy = json!({"items": tokens});
        }
        Ok(())
    })
    .await
}

pub async fn create_token(call: Call) -> Result<Value> {
    let record = tokens::record(call.text("id"), call.number("expiresIn"), 0)?;
    let token = tokens::sign(&call.world, format!("proj:{}:{}", name(&call), call.text("role")), &record)?;
    edit_tokens(&call, |tokens| {
        if tokens.iter().any(|token| token["id"] == record.id) {
            return Err(Error::new(
                Code::AlreadyExists,
                format!("the role already has a token with id '{}'", record.id),
            ));
        }
        tokens.push(json!(record));
        Ok(())
    })
    .await?;
    Ok(json!({"token": token}))
}

pub async fn delete_token(call: Call) -> Result<Value> {
    let is_meant = |token: &Value| {
        if call.text("id").is_empty() { token["iat"] == call.number("iat") } else { token["id"] == call.text("id") }
    };
    edit_tokens(&call, |tokens| {
        let index = tokens.iter().position(is_meant).ok_or_else(|| Error::not_found("the role has no such token"))?;
        tokens.remove(index);
        Ok(())
    })
    .await?;
    Ok(json!({}))
}
