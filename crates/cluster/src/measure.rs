//! A count and a span for each request to an API server.

use std::time::{Duration, Instant};

use http::Method;
use swell_telemetry::metrics::{Counters, Histograms};
use tracing::{Span, field::Empty, info_span};

/// Argo CD also labels these with the Application and the object's namespace, at many series for each.
static REQUESTS: Counters = Counters::new(
    "argocd_app_k8s_request_total",
    "Requests to Kubernetes API servers, without watches. The code is 0 if there was no answer.",
    &["server", "response_code", "verb", "resource_kind", "dry_run"],
);

const SECONDS: &[f64] = &[0.005, 0.1, 0.5, 2.0, 8.0, 30.0];
const BYTES: &[f64] = &[64.0, 512.0, 4096.0, 65536.0, 1048576.0, 16777216.0];

static RESULTS: Counters = Counters::new(
    "argocd_kubectl_requests_total",
    "Requests to Kubernetes API servers, by HTTP method. The code is 0 if there was no answer.",
    &["host", "method", "code"],
);
static DURATION: Histograms = Histograms::new(
    "argocd_kubectl_request_duration_seconds",
    "The time until an API server has answered a request in full.",
    &["host", "verb"],
    SECONDS,
);
static THROTTLED: Histograms = Histograms::new(
    "argocd_kubectl_rate_limiter_duration_seconds",
    "The time for which a request was held back, because its API server had answered 429.",
    &["host", "verb"],
    SECONDS,
);
static SENT: Histograms =
    Histograms::new("argocd_kubectl_request_size_bytes", "The size of a request's body.", &["host", "method"], BYTES);
static RECEIVED: Histograms =
    Histograms::new("argocd_kubectl_response_size_bytes", "The size of an answer's body.", &["host", "method"], BYTES);

/// This guard records one request in the metrics and in a span.
pub struct Measured<'a> {
    server: &'a str,
    method: &'a Method,
    verb: &'static str,
    start: Instant,
    plural: &'a str,
    is_dry_run: bool,
    span: Span,
}

impl<'a> Measured<'a> {
    pub fn start(server: &'a str, method: &'a Method, path: &'a str) -> Self {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let (plural, is_named) = subject(path);
        let verb = match *method {
            Method::POST => "Create",
            Method::PUT => "Update",
            Method::PATCH => "Patch",
            Method::DELETE => "Delete",
            _ if is_named => "Get",
            _ => "List",
        };
        let is_dry_run = query.contains("dryRun=");
        // A Lease's renewal belongs to no commit, and must not begin a trace every few seconds.
        let span = match Span::current().is_none() {
            true => Span::none(),
            false => info_span!(
                "request",
                otel.name = format!("{method} {plural}"),
                otel.kind = "client",
                otel.status_code = Empty,
                http.request.method = method.as_str(),
                http.response.status_code = Empty,
                url.path = path,
                server,
                dry_run = is_dry_run,
            ),
        };
        Self { server, method, verb, start: Instant::now(), plural, is_dry_run, span }
    }

    fn host(&self) -> &str {
        let address = self.server.split_once("://").map_or(self.server, |(_, rest)| rest);
        address.split(['/', '?']).next().unwrap_or_default()
    }

    /// Records the size of the request's body, and how long the request was held back.
    pub fn sending(&self, bytes: usize, held_back: Duration) {
        SENT.observe_value(&[self.host(), self.method.as_str()], bytes as f64);
        THROTTLED.observe(&[self.host(), self.verb], held_back);
    }

    /// `answer` holds the status code and the size of the body.
    pub fn end(self, answer: Option<(u16, usize)>) {
        let (host, method) = (self.host(), self.method.as_str());
        let code = answer.map_or(0, |(code, _)| code);
        if let Some((_, bytes)) = answer {
            RECEIVED.observe_value(&[host, method], bytes as f64);
        }
        DURATION.observe(&[host, self.verb], self.start.elapsed());
        RESULTS.add(&[host, method, &code.to_string()], 1);
        self.span.record("http.response.status_code", i64::from(code));
        // Absence and a lost race are answers that the caller expects.
        if !matches!(code, 200..300 | 404 | 409) {
            self.span.record("otel.status_code", "error");
        }
        let dry_run = if self.is_dry_run { "true" } else { "false" };
        REQUESTS.add(&[self.server, &code.to_string(), self.verb, self.plural, dry_run], 1);
    }
}

/// The plural that a path is about, and whether it names one object.
fn subject(path: &str) -> (&str, bool) {
    let segments: Vec<_> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
    match segments[..] {
        ["namespaces", _, plural, ref rest @ ..] | [plural, ref rest @ ..] => (plural, !rest.is_empty()),
        [] => ("", true),
    }
}
