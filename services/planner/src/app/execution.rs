//! A plan that the applier is carrying out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_api::{EndReason, Ending, OperationId, OperationPhase, Reason, Wait};
use swell_bus::stage;
use swell_manifest::ObjectKey;
use swell_proto as proto;
use swell_shard::Wire;
use swell_sync::{
    Action, Control, Plan, Targets,
    gate::Prunes,
    machine::{Progress, Results},
    retry,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use super::{App, live::verdict_of, rendered::Slot, spec::Spec};
use crate::turn::Turn;

/// How long a finished hook is held for the bus to store its result. A shard that is cut off goes on
/// with the result in memory.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(5);

const QUEUED: &str = "waiting for its turn: other Applications of the project are being synced to the cluster";

pub struct Execution {
    /// `None` for a step of a deletion.
    pub operation: Option<OperationId>,
    pub targets: Arc<Targets>,
    /// Everything that it may write or delete.
    pub keys: Vec<ObjectKey>,
    pub prunes: Prunes,
    pub waiting: bool,
    results: Results,
    checkpoint: u64,
    control: Control,
    orders: mpsc::UnboundedSender<proto::Order>,
    progress: Streaming<proto::Progress>,
}

impl Execution {
    pub async fn next(&mut self) -> Result<proto::Progress, Status> {
        self.progress.message().await?.ok_or_else(|| Status::unavailable("the applier hung up"))
    }

    pub fn steer(&mut self, control: Control) {
        let control = Control { recorded: self.control.recorded.max(control.recorded), ..control };
        if self.control != control {
            // If the applier has gone, the progress stream says so.
            let _ = self.orders.send(proto::Order { control: Some(control.encode()), ..Default::default() });
            self.control = control;
        }
    }

    /// Lets a running hook finish and be released, and starts nothing more.
    pub async fn wind_down(mut self) {
        let reason = || "the Application is gone".to_owned();
        let (stop, paused) =
            (Some(Ending::new(EndReason::Superseded, reason())), Some(Wait::new(Reason::Waiting, reason())));
        self.steer(Control { stop, paused, recorded: u64::MAX, ..Control::default() });
        while self.next().await.is_ok() {}
    }
}

impl App {
    /// Whether a plan may be sent now. If not, the Application is woken when it may.
    pub(super) fn may_execute(&mut self) -> bool {
        let is_early = self.resume_at > Timestamp::now();
        self.wake_by(is_early.then_some(self.resume_at));
        !is_early
    }

    /// Or about to be.
    pub(super) fn is_writing(&self) -> bool {
        self.is_queued || self.execution.as_ref().is_some_and(|execution| !execution.waiting)
    }

    pub(super) fn turn(&mut self, spec: &Spec) -> &mut Turn {
        self.turn.get_or_insert_with(|| self.cluster.turns.ask(&spec.scope.spec.project, self.mailbox.clone()))
    }

    /// Whether the journal's operation must wait for a turn. One that is to stop needs none.
    pub(super) fn awaits_turn(&mut self, spec: &Spec, slot: &Slot) -> bool {
        self.is_queued = !self.turn(spec).has_come() && self.stop(spec, slot).is_none();
        match self.journal.current() {
            Some(state) if self.is_queued => state.message = QUEUED.into(),
            Some(state) if state.message == QUEUED => state.message.clear(),
            _ => {}
        }
        self.is_queued
    }

    pub(super) async fn execute(
        &mut self,
        plan: Plan,
        prunes: Prunes,
        operation: Option<OperationId>,
        targets: Arc<Targets>,
        control: impl FnOnce(&mut Self, &[ObjectKey], &Prunes) -> Control,
    ) -> Result<(), Status> {
        let acting = plan.tasks.iter().filter(|task| !matches!(task.action, Action::Keep(_)));
        let keys: Vec<_> = acting.map(|task| task.key.clone()).collect();
        let control = control(self, &keys, &prunes);

        let (orders, stream) = mpsc::unbounded_channel();
        let _ = orders.send(proto::Order {
            cluster: self.cluster.id.clone(),
            plan: Some(plan.encode()),
            control: Some(control.encode()),
        });
        drop(plan);
        let progress = self.shard.applier.clone().execute(UnboundedReceiverStream::new(stream)).await?.into_inner();
        self.execution = Some(Execution {
            operation,
            targets,
            keys,
            prunes,
            waiting: false,
            results: Results::default(),
            checkpoint: 0,
            control,
            orders,
            progress,
        });
        Ok(())
    }

    pub(super) fn take_progress(&mut self, message: Result<proto::Progress, Status>) {
        let Some(mut execution) = self.execution.take() else { return };
        let decoded =
            message.and_then(|mut message| Ok((std::mem::take(&mut message.written), Progress::decode(message)?)));
        let (written, mut progress) = match decoded {
            Ok(decoded) => decoded,
            Err(status) => {
                tracing::info!(
                    app = self.name,
                    reason = status.message(),
                    "an operation was interrupted, and will be resumed"
                );
                let pause = self.trouble.next_delay();
                self.resume_at = self.wake_in(pause);
                return;
            }
        };
        self.trouble.reset();
        if !written.is_empty() {
            let targets: HashMap<_, _> = execution
                .targets
                .list
                .iter()
                .filter(|target| target.is_ordinary())
                .map(|target| (&target.key, target))
                .collect();
            for mut judgement in written {
                if let Some(target) = ObjectKey::require(judgement.key.take()).ok().and_then(|key| targets.get(&key)) {
                    self.verdicts.put(&target.key, verdict_of(target, &judgement), Timestamp::now());
                }
            }
        }

        (execution.waiting, execution.checkpoint) = (progress.wait.is_some(), progress.checkpoint);
        let is_finished = progress.ending.is_some();
        execution.results.merge(std::mem::take(&mut progress.results));
        match execution.operation {
            Some(_) => self.record_progress(progress, &execution.results),
            None => self.deleting.record(progress),
        }
        self.execution = (!is_finished).then_some(execution);
    }

    fn record_progress(&mut self, mut progress: Progress, results: &Results) {
        self.restrict_outcome(&mut progress);
        let Some(state) = self.journal.current() else { return };
        state.sync_result.get_or_insert_default().resources = results.to_vec();
        state.add_waves(progress.waves);
        state.set_unconfirmed_prunes(&progress.unconfirmed);
        match (progress.ending, progress.wait) {
            (Some(ending), _) => retry::end_attempt(state, ending, Timestamp::now()),
            (None, Some(wait)) => return state.set_wait(wait),
            (None, None) => return state.set_progress("one or more tasks are running"),
        }
        if state.phase == OperationPhase::Succeeded {
            state.set_approvals(String::new());
        }
        self.out_of_sync_since = None;
    }

    /// Tells the applier that the hooks' results are stored, so that it may let their objects go.
    pub(super) async fn acknowledge_checkpoint(&mut self) {
        let Some(execution) =
            self.execution.as_mut().filter(|execution| execution.control.recorded < execution.checkpoint)
        else {
            return;
        };
        if self.shard.bus.is_connected() {
            let _ = tokio::time::timeout(RECORDING_TIMEOUT, self.shard.outbox.delivered(stage::REPORT, &self.address))
                .await;
        }
        execution.steer(Control { recorded: execution.checkpoint, ..execution.control.clone() });
    }
}
