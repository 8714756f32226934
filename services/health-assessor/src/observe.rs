//! Answers what an Application observes, from a cluster's cache.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use swell_manifest::ObjectKey;
use swell_proto::{self as proto, Incomplete, incomplete::Reason};
use swell_shard::Wire;
use swell_sync::{GroupKind, Observed};
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;

use crate::{
    claims,
    cluster::{Cluster, State},
    index::{Index, Interest, Listing},
};

/// After this long an observation says that it is incomplete. The Application is woken when it is not.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

struct Question {
    request: proto::ObserveRequest,
    keys: Vec<ObjectKey>,
    tracked_kinds: BTreeSet<GroupKind>,
}

impl Question {
    /// The Namespaces that the Application has and no longer wants.
    fn surveyed(&self, index: &Index) -> Vec<String> {
        let tracked = index.tracked_by(&self.request.app).filter(|key| GroupKind::namespace().is(key));
        let own: BTreeSet<_> = tracked.map(|key| &key.name).chain(&self.request.inherited_namespaces).collect();
        let exists = |name: &&String| {
            matches!(index.observed(&GroupKind::namespace().key("", name)), Some(Observed::Present(_)))
        };
        own.into_iter().filter(|name| !self.request.wanted_namespaces.contains(name)).filter(exists).cloned().collect()
    }

    /// Starts the watches that the answer needs, and notes what the Application is to be woken for.
    fn register(&self, cluster: &Arc<Cluster>, state: &mut State) {
        let surveyed = self.surveyed(&state.index);
        let mut kinds: BTreeSet<_> =
            self.keys.iter().map(GroupKind::of).chain(self.tracked_kinds.iter().cloned()).collect();
        kinds.extend((!surveyed.is_empty()).then(claims::kind));
        kinds.iter().for_each(|kind| cluster.ensure_watched(state, kind));
        if !self.request.passive {
            let keys = self.keys.iter().map(|key| state.index.shared(key)).collect();
            let orphans_in = self.request.orphans_in.clone();
            state.index.set_interest(&self.request.app, Interest { keys, kinds, orphans_in, surveyed });
        }
    }

    /// Asks for the search that the request names. Returns until when the answer waits for that, if it does.
    fn await_search(&self, cluster: &Cluster) -> Option<Instant> {
        let search = self.request.search.as_ref()?;
        let deadline =
            cluster.state.lock().searches.request(&self.request.app, search.cause(), &search.id, Instant::now());
        cluster.search_wanted.notify_one();
        deadline
    }

    /// An error names the kind that is still being listed, or none if the first search of all kinds is still running.
    fn answer(&self, state: &State) -> Result<proto::Observation, Option<GroupKind>> {
        let index = &state.index;
        let mut observation = proto::Observation::default();
        let surveyed = self.surveyed(index);
        let is_exhaustive = self.request.exhaustive || !surveyed.is_empty();
        if is_exhaustive {
            observation.incomplete = state.swept.clone().ok_or(None)?.err();
        }
        let tracked: Vec<_> = index.tracked_by(&self.request.app).collect();
        let mut kinds: BTreeSet<_> =
            tracked.iter().map(|key| GroupKind::of(key)).chain(self.tracked_kinds.iter().cloned()).collect();
        let strays = state.searches.found.get(&self.request.app).into_iter().flatten();
        kinds.extend(strays.filter(|kind| *index.listing(kind) == Listing::Running).cloned());
        if is_exhaustive {
            kinds.extend(index.catalog.keys().filter(|kind| *index.listing(kind) == Listing::Running).cloned());
        }
        for kind in kinds {
            match index.listing(&kind) {
                Listing::Running => return Err(Some(kind)),
                Listing::Failed(why) => observation.incomplete = Some(Incomplete::new(Reason::ListFailed, &kind, why)),
                Listing::Done => {}
            }
        }
        let summary = state.summaries.of(tracked.iter().copied());
        observation.images = Vec::from_iter(summary.images);
        observation.urls = Vec::from_iter(summary.urls);
        for key in self.keys.iter().chain(tracked).collect::<BTreeSet<_>>() {
            let mut observed = index.observed(key).ok_or_else(|| Some(GroupKind::of(key)))?;
            if let Observed::Present(live) = &mut observed
                && surveyed.contains(&key.name)
                && GroupKind::namespace().is(key)
            {
                live.occupants = Some(Box::new(index.occupants(&key.name, &self.request.app)));
            }
            observation.objects.push((key.clone(), observed).encode());
        }
        if !self.request.orphans_in.is_empty() {
            observation.orphans = ObjectKey::encode_all(index.orphans_in(&self.request.orphans_in));
        }
        Ok(observation)
    }
}

/// Waits for the listings that the answer needs.
pub async fn observe(cluster: Arc<Cluster>, mut request: proto::ObserveRequest) -> Result<proto::Observation, Status> {
    let keys = ObjectKey::decode_all(std::mem::take(&mut request.keys))?;
    let tracked_kinds: BTreeSet<_> = request.kinds.iter().filter_map(|kind| GroupKind::parse(kind)).collect();
    let question = Question { request, keys, tracked_kinds };
    let deadline = Instant::now() + LISTING_TIMEOUT;
    loop {
        let settled = cluster.settled.notified();
        if let Some(search_deadline) = question.await_search(&cluster) {
            let _ = timeout_at(search_deadline, settled).await;
            continue;
        }
        // A listing may show a Namespace that has left Git, whose claims are then needed too.
        let answer = cluster.update(|state| {
            question.register(&cluster, state);
            question.answer(state)
        });
        let awaited = match answer {
            Ok(observation) => return Ok(observation),
            Err(awaited) => awaited,
        };
        tokio::select! {
            () = settled => {}
            () = sleep_until(deadline) => {
                let kind = awaited.map(|kind| kind.to_string()).unwrap_or_default();
                let incomplete = Some(Incomplete::new(Reason::StillListing, kind, ""));
                return Ok(proto::Observation { incomplete, ..Default::default() });
            }
        }
    }
}
