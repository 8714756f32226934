//! The runtime behind the blocking calls, and waiting on conditions.

use anyhow::{Result, bail};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

/// How long anything may take. It is only ever used up by a failure, so it suits a very busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("testbed").enable_all().build();
    runtime.expect("the test bed cannot start its threads")
});

/// Runs a future on the test bed's runtime. Unlike tokio's own, it may be called inside another runtime.
pub fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::sync_channel(1);
    RUNTIME.spawn(async move { sender.send(future.await).is_ok() });
    receiver.recv().expect("a task of the test bed panicked")
}

/// `SWELL_TESTBED_TIMEOUT=20` gets a failure's report sooner.
fn patience() -> Duration {
    let seconds = std::env::var("SWELL_TESTBED_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    seconds.map_or(TIMEOUT, Duration::from_secs)
}

/// Asks until there is an answer, an error, or [`TIMEOUT`] has run out.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(answer) = probe()? {
            return Ok(answer);
        }
        if started.elapsed() > patience() {
            bail!("waited {} s in vain for {what}", patience().as_secs());
        }
        // Quick at first, then slow enough not to compete with what is being waited for.
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}
