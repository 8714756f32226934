//! The task of one Application. It turns what happens into events for [`step`], and carries out the effects.

use std::{collections::HashMap, sync::Arc};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use jiff::Timestamp;
use swell_bus::{Address, stage};
use swell_proto::{ForgetRequest, Order};
use swell_reconcile::{Answer, AppPhase, AppState, CallId, Effect, Event, Identity, Inputs, step};
use swell_shard::Wire;
use swell_telemetry::{TraceParent, metrics};
use tokio::sync::mpsc;
use tokio_stream::StreamMap;
use tracing::{Span, info_span};

use crate::{calls::Caller, cluster::Cluster, mailbox::Mailbox, measuring::Rollout, report_size};

/// A `Task` runs the state machine of one Application. It waits only between steps, and then for everything at once.
pub struct Task {
    caller: Caller,
    address: Address,
    /// The name in tracking ids.
    name: String,
    mailbox: Arc<Mailbox>,
    calls: StreamMap<CallId, BoxStream<'static, Answer>>,
    /// Where the controls of each running plan are sent.
    orders: HashMap<CallId, mpsc::UnboundedSender<Order>>,
    /// The trace of the commit that is on its way to being healthy.
    trace: TraceParent,
    /// It is open from a change until the calls that the change has led to are answered.
    span: Option<Span>,
    rollout: Rollout,
}

impl Task {
    pub fn new(caller: Caller, address: Address, name: String, mailbox: Arc<Mailbox>) -> Box<Self> {
        Box::new(Self {
            caller,
            address,
            name,
            mailbox,
            calls: StreamMap::new(),
            orders: HashMap::new(),
            trace: TraceParent::default(),
            span: None,
            rollout: Rollout::default(),
        })
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.caller.cluster
    }

    pub async fn run(mut self: Box<Self>) {
        let (Caller { shard, cluster }, mailbox) = (self.caller.clone(), self.mailbox.clone());
        let (uid, name) = (self.address.name.clone(), self.name.clone());
        let identity = Identity { uid, name, cluster: cluster.id.clone(), shard: shard.id.clone() };
        let mut state = AppState::new(identity, shard.cache.get(&self.address).await);
        let (mut links, mut catalogs) = (cluster.link.subscribe(), cluster.catalog.subscribe());

        // `None` stands for a change of the inputs, which are read as late as possible.
        let mut event = None;
        loop {
            // An answer may start a plan, so whatever has changed meanwhile is read first.
            let has_changed = mailbox.changed.notified().now_or_never().is_some();
            if event.is_none() || has_changed || links.has_changed().unwrap_or_default() {
                let (levels, trace) = mailbox.take();
                if let Some(trace) = trace {
                    self.trace = trace;
                    self.span = None;
                }
                let (link, catalog) = (links.borrow_and_update().clone(), catalogs.borrow_and_update().clone());
                let inputs = Inputs { levels, link, catalog, lock: cluster.locks.of(&self.name) };
                self.step(&mut state, Event::Changed(Box::new(inputs)));
            }
            if let Some(event) = event {
                self.step(&mut state, event);
            }
            if state.phase() == AppPhase::Retired {
                break;
            }

            let delay =
                state.wake_at().map(|moment| Timestamp::now().duration_until(moment).try_into().unwrap_or_default());
            event = tokio::select! {
                () = mailbox.changed.notified() => None,
                _ = links.changed() => None,
                _ = catalogs.changed(), if state.awaits_kind() => None,
                () = mailbox.live_changed.notified() => Some(Event::LiveChanged),
                Some((id, answer)) = self.calls.next() => Some(Event::Answer(id, answer)),
                () = tokio::time::sleep(delay.unwrap_or_default()), if delay.is_some() => Some(Event::Timer),
            };
        }
        if !cluster.state.members().claims.knows(&self.name) {
            let request = ForgetRequest { cluster: cluster.id.clone(), app: self.name.clone() };
            // If the cluster is not watched, there is nothing to forget.
            let _ = Box::pin(shard.assessor.clone().forget(request)).await;
        }
    }

    fn step(&mut self, state: &mut AppState, event: Event) {
        let open = || self.trace.adopt(info_span!("reconcile", service = "planner", app = self.name));
        let span = self.span.take().unwrap_or_else(open);
        let is_large = state.is_large();
        let cluster = self.cluster().clone();
        let work = || {
            for effect in step(state, &cluster.state, event, Timestamp::now()) {
                self.carry_out(effect);
            }
        };
        // A step's work is in line with the Application's size. A long one hands the thread's other tasks on.
        span.in_scope(|| if is_large { tokio::task::block_in_place(work) } else { work() });
        self.span = state.is_busy().then_some(span);
        self.mailbox.snapshot.send_replace(state.snapshot());
    }

    fn carry_out(&mut self, effect: Effect) {
        let (Caller { shard, cluster }, address) = (&self.caller, &self.address);
        match effect {
            Effect::Call(id, call) => {
                let (answers, orders) = self.caller.start(call, address);
                self.calls.insert(id, answers);
                self.orders.extend(orders.map(|orders| (id, orders)));
            }
            Effect::Cancel(id) => {
                self.calls.remove(&id);
                self.orders.remove(&id);
            }
            Effect::Steer(id, control) => {
                if let Some(orders) = self.orders.get(&id) {
                    // If the applier has gone, the plan's answers say so.
                    let _ = orders.send(Order { control: Some(control.encode()), ..Order::default() });
                }
            }
            Effect::Publish { mut report, repeat } => {
                report_size::fit(&mut report, |report| shard.bus.can_carry(report));
                shard.outbox.put(stage::REPORT, address, &*report);
                if repeat {
                    self.mailbox.clear_foreign_report();
                    shard.outbox.repeat(stage::REPORT, address);
                }
            }
            Effect::StopReporting => shard.outbox.forget(stage::REPORT, address),
            Effect::WantLock(is_wanted) => cluster.locks.want(&address.name, &self.name, is_wanted),
            Effect::Wake(uid) => cluster.wake(&uid),
            Effect::Store(stored) => shard.cache.put(address, stored),
            Effect::SyncStarted { operation, revision } => {
                tracing::info!(%operation, revision, "starting an automatic sync");
            }
            Effect::VerdictLookups { known, unknown } => metrics::count_lookups("verdict", known, unknown),
            Effect::Compared { spec, desired, took, is_settled } => {
                self.rollout.see(&spec, &desired, took, is_settled);
                if is_settled && !std::mem::take(&mut self.trace).is_empty() {
                    // The commit's trace ends here. What happens to the Application later has a trace of its own.
                    drop(info_span!("healthy", app = self.name, revision = desired.revisions.join(",")));
                }
            }
            Effect::Forget => {
                shard.outbox.remove(stage::REPORT, address);
                shard.cache.remove(address);
            }
        }
    }
}
