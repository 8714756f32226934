//! One task for each Application. Whenever anything that it read may have changed, it plans again.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::select_all;
use parking_lot::Mutex;
use swell_api::source::ApplicationSource;
use swell_bus::{Address, Stage, stage};
use swell_proto::{Desired, NewestRender, Sources};
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    Shared,
    access::url,
    answers::{Action, Answers, RenderSlot, SLOTS},
    config::Config,
    hints::Footprint,
    jobs::Offer,
    remote::{ClusterFacts, ProbeContext},
    request::{Request, SlotPlan},
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);
/// An answer that only moves a revision lets real changes go first, for as long as some of them
/// finish in each round. So a render that hangs holds it up for one round.
const YIELD_ROUND: Duration = Duration::from_secs(1);
const MAX_YIELD_ROUNDS: usize = 10;
/// A render that a newer one has replaced may still finish in this time, and be deployed or cached. The time doubles
/// for each that is replaced in a row, or commits that come faster than their renders would never be deployed.
const FIRST_GRACE: Duration = Duration::from_secs(10);
const MAX_GRACE: Duration = Duration::from_secs(3600);

impl RenderSlot {
    pub fn stage(self) -> Stage<Desired> {
        if self == Self::Target { stage::DESIRED } else { stage::PINNED }
    }

    fn of(self, sources: &Sources) -> Option<&swell_proto::Slot> {
        if self == Self::Target { sources.target.as_ref() } else { sources.pinned.as_ref() }
    }
}

/// The router's end of a task, which stops when this is dropped.
pub struct Handle {
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

struct Inbox {
    state: Mutex<State>,
    wake: Notify,
}

/// Holds what the router and an Application's task both read and change.
pub struct State {
    sources: Arc<Sources>,
    /// The trace of `sources`, until it has been answered.
    trace: TraceParent,
    pub answers: Answers,
    /// For each slot: the refresh to repeat, and the time from which revisions must date.
    refresh: [String; 2],
    fresh_after: [Instant; 2],
    salt: String,
    distrust_before: Option<Instant>,
    /// The highest sequence that this task has used, or found at its start.
    last_sequence: u64,
    /// The target's answer on the bus is for all that this task has heard of.
    is_up_to_date: bool,
    /// While the bus is being read again, what it holds is unknown.
    pub is_paused: bool,
}

impl State {
    /// `on_bus` is what an earlier repo-watcher left.
    pub fn new(sources: Sources, trace: TraceParent, on_bus: [Option<Desired>; 2], now: Instant) -> Self {
        let latest = on_bus.iter().flatten().max_by_key(|desired| desired.sequence);
        let mut state = Self {
            sources: Arc::default(),
            trace: TraceParent::default(),
            answers: Answers::default(),
            refresh: on_bus
                .each_ref()
                .map(|desired| desired.as_ref().map(|desired| desired.refresh.clone()).unwrap_or_default()),
            fresh_after: [now; 2],
            salt: latest.map(|desired| desired.salt.clone()).unwrap_or_default(),
            distrust_before: None,
            last_sequence: latest.map_or(0, |desired| desired.sequence),
            is_up_to_date: false,
            is_paused: false,
        };
        for (slot, desired) in SLOTS.into_iter().zip(on_bus) {
            desired.into_iter().for_each(|desired| state.answers.observe(slot, desired));
        }
        state.set_sources(sources, trace, now);
        state
    }

    pub fn sources(&self) -> Arc<Sources> {
        self.sources.clone()
    }

    pub fn set_sources(&mut self, sources: Sources, trace: TraceParent, now: Instant) {
        if *self.sources == sources {
            return;
        }
        for slot in SLOTS {
            let Some(asked) = slot.of(&sources) else { continue };
            let is_refresh = !asked.refresh.is_empty() && asked.refresh != self.refresh[slot as usize];
            if is_refresh || slot.of(&self.sources).is_none_or(|before| before.id != asked.id) {
                self.fresh_after[slot as usize] = now;
            }
            if is_refresh {
                self.refresh[slot as usize].clone_from(&asked.refresh);
                self.answers.forget_results(|result| !result.error.is_empty());
            }
            if is_refresh && asked.hard {
                self.salt.clone_from(&asked.refresh);
                self.distrust_before = Some(now);
            }
        }
        self.sources = Arc::new(sources);
        self.trace = trace;
    }

