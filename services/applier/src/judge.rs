//! Asks the API server whether applying a manifest would change anything.

use swell_drift::{Comparer, Prediction, fingerprint, ignore::Rules, is_built_in};
use swell_manifest::Object;
use swell_proto::Judgement;
use swell_shard::Wire;
use swell_sync::{Method, Task, Writing, refusal::breaks_schema};

use crate::{
    held_lease::Failure,
    write::{Basis, Draft, Writer, fold, refusal_of},
};

impl Writer {
    /// Fails only if the cluster does not answer.
    pub async fn judge(&self, task: &Task) -> Result<Judgement, Failure> {
        let mut judgement = Judgement { key: Some(task.key.encode()), ..Judgement::default() };
        let mut basis = Basis::Absent;
        let error = match self.compare(task, &mut basis).await {
            Ok(prediction) => {
                judgement.in_sync = prediction.is_some_and(|prediction| !prediction.differs);
                None
            }
            Err(Failure::Api(error)) if !error.is_unanswered() => Some(error),
            Err(failure) => return Err(failure),
        };
        if let Some(live) = basis.object() {
            judgement.resource_version = live.resource_version().into();
            judgement.fingerprint = fingerprint(live);
        }
        if let Some(error) = error {
            // Calling this drift would be a false alarm; calling it an error would block the commit
            // that mends the webhook. A policy that refuses an unchanged object is no drift either.
            let is_about_manifest = error.message.contains("is invalid") || breaks_schema(&error.message);
            judgement.guessed = !is_about_manifest;
            if judgement.guessed
                && let Some(live) = basis.object().cloned()
            {
                let (plan, own) = (self.plan.clone(), task.clone());
                let guess =
                    move |rules: &Rules| Ok(comparer(&plan.writing, &own, rules).looks_applied(&own.manifest, &live));
                judgement.in_sync = self.respected.run(&task.key, guess).await.unwrap_or_default();
            }
            let refusal = refusal_of(&error, task);
            judgement.set_failure(refusal.failure.into());
            judgement.refusal = refusal.message;
        }
        Ok(judgement)
    }

    pub async fn read_only(&self, task: &Task, basis: &mut Basis) -> Result<(), Failure> {
        let resource = self.held_lease.kinds.resource(&self.held_lease.reader, task).await?;
        *basis = self.read(&resource, task).await?;
        Ok(())
    }

    /// Leaves the live object in `basis`. `None` if there is none, or if it must be created anew.
    pub async fn compare(&self, task: &Task, basis: &mut Basis) -> Result<Option<Prediction>, Failure> {
        let resource = self.held_lease.kinds.resource(&self.held_lease.reader, task).await?;
        let mut tries = 0;
        loop {
            *basis = self.read(&resource, task).await?;
            if let Some(live) = basis.object().filter(|live| task.leaves(live)) {
                return Ok(Some(Prediction { live: live.clone(), predicted: live.clone(), differs: false }));
            }
            let mut draft = Draft::new(task);
            let answer = self.preview(&resource, task, &mut draft, basis).await?;
            let (Some(live), false) = (basis.object(), answer.is_null()) else { return Ok(None) };
            let is_same_version = answer.resource_version() == live.resource_version();
            let manifest = self.with_replicas(task, &draft.manifest, live).await?;
            let (plan, own, live) = (self.plan.clone(), task.clone(), live.clone());
            let predict = move |rules: &Rules| comparer(&plan.writing, &own, rules).predict(&manifest, &live, answer);
            let mut prediction = self.respected.run(&task.key, predict).await?;
            prediction.differs |= draft.needs_repair;
            // A change between the read and the dry run may be all the difference.
            tries += 1;
            if !prediction.differs || is_same_version || tries == 3 {
                return Ok(Some(prediction));
            }
        }
    }
}

fn comparer<'a>(writing: &'a Writing, task: &'a Task, ignored: &'a Rules) -> Comparer<'a> {
    Comparer {
        ignored,
        fold: fold(writing, task, false),
        webhook_changes: writing.compare_webhook_changes,
        status: writing.compare_custom_status && !is_built_in(&task.key.group),
        legacy_label: (writing.tracking.method != Method::Label).then_some((&writing.tracking.label, &writing.app)),
    }
}
