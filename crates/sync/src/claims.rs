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
}

#[derive(Default)]
struct Claimant {
    /// `None` until its manifests are known.
    keys: Option<Vec<u64>>,
    position: Position,
}

#[derive(Default)]
pub struct Claims {
    claimants: BTreeMap<Arc<str>, Claimant>,
    wanted_by: HashMap<u64, Vec<Arc<str>>>,
}

impl Claims {
    /// Returns whether anything changed.
    pub fn set_position(&mut self, app: &str, position: Position) -> bool {
        let claimant = self.claimants.entry(app.into()).or_default();
        std::mem::replace(&mut claimant.position, position) != claimant.position
    }

    /// Returns whether anything changed.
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
        self.claimants.insert(name, Claimant { keys: Some(keys), position });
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

    pub fn knows(&self, app: &str) -> bool {
        self.claimants.contains_key(app)
    }

    /// An Application other than `app` that has the object among its manifests.
    pub fn rival(&self, key: &ObjectKey, app: &str) -> Option<&str> {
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
            other.sequence < own.sequence && other.commits.iter().any(differs)
        };
        self.claimants.iter().rev().find(|(_, other)| is_behind(&other.position)).map(|(name, _)| &**name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GroupKind;

    fn at(branch: &str, commit: &str, sequence: u64) -> Position {
        Position { commits: vec![(branch.into(), commit.into())], sequence }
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
