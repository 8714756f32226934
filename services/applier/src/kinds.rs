//! Finds the path of a task's kind, asking the cluster once for each API version.

use std::collections::HashMap;

use swell_cluster::{ApiError, ApiResource, Client, Resource};
use swell_sync::{Task, refusal};
use swell_util::WeakMap;
use tokio::sync::Mutex;

/// This cache holds the API resources of one cluster, by group, version and kind.
#[derive(Default)]
pub struct Kinds {
    found: parking_lot::Mutex<HashMap<(String, String, String), ApiResource>>,
    /// By group: sixteen first writes need one question between them, and a group whose server hangs
    /// holds up no other.
    asking: WeakMap<String, Mutex<()>>,
}

fn identity(task: &Task) -> (String, String, String) {
    (task.key.group.clone(), task.version.clone(), task.key.kind.clone())
}

impl Kinds {
    pub async fn resource(&self, client: &Client, task: &Task) -> Result<Resource, ApiError> {
        let known = || self.found.lock().get(&identity(task)).cloned();
        if known().is_none() {
            let turn = self.asking.get_or_insert_with(&task.key.group, Mutex::default);
            let _turn = turn.lock().await;
            if known().is_none() {
                self.ask(client, task).await?;
            }
        }
        let found = known().ok_or_else(|| unknown(task))?;
        if found.namespaced == task.key.namespace.is_empty() {
            // The project was asked about the wrong scope. The next attempt is planned with the right one.
            self.forget(task);
            return Err(unknown(task));
        }
        Ok(found.resource)
    }

    /// For when its path has stopped answering.
    pub fn forget(&self, task: &Task) {
        self.found.lock().remove(&identity(task));
    }

    async fn ask(&self, client: &Client, task: &Task) -> Result<(), ApiError> {
        for served in client.discover_version(&task.key.group, &task.version).await? {
            let identity = (task.key.group.clone(), task.version.clone(), served.resource.kind.clone());
            self.found.lock().insert(identity, served);
        }
        Ok(())
    }
}

pub fn unknown(task: &Task) -> ApiError {
    ApiError::local(404, refusal::unknown_kind(task))
}
