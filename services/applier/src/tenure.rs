//! One unbroken spell of holding a cluster, and the fence that every write passes.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use swell_cluster::{ApiError, Client, Patch, Resource, WriteOptions};
use swell_manifest::ObjectKey;
use tokio::{
    sync::{OwnedMutexGuard, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::kinds::Kinds;

/// More at once makes an API server slower, not faster.
const REQUESTS: u32 = 16;

pub enum Failure {
    /// The Lease is no longer known to be ours. Whoever holds it next resumes the operation.
    Deposed,
    Api(ApiError),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// A write that carries the version at which the object was last seen.
pub enum Fenced<'a> {
    Create(&'a Value),
    Replace(&'a Value),
    Patch(Patch, &'a Value),
    PatchStatus(&'a Value),
    /// Holds the DeleteOptions.
    Delete(&'a Value),
}

pub struct Tenure {
    /// For reading. Writes go through [`Self::write`].
    pub reader: Client,
    writer: Client,
    pub kinds: Kinds,
    pub requests: Semaphore,
    pub ended: CancellationToken,
    valid_until: Mutex<Instant>,
    applications: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Tenure {
    pub fn new(client: &Client, valid_until: Instant) -> Self {
        Self {
            reader: client.clone(),
            writer: client.without_repeats(),
            kinds: Kinds::default(),
            requests: Semaphore::new(REQUESTS as usize),
            ended: CancellationToken::new(),
            valid_until: Mutex::new(valid_until),
            applications: Mutex::default(),
        }
    }

    pub fn valid_until(&self) -> Instant {
        *self.valid_until.lock()
    }

    /// A tenure that has lapsed is over: someone else may have held the cluster meanwhile.
    pub fn extend(&self, until: Instant) -> bool {
        let is_valid = self.is_valid();
        if is_valid {
            *self.valid_until.lock() = until;
        }
        is_valid
    }

    fn is_valid(&self) -> bool {
        !self.ended.is_cancelled() && Instant::now() < self.valid_until()
    }

    /// Ends the tenure, and waits for the requests in flight.
    pub async fn drain(&self) {
        self.ended.cancel();
        let _ = self.requests.acquire_many(REQUESTS).await;
    }

    /// One operation at a time for each Application.
    pub async fn lock_application(&self, app: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.applications.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(app).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(app.to_owned(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// The version in `write` was taken before this check, so a successor's later change makes it fail.
    pub async fn write(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        write: Fenced<'_>,
        options: WriteOptions,
    ) -> Result<Value, Failure> {
        let at = (key.namespace.as_str(), key.name.as_str());
        let mut pause = Duration::from_millis(500);
        loop {
            if !self.is_valid() {
                return Err(Failure::Deposed);
            }
            let answer = match write {
                Fenced::Create(object) => self.writer.create(resource, object, options).await,
                Fenced::Replace(object) => self.writer.replace(resource, object, options).await,
                Fenced::Patch(patch, body) => self.writer.patch(resource, at, patch, body, options).await,
                Fenced::PatchStatus(patch) => self.writer.patch_status(resource, at, patch, options).await,
                Fenced::Delete(options) => self.writer.delete(resource, at, options).await,
            };
            if !answer.as_ref().is_err_and(|error| error.code == 429) || pause > Duration::from_secs(16) {
                return Ok(answer?);
            }
            pause *= 2;
            tokio::time::sleep(pause).await;
        }
    }
}

/// Whether a refusal means only that the object is not as it was last seen.
pub fn is_stale(error: &ApiError) -> bool {
    error.is_conflict() || (error.code == 422 && error.message.contains("metadata.uid"))
}
