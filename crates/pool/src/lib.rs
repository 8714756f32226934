//! One bounded pool of threads in each process, for work that keeps a CPU busy: jq, Lua, templates, unpacking.
//!
//! Projects take turns at it, and one project never occupies more than half of it. Such work must not run on the async
//! runtime, where it would hold up every other tenant's requests.

mod limiter;
pub mod panics;

use std::{future::pending, sync::LazyLock, time::Duration};

pub use limiter::{Limiter, Permit};
pub use panics::Panicked;

/// Work that is done once for all projects, such as unpacking a chart, takes its turns under this name.
pub const NO_PROJECT: &str = "";

/// Nearly all work takes a few milliseconds. Work that takes longer than this makes way for it.
const SLOW_AFTER: Duration = Duration::from_millis(250);
/// Each thread may hold a whole Application in memory, so a large machine does not get one for each CPU.
const MAX_QUICK_THREADS: usize = 8;

static THREADS: LazyLock<Limiter> = LazyLock::new(|| {
    let cpus = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, MAX_QUICK_THREADS);
    Limiter::new(cpus, SLOW_AFTER).with_slow_limit(2 * cpus)
});

/// Runs `work` in the project's turn. If the future is dropped, work that has not begun is dropped with it.
///
/// A panic in the work is a panic in the caller, and so ends the process. Use [`try_run`] for a tenant's input.
pub fn run<T, W>(project: &str, work: W) -> impl Future<Output = T> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> T + Send + 'static,
{
    let outcome = try_run(project, work);
    // `resume_unwind` would pass by the hook that ends the process.
    async move { outcome.await.unwrap_or_else(|panicked| panic!("{panicked}")) }
}

/// Like [`run`], but a panic in the work is an error, which the caller must show on the object that it concerns.
pub fn try_run<T, W>(project: &str, work: W) -> impl Future<Output = Result<T, Panicked>> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> T + Send + 'static,
{
    let project = project.to_owned();
    let job = async {
        let span = tracing::Span::current();
        match tokio::task::spawn_blocking(move || span.in_scope(|| panics::catch(work))).await {
            Ok(outcome) => outcome,
            // The runtime is shutting down, and is about to drop the caller too.
            Err(_) => pending().await,
        }
    };
    async move { THREADS.run_detached(&project, job).await }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };

    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test]
    async fn a_project_that_floods_the_pool_delays_no_other_and_its_waiting_work_is_dropped() {
        let gate = Arc::new(tokio::sync::RwLock::new(()));
        let closed = gate.write().await;
        let begun = Arc::new(AtomicUsize::new(0));
        let mut flood = JoinSet::new();
        for _ in 0..200 {
            let (gate, begun) = (gate.clone(), begun.clone());
            flood.spawn(run("flood", move || {
                begun.fetch_add(1, SeqCst);
                drop(gate.blocking_read());
            }));
        }
        tokio::task::yield_now().await;
        assert_eq!(run("other", || 7).await, 7);

        flood.shutdown().await;
        drop(closed);
        run("flood", || ()).await;
        assert!((1..=3 * MAX_QUICK_THREADS).contains(&begun.load(SeqCst)), "{begun:?} began");
    }

    #[tokio::test]
    async fn a_panic_is_an_error_or_reaches_the_caller() {
        let error = try_run("panics", || -> u8 { panic!("out of range") }).await.unwrap_err();
        assert!(error.to_string().contains("a bug in Swell"), "{error}");
        assert!(tokio::spawn(run("panics", || -> u8 { panic!("out of range") })).await.unwrap_err().is_panic());
        assert_eq!(run("panics", || 7).await, 7);
    }
}
