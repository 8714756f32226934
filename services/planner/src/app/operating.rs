//! Starts, resumes and retries operations.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use swell_api::{Condition, OperationId, OperationPhase, OperationState, SyncCode, SyncResult};
use swell_bus::Bundle;
use swell_generated::Regenerate;
use swell_manifest::yaml;
use swell_proto::Desired;
use swell_sync::{
    Comparison, Request,
    auto::{self, Decision, Situation},
    gate::Prunes,
    refusal, retry,
};
use swell_telemetry::TraceParent;
use tonic::Status;

use super::{
    App,
    direction::Clearance,
    live::Probe,
    rendered::{Rendered, Slot, regeneration},
    spec::Spec,
};
use crate::mailbox::Letters;

impl App {
    /// Compares the target revision, reports, and starts an automatic sync if one is due.
    pub(super) async fn compare_and_sync(&mut self, spec: &Spec, rendered: &Arc<Rendered>) -> Result<(), Status> {
        let rendered = &match self.keep_generated(spec, rendered, &Regenerate::Nothing).await? {
            Ok(rendered) => rendered,
            Err(error) => return self.report_failure(spec, &rendered.desired, &error).await,
        };
        let view = match self.examine(spec, rendered).await? {
            Ok(view) => view,
            Err(error) => return self.report_failure(spec, &rendered.desired, &error).await,
        };
        let comparison = match self.compare(spec, &rendered.targets, &view) {
            Ok(comparison) => comparison,
            Err(error) => return self.report_failure(spec, &rendered.desired, &error).await,
        };
        self.pruning.is_open = comparison.has_open_prunes(&spec.scope);
        self.remember_files(&rendered.desired).await;
        let is_idle = self.journal.current().is_none();
        let condition = if is_idle { self.sync_automatically(spec, rendered, &comparison).await? } else { None };
        let starts = is_idle && self.journal.current().is_some();
        self.report_comparison(spec, rendered, &comparison, &view, condition);
        let slot = Slot::Ready(rendered.clone());
        if starts && !self.awaits_turn(spec, &slot) {
            self.launch(spec, &slot, rendered, &comparison).await?;
        }
        Ok(())
    }

    /// Begins an operation in the journal, or returns why not.
    async fn sync_automatically(
        &mut self,
        spec: &Spec,
        rendered: &Arc<Rendered>,
        comparison: &Comparison<'_>,
    ) -> Result<Option<Condition>, Status> {
        let (scope, now) = (&spec.scope, Timestamp::now());
        let is_synced = comparison.sync() == SyncCode::Synced;
        self.out_of_sync_since = (!is_synced).then(|| self.out_of_sync_since.unwrap_or(now));
        if is_synced {
            self.failure_probe = Probe::default();
        }
        let cause_cleared =
            !is_synced && scope.spec.automated().is_some() && self.has_cause_cleared(spec, rendered).await?;
        let wanted =
            SyncResult::of(scope.spec.all_sources(), &rendered.desired.revisions, scope.spec.is_multi_source());
        let (last, out_of_sync_since) = (self.journal.last(), self.out_of_sync_since.unwrap_or(now));
        let may_prune = self.may_prune();
        let operation = match auto::decide(&Situation {
            scope,
            comparison,
            wanted: &wanted,
            last,
            cause_cleared,
            may_prune,
            out_of_sync_since,
            now,
        }) {
            Decision::Nothing => return Ok(None),
            Decision::Refuse(why) => return Ok(Some(Condition::new(Condition::SYNC_ERROR, why))),
            Decision::BackOff { until, reason } => {
                self.wake_by(Some(until));
                return Ok(Some(Condition::new(Condition::WAITING, reason)));
            }
            Decision::Start(operation) => operation,
        };
        // The render's own conditions say what it waits for.
        if operation
            .sync
            .as_ref()
            .is_some_and(|sync| rendered.generated_refusal(spec, sync, &Regenerate::Nothing).is_some())
        {
            return Ok(None);
        }
        if let Some(why) = self.start_refusal(rendered) {
            return Ok(Some(Condition::new(Condition::WAITING, why)));
        }
        if let Some(why) = spec.window_refusal(false, None) {
            self.wake_by(spec.next_window_change());
            return Ok(Some(Condition::new(Condition::WAITING, format!("automatic sync is {why}"))));
        }

        // Undoing drift restores what was already allowed to go out.
        let is_heal = operation.sync.as_ref().is_some_and(|sync| sync.self_heal_attempts_count > 0);
        if let Some(why) = self.dependency_hold(spec, &wanted, true).filter(|_| !is_heal) {
            return Ok(Some(Condition::new(Condition::WAITING, why)));
        }

        let predecessor = self.journal.last().map(|last| last.id().to_string()).unwrap_or_default();
        let id = OperationId::derive(
            self.journal.next_sequence(),
            [&scope.uid, &predecessor, &rendered.desired.bundle].map(String::as_str),
        );
        let mut state = OperationState::begin(*operation, id, now.into());
        state.sync_result = Some(wanted);
        tracing::info!(operation = %id, revision = rendered.revision(), "starting an automatic sync");
        self.journal.begin(state);
        self.clearance = Clearance::Granted(id);
        self.operand = Some((id, rendered.clone()));
        Ok(None)
    }

