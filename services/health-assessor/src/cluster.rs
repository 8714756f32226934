//! The watches on one cluster.

mod dependents;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use swell_cluster::{Change, Client, ClusterEntry, Resource, Selection};
use swell_health::{Checks, ScriptFolder, may_be_stale};
use swell_manifest::{Object, ObjectKey};
use swell_proto::Incomplete;
use swell_sync::{Catalog, GroupKind, KindInfo, Live, Settings};
use swell_telemetry::metrics::Row;
use tokio::sync::{Notify, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    index::{Index, Listing},
    kinds::{Kinds, api_services},
    lineage::{Lineage, unusual_owners},
    metrics,
    searches::Searches,
    summaries::Summaries,
};

/// This cache holds the watches on one cluster, and what they have shown.
pub struct Cluster {
    pub entry: ClusterEntry,
    pub client: Client,
    pub settings: Settings,
    pub checks: Checks,
    /// What is wrong with the health checks in the settings.
    pub problems: Vec<String>,
    pub state: Mutex<State>,
    /// A listing or a sweep has ended, or the catalog has changed.
    pub settled: Notify,
    /// [`Index::changed`] has entries.
    pub news: Notify,
    /// Discovery may have something new.
    pub rediscover: Notify,
    /// [`State::searches`] may have a new request.
    pub search_wanted: Notify,
    /// `None` until both discovery and the listing of CRDs have answered.
    pub catalog: watch::Sender<Option<Arc<Catalog>>>,
    pub closed: CancellationToken,
}

/// One lock guards this state, which every watch of the cluster changes.
#[derive(Default)]
pub struct State {
    pub index: Index,
    pub kinds: Kinds,
    pub summaries: Summaries,
    pub lineage: Lineage,
    pub searches: Searches,
    /// The outcome of the last sweep: a kind that could not be searched, if any.
    pub swept: Option<Result<(), Incomplete>>,
    /// Each with the version that it reads.
    watches: HashMap<GroupKind, (Resource, DropGuard)>,
}

impl Cluster {
    pub fn new(entry: ClusterEntry, client: Client, settings: &BTreeMap<String, String>, folder: ScriptFolder) -> Self {
        let (checks, problems) = Checks::from_settings(settings);
        Self {
            entry,
            client,
            settings: Settings::parse(settings),
            checks: checks.with_folder(folder),
            problems,
            state: Mutex::default(),
            settled: Notify::new(),
            news: Notify::new(),
            rediscover: Notify::new(),
            search_wanted: Notify::new(),
            catalog: watch::Sender::new(None),
            closed: CancellationToken::new(),
        }
    }

