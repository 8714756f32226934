//! Swell, the floor and the peers at the same work, one after another, each on fresh clusters.

mod arena;
mod chart;
mod choice;
mod contenders;
mod fleet;
mod renderers;
mod results;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use swell_testbed::AuditEntry;

use self::{
    arena::Arena,
    choice::{Choice, Work},
    contenders::{Programs, USER, Who},
    fleet::Fleet,
    results::{Figure, Results},
};
use crate::{
    measure::Calls,
    usage::{self, cpu_time},
};

const HELM_CLUSTERS: usize = 3;
/// The larger fleet has so many times the Applications, and the Helm fleet such a part of them.
const SCALE: usize = 10;
const HELM_PART: usize = 5;
const COMMITS: usize = 100;
const DRIFTS: usize = 30;
/// A slow contender gets fewer commits or drifts, but never fewer than three.
const MAX_SERIES_TIME: Duration = Duration::from_secs(150);
/// From one change being applied to the next.
const PAUSE: Duration = Duration::from_millis(500);

/// Holds the flags of the command `compare`.
#[derive(clap::Args)]
pub struct CompareOptions {
    /// A folder with `argocd` and its `git-verify-wrapper.sh`, and with YAML files of its CRDs and argocd-cm. Needs redis-server on PATH
    #[arg(long, env = "SWELL_LOADTEST_ARGO_CD", value_name = "DIR")]
    argo_cd: Option<PathBuf>,

    /// A folder with `source-controller`, `kustomize-controller` and `helm-controller`, and with YAML files of their CRDs
    #[arg(long, env = "SWELL_LOADTEST_FLUX", value_name = "DIR")]
    flux: Option<PathBuf>,

    /// How many Applications. The Helm fleet has a fifth as many, and the large one ten times
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value = "1000")]
    applications: NonZeroUsize,

    /// How often to do it all
    #[arg(long, env = "SWELL_LOADTEST_RUNS", default_value = "1")]
    runs: NonZeroUsize,

    #[command(flatten)]
    choice: Choice,

    /// For how many seconds to watch the idle contenders
    #[arg(long, env = "SWELL_LOADTEST_SECONDS", default_value = "600")]
    idle: u64,

    /// Draw the results into this SVG file
    #[arg(long, env = "SWELL_LOADTEST_CHART", value_name = "FILE")]
    chart: Option<PathBuf>,
}

struct Comparison<'a> {
    options: &'a CompareOptions,
    programs: Programs,
    results: Results,
}

pub fn run(options: &CompareOptions, binary: &Path) -> Result<()> {
    let programs = Programs { swell: binary.into(), argo_cd: options.argo_cd.clone(), flux: options.flux.clone() };
    let mut comparison = Comparison { options, programs, results: Results::default() };
    let cores = std::thread::available_parallelism()?;
    println!("{} Applications, {cores} cores, {}\n", options.applications, binary.display());
    // What was measured is shown even if a later trial breaks down.
    let outcome = (0..options.runs.get()).try_for_each(|_| comparison.run());
    let results = comparison.results;
    println!("\n{results}");
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&results)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    outcome?;
    ensure!(results.meets_targets(), "a target was missed");
    Ok(())
}

