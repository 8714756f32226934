//! A probe makes one request to a server for all the Applications that need it, and keeps the result current.
//!
//! Planning never blocks on a server. A plan that finds no fresh result ends with [`Error::waiting`], and is
//! woken when there is one. So a server that hangs holds up only the task of its own probe.

use std::{
    cell::RefCell,
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use swell_pool::Limiter;
use swell_render::{Error, Result};
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::config::Config;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// How often a probe that is not polling looks whether anyone still follows it.
const IDLE_CHECK: Duration = Duration::from_secs(60);
/// After a check that served several callers, the next waits this long for each of them, so that a stream
/// of refreshes makes few calls. A lone request never waits.
const GATHER_EACH: Duration = Duration::from_millis(25);
const MAX_GATHER_TIME: Duration = Duration::from_millis(500);

/// Says whether the result of a probe can change.
#[derive(Clone, Copy)]
pub enum Mutability {
    /// Polled, and asked anew for a refresh.
    Moving,
    /// A success stands, unless it is from before this time.
    Fixed(Option<Instant>),
}

/// Carries the freshness that one planning run needs, and collects the probes that it has read.
pub struct ProbeContext {
    /// Answers to checks that began earlier are too old.
    pub fresh_after: Instant,
    /// The last hard refresh. Even what should never change is downloaded again for it.
    pub distrust_before: Option<Instant>,
    pub trace: TraceParent,
    /// Any of these firing means that planning again may give something else.
    pub followed: RefCell<Vec<watch::Receiver<()>>>,
    /// The most recent change among the answers given, and the trace in which it was found.
    pub latest_change: RefCell<Option<(Instant, TraceParent)>>,
}

/// Runs one probe for each key, and shares its latest result among all who ask.
pub struct Probes<K, T> {
    /// For spans, such as "list refs".
    action: &'static str,
    probes: Arc<Mutex<HashMap<K, Running<T>>>>,
    config: watch::Receiver<Arc<Config>>,
    limiter: Limiter,
    runtime: Handle,
}

type Running<T> = (Arc<Probe<T>>, AbortOnDropHandle<()>);

struct Probe<T> {
    state: Mutex<ProbeState<T>>,
    demanded: Notify,
    changed: watch::Sender<()>,
    checked: watch::Sender<()>,
}

struct ProbeState<T> {
    answer: Option<ProbeResult<T>>,
    last_start: Option<Instant>,
    /// When it was last told that its answer has changed.
    outdated_at: Option<Instant>,
    /// How many wait for a check that has not begun, and the first one's trace.
    demands: u32,
    demand_trace: TraceParent,
}

struct ProbeResult<T> {
    result: Result<T>,
    asked_at: Instant,
    changed: (Instant, TraceParent),
}

impl ProbeContext {
    pub fn new(fresh_after: Instant, distrust_before: Option<Instant>, trace: TraceParent) -> Self {
        Self { fresh_after, distrust_before, trace, followed: RefCell::default(), latest_change: RefCell::default() }
    }

    pub fn follow(&self, signal: &watch::Sender<()>) {
        self.followed.borrow_mut().push(signal.subscribe());
    }

    fn note_change(&self, change: &(Instant, TraceParent)) {
        let mut latest = self.latest_change.borrow_mut();
        if latest.as_ref().is_none_or(|(at, _)| *at < change.0) {
            *latest = Some(change.clone());
        }
    }
}

impl<K, T> Probes<K, T>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    T: Clone + PartialEq + Send + Sync + 'static,
{
    pub fn new(action: &'static str, config: &watch::Receiver<Arc<Config>>, limiter: &Limiter) -> Self {
        Self {
            action,
            probes: Arc::default(),
            config: config.clone(),
            limiter: limiter.clone(),
            runtime: Handle::current(),
        }
    }

    /// The answer, or [`Error::waiting`]. `check` is used only if the question is new.
    pub fn get<F>(
        &self,
        key: K,
        mutability: Mutability,
        probe_context: &ProbeContext,
        check: impl Fn(K) -> F + Send + Sync + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        // Held until the asker follows the probe, which ends if it finds no followers.
        let mut probes = self.probes.lock();
        let (probe, _) = probes.entry(key).or_insert_with_key(|key| self.start(key.clone(), mutability, check));
        let mut state = probe.state.lock();
        probe_context.follow(&probe.changed);

        let needed = match (mutability, &state.answer) {
            (Mutability::Fixed(needed), Some(ProbeResult { result: Ok(_), .. })) => needed,
            _ => Some(probe_context.fresh_after),
        };
        if let Some(answer) = state.answer.as_ref().filter(|answer| Some(answer.asked_at) >= needed) {
            if matches!(mutability, Mutability::Moving) {
                probe_context.note_change(&answer.changed);
            }
            return answer.result.clone();
        }
        probe_context.follow(&probe.checked);
        if state.last_start < needed {
            let found_in = probe_context.latest_change.borrow();
            probe.demand(&mut state, found_in.as_ref().map_or(&probe_context.trace, |(_, trace)| trace));
        }
        Err(Error::waiting())
    }

    /// A success that is already here, under any key that matches, unless it is from before `since`.
    pub fn settled(
        &self,
        matches: impl Fn(&K) -> bool,
        since: Option<Instant>,
        probe_context: &ProbeContext,
    ) -> Option<T> {
        let probes = self.probes.lock();
        let successes = probes.iter().filter(|(key, _)| matches(key)).filter_map(|(_, (probe, _))| {
            let state = probe.state.lock();
            let answer = state.answer.as_ref().filter(|answer| Some(answer.asked_at) >= since)?;
            Some((answer.asked_at, answer.result.clone().ok()?, probe.changed.subscribe()))
        });
        let (_, value, changed) = successes.max_by_key(|(asked_at, ..)| *asked_at)?;
        probe_context.followed.borrow_mut().push(changed);
        Some(value)
    }

    /// Asks again now, wherever the key matches. Returns how many did.
    pub fn recheck(&self, matches: impl Fn(&K) -> bool, trace: &TraceParent) -> usize {
        let probes = self.probes.lock();
        let matching = probes.iter().filter(|(key, _)| matches(key));
        let recheck = |probe: &Probe<T>| {
            let mut state = probe.state.lock();
            state.outdated_at = Some(Instant::now());
            probe.demand(&mut state, trace);
        };
        matching.map(|(_, (probe, _))| recheck(probe)).count()
    }

    /// The keys whose [`Self::recheck`] has no answer yet.
    pub fn rechecking(&self) -> Vec<K> {
        let is_outdated =
            |state: &ProbeState<T>| state.outdated_at > state.answer.as_ref().map(|answer| answer.asked_at);
        let probes = self.probes.lock();
        probes.iter().filter(|(_, (probe, _))| is_outdated(&probe.state.lock())).map(|(key, _)| key.clone()).collect()
    }

    /// Returns once every check has ended, and with it any program that it ran.
    pub async fn stop(&self) {
        let running = std::mem::take(&mut *self.probes.lock());
        for (_, task) in running.into_values() {
            task.abort();
            let _ = task.await;
        }
    }

    fn start<F>(&self, key: K, mutability: Mutability, check: impl Fn(K) -> F + Send + Sync + 'static) -> Running<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let state = ProbeState {
            answer: None,
            last_start: None,
            outdated_at: None,
            demands: 0,
            demand_trace: TraceParent::default(),
        };
        let probe = Arc::new(Probe {
            state: Mutex::new(state),
            demanded: Notify::new(),
            changed: watch::Sender::new(()),
            checked: watch::Sender::new(()),
        });
        let task = ProbeTask {
            action: self.action,
            probe: probe.clone(),
            probes: Arc::downgrade(&self.probes),
            key,
            is_moving: matches!(mutability, Mutability::Moving),
            config: self.config.clone(),
            limiter: self.limiter.clone(),
        };
        (probe, AbortOnDropHandle::new(self.runtime.spawn(task.run(check))))
    }
}

