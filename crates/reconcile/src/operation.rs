//! The journal's unfinished operation: what it waits for, when it stops, and its plan.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_api::{
    EndReason, Ending, OperationId, OperationPhase, OperationState, Reason, ResourceResult, SyncResult, Wait,
    set::GIVES_WAY_INFO,
};
use swell_policy::signatures;
use swell_proto::Desired;
use swell_sync::{
    Comparison, Journal, Plan, Request,
    auto::{
        direction::{self, Course, Step, course},
        same_sources,
    },
    machine::Progress,
    refusal, retry,
};

use crate::{
    check::{Check, Purpose},
    context::Context,
    dependencies,
    generated::{self, regeneration},
    probe::FailureProbe,
    rendered::{ComparisonError, Rendered, Source},
    slot::{Render, Slot},
    spec::Spec,
    turn::Turn,
};

/// How long a terminated operation gets to remove its hooks. After that it ends all the same.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a sync that was asked for may go on after its Application is deleted.
const DELETION_GRACE: Duration = Duration::from_secs(60);

const QUEUED: &str = "waiting for its turn: other Applications of the project are being synced to the cluster";

/// A `Clearance` is what has been decided about the direction of an operation, so that it takes no object back to an
/// older commit. It holds for as long as no other shard works on the operation.
#[derive(Default)]
pub enum Clearance {
    #[default]
    Undecided,
    /// The last holder of the cluster reported it as running.
    Reported,
    Granted,
    /// It may only see its hooks to their end, and then ends like this.
    Ending(Ending),
}

/// A `Readiness` says what is to happen to an operation that is not with the applier.
pub enum Readiness {
    /// It waits, and its record says for what.
    Waiting,
    /// It waits for nothing but its turn.
    Queued,
    /// It is planned from the findings of this check.
    Ready(Check),
    /// Its attempt ends now.
    Ends(Ending),
}

/// An `Operation` holds what the planner knows about an unfinished operation, beside its record in the journal.
pub struct Operation {
    pub id: OperationId,
    pub clearance: Clearance,
    /// Once it has had manifests, it keeps to them, whatever is committed later.
    pub manifests: Slot,
    /// The render that a retry has moved on to, if that is not the target revision's.
    renewed: Option<Arc<Desired>>,
    termination_deadline: Option<Timestamp>,
}

impl Operation {
    pub fn new(id: OperationId) -> Self {
        Self {
            id,
            clearance: Clearance::Undecided,
            manifests: Slot::default(),
            renewed: None,
            termination_deadline: None,
        }
    }

    /// Stands for an automatic sync that this planner has just decided on.
    pub fn of_render(id: OperationId, rendered: Rendered, context: &mut Context) -> Self {
        let mut operation = Self { clearance: Clearance::Granted, ..Self::new(id) };
        operation.manifests.keep(rendered, context);
        operation
    }

    /// Returns why the operation should end early.
    pub fn stop(&self, journal: &Journal, target: &Render, context: &mut Context) -> Option<Ending> {
        let (spec, state) = (context.spec, journal.last()?);
        let deadline = spec.scope.deadline().map(|deadline| state.started_at.after(deadline));
        let (reason, message) = if spec.is_paused() {
            return Some(paused());
        } else if state.phase == OperationPhase::Terminating {
            (EndReason::Terminated, "Operation terminated".into())
        } else if spec.intent.deletion.is_some() || is_deletion_due(context) {
            return Some(deleted());
        } else if spec.intent.suspended {
            (EndReason::Interrupted, "Operation terminated: the Application is no longer valid".into())
        } else if let Some(why) = self.revocation(context) {
            (EndReason::Interrupted, format!("Operation terminated: {why}"))
        } else if deadline.is_some_and(|deadline| context.has_reached(deadline)) {
            (EndReason::Terminated, "Operation terminated: it has passed its deadline".into())
        } else if journal.has_queued_request() {
            (EndReason::Superseded, "Replaced by a sync that was asked for".into())
        } else {
            // A commit that changes nothing of this Application replaces nothing.
            let (newest, own) = (target.ready()?, self.manifests.last_good.as_ref()?);
            if !spec.scope.settings.supersede || !follows_target(spec, state) || own.has_same_manifests(newest) {
                return None;
            }
            if state.retry_count > 0 && retries_own_sources(spec, state) && !state.waits_for(Reason::Health) {
                return None;
            }
            (EndReason::Superseded, format!("Replaced by the sync of {}", newest.desired.revisions.join(", ")))
        };
        Some(Ending::new(reason, message))
    }

