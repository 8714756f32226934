//! What an Application does with the findings of a check: it reports them, or makes a plan from them.

use swell_api::{Reason, Wait};
use swell_sync::{Comparison, deletion as deletion_plans};

use super::{App, phase::Phase};
use crate::{
    automatic::AutomaticSync,
    check::{Check, Findings, Purpose},
    context::Context,
    event::Effect,
    execution::Execution,
    live::View,
    operation::{self, Operation},
    rendered::{ComparisonError, Rendered},
    report,
};

/// A comparison that a newer commit has overtaken is dropped, but only so often in a row, so that commits in quick
/// succession cannot starve the Application.
const MAX_OVERTAKEN: u8 = 3;

impl App {
    /// Acts on what a check has found. Returns whether there is a new comparison to report.
    pub(super) fn conclude(&mut self, findings: Findings, context: &mut Context) -> bool {
        let (Check { purpose, rendered }, targets) = (&findings.check, findings.check.targets());
        if let (Purpose::Compare { .. }, Some(rendered)) = (purpose, rendered)
            && !self.is_newest(rendered)
            && self.overtaken < MAX_OVERTAKEN
        {
            self.overtaken += 1;
            return false;
        }
        let compared = findings.view().and_then(|view| Ok((self.checker.compare(&targets, view, context)?, view)));
        match (purpose, rendered, compared) {
            (Purpose::Compare { confirmed }, Some(rendered), Ok((comparison, view))) => {
                let confirmed = (*confirmed).min(context.inputs.levels.confirmed);
                let is_settled = self.compared(rendered, &comparison, view, confirmed, context);
                let took = context.now.duration_since(findings.started).try_into().unwrap_or_default();
                context.emit(Effect::Compared {
                    spec: context.spec.clone(),
                    desired: rendered.desired.clone(),
                    took,
                    is_settled,
                });
                return true;
            }
            (Purpose::Compare { .. }, Some(Rendered { desired, .. }), Err(error)) => {
                let view = findings.view.as_ref();
                let deployed = view.and_then(|view| self.checker.compare(&targets, view, context).ok());
                self.comparison = Some(report::of_failure(context.spec, desired, &error, view, deployed));
                return true;
            }
            (Purpose::Refused, Some(rendered), compared) => {
                let Rendered { desired, .. } = rendered;
                self.comparison = Some(match compared {
                    Ok((comparison, view)) => report::of_refusal(context.spec, rendered, &comparison, view),
                    Err(_) => {
                        let refusal = ComparisonError::of_manifests(&desired.error);
                        report::of_failure(context.spec, desired, &refusal, findings.view.as_ref(), None)
                    }
                });
                return true;
            }
            (Purpose::Health(desired, error), _, compared) => {
                let deployed = compared.ok().map(|(comparison, _)| comparison);
                self.comparison =
                    Some(report::of_failure(context.spec, desired, error, findings.view.as_ref(), deployed));
                return true;
            }
            (Purpose::Launch(_) | Purpose::CleanUp, Some(rendered), Ok((comparison, _))) => {
                self.launch(rendered, &comparison, context);
            }
            (Purpose::Launch(_) | Purpose::CleanUp, _, Err(error)) => self.fail_to_launch(&error, context),
            (Purpose::Cascade | Purpose::Hooks(_), _, Ok((comparison, _))) => {
                self.launch_deletion(&findings.check, &comparison, context);
            }
            (Purpose::Cascade | Purpose::Hooks(_), _, Err(error)) => self.deletion.fail_to_plan(error, context),
            (_, None, _) => unreachable!("these checks have manifests"),
        }
        false
    }

    fn is_newest(&self, rendered: &Rendered) -> bool {
        self.compared_render().ready().is_some_and(|newest| newest.has_same_manifests(rendered))
    }

