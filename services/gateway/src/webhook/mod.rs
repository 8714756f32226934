//! `POST /api/webhook`. A push is passed on as a hint; the repo-watcher asks the repository what changed.

mod host;
mod payload;

use std::{
    sync::Arc,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use futures::StreamExt;
use swell_bus::{Address, Bus, stage};
use swell_manifest::Digest;
use tracing::field::Empty;

use crate::settings::Settings;
use host::Host;

/// Hosts give up after 10 to 30 seconds.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Bodies are held before their sender is known, so all together may be this many times the limit for one.
const BODIES_AT_ONCE: usize = 4;

/// A status, and a line for the host's delivery log.
type Refusal = (StatusCode, String);

struct Receiver {
    bus: Bus,
    settings: Settings,
    bytes_held: AtomicUsize,
}

pub fn routes(bus: Bus, settings: Settings) -> Router {
    let receiver = Receiver { bus, settings, bytes_held: AtomicUsize::new(0) };
    Router::new().route("/api/webhook", post(handle)).with_state(Arc::new(receiver))
}

#[tracing::instrument(name = "webhook", skip_all, fields(host = Empty))]
async fn handle(State(receiver): State<Arc<Receiver>>, headers: HeaderMap, body: Body) -> (StatusCode, String) {
    let late = |_| Err((StatusCode::SERVICE_UNAVAILABLE, format!("gave up after {} s", TIMEOUT.as_secs())));
    match tokio::time::timeout(TIMEOUT, receiver.receive(&headers, body)).await.unwrap_or_else(late) {
        Ok(answer) => (StatusCode::OK, format!("{answer}\n")),
        Err((status, reason)) => {
            tracing::warn!(status = status.as_u16(), reason, "refused a webhook");
            (status, format!("{reason}\n"))
        }
    }
}

impl Receiver {
    async fn receive(&self, headers: &HeaderMap, body: Body) -> Result<&'static str, Refusal> {
        let settings = self.settings.clone().current().await;
        let body = self.read(body, settings.payload_limit().map_err(|error| misconfigured(error.to_string()))?).await?;
        let host = Host::of(headers).ok_or_else(|| {
            malformed("the headers are not those of GitHub, GitLab, Bitbucket, Gitea, Gogs or Azure DevOps")
        })?;
        tracing::Span::current().record("host", host.name());
        if host.is_unsigned_ping(headers) {
            return Ok("ignored: not a push");
        }
        host.verify(headers, &body.bytes, &settings)?;
        let Some(mut pushed) = payload::read(host, headers, &body.bytes)? else { return Ok("ignored: not a push") };

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        pushed.received_at = now.as_micros().try_into().unwrap_or(u64::MAX);
        let repository = &pushed.repository_urls[0];
        let address = Address::new("_", Digest::of_bytes(repository).to_string());
        self.bus.publish(stage::PUSHED, &address, &pushed).await.map_err(|error| {
            (StatusCode::SERVICE_UNAVAILABLE, format!("cannot pass the push on to NATS: {error:#}"))
        })?;
        tracing::info!(repository, refs = pushed.refs.join(" "), "received a push");
        Ok("accepted")
    }

    async fn read(&self, body: Body, limit: usize) -> Result<HeldBody<'_>, Refusal> {
        let mut held = HeldBody { bytes: Vec::new(), total: &self.bytes_held };
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| malformed("the body was cut short"))?;
            held.bytes.extend_from_slice(&chunk);
            let total = held.total.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
            if held.bytes.len() > limit {
                let reason =
                    format!("the body is over {} MB; webhook.maxPayloadSizeMB in argocd-cm sets that", limit >> 20);
                return Err((StatusCode::PAYLOAD_TOO_LARGE, reason));
            }
            if total > limit * BODIES_AT_ONCE {
                return Err((StatusCode::SERVICE_UNAVAILABLE, "too many large webhooks at once".into()));
            }
        }
        Ok(held)
    }
}

/// Counts towards `total` until it is dropped.
struct HeldBody<'a> {
    bytes: Vec<u8>,
    total: &'a AtomicUsize,
}

impl Drop for HeldBody<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

fn malformed(reason: impl Into<String>) -> Refusal {
    (StatusCode::BAD_REQUEST, reason.into())
}

fn misconfigured(reason: String) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, reason)
}

/// Empty if it is absent or not text.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
