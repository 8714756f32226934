//! Makes the state machine's calls: to the bus, the CPU pool, the health-assessor and the applier.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future, stream::BoxStream};
use jiff::Timestamp;
use swell_bus::{Address, Bundle, BundleError, stage};
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, JudgeRequest, ObserveRequest, Order};
use swell_reconcile::{
    Answer, Call, ComparisonError, DryRuns, LiveQuery, Look, Preparation, Rendered, Settlement, Source, View,
};
use swell_shard::{Wire, from_json};
use swell_sync::{Control, GroupKind, Observed, Plan, Task, Writing, machine::Progress};
use swell_telemetry::TraceParent;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};
use tracing::Instrument;

use crate::{cluster::Cluster, shard::Shard};

/// How long a finished hook is held for the bus to store its result. A shard that is cut off goes on with the result
/// in memory.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A `CallError` says why a call has no result.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Failed(#[from] ComparisonError),
    /// Making the call again may help.
    #[error("{}", .0.message())]
    Unavailable(#[from] Status),
}

impl From<swell_pool::Panicked> for CallError {
    fn from(panicked: swell_pool::Panicked) -> Self {
        ComparisonError::of_manifests(panicked).into()
    }
}

impl From<CallError> for Status {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Failed(ComparisonError::Manifests(message) | ComparisonError::Invalid(message)) => {
                Self::failed_precondition(message)
            }
            CallError::Failed(ComparisonError::LiveState(message)) => Self::unavailable(message),
            CallError::Unavailable(status) => status,
        }
    }
}

/// A `Caller` makes calls about one cluster.
#[derive(Clone)]
pub struct Caller {
    pub shard: Arc<Shard>,
    pub cluster: Arc<Cluster>,
}

impl Caller {
    /// Returns the call's answers, and for a plan also where its controls are sent. Dropping them abandons the call.
    pub fn start(
        &self,
        call: Call,
        address: &Address,
    ) -> (BoxStream<'static, Answer>, Option<mpsc::UnboundedSender<Order>>) {
        let this = self.clone();
        let answer = match call {
            Call::Prepare(preparation) => async move { this.prepare(preparation).await.map(Answer::Rendered) }.boxed(),
            Call::Observe(query) => async move { this.observe(&query).await.map(Answer::Observed) }.boxed(),
            Call::KeepGenerated(settlement) => {
                async move { this.settle(settlement).await.map(Answer::Rendered) }.boxed()
            }
            Call::DryRun(dry_runs) => this.judge(dry_runs).map_ok(Answer::Judged).boxed(),
            Call::AwaitDelivery => this.await_delivery(address.clone()).map(|()| Ok(Answer::Delivered)).boxed(),
            Call::Execute(plan, control) => {
                let (answers, orders) = this.execute(&plan, &control);
                return (answers, Some(orders));
            }
        };
        (answer.in_current_span().unwrap_or_else(into_answer).into_stream().boxed(), None)
    }

    pub async fn prepare(&self, mut preparation: Preparation) -> Result<Rendered, CallError> {
        if let Source::Bus(digest) = &preparation.source {
            preparation.source = match self.shard.bus.bundles(&self.cluster.id).get(digest).await {
                Ok(bundle) => Source::Bundle(bundle.as_bytes().into()),
                Err(error @ (BundleError::Missing | BundleError::Bus(_))) => {
                    return Err(Status::unavailable(error.to_string()).into());
                }
                Err(error) => return Err(ComparisonError::of_manifests(error).into()),
            };
        }
        let project = preparation.spec.scope.spec.project.clone();
        let work = || preparation.run(|bundle| Bundle::from_bytes(bundle.to_vec()).unpack());
        Ok(swell_pool::try_run(&project, work).await??)
    }

