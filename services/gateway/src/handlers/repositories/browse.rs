//! What a repository holds, for whoever writes an Application: refs, tags, charts, folders and a source's values.

use serde_json::{Value, json};
use swell_api::source::ApplicationSource;
use swell_manifest::Object;
use swell_policy::repository_allowed;
use swell_proto::{RepositoryAnswer, Revision, Slot, SourceDetails, Sources, repository_question::Topic};

use super::Scope;
use crate::{
    access::Need,
    cache::project_of,
    call::{Call, or},
    error::{Code, Error, Result},
    handlers::{
        kinds::{Kind, Repositories, Target, field, without_password},
        operations::{spec_of, status_of},
        registered,
    },
    masking::Answer,
    requests::repository::{AppsQuery, DetailsQuery, Query},
};

/// The project of the Secret that serves a URL in a project; empty if that Secret is shared, or if there is none.
fn owner<'a>(call: &'a Call, url: &str, project: &str) -> &'a str {
    let target = Target { address: url, project };
    let meant = Repositories::secrets(&call.world).filter(|secret| Repositories::is_meant(&target, secret));
    meant.map(|secret| field(secret, "project")).min_by_key(|owner| owner.len()).unwrap_or_default()
}

/// A repository need not be registered to be read, since it may be public or have a template.
pub fn need(call: &Call, url: &str, project: &str) -> Result<Need> {
    let (owner, url) = (owner(call, url, project), without_password(url.trim()));
    if owner.is_empty() {
        registered::check_address(call, &url)?;
        return Ok(Need::Permission("repositories", "get", url));
    }
    Ok(Need::Permission("repositories", "get", format!("{owner}/{url}")))
}

pub fn need_details(call: &Call, request: &DetailsQuery) -> Result<Need> {
    need(call, request.source.str_at("/repoURL"), &request.app_project)
}

async fn ask(call: &Call, request: Query, topic: fn(String) -> Topic) -> Result<RepositoryAnswer> {
    Scope::unbound(owner(call, &request.repo, &request.app_project)).ask(call, topic(request.repo)).await
}

pub async fn refs(call: Call, request: Query) -> Result<Value> {
    let answer = ask(&call, request, Topic::Refs).await?;
    Ok(json!({"branches": answer.branches, "tags": answer.tags}))
}

pub async fn oci_tags(call: Call, request: Query) -> Result<Value> {
    Ok(json!({"tags": ask(&call, request, Topic::OciTags).await?.tags}))
}

pub async fn helm_charts(call: Call, request: Query) -> Result<Value> {
    let charts = ask(&call, request, Topic::HelmCharts).await?.charts.into_iter();
    let charts = charts.map(|chart| json!({"name": chart.name, "versions": chart.versions}));
    call.compute(|_| Ok(json!({"items": charts.collect::<Value>()}))).await
}

fn scope_for(call: &Call, url: &str, project: &str) -> Result<Scope> {
    let scope = Scope::of_project(call, project)?;
    if !repository_allowed(&scope.allowed_repositories, url) {
        let message = format!("repository '{}' not permitted in project '{project}'", without_password(url));
        return Err(Error::new(Code::PermissionDenied, message));
    }
    Ok(scope)
}

/// The project is refused if it could pass for a part of another's name in the policy.
fn project_named(project: &str) -> Result<&str> {
    let project = or(project, "default");
    crate::hub::check_name("appProject", project).map(|()| project)
}

/// It fetches a commit, so the caller must be one who could have an Application do that.
pub async fn apps(call: Call, request: AppsQuery) -> Result<Value> {
    let project = project_named(&request.app_project)?;
    let application = format!("{project}/{}", request.app_name);
    if !call.may("applications", "create", &application) {
        call.require("applications", "update", &application)?;
    }
    let scope = scope_for(&call, &request.repo, project)?;
    let topic = Topic::Apps(Revision { repository: request.repo, revision: request.revision, chart: String::new() });
    let apps = scope.ask(&call, topic).await?.apps.into_iter();
    Ok(json!({"items": apps.map(|(path, tool)| json!({"path": path, "type": tool})).collect::<Value>()}))
}

