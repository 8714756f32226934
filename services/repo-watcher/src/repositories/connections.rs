//! Tries whether a repository can be reached with its credentials, and remembers the result.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use swell_proto::{ConnectionState, ConnectionsQuestion, RepositorySecret};
use swell_registry::Client;
use swell_render::{Error, Result, without_userinfo};
use tokio::time::Instant;

use crate::{
    Shared,
    access::{Remote, url},
    config::Config,
    remote::packages,
};

const ATTEMPTS_AT_ONCE: usize = 16;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);
/// A question starts no attempt after this long, so that many servers that hang do not hold a list up.
const START_WITHIN: Duration = Duration::from_secs(10);
const SUCCESS_TTL: Duration = Duration::from_secs(3600);
const FAILURE_TTL: Duration = Duration::from_secs(60);

/// This says how a repository is spoken to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Protocol {
    Git,
    HelmIndex,
    Registry,
}

/// The key holds the credentials and the trusted certificates, so that a change to those is tried at once.
type Attempt = (Remote, Protocol);

/// Holds the last result for each stored repository, and when it expires.
#[derive(Default)]
pub struct Connections(Mutex<HashMap<Attempt, (Instant, ConnectionState)>>);

impl Connections {
    pub async fn states(&self, shared: &Shared, asked: ConnectionsQuestion) -> Vec<ConnectionState> {
        let (config, started) = (shared.config.borrow().clone(), Instant::now());
        self.0.lock().retain(|_, (expires, _)| *expires > started);
        let states = asked.repositories.into_iter().map(|secret| {
            let config = config.clone();
            async move {
                let (attempt, is_inherited) = match plan(&config, &secret) {
                    Ok(planned) => planned,
                    Err(error) => return state_now(Err(error)),
                };
                let state = self.state(shared, attempt, asked.may_be_cached, started).await;
                ConnectionState { is_inherited, ..state }
            }
        });
        stream::iter(states).buffered(ATTEMPTS_AT_ONCE).collect().await
    }

    async fn state(&self, shared: &Shared, attempt: Attempt, may_be_cached: bool, asked: Instant) -> ConnectionState {
        let known = self.0.lock().get(&attempt).map(|(_, state)| state.clone());
        match known {
            Some(state) if may_be_cached => return state,
            _ if asked.elapsed() > START_WITHIN => return ConnectionState::default(),
            _ => {}
        }
        let late = |_| {
            let silence = Error::transient(format!("it did not answer within {} s", ATTEMPT_TIMEOUT.as_secs()));
            Err(attempt.0.failure("reach", silence))
        };
        let result = tokio::time::timeout(ATTEMPT_TIMEOUT, connect(shared, &attempt)).await.unwrap_or_else(late);
        let expires = Instant::now() + if result.is_ok() { SUCCESS_TTL } else { FAILURE_TTL };
        let state = state_now(result);
        // Credentials that somebody only tries out are not kept.
        let mut states = self.0.lock();
        if may_be_cached || states.contains_key(&attempt) {
            states.insert(attempt, (expires, state.clone()));
        }
        state
    }
}

fn state_now(result: Result<()>) -> ConnectionState {
    ConnectionState {
        attempted_at: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64,
        error: result.err().map(|error| without_userinfo(&error.message)).unwrap_or_default(),
        is_inherited: false,
    }
}

/// What a render would use to reach the repository, and whether its credentials are a template's.
fn plan(config: &Config, secret: &RepositorySecret) -> Result<(Attempt, bool)> {
    let get = |key: &str| secret.data.get(key).map_or("", |value| value.trim());
    let named = get("url");
    url::check_plain(named)?;
    let is_registry = get("enableOCI") == "true" || named.starts_with("oci://") || !named.contains("://");
    let (protocol, respelt) = match get("type") {
        "" | "git" => (Protocol::Git, url::for_git(named)),
        "helm" if !is_registry => (Protocol::HelmIndex, format!("{}/", named.trim_end_matches('/'))),
        "helm" | "oci" if named.starts_with("oci://") => (Protocol::Registry, named.replacen("oci://", "", 1)),
        "helm" | "oci" => (Protocol::Registry, format!("oci://{named}")),
        other => return Err(Error::input(format!("unsupported repository type {other:?}: use git, helm or oci"))),
    };
    if protocol == Protocol::Git {
        url::check_git(named)?;
    }
    let (own, is_inherited) = config.credentials.access_with(&secret.data);
    let mirror = config.mirror_of(named).or_else(|| config.mirror_of(&respelt));
    let (url, access) = match mirror {
        Some(mirror) => (mirror.clone(), config.credentials.access(&mirror, get("project"))),
        None => (named.to_owned(), own),
    };
    if let Some(key) = access.unsupported_key() {
        return Err(Error::input(format!("{key} is not supported: use a password or a key")));
    }
    Ok(((Remote { named: named.to_owned(), url, access: Arc::new(access) }, protocol), is_inherited))
}

async fn connect(shared: &Shared, (remote, protocol): &Attempt) -> Result<()> {
    let remotes = &shared.remotes;
    match protocol {
        Protocol::Git => remotes.clones.of(remote).list_refs(remote, Some("HEAD")).await.map(drop),
        Protocol::HelmIndex => {
            let read = async |client: Client| client.helm_index(&remote.url, None).await.map(drop);
            packages::call(&remotes.clients, remote, read).await
        }
        Protocol::Registry => {
            let ping = async |client: Client| client.oci_ping(&remote.url).await;
            packages::call(&remotes.clients, remote, ping).await
        }
    }
}
