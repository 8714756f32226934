//! Carries a plan's changes out. Each names the version that it was planned for.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_cluster::{ApiError, Patch, Resource, WriteOptions};
use swell_manifest::Object;
use swell_sets::Change;

use crate::{Shared, WRITES_AT_ONCE, applications::Live};

pub const WRITES: WriteOptions =
    WriteOptions { dry_run: false, strict: false, manager: Some(swell_api::handover::SET_MANAGER) };

/// Returns the API server's refusals, by Application, once the watch has shown the rest.
pub async fn carry_out(
    shared: &Shared,
    set: &Value,
    changes: &[(String, Change)],
    live: &Live,
) -> BTreeMap<String, String> {
    let namespace = set.namespace();
    let writes: Vec<_> = changes
        .iter()
        .map(|(name, change)| async move { (name, change, write(shared, namespace, name, change, live).await) })
        .collect();
    let mut results = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
    let (mut refusals, mut newest, mut done) = (BTreeMap::new(), 0, Vec::new());
    while let Some((name, change, result)) = results.next().await {
        let verb = match change {
            Change::Create(_) => "create",
            Change::Update(_) | Change::Claim(_) => "update",
            Change::Sync(_) => "sync",
            Change::Delete => "delete",
        };
        match result {
            Ok(written) => {
                tracing::info!(set = set.name(), namespace, application = name, verb, "changed an Application");
                done.push((name.as_str(), change));
                newest = written.version_number().max(newest);
            }
            // It changed meanwhile, and the next plan will know how.
            Err(error) if error.is_conflict() || (error.is_not_found() && live.contains_key(name)) => {}
            Err(error) => drop(refusals.insert(name.clone(), format!("cannot {verb} it: {error}"))),
        }
    }
    shared.events.record(set, &done);
    shared.applications.reach(newest).await;
    refusals
}

async fn write(shared: &Shared, namespace: &str, name: &str, change: &Change, live: &Live) -> Result<Value, ApiError> {
    let _turn = shared.writing.acquire().await;
    let (client, resource, address) = (&shared.hub.client, Resource::applications(), (namespace, name));
    let version = || {
        let version = live.get(name).and_then(|planned| shared.applications.version(namespace, planned));
        version.ok_or_else(|| ApiError::local(409, "it has changed"))
    };
    let fields = match change {
        Change::Create(object) => return client.create(&resource, object, WRITES).await,
        Change::Delete => {
            return client.delete(&resource, address, &json!({"preconditions": {"resourceVersion": version()?}})).await;
        }
        Change::Claim(owner) => {
            let metadata = json!({"name": name, "resourceVersion": version()?, "ownerReferences": [owner]});
            let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata});
            return client.patch(&resource, address, Patch::Apply, &object, WRITES).await;
        }
        Change::Update(fields) => fields.clone(),
        Change::Sync(operation) => vec![("/operation", json!(operation))],
    };
    let fields = fields.into_iter().chain([("/metadata/resourceVersion", version()?.into())]);
    let patch = fields.map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
    client.patch(&resource, address, Patch::Json, &patch, WRITES).await
}
