//! A cluster's Lease for as long as it is held without a break, and the fence that every write passes.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use swell_cluster::{ApiError, Client, Patch, Resource, WriteOptions};
use swell_manifest::ObjectKey;
use swell_sync::gate::{Permit, Propagation};
use swell_util::WeakMap;
use tokio::{
    sync::{OwnedMutexGuard, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{ignored::JqShares, kinds::Kinds, locks::Locks};

/// More requests at once make an API server slower, not faster.
const REQUESTS: u32 = 16;
/// However slow a project's or an Application's requests are, others can still send theirs.
const PROJECT_REQUESTS: usize = 12;
const PLAN_REQUESTS: usize = 8;
/// A throttled write is sent again for about 15 s. Then it fails as transient.
const MAX_THROTTLED_PAUSE: Duration = Duration::from_secs(8);

/// A `Failure` says why a request was not sent, or was not accepted.
pub enum Failure {
    /// The Lease is no longer known to be ours. Whoever holds it next resumes the operation.
    Deposed,
    Api(ApiError),
}

pub fn deposed() -> Status {
    Status::unavailable("this shard does not hold the cluster")
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// A `Fenced` write carries the version at which the object was last seen.
pub enum Fenced<'a> {
    Create(&'a Value),
    Replace(&'a Value),
    Patch(Patch, &'a Value),
    PatchStatus(&'a Value),
    /// Holds the gate's permit, and the propagation policy.
    Delete(&'a Permit, Propagation),
}

/// A `HeldLease` is the right to write to one cluster. It ends for good when a renewal comes too late.
#[derive(Clone)]
pub struct HeldLease {
    /// For reading. Writes go through [`Self::write`].
    pub reader: Client,
    /// It keeps Swell's own rights when `reader` impersonates someone.
    pub own_reader: Client,
    writer: Client,
    pub kinds: Arc<Kinds>,
    pub locks: Arc<Locks>,
    pub jq: Arc<JqShares>,
    pub requests: Arc<Semaphore>,
    pub ended: CancellationToken,
    valid_until: Arc<Mutex<Instant>>,
    applications: Arc<WeakMap<String, tokio::sync::Mutex<()>>>,
    records: Arc<WeakMap<String, tokio::sync::Mutex<()>>>,
    projects: Arc<WeakMap<String, Semaphore>>,
}

/// `RequestLimits` keeps one plan to its share of the concurrent requests to a cluster.
pub struct RequestLimits {
    own: Semaphore,
    project: Arc<Semaphore>,
    cluster: Arc<Semaphore>,
}

impl RequestLimits {
    pub async fn acquire(&self) -> impl Sized {
        (self.own.acquire().await, self.project.acquire().await, self.cluster.acquire().await)
    }
}

impl HeldLease {
    pub fn new(client: &Client, valid_until: Instant, locks: Locks) -> Self {
        Self {
            reader: client.clone(),
            own_reader: client.clone(),
            writer: client.without_repeats(),
            kinds: Arc::default(),
            locks: Arc::new(locks),
            jq: Arc::default(),
            requests: Arc::new(Semaphore::new(REQUESTS as usize)),
            ended: CancellationToken::new(),
            valid_until: Arc::new(Mutex::new(valid_until)),
            applications: Arc::default(),
            records: Arc::default(),
            projects: Arc::default(),
        }
    }

    /// Returns the same Lease, with only that user's rights. An empty name leaves Swell's own.
    pub fn acting_as(&self, user: &str) -> Self {
        match user {
            "" => self.clone(),
            user => Self {
                reader: self.reader.impersonating(user),
                writer: self.writer.impersonating(user),
                ..self.clone()
            },
        }
    }

    pub fn limits(&self, project: &str) -> RequestLimits {
        let project = self.projects.get_or_insert_with(project, || Semaphore::new(PROJECT_REQUESTS));
        RequestLimits { own: Semaphore::new(PLAN_REQUESTS), project, cluster: self.requests.clone() }
    }

    pub fn valid_until(&self) -> Instant {
        *self.valid_until.lock()
    }

    /// A Lease that has lapsed is over: someone else may have held the cluster meanwhile.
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

    /// Stops all further writes, and waits for the requests in flight.
    pub async fn drain(&self) {
        self.ended.cancel();
        let _ = self.requests.acquire_many(REQUESTS).await;
    }

    /// An Application runs only one plan at a time.
    pub async fn lock_application(&self, app: &str) -> OwnedMutexGuard<()> {
        self.applications.get_or_insert_with(app, Default::default).lock_owned().await
    }

    /// An object and its records change together, so only one Application writes them at a time.
    pub async fn lock_records(&self, key: &ObjectKey) -> OwnedMutexGuard<()> {
        self.records.get_or_insert_with(&key.to_string(), Default::default).lock_owned().await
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
                #[expect(clippy::disallowed_methods, reason = "this is the one delete, and it has a permit")]
                Fenced::Delete(permit, propagation) => {
                    self.writer.delete(resource, at, &permit.delete_options(propagation)).await
                }
            };
            if !answer.as_ref().is_err_and(|error| error.code() == Some(429)) || pause > MAX_THROTTLED_PAUSE {
                return Ok(answer?);
            }
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }
}

/// Whether a refusal means only that the object is not as it was last seen.
pub fn is_stale(error: &ApiError) -> bool {
    error.is_conflict() || (error.code() == Some(422) && error.message.contains("metadata.uid"))
}
