//! Benchmarks of a built `swell` binary against real servers on loopback. Each checks that the work was really done.

mod addons;
mod bench;
mod clusters;
mod cold;
mod compare;
mod converge;
mod drift;
mod fairness;
mod faults;
mod hub;
mod large;
mod listing;
mod measure;
mod monorepo;
mod set;
mod soak;
mod ui;
mod usage;
mod watching;
mod waves;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "swell-loadtest", about = "Benchmarks Swell on a local control plane. Fails if a target is missed")]
struct Cli {
    /// The binary to measure [default: the swell beside this program]
    #[arg(long, env = "SWELL_BINARY", global = true, value_name = "FILE")]
    swell: Option<PathBuf>,

    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Swell beside the floor, Argo CD and Flux: cold starts, commits, drift, restarts, memory and scale
    Compare(compare::CompareOptions),
    /// The real hub with simulated shards, at 50,000 Applications on 1,000 clusters
    Hub(hub::HubOptions),
    /// Many new Applications at once, against applying their objects directly
    Cold(cold::ColdOptions),
    /// The CPU time for each object of one Application of 3,000 against one of 300, and for healing one object
    Large(large::LargeOptions),
    /// What commits cost in one repository of many Applications: fetches, renders and time
    Monorepo(monorepo::MonorepoOptions),
    /// A shard's memory for each idle cluster, and the time to take over a dead shard's clusters
    Clusters(clusters::ClustersOptions),
    /// Folders of a local Git repository of your own, until they are Synced and Healthy
    Converge(converge::ConvergeOptions),
    /// One large ApplicationSet, against creating its Applications directly
    Set(set::SetOptions),
    /// Ten waves against ten applies in a row, and the cost of a thousand waiting operations
    Waves(waves::WavesOptions),
    /// Chains of eight Kustomizations and of eight profiles, and the renders of one chart for 100 clusters
    Addons(addons::AddonsOptions),
    /// The calls of a quiet fleet and of a busy status, and the time to repair drift
    Drift(drift::DriftOptions),
    /// The health-assessor's memory for each watched object
    Watching(watching::WatchingOptions),
    /// A page of a filtered list from the API, at 1,000 and at 10,000 Applications
    Listing(listing::ListingOptions),
    /// What 500 slow renders or syncs of one tenant add to another tenant's commit
    Fairness(fairness::FairnessOptions),
    /// In Chromium: the fleet's first paint at 100 and at 10,000 Applications, and a topology of 2,000 objects
    Ui(ui::UiOptions),
    /// Steady commits for an hour, with flat memory, streams and disk
    Soak(soak::SoakOptions),
    /// Commits while services, NATS, API servers, disks and links fail, and checks the guarantees
    Faults(faults::FaultsOptions),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let binary = cli.swell.unwrap_or(std::env::current_exe()?.with_file_name("swell"));
    let missing = || format!("there is no {}: run `cargo build --release`, or pass --swell", binary.display());
    let binary = std::fs::canonicalize(&binary).with_context(missing)?;
    match cli.benchmark {
        Benchmark::Compare(options) => compare::run(&options, &binary),
        Benchmark::Hub(options) => hub::run(&options, &binary),
        Benchmark::Monorepo(options) => monorepo::run(&options, &binary),
        Benchmark::Cold(options) => cold::run(&options, &binary),
        Benchmark::Large(options) => large::run(&options, &binary),
        Benchmark::Set(options) => set::run(&options, &binary),
        Benchmark::Clusters(options) => clusters::run(&options, &binary),
        Benchmark::Converge(options) => converge::run(&options, &binary),
        Benchmark::Waves(options) => waves::run(&options, &binary),
        Benchmark::Addons(options) => addons::run(&options, &binary),
        Benchmark::Drift(options) => drift::run(&options, &binary),
        Benchmark::Watching(options) => watching::run(&options, &binary),
        Benchmark::Fairness(options) => fairness::run(&options, &binary),
        Benchmark::Faults(options) => faults::run(&options, &binary),
        Benchmark::Soak(options) => soak::run(&options, &binary),
        Benchmark::Ui(options) => ui::run(&options, &binary),
        Benchmark::Listing(options) => listing::run(&options, &binary),
    }
}
