//! Keeps each Application's verdicts on disk, so that a restart needs no dry runs.

use std::collections::HashMap;

use parking_lot::Mutex;
use swell_bus::Address;
use swell_reconcile::Stored;
use swell_store::Store;
use tokio::sync::Notify;

/// A `Cache` takes writes at once and makes them later, so that no Application waits for the disk.
pub struct Cache {
    store: Store,
    /// The latest value of each key that is still to be written. `None` removes the key.
    pending: Mutex<HashMap<String, Option<Stored>>>,
    changed: Notify,
}

impl Cache {
    pub fn new(store: Store) -> Self {
        Self { store, pending: Mutex::default(), changed: Notify::new() }
    }

    pub async fn get(&self, address: &Address) -> Stored {
        let json = self.store.get(address.to_string()).await;
        json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    pub fn put(&self, address: &Address, stored: Stored) {
        self.pending.lock().insert(address.to_string(), Some(stored));
        self.changed.notify_one();
    }

    pub fn remove(&self, address: &Address) {
        self.pending.lock().insert(address.to_string(), None);
        self.changed.notify_one();
    }

    pub async fn write_forever(&self) -> std::convert::Infallible {
        loop {
            self.changed.notified().await;
            self.write_pending().await;
        }
    }

    /// This is for a clean stop.
    pub async fn flush(&self) {
        self.write_pending().await;
        self.store.flush().await;
    }

    async fn write_pending(&self) {
        loop {
            // They are taken one by one, so that a stop loses none but the one that is being written.
            let Some((key, stored)) = self.pending.lock().extract_if(|_, _| true).next() else { return };
            match stored {
                Some(stored) => self.store.put(key, swell_shard::to_json(&stored).into_bytes()).await,
                None => self.store.remove(key).await,
            }
        }
    }
}
