//! What is exposed about each watched cluster, under Argo CD's names.

use swell_telemetry::metrics::{Counters, Table};

pub static INFO: Table =
    Table::new("argocd_cluster_info", "A cluster that is watched.", &["server", "k8s_version", "name"]);
pub static KINDS: Table = Table::new("argocd_cluster_api_resources", "The kinds that are watched.", &["server"]);
pub static OBJECTS: Table =
    Table::new("argocd_cluster_api_resource_objects", "The objects that are watched.", &["server"]);
pub static EVENTS: Counters =
    Counters::new("argocd_cluster_events_total", "Changes that watches have reported.", &["server", "group", "kind"]);
