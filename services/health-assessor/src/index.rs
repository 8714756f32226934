//! The records of one cluster, and who wants to hear of changes to them. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use swell_manifest::ObjectKey;
use swell_sync::{Catalog, GroupKind, Live, Observed, gate::Occupants};
use tokio::sync::mpsc;

use crate::claims;

type Key = Arc<ObjectKey>;
type App = Arc<str>;
/// A follower receives every change of the objects that an operation waits for.
pub type Follower = mpsc::UnboundedSender<(ObjectKey, Observed)>;

/// A listing gives the state of one watch: of a kind in the whole cluster, or in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Running,
    Done,
    Failed(String),
}

#[derive(Default)]
struct Kind {
    /// By namespace; the empty name stands for all.
    listings: HashMap<String, Listing>,
    /// In order, so that one namespace can be read without the others.
    objects: BTreeMap<Key, Box<Live>>,
}

/// An interest says which changes wake one Application.
#[derive(Default, PartialEq)]
pub struct Interest {
    pub keys: Vec<Key>,
    pub kinds: BTreeSet<GroupKind>,
    pub orphans_in: String,
    /// The Namespaces that it may delete.
    pub surveyed: Vec<String>,
}

impl Interest {
    /// The namespaces in which any object that comes or goes concerns it.
    fn monitored(&self) -> impl Iterator<Item = &String> {
        self.surveyed.iter().chain([&self.orphans_in]).filter(|namespace| !namespace.is_empty())
    }
}

/// The index holds a record of each watched object of one cluster.
#[derive(Default)]
pub struct Index {
    pub catalog: Catalog,
    kinds: HashMap<GroupKind, Kind>,
    tracked: HashMap<App, HashSet<Key>>,
    interests: HashMap<App, Interest>,
    interested: HashMap<Key, Vec<App>>,
    monitors: HashMap<String, HashSet<App>>,
    followers: HashMap<ObjectKey, Vec<Follower>>,
    /// Untracked top-level objects of kinds that are not watched, as of the last look at each.
    swept: HashMap<GroupKind, BTreeSet<ObjectKey>>,
    /// Applications that have not been told yet.
    pub changed: HashSet<App>,
}

impl Index {
    /// How many kinds and objects are watched.
    pub fn size(&self) -> (usize, usize) {
        (self.kinds.len(), self.kinds.values().map(|kind| kind.objects.len()).sum())
    }

    /// Takes the Applications that have not been told yet, each with the number of objects that it observes.
    pub fn take_changed(&mut self) -> Vec<(App, usize)> {
        let sized = |app: App| {
            let asked = self.interests.get(&app).map_or(0, |interest| interest.keys.len());
            let objects = asked.max(self.tracked.get(&app).map_or(0, HashSet::len));
            (app, objects)
        };
        self.changed.drain().map(sized).collect()
    }

    pub fn is_watched(&self, kind: &GroupKind) -> bool {
        self.kinds.contains_key(kind)
    }

    /// `None` while the kind is being listed.
    pub fn observed(&self, key: &ObjectKey) -> Option<Observed> {
        let group_kind = GroupKind::of(key);
        let Some(info) = self.catalog.get(&group_kind) else { return Some(Observed::KindUnknown) };
        if info.namespaced == key.namespace.is_empty() {
            // Planned before its CRD existed, with a guess at its scope.
            return Some(Observed::KindUnknown);
        }
        let kind = self.kinds.get(&group_kind)?;
        match kind.listings.get("").or(kind.listings.get(&key.namespace)) {
            None => Some(Observed::Unreadable("the cluster's Secret limits Swell to other namespaces".into())),
            Some(Listing::Running) => None,
            Some(Listing::Failed(why)) => Some(Observed::Unreadable(why.clone())),
            Some(Listing::Done) => Some(kind.objects.get(key).cloned().map_or(Observed::Absent, Observed::Present)),
        }
    }

    /// The worst state of a kind's watches.
    pub fn listing(&self, kind: &GroupKind) -> &Listing {
        let listings = || self.kinds.get(kind).into_iter().flat_map(|kind| kind.listings.values());
        let failed = listings().find(|listing| matches!(listing, Listing::Failed(_)));
        failed.or(listings().find(|listing| **listing == Listing::Running)).unwrap_or(&Listing::Done)
    }