    /// Returns why the signature of its revision, which was accepted when it began, is now refused.
    fn revocation(&self, context: &Context) -> Option<String> {
        let (own, levels) = (&self.manifests.last_good.as_ref()?.desired, &context.inputs.levels);
        let is_later = |desired: &&Arc<Desired>| desired.sequence > own.sequence && desired.revisions == own.revisions;
        let latest = levels.desired.iter().chain(&levels.pinned).filter(is_later).max_by_key(|it| it.sequence)?;
        latest.is_signature_refused().then(|| latest.error.clone())
    }

    /// Returns whether an operation that is being terminated has had all the time that it gets.
    pub fn is_overdue(&mut self, context: &mut Context) -> bool {
        let deadline = *self.termination_deadline.get_or_insert(context.after(TERMINATION_TIMEOUT));
        context.has_reached(deadline)
    }

    /// Goes through everything that the operation may have to wait for before it is planned.
    pub fn readiness(
        &mut self,
        journal: &mut Journal,
        target: &Render,
        probe: &mut FailureProbe,
        turn: &mut Turn,
        context: &mut Context,
    ) -> Readiness {
        self.find_manifests(journal, target, context);
        let stop = self.stop(journal, target, context);
        let has_ended = journal.ended_requests().contains(&self.id.to_string());
        let Some(state) = journal.current() else { return Readiness::Waiting };

        // Only the applier can deal with hooks that may exist, and only with their manifests.
        let has_hooks = |rendered: &&Rendered| rendered.targets().list.iter().any(|target| !target.is_ordinary());
        let with_hooks =
            if state.awaits_retry() { None } else { self.manifests.render.ready().filter(has_hooks).cloned() };
        let is_pending = matches!(self.manifests.render, Render::Pending);
        match (&stop, with_hooks) {
            _ if matches!(self.manifests.render, Render::Loading) => return Readiness::Waiting,
            // After a restart they are rendered again. A termination waits for that only until it is overdue.
            (Some(stop), None) if is_termination(stop) && is_pending && has_begun_hooks(state) => {
                return Readiness::Waiting;
            }
            (Some(stop), None) => return Readiness::Ends(stop.clone()),
            (Some(stop), rendered) if is_termination(stop) => {
                return Readiness::Ready(Check { purpose: Purpose::CleanUp, rendered });
            }
            _ => {}
        }

        let wait = match self.course(state, has_ended, target, context) {
            Course::End(ending) => return Readiness::Ends(ending),
            Course::Wait(wait) => Some(wait),
            Course::Go if !self.is_attempt_due(state, target, probe, context) => return Readiness::Waiting,
            Course::Go => match &self.manifests.render {
                Render::Failed(_, error) => return Readiness::Ends(comparison_failed(error)),
                Render::Ready(rendered) => dependency_wait(state, rendered, target, context),
                Render::Pending | Render::Loading => {
                    Some(Wait::new(Reason::Render, "waiting for the manifests to be rendered"))
                }
            },
        };
        match (wait, stop) {
            // If it ended here, the next sync would delete a hook that still runs. This plan holds only such hooks.
            (Some(_), Some(stop)) if has_begun_hooks(state) && self.manifests.render.ready().is_some() => {
                self.clearance = Clearance::Ending(stop);
                let purpose = Purpose::Launch(regeneration(&state.operation));
                Readiness::Ready(Check { purpose, rendered: self.manifests.render.ready().cloned() })
            }
            (Some(_), Some(stop)) => Readiness::Ends(stop),
            (Some(wait), None) => {
                // The message of an operation that awaits its retry says why it failed.
                if !state.awaits_retry() {
                    state.set_wait(wait);
                }
                Readiness::Waiting
            }
            (None, None) if awaits_turn(state, turn, context) => Readiness::Queued,
            (None, _) => {
                let purpose = Purpose::Launch(regeneration(&state.operation));
                Readiness::Ready(Check { purpose, rendered: self.manifests.render.ready().cloned() })
            }
        }
    }

