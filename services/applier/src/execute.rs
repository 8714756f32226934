//! The loop around one operation's state machine.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, FuturesUnordered},
};
use jiff::Timestamp;
use swell_api::WaveTime;
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, health_assessor_client::HealthAssessorClient};
use swell_service::rpc;
use swell_shard::Wire;
use swell_sync::{
    Action, Control, Live, Observed, Plan, Task,
    gate::Neighbours,
    machine::{Effect, Machine, Outcome, Verb},
};
use swell_telemetry::metrics::Queue;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};
use tracing::{Instrument, Span, info_span};

use crate::{
    held_lease::{Failure, HeldLease, deposed},
    records,
    write::{Basis, Writer, refusal_of},
};

/// How long a write that is in flight at a terminate may take to be answered, so that its result is known.
const WRITE_GRACE: Duration = Duration::from_secs(2);

static AWAITING_PERMITS: Queue = Queue::new("app_apply");

/// An `Assessor` is a client of the shard's health-assessor.
pub type Assessor = HealthAssessorClient<rpc::Channel>;

/// An `Execution` is one call of `Execute`: a plan, the planner's orders about it, and the way back for reports.
pub struct Execution {
    pub held_lease: Arc<HeldLease>,
    pub cluster: String,
    pub plan: Arc<Plan>,
    pub control: Control,
    pub orders: Streaming<proto::Order>,
    pub reports: mpsc::Sender<Result<proto::Progress, Status>>,
}

