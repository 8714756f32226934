//! A few of a project's Applications work on a cluster at a time, oldest first.
//!
//! The applier sends only so many requests at once. Plans beyond those that keep it busy would only take memory, and
//! make all finish as late as the last.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::mailbox::Mailbox;

const AT_ONCE: usize = 16;
/// One that is large or slow goes on after this, but no longer keeps another out.
const TIMEOUT: Duration = Duration::from_secs(5);

/// One cluster's queues, by project.
pub struct Turns {
    queues: Mutex<HashMap<String, Weak<Semaphore>>>,
    patience: Duration,
}

impl Default for Turns {
    fn default() -> Self {
        Self { queues: Mutex::default(), patience: TIMEOUT }
    }
}

/// A place in a queue, and then at the cluster, until it is dropped.
pub struct Turn {
    has_come: watch::Receiver<bool>,
    _holder: AbortOnDropHandle<()>,
}

impl Turns {
    /// The mailbox's task is woken if the turn comes later.
    pub fn ask(&self, project: &str, mailbox: Arc<Mailbox>) -> Turn {
        let (queue, patience) = (self.queue(project), self.patience);
        let free = queue.clone().try_acquire_owned().ok();
        let (announcer, has_come) = watch::channel(free.is_some());
        let hold = async move {
            let _permit = match free {
                Some(permit) => permit,
                None => {
                    let Ok(permit) = queue.acquire_owned().await else { return };
                    announcer.send_replace(true);
                    mailbox.wake.notify_one();
                    permit
                }
            };
            tokio::time::sleep(patience).await;
        };
        Turn { has_come, _holder: AbortOnDropHandle::new(tokio::spawn(hold)) }
    }

    fn queue(&self, project: &str) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        queues.get(project).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Semaphore::new(AT_ONCE));
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(project.to_owned(), Arc::downgrade(&queue));
            queue
        })
    }
}

impl Turn {
    pub fn has_come(&self) -> bool {
        *self.has_come.borrow()
    }

    pub async fn wait(&mut self) {
        let _ = self.has_come.wait_for(|has_come| *has_come).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full(patience: Duration) -> (Turns, Vec<Turn>) {
        let turns = Turns { patience, ..Turns::default() };
        let working = (0..AT_ONCE).map(|_| turns.ask("busy", Arc::default())).collect();
        (turns, working)
    }

    #[tokio::test]
    async fn a_turn_comes_when_another_of_its_project_ends() {
        let ((turns, mut working), mailbox) = (full(Duration::MAX), Arc::<Mailbox>::default());
        let (next, last) = (turns.ask("busy", mailbox.clone()), turns.ask("busy", Arc::default()));
        assert!(working.iter().all(Turn::has_come) && !next.has_come());
        assert!(turns.ask("other", Arc::default()).has_come());
        working.pop();
        mailbox.wake.notified().await;
        assert!(next.has_come() && !last.has_come());
    }

    #[tokio::test]
    async fn slow_ones_go_on_but_keep_nobody_out() {
        let (turns, working) = full(Duration::from_millis(1));
        let mut next = turns.ask("busy", Arc::default());
        assert!(!next.has_come());
        next.wait().await;
        assert!(next.has_come() && working.iter().all(Turn::has_come));
    }
}