    pub fn tracked_by(&self, app: &str) -> impl Iterator<Item = &ObjectKey> {
        self.tracked.get(app).into_iter().flatten().map(|key| &**key)
    }

    fn objects_in(&self, kind: &GroupKind, namespace: &str) -> impl Iterator<Item = (&Key, &Live)> {
        let from_first = self.kinds.get(kind).map(|held| held.objects.range(kind.key(namespace, "")..));
        let objects = from_first.into_iter().flatten().map(|(key, live)| (key, &**live));
        objects.take_while(move |(key, _)| key.namespace == namespace)
    }

    pub fn orphans_in(&self, namespace: &str) -> impl Iterator<Item = &ObjectKey> {
        let watched = self.kinds.keys().flat_map(|kind| self.objects_in(kind, namespace));
        let unclaimed =
            watched.filter(|(key, live)| may_be_orphan(key, live) && !self.interests.contains_key(&*live.owner));
        let served = self.swept.iter().filter(|(kind, _)| self.catalog.contains_key(kind));
        let swept = served.flat_map(move |(kind, keys)| {
            keys.range(kind.key(namespace, "")..).take_while(move |key| key.namespace == namespace)
        });
        let sets: Vec<_> = self.objects_in(&claims::stateful_sets(), namespace).map(|(key, _)| key.clone()).collect();
        let is_made = move |key: &ObjectKey| sets.iter().any(|set| claims::template_of(key, set).is_some());
        unclaimed
            .map(|(key, _)| &**key)
            .chain(swept)
            .filter(move |key| !self.interested.contains_key(*key) && !is_made(key))
    }

    /// What is in a namespace that is not this Application's own. Every kind with a tracked object is watched.
    pub fn occupants(&self, namespace: &str, app: &str) -> Occupants {
        let mut tracked = BTreeMap::new();
        for (key, live) in self.kinds.keys().flat_map(|kind| self.objects_in(kind, namespace)) {
            if !live.owner.is_empty() && *live.owner != *app && !live.dependent && !live.terminating {
                let first = tracked.entry(&*live.owner).or_insert(&**key);
                *first = (*first).min(&**key);
            }
        }
        let kind = claims::kind();
        let claim = self.objects_in(&kind, namespace).find(|(_, live)| !live.belongs_to(app) && !live.terminating);
        let are_claims_unreadable =
            matches!(self.observed(&kind.key(namespace, "")), None | Some(Observed::Unreadable(_)));
        Occupants {
            tracked: tracked.into_iter().map(|(owner, key)| (owner.to_owned(), key.clone())).collect(),
            claim: claim.map(|(key, _)| (**key).clone()),
            are_claims_unreadable,
        }
    }

    /// The kinds that someone asks about, or that hold tracked objects.
    pub fn kinds_in_use(&self) -> HashSet<GroupKind> {
        let asked = self.interests.values().flat_map(|interest| &interest.kinds);
        let holding = self
            .kinds
            .iter()
            .filter(|(_, kind)| kind.objects.values().any(|live| !live.owner.is_empty()))
            .map(|(kind, _)| kind);
        let mut kinds: HashSet<_> = asked.chain(holding).collect::<HashSet<_>>().into_iter().cloned().collect();
        kinds.extend(self.followers.keys().map(GroupKind::of));
        kinds
    }

    /// One copy of a key serves the object's record and all who ask about it.
    pub fn shared(&self, key: &ObjectKey) -> Key {
        let recorded = || Some(self.kinds.get(&GroupKind::of(key))?.objects.get_key_value(key)?.0);
        let known = self.interested.get_key_value(key).map(|(key, _)| key).or_else(recorded);
        known.cloned().unwrap_or_else(|| Arc::new(key.clone()))
    }

