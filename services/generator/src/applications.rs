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

/// This snapshot holds the Applications by name.
pub type Live = Arc<BTreeMap<String, Arc<LiveApplication>>>;

/// This cache holds what sets need to know of every Application.
#[derive(Default)]
pub struct Applications {
    state: Mutex<State>,
    newest: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    live: Live,
    versions: HashMap<String, String>,
    is_current: bool,
}

/// Which sets must look again.
pub enum Concerns {
    Nobody,
    Set(String),
    /// Any set may have been waiting for its name.
    All,
}

impl Applications {
    /// `None` while the watch is broken or still listing.
    pub fn snapshot(&self) -> Option<Live> {
        let state = self.state.lock();
        state.is_current.then(|| state.live.clone())
    }

    /// What was last seen, which may be out of date. It serves for a status, never for a change.
    pub fn last_seen(&self) -> Live {
        self.state.lock().live.clone()
    }

    /// The newest resourceVersion at which an Application is still as it was planned with.
    pub fn version(&self, planned: &Arc<LiveApplication>) -> Option<String> {
        let state = self.state.lock();
        state.live.get(planned.name()).filter(|now| Arc::ptr_eq(now, planned))?;
        state.versions.get(planned.name()).cloned()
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
        let (application, name) = (LiveApplication::of(object), object.name());
        let mut state = self.state.lock();
        state.versions.insert(name.to_owned(), object.resource_version().to_owned());
        self.newest.send_modify(|newest| *newest = object.version_number().max(*newest));
        let concerns = match state.live.get(name) {
            Some(before) if **before == application => return Concerns::Nobody,
            Some(before) if before.set_name() != application.set_name() => Concerns::All,
            _ => application.set_name().map_or(Concerns::Nobody, |set| Concerns::Set(set.to_owned())),
        };
        Arc::make_mut(&mut state.live).insert(name.to_owned(), Arc::new(application));
        concerns
    }

    pub fn remove(&self, object: &Value) {
        let mut state = self.state.lock();
        Arc::make_mut(&mut state.live).remove(object.name());
        state.versions.remove(object.name());
        self.newest.send_modify(|newest| *newest = object.version_number().max(*newest));
    }
}