    /// `None` while a newer one may be on its way. `pushed` are the repositories that are still to be looked at.
    pub fn newest_render(&self, pushed: &[String]) -> Option<NewestRender> {
        if !self.is_up_to_date || self.is_paused {
            return None;
        }
        let desired = self.answers.on_bus(RenderSlot::Target)?;
        if !pushed.is_empty() {
            let sources: Vec<ApplicationSource> =
                serde_json::from_str(&self.sources.target.as_ref()?.sources_json).ok()?;
            if sources.iter().any(|source| pushed.contains(&url::loosely(&source.repo_url))) {
                return None;
            }
        }
        Some(NewestRender { sequence: desired.sequence, revisions: desired.revisions.clone() })
    }

    pub fn observe(&mut self, slot: RenderSlot, desired: Desired) {
        // Another repo-watcher, as during an upgrade, may know a newer commit: do not undo it.
        if desired.sequence > self.last_sequence {
            self.fresh_after[slot as usize] = Instant::now();
            self.last_sequence = desired.sequence;
        }
        self.answers.observe(slot, desired);
    }
}

impl Handle {
    pub fn start(shared: Arc<Shared>, address: Address, facts: Arc<ClusterFacts>, state: State) -> Self {
        let inbox = Arc::new(Inbox { state: Mutex::new(state), wake: Notify::new() });
        let task = Task {
            config: shared.config.clone(),
            shared,
            address,
            facts,
            inbox: inbox.clone(),
            followed: Vec::new(),
            has_remote_moved: false,
            footprint: Footprint::default(),
            offers: [None, None],
            replaced: Vec::new(),
            grace: FIRST_GRACE,
            answered_at: Instant::now(),
            retry_at: None,
            as_of: SystemTime::now(),
            expires: None,
            backoff: Backoff::new(FIRST_RETRY, MAX_RETRY_DELAY),
        };
        Self { inbox, _task: AbortOnDropHandle::new(tokio::spawn(task.run())) }
    }

    /// Changes the state, and wakes the task.
    pub fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.inbox.state.lock();
        change(&mut state);
        state.is_up_to_date = false;
        drop(state);
        self.inbox.wake.notify_one();
    }

    pub fn inspect<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.inbox.state.lock())
    }
}

struct Task {
    shared: Arc<Shared>,
    address: Address,
    facts: Arc<ClusterFacts>,
    inbox: Arc<Inbox>,
    config: watch::Receiver<Arc<Config>>,
    followed: Vec<watch::Receiver<()>>,
    has_remote_moved: bool,
    /// The paths that the target revision reads. It is empty while a slot is unanswered, so that planning is not delayed.
    footprint: Footprint,
    /// The renders on offer, each with its share in [`Shared::urgent_work`].
    offers: [Option<(Offer, watch::Receiver<()>)>; 2],
    /// The renders of withdrawn offers. Each ends after its grace, or with this task.
    replaced: Vec<AbortOnDropHandle<()>>,
    grace: Duration,
    /// What changed at a remote after this time is the cause of the next answer.
    answered_at: Instant,
    retry_at: Option<Instant>,
    /// The moment for which plugins' renders were last wanted, and when they expire.
    as_of: SystemTime,
    expires: Option<SystemTime>,
    backoff: Backoff,
}

struct Planned {
    slot: RenderSlot,
    /// `None` while an input is on its way.
    wanted: Option<SlotPlan>,
    trace: TraceParent,
}

/// What an answer shares with the request for it.
fn identity(desired: &Desired) -> (String, String, Vec<String>) {
    (desired.slot_id.clone(), desired.inputs.clone(), desired.revisions.clone())
}

impl Task {
    async fn run(mut self) {
        loop {
            if self.inbox.state.lock().is_paused || Box::pin(self.reconcile()).await {
                self.woken().await;
            }
            self.inbox.state.lock().is_up_to_date = false;
            if std::mem::take(&mut self.has_remote_moved) {
                self.stand_by().await;
            }
        }
    }

    /// The wait ends early if this Application is refreshed or changed.
    async fn stand_by(&self) {
        tokio::select! {
            () = self.shared.hints.stand_by(&self.footprint) => {}
            () = self.inbox.wake.notified() => {}
        }
    }

    /// A render that is under way must end, or a slow plugin would never answer. An operation keeps its manifests.
    fn may_expire(&self) -> bool {
        let state = self.inbox.state.lock();
        state.sources.pinned.is_none() && !SLOTS.iter().any(|slot| state.answers.is_pending(*slot))
    }

