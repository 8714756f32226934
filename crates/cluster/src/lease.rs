//! A Kubernetes Lease, by which one shard holds a cluster, and one replica leads a service.

use std::time::Duration;

use serde_json::{Value, json};
use swell_manifest::Object;
use tokio::time::Instant;

use crate::{ApiError, Client, Resource, WriteOptions};

/// A rival takes over after seeing no renewal for this long.
const DURATION: Duration = Duration::from_secs(10);
/// The holder stops writing this long after it sent its last renewal. The margin is for writes in flight.
pub const VALIDITY: Duration = Duration::from_secs(8);
pub const RENEWAL: Duration = Duration::from_secs(3);

const OPTIONS: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell") };

pub struct Lease {
    client: Client,
    namespace: String,
    name: String,
    identity: String,
    /// The object, while we hold it.
    held: Option<Value>,
    /// A rival's last version, and when we first saw it. Only our own clock is trusted.
    rival: Option<(String, Instant)>,
}

impl Lease {
    pub fn new(client: &Client, namespace: &str, name: String, identity: &str) -> Self {
        let (namespace, identity) = (namespace.to_owned(), identity.to_owned());
        Self { client: client.clone(), namespace, name, identity, held: None, rival: None }
    }

    /// Whether the credentials allow it to be created. Nothing is stored.
    pub async fn try_create(&self) -> Result<Value, ApiError> {
        self.client.create(&Resource::leases(), &self.claim(None), WriteOptions { dry_run: true, ..OPTIONS }).await
    }

    pub async fn has_holder(&self) -> Result<bool, ApiError> {
        let lease = self.client.get(&Resource::leases(), &self.namespace, &self.name).await?.unwrap_or_default();
        Ok(!lease.str_at("/spec/holderIdentity").is_empty())
    }

    /// Acquires or renews. Returns whether it is ours. Who cannot write is in nobody's way, and only needs an answer.
    pub async fn try_hold(&mut self) -> Result<bool, ApiError> {
        if self.client.is_read_only() {
            return self.client.read("/version", "application/json").await.map(|_| true);
        }
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.client.get(&Resource::leases(), &self.namespace, &self.name).await?,
        };
        let written = match &current {
            None => self.client.create(&Resource::leases(), &self.claim(None), OPTIONS).await,
            Some(current) if self.is_taken(current) => return Ok(false),
            Some(current) => self.client.replace(&Resource::leases(), &self.claim(Some(current)), OPTIONS).await,
        };
        match written {
            Ok(lease) => self.held = Some(lease),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
        Ok(self.held.is_some())
    }

    pub async fn release(mut self) {
        // Read anew: a renewal may have been cut off after it landed.
        if let Ok(Some(mut lease)) = self.client.get(&Resource::leases(), &self.namespace, &self.name).await
            && lease["spec"]["holderIdentity"] == std::mem::take(&mut self.identity)
        {
            lease["spec"]["holderIdentity"] = "".into();
            // Failing that, it expires.
            let _ = self.client.replace(&Resource::leases(), &lease, OPTIONS).await;
        }
    }

    fn is_taken(&mut self, lease: &Value) -> bool {
        let holder = lease.str_at("/spec/holderIdentity");
        if holder.is_empty() || holder == self.identity {
            return false;
        }
        let version = lease.resource_version();
        let since =
            self.rival.as_ref().filter(|(seen, _)| seen == version).map_or_else(Instant::now, |(_, since)| *since);
        self.rival = Some((version.to_owned(), since));
        let duration = lease
            .int_at("/spec/leaseDurationSeconds")
            .map_or(DURATION, |seconds| Duration::from_secs(seconds.unsigned_abs()));
        since.elapsed() < duration
    }

    fn claim(&self, current: Option<&Value>) -> Value {
        let blank = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": self.namespace, "name": self.name}});
        let mut lease = current.cloned().unwrap_or(blank);
        let now = format!("{:.6}", jiff::Timestamp::now());
        if lease["spec"]["holderIdentity"] != self.identity {
            let transitions = lease.int_at("/spec/leaseTransitions").map_or(0, |count| count + 1);
            lease["spec"] =
                json!({"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions});
        }
        lease["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        lease["spec"]["renewTime"] = now.into();
        lease
    }
}
