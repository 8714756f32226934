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
        let megabytes = |field| {
            let line = text.lines().find_map(|line| line.strip_prefix(field));
            let kilobytes = line.with_context(|| format!("/proc has no {field}"))?.trim_end_matches("kB").trim();
            anyhow::Ok(kilobytes.parse::<f64>()? * 1024.0 / 1e6)
        };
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
