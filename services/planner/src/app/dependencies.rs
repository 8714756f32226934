//! Holds a sync back until the Applications that it depends on are ready for it.

use jiff::Timestamp;
use swell_api::SyncResult;

use super::{App, spec::Spec};

impl App {
    /// Why a sync of these sources may not start yet. Only the planner knows the commit at once: the
    /// dependencies' status still shows the one before, as Synced and Healthy.
    pub(super) fn dependency_hold(&mut self, spec: &Spec, wanted: &SyncResult, is_newest: bool) -> Option<String> {
        let dependencies = spec.intent.dependencies.as_ref()?;
        if !dependencies.waiting.is_empty() {
            return Some(dependencies.waiting.clone());
        }
        if let Some(moment) = dependencies.not_before.parse().ok().filter(|moment| *moment > Timestamp::now()) {
            self.wake_by(Some(moment));
            return Some("waiting for the Applications that are created with this one".into());
        }
        let own = swell_policy::branches(wanted.all_sources(), wanted.all_revisions());
        dependencies.commits.iter().filter(|_| is_newest).find_map(|theirs| {
            let (_, commit) =
                own.iter().find(|(branch, commit)| *branch == theirs.branch && *commit != theirs.commit)?;
            Some(format!("waiting for application {} to be Synced and Healthy at {commit:.7}", theirs.application))
        })
    }
}
