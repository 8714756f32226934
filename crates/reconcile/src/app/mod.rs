//! Takes an Application from one phase to the next.
//!
//! Each step ends with [`App::advance`], which looks at the inputs as they are now. So no phase waits for a particular
//! event, and none can miss one.

mod findings;
mod phase;

use std::sync::Arc;

pub use phase::AppPhase;
use phase::Phase;
use swell_api::{Condition, EndReason, Ending, OperationPhase, OperationState, Reason, Wait};
use swell_proto::{self as proto, Judgement, Report};
use swell_sync::{Control, Journal, machine::Progress, retry};

use crate::{
    automatic::Automation,
    check::{Check, Checker, Purpose},
    context::{Context, Retry},
    deletion::Deletion,
    event::{Answer, CallId, Effect, Stored},
    execution::Execution,
    inputs::Link,
    live::Look,
    local::LocalManifests,
    operation::{self, Clearance, Operation, Readiness, is_termination},
    pruning::{self, Pruning},
    report,
    slot::{Render, Slot},
    spec::to_json,
    takeover::{Access, Takeover},
    turn::Turn,
};

/// An `App` is the phase of an Application, and the parts that last through all phases. Each part keeps its own rules.
pub struct App {
    phase: Phase,
    journal: Journal,
    pub target: Slot,
    pub local: LocalManifests,
    pub checker: Checker,
    pub turn: Turn,
    pub automation: Automation,
    pub pruning: Pruning,
    deletion: Deletion,
    takeover: Takeover,
    /// A plan that nothing waits for any more, and that may still be removing its hooks.
    abandoned: Option<Box<Execution>>,
    /// It paces the plans that follow one which the applier dropped.
    interruptions: Retry,
    /// The last comparison, as it is reported.
    pub comparison: Option<proto::Comparison>,
    overtaken: u8,
    /// The render of the branch that the last request synced. It may come before the target revision's render of the
    /// same commit, and no automatic sync must go back meanwhile.
    requested: Option<Arc<proto::Desired>>,
}

impl App {
    pub fn new(stored: Stored) -> Self {
        Self {
            phase: Phase::Watching,
            journal: Journal::default(),
            target: Slot::default(),
            local: LocalManifests::default(),
            checker: Checker::new(stored.verdicts),
            turn: Turn::default(),
            automation: Automation::default(),
            pruning: Pruning::new(stored.files),
            deletion: Deletion::default(),
            takeover: Takeover::default(),
            abandoned: None,
            interruptions: Retry::of_call(),
            comparison: None,
            overtaken: 0,
            requested: None,
        }
    }

    pub fn phase(&self) -> AppPhase {
        match self.phase {
            Phase::Watching => AppPhase::Watching,
            Phase::Starting(_) => AppPhase::Starting,
            Phase::Syncing(..) => AppPhase::Syncing,
            Phase::Deleting(_) => AppPhase::Deleting,
            Phase::Gone if self.abandoned.is_some() => AppPhase::Retiring,
            Phase::Gone => AppPhase::Retired,
        }
    }

    /// Returns whether a plan is with the applier.
    pub fn has_plan(&self) -> bool {
        self.phase.execution().is_some() || self.abandoned.is_some()
    }

    /// Returns true while a plan is writing, or an operation waits for nothing but its turn to.
    pub fn is_writing(&self) -> bool {
        match &self.phase {
            Phase::Starting(_) => {
                self.turn.is_waiting() && self.journal.last().is_some_and(|state| state.waits_for(Reason::Turn))
            }
            phase => phase.execution().is_some_and(|execution| !execution.is_waiting),
        }
    }

    /// Returns true while a call is under way whose answer the next report depends on.
    pub fn is_busy(&self) -> bool {
        let is_loading = |slot: &Slot| matches!(slot.render, Render::Loading);
        let operation_is_loading =
            matches!(&self.phase, Phase::Starting(operation) if is_loading(&operation.manifests));
        let target_is_loading = matches!(self.compared_render(), Render::Loading) || self.target.is_loading_refused();
        !self.is_writing() && (self.checker.is_busy() || target_is_loading || operation_is_loading)
    }

    /// Returns the manifests that the status speaks of.
    fn compared_render(&self) -> &Render {
        self.local.render().unwrap_or(&self.target.render)
    }

