//! Reads members from the hub, and writes their steps there.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::Time;
use swell_cluster::{ApiError, Hub, Patch, Resource, WriteOptions};
use swell_hydration::{Member, Step, record};
use swell_manifest::Object;

use crate::group::Admitted;

/// The controller takes another manager of a status for a rival.
const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-controller") };
const REQUESTS_AT_ONCE: usize = 4;
/// The controller writes a syncing Application's status many times a second.
const MAX_ATTEMPTS: usize = 30;

async fn get(hub: &Hub, member: &Member) -> Result<Option<Value>, ApiError> {
    hub.client.get(&Resource::applications(), &member.namespace, &member.name).await
}

/// The members as they are now, since the watch lags behind the hydrator's own writes. One that asks for something
/// else by now is left out.
pub async fn reread(hub: &Hub, members: &[Admitted]) -> Result<Vec<Admitted>, ApiError> {
    let reads: Vec<_> = members.iter().map(|known| get(hub, &known.member)).collect();
    let apps: Vec<_> = stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    let fresh = apps.into_iter().zip(members).filter_map(|(app, known)| {
        let member = Member::read(&app?).filter(|member| member.asks_the_same(&known.member))?;
        Some(Admitted { member: member.into(), admission: known.admission.clone() })
    });
    Ok(fresh.collect())
}

/// Writes each member's step. One that fails does not keep the others from being written.
pub async fn write(hub: &Hub, steps: Vec<(&Member, Step)>, started: Time) -> Result<(), ApiError> {
    let writes: Vec<_> = steps.into_iter().map(|(member, step)| write_one(hub, member, step, started)).collect();
    let results: Vec<_> = stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
    results.into_iter().collect()
}

async fn write_one(hub: &Hub, member: &Member, step: Step, started: Time) -> Result<(), ApiError> {
    let mut attempts = 0;
    loop {
        let Some(before) = get(hub, member).await? else { return Ok(()) };
        let mut app = before.clone();
        record(&mut app, member, &step, started, Timestamp::now());
        if app == before {
            return Ok(());
        }
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": app.resource_version()},
            {"op": "add", "path": "/metadata/annotations", "value": app.at("/metadata/annotations").unwrap_or(&json!({}))},
            {"op": "add", "path": "/status", "value": app["status"]},
        ]);
        let place = (member.namespace.as_str(), member.name.as_str());
        attempts += 1;
        match hub.client.patch(&Resource::applications(), place, Patch::Json, &patch, WRITES).await {
            Err(error) if error.is_conflict() && attempts < MAX_ATTEMPTS => {}
            Err(error) if !error.is_not_found() => return Err(error),
            _ => return Ok(()),
        }
    }
}
