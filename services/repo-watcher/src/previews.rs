//! Answers the gateway's, the notifier's and the hydrator's questions about what an Application does not target.
//!
//! A preview uses the Application's own `Sources`, so its project bounds it. It publishes no event, and its work is
//! dropped when the asker goes.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::select_all;
use swell_api::{hydrator::SourceHydrator, source::ApplicationSource};
use swell_bus::{Address, Question};
use swell_proto::{
    Answer, Commit, CommitQuestion, Desired, PreviewQuestion, RenderQuestion, Slot, Sources, preview_question::Subject,
};
use swell_render::{Cause, Checkout, Facts, without_userinfo};
use swell_telemetry::TraceParent;
use tokio::time::Instant;
use tonic::Status;
use tracing::Instrument;

use crate::{
    Shared,
    config::Config,
    remote::{ClusterFacts, ProbeContext},
    repositories,
    request::Request,
};

/// The gateway gives up sooner. This ends the work of an asker that has no deadline.
const TIMEOUT: Duration = Duration::from_secs(300);

/// A preview starts from this state of its Application.
pub struct Basis {
    pub sources: Arc<Sources>,
    pub facts: Arc<ClusterFacts>,
    /// The bundle of the target revision, or empty if it has none.
    pub target_bundle: String,
}

/// Answers one question, and returns the bundle that the answer names. `basis` is `None` for an unknown Application.
pub async fn answer(
    shared: Arc<Shared>,
    basis: Option<Basis>,
    facts: Option<Arc<ClusterFacts>>,
    preview: PreviewQuestion,
    question: Question,
) -> Option<Address> {
    let PreviewQuestion { cluster, subject } = preview;
    let work = async {
        match subject.ok_or_else(|| Status::unimplemented("the repo-watcher does not know that question"))? {
            Subject::Commit(asked) => {
                let basis = basis.ok_or_else(not_rendered)?;
                Ok(Answer { commit: Some(describe(&shared, &basis, asked).await?), ..Answer::default() })
            }
            Subject::Render(asked) if asked.has_upload => {
                let basis = basis.ok_or_else(not_rendered)?;
                let archive = shared.bus.attachment(&question).await?;
                let files = shared.remotes.packages.unpack_upload(&basis.sources.project, archive).await;
                let files = files.map_err(|error| match error.cause {
                    Cause::Transient => Status::unavailable(error.message),
                    _ => Status::invalid_argument(error.message),
                })?;
                let desired = render_from(Some(files), &shared, &basis, &cluster, asked).await?;
                Ok(Answer { desired: Some(desired), ..Answer::default() })
            }
            Subject::Render(asked) => {
                let basis = basis.ok_or_else(not_rendered)?;
                let desired = render(&shared, &basis, &cluster, asked).await?;
                let is_unchanged = !desired.bundle.is_empty() && desired.bundle == basis.target_bundle;
                Ok(Answer { desired: Some(desired), is_unchanged, ..Answer::default() })
            }
            Subject::DryRender(asked) => {
                let basis = dry_basis(&basis.ok_or_else(not_rendered)?, &asked.source_hydrator_json)?;
                let asked = RenderQuestion { revisions: vec![asked.commit], hard: asked.hard, ..Default::default() };
                Ok(Answer { desired: Some(render(&shared, &basis, &cluster, asked).await?), ..Answer::default() })
            }
            Subject::Repository(asked) => {
                let repository = Some(repositories::answer(&shared, &cluster, facts, asked).await?);
                Ok(Answer { repository, ..Answer::default() })
            }
        }
    };
    let span = question.trace.adopt(tracing::info_span!("preview", service = "repo-watcher"));
    let outcome: Result<Answer, Status> = tokio::select! {
        outcome = work.instrument(span) => outcome,
        () = tokio::time::sleep(TIMEOUT) => Err(Status::deadline_exceeded("the preview took too long")),
        () = question.asker.keep_waiting() => return None,
    };
    // Sending fails only if the asker has gone.
    match outcome {
        Ok(answer) => {
            question.asker.answer(&answer).await.ok()?;
            Some(Address::new(cluster, answer.desired?.bundle))
        }
        Err(status) => {
            let _ = question.asker.finish(Err(status)).await;
            None
        }
    }
}

fn not_rendered() -> Status {
    Status::failed_precondition("the Application is not being rendered: see its conditions")
}

fn slot_of(sources: &[ApplicationSource]) -> Slot {
    Slot { sources_json: serde_json::json!(sources).to_string(), ..Slot::default() }
}

