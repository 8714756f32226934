//! Decides when the kinds that are not watched are searched for a person who has asked. No I/O.
//!
//! A request is served by the first search that begins after it, so all that arrive meanwhile share one.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use swell_proto::search::Cause;
use swell_sync::GroupKind;
use tokio::time::Instant;

/// Over a longer time, searches run for one part in so many.
const DUTY: u32 = 5;
/// Searches follow each other without a pause until they are this far ahead of that rate.
const BURST: Duration = Duration::from_secs(120);
/// Hooks, operators and people often make objects just after a sync. These are the pauses before two more searches.
const FOLLOW_UPS: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(12)];
/// The API refreshes an Application and then syncs it. The sync shares the search of a refresh that is this recent.
const SHARED_WITH_REFRESH: Duration = Duration::from_secs(2);
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);
const PRUNE_TIMEOUT: Duration = Duration::from_secs(20);
/// A kind that was too slow for a search is left to the hourly sweep for this long.
const SLOW_KIND_PAUSE: Duration = Duration::from_secs(300);

/// A `Request` is one refresh or sync, as it was first heard of.
struct Request {
    id: String,
    /// The number of the search that serves it.
    search: u64,
    deadline: Instant,
    last_asked: Instant,
}

/// These are the requests of one Application that were heard of last.
#[derive(Default)]
struct Requests {
    refresh: Option<Request>,
    sync: Option<Request>,
}

/// `Searches` holds the schedule of one cluster's searches, and who waits for them.
#[derive(Default)]
pub struct Searches {
    requests: HashMap<String, Requests>,
    /// These count the searches. One is wanted while `wanted` exceeds `begun`.
    wanted: u64,
    begun: u64,
    ended: u64,
    /// When the searches so far will have been made up for by pauses.
    rested_at: Option<Instant>,
    /// When the next search is due that nobody waits for, and how many of those came before it.
    follow_up: Option<(Instant, usize)>,
    slow_kinds: HashMap<GroupKind, Instant>,
    /// By Application, the kinds in which it was found to track objects, until their watches have listed them.
    pub found: HashMap<String, BTreeSet<GroupKind>>,
}

impl Searches {
    /// Notes a request, however often it is repeated. Returns until when its answer waits for the search, if it does.
    pub fn request(&mut self, app: &str, cause: Cause, id: &str, now: Instant) -> Option<Instant> {
        let earliest = self.earliest(now);
        let Requests { refresh, sync } = self.requests.entry(app.to_owned()).or_default();
        let recent = refresh.as_ref().filter(|refresh| now <= refresh.last_asked + SHARED_WITH_REFRESH);
        let (shared, slot, timeout) = match cause {
            Cause::Refresh => (None, refresh, REFRESH_TIMEOUT),
            Cause::Sync => (recent.map(|refresh| refresh.search), sync, Duration::ZERO),
            Cause::Prune => (recent.map(|refresh| refresh.search), sync, PRUNE_TIMEOUT),
        };
        slot.take_if(|known| known.id != id);
        let request = slot.get_or_insert_with(|| {
            let search = shared.unwrap_or(self.begun + 1);
            self.wanted = self.wanted.max(search);
            // Nobody waits for a search that cannot even begin in time.
            let is_in_time = search <= self.begun || earliest < now + timeout;
            Request {
                id: id.to_owned(),
                search,
                deadline: if is_in_time { now + timeout } else { now },
                last_asked: now,
            }
        });
        request.last_asked = now;
        (self.ended < request.search && now < request.deadline).then_some(request.deadline)
    }

    pub fn forget(&mut self, app: &str) {
        self.requests.remove(app);
    }

    fn earliest(&self, now: Instant) -> Instant {
        now + self
            .rested_at
            .map_or(Duration::ZERO, |rested| rested.saturating_duration_since(now).saturating_sub(BURST))
    }

