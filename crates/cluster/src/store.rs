//! The objects that a watch has shown, so that nobody else has to work out what a new listing left out.

use std::{
    collections::{BTreeMap, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{Change, Client, Resource, Selection};

/// A store follows one watch, and keeps a projection `T` of each object: by default, nothing but its identity.
///
/// It is a stream of changes that never ends, and it advances only while it is polled. Every object that was put is
/// later reported as deleted if it goes, even if the watch missed that, and before another of its name is put.
pub struct Store<T = ()> {
    resource: Resource,
    changes: BoxStream<'static, Change>,
    project: Box<dyn Fn(&Value) -> T + Send>,
    contents: Contents<T>,
    /// Changes that were received or derived, and have not been applied yet.
    pending: VecDeque<Change>,
    /// How many listings have begun.
    listings: u32,
    is_listed: bool,
}

/// The contents of a store at one moment, in order of namespace and name. A clone is cheap.
#[derive(Clone)]
pub struct Contents<T>(Arc<BTreeMap<Arc<str>, Entry<T>>>);

#[derive(Clone)]
struct Entry<T> {
    uid: Arc<str>,
    /// The listing during or after which the object was last seen.
    listing: u32,
    value: T,
}

/// A space sorts before every character of a namespace.
fn key(namespace: &str, name: &str) -> String {
    format!("{namespace} {name}")
}

impl<T> Contents<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.0.get(key(namespace, name).as_str()).map(|entry| &entry.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|entry| &entry.value)
    }
}

impl Client {
    pub fn watch(&self, resource: &Resource, selection: Selection) -> Store {
        Store::new(resource, self.changes(resource, selection))
    }
}

impl Store {
    pub(crate) fn new(resource: &Resource, changes: BoxStream<'static, Change>) -> Self {
        Self::with_projection(resource.clone(), changes, Box::new(|_| ()))
    }

    /// Keeps this projection of each object. Call it before the store is polled.
    pub fn keeping<T>(self, project: impl Fn(&Value) -> T + Send + 'static) -> Store<T> {
        Store::with_projection(self.resource, self.changes, Box::new(project))
    }
}

impl<T> Store<T> {
    fn with_projection(
        resource: Resource,
        changes: BoxStream<'static, Change>,
        project: Box<dyn Fn(&Value) -> T + Send>,
    ) -> Self {
        let contents = Contents(Arc::default());
        Self { resource, changes, project, contents, pending: VecDeque::new(), listings: 0, is_listed: false }
    }

    /// Whether a whole listing has arrived, and the watch has neither failed nor begun another since.
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// Returns the objects while [`Self::is_listed`]. Otherwise they are unknown, which is not the same as none.
    pub fn listed(&self) -> Option<&Contents<T>> {
        self.is_listed.then_some(&self.contents)
    }

    /// Goes on with another watch of the same kind. What that one does not list is reported as deleted.
    pub fn switch_to(&mut self, other: Store) {
        self.changes = other.changes;
        self.pending.clear();
        self.is_listed = false;
    }

    /// Returns the deletions that the watch missed, and that this change reveals.
    fn missed_before(&self, change: &Change) -> Vec<Change> {
        let deletion = |(key, entry): (&Arc<str>, &Entry<T>)| {
            let (namespace, name) = key.split_once(' ').unwrap_or_default();
            let metadata = json!({"namespace": namespace, "name": name, "uid": &*entry.uid});
            Change::Deleted(
                json!({"apiVersion": self.resource.api_version(), "kind": self.resource.kind, "metadata": metadata}),
            )
        };
        let entries = &self.contents.0;
        match change {
            Change::Listed => {
                entries.iter().filter(|(_, entry)| entry.listing != self.listings).map(deletion).collect()
            }
            Change::Put(object) => {
                let known = entries.get_key_value(key(object.namespace(), object.name()).as_str());
                known.filter(|(_, entry)| *entry.uid != *object.uid()).map(deletion).into_iter().collect()
            }
            Change::Listing | Change::Deleted(_) | Change::Failed(_) => Vec::new(),
        }
    }
}

impl<T: Clone> Store<T> {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Listing => {
                self.listings = self.listings.wrapping_add(1);
                self.is_listed = false;
            }
            Change::Listed => self.is_listed = true,
            Change::Failed(_) => self.is_listed = false,
            Change::Put(object) => {
                let entry = Entry { uid: object.uid().into(), listing: self.listings, value: (self.project)(object) };
                Arc::make_mut(&mut self.contents.0).insert(key(object.namespace(), object.name()).into(), entry);
            }
            Change::Deleted(object) => {
                Arc::make_mut(&mut self.contents.0).remove(key(object.namespace(), object.name()).as_str());
            }
        }
    }
}

impl<T: Clone> Stream for Store<T> {
    type Item = Change;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Change>> {
        let store = self.get_mut();
        if store.pending.is_empty() {
            let Some(change) = ready!(store.changes.poll_next_unpin(context)) else { return Poll::Ready(None) };
            store.pending.extend(store.missed_before(&change));
            store.pending.push_back(change);
        }
        Poll::Ready(store.pending.pop_front().inspect(|change| store.apply(change)))
    }
}

#[cfg(test)]
mod tests;