    /// Asks, now and then, whether the writes that failed for a passing cause would now be accepted.
    async fn has_cause_cleared(&mut self, spec: &Spec, rendered: &Rendered) -> Result<bool, Status> {
        let last = self.journal.last().filter(|last| {
            (last.phase.is_failure() || last.awaits_retry()) && spec.scope.settings.retry_transient_failures
        });
        let failed: BTreeSet<_> =
            last.into_iter().flat_map(retry::transient_failures).map(|result| result.key()).collect();
        if failed.is_empty() {
            return Ok(false);
        }
        let is_due = self.failure_probe.fire(Timestamp::now());
        self.wake_by(self.failure_probe.due);
        if !is_due {
            return Ok(false);
        }
        let targets = rendered.targets.list.iter().enumerate();
        let indexes = targets
            .filter(|(_, target)| failed.contains(&target.key) && target.forbidden.is_none())
            .map(|(index, _)| index)
            .collect();
        Ok(!self
            .judge(spec, rendered, &indexes)
            .await?
            .iter()
            .any(|judgement| refusal::is_transient(&judgement.refusal)))
    }

    /// Gets the journal's unfinished operation running, unless it has to wait.
    pub(super) async fn continue_operation(
        &mut self,
        spec: &Spec,
        letters: &Letters,
        slot: &Slot,
    ) -> Result<(), Status> {
        self.journal.dequeue();
        while self.journal.current().is_some() && self.execution.is_none() {
            self.advance_operation(spec, letters, slot).await?;
            if self.journal.current().is_some() {
                return Ok(());
            }
            self.journal.dequeue();
        }
        if self.execution.is_none() {
            self.operand = None;
        }
        Ok(())
    }

    async fn advance_operation(&mut self, spec: &Spec, letters: &Letters, slot: &Slot) -> Result<(), Status> {
        let operand = self.find_operand(spec, letters, slot).await;
        if !self.may_resume(spec, slot, &operand) {
            return Ok(());
        }
        if let Some(swell_api::Ending { message, .. }) = self.stop(spec, slot) {
            // Only the applier can deal with hooks that may exist, and only with their manifests.
            let may_hold_hooks = self.journal.last().is_some_and(|state| !state.awaits_retry());
            if !(may_hold_hooks && matches!(operand, Slot::Ready(_))) {
                self.conclude(OperationPhase::Failed, &message, false);
                return Ok(());
            }
        }
        let Some(mut rendered) = self.await_retry(spec, slot, operand).await? else { return Ok(()) };
        if self.awaits_dependencies(spec, slot, &rendered) || !self.may_execute() || self.awaits_turn(spec, slot) {
            return Ok(());
        }
        rendered = match rendered.renew(spec, self.catalog()) {
            Ok(rendered) => rendered,
            Err(error) => {
                self.conclude(OperationPhase::Error, &format!("ComparisonError: {error}"), true);
                return Ok(());
            }
        };
        let regenerate = self.journal.last().map(|state| regeneration(&state.operation)).unwrap_or_default();
        let view = match self.keep_generated(spec, &rendered, &regenerate).await? {
            Ok(settled) => {
                rendered = settled;
                self.examine(spec, &rendered).await?
            }
            Err(error) => Err(error),
        };
        match view.as_ref().map_err(String::clone).and_then(|view| self.compare(spec, &rendered.targets, view)) {
            Ok(comparison) => self.launch(spec, slot, &rendered, &comparison).await,
            Err(error) => {
                // An attempt that is under way waits for the cluster, so that its hooks are not run again.
                match self.journal.current().filter(|state| !state.results().is_empty()) {
                    Some(state) => state.message = format!("waiting to resume: {error}"),
                    None => self.conclude(OperationPhase::Error, &format!("ComparisonError: {error}"), true),
                }
                Ok(())
            }
        }
    }

