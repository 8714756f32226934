//! Prometheus metrics. Each is declared beside the code that it measures, and appears when it is first used.

mod process;
mod queue;
mod table;

use std::{fmt::Write, sync::OnceLock};

pub use process::started;
pub use prometheus::TEXT_FORMAT;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, TextEncoder, core::Collector};
pub use queue::{Queue, Waiting};
pub use table::{Row, Table};

const VALID: &str = "a metric has a valid name, and is declared once";

/// Declares a family of counters, with one for each set of label values.
pub struct Counters {
    head: Head,
    all: OnceLock<IntCounterVec>,
}

/// Declares a family of histograms, with one for each set of label values.
pub struct Histograms {
    head: Head,
    buckets: &'static [f64],
    all: OnceLock<HistogramVec>,
}

struct Head {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
}

impl Counters {
    pub const fn new(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self { head: Head { name, help, labels }, all: OnceLock::new() }
    }

    /// Adding nothing makes the series appear, so that Prometheus can see its first increase.
    pub fn add(&self, labels: &[&str], count: usize) {
        let Head { name, help, labels: names } = self.head;
        let all = self.all.get_or_init(|| register(IntCounterVec::new(Opts::new(name, help), names)));
        all.with_label_values(labels).inc_by(count as u64);
    }
}

impl Histograms {
    pub const fn new(
        name: &'static str,
        help: &'static str,
        labels: &'static [&'static str],
        buckets: &'static [f64],
    ) -> Self {
        Self { head: Head { name, help, labels }, buckets, all: OnceLock::new() }
    }

    pub fn observe(&self, labels: &[&str], time: std::time::Duration) {
        self.observe_value(labels, time.as_secs_f64());
    }

    /// For a histogram of anything but time.
    pub fn observe_value(&self, labels: &[&str], value: f64) {
        let Head { name, help, labels: names } = self.head;
        let declare = || HistogramVec::new(HistogramOpts::new(name, help).buckets(self.buckets.into()), names);
        self.all.get_or_init(|| register(declare())).with_label_values(labels).observe(value);
    }

    pub fn forget(&self, labels: &[&str]) {
        self.all.get().map(|all| all.remove_label_values(labels));
    }
}

fn register<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect(VALID);
    prometheus::register(Box::new(collector.clone())).expect(VALID);
    collector
}

pub fn count_lookups(cache: &str, hits: usize, misses: usize) {
    static LOOKUPS: Counters =
        Counters::new("swell_cache_requests_total", "Lookups in a cache that spares work.", &["cache", "outcome"]);
    LOOKUPS.add(&[cache, "hit"], hits);
    LOOKUPS.add(&[cache, "miss"], misses);
}

/// For a label: anyone who can scrape can read it.
pub fn without_login(url: &str) -> String {
    swell_mask::without_logins(url)
}

/// Everything that this process measures, in [`TEXT_FORMAT`]. It takes a while for a large fleet.
pub fn page() -> String {
    let mut page = TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default();
    process::write(&mut page);
    queue::write(&mut page);
    table::write(&mut page);
    page
}

/// Each sample has its labels as they are printed. A metric with none is left out.
fn write_metric<L: AsRef<str>>(
    page: &mut String,
    (name, help): (&str, &str),
    samples: impl IntoIterator<Item = (L, f64)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    for (index, (labels, value)) in samples.into_iter().enumerate() {
        if index == 0 {
            let _ = writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
        let _ = writeln!(page, "{name}{} {value}", labels.as_ref());
    }
}
