//! Carries answers from the questions' tasks to their set.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use swell_sets::{Answer, Unknown};
use swell_telemetry::TraceParent;
use tokio::sync::{Notify, Semaphore};

/// An outcome is the answer to a question, or the reason why there is none.
pub type Outcome = Result<Arc<Answer>, Unknown>;

/// The board holds the latest outcome of each question of one set.
#[derive(Default)]
pub struct Board {
    pub outcomes: HashMap<String, Outcome>,
    /// For each git question that has an answer: its repository and revision, and the commit.
    pub commits: HashMap<String, ((String, String), String)>,
    pub has_news: bool,
    pub trace: TraceParent,
}

/// One question's task puts its answers on the board through this handle.
pub struct Reply {
    pub key: String,
    pub board: Arc<Mutex<Board>>,
    pub wake: Arc<Notify>,
    /// Limits how many of the set's questions are asked at once.
    pub permits: Arc<Semaphore>,
}

impl Reply {
    pub fn send(&self, outcome: Result<Answer, Unknown>) {
        self.send_at(outcome, None, TraceParent::default());
    }

    pub fn fail(&self, why: impl Into<String>) {
        self.send(Err(Unknown::Failed(why.into())));
    }

    /// Takes the last answer back, since it may be stale and another is expected soon.
    pub fn withdraw(&self) {
        let mut board = self.board.lock();
        board.outcomes.remove(&self.key);
        board.commits.remove(&self.key);
        board.has_news = true;
    }

    pub fn send_at(
        &self,
        outcome: Result<Answer, Unknown>,
        commit: Option<((String, String), String)>,
        trace: TraceParent,
    ) {
        let (mut board, outcome) = (self.board.lock(), outcome.map(Arc::new));
        match commit {
            Some(commit) => board.commits.insert(self.key.clone(), commit),
            None => board.commits.remove(&self.key),
        };
        if board.outcomes.get(&self.key) != Some(&outcome) {
            board.outcomes.insert(self.key.clone(), outcome);
            board.has_news = true;
            board.trace = trace;
        }
        self.wake.notify_one();
    }
}
