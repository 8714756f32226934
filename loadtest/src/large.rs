//! What one large Application costs in CPU time, for each object, beside a small one.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{Daemon, Installation, wait_for};

use crate::{
    bench::{Bench, application},
    measure::judge,
    usage::cpu_time,
    workload::{object, verify},
};

const MAX_TIMES_THE_SMALL: f64 = 1.5;
const HEALS: u32 = 5;
/// The work is over when the services together spend at most [`IDLE`] in this time. It outlasts the pauses by which
/// they space their work on a large Application.
const QUIET: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_millis(100);

/// Holds the flags of the command `large`.
#[derive(clap::Args)]
pub struct LargeOptions {
    /// How many ConfigMaps the small Application has
    #[arg(long, default_value = "300")]
    small: usize,

    /// How many the large one has
    #[arg(long, env = "SWELL_LOADTEST_OBJECTS", default_value = "3000")]
    large: usize,
}

pub fn run(options: &LargeOptions, binary: &Path) -> Result<()> {
    let bench = Bench::start(binary)?;
    // The first Application pays for discovery, the Lease and the first listings.
    deploy(&bench, "warm-up", 10)?;
    let small = deploy(&bench, "small", options.small)?.div_f64(options.small as f64);
    let large = deploy(&bench, "large", options.large)?.div_f64(options.large as f64);

    let healing = measure(&bench, &format!("Healing {HEALS} objects of {}, one by one", options.large), || {
        (0..HEALS as usize).try_for_each(|index| heal(&bench, "large", index))
    })?;
    println!("\nCPU for each object: {small:.2?} of {}, {large:.2?} of {}", options.small, options.large);
    println!("CPU for healing one: {:.2?}", healing / HEALS);
    let is_linear = judge("The large against the small", large.div_duration_f64(small), MAX_TIMES_THE_SMALL, "x");
    ensure!(is_linear, "a target was missed");
    Ok(())
}

fn config_map(namespace: &str, index: usize) -> Value {
    let data = json!({ "owner": namespace, "config": format!("option-{index} = value\n").repeat(20) });
    let mut map = object("v1", "ConfigMap", &format!("settings-{index}"), json!({ "data": data }));
    map["metadata"]["namespace"] = namespace.into();
    map
}

fn deploy(bench: &Bench, name: &str, count: usize) -> Result<Duration> {
    let objects: Vec<_> = (0..count).map(|index| config_map(name, index)).collect();
    let repository = bench.git.create(name)?;
    let commit = repository.commit(objects.iter().map(|map| (format!("{}.json", map.name()), map.to_string())))?;
    let spent = measure(bench, &format!("One Application of {count} ConfigMaps"), || {
        bench.create(&[application(name, &repository, ".")])?;
        bench.converged(1, &commit).map(drop)
    })?;
    verify(&bench.cluster.api, &objects)?;
    Ok(spent)
}

fn heal(bench: &Bench, namespace: &str, index: usize) -> Result<()> {
    let (api, mut drifted) = (&bench.cluster.api, config_map(namespace, index));
    drifted["data"]["owner"] = "someone else".into();
    api.apply("drift", "", &drifted)?;
    wait_for("the repair", || {
        Ok(api.get("ConfigMap", namespace, drifted.name())?.filter(|live| live["data"]["owner"] == namespace))
    })?;
    settle(&bench.swell.daemons(Installation::ALL)?)
}

/// Prints what each service spends on the work and its aftermath, and returns the sum.
fn measure(bench: &Bench, what: &str, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let daemons = bench.swell.daemons(Installation::ALL)?;
    let times = || daemons.iter().map(|daemon| cpu_time(&[daemon])).collect::<Result<Vec<_>>>();
    let before = times()?;
    work()?;
    settle(&daemons)?;
    let spent: Vec<_> = times()?.into_iter().zip(before).map(|(after, before)| after - before).collect();
    let total = spent.iter().sum();
    println!("{what}: {total:.2?} of CPU");
    for (daemon, spent) in daemons.iter().zip(spent) {
        println!("  {:<30} {spent:>8.2?}", daemon.name());
    }
    Ok(total)
}

fn settle(daemons: &[&Daemon]) -> Result<()> {
    wait_for("the services to fall quiet", || {
        let before = cpu_time(daemons)?;
        std::thread::sleep(QUIET);
        Ok((cpu_time(daemons)? - before <= IDLE).then_some(()))
    })
}