impl<T> Probe<T> {
    fn demand(&self, state: &mut ProbeState<T>, trace: &TraceParent) {
        if state.demands == 0 {
            state.demand_trace = trace.clone();
        }
        state.demands += 1;
        self.demanded.notify_one();
    }
}

struct ProbeTask<K, T> {
    action: &'static str,
    probe: Arc<Probe<T>>,
    probes: Weak<Mutex<HashMap<K, Running<T>>>>,
    key: K,
    is_moving: bool,
    config: watch::Receiver<Arc<Config>>,
    limiter: Limiter,
}

impl<K: Clone + Eq + Hash, T: PartialEq> ProbeTask<K, T> {
    async fn run<F: Future<Output = Result<T>>>(mut self, check: impl Fn(K) -> F) {
        let mut backoff = Backoff::new(FIRST_RETRY, MAX_RETRY_DELAY);
        let mut has_worked = false;
        // Whoever started this task is about to ask. A check that began sooner would not know the asker's trace.
        self.probe.demanded.notified().await;
        loop {
            let permit = self.limiter.acquire(swell_pool::NO_PROJECT).await;
            let asked_at = Instant::now();
            let (served, parent) = {
                let mut state = self.probe.state.lock();
                state.last_start = Some(asked_at);
                (std::mem::take(&mut state.demands), std::mem::take(&mut state.demand_trace))
            };
            let span = parent.adopt(tracing::info_span!("remote", otel.name = self.action, service = "repo-watcher"));
            let trace = TraceParent::of(&span);
            let result = permit.run(check(self.key.clone())).instrument(span).await;

            let retry = result.is_err().then(|| backoff.next_delay());
            if retry.is_none() {
                backoff.reset();
            }
            // One failed poll is tried again before it rewrites the status of every follower.
            let is_forgiven = result.is_err() && has_worked && served == 0;
            has_worked = result.is_ok();
            if !is_forgiven {
                self.record(result, asked_at, trace);
            }
            let gather = (GATHER_EACH * served.saturating_sub(1)).min(MAX_GATHER_TIME);
            if !self.rest(gather, retry).await {
                return;
            }
        }
    }

