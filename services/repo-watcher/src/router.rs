//! Reads the bus, and hands each event to its Application's task.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt};
use swell_bus::{Address, Bundles, FreshnessQuestion, Question, Update, stage};
use swell_proto::{Desired, Freshness, Sources, query};
use swell_render::Facts;
use swell_service::Ready;
use swell_telemetry::TraceParent;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};

use crate::{
    Shared,
    answers::{RenderSlot, SLOTS},
    application::{Handle, State},
    collector::Collector,
    previews::{self, Basis},
    remote::ClusterFacts,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// After the bus lost an Application's `Sources`, how long the controller has to repeat it.
const MISSING_SOURCES_TIMEOUT: Duration = Duration::from_secs(3600);

struct Router {
    shared: Arc<Shared>,
    applications: HashMap<Address, Handle>,
    facts: HashMap<String, Arc<ClusterFacts>>,
    /// For `Sources`, then each slot's stage: whether its replay is under way.
    replaying: [bool; 3],
    /// What the replays have brought, until all have ended. `None` is a tombstone.
    replayed_sources: HashMap<Address, Option<(Sources, TraceParent)>>,
    /// Also holds, afterwards, the answers to `Sources` that have not come.
    unclaimed: HashMap<Address, [Option<Desired>; 2]>,
    absent_since: HashMap<Address, Instant>,
    collector: Collector,
    /// The previews under way. Each ends with the bundle that it has named, if any.
    previews: JoinSet<Option<Address>>,
}

pub async fn run(
    shared: Arc<Shared>,
    retention: Duration,
    questions: impl Stream<Item = FreshnessQuestion>,
    previews: impl Stream<Item = Question>,
    ready: Ready,
) {
    let mut questions = std::pin::pin!(questions);
    let mut previews = std::pin::pin!(previews);
    let bus = &shared.bus;
    let (mut sources, mut facts, mut pushes) =
        (bus.subscribe(stage::SOURCES), bus.subscribe(stage::FACTS), bus.subscribe(stage::PUSHED));
    let (mut desired, mut pinned) = (bus.subscribe(stage::DESIRED), bus.subscribe(stage::PINNED));
    let mut sweep = tokio::time::interval(SWEEP_INTERVAL.min(retention).max(Duration::from_secs(1)));
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut router = Router {
        shared: shared.clone(),
        applications: HashMap::new(),
        facts: HashMap::new(),
        replaying: [true; 3],
        replayed_sources: HashMap::new(),
        unclaimed: HashMap::new(),
        absent_since: HashMap::new(),
        collector: Collector::new(retention),
        previews: JoinSet::new(),
    };
    loop {
        let was_replaying = router.is_replaying();
        tokio::select! {
            update = sources.next() => router.on_sources(update),
            update = desired.next() => router.on_desired(RenderSlot::Target, update),
            update = pinned.next() => router.on_desired(RenderSlot::Pinned, update),
            update = facts.next() => if let Update::Put { address, event, .. } = update {
                let facts = Facts { kube_version: event.kube_version, api_versions: event.api_versions.into() };
                router.facts.entry(address.cluster).or_default().set(facts);
            },
            update = pushes.next() => if let Update::Put { event, trace, .. } = update {
                shared.hints.note(&event);
                shared.remotes.pushed(&event, &trace);
            },
            Some(question) = questions.next() => {
                let freshness = router.freshness(&question.applications);
                question.answer(freshness).await;
            }
            Some(question) = previews.next(), if !was_replaying => router.preview(question),
            Some(ended) = router.previews.join_next() => if let Ok(Some(bundle)) = ended {
                router.collector.renew(&bundle);
            },
            _ = sweep.tick(), if !was_replaying => router.sweep().await,
        }
        match (was_replaying, router.is_replaying()) {
            (false, true) => router.applications.values().for_each(|task| task.update(|state| state.is_paused = true)),
            (true, false) => {
                router.resume().await;
                ready.set();
            }
            _ => {}
        }
    }
}

impl Router {
    fn is_replaying(&self) -> bool {
        self.replaying.contains(&true)
    }

    fn freshness(&self, applications: &[Address]) -> Freshness {
        let pushed = self.shared.remotes.with_unread_push();
        let newest = applications.iter().filter_map(|address| {
            let render = self.applications.get(address)?.inspect(|state| state.newest_render(&pushed))?;
            Some((address.name.clone(), render))
        });
        let stall =
            self.shared.bus.stall().map(|stall| format!("the repo-watcher cannot pass new commits on: {stall}"));
        let stale = || self.shared.stale.borrow().first().map(|watch| format!("the repo-watcher {watch}"));
        Freshness { newest: newest.collect(), trouble: stall.or_else(stale).unwrap_or_default() }
    }

    fn preview(&mut self, mut question: Question) {
        let Some(query::Question::Preview(preview)) = question.query.question.take() else { return };
        let task = self.applications.get(&Address::new(&preview.cluster, &question.address.name));
        let basis = task.zip(self.facts.get(&preview.cluster)).map(|(task, facts)| {
            task.inspect(|state| Basis {
                sources: state.sources(),
                facts: facts.clone(),
                target_bundle: state.answers.on_bus(RenderSlot::Target).map(|it| it.bundle.clone()).unwrap_or_default(),
            })
        });
        let facts = self.facts.get(&preview.cluster).cloned();
        self.previews.spawn(previews::answer(self.shared.clone(), basis, facts, preview, question));
    }

    fn on_sources(&mut self, update: Update<Sources>) {
        let (address, sources) = match update {
            Update::Reset => {
                self.replaying[0] = true;
                let now = Instant::now();
                return self.absent_since.extend(self.applications.keys().map(|address| (address.clone(), now)));
            }
            Update::CaughtUp => return self.replaying[0] = false,
            Update::Put { address, event, trace } => (address, Some((event, trace))),
            Update::Removed { address } => (address, None),
        };
        if self.is_replaying() {
            self.replayed_sources.insert(address, sources);
        } else {
            self.apply_sources(address, sources, Instant::now());
        }
    }

    fn apply_sources(&mut self, address: Address, sources: Option<(Sources, TraceParent)>, now: Instant) {
        self.absent_since.remove(&address);
        let on_bus = self.unclaimed.remove(&address).unwrap_or_default();
        match (sources, self.applications.get(&address)) {
            (Some((sources, trace)), Some(task)) => task.update(|state| state.set_sources(sources, trace, now)),
            (Some((sources, trace)), None) => {
                let facts = self.facts.entry(address.cluster.clone()).or_default().clone();
                let task =
                    Handle::start(self.shared.clone(), address.clone(), facts, State::new(sources, trace, on_bus, now));
                self.applications.insert(address, task);
            }
            (None, _) => {
                let task = self.applications.remove(&address);
                for slot in SLOTS {
                    let is_answered =
                        task.as_ref().is_some_and(|task| task.inspect(|state| state.answers.on_bus(slot).is_some()));
                    if is_answered || on_bus[slot as usize].is_some() {
                        self.shared.outbox.remove(slot.stage(), &address);
                    }
                }
            }
        }
    }

    fn on_desired(&mut self, slot: RenderSlot, update: Update<Desired>) {
        match update {
            Update::Reset => {
                self.replaying[1 + slot as usize] = true;
                self.unclaimed.values_mut().for_each(|answers| answers[slot as usize] = None);
                for task in self.applications.values() {
                    task.update(|state| {
                        state.is_paused = true;
                        state.answers.lost_from_bus(slot);
                    });
                }
            }
            Update::CaughtUp => self.replaying[1 + slot as usize] = false,
            Update::Put { address, event, .. } => match self.applications.get(&address) {
                // The echo of a task's own answer is no reason to plan again.
                Some(task) if task.inspect(|state| state.answers.on_bus(slot) == Some(&event)) => {}
                Some(task) => task.update(|state| state.observe(slot, event)),
                None => self.unclaimed.entry(address).or_default()[slot as usize] = Some(event),
            },
            Update::Removed { address } => match self.applications.get(&address) {
                Some(task) => task.update(|state| state.answers.lost_from_bus(slot)),
                None => self.unclaimed.get_mut(&address).into_iter().for_each(|answers| answers[slot as usize] = None),
            },
        }
    }

    async fn resume(&mut self) {
        // One time for all, so that one look at each repository serves them all.
        let now = Instant::now();
        for (address, sources) in std::mem::take(&mut self.replayed_sources) {
            self.apply_sources(address, sources, now);
        }
        self.sweep().await;
        self.applications.values().for_each(|task| task.update(|state| state.is_paused = false));
    }

    /// Renders again what has lost its bundle, and removes what nothing needs.
    async fn sweep(&mut self) {
        let now = Instant::now();
        // An answer that lands just after its Application's removal has nobody to remove it.
        self.unclaimed.retain(|_, answers| answers.iter().any(Option::is_some));
        for address in self.unclaimed.keys() {
            self.absent_since.entry(address.clone()).or_insert(now);
        }
        let gone: Vec<_> = self.absent_since.extract_if(|_, since| now > *since + MISSING_SOURCES_TIMEOUT).collect();
        gone.into_iter().for_each(|(address, _)| self.apply_sources(address, None, now));

        // Read before the listing: a bundle is stored before it is named.
        let named_by: Vec<(&Address, Vec<String>)> = (self.applications.iter())
            .map(|(address, task)| (address, task.inspect(|state| state.answers.bundles().map(Into::into).collect())))
            .chain(self.unclaimed.iter().map(|(address, answers)| {
                (address, answers.iter().flatten().map(|desired| desired.bundle.clone()).collect())
            }))
            .collect();
        let stored = match Bundles::list(&self.shared.bus).await {
            Ok(stored) => stored,
            Err(error) => return tracing::warn!("cannot list the stored bundles: {error:#}"),
        };
        let mut named = BTreeSet::new();
        for (address, digests) in named_by {
            for bundle in digests.into_iter().map(|digest| Address::new(&address.cluster, digest)) {
                if !stored.contains(&bundle)
                    && let Some(task) = self.applications.get(address)
                {
                    task.update(|state| state.answers.forget_results(|result| result.bundle == bundle.name));
                }
                named.insert(bundle);
            }
        }

        let (garbage, shared) = (self.collector.garbage(&stored, &named, now), self.shared.clone());
        tokio::spawn(async move {
            for bundle in garbage {
                if let Err(error) = shared.bus.bundles(&bundle.cluster).remove(&bundle.name).await {
                    return tracing::warn!("cannot remove an unused bundle: {error:#}");
                }
            }
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || shared.remotes.clones.collect()).await {
                tracing::warn!("cannot remove unused clones: {error}");
            }
        });
    }
}
