//! Answers the planners that are about to delete: which Applications are parents and sets about to create or change?

mod fleet;
mod record;

#[cfg(test)]
mod tests;

use std::{collections::HashMap, future::pending, time::Duration};

pub use fleet::Member;
use futures::{FutureExt, future::BoxFuture};
pub use record::recall;
use swell_bus::{Backoff, Bus};
use swell_proto::{Outlook, OutlookRequest, Query, SetProgress, SetProgressQuestion, query::Question};
use tokio::time::{Instant, sleep, timeout};

use self::fleet::Fleet;
use crate::{application::Application, world::World};

const GENERATOR_TIMEOUT: Duration = Duration::from_secs(10);

/// What the generator has said. It counts only for the requests that were made before it was asked.
pub struct Survey {
    /// `None` if no generator answers.
    sets: Option<Vec<SetProgress>>,
    round: u64,
}

struct Asked {
    request: OutlookRequest,
    /// The first round that began after the request.
    round: u64,
    answer: Option<Outlook>,
}

impl Asked {
    /// An answer with no doubt in it stands until the Application's commits change.
    fn is_open(&self) -> bool {
        self.answer
            .as_ref()
            .is_none_or(|answer| *answer != Outlook { request_id: self.request.id.clone(), ..Outlook::default() })
    }
}

pub struct Outlooks {
    /// `None` where no generator is meant to run.
    bus: Option<Bus>,
    /// By the uid of the Application that asks.
    asked: HashMap<String, Asked>,
    rounds: u64,
    /// A request has come since the last round began.
    has_new_request: bool,
    survey: Option<BoxFuture<'static, Survey>>,
    pause: Option<BoxFuture<'static, ()>>,
    backoff: Backoff,
}

impl Outlooks {
    pub fn new(bus: Option<Bus>) -> Self {
        let backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
        Self { bus, asked: HashMap::new(), rounds: 0, has_new_request: false, survey: None, pause: None, backoff }
    }

    /// Takes in an Application's latest report. Returns whether an answer that it had is void.
    pub fn note(&mut self, uid: &str, request: Option<&OutlookRequest>) -> bool {
        let former = match request {
            Some(request) if self.asked.get(uid).is_some_and(|asked| asked.request.id == request.id) => None,
            Some(request) => {
                self.backoff.reset();
                if !std::mem::replace(&mut self.has_new_request, true) && self.pause.is_some() {
                    self.pause = Some(sleep(self.backoff.next_delay()).boxed());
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

    /// Asks the generator when a round is due, which is never while no request is open. Safe to use in `select!`.
    pub async fn next_survey(&mut self) -> Survey {
        if self.survey.is_none() && self.pause.is_none() && !self.has_new_request {
            return pending().await;
        }
        if let Some(pause) = &mut self.pause {
            pause.await;
            self.pause = None;
        }
        let survey = self.survey.get_or_insert_with(|| {
            self.rounds += 1;
            self.has_new_request = false;
            let round = self.rounds;
            ask_generator(self.bus.clone()).map(move |sets| Survey { sets, round }).boxed()
        });
        let survey = survey.await;
        self.survey = None;
        survey
    }

    /// Answers the open requests, and returns the uids whose answers have changed.
    pub fn answer_all<'a>(
        &mut self,
        survey: &'a Survey,
        all: Vec<&'a Application>,
        members: Vec<Member<'a>>,
        world: &'a World,
    ) -> Vec<String> {
        let started = Instant::now();
        let fleet = Fleet::new(&all, members, survey.sets.as_deref(), world);
        let mut changed = Vec::new();
        for (uid, asked) in self.asked.iter_mut().filter(|(_, asked)| asked.round <= survey.round && asked.is_open()) {
            let answer = fleet.outlook(uid, &asked.request);
            if std::mem::replace(&mut asked.answer, answer) != asked.answer {
                changed.push(uid.clone());
            }
        }
        // The Application has gone since it asked.
        self.asked.retain(|_, asked| asked.round > survey.round || asked.answer.is_some());
        if !changed.is_empty() {
            self.backoff.reset();
        }
        // A round looks at every Application, so a burst of requests shares a few.
        if self.asked.values().any(Asked::is_open) {
            self.pause = Some(sleep(self.backoff.next_delay().max(started.elapsed() * 4)).boxed());
        }
        changed
    }
}

async fn ask_generator(bus: Option<Bus>) -> Option<Vec<SetProgress>> {
    let Some(bus) = bus else { return Some(Vec::new()) };
    let query = Query { question: Some(Question::SetProgress(SetProgressQuestion {})) };
    Some(timeout(GENERATOR_TIMEOUT, bus.ask_generator("all", &query)).await.ok()?.ok()?.sets)
}
