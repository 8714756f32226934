//! A Kubernetes Lease, by which one shard holds a cluster, and one replica leads a service.

use std::{future::pending, sync::LazyLock, time::Duration};

use serde_json::{Value, json};
use swell_manifest::Object;
use tokio::{runtime::Runtime, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use crate::{ApiError, Client, Resource, WriteOptions};

/// A rival takes over after seeing no renewal for this long.
const DURATION: Duration = Duration::from_secs(10);
/// The holder stops writing this long after it sent its last renewal. The margin is for writes in flight.
pub const VALIDITY: Duration = Duration::from_secs(8);
pub const RENEWAL: Duration = Duration::from_secs(3);

/// On a Lease: who holds it, or did before it was given up.
const LAST_HOLDER: &str = "swell.cd/last-holder";

const OPTIONS: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell") };

/// Runs `work` on a thread that only holds Leases, so that no load on the process's other threads delays a renewal.
/// Dropping the future stops the work. The work must never block, and must use [`Lease::with_own_connection`].
pub async fn on_lease_thread<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("leases").enable_all().build().expect("a thread can be started")
    });
    match AbortOnDropHandle::new(RUNTIME.spawn(work)).await {
        Ok(output) => output,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => pending().await,
    }
}

/// A shard's Lease is in this namespace of its cluster, where the credentials allow that.
pub const CLUSTER_NAMESPACE: &str = "kube-system";

/// Two hubs may each deploy their own Applications to one cluster, so the name holds the hub's id.
pub fn name_in_cluster(hub_id: &str, cluster: &str) -> String {
    format!("swell-{hub_id}-{cluster}")
}

/// Names a shard's Lease for a cluster, where it is kept in the hub's namespace.
pub fn name_on_hub(cluster: &str) -> String {
    format!("swell-{cluster}")
}

/// One contender takes, renews or observes a Lease through this handle.
pub struct Lease {
    client: Client,
    namespace: String,
    name: String,
    identity: String,
    /// The object, while we hold it.
    held: Option<Value>,
    /// A rival's last version, and when we first saw it. Only our own clock is trusted.
    rival: Option<Rival>,
    succeeds_another: bool,
}

struct Rival {
    holder: String,
    version: String,
    since: Instant,
    /// The same holder has been seen with an earlier version.
    has_renewed: bool,
}

impl Lease {
    pub fn new(client: &Client, namespace: &str, name: String, identity: &str) -> Self {
        let (namespace, identity) = (namespace.to_owned(), identity.to_owned());
        Self { client: client.clone(), namespace, name, identity, held: None, rival: None, succeeds_another: false }
    }

    /// Gives the Lease connections that only the Lease thread drives. Use it only there from now on.
    pub async fn with_own_connection(self) -> anyhow::Result<Self> {
        let client = self.client.clone();
        Ok(Self { client: on_lease_thread(async move { client.for_leases().await }).await?, ..self })
    }

    /// As `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The API server that stores it, as [`Client::server`] names it.
    pub fn server(&self) -> &str {
        self.client.server()
    }

    /// The other holder that [`Self::try_hold`] last found, if it has been seen to renew.
    pub fn live_rival(&self) -> Option<&str> {
        self.rival.as_ref().filter(|rival| rival.has_renewed).map(|rival| rival.holder.as_str())
    }

    /// Whether it has been taken over from another holder since this was last asked.
    pub fn take_succession(&mut self) -> bool {
        std::mem::take(&mut self.succeeds_another)
    }

    /// Reads somebody else's Lease, and returns its holder. `None` once it has stayed unchanged, or absent, for as long as
    /// it lasts: whoever held it has stopped writing by then.
    pub async fn observe(&mut self) -> Result<Option<String>, ApiError> {
        let asked = Instant::now();
        let lease = self.client.get(&Resource::leases(), &self.namespace, &self.name).await?.unwrap_or_default();
        let is_fresh = self.is_fresh(&lease, asked);
        Ok(is_fresh.then(|| lease.str_at("/spec/holderIdentity").to_owned()))
    }

    /// Whether the credentials allow it to be created. Nothing is stored.
    pub async fn try_create(&self) -> Result<Value, ApiError> {
        self.client.create(&Resource::leases(), &self.claim(None), WriteOptions { dry_run: true, ..OPTIONS }).await
    }

