//! The deep links of an Application, of one of its objects, and of a project.

use serde_json::{Value, json};
use swell_api::{ApplicationSpec, names::LAST_APPLIED};
use swell_manifest::Object;
use swell_policy::{Target, destination_allowed};

use super::{clusters, objects};
use crate::{
    access::Need,
    cache::project_of,
    call::Call,
    error::{Error, Result},
    masking::Answer,
    requests::{
        application::{LinksQuery, Name, ResourceRequest},
        project,
    },
    world::links::Rule,
};

/// On an Application: the address of the installation that runs it, if that is another.
const MANAGED_BY_URL: &str = "argocd.argoproj.io/managed-by-url";

/// This one request calls the Application's namespace `namespace`.
pub fn need(_: &Call, request: &LinksQuery) -> Result<Need> {
    let LinksQuery { name, namespace, project } = request.clone();
    Need::on_application("get", &Name { name, app_namespace: namespace, project })
}

pub async fn of_application(call: Call, _: LinksQuery) -> Result<Value> {
    call.compute(|call| Ok(apply(&call.world.links.application, &around_application(call)))).await
}

pub async fn of_resource(call: Call, request: ResourceRequest) -> Result<Value> {
    let is_itself = request.group == "argoproj.io"
        && request.kind == "Application"
        && request.resource_name == call.app.name()
        && ["", call.app.namespace()].contains(&request.namespace.as_str());
    let live = if is_itself { None } else { Some(objects::get(call.clone(), request).await?) };
    call.compute(move |call| {
        let mut objects = around_application(call);
        objects["resource"] = match live {
            Some(live) => serde_json::from_str(live.str_at("/manifest")).unwrap_or_default(),
            None => objects["app"].clone(),
        };
        objects["project"] = shown_project(call, project_of(&call.app)).unwrap_or_default();
        Ok(apply(&call.world.links.resource, &objects))
    })
    .await
}

pub async fn of_project(call: Call, request: project::Name) -> Result<Value> {
    call.compute(move |call| {
        let absent = || Error::not_found(format!("appprojects.argoproj.io {:?} not found", request.name));
        let project = shown_project(call, &request.name).ok_or_else(absent)?;
        Ok(apply(&call.world.links.project, &json!({ "project": project })))
    })
    .await
}

fn apply(rules: &[Rule], objects: &Value) -> Value {
    json!({"items": rules.iter().filter_map(|rule| rule.apply(objects)).collect::<Vec<_>>()})
}

/// A template may print any field, so it gets the Application as a reader does.
fn around_application(call: &Call) -> Value {
    let app = Answer::Other(Value::clone(&call.app)).masked(call);
    let is_address = |url: &&str| url::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    let managed_by = call.app.annotation(MANAGED_BY_URL).filter(is_address).unwrap_or(call.world.setting("url"));
    json!({"app": app, "application": app, "cluster": shown_cluster(call), "managedByURL": managed_by})
}

/// An Application can name any cluster, so one that its project may not use stays unknown.
fn shown_cluster(call: &Call) -> Option<Value> {
    let (spec, _): (ApplicationSpec, _) = swell_api::read("spec", &call.app["spec"]).ok()?;
    let (project, destination) = (project_of(&call.app), spec.destination);
    let entry = call.world.clusters.resolve(&destination.server, &destination.name).ok()?;
    let target = Target { server: entry.server.clone(), name: entry.name.clone() };
    let rules = call.world.rules_of(project).ok()??;
    if entry.project != project && !destination_allowed(rules, &target, &destination.namespace) {
        return None;
    }
    let mut cluster = clusters::all(&call.world).into_iter().find(|cluster| cluster.id() == entry.id)?.show();
    cluster.as_object_mut()?.remove("config");
    Some(cluster)
}

/// Its status lists its roles' tokens, and is left out.
fn shown_project(call: &Call, name: &str) -> Option<Value> {
    let mut project = call.world.projects.get(name)?.object.clone();
    project.as_object_mut()?.remove("status");
    if let Some(Value::Object(annotations)) = project.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    Some(Answer::Other(project).masked(call))
}
