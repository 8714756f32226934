//! Answers the gateway's questions about an Application, beside its own task and without delaying it.

mod manifests;
mod objects;

use swell_bus::{Asker, Question};
use swell_proto::{Query, query};
use swell_reconcile::Snapshot;
use tonic::Status;
use tracing::{Instrument, info_span};

use crate::calls::Caller;

struct Inquiry {
    caller: Caller,
    snapshot: Snapshot,
}

pub async fn answer(caller: Caller, snapshot: Snapshot, question: Question) {
    let Question { query, trace, asker, .. } = question;
    let span = trace.adopt(info_span!("answer", service = "planner", app = snapshot.spec.scope.app));
    let inquiry = Inquiry { caller, snapshot };
    tokio::select! {
        outcome = inquiry.answer(query, &asker).instrument(span) => {
            // If the asker has gone, there is nobody to tell.
            let _ = asker.finish(outcome).await;
        }
        () = asker.keep_waiting() => {}
    }
}

impl Inquiry {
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