    fn record(&self, result: Result<T>, asked_at: Instant, trace: TraceParent) {
        let mut state = self.probe.state.lock();
        match state.answer.as_mut().filter(|answer| answer.result == result) {
            Some(answer) => answer.asked_at = asked_at,
            None => {
                if let Err(error) = &result {
                    tracing::warn!("{error}");
                }
                state.answer = Some(ProbeResult { result, asked_at, changed: (Instant::now(), trace) });
                self.probe.changed.send_replace(());
            }
        }
        self.probe.checked.send_replace(());
    }

    /// Waits until the next check is due. Returns false if nobody follows the probe any more.
    async fn rest(&mut self, gather: Duration, retry: Option<Duration>) -> bool {
        let (since, random) = (Instant::now(), rand::random());
        loop {
            if self.probe.state.lock().demands > 0 {
                if !gather.is_zero() {
                    sleep_until(since + gather).await;
                }
                return true;
            }
            let poll = self.config.borrow_and_update().poll_delay(random);
            let poll = if self.is_moving { poll } else { None };
            let due = retry.into_iter().chain(poll).min().map(|delay| since + delay);
            tokio::select! {
                () = self.probe.demanded.notified() => {}
                Ok(()) = self.config.changed() => {}
                () = sleep_until(due.unwrap_or_else(|| Instant::now() + IDLE_CHECK)) => {
                    let Some(probes) = self.probes.upgrade() else { return false };
                    let mut probes = probes.lock();
                    if self.probe.changed.is_closed() {
                        probes.remove(&self.key);
                        return false;
                    }
                    if due.is_some() {
                        return true;
                    }
                }
            }
        }
    }
}