    pub async fn has_holder(&self) -> Result<bool, ApiError> {
        let lease = self.client.get(&Resource::leases(), &self.namespace, &self.name).await?.unwrap_or_default();
        Ok(!lease.str_at("/spec/holderIdentity").is_empty())
    }

    /// Acquires or renews. Returns whether it is ours. A read-only client takes no Lease.
    pub async fn try_hold(&mut self) -> Result<bool, ApiError> {
        if self.client.is_read_only() {
            return self.client.read("/version", "application/json").await.map(|_| true);
        }
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.client.get(&Resource::leases(), &self.namespace, &self.name).await?,
        };
        let last_holder = current.as_ref().and_then(|current| current.annotation(LAST_HOLDER));
        let was_anothers = last_holder.is_some_and(|last| last != self.identity);
        let written = match &current {
            None => self.client.create(&Resource::leases(), &self.claim(None), OPTIONS).await,
            Some(current) if self.is_taken(current) => return Ok(false),
            Some(current) => self.client.replace(&Resource::leases(), &self.claim(Some(current)), OPTIONS).await,
        };
        // A write that got no answer may have landed.
        self.succeeds_another |= was_anothers;
        match written {
            Ok(lease) => (self.held, self.rival) = (Some(lease), None),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
        Ok(self.held.is_some())
    }

    pub async fn release(&self) {
        // Read anew: a renewal may have been cut off after it landed.
        if let Ok(Some(mut lease)) = self.client.get(&Resource::leases(), &self.namespace, &self.name).await
            && lease["spec"]["holderIdentity"] == self.identity
        {
            lease["spec"]["holderIdentity"] = "".into();
            // Failing that, it expires.
            let _ = self.client.replace(&Resource::leases(), &lease, OPTIONS).await;
        }
    }

    fn is_taken(&mut self, lease: &Value) -> bool {
        let holder = lease.str_at("/spec/holderIdentity");
        !holder.is_empty() && holder != self.identity && self.is_fresh(lease, Instant::now())
    }

    /// Whether, at `now`, this version of it has been known for less than its duration.
    fn is_fresh(&mut self, lease: &Value, now: Instant) -> bool {
        let (holder, version) = (lease.str_at("/spec/holderIdentity"), lease.resource_version());
        let rival = match self.rival.take() {
            Some(known) if known.version == version => known,
            known => Rival {
                has_renewed: known.is_some_and(|known| known.holder == holder),
                holder: holder.to_owned(),
                version: version.to_owned(),
                since: Instant::now(),
            },
        };
        let duration = lease
            .int_at("/spec/leaseDurationSeconds")
            .map_or(DURATION, |seconds| Duration::from_secs(seconds.unsigned_abs()));
        now.duration_since(self.rival.insert(rival).since) < duration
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
        lease.set_annotation(LAST_HOLDER, &self.identity);
        lease["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        lease["spec"]["renewTime"] = now.into();
        lease
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read, Write},
        net::{TcpListener, TcpStream},
        sync::mpsc,
    };

    use super::*;

    /// Answers every request on a connection with an empty object.
    fn serve(stream: TcpStream) -> std::io::Result<()> {
        let (mut stream, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
        while stream.read_line(&mut line)? > 0 {
            if let Some(number) = line.strip_prefix("content-length:") {
                length = number.trim().parse().unwrap();
            } else if line == "\r\n" {
                stream.read_exact(&mut vec![0; std::mem::take(&mut length)])?;
                stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 15\r\n\r\n{\"metadata\":{}}")?;
            }
            line.clear();
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_lease_is_renewed_while_the_runtime_that_made_its_client_is_blocked() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                std::thread::spawn(|| serve(stream));
            }
        });
        let client = Client::new(kube::Config::new(url.parse().unwrap())).unwrap();
        // This leaves an idle connection, which this runtime drives.
        client.read("/version", "application/json").await.unwrap();

        let mut lease = Lease::new(&client, "argocd", "swell".into(), "me").with_own_connection().await.unwrap();
        let (sender, renewals) = mpsc::channel();
        let mut renew = Box::pin(on_lease_thread(async move {
            for _ in 0..3 {
                sender.send(lease.try_hold().await).unwrap();
            }
        }));
        let _ = futures::poll!(&mut renew);
        for _ in 0..3 {
            assert_eq!(renewals.recv_timeout(Duration::from_secs(30)).unwrap(), Ok(true));
        }
    }
}