    pub async fn observe(&self, query: &LiveQuery) -> Result<View, CallError> {
        let (scope, passive) = (&query.spec.scope, query.look == Look::Passive);
        // The tree shows orphans even if the project does not warn of them.
        let warns = |monitor: &swell_api::OrphanMonitor| passive || monitor.warn == Some(true);
        let wants_orphans = scope.project.orphaned_resources.as_ref().is_some_and(warns);
        let name_of = |key: &ObjectKey| GroupKind::namespace().is(key).then(|| key.name.clone());
        let managed = scope.managed_namespace();
        let wanted = query.targets.list.iter().map(|target| &target.key).chain(&managed);
        let request = ObserveRequest {
            cluster: self.cluster.id.clone(),
            app: scope.app.clone(),
            keys: ObjectKey::encode_all(&query.keys()),
            kinds: query.kinds().map(|kind| kind.to_string()).collect(),
            inherited_namespaces: scope.inheritance().keys.iter().filter_map(name_of).collect(),
            wanted_namespaces: wanted.filter_map(name_of).collect(),
            exhaustive: scope.is_deleting && !passive,
            passive,
            search: query.search(),
            orphans_in: if wants_orphans { scope.spec.destination.namespace.clone() } else { String::new() },
        };
        let answer = self.shard.assessor.clone().observe(request).await?.into_inner();
        if let Some(incomplete) = answer.incomplete {
            return Err(ComparisonError::LiveState(incomplete.to_string()).into());
        }
        let mut orphans = ObjectKey::decode_all(answer.orphans)?;
        orphans.retain(|key| query.is_orphan(key));
        let observation = <(ObjectKey, Observed)>::decode_all(answer.objects)?.into_iter().collect();
        Ok(View { observation, orphans, images: answer.images, urls: answer.urls })
    }

    pub async fn settle(&self, settlement: Settlement) -> Result<Rendered, CallError> {
        let (writing, tasks) = settlement.reads();
        let objects = match self.shard.applier.clone().read(self.judge_request(&writing, &tasks)).await {
            Ok(answer) => answer.into_inner().objects_json,
            Err(status) if status.code() == Code::FailedPrecondition => {
                return Err(ComparisonError::LiveState(status.message().into()).into());
            }
            Err(status) => return Err(status.into()),
        };
        let project = settlement.spec.scope.spec.project.clone();
        let work = move || {
            let objects = objects.iter().map(|json| from_json(json)).collect::<Result<_, _>>()?;
            Ok(settlement.decide(objects, Timestamp::now())?)
        };
        swell_pool::try_run(&project, work).await?
    }

    pub fn judge_request(&self, writing: &Writing, tasks: &[Task]) -> JudgeRequest {
        JudgeRequest {
            cluster: self.cluster.id.clone(),
            writing: Some(writing.encode()),
            tasks: Task::encode_all(tasks),
        }
    }

    async fn judge(self, dry_runs: DryRuns) -> Result<Vec<proto::Judgement>, CallError> {
        let (this, project) = (self.clone(), dry_runs.spec.scope.spec.project.clone());
        let work = move || {
            let (writing, tasks) = dry_runs.tasks();
            this.judge_request(&writing, &tasks)
        };
        let request = swell_pool::try_run(&project, work).await?;
        Ok(self.shard.applier.clone().judge(request).await?.into_inner().judgements)
    }

    async fn await_delivery(self, address: Address) {
        if self.shard.bus.is_connected() {
            let _ = tokio::time::timeout(DELIVERY_TIMEOUT, self.shard.outbox.delivered(stage::REPORT, &address)).await;
        }
    }

    fn execute(self, plan: &Plan, control: &Control) -> (BoxStream<'static, Answer>, mpsc::UnboundedSender<Order>) {
        let (orders, receiver) = mpsc::unbounded_channel();
        let first =
            Order { cluster: self.cluster.id.clone(), plan: Some(plan.encode()), control: Some(control.encode()) };
        let requests = futures::stream::iter([first]).chain(UnboundedReceiverStream::new(receiver));
        let trace_id = TraceParent::current().trace_id().to_owned();
        let decode = move |mut message: proto::Progress| {
            let (written, trace_id) = (std::mem::take(&mut message.written), trace_id.clone());
            future::ready(Progress::decode(message).map(|progress| Answer::Progress {
                progress: Box::new(progress),
                written,
                trace_id,
            }))
        };
        let open = async move { Ok(self.shard.applier.clone().execute(requests).await?.into_inner()) };
        let answers = open.in_current_span().try_flatten_stream().and_then(decode);
        // The state machine drops the call at the plan's last progress, so any other end is an interruption.
        let answers = answers.chain(futures::stream::iter([Err(Status::unavailable("the applier hung up"))]));
        let interrupted = |status: Status| {
            tracing::info!(reason = status.message(), "a plan was interrupted, and will be resumed");
            Answer::Unavailable
        };
        (answers.map(move |answer| answer.unwrap_or_else(interrupted)).boxed(), orders)
    }
}

fn into_answer(error: CallError) -> Answer {
    match error {
        CallError::Failed(error) => Answer::Failed(error),
        CallError::Unavailable(status) => {
            tracing::debug!(%status, "a call will be made again");
            Answer::Unavailable
        }
    }
}
