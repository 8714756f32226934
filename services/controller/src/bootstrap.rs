//! Creates what is missing on the hub: the namespace, the CRDs and the `default` project.

use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::{Value, json};
use swell_api::OWN_CRD_LABEL;
use swell_cluster::{ApiError, Hub, Patch, Resource};
use swell_manifest::Object;
use swell_util::Backoff;

use crate::WRITES;

/// An API server that is starting refuses everyone until it has read its roles.
const STARTING: Duration = Duration::from_secs(30);

pub async fn prepare(hub: &Hub) -> anyhow::Result<()> {
    let mut backoff = Backoff::default();
    let mut refused_since = None;
    loop {
        match prepare_once(hub).await {
            Ok(()) => return Ok(()),
            Err(error)
                if matches!(error.code(), Some(400 | 401 | 403 | 422))
                    && refused_since.get_or_insert_with(Instant::now).elapsed() > STARTING =>
            {
                bail!(
                    "cannot prepare the hub: {error}. An administrator can run `swell crds | kubectl apply -f -` and create the namespace {}",
                    hub.namespace
                )
            }
            // A new CRD answers 404 for a moment.
            Err(error) if error.is_not_found() => {}
            Err(error) => tracing::warn!(%error, "waiting for the hub"),
        }
        backoff.wait().await;
    }
}

async fn prepare_once(hub: &Hub) -> Result<(), ApiError> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": hub.namespace}});
    ensure(hub, &Resource::namespaces(), &namespace).await?;
    for crd in swell_api::crds() {
        let existing = ensure(hub, &Resource::crds(), &crd).await?;
        let is_outdated = |existing: &Value| {
            existing.label(OWN_CRD_LABEL.0) == Some(OWN_CRD_LABEL.1)
                && existing["spec"]["versions"] != crd["spec"]["versions"]
        };
        if existing.as_ref().is_some_and(is_outdated)
            && let Err(error) = hub.client.patch(&Resource::crds(), ("", crd.name()), Patch::Apply, &crd, WRITES).await
        {
            tracing::warn!(crd = crd.name(), %error, "cannot update the CRD: run `swell crds | kubectl apply -f -`");
        }
    }
    // A create that arrives before its CRD is established is held up for two seconds.
    for resource in [Resource::applications(), Resource::projects()] {
        hub.client.read(&format!("{}?limit=1", resource.collection_path(&hub.namespace)), "application/json").await?;
    }
    let project = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"namespace": hub.namespace, "name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    });
    ensure(hub, &Resource::projects(), &project).await.map(drop)
}

/// Returns the object if it was there already.
async fn ensure(hub: &Hub, resource: &Resource, object: &Value) -> Result<Option<Value>, ApiError> {
    match hub.client.get(resource, object.namespace(), object.name()).await {
        // With rights to one namespace only, an administrator has installed the rest.
        Err(error) if error.is_forbidden() && object.namespace().is_empty() => Ok(None),
        Ok(None) => match hub.client.create(resource, object, WRITES).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(None),
        },
        found => found,
    }
}
