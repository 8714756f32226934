//! Keeps a question answered, for as long as its set asks it.

mod decisions;
mod git;
mod hosts;
mod http;
mod paging;
mod plugin;
mod reply;

pub use git::{RESTART_TIMEOUT, WATCHER_UNREACHABLE};
pub use reply::{Board, Outcome, Reply};
use std::{sync::Arc, time::Duration};

use serde_json::Value;
use swell_api::names::{SECRET_TYPE, WRITE_SECRET_TYPES};
use swell_cluster::{Hub, Resource};
use swell_manifest::Object;
use swell_sets::{Answer, Question};
use swell_util::Backoff;
use tokio::{sync::broadcast, time::sleep};

use crate::Shared;

/// Argo CD's interval for Git hosts and plugins.
const POLL: Duration = Duration::from_secs(30 * 60);

/// The set on whose behalf a question is asked.
pub struct Asker {
    /// A Git host's token and certificates are read here, and nowhere else.
    pub namespace: String,
    pub name: String,
    /// A caller of the API has only sent it along, so it gets only the Secrets that are labelled for Git hosts.
    pub is_unstored: bool,
}

/// A failure says why a Git host or a plugin gave no answer.
pub struct Failure {
    message: String,
    /// The HTTP status, if that is the reason.
    status: Option<u16>,
    /// A rate limit: nothing may be asked for so long.
    pause: Option<Duration>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, status: None, pause: None }
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

pub async fn follow(shared: Arc<Shared>, asker: Asker, question: Question, reply: Reply) {
    let (shared, asker) = (&*shared, &asker);
    match &question {
        Question::Git(question) => git::follow(shared, question, &reply).await,
        Question::Decisions(decision) => decisions::follow(&shared.hub, decision, &reply).await,
        Question::Plugin(plugin) => {
            let ask = || plugin::ask(&shared.hub, &asker.name, plugin);
            poll(shared, plugin.requeue_after_seconds, None, &reply, ask).await;
        }
        Question::PullRequests { provider, host, may_be_absent, every } => {
            let ask = || hosts::pull_requests(shared, asker, *provider, host, *may_be_absent);
            poll(shared, *every, Some(&hosts::url_ending(*provider, host)), &reply, ask).await;
        }
        Question::Repositories { provider, host, filters, over_https, every } => {
            let ask = || hosts::repositories(shared, asker, *provider, host, filters, *over_https);
            poll(shared, *every, None, &reply, ask).await;
        }
    }
}

/// An interval of zero turns polling off. A webhook about a repository whose URL has this ending also asks again.
async fn poll<F: Future<Output = Result<Answer, Failure>>>(
    shared: &Shared,
    every: Option<u64>,
    url_ending: Option<&str>,
    reply: &Reply,
    ask: impl Fn() -> F,
) {
    let every = every.map_or(POLL, |seconds| if seconds == 0 { Duration::MAX } else { Duration::from_secs(seconds) });
    let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(180));
    loop {
        let mut pushes = shared.pushes.subscribe();
        let permit = reply.permits.acquire().await;
        let outcome = ask().await;
        drop(permit);
        let delay = match outcome {
            Ok(answer) => {
                reply.send(Ok(answer));
                backoff.reset();
                every
            }
            Err(Failure { message, pause, .. }) => {
                reply.fail(message);
                sleep(pause.unwrap_or_default()).await;
                if pause.is_some() { Duration::ZERO } else { backoff.next_delay().min(every) }
            }
        };
        let _ = tokio::time::timeout(delay, pushed(&mut pushes, url_ending)).await;
    }
}

async fn pushed(pushes: &mut broadcast::Receiver<Arc<Vec<String>>>, url_ending: Option<&str>) {
    let Some(ending) = url_ending.map(str::to_lowercase) else { return std::future::pending().await };
    let is_ours = |url: &String| url.to_lowercase().trim_end_matches(".git").ends_with(&ending);
    while pushes.recv().await.is_ok_and(|urls| !urls.iter().any(is_ours)) {}
}

/// Plugins and decisions are set up by administrators, so their objects are in the hub's namespace, whoever asks.
async fn object(hub: &Hub, resource: Resource, name: &str) -> Result<Value, String> {
    object_in(hub, resource, &hub.namespace, name).await
}

async fn object_in(hub: &Hub, resource: Resource, namespace: &str, name: &str) -> Result<Value, String> {
    let kind = &resource.kind;
    if name.is_empty() {
        return Err(format!("the {kind}'s name is missing"));
    }
    let found = hub.client.get(&resource, namespace, name).await;
    let found = found.map_err(|error| format!("cannot read {kind} {name}: {error}"))?;
    found.ok_or_else(|| format!("there is no {kind} {name} in {namespace}"))
}

fn required<'a>(config_map: &'a Value, key: &str) -> Result<&'a str, String> {
    let text = config_map["data"][key].as_str().map(str::trim).filter(|text| !text.is_empty());
    text.ok_or_else(|| format!("ConfigMap {} has no {key}", config_map.name()))
}

fn secret_key(secret: &Value, key: &str) -> Result<String, String> {
    if secret.label(SECRET_TYPE).is_some_and(|kind| WRITE_SECRET_TYPES.contains(&kind)) {
        return Err(format!("Secret {} holds credentials for writing, which only the hydrator may use", secret.name()));
    }
    crate::world::secret_text(secret, key).ok_or_else(|| format!("Secret {} has no key {key:?}", secret.name()))
}
