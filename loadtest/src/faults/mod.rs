//! Keeps committing while everything breaks, and holds the audit logs against the guarantees. See docs/faults.md.

mod check;
mod inject;
mod log;
mod scenes;
mod schedule;
mod stage;
mod workload;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use swell_testbed::{Nats, wait_for};

use self::{check::Journal, inject::Injector, log::Log, schedule::Fault, stage::Stage, workload::Workload};
use crate::measure::median;

const COMMIT_INTERVAL: Duration = Duration::from_secs(3);

/// Holds the flags of the command `faults`.
#[derive(clap::Args)]
pub struct FaultsOptions {
    /// Chooses the faults, their victims and how long they last
    #[arg(long, env = "SWELL_LOADTEST_SEED", default_value = "1")]
    seed: u64,

    /// How many faults
    #[arg(long, env = "SWELL_LOADTEST_FAULTS", default_value = "1000")]
    faults: usize,

    /// After so many faults, Swell must converge and fall quiet
    #[arg(long, default_value = "100", value_name = "FAULTS")]
    round: usize,

    /// From the start of one fault to the start of the next
    #[arg(long, default_value = "1200", value_name = "MILLISECONDS")]
    pace: u64,

    /// How long a commit may take beside the broken neighbours, with no other fault
    #[arg(long, default_value = "25", value_name = "SECONDS")]
    most_delay: u64,

    /// How long Swell must write nothing to count as quiet
    #[arg(long, default_value = "6", value_name = "SECONDS")]
    silence: u64,

    /// The binary that Swell upgrades itself to [default: the same]
    #[arg(long, value_name = "FILE")]
    upgrade_to: Option<PathBuf>,
}

struct Run<'a> {
    stage: &'a Stage,
    workload: &'a Workload<'a>,
    log: Log,
    journal: Journal,
    /// The faults that have been carried out.
    done: Vec<Fault>,
    /// From the end of each round's last fault until convergence.
    recoveries: Vec<Duration>,
}

/// Clears a flag when it is dropped, so that threads end however their scope does.
struct Until<'a>(&'a AtomicBool);

impl Drop for Until<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

pub fn run(options: &FaultsOptions, binary: &Path) -> Result<()> {
    ensure!(options.round > 0, "--round must be at least 1");
    let upgrade = options.upgrade_to.as_deref().unwrap_or(binary);
    let upgrade = upgrade.canonicalize().with_context(|| format!("there is no {}", upgrade.display()))?;
    let (started, stage) = (Instant::now(), Stage::start(binary)?);
    let workload = Workload::start(&stage)?;
    let folders = [stage.folder.path(), stage.hub.folder(), stage.target.folder()];
    println!("Seed {}. With SWELL_TESTBED_KEEP=1, the logs stay in {folders:?}", options.seed);
    let [most_delay, silence] = [options.most_delay, options.silence].map(Duration::from_secs);
    let mut run = Run {
        stage: &stage,
        workload: &workload,
        log: Log::open(&[&stage.hub, &stage.target])?,
        journal: Journal { most_delay, silence, ..Journal::default() },
        done: Vec::new(),
        recoveries: Vec::new(),
    };
    let goes_on = AtomicBool::new(true);
    let outcome = std::thread::scope(|scope| {
        let _until = Until(&goes_on);
        for cluster in [&stage.hub, &stage.target] {
            scope.spawn(|| workload.operate(&cluster.api, || goes_on.load(Relaxed)));
        }
        run.play(options, &upgrade)
    });
    let problems = run.problems()?;
    run.report(started.elapsed())?;
    problems.iter().take(20).for_each(|problem| println!("VIOLATION {problem}"));
    outcome?;
    ensure!(problems.is_empty(), "{} violations", problems.len());
    println!("No violation");
    Ok(())
}

