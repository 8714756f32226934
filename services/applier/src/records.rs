//! Keeps an object's records in step with it. [`swell_sync::records`] decides what is written.
//!
//! The records change first. A crash before the object follows leaves work to do, and doing it again changes no record.

use jiff::Timestamp;
use serde_json::Value;
use swell_cluster::{ApiError, Resource};
use swell_manifest::ObjectKey;
use swell_sync::{
    Plan, Revision, Task,
    gate::{Fate, Neighbours, Propagation},
    machine::Outcome,
    records::{self, RecordError, RecordWrite},
};

use crate::{
    held_lease::{Failure, Fenced, HeldLease},
    remove::retry_while_stale,
    write::{Basis, HOUSEKEEPING, Writer},
};

fn refused(error: RecordError) -> ApiError {
    ApiError::local(400, error)
}

async fn list(held_lease: &HeldLease, task: &Task) -> Result<Vec<Value>, ApiError> {
    let Some(selector) = &task.records else { return Ok(Vec::new()) };
    let path = Resource::secrets().collection_path(&task.key.namespace);
    let mut list = held_lease.reader.read(&format!("{path}?labelSelector={selector}"), "application/json").await?;
    let mut secrets = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    for secret in &mut secrets {
        secret["apiVersion"] = "v1".into();
        secret["kind"] = "Secret".into();
    }
    Ok(secrets)
}

/// Returns the tasks that add a record, for [`records::fit`], or the first whose records cannot be written.
pub async fn next_revisions(held_lease: &HeldLease, plan: &Plan) -> Result<Vec<(usize, Revision)>, (usize, ApiError)> {
    let mut revisions = Vec::new();
    for (index, task) in plan.tasks.iter().enumerate().filter(|(_, task)| task.writes_records()) {
        let _permit = held_lease.requests.acquire().await;
        let listed = list(&held_lease.acting_as(&plan.writing.user), task).await;
        let next = listed.and_then(|listed| records::next_revision(plan, task, listed).map_err(refused));
        revisions.extend(next.map_err(|error| (index, error))?.map(|revision| (index, revision)));
    }
    Ok(revisions)
}

impl Writer {
    pub async fn write_with_records(&self, task: &Task) -> Result<Outcome, Failure> {
        let _only_writer = self.held_lease.lock_records(&task.key).await;
        let basis = self.read(&Resource::secrets(), task).await?;
        if let Some(outcome) = basis.object().and_then(|object| self.stand_aside(task, object)) {
            return Ok(outcome);
        }
        self.change_records(task, |listed| records::before_write(&self.plan, task, listed, Timestamp::now())).await?;
        self.write(task, basis.object().map(|object| *self.record(object))).await
    }

    pub async fn prune_with_records(&self, task: &Task, neighbours: &Neighbours) -> Result<Outcome, Failure> {
        let _only_writer = self.held_lease.lock_records(&task.key).await;
        let Basis::Read(object) = self.read(&Resource::secrets(), task).await? else { return Ok(Outcome::Gone) };
        let live = *self.record(&object);
        if matches!(self.plan.fate(task, &live, neighbours), Fate::Delete(_)) {
            self.change_records(task, |listed| Ok(records::before_prune(&self.plan, task, listed))).await?;
        }
        self.prune(task, Some(live), neighbours).await
    }

    async fn change_records(
        &self,
        task: &Task,
        decide: impl Fn(Vec<Value>) -> Result<Vec<RecordWrite>, RecordError> + Copy,
    ) -> Result<(), Failure> {
        retry_while_stale(|| async move {
            for write in decide(list(&self.held_lease, task).await?).map_err(refused)? {
                self.change_record(&write).await?;
            }
            Ok(())
        })
        .await
    }

    async fn change_record(&self, write: &RecordWrite) -> Result<(), Failure> {
        let (key, request) = match write {
            RecordWrite::Create(secret) => (ObjectKey::of(secret), Fenced::Create(secret)),
            RecordWrite::Replace(secret) => (ObjectKey::of(secret), Fenced::Replace(secret)),
            RecordWrite::Delete(key, permit) => (key.clone(), Fenced::Delete(permit, Propagation::Background)),
        };
        match self.held_lease.write(&Resource::secrets(), &key, request, HOUSEKEEPING).await {
            // An old record that has gone needs no change.
            Err(Failure::Api(error)) if error.is_not_found() && !matches!(write, RecordWrite::Create(_)) => Ok(()),
            result => result.map(drop),
        }
    }
}
