//! A plan is a value: everything that one attempt at an operation does, in order.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use swell_api::{EndReason, Ending, ResourceResult, Wait};
use swell_drift::ignore;
use swell_manifest::{Digest, ObjectKey};

use crate::{
    DeletePolicy, Live, Options, Phase, Switch, Tracking,
    gate::{Cause, Fate, Neighbours, Owner, Propagation, fate},
    options::is_set,
};

/// A `Plan` is all that the applier needs to carry out one attempt at an operation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Names this attempt. Hooks carry it, so that a successor finds them instead of running them again.
    pub run: String,
    /// In order of phase, wave, kind and name.
    pub tasks: Vec<Task>,
    pub writing: Writing,
    pub options: Options,
    pub dry_run: bool,
    /// The prunes are those of a deleted Application, to which `Delete=` applies instead of `Prune=`.
    pub cascade: bool,
    /// How many objects the plan prunes, and of how many, if that needs approval. It counts through [`Neighbours::mass`].
    pub mass: Option<(usize, usize)>,
    pub propagation: Propagation,
    /// Leave alone an object that another Application has taken since planning.
    pub yields: bool,
    pub settle_millis: u64,
    /// The least time from a wave's writes to the look at its health, and to the next wave.
    pub wave_delay_millis: u64,
    /// What a predecessor recorded of this attempt.
    pub resumed: Vec<ResourceResult>,
}

/// `Writing` says how an Application's objects are compared and written.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Writing {
    pub app: String,
    pub project: String,
    /// Whom every request impersonates; empty for nobody.
    pub user: String,
    pub tracking: Tracking,
    pub ignored: Vec<ignore::Rule>,
    /// The ignored fields that a write leaves as they are.
    pub respected: Vec<ignore::Rule>,
    /// Whose client-side fields an adopted object's manifest replaces.
    pub client_side_manager: Option<String>,
    pub revert_manual_edits: bool,
    /// Its manifests replace what Flux, Helm or Sveltos applied.
    pub takes_over: bool,
    pub compare_webhook_changes: bool,
    pub compare_custom_status: bool,
}

impl Writing {
    /// Verdicts that were reached under another digest no longer hold.
    pub fn digest(&self) -> u64 {
        Digest::of_json(&json!(self)).short()
    }
}

/// An `Action` says what a task does to its object.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Apply,
    Hook(DeletePolicy),
    /// Make a namespace, before even the dry runs, which need it.
    EnsureNamespace,
    Prune,
    /// A prune that is not done, and why.
    Keep(String),
}

/// A `Revision` says whether a new record is the first of its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revision {
    First,
    Later,
}

/// A `Task` writes or prunes one object, under the policies that planning has decided for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub key: ObjectKey,
    pub version: String,
    pub phase: Phase,
    pub wave: i64,
    pub action: Action,
    /// Null for a prune.
    pub manifest: Value,
    /// While the live object has this fingerprint, it is in sync and is not written.
    pub in_sync_at: Option<u64>,
    /// Later waves do not wait for its health.
    pub ungated: bool,
    /// A dry run has accepted it already.
    pub accepted: bool,
    pub replace: bool,
    pub force: bool,
    pub validate: bool,
    /// The plan applies its CRD first.
    pub crd_included: bool,
    /// `SkipDryRunOnMissingResource`.
    pub may_depend_on_others: bool,
    /// The Application that tracked it when this was planned.
    pub planned_owner: String,
    /// For the prune of an inherited object: the marks that it must still have.
    pub marks: Vec<u64>,
    /// An autoscaler among the Application's manifests scales it.
    pub autoscaled: bool,
    /// An object that exists is left as it is.
    pub create_only: bool,
    /// An object on which one of these is set is left as it is.
    pub skip_if: Vec<Switch>,
    /// The label selector of Secrets beside the object that record its revisions. They change before it does, as
    /// [`records`](crate::records) decides.
    pub records: Option<String>,
    /// The hook runs only if the plan adds such a revision to some task's records.
    pub only_for: Option<Vec<Revision>>,
    /// If the cluster did not serve its kind or version at planning: what it serves instead, as a sentence.
    pub unserved: String,
}

impl Task {
    pub fn is_hook(&self) -> bool {
        matches!(self.action, Action::Hook(_))
    }

    pub fn is_prune(&self) -> bool {
        matches!(self.action, Action::Prune | Action::Keep(_))
    }

    /// Whether this live object is not written, and counts as in sync.
    pub fn leaves(&self, live: &Value) -> bool {
        self.create_only || self.skip_if.iter().any(|switch| is_set(live, &switch.key, &switch.value))
    }

    pub fn writes_records(&self) -> bool {
        self.action == Action::Apply && self.records.is_some()
    }

    pub fn step(&self) -> (Phase, i64) {
        (self.phase, self.wave)
    }
}

impl Plan {
    /// The value of a hook's `swell.cd/hook-run` annotation.
    pub fn hook_run(&self, task: &Task) -> String {
        format!("{}/{}", self.run, task.phase.name())
    }

    /// The fate of a prune's object as it is now, which may not be as it was when planned.
    pub fn fate(&self, task: &Task, live: &Live, neighbours: &Neighbours) -> Fate {
        let owner = Owner { app: &self.writing.app, marks: &task.marks, options: &self.options };
        fate(&task.key, live, if self.cascade { Cause::Cascade(owner) } else { Cause::Prune(owner) }, neighbours)
    }

    /// The fate of an object that a hook replaces or leaves behind, or that stands in the way of a write.
    pub fn fate_in_the_way(&self, task: &Task, live: &Live) -> Fate {
        let cause = if task.is_hook() { Cause::Hook { app: &self.writing.app } } else { Cause::Recreate };
        fate(&task.key, live, cause, &Neighbours::default())
    }

    /// Whether `live` is the hook that this run is known to have started. An operation that was taken
    /// over from Argo CD, whose sequence is 0, started its hooks unmarked.
    pub fn started(&self, task: &Task, live: &Live) -> bool {
        *live.hook_run == self.hook_run(task) || (self.run.starts_with("0-") && live.hook && live.hook_run.is_empty())
    }
}

/// `Control` holds what may change while a plan runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// How the plan is to end early. A superseded plan ends at its next wait for anything but a hook. Any other ends at
    /// once, and deletes its running hooks.
    pub stop: Option<Ending>,
    /// Why no further wave may start.
    pub paused: Option<Wait>,
    /// What is known about each prune's surroundings. One that has no entry waits.
    pub neighbours: BTreeMap<ObjectKey, Neighbours>,
    /// The highest checkpoint whose results are safely stored.
    pub recorded: u64,
}

impl Control {
    /// Returns the stop, if it does not wait for anything.
    pub fn termination(&self) -> Option<&Ending> {
        self.stop.as_ref().filter(|stop| stop.reason != EndReason::Superseded)
    }
}
