//! Bounds what each client of the API may use, so that none stalls another client or the sync path.
//!
//! A client is an account, a project's role or a user of the identity provider, however many tokens and connections it
//! has. All strangers together are one client.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use swell_pool::Limiter;
use swell_util::WeakMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Code, Error, Result};

/// The whole API takes its turns at the process's pool like one project. No project can have this name.
const POOL_KEY: &str = "/api";
/// A job that takes longer than this makes way for other clients' jobs.
const SLOW_AFTER: Duration = Duration::from_millis(250);
const MAX_QUESTIONS: usize = 16;
const MAX_PREVIEWS: usize = 8;
const MAX_STREAMS: usize = 1000;
const MAX_UNREAD_BYTES: usize = 128 << 20;

/// This holds the clients that have a call or an answer under way.
pub struct Clients {
    by_name: WeakMap<String, Client>,
    threads: Limiter,
}

impl Default for Clients {
    fn default() -> Self {
        // One client gets a quarter of the CPUs, and all together half.
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Self::new(Limiter::new((cpus / 4).clamp(1, 4), SLOW_AFTER).with_slow_limit(1))
    }
}

impl Clients {
    fn new(threads: Limiter) -> Self {
        Self { by_name: WeakMap::default(), threads }
    }

    pub fn named(&self, name: &str) -> Arc<Client> {
        self.by_name.get_or_insert_with(name, || Client {
            name: name.to_owned(),
            threads: self.threads.clone(),
            questions: Semaphore::new(MAX_QUESTIONS),
            previews: Semaphore::new(MAX_PREVIEWS),
            streams: Semaphore::new(MAX_STREAMS).into(),
            unread_bytes: AtomicUsize::new(0),
        })
    }
}

/// A client has these shares of the gateway and of the services behind it.
pub struct Client {
    name: String,
    threads: Limiter,
    /// A question to a shard holds one permit.
    pub questions: Semaphore,
    /// A question to the repo-watcher holds one permit.
    pub previews: Semaphore,
    streams: Arc<Semaphore>,
    unread_bytes: AtomicUsize,
}

impl Client {
    /// Runs work for the CPU in this client's turn, away from the async runtime.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        self.threads.run_detached(&self.name, swell_pool::try_run(POOL_KEY, work)).await?
    }

    /// A stream, or a list that is being sent, holds the permit.
    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit> {
        self.check_unread()?;
        let message = || format!("this user has {MAX_STREAMS} streams open: close some");
        self.streams.clone().try_acquire_owned().map_err(|_| Error::new(Code::ResourceExhausted, message()))
    }

    /// Refuses more answers while the client has left too many unread.
    pub fn check_unread(&self) -> Result<()> {
        if self.unread_bytes.load(Relaxed) <= MAX_UNREAD_BYTES {
            return Ok(());
        }
        let megabytes = MAX_UNREAD_BYTES >> 20;
        let message =
            format!("this user has not read {megabytes} MiB of answers: read them, or close their connections");
        Err(Error::new(Code::ResourceExhausted, message))
    }

    /// Counts an answer as unread until the HTTP server has sent or dropped it.
    pub fn count_unread(self: &Arc<Self>, bytes: Vec<u8>) -> Bytes {
        self.unread_bytes.fetch_add(bytes.len(), Relaxed);
        Bytes::from_owner(Unread { bytes, client: self.clone() })
    }
}

struct Unread {
    bytes: Vec<u8>,
    client: Arc<Client>,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.client.unread_bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::{sync::RwLock, task::JoinSet};

    use super::*;

    /// The runtime has one thread, so this would hang if a job ran on it.
    #[tokio::test]
    async fn fifty_calls_of_one_client_take_one_thread_even_if_it_hangs_up() {
        let clients = Clients::new(Limiter::new(1, Duration::from_secs(3600)));
        let gate = Arc::new(RwLock::new(()));
        let closed = gate.write().await;
        let begun = Arc::new(AtomicUsize::new(0));
        let flood = || {
            let mut calls = JoinSet::new();
            for _ in 0..50 {
                let (client, gate, begun) = (clients.named("busy"), gate.clone(), begun.clone());
                let job = move || {
                    begun.fetch_add(1, Relaxed);
                    drop(gate.blocking_read());
                    Ok(())
                };
                calls.spawn(async move { client.compute(job).await });
            }
            calls
        };
        let mut first = flood();
        while begun.load(Relaxed) == 0 {
            tokio::task::yield_now().await;
        }
        first.shutdown().await;
        let second = flood();
        tokio::task::yield_now().await;

        assert_eq!(clients.named("other").compute(|| Ok(7)).await, Ok(7));
        assert_eq!(swell_pool::run("a-project", || 7).await, 7);
        assert_eq!(begun.load(Relaxed), 1);
        drop(closed);
        assert_eq!(second.join_all().await, vec![Ok(()); 50]);
    }

    #[test]
    fn unread_answers_and_open_streams_count_against_their_own_client_until_they_end() {
        let clients = Clients::default();
        let unread = clients.named("slow").count_unread(vec![0; MAX_UNREAD_BYTES + 1]);
        assert_eq!(clients.named("slow").check_unread().unwrap_err().code, Code::ResourceExhausted);
        assert_eq!(clients.named("other").check_unread(), Ok(()));

        let slow = clients.named("slow");
        drop(unread);
        let mut streams: Vec<_> = (0..MAX_STREAMS).map(|_| slow.open_stream().unwrap()).collect();
        assert_eq!(slow.open_stream().unwrap_err().code, Code::ResourceExhausted);
        assert!(clients.named("other").open_stream().is_ok());
        streams.pop();
        assert!(slow.open_stream().is_ok());
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_call() {
        let client = Clients::default().named("ann");
        let failed = client.compute(|| -> Result<()> { panic!("on purpose") }).await;
        assert_eq!(failed.unwrap_err().code, Code::Internal);
    }
}
