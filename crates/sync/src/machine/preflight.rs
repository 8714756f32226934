//! Before the first wave: make the missing namespaces, then try every write as a dry run.

use swell_api::OperationPhase;

use super::{Ending, Machine, Outcome, Stage, Verb, step::State};
use crate::{Action, GroupKind, Observed, Phase, Task, gate::Fate, refusal};

impl Machine {
    pub(super) fn prepare_namespace(&mut self) -> Option<Stage> {
        // Whether a write is needed at all depends on what is there.
        if (0..self.steps.len()).any(|task| self.sighting(task).is_none()) {
            return None;
        }
        let is_made = |task: &usize| self.plan.tasks[*task].action == Action::EnsureNamespace && !self.plan.dry_run;
        let namespaces: Vec<_> = (0..self.steps.len()).filter(is_made).collect();
        for &task in &namespaces {
            if !self.steps[task].has_begun() {
                self.waiting = self.control.paused.clone();
                if self.waiting.is_none() {
                    self.start(task, Verb::Write);
                }
            }
        }
        let steps = || namespaces.iter().map(|task| &self.steps[*task]);
        if steps().any(|step| step.busy || step.state == State::Pending) {
            return None;
        }
        Some(if steps().any(|step| step.has_failed()) {
            self.refuse_all("cannot create the namespace")
        } else {
            Stage::Preflight
        })
    }

    pub(super) fn preflight(&mut self) -> Option<Stage> {
        let is_under_way = self.plan.resumed.iter().any(|result| !GroupKind::namespace().is(&result.key()));
        if is_under_way && !self.plan.dry_run {
            return Some(Stage::Waves);
        }
        let changes: Vec<_> = (0..self.steps.len()).filter(|task| self.would_change(*task)).collect();
        let is_new_namespace = |task: &&usize| {
            GroupKind::namespace().is(&self.plan.tasks[**task].key) && self.sighting(**task) == Some(&Observed::Absent)
        };
        let new_namespaces: Vec<_> = changes.iter().filter(is_new_namespace).copied().collect();
        for &task in &changes {
            if std::mem::replace(&mut self.steps[task].checked, true) {
                continue;
            }
            let planned = &self.plan.tasks[task];
            if self.sighting(task) == Some(&Observed::KindUnknown) && !planned.is_prune() {
                if !planned.crd_included && !planned.may_depend_on_others {
                    self.conclude(task, State::Refused, refusal::unknown_kind(planned));
                }
            // A lone write is its own test.
            } else if !planned.is_prune() && (self.plan.dry_run || (!planned.accepted && changes.len() > 1)) {
                let makes_it = |&other: &usize| {
                    let maker = &self.plan.tasks[other];
                    other < task && !maker.is_prune() && maker.key.name == planned.key.namespace
                };
                self.start(task, if new_namespaces.iter().any(makes_it) { Verb::ValidateOnly } else { Verb::DryRun });
            }
        }
        if self.is_busy() {
            return None;
        }
        if self.steps.iter().any(|step| step.has_failed()) {
            return Some(self.refuse_all("one or more objects failed to apply (dry run)"));
        }
        Some(if self.plan.dry_run { self.finish_dry_run() } else { Stage::Waves })
    }

    fn would_change(&self, task: usize) -> bool {
        let planned = &self.plan.tasks[task];
        let is_kept = matches!(planned.action, Action::Keep(_));
        !is_kept && !self.is_in_sync(task) && (self.steps[task].state == State::Pending || self.steps[task].checked)
    }

    pub(super) fn is_in_sync(&self, task: usize) -> bool {
        self.live(task)
            .is_some_and(|live| !live.terminating && Some(live.fingerprint) == self.plan.tasks[task].in_sync_at)
    }

    /// A dry run sees the cluster as it is before the sync. A refusal that the steps before this one
    /// could lift proves nothing, and is left for the real write to settle.
    pub(super) fn checked(&mut self, task: usize, outcome: Outcome) {
        let Outcome::Refused(message) = outcome else { return };
        let planned = &self.plan.tasks[task];
        let earlier: Vec<_> =
            (0..task).filter(|task| self.would_change(*task)).map(|task| &self.plan.tasks[task]).collect();
        let makes_namespace =
            |task: &&Task| !task.is_prune() && task.key == GroupKind::namespace().key("", &planned.key.namespace);
        let may_be_lifted = if message.contains("namespaces \"") && message.contains("not found") {
            earlier.iter().any(makes_namespace) || earlier.iter().any(|task| task.is_hook())
        } else {
            (!earlier.is_empty() && refusal::may_depend_on_earlier_steps(&message))
                || (planned.crd_included && earlier.iter().any(|task| GroupKind::crd().is(&task.key)))
                // Charts use hooks to delete what cannot be changed in place.
                || (refusal::is_immutable(&message) && earlier.iter().any(|task| task.is_hook()))
        };
        let is_excused = planned.may_depend_on_others && !earlier.is_empty() && !message.contains("is invalid");
        if !may_be_lifted && !is_excused {
            self.conclude(task, State::Refused, message);
        }
    }

    /// Nothing was written, so no SyncFail hook runs.
    fn refuse_all(&self, summary: &str) -> Stage {
        Stage::Finished(self.failure(summary))
    }

    fn finish_dry_run(&mut self) -> Stage {
        for task in 0..self.steps.len() {
            let planned = &self.plan.tasks[task];
            let (state, what) = match &planned.action {
                _ if planned.phase == Phase::SyncFail => continue,
                Action::Keep(why) => (State::Skipped, why.clone()),
                Action::Prune => match self.fate(task) {
                    Some(Fate::Keep(reason)) => (State::Skipped, format!("ignored ({reason})")),
                    Some(Fate::Wait(reason)) if !reason.is_brief() => (State::Skipped, format!("ignored ({reason})")),
                    _ => (State::Succeeded, "pruned".to_owned()),
                },
                _ if self.is_in_sync(task) => (State::Succeeded, describe(planned, "unchanged")),
                _ if self.live(task).is_some() => (State::Succeeded, describe(planned, "configured")),
                _ => (State::Succeeded, describe(planned, "created")),
            };
            self.conclude(task, state, format!("{what} (dry run)"));
        }
        Stage::Finished(Ending {
            phase: OperationPhase::Succeeded,
            message: "successfully synced (dry run)".into(),
            stopped: false,
        })
    }
}

/// As kubectl says it: `deployment.apps/web created`.
pub(super) fn describe(task: &Task, what: &str) -> String {
    let group = if task.key.group.is_empty() { String::new() } else { format!(".{}", task.key.group) };
    format!("{}{group}/{} {what}", task.key.kind.to_lowercase(), task.key.name)
}
