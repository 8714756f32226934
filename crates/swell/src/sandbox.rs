//! `swell sandbox`: the demo's control plane alone.

use std::path::Path;

use anyhow::{Context, Result};
use swell_testbed::{Cluster, ClusterOptions};

use crate::{signals::StopSignals, state::write_private};

pub async fn run(folder: &Path) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    // An earlier run's would pass for a sign that this one is ready.
    let _ = std::fs::remove_file(folder.join("kubeconfig"));
    let cluster = tokio::task::block_in_place(|| Cluster::start(ClusterOptions::default()))?;
    let path = write_private(folder, "kubeconfig", &std::fs::read_to_string(cluster.admin_kubeconfig("admin")?)?)?;
    eprintln!("The cluster is at {}, and {} reaches it. Its Pods are simulated.", cluster.url(), path.display());
    signals.next().await;
    tokio::task::block_in_place(|| drop(cluster));
    Ok(std::fs::remove_file(path)?)
}
