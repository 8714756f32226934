//! Holds a sync back until the Applications that it depends on are ready for it.

use swell_api::{Reason, SyncResult, Wait};

use crate::context::Context;

/// Returns why a sync may not start yet. On a branch that it follows too, a dependency must be at one of the `accepted`
/// commits, if there are any. Only the planner knows a commit at once: the dependency's status still shows the one
/// before, as Synced and Healthy.
pub fn hold(accepted: &[SyncResult], context: &mut Context) -> Option<Wait> {
    let dependencies = context.spec.intent.dependencies.as_ref()?;
    if let Some(wait) = dependencies.wait() {
        return Some(wait);
    }
    if dependencies.not_before.parse().is_ok_and(|moment| !context.has_reached(moment)) {
        return Some(Wait::new(Reason::Waiting, "waiting for the Applications that are created with this one"));
    }
    let branches = |sources: &SyncResult| swell_policy::branches(sources.all_sources(), sources.all_revisions());
    let own: Vec<_> = accepted.iter().flat_map(branches).collect();
    dependencies.commits.iter().find_map(|theirs| {
        let mut commits = own.iter().filter(|(branch, _)| *branch == theirs.branch).map(|(_, commit)| commit);
        if commits.clone().any(|commit| *commit == theirs.commit) {
            return None;
        }
        let (name, commit) = (&theirs.application, commits.next_back()?);
        Some(Wait::new(
            theirs.cause(),
            format!("waiting for application {name} to be Synced and Healthy at {commit:.7}"),
        ))
    })
}
