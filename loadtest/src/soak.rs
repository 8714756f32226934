//! Steady commits for a long time, during which memory, streams and disk must stay flat.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use swell_manifest::Object;
use swell_testbed::{Change, Daemon, Installation};

use crate::{
    bench::{Bench, application},
    usage::megabytes_in,
    workload::{deployment, object},
};

/// Caches fill, and unused manifests are kept for a while, so only the last of these parts is judged.
const PARTS: usize = 3;
const GROWTH_ALLOWED: f64 = 0.05;

/// Holds the flags of the command `soak`.
#[derive(clap::Args)]
pub struct SoakOptions {
    /// How long to keep committing
    #[arg(long, env = "SWELL_LOADTEST_MINUTES", default_value = "60")]
    minutes: u64,

    /// Seconds from one commit to the next. Each changes one Application
    #[arg(long, env = "SWELL_LOADTEST_INTERVAL", default_value = "5", value_name = "SECONDS")]
    interval: u64,

    /// How many Applications share the repository
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "5")]
    applications: usize,
}

/// The samples of one size, in MB.
struct Series {
    samples: Vec<f64>,
    /// What it may grow by on top of [`GROWTH_ALLOWED`], since allocators and stores grow in steps.
    step: f64,
}

pub fn run(options: &SoakOptions, binary: &Path) -> Result<()> {
    ensure!(options.applications > 0, "--applications must be at least 1");
    let bench = Bench::start(binary)?;
    let repository = bench.git.create("soak")?;
    let names: Vec<_> = (0..options.applications).map(|index| format!("soak-{index}")).collect();
    let revision = repository.commit_to("main", names.iter().map(|name| manifests(name, 0)))?;
    bench.create(&names.iter().map(|name| application(name, &repository, name)).collect::<Vec<_>>())?;
    bench.converged(names.len(), &revision)?;

    let (started, mut commits, mut series) = (Instant::now(), 0, BTreeMap::<String, Series>::new());
    while started.elapsed() < Duration::from_secs(options.minutes * 60) {
        let next = Instant::now() + Duration::from_secs(options.interval);
        commits += 1;
        let name = &names[commits % names.len()];
        let revision = repository.commit_to("main", [manifests(name, commits)])?;
        bench.announce(&repository, &[])?;
        bench.converged(names.len(), &revision)?;
        let added = bench.cluster.api.get("ConfigMap", name, &format!("release-{commits}"))?;
        ensure!(added.is_some(), "{name} is said to be Synced, but commit {commits} is not deployed");

        let sizes = sample(&bench.swell)?;
        if commits % 20 == 0 {
            let sizes: Vec<_> = sizes.iter().map(|(name, size, _)| format!("{name} {size:.2}")).collect();
            println!("{:>5} s, {commits} commits: {}", started.elapsed().as_secs(), sizes.join(", "));
        }
        for (name, size, step) in sizes {
            series.entry(name).or_insert(Series { samples: Vec::new(), step }).samples.push(size);
        }
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }

    ensure!(commits >= PARTS, "{commits} commits are too few to judge: raise --minutes");
    println!("\n{commits} commits in {} minutes\n{:<28} {:>8} {:>8} {:>8}", options.minutes, "Peak MB", 1, 2, 3);
    for (name, series) in &series {
        let [first, second, third] = series.peaks();
        println!("{name:<28} {first:>8.2} {second:>8.2} {third:>8.2} {}", if series.is_flat() { "" } else { "GROWS" });
    }
    ensure!(series.values().all(Series::is_flat), "something grows");
    Ok(())
}

/// Each release rolls a Deployment, replaces a hook, adds an object and prunes one.
fn manifests(name: &str, release: usize) -> (String, Change) {
    let mut web = deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["image"] = format!("web:{release}").into();
    let data = json!({ "data": { "release": release.to_string() } });
    let mut added = object("v1", "ConfigMap", &format!("release-{release}"), data.clone());
    added.set_annotation("argocd.argoproj.io/sync-wave", "1");
    let mut hook = object("v1", "ConfigMap", "hook", data);
    hook.set_annotation("argocd.argoproj.io/hook", "PreSync");
    (format!("{name}/all.yaml"), Change::File(format!("{web}\n---\n{added}\n---\n{hook}\n").into()))
}

/// The name, the size and the step of everything that is watched.
fn sample(swell: &Installation) -> Result<Vec<(String, f64, f64)>> {
    let (nats, mut sizes) = (swell.nats()?, Vec::new());
    for daemon in swell.daemons(Installation::ALL)? {
        sizes.push((format!("memory of {}", daemon.name()), own_memory(daemon)?, 1.0));
        let state = disk_use(&swell.state_dir(daemon.name()));
        if state > 0.0 {
            sizes.push((format!("disk of {}", daemon.name()), state, 1.0));
        }
    }
    // Not the account's total, from which NATS 2.9 does not take what is purged by subject.
    let streams = nats.ask("$JS.API.STREAM.LIST")?;
    let bytes: i64 = streams.list_at("/streams").iter().filter_map(|stream| stream.int_at("/state/bytes")).sum();
    ensure!(bytes > 0, "NATS does not say what it stores: {streams}");
    sizes.push(("streams".into(), bytes as f64 / 1e6, 0.05));
    // NATS frees its files in blocks of up to 8 MiB.
    sizes.push(("disk of NATS".into(), disk_use(&nats.folder().join("store")), 8.4));
    Ok(sizes)
}

/// Leaves out the binary's pages, which the kernel loads and drops as it likes.
fn own_memory(daemon: &Daemon) -> Result<f64> {
    let id = daemon.id().with_context(|| format!("{} is not running", daemon.name()))?;
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).context("measuring memory needs Linux")?;
    megabytes_in(&status, "RssAnon:")
}

/// A file that goes away meanwhile counts as nothing.
fn disk_use(path: &Path) -> f64 {
    use std::os::unix::fs::MetadataExt;
    let own = path.symlink_metadata().map_or(0, |metadata| metadata.blocks() * 512) as f64 / 1e6;
    own + path.read_dir().into_iter().flatten().flatten().map(|entry| disk_use(&entry.path())).sum::<f64>()
}

impl Series {
    /// Peaks, since clones and NATS's files grow and are then tidied.
    fn peaks(&self) -> [f64; PARTS] {
        std::array::from_fn(|part| {
            let count = self.samples.len();
            self.samples[part * count / PARTS..(part + 1) * count / PARTS].iter().copied().fold(0.0, f64::max)
        })
    }

    fn is_flat(&self) -> bool {
        let [first, middle, last] = self.peaks();
        last <= first.max(middle) * (1.0 + GROWTH_ALLOWED) + self.step
    }
}

#[test]
fn a_leak_is_told_from_warming_up_and_from_a_saw() {
    let is_flat =
        |size: fn(f64) -> f64| Series { samples: (0..600).map(f64::from).map(size).collect(), step: 1.0 }.is_flat();
    assert!(is_flat(|commit| 10.0 + commit.min(150.0)));
    assert!(is_flat(|commit| 10.0 + commit % 280.0));
    assert!(!is_flat(|commit| 10.0 + commit * 0.01));
}
