//! What watching for drift costs: a quiet fleet, a busy status, and the time to repair.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_testbed::wait_for;

use crate::{
    bench::{Bench, application},
    measure::{Idle, judge, median},
    workload::{self, verify},
};

const MAX_TIMES_ONE_APPLY: f64 = 5.0;
/// Long enough for a dry run or a status write that is wrongly due to have been made.
const AFTERMATH: Duration = Duration::from_secs(5);

/// Holds the flags of the command `drift`.
#[derive(clap::Args)]
pub struct DriftOptions {
    /// How many Applications, each of 10 objects
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "100")]
    applications: usize,

    /// For how many seconds to watch the quiet fleet
    #[arg(long, env = "SWELL_LOADTEST_SECONDS", default_value = "60")]
    seconds: u64,
}

pub fn run(options: &DriftOptions, binary: &Path) -> Result<()> {
    let bench = Bench::start(binary)?;
    let api = &bench.cluster.api;
    let names: Vec<_> = (0..options.applications).map(|index| format!("service-{index:04}")).collect();
    let objects: Vec<_> = names.iter().flat_map(|name| workload::service(name)).collect();
    let repository = bench.git.create("fleet")?;
    let file = |object: &Value| {
        (format!("{}/{}-{}.yaml", object.namespace(), object.kind(), object.name()), yaml::write(object))
    };
    let commit = repository.commit(objects.iter().map(file))?;
    bench.create(&names.iter().map(|name| application(name, &repository, name)).collect::<Vec<_>>())?;
    bench.converged(names.len(), &commit)?;

    let quiet = Idle::over(&bench, Duration::from_secs(options.seconds), || Ok(()))?;
    println!("A quiet fleet of {} Applications: {quiet}", names.len());
    let churn = || {
        for (beat, name) in (0..10).flat_map(|beat| names.iter().map(move |name| (beat, name))) {
            let condition = json!({ "type": "Beat", "status": "True", "reason": "Beat", "message": beat.to_string(), "lastTransitionTime": "2020-01-01T00:00:00Z" });
            api.patch_status("Service", name, name, &json!({ "conditions": [condition] }))?;
        }
        Ok(())
    };
    let busy = Idle::over(&bench, AFTERMATH, churn)?;
    println!("With {} status writes to its objects: {busy}", names.len() * 10);

    let (apply, repair) = repairs(&bench, &names)?;
    verify(api, &objects)?;
    println!("Median of {}: one apply {apply:.1?}, drift to repaired {repair:.1?}", names.len());
    let verdicts = [
        judge("Calls other than leases and watches", (quiet.other_calls + busy.other_calls) as f64, 0.0, ""),
        judge("Repair against one apply", repair.div_duration_f64(apply), MAX_TIMES_ONE_APPLY, "x"),
    ];
    ensure!(!verdicts.contains(&false), "a target was missed");
    Ok(())
}

/// The apply is the one that causes the drift, timed by its client. The repair is read from the audit
/// log, from that apply's end to the end of Swell's.
fn repairs(bench: &Bench, names: &[String]) -> Result<(Duration, Duration)> {
    let api = &bench.cluster.api;
    let mut applies = Vec::new();
    for (done, name) in names.iter().enumerate() {
        let mut drifted = workload::service(name).swap_remove(0);
        drifted["data"]["owner"] = "someone else".into();
        let start = Instant::now();
        api.apply("drift", "", &drifted)?;
        applies.push(start.elapsed());
        // Asking during the repair would slow it, and so would the status write of the one before.
        std::thread::sleep(Duration::from_millis(200));
        wait_for(&format!("repair {done}"), || {
            Ok(api.get("ConfigMap", name, drifted.name())?.filter(|live| live["data"]["owner"] == **name))
        })?;
    }
    let writes =
        bench.cluster.audit.entries(|entry| entry.is_write() && entry.succeeded() && entry.name == "settings-0")?;
    let repair = |name: &String| {
        let mut own = writes.iter().rev().filter(|entry| entry.namespace == *name);
        let (repair, drift) = own.next().zip(own.next()).context("no repair in the audit log")?;
        anyhow::Ok(Duration::try_from(drift.completed.duration_until(repair.completed))?)
    };
    Ok((median(applies), median(names.iter().map(repair).collect::<Result<_>>()?)))
}
