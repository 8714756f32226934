//! Follows the folders and files that git generators are made from.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{future::select_all, stream::BoxStream};
use swell_bus::{Backoff, rpc};
use swell_proto::{FoundPath, PathsAnswer, PathsRequest, paths_server::Paths};
use swell_render::{Application, Cause, Selection};
use swell_telemetry::TraceParent;
use tokio::{sync::mpsc, time::Instant};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::{
    Shared,
    config::Config,
    remote::{Asker, ClusterFacts, Lookup},
};

/// It is served before the hub's settings have been read, and answers once it has them.
#[derive(Clone, Default)]
pub struct PathService(pub Arc<OnceLock<Arc<Shared>>>);

type Answers = mpsc::Sender<Result<PathsAnswer, Status>>;

#[tonic::async_trait]
impl Paths for PathService {
    type FollowStream = BoxStream<'static, Result<PathsAnswer, Status>>;

    async fn follow(&self, request: Request<PathsRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let shared = self.0.get().ok_or_else(|| Status::unavailable("the repo-watcher is starting"))?.clone();
        let (answers, stream) = mpsc::channel(1);
        let (trace, request) = (rpc::trace_of(&request), Arc::new(request.into_inner()));
        tokio::spawn(async move {
            tokio::select! {
                () = answers.closed() => {}
                () = follow(shared, request, trace, &answers) => {}
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(stream))))
    }
}

async fn follow(shared: Arc<Shared>, request: Arc<PathsRequest>, trace: TraceParent, answers: &Answers) {
    let (mut config, fresh_after, mut last) = (shared.config.clone(), Instant::now(), None);
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
    // Held until the next look has its own, or the probes would find no followers and end.
    let mut followed;
    loop {
        let seat = shared.planning.take().await;
        let work = (
            shared.clone(),
            config.borrow_and_update().clone(),
            request.clone(),
            Asker::new(fresh_after, None, trace.clone()),
        );
        let look = tokio::task::spawn_blocking(move || (find(&work.0, &work.1, &work.2, &work.3), work.3));
        let Ok((found, asker)) = seat.run(look).await else { return tracing::error!("listing paths failed") };
        followed = asker.followed.into_inner();

        let cause = found.as_ref().err().map(|error| error.cause);
        if cause != Some(Cause::Waiting) && last.as_ref() != Some(&found) {
            let answer =
                found.clone().unwrap_or_else(|error| PathsAnswer { error: error.message, ..Default::default() });
            let found_in = asker.latest_change.into_inner().map(|(_, trace)| trace).unwrap_or_default();
            if answers.send(Ok(PathsAnswer { traceparent: found_in.as_str().to_owned(), ..answer })).await.is_err() {
                return;
            }
            last = Some(found);
        }
        if cause.is_none() {
            backoff.reset();
        }
        let changed = async {
            if followed.is_empty() {
                pending::<()>().await;
            }
            let _ = select_all(followed.iter_mut().map(|signal| Box::pin(signal.changed()))).await;
        };
        tokio::select! {
            () = changed => {}
            Ok(()) = config.changed() => {}
            () = backoff.wait(), if cause == Some(Cause::Passing) => {}
        }
    }
}

fn find(shared: &Shared, config: &Config, request: &PathsRequest, asker: &Asker) -> swell_render::Result<PathsAnswer> {
    let PathsRequest { repository, revision, project, wants_files, include, exclude, prefixes, depth } = request;
    let source = swell_api::source::ApplicationSource { repo_url: repository.clone(), ..Default::default() };
    let application = Application { project: project.clone(), sources: vec![source], ..Default::default() };
    // As in Argo CD: a set is the administrator's, and only its Applications are bound by sourceRepos.
    let (allowed_repositories, facts) = (&["*".to_owned()], &ClusterFacts::default());
    let lookup =
        Lookup { remotes: &shared.remotes, config, application: &application, allowed_repositories, facts, asker };
    let selection =
        Selection { repository, revision, wants_files: *wants_files, include, exclude, prefixes, depth: *depth };
    let (commit, paths) = selection.find(&lookup)?;
    Ok(PathsAnswer {
        commit,
        paths: paths.into_iter().map(|(path, content)| FoundPath { path, content }).collect(),
        ..Default::default()
    })
}
