//! Follows the Lease by which a shard holds a cluster, to learn whether the cluster's other watches can be trusted.
//!
//! A Lease is lost because the API server is slow, or because it is gone. In the second case a watch may be dead without
//! knowing it, or may resume on a cluster that was restored meanwhile. The Lease changes every few seconds, so a
//! watch that has never broken and that shows the latest renewal proves that the server and the link have survived.

use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use swell_cluster::{Change, Client, ClusterEntry, Hub, IN_CLUSTER, Resource, Selection, lease};
use swell_manifest::Object;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

/// The watch is given up if it shows nothing for so long.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// How long the watch may take to show a renewal that a direct read has shown.
const MAX_LAG: Duration = Duration::from_secs(3);

/// A lease watch holds the Lease as it was last seen. It ends at its first break, and is not started again.
#[derive(Clone)]
pub struct LeaseWatch(watch::Receiver<Value>);

impl LeaseWatch {
    /// `hub_id` is known to a spoke; a shard of the hub looks it up.
    pub fn start(hub: Hub, hub_id: Option<String>, entry: &ClusterEntry, client: Client) -> Self {
        let (sender, receiver) = watch::channel(Value::Null);
        let entry = entry.clone();
        tokio::spawn(async move {
            let work = async {
                if let Some(selection) = locate(&hub, hub_id, &entry).await {
                    follow(&client, selection, &sender).await;
                }
            };
            tokio::select! {
                () = work => {}
                () = sender.closed() => {}
            }
        });
        Self(receiver)
    }

    pub async fn ended(mut self) {
        while self.0.changed().await.is_ok() {}
    }

    /// Returns whether the watch still runs, and shows the renewal that the API server has now.
    pub async fn has_caught_up(mut self, client: &Client) -> bool {
        let seen = self.0.borrow().clone();
        if seen.is_null() || self.0.has_changed().is_err() {
            return false;
        }
        let catch_up = async {
            let stored = client.get(&Resource::leases(), seen.namespace(), seen.name()).await.ok()??;
            let renewed = renew_time(&stored)?;
            self.0.wait_for(|seen| renew_time(seen) >= Some(renewed)).await.ok().map(drop)
        };
        matches!(timeout(MAX_LAG, catch_up).await, Ok(Some(())))
    }
}

fn renew_time(lease: &Value) -> Option<jiff::Timestamp> {
    lease.str_at("/spec/renewTime").parse().ok()
}

/// Where the Lease is, if it is in the cluster itself. One that is kept on the hub says nothing about the cluster.
async fn locate(hub: &Hub, hub_id: Option<String>, entry: &ClusterEntry) -> Option<Selection> {
    if !entry.namespaces.is_empty() {
        return None;
    }
    let hub_id = match hub_id {
        Some(hub_id) => hub_id,
        None if entry.id == IN_CLUSTER => {
            return Some(Selection::named(&hub.namespace, &lease::name_on_hub(IN_CLUSTER)));
        }
        None => hub.client.get(&Resource::namespaces(), "", &hub.namespace).await.ok()??.uid().to_owned(),
    };
    Some(Selection::named(lease::CLUSTER_NAMESPACE, &lease::name_in_cluster(&hub_id, &entry.id)))
}

async fn follow(client: &Client, selection: Selection, sender: &watch::Sender<Value>) {
    let mut changes = client.watch_until_cut(&Resource::leases(), selection);
    let mut last_change = Instant::now();
    while let Ok(Some(change)) = timeout(MAX_SILENCE, changes.next()).await {
        // A process that was paused finds a change waiting, however long ago it was sent.
        if std::mem::replace(&mut last_change, Instant::now()).elapsed() > MAX_SILENCE {
            return;
        }
        if let Change::Put(lease) = change {
            sender.send_replace(lease);
        }
    }
}
