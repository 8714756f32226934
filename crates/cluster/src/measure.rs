//! A count and a span for each request to an API server.

use http::Method;
use swell_telemetry::metrics::Counters;
use tracing::{Span, field::Empty, info_span};

/// Argo CD also labels these with the Application and the object's namespace, at many series for each.
static REQUESTS: Counters = Counters::new(
    "argocd_app_k8s_request_total",
    "Requests to Kubernetes API servers, without watches. The code is 0 if there was no answer.",
    &["server", "response_code", "verb", "resource_kind", "dry_run"],
);

/// This guard records one request in the metrics and in a span.
pub struct Measured<'a> {
    server: &'a str,
    verb: &'static str,
    plural: &'a str,
    is_dry_run: bool,
    span: Span,
}

impl<'a> Measured<'a> {
    pub fn start(server: &'a str, method: &Method, path: &'a str) -> Self {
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
        Self { server, verb, plural, is_dry_run, span }
    }

    pub fn end(self, code: u16) {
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
