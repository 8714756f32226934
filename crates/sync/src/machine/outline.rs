//! Works out once what the machine would otherwise search the plan for at each event.

use std::{collections::HashMap, ops::Range};

use swell_manifest::ObjectKey;

use crate::{Action, GroupKind, KindInfo, Phase, Plan, Task, planning::kind_rank};

/// An `Outline` indexes the tasks of one plan.
#[derive(Default)]
pub(super) struct Outline {
    /// An object has several tasks if it is a hook of several phases.
    pub by_key: HashMap<ObjectKey, Vec<usize>>,
    /// Each task's batch. A wave sends its batches one after another: first the prunes, then kind by kind.
    pub batches: Vec<usize>,
    pub hooks: Vec<usize>,
    /// The tasks that make a missing namespace before the dry runs.
    pub namespaces: Vec<usize>,
    /// For each custom resource whose CRD an earlier task applies, that task.
    pub definitions: HashMap<usize, usize>,
    /// The last task whose CRD is in the plan.
    pub last_custom_resource: Option<usize>,
    /// From the first to the last task that earlier waves have to be healthy for.
    gating: Option<Range<usize>>,
}

impl Outline {
    pub fn of(plan: &Plan) -> Self {
        let mut outline = Self::default();
        let mut defined = HashMap::new();
        let crd = GroupKind::crd();
        for (index, task) in plan.tasks.iter().enumerate() {
            outline.by_key.entry(task.key.clone()).or_default().push(index);
            outline.batches.push(if task.is_prune() { 0 } else { 1 + kind_rank(task) });
            match task.action {
                Action::Hook(_) => outline.hooks.push(index),
                Action::EnsureNamespace if !plan.dry_run => outline.namespaces.push(index),
                _ => {}
            }
            if task.crd_included {
                outline.last_custom_resource = Some(index);
                if let Some(definition) = defined.get(&GroupKind::of(&task.key)) {
                    outline.definitions.insert(index, *definition);
                }
            }
            if crd.is(&task.key) && !task.is_prune() {
                defined.entry(KindInfo::from_crd(&task.manifest).0).or_insert(index);
            }
            if gates_earlier_waves(task) {
                outline.gating.get_or_insert(index..index).end = index + 1;
            }
        }
        outline
    }

    /// As in Argo CD, the last wave is not awaited, unless it follows others and holds a hook.
    pub fn is_gated(&self, plan: &Plan, wave: &Range<usize>) -> bool {
        let has_hook = plan.tasks[wave.clone()].iter().any(Task::is_hook);
        let is_awaited = |gating: &Range<usize>| gating.end > wave.end || (gating.start < wave.start && has_hook);
        plan.cascade || self.gating.as_ref().is_some_and(is_awaited)
    }
}

fn gates_earlier_waves(task: &Task) -> bool {
    task.phase != Phase::SyncFail
        && !matches!(task.action, Action::Keep(_) | Action::EnsureNamespace)
        && !task.writes_records()
}