impl Run<'_> {
    fn play(&mut self, options: &FaultsOptions, upgrade: &Path) -> Result<()> {
        let (mut random, injector) = (StdRng::seed_from_u64(options.seed), Injector::new(self.stage, self.workload));
        self.converge()?;
        ensure!(self.problems()?.is_empty(), "a guarantee is broken before any fault");
        println!("An applier is paused in the middle of a wave");
        self.depose_applier()?;
        ensure!(self.problems()?.is_empty(), "a guarantee is broken by a deposed applier");
        self.converge()?;
        println!("Swell upgrades itself");
        self.upgrade(upgrade)?;

        for faults in schedule::draw(options.faults, &mut random).chunks(options.round) {
            self.stage.nats.iter().try_for_each(Nats::save)?;
            self.workload.promote_stuck()?;
            self.storm(&injector, faults, Duration::from_millis(options.pace), &mut random)?;
            // No commit follows, since one could shake loose what is stuck.
            let ended = Instant::now();
            self.converge()?;
            self.recoveries.push(ended.elapsed());
            self.workload.terminate_stuck()?;
            self.fall_quiet()?;
            let problems = self.problems()?;
            problems.iter().take(20).for_each(|problem| println!("VIOLATION {problem}"));
            let (count, problems) = (self.done.len(), problems.len());
            println!(
                "{count} faults, {problems} violations. Converged in {:.0?}",
                self.recoveries[self.recoveries.len() - 1]
            );

            let committed = Timestamp::now();
            self.journal.calm_commits.push((self.workload.commit(false)?, committed));
            self.converge()?;
        }
        println!("The bus and all caches are wiped");
        self.wipe_everything()?;
        self.fall_quiet()
    }

    fn storm(&mut self, injector: &Injector, faults: &[Fault], pace: Duration, random: &mut StdRng) -> Result<()> {
        let (workload, goes_on, mut commits) =
            (self.workload, AtomicBool::new(true), StdRng::seed_from_u64(random.random()));
        std::thread::scope(|scope| {
            let until = Until(&goes_on);
            let committer = scope.spawn(|| {
                let mut is_broken = false;
                while goes_on.load(Relaxed) || is_broken {
                    is_broken = !is_broken && commits.random_ratio(1, 6);
                    workload.commit(is_broken)?;
                    // The hub may be down.
                    let _ = workload.turn_passing();
                    sleep(COMMIT_INTERVAL.mul_f64(commits.random_range(0.2..1.8)));
                }
                anyhow::Ok(())
            });
            let mut threads = Vec::new();
            for &fault in faults {
                let announce = move |victim: &str| {
                    println!("  {:.3} {:?} {victim}, {:.1?}", Timestamp::now(), fault.kind, fault.lasts)
                };
                threads.push((fault, scope.spawn(move || injector.inject(fault, announce))));
                sleep(pace);
            }
            for (fault, thread) in threads {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                self.done.push(fault);
            }
            drop(until);
            committer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn converge(&self) -> Result<()> {
        let mut obstacle = String::new();
        let converged = wait_for("convergence", || {
            self.stage.processes.iter().try_for_each(|process| self.stage.revive(process))?;
            sleep(Duration::from_millis(400));
            Ok(self.workload.check_converged().map_err(|error| obstacle = format!("{error:#}")).ok())
        });
        converged.context(obstacle)
    }

    /// Statuses and Events may trail behind convergence, but they must end.
    fn fall_quiet(&mut self) -> Result<()> {
        let (converged, silence) = (Timestamp::now(), self.journal.silence);
        let quiet = wait_for("Swell to fall quiet", || {
            // What is logged a moment late would break the silence afterwards.
            let now = Timestamp::now() - Duration::from_secs(1);
            let noise = self.log.read()?.iter().filter(|request| check::is_noise(request));
            let last = noise.map(|request| request.received).fold(converged, Timestamp::max);
            Ok((now > last + silence).then_some(now))
        });
        self.journal.calms.push(converged..quiet.as_ref().map_or_else(|_| Timestamp::now(), |now| *now));
        quiet.map(drop)
    }

    fn problems(&mut self) -> Result<Vec<String>> {
        self.journal.broken_releases = self.workload.history.lock().broken.clone();
        self.journal.releases = self.workload.history.lock().releases.clone();
        let violations = check::check(self.log.read()?, &self.journal);
        Ok(violations.iter().map(ToString::to_string).chain(self.stage.mishaps.lock().clone()).collect())
    }

    /// Says how much there was to check, since a Swell that does nothing breaks no guarantee.
    fn report(&mut self, lasted: Duration) -> Result<()> {
        let mut kinds = BTreeMap::<_, usize>::new();
        self.done.iter().for_each(|fault| *kinds.entry(fault.kind).or_default() += 1);
        println!("\n{} faults in {lasted:.0?}: {kinds:?}", self.done.len());
        let history = self.workload.history.lock();
        println!("{} commits, {} of them broken", history.release, history.broken.len());
        let requests = self.log.read()?;
        let writes: Vec<_> = requests.iter().filter(|write| check::is_deployment(write) && write.succeeded()).collect();
        let count = |is_counted: fn(&log::Request) -> bool| writes.iter().filter(|write| is_counted(write)).count();
        println!(
            "{} requests checked. Swell made {} writes: {} hooks, {} last waves, {} prunes, {} cascades",
            requests.len(),
            writes.len(),
            count(|write| write.name == workload::HOOK && write.code == 201),
            count(|write| write.name == workload::SECOND),
            count(|write| write.verb == "delete" && write.name.starts_with("release-")),
            count(|write| write.verb == "delete" && write.name == workload::PASSING),
        );
        let claims = requests.iter().filter(|request| request.by_swell && !request.synced_at.is_empty());
        println!("{} statuses said Synced", claims.count());
        let slowest = self.recoveries.iter().max().copied().unwrap_or_default();
        println!(
            "From the last fault to convergence: median {:.0?}, at most {slowest:.0?}",
            median(self.recoveries.clone())
        );
        Ok(())
    }
}
