//! Asks the API server whether applying a manifest would change anything.

use serde_json::Value;
use swell_drift::{Comparer, fingerprint, ignore::Rules, is_built_in};
use swell_manifest::Object;
use swell_proto::Judgement;
use swell_shard::Wire;
use swell_sync::{Method, Task, refusal};

use crate::{
    tenure::Failure,
    write::{Basis, Draft, Writer},
};

impl Writer {
    /// Fails only if the cluster does not answer.
    pub async fn judge(&self, task: &Task, ignored: &Rules) -> Result<Judgement, Failure> {
        let mut judgement = Judgement { key: Some(task.key.encode()), ..Judgement::default() };
        let mut basis = Basis::Absent;
        let error = match self.compare(task, ignored, &mut basis).await {
            Ok(in_sync) => {
                judgement.in_sync = in_sync;
                None
            }
            Err(Failure::Api(error)) if error.code != 0 => Some(error),
            Err(failure) => return Err(failure),
        };
        if let Some(live) = basis.object() {
            (judgement.resource_version, judgement.fingerprint) = (live.resource_version().into(), fingerprint(live));
        }
        if let Some(error) = error {
            // Calling this drift would be a false alarm; calling it an error would block the commit
            // that mends the webhook. A policy that refuses an unchanged object is no drift either.
            let is_about_manifest =
                error.message.contains("is invalid") || error.message.contains("failed to create typed patch");
            judgement.guessed = !is_about_manifest;
            judgement.in_sync = judgement.guessed
                && basis.object().is_some_and(|live| self.comparer(task, ignored).looks_applied(&task.manifest, live));
            judgement.refusal = refusal::redact(&error.message, &task.manifest);
        }
        Ok(judgement)
    }

    async fn compare(&self, task: &Task, ignored: &Rules, basis: &mut Basis) -> Result<bool, Failure> {
        let resource = self.tenure.kinds.resource(&self.tenure.reader, task).await?;
        *basis = self.read(&resource, task).await?;
        let mut tries = 0;
        loop {
            let mut draft = Draft::new(task);
            let answer = self.preview(&resource, task, &mut draft, basis).await?;
            let Some(live) = basis.object().filter(|_| !draft.needs_repair) else { return Ok(false) };
            let is_same_version = answer.resource_version() == live.resource_version();
            let differs = self.differs(task, ignored, &draft.manifest, live, answer)?;
            // A change between the read and the dry run may be all the difference.
            tries += 1;
            if !differs || is_same_version || tries == 3 {
                return Ok(!differs);
            }
            *basis = self.read(&resource, task).await?;
        }
    }

    fn differs(
        &self,
        task: &Task,
        ignored: &Rules,
        manifest: &Value,
        live: &Value,
        answer: Value,
    ) -> Result<bool, Failure> {
        let prediction = self.comparer(task, ignored).predict(manifest, live, answer);
        Ok(prediction.map_err(|message| swell_cluster::ApiError { code: 400, message })?.differs)
    }

    fn comparer<'a>(&'a self, task: &Task, ignored: &'a Rules) -> Comparer<'a> {
        let writing = &self.plan.writing;
        Comparer {
            ignored,
            fold: self.fold(false),
            webhook_changes: writing.compare_webhook_changes,
            status: writing.compare_custom_status && !is_built_in(&task.key.group),
            legacy_label: (writing.tracking.method != Method::Label).then_some((&writing.tracking.label, &writing.app)),
        }
    }
}
