//! Checks passwords, slowly and only so often.

use std::{
    collections::HashMap,
    sync::LazyLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use swell_policy::settings::{Work, password_matches};
use tokio::sync::Semaphore;

use super::random_text;
use crate::{
    error::{Code, Error, Result},
    world::{World, accounts::LOGIN},
};

/// Argo CD's figures.
const COST: u32 = 10;
const DEFAULT_LOCK: Lock = Lock { failures: 5, lasts: Duration::from_secs(300) };
const MAX_WAITING: usize = 50;

/// This checks passwords one at a time, and locks an account after too many failures.
pub struct Passwords {
    waiting: Semaphore,
    /// One at a time leaves the processor to other work, and makes the count of failures exact.
    turn: tokio::sync::Mutex<()>,
    /// Only accounts that exist have an entry, so the map is bounded.
    failures: Mutex<HashMap<String, Failures>>,
}

/// This says how many failures in a row lock an account, and for how long.
#[derive(Clone, Copy)]
struct Lock {
    failures: u32,
    lasts: Duration,
}

impl Lock {
    fn of(world: &World) -> Self {
        let number = |key: &str| world.parameter(key).parse::<u32>().ok();
        let failures = number("server.login.max.failures").filter(|failures| *failures > 0);
        let lasts = match number("server.login.failure.window.seconds") {
            Some(0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds.into()),
            None => DEFAULT_LOCK.lasts,
        };
        Self { failures: failures.unwrap_or(DEFAULT_LOCK.failures), lasts }
    }
}

struct Failures {
    count: u32,
    last: Instant,
    /// A new password lifts the lock.
    hash: String,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { waiting: Semaphore::new(MAX_WAITING), turn: Default::default(), failures: Mutex::default() }
    }
}

impl Passwords {
    /// An unknown, disabled or locked account takes as long, and gets the same answer, as a wrong password.
    pub async fn verify(&self, world: &World, name: &str, password: &str) -> Result<()> {
        static NOBODY: LazyLock<String> = LazyLock::new(|| bcrypt::hash(random_text::<16>(), COST).unwrap_or_default());
        let _place = self
            .waiting
            .try_acquire()
            .map_err(|_| Error::new(Code::ResourceExhausted, "too many logins at once: try again"))?;
        let _turn = self.turn.lock().await;
        let lock = Lock::of(world);
        let account =
            world.accounts.get(name).filter(|account| account.can(LOGIN) && !account.password_hash.is_empty());
        let hash = account
            .map(|account| account.password_hash.clone())
            .filter(|hash| self.may_try(name, hash, lock, Instant::now()));
        let password = password.to_owned();
        let check = move || {
            bcrypt::verify(password, hash.as_ref().unwrap_or_else(|| &NOBODY)).unwrap_or_default() && hash.is_some()
        };
        if tokio::task::spawn_blocking(check).await.unwrap_or_default() {
            self.failures.lock().remove(name);
            return Ok(());
        }
        // Clients compare the whole message.
        Err(Error::unauthenticated("Invalid username or password"))
    }

    /// Counts the try as a failure, until it proves otherwise.
    fn may_try(&self, name: &str, hash: &str, lock: Lock, now: Instant) -> bool {
        let mut failures = self.failures.lock();
        let recent = failures.get(name).filter(|failures| failures.hash == hash && now - failures.last < lock.lasts);
        let count = recent.map_or(0, |failures| failures.count);
        if count < lock.failures {
            failures.insert(name.to_owned(), Failures { count: count + 1, last: now, hash: hash.to_owned() });
        } else {
            tracing::warn!(user = name, failures = count, "a login was refused, because the account is locked");
        }
        count < lock.failures
    }
}

pub fn check_pattern(world: &World, password: &str) -> Result<()> {
    world.check_not_stopped(Work::PasswordChanges)?;
    let pattern = world.setting("passwordPattern");
    if password_matches(pattern, password) {
        return Ok(());
    }
    Err(Error::invalid(format!("new password does not match passwordPattern in argocd-cm: {pattern}")))
}

pub async fn hash(password: &str) -> Result<String> {
    // bcrypt reads no further than 72 bytes.
    if !(8..=72).contains(&password.len()) {
        return Err(Error::invalid("a password needs 8 to 72 bytes"));
    }
    let password = password.to_owned();
    let hashed = tokio::task::spawn_blocking(|| bcrypt::hash_with_result(password, COST).ok()).await.ok().flatten();
    let hashed = hashed.ok_or_else(|| Error::new(Code::Internal, "cannot hash the password"))?;
    Ok(hashed.format_for_version(bcrypt::Version::TwoA))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_with_time_or_a_new_password() {
        let (passwords, start) = (Passwords::default(), Instant::now());
        for name in ["ann", "bob"] {
            assert_eq!((0..9).filter(|_| passwords.may_try(name, "old", DEFAULT_LOCK, start)).count(), 5);
        }
        assert!(!passwords.may_try("ann", "old", DEFAULT_LOCK, start + DEFAULT_LOCK.lasts / 2));
        assert!(passwords.may_try("ann", "old", DEFAULT_LOCK, start + DEFAULT_LOCK.lasts));
        assert!(passwords.may_try("bob", "new", DEFAULT_LOCK, start));
    }
}
