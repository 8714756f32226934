//! Everything about a dry source, which the hydrator cannot read itself and asks the repo-watcher for.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use swell_api::source::ApplicationSource;
use swell_bus::BundleError;
use swell_hydration::{Folder, Head, Member, Metadata, WatchedPaths};
use swell_proto::{
    Answer, CommitQuestion, DryRenderQuestion, FoundPath, PathsRequest, TrackRequest, preview_question::Subject,
};
use swell_util::Backoff;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tonic::{Code, Status};

use crate::{Shared, group::Admitted};

/// The repo-watcher may be restarting, or may not have read the Application's new `Sources` yet.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// Above the time limit of a fetch.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(330);

/// Says why nothing is known of a dry source.
#[derive(Debug, thiserror::Error)]
pub enum DryError {
    /// The source is at fault.
    #[error("{0}")]
    Source(String),
    #[error("the repo-watcher gives no answer: {0}")]
    RepoWatcher(String),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Panicked(#[from] swell_pool::Panicked),
}

pub fn track_request(member: &Member) -> TrackRequest {
    let dry = &member.spec.dry_source;
    let (repo_url, target_revision) = (dry.repo_url.clone(), dry.target_revision.clone());
    let source = ApplicationSource { repo_url, target_revision, ..Default::default() };
    TrackRequest { source_json: json!(source).to_string(), project: member.project.clone(), ..Default::default() }
}

/// Keeps `heads` current, through the repo-watcher's polls and webhooks.
pub async fn follow(shared: Arc<Shared>, request: TrackRequest, heads: watch::Sender<Head>) {
    let mut backoff = Backoff::default();
    loop {
        if let Ok(response) = shared.paths.clone().track(request.clone()).await {
            let mut answers = response.into_inner();
            while let Ok(Some(answer)) = answers.message().await {
                backoff.reset();
                heads.send_replace(if answer.error.is_empty() { Head::At(answer.revision) } else { Head::Unresolved });
            }
        }
        backoff.wait().await;
    }
}

async fn patiently<T, F: Future<Output = Result<T, Status>>>(ask: impl Fn() -> F) -> Result<T, DryError> {
    let deadline = Instant::now() + RESTART_TIMEOUT;
    loop {
        let late = |_| Err(Status::deadline_exceeded(format!("none came in {} s", ANSWER_TIMEOUT.as_secs())));
        match timeout(ANSWER_TIMEOUT, ask()).await.unwrap_or_else(late) {
            Ok(answer) => return Ok(answer),
            Err(status) if status.code() == Code::NotFound => return Err(DryError::Source(status.message().into())),
            Err(status) if Instant::now() > deadline => return Err(DryError::RepoWatcher(status.message().into())),
            Err(_) => sleep(RETRY_DELAY).await,
        }
    }
}

fn unanswered() -> Status {
    Status::unavailable("it ended the call")
}

/// The commit that the dry revision stands for, as the repository says now.
pub async fn resolve(shared: &Shared, member: &Member) -> Result<String, DryError> {
    let ask = || {
        let (mut paths, request) = (shared.paths.clone(), track_request(member));
        async move { paths.track(request).await?.into_inner().message().await?.ok_or_else(unanswered) }
    };
    let answer = patiently(ask).await?;
    if answer.error.is_empty() { Ok(answer.revision) } else { Err(DryError::Source(answer.error)) }
}

/// Paths that cannot be read at one of the commits count as changed.
pub async fn has_changed(shared: &Shared, member: &Member, paths: &WatchedPaths, [from, to]: [&str; 2]) -> bool {
    match tokio::join!(files(shared, member, paths, from), files(shared, member, paths, to)) {
        (Some(before), Some(after)) => before != after,
        _ => true,
    }
}

async fn files(shared: &Shared, member: &Member, paths: &WatchedPaths, commit: &str) -> Option<Vec<FoundPath>> {
    let request = PathsRequest {
        repository: member.spec.dry_source.repo_url.clone(),
        revision: commit.to_owned(),
        project: member.project.clone(),
        wants_files: true,
        include: paths.patterns.clone(),
        prefixes: paths.prefixes.clone(),
        // The project binds the repository itself, and the answer is an error if a submodule is needed.
        is_bound: true,
        allowed_repositories: vec![member.spec.dry_source.repo_url.clone()],
        ..Default::default()
    };
    let ask = || {
        let (mut paths, request) = (shared.paths.clone(), request.clone());
        async move { paths.follow(request).await?.into_inner().message().await?.ok_or_else(unanswered) }
    };
    let answer = patiently(ask).await.ok()?;
    answer.error.is_empty().then_some(answer.paths)
}

async fn preview(shared: &Shared, app: &Admitted, subject: Subject) -> Result<Answer, DryError> {
    patiently(|| shared.bus.preview(&app.admission.address, subject.clone())).await
}

pub async fn describe(shared: &Shared, app: &Admitted, commit: &str) -> Result<Metadata, DryError> {
    let repository = &app.member.spec.dry_source.repo_url;
    let question = CommitQuestion { repository: repository.clone(), revision: commit.to_owned() };
    let described = preview(shared, app, Subject::Commit(question)).await?.commit.unwrap_or_default();
    let date = if described.time == 0 { None } else { Timestamp::from_second(described.time).ok() };
    Ok(Metadata::new(repository, commit, &described.author, date, &described.message))
}

/// The repo-watcher holds the render to the Application's project: its repositories, and its rules for signatures.
pub async fn render(shared: &Shared, app: &Admitted, commit: &str) -> Result<Folder, DryError> {
    let question = DryRenderQuestion {
        source_hydrator_json: app.admission.spec_json.clone(),
        commit: commit.to_owned(),
        hard: app.member.is_hard(),
    };
    let desired = preview(shared, app, Subject::DryRender(question)).await?.desired.unwrap_or_default();
    if !desired.error.is_empty() {
        return Err(DryError::Source(desired.error));
    }
    let bundle = shared.bus.bundles(&app.admission.address.cluster).get(&desired.bundle).await?;
    let manifests = swell_pool::try_run(&app.member.project, move || bundle.unpack()).await??;
    let damaged = desired.passed_over.iter().find(|file| !file.problem.is_empty());
    Ok(Folder {
        member: Member::clone(&app.member),
        manifests,
        source_type: desired.source_types.first().cloned().unwrap_or_default(),
        is_unstable: !desired.kept_fields.is_empty(),
        damage: damaged.map(|file| format!("the file {} {}", file.path, file.problem)),
    })
}
