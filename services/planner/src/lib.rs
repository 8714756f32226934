//! Compares desired with live state and starts operations.
//!
//! Each Application has a task of its own, so that none can delay another. [`swell_reconcile`] makes the task's
//! decisions, and this crate makes its calls. It never talks to a cluster or to Git.

mod answering;
mod assignment;
mod cache;
mod calls;
mod cluster;
mod freshness;
mod link;
mod locks;
mod mailbox;
mod measuring;
mod report_size;
mod router;
mod shard;
mod sharing;
mod task;

use std::{net::SocketAddr, sync::Arc};

use swell_proto::{
    Heartbeat, applier_client::ApplierClient, editor_client::EditorClient,
    health_assessor_client::HealthAssessorClient, inspector_client::InspectorClient, locks_client::LocksClient,
};
use swell_service::{Context, rpc};
use swell_store::Store;
use tokio::sync::watch;

use crate::{cache::Cache, shard::Shard};

pub async fn run(assessor: SocketAddr, applier: SocketAddr, context: Context) -> anyhow::Result<()> {
    let ready = context.readiness.register("planner");
    let bus = context.bus.clone();
    let (assessor, applier) = (rpc::channel(&bus, assessor)?, rpc::channel(&bus, applier)?);
    let services = [applier.clone(), assessor.clone()];
    let shard = Arc::new(Shard {
        id: format!("{:016x}", rand::random::<u64>()),
        outbox: bus.outbox(),
        cache: Cache::new(Store::open(context.state_dir.join("planner")).await),
        assessor: HealthAssessorClient::new(assessor.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        inspector: InspectorClient::new(assessor).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        applier: ApplierClient::new(applier.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        locks: LocksClient::new(applier.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        editor: EditorClient::new(applier).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        bus,
    });
    let (candidates, whole) = (watch::channel(None), watch::channel(false));
    tokio::select! {
        failure = router::run(shard.clone(), candidates.0, ready, context.shutdown.clone()) => failure?,
        Err(error) = sharing::run(shard.clone(), candidates.1, whole.1) => return Err(error),
        never = sharing::probe(services, whole.0) => match never {},
        never = shard.cache.write_forever() => match never {},
        () = context.shutdown.cancelled() => {}
    }
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), shard.outbox.drained()).await;
    shard.bus.beat(&shard.id, &Heartbeat { leaving: true, ..Heartbeat::default() }).await;
    shard.cache.flush().await;
    Ok(())
}
