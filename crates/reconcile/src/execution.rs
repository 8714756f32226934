//! A plan that the applier is carrying out.

use std::{collections::HashMap, sync::Arc};

use swell_api::{EndReason, Ending, Reason, ResourceResult, Wait};
use swell_manifest::{Digest, ObjectKey};
use swell_proto::Judgement;
use swell_sync::{
    Action, Comparison, Control, Plan, Prunes, Targets, Verdicts,
    machine::{Progress, Results},
};

use crate::{
    context::{CallHandle, Context, take_answered},
    event::{Answer, Call, CallId, Effect},
    live::{LiveQuery, Look, verdict_of},
};

/// An `Execution` is the planner's end of one plan. Dropping it abandons the plan.
pub struct Execution {
    pub prunes: Prunes,
    /// The plan waits for the cluster or a person, as opposed to writing.
    pub is_waiting: bool,
    /// The plan, until its first control is known.
    unsent: Option<Box<Plan>>,
    call: Option<CallHandle>,
    control: Control,
    targets: Arc<Targets>,
    /// Everything that it may write or delete.
    keys: Vec<ObjectKey>,
    /// The digest of the last spec whose project allowed all of `keys`.
    allowed_by: Option<Digest>,
    results: Results,
    checkpoint: u64,
    /// The wait for a report to be stored, and the checkpoint that the report has.
    delivery: Option<(CallHandle, u64)>,
    prune_refresh: Option<CallHandle>,
    are_prunes_outdated: bool,
}

impl Execution {
    /// The plan is sent when it is first steered. `comparison` is the one that it was made from.
    pub fn new(plan: Plan, comparison: &Comparison, targets: Arc<Targets>) -> Box<Self> {
        let acting = plan.tasks.iter().filter(|task| !matches!(task.action, Action::Keep(_)));
        Box::new(Self {
            prunes: Prunes::of(&plan, comparison),
            is_waiting: false,
            keys: acting.map(|task| task.key.clone()).collect(),
            unsent: Some(Box::new(plan)),
            call: None,
            control: Control::default(),
            targets,
            allowed_by: None,
            results: Results::default(),
            checkpoint: 0,
            delivery: None,
            prune_refresh: None,
            are_prunes_outdated: false,
        })
    }

    pub fn steer(&mut self, control: Control, context: &mut Context) {
        let control = Control { recorded: self.control.recorded.max(control.recorded), ..control };
        if let Some(plan) = self.unsent.take() {
            self.call = Some(context.call(Call::Execute(plan, control.clone())));
        } else if let (Some(call), true) = (&self.call, self.control != control) {
            context.emit(Effect::Steer(call.id(), control.clone()));
        }
        self.control = control;
    }

    /// Starts nothing more, and lets the plan end without waiting for its results to be stored.
    pub fn wind_down(&mut self, stop: Ending, context: &mut Context) {
        let paused = Some(Wait::new(Reason::Waiting, &stop.message));
        self.steer(Control { stop: Some(stop), paused, recorded: u64::MAX, ..Control::default() }, context);
    }

    /// Returns why the plan must stop, if the project has been narrowed since it was made.
    pub fn forbidden(&mut self, context: &Context) -> Option<Ending> {
        let spec = context.spec;
        if spec.intent.suspended || self.allowed_by == Some(spec.digest) {
            return None;
        }
        let refusal = self.keys.iter().find_map(|key| spec.scope.permits(key).err());
        self.allowed_by = refusal.is_none().then_some(spec.digest);
        refusal.map(|why| Ending::new(EndReason::Terminated, format!("Operation terminated: {why}")))
    }

    pub fn stop(&self) -> Option<&Ending> {
        self.control.stop.as_ref()
    }

    /// Returns whether this is the call that carries the plan out.
    pub fn is_call(&self, id: CallId) -> bool {
        self.call.as_ref().is_some_and(|call| call.id() == id)
    }

    /// Takes in a progress report, and returns the results so far. An apply's answer is a verdict, which saves a dry run.
    pub fn record(
        &mut self,
        progress: &mut Progress,
        written: Vec<Judgement>,
        verdicts: &mut Verdicts,
        context: &Context,
    ) -> Vec<ResourceResult> {
        if !written.is_empty() {
            let ordinary = self.targets.list.iter().filter(|target| target.is_ordinary());
            let targets: HashMap<_, _> = ordinary.map(|target| (&target.key, target)).collect();
            for mut judgement in written {
                let swell_proto::ObjectKey { group, kind, namespace, name } = judgement.key.take().unwrap_or_default();
                if let Some(target) = targets.get(&ObjectKey { group, kind, namespace, name }) {
                    verdicts.put(&target.key, verdict_of(target, &judgement), context.now);
                }
            }
        }
        self.is_waiting = progress.wait.is_some();
        self.checkpoint = progress.checkpoint;
        self.results.merge(std::mem::take(&mut progress.results));
        self.results.to_vec()
    }

    /// Returns whether the applier holds a finished hook until its result is stored.
    pub fn awaits_record(&self) -> bool {
        self.control.recorded < self.checkpoint
    }

    /// The report with the results so far has just been published.
    pub fn await_delivery(&mut self, context: &mut Context) {
        if self.awaits_record() && self.delivery.is_none() {
            self.delivery = Some((context.call(Call::AwaitDelivery), self.checkpoint));
        }
    }

    pub fn invalidate_prunes(&mut self) {
        self.are_prunes_outdated = true;
    }

    /// While a plan waits, its objects' annotations and its Namespaces' contents may change.
    pub fn refresh_prunes(&mut self, context: &mut Context) {
        if self.is_waiting && self.are_prunes_outdated && !self.prunes.is_empty() && self.prune_refresh.is_none() {
            self.are_prunes_outdated = false;
            let query = LiveQuery { spec: context.spec.clone(), targets: self.targets.clone(), look: Look::Passive };
            self.prune_refresh = Some(context.call(Call::Observe(query)));
        }
    }

    /// Takes the answer to any of its calls but the one that carries the plan out.
    pub fn answer(&mut self, id: CallId, answer: Answer, verdicts: &Verdicts, context: &mut Context) {
        if let Some((_, recorded)) = self.delivery.take_if(|(call, _)| call.id() == id) {
            self.steer(Control { recorded, ..self.control.clone() }, context);
        } else if take_answered(&mut self.prune_refresh, id) {
            let Answer::Observed(view) = answer else {
                return context.wake_by(context.after(std::time::Duration::from_secs(1)));
            };
            let members = context.cluster.members();
            let scope = &context.spec.scope;
            if let Ok(comparison) = Comparison::new(scope, &self.targets, &view.observation, verdicts, &members.claims)
            {
                self.prunes.refresh(&comparison);
            }
        }
    }
}
