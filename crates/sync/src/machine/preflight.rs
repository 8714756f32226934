//! Before the first wave: make the missing namespaces, then try every write as a dry run.

use std::collections::HashMap;

use swell_api::{EndReason, Ending};
use swell_manifest::ObjectKey;

use super::{
    Machine, Outcome, Stage, Verb,
    step::{State, describe},
};
use crate::{
    Action, GroupKind, Observed, Phase, Task,
    gate::Fate,
    refusal::{self, Refusal},
};

/// How often a write is repeated while the API server has yet to notice the rights or policies of an earlier step.
const ACCESS_RETRIES: u32 = 6;

/// The objects of these API groups, and of their subgroups, decide what admission lets through.
const POLICY_GROUPS: [&str; 6] = [
    "admissionregistration.k8s.io",
    "storage.k8s.io",
    "security.openshift.io",
    "kyverno.io",
    "gatekeeper.sh",
    "kubewarden.io",
];

/// `Changes` holds, for each sort of change that may lift a refusal, the first task that makes one.
#[derive(Default)]
pub(super) struct Changes {
    any: Option<usize>,
    hook: Option<usize>,
    definition: Option<usize>,
    /// By the name of the Namespace that the task applies.
    namespaces: HashMap<String, usize>,
    /// By the namespace in which the task may grant rights. The empty name stands for the whole cluster.
    rights: HashMap<String, usize>,
    /// The same for the rules of admission.
    policies: HashMap<String, usize>,
}

impl Changes {
    /// The tasks must come in order.
    fn add(&mut self, index: usize, task: &Task) {
        let key = &task.key;
        let note = |first: &mut HashMap<String, usize>, namespace: &str| {
            first.entry(namespace.to_owned()).or_insert(index);
        };
        self.any.get_or_insert(index);
        if task.is_hook() {
            self.hook.get_or_insert(index);
        }
        match (key.group.as_str(), key.kind.as_str()) {
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                self.definition.get_or_insert(index);
            }
            // Its labels choose the Pod Security level, and the policies that apply.
            ("", "Namespace") if !task.is_prune() => {
                note(&mut self.namespaces, &key.name);
                note(&mut self.policies, &key.name);
            }
            ("", "LimitRange" | "ResourceQuota") => note(&mut self.policies, &key.namespace),
            ("rbac.authorization.k8s.io", _) if !task.is_prune() => note(&mut self.rights, &key.namespace),
            (group, _) if POLICY_GROUPS.iter().any(|known| group.ends_with(known)) => note(&mut self.policies, ""),
            _ => {}
        }
    }

    /// Whether authorization or admission refused the task, and an earlier one may change their answer.
    fn may_grant_access(&self, index: usize, key: &ObjectKey, message: &str) -> bool {
        // A request for a Namespace is authorized within that Namespace.
        let namespace = if GroupKind::namespace().is(key) { &key.name } else { &key.namespace };
        let is_earlier = |first: &HashMap<String, usize>| {
            ["", namespace.as_str()].into_iter().any(|scope| first.get(scope).is_some_and(|first| *first < index))
        };
        if is_unauthorized(message) {
            return is_earlier(&self.rights) || self.hook.is_some_and(|hook| hook < index);
        }
        is_access_refusal(message) && is_earlier(&self.policies)
    }
}

fn is_unauthorized(message: &str) -> bool {
    message.contains("forbidden: User \"") || message.contains("attempting to grant")
}

/// Whether authorization or admission refused a request. The API server answers 403 for both, unless a webhook or a
/// policy chooses another code, so only its words tell.
pub(super) fn is_access_refusal(message: &str) -> bool {
    ["is forbidden: ", "denied the request", "denied request"].iter().any(|words| message.contains(words))
}

impl Machine {
    /// Ends a plan that has not begun, because one of its tasks cannot be prepared.
    pub fn reject(&mut self, task: usize, refusal: Refusal) {
        self.stage = Stage::Finished(Ending::new(EndReason::TaskFailed, &refusal.message));
        self.refuse(task, refusal);
    }

    pub(super) fn prepare_namespace(&mut self) -> Option<Stage> {
        // Whether a write is needed at all depends on what is there.
        if self.unseen > 0 || self.is_busy() {
            return None;
        }
        let namespaces = self.outline.namespaces.iter().copied();
        let missing: Vec<_> = namespaces.filter(|task| !self.steps[*task].has_begun()).collect();
        if !missing.is_empty() {
            self.waiting = self.control.paused.clone();
            if self.waiting.is_some() {
                return self.give_way();
            }
            missing.into_iter().for_each(|task| self.start(task, Verb::Write));
            return None;
        }
        let has_failed = self.outline.namespaces.iter().any(|task| self.steps[*task].has_failed());
        Some(if has_failed { self.refuse_all("cannot create the namespace") } else { Stage::Preflight })
    }

