//! Requests to Git servers, under Argo CD's names.

use std::time::Instant;

use swell_render::Result;
use swell_telemetry::metrics::{Counters, Histograms, without_login};

use crate::access::Remote;

static REQUESTS: Counters =
    Counters::new("argocd_git_request_total", "Requests to Git servers.", &["repo", "request_type"]);
static SECONDS: Histograms = Histograms::new(
    "argocd_git_request_duration_seconds",
    "How long requests to Git servers take.",
    &["repo", "request_type"],
    &[0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 20.0],
);
// Argo CD also labels these with the revision, which makes a series for every commit.
static FAILED_FETCHES: Counters = Counters::new("argocd_git_fetch_fail_total", "Fetches that failed.", &["repo"]);
static FAILED_LISTINGS: Counters =
    Counters::new("argocd_git_lsremote_fail_total", "Listings of refs that failed.", &["repo"]);

/// `command` is `fetch` or `ls-remote`.
pub async fn measure<T>(remote: &Remote, command: &str, request: impl Future<Output = Result<T>>) -> Result<T> {
    let (repository, started) = (without_login(&remote.named), Instant::now());
    let result = request.await;
    REQUESTS.add(&[&repository, command], 1);
    SECONDS.observe(&[&repository, command], started.elapsed());
    let failures = if command == "fetch" { &FAILED_FETCHES } else { &FAILED_LISTINGS };
    failures.add(&[&repository], result.is_err().into());
    result
}
