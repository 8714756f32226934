//! What the web UI costs in a real browser: the fleet's first paint in a small fleet and a large one, and a large topology.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use swell_testbed::Layout;

use crate::{
    bench::{Bench, application},
    measure::judge,
    workload::object,
};

const MAX_TIMES_THE_SMALL: f64 = 2.0;
/// What "usable" is taken to mean.
const MAX_SECONDS_TO_OPEN: f64 = 3.0;
const MAX_SECONDS_TO_RESPOND: f64 = 0.5;

/// Holds the flags of the command `ui`.
#[derive(clap::Args)]
pub struct UiOptions {
    #[arg(long, default_value_t = 100)]
    small: usize,
    #[arg(long, default_value_t = 10_000)]
    large: usize,
    /// In the topology
    #[arg(long, default_value_t = 2000)]
    objects: usize,
}

pub fn run(options: &UiOptions, binary: &Path) -> Result<()> {
    ensure!(options.small < options.large, "--small must be below --large");
    let (fleet, topology) = (fleet(options, binary)?, topology(options.objects, binary)?);
    ensure!(fleet && topology, "a target was missed");
    Ok(())
}

/// Runs `tests/measure.mjs` of the UI, which prints seconds by name.
fn measure(bench: &Bench, what: &str, count: usize) -> Result<Value> {
    let mut npm = swell_tools::ui::npm_with_browser(&bench.swell.url()?)?;
    npm.args(["run", "--silent", "measure", what, &count.to_string()]);
    Ok(serde_json::from_str(&swell_tools::output(
        npm.env("ARGOCD_AUTH_TOKEN", bench.swell.admin_token(&bench.cluster)?),
    )?)?)
}

/// The statuses are written once and left alone, so that the pipeline's work is not measured. One in ten is in trouble.
fn fleet(options: &UiOptions, binary: &Path) -> Result<bool> {
    let bench = Bench::start_as(binary, Layout::Up)?;
    let repository = bench.git.create("fleet")?;
    let make = |number: usize| {
        let mut app = application(&format!("app-{number}"), &repository, &format!("apps/{number}"));
        let (sync, health) = if number.is_multiple_of(10) { ("OutOfSync", "Degraded") } else { ("Synced", "Healthy") };
        let resource = |index| json!({ "kind": "Service", "name": format!("s{index}"), "status": sync, "health": { "status": health } });
        let resources: Value = (0..10).map(resource).collect();
        app["metadata"]["annotations"] = json!({ "argocd.argoproj.io/skip-reconcile": "true" });
        app["status"] = json!({ "sync": { "status": sync }, "health": { "status": health }, "resources": resources });
        app
    };
    let mut paints = Vec::new();
    for (from, size) in [(0, options.small), (options.small, options.large)] {
        bench.create(&(from..size).map(make).collect::<Vec<_>>())?;
        let seconds = measure(&bench, "fleet", size)?["paint"].as_f64().context("no time was printed")?;
        println!("{size} Applications: the first rows are painted after {:.0} ms", seconds * 1000.0);
        paints.push(seconds);
    }
    Ok(judge("First paint, large against small", paints[1] / paints[0], MAX_TIMES_THE_SMALL, "x"))
}

fn topology(count: usize, binary: &Path) -> Result<bool> {
    let bench = Bench::start_as(binary, Layout::Up)?;
    let repository = bench.git.create("large")?;
    let items: Value = (0..count).map(|index| object("v1", "ConfigMap", &format!("item-{index}"), json!({}))).collect();
    let commit =
        repository.commit([("all.json", json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string())])?;
    bench.create(&[application("large", &repository, ".")])?;
    bench.converged(1, &commit)?;

    let mut is_met = true;
    for (step, seconds) in measure(&bench, "topology", count)?.as_object().context("no times were printed")? {
        let most = if step == "open" { MAX_SECONDS_TO_OPEN } else { MAX_SECONDS_TO_RESPOND };
        is_met &=
            judge(&format!("{count} objects, {step}"), seconds.as_f64().context("a time is no number")?, most, " s");
    }
    Ok(is_met)
}
