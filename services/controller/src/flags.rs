//! Stores the flags of Argo CD's workloads on the hub, so that they outlast those workloads.

use std::{convert::Infallible, time::Duration};

use serde_json::json;
use swell_cluster::{ApiError, Hub, Patch, Resource, loaded};
use swell_policy::settings::{FLAGS_MAP, Flags};
use swell_util::Backoff;

use crate::WRITES;

pub async fn keep(hub: &Hub) -> Infallible {
    let mut settings = hub.settings();
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(30));
    loop {
        let saved = save(hub, &loaded(&mut settings).await.flags).await;
        match &saved {
            Ok(()) => backoff.reset(),
            Err(error) => tracing::error!(%error, "cannot write {FLAGS_MAP}: do not delete Argo CD's workloads yet"),
        }
        tokio::select! {
            Ok(()) = settings.changed() => {}
            () = backoff.wait(), if saved.is_err() => {}
            else => std::future::pending::<()>().await,
        }
    }
}

async fn save(hub: &Hub, flags: &Flags) -> Result<(), ApiError> {
    if flags.unsaved.is_empty() {
        return Ok(());
    }
    let (resource, name) = (Resource::config_maps(), (hub.namespace.as_str(), FLAGS_MAP));
    let changes = json!({"data": flags.unsaved});
    match hub.client.patch(&resource, name, Patch::Merge, &changes, WRITES).await {
        // Unlike a create, an apply can be allowed for one name.
        Err(error) if error.is_not_found() => {
            let metadata = json!({"name": FLAGS_MAP, "namespace": hub.namespace});
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": flags.unsaved});
            hub.client.patch(&resource, name, Patch::Apply, &object, WRITES).await.map(drop)
        }
        written => written.map(drop),
    }
}
