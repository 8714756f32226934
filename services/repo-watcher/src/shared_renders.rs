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

#[derive(Default)]
pub struct Shelf {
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

impl Shelf {
    /// Empty if it is this job's to make.
    pub async fn borrow(&self, name: &str, sequence: u64) -> Bytes {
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

    pub fn lend(&self, name: String, sealed: &[u8]) {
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

    /// The job has failed or been replaced, and will lend nothing more.
    pub fn forget(&self, sequence: u64) {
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
        let shelf = Shelf::default();
        assert!(shelf.borrow("chart", 1).await.is_empty());
        let (mut second, mut third) = (shelf.borrow("chart", 2).boxed(), shelf.borrow("chart", 3).boxed());
        assert_eq!(((&mut second).now_or_never(), (&mut third).now_or_never()), (None, None));
        shelf.forget(1);
        assert_eq!((second.now_or_never(), (&mut third).now_or_never()), (Some(Bytes::new()), None));
        shelf.lend("chart".into(), b"sealed");
        assert_eq!(third.await, "sealed");
        shelf.lend("large".into(), &vec![0; MAX_BYTES]);
        assert!(shelf.borrow("chart", 4).await.is_empty());
    }
}
