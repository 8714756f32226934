//! Puts renders on their branch. No push is forced, so nobody's commit is ever lost.

mod clone;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use swell_access::{Credentials, Remote, url};
use swell_api::{Reason, hydrator::SourceHydrator};
use swell_hydration::{Commit, CommitError, Folder, Metadata, NOTES_REF, Style};
use swell_telemetry::metrics::{Counters, Histograms, without_login};
use tokio::sync::Mutex;

use self::clone::ScratchClone;
use crate::Shared;

/// For one run of `git`.
pub const TIMEOUT: Duration = Duration::from_secs(300);
/// Someone else may push between a fetch and a push.
const MAX_ATTEMPTS: usize = 3;

static COMMITS: Counters = Counters::new(
    "argocd_commitserver_commit_request_total",
    "Tries at putting hydrated manifests on a branch.",
    &["repo", "response_type"],
);
static SECONDS: Histograms = Histograms::new(
    "argocd_commitserver_commit_request_duration_seconds",
    "How long it takes to put hydrated manifests on a branch.",
    &["repo", "response_type"],
    &[0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 20.0],
);

/// Says why a branch does not have the renders. No message holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum PushError {
    #[error(transparent)]
    Address(swell_render::Error),
    #[error("the write Secret has {0}, which is not supported: use a password, a key or a GitHub App")]
    Unsupported(&'static str),
    #[error("{0}")]
    Git(String),
    #[error(
        "{0}. Pushing takes its credentials only from a Secret of the type repository-write or repo-write-creds, \
         and from a project's own only if all Applications of the branch are in that project"
    )]
    Refused(String),
    #[error(transparent)]
    Plan(#[from] CommitError),
    #[error(transparent)]
    Panicked(#[from] swell_pool::Panicked),
}

impl PushError {
    fn of_git(remote: &Remote, error: swell_render::Error) -> Self {
        let is_refusal = error.explanation.as_ref().is_some_and(|cause| cause.reason == Reason::RepositoryRefuses);
        let message = remote.failure("push to", error).message;
        if is_refusal { Self::Refused(message) } else { Self::Git(message) }
    }

    fn is_race(&self) -> bool {
        let signs = ["[rejected]", "cannot lock ref", "failed to update ref"];
        matches!(self, Self::Git(message) if signs.iter().any(|sign| message.contains(sign)))
    }
}

/// A mirror is only ever read, so the address is the one that the Application names.
pub fn remote(credentials: &Credentials, address: &str, project: &str) -> Result<Remote, PushError> {
    let address = address.trim();
    url::check_plain(address).and_then(|()| url::check_git(address)).map_err(PushError::Address)?;
    let access = credentials.access(address, project);
    if let Some(key) = access.unsupported_key() {
        return Err(PushError::Unsupported(key));
    }
    Ok(Remote { named: address.to_owned(), url: address.to_owned(), access: Arc::new(access) })
}

/// Asks the server whether it would take a push, and changes nothing.
pub async fn check(shared: &Shared, remote: &Remote) -> Result<(), PushError> {
    ScratchClone::new(shared, remote).await?.pretend_to_push().await
}

/// Returns the branch's commit, which is the one that it had if no manifest has changed. `project` is the one whose
/// own credentials may be used.
pub async fn commit(
    shared: &Shared,
    spec: &SourceHydrator,
    project: &str,
    folders: Vec<Folder>,
    dry: Metadata,
) -> Result<String, PushError> {
    let config = shared.config.borrow().clone();
    let remote = remote(&config.credentials(), spec.sync_repository(), project)?;
    let lock = shared.pushes.get_or_insert_with(&swell_policy::normalize_url(&remote.url), Mutex::default);
    let _turn = lock.lock().await;

    let (job, started) = (Arc::new(Job { folders, dry, style: config.style.clone() }), Instant::now());
    let mut result = attempt(shared, &remote, spec, &job).await;
    for _ in 1..MAX_ATTEMPTS {
        if result.as_ref().is_err_and(PushError::is_race) {
            result = attempt(shared, &remote, spec, &job).await;
        }
    }
    if result.is_err() {
        shared.app_tokens.forget(&remote);
    }
    let (repository, outcome) = (without_login(&remote.named), if result.is_ok() { "success" } else { "failure" });
    COMMITS.add(&[&repository, outcome], 1);
    SECONDS.observe(&[&repository, outcome], started.elapsed());
    result
}

struct Job {
    folders: Vec<Folder>,
    dry: Metadata,
    style: Style,
}

async fn attempt(shared: &Shared, remote: &Remote, spec: &SourceHydrator, job: &Arc<Job>) -> Result<String, PushError> {
    let [synced, pushed] =
        [spec.sync_source.target_branch.as_str(), spec.push_branch()].map(|branch| format!("refs/heads/{branch}"));
    let (clone, author) = (ScratchClone::new(shared, remote).await?, &job.style.author);
    let found = clone.fetch(&[&synced, &pushed, NOTES_REF]).await?;

    // A staging branch starts from the synced one, or the two could never be merged.
    let mut updates = Vec::new();
    let mut base = found.get(&pushed).or(found.get(&synced)).cloned();
    if synced != pushed && !found.contains_key(&synced) {
        let empty = Commit { message: "Initial commit\n".into(), files: Default::default() };
        let root = clone.commit(&synced, None, &empty, author).await?;
        updates.push(format!("{root}:{synced}"));
        base.get_or_insert(root);
    }

    let existing = match &base {
        Some(base) => clone.read_files(base, &swell_hydration::paths_to_read(&job.folders)).await?,
        None => Default::default(),
    };
    let (project, own) = (job.folders.first().map_or("", |folder| folder.member.project.as_str()), job.clone());
    let planned =
        swell_pool::try_run(project, move || swell_hydration::plan(&own.folders, &existing, &own.dry, &own.style));
    let tip = match planned.await?? {
        Some(commit) => clone.commit(&pushed, base.as_deref(), &commit, author).await?,
        // Without a base, every manifest is new.
        None => base.unwrap_or_default(),
    };
    if found.get(&pushed) != Some(&tip) {
        updates.push(format!("{tip}:{pushed}"));
    }
    if !updates.is_empty() {
        clone.push(&updates).await?;
    }
    // Not every host takes an atomic push, and a note must not name a commit that was refused.
    if clone.set_note(&tip, &job.dry.note(), author).await? {
        clone.push(&[format!("{NOTES_REF}:{NOTES_REF}")]).await?;
    }
    Ok(tip)
}
