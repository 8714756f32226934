//! Follows, for the generator, the folders and files of a repository, or what a source resolves to.

use std::{
    future::pending,
    slice::from_ref,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{future::select_all, stream::BoxStream};
use swell_api::source::ApplicationSource;
use swell_proto::{FoundPath, PathsAnswer, PathsRequest, TrackAnswer, TrackRequest, paths_server::Paths};
use swell_render::{Application, Cause, Selection, without_userinfo};
use swell_service::rpc;
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::{
    Shared,
    config::Config,
    remote::{ClusterFacts, Lookup, ProbeContext},
    signatures::{CommitIds, Policies},
};

/// Serves the `Paths` calls. It starts before the hub's settings have been read, and answers once it has them.
#[derive(Clone, Default)]
pub struct PathService(pub Arc<OnceLock<Arc<Shared>>>);

type ReplyStream<A> = BoxStream<'static, Result<A, Status>>;

/// A request that is answered again whenever its answer changes.
trait FollowedRequest: Send + Sync + 'static {
    type Reply: Clone + PartialEq + Send + Sync + 'static;

    /// What it is about, and the project whose credentials it may use.
    fn subject(&self) -> swell_render::Result<(ApplicationSource, &str)>;

    /// Blocks.
    fn look(&self, source: &ApplicationSource, lookup: &Lookup) -> swell_render::Result<Self::Reply>;

    fn reply(found: Result<Self::Reply, String>, traceparent: String) -> Self::Reply;

    /// The patterns of the repositories that it may read; `None` if an administrator asks.
    fn allowed_repositories(&self) -> Option<&[String]> {
        None
    }

    /// How old an answer may get, where the usual polls are not enough.
    fn interval(&self) -> Option<Duration> {
        None
    }
}

#[tonic::async_trait]
impl Paths for PathService {
    type FollowStream = ReplyStream<PathsAnswer>;
    type TrackStream = ReplyStream<TrackAnswer>;

    async fn follow(&self, request: Request<PathsRequest>) -> Result<Response<Self::FollowStream>, Status> {
        self.serve(request)
    }

    async fn track(&self, request: Request<TrackRequest>) -> Result<Response<Self::TrackStream>, Status> {
        self.serve(request)
    }
}

impl PathService {
    fn serve<Q: FollowedRequest>(&self, request: Request<Q>) -> Result<Response<ReplyStream<Q::Reply>>, Status> {
        let shared = self.0.get().ok_or_else(|| Status::unavailable("the repo-watcher is starting"))?.clone();
        let (answers, stream) = mpsc::channel(1);
        let (trace, question) = (rpc::trace_of(&request), Arc::new(request.into_inner()));
        tokio::spawn(async move {
            tokio::select! {
                () = answers.closed() => {}
                () = follow(shared, question, trace, &answers) => {}
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(stream))))
    }
}

