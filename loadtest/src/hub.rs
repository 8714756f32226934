//! A fleet too large for one machine: the real hub services, NATS and API server, with simulated shards.
//!
//! A simulated shard reads each Intent, each Desired and its manifests from the bus, and at once reports them Synced
//! and Healthy. It has no cluster and runs no operation.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use swell_bus::{Address, Bus, Outbox, Update, stage};
use swell_manifest::{Object, ObjectKey, yaml};
use swell_proto::{Comparison, Desired, Heartbeat, Intent, Report};
use swell_testbed::{Installation, InstallationOptions, Port};

use crate::{
    bench::{Bench, HUB_NAMESPACE, application, cluster_secret, in_parallel},
    usage::Spending,
    workload,
};

const SECRET: &str = "known to the simulated shards";
const READS_AT_ONCE: usize = 64;
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Holds the flags of the command `hub`.
#[derive(clap::Args)]
pub struct HubOptions {
    /// How many clusters
    #[arg(long, env = "SWELL_LOADTEST_CLUSTERS", default_value = "1000")]
    clusters: usize,

    /// How many Applications each has, all from one repository, of 10 objects each
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "50")]
    applications: usize,
}

/// A report that a simulated shard has made.
struct Reported {
    name: String,
    revision: String,
    /// It has other manifests than before.
    is_changed: bool,
}

pub fn run(options: &HubOptions, binary: &Path) -> Result<()> {
    ensure!(options.clusters > 0 && options.applications > 0, "--clusters and --applications must be at least 1");
    let mut installation = InstallationOptions::new(binary, Bench::SEPARATE);
    installation.env.push(("SWELL_SECRET".into(), SECRET.into()));
    let bench = Bench::start_with(installation)?;
    bench.swell.stop("shard-0")?;
    let bus =
        swell_bus::Options { nats: Some(bench.swell.nats()?.url()), secret: Some(SECRET.into()), ..<_>::default() };
    let (runtime, (sender, reports)) = (tokio::runtime::Runtime::new()?, mpsc::channel());
    let bus = runtime.block_on(Bus::connect(&bus))?;
    runtime.spawn(simulate(bus, sender));

    let repository = bench.git.create("fleet")?;
    let services: Vec<_> = (0..options.applications).map(|index| format!("service-{index:03}")).collect();
    let file = |object: &Value| {
        (format!("{}/{}-{}.yaml", object.namespace(), object.kind(), object.name()), yaml::write(object))
    };
    let revision =
        repository.commit(services.iter().flat_map(|name| workload::service(name)).map(|object| file(&object)))?;
    // Nothing listens there, and nothing should dial it.
    let nowhere = Port::reserve()?;
    let clusters: Vec<_> = (0..options.clusters).map(|index| format!("cluster-{index:04}")).collect();
    in_parallel(&clusters, |name| {
        let secret = cluster_secret(&bench.cluster, "nobody", name, &format!("https://{}/{name}", nowhere.address()))?;
        bench.cluster.api.create(HUB_NAMESPACE, &secret).map(drop)
    })?;
    let apps: Vec<_> =
        clusters.iter().flat_map(|cluster| services.iter().map(move |service| (cluster, service))).collect();
    println!("{} Applications on {} simulated clusters\n", apps.len(), clusters.len());

    let daemons = [bench.swell.daemons(Installation::ALL)?, vec![&bench.swell.nats()?.daemon], bench.cluster.servers()];
    let mut spending = Spending::begin(daemons.into_iter().flatten().filter(|daemon| daemon.id().is_some()).collect())?;
    let start = Instant::now();
    in_parallel(&apps, |(cluster, service)| {
        let mut app = application(&format!("{cluster}-{service}"), &repository, service);
        app["spec"]["destination"] = json!({ "name": cluster, "namespace": service });
        bench.cluster.api.create(HUB_NAMESPACE, &app).map(drop)
    })?;
    note(start, "All Applications exist");
    await_reports(&reports, &revision, apps.len(), |_| {})?;
    note(start, "The shards have all manifests");
    bench.converged(apps.len(), &revision)?;
    note(start, "All statuses are written");
    spending.print()?;

    let mut changed = workload::service(&services[0]).swap_remove(0);
    changed["data"]["owner"] = "someone else".into();
    let (revision, mut changes) = (repository.commit([file(&changed)])?, 0);
    let start = Instant::now();
    bench.announce(&repository, &[file(&changed).0])?;
    await_reports(&reports, &revision, apps.len(), |report| {
        changes += usize::from(report.is_changed);
        if report.is_changed && changes == clusters.len() {
            note(start, "A commit to one Application of each cluster has reached the shards");
        }
    })?;
    note(start, "The shards have the new revision for all others");
    ensure!(changes == clusters.len(), "{changes} Applications got new manifests, and not {}", clusters.len());
    spending.print()
}

