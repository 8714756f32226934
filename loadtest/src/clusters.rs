//! What an idle cluster costs its shard, and how soon a dead shard's clusters are healed again.
//!
//! The clusters are one API server behind as many loopback proxies. The shard cannot tell: each has its
//! own Secret, connections, Lease, discovery, watches and Application.

use std::{ops::Range, path::Path, time::Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use swell_manifest::Object;
use swell_testbed::{Layout, Proxy, Signal, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE, application, cluster_secret, in_parallel},
    measure::{Memory, judge},
    workload::{deployment, object},
};

const MAX_MEGABYTES: f64 = 2.0;
const MAX_SECONDS: f64 = 20.0;
/// These come first, so that code and caches that all clusters share are not counted.
const WARM_UP: usize = 4;
/// Clusters are added in steps, or their first listings would swamp the one API server behind them all.
const STEP: usize = 10;

/// Holds the flags of the command `clusters`.
#[derive(clap::Args)]
pub struct ClustersOptions {
    /// How many clusters, each with one Application of a Deployment and a ConfigMap
    #[arg(long, env = "SWELL_LOADTEST_CLUSTERS", default_value = "60")]
    clusters: usize,
}

fn name(index: usize) -> String {
    format!("cluster-{index:03}")
}

pub fn run(options: &ClustersOptions, binary: &Path) -> Result<()> {
    ensure!(options.clusters > 0, "--clusters must be at least 1");
    let bench = Bench::start_as(binary, Layout::Separate { renderers: 1, shards: 2 })?;
    let (api, swell, total) = (&bench.cluster.api, &bench.swell, WARM_UP + options.clusters);
    // Paused, not stopped, so that its memory can still be read.
    swell.signal("shard-1", Signal::Pause)?;
    let repository = bench.git.create("fleet")?;
    let settings = object("v1", "ConfigMap", "settings", json!({ "data": { "option": "value" } }));
    let revision =
        repository.commit([("web.json", deployment("web").to_string()), ("settings.json", settings.to_string())])?;

    let proxies = (0..total).map(|_| Proxy::start(bench.cluster.url())).collect::<Result<Vec<_>>>()?;
    let add = |indexes: Range<usize>| {
        for index in indexes.clone() {
            let server = format!("https://{}", proxies[index].address());
            api.create(HUB_NAMESPACE, &cluster_secret(&bench.cluster, &swell.options.user, &name(index), &server)?)?;
            let mut app = application(&name(index), &repository, ".");
            app["spec"]["destination"] = json!({ "name": name(index), "namespace": name(index) });
            api.create(HUB_NAMESPACE, &app)?;
        }
        bench.converged(indexes.end, &revision).map(drop)
    };
    let of_shard = |memory: &Memory| -> f64 {
        ["planner-0", "applier-0", "health-assessor-0"].into_iter().map(|process| memory.resident(process)).sum()
    };
    add(0..WARM_UP)?;
    let before = of_shard(&Memory::of(swell)?);
    (WARM_UP..total).step_by(STEP).try_for_each(|first| add(first..total.min(first + STEP)))?;
    let memory = Memory::of(swell)?;
    println!("{total} clusters on one shard, all of them one API server behind loopback proxies\n\n{memory}");
    let megabytes = (of_shard(&memory) - before) / options.clusters as f64;
    let is_small = judge("Growth of the shard's peak, for each cluster", megabytes, MAX_MEGABYTES, " MB");

    let seconds = takeover(&bench, total)?;
    let is_quick = judge("From a shard's death until drift is healed on all its clusters", seconds, MAX_SECONDS, " s");
    ensure!(is_small && is_quick, "a target was missed");
    Ok(())
}

/// Lets the second shard take its part, kills it, and deletes a ConfigMap in every cluster.
fn takeover(bench: &Bench, total: usize) -> Result<f64> {
    let (api, swell) = (&bench.cluster.api, &bench.swell);
    swell.kill("shard-1")?;
    swell.launch("shard-1")?;
    let holder = format!("_{}_", swell.daemons("applier-1")?[0].id().unwrap_or_default());
    let held = || {
        let leases = api.list("Lease", "kube-system")?;
        anyhow::Ok(leases.iter().filter(|lease| lease.str_at("/spec/holderIdentity").contains(&holder)).count())
    };
    // Shards stop evening out when one has at most a quarter more than the other.
    let share = wait_for("the second shard's share", || Ok(Some(held()?).filter(|held| 9 * (held + 1) > 4 * total)))?;
    println!("A second shard joined and took {share} clusters");

    swell.signal("shard-1", Signal::Pause)?;
    let died = Instant::now();
    swell.kill("shard-1")?;
    let names: Vec<_> = (0..total).map(name).collect();
    in_parallel(&names, |name| api.delete("ConfigMap", name, "settings").map(drop))?;
    for name in &names {
        wait_for("the ConfigMap to come back", || api.get("ConfigMap", name, "settings"))?;
    }
    Ok(died.elapsed().as_secs_f64())
}