    /// Says what the next report is waiting for.
    pub fn wait(&self) -> Option<Wait> {
        let is_loading = matches!(self.target.render, Render::Loading);
        let manifests =
            || Wait::new(Reason::Render, "the comparison is waiting for the manifests to be fetched and prepared");
        self.checker.wait().or_else(|| is_loading.then(manifests))
    }

    /// Returns whether a person or the applier is waiting for the next report.
    pub fn has_urgent_news(&self) -> bool {
        let is_ending = |state: &OperationState| state.phase.is_failure() || state.phase == OperationPhase::Terminating;
        self.journal.unrecorded().iter().any(is_ending) || self.phase.execution().is_some_and(Execution::awaits_record)
    }

    /// Notes that anything may have changed.
    pub fn invalidate(&mut self) {
        self.checker.invalidate();
        if let Some(execution) = self.phase.execution_mut() {
            execution.invalidate_prunes();
        }
    }

    /// Takes in another process's report, and the durable record of the last operation.
    pub fn learn(&mut self, foreign: Option<&Report>, record: Option<&OperationState>) {
        // While a plan runs here, this process is the one that knows.
        let foreign = if self.phase.execution().is_none() { foreign } else { None };
        let mut reported = None;
        if let Some(report) = foreign {
            let operations = report.operations();
            reported = operations.last().filter(|state| !state.is_finished()).map(OperationState::id);
            self.journal.learn_report(operations);
            self.journal.learn_ended_requests(report.ended_requests.iter().cloned());
            report.deletion.iter().for_each(|deletion| self.deletion.learn(deletion));
        }
        if let Some(record) = record {
            let running = if let Phase::Syncing(operation, _) = &self.phase { Some(operation.id) } else { None };
            self.journal.learn_record(record, running);
        }
        self.follow_journal();
        // Once another process has reported, what this one had decided no longer holds.
        if let (Some(_), Some(operation)) = (foreign, self.phase.operation()) {
            operation.clearance =
                if reported == Some(operation.id) { Clearance::Reported } else { Clearance::Undecided };
        }
    }

    /// The shard has lost the cluster, or watches it anew. Whoever holds it next resumes from what was reported.
    pub fn end_session(&mut self) {
        if !matches!(self.phase, Phase::Gone) {
            self.drop_execution();
            self.checker.abandon();
            self.deletion.error.clear();
            self.abandoned = None;
        }
    }

    /// Hands an answer to the part that made the call. Returns whether it has led to a new comparison.
    pub fn answer(&mut self, id: CallId, answer: Answer, context: &mut Context) -> bool {
        if self.checker.awaits(id) {
            let findings = self.checker.answer(answer, &mut self.turn, context);
            return findings.is_some_and(|findings| self.conclude(findings, context));
        }
        if self.target.awaits(id) {
            self.target.answer(id, answer, context);
            self.checker.invalidate();
        } else if self.local.awaits(id) {
            self.local.answer(id, answer, context);
            self.checker.invalidate();
        } else if let Some(operation) = self.phase.operation().filter(|operation| operation.manifests.awaits(id)) {
            operation.manifests.answer(id, answer, context);
        } else if self.automation.probe.awaits(id) {
            if self.automation.probe.answer(answer, context) {
                self.checker.invalidate();
            }
        } else if self.abandoned.as_ref().is_some_and(|execution| execution.is_call(id)) {
            if !matches!(answer, Answer::Progress { progress, .. } if progress.ending.is_none()) {
                self.abandoned = None;
            }
        } else if let Some(execution) = self.phase.execution_mut() {
            match answer {
                _ if !execution.is_call(id) => execution.answer(id, answer, &self.checker.verdicts, context),
                Answer::Progress { progress, written, trace_id } => self.record(*progress, written, &trace_id, context),
                _ => {
                    self.interruptions.fail(context);
                    self.drop_execution();
                }
            }
        }
        false
    }

