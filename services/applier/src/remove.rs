//! Everything that deletes: prunes, hooks, and objects that stand in the way of a write.

use serde_json::{Value, json};
use swell_api::names;
use swell_cluster::{Patch, Resource, WriteOptions};
use swell_manifest::Object;
use swell_sync::{
    Live, Task, fence,
    gate::{Fate, Neighbours, Propagation},
    machine::Outcome,
    refusal::Refusal,
};

use crate::{
    held_lease::{Failure, Fenced, is_stale},
    write::{Basis, HOUSEKEEPING, MAX_ATTEMPTS, Writer},
};

impl Writer {
    /// Whether it may go is decided on the very version that is deleted.
    pub async fn prune(&self, task: &Task, seen: Option<Live>, neighbours: &Neighbours) -> Result<Outcome, Failure> {
        let resource = &self.resource(task).await?;
        let mut seen = seen.filter(|live| !live.hook);
        retry_while_stale(|| self.prune_once(resource, task, seen.take(), neighbours)).await
    }

    async fn prune_once(
        &self,
        resource: &Resource,
        task: &Task,
        seen: Option<Live>,
        neighbours: &Neighbours,
    ) -> Result<Outcome, Failure> {
        let (fate, propagation) = (|live: &Live| self.plan.fate(task, live, neighbours), self.plan.propagation);
        if let Some(live) = seen {
            return self.delete(resource, task, &live, fate(&live), propagation).await;
        }
        let Basis::Read(object) = self.read(resource, task).await? else { return Ok(Outcome::Gone) };
        match fate(&self.record(&object)).reason() {
            Some(why) => Ok(Outcome::Spared(why)),
            None => self.unblock_and_delete(resource, task, &object, fate, propagation).await,
        }
    }

    /// Lifts the finalizer of this run's hook, and with `discard` deletes it.
    pub async fn let_go(&self, task: &Task, discard: bool) -> Result<Outcome, Failure> {
        let resource = &self.resource(task).await?;
        retry_while_stale(|| async move {
            let basis = self.read(resource, task).await?;
            match basis.object().filter(|object| self.plan.started(task, &self.record(object))) {
                Some(object) if discard => self.make_way(resource, task, object).await,
                Some(object) => self.remove_finalizer(resource, task, object).await.map(|_| Outcome::Done),
                None => Ok(Outcome::Done),
            }
        })
        .await
    }

    /// Deletes an object so that it can be created anew. Its Pods need not be gone first.
    pub async fn make_way(&self, resource: &Resource, task: &Task, object: &Value) -> Result<Outcome, Failure> {
        let fate = |live: &Live| self.plan.fate_in_the_way(task, live);
        Ok(match self.unblock_and_delete(resource, task, object, fate, Propagation::Background).await? {
            Outcome::Gone => Outcome::Deleted { uid: object.uid().into() },
            Outcome::Spared(why) => Outcome::Refused(Refusal::permanent(format!("it cannot be replaced: {why}"))),
            outcome => outcome,
        })
    }

    /// Lifting the finalizer makes a new version, so the gate is asked afterwards.
    async fn unblock_and_delete(
        &self,
        resource: &Resource,
        task: &Task,
        object: &Value,
        fate: impl Fn(&Live) -> Fate,
        propagation: Propagation,
    ) -> Result<Outcome, Failure> {
        let Some(object) = self.remove_finalizer(resource, task, object).await? else { return Ok(Outcome::Gone) };
        let live = self.record(&object);
        self.delete(resource, task, &live, fate(&live), propagation).await
    }

    /// Returns the object without the hook finalizer, unless it has gone.
    async fn remove_finalizer(
        &self,
        resource: &Resource,
        task: &Task,
        object: &Value,
    ) -> Result<Option<Value>, Failure> {
        let finalizers = object.list_at("/metadata/finalizers");
        let others: Vec<_> = finalizers.iter().filter(|finalizer| *finalizer != names::HOOK_FINALIZER).collect();
        if others.len() == finalizers.len() {
            return Ok(Some(object.clone()));
        }
        let patch = fence::if_unchanged(json!({"metadata": {"finalizers": others}}), object);
        match self.held_lease.write(resource, &task.key, Fenced::Patch(Patch::Merge, &patch), HOUSEKEEPING).await {
            Err(Failure::Api(error)) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    async fn delete(
        &self,
        resource: &Resource,
        task: &Task,
        live: &Live,
        fate: Fate,
        propagation: Propagation,
    ) -> Result<Outcome, Failure> {
        let Fate::Delete(permit) = &fate else { return Ok(Outcome::Spared(fate.reason().unwrap_or_default())) };
        if !live.terminating {
            let request = Fenced::Delete(permit, propagation);
            match self.held_lease.write(resource, &task.key, request, WriteOptions::default()).await {
                Err(Failure::Api(error)) if error.is_not_found() => {}
                result => {
                    result?;
                }
            }
        }
        Ok(Outcome::Deleted { uid: live.uid.clone() })
    }
}

pub async fn retry_while_stale<T, F: Future<Output = Result<T, Failure>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure> {
    for _ in 1..MAX_ATTEMPTS {
        match attempt().await {
            Err(Failure::Api(error)) if is_stale(&error) => {}
            result => return result,
        }
    }
    attempt().await
}