    /// Makes the plan of this attempt.
    pub fn plan(
        &self,
        state: &mut OperationState,
        rendered: &Rendered,
        comparison: &Comparison,
        context: &Context,
    ) -> Result<Plan, Ending> {
        let spec = context.spec;
        if !spec.intent.sync_refusal.is_empty() {
            return Err(Ending::new(EndReason::InvalidSpec, format!("InvalidSpecError: {}", spec.intent.sync_refusal)));
        }
        if let Some(why) = generated::refusal(rendered, spec, &state.operation) {
            return Err(Ending::new(EndReason::Unapproved, why));
        }
        let sync = state.operation.sync.clone().unwrap_or_default();
        if !sync.dry_run && creates_namespace(state) {
            let policy = spec.scope.spec.sync_policy.as_ref();
            state.sync_result.get_or_insert_default().managed_namespace_metadata =
                policy.and_then(|policy| policy.managed_namespace_metadata.clone());
        }
        let request = Request {
            sync: &sync,
            automated: state.operation.initiated_by.automated,
            run: format!("{}/{}", self.id, state.retry_count),
            revision: rendered.revision(),
            argo_start: state.is_from_argo().then(|| state.started_at.timestamp().as_second()),
            kept_fields: &rendered.fields_kept_on_write(),
            resumed: state.results(),
        };
        let mut plan = swell_sync::plan(&spec.scope, comparison, rendered.manifests(), &request)?;
        for task in &mut plan.tasks {
            task.unserved = refusal::unserved(task, &context.inputs.catalog).unwrap_or_default();
        }
        if matches!(self.clearance, Clearance::Ending(_)) {
            let Plan { tasks, resumed, .. } = &mut plan;
            tasks.retain(|task| {
                task.is_hook()
                    && resumed.iter().any(|result| result.key() == task.key && result.hook_type == task.phase.name())
            });
        }
        Ok(plan)
    }

    /// Puts the applier's progress into the record, and returns how the attempt has ended, if it has.
    pub fn record(
        &self,
        state: &mut OperationState,
        progress: Progress,
        results: Vec<ResourceResult>,
        trace_id: &str,
    ) -> Option<Ending> {
        if state.trace_id().is_empty() {
            state.set_trace_id(trace_id);
        }
        state.sync_result.get_or_insert_default().resources = results;
        state.add_waves(progress.waves);
        state.set_unconfirmed_prunes(&progress.unconfirmed);
        match progress.wait {
            Some(wait) => state.set_wait(wait),
            None => state.set_progress("one or more tasks are running"),
        }
        match &self.clearance {
            // However its hooks end, it has not synced its commit, and is not tried again.
            Clearance::Ending(ending) if progress.ending.is_some() => Some(ending.clone()),
            _ => progress.ending,
        }
    }

    fn find_manifests(&mut self, journal: &mut Journal, target: &Render, context: &mut Context) {
        let (spec, Some(state)) = (context.spec, journal.current()) else { return };
        let inline = state.operation.sync.as_ref().map_or(&[][..], |sync| &sync.manifests);
        let is_own =
            |desired: &Arc<Desired>| state.sync_result.as_ref().is_some_and(|own| spec.is_render_of(desired, own));
        let is_bound = self.manifests.render.ready().is_some();
        if let Some(own) = self.manifests.last_good.clone() {
            self.manifests.keep(own, context);
        } else if let Some(renewed) = &self.renewed {
            self.manifests.follow(Some(renewed), &renewed.slot_id, context);
        } else if !inline.is_empty() && signatures::binds(&spec.scope.project, spec.scope.spec.all_sources()) {
            let refusal = ComparisonError::of_manifests(signatures::NO_LOCAL_MANIFESTS);
            self.manifests.render = Render::Failed(Arc::default(), refusal);
        } else if !inline.is_empty() {
            self.manifests.load(&Arc::default(), Source::Inline(inline.into()), context);
        } else if let Some(same) = target.ready().filter(|rendered| is_own(&rendered.desired)) {
            self.manifests.keep(same.clone(), context);
        } else if target.desired().is_some_and(|desired| desired.is_signature_refused() && is_own(desired)) {
            self.manifests.render = target.clone();
        } else if matches!(target, Render::Loading) {
            self.manifests.render = Render::Loading;
        } else {
            let pinned = if spec.recorded == Some(self.id) { context.inputs.levels.pinned.as_ref() } else { None };
            // Most requests are for the very manifests that the target revision has.
            let is_same_bundle = |last: &&Rendered| {
                pinned.is_some_and(|pinned| pinned.error.is_empty() && pinned.bundle == last.desired.bundle)
            };
            match (pinned, target.ready().filter(is_same_bundle)) {
                (Some(pinned), Some(same)) if pinned.slot_id == spec.intent.pinned_slot_id => {
                    self.manifests.keep(Rendered { desired: pinned.clone(), ..same.clone() }, context);
                }
                _ => self.manifests.follow(pinned, &spec.intent.pinned_slot_id, context),
            }
        }
        if let (false, Render::Ready(rendered)) = (is_bound, &self.manifests.render) {
            let result = state.sync_result.get_or_insert_default();
            let resolved =
                SyncResult::of(result.all_sources(), &rendered.desired.revisions, !result.sources.is_empty());
            result.revision = resolved.revision;
            result.revisions = resolved.revisions;
        }
    }

