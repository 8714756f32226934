//! Admits to NATS exactly the spokes that the cluster Secrets name.

use std::convert::Infallible;

use swell_bus::Bus;
use swell_cluster::{Connections, Hub};
use swell_credentials::Admission;

pub async fn admit(bus: &Bus, hub: Hub) -> anyhow::Result<Infallible> {
    let Some(admitter) = bus.spoke_admitter().await? else { return std::future::pending().await };
    let mut connections = Connections::new(hub);
    loop {
        let clusters = connections.clusters().await;
        let admit = |(cluster, signer): (&str, &str)| Admission { cluster: cluster.into(), signer: signer.into() };
        let admissions: Vec<_> = clusters.spokes().map(admit).collect();
        tokio::select! {
            failure = admitter.admit(&admissions) => return failure,
            () = connections.changed() => {}
        }
    }
}