    /// Does whatever the inputs call for now.
    pub fn advance(&mut self, context: &mut Context) {
        if context.inputs.levels.is_removed {
            return self.retire(context);
        }
        let intent = &context.spec.intent;
        self.turn.update(context);
        let may_work = match &context.inputs.link {
            Link::Standby => return self.turn.release(context),
            Link::Down(down) => {
                let message = format!("cluster {}: {}", intent.server, down.message);
                self.stall(
                    Condition::new(Condition::COMPARISON_ERROR, message).because(down.reason.naming(&intent.server)),
                    context,
                );
                false
            }
            // The Intent and the cluster's settings are about to agree again.
            Link::Up(session) if session.settings_id != intent.settings_id && !intent.suspended => false,
            Link::Up(_) => {
                self.target.follow_target(context.inputs.levels.desired.as_ref(), &intent.target_slot_id, context);
                self.local.follow(self.journal.last(), &self.target.render, context);
                self.pruning.update_claims(&self.target, context);
                self.may_work(context)
            }
        };
        // A termination, a pause or a narrowed project acts now, whatever calls are under way.
        self.steer(context);
        self.end_overdue_operation(context);
        // The cascade removes whatever hooks an interrupted operation has left.
        if matches!(self.phase, Phase::Deleting(_)) && intent.deletion.is_some() {
            self.end_operations(&operation::deleted(), context);
        }

        let checks = if may_work { self.wanted_checks(context) } else { Some(Vec::new()) };
        if let Some(checks) = checks {
            let creates_namespace = self.journal.current().is_some_and(|state| operation::creates_namespace(state));
            self.checker.pursue(checks, Look::Active { creates_namespace }, &self.turn, context);
        }
        if self.phase.execution().is_none() {
            context.cluster.members().unreserve(&context.identity.name);
            self.journal.last().into_iter().for_each(|last| self.pruning.recall_approvals(last));
        }
        if !self.is_writing() && !self.is_busy() {
            self.turn.release(context);
        }
    }

    /// Returns the report, unless there is nothing to say. A planner that has only just started must not blank what its
    /// predecessor said.
    pub fn report(&self, context: &Context) -> Option<Report> {
        let intent = &context.spec.intent;
        let operations_json: Vec<_> = self.journal.unrecorded().iter().map(to_json).collect();
        let has_news = self.comparison.is_some() || intent.deletion.is_some() || !operations_json.is_empty();
        let has_prunes =
            self.pruning.is_open || self.phase.execution().is_some_and(|running| !running.prunes.is_empty());
        (has_news || intent.suspended).then(|| Report {
            shard: context.identity.shard.clone(),
            comparison: self.comparison.clone(),
            operations_json,
            has_reasons: true,
            writing: self.is_writing(),
            deletion: intent.deletion.is_some().then(|| self.deletion.progress()),
            ended_requests: self.journal.ended_requests().to_vec(),
            outlook_request: has_prunes.then(|| self.pruning.request.clone()),
            wanted_refresh: self.takeover.wanted_refresh.clone(),
            stopped_for: context.spec.stop_id().filter(|_| !self.has_plan()).unwrap_or_default().to_owned(),
        })
    }

    /// The report is on its way. Once it is stored, the applier may let finished hooks go.
    pub fn await_delivery(&mut self, context: &mut Context) {
        if let Some(execution) = self.phase.execution_mut() {
            execution.await_delivery(context);
        }
    }

