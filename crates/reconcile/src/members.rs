//! What the Applications of one cluster share: their claims on objects, and their turns.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use parking_lot::{Mutex, MutexGuard};
use swell_api::ApplicationSpec;
use swell_proto::{Desired, Intent};
use swell_sync::{Claims, GroupKind, Position, key_digest, tier_of};

/// How many of a project's Applications work on a cluster at a time. The applier sends only so many requests at once.
/// Plans beyond those that keep it busy would only take memory, and make all finish as late as the last.
pub const TURNS_AT_ONCE: usize = 16;

/// A `ClusterState` is shared by the state machines of one cluster's Applications, which may run on several threads.
#[derive(Default)]
pub struct ClusterState(Mutex<Members>);

impl ClusterState {
    pub fn members(&self) -> MutexGuard<'_, Members> {
        self.0.lock()
    }
}

/// `Members` knows a cluster's Applications by their names in tracking ids, and which of them a change concerns.
#[derive(Default)]
pub struct Members {
    pub claims: Claims,
    /// The uid that each name stands for. An Application that was deleted and made again has a new one.
    uids: HashMap<String, String>,
    /// Who is to be woken at an Application's next change of claims.
    dependents: BTreeMap<String, BTreeSet<String>>,
    /// Those with prunes ahead, which any claim, and losing the hub, can change.
    pruners: BTreeSet<String>,
    /// Each project's uids, oldest first. The first [`TURNS_AT_ONCE`] have their turn.
    queues: HashMap<String, VecDeque<String>>,
    is_in_touch: bool,
    woken: Vec<String>,
}

impl Members {
    /// Adds an Application. That comes before any of them acts, since each decides by what the others claim.
    pub fn join(&mut self, uid: &str, intent: &Intent) {
        let name = &intent.instance_name;
        let spec = serde_json::from_str(&intent.spec_json).unwrap_or_default();
        self.uids.insert(name.clone(), uid.to_owned());
        self.claims.remove(name);
        self.claims.set_position(name, position(intent, &spec, None));
        self.claims_changed(name);
    }

    pub fn leave(&mut self, uid: &str, name: &str) {
        if self.uid_of(name) == Some(uid) {
            self.uids.remove(name);
            self.claims.remove(name);
            self.claims_changed(name);
        }
    }

    /// Says whether what the shard knows is the hub's latest word, as it must be for a prune.
    pub fn set_in_touch(&mut self, is_in_touch: bool) {
        if std::mem::replace(&mut self.is_in_touch, is_in_touch) != is_in_touch {
            self.wake_pruners();
        }
    }

    /// Returns the uids of the Applications that the changes since the last call concern.
    pub fn take_woken(&mut self) -> Vec<String> {
        std::mem::take(&mut self.woken)
    }

    pub fn uid_of(&self, name: &str) -> Option<&str> {
        self.uids.get(name).map(String::as_str)
    }

    /// Returns the number of Applications.
    pub fn count(&self) -> usize {
        self.uids.len()
    }

    /// Returns false while the hub is unreachable, and then wakes the Application when the hub returns.
    pub(crate) fn may_prune(&mut self, name: &str) -> bool {
        if !self.is_in_touch {
            self.wake_while_pruning(name);
        }
        self.is_in_touch
    }

    pub(crate) fn wake_on_change(&mut self, name: &str, of: &str) {
        self.dependents.entry(of.to_owned()).or_default().insert(name.to_owned());
    }

    pub(crate) fn wake_while_pruning(&mut self, name: &str) {
        self.pruners.insert(name.to_owned());
    }

    pub(crate) fn claims_changed(&mut self, name: &str) {
        self.wake_pruners();
        self.wake_dependents(name);
    }

    pub(crate) fn unreserve(&mut self, name: &str) {
        if self.claims.unreserve(name) {
            self.wake_dependents(name);
        }
    }

    pub(crate) fn enqueue(&mut self, project: &str, uid: &str) {
        self.queues.entry(project.to_owned()).or_default().push_back(uid.to_owned());
    }

    pub(crate) fn has_turn(&self, project: &str, uid: &str) -> bool {
        self.queues.get(project).into_iter().flatten().take(TURNS_AT_ONCE).any(|other| other == uid)
    }

    pub(crate) fn dequeue(&mut self, project: &str, uid: &str) {
        let Some(queue) = self.queues.get_mut(project) else { return };
        let Some(place) = queue.iter().position(|other| other == uid) else { return };
        queue.remove(place);
        if place < TURNS_AT_ONCE {
            self.woken.extend(queue.get(TURNS_AT_ONCE - 1).cloned());
        }
        if queue.is_empty() {
            self.queues.remove(project);
        }
    }

    fn wake_pruners(&mut self) {
        let pruners = std::mem::take(&mut self.pruners);
        self.wake(pruners);
    }

    fn wake_dependents(&mut self, name: &str) {
        let dependents = self.dependents.remove(name).unwrap_or_default();
        self.wake(dependents);
    }

    fn wake(&mut self, names: BTreeSet<String>) {
        self.woken.extend(names.iter().filter_map(|name| self.uids.get(name).cloned()));
    }
}

/// Says where an Application stands on its branches. One that is invalid stands nowhere, so that nobody waits for it.
pub fn position(intent: &Intent, spec: &ApplicationSpec, desired: Option<&Desired>) -> Position {
    let desired = desired.filter(|desired| desired.slot_id == intent.target_slot_id);
    let (project, contested) = (spec.project.clone(), intent.contested.clone());
    if intent.suspended {
        return Position { project, contested, ..Position::default() };
    }
    let (revisions, defaults) =
        desired.map(|desired| (&desired.revisions[..], &desired.default_branches[..])).unwrap_or_default();
    Position {
        application: key_digest(&GroupKind::new("argoproj.io", "Application").key(&intent.namespace, &intent.name)),
        commits: swell_policy::branches_with_aliases(spec.all_sources(), revisions, defaults),
        sequence: desired.map_or(0, |desired| desired.sequence),
        failed: false,
        is_unconfirmed: desired.is_none(),
        namespace: spec.destination.namespace.clone(),
        tier: tier_of(&intent.annotations),
        project,
        is_deleting: intent.deletion.is_some(),
        contested,
        broken_since: intent.broken_since,
        synced_at: intent.synced_at,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_comes_when_another_of_its_project_ends() {
        let mut members = Members::default();
        (0..TURNS_AT_ONCE).for_each(|index| members.enqueue("busy", &index.to_string()));
        for (project, uid) in [("busy", "next"), ("busy", "last"), ("other", "alone")] {
            members.enqueue(project, uid);
        }
        assert!(!members.has_turn("busy", "next") && members.has_turn("other", "alone"));
        members.dequeue("busy", "3");
        assert_eq!(members.take_woken(), ["next"]);
        assert!(members.has_turn("busy", "next") && !members.has_turn("busy", "last"));
    }
}
