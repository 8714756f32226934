//! The actions that steer an update of an Argo Rollout. Its controller takes such orders from the Rollout's status.

use serde_json::{Value, json};
use swell_manifest::Object;

use super::Change;

/// An order to a Rollout's controller.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// Goes back to the stable version, until a retry or a new template.
    Abort,
    Retry,
    /// Passes over all remaining steps, pauses and analyses.
    PromoteFull,
    SkipCurrentStep,
}

impl Order {
    pub const ALL: [(&str, Self); 4] = [
        ("abort", Self::Abort),
        ("retry", Self::Retry),
        ("promote-full", Self::PromoteFull),
        ("skip-current-step", Self::SkipCurrentStep),
    ];

    pub fn is_possible(self, rollout: &Value) -> bool {
        let newest = rollout.str_at("/status/currentPodHash");
        let is_updating = !newest.is_empty() && newest != rollout.str_at("/status/stableRS");
        let is_aborted = rollout["status"]["abort"] == true;
        match self {
            Self::Abort => is_updating && !is_aborted,
            Self::Retry => is_updating && is_aborted,
            Self::PromoteFull => is_updating,
            Self::SkipCurrentStep => is_updating && !is_aborted && next_step(rollout).is_some(),
        }
    }

    pub fn changes(self, rollout: &Value) -> Vec<Change> {
        let status = match self {
            Self::Abort => json!({"abort": true}),
            Self::Retry => json!({"abort": false}),
            Self::PromoteFull => json!({"promoteFull": true}),
            Self::SkipCurrentStep => json!({"currentStepIndex": next_step(rollout), "pauseConditions": null}),
        };
        let mut patch = json!({"status": status});
        // Had the controller gone on meanwhile, the number would take the Rollout back, or into another update.
        if matches!(self, Self::SkipCurrentStep) && !rollout.resource_version().is_empty() {
            patch["metadata"] = json!({"resourceVersion": rollout.resource_version()});
        }
        let is_held = matches!(self, Self::PromoteFull) && rollout["spec"]["paused"] == true;
        let unpause = is_held.then(|| Change::Patch(json!({"spec": {"paused": false}})));
        [Change::PatchStatus(patch)].into_iter().chain(unpause).collect()
    }
}

/// The index after the canary's present step. The number of steps stands for the end.
fn next_step(rollout: &Value) -> Option<usize> {
    let present = usize::try_from(rollout.int_at("/status/currentStepIndex")?).ok()?;
    (present < rollout.list_at("/spec/strategy/canary/steps").len()).then_some(present + 1)
}