    pub fn set_interest(&mut self, app: &str, interest: Interest) {
        if self.interests.get(app) == Some(&interest) {
            return;
        }
        self.forget(app);
        let app: App = app.into();
        for key in &interest.keys {
            self.interested.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1)).push(app.clone());
        }
        for namespace in interest.monitored() {
            self.monitors.entry(namespace.clone()).or_default().insert(app.clone());
        }
        self.interests.insert(app, interest);
    }

    /// Drops every Application's interest, and the news for them.
    pub fn forget_all(&mut self) {
        self.interests.clear();
        self.interested.clear();
        self.monitors.clear();
        self.changed.clear();
    }

    pub fn forget(&mut self, app: &str) {
        let Some(interest) = self.interests.remove(app) else { return };
        for key in &interest.keys {
            retain_in(&mut self.interested, key, |other| **other != *app);
            self.changed.extend(self.monitors.get(&key.namespace).into_iter().flatten().cloned());
        }
        for namespace in interest.monitored() {
            if let Some(monitors) = self.monitors.get_mut(namespace) {
                monitors.remove(app);
            }
        }
    }

    pub fn follow(&mut self, keys: &[ObjectKey], follower: &Follower) {
        for key in keys {
            self.followers.entry(key.clone()).or_default().push(follower.clone());
            if let Some(observed) = self.observed(key) {
                let _ = follower.send((key.clone(), observed));
            }
        }
    }

    pub fn unfollow(&mut self, keys: &[ObjectKey], follower: &Follower) {
        for key in keys {
            retain_in(&mut self.followers, key, |other| !other.same_channel(follower));
        }
    }

    /// Sets or, with `None`, removes one record.
    pub fn put(&mut self, key: ObjectKey, live: Option<Live>) {
        let key = self.shared(&key);
        let Some(kind) = self.kinds.get_mut(&GroupKind::of(&key)) else { return };
        let old = kind.objects.remove(&key);
        let (old_owner, new_owner) =
            (old.as_ref().map_or("", |old| &old.owner), live.as_ref().map_or("", |live| &live.owner));
        if old_owner != new_owner {
            if let Some(keys) = self.tracked.get_mut(old_owner)
                && keys.remove(&key)
                && keys.is_empty()
            {
                self.tracked.remove(old_owner);
            }
            if !new_owner.is_empty() {
                self.tracked.entry(new_owner.into()).or_default().insert(key.clone());
            }
        }
        // A busy status changes the version all the time, and nothing that a comparison reads.
        if old.as_ref().zip(live.as_ref()).is_none_or(|(old, live)| old.differs_from(live)) {
            let owners =
                [old_owner, new_owner].into_iter().filter_map(|owner| Some(self.interests.get_key_value(owner)?.0));
            self.changed.extend(owners.chain(self.interested.get(&key).into_iter().flatten()).cloned());
        }
        if old.is_some() != live.is_some() || old_owner != new_owner {
            self.changed.extend(self.monitors.get(&key.namespace).into_iter().flatten().cloned());
        }
        kind.objects.extend(live.map(|live| (key.clone(), Box::new(live))));
        self.tell_followers(&key);
    }

    pub fn add_kind(&mut self, kind: &GroupKind, listings: impl IntoIterator<Item = (String, Listing)>) {
        self.set_swept(kind, BTreeSet::new());
        self.kinds.insert(kind.clone(), Kind { listings: listings.into_iter().collect(), objects: BTreeMap::new() });
    }

    /// Its objects are not reported as deleted: they are merely no longer known.
    pub fn remove_kind(&mut self, kind: &GroupKind) {
        for (key, live) in self.kinds.remove(kind).unwrap_or_default().objects {
            if let Some(keys) = self.tracked.get_mut(&*live.owner) {
                keys.remove(&key);
                self.changed.insert(live.owner.into());
            }
        }
    }

    pub fn set_listing(&mut self, kind: &GroupKind, namespace: &str, listing: Listing) {
        let Some(current) = self.kinds.get_mut(kind).and_then(|kind| kind.listings.get_mut(namespace)) else { return };
        // A watch that failed stays so while it tries again.
        if *current == listing || (listing == Listing::Running && *current != Listing::Done) {
            return;
        }
        *current = listing.clone();
        if listing != Listing::Running {
            self.announce(kind);
        }
    }

    /// Tells everyone who has to do with a kind that its state as a whole has changed.
    pub fn announce(&mut self, kind: &GroupKind) {
        let is_concerned = |app: &App, interest: &Interest| {
            interest.kinds.contains(kind) || self.tracked_by(app).any(|key| kind.is(key))
        };
        let concerned: Vec<_> = self
            .interests
            .iter()
            .filter(|(app, interest)| is_concerned(app, interest))
            .map(|(app, _)| app.clone())
            .collect();
        self.changed.extend(concerned);
        for key in self.followers.keys().filter(|key| kind.is(key)) {
            self.tell_followers(key);
        }
    }

    pub fn set_swept(&mut self, kind: &GroupKind, keys: BTreeSet<ObjectKey>) {
        let former = self.swept.remove(kind).unwrap_or_default();
        let monitors = former.symmetric_difference(&keys).filter_map(|key| self.monitors.get(&key.namespace));
        self.changed.extend(monitors.flatten().cloned());
        if !keys.is_empty() {
            self.swept.insert(kind.clone(), keys);
        }
    }

    fn tell_followers(&self, key: &ObjectKey) {
        if let Some(followers) = self.followers.get(key)
            && let Some(observed) = self.observed(key)
        {
            for follower in followers {
                let _ = follower.send((key.clone(), observed.clone()));
            }
        }
    }
}

