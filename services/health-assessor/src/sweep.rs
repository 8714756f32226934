//! Looks through the metadata of the kinds that are not watched, for strays, orphans and children.
//!
//! A sweep is hourly and patient. A search is for a person who waits, and passes over a kind that is slow.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use swell_cluster::ApiError;
use swell_manifest::ObjectKey;
use swell_proto::{Incomplete, incomplete::Reason};
use swell_sync::{Catalog, GroupKind, KindInfo, Live};
use swell_util::Backoff;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    cluster::{Cluster, State, resource},
    index::{Listing, may_be_orphan},
    lineage::unusual_owners,
    summaries::Uid,
};

const INTERVAL: Duration = Duration::from_secs(3600);
const LISTS_AT_ONCE: usize = 8;
/// A search gives up on a kind that is so large, or whose server is so slow.
const KIND_TIMEOUT: Duration = Duration::from_secs(4);

/// `Findings` are about the objects of one kind.
#[derive(Default)]
struct Findings {
    /// The Applications that track any.
    owners: BTreeSet<String>,
    untracked: BTreeSet<ObjectKey>,
    dependents: Vec<(ObjectKey, Vec<Uid>)>,
}

impl Cluster {
    pub async fn sweep_forever(self: Arc<Self>) {
        let mut catalogs = self.catalog.subscribe();
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        while let Ok(Some(catalog)) = catalogs.wait_for(Option::is_some).await.map(|catalog| catalog.clone()) {
            let mut outcome = Ok(());
            for (kind, info) in self.searchable(&catalog) {
                // A kind that is forbidden or broken can hold nothing that an Application is known to
                // have: those kinds are in its status, and are watched.
                if let Err(error) = self.look_through(&kind, &info).await
                    && error.is_unanswered()
                {
                    outcome = Err(Incomplete::new(Reason::SearchFailed, &kind, error));
                    break;
                }
            }
            let pause = if outcome.is_ok() { INTERVAL } else { backoff.next_delay() };
            self.update(|state| {
                forget_listed_strays(state);
                // Nobody has asked for anything yet at the time of the first.
                if state.swept.is_some() {
                    let strays = state.searches.found.values().flatten().cloned().collect();
                    self.stop_unused_watches(state, &strays);
                }
                state.swept = Some(outcome);
            });
            self.settled.notify_waiters();
            tokio::time::sleep(pause).await;
        }
    }

    /// Runs each search when [`Searches`](crate::searches::Searches) says that it is due.
    pub async fn search_forever(self: Arc<Self>) {
        loop {
            let due = self.state.lock().searches.next_due(Instant::now());
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.search().await,
                () = self.search_wanted.notified() => {}
            }
        }
    }

    async fn search(self: &Arc<Self>) {
        let (began, catalog) = (Instant::now(), self.catalog.borrow().clone().unwrap_or_default());
        let mut kinds = self.searchable(&catalog);
        self.update(|state| {
            state.searches.begin(began);
            kinds.retain(|(kind, _)| !state.searches.is_slow(kind));
        });
        let look = |(kind, info): (GroupKind, KindInfo)| async move {
            // What is known of a kind that cannot be listed stays as it is.
            if timeout(KIND_TIMEOUT, self.look_through(&kind, &info)).await.is_err() {
                tracing::info!(%kind, "the kind is too slow to be searched on request");
                self.state.lock().searches.mark_slow(kind, Instant::now());
            }
        };
        stream::iter(kinds).for_each_concurrent(LISTS_AT_ONCE, look).await;
        self.update(|state| {
            forget_listed_strays(state);
            state.searches.end(began, Instant::now());
        });
        self.settled.notify_waiters();
    }

    fn searchable(&self, catalog: &Catalog) -> Vec<(GroupKind, KindInfo)> {
        let mut kinds = Vec::from_iter(catalog.clone());
        kinds.retain(|(kind, info)| info.watchable && !self.settings.excludes(kind, &self.entry.server));
        kinds
    }

    /// Records what a kind holds, unless it is watched. If it holds a tracked object, it is watched from now on.
    async fn look_through(self: &Arc<Self>, kind: &GroupKind, info: &KindInfo) -> Result<(), ApiError> {
        if self.state.lock().index.is_watched(kind) {
            return Ok(());
        }
        let Findings { owners, untracked, dependents } = self.list_findings(kind, info).await?;
        self.update(|state| {
            if !state.index.is_watched(kind) {
                state.index.set_swept(kind, untracked);
                state.lineage.remove_kind(kind);
                dependents.into_iter().for_each(|(key, owners)| state.lineage.put(&key, owners));
            }
            for owner in owners {
                self.ensure_watched(state, kind);
                state.searches.found.entry(owner).or_default().insert(kind.clone());
            }
        });
        Ok(())
    }

    async fn list_findings(&self, kind: &GroupKind, info: &KindInfo) -> Result<Findings, ApiError> {
        let (resource, mut findings) = (resource(kind, info), Findings::default());
        for namespace in self.namespaces(info) {
            let mut token = String::new();
            loop {
                let (objects, next) = self.client.list_metadata(&resource, &namespace, &token).await?;
                for mut object in objects {
                    object["apiVersion"] = resource.api_version().into();
                    object["kind"] = kind.kind.as_str().into();
                    let key = ObjectKey::of(&object);
                    let owners = unusual_owners(kind, &object);
                    if !owners.is_empty() {
                        findings.dependents.push((key, owners));
                        continue;
                    }
                    let live = Live::of(&object, &self.settings.tracking);
                    if !live.owner.is_empty() && !live.dependent {
                        findings.owners.insert(live.owner.into());
                    } else if may_be_orphan(&key, &live) {
                        findings.untracked.insert(key);
                    }
                }
                if next.is_empty() {
                    break;
                }
                token = next;
            }
        }
        Ok(findings)
    }
}

/// Once a kind is listed, the index knows who tracks what of it.
fn forget_listed_strays(State { searches, index, .. }: &mut State) {
    searches.found.retain(|_, kinds| {
        kinds.retain(|kind| *index.listing(kind) != Listing::Done);
        !kinds.is_empty()
    });
}