    /// Decides whether going on could take objects back to an older commit.
    fn course(&mut self, state: &OperationState, has_ended: bool, target: &Render, context: &Context) -> Course {
        let (spec, own) = (context.spec, &self.manifests.render);
        let step = match self.clearance {
            _ if has_ended => Step::Request { has_ended },
            Clearance::Granted => return Course::Go,
            // Nothing is written before its manifests have come, and only they tell whether they are the target's.
            _ if matches!(own, Render::Pending) && !state.operation.retry.refresh => return Course::Go,
            Clearance::Reported if !spec.scope.settings.supersede && follows_target(spec, state) => Step::Finish,
            _ if follows_target(spec, state) => {
                let is_same =
                    target.ready().zip(own.ready()).is_some_and(|(newest, own)| own.has_same_manifests(newest));
                let began = state.sync_result.as_ref();
                let is_its_render =
                    target.desired().zip(began).is_some_and(|(newest, own)| spec.is_render_of(newest, own));
                Step::ResumeAutomatic { matches_target: is_same || is_its_render }
            }
            _ if state.awaits_retry() && state.operation.retry.refresh => Step::Start,
            _ => Step::Request { has_ended },
        };
        let has_failed = target.ready().is_none();
        let newest = target.desired().map(|desired| direction::Render { sequence: desired.sequence, has_failed });
        self.clearance = match course(step, newest, context.inputs.levels.confirmed) {
            Course::Go => Clearance::Granted,
            // Only the applier can deal with hooks that may still run, and only with their manifests.
            Course::End(ending) if has_begun_hooks(state) && own.ready().is_some() => Clearance::Ending(ending),
            other => return other,
        };
        Course::Go
    }

    /// Returns false while the operation waits for a retry. When that is due, it starts the next attempt.
    fn is_attempt_due(
        &mut self,
        state: &mut OperationState,
        target: &Render,
        probe: &mut FailureProbe,
        context: &mut Context,
    ) -> bool {
        let Some(due) = retry::due(state) else { return true };
        let own = self.manifests.render.ready();
        let is_due = due <= context.now || own.is_some_and(|own| probe.has_cleared(state, own, context));
        if !is_due || (state.operation.retry.refresh && matches!(target, Render::Loading)) {
            context.has_reached(due);
            return false;
        }
        if retries_own_sources(context.spec, state) {
            // The controller has them resolved anew for each attempt, once it has the failure on record.
            let (intent, attempt) = (&context.spec.intent, format!("{}/{}", self.id, state.retry_count));
            let is_new = |pinned: &Arc<Desired>| pinned.slot_id == intent.pinned_slot_id && pinned.refresh == attempt;
            let Some(renewed) = context.inputs.levels.pinned.clone().filter(is_new) else { return false };
            retry::restart(state);
            self.manifests = Slot::default();
            self.manifests.follow(Some(&renewed), &renewed.slot_id, context);
            self.renewed = Some(renewed);
            return true;
        }
        retry::restart(state);
        if let (true, Some(newest)) = (state.operation.retry.refresh, target.ready()) {
            state.sync_result = Some(context.spec.sources_at(&newest.desired));
            self.manifests.keep(newest.clone(), context);
        }
        true
    }
}

