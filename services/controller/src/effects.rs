//! Carries out what the controller's decisions ask for.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::Value;
use swell_bus::{Address, Bus, Outbox, stage};
use swell_cluster::{ApiError, Hub, Patch, Resource};
use swell_control::{Application, Effect, Event, Findings, Measurement, World, WriteError};
use swell_manifest::Object;
use swell_proto::{Query, SetProgressQuestion, query::Question};
use swell_telemetry::TraceParent;
use tokio::sync::watch;
use tracing::{Instrument, info_span};

use crate::{
    WRITES,
    events::{self, Recorder},
    metrics::Series,
    rival,
};

const GENERATOR_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts each effect without waiting for it.
pub struct Executor {
    bus: Bus,
    hub: Hub,
    recorder: Recorder,
    /// By uid.
    series: HashMap<String, Series>,
    /// Only an observer has it, and no generator runs beside one.
    findings: Option<watch::Sender<Option<Findings>>>,
    pub outbox: Outbox,
    pub world: Arc<World>,
    /// The generator is not asked before this.
    pub next_round: Instant,
    /// The effects under way, each of which ends in an event.
    pub answers: FuturesUnordered<BoxFuture<'static, Event>>,
}

impl Executor {
    pub fn new(bus: &Bus, hub: &Hub, world: Arc<World>, findings: Option<watch::Sender<Option<Findings>>>) -> Self {
        Self {
            bus: bus.clone(),
            hub: hub.clone(),
            recorder: Recorder::start(hub.client.clone()),
            series: HashMap::new(),
            findings,
            outbox: bus.outbox(),
            world,
            next_round: Instant::now(),
            answers: FuturesUnordered::new(),
        }
    }

    pub fn execute(&mut self, effect: Effect) {
        match effect {
            Effect::PublishSettings { cluster, settings } => {
                self.outbox.put(stage::SETTINGS, &Address::of_cluster(cluster), &settings);
            }
            Effect::Publish { address, intent, sources, is_oversized } => {
                let _span = info_span!("intend", service = "controller", app = intent.name).entered();
                let address = Address::new(address.cluster, address.uid);
                self.outbox.put(stage::INTENT, &address, intent);
                match sources {
                    Some(sources) => self.outbox.put(stage::SOURCES, &address, sources),
                    None => self.outbox.remove(stage::SOURCES, &address),
                }
                if self.bus.can_carry(intent) == is_oversized {
                    let event = Event::Oversized { uid: address.name, is_oversized: !is_oversized };
                    self.answers.push(std::future::ready(event).boxed());
                }
            }
            Effect::Withdraw(address) => {
                let address = Address::new(&address.cluster, &address.uid);
                self.outbox.remove(stage::INTENT, &address);
                self.outbox.remove(stage::SOURCES, &address);
            }
            Effect::WriteStatus { before, after, patch, trace } => self.write_status(before, after, patch, trace),
            Effect::MarkRefused { app, patch } => {
                let (client, namespace, name) = (self.hub.client.clone(), app.namespace.clone(), app.name.clone());
                tokio::spawn(async move {
                    let _ =
                        client.patch(&Resource::applications(), (&namespace, &name), Patch::Json, &patch, WRITES).await;
                });
            }
            Effect::AskGenerator => self.ask_generator(),
            Effect::ProbeOtherController(applications) => {
                let probe = rival::answers_a_refresh(self.hub.clone(), applications);
                self.answers.push(probe.map(|is_answered| Event::Probed { is_answered }).boxed());
            }
            Effect::Findings(all) => self.edit_findings(|findings| *findings = Some(all)),
            Effect::Finding { uid, finding } => self.edit_findings(|findings| {
                if let Some(findings) = findings {
                    findings.remove(uid);
                    findings.extend(finding.map(|finding| (uid.to_owned(), *finding)));
                }
            }),
            Effect::Measure { uid, measurement } => self.measure(uid, measurement),
        }
    }

    fn write_status(&self, before: &Application, sent: Box<Application>, patch: Value, trace: &str) {
        let events = events::between(before, &sent);
        let (client, recorder, world) = (self.hub.client.clone(), self.recorder.clone(), self.world.clone());
        let span = TraceParent::new(trace).adopt(info_span!("write status", service = "controller", app = sent.name));
        let write = async move {
            let answer = client
                .patch(&Resource::applications(), (&sent.namespace, &sent.name), Patch::Json, &patch, WRITES)
                .await;
            if let Ok(object) = &answer {
                tracing::info!(sync = ?sent.status.sync.status, health = sent.status.health.status, "status written");
                recorder.record(&world.events, object, events);
            }
            let result = answer.map(|object| object.resource_version().to_owned());
            let result = result.map_err(|error| write_error(&sent.name, &error));
            Event::Written { sent, result }
        };
        self.answers.push(write.instrument(span).boxed());
    }

    fn ask_generator(&self) {
        let (bus, not_before, is_observer) = (self.bus.clone(), self.next_round, self.findings.is_some());
        let ask = async move {
            tokio::time::sleep_until(not_before.into()).await;
            if is_observer {
                return Some(Vec::new());
            }
            let query = Query { question: Some(Question::SetProgress(SetProgressQuestion {})) };
            Some(tokio::time::timeout(GENERATOR_TIMEOUT, bus.ask_generator("all", &query)).await.ok()?.ok()?.sets)
        };
        self.answers.push(ask.map(Event::Sets).boxed());
    }

    fn edit_findings(&self, edit: impl FnOnce(&mut Option<Findings>)) {
        if let Some(findings) = &self.findings {
            findings.send_if_modified(|findings| {
                edit(findings);
                findings.is_some()
            });
        }
    }

    fn measure(&mut self, uid: &str, measurement: Measurement) {
        let series = self.series.entry(uid.to_owned()).or_default();
        match measurement {
            Measurement::State(app) => series.show(app, &self.world),
            Measurement::Replaced { before, after } => series.count_sync(before, after, &self.world),
            Measurement::Queued(is_queued) => series.set_queued(is_queued),
            Measurement::Refused { app, message } => {
                series.set_refused(true);
                self.recorder.record_refusal(&self.world.events, app, &swell_mask::text(message));
            }
            Measurement::Writable => series.set_refused(false),
            Measurement::Gone => {
                self.series.remove(uid);
            }
        }
    }
}

fn write_error(app: &str, error: &ApiError) -> WriteError {
    if error.is_conflict() {
        return WriteError::Conflict;
    }
    if error.is_not_found() {
        return WriteError::NotFound;
    }
    tracing::warn!(app, %error, "cannot write the status");
    match error {
        _ if error.is_unanswered() => WriteError::NoAnswer,
        _ if error.is_too_large() => WriteError::TooLarge(error.message.clone()),
        _ => WriteError::Refused(error.message.clone()),
    }
}
