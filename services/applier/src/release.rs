//! Keeps Helm's records in step with a release's marker.
//!
//! The records change first. A crash before the marker follows leaves work to do, and doing it again changes no record.

use jiff::Timestamp;
use swell_cluster::{ApiError, Resource};
use swell_manifest::{Object, ObjectKey};
use swell_release::{Change, Event, History, Marker, ReleaseBusy, selector};
use swell_sync::{
    Plan, Task,
    gate::{Cause, Fate, Neighbours, fate},
    machine::Outcome,
};

use crate::{
    remove::retry_while_stale,
    tenure::{Failure, Fenced, Tenure},
    write::{Basis, HOUSEKEEPING, Writer},
};

fn refusal(error: impl ToString) -> ApiError {
    ApiError::local(400, error)
}

async fn history(tenure: &Tenure, marker: &Task) -> Result<History, ApiError> {
    let release = marker.release().unwrap_or_default();
    let path = Resource::secrets().collection_path(&marker.key.namespace);
    let mut list =
        tenure.reader.read(&format!("{path}?labelSelector={}", selector(release)), "application/json").await?;
    let mut secrets = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    for secret in &mut secrets {
        (secret["apiVersion"], secret["kind"]) = ("v1".into(), "Secret".into());
    }
    Ok(History::new(release, secrets))
}

/// The markers that make a new revision, for [`swell_sync::release::fit`].
pub async fn events(tenure: &Tenure, plan: &Plan) -> Result<Vec<(usize, Event)>, ApiError> {
    let tenure = tenure.acting_as(&plan.writing.user);
    let mut events = Vec::new();
    for (index, task) in plan.tasks.iter().enumerate().filter(|(_, task)| task.writes_marker()) {
        let marker = Marker::read(&task.manifest, &plan.writing.app).map_err(refusal)?;
        let _turn = tenure.requests.acquire().await;
        let history = history(&tenure, task).await?;
        // An attempt that is under way fails at the marker instead, so that its hooks are let go.
        if plan.resumed.is_empty() {
            history.check_idle().map_err(refusal)?;
        }
        events.extend(history.event(&marker, task.in_sync_at.is_some()).map(|event| (index, event)));
    }
    Ok(events)
}

impl Writer {
    pub async fn write_marker(&self, task: &Task) -> Result<Outcome, Failure> {
        let marker = &Marker::read(&task.manifest, &self.plan.writing.app).map_err(refusal)?;
        let _only_writer = self.tenure.lock_release(&task.key).await;
        let basis = self.read(&Resource::secrets(), task).await?;
        if let Some(outcome) = basis.object().and_then(|object| self.stand_aside(task, object)) {
            return Ok(outcome);
        }
        let deploy = |history: History| history.deploy(marker, task.in_sync_at.is_some(), Timestamp::now());
        self.change_records(task, deploy).await?;
        self.write(task, basis.object().map(|object| *self.record(object))).await
    }

    pub async fn prune_marker(&self, task: &Task, neighbours: &Neighbours) -> Result<Outcome, Failure> {
        let _only_writer = self.tenure.lock_release(&task.key).await;
        let Basis::Read(object) = self.read(&Resource::secrets(), task).await? else { return Ok(Outcome::Gone) };
        let live = *self.record(&object);
        if matches!(self.plan.fate(task, &live, neighbours), Fate::Delete(_)) {
            self.change_records(task, |history| Ok(history.uninstall())).await?;
        }
        self.prune(task, Some(live), neighbours).await
    }

    async fn change_records(
        &self,
        task: &Task,
        decide: impl Fn(History) -> Result<Vec<Change>, ReleaseBusy> + Copy,
    ) -> Result<(), Failure> {
        retry_while_stale(|| async move {
            for change in decide(history(&self.tenure, task).await?).map_err(refusal)? {
                self.change_record(task, &change).await?;
            }
            Ok(())
        })
        .await
    }

    async fn change_record(&self, marker: &Task, change: &Change) -> Result<(), Failure> {
        let decided;
        let (secret, write) = match change {
            Change::Create(secret) => (secret, Fenced::Create(secret)),
            Change::Replace(secret) => (secret, Fenced::Replace(secret)),
            Change::Delete(secret) => {
                let cause = Cause::ReleaseRecord { release: marker.release().unwrap_or_default() };
                decided = fate(&ObjectKey::of(secret), &self.record(secret), cause, &Neighbours::default());
                let Fate::Delete(permit) = &decided else { return Ok(()) };
                (secret, Fenced::Delete(permit, "Background"))
            }
        };
        match self.tenure.write(&Resource::secrets(), &ObjectKey::of(secret), write, HOUSEKEEPING).await {
            // An old record that has gone needs no change.
            Err(Failure::Api(error)) if error.is_not_found() && !secret.uid().is_empty() => Ok(()),
            result => result.map(drop),
        }
    }
}
