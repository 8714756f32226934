//! Gives freed memory back to the system. glibc's allocator would keep a process at its peak for good.

use std::time::Duration;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

const PERIOD: Duration = Duration::from_secs(2);
/// A process that has used less CPU time since the last trim has freed little.
const LEAST_WORK: Duration = Duration::from_millis(100);

pub async fn trim_forever() {
    let mut trimmed_at = Duration::ZERO;
    loop {
        tokio::time::sleep(PERIOD).await;
        if cpu_time() >= trimmed_at + LEAST_WORK {
            let started = std::time::Instant::now();
            let _ = tokio::task::spawn_blocking(trim).await;
            trimmed_at = cpu_time();
            // A large heap takes long to go through, and holds up allocations meanwhile.
            tokio::time::sleep(started.elapsed() * 100).await;
        }
    }
}

fn cpu_time() -> Duration {
    let used = getrusage(UsageWho::RUSAGE_SELF).map(|usage| usage.user_time() + usage.system_time());
    Duration::from_micros(used.map_or(0, |used| used.num_microseconds().unsigned_abs()))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn trim() {
    // SAFETY: it takes no pointer, and locks each arena while it releases the pages that are free.
    unsafe { nix::libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim() {}
