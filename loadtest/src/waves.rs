//! What waves cost: ten in a row against the same requests made directly, and a thousand that wait.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{AuditEntry, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE, application, in_parallel},
    measure::{Idle, judge, median},
    workload::{object, verify},
};

const WAVES: usize = 10;
const MAX_TIMES_THE_FLOOR: f64 = 3.0;

/// Holds the flags of the command `waves`.
#[derive(clap::Args)]
pub struct WavesOptions {
    /// How many syncs of ten waves to time. The median counts
    #[arg(long, env = "SWELL_LOADTEST_RUNS", default_value = "21")]
    runs: usize,

    /// How many operations to leave waiting
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "1000")]
    waiting: usize,

    /// For how many seconds to watch them
    #[arg(long, env = "SWELL_LOADTEST_SECONDS", default_value = "30")]
    seconds: u64,
}

fn in_wave(mut object: Value, namespace: &str, wave: usize) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object.set_annotation("argocd.argoproj.io/sync-wave", wave.to_string());
    object
}

fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({ "data": { "key": "value" } }))
}

pub fn run(options: &WavesOptions, binary: &Path) -> Result<()> {
    let bench = Bench::start(binary)?;
    let is_fast = ten_waves(&bench, options.runs)?;
    let is_quiet = waiting(&bench, options)?;
    ensure!(is_fast && is_quiet, "a target was missed");
    Ok(())
}

/// Both are read from the audit log: from the first dry run's arrival to the last apply's end.
fn ten_waves(bench: &Bench, runs: usize) -> Result<bool> {
    let (api, repository) = (&bench.cluster.api, bench.git.create("waves")?);
    let waves = |namespace: &str| {
        (0..WAVES).map(|wave| in_wave(config_map(&format!("wave-{wave}")), namespace, wave)).collect::<Vec<_>>()
    };
    let names: Vec<_> = (0..runs).map(|run| format!("waves-{run}")).collect();
    let files = names
        .iter()
        .flat_map(|name| waves(name))
        .map(|object| (format!("{}/{}.json", object.namespace(), object.name()), object.to_string()));
    let commit = repository.commit(files)?;

    for (done, name) in names.iter().enumerate() {
        let floor = format!("floor-{name}");
        for namespace in [name, &floor] {
            api.apply("floor", "", &object("v1", "Namespace", namespace, json!({})))?;
            wait_for("the namespace to settle", || api.get("ConfigMap", namespace, "kube-root-ca.crt"))?;
        }
        for dry_run in ["&dryRun=All", ""] {
            for object in waves(&floor) {
                let path = format!("{}?fieldManager=floor{dry_run}", api.path("ConfigMap", &floor, object.name())?);
                api.request("PATCH", &path, Some(("application/apply-patch+yaml", &object)))?;
            }
        }
        bench.create(&[application(name, &repository, name)])?;
        bench.converged(done + 1, &commit)?;
        verify(api, &waves(name))?;
    }

    let applies = bench.cluster.audit.entries(|entry| entry.verb == "patch" && entry.name.starts_with("wave-"))?;
    let took = |prefix: &str| {
        let span = |name: &String| {
            let own: Vec<&AuditEntry> =
                applies.iter().filter(|entry| entry.namespace == format!("{prefix}{name}")).collect();
            let (first, last) = own.first().zip(own.last()).context("no requests")?;
            anyhow::Ok(Duration::try_from(first.received.duration_until(last.completed))?)
        };
        names.iter().map(span).collect::<Result<Vec<_>>>().map(median)
    };
    let (floor, swell) = (took("floor-")?, took("")?);
    println!("Ten waves, median of {runs}: the floor {floor:.1?}, Swell {swell:.1?}");
    Ok(judge("Time against the floor", swell.div_duration_f64(floor), MAX_TIMES_THE_FLOOR, "x"))
}

/// Each waits for an Ingress to get an address, which nothing here gives it.
fn waiting(bench: &Bench, options: &WavesOptions) -> Result<bool> {
    let repository = bench.git.create("waiting")?;
    let names: Vec<_> = (0..options.waiting).map(|index| format!("waiting-{index}")).collect();
    let backend = json!({ "spec": { "defaultBackend": { "service": { "name": "none", "port": { "number": 80 } } } } });
    let file = |name: &String| {
        let objects = [
            in_wave(object("networking.k8s.io/v1", "Ingress", name, backend.clone()), "default", 0),
            in_wave(config_map(name), "default", 1),
        ];
        (format!("{name}/objects.json"), format!("{}\n{}", objects[0], objects[1]))
    };
    repository.commit(names.iter().map(file))?;
    let started = Instant::now();
    in_parallel(&names, |name| {
        let mut application = application(name, &repository, name);
        application["spec"]["destination"]["namespace"] = "default".into();
        bench.cluster.api.create(HUB_NAMESPACE, &application).map(drop)
    })?;
    bench.until(names.len(), |app| {
        app.str_at("/status/operationState/message").starts_with("waiting for healthy state")
    })?;
    println!("\n{} operations were waiting after {:.1?}", names.len(), started.elapsed());

    let idle = Idle::over(bench, Duration::from_secs(options.seconds), || Ok(()))?;
    println!("{idle}");
    Ok(judge("Calls other than leases and watches", idle.other_calls as f64, 0.0, ""))
}
