//! The latest answer to one question, and who wants to hear when it changes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::Value;
use swell_compile::{Filter, Unknown, key_of};
use swell_manifest::Object;
use tokio::sync::Notify;

/// This map holds the objects of an answer, by `namespace/name`.
pub type Found = BTreeMap<String, Arc<Value>>;

/// A question's task writes its answer, and passes read it.
pub struct Answer(Mutex<State>);

struct State {
    found: Result<Found, Unknown>,
    listeners: Vec<(Filter, Weak<Notify>)>,
}

impl State {
    fn tell(&mut self, notices: impl Fn(&Filter) -> bool) {
        self.listeners.retain(|(filter, listener)| {
            listener.upgrade().map(|listener| notices(filter).then(|| listener.notify_one())).is_some()
        });
    }
}

impl Answer {
    pub fn pending() -> Self {
        Self(Mutex::new(State { found: Err(Unknown::Pending), listeners: Vec::new() }))
    }

    /// Returns what the filter admits, and notifies `wake` when that changes.
    pub fn read(&self, filter: Filter, wake: &Arc<Notify>) -> Result<Vec<Arc<Value>>, Unknown> {
        let mut state = self.0.lock();
        let found = state.found.as_ref().map_err(Unknown::clone).map(|found| match &filter {
            Filter::Key(key) => found.get(key).into_iter().cloned().collect(),
            _ => found.values().filter(|object| filter.admits(object)).cloned().collect(),
        });
        // Dead listeners are dropped before the list grows, or a quiet answer would collect those of past passes.
        if state.listeners.len() == state.listeners.capacity() {
            state.tell(|_| false);
        }
        state.listeners.push((filter, Arc::downgrade(wake)));
        found
    }

    pub fn set(&self, found: Result<Found, Unknown>) {
        let mut state = self.0.lock();
        if state.found != found {
            state.found = found;
            state.tell(|_| true);
        }
    }

    /// Answers a question that has one value.
    pub fn set_one(&self, found: Result<Value, Unknown>) {
        self.set(found.map(|value| [(String::new(), Arc::new(value))].into()));
    }

    /// Objects that were known stay known: they are a true, if older, state.
    pub fn fail_unless_known(&self, why: String) {
        if self.0.lock().found.is_err() {
            self.set(Err(Unknown::Failed(why)));
        }
    }

    pub fn put(&self, new: Arc<Value>) {
        let mut state = self.0.lock();
        let Ok(found) = &mut state.found else { return };
        let key = key_of(&new);
        if found.get(&key).is_some_and(|old| old.version_number() >= new.version_number() && new.version_number() > 0) {
            return;
        }
        let old = found.insert(key, new.clone());
        state.tell(|filter| filter.notices(old.as_deref(), Some(&new)));
    }

    pub fn remove(&self, object: &Value) {
        let mut state = self.0.lock();
        let Ok(found) = &mut state.found else { return };
        let key = key_of(object);
        // We may have made another of that name since.
        let is_same = |old: &Arc<Value>| old.uid() == object.uid() || old.version_number() <= object.version_number();
        if found.get(&key).is_some_and(is_same) {
            let old = found.remove(&key);
            state.tell(|filter| filter.notices(old.as_deref(), None));
        }
    }
}
