//! Carries plans out: the only writer to target clusters.
//!
//! It chooses nothing. The order of steps is [`swell_sync::machine`]'s, and every write is fenced: take
//! the object's version, then check the Lease, then write with that version as a precondition.

mod credentials;
mod edit;
mod execute;
mod held_lease;
mod ignored;
mod judge;
mod kinds;
mod lease;
mod locking;
mod locks;
mod read;
mod records;
mod remove;
mod replicas;
mod service;
mod write;

use std::net::SocketAddr;

use swell_cluster::Hub;
use swell_proto::{
    applier_server::ApplierServer, editor_server::EditorServer, health_assessor_client::HealthAssessorClient,
    locks_server::LocksServer,
};
use swell_service::{Context, rpc};
use tokio::net::TcpListener;
use tonic::service::Routes;

pub async fn run(listener: TcpListener, assessor: SocketAddr, context: Context, hub: Hub) -> anyhow::Result<()> {
    let assessor = HealthAssessorClient::new(rpc::channel(&context.bus, assessor)?)
        .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let service = service::Service::new(hub, context.bus.spoke(), assessor, context.shutdown.clone());
    let (hold_calls, connections) = (service.hold_calls(), service.connections());
    let editor = EditorServer::new(service.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let locks = LocksServer::new(service.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let server = ApplierServer::new(service).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    context.readiness.register("applier").set();
    let answers = credentials::answer_forever(context.bus.clone(), connections);
    tokio::select! {
        served = rpc::serve(listener, Routes::new(server).add_service(editor).add_service(locks), &context) => served?,
        // A spoke has no cluster's credentials but its own.
        Err(error) = answers, if context.bus.spoke().is_none() => return Err(error),
    }

    // Giving the Leases up lets a successor start at once.
    hold_calls.close();
    hold_calls.wait().await;
    Ok(())
}
