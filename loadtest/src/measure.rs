//! Memory from `/proc`, and API calls from the audit log.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result};
use jiff::Timestamp;
use swell_testbed::{AuditEntry, Daemon, Installation};

use crate::bench::Bench;

/// In MB of 10^6 bytes. The short-lived `git`, `helm` and `kustomize` processes are not counted.
pub struct Memory {
    services: Vec<Usage>,
    nats: Usage,
}

struct Usage {
    name: String,
    /// The most that was ever resident. The pages of the binary, which all services share, count for each.
    peak: f64,
    /// What is resident now, with each shared page divided among its users.
    share: f64,
}

impl Memory {
    pub fn of(swell: &Installation) -> Result<Self> {
        let services = swell.daemons(Installation::ALL)?.into_iter().map(Usage::of).collect::<Result<_>>()?;
        Ok(Self { services, nats: Usage::of(&swell.nats()?.daemon)? })
    }

    /// The sum of the services' peaks, which is more than they ever held together.
    pub fn peak(&self) -> f64 {
        self.services.iter().map(|usage| usage.peak).sum()
    }
}

impl Usage {
    fn of(daemon: &Daemon) -> Result<Self> {
        let id = daemon.id().with_context(|| format!("{} is not running", daemon.name()))?;
        let megabytes = |file: &str, field: &str| {
            let path = format!("/proc/{id}/{file}");
            let text =
                std::fs::read_to_string(&path).with_context(|| format!("measuring memory needs Linux's {path}"))?;
            let line = text
                .lines()
                .find_map(|line| line.strip_prefix(field))
                .with_context(|| format!("{path} has no {field}"))?;
            anyhow::Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
        };
        Ok(Self {
            name: daemon.name().into(),
            peak: megabytes("status", "VmHWM:")?,
            share: megabytes("smaps_rollup", "Pss:")?,
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = self.services.iter().map(|usage| usage.share).sum();
        let all = Usage { name: "all services".into(), peak: self.peak(), share };
        writeln!(f, "{:<20} {:>9} {:>11}", "Memory, MB", "peak RSS", "PSS at end")?;
        for Usage { name, peak, share } in self.services.iter().chain([&all, &self.nats]) {
            writeln!(f, "  {name:<18} {peak:>9.1} {share:>11.1}")?;
        }
        Ok(())
    }
}

/// Swell's requests to the API server: for each purpose, how many there were and how many were refused.
pub struct Calls(BTreeMap<String, (usize, usize)>);

impl Calls {
    pub fn since(bench: &Bench, start: Timestamp) -> Result<Self> {
        let user = &bench.swell.options.user;
        let mut calls = BTreeMap::<_, (usize, usize)>::new();
        for entry in bench.cluster.audit.entries(|entry| entry.user == *user && entry.received >= start)? {
            let (all, refused) = calls.entry(purpose(&entry)).or_default();
            *all += 1;
            *refused += usize::from(entry.code >= 400);
        }
        Ok(Self(calls))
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

/// Prints how a figure compares with its target, and returns whether it is met.
pub fn judge(what: &str, figure: f64, most: f64, unit: &str) -> bool {
    let is_met = figure <= most;
    println!("{what}: {figure:.2}{unit} (target: at most {most}{unit}, {})", if is_met { "met" } else { "MISSED" });
    is_met
}