    /// A whole sync that was asked for waits as an automatic one does, until it has begun.
    fn awaits_dependencies(&mut self, spec: &Spec, target: &Slot, operand: &Rendered) -> bool {
        let is_held = |state: &&OperationState| {
            let is_whole = state.operation.sync.as_ref().is_some_and(|sync| !sync.dry_run && sync.resources.is_empty());
            is_whole && !state.operation.initiated_by.automated && state.results().is_empty()
        };
        let Some(wanted) = self.journal.last().filter(is_held).and_then(|state| state.sync_result.clone()) else {
            return false;
        };
        // Nothing follows a rollback to its commit.
        let is_newest = matches!(target, Slot::Ready(target) if target.desired.revisions == operand.desired.revisions)
            || self
                .journal
                .last()
                .and_then(|state| state.operation.sync.as_ref())
                .is_some_and(|sync| sync.revision.is_empty() && sync.revisions.is_empty());
        let hold = self.dependency_hold(spec, &wanted, is_newest);
        hold.zip(self.journal.current()).map(|(why, state)| state.message = why).is_some()
    }

    /// The manifests to go on with, once any retry is due.
    async fn await_retry(
        &mut self,
        spec: &Spec,
        target: &Slot,
        operand: Slot,
    ) -> Result<Option<Arc<Rendered>>, Status> {
        let due = self.journal.last().and_then(retry::due);
        if due.is_some_and(|due| due > Timestamp::now()) {
            let has_cleared = match &operand {
                Slot::Ready(rendered) => match rendered.renew(spec, self.catalog()) {
                    Ok(rendered) => self.has_cause_cleared(spec, &rendered).await?,
                    Err(_) => false,
                },
                Slot::Pending | Slot::Failed(..) => false,
            };
            if !has_cleared {
                self.wake_by(due);
                return Ok(None);
            }
        }
        let Some(state) = self.journal.current() else { return Ok(None) };
        if due.is_some() {
            retry::restart(state);
            if let (true, Slot::Ready(newest)) = (state.operation.retry.refresh, target) {
                let own = &spec.scope.spec;
                state.sync_result =
                    Some(SyncResult::of(own.all_sources(), &newest.desired.revisions, own.is_multi_source()));
                self.operand = Some((state.id(), newest.clone()));
                return Ok(Some(newest.clone()));
            }
        }
        match operand {
            Slot::Ready(rendered) => return Ok(Some(rendered)),
            Slot::Pending => state.message = "waiting for the manifests to be rendered".into(),
            Slot::Failed(_, error) => self.conclude(OperationPhase::Error, &format!("ComparisonError: {error}"), true),
        }
        Ok(None)
    }

