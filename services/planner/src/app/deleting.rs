//! Takes a deleted Application through its finalizers.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_api::OperationPhase;
use swell_proto::{Deletion, DeletionProgress};
use swell_shard::to_json;
use swell_sync::{
    Phase, Plan, Targets, deletion,
    gate::{Approvals, Prunes},
    machine::Progress,
};
use swell_util::Backoff;
use tonic::Status;

use super::{App, rendered::Slot, spec::Spec};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    #[default]
    PreDelete,
    Cascade,
    PostDelete,
    Done,
}

type Planned = (Plan, Prunes);

pub struct Deleting {
    step: Step,
    waiting: String,
    error: String,
    retry_at: Option<Timestamp>,
    backoff: Backoff,
    pub approvals: Approvals,
}

impl Default for Deleting {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(180));
        Self {
            step: Step::default(),
            waiting: String::new(),
            error: String::new(),
            retry_at: None,
            backoff,
            approvals: Approvals::default(),
        }
    }
}

impl Deleting {
    /// Takes in what an earlier holder of the cluster reported.
    pub fn learn(&mut self, reported: Option<&DeletionProgress>) {
        if let Some(reported) = reported.filter(|_| self.approvals.is_unused()) {
            self.approvals = serde_json::from_str(&reported.approvals_json).unwrap_or_default();
        }
        self.step = self.step.max(match reported {
            Some(reported) if reported.done => Step::Done,
            Some(reported) if reported.pre_delete_done => Step::Cascade,
            _ => Step::PreDelete,
        });
    }

    pub fn record(&mut self, progress: Progress) {
        self.waiting = progress.wait.map(|wait| wait.message).unwrap_or_default();
        let Some(ending) = progress.ending else { return };
        match ending.reason.phase() {
            // The cascade is over only when a fresh look finds nothing left.
            OperationPhase::Succeeded if self.step == Step::Cascade => self.error.clear(),
            OperationPhase::Succeeded => self.advance(),
            phase if phase.is_failure() => {
                self.error = ending.message;
                self.retry_at = Timestamp::now().checked_add(self.backoff.next_delay()).ok();
            }
            _ => {}
        }
    }

    fn advance(&mut self) {
        let step = match self.step {
            Step::PreDelete => Step::Cascade,
            Step::Cascade => Step::PostDelete,
            Step::PostDelete | Step::Done => Step::Done,
        };
        *self = Self { step, ..Self::default() };
    }

    pub fn progress(&self) -> DeletionProgress {
        let (waiting, error) = (self.waiting.clone(), self.error.clone());
        let approvals_json = if self.approvals.is_unused() { String::new() } else { to_json(&self.approvals) };
        DeletionProgress {
            done: self.step == Step::Done,
            pre_delete_done: self.step > Step::PreDelete,
            waiting,
            error,
            approvals_json,
        }
    }

    pub fn fail(&mut self, error: String) {
        self.error = error;
    }
}

impl App {
    pub(super) async fn delete(&mut self, spec: &Spec, deletion: &Deletion, slot: &Slot) -> Result<(), Status> {
        if self.execution.is_some() {
            return Ok(());
        }
        // The cascade removes whatever hooks an interrupted operation has left.
        self.conclude(OperationPhase::Failed, "Operation terminated: the Application is being deleted", false);
        self.deleting.waiting =
            spec.intent.dependencies.as_ref().map(|dependents| dependents.waiting.clone()).unwrap_or_default();
        if !self.deleting.waiting.is_empty() {
            return Ok(());
        }
        if let Some(retry_at) = self.deleting.retry_at.filter(|retry_at| *retry_at > Timestamp::now()) {
            self.wake_by(Some(retry_at));
            return Ok(());
        }
        while self.deleting.step != Step::Done && self.may_execute() {
            let planned = match self.deleting.step {
                _ if spec.error.is_some() => Err(spec.error.clone().unwrap_or_default()),
                Step::PreDelete if deletion.pre_delete_hooks => self.plan_hooks(spec, slot, Phase::PreDelete).await?,
                Step::Cascade if !deletion.propagation.is_empty() => {
                    self.plan_cascade(spec, &deletion.propagation).await?
                }
                Step::PostDelete if deletion.post_delete_hooks => {
                    self.plan_hooks(spec, slot, Phase::PostDelete).await?
                }
                _ => Ok(Some(Planned::default())),
            };
            match planned {
                Ok(Some((plan, _))) if plan.tasks.is_empty() => self.deleting.advance(),
                Ok(Some((plan, prunes))) => {
                    return self
                        .execute(plan, prunes, None, Arc::default(), |app, keys, prunes| {
                            app.deletion_control(spec, keys, prunes)
                        })
                        .await;
                }
                Ok(None) => break,
                Err(error) => {
                    self.deleting.fail(error);
                    self.wake_in(Duration::from_secs(30));
                    break;
                }
            }
        }
        Ok(())
    }

    async fn plan_cascade(
        &mut self,
        spec: &Spec,
        propagation: &str,
    ) -> Result<Result<Option<Planned>, String>, Status> {
        let nothing = Targets::default();
        let view = self.observe(spec, &nothing).await?;
        Ok(view.and_then(|view| {
            let comparison = self.compare(spec, &nothing, &view)?;
            self.pruning.is_open = comparison.has_open_prunes(&spec.scope);
            let plan = deletion::cascade(&spec.scope, &comparison, propagation);
            let prunes = Prunes::of(&plan, &comparison);
            Ok(Some((plan, prunes)))
        }))
    }

    /// With the repository gone, the last render serves. Hooks are never skipped for want of one: they
    /// may be what takes the backup.
    async fn plan_hooks(
        &mut self,
        spec: &Spec,
        slot: &Slot,
        phase: Phase,
    ) -> Result<Result<Option<Planned>, String>, Status> {
        let rendered = match (&self.target, slot) {
            (Some(rendered), _) => rendered.clone(),
            (None, Slot::Failed(_, error)) => {
                let finalizer = if phase == Phase::PreDelete {
                    swell_api::names::PRE_DELETE_FINALIZER
                } else {
                    swell_api::names::POST_DELETE_FINALIZER
                };
                return Ok(Err(format!(
                    "cannot render the {} hooks: {error}. To go on without them, remove the finalizer {finalizer}",
                    phase.name()
                )));
            }
            (None, _) => return Ok(Ok(None)),
        };
        // A hook may repeat a kept password.
        let rendered = match self.keep_generated(spec, &rendered, &swell_generated::Regenerate::Nothing).await? {
            Ok(rendered) => rendered,
            Err(error) => return Ok(Err(error)),
        };
        let view = self.observe(spec, &rendered.targets).await?;
        Ok(view.and_then(|view| {
            let comparison = self.compare(spec, &rendered.targets, &view)?;
            let plan = deletion::hooks(&spec.scope, &comparison, rendered.manifests(), phase, rendered.revision())
                .map_err(|ending| ending.message)?;
            Ok(Some((plan, Prunes::default())))
        }))
    }
}
