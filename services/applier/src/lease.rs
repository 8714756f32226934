//! The Kubernetes Lease by which one shard holds a cluster.

use std::time::Duration;

use serde_json::{Value, json};
use swell_cluster::{ApiError, Client, Hub, IN_CLUSTER, Resource, WriteOptions};
use swell_manifest::Object;
use tokio::time::Instant;

/// A rival takes over after seeing no renewal for this long. It starts to look 4 s after a shard falls silent.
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
    fn new(client: &Client, namespace: &str, name: String, identity: &str) -> Self {
        let (namespace, identity) = (namespace.to_owned(), identity.to_owned());
        Self { client: client.clone(), namespace, name, identity, held: None, rival: None }
    }

    /// Two hubs may each deploy their own Applications to one cluster, so the name holds the hub's id.
    pub fn in_cluster(client: &Client, hub_id: &str, cluster: &str, identity: &str) -> Self {
        Self::new(client, "kube-system", format!("swell-{hub_id}-{cluster}"), identity)
    }

    /// In the cluster itself, where its credentials allow that; else on the hub. All shards must choose alike.
    pub async fn locate(hub: &Hub, cluster: &str, client: &Client, identity: &str) -> Result<Self, ApiError> {
        let on_hub = Self::new(&hub.client, &hub.namespace, format!("swell-{cluster}"), identity);
        if cluster == IN_CLUSTER {
            return Ok(on_hub);
        }
        let (namespaces, leases) = (Resource::namespaces(), Resource::leases());
        let Some(namespace) = if_allowed(&hub.client, || hub.client.get(&namespaces, "", &hub.namespace)).await? else {
            return Ok(on_hub);
        };
        let in_cluster = Self::in_cluster(client, namespace.unwrap_or_default().uid(), cluster, identity);
        let (claim, trial) = (in_cluster.claim(None), WriteOptions { dry_run: true, ..OPTIONS });
        match if_allowed(client, || client.create(&leases, &claim, trial)).await {
            Ok(None) => return Ok(on_hub),
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
        // Its holder may have chosen before the credentials were given more rights.
        let earlier = hub.client.get(&leases, &on_hub.namespace, &on_hub.name).await?.unwrap_or_default();
        Ok(if earlier.str_at("/spec/holderIdentity").is_empty() { in_cluster } else { on_hub })
    }

    /// Acquires or renews. Returns whether it is ours.
    pub async fn try_hold(&mut self) -> Result<bool, ApiError> {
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

/// `None` if the request is forbidden. A server that is starting forbids everything, so only a ready one is believed.
async fn if_allowed<T, F>(client: &Client, request: impl Fn() -> F) -> Result<Option<T>, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    match request().await {
        Err(error) if error.code == 403 => {}
        answer => return answer.map(Some),
    }
    let unready = |error: ApiError| ApiError { message: format!("the API server is not ready: {error}"), ..error };
    client.check_ready().await.map_err(unready)?;
    match request().await {
        Err(error) if error.code == 403 => Ok(None),
        answer => answer.map(Some),
    }
}
