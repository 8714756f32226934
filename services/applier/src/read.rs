//! Reads live objects whole for the planner, which takes the values of generated fields from them.

use serde_json::Value;
use swell_shard::to_json;
use swell_sync::Task;
use tonic::Status;

use crate::{
    execute::deposed,
    tenure::Failure,
    write::{Basis, Writer},
};

impl Writer {
    /// The object as JSON, or `null` if it or its kind does not exist.
    pub async fn live_body(&self, task: Task) -> Result<String, Status> {
        let _turn = self.turns.take().await;
        let mut basis = Basis::Absent;
        match self.read_only(&task, &mut basis).await {
            Ok(()) => Ok(to_json(basis.object().unwrap_or(&Value::Null))),
            Err(Failure::Deposed) => Err(deposed()),
            Err(Failure::Api(error)) if error.is_not_found() => Ok(to_json(&Value::Null)),
            Err(Failure::Api(error)) if error.is_unanswered() => Err(Status::unavailable(error.message)),
            Err(Failure::Api(error)) => {
                Err(Status::failed_precondition(format!("cannot read {}: {}", task.key, error.message)))
            }
        }
    }
}