    /// What was seen in one phase says nothing in the next.
    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.checker.abandon();
    }

    /// Makes the phase agree with the journal, whose unfinished operation may have ended, begun or been replaced.
    fn follow_journal(&mut self) {
        if matches!(self.phase, Phase::Watching | Phase::Starting(_)) {
            self.journal.dequeue();
            let current = self.journal.current().map(|state| state.id());
            if current != self.phase.operation().map(|operation| operation.id) {
                self.enter(current.map_or(Phase::Watching, |id| Phase::Starting(Box::new(Operation::new(id)))));
            }
        }
    }

    /// Takes the plan out of the phase. Its operation, or its step of a deletion, is then planned again.
    fn drop_execution(&mut self) -> Option<Box<Execution>> {
        let (phase, execution) = match std::mem::take(&mut self.phase) {
            Phase::Syncing(operation, execution) => (Phase::Starting(operation), execution),
            Phase::Deleting(Some(execution)) => (Phase::Deleting(None), execution),
            other => {
                self.phase = other;
                return None;
            }
        };
        self.enter(phase);
        Some(execution)
    }

    /// Ends the attempt at the journal's operation, which then finishes or awaits its retry.
    fn end_attempt(&mut self, ending: Ending, context: &mut Context) {
        if let Some(state) = self.journal.current() {
            retry::end_attempt(state, ending, context.now);
            if state.phase == OperationPhase::Succeeded {
                state.set_approvals(String::new());
            }
            context.wake_by(retry::due(state));
            self.pruning.recall_approvals(state);
            self.checker.abandon();
        }
        self.follow_journal();
    }

    /// Reports that nothing can be compared or deleted.
    fn stall(&mut self, cause: Condition, context: &Context) {
        self.deletion.error.clone_from(&cause.message);
        self.comparison = Some(report::of_stall(context.spec, cause));
    }

    /// Returns whether the Application is valid, and this hub's to work on.
    fn may_work(&mut self, context: &mut Context) -> bool {
        if context.spec.intent.suspended {
            self.comparison = None;
            if let (true, Some(operation)) = (context.spec.is_paused(), self.phase.operation()) {
                operation.clearance = Clearance::Undecided;
            }
            return false;
        }
        match self.takeover.access(&self.target.render, context) {
            Access::Granted => return true,
            Access::Regained => {
                self.deletion.error.clear();
                return true;
            }
            Access::Unknown => return false,
            Access::Denied(why) => {
                self.drop_execution();
                self.end_operations(&Ending::new(EndReason::OtherHub, &why), context);
                self.stall(Condition::new(Condition::OTHER_HUB, why), context);
            }
        }
        false
    }

    /// Ends the journal's operation, and a request that is queued behind it, for a reason that is not retried.
    fn end_operations(&mut self, ending: &Ending, context: &mut Context) {
        self.journal.dequeue();
        while self.journal.current().is_some() {
            self.end_attempt(ending.clone(), context);
            self.journal.dequeue();
        }
    }

    /// Tells the running plan what has changed around it.
    fn steer(&mut self, context: &mut Context) {
        let (spec, now) = (context.spec, context.now);
        let (mut control, execution) = match &mut self.phase {
            Phase::Syncing(operation, execution) => {
                let stop = execution.forbidden(context);
                let stop = stop.or_else(|| operation.stop(&self.journal, &self.target.render, context));
                let Some(state) = self.journal.current() else { return };
                let is_manual = !state.operation.initiated_by.automated;
                let window = spec.window_refusal(now, is_manual, Some(state.started_at.timestamp()));
                context.wake_by(spec.next_window_change(now));
                let paused = window.map(|why| Wait::new(Reason::Window, why));
                if state.is_request() && pruning::follows_branch(state) {
                    self.requested = operation.manifests.last_good.as_ref().map(|own| own.desired.clone());
                }
                let mut neighbours = self.pruning.neighbours(&execution.prunes, state, context);
                if let Some((own, newest)) = operation.manifests.last_good.as_ref().zip(self.target.last_good.as_ref())
                {
                    pruning::keep_wanted_again(&mut neighbours, state, own, newest);
                }
                (Control { stop, paused, neighbours, recorded: 0 }, execution)
            }
            Phase::Deleting(Some(execution)) => (self.deletion.control(execution, context), execution),
            _ => return,
        };
        if spec.is_paused() {
            control.paused = Some(Wait::new(Reason::Waiting, operation::paused().message));
            control.neighbours.clear();
        }
        execution.steer(control, context);
        execution.refresh_prunes(context);
    }

    /// A terminated operation ends within seconds, even if the cluster or the applier does not answer.
    fn end_overdue_operation(&mut self, context: &mut Context) {
        let stop = match &self.phase {
            Phase::Syncing(_, execution) => execution.stop().cloned(),
            // The controller ends the operation of an Application that is invalid, and leaves that of a paused one alone.
            Phase::Starting(operation) if !context.spec.intent.suspended => {
                operation.stop(&self.journal, &self.target.render, context)
            }
            _ => None,
        };
        let (Some(stop), Some(operation)) = (stop.filter(is_termination), self.phase.operation()) else { return };
        if operation.is_overdue(context) || matches!(context.inputs.link, Link::Down(_)) {
            if let Some(mut execution) = self.drop_execution() {
                execution.wind_down(stop.clone(), context);
                self.abandoned = Some(execution);
            }
            self.end_attempt(stop, context);
        }
    }

    /// Returns the checks that the phase needs, most important first. `None` leaves the present one alone.
    fn wanted_checks(&mut self, context: &mut Context) -> Option<Vec<Check>> {
        let deletion = context.spec.intent.deletion.as_ref();
        let mut checks = Vec::new();
        match (&mut self.phase, deletion) {
            // What it writes is about to be in sync, so asking the API server now would be wasted.
            (Phase::Syncing(_, execution), _) if !execution.is_waiting => return Some(checks),
            (Phase::Syncing(..), Some(_)) | (Phase::Deleting(Some(_)) | Phase::Gone, _) => return Some(checks),
            (Phase::Watching | Phase::Syncing(..), None) => {}
            (Phase::Deleting(None), None) => {
                self.enter(Phase::Watching);
                self.follow_journal();
                return self.wanted_checks(context);
            }
            (Phase::Watching | Phase::Starting(_), Some(_)) => {
                self.enter(Phase::Deleting(None));
                return self.wanted_checks(context);
            }
            (Phase::Deleting(None), Some(request)) => {
                self.end_operations(&operation::deleted(), context);
                let check = self.deletion.next_check(request, &self.target, context);
                if self.interruptions.is_due(context) {
                    checks.extend(check);
                }
                return Some(checks);
            }
            (Phase::Starting(operation), None) => {
                let (id, probe) = (operation.id, &mut self.automation.probe);
                match operation.readiness(&mut self.journal, &self.target.render, probe, &mut self.turn, context) {
                    Readiness::Waiting => {}
                    Readiness::Queued => return Some(checks),
                    Readiness::Ready(check) if self.interruptions.is_due(context) => checks.push(check),
                    Readiness::Ready(_) => {}
                    Readiness::Ends(ending) => {
                        self.end_attempt(ending, context);
                        if self.phase.operation().is_none_or(|operation| operation.id != id) {
                            return self.wanted_checks(context);
                        }
                    }
                }
            }
        }
        // The operation may have ended in this step.
        self.local.follow(self.journal.last(), &self.target.render, context);
        match self.compared_render() {
            Render::Loading if checks.is_empty() && !matches!(self.phase, Phase::Starting(_)) => return None,
            Render::Loading | Render::Pending => {}
            Render::Failed(..) if self.target.is_loading_refused() => {}
            Render::Failed(..) if self.target.refused.is_some() => {
                checks.push(Check { purpose: Purpose::Refused, rendered: self.target.refused.clone() });
            }
            Render::Failed(desired, error) => checks.push(Check {
                purpose: Purpose::Health(desired.clone(), error.clone()),
                rendered: self.target.last_good.clone(),
            }),
            Render::Ready(rendered) => {
                let is_behind = |requested: &Arc<proto::Desired>| {
                    rendered.desired.sequence < requested.sequence && rendered.desired.revisions != requested.revisions
                };
                let is_outdated = self.requested.as_ref().is_some_and(is_behind);
                let confirmed = if is_outdated { None } else { context.inputs.levels.confirmed };
                checks.push(Check { purpose: Purpose::Compare { confirmed }, rendered: Some(rendered.clone()) });
            }
        }
        Some(checks)
    }

    /// Takes in the applier's progress with the running plan.
    fn record(&mut self, mut progress: Progress, written: Vec<Judgement>, trace_id: &str, context: &mut Context) {
        let Some(execution) = self.phase.execution_mut() else { return };
        // A check that began before these writes has seen what they replaced.
        if !written.is_empty() || progress.wait.is_none() {
            self.checker.abandon();
        }
        let results = execution.record(&mut progress, written, &mut self.checker.verdicts, context);
        self.interruptions.reset();
        self.invalidate();
        let has_ended = progress.ending.is_some();
        match (&self.phase, self.journal.current()) {
            (Phase::Syncing(operation, _), Some(state)) => {
                if let Some(ending) = operation.record(state, progress, results, trace_id) {
                    self.drop_execution();
                    self.end_attempt(ending, context);
                }
            }
            _ => {
                self.deletion.record(progress, context);
                if has_ended {
                    self.drop_execution();
                }
            }
        }
    }

    /// The Application is gone, or has moved to another cluster. Its objects stay, and a running hook may finish.
    fn retire(&mut self, context: &mut Context) {
        if matches!(self.phase, Phase::Gone) {
            return;
        }
        if let Some(mut execution) = self.drop_execution() {
            execution.wind_down(Ending::new(EndReason::Superseded, "the Application is gone"), context);
            self.abandoned = Some(execution);
        }
        *self = Self {
            phase: Phase::Gone,
            abandoned: self.abandoned.take(),
            turn: std::mem::take(&mut self.turn),
            ..Self::new(Stored::default())
        };
        self.turn.release(context);
        context.cluster.members().unreserve(&context.identity.name);
        context.emit(Effect::Forget);
    }
}
