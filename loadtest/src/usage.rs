//! The memory and CPU time of some processes and of the programs that they run, from `/proc`.

use std::{
    collections::BTreeSet,
    fs,
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

use anyhow::{Context, Result};
use swell_testbed::Daemon;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);

/// In MB. PSS, so that a binary that several processes share counts once.
pub fn memory(daemons: &[&Daemon]) -> f64 {
    let mut family: BTreeSet<_> = daemons.iter().filter_map(|daemon| daemon.id()).collect();
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut others: Vec<(u32, u32)> = ids.filter_map(|id| Some((id, stat_fields(id).ok()?[1].parse().ok()?))).collect();
    while let Some(child) = others.iter().position(|(_, parent)| family.contains(parent)) {
        family.insert(others.swap_remove(child).0);
    }
    // A program that has ended meanwhile takes nothing.
    let of = |id| megabytes_in(&fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?, "Pss:").ok();
    family.into_iter().filter_map(of).sum()
}

/// Does the work, and also returns the most memory that was seen meanwhile.
pub fn with_peak<T>(daemons: &[&Daemon], work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    std::thread::scope(|scope| {
        let (working, ended) = channel::<()>();
        let sampler = scope.spawn(move || {
            let mut peak = 0.0_f64;
            while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(memory(daemons));
            }
            peak.max(memory(daemons))
        });
        let result = work();
        drop(working);
        Ok((result?, sampler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })
}

/// Of the processes, and of the programs that they have run to their end.
pub fn cpu_time(daemons: &[&Daemon]) -> Result<Duration> {
    // Linux reports these to programs in hundredths of a second, whatever its own clock.
    let mut ticks = 0;
    for id in daemons.iter().filter_map(|daemon| daemon.id()) {
        ticks += stat_fields(id)?.iter().skip(11).take(4).map(|field| field.parse::<u64>()).sum::<Result<u64, _>>()?;
    }
    Ok(Duration::from_millis(ticks * 10))
}

/// What each of some processes has spent since the last look.
pub struct Spending<'a>(Vec<(&'a Daemon, Duration)>);

impl<'a> Spending<'a> {
    pub fn begin(daemons: Vec<&'a Daemon>) -> Result<Self> {
        daemons.into_iter().map(|daemon| Ok((daemon, cpu_time(&[daemon])?))).collect::<Result<_>>().map(Self)
    }

    pub fn print(&mut self) -> Result<()> {
        for (daemon, before) in &mut self.0 {
            let now = cpu_time(&[daemon])?;
            let spent = now - std::mem::replace(before, now);
            println!("  {:<30} {spent:>8.1?} of CPU {:>7.1} MB", daemon.name(), memory(&[daemon]));
        }
        Ok(())
    }
}

/// Those after the name, which may hold spaces. The second is the parent.
fn stat_fields(id: u32) -> Result<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    Ok(stat.rsplit_once(')').context("/proc has changed its format")?.1.split_whitespace().map(Into::into).collect())
}

/// Reads a line such as `Pss: 12 kB`.
pub fn megabytes_in(text: &str, field: &str) -> Result<f64> {
    let line =
        text.lines().find_map(|line| line.strip_prefix(field)).with_context(|| format!("/proc has no {field}"))?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

#[test]
fn a_programs_children_are_counted() {
    let folder = swell_testbed::Scratch::new("usage").unwrap();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "dd if=/dev/zero bs=50M count=1 | sleep 1000"]);
    let daemon = Daemon::new("shell", folder.path(), shell).unwrap();
    assert_eq!(memory(&[&daemon]), 0.0);
    daemon.start().unwrap();
    daemon.wait_until(|| memory(&[&daemon]) > 50.0).unwrap();
}
