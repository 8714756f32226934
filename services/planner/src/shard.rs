//! What all of the planner's tasks use.

use swell_bus::{Bus, Outbox};
use swell_proto::{
    applier_client::ApplierClient, editor_client::EditorClient, health_assessor_client::HealthAssessorClient,
    inspector_client::InspectorClient, locks_client::LocksClient,
};
use swell_service::rpc;

use crate::cache::Cache;

/// A `Shard` holds this process's connections to the bus, to its disk, and to the shard's other two services.
pub struct Shard {
    /// It tells this process's reports from a predecessor's.
    pub id: String,
    pub bus: Bus,
    pub outbox: Outbox,
    pub cache: Cache,
    pub assessor: HealthAssessorClient<rpc::Channel>,
    pub inspector: InspectorClient<rpc::Channel>,
    pub applier: ApplierClient<rpc::Channel>,
    pub editor: EditorClient<rpc::Channel>,
    pub locks: LocksClient<rpc::Channel>,
}