impl Comparison<'_> {
    fn wants(&self, who: Who, work: Work) -> bool {
        self.programs.has(who) && self.options.choice.includes(who, work)
    }

    fn run(&mut self) -> Result<()> {
        use Work::*;
        let (count, mut resting) = (self.options.applications.get(), Vec::new());
        for who in Who::ALL {
            if [Cold, Drift, Restart, CommitToAll, CommitToOne, Idle, Scale]
                .into_iter()
                .any(|work| self.wants(who, work))
            {
                let (arena, fleet) = self.monorepo(who, count).with_context(|| who.name())?;
                if self.wants(who, Idle) {
                    arena.stop();
                    arena.clusters[0].down();
                    resting.push((who, arena, fleet));
                }
            }
        }
        self.idle(resting)?;
        for who in Who::ALL {
            if self.wants(who, Helm) {
                let fleet = Fleet::releases(count.div_ceil(HELM_PART), HELM_CLUSTERS)?;
                let arena = self.arena(who, &fleet)?;
                let took = arena.profiled(|| arena.cold(&fleet)).with_context(|| who.name())?;
                self.results.add(Figure::ColdHelm, who, took.as_secs_f64());
            }
        }
        if self.wants(Who::Swell, Renderers) {
            let gain = renderers::gain(&self.programs.swell, count.div_ceil(HELM_PART))?;
            self.results.add(Figure::TwoRenderers, Who::Swell, gain);
        }
        if self.wants(Who::Swell, Scale) {
            self.scale(count * SCALE)?;
        }
        Ok(())
    }

    fn arena(&self, who: Who, fleet: &Fleet) -> Result<Arena> {
        Arena::new(fleet, |clusters| self.programs.start(who, clusters))
    }

    fn monorepo(&mut self, who: Who, count: usize) -> Result<(Arena, Fleet)> {
        let mut fleet = Fleet::monorepo(count)?;
        let arena = self.arena(who, &fleet)?;
        let (took, peak) = arena.profiled(|| usage::with_peak(&arena.daemons(), || arena.cold(&fleet)))?;
        self.results.add(Figure::Cold, who, took.as_secs_f64());
        arena.settle()?;
        if who != Who::Floor {
            self.results.add(Figure::PeakMemory, who, peak);
            self.results.add(Figure::SettledMemory, who, usage::memory(&arena.daemons()));
        }

        if self.wants(who, Work::Drift) {
            let (mut releases, api) = (arena.releases(&fleet)?, arena.clusters[0].admin_api(USER)?);
            let times = series(DRIFTS, count, |index| {
                let app = &fleet.apps[index];
                let repair =
                    || if who == Who::Floor { api.apply(USER, "", &app.objects()[0]).map(drop) } else { Ok(()) };
                arena.drift(app, &mut releases, repair)
            })?;
            self.results.extend(Figure::Drift, who, times);
        }
        if self.wants(who, Work::Restart) {
            let restart = arena.restart(&fleet)?;
            self.results.add(Figure::Restart, who, restart.took.as_secs_f64());
            self.results.add(Figure::RestartWrites, who, restart.writes as f64);
            restart.renders.into_iter().for_each(|count| self.results.add(Figure::RestartRenders, who, count as f64));
        }
        if self.wants(who, Work::CommitToAll) {
            let mut releases = arena.releases(&fleet)?;
            let took = arena.profiled(|| arena.commit(&mut fleet, (0..count).collect(), &mut releases))?;
            self.results.add(Figure::CommitToAll, who, took.as_secs_f64());
            arena.contender.converged(&fleet)?;
            arena.settle()?;
        }
        if self.wants(who, Work::CommitToOne) {
            let mut releases = arena.releases(&fleet)?;
            let times = series(COMMITS, count, |index| arena.commit(&mut fleet, vec![index], &mut releases))?;
            self.results.add(Figure::CommitP99, who, results::percentile(&times, 99));
            self.results.extend(Figure::CommitP50, who, times);
        }
        arena.verify(&fleet)?;
        Ok((arena, fleet))
    }

    /// All at once, to save time. Each has its own API server, and CPU time does not suffer from company.
    fn idle(&mut self, resting: Vec<(Who, Arena, Fleet)>) -> Result<()> {
        if resting.is_empty() {
            return Ok(());
        }
        for (_, arena, fleet) in &resting {
            arena.clusters[0].up()?;
            // The answers show when the work of starting is over.
            arena.contender.ask_for_refresh(fleet)?;
            arena.start()?;
        }
        for (_, arena, fleet) in &resting {
            arena.contender.converged(fleet)?;
            arena.settle()?;
        }
        println!("At rest for {} s", self.options.idle);
        let cpu = || resting.iter().map(|(_, arena, _)| cpu_time(&arena.daemons())).collect::<Result<Vec<_>>>();
        let (since, before) = (Timestamp::now(), cpu()?);
        std::thread::sleep(Duration::from_secs(self.options.idle));
        for (((who, arena, fleet), before), after) in resting.iter().zip(before).zip(cpu()?) {
            let calls = arena.calls(since)?;
            println!("{} at rest\n{}", who.name(), Calls::of(&calls));
            // A sweep lists, and a watch is opened again when the server ends it.
            let is_upkeep = |call: &AuditEntry| call.resource == "leases" || ["list", "watch"].contains(&&*call.verb);
            self.results.add(Figure::IdleCpu, *who, (after - before).as_secs_f64());
            self.results.add(Figure::IdleCalls, *who, calls.iter().filter(|call| !is_upkeep(call)).count() as f64);
            arena.verify(fleet)?;
        }
        Ok(())
    }

    fn scale(&mut self, count: usize) -> Result<()> {
        let fleet = Fleet::monorepo(count)?;
        let arena = self.arena(Who::Swell, &fleet)?;
        let (took, peak) = arena.profiled(|| usage::with_peak(&arena.daemons(), || arena.cold(&fleet)))?;
        println!("Swell, {count} Applications: {took:.1?}, {peak:.0} MB");
        for (figure, base, large) in
            [(Figure::ScaleTime, Figure::Cold, took.as_secs_f64()), (Figure::ScaleMemory, Figure::PeakMemory, peak)]
        {
            let small = self.results.median(base, Who::Swell).context("scale needs Swell's cold start")?;
            self.results.add(figure, Who::Swell, large / SCALE as f64 / small);
        }
        Ok(())
    }
}

/// Times changes to Applications all over the fleet, plain and Kustomize in turn. In seconds.
fn series(most: usize, apps: usize, mut change: impl FnMut(usize) -> Result<Duration>) -> Result<Vec<f64>> {
    const STRIDE: usize = 379;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < most && (times.len() < 3 || start.elapsed() < MAX_SERIES_TIME) {
        times.push(change((times.len() + 1) * STRIDE % apps)?.as_secs_f64());
        std::thread::sleep(PAUSE);
    }
    Ok(times)
}