/// Whether two sources name the same files. Their values are not compared, or an answer would confirm a guess at a masked one.
fn is_same_place(left: &ApplicationSource, right: &ApplicationSource) -> bool {
    without_password(&left.repo_url) == without_password(&right.repo_url)
        && (&left.path, &left.chart, &left.target_revision) == (&right.path, &right.chart, &right.target_revision)
}

/// The sources among which this one stands, in the Application's spec or in its history. Empty if it is in neither.
fn siblings(app: &Value, source: &ApplicationSource) -> Result<Vec<ApplicationSource>> {
    let mut lists = vec![spec_of(app)?.all_sources().to_vec()];
    for entry in status_of(app)?.history {
        let (mut sources, revisions) = match entry.source {
            Some(source) if entry.sources.is_empty() => (vec![source], vec![entry.revision]),
            _ => (entry.sources, entry.revisions),
        };
        sources.iter_mut().zip(revisions).for_each(|(source, revision)| source.target_revision = revision);
        lists.push(sources);
    }
    let dry = serde_json::from_value(app["spec"]["sourceHydrator"]["drySource"].clone());
    lists.extend(dry.ok().map(|source| vec![source]));
    Ok(lists.into_iter().find(|sources| sources.iter().any(|other| is_same_place(other, source))).unwrap_or_default())
}

/// Whoever may only read an Application is told of the sources that it has had, as they are stored, and with masked values.
pub async fn details(call: Call, request: DetailsQuery) -> Result<Answer> {
    let project = project_named(&request.app_project)?;
    let (namespace, name) = call.locate(or(&request.app_name, "unnamed"), "")?;
    let application = call.world.rbac_name(project, namespace, name);
    call.require("applications", "get", &application)?;
    let source: ApplicationSource = swell_api::read("source", &request.source).map_err(Error::invalid)?.0;

    let app = call.api.applications.get(namespace, name).map(|entry| entry.object());
    let app = app.filter(|app| project_of(app) == project).unwrap_or_default();
    let siblings = if app.is_null() { Vec::new() } else { siblings(&app, &source)? };
    let may_edit = call.may("applications", if app.is_null() { "create" } else { "update" }, &application);
    let source = if may_edit {
        source
    } else {
        siblings.iter().find(|other| is_same_place(other, &source)).ok_or_else(Error::denied)?.clone()
    };
    let scope = scope_for(&call, &source.repo_url, project)?;
    let lenders = siblings.into_iter().filter(|other| !other.reference.is_empty());
    let lenders = lenders.map(|other| ApplicationSource { path: String::new(), ..other });
    let sources: Vec<_> = [source].into_iter().chain(lenders).collect();
    let sources = Sources {
        target: Some(Slot { sources_json: json!(sources).to_string(), ..Slot::default() }),
        destination_namespace: app.str_at("/spec/destination/namespace").into(),
        ..super::sources::named(&call, namespace, name)
    };
    let details = scope.ask(&call, Topic::Details(sources)).await?.details.unwrap_or_default();
    let answer = if may_edit { Answer::Values } else { Answer::Other };
    call.compute(move |_| Ok(answer(show(details, &request.source)))).await
}

fn show(details: SourceDetails, source: &Value) -> Value {
    let SourceDetails { source_type, value_files, values, parameters, images } = details;
    let block = match source_type.as_str() {
        "Helm" => json!({
            "valueFiles": value_files,
            "values": values,
            "parameters": parameters.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
            "fileParameters": source.list_at("/helm/fileParameters"),
        }),
        "Kustomize" => json!({"images": images}),
        _ => json!({}),
    };
    json!({source_type.to_lowercase(): block, "type": source_type})
}
