//! What webhooks said that pushes changed. In a monorepo, it lets the few Applications that a commit changes go
//! before the many that only get a new revision. All are planned in the end, so a wrong hint costs only time.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use swell_proto::Pushed;
use tokio::{sync::watch, time::Instant};

use crate::access::url;

/// A push that is fetched later than this is treated like one that polling found.
const HINT_TTL: Duration = Duration::from_secs(10);
const MAX_HINTS: usize = 64;
/// Applications that a push did not touch are planned at this pace, which leaves room for the next commit, but none waits longer than the limit.
const PACE: Duration = Duration::from_millis(5);
const MAX_WAIT: Duration = Duration::from_secs(10);

/// What an Application's last plan read. Folders end in a slash, but for the root, which is empty.
#[derive(Default)]
pub struct Footprint {
    repositories: Vec<String>,
    folders: Vec<String>,
}

struct Hint {
    received: Instant,
    repositories: Vec<String>,
    /// Empty if the host did not say.
    folders: Vec<String>,
}

/// Remembers which paths recent pushes changed.
#[derive(Default)]
pub struct Hints {
    recent: Mutex<VecDeque<Hint>>,
    last_turn: Mutex<Option<Instant>>,
    received: watch::Sender<()>,
}

impl Footprint {
    pub fn new<'a>(repositories: impl Iterator<Item = &'a str>, folders: impl Iterator<Item = &'a str>) -> Self {
        let mut outermost = Vec::<String>::new();
        for folder in folders.map(with_slash).collect::<BTreeSet<_>>() {
            if outermost.last().is_none_or(|outer| !folder.starts_with(outer)) {
                outermost.push(folder);
            }
        }
        Self { repositories: repositories.map(url::loosely).collect(), folders: outermost }
    }
}

fn with_slash(folder: &str) -> String {
    folder.split('/').filter(|part| !matches!(*part, "" | ".")).flat_map(|part| [part, "/"]).collect()
}

impl Hint {
    fn is_about(&self, footprint: &Footprint) -> bool {
        self.received.elapsed() < HINT_TTL && self.repositories.iter().any(|url| footprint.repositories.contains(url))
    }

    fn touches(&self, footprint: &Footprint) -> bool {
        let is_read = |changed: &String| footprint.folders.iter().any(|folder| changed.starts_with(folder));
        self.folders.is_empty() || self.folders.iter().any(is_read)
    }
}

impl Hints {
    pub fn note(&self, pushed: &Pushed) {
        let mut recent = self.recent.lock();
        recent.truncate(MAX_HINTS - 1);
        recent.push_front(Hint {
            received: Instant::now(),
            repositories: pushed.repository_urls.iter().map(|url| url::loosely(url)).collect(),
            folders: pushed.changed_folders.iter().map(|folder| with_slash(folder)).collect(),
        });
        self.received.send_replace(());
    }

    /// Whether its repository was just pushed to, and only elsewhere.
    fn is_bystander(&self, footprint: &Footprint) -> bool {
        let recent = self.recent.lock();
        let mut hints = recent.iter().filter(|hint| hint.is_about(footprint)).peekable();
        hints.peek().is_some() && !hints.any(|hint| hint.touches(footprint))
    }

    /// Delays an Application that the push did not touch. The delay ends early if a later push touches it.
    pub async fn stand_by(&self, footprint: &Footprint) {
        let mut received = self.received.subscribe();
        if !self.is_bystander(footprint) {
            return;
        }
        let concerns = |hint: &Hint| hint.is_about(footprint) && hint.touches(footprint);
        let touched = async { while received.changed().await.is_ok() && !self.recent.lock().iter().any(concerns) {} };
        let _ = tokio::time::timeout_at(self.next_turn(Instant::now()), touched).await;
    }

    fn next_turn(&self, now: Instant) -> Instant {
        let mut last = self.last_turn.lock();
        let next = last.map_or(now, |last| last.max(now)) + PACE;
        *last.insert(next.min(now + MAX_WAIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLEET: &str = "https://git.test/fleet.git";

    fn pushed(repository: &str, folders: &[&str]) -> Pushed {
        let changed_folders = folders.iter().map(ToString::to_string).collect();
        Pushed { repository_urls: vec![repository.into()], changed_folders, ..Pushed::default() }
    }

    fn reading(folders: &[&str]) -> Footprint {
        Footprint::new([FLEET].into_iter(), folders.iter().copied())
    }

    #[test]
    fn only_a_push_that_names_other_folders_makes_a_bystander() {
        let is_bystander = |read: &[&str], pushes: &[Pushed]| {
            let hints = Hints::default();
            pushes.iter().for_each(|pushed| hints.note(pushed));
            hints.is_bystander(&reading(read))
        };
        let (shop, elsewhere) = (["./apps/shop/", "apps/shop/db", "base"], pushed(FLEET, &["apps/shop-2", "apps", ""]));
        assert!(is_bystander(&shop, std::slice::from_ref(&elsewhere)));
        assert!(!is_bystander(&["."], std::slice::from_ref(&elsewhere)));
        assert!(!is_bystander(&shop, &[pushed(FLEET, &["apps/shop/new"]), elsewhere]));
        assert!(!is_bystander(&shop, &[pushed(FLEET, &["docs", "base"])]));
        assert!(!is_bystander(&shop, &[pushed(FLEET, &[])]));
        assert!(!is_bystander(&shop, &[pushed("https://git.test/other.git", &["docs"])]));
    }

    #[tokio::test]
    async fn bystanders_are_paced_up_to_a_limit_and_a_push_of_their_own_ends_the_wait() {
        let (hints, now, bank) = (Hints::default(), Instant::now(), reading(&["bank"]));
        let waits: Vec<_> = (0..3000).map(|_| hints.next_turn(now) - now).collect();
        assert_eq!([waits[0], waits[9], waits[2999]], [PACE, PACE * 10, MAX_WAIT]);

        let mut standing = std::pin::pin!(hints.stand_by(&bank));
        for (folder, is_over) in [("docs", false), ("shop", false), ("bank", true)] {
            hints.note(&pushed(FLEET, &[folder]));
            assert_eq!(futures::poll!(&mut standing).is_ready(), is_over, "{folder}");
        }
    }
}