impl Execution {
    pub async fn run(mut self, mut assessor: Assessor) -> Result<(), Status> {
        if !self.plan.tasks.is_sorted_by_key(Task::step) {
            return Err(Status::invalid_argument("the tasks are not in order of phase and wave"));
        }
        let (_lock, mut machine) = self.prepare().await?;
        let keys = ObjectKey::encode_all(self.plan.tasks.iter().map(|task| &task.key));
        let follow = assessor.follow(proto::FollowRequest { cluster: self.cluster.clone(), keys });
        let mut watch = pin!(stream::once(follow).map_ok(tonic::Response::into_inner).try_flatten());
        let mut is_watching = true;

        let writer = Arc::new(Writer::new(self.held_lease.clone(), self.plan.clone()));
        let terminated = CancellationToken::new();
        let mut effects = FuturesUnordered::new();
        let mut written = Vec::new();
        let mut waves = WaveSpans::default();
        loop {
            let due = machine.advance(Timestamp::now());
            if machine.is_terminated() {
                terminated.cancel();
            }
            let span = waves.follow(machine.timeline());
            for effect in due {
                let (seen, neighbours) = (machine.live(effect.task).cloned(), machine.neighbours(effect.task));
                let work = perform(writer.clone(), terminated.clone(), effect, seen, neighbours);
                effects.push(work.map(move |outcome| (effect, outcome)).instrument(span.clone()).boxed());
            }
            if machine.is_finished() && !effects.is_empty() {
                // A terminated plan does not wait for its hooks to be let go. Those writes touch only this run's hooks.
                tokio::spawn(std::mem::take(&mut effects).count());
            }
            if machine.is_progress_due() {
                let written = std::mem::take(&mut written);
                let progress = proto::Progress { written, ..machine.take_progress().encode() };
                if self.reports.send(Ok(progress)).await.is_err() || machine.is_finished() {
                    return Ok(());
                }
            }

            let pause =
                machine.wake_at().map(|moment| Timestamp::now().duration_until(moment).try_into().unwrap_or_default());
            tokio::select! {
                biased;
                () = self.held_lease.ended.cancelled() => return Err(deposed()),
                control = next_control(&mut self.orders) => machine.steer(control?),
                Some((effect, outcome)) = effects.next() => {
                    let outcome = outcome?;
                    written.extend(verdict(&self.plan.tasks[effect.task], &outcome));
                    machine.complete(effect, outcome, Timestamp::now());
                }
                batch = watch.next(), if is_watching => match batch {
                    Some(Ok(batch)) => {
                        for (key, observed) in <(ObjectKey, Observed)>::decode_all(batch.objects)? {
                            machine.see(key, observed);
                        }
                    }
                    _ if machine.is_terminated() => is_watching = false,
                    Some(Err(status)) => return Err(status),
                    None => return Err(Status::unavailable("the cluster is no longer watched")),
                },
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// Waits for the Application's earlier plan to end, and drops the hooks that are not due. A terminated plan needs
    /// neither, since all that it still does is to let its own hooks go.
    async fn prepare(&mut self) -> Result<(Option<OwnedMutexGuard<()>>, Machine), Status> {
        let ready = async {
            let lock = self.held_lease.lock_application(&self.plan.writing.app).await;
            (lock, records::next_revisions(&self.held_lease, &self.plan).await)
        };
        let (lock, revisions) = tokio::select! {
            biased;
            result = await_terminate(&mut self.orders, &mut self.control) => result.map(|()| (None, None))?,
            (lock, revisions) = ready => (Some(lock), Some(revisions)),
        };
        if let Some(Ok(revisions)) = &revisions {
            swell_sync::records::fit(Arc::make_mut(&mut self.plan), revisions);
        }
        let mut machine = Machine::new(self.plan.clone());
        machine.steer(self.control.clone());
        if let Some(Err((index, error))) = revisions {
            // An attempt that is under way waits, so that its hooks are not run again.
            if error.is_unanswered() || !self.plan.resumed.is_empty() {
                return Err(Status::unavailable(error.message));
            }
            machine.reject(index, refusal_of(&error, &self.plan.tasks[index]));
        }
        Ok((lock, machine))
    }
}

async fn next_control(orders: &mut Streaming<proto::Order>) -> Result<Control, Status> {
    Control::require(orders.message().await?.ok_or_else(|| Status::cancelled("the planner hung up"))?.control)
}

async fn await_terminate(orders: &mut Streaming<proto::Order>, control: &mut Control) -> Result<(), Status> {
    while control.termination().is_none() {
        *control = next_control(orders).await?;
    }
    Ok(())
}

/// An apply's answer is in sync by definition, which saves the planner a dry run.
fn verdict(task: &Task, outcome: &Outcome) -> Option<proto::Judgement> {
    let Outcome::Written { live, .. } = outcome else { return None };
    (task.action == Action::Apply).then(|| proto::Judgement {
        key: Some(task.key.encode()),
        resource_version: live.version.to_string(),
        fingerprint: live.fingerprint,
        in_sync: true,
        ..Default::default()
    })
}

/// `WaveSpans` keeps a span for each wave, from its first write until it is healthy.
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
        if timeline.last().is_some_and(|wave| wave.end.is_some()) {
            self.open = None;
        }
        self.open.clone().unwrap_or_else(Span::current)
    }
}

/// Carries out one effect in its turn. After a terminate, only those that let a hook go still begin.
async fn perform(
    writer: Arc<Writer>,
    terminated: CancellationToken,
    effect: Effect,
    seen: Option<Live>,
    neighbours: Neighbours,
) -> Result<Outcome, Status> {
    let (task, verb) = (&writer.plan.tasks[effect.task], effect.verb);
    let may_abandon = !matches!(verb, Verb::Release | Verb::Discard);
    let waiting = AWAITING_PERMITS.enter();
    let _permits = tokio::select! {
        biased;
        () = terminated.cancelled(), if may_abandon => return Ok(Outcome::Abandoned),
        permits = writer.limits.acquire() => permits,
    };
    drop(waiting);

    let give_up = async {
        terminated.cancelled().await;
        if matches!(verb, Verb::Write | Verb::Prune) {
            tokio::time::sleep(WRITE_GRACE).await;
        }
    };
    let span = info_span!("step", ?verb, object = %task.key, phase = task.phase.name(), wave = task.wave);
    let answer = tokio::select! {
        biased;
        answer = Box::pin(send(&writer, verb, task, seen, &neighbours)).instrument(span) => answer,
        () = give_up, if may_abandon => return Ok(Outcome::Abandoned),
    };
    match answer {
        Ok(outcome) => Ok(outcome),
        Err(Failure::Deposed) => Err(deposed()),
        // With no answer, a write may or may not have landed. A resumed run finds out; a failed one,
        // retried, would run its hooks again.
        Err(Failure::Api(error)) if error.is_unanswered() => Err(Status::unavailable(error.message)),
        Err(Failure::Api(error)) => {
            let refusal = refusal_of(&error, task);
            tracing::info!(?verb, object = %task.key, message = refusal.message, "refused");
            Ok(Outcome::Refused(refusal))
        }
    }
}

async fn send(
    writer: &Writer,
    verb: Verb,
    task: &Task,
    seen: Option<Live>,
    neighbours: &Neighbours,
) -> Result<Outcome, Failure> {
    match verb {
        Verb::DryRun => writer.dry_run(task, seen).await,
        Verb::ValidateOnly => writer.validate_only(task, seen).await,
        Verb::Write if task.writes_records() => writer.write_with_records(task).await,
        Verb::Prune if task.records.is_some() => writer.prune_with_records(task, neighbours).await,
        Verb::Write => writer.write(task, seen).await,
        Verb::Prune => writer.prune(task, seen, neighbours).await,
        Verb::Release => writer.let_go(task, false).await,
        Verb::Discard => writer.let_go(task, true).await,
        Verb::Read => Ok(match writer.read(&writer.resource(task).await?, task).await? {
            Basis::Read(object) => Outcome::Found(writer.record(&object)),
            _ => Outcome::Gone,
        }),
    }
}
