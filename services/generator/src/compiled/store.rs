//! The answers that passes read. Each question is followed once, for as long as any pass's last run asked it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;
use serde_json::Value;
use swell_compile::{Filter, Question, Unknown, World, key_of};
use swell_manifest::Object;
use swell_util::WeakMap;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{Shared, ask};

pub type Found = BTreeMap<String, Arc<Value>>;

#[derive(Default)]
pub struct Store(WeakMap<Question, Subscription>);

struct Subscription {
    answer: Arc<Answer>,
    _task: AbortOnDropHandle<()>,
}

pub struct Answer(Mutex<State>);

struct State {
    found: Result<Found, Unknown>,
    listeners: Vec<(Filter, Weak<Notify>)>,
}

impl Store {
    fn subscribe(&self, shared: &Arc<Shared>, question: &Question) -> Arc<Subscription> {
        self.0.get_or_insert_with(question, || {
            let answer = Arc::new(Answer(Mutex::new(State { found: Err(Unknown::Pending), listeners: Vec::new() })));
            let task = tokio::spawn(ask::follow(shared.clone(), question.clone(), answer.clone()));
            Subscription { answer, _task: AbortOnDropHandle::new(task) }
        })
    }

    /// Shows a write of ours before its watch does, or the next pass would repeat it.
    pub fn note(&self, object: &Value, is_gone: bool) {
        let includes = |question: &Question| matches!(question, Question::Objects(objects) if objects.server.is_empty() && objects.includes(object));
        for (question, subscription) in self.0.matching(includes) {
            let Question::Objects(objects) = question else { continue };
            match is_gone {
                true => subscription.answer.remove(object),
                false => subscription.answer.put(Arc::new(objects.shape(object.clone()))),
            }
        }
    }
}

impl State {
    fn tell(&mut self, notices: impl Fn(&Filter) -> bool) {
        self.listeners.retain(|(filter, listener)| {
            listener.upgrade().map(|listener| notices(filter).then(|| listener.notify_one())).is_some()
        });
    }
}

impl Answer {
    pub fn set(&self, found: Result<Found, String>) {
        let (mut state, found) = (self.0.lock(), found.map_err(Unknown::Failed));
        if state.found != found {
            state.found = found;
            state.tell(|_| true);
        }
    }

    /// For a question with one value.
    pub fn set_one(&self, found: Result<Value, String>) {
        self.set(found.map(|value| [(String::new(), Arc::new(value))].into()));
    }

    /// Objects that were known stay known: they are a true, if older, state.
    pub fn fail_unless_known(&self, why: String) {
        if self.0.lock().found.is_err() {
            self.set(Err(why));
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

/// One pass's view of the store.
pub struct Reader {
    shared: Arc<Shared>,
    wake: Arc<Notify>,
    held: Mutex<HashMap<Question, Arc<Subscription>>>,
    is_cut_short: OnceLock<()>,
}

impl Reader {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, wake: Arc::default(), held: Mutex::default(), is_cut_short: OnceLock::new() }
    }

    /// A pass that had to wait for one answer did not get to its later questions, which it will ask again.
    pub fn take_over(&mut self, last: Option<Self>) {
        if let Some(last) = last.filter(|_| self.is_cut_short.get().is_some()) {
            self.held.get_mut().extend(last.held.into_inner());
        }
    }

    /// Returns at once if something has changed since it was read.
    pub async fn changed(&self) {
        self.wake.notified().await;
    }
}

impl World for Reader {
    fn salt(&self, application: &str) -> String {
        self.shared.bus.key("inputs").digest(application.as_bytes())
    }

    fn read(&self, question: &Question, filter: Filter) -> Result<Vec<Arc<Value>>, Unknown> {
        let subscribe = || self.shared.store.subscribe(&self.shared, question);
        let subscription = self.held.lock().entry(question.clone()).or_insert_with(subscribe).clone();
        let mut state = subscription.answer.0.lock();
        let found = state.found.as_ref().map_err(Unknown::clone).map(|found| match &filter {
            Filter::Key(key) => found.get(key).into_iter().cloned().collect(),
            _ => found.values().filter(|object| filter.admits(object)).cloned().collect(),
        });
        if found == Err(Unknown::Pending) {
            let _ = self.is_cut_short.set(());
        }
        // Before it grows, so that a quiet answer does not collect the listeners of past passes.
        if state.listeners.len() == state.listeners.capacity() {
            state.tell(|_| false);
        }
        state.listeners.push((filter, Arc::downgrade(&self.wake)));
        found
    }
}
