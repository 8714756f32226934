//! The hub's Applications, as last seen.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use swell_manifest::Object;
use swell_sets::LiveApplication;
use tokio::sync::watch;

/// After this, a set plans with what it has seen. Its writes have preconditions, so that only costs conflicts.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

/// This snapshot holds the Applications of one namespace by name.
pub type Live = Arc<BTreeMap<String, Arc<LiveApplication>>>;

/// This cache holds what sets need to know of every Application.
#[derive(Default)]
pub struct Applications {
    state: Mutex<State>,
    newest: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    namespaces: HashMap<String, Namespace>,
    is_current: bool,
}

#[derive(Default)]
struct Namespace {
    live: Live,
    versions: HashMap<String, String>,
}

impl State {
    fn live(&self, namespace: &str) -> Live {
        self.namespaces.get(namespace).map(|known| known.live.clone()).unwrap_or_default()
    }
}

/// A set's namespace and name.
pub type SetKey = (String, String);

pub fn key_of(set: &Value) -> SetKey {
    (set.namespace().to_owned(), set.name().to_owned())
}

/// Which sets must look again.
pub enum Concerns {
    Nobody,
    Set(SetKey),
    /// Any set may have been waiting for its name.
    All,
}

impl Applications {
    /// `None` while the watch is broken or still listing.
    pub fn snapshot(&self, namespace: &str) -> Option<Live> {
        let state = self.state.lock();
        state.is_current.then(|| state.live(namespace))
    }

    /// What was last seen, which may be out of date. It serves for a status, never for a change.
    pub fn last_seen(&self, namespace: &str) -> Live {
        self.state.lock().live(namespace)
    }

    /// The newest resourceVersion at which an Application is still as it was planned with.
    pub fn version(&self, namespace: &str, planned: &Arc<LiveApplication>) -> Option<String> {
        let state = self.state.lock();
        let known = state.namespaces.get(namespace)?;
        known.live.get(planned.name()).filter(|now| Arc::ptr_eq(now, planned))?;
        known.versions.get(planned.name()).cloned()
    }

    /// Waits until the watch has shown a write.
    pub async fn reach(&self, version: u64) {
        let _ =
            tokio::time::timeout(WATCH_TIMEOUT, self.newest.subscribe().wait_for(|newest| *newest >= version)).await;
    }

    pub fn set_current(&self, is_current: bool) {
        self.state.lock().is_current = is_current;
    }

    pub fn put(&self, object: &Value) -> Concerns {
        let (application, namespace, name) = (LiveApplication::of(object), object.namespace(), object.name());
        let mut state = self.state.lock();
        let known = state.namespaces.entry(namespace.to_owned()).or_default();
        known.versions.insert(name.to_owned(), object.resource_version().to_owned());
        self.newest.send_modify(|newest| *newest = object.version_number().max(*newest));
        let concerns = match known.live.get(name) {
            Some(before) if **before == application => return Concerns::Nobody,
            Some(before) if before.set_name() != application.set_name() => Concerns::All,
            _ => application.set_name().map_or(Concerns::Nobody, |set| Concerns::Set((namespace.into(), set.into()))),
        };
        Arc::make_mut(&mut known.live).insert(name.to_owned(), Arc::new(application));
        concerns
    }

    pub fn remove(&self, object: &Value) {
        let mut state = self.state.lock();
        if let Some(known) = state.namespaces.get_mut(object.namespace()) {
            Arc::make_mut(&mut known.live).remove(object.name());
            known.versions.remove(object.name());
            if known.versions.is_empty() {
                state.namespaces.remove(object.namespace());
            }
        }
        self.newest.send_modify(|newest| *newest = object.version_number().max(*newest));
    }
}
