//! Follows one question.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_cluster::{Client, Resource, WriteOptions};
use swell_compile::{Question, Unknown};
use swell_proto::{PathsRequest, TrackRequest};
use swell_util::Backoff;
use tokio::time::{Instant, sleep};
use tonic::{Response, Status, Streaming};

use super::{Shared, answer::Answer, objects};
use crate::ask::{RESTART_TIMEOUT, WATCHER_UNREACHABLE};

/// For a cluster that answers. One that does not is tried every few seconds.
const PROBE_EVERY: Duration = Duration::from_secs(60);

pub async fn follow(shared: Arc<Shared>, question: Question, answer: Arc<Answer>) {
    match question {
        Question::Objects(objects) => objects::follow(&shared, &objects, &answer).await,
        Question::Revision { source_json, project, is_index, interval_seconds, nonce: _ } => {
            let request = TrackRequest { source_json, project, is_index, interval_seconds };
            let call = || {
                let (mut paths, request) = (shared.paths.clone(), request.clone());
                async move { paths.track(request).await }
            };
            stream(call, |found| (json!({"revision": found.revision, "name": found.name}), found.error), &answer).await;
        }
        Question::Files { repository, revision, project, prefix, pattern } => {
            let (include, prefixes) = (vec![pattern], vec![prefix]);
            let request = PathsRequest {
                repository,
                revision,
                project,
                wants_files: true,
                include,
                prefixes,
                ..Default::default()
            };
            let call = || {
                let (mut paths, request) = (shared.paths.clone(), request.clone());
                async move { paths.follow(request).await }
            };
            let file =
                |file: swell_proto::FoundPath| (file.path, swell_manifest::yaml::decode(&file.content).into_owned());
            stream(call, |found| (found.paths.into_iter().map(file).collect(), found.error), &answer).await;
        }
        Question::Probe { server, config } => {
            let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
            loop {
                let outcome = probe(&server, &config).await;
                let delay = if outcome.is_ok() { PROBE_EVERY } else { backoff.next_delay() };
                answer.set_one(outcome.map_err(Unknown::Failed));
                sleep(delay).await;
            }
        }
    }
}

/// `read` gives an answer's value, and its error or nothing.
async fn stream<A, F: Future<Output = Result<Response<Streaming<A>>, Status>>>(
    call: impl Fn() -> F,
    read: impl Fn(A) -> (Value, String),
    answer: &Answer,
) {
    let (mut backoff, mut lost_at) = (Backoff::default(), Instant::now());
    loop {
        if let Ok(response) = call().await {
            let mut messages = response.into_inner();
            while let Ok(Some(message)) = messages.message().await {
                backoff.reset();
                let (value, error) = read(message);
                answer.set_one(if error.is_empty() { Ok(value) } else { Err(Unknown::Failed(error)) });
            }
            lost_at = Instant::now();
        } else if lost_at.elapsed() > RESTART_TIMEOUT {
            answer.set_one(Err(Unknown::Failed(WATCHER_UNREACHABLE.into())));
        }
        backoff.wait().await;
    }
}

async fn probe(server: &str, config: &str) -> Result<Value, String> {
    let client = Client::with_credentials(server, config).await.map_err(|error| format!("its kubeconfig: {error}"))?;
    let reviews = Resource::new("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
    let everything = json!({"verb": "*", "group": "*", "resource": "*"});
    let review =
        json!({"apiVersion": reviews.api_version(), "kind": reviews.kind, "spec": {"resourceAttributes": everything}});
    let verdict = client.create(&reviews, &review, WriteOptions::default()).await.map_err(|error| error.message)?;
    if verdict["status"]["allowed"] != true {
        return Err("its kubeconfig is not a cluster administrator's: bind its user to cluster-admin".into());
    }
    let version = client.read("/version", "application/json").await.map_err(|error| error.message)?;
    Ok(json!({"version": version["gitVersion"]}))
}