    /// Starts the dry runs and, once they are answered, those of objects that have drifted meanwhile.
    pub(super) fn preflight(&mut self) -> Option<Stage> {
        if self.is_busy() {
            return None;
        }
        let is_under_way = self.plan.resumed.iter().any(|result| !GroupKind::namespace().is(&result.key()));
        if is_under_way && !self.plan.dry_run {
            return Some(Stage::Waves);
        }
        let plan = self.plan.clone();
        let changing: Vec<_> = (0..self.steps.len()).filter(|task| self.would_change(*task)).collect();
        self.changes = Changes::default();
        for &index in &changing {
            let task = &plan.tasks[index];
            self.changes.add(index, task);
            if std::mem::replace(&mut self.steps[index].checked, true) || task.is_prune() {
                continue;
            }
            // A lone write is its own test.
            let needs_test = plan.dry_run || (!task.accepted && changing.len() > 1);
            if self.observed(index) == Some(&Observed::KindUnknown) {
                if !task.crd_included && !task.may_depend_on_others {
                    self.refuse(index, Refusal::transient(refusal::unknown_kind(task)));
                }
            } else if needs_test {
                let maker = self.changes.namespaces.get(&task.key.namespace);
                let is_new = maker.is_some_and(|maker| self.observed(*maker) == Some(&Observed::Absent));
                self.start(index, if is_new { Verb::ValidateOnly } else { Verb::DryRun });
            }
        }
        if self.is_busy() {
            return None;
        }
        if !self.failed.is_empty() {
            return Some(self.refuse_all("one or more objects failed to apply (dry run)"));
        }
        Some(if plan.dry_run { self.finish_dry_run() } else { Stage::Waves })
    }

    fn would_change(&self, task: usize) -> bool {
        let is_kept = matches!(self.plan.tasks[task].action, Action::Keep(_));
        !is_kept && !self.is_in_sync(task) && (self.steps[task].state == State::Pending || self.steps[task].checked)
    }

    pub(super) fn is_in_sync(&self, task: usize) -> bool {
        self.live(task)
            .is_some_and(|live| !live.terminating && Some(live.fingerprint) == self.plan.tasks[task].in_sync_at)
    }

    /// A dry run sees the cluster as it is before the sync. A refusal that the steps before this one
    /// could lift proves nothing, and is left for the real write to settle.
    pub(super) fn checked(&mut self, index: usize, outcome: Outcome) {
        let Outcome::Refused(refused) = outcome else { return };
        let (task, changes, message) = (&self.plan.tasks[index], &self.changes, refused.message.as_str());
        if changes.may_grant_access(index, &task.key, message) {
            self.steps[index].access_retries = ACCESS_RETRIES;
            return;
        }
        let is_earlier = |first: Option<usize>| first.is_some_and(|first| first < index);
        let may_be_lifted = if message.contains("namespaces \"") && message.contains("not found") {
            is_earlier(changes.namespaces.get(&task.key.namespace).copied()) || is_earlier(changes.hook)
        } else {
            (is_earlier(changes.any) && (refused.is_transient() || refusal::may_depend_on_earlier_steps(message)))
                || (task.crd_included && is_earlier(changes.definition))
                // Charts use hooks to delete what cannot be changed in place.
                || (refusal::is_immutable(message) && is_earlier(changes.hook))
                || (self.meets_earlier_hook(index) && message.contains("is invalid"))
        };
        let is_excused = task.may_depend_on_others && is_earlier(changes.any) && !message.contains("is invalid");
        if !may_be_lifted && !is_excused {
            self.refuse(index, refused);
        }
    }

    /// Whether the hook is applied over an object of an earlier sync. That may be gone when its turn comes, and the turn
    /// of a SyncFail hook may never come.
    fn meets_earlier_hook(&self, task: usize) -> bool {
        let is_applied = matches!(self.plan.tasks[task].action, Action::Hook(policy) if !policy.before_creation);
        is_applied && self.live(task).is_some() && !self.plan.dry_run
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
                _ if self.live(task).is_some() && planned.replace => (State::Succeeded, describe(planned, "replaced")),
                _ if self.live(task).is_some() => (State::Succeeded, describe(planned, "configured")),
                _ => (State::Succeeded, describe(planned, "created")),
            };
            self.steps[task].unchanged = self.is_in_sync(task);
            self.conclude(task, state, format!("{what} (dry run)"));
        }
        Stage::Finished(Ending::new(EndReason::Succeeded, "successfully synced (dry run)"))
    }
}
