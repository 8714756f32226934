//! What a panic does: it ends the process, unless the caller has promised to report it.
//!
//! A task that died quietly would leave its Application's status frozen in a process that looks healthy. But input that
//! panics a parser would do so again after every restart, so work on a tenant's input runs within [`catch`].

use std::{
    cell::Cell,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    task::Poll,
};

/// The exit code of a Rust program whose main thread panics.
const EXIT_CODE: i32 = 101;
/// These threads cannot call [`catch`]. sled's two panic over a damaged cache, which only costs the cache, and which a
/// restart would find again. The jq compiler's is joined, and its panic reported.
const EXEMPT_THREADS: [&str; 3] = ["sled-io", "log flusher", "jq-compiler"];

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// This error stands for a panic that was caught. A panic's own message may quote a Secret, so it is only logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this input met a bug in Swell; please report it, with the panic in the service's log")]
pub struct Panicked;

/// Makes every panic outside [`catch`] end the process, on any thread, so that Kubernetes restarts it.
pub fn exit_on_panic() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        let thread = std::thread::current();
        let is_exempt = EXEMPT_THREADS.iter().any(|name| thread.name().is_some_and(|own| own.starts_with(name)));
        if !IS_CAUGHT.get() && !is_exempt {
            std::process::exit(EXIT_CODE);
        }
    }));
}

/// Turns a panic in `work` into an error. The work must leave no shared state half changed.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    let was_caught = IS_CAUGHT.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(was_caught);
    outcome.map_err(|_| Panicked)
}

/// Like [`catch`], for a future. Tasks that it spawns are not covered.
pub async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T, Panicked> {
    let mut work = pin!(work);
    poll_fn(|context| match catch(|| work.as_mut().poll(context)) {
        Ok(progress) => progress.map(Ok),
        Err(panicked) => Poll::Ready(Err(panicked)),
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The hook is for the whole process, so the test runs itself again as a child.
    #[test]
    fn a_panic_in_a_detached_task_ends_the_process_and_a_caught_one_does_not() {
        const SCENE: &str = "SWELL_PANIC_SCENE";
        if let Ok(scene) = std::env::var(SCENE) {
            exit_on_panic();
            tokio::runtime::Runtime::new().unwrap().block_on(play(&scene));
            std::process::exit(0);
        }
        let name = "panics::tests::a_panic_in_a_detached_task_ends_the_process_and_a_caught_one_does_not";
        for (scene, code) in [("task", EXIT_CODE), ("pool", EXIT_CODE), ("after", EXIT_CODE), ("caught", 0)] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let ended = child.args(["--exact", "--nocapture", name]).env(SCENE, scene).output().unwrap();
            assert_eq!(ended.status.code(), Some(code), "{scene}");
            assert!(String::from_utf8_lossy(&ended.stderr).contains("on purpose"), "{scene}");
        }
    }

    async fn play(scene: &str) {
        fn fail() {
            panic!("on purpose")
        }
        match scene {
            "task" => assert!(tokio::spawn(async { fail() }).await.is_err()),
            "pool" => assert!(tokio::spawn(crate::run("shop", fail)).await.is_err()),
            "after" => assert!(tokio::spawn(async { catch(fail).map_err(|_| fail()) }).await.is_err()),
            _ => {
                assert_eq!(crate::try_run("shop", fail).await, Err(Panicked));
                assert_eq!(catch_async(async { fail() }).await, Err(Panicked));
                assert!(std::thread::Builder::new().name("log flusher".into()).spawn(fail).unwrap().join().is_err());
            }
        }
    }
}
