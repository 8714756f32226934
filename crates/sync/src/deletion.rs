//! Deleting an Application: PreDelete hooks, its objects by descending wave, then PostDelete hooks.

use swell_api::{Ending, SyncOperation};

use crate::{
    Action, Comparison, DeletePolicy, Manifests, Phase, Plan, Request, Scope, Task,
    gate::{Fate, Propagation},
    planning::{hook_task, order},
    records,
};

/// Deletes what the Application tracks or has inherited. `comparison` is against no targets, so that it needs no
/// repository. A plan with no tasks means that nothing is left.
pub fn cascade(scope: &Scope, comparison: &Comparison, propagation: &str) -> Plan {
    let options = scope.options();
    let mut tasks = Vec::new();
    for extra in &comparison.extras {
        let stays = matches!(extra.fate(scope, &options), Fate::Keep(_)) || *extra.key == scope.own_key;
        // These belong to the step that follows, which may be under way already.
        let is_post_delete_hook = extra.live.hook_run.ends_with(Phase::PostDelete.name());
        if !stays && !is_post_delete_hook {
            tasks.push(Task {
                key: extra.key.clone(),
                version: extra.live.api_version.to_string(),
                wave: extra.live.wave.saturating_neg(),
                action: Action::Prune,
                marks: extra.marks.clone(),
                records: records::selector_of(extra.key),
                ..Task::default()
            });
        }
    }
    records::put_markers_last(&mut tasks, |task| task.records.is_some());
    order(&mut tasks);
    let propagation = if propagation == "background" { Propagation::Background } else { Propagation::Foreground };
    Plan { cascade: true, propagation, ..empty_plan(scope, tasks) }
}

/// Creates all hooks of a deletion phase at once. After a failure they are deleted, to be tried again.
pub fn hooks(
    scope: &Scope,
    comparison: &Comparison,
    manifests: &Manifests,
    phase: Phase,
    revision: &str,
) -> Result<Plan, Ending> {
    let sync = SyncOperation::default();
    let request = Request {
        sync: &sync,
        automated: false,
        run: run(scope),
        revision,
        argo_start: None,
        kept_fields: &[],
        resumed: &[],
    };
    let mut tasks = Vec::new();
    let mut bodies = manifests.reader();
    for (index, entry) in comparison.entries.iter().enumerate() {
        if entry.target.phases().contains(&phase) {
            let mut task = hook_task(scope, entry, bodies.get(index), phase, &request, &scope.options())?;
            if let Action::Hook(policy) = &mut task.action {
                *policy = DeletePolicy { before_creation: true, on_failure: true, ..*policy };
            }
            task.wave = 0;
            tasks.push(task);
        }
    }
    order(&mut tasks);
    Ok(empty_plan(scope, tasks))
}

fn run(scope: &Scope) -> String {
    format!("delete-{}", scope.uid)
}

fn empty_plan(scope: &Scope, tasks: Vec<Task>) -> Plan {
    let options = scope.options();
    Plan { run: run(scope), tasks, writing: scope.writing(&options, &[]), options, ..Plan::default() }
}