    async fn woken(&mut self) {
        let lifetime = if self.may_expire() { self.expires } else { None };
        let lifetime = lifetime.map(|expires| expires.duration_since(SystemTime::now()).unwrap_or_default());
        let followed = async {
            if self.followed.is_empty() {
                pending::<()>().await;
            }
            let _ = select_all(self.followed.iter_mut().map(|signal| Box::pin(signal.changed()))).await;
        };
        tokio::select! {
            () = followed => self.has_remote_moved = true,
            () = self.inbox.wake.notified() => {}
            Ok(()) = self.config.changed() => {}
            () = tokio::time::sleep(lifetime.unwrap_or_default()), if lifetime.is_some() => self.expires = None,
            () = sleep_until(self.retry_at.unwrap_or_else(Instant::now)), if self.retry_at.is_some() => {
                self.retry_at = None;
                self.inbox.state.lock().answers.forget_results(|result| result.retry);
            }
        }
    }

    /// Returns false if something changed meanwhile.
    async fn reconcile(&mut self) -> bool {
        let mut urgent = Some(self.shared.urgent_work.subscribe());
        let started = Instant::now();
        let (sources, planned) = self.plan().await;
        self.expires = planned.iter().flatten().find_map(|planned| planned.wanted.as_ref()?.expires);
        let mut must_retry = planned.is_none();
        let mut is_answered = true;
        let mut target = None;
        self.footprint = Footprint::default();

        for slot in SLOTS {
            let mut state = self.inbox.state.lock();
            if !Arc::ptr_eq(&state.sources, &sources) {
                return false;
            }
            if slot.of(&sources).is_none() {
                if state.answers.on_bus(slot).is_some() {
                    self.shared.outbox.remove(slot.stage(), &self.address);
                }
                state.answers.remove(slot);
            }
            self.offers[slot as usize].take_if(|_| !state.answers.is_pending(slot));
        }
        for Planned { slot, wanted, trace } in planned.into_iter().flatten() {
            let Some(mut wanted) = wanted else {
                is_answered = false;
                self.footprint = Footprint::default();
                continue;
            };
            if slot == RenderSlot::Target {
                self.footprint = std::mem::take(&mut wanted.footprint);
                target = Some(identity(&wanted.desired));
            }
            must_retry |= wanted.is_transient;
            let action = self.inbox.state.lock().answers.decide(slot, &wanted.desired);
            let is_spared = matches!(&action, Action::Publish(answer) if !answer.inputs.is_empty());
            swell_telemetry::metrics::count_lookups("inputs", is_spared.into(), (action == Action::Render).into());
            let span =
                || trace.adopt(tracing::info_span!("resolve", service = "repo-watcher", application = sources.name));
            match action {
                Action::Nothing => {}
                Action::Render => span().in_scope(|| self.request_render(slot, &sources, wanted)),
                Action::Publish(answer) => {
                    drop(wanted);
                    if self.only_moves_revision(slot, &answer) {
                        urgent.take();
                        if !self.let_others_go_first().await {
                            return false;
                        }
                    }
                    must_retry |= !self.publish(slot, *answer).instrument(span()).await;
                }
            }
        }

        let mut state = self.inbox.state.lock();
        state.is_up_to_date = Arc::ptr_eq(&state.sources, &sources)
            && !state.answers.is_pending(RenderSlot::Target)
            && target.is_some()
            && target == state.answers.on_bus(RenderSlot::Target).map(identity);
        if is_answered && Arc::ptr_eq(&state.sources, &sources) {
            self.answered_at = started;
            state.trace = TraceParent::default();
        }
        if must_retry || SLOTS.iter().any(|slot| state.answers.wants_retry(*slot)) {
            self.retry_at.get_or_insert_with(|| Instant::now() + self.backoff.next_delay());
        } else if is_answered && self.offers.iter().all(Option::is_none) {
            self.retry_at = None;
            self.backoff.reset();
        }
        true
    }