    /// An operation keeps to the manifests that it began with, whatever has been committed since.
    async fn find_operand(&mut self, spec: &Spec, letters: &Letters, target: &Slot) -> Slot {
        let Some(state) = self.journal.last().cloned() else { return Slot::Pending };
        if let Some((_, operand)) = self.operand.as_ref().filter(|(id, _)| *id == state.id()) {
            return Slot::Ready(operand.clone());
        }
        let own = &spec.scope.spec;
        let is_same = |rendered: &Rendered| {
            let wanted = SyncResult::of(own.all_sources(), &rendered.desired.revisions, own.is_multi_source());
            state.sync_result.as_ref().is_some_and(|began| {
                began.all_revisions() == wanted.all_revisions() && auto::same_sources(began, &wanted)
            })
        };
        let inline = state.operation.sync.as_ref().map_or(&[][..], |sync| &sync.manifests);
        let operand = match target {
            _ if !inline.is_empty() => self.read_inline(spec, inline),
            Slot::Ready(rendered) if is_same(rendered) => Slot::Ready(rendered.clone()),
            _ if spec.recorded == Some(state.id()) => {
                self.load(spec, letters.pinned.as_ref(), &spec.intent.pinned_slot_id).await
            }
            _ => Slot::Pending,
        };
        if let (Slot::Ready(rendered), Some(state)) = (&operand, self.journal.current()) {
            let result = state.sync_result.get_or_insert_default();
            let resolved =
                SyncResult::of(result.all_sources(), &rendered.desired.revisions, !result.sources.is_empty());
            (result.revision, result.revisions) = (resolved.revision, resolved.revisions);
            self.operand = Some((state.id(), rendered.clone()));
        }
        operand
    }

    /// Manifests that came with the request, as from `argocd app sync --local`.
    fn read_inline(&self, spec: &Spec, texts: &[String]) -> Slot {
        let desired = Arc::new(Desired::default());
        let read = |(index, text): (usize, &String)| {
            yaml::read_one(text.as_bytes()).map_err(|error| format!("operation.sync.manifests[{index}]: {error}"))
        };
        let manifests = texts.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>();
        match manifests
            .and_then(|manifests| Rendered::new(desired.clone(), Bundle::pack(&manifests), spec, self.catalog()))
        {
            Ok(rendered) => Slot::Ready(Arc::new(rendered)),
            Err(error) => Slot::Failed(desired, error),
        }
    }

    async fn launch(
        &mut self,
        spec: &Spec,
        target: &Slot,
        rendered: &Rendered,
        comparison: &Comparison<'_>,
    ) -> Result<(), Status> {
        let Some(state) = self.journal.current() else { return Ok(()) };
        let (id, sync) = (state.id(), state.operation.sync.clone().unwrap_or_default());
        if let Some(why) = rendered.generated_refusal(spec, &sync, &regeneration(&state.operation)) {
            self.conclude(OperationPhase::Failed, &why, false);
            return Ok(());
        }
        if state.trace_id().is_empty() {
            state.set_trace_id(TraceParent::current().trace_id());
        }
        if !sync.dry_run && sync.sync_options.iter().any(|option| option == "CreateNamespace=true") {
            let policy = spec.scope.spec.sync_policy.as_ref();
            state.sync_result.get_or_insert_default().managed_namespace_metadata =
                policy.and_then(|policy| policy.managed_namespace_metadata.clone());
        }
        let request = Request {
            sync: &sync,
            automated: state.operation.initiated_by.automated,
            run: format!("{id}/{}", state.retry_count),
            revision: rendered.revision(),
            argo_start: state.is_from_argo().then(|| state.started_at.timestamp().as_second()),
            kept_fields: &rendered.fields_kept_on_write(),
            resumed: state.results(),
        };
        match swell_sync::plan(&spec.scope, comparison, rendered.manifests(), &request) {
            Ok(mut plan) => {
                self.restrict_plan(&mut plan);
                let prunes = Prunes::of(&plan, comparison);
                self.execute(plan, prunes, Some(id), rendered.targets.clone(), |app, keys, prunes| {
                    app.operation_control(spec, target, keys, prunes)
                })
                .await
            }
            Err(error) => {
                self.conclude(OperationPhase::Failed, &error.message, error.reason.is_retried());
                Ok(())
            }
        }
    }

    pub(super) fn conclude(&mut self, phase: OperationPhase, message: &str, may_retry: bool) {
        if let Some(state) = self.journal.current() {
            let may_retry = may_retry && state.phase != OperationPhase::Terminating;
            retry::conclude(state, phase, message, may_retry, Timestamp::now());
            // To report, and to set the retry's timer.
            self.mailbox.wake.notify_one();
        }
    }
}
