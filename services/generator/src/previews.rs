//! Answers what a set would do, now or if a branch were merged, and how far all have got. It writes nothing.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use serde_json::{Value, json};
use swell_bus::Question;
use swell_manifest::Object;
use swell_proto::{Answer, Branch, ObjectKey, PlannedStep, SetPlanQuestion, query};
use swell_sets::{Generation, Preview, Set};
use tokio::sync::Notify;
use tonic::Status;

use crate::{Shared, answers::Answers, world::World};

const AT_ONCE: usize = 8;

pub async fn serve(shared: Arc<Shared>, questions: impl Stream<Item = Question>) {
    let seats = &tokio::sync::Semaphore::new(AT_ONCE);
    let shared = &shared;
    let answer = async |Question { query, asker, .. }| {
        let work = async {
            let answer = match query.question {
                Some(query::Question::SetPlan(question)) => {
                    let _seat = seats.acquire().await;
                    plan(shared, question).await?
                }
                Some(query::Question::SetProgress(_)) => {
                    Answer { sets: shared.progress.of_all().await, ..Answer::default() }
                }
                _ => return Err(Status::unimplemented("the generator does not know that question")),
            };
            asker.answer(&answer).await.map_err(|_| Status::cancelled("the asker has gone"))
        };
        tokio::select! {
            outcome = work => drop(asker.finish(outcome).await),
            () = asker.keep_waiting() => {}
        }
    };
    questions.for_each_concurrent(None, answer).await;
}

async fn plan(shared: &Arc<Shared>, question: SetPlanQuestion) -> Result<Answer, Status> {
    let SetPlanQuestion { set_json, branch } = question;
    let object: Value = serde_json::from_str(&set_json).map_err(|error| Status::invalid_argument(error.to_string()))?;
    let namespace = object.namespace().to_owned();
    if !shared.world.borrow().serves(&namespace) {
        let problem = format!("namespace {namespace} is not in applicationsetcontroller.namespaces");
        return Err(Status::failed_precondition(problem));
    }
    if branch.is_none() {
        return Ok(Answer { manifests_json: applications(shared, &object).await?, ..Answer::default() });
    }
    let previews = preview(shared, object, branch).await?;
    Ok(Answer { steps: previews.into_iter().map(|preview| step(&namespace, preview)).collect(), ..Answer::default() })
}

/// The Applications of a set that need not be on the hub: all of them, or the first error.
async fn applications(shared: &Arc<Shared>, object: &Value) -> Result<Vec<String>, Status> {
    let (world, wake) = (shared.world.borrow().clone(), Arc::new(Notify::new()));
    let set = world.read_set(object).await;
    let mut answers = Answers::new(wake.clone()).for_unstored_set();
    let generation = complete(shared, &mut answers, &wake, &set, &world).await;
    if let Some(error) = generation.errors().next() {
        return Err(Status::invalid_argument(error));
    }
    let work = move || generation.manifests().map(|application| application.to_string()).collect::<Vec<_>>();
    Ok(swell_pool::run(&set.project, work).await)
}

/// Generates again after each answer, until none is missing.
async fn complete(
    shared: &Arc<Shared>,
    answers: &mut Answers,
    wake: &Notify,
    set: &Arc<Set>,
    world: &Arc<World>,
) -> Generation {
    loop {
        match answers.generate(shared, set, world).await {
            Some((generation, _)) => return generation,
            None => wake.notified().await,
        }
    }
}

/// With a branch that the set does not read, there is nothing to tell.
pub async fn preview(shared: &Arc<Shared>, object: Value, merged: Option<Branch>) -> Result<Vec<Preview>, Status> {
    let (world, wake) = (shared.world.borrow().clone(), Arc::new(Notify::new()));
    let set = world.read_set(&object).await;
    let (is_of_branch, mut answers) = (merged.is_some(), Answers::new(wake.clone()));
    if let Some(branch) = merged {
        answers = answers.with_merged(branch);
    }
    let generation = complete(shared, &mut answers, &wake, &set, &world).await;
    if is_of_branch && !answers.has_read_branch() {
        return Ok(Vec::new());
    }
    if let Some(error) = generation.errors().next() {
        return Err(Status::failed_precondition(error));
    }
    let live = shared.applications.snapshot(&set.namespace);
    let live = live.ok_or_else(|| Status::unavailable("the generator has not listed the Applications yet"))?;
    let work = move || swell_sets::preview(&object, &world.settings, &generation, &live, jiff::Timestamp::now());
    swell_pool::try_run(&set.project, work).await.map_err(|panicked| Status::internal(panicked.to_string()))
}

fn step(namespace: &str, Preview { application: name, action, is_held, changes }: Preview) -> PlannedStep {
    let namespace = namespace.to_owned();
    PlannedStep {
        key: Some(ObjectKey { group: "argoproj.io".into(), kind: "Application".into(), namespace, name }),
        phase: "Generate".into(),
        wave: 0,
        action: action.into(),
        note: if is_held { "so many deletions wait for confirmation" } else { "" }.into(),
        changes_json: json!(changes).to_string(),
    }
}
