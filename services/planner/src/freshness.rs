//! Has the repo-watcher confirm the renders that were found on the bus, which may be an old copy.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use swell_bus::{Address, Bus, FreshnessQuestion};
use swell_util::Backoff;

/// The Applications whose render is not confirmed yet, and the question about them that is under way.
pub struct Unconfirmed {
    bus: Bus,
    applications: HashSet<Address>,
    asking: Option<BoxFuture<'static, Vec<(Address, u64)>>>,
    backoff: Backoff,
}

impl Unconfirmed {
    pub fn new(bus: Bus) -> Self {
        let backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
        Self { bus, applications: HashSet::new(), asking: None, backoff }
    }

    pub fn insert(&mut self, address: Address) {
        self.applications.insert(address);
        self.backoff.reset();
    }

    pub fn remove(&mut self, address: &Address) {
        self.applications.remove(address);
    }

    /// Returns the sequences that the repo-watcher calls its newest. Safe to use in `select!`.
    pub async fn next(&mut self) -> Vec<(Address, u64)> {
        if self.applications.is_empty() {
            return std::future::pending().await;
        }
        let start = || ask(self.bus.clone(), by_cluster(&self.applications), self.backoff.next_delay()).boxed();
        let confirmed = self.asking.get_or_insert_with(start).await;
        self.asking = None;
        confirmed.into_iter().filter(|(address, _)| self.applications.remove(address)).collect()
    }
}

fn by_cluster(applications: &HashSet<Address>) -> BTreeMap<String, Vec<String>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for Address { cluster, name } in applications.iter().cloned() {
        clusters.entry(cluster).or_default().push(name);
    }
    clusters
}

async fn ask(bus: Bus, clusters: BTreeMap<String, Vec<String>>, delay: Duration) -> Vec<(Address, u64)> {
    tokio::time::sleep(delay).await;
    let mut confirmed = Vec::new();
    for (cluster, uids) in &clusters {
        for chunk in uids.chunks(FreshnessQuestion::MAX_APPLICATIONS) {
            let Ok(freshness) = bus.freshness(cluster, chunk.to_vec()).await else { return confirmed };
            confirmed.extend(
                freshness.newest.into_iter().map(|(uid, render)| (Address::new(cluster, uid), render.sequence)),
            );
        }
    }
    confirmed
}
