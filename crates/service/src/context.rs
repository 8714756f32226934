//! What every service is started with.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use swell_bus::Bus;
use tokio_util::sync::CancellationToken;

/// A context holds what the services of one process share.
#[derive(Clone)]
pub struct Context {
    pub bus: Bus,
    /// Holds only what can be rebuilt. Each service uses a folder of its own name below it.
    pub state_dir: PathBuf,
    pub shutdown: CancellationToken,
    pub readiness: Readiness,
}

/// Readiness lists the services of this process that do not work yet.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<BTreeSet<&'static str>>>);

/// One service reports through this handle that it is ready.
pub struct Ready {
    name: &'static str,
    readiness: Readiness,
}

impl Readiness {
    pub fn register(&self, name: &'static str) -> Ready {
        self.0.lock().insert(name);
        Ready { name, readiness: self.clone() }
    }

    pub fn waiting_for(&self) -> Vec<&'static str> {
        self.0.lock().iter().copied().collect()
    }
}

impl Ready {
    pub fn set(&self) {
        self.readiness.0.lock().remove(self.name);
    }
}
