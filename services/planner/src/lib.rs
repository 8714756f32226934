//! Compares desired with live state and starts operations.
//!
//! Each Application has a task of its own, so that none can delay another. It loads, asks
//! [`swell_sync`] what to do, and tells the applier. It never talks to a cluster or to Git.

mod answering;
mod app;
mod assignment;
mod cluster;
mod freshness;
mod link;
mod locks;
mod mailbox;
mod router;
mod sharing;
mod turn;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use swell_bus::{Bus, Outbox};
use swell_proto::{
    Heartbeat, applier_client::ApplierClient, editor_client::EditorClient,
    health_assessor_client::HealthAssessorClient, inspector_client::InspectorClient, locks_client::LocksClient,
};
use swell_service::{Context, rpc};
use swell_store::Store;
use tokio::sync::watch;

/// What all of the planner's tasks use.
struct Shard {
    /// Tells this process's reports from a predecessor's.
    id: String,
    bus: Bus,
    outbox: Outbox,
    /// All that the bus holds has been read since the connection was last made, and the controller can see the hub.
    is_caught_up: AtomicBool,
    /// Verdicts, by Application, so that a restart needs no dry runs.
    store: Store,
    assessor: HealthAssessorClient<rpc::Channel>,
    inspector: InspectorClient<rpc::Channel>,
    applier: ApplierClient<rpc::Channel>,
    editor: EditorClient<rpc::Channel>,
    locks: LocksClient<rpc::Channel>,
}

impl Shard {
    /// Whether what it knows is the hub's latest word, as it must be for a prune.
    fn is_in_touch(&self) -> bool {
        self.bus.is_connected() && self.is_caught_up.load(Ordering::Acquire)
    }
}

pub async fn run(assessor: SocketAddr, applier: SocketAddr, context: Context) -> anyhow::Result<()> {
    let ready = context.readiness.register("planner");
    let bus = context.bus.clone();
    let (assessor, applier) = (rpc::channel(&bus, assessor)?, rpc::channel(&bus, applier)?);
    let services = [applier.clone(), assessor.clone()];
    let shard = Arc::new(Shard {
        id: format!("{:016x}", rand::random::<u64>()),
        outbox: bus.outbox(),
        is_caught_up: AtomicBool::new(false),
        store: Store::open(context.state_dir.join("planner")).await,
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
        () = context.shutdown.cancelled() => {}
    }
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), shard.outbox.drained()).await;
    shard.bus.beat(&shard.id, &Heartbeat { leaving: true, ..Heartbeat::default() }).await;
    shard.store.flush().await;
    Ok(())
}
