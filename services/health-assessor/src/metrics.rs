//! What is exposed about each watched cluster, under Argo CD's names.

use std::time::Duration;

use swell_telemetry::metrics::{Counters, Table};

use crate::cluster::Cluster;

static INFO: Table =
    Table::new("argocd_cluster_info", "A cluster that is watched.", &["server", "k8s_version", "name"]);
static KINDS: Table = Table::new("argocd_cluster_api_resources", "The kinds that are watched.", &["server"]);
static OBJECTS: Table = Table::new("argocd_cluster_api_resource_objects", "The objects that are watched.", &["server"]);
pub static EVENTS: Counters =
    Counters::new("argocd_cluster_events_total", "Changes that watches have reported.", &["server", "group", "kind"]);

const REFRESH: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn expose_forever(&self) {
        let _ = self.catalog.subscribe().wait_for(Option::is_some).await;
        let (server, mut _rows) = (self.client.server(), None);
        loop {
            _rows = {
                let state = self.state.lock();
                let (kinds, objects) = state.index.size();
                let info = INFO.row(&[server, &state.sources.version, &self.entry.name], 1.0);
                Some([info, KINDS.row(&[server], kinds as f64), OBJECTS.row(&[server], objects as f64)])
            };
            tokio::time::sleep(REFRESH).await;
        }
    }
}
