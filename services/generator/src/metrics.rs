//! What is exposed about each ApplicationSet, under Argo CD's names.

use std::time::Duration;

use serde_json::Value;
use swell_manifest::Object;
use swell_telemetry::metrics::{Histograms, Row, Table};

static INFO: Table =
    Table::new("argocd_appset_info", "An ApplicationSet.", &["namespace", "name", "resource_update_status"]);
static OWNED: Table =
    Table::new("argocd_appset_owned_applications", "The Applications that a set owns.", &["namespace", "name"]);
static RECONCILE: Histograms = Histograms::new(
    "argocd_appset_reconcile",
    "Seconds taken to bring a set's Applications up to date.",
    &["namespace", "name"],
    &[0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0],
);

/// A set's series. They go when it does.
pub struct Series {
    namespace: String,
    name: String,
    rows: Vec<Row>,
}

impl Series {
    pub fn of(set: &Value) -> Self {
        Self { namespace: set.namespace().into(), name: set.name().into(), rows: Vec::new() }
    }

    pub fn reconciled(&mut self, set: &Value, time: Duration) {
        let labels = [self.namespace.as_str(), &self.name];
        let mut conditions = set.list_at("/status/conditions").iter();
        let up_to_date = conditions.find(|condition| condition["type"] == "ResourcesUpToDate");
        let reason = up_to_date.map_or("Unknown", |condition| condition.str_at("/reason"));
        let owned = set.int_at("/status/resourcesCount").unwrap_or(set.list_at("/status/resources").len() as i64);
        self.rows = vec![INFO.row(&[labels[0], labels[1], reason], 1.0), OWNED.row(&labels, owned as f64)];
        RECONCILE.observe(&labels, time);
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        RECONCILE.forget(&[&self.namespace, &self.name]);
    }
}
