//! Renders sources that no Application has yet, to say what is wrong with them or what can be set in them.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use swell_api::{Reason, source::ApplicationSource};
use swell_proto::{Desired, RenderQuestion, SourceDetails, Sources};
use swell_render::{
    Application,
    details::{ChartValues, NO_MATCHING_FILES},
};
use tonic::Status;

use super::Scope;
use crate::{
    previews::{self, Basis},
    remote::ClusterFacts,
};

fn listed(sources: &Sources) -> Result<Vec<ApplicationSource>, Status> {
    let json = sources.target.as_ref().map_or("", |slot| slot.sources_json.as_str());
    serde_json::from_str(json).map_err(|_| Status::invalid_argument("the sources are not in the form of spec.sources"))
}

async fn render(scope: &Scope, cluster: &str, facts: Arc<ClusterFacts>, sources: Sources) -> Result<Desired, Status> {
    let sources = Sources {
        project: scope.project.clone(),
        allowed_repositories: scope.allowed_repositories.clone(),
        // Without a namespace it cannot read the inputs of a compiled Application of the same name.
        namespace: String::new(),
        ..sources
    };
    let basis = Basis { sources: Arc::new(sources), facts, target_bundle: String::new() };
    previews::render(&scope.shared, &basis, cluster, RenderQuestion::default()).await
}

/// Why the sources give no manifests, after the phrase that Argo CD has for it. Empty if they do, or may.
pub async fn problem(
    scope: &Scope,
    cluster: &str,
    facts: Option<Arc<ClusterFacts>>,
    sources: Sources,
) -> Result<String, Status> {
    let places =
        listed(&sources)?.into_iter().map(|source| if source.chart.is_empty() { source.path } else { source.chart });
    let places = places.filter(|place| !place.is_empty()).collect::<Vec<_>>().join(", ");
    let facts = facts.filter(|facts| facts.is_known()).unwrap_or_else(|| Arc::new(ClusterFacts::assumed()));
    let desired = render(scope, cluster, facts.clone(), sources).await?;
    // Value files may be added later. And a chart that looks at a cluster which has not reported yet may work on that one.
    let is_helms_failure = !desired.inputs.is_empty() && facts.was_assumed();
    if desired.error.is_empty() || desired.error.contains(NO_MATCHING_FILES) || is_helms_failure {
        return Ok(String::new());
    }
    Ok(match desired.cause().reason {
        // The Application is stored, says so in a condition, and waits for a signed commit.
        Reason::SignatureRefused => String::new(),
        Reason::RepositoryUnreachable | Reason::RepositoryRefuses => {
            format!("repository not accessible: {}", desired.error)
        }
        _ => format!("Unable to generate manifests in {places}: {}", desired.error),
    })
}

/// Describes the first source. A chart is only read, since it may not render before its values are set.
pub async fn details(scope: &Scope, cluster: &str, sources: Sources) -> Result<SourceDetails, Status> {
    let application = Application {
        name: sources.name.clone(),
        instance_name: sources.instance_name.clone(),
        destination_namespace: sources.destination_namespace.clone(),
        sources: listed(&sources)?,
        ..Default::default()
    };
    let shared = scope.shared.clone();
    let chart = scope.look(application, move |config, lookup| {
        shared.planner.chart_values(lookup.application, &config.render, lookup)
    });
    if let Some(ChartValues { value_files, values, parameters }) = chart.await? {
        return Ok(SourceDetails { source_type: "Helm".into(), value_files, values, parameters, images: Vec::new() });
    }
    let desired = render(scope, cluster, Arc::new(ClusterFacts::assumed()), sources).await?;
    if !desired.error.is_empty() {
        return Err(Status::failed_precondition(desired.error));
    }
    let source_type = desired.source_types.into_iter().next().filter(|name| !name.is_empty());
    let mut details = SourceDetails { source_type: source_type.unwrap_or("Directory".into()), ..Default::default() };
    if details.source_type == "Kustomize" {
        let unreadable = |error| Status::unavailable(format!("cannot read the manifests: {error}"));
        let bundle = scope.shared.bus.bundles(cluster).get(&desired.bundle).await.map_err(unreadable)?;
        let found = swell_pool::try_run(&scope.project, move || bundle.unpack().map(|manifests| images(&manifests)));
        details.images =
            found.await.map_err(|_| Status::internal("reading the manifests failed"))?.map_err(unreadable)?;
    }
    Ok(details)
}

/// The images of all containers, wherever a kind keeps its Pods' templates.
fn images(manifests: &[Value]) -> Vec<String> {
    let (mut images, mut open) = (BTreeSet::new(), Vec::from_iter(manifests));
    while let Some(value) = open.pop() {
        let containers = ["containers", "initContainers"].into_iter().filter_map(|key| value[key].as_array()).flatten();
        images.extend(containers.filter_map(|container| container["image"].as_str()));
        open.extend(value.as_array().into_iter().flatten());
        open.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
    }
    images.into_iter().map(String::from).collect()
}