    /// Changes the state, and passes on whom that concerns.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !state.index.changed.is_empty() {
            self.news.notify_one();
        }
        result
    }

    /// Where objects of a kind may be listed; the empty name is the whole cluster.
    pub fn namespaces(&self, info: &KindInfo) -> Vec<String> {
        match (info.namespaced, self.entry.namespaces.as_slice()) {
            (false, _) if !self.entry.cluster_resources => Vec::new(),
            (false, _) | (true, []) => vec![String::new()],
            (true, namespaces) => namespaces.to_vec(),
        }
    }

    pub fn ensure_watched(self: &Arc<Self>, state: &mut State, kind: &GroupKind) {
        if !state.index.is_watched(kind)
            && let Some(info) = state.index.catalog.get(kind).cloned()
        {
            self.start_watch(state, kind, &info);
        }
    }

    pub fn start_watch(self: &Arc<Self>, state: &mut State, kind: &GroupKind, info: &KindInfo) {
        let stop = self.closed.child_token();
        let resource = resource(kind, info);
        state.lineage.remove_kind(kind);
        state.watches.insert(kind.clone(), (resource.clone(), stop.clone().drop_guard()));
        if !info.watchable {
            state.index.add_kind(kind, [(String::new(), Listing::Failed(format!("the cluster cannot watch {kind}")))]);
            return;
        }
        let namespaces = self.namespaces(info);
        state.index.add_kind(kind, namespaces.iter().map(|namespace| (namespace.clone(), Listing::Running)));
        for namespace in namespaces {
            let work = self.clone().watch(kind.clone(), resource.clone(), namespace, stop.clone());
            tokio::spawn(stop.clone().run_until_cancelled_owned(work));
        }
    }

    /// Stops the watches that are no longer needed, or that read a version that is no longer served.
    fn stop_watches(&self, state: &mut State, is_needed: impl Fn(&GroupKind) -> bool) {
        let State { watches, index, .. } = state;
        watches.retain(|kind, (resource, _)| {
            let is_served = index
                .catalog
                .get(kind)
                .is_some_and(|info| info.plural == resource.plural && info.serves(&resource.version));
            let keep = *kind == GroupKind::crd() || (is_served && is_needed(kind));
            if !keep {
                index.remove_kind(kind);
            }
            keep
        });
    }

    pub fn stop_unused_watches(&self, state: &mut State, also_needed: &BTreeSet<GroupKind>) {
        let in_use = state.index.kinds_in_use();
        self.stop_watches(state, |kind| in_use.contains(kind) || also_needed.contains(kind) || *kind == api_services());
    }

    /// Brings the catalog, and the watches that depend on it, up to date with [`State::kinds`].
    pub fn rebuild_catalog(self: &Arc<Self>, state: &mut State) {
        let Some(catalog) = state.kinds.catalog().filter(|catalog| *catalog != state.index.catalog) else { return };
        let previous = std::mem::replace(&mut state.index.catalog, catalog.clone());
        let in_use = state.index.kinds_in_use();
        self.stop_watches(state, |_| true);
        for kind in in_use.iter().chain([&api_services()]) {
            self.ensure_watched(state, kind);
            if previous.get(kind) != catalog.get(kind) {
                state.index.announce(kind);
            }
        }
        self.catalog.send_replace(Some(Arc::new(catalog)));
        self.settled.notify_waiters();
    }

    /// Sees every change of every watch, and acts on those of CRDs and APIServices.
    fn learn_kinds(self: &Arc<Self>, state: &mut State, kind: &GroupKind, change: &Change, is_listed: bool) {
        if *kind == GroupKind::crd() {
            if state.kinds.see_crd(change) {
                self.rediscover.notify_one();
            }
            if is_listed || matches!(change, Change::Failed(_)) {
                self.rebuild_catalog(state);
            }
        } else if let Change::Put(service) | Change::Deleted(service) = change
            && *kind == api_services()
            && service["spec"]["service"].is_object()
        {
            self.rediscover.notify_one();
        }
    }

    /// The rows are exposed for as long as they are kept.
    pub fn metrics(&self) -> [Row; 3] {
        let (server, state) = (self.client.server(), self.state.lock());
        let (kinds, objects) = state.index.size();
        [
            metrics::INFO.row(&[server, &state.kinds.version, &self.entry.name], 1.0),
            metrics::KINDS.row(&[server], kinds as f64),
            metrics::OBJECTS.row(&[server], objects as f64),
        ]
    }

    async fn watch(self: Arc<Self>, kind: GroupKind, resource: Resource, namespace: String, stop: CancellationToken) {
        let mut store = self.client.watch(&resource, Selection::in_namespace(&namespace));
        while let Some(change) = store.next().await {
            let live = match &change {
                Change::Put(object) => Some(self.record(object).await),
                _ => None,
            };
            let is_listed = store.is_listed();
            if is_listed && matches!(change, Change::Put(_) | Change::Deleted(_)) {
                metrics::EVENTS.add(&[self.client.server(), &kind.group, &kind.kind], 1);
            }
            let ends_listing = matches!(change, Change::Listed | Change::Failed(_));
            self.update(|state| {
                // A successor may be watching this kind already.
                if stop.is_cancelled() {
                    return;
                }
                self.learn_kinds(state, &kind, &change, is_listed);
                match change {
                    Change::Listing => state.index.set_listing(&kind, &namespace, Listing::Running),
                    Change::Listed => state.index.set_listing(&kind, &namespace, Listing::Done),
                    Change::Put(object) | Change::Deleted(object) => {
                        let key = ObjectKey::of(&object);
                        if state.summaries.put_tracked(&key, live.as_ref().map(|live| (&object, live))) {
                            self.follow_dependents(state, &GroupKind::new("", "Pod"));
                        }
                        state
                            .lineage
                            .put(&key, if live.is_some() { unusual_owners(&kind, &object) } else { Vec::new() });
                        state.index.put(key, live);
                    }
                    Change::Failed(error) => state.index.set_listing(&kind, &namespace, Listing::Failed(error.message)),
                }
            });
            if ends_listing {
                self.settled.notify_waiters();
            }
        }
    }

    pub async fn record(self: &Arc<Self>, object: &Value) -> Live {
        let assessed = if self.checks.is_scripted(object.group(), object.kind()) {
            // A script is the administrator's, for one kind. It may take its whole time limit, so kinds take turns.
            let (cluster, own) = (self.clone(), object.clone());
            swell_pool::try_run(object.kind(), move || cluster.checks.assess(&own)).await
        } else {
            swell_pool::panics::catch(|| self.checks.assess(object))
        };
        let mut health =
            assessed.unwrap_or_else(|panicked| Some(swell_health::Status::Unknown.because(panicked.to_string())));
        let mut live = Live::of(object, &self.settings.tracking);
        let finalizers: Vec<_> = object.list_at("/metadata/finalizers").iter().filter_map(Value::as_str).collect();
        if live.terminating
            && !live.hook
            && !finalizers.is_empty()
            && let Some(health) = &mut health
        {
            health.message = format!("Pending deletion, held by {}", finalizers.join(", "));
        }
        live.health_may_be_stale = health.is_some() && may_be_stale(object);
        live.health = health;
        live
    }
}

pub fn resource(kind: &GroupKind, info: &KindInfo) -> Resource {
    Resource::new(&kind.group, info.versions.first().map_or("", String::as_str), &kind.kind, &info.plural)
}
