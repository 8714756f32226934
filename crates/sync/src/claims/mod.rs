//! Which Applications on one cluster want which objects.
//!
//! This is what keeps an object that moves between Applications from being deleted on the way, and one
//! that two of them want from being fought over.

mod view;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use swell_manifest::{Digest, ObjectKey};
use swell_policy::{is_child, may_name, mention};
pub use view::{Newcomer, Outlook, View};

use crate::{gate::DamagedFile, verdicts::key_digest};

/// How far an Application has got along the branches that it follows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The digest of the Application's own key, by which its parent knows it.
    pub application: u64,
    /// Each repository with its target revision, and the commit last rendered; empty before the first.
    pub commits: Vec<(String, String)>,
    /// Larger for a later render.
    pub sequence: u64,
    /// That render failed, so nobody waits for it, and what it wants is unknown.
    pub failed: bool,
    /// It has no render, or one from the bus that the repo-watcher has not called its newest and that may be an old copy.
    pub is_unconfirmed: bool,
    /// The destination namespace.
    pub namespace: String,
    pub tier: Option<i64>,
    pub project: String,
    pub is_deleting: bool,
    /// Digests of the objects that its status says it wants, and that may be another's. They stand in for its
    /// manifests until those are known, so that a claim outlasts a restart.
    pub contested: Vec<u64>,
    /// From its status, for after a restart: since when it cannot be rendered, in the unit of `sequence`.
    pub broken_since: Option<u64>,
    /// The same for when a sync last found nothing to leave unpruned; 0 if that is not known.
    pub synced_at: u64,
}

/// When a render was asked for, and at which commits. Two Applications' renders of one commit may come in any order.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    sequence: u64,
    /// A digest; `None` if they are not known.
    commits: Option<u64>,
}

impl Moment {
    fn of(position: &Position) -> Self {
        let commits: BTreeSet<_> = position.commits.iter().map(|(_, commit)| commit).collect();
        Self { sequence: position.sequence, commits: Some(Digest::of_parts(commits).short()) }
    }

    fn is_after(self, other: Self) -> bool {
        self.sequence > other.sequence && self.commits != other.commits
    }
}

#[derive(Default)]
struct Claimant {
    /// `None` until its manifests are known.
    keys: Option<Vec<u64>>,
    /// The objects of its manifests that its project forbids.
    forbidden: Vec<u64>,
    position: Position,
    /// The first of its present run of failed renders.
    failing_since: Moment,
    /// Its last render that succeeded.
    rendered_at: Moment,
    /// For each object that has left its manifests, the last render that had it.
    left_after: HashMap<u64, Moment>,
    /// The last render after which nothing was left to prune, if this process has seen one.
    settled_at: Option<Moment>,
    /// The latest [`Position::synced_at`]. A sync that begins takes it out of the status.
    synced_at: u64,
    outlook: Outlook,
    damage: Option<DamagedFile>,
    /// See [`crate::gate::FileMemory::has_lost_objects`].
    has_lost_objects: bool,
}

/// `Claims` records which objects each Application of one cluster wants.
#[derive(Default)]
pub struct Claims {
    claimants: BTreeMap<Arc<str>, Claimant>,
    wanted_by: HashMap<u64, Vec<Arc<str>>>,
    /// Objects of nobody's that an Application with a tier is about to write. Without this, two that start together
    /// would each get a part of what both want.
    reserved: HashMap<u64, Arc<str>>,
}

impl Claims {
    /// Returns whether anything changed.
    pub fn set_position(&mut self, app: &str, mut position: Position) -> bool {
        let claimant = self.claimants.entry(app.into()).or_default();
        if position.failed && !claimant.position.failed {
            let recorded = position.broken_since.filter(|_| claimant.keys.is_none());
            let present = Moment::of(&position);
            claimant.failing_since = Moment { sequence: recorded.unwrap_or(present.sequence), ..present };
        }
        let is_rendered = !position.failed && !position.is_deleting && position.sequence > 0;
        if is_rendered && position.sequence != claimant.rendered_at.sequence {
            claimant.rendered_at = Moment::of(&position);
        }
        // What a status says is kept apart, or only while it is needed, since a new position wakes other Applications.
        claimant.synced_at = claimant.synced_at.max(std::mem::take(&mut position.synced_at));
        if claimant.keys.is_some() {
            position.contested = Vec::new();
        }
        std::mem::replace(&mut claimant.position, position) != claimant.position
    }

