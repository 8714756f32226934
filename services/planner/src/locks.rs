//! Has the applier lock a cluster's Applications, so that no other hub with the same `installationID` writes them.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    time::Duration,
};

use parking_lot::Mutex;
use swell_proto::LockRequest;
use swell_reconcile::Lock;
use swell_util::Backoff;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tonic::Code;

use crate::shard::Shard;

/// How often it is asked whether the hub that holds an Application has gone.
const CONTEST_INTERVAL: Duration = Duration::from_secs(2);
/// How soon a record that somebody has deleted is made again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// `Locks` knows which of one cluster's Applications this hub wants to write, and which it may.
#[derive(Default)]
pub struct Locks {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The name in tracking ids, by uid.
    wanted: HashMap<String, String>,
    /// By that name.
    answers: HashMap<String, Lock>,
}

impl Locks {
    /// Says whether the Application with this uid needs its lock.
    pub fn want(&self, uid: &str, name: &str, is_wanted: bool) {
        let mut state = self.state.lock();
        if state.wanted.contains_key(uid) == is_wanted {
            return;
        }
        if is_wanted {
            state.wanted.insert(uid.to_owned(), name.to_owned());
        } else {
            state.wanted.remove(uid);
        }
        self.changed.notify_one();
    }

    pub fn of(&self, name: &str) -> Lock {
        self.state.lock().answers.get(name).cloned().unwrap_or(Lock::Pending)
    }

    /// The names to ask for. The others stop being ours before the applier unlocks them.
    fn prepare_request(&self) -> Vec<String> {
        let mut state = self.state.lock();
        let names: BTreeSet<_> = state.wanted.values().cloned().collect();
        state.answers.retain(|name, _| names.contains(name));
        names.into_iter().collect()
    }

    /// Returns the names whose lock has changed. `answer` is given each one's lock so far.
    fn record(&self, names: Vec<String>, answer: impl Fn(&str, &Lock) -> Lock) -> Vec<String> {
        let mut state = self.state.lock();
        let mut changed = Vec::new();
        for name in names {
            let known = state.answers.entry(name.clone()).or_insert(Lock::Pending);
            let lock = answer(&name, known);
            if std::mem::replace(known, lock.clone()) != lock {
                changed.push(name);
            }
        }
        changed
    }
}

/// Forgets the locks when the shard stops holding the cluster.
struct Term<'a>(&'a Locks);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.state.lock().answers.clear();
    }
}

/// Keeps the locks in step with the Applications. It must be dropped when the cluster's Lease may have been lost.
/// `wake` is given the name of each Application whose lock has changed.
pub async fn keep(
    shard: &Shard,
    cluster: &str,
    locks: &Locks,
    installation: String,
    wake: impl Fn(&str),
) -> Infallible {
    let _term = Term(locks);
    let mut backoff = Backoff::new(Duration::from_millis(50), CONTEST_INTERVAL);
    loop {
        let (names, started) = (locks.prepare_request(), Instant::now());
        let request = LockRequest {
            cluster: cluster.to_owned(),
            installation: installation.clone(),
            applications: names.clone(),
        };
        // Each request lists them all, so a large fleet's changes are gathered for a while.
        let pause = Duration::from_micros(100 * names.len() as u64);
        let (changed, due) = match shard.locks.clone().lock(request).await {
            Ok(answer) => {
                backoff.reset();
                let held_by = answer.into_inner().held_by;
                let changed =
                    locks.record(names, |name, _| held_by.get(name).cloned().map_or(Lock::Ours, Lock::HeldBy));
                (changed, if held_by.is_empty() { RECHECK_INTERVAL } else { CONTEST_INTERVAL })
            }
            Err(status) => {
                let is_refused = status.code() == Code::FailedPrecondition;
                let changed = locks.record(names, |_, known| match known {
                    Lock::Pending | Lock::Failed(_) if is_refused => Lock::Failed(status.message().to_owned()),
                    known => known.clone(),
                });
                (changed, backoff.next_delay())
            }
        };
        changed.iter().for_each(|name| wake(name));
        sleep(pause.saturating_sub(started.elapsed())).await;
        let _ = timeout(due, locks.changed.notified()).await;
    }
}
