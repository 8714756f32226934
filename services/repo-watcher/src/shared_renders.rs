//! Passes a finished render from one renderer to the others, so that a chart for many clusters is rendered once.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Equal renders are mostly asked for together, so little need be kept. Each renderer has a cache of its own.
const MAX_BYTES: usize = 8 << 20;
/// The renderer that is waited for may have died.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Caches finished renders, and lets one job make a render while the others that need it wait.
#[derive(Default)]
pub struct SharedRenders {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// By name, the sequence of the job that is making it.
    under_way: HashMap<String, u64>,
    done: HashMap<String, Bytes>,
    oldest_first: VecDeque<String>,
    bytes: usize,
}

impl SharedRenders {
    /// Returns the finished render, waiting if another job is making it. An empty result tells this job to make it.
    pub async fn get_or_claim(&self, name: &str, sequence: u64) -> Bytes {
        let wait = async {
            loop {
                let changed = self.changed.notified();
                {
                    let mut state = self.state.lock();
                    if let Some(sealed) = state.done.get(name) {
                        return sealed.clone();
                    }
                    if *state.under_way.entry(name.to_owned()).or_insert(sequence) == sequence {
                        return Bytes::new();
                    }
                }
                changed.await;
            }
        };
        tokio::time::timeout(TIMEOUT, wait).await.unwrap_or_default()
    }

    pub fn publish(&self, name: String, sealed: &[u8]) {
        let mut state = self.state.lock();
        state.under_way.remove(&name);
        if !state.done.contains_key(&name) && sealed.len() <= MAX_BYTES {
            state.bytes += sealed.len();
            state.oldest_first.push_back(name.clone());
            // A copy, or it would keep the connection's whole buffer.
            state.done.insert(name, Bytes::copy_from_slice(sealed));
        }
        while state.bytes > MAX_BYTES
            && let Some(oldest) = state.oldest_first.pop_front()
        {
            state.bytes -= state.done.remove(&oldest).map_or(0, |sealed| sealed.len());
        }
        self.changed.notify_waiters();
    }

    /// The job has failed or been replaced, and will publish nothing more.
    pub fn release_claims(&self, sequence: u64) {
        self.state.lock().under_way.retain(|_, maker| *maker != sequence);
        self.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_job_makes_a_render_and_the_next_takes_over_if_it_fails() {
        let shared_renders = SharedRenders::default();
        assert!(shared_renders.get_or_claim("chart", 1).await.is_empty());
        let (mut second, mut third) =
            (shared_renders.get_or_claim("chart", 2).boxed(), shared_renders.get_or_claim("chart", 3).boxed());
        assert_eq!(((&mut second).now_or_never(), (&mut third).now_or_never()), (None, None));
        shared_renders.release_claims(1);
        assert_eq!((second.now_or_never(), (&mut third).now_or_never()), (Some(Bytes::new()), None));
        shared_renders.publish("chart".into(), b"sealed");
        assert_eq!(third.await, "sealed");
        shared_renders.publish("large".into(), &vec![0; MAX_BYTES]);
        assert!(shared_renders.get_or_claim("chart", 4).await.is_empty());
    }
}
