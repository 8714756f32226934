//! Limits how many jobs run at once, fairly between projects.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use swell_util::WeakMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tracing::Instrument;

/// How many slow jobs may run for each quick one, unless the limiter is told otherwise.
const SLOW_JOBS_PER_PERMIT: usize = 16;

/// A limiter lets each project run `limit` jobs at once, and all projects together twice as many.
///
/// A job that runs for longer than `slow_after` frees its permit and goes on under a second limit, for slow jobs. So a
/// few jobs that hang do not hold up the quick ones of their own project either.
#[derive(Clone)]
pub struct Limiter {
    quick: Arc<FairSemaphore>,
    slow: Arc<FairSemaphore>,
    slow_after: Duration,
}

/// A permit allows one job to run.
pub struct Permit {
    limiter: Limiter,
    project: String,
    held: [OwnedSemaphorePermit; 2],
}

impl Limiter {
    pub fn new(limit: usize, slow_after: Duration) -> Self {
        Self { quick: FairSemaphore::new(limit), slow: FairSemaphore::new(limit * SLOW_JOBS_PER_PERMIT), slow_after }
    }

    /// Sets how many slow jobs a project may run beside its quick ones.
    pub fn with_slow_limit(self, limit: usize) -> Self {
        Self { slow: FairSemaphore::new(limit), ..self }
    }

    /// Waits for the project's turn.
    pub async fn acquire(&self, project: &str) -> Permit {
        Permit { held: self.quick.acquire(project).await, limiter: self.clone(), project: project.to_owned() }
    }

    pub async fn run<T>(&self, project: &str, job: impl Future<Output = T>) -> T {
        self.acquire(project).await.run(job).await
    }

    /// Like [`Self::run`], but the wait and the job have a task of their own. So a caller that is not polled, as inside a
    /// stream that nobody reads, holds up no queue. A job that has begun keeps its permit even if its caller goes away.
    pub async fn run_detached<T: Send + 'static>(
        &self,
        project: &str,
        job: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (limiter, project) = (self.clone(), project.to_owned());
        let (mut sender, receiver) = oneshot::channel();
        let task = async move {
            let permit = tokio::select! {
                biased;
                () = sender.closed() => return,
                permit = limiter.acquire(&project) => permit,
            };
            let _ = sender.send(permit.run(job).await);
        };
        tokio::spawn(task.in_current_span());
        match receiver.await {
            Ok(output) => output,
            // The process is ending, and is about to drop the caller too.
            Err(_) => pending().await,
        }
    }
}

impl Permit {
    pub async fn run<T>(self, job: impl Future<Output = T>) -> T {
        let mut job = pin!(job);
        let become_slow = async {
            tokio::time::sleep(self.limiter.slow_after).await;
            self.limiter.slow.acquire(&self.project).await
        };
        let _slow = tokio::select! {
            output = &mut job => return output,
            held = become_slow => held,
        };
        drop(self.held);
        job.await
    }
}

/// A job queues within its project first. So the common queue holds at most `share` jobs of each project, and projects
/// take turns however many jobs each has.
struct FairSemaphore {
    share: usize,
    projects: WeakMap<String, Semaphore>,
    all: Arc<Semaphore>,
}

impl FairSemaphore {
    fn new(share: usize) -> Arc<Self> {
        Arc::new(Self { share, projects: WeakMap::default(), all: Semaphore::new(2 * share).into() })
    }

    async fn acquire(&self, project: &str) -> [OwnedSemaphorePermit; 2] {
        let own = self.projects.get_or_insert_with(project, || Semaphore::new(self.share));
        let own = own.acquire_owned().await;
        let common = self.all.clone().acquire_owned().await;
        [own, common].map(|permit| permit.expect("the semaphores are never closed"))
    }
}

#[cfg(test)]
mod tests {

    use parking_lot::Mutex;
    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test]
    async fn a_hanging_job_frees_its_permit() {
        let limiter = Limiter::new(1, Duration::from_millis(10));
        let hanging = limiter.acquire("shop").await.run(pending::<u8>());
        let answer = tokio::select! {
            answer = hanging => answer,
            answer = limiter.run("shop", async { 7 }) => answer,
        };
        assert_eq!(answer, 7);
    }

    #[tokio::test]
    async fn a_late_project_does_not_wait_for_the_backlog_of_others() {
        let limiter = Limiter::new(1, Duration::from_secs(3600));
        let order = Arc::new(Mutex::new(Vec::new()));
        let mut jobs = JoinSet::new();
        for project in [["a"; 20], ["b"; 20], ["c"; 20]].concat().into_iter().chain(["late"]) {
            let (limiter, order) = (limiter.clone(), order.clone());
            jobs.spawn(async move {
                let _permit = limiter.acquire(project).await;
                order.lock().push(project);
                tokio::time::sleep(Duration::from_millis(1)).await;
            });
        }
        jobs.join_all().await;
        let order = order.lock();
        assert!(order[..8].contains(&"late"), "{order:?}");
    }

    #[tokio::test]
    async fn a_caller_that_is_no_longer_polled_holds_up_nobody() {
        let limiter = Limiter::new(1, Duration::from_secs(3600));
        let taken = limiter.acquire("shop").await;
        let mut neglected = pin!(limiter.run_detached("shop", async { 1 }));
        tokio::select! {
            biased;
            _ = &mut neglected => panic!("it had no turn"),
            () = tokio::task::yield_now() => {}
        }
        drop(taken);
        assert_eq!(limiter.run_detached("shop", async { 2 }).await, 2);
        assert_eq!(neglected.await, 1);
    }
}
