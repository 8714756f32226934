//! A cold start: new Applications all at once, against the floor of applying the same objects directly.

use std::{
    num::NonZeroUsize,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_testbed::{Layout, wait_for};

use crate::{
    bench::{Bench, application, in_parallel, start_cluster},
    measure::{Calls, Memory, judge},
    workload::{self, is_available, object, verify},
};

const MAX_TIMES_THE_FLOOR: f64 = 3.0;
const MAX_MEGABYTES: f64 = 150.0;

/// Holds the flags of the command `cold`.
#[derive(clap::Args)]
pub struct ColdOptions {
    /// How many Applications, each of 10 objects in a namespace of its own
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "100")]
    applications: NonZeroUsize,

    /// How often to measure. The median ratio and the highest memory count
    #[arg(long, env = "SWELL_LOADTEST_RUNS", default_value = "3")]
    runs: NonZeroUsize,

    /// Measure `swell up` instead of a process for each service
    #[arg(long, env = "SWELL_LOADTEST_ONE_PROCESS")]
    one_process: bool,
}

pub fn run(options: &ColdOptions, binary: &Path) -> Result<()> {
    let names: Vec<_> = (0..options.applications.get()).map(|index| format!("service-{index:04}")).collect();
    let objects: Vec<_> = names.iter().flat_map(|name| workload::service(name)).collect();
    let cores = std::thread::available_parallelism()?;
    println!("{} Applications, {} objects, {cores} cores, {}\n", names.len(), objects.len(), binary.display());

    let layout = if options.one_process { Layout::UpWithNats } else { Bench::SEPARATE };
    let (mut ratios, mut peak) = (Vec::new(), 0.0_f64);
    for run in 1..=options.runs.get() {
        // Each gets a fresh cluster, and has the machine to itself.
        let floor = floor(&names, &objects)?;
        let (took, memory, calls) = through_swell(binary, layout, &names, &objects)?;
        let ratio = took.div_duration_f64(floor.applied);
        println!(
            "Run {run}: the floor applied in {:.2?} (available after {:.2?}); Swell was Synced and Healthy in {took:.2?}, {ratio:.2}x",
            floor.applied, floor.available
        );
        ratios.push(ratio);
        peak = peak.max(memory.peak());
        if run == options.runs.get() {
            println!("\n{memory}\n{calls}");
        }
    }
    ratios.sort_by(f64::total_cmp);
    let is_fast = judge("Time against the floor", ratios[ratios.len() / 2], MAX_TIMES_THE_FLOOR, "x");
    let is_small = judge("Peak memory of all services (PSS)", peak, MAX_MEGABYTES, " MB");
    ensure!(is_fast && is_small, "a target was missed");
    Ok(())
}

struct Floor {
    applied: Duration,
    /// Until the Deployments were, which Swell's time includes and `applied` does not.
    available: Duration,
}

fn floor(names: &[String], objects: &[Value]) -> Result<Floor> {
    let cluster = start_cluster()?;
    let api = cluster.admin_api("floor")?;
    let namespaces: Vec<_> = names.iter().map(|name| object("v1", "Namespace", name, json!({}))).collect();
    // Connecting and discovery are done before the clock starts, as they are for Swell.
    api.get("Namespace", "", "default")?;

    let start = Instant::now();
    for batch in [&namespaces, objects] {
        in_parallel(batch, |object| api.apply("floor", "", object).map(drop))?;
    }
    let applied = start.elapsed();
    wait_for("the Deployments", || Ok(api.list("Deployment", "")?.iter().all(is_available).then_some(())))?;
    let available = start.elapsed();
    verify(&api, objects)?;
    Ok(Floor { applied, available })
}

fn through_swell(
    binary: &Path,
    layout: Layout,
    names: &[String],
    objects: &[Value],
) -> Result<(Duration, Memory, Calls)> {
    let bench = Bench::start_as(binary, layout)?;
    let repository = bench.git.create("fleet")?;
    let file = |object: &Value| {
        (format!("{}/{}-{}.yaml", object.namespace(), object.kind(), object.name()), yaml::write(object))
    };
    let commit = repository.commit(objects.iter().map(file))?;
    let applications: Vec<_> = names.iter().map(|name| application(name, &repository, name)).collect();

    let (start, start_time) = (Instant::now(), Timestamp::now());
    bench.create(&applications)?;
    bench.converged(names.len(), &commit)?;
    let took = start.elapsed();
    verify(&bench.cluster.api, objects)?;
    Ok((took, Memory::of(&bench.swell)?, Calls::since(&bench, start_time)?))
}
