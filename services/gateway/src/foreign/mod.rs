//! The objects of Flux and Sveltos, watched from the first request that needs them.
//!
//! A kind may be absent, come and go, or be forbidden. Each has a watch of its own, so none holds up another.

mod trim;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all};
use serde_json::Value;
use swell_api::foreign::{self, Kind};
use swell_cluster::{ApiError, Change, Contents, Hub, Resource, Selection};
use swell_diagnosis::flux::{self, Lookup};
use swell_manifest::ObjectKey;
use tokio::sync::{Notify, OnceCell, watch};

use crate::WATCH_TIMEOUT;

pub const PROFILE_KINDS: [Kind; 3] = [foreign::CLUSTER_PROFILE, foreign::PROFILE, foreign::CLUSTER_SUMMARY];
/// Watching CRDs instead would need a right, and bring megabytes of schemas.
const DISCOVERY: Duration = Duration::from_secs(5);

/// Each kind that the hub serves, in the best version that has it. None before the first answer.
type Served = Option<BTreeMap<Kind, Resource>>;

#[derive(Clone, Default)]
enum Table {
    #[default]
    Loading,
    NotServed,
    Refused(String),
    Listed(Resource, Contents<Arc<Value>>),
}

/// All of them at one moment.
#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<Kind, Table>);

fn kinds() -> impl Iterator<Item = Kind> {
    flux::KINDS.into_iter().chain(PROFILE_KINDS)
}

impl Snapshot {
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        let objects = if let Some(Table::Listed(_, objects)) = self.0.get(&kind) { Some(objects) } else { None };
        objects.into_iter().flat_map(|objects| objects.values().map(Arc::as_ref))
    }

    fn table(&self, key: &ObjectKey) -> Option<&Table> {
        self.0.iter().find(|(kind, _)| kind.kind == key.kind && kind.group == key.group).map(|(_, table)| table)
    }

    pub fn find(&self, key: &ObjectKey) -> Lookup<'_> {
        match self.table(key) {
            Some(Table::Listed(_, objects)) => {
                objects.get(&key.namespace, &key.name).map_or(Lookup::Absent, |object| Lookup::Found(object))
            }
            Some(Table::NotServed) => Lookup::Absent,
            _ => Lookup::Unknown,
        }
    }

    pub fn resource(&self, key: &ObjectKey) -> Option<&Resource> {
        if let Table::Listed(resource, _) = self.table(key)? { Some(resource) } else { None }
    }

    /// Why the objects of a kind are not known, if they are not.
    pub fn gap(&self, kind: Kind) -> Option<String> {
        match self.0.get(&kind).unwrap_or(&Table::Loading) {
            Table::Loading => Some(format!("Swell has not listed the hub's {} yet", kind.plural)),
            Table::Refused(why) => Some(format!("Swell cannot watch the hub's {}: {why}", kind.plural)),
            Table::NotServed | Table::Listed(..) => None,
        }
    }

    fn is_loaded(&self) -> bool {
        kinds().all(|kind| !matches!(self.0.get(&kind), None | Some(Table::Loading)))
    }
}

/// This watches the kinds of Flux and Sveltos that the hub serves.
#[derive(Default)]
pub struct Foreign {
    wanted: Notify,
    first_listing: OnceCell<()>,
    tables: watch::Sender<Snapshot>,
}

impl Foreign {
    pub async fn snapshot(&self) -> Snapshot {
        let start = || async {
            self.wanted.notify_one();
            self.wait(WATCH_TIMEOUT, Snapshot::is_loaded).await;
        };
        self.first_listing.get_or_init(start).await;
        self.tables.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.tables.subscribe()
    }

    /// The first that `accept` likes, or the last when the time is up.
    pub async fn wait(&self, patience: Duration, accept: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let mut tables = self.subscribe();
        let accepted = async { tables.wait_for(accept).await.ok().map(|snapshot| snapshot.clone()) };
        tokio::time::timeout(patience, accepted).await.ok().flatten().unwrap_or_else(|| self.tables.borrow().clone())
    }

    pub async fn follow(&self, hub: &Hub) {
        self.wanted.notified().await;
        let served = watch::Sender::new(None);
        let watches = join_all(kinds().map(|kind| self.follow_kind(hub, kind, served.subscribe())));
        let discovery = async {
            loop {
                match discover(hub).await {
                    Ok(found) => drop(served.send_replace(Some(found))),
                    Err(error) if served.borrow().is_none() => kinds().for_each(|kind| self.refuse(kind, &error)),
                    Err(_) => {}
                }
                tokio::time::sleep(DISCOVERY).await;
            }
        };
        tokio::join!(watches, discovery);
    }

    async fn follow_kind(&self, hub: &Hub, kind: Kind, mut served: watch::Receiver<Served>) {
        let of_kind = |served: &Served| served.as_ref().map(|served| served.get(&kind).cloned());
        loop {
            let current = of_kind(&served.borrow_and_update());
            let follow = async {
                match &current {
                    Some(Some(resource)) => self.mirror(hub, kind, resource).await,
                    Some(None) => self.set(kind, Table::NotServed),
                    None => {}
                }
                std::future::pending().await
            };
            let changed = async { served.wait_for(|served| of_kind(served) != current).await.is_ok() };
            tokio::select! {
                () = follow => {}
                _ = changed => {}
            }
        }
    }

    async fn mirror(&self, hub: &Hub, kind: Kind, resource: &Resource) {
        let store = hub.watch_if_allowed(resource, Selection::default());
        let mut store = store.keeping(move |object| Arc::new(trim::trimmed(kind, object.clone())));
        while let Some(change) = store.next().await {
            match (change, store.listed()) {
                (_, Some(objects)) => self.set(kind, Table::Listed(resource.clone(), objects.clone())),
                (Change::Failed(error), _) if error.is_forbidden() || !self.is_listed(kind) => {
                    self.refuse(kind, &error)
                }
                // While the hub is only away, what it last said is the best that there is.
                (_, None) => {}
            }
        }
    }

    fn is_listed(&self, kind: Kind) -> bool {
        matches!(self.tables.borrow().0.get(&kind), Some(Table::Listed(..)))
    }

    fn refuse(&self, kind: Kind, error: &ApiError) {
        if !matches!(self.tables.borrow().0.get(&kind), Some(Table::Refused(_))) {
            tracing::warn!(resource = kind.plural, %error, "the gateway cannot watch a kind, and leaves it out");
        }
        self.set(kind, Table::Refused(error.message.clone()));
    }

    fn set(&self, kind: Kind, table: Table) {
        self.tables.send_modify(|tables| drop(tables.0.insert(kind, table)));
    }
}

async fn discover(hub: &Hub) -> Result<BTreeMap<Kind, Resource>, ApiError> {
    let wanted: Vec<_> = kinds().map(|kind| (kind.group, kind.kind)).collect();
    let served = hub.client.discover_kinds(&wanted).await?.into_iter().map(|served| served.resource);
    let kind_of = |resource: &Resource| kinds().find(|kind| kind.group == resource.group && kind.kind == resource.kind);
    Ok(served.filter_map(|resource| Some((kind_of(&resource)?, resource))).collect())
}
