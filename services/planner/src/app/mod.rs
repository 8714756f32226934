//! The task of one Application.

mod control;
mod deleting;
mod dependencies;
mod direction;
mod execution;
mod live;
mod locking;
mod measuring;
mod operating;
mod pruning;
mod rendered;
mod reporting;
mod spec;

use std::{future::pending, sync::Arc, time::Duration};

use deleting::Deleting;
use direction::Clearance;
use execution::Execution;
use jiff::Timestamp;
use live::Probe;
pub use live::{Look, View, observe};
pub use rendered::Rendered;
use rendered::Slot;
pub use spec::Spec;
use swell_bus::{Address, stage};
use swell_proto::{ForgetRequest, Report};
use swell_sync::{Journal, Verdicts};
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tonic::Status;
use tracing::{Instrument, info_span};

use crate::{
    Shard,
    answering::Snapshot,
    cluster::Cluster,
    link::{Link, Session},
    mailbox::{Letters, Mailbox},
    turn::Turn,
};

pub struct App {
    shard: Arc<Shard>,
    pub cluster: Arc<Cluster>,
    address: Address,
    /// The name in tracking ids.
    name: String,
    mailbox: Arc<Mailbox>,

    session: Option<Arc<Session>>,
    spec: Option<Arc<Spec>>,
    /// The last render of the target revision that succeeded.
    target: Option<Arc<Rendered>>,
    verdicts: Verdicts,
    /// The revision of the verdicts that is on disk.
    stored_verdicts: u64,
    /// The refresh for which the verdicts were last dropped.
    hard_refresh: String,

    journal: Journal,
    /// The manifests of the journal's current operation, with its id.
    operand: Option<(swell_api::OperationId, Arc<Rendered>)>,
    /// See [`Letters::confirmed`].
    confirmed: Option<u64>,
    clearance: Clearance,
    execution: Option<Execution>,
    /// For dry runs and writes. It is given up as soon as the Application waits for anything else.
    turn: Option<Turn>,
    /// An operation waits for nothing but that turn.
    is_queued: bool,
    /// Another hub has held its objects since its sources were last fetched.
    was_locked_out: bool,
    deleting: Deleting,
    pruning: pruning::Pruning,
    out_of_sync_since: Option<Timestamp>,
    /// For verdicts that are guesses, and for failures whose cause may clear.
    doubt_probe: Probe,
    failure_probe: Probe,

    report: Report,
    /// The commit that is on its way to being healthy.
    trace: TraceParent,
    rollout: measuring::Rollout,
    wake_at: Option<Timestamp>,
    /// No plan is sent before this, after the applier has dropped one.
    resume_at: Timestamp,
    trouble: Backoff,
}

impl App {
    pub fn new(
        shard: Arc<Shard>,
        cluster: Arc<Cluster>,
        address: Address,
        name: String,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        Self {
            report: Report { shard: shard.id.clone(), ..Report::default() },
            shard,
            cluster,
            address,
            name,
            mailbox,
            session: None,
            spec: None,
            target: None,
            verdicts: Verdicts::default(),
            stored_verdicts: 0,
            hard_refresh: String::new(),
            journal: Journal::default(),
            operand: None,
            confirmed: None,
            clearance: Clearance::None,
            execution: None,
            turn: None,
            is_queued: false,
            was_locked_out: false,
            deleting: Deleting::default(),
            pruning: Default::default(),
            out_of_sync_since: None,
            doubt_probe: Probe::default(),
            failure_probe: Probe::default(),
            trace: TraceParent::default(),
            rollout: measuring::Rollout::default(),
            wake_at: None,
            resume_at: Timestamp::UNIX_EPOCH,
            trouble: Backoff::new(Duration::from_millis(50), Duration::from_secs(5)),
        }
    }

