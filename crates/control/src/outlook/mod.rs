//! Answers the planners that are about to delete: which Applications are parents and sets about to create or change?

mod fleet;
mod record;

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

pub use fleet::Member;
pub use record::recall;
use swell_proto::{Outlook, OutlookRequest, SetProgress};
use swell_util::Backoff;

use self::fleet::Fleet;
use crate::{application::Application, world::World};

struct Asked {
    request: OutlookRequest,
    /// The first round that began after the request.
    round: u64,
    answer: Option<Outlook>,
}

impl Asked {
    /// An answer that names nothing to wait for stands until the Application's commits change.
    fn is_open(&self) -> bool {
        self.answer
            .as_ref()
            .is_none_or(|answer| *answer != Outlook { request_id: self.request.id.clone(), ..Outlook::default() })
    }
}

/// Answers the requests in rounds. Each round asks the generator, and counts only for the requests made before it.
pub struct Outlooks {
    /// By the uid of the Application that asks.
    asked: BTreeMap<String, Asked>,
    rounds: u64,
    /// A request has come since the last round began.
    has_new_request: bool,
    /// The generator has yet to answer for the last round.
    is_in_round: bool,
    /// When the next round begins.
    due: Option<Instant>,
    backoff: Backoff,
}

impl Default for Outlooks {
    fn default() -> Self {
        let backoff = Backoff::seeded(Duration::from_millis(20), Duration::from_secs(2), 0);
        Self { asked: BTreeMap::new(), rounds: 0, has_new_request: false, is_in_round: false, due: None, backoff }
    }
}

impl Outlooks {
    /// Takes in the request in an Application's latest report. Returns whether an answer that it had is void.
    pub fn note(&mut self, uid: &str, request: Option<&OutlookRequest>, now: Instant) -> bool {
        let former = match request {
            Some(request) if self.asked.get(uid).is_some_and(|asked| asked.request.id == request.id) => None,
            Some(request) => {
                self.backoff.reset();
                if !std::mem::replace(&mut self.has_new_request, true) {
                    self.due = Some(if self.due.is_some() { now + self.backoff.next_delay() } else { now });
                }
                self.asked
                    .insert(uid.to_owned(), Asked { request: request.clone(), round: self.rounds + 1, answer: None })
            }
            None => self.asked.remove(uid),
        };
        former.is_some_and(|former| former.answer.is_some())
    }

    pub fn answer(&self, uid: &str) -> Option<Outlook> {
        self.asked.get(uid)?.answer.clone()
    }

    /// When the next round begins, which is never while no request is open.
    pub fn next_round(&self) -> Option<Instant> {
        if self.is_in_round { None } else { self.due }
    }

    /// Returns whether a round has begun, for which the generator must be asked.
    pub fn start_round(&mut self, now: Instant) -> bool {
        if self.next_round().is_none_or(|due| due > now) {
            return false;
        }
        self.rounds += 1;
        self.has_new_request = false;
        self.is_in_round = true;
        self.due = None;
        true
    }

    /// Ends a round without answers, and repeats it.
    pub fn abandon_round(&mut self, now: Instant) {
        self.is_in_round = false;
        self.due = Some(now);
    }

    /// Answers the open requests, and returns the uids whose answers have changed.
    pub fn end_round<'a>(
        &mut self,
        sets: Option<&'a [SetProgress]>,
        all: Vec<&'a Application>,
        members: Vec<Member<'a>>,
        world: &'a World,
        now: Instant,
    ) -> Vec<String> {
        self.is_in_round = false;
        let round = self.rounds;
        let fleet = Fleet::new(&all, members, sets, world);
        let mut changed = Vec::new();
        for (uid, asked) in self.asked.iter_mut().filter(|(_, asked)| asked.round <= round && asked.is_open()) {
            let answer = fleet.outlook(uid, &asked.request);
            if std::mem::replace(&mut asked.answer, answer) != asked.answer {
                changed.push(uid.clone());
            }
        }
        // The Application has gone since it asked.
        self.asked.retain(|_, asked| asked.round > round || asked.answer.is_some());
        if !changed.is_empty() {
            self.backoff.reset();
        }
        if self.asked.values().any(Asked::is_open) {
            self.due = Some(now + self.backoff.next_delay());
        }
        changed
    }
}
