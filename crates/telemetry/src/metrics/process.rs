//! What every Prometheus client says of its process. Only Linux gives all of it.

use std::{fs, sync::LazyLock};

use jiff::Timestamp;

use super::write_metric;

/// The unit of `/proc/self/stat`, which is the same on every architecture that Swell runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn started() -> Timestamp {
    static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
    *STARTED
}

pub(super) fn write(page: &mut String) {
    let metrics = [
        ("process_start_time_seconds", "When the process started, since 1970.", Some(started().as_second() as f64)),
        ("process_cpu_seconds_total", "CPU time used, without that of the tools it runs.", cpu_seconds()),
        ("process_resident_memory_bytes", "Memory in use.", resident_bytes()),
    ];
    for (name, help, value) in metrics {
        write_metric(page, (name, help), value.map(|value| ("", value)));
    }
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name, in parentheses, may hold spaces.
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}