async fn follow<Q: FollowedRequest>(
    shared: Arc<Shared>,
    question: Arc<Q>,
    mut trace: TraceParent,
    answers: &mpsc::Sender<Result<Q::Reply, Status>>,
) {
    let (mut config, mut fresh_after, mut last) = (shared.config.clone(), Instant::now(), None);
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
    // Held until the next look has its own, or the probes would find no followers and end.
    let mut followed;
    loop {
        let permit = shared.planning.acquire(swell_pool::NO_PROJECT).await;
        let work = (
            shared.clone(),
            config.borrow_and_update().clone(),
            question.clone(),
            ProbeContext::new(fresh_after, None, trace.clone()),
        );
        let look = tokio::task::spawn_blocking(move || {
            let found = swell_pool::panics::catch(|| find(&work.0, &work.1, &*work.2, &work.3));
            (found.unwrap_or_else(|panicked| Err(panicked.into())), work.3)
        });
        let Ok((found, probe_context)) = permit.run(look).await else {
            return tracing::error!("following a source failed");
        };
        followed = probe_context.followed.into_inner();

        let cause = found.as_ref().err().map(|error| error.cause);
        let is_waiting = cause == Some(Cause::Waiting);
        if !is_waiting && last.as_ref() != Some(&found) {
            let found_in = probe_context.latest_change.into_inner().map(|(_, trace)| trace).unwrap_or_default();
            let shown = found.clone().map_err(|error| without_userinfo(&error.message));
            if answers.send(Ok(Q::reply(shown, found_in.as_str().to_owned()))).await.is_err() {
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
        // Not while waiting: with a server slower than the interval, no answer would ever be fresh enough.
        let due = if is_waiting { None } else { question.interval().map(|interval| fresh_after + interval) };
        tokio::select! {
                   () = changed => {}
                   Ok(()) = config.changed() => {}
                   () = backoff.wait(), if cause == Some(Cause::Transient) => {}
                   () = sleep_until(due.unwrap_or(fresh_after)), if due.is_some() => {
                       fresh_after = Instant::now();
        trace = TraceParent::default();
                   }
               }
    }
}

fn find<Q: FollowedRequest>(
    shared: &Shared,
    config: &Config,
    question: &Q,
    probe_context: &ProbeContext,
) -> swell_render::Result<Q::Reply> {
    let (source, project) = question.subject()?;
    let application = &Application { project: project.to_owned(), sources: vec![source], ..Default::default() };
    let (anywhere, facts) = (["*".to_owned()], &ClusterFacts::default());
    let allowed_repositories = question.allowed_repositories().unwrap_or(&anywhere);
    let lookup = Lookup {
        remotes: &shared.remotes,
        inputs: None,
        config,
        application,
        allowed_repositories,
        facts,
        probe_context,
    };
    question.look(&application.sources[0], &lookup)
}

impl FollowedRequest for PathsRequest {
    type Reply = PathsAnswer;

    fn subject(&self) -> swell_render::Result<(ApplicationSource, &str)> {
        let (repo_url, target_revision) = (self.repository.clone(), self.revision.clone());
        Ok((ApplicationSource { repo_url, target_revision, ..Default::default() }, &self.project))
    }

    fn look(&self, source: &ApplicationSource, lookup: &Lookup) -> swell_render::Result<PathsAnswer> {
        let Self { repository, revision, wants_files, include, exclude, prefixes, depth, .. } = self;
        let selection = Selection {
            repository,
            revision,
            wants_files: *wants_files,
            include,
            exclude,
            prefixes,
            depth: *depth,
            skips_submodules: self.skips_submodules,
        };
        let (commit, paths) = selection.find(lookup)?;
        let policies = Policies::read(&self.source_integrity_json)?;
        if let Some(refusal) = policies.refusal(lookup, from_ref(source), from_ref(&commit), CommitIds::AsWritten)? {
            return Ok(PathsAnswer { error: refusal.message, is_signature_refused: true, ..Default::default() });
        }
        let paths = paths.into_iter().map(|(path, content)| FoundPath { path, content }).collect();
        Ok(PathsAnswer { commit, paths, ..Default::default() })
    }

    fn allowed_repositories(&self) -> Option<&[String]> {
        self.is_bound.then_some(self.allowed_repositories.as_slice())
    }

    fn reply(found: Result<PathsAnswer, String>, traceparent: String) -> PathsAnswer {
        PathsAnswer { traceparent, ..found.unwrap_or_else(|error| PathsAnswer { error, ..Default::default() }) }
    }
}

impl FollowedRequest for TrackRequest {
    type Reply = TrackAnswer;

    fn subject(&self) -> swell_render::Result<(ApplicationSource, &str)> {
        let unreadable = |_| swell_render::Error::input("the source is not in the form of spec.source");
        Ok((serde_json::from_str(&self.source_json).map_err(unreadable)?, &self.project))
    }

    fn look(&self, source: &ApplicationSource, lookup: &Lookup) -> swell_render::Result<TrackAnswer> {
        let (revision, name) =
            if self.is_index { (lookup.index_digest(source.repo_url.trim())?, None) } else { lookup.pin(source)? };
        Ok(TrackAnswer { revision, name: name.unwrap_or_default(), ..Default::default() })
    }

    fn reply(found: Result<TrackAnswer, String>, traceparent: String) -> TrackAnswer {
        TrackAnswer { traceparent, ..found.unwrap_or_else(|error| TrackAnswer { error, ..Default::default() }) }
    }

    fn interval(&self) -> Option<Duration> {
        (self.interval_seconds > 0).then(|| Duration::from_secs(self.interval_seconds.into()))
    }
}
