//! Looks, at the start, for an Argo CD controller that works on the same Applications. The two would undo each other's writes.

use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use serde_json::{Value, json};
use swell_api::{names, switching};
use swell_cluster::{ApiError, Change, Hub, Patch, Resource, Selection, loaded, pauses::is_argo_cd_controller};
use swell_controller::WRITES;
use swell_manifest::Object;
use swell_util::Backoff;

/// Argo CD answers a refresh before anything else that it has to do.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// One of them may have a slow repository.
const ASKED: usize = 3;

pub async fn refuse(hub: &Hub) -> anyhow::Result<()> {
    if switching::is_gradual(&loaded(&mut hub.settings()).await.config) {
        return Ok(());
    }
    let mut backoff = Backoff::default();
    loop {
        match find(hub).await {
            Ok(None) => return Ok(()),
            Ok(Some(evidence)) => bail!(
                "Argo CD's controller is running in the namespace {}: {evidence}. Stop it first, or run `swell switch \
                 begin` to move Applications one by one. `swell check` says what Swell would change, and can run beside it",
                hub.namespace
            ),
            Err(error) => tracing::warn!(%error, "waiting for the hub"),
        }
        backoff.wait().await;
    }
}

/// Says what shows that the controller runs.
pub async fn find(hub: &Hub) -> Result<Option<String>, ApiError> {
    for resource in Hub::workload_kinds() {
        let workloads = match hub.client.list(&resource, &hub.namespace, "").await {
            Err(error) if error.is_forbidden() => Vec::new(),
            listed => listed?,
        };
        let runs = |workload: &&Value| is_argo_cd_controller(workload) && workload.int_at("/spec/replicas") != Some(0);
        if let Some(workload) = workloads.iter().find(runs) {
            return Ok(Some(format!("the {} {} is not scaled to 0", resource.kind, workload.name())));
        }
    }
    Ok(answers_a_refresh(hub).await?.map(|name| format!("it has just refreshed the Application {name}")))
}

/// It holds no Lease, and may run anywhere, so it is asked. That happens only while statuses are still Argo CD's.
async fn answers_a_refresh(hub: &Hub) -> Result<Option<String>, ApiError> {
    let resource = Resource::applications();
    let (some, _) = match hub.client.list_metadata(&resource, &hub.namespace, "").await {
        Err(error) if error.is_not_found() => return Ok(None),
        listed => listed?,
    };
    let is_asked = |app: &&Value| {
        is_anothers(app)
            && !app.is_deleting()
            && app.annotation(names::SKIP_RECONCILE).is_none_or(|skip| skip == "false")
    };
    let mut asked = Vec::new();
    for app in some.iter().filter(is_asked).take(ASKED) {
        let refresh = app.annotation(names::REFRESH).unwrap_or("normal");
        let patch = json!({ "metadata": { "annotations": { names::REFRESH: refresh } } });
        let written = hub.client.patch(&resource, (&hub.namespace, app.name()), Patch::Merge, &patch, WRITES).await;
        asked.extend(written.ok());
    }
    if asked.is_empty() {
        return Ok(None);
    }
    let answer = async |name: &str, version: u64| {
        let mut changes = hub.client.watch(&resource, Selection::named(&hub.namespace, name));
        while let Some(change) = changes.next().await {
            if let Change::Put(app) = change
                && app.version_number() > version
                && app.annotation(names::REFRESH).is_none()
            {
                // The watch may leave out who wrote it, and another Swell is no rival.
                let app = hub.client.get(&resource, &hub.namespace, name).await.ok()??;
                return is_anothers(&app).then(|| name.to_owned());
            }
        }
        None
    };
    let answers = asked.iter().map(|app| Box::pin(answer(app.name(), app.version_number())));
    Ok(tokio::time::timeout(ANSWER_TIMEOUT, futures::future::select_all(answers)).await.ok().and_then(|first| first.0))
}

/// Whether it was last compared by something other than Swell.
fn is_anothers(app: &Value) -> bool {
    app.list_at("/metadata/managedFields").iter().any(|entry| {
        // Under Swell's CRD a status is owned whole.
        let owns = |status: &Value| status.get("f:reconciledAt").is_some() || *status == json!({});
        entry["manager"].as_str() != WRITES.manager && entry.pointer("/fieldsV1/f:status").is_some_and(owns)
    })
}
