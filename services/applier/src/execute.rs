//! The loop around one operation's state machine.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use swell_api::{OperationPhase, WaveTime};
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, health_assessor_client::HealthAssessorClient};
use swell_service::rpc;
use swell_shard::Wire;
use swell_sync::{
    Action, Control, Live, Observed, Plan, Stop, Task,
    gate::Neighbours,
    machine::{Effect, Machine, Outcome, Progress, Verb},
    refusal, release,
};
use swell_telemetry::metrics::Queue;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use tracing::{Instrument, Span, info_span};

use crate::{
    tenure::{Failure, Tenure},
    write::{Basis, Writer},
};

static AWAITING_TURN: Queue = Queue::new("app_apply");

pub type Assessor = HealthAssessorClient<rpc::Channel>;

pub struct Execution {
    pub tenure: Arc<Tenure>,
    pub cluster: String,
    pub plan: Arc<Plan>,
    pub control: Control,
    pub orders: Streaming<proto::Order>,
    pub reports: mpsc::Sender<Result<proto::Progress, Status>>,
}

pub fn deposed() -> Status {
    Status::unavailable("this shard does not hold the cluster")
}

impl Execution {
    pub async fn run(mut self, mut assessor: Assessor) -> Result<(), Status> {
        let _turn = self.tenure.lock_application(&self.plan.writing.app).await;
        if let Some(message) = self.fit_to_releases().await? {
            let refused = Progress { phase: OperationPhase::Failed, message, ..Progress::default() };
            let _ = self.reports.send(Ok(refused.encode())).await;
            return Ok(());
        }
        let keys = ObjectKey::encode_all(self.plan.tasks.iter().map(|task| &task.key));
        let mut sightings =
            assessor.follow(proto::FollowRequest { cluster: self.cluster.clone(), keys }).await?.into_inner();

        let writer = Writer::new(self.tenure.clone(), self.plan.clone());
        let mut machine = Machine::new(self.plan.clone());
        machine.steer(self.control.clone());
        let mut effects = FuturesUnordered::new();
        let mut written = Vec::new();
        let mut reported = (None, 0, false);
        let mut waves = WaveSpans::default();
        loop {
            let due = machine.advance(Timestamp::now());
            let span = waves.follow(machine.timeline());
            for effect in due {
                let work =
                    perform(&writer, effect, machine.live(effect.task).cloned(), machine.neighbours(effect.task));
                effects.push(work.instrument(span.clone()).boxed());
            }
            let (waiting, checkpoint, finished) = machine.headline();
            let headline = (waiting.map(String::from), checkpoint, finished);
            if headline != reported {
                reported = headline;
                let progress = proto::Progress { written: std::mem::take(&mut written), ..machine.progress().encode() };
                if self.reports.send(Ok(progress)).await.is_err() || finished {
                    return Ok(());
                }
            }

            let pause =
                machine.wake_at().map(|moment| Timestamp::now().duration_until(moment).try_into().unwrap_or_default());
            tokio::select! {
                biased;
                () = self.tenure.ended.cancelled() => return Err(deposed()),
                order = self.orders.message() => match order? {
                    Some(order) => machine.steer(Control::require(order.control)?),
                    None => return Ok(()),
                },
                Some(done) = effects.next() => {
                    let (effect, outcome) = done?;
                    written.extend(self.verdict(effect, &outcome));
                    machine.complete(effect, outcome, Timestamp::now());
                }
                batch = sightings.message() => {
                    let batch = batch?.ok_or_else(|| Status::unavailable("the cluster is no longer watched"))?;
                    for (key, sighting) in <(ObjectKey, Observed)>::decode_all(batch.sightings)? {
                        machine.see(key, sighting);
                    }
                }
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// Drops the Helm hooks that are not due. Returns why nothing may be written, if that is so.
    async fn fit_to_releases(&mut self) -> Result<Option<String>, Status> {
        if !self.plan.tasks.iter().any(Task::writes_marker) {
            return Ok(None);
        }
        let events = match crate::release::events(&self.tenure, &self.plan).await {
            Ok(events) => events,
            Err(_) if matches!(self.control.stop, Some(Stop::Terminate(_))) => Vec::new(),
            // A failure here would leave no result by which to try again. An attempt that is under way waits too, so that its hooks are not run again.
            Err(error) if error.is_transient() || !self.plan.resumed.is_empty() => {
                return Err(Status::unavailable(error.message));
            }
            Err(error) => return Ok(Some(error.message)),
        };
        release::fit(Arc::make_mut(&mut self.plan), &events);
        Ok(None)
    }

    /// An apply's answer is in sync by definition, which saves the planner a dry run.
    fn verdict(&self, effect: Effect, outcome: &Outcome) -> Option<proto::Judgement> {
        let task = &self.plan.tasks[effect.task];
        let Outcome::Written { live, .. } = outcome else { return None };
        (task.action == Action::Apply).then(|| proto::Judgement {
            key: Some(task.key.encode()),
            resource_version: live.version.to_string(),
            fingerprint: live.fingerprint,
            in_sync: true,
            ..Default::default()
        })
    }
}

/// A span for each wave, from its first write until it is healthy.
#[derive(Default)]
struct WaveSpans {
    begun: usize,
    open: Option<Span>,
}

impl WaveSpans {
    /// Returns the span that new steps belong in.
    fn follow(&mut self, timeline: &[WaveTime]) -> Span {
        for WaveTime { phase, wave, .. } in &timeline[self.begun..] {
            self.open = Some(info_span!("wave", phase, wave));
        }
        self.begun = timeline.len();
        self.open.take_if(|_| timeline.last().is_some_and(|wave| wave.end.is_some()));
        self.open.clone().unwrap_or_else(Span::current)
    }
}

async fn perform(
    writer: &Writer,
    effect: Effect,
    seen: Option<Live>,
    neighbours: Neighbours,
) -> Result<(Effect, Outcome), Status> {
    let task = &writer.plan.tasks[effect.task];
    let waiting = AWAITING_TURN.enter();
    let _turn = writer.turns.take().await;
    drop(waiting);
    let work = async {
        match effect.verb {
            Verb::DryRun => writer.try_out(task, seen).await,
            Verb::ValidateOnly => writer.proofread(task, seen).await,
            Verb::Write if task.writes_marker() => writer.write_marker(task).await,
            Verb::Prune if task.release().is_some() => writer.prune_marker(task, &neighbours).await,
            Verb::Write => writer.write(task, seen).await,
            Verb::Prune => writer.prune(task, seen, &neighbours).await,
            Verb::Release => writer.let_go(task, false).await,
            Verb::Discard => writer.let_go(task, true).await,
            Verb::Read => Ok(match writer.read(&writer.resource(task).await?, task).await? {
                Basis::Read(object) => Outcome::Found(writer.record(&object)),
                _ => Outcome::Gone,
            }),
        }
    };
    let span = info_span!("step", verb = ?effect.verb, object = %task.key, phase = task.phase.name(), wave = task.wave);
    match Box::pin(work).instrument(span).await {
        Ok(outcome) => Ok((effect, outcome)),
        Err(Failure::Deposed) => Err(deposed()),
        // With no answer, a write may or may not have landed. A resumed run finds out; a failed one,
        // retried, would run its hooks again.
        Err(Failure::Api(error)) if error.is_unanswered() => Err(Status::unavailable(error.message)),
        Err(Failure::Api(error)) => {
            let message = refusal::redact(&error.message, &task.manifest);
            tracing::info!(verb = ?effect.verb, object = %task.key, message, "refused");
            Ok((effect, Outcome::Refused(message)))
        }
    }
}
