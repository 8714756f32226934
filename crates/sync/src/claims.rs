//! Which Applications on one cluster want which objects.
//!
//! This is what keeps an object that moves between Applications from being deleted on the way, and one
//! that two of them want from being fought over.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use swell_manifest::ObjectKey;

use crate::verdicts::slot;

/// How far an Application has got along the branches that it follows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Each repository with its target revision, and the commit last rendered; empty before the first.
    pub commits: Vec<(String, String)>,
    /// Larger for a later render.
    pub sequence: u64,
    /// That render failed, so nobody waits for it, and what it wants is unknown.
    pub failed: bool,
    /// The destination namespace.
    pub namespace: String,
    pub tier: Option<i64>,
}

#[derive(Default)]
struct Claimant {
    /// `None` until its manifests are known.
    keys: Option<Vec<u64>>,
    position: Position,
    /// The sequence of the first of its present run of failed renders.
    failing_since: u64,
    /// The sequence of the last render before its keys changed.
    keys_changed_after: u64,
}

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
    pub fn set_position(&mut self, app: &str, position: Position) -> bool {
        let claimant = self.claimants.entry(app.into()).or_default();
        if position.failed && !claimant.position.failed {
            claimant.failing_since = position.sequence;
        }
        std::mem::replace(&mut claimant.position, position) != claimant.position
    }

    /// Comes before [`Self::set_position`] for the same render. Returns whether anything changed.
    pub fn set_keys<'a>(&mut self, app: &str, keys: impl Iterator<Item = &'a ObjectKey>) -> bool {
        let keys: Vec<_> = keys.map(slot).collect();
        if self.claimants.get(app).is_some_and(|claimant| claimant.keys.as_ref() == Some(&keys)) {
            return false;
        }
        let position = self.remove(app);
        let name: Arc<str> = app.into();
        for key in &keys {
            self.wanted_by.entry(*key).or_insert_with(|| Vec::with_capacity(1)).push(name.clone());
        }
        self.claimants.insert(
            name,
            Claimant {
                keys: Some(keys),
                keys_changed_after: position.sequence,
                failing_since: position.sequence,
                position,
            },
        );
        true
    }

    pub fn remove(&mut self, app: &str) -> Position {
        let claimant = self.claimants.remove(app).unwrap_or_default();
        for key in claimant.keys.into_iter().flatten().collect::<HashSet<_>>() {
            if let Some(apps) = self.wanted_by.get_mut(&key) {
                apps.retain(|other| **other != *app);
                if apps.is_empty() {
                    self.wanted_by.remove(&key);
                }
            }
        }
        claimant.position
    }

    /// Whether an Application of this tier may take `owner`'s objects.
    pub(crate) fn outranks(&self, tier: Option<i64>, owner: &str) -> bool {
        let theirs = self.claimants.get(owner).and_then(|claimant| claimant.position.tier);
        tier.zip(theirs).is_some_and(|(own, theirs)| own < theirs)
    }

    pub(crate) fn reserver(&self, key: &ObjectKey) -> Option<&Arc<str>> {
        self.reserved.get(&slot(key))
    }

    pub fn reserve<'a>(&mut self, app: &str, keys: impl Iterator<Item = &'a ObjectKey>) {
        let app: Arc<str> = app.into();
        self.reserved.extend(keys.map(|key| (slot(key), app.clone())));
    }

    /// Returns whether it had reserved anything.
    pub fn unreserve(&mut self, app: &str) -> bool {
        self.reserved.extract_if(|_, reserver| **reserver == *app).count() > 0
    }

    pub fn knows(&self, app: &str) -> bool {
        self.claimants.contains_key(app)
    }

    /// Another Application for whose sake `app` must not delete the object, and why.
    pub fn protector(&self, key: &ObjectKey, app: &str) -> Option<(&str, String)> {
        let wanted = self.rival(key, app).map(|rival| (rival, format!("application {rival} wants it")));
        wanted.or_else(|| {
            self.broken_neighbour(key, app)
                .map(|other| (other, format!("it may have moved to application {other}, which cannot be rendered")))
        })
    }

    /// One on the same branch and in the object's namespace, which broke when the object left `app`, or since.
    fn broken_neighbour(&self, key: &ObjectKey, app: &str) -> Option<&str> {
        let own = self.claimants.get(app)?;
        let shares_branch = |other: &Position| {
            other.commits.iter().any(|(branch, _)| own.position.commits.iter().any(|own| own.0 == *branch))
        };
        let is_suspect = |name: &str, other: &Claimant| {
            let position = &other.position;
            position.failed
                && name != app
                && position.namespace == key.namespace
                && other.failing_since > own.keys_changed_after
                && shares_branch(position)
        };
        self.claimants.iter().find(|(name, other)| is_suspect(name, other)).map(|(name, _)| &**name)
    }

    /// An Application other than `app` that has the object among its manifests.
    fn rival(&self, key: &ObjectKey, app: &str) -> Option<&str> {
        self.wanted_by.get(&slot(key))?.iter().map(|other| &**other).find(|other| *other != app)
    }

    /// Unknown is not empty: an Application that has not been rendered keeps what it has.
    pub fn still_wants(&self, owner: &str, key: &ObjectKey) -> bool {
        self.claimants
            .get(owner)
            .is_some_and(|claimant| claimant.keys.as_ref().is_none_or(|keys| keys.contains(&slot(key))))
    }

    /// An Application on the same branch that has not been rendered at `app`'s commit yet, and so may
    /// turn out to want what `app` is about to prune.
    pub fn straggler(&self, app: &str) -> Option<&str> {
        let own = &self.claimants.get(app)?.position;
        let is_behind = |other: &Position| {
            let differs = |(branch, commit): &(String, String)| {
                own.commits.iter().any(|own| own.0 == *branch && own.1 != *commit)
            };
            !other.failed && other.sequence < own.sequence && other.commits.iter().any(differs)
        };
        self.claimants.iter().rev().find(|(_, other)| is_behind(&other.position)).map(|(name, _)| &**name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GroupKind;

    fn at(branch: &str, commit: &str, sequence: u64) -> Position {
        Position {
            commits: vec![(branch.into(), commit.into())],
            sequence,
            namespace: "ns".into(),
            ..Position::default()
        }
    }

    #[test]
    fn a_prune_waits_only_for_applications_behind_on_the_same_branch() {
        let mut claims = Claims::default();
        claims.set_position("from", at("main", "b", 20));
        claims.set_position("elsewhere", at("release", "a", 10));
        claims.set_position("ahead", at("main", "c", 30));
        assert_eq!(claims.straggler("from"), None);

        claims.set_position("to", at("main", "a", 10));
        assert_eq!(claims.straggler("from"), Some("to"));
        claims.set_position("to", at("main", "b", 19));
        assert_eq!(claims.straggler("from"), None);
    }

    #[test]
    fn only_a_neighbour_that_broke_as_the_object_left_protects_it() {
        let key = GroupKind::new("", "ConfigMap").key("ns", "x");
        let failed = |sequence| Position { failed: true, ..at("main", "", sequence) };
        let mut claims = Claims::default();
        claims.set_position("long-broken", failed(5));
        claims.set_keys("from", [&key].into_iter());
        claims.set_position("from", at("main", "a", 10));

        claims.set_keys("from", [].into_iter());
        claims.set_position("from", at("main", "b", 20));
        claims.set_position("long-broken", failed(21));
        claims.set_position("elsewhere", Position { namespace: "other".into(), ..failed(21) });
        assert_eq!((claims.protector(&key, "from"), claims.straggler("from")), (None, None));
        claims.set_position("to", failed(19));
        assert_eq!(claims.protector(&key, "from").unwrap().0, "to");
    }

    #[test]
    fn an_owner_keeps_an_object_until_it_is_known_not_to_want_it() {
        let key = GroupKind::new("", "ConfigMap").key("ns", "x");
        let mut claims = Claims::default();
        assert!(!claims.still_wants("owner", &key));
        claims.set_position("owner", Position::default());
        assert!(claims.still_wants("owner", &key));
        claims.set_keys("owner", [&key].into_iter());
        assert_eq!(claims.rival(&key, "other"), Some("owner"));
        claims.set_keys("owner", [].into_iter());
        assert!(!claims.still_wants("owner", &key));
        assert_eq!(claims.rival(&key, "other"), None);
    }
}