    /// Plans each slot that is asked for. `None` if planning itself broke down.
    async fn plan(&mut self) -> (Arc<Sources>, Option<Vec<Planned>>) {
        let project = self.inbox.state.lock().sources.project.clone();
        let permit = self.shared.planning.acquire(&project).await;
        if self.may_expire() {
            self.as_of = SystemTime::now();
        }
        let as_of = self.as_of;
        let config = self.config.borrow_and_update().clone();
        let (shared, facts, uid, answered_at) =
            (self.shared.clone(), self.facts.clone(), self.address.name.clone(), self.answered_at);
        let (sources, work) = {
            let state = self.inbox.state.lock();
            let (sources, trace, salt, refresh) =
                (state.sources.clone(), state.trace.clone(), state.salt.clone(), state.refresh.clone());
            let (fresh_after, distrust_before) = (state.fresh_after, state.distrust_before);
            let work = move || {
                let mut followed = Vec::new();
                let plan_slot = |slot: RenderSlot| {
                    let request =
                        Request { uid: &uid, sources: &sources, slot: slot.of(&sources)?, salt: &salt, as_of };
                    let probe_context = ProbeContext::new(fresh_after[slot as usize], distrust_before, trace.clone());
                    let mut wanted = request.plan(&shared, &config, &facts, &probe_context);
                    wanted.iter_mut().for_each(|wanted| wanted.desired.refresh.clone_from(&refresh[slot as usize]));
                    followed.extend(probe_context.followed.into_inner());
                    // A new commit's trace is the one in which it was found.
                    let found = probe_context
                        .latest_change
                        .into_inner()
                        .filter(|(at, _)| *at > answered_at || trace.is_empty());
                    Some(Planned { slot, wanted, trace: found.map_or_else(|| trace.clone(), |(_, trace)| trace) })
                };
                (SLOTS.into_iter().filter_map(plan_slot).collect::<Vec<_>>(), followed)
            };
            (state.sources.clone(), work)
        };
        let Ok((planned, followed)) = permit.run(tokio::task::spawn_blocking(work)).await else {
            tracing::error!(application = sources.name, "planning failed");
            self.followed.clear();
            return (sources, None);
        };
        self.followed = followed;
        (sources, Some(planned))
    }

    fn request_render(&mut self, slot: RenderSlot, sources: &Sources, mut wanted: SlotPlan) {
        let sequence = self.next_sequence(slot);
        wanted.desired.sequence = sequence;
        self.inbox.state.lock().answers.requested(slot, wanted.desired.inputs.clone(), sequence);
        let job = wanted.into_job(sources, &self.address.name, slot == RenderSlot::Pinned);
        let offer = self.shared.jobs.offer(&self.address, sequence, job);
        self.withdraw_offer(slot);
        self.offers[slot as usize] = Some((offer, self.shared.urgent_work.subscribe()));
    }

    fn withdraw_offer(&mut self, slot: RenderSlot) {
        let Some((offer, _)) = self.offers[slot as usize].take() else {
            self.grace = FIRST_GRACE;
            return;
        };
        self.replaced.retain(|render| !render.is_finished());
        self.replaced.push(offer.withdraw(self.grace));
        self.grace = MAX_GRACE.min(2 * self.grace);
    }

    /// Returns whether the bus took it.
    async fn publish(&mut self, slot: RenderSlot, mut answer: Desired) -> bool {
        answer.sequence = self.next_sequence(slot);
        let shared = self.shared.clone();
        let _turn = shared.publishing.acquire().await;
        match self.shared.bus.publish_desired(slot.stage(), &self.address, &answer).await {
            Ok(_) => {
                self.inbox.state.lock().answers.observe(slot, answer);
                self.withdraw_offer(slot);
                true
            }
            Err(error) => {
                tracing::warn!("cannot publish; will try again: {error:#}");
                false
            }
        }
    }

    fn next_sequence(&self, slot: RenderSlot) -> u64 {
        // A tombstone that is still waiting must not follow the answer.
        self.shared.outbox.forget(slot.stage(), &self.address);
        let mut state = self.inbox.state.lock();
        state.last_sequence = self.shared.jobs.next_sequence(state.last_sequence);
        state.last_sequence
    }

    fn only_moves_revision(&self, slot: RenderSlot, answer: &Desired) -> bool {
        let state = self.inbox.state.lock();
        let moved = |known: &Desired| Desired { revisions: answer.revisions.clone(), sequence: 0, ..known.clone() };
        !state.answers.is_pending(slot) && state.answers.on_bus(slot).is_some_and(|known| moved(known) == *answer)
    }

    /// Returns false if something changed meanwhile.
    async fn let_others_go_first(&mut self) -> bool {
        let shared = self.shared.clone();
        let others = async {
            for _ in 0..MAX_YIELD_ROUNDS {
                let before = shared.urgent_work.receiver_count();
                let is_done = tokio::time::timeout(YIELD_ROUND, shared.urgent_work.closed()).await.is_ok();
                if is_done || shared.urgent_work.receiver_count() >= before {
                    break;
                }
            }
        };
        tokio::select! {
            () = others => true,
            () = self.woken() => false,
        }
    }
}
