//! Reads live objects whole for the planner, which takes the values of generated fields from them.

use serde_json::Value;
use swell_shard::to_json;
use swell_sync::Task;
use tonic::Status;

use crate::{
    held_lease::{Failure, deposed},
    write::{Basis, Writer},
};

impl Writer {
    /// The object as JSON, or `null` if it or its kind does not exist.
    pub async fn live_body(&self, task: Task) -> Result<String, Status> {
        let _permits = self.limits.acquire().await;
        let mut basis = Basis::Absent;
        match self.read_only(&task, &mut basis).await {
            Ok(()) => Ok(to_json(basis.object().unwrap_or(&Value::Null))),
            Err(Failure::Deposed) => Err(deposed()),
            Err(Failure::Api(error)) if error.is_not_found() => Ok(to_json(&Value::Null)),
            // The sync that creates the object may be the one that gives its user the right to read it.
            Err(Failure::Api(error)) if error.is_forbidden() && self.is_absent(&task).await => {
                Ok(to_json(&Value::Null))
            }
            Err(Failure::Api(error)) if error.is_unanswered() => Err(Status::unavailable(error.message)),
            Err(Failure::Api(error)) => {
                Err(Status::failed_precondition(format!("cannot read {}: {}", task.key, error.message)))
            }
        }
    }

    /// Asks with Swell's own rights. The Application's status tells its readers as much.
    async fn is_absent(&self, task: &Task) -> bool {
        let (kinds, client) = (&self.held_lease.kinds, &self.held_lease.own_reader);
        let Ok(resource) = kinds.resource(client, task).await else { return false };
        matches!(client.get(&resource, &task.key.namespace, &task.key.name).await, Ok(None))
    }
}
