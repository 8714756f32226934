//! Watches clusters, judges health and serves live state.
//!
//! It keeps a small record of each object, never the object, and decides nothing about syncing.

mod caches;
mod claims;
mod cluster;
mod discovery;
mod index;
mod inspect;
mod kinds;
mod lease;
mod lineage;
mod metrics;
mod observe;
mod searches;
mod service;
mod summaries;
mod sweep;
mod tree;
mod wakeups;

use swell_cluster::Hub;
use swell_health::ScriptFolder;
use swell_proto::{health_assessor_server::HealthAssessorServer, inspector_server::InspectorServer};
use swell_service::{Context, rpc};
use tokio::net::TcpListener;
use tonic::service::Routes;

/// The scripts of `folder` apply where the settings have none.
pub async fn run(listener: TcpListener, folder: ScriptFolder, context: Context, hub: Hub) -> anyhow::Result<()> {
    let service = service::Service(caches::Caches::new(hub, &context.bus, folder));
    let inspector = InspectorServer::new(service.clone()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let server = HealthAssessorServer::new(service).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    context.readiness.register("health-assessor").set();
    rpc::serve(listener, Routes::new(server).add_service(inspector), &context).await
}
