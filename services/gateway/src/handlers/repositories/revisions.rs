//! What a chart or an OCI artifact that an Application uses says about itself.

use serde_json::{Value, json};
use swell_api::source::ApplicationSource;
use swell_manifest::Object;
use swell_proto::{RepositoryAnswer, Revision, repository_question::Topic};

use super::Scope;
use crate::{
    cache::project_of,
    call::Call,
    error::{Error, Result},
    handlers::operations::{spec_of, status_of},
    requests::application::RevisionQuery,
};

/// The source that a request names, in the spec or in an entry of the history.
pub fn source_of(call: &Call, request: &RevisionQuery) -> Result<ApplicationSource> {
    let sources = match request.version_id {
        None => spec_of(&call.app)?.all_sources().to_vec(),
        Some(id) => {
            let entry = status_of(&call.app)?.history.into_iter().find(|entry| entry.id == id);
            let entry = entry.ok_or_else(|| Error::invalid(format!("the history has no entry {id}")))?;
            if entry.sources.is_empty() { entry.source.into_iter().collect() } else { entry.sources }
        }
    };
    let count = sources.len();
    let source = usize::try_from(request.source_index).ok().and_then(|index| sources.into_iter().nth(index));
    source.ok_or_else(|| Error::invalid(format!("sourceIndex must be below {count}, the number of sources")))
}

async fn ask(
    call: &Call,
    source: ApplicationSource,
    revision: String,
    topic: fn(Revision) -> Topic,
) -> Result<RepositoryAnswer> {
    let revision = Revision { repository: source.repo_url, revision, chart: source.chart };
    Scope::of_project(call, project_of(&call.app))?.ask(call, topic(revision)).await
}

pub async fn chart(call: Call, request: RevisionQuery) -> Result<Value> {
    let source = source_of(&call, &request)?;
    if source.chart.is_empty() {
        let message = format!("no chart found for application: {}; sourceIndex must name a chart", call.app.name());
        return Err(Error::invalid(message));
    }
    let chart = ask(&call, source, request.revision, Topic::Chart).await?.chart.unwrap_or_default();
    Ok(json!({"description": chart.description, "home": chart.home, "maintainers": chart.maintainers}))
}

pub async fn artifact(call: Call, request: RevisionQuery) -> Result<Value> {
    const FIELDS: [(&str, &str); 7] = [
        ("createdAt", "created"),
        ("authors", "authors"),
        ("imageUrl", "url"),
        ("docsUrl", "documentation"),
        ("sourceUrl", "source"),
        ("version", "version"),
        ("description", "description"),
    ];
    let source = source_of(&call, &request)?;
    if !source.repo_url.trim().starts_with("oci://") {
        return Err(Error::invalid("sourceIndex must name a source whose repoURL starts with oci://"));
    }
    let annotations = ask(&call, source, request.revision, Topic::Artifact).await?.annotations;
    let known = FIELDS.into_iter().filter_map(|(field, annotation)| {
        Some((field, annotations.get(&format!("org.opencontainers.image.{annotation}"))?.as_str()))
    });
    Ok(known.collect())
}