/// Endpoints belong to their Service, though they do not say so.
pub fn may_be_orphan(key: &ObjectKey, live: &Live) -> bool {
    !key.namespace.is_empty() && !live.dependent && !GroupKind::new("", "Endpoints").is(key)
}

fn retain_in<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, Vec<V>>, key: &K, keep: impl FnMut(&V) -> bool) {
    if let Some(values) = map.get_mut(key) {
        values.retain(keep);
        if values.is_empty() {
            map.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use swell_sync::KindInfo;

    use super::*;

    fn watched() -> (Index, GroupKind, ObjectKey) {
        let kind = GroupKind::new("", "ConfigMap");
        let mut index = Index::default();
        index.catalog.insert(kind.clone(), KindInfo { namespaced: true, ..KindInfo::default() });
        index.add_kind(&kind, [(String::new(), Listing::Running)]);
        index.set_interest("web", Interest::default());
        (index, kind.clone(), kind.key("ns", "x"))
    }

    #[test]
    fn an_object_is_absent_only_after_a_whole_listing() {
        let (mut index, kind, key) = watched();
        assert_eq!(index.observed(&key), None);
        index.set_listing(&kind, "", Listing::Failed("down".into()));
        index.set_listing(&kind, "", Listing::Running);
        assert_eq!(index.observed(&key), Some(Observed::Unreadable("down".into())));
        index.set_listing(&kind, "", Listing::Done);
        assert_eq!(index.observed(&key), Some(Observed::Absent));
    }

    #[test]
    fn orphans_are_those_of_one_namespace_and_not_of_its_neighbours() {
        let (mut index, kind, _) = watched();
        let (unwatched, namespaces) = (GroupKind::new("", "Secret"), ["n", "ns", "ns-2"]);
        for namespace in namespaces {
            index.put(kind.key(namespace, "stray"), Some(Live::default()));
            index.put(kind.key(namespace, "ours"), Some(Live { owner: "web".into(), ..Live::default() }));
        }
        index.catalog.insert(unwatched.clone(), KindInfo::default());
        index.set_swept(&unwatched, namespaces.map(|namespace| unwatched.key(namespace, "old")).into());
        assert_eq!(Vec::from_iter(index.orphans_in("ns")), [&kind.key("ns", "stray"), &unwatched.key("ns", "old")]);
    }

    #[test]
    fn a_new_version_alone_reaches_followers_but_wakes_no_planner() {
        let (mut index, kind, key) = watched();
        let live = |version: &str| Some(Live { owner: "web".into(), version: version.into(), ..Live::default() });
        index.put(key.clone(), live("1"));
        index.set_listing(&kind, "", Listing::Done);
        assert!(index.changed.remove("web"));

        let (follower, mut objects) = mpsc::unbounded_channel();
        index.follow(std::slice::from_ref(&key), &follower);
        index.put(key.clone(), live("2"));
        assert!(index.changed.is_empty());
        assert_eq!(objects.len(), 2);
        objects.close();

        index.put(key, None);
        assert!(index.changed.contains("web"));
        assert_eq!(index.tracked_by("web").count(), 0);
    }
}