    /// When the next search begins, unless another request comes first.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        if self.wanted > self.begun {
            return Some(self.earliest(now));
        }
        // Those that nobody waits for leave most of the burst to the others.
        let (due, _) = self.follow_up?;
        self.rested_at.is_none_or(|rested| rested <= due + BURST / 4).then_some(due)
    }

    pub fn begin(&mut self, now: Instant) {
        let is_wanted = self.wanted > self.begun;
        let next = if is_wanted { 0 } else { self.follow_up.map_or(FOLLOW_UPS.len(), |(_, earlier)| earlier + 1) };
        self.follow_up = FOLLOW_UPS.get(next).map(|pause| (now + *pause, next));
        self.slow_kinds.retain(|_, until| now < *until);
        self.begun += 1;
    }

    pub fn end(&mut self, began: Instant, now: Instant) {
        self.ended = self.begun;
        self.rested_at = Some(self.rested_at.map_or(began, |rested| rested.max(began)) + (now - began) * DUTY);
    }

    pub fn mark_slow(&mut self, kind: GroupKind, now: Instant) {
        self.slow_kinds.insert(kind, now + SLOW_KIND_PAUSE);
    }

    pub fn is_slow(&self, kind: &GroupKind) -> bool {
        self.slow_kinds.contains_key(kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Runs the search that is due, for so long, and returns when it began.
    fn run(searches: &mut Searches, now: &mut Instant, length: Duration) -> Option<Instant> {
        let began = searches.next_due(*now)?.max(*now);
        searches.begin(began);
        *now = began + length;
        searches.end(began, *now);
        Some(began)
    }

    #[test]
    fn requests_share_the_first_search_that_begins_after_them() {
        let (mut searches, now) = (Searches::default(), Instant::now());
        let waits = |searches: &mut Searches, app| searches.request(app, Cause::Refresh, "1", now).is_some();
        assert_eq!(searches.next_due(now), None);
        assert!(waits(&mut searches, "a") && waits(&mut searches, "b"));
        searches.begin(now);
        assert!(waits(&mut searches, "late"));
        searches.end(now, now);
        assert_eq!(["a", "b", "late"].map(|app| waits(&mut searches, app)), [false, false, true]);
        assert_eq!(searches.next_due(now), Some(now));
    }

    #[test]
    fn two_searches_follow_a_request_and_then_none() {
        let (mut searches, start) = (Searches::default(), Instant::now());
        assert_eq!(searches.request("a", Cause::Sync, "1", start), None, "a sync that does not prune does not wait");
        let mut now = start;
        let times = std::iter::from_fn(|| run(&mut searches, &mut now, SECOND)).map(|began| (began - start).as_secs());
        assert_eq!(Vec::from_iter(times), [0, 4, 16]);
    }

    #[test]
    fn a_sync_shares_only_the_search_of_a_refresh_just_before_it() {
        let (mut searches, mut now) = (Searches::default(), Instant::now());
        searches.request("a", Cause::Refresh, "1", now);
        run(&mut searches, &mut now, SECOND);
        assert_eq!(searches.request("a", Cause::Prune, "first", now), None);
        now += 3 * SECOND;
        assert_eq!(searches.request("a", Cause::Prune, "second", now), Some(now + PRUNE_TIMEOUT));
        assert_eq!(searches.request("a", Cause::Prune, "second", now + PRUNE_TIMEOUT), None, "it has waited enough");
    }

    #[test]
    fn endless_refreshes_get_a_share_of_the_time_and_do_not_wait_for_it() {
        let (mut searches, start) = (Searches::default(), Instant::now());
        let (mut now, mut waits) = (start, Vec::new());
        for id in 0..100 {
            waits.push(searches.request("a", Cause::Refresh, &id.to_string(), now).is_some());
            run(&mut searches, &mut now, 10 * SECOND);
        }
        assert!(now - start >= 99 * 10 * SECOND * DUTY - BURST);
        assert_eq!((waits[0], waits[99]), (true, false));
    }
}
