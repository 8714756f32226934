//! Compares desired with live state and starts operations.
//!
//! Each Application has a task of its own, so that none can delay another. It loads, asks
//! [`swell_sync`] what to do, and tells the applier. It never talks to a cluster or to Git.

mod answering;
mod app;
mod cluster;
mod link;
mod mailbox;
mod router;

use std::{net::SocketAddr, sync::Arc};

use swell_bus::{Bus, Context, Outbox, rpc};
use swell_proto::{
    applier_client::ApplierClient, editor_client::EditorClient, health_assessor_client::HealthAssessorClient,
    inspector_client::InspectorClient,
};
use swell_store::Store;

/// What all of the planner's tasks use.
struct Shard {
    /// Tells this process's reports from a predecessor's.
    id: String,
    bus: Bus,
    outbox: Outbox,
    /// Verdicts, by Application, so that a restart needs no dry runs.
    store: Store,
    assessor: HealthAssessorClient<rpc::Channel>,
    inspector: InspectorClient<rpc::Channel>,
    applier: ApplierClient<rpc::Channel>,
    editor: EditorClient<rpc::Channel>,
}

pub async fn run(assessor: SocketAddr, applier: SocketAddr, context: Context) -> anyhow::Result<()> {
    let ready = context.readiness.register("planner");
    let bus = context.bus.clone();
    let (assessor, applier) = (rpc::channel(&bus, assessor)?, rpc::channel(&bus, applier)?);
    let shard = Arc::new(Shard {
        id: format!("{:016x}", rand::random::<u64>()),
        outbox: bus.outbox(),
        store: Store::open(context.state_dir.join("planner")).await,
        assessor: HealthAssessorClient::new(assessor.clone()).max_decoding_message_size(rpc::LARGEST_MESSAGE),
        inspector: InspectorClient::new(assessor).max_decoding_message_size(rpc::LARGEST_MESSAGE),
        applier: ApplierClient::new(applier.clone()).max_decoding_message_size(rpc::LARGEST_MESSAGE),
        editor: EditorClient::new(applier).max_decoding_message_size(rpc::LARGEST_MESSAGE),
        bus,
    });
    context
        .shutdown
        .run_until_cancelled(router::run(shard.clone(), ready, context.shutdown.clone()))
        .await
        .transpose()?;
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), shard.outbox.drained()).await;
    shard.store.flush().await;
    Ok(())
}