/// The Application with its hydrator's dry source as the target. What is committed must not depend on a cluster.
fn dry_basis(basis: &Basis, source_hydrator_json: &str) -> Result<Basis, Status> {
    if basis.sources.source_hydrator_json != source_hydrator_json {
        return Err(not_rendered());
    }
    let hydrator: SourceHydrator = serde_json::from_str(source_hydrator_json).map_err(|_| not_rendered())?;
    let target = Some(slot_of(&[hydrator.dry().normalized()]));
    let facts = ClusterFacts::default();
    facts.set(Facts { kube_version: String::new(), api_versions: Vec::new().into() });
    let sources = Sources { target, ..Sources::clone(&basis.sources) };
    Ok(Basis { sources: sources.into(), facts: facts.into(), target_bundle: String::new() })
}

async fn describe(shared: &Arc<Shared>, basis: &Basis, asked: CommitQuestion) -> Result<Commit, Status> {
    let source =
        ApplicationSource { repo_url: asked.repository, target_revision: asked.revision, ..Default::default() };
    let (sources, facts, slot) = (basis.sources.clone(), basis.facts.clone(), slot_of(&[source]));
    let look = move |shared: &Shared, config: &Config, probe_context: &ProbeContext| {
        let request = Request { uid: "", sources: &sources, slot: &slot, salt: "", as_of: SystemTime::now() };
        match request.describe(shared, config, &facts, probe_context) {
            Err(error) if error.cause == Cause::Waiting => None,
            described => Some(described),
        }
    };
    let (described, _) = resolve(shared, &basis.sources.project, false, look).await?;
    described.map_err(|error| Status::not_found(without_userinfo(&error.message)))
}

/// A render that fails is a `Desired` with an error.
pub async fn render(
    shared: &Arc<Shared>,
    basis: &Basis,
    cluster: &str,
    asked: RenderQuestion,
) -> Result<Desired, Status> {
    render_from(None, shared, basis, cluster, asked).await
}

async fn render_from(
    upload: Option<Checkout>,
    shared: &Arc<Shared>,
    basis: &Basis,
    cluster: &str,
    asked: RenderQuestion,
) -> Result<Desired, Status> {
    let target = basis.sources.target.as_ref().ok_or_else(not_rendered)?;
    let mut sources: Vec<ApplicationSource> = serde_json::from_str(&target.sources_json).map_err(|_| not_rendered())?;
    for (source, revision) in sources.iter_mut().zip(asked.revisions) {
        if !revision.is_empty() {
            source.target_revision = revision;
        }
    }
    // With an id of its own, it neither takes the Application's place in the queue nor shares its generated passwords.
    let sequence = shared.jobs.next_sequence(0);
    let address = Address::new(cluster, format!("preview-{sequence}"));
    let salt = if asked.hard { address.name.clone() } else { String::new() };
    let (own, facts, uid, slot) = (basis.sources.clone(), basis.facts.clone(), address.name.clone(), slot_of(&sources));
    let plan = move |shared: &Shared, config: &Config, probe_context: &ProbeContext| {
        let request = Request { uid: &uid, sources: &own, slot: &slot, salt: &salt, as_of: SystemTime::now() };
        request.plan_from(upload.as_ref(), shared, config, &facts, probe_context)
    };
    let (mut wanted, _keeps_files) = resolve(shared, &basis.sources.project, asked.hard, plan).await?;
    if !wanted.desired.error.is_empty() {
        return Ok(wanted.desired);
    }
    wanted.desired.sequence = sequence;
    let mut job = wanted.into_job(&basis.sources, &address.name, false);
    job.message.is_preview = true;
    Ok(shared.jobs.offer(&address, sequence, job).delivered().await)
}

/// Calls `look`, which blocks, until it has all its remote inputs. They are kept for as long as the `ProbeContext` is.
pub async fn resolve<T: Send + 'static>(
    shared: &Arc<Shared>,
    project: &str,
    is_hard: bool,
    look: impl Fn(&Shared, &Config, &ProbeContext) -> Option<T> + Send + Sync + 'static,
) -> Result<(T, ProbeContext), Status> {
    let (look, mut configs, started) = (Arc::new(look), shared.config.clone(), Instant::now());
    // The probes end when nobody follows them, so these are held until the next look has its own.
    let mut followed;
    loop {
        let permit = shared.planning.acquire(project).await;
        let probe_context = ProbeContext::new(started, is_hard.then_some(started), TraceParent::current());
        let (look, shared, config) = (look.clone(), shared.clone(), configs.borrow_and_update().clone());
        let work = tokio::task::spawn_blocking(move || (look(&shared, &config, &probe_context), probe_context));
        let (found, probe_context) =
            permit.run(work).await.map_err(|_| Status::internal("planning the preview failed"))?;
        if let Some(found) = found {
            return Ok((found, probe_context));
        }
        followed = probe_context.followed.into_inner();
        let changed = async {
            if followed.is_empty() {
                pending::<()>().await;
            }
            let _ = select_all(followed.iter_mut().map(|signal| Box::pin(signal.changed()))).await;
        };
        tokio::select! {
            () = changed => {}
            Ok(()) = configs.changed() => {}
        }
    }
}
