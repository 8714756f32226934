//! Runs Flux's objects and Sveltos's profiles: a task for each, which repeats `swell_compile`'s pass when what it read changes.

mod answer;
mod ask;
mod objects;
mod store;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_bus::Bus;
use swell_cluster::{Connections, Hub};
use swell_compile::{Pass, Stop, Unit};
use swell_proto::paths_client::PathsClient;
use swell_service::rpc;
use swell_util::Backoff;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use self::store::{Reader, Store};
use crate::WRITES_AT_ONCE;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

struct Shared {
    hub: Hub,
    bus: Bus,
    paths: PathsClient<rpc::Channel>,
    connections: Connections,
    store: Store,
    writing: Semaphore,
}

pub async fn run(hub: Hub, bus: Bus, paths: PathsClient<rpc::Channel>) {
    let (connections, writing) = (Connections::new(hub.clone()), Semaphore::new(WRITES_AT_ONCE));
    let shared = Shared { hub, bus, paths, connections, writing, store: Store::default() };
    let shared = Arc::new(shared);
    let mut passes = Passes::new(shared.clone(), "units".into(), "(units)".into());
    let (mut tasks, mut known_problems) = (BTreeMap::new(), Vec::new());
    loop {
        if let Ok((units, problems)) = passes.next(swell_compile::units).await {
            for problem in problems.iter().filter(|problem| !known_problems.contains(*problem)) {
                tracing::warn!(problem, "cannot run all of Flux's objects and profiles");
            }
            known_problems = problems;
            tasks.retain(|unit, _| units.contains(unit));
            for unit in units {
                let start = || AbortOnDropHandle::new(tokio::spawn(look_after(shared.clone(), unit.clone())));
                tasks.entry(unit.clone()).or_insert_with(start);
            }
        }
    }
}

async fn look_after(shared: Arc<Shared>, unit: Unit) {
    let (mut passes, mut last) = (Passes::new(shared, unit.to_string(), unit.namespace.clone()), String::new());
    loop {
        let own = unit.clone();
        let reconcile = move |pass: &mut Pass| {
            swell_pool::panics::catch(|| swell_compile::reconcile(pass, &own))
                .unwrap_or_else(|panicked| swell_compile::abandon(pass, &own, panicked.to_string()))
        };
        let problem = passes.next(reconcile).await.err();
        let problem = problem.as_ref().map_or("", Stop::message);
        if !problem.is_empty() && problem != last {
            tracing::warn!(%unit, problem, "cannot reconcile");
        }
        last = problem.into();
    }
}

/// One unit's passes, and what lies between them.
struct Passes {
    shared: Arc<Shared>,
    name: String,
    /// The name under which it takes turns at the pool. These objects have namespaces, and no projects.
    tenant: String,
    /// The last pass's. It keeps the watches alive.
    reader: Option<Reader>,
    due: Option<Timestamp>,
    refusals: BTreeMap<String, String>,
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl Passes {
    fn new(shared: Arc<Shared>, name: String, tenant: String) -> Self {
        let backoff = Backoff::new(Duration::from_millis(200), MAX_RETRY_DELAY);
        Self { shared, name, tenant, reader: None, due: None, refusals: BTreeMap::new(), retry_at: None, backoff }
    }

    /// Waits until a pass is due, runs it, and carries out its writes.
    async fn next<T: Send + 'static>(
        &mut self,
        decide: impl FnOnce(&mut Pass) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T, Stop> {
        self.wait().await;
        let (shared, refusals) = (self.shared.clone(), self.refusals.clone());
        let work = move || {
            let reader = Reader::new(shared.clone());
            let mut pass = Pass::new(&reader, &shared.hub.namespace, Timestamp::now(), &refusals);
            let outcome = decide(&mut pass);
            let Pass { writes, due, .. } = pass;
            (outcome, writes, due, reader)
        };
        let (outcome, writes, due, mut reader) = swell_pool::run(&self.tenant, work).await;
        reader.take_over(self.reader.take());
        self.reader = Some(reader);
        self.due = due;
        match write::carry_out(&self.shared, &self.name, writes).await {
            Ok(()) if self.refusals.is_empty() => self.backoff.reset(),
            Ok(()) => {}
            Err(refusal) => {
                // The next pass reports it, and goes on with what does not depend on it.
                self.due = refusal.is_some().then(Timestamp::now);
                self.refusals.extend(refusal);
                self.retry_at = self.retry_at.or_else(|| Some(Instant::now() + self.backoff.next_delay()));
            }
        }
        outcome
    }

    async fn wait(&mut self) {
        let Some(reader) = &self.reader else { return };
        let until_due = self.due.map(|due| Timestamp::now().duration_until(due).try_into().unwrap_or(Duration::ZERO));
        tokio::select! {
            biased;
            () = sleep(until_due.unwrap_or_default()), if until_due.is_some() => {}
            () = sleep_until(self.retry_at.unwrap_or_else(Instant::now)), if self.retry_at.is_some() => {
                self.retry_at = None;
                self.refusals.clear();
            }
            () = reader.changed() => {}
        }
    }
}