    /// Comes before [`Self::set_position`] for the same render. Returns whether anything changed.
    pub fn set_keys<'a>(&mut self, app: &str, keys: impl Iterator<Item = &'a ObjectKey>) -> bool {
        let keys: Vec<_> = keys.map(key_digest).collect();
        if self.claimants.get(app).is_some_and(|claimant| claimant.keys.as_ref() == Some(&keys)) {
            return false;
        }
        let mut claimant = self.take(app);
        let former = claimant.keys.iter().flatten().map(|key| (*key, claimant.rendered_at));
        claimant.left_after.extend(former);
        let name: Arc<str> = app.into();
        for key in &keys {
            claimant.left_after.remove(key);
            self.wanted_by.entry(*key).or_insert_with(|| Vec::with_capacity(1)).push(name.clone());
        }
        claimant.left_after.shrink_to_fit();
        self.claimants.insert(name, Claimant { keys: Some(keys), ..claimant });
        true
    }

    /// Notes the objects of the Application's manifests that its project forbids. Returns whether they changed.
    pub fn set_forbidden<'a>(&mut self, app: &str, keys: impl Iterator<Item = &'a ObjectKey>) -> bool {
        let Some(claimant) = self.claimants.get_mut(app) else { return false };
        std::mem::replace(&mut claimant.forbidden, keys.map(key_digest).collect()) != claimant.forbidden
    }

    /// Notes what, beside the cluster's other Applications, may keep this one from deleting.
    pub fn set_obstacles(&mut self, app: &str, outlook: Outlook, damage: Option<DamagedFile>) {
        if let Some(claimant) = self.claimants.get_mut(app) {
            claimant.outlook = outlook;
            claimant.damage = damage;
        }
    }

    /// Notes whether the Application's manifests lack the objects of a damaged file. Returns whether that changed.
    pub fn set_lost_objects(&mut self, app: &str, has_lost_objects: bool) -> bool {
        let Some(claimant) = self.claimants.get_mut(app) else { return false };
        std::mem::replace(&mut claimant.has_lost_objects, has_lost_objects) != has_lost_objects
    }

    /// Every object that had left the Application's manifests has been dealt with.
    pub fn forget_departed(&mut self, app: &str) {
        if let Some(claimant) = self.claimants.get_mut(app) {
            claimant.left_after = HashMap::new();
            claimant.settled_at = Some(claimant.rendered_at);
        }
    }

    pub fn remove(&mut self, app: &str) {
        self.take(app);
    }

    fn take(&mut self, app: &str) -> Claimant {
        let claimant = self.claimants.remove(app).unwrap_or_default();
        for key in claimant.keys.iter().flatten().collect::<HashSet<_>>() {
            if let Some(apps) = self.wanted_by.get_mut(key) {
                apps.retain(|other| **other != *app);
                if apps.is_empty() {
                    self.wanted_by.remove(key);
                }
            }
        }
        claimant
    }

    /// `extras` are the objects that have left the Application's manifests.
    pub fn seen_by<'a, 'k>(&'a self, app: &'a str, extras: impl IntoIterator<Item = &'k ObjectKey>) -> View<'a> {
        View::new(
            self,
            app,
            &extras.into_iter().filter(|key| is_child(&key.group, &key.kind)).map(key_digest).collect(),
        )
    }

    /// `None` for an Application that is not on this cluster.
    pub(crate) fn is_deleting(&self, app: &str) -> Option<bool> {
        self.claimants.get(app).map(|claimant| claimant.position.is_deleting)
    }

    /// Whether an Application of this tier may take `owner`'s objects.
    pub(crate) fn outranks(&self, tier: Option<i64>, owner: &str) -> bool {
        let theirs = self.claimants.get(owner).and_then(|claimant| claimant.position.tier);
        tier.zip(theirs).is_some_and(|(own, theirs)| own < theirs)
    }

    pub(crate) fn reserver(&self, key: &ObjectKey) -> Option<&Arc<str>> {
        self.reserved.get(&key_digest(key))
    }

    pub fn reserve<'a>(&mut self, app: &str, keys: impl Iterator<Item = &'a ObjectKey>) {
        let app: Arc<str> = app.into();
        self.reserved.extend(keys.map(|key| (key_digest(key), app.clone())));
    }

    /// Returns whether it had reserved anything.
    pub fn unreserve(&mut self, app: &str) -> bool {
        self.reserved.extract_if(|_, reserver| **reserver == *app).count() > 0
    }

    pub fn knows(&self, app: &str) -> bool {
        self.claimants.contains_key(app)
    }

    /// Whether the name of `other` may appear in what is said to the readers of `app`.
    pub fn may_name(&self, other: &str, app: &str) -> bool {
        let project = |name: &str| self.claimants.get(name).map_or("", |claimant| claimant.position.project.as_str());
        self.knows(other) && may_name(project(other), project(app))
    }

    /// How a message for the readers of `app` refers to `other`. A tenant does not learn the names in another project.
    pub fn mention(&self, other: &str, app: &str) -> String {
        mention(other, self.may_name(other, app))
    }

    /// An Application other than `app` that has the object among its manifests.
    fn rival(&self, key: u64, app: &str) -> Option<&str> {
        self.wanted_by.get(&key)?.iter().map(|other| &**other).find(|other| *other != app)
    }

    /// An Application that has not been rendered yet is taken to want all that it has.
    pub fn still_wants(&self, owner: &str, key: &ObjectKey) -> bool {
        let mut wanting = self.wanted_by.get(&key_digest(key)).into_iter().flatten();
        self.claimants.get(owner).is_some_and(|claimant| claimant.keys.is_none()) || wanting.any(|app| **app == *owner)
    }
}
