//! Hands a workload's replica count over to its autoscaler.
//!
//! An apply resets a field that has left the manifest, so the count would drop to 1. It is sent along instead, until
//! the autoscaler's first change has made the field its own.

use serde_json::Value;
use swell_cluster::{ApiError, Resource};
use swell_manifest::Object;
use swell_sync::{Task, autoscaling::scaled_by};

use crate::write::{Writer, fold, may_reset_replicas};

impl Writer {
    /// The manifest, with the live count if the write would reset it under an autoscaler.
    pub async fn with_replicas(&self, task: &Task, manifest: &Value, live: &Value) -> Result<Value, ApiError> {
        let mut manifest = manifest.clone();
        if let Some(count) = live.at("/spec/replicas")
            && may_reset_replicas(task)
            && (task.replace || fold(&self.plan.writing, task, false).fields(live).at("/f:spec/f:replicas").is_some())
            && (task.autoscaled || self.has_autoscaler(task).await?)
        {
            manifest["spec"]["replicas"] = count.clone();
        }
        Ok(manifest)
    }

    /// Looks for one that something else has deployed.
    async fn has_autoscaler(&self, task: &Task) -> Result<bool, ApiError> {
        let resource = Resource::new("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
        match self.held_lease.reader.list(&resource, &task.key.namespace, "").await {
            Ok(autoscalers) => Ok(autoscalers.iter().filter_map(scaled_by).any(|scaled| scaled == task.key)),
            // An account that may not see autoscalers still deploys.
            Err(error) if error.is_forbidden() || error.is_not_found() => Ok(false),
            Err(error) => Err(error),
        }
    }
}
