//! How long comparisons take, and commits until they are healthy.

use std::time::Duration;

use jiff::Timestamp;
use swell_proto::Desired;
use swell_reconcile::Spec;
use swell_telemetry::metrics::{self, Histograms};

static RECONCILE: Histograms = Histograms::new(
    "argocd_app_reconcile",
    "Seconds taken to compare an Application with its cluster.",
    &["namespace", "dest_server"],
    &[0.01, 0.05, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0],
);
static TO_HEALTHY: Histograms = Histograms::new(
    "swell_commit_to_healthy_seconds",
    "From a fetched change to an automatically synced Application being Synced and Healthy with it.",
    &["project"],
    &[0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0],
);

/// A `Rollout` remembers which manifests are being deployed, and since when, until they are healthy.
#[derive(Default)]
pub struct Rollout {
    bundle: String,
    since: Option<Timestamp>,
}

impl Rollout {
    /// Counts a comparison.
    pub fn see(&mut self, spec: &Spec, desired: &Desired, took: Duration, is_settled: bool) {
        RECONCILE.observe(&[&spec.scope.own_key.namespace, &spec.intent.server], took);
        if self.bundle != desired.bundle {
            self.bundle.clone_from(&desired.bundle);
            // A render from before this process may have been healthy for weeks.
            let requested = Timestamp::from_microsecond(desired.sequence as i64).ok();
            let is_automatic = spec.scope.spec.automated().is_some();
            self.since = requested.filter(|time| is_automatic && !is_settled && *time > metrics::started());
        }
        if let Some(since) = self.since.take_if(|_| is_settled) {
            let project = Some(spec.scope.spec.project.as_str()).filter(|name| !name.is_empty()).unwrap_or("default");
            TO_HEALTHY.observe(&[project], Timestamp::now().duration_since(since).try_into().unwrap_or_default());
        }
    }
}