fn await_reports(
    reports: &mpsc::Receiver<Reported>,
    revision: &str,
    count: usize,
    mut see: impl FnMut(&Reported),
) -> Result<()> {
    let mut done = BTreeSet::new();
    while done.len() < count {
        let report = reports.recv_timeout(STALL_TIMEOUT);
        let report = report.with_context(|| format!("only {} of {count} Applications reached a shard", done.len()))?;
        if report.revision == revision && done.insert(report.name.clone()) {
            see(&report);
        }
    }
    Ok(())
}

fn note(start: Instant, what: &str) {
    println!("{what}: {:.1?}", start.elapsed());
}

#[derive(Default)]
struct Known {
    intent: Option<Arc<Intent>>,
    desired: Option<Arc<Desired>>,
    /// The digest of the manifests that were read last, and their objects as a status lists them.
    read: (String, String),
}

async fn simulate(bus: Bus, reported: mpsc::Sender<Reported>) {
    let (mut intents, mut desired, outbox) =
        (bus.subscribe(stage::INTENT), bus.subscribe(stage::DESIRED), bus.outbox());
    let (mut apps, mut clusters) = (HashMap::<Address, Known>::new(), BTreeSet::new());
    let (mut reads, mut seconds) = (FuturesUnordered::new(), tokio::time::interval(Duration::from_secs(1)));
    loop {
        let mut is_changed = false;
        let address = tokio::select! {
            update = intents.next(), if reads.len() < READS_AT_ONCE => {
                let Update::Put { address, event, .. } = update else { continue };
                clusters.insert(address.cluster.clone());
                if apps.entry(address.clone()).or_default().intent.replace(Arc::new(event)).is_some() {
                    continue;
                }
                address
            }
            update = desired.next(), if reads.len() < READS_AT_ONCE => {
                let Update::Put { address, event, .. } = update else { continue };
                apps.entry(address.clone()).or_default().desired = Some(Arc::new(event));
                address
            }
            Some((address, read)) = reads.next() => {
                match read {
                    Ok(read) => apps.entry(Address::clone(&address)).or_default().read = read,
                    Err(error) => println!("  reading manifests again: {error}"),
                }
                is_changed = true;
                address
            }
            _ = seconds.tick() => {
                let attended = clusters.iter().cloned().collect();
                bus.beat("simulated", &Heartbeat { attended, ..Heartbeat::default() }).await;
                continue;
            }
        };
        let Known { intent: Some(intent), desired: Some(desired), read } = &apps[&address] else { continue };
        if !desired.error.is_empty() {
            println!("  {}: {}", intent.name, desired.error);
        } else if read.0 == desired.bundle {
            report(&outbox, &address, intent, desired, &read.1);
            let _ =
                reported.send(Reported { name: intent.name.clone(), revision: desired.revisions.concat(), is_changed });
        } else {
            let (bundles, digest) = (bus.bundles(&address.cluster), desired.bundle.clone());
            reads.push(async move {
                let manifests = bundles.get(&digest).await.and_then(|bundle| bundle.unpack());
                (address, manifests.map(|manifests| (digest, resources(&manifests))))
            });
        }
    }
}

fn resources(manifests: &[Value]) -> String {
    let entry = |ObjectKey { group, kind, namespace, name }| json!({ "group": group, "version": "v1", "kind": kind, "namespace": namespace, "name": name, "status": "Synced" });
    Value::from_iter(manifests.iter().map(ObjectKey::of).map(entry)).to_string()
}

fn report(outbox: &Outbox, address: &Address, intent: &Intent, desired: &Desired, resources: &str) {
    let spec: Value = serde_json::from_str(&intent.spec_json).unwrap_or_default();
    let compared_to = json!({ "source": spec["source"], "destination": spec["destination"] });
    let comparison = Comparison {
        slot_id: desired.slot_id.clone(),
        sync_json: json!({ "status": "Synced", "revision": desired.revisions.concat(), "comparedTo": compared_to })
            .to_string(),
        health: "Healthy".into(),
        resources_json: resources.into(),
        source_types: desired.source_types.clone(),
        ..Comparison::default()
    };
    outbox.put(
        stage::REPORT,
        address,
        &Report { shard: "simulated".into(), comparison: Some(comparison), ..Report::default() },
    );
}
