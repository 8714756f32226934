//! The answers that passes read. Each question is followed once, for as long as any pass's last run asked it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde_json::Value;
use swell_compile::{Filter, Question, Unknown, World};
use swell_util::WeakMap;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{Shared, answer::Answer, ask};

/// The store shares one subscription to each question among the passes that ask it.
#[derive(Default)]
pub struct Store(WeakMap<Question, Subscription>);

struct Subscription {
    answer: Arc<Answer>,
    _task: AbortOnDropHandle<()>,
}

impl Store {
    fn subscribe(&self, shared: &Arc<Shared>, question: &Question) -> Arc<Subscription> {
        self.0.get_or_insert_with(question, || {
            let answer = Arc::new(Answer::pending());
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

/// A reader is one pass's view of the store.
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
        if let Some(last) = last
            && self.is_cut_short.get().is_some()
        {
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
        let found = subscription.answer.read(filter, &self.wake);
        if found == Err(Unknown::Pending) {
            let _ = self.is_cut_short.set(());
        }
        found
    }
}
