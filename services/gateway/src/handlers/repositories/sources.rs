//! Checks that an Application's sources give manifests, before it is stored.

use serde_json::{Value, json};
use swell_api::{names::MANIFEST_GENERATE_PATHS, source::ApplicationSource};
use swell_manifest::Object;
use swell_proto::{Slot, Sources, repository_question::Topic};

use super::Scope;
use crate::{
    cache::project_of,
    call::Call,
    error::{Error, Result},
    handlers::operations::spec_of,
};

const WAY_OUT: &str = "validate=false stores it unchecked";

/// An Application's names, as a render sees them.
pub(super) fn named(call: &Call, namespace: &str, name: &str) -> Sources {
    let instance_name = if namespace == call.world.namespace { name.to_owned() } else { format!("{namespace}_{name}") };
    Sources { name: name.into(), instance_name, ..Sources::default() }
}

/// The branch that a hydrator writes may not exist yet, so what it reads is checked instead.
fn sources_of(app: &Value) -> Result<Vec<ApplicationSource>> {
    let sources = match &app["spec"]["sourceHydrator"]["drySource"] {
        Value::Null => spec_of(app)?.all_sources().to_vec(),
        dry => vec![swell_api::read("spec.sourceHydrator.drySource", dry).map_err(Error::invalid)?.0],
    };
    Ok(sources.into_iter().map(ApplicationSource::normalized).collect())
}

/// Renders `wanted`, whose project and destination have been checked. `stored` is null for a new Application.
///
/// A change that leaves the render as it is needs no repository, so automatic sync can be turned off during an outage.
pub async fn check(call: &Call, wanted: &Value, namespace: &str, stored: &Value) -> Result<()> {
    let (sources, project) = (sources_of(wanted)?, project_of(wanted));
    let destination = spec_of(wanted)?.destination;
    let is_unchanged = !stored.is_null()
        && project_of(stored) == project
        && spec_of(stored).is_ok_and(|stored| stored.destination == destination)
        && sources_of(stored).is_ok_and(|stored| stored == sources);
    if is_unchanged {
        return Ok(());
    }
    let name = wanted.name();
    let cluster = call.world.clusters.resolve(&destination.server, &destination.name).map_err(Error::invalid)?;
    let scope = Scope { cluster: cluster.id.clone(), ..Scope::of_project(call, project)? };
    let paths = wanted.annotation(MANIFEST_GENERATE_PATHS);
    let sources = Sources {
        target: Some(Slot { sources_json: json!(sources).to_string(), ..Slot::default() }),
        destination_namespace: destination.namespace.clone(),
        annotations: paths.map(|paths| (MANIFEST_GENERATE_PATHS.to_owned(), paths.to_owned())).into_iter().collect(),
        ..named(call, namespace, name)
    };
    let unchecked = |error: Error| {
        Error::new(error.code, format!("cannot check the sources of {name}: {} ({WAY_OUT})", error.message))
    };
    match scope.ask(call, Topic::Check(sources)).await.map_err(unchecked)?.problem.as_str() {
        "" => Ok(()),
        problem => Err(Error::invalid(format!(
            "application spec for {name} is invalid: InvalidSpecError: {problem} ({WAY_OUT})"
        ))),
    }
}