    /// Reports a comparison of the target revision, and starts an automatic sync if one is due. Returns whether the
    /// Application is Synced and Healthy.
    fn compared(
        &mut self,
        rendered: &Rendered,
        comparison: &Comparison,
        view: &View,
        confirmed: Option<u64>,
        context: &mut Context,
    ) -> bool {
        self.overtaken = 0;
        self.pruning.is_open = comparison.has_open_prunes(&context.spec.scope);
        if self.is_newest(rendered) && self.local.render().is_none() {
            self.pruning.remember_files(&rendered.desired, view, self.phase.execution().is_some(), context);
        }
        let decision = match self.phase {
            Phase::Watching => self.automation.decide(&self.journal, rendered, comparison, confirmed, context),
            _ => AutomaticSync::None,
        };
        let (started, condition) = match decision {
            AutomaticSync::Begins(state) => {
                let operation = Operation::of_render(state.id(), rendered.clone(), context);
                context.emit(Effect::SyncStarted { operation: state.id(), revision: rendered.revision().into() });
                self.journal.begin(*state);
                self.enter(Phase::Starting(Box::new(operation)));
                (true, None)
            }
            AutomaticSync::Held(condition) => (false, Some(condition)),
            AutomaticSync::None => (false, None),
        };
        let (worded, is_settled) =
            report::of_comparison(context.spec, rendered, comparison, view, self.journal.last(), condition);
        self.comparison = Some(worded);
        match self.journal.current() {
            Some(state) if started => {
                if !operation::awaits_turn(state, &mut self.turn, context) {
                    self.launch(rendered, comparison, context);
                }
            }
            _ => self.turn.release(context),
        }
        is_settled
    }

    /// Plans the operation. The plan goes to the applier with its first control, later in this step.
    fn launch(&mut self, rendered: &Rendered, comparison: &Comparison, context: &mut Context) {
        let (Phase::Starting(operation), Some(state)) = (&self.phase, self.journal.current()) else { return };
        match operation.plan(state, rendered, comparison, context) {
            Ok(plan) => {
                let execution = Execution::new(plan, comparison, rendered.targets().clone());
                if let Phase::Starting(operation) = std::mem::take(&mut self.phase) {
                    self.enter(Phase::Syncing(operation, execution));
                    self.abandoned = None;
                }
            }
            Err(ending) => {
                let stop = operation.stop(&self.journal, &self.target.render, context);
                self.end_attempt(stop.unwrap_or(ending), context);
            }
        }
    }

    fn fail_to_launch(&mut self, error: &ComparisonError, context: &mut Context) {
        let Phase::Starting(operation) = &self.phase else { return };
        let stop = operation.stop(&self.journal, &self.target.render, context);
        match self.journal.current() {
            // An attempt that is under way waits for the cluster, so that its hooks are not run again.
            Some(state) if stop.is_none() && !state.results().is_empty() => {
                state.set_wait(Wait::new(Reason::Unreadable, format!("waiting to resume: {error}")));
            }
            _ => self.end_attempt(stop.unwrap_or_else(|| operation::comparison_failed(error)), context),
        }
    }

    /// Plans the present step of the deletion. A step with nothing to do is over.
    fn launch_deletion(&mut self, check: &Check, comparison: &Comparison, context: &mut Context) {
        let (scope, Some(request)) = (&context.spec.scope, &context.spec.intent.deletion) else { return };
        let plan = match (&check.purpose, &check.rendered) {
            (Purpose::Hooks(phase), Some(rendered)) => {
                deletion_plans::hooks(scope, comparison, rendered.manifests(), *phase, rendered.revision())
            }
            _ => {
                self.pruning.is_open = comparison.has_open_prunes(scope);
                Ok(deletion_plans::cascade(scope, comparison, &request.propagation))
            }
        };
        match plan {
            Ok(plan) if plan.tasks.is_empty() => {
                self.deletion.advance();
                self.checker.invalidate();
            }
            Ok(plan) => {
                self.enter(Phase::Deleting(Some(Execution::new(plan, comparison, Default::default()))));
                self.abandoned = None;
            }
            Err(error) => self.deletion.fail_to_plan(error, context),
        }
    }
}
