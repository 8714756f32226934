//! Answers the gateway's questions about an Application, beside its own task and without delaying it.

mod manifests;
mod objects;

use std::time::Duration;

use swell_bus::{Asker, Question};
use swell_proto::{Query, query};
use swell_reconcile::Snapshot;
use tokio::{sync::watch, time::timeout};
use tonic::Status;
use tracing::{Instrument, info_span};

use crate::calls::Caller;

/// How long a question about the manifests waits for them, as just after an Application was created or changed.
const RENDER_TIMEOUT: Duration = Duration::from_secs(5);

/// The later snapshots of an Application.
type Snapshots = watch::Receiver<Option<Snapshot>>;

struct Inquiry {
    caller: Caller,
    snapshot: Snapshot,
}

pub async fn answer(caller: Caller, snapshot: Snapshot, snapshots: Snapshots, question: Question) {
    let Question { query, trace, asker, .. } = question;
    let span = trace.adopt(info_span!("answer", service = "planner", app = snapshot.spec.scope.app));
    let mut inquiry = Inquiry { caller, snapshot };
    let work = async {
        if matches!(query.question, Some(query::Question::Diff(_) | query::Question::Manifests(_))) {
            inquiry.await_render(snapshots).await;
        }
        inquiry.answer(query, &asker).await
    };
    tokio::select! {
        outcome = work.instrument(span) => {
            // If the asker has gone, there is nobody to tell.
            let _ = asker.finish(outcome).await;
        }
        () = asker.keep_waiting() => {}
    }
}

impl Inquiry {
    async fn await_render(&mut self, mut snapshots: Snapshots) {
        let is_settled = |latest: &Option<Snapshot>| latest.as_ref().is_none_or(|latest| !latest.is_rendering);
        if let Ok(Ok(latest)) = timeout(RENDER_TIMEOUT, snapshots.wait_for(is_settled)).await
            && let Some(latest) = latest.clone()
        {
            self.snapshot = latest;
        }
    }

    async fn answer(&self, query: Query, asker: &Asker) -> Result<(), Status> {
        let answer =
            match query.question.ok_or_else(|| Status::unimplemented("this shard does not know that question"))? {
                query::Question::Diff(question) => self.diff(question).await?,
                query::Question::Manifests(question) => self.manifests(question.alternative).await?,
                query::Question::Plan(question) => self.plan(question.alternative).await?,
                query::Question::Tree(_) => self.tree().await?,
                query::Question::SetPlan(_)
                | query::Question::SetProgress(_)
                | query::Question::Preview(_)
                | query::Question::WriteSecret(_)
                | query::Question::Credentials(_) => {
                    return Err(Status::invalid_argument("that question is not for a shard"));
                }
                query::Question::Object(question) => return self.about_object(question, asker).await,
            };
        send(asker, &answer).await
    }
}

async fn send(asker: &Asker, answer: &swell_proto::Answer) -> Result<(), Status> {
    asker.answer(answer).await.map_err(|_| Status::cancelled("the asker has gone"))
}