    pub async fn run(mut self: Box<Self>) {
        self.load_verdicts().await;
        self.load_files().await;
        let (mut links, mut catalogs) = (self.cluster.link.subscribe(), self.cluster.catalog.subscribe());
        loop {
            let mut letters = self.mailbox.read();
            if letters.removed {
                return Box::pin(self.retire()).await;
            }
            let link = links.borrow_and_update().clone();
            catalogs.mark_unchanged();
            self.trace = letters.trace.take().unwrap_or(std::mem::take(&mut self.trace));
            let span = self.trace.adopt(info_span!("reconcile", service = "planner", app = self.name));
            // Boxed, so that a thousand idle tasks do not each hold room for it.
            Box::pin(self.step(letters, link)).instrument(span).await;
            if self.execution.is_none() {
                self.cluster.members().unreserve(&self.name);
            }
            if !self.is_writing() {
                self.turn = None;
            }

            let awaits_kind = self.target.as_ref().is_some_and(|target| target.has_unknown_kinds);
            let pause =
                self.wake_at.map(|moment| Timestamp::now().duration_until(moment).try_into().unwrap_or_default());
            let progress = async {
                match &mut self.execution {
                    Some(execution) => execution.next().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                progress = progress => self.take_progress(progress),
                () = self.mailbox.wake.notified() => {}
                _ = links.changed() => {}
                _ = catalogs.changed(), if awaits_kind => self.failure_probe.hurry(),
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    async fn step(&mut self, letters: Letters, link: Link) {
        (self.wake_at, self.is_queued) = (None, false);
        self.confirmed = letters.confirmed;
        let Some(intent) = letters.intent.clone() else { return };
        let session = match &link {
            Link::Up(session) => Some(session.clone()),
            Link::Standby | Link::Down(_) => None,
        };
        if session.as_ref().map(Arc::as_ptr) != self.session.as_ref().map(Arc::as_ptr) {
            // Whoever holds the cluster next resumes from what was reported.
            (self.execution, self.spec, self.session) = (None, None, session.clone());
            self.mailbox.set_snapshot(None);
            self.deleting.fail(String::new());
        }
        let spec = self.read_intent(&letters, intent);
        self.want_lock(!spec.intent.suspended);

        match (link, session) {
            (Link::Down(why), _) => self.report_unreachable(&spec, &why),
            (_, None) => return self.shard.outbox.forget(stage::REPORT, &self.address),
            (_, Some(session)) if session.settings_id != spec.intent.settings_id && !spec.intent.suspended => return,
            _ => {
                if let Err(status) = self.reconcile(&spec, &letters).await {
                    tracing::debug!(%status, "will try again");
                    let pause = self.trouble.next_delay();
                    self.wake_in(pause);
                }
                if letters.foreign_report.is_some() && self.has_news() {
                    self.publish();
                    self.mailbox.clear_foreign_report();
                    self.shard.outbox.repeat(stage::REPORT, &self.address);
                }
            }
        }
        self.publish();
        self.acknowledge_checkpoint().await;
        self.store_verdicts().await;
    }

    async fn reconcile(&mut self, spec: &Arc<Spec>, letters: &Letters) -> Result<(), Status> {
        let slot = self.load_target(spec, letters).await;
        let error = match &slot {
            _ if spec.intent.suspended => Some("the Application is not valid".to_owned()),
            Slot::Pending => Some("the manifests are not rendered yet".to_owned()),
            Slot::Failed(_, error) => Some(error.clone()),
            Slot::Ready(_) => None,
        };
        let target = self.target.clone().filter(|_| !spec.intent.suspended);
        self.mailbox.set_snapshot(Some(Snapshot { spec: spec.clone(), target, error }));
        self.stake_claims(spec, letters, &slot);
        self.note_doubts(spec, &slot);
        if self.gives_way(spec) || !(spec.intent.suspended || self.has_lock(spec, &slot)) {
            return Ok(());
        }
        self.steer(spec, &slot);
        if self.refresh_prunes(spec).await? {
            self.steer(spec, &slot);
        }
        if self.is_writing() {
            // What it writes is about to be in sync; asking the API server now would be wasted.
            return Ok(());
        }
        if spec.intent.suspended {
            self.report.comparison = None;
            return Ok(());
        }
        if let Some(deletion) = &spec.intent.deletion {
            return self.delete(spec, deletion, &slot).await;
        }
        if self.execution.is_none() {
            self.continue_operation(spec, letters, &slot).await?;
            if self.execution.is_some() || self.is_queued {
                return Ok(());
            }
        }
        match &slot {
            Slot::Pending => Ok(()),
            Slot::Failed(desired, error) => self.report_failure(spec, desired, error).await,
            Slot::Ready(rendered) => {
                let started = std::time::Instant::now();
                self.compare_and_sync(spec, rendered).await.inspect(|()| measuring::compared(spec, started.elapsed()))
            }
        }
    }

    fn wake_by(&mut self, moment: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(moment).min();
    }

    fn wake_in(&mut self, pause: Duration) -> Timestamp {
        let moment = Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX);
        self.wake_by(Some(moment));
        moment
    }

    /// The Application is gone, or has moved to another cluster. Its objects stay.
    async fn retire(mut self) {
        self.shard.outbox.remove(stage::REPORT, &self.address);
        self.shard.store.remove(self.address.to_string()).await;
        self.shard.store.remove(self.files_key()).await;
        if let Some(execution) = self.execution.take() {
            execution.wind_down().await;
        }
        self.want_lock(false);
        self.cluster.members().unreserve(&self.name);
        if !self.cluster.members().claims.knows(&self.name) {
            let request = ForgetRequest { cluster: self.cluster.id.clone(), app: self.name.clone() };
            // If the cluster is not watched, there is nothing to forget.
            let _ = self.shard.assessor.clone().forget(request).await;
        }
    }
}
