//! Memory from `/proc`, and API calls from the audit log.

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use swell_testbed::{AuditEntry, Daemon, Installation};

use crate::{
    bench::Bench,
    usage::{cpu_time, megabytes_in},
};

/// In MB of 10^6 bytes. The short-lived `git`, `helm` and `kustomize` processes are not counted.
pub struct Memory {
    services: Vec<Usage>,
    nats: Usage,
}

struct Usage {
    name: String,
    /// The most that was ever resident. The pages of the binary, which all services share, count in full.
    resident: f64,
    /// The same, with each page that is shared now divided among its users.
    proportional: f64,
}

impl Memory {
    pub fn of(swell: &Installation) -> Result<Self> {
        let services = swell.daemons(Installation::ALL)?.into_iter().map(Usage::of).collect::<Result<_>>()?;
        Ok(Self { services, nats: Usage::of(&swell.nats()?.daemon)? })
    }

    pub fn resident(&self, process: &str) -> f64 {
        self.services.iter().filter(|usage| usage.name == process).map(|usage| usage.resident).sum()
    }

    /// The sum of the services' peaks, which need not have come at one time, with the binary counted once.
    pub fn peak(&self) -> f64 {
        self.services.iter().map(|usage| usage.proportional).sum()
    }
}

impl Usage {
    fn of(daemon: &Daemon) -> Result<Self> {
        let id = daemon.id().with_context(|| format!("{} is not running", daemon.name()))?;
        let read = |file| std::fs::read_to_string(format!("/proc/{id}/{file}")).context("measuring memory needs Linux");
        let text = read("smaps_rollup")? + &read("status")?;
        let megabytes = |field| megabytes_in(&text, field);
        // The kernel keeps no peak of the proportional size, so what was given back since is added in full.
        let (resident, others_share) = (megabytes("VmHWM:")?, megabytes("Rss:")? - megabytes("Pss:")?);
        Ok(Self { name: daemon.name().into(), resident, proportional: resident - others_share })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resident = self.services.iter().map(|usage| usage.resident).sum();
        let all = Usage { name: "all services".into(), resident, proportional: self.peak() };
        writeln!(f, "{:<20} {:>7} {:>7}", "Peak memory, MB", "RSS", "PSS")?;
        for Usage { name, resident, proportional } in self.services.iter().chain([&all, &self.nats]) {
            writeln!(f, "  {name:<18} {resident:>7.1} {proportional:>7.1}")?;
        }
        Ok(())
    }
}

/// Requests to the API server: for each purpose, how many there were and how many were refused.
pub struct Calls(BTreeMap<String, (usize, usize)>);

impl Calls {
    pub fn since(bench: &Bench, start: Timestamp) -> Result<Self> {
        let user = &bench.swell.options.user;
        Ok(Self::of(&bench.cluster.audit.entries(|entry| entry.user == *user && entry.received >= start)?))
    }

    pub fn of(entries: &[AuditEntry]) -> Self {
        let mut calls = BTreeMap::<_, (usize, usize)>::new();
        for entry in entries {
            let (all, refused) = calls.entry(purpose(entry)).or_default();
            *all += 1;
            *refused += usize::from(entry.code >= 400);
        }
        Self(calls)
    }
}

fn purpose(entry: &AuditEntry) -> String {
    let target = match entry.resource.as_str() {
        "" => "discovery",
        own @ ("applications" | "leases" | "events" | "namespaces") => own,
        _ => "objects",
    };
    format!("{} {target}{}", entry.verb, if entry.dry_run { " (dry run)" } else { "" })
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.values().fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
        writeln!(f, "{:<30} {:>6} {:>10}", "API calls", "all", "4xx or 5xx")?;
        for (purpose, (all, refused)) in self.0.iter().chain([(&"total".to_owned(), &total)]) {
            writeln!(f, "  {purpose:<28} {all:>6} {refused:>10}")?;
        }
        Ok(())
    }
}

/// What Swell does while it should be doing nothing.
pub struct Idle {
    lasted: Duration,
    lease_calls: usize,
    /// All but leases, and watches that the server has ended.
    pub other_calls: usize,
    cpu: Duration,
}

impl Idle {
    /// Lets the Events of earlier work drain, then covers `activity` and `span` after it.
    pub fn over(bench: &Bench, span: Duration, activity: impl FnOnce() -> Result<()>) -> Result<Self> {
        let calls_since = |start| {
            bench.cluster.audit.entries(|entry| {
                entry.user == bench.swell.options.user && entry.received >= start && entry.verb != "watch"
            })
        };
        loop {
            let start = Timestamp::now();
            std::thread::sleep(Duration::from_secs(3));
            if !calls_since(start)?.iter().any(|entry| entry.resource == "events") {
                break;
            }
        }
        let services = bench.swell.daemons(Installation::ALL)?;
        let (start, clock, cpu_before) = (Timestamp::now(), Instant::now(), cpu_time(&services)?);
        activity()?;
        std::thread::sleep(span);
        let (lasted, cpu) = (clock.elapsed(), cpu_time(&services)? - cpu_before);
        let (leases, others): (Vec<_>, Vec<_>) =
            calls_since(start)?.into_iter().partition(|entry| entry.resource == "leases");
        others.iter().take(10).for_each(|entry| println!("  unexpected: {entry}"));
        Ok(Self { lasted, lease_calls: leases.len(), other_calls: others.len(), cpu })
    }
}

impl fmt::Display for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lasted, lease_calls, other_calls, cpu } = self;
        write!(
            f,
            "in {lasted:.0?}, {lease_calls} lease calls, {other_calls} other calls, {cpu:.0?} of CPU in all services"
        )
    }
}

pub fn median(mut durations: Vec<Duration>) -> Duration {
    durations.sort();
    durations.get(durations.len() / 2).copied().unwrap_or_default()
}

/// Prints how a figure compares with its target, and returns whether it is met.
pub fn judge(what: &str, figure: f64, most: f64, unit: &str) -> bool {
    let is_met = figure <= most;
    println!("{what}: {figure:.2}{unit} (target: at most {most}{unit}, {})", if is_met { "met" } else { "MISSED" });
    is_met
}
