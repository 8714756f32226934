//! Folders and files, as the repo-watcher reports them.

use std::time::Duration;

use swell_proto::PathsRequest;
use swell_sets::{Answer, GitQuestion, Unknown};
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::time::Instant;

use super::Reply;
use crate::Shared;

/// A restart of the repo-watcher is no reason to report an error on every set.
pub const RESTART_TIMEOUT: Duration = Duration::from_secs(15);
pub const WATCHER_UNREACHABLE: &str =
    "cannot reach the repo-watcher: check that it runs, and its --repo-watcher-advertise";

pub async fn follow(shared: &Shared, question: &GitQuestion, reply: &Reply) {
    let GitQuestion {
        repository,
        revision,
        project,
        allowed_repositories,
        source_integrity,
        skips_submodules,
        wants_files,
        include,
        exclude,
        prefixes,
        depth,
    } = question.clone();
    let source = (repository.clone(), revision.clone());
    let request = PathsRequest {
        repository,
        revision,
        project,
        wants_files,
        include,
        exclude,
        prefixes,
        depth,
        is_bound: true,
        allowed_repositories,
        skips_submodules,
        source_integrity_json: source_integrity,
    };
    let (mut backoff, mut lost_at) = (Backoff::default(), Instant::now());
    loop {
        if let Ok(response) = shared.paths.clone().follow(request.clone()).await {
            let mut answers = response.into_inner();
            while let Ok(Some(answer)) = answers.message().await {
                backoff.reset();
                let trace = TraceParent::new(answer.traceparent);
                if answer.error.is_empty() {
                    let paths = answer.paths.into_iter().map(|found| (found.path, found.content.into())).collect();
                    reply.send_at(Ok(Answer::Paths(paths)), Some((source.clone(), answer.commit)), trace);
                } else if answer.is_signature_refused {
                    reply.send_at(Err(Unknown::Failed(signature_refusal(wants_files, &answer.error))), None, trace);
                } else {
                    reply.send_at(Err(Unknown::Failed(answer.error)), None, trace);
                }
            }
            lost_at = Instant::now();
            reply.withdraw();
        } else if lost_at.elapsed() > RESTART_TIMEOUT {
            reply.fail(WATCHER_UNREACHABLE);
        }
        backoff.wait().await;
    }
}

/// Clients look for the whole of Argo CD's wording.
fn signature_refusal(wants_files: bool, problems: &str) -> String {
    let step = if wants_files {
        "error retrieving Git files"
    } else {
        "error getting directories from repo: error retrieving Git Directories"
    };
    format!("error generating params from git: {step}: rpc error: code = Unknown desc = {problems}")
}