/// Returns whether the operation must wait for its turn, and says so in its record.
pub fn awaits_turn(state: &mut OperationState, turn: &mut Turn, context: &Context) -> bool {
    let has_turn = turn.take(context);
    if !has_turn {
        state.set_wait(Wait::new(Reason::Turn, QUEUED));
    } else if state.waits_for(Reason::Turn) {
        state.set_progress("");
    }
    !has_turn
}

/// A whole sync that was asked for waits as an automatic one does, until it has begun.
fn dependency_wait(state: &OperationState, own: &Rendered, target: &Render, context: &mut Context) -> Option<Wait> {
    let sync = state.operation.sync.as_ref()?;
    if sync.dry_run || !sync.resources.is_empty() || !state.is_request() || !state.results().is_empty() {
        return None;
    }
    let newest = target.desired();
    let follows_branch = sync.revision.is_empty() && sync.revisions.is_empty();
    // Nothing follows a rollback to its commit. Any other sync's dependencies move on with the branch.
    let mut accepted = Vec::new();
    if follows_branch || newest.is_none_or(|newest| newest.revisions == own.desired.revisions) {
        accepted.extend(state.sync_result.clone());
        accepted
            .extend(newest.filter(|newest| !newest.revisions.is_empty()).map(|newest| context.spec.sources_at(newest)));
    }
    dependencies::hold(&accepted, context)
}

/// Returns whether it was started to reach the newest commit, and a newer one would be synced in its place.
fn follows_target(spec: &Spec, state: &OperationState) -> bool {
    let is_rollout = state.operation.info.iter().any(|info| info.name == GIVES_WAY_INFO);
    let is_automatic = !state.is_request() && spec.scope.spec.automated().is_some();
    is_automatic || (is_rollout && state.operation.initiated_by.automated)
}

/// With `retry.refresh`, a retry takes the newest commit. Returns whether that is one of sources that the spec no longer has.
fn retries_own_sources(spec: &Spec, state: &OperationState) -> bool {
    let is_inline = state.operation.sync.as_ref().is_some_and(|sync| !sync.manifests.is_empty());
    let differs = |own: &SyncResult| !same_sources(own, &spec.sources_at(&Desired::default()));
    state.operation.retry.refresh && !is_inline && state.sync_result.as_ref().is_some_and(differs)
}

/// Returns whether a deletion has waited long enough for a sync that was asked for.
fn is_deletion_due(context: &mut Context) -> bool {
    let since = context.spec.intent.deletion_deferred_since.parse::<Timestamp>();
    since.and_then(|since| since.checked_add(DELETION_GRACE)).is_ok_and(|deadline| context.has_reached(deadline))
}

fn has_begun_hooks(state: &OperationState) -> bool {
    !state.awaits_retry() && state.results().iter().any(|result| !result.hook_type.is_empty())
}

pub fn creates_namespace(state: &OperationState) -> bool {
    let sync = state.operation.sync.as_ref();
    sync.is_some_and(|sync| swell_sync::Options::from_list(&sync.sync_options).is_on("CreateNamespace"))
}

/// A termination acts at once. An operation that is superseded sees its running hooks to their end.
pub fn is_termination(stop: &Ending) -> bool {
    stop.reason != EndReason::Superseded
}

pub fn comparison_failed(error: &ComparisonError) -> Ending {
    match error {
        ComparisonError::Invalid(why) => {
            Ending::new(EndReason::InvalidPlan, format!("one or more synchronization tasks are not valid: {why}"))
        }
        _ => Ending::new(EndReason::ComparisonFailed, format!("ComparisonError: {error}")),
    }
}

pub fn deleted() -> Ending {
    Ending::new(EndReason::Terminated, "Operation terminated: the Application is being deleted")
}

/// Unlike a termination, a pause deletes no hook, and is not held against the commit.
pub fn paused() -> Ending {
    Ending::new(EndReason::Superseded, "Replaced by a pause")
}
