//! Finds the path of a task's kind, asking the cluster once for each API version.

use std::collections::HashMap;

use swell_cluster::{ApiError, Client, Resource};
use swell_manifest::Object;
use swell_sync::{Task, refusal};
use tokio::sync::Mutex;

#[derive(Clone)]
struct Found {
    resource: Resource,
    namespaced: bool,
}

#[derive(Default)]
pub struct Kinds {
    found: parking_lot::Mutex<HashMap<(String, String, String), Found>>,
    /// By group: sixteen first writes need one question between them, and a group whose server hangs
    /// holds up no other.
    asking: parking_lot::Mutex<HashMap<String, std::sync::Arc<Mutex<()>>>>,
}

fn identity(task: &Task) -> (String, String, String) {
    (task.key.group.clone(), task.version.clone(), task.key.kind.clone())
}

impl Kinds {
    pub async fn resource(&self, client: &Client, task: &Task) -> Result<Resource, ApiError> {
        let known = || self.found.lock().get(&identity(task)).cloned();
        if known().is_none() {
            let turn = self.asking.lock().entry(task.key.group.clone()).or_default().clone();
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
        let group = &task.key.group;
        let path = Resource::new(group, &task.version, "", "").collection_path("");
        let listing = match client.read(path.trim_end_matches('/'), "application/json").await {
            Err(error) if error.is_not_found() => return Ok(()),
            listing => listing?,
        };
        let mut found = self.found.lock();
        for entry in listing.list_at("/resources").iter().filter(|entry| !entry.str_at("/name").contains('/')) {
            let resource = Resource::new(group, &task.version, entry.kind(), entry.str_at("/name"));
            found.insert(
                (group.clone(), task.version.clone(), resource.kind.clone()),
                Found { resource, namespaced: entry["namespaced"] == true },
            );
        }
        Ok(())
    }
}

pub fn unknown(task: &Task) -> ApiError {
    ApiError { code: 404, message: refusal::unknown_kind(task) }
}
