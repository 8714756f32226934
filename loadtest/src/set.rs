//! One large ApplicationSet, against the floor of creating the same Applications directly.

use std::{
    collections::HashSet,
    num::NonZeroUsize,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{TIMEOUT, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE, application},
    measure::judge,
    workload::object,
};

const MAX_TIMES_THE_FLOOR: f64 = 2.0;
const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";

/// Holds the flags of the command `set`.
#[derive(clap::Args)]
pub struct SetOptions {
    /// How many Applications, each from a folder that a git generator finds
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "1000")]
    applications: NonZeroUsize,
}

pub fn run(options: &SetOptions, binary: &Path) -> Result<()> {
    let names: Vec<_> = (0..options.applications.get()).map(|index| format!("service-{index:04}")).collect();
    println!("{} Applications, {} cores, {}\n", names.len(), std::thread::available_parallelism()?, binary.display());

    let floor = {
        let (bench, template, _) = prepare(binary, &names)?;
        let applications = names.iter().map(|name| serde_json::from_str(&template.to_string().replace(NAME, name)));
        let applications = applications.collect::<Result<Vec<Value>, _>>()?;
        time_until_created(&bench, &names, || bench.create(&applications))?
    };
    let (bench, template, url) = prepare(binary, &names)?;
    let generators = json!([{"git": {"repoURL": url, "directories": [{"path": "*"}]}}]);
    let spec = json!({"goTemplate": true, "generators": generators, "template": {"metadata": template["metadata"], "spec": template["spec"]}});
    let set = object("argoproj.io/v1alpha1", "ApplicationSet", "fleet", json!({"spec": spec}));
    let took = time_until_created(&bench, &names, || bench.cluster.api.create(HUB_NAMESPACE, &set).map(drop))?;
    println!("Created directly in {floor:.2?}; generated in {took:.2?}");

    let is_fast = judge("Time against the floor", took.div_duration_f64(floor), MAX_TIMES_THE_FLOOR, "x");
    let is_quiet = judge("Writes for the unchanged set", writes_when_unchanged(&bench, names.len())? as f64, 0.0, "");
    ensure!(is_fast && is_quiet, "a target was missed");
    Ok(())
}

const NAME: &str = "{{.path.basename}}";

/// A fresh Swell and repository, the Applications' template, and the repository's URL. The controller is stopped:
/// its work on the new Applications would slow both sides, and hide the generator's share.
fn prepare(binary: &Path, names: &[String]) -> Result<(Bench, Value, String)> {
    let bench = Bench::start(binary)?;
    bench.swell.kill("controller")?;
    let repository = bench.git.create("fleet")?;
    repository.commit(names.iter().map(|name| (format!("{name}/README"), name)))?;
    Ok((bench, application(NAME, &repository, NAME), repository.url().to_owned()))
}

fn time_until_created(bench: &Bench, names: &[String], create: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let events = bench.cluster.api.watch("Application", HUB_NAMESPACE)?;
    let mut missing: HashSet<_> = names.iter().map(String::as_str).collect();
    let start = Instant::now();
    create()?;
    while !missing.is_empty() {
        let event =
            events.recv_timeout(TIMEOUT).with_context(|| format!("{} Applications never came", missing.len()))?;
        let application = &event["object"];
        ensure!(application["spec"]["source"]["path"] == application.name(), "unexpected event: {event}");
        missing.remove(application.name());
    }
    Ok(start.elapsed())
}

/// A new generator process makes the whole set again. Taking the refresh annotation off shows that it has, and is not counted.
fn writes_when_unchanged(bench: &Bench, count: usize) -> Result<usize> {
    let api = &bench.cluster.api;
    let set = || Ok::<_, anyhow::Error>(api.get("ApplicationSet", HUB_NAMESPACE, "fleet")?.unwrap_or_default());
    wait_for("the set's status", || Ok((set()?["status"]["resourcesCount"] == count).then_some(())))?;

    let since = Timestamp::now();
    bench.swell.kill("generator")?;
    bench.swell.launch("generator")?;
    api.patch("ApplicationSet", HUB_NAMESPACE, "fleet", &json!({"metadata": {"annotations": {REFRESH: "true"}}}))?;
    wait_for("the refresh", || Ok(set()?.annotation(REFRESH).is_none().then_some(())))?;
    let user = &bench.swell.options.user;
    let writes = bench.cluster.audit.entries(|entry| {
        entry.user == *user && entry.received >= since && entry.is_write() && entry.group == "argoproj.io"
    })?;
    writes.len().checked_sub(1).context("the audit log lacks the removal of the refresh annotation")
}
