//! The questions that one set has asked, each kept answered by a task of its own.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use swell_api::Destination;
use swell_proto::{Branch, BranchCommit};
use swell_sets::{Answer, Cluster, Generation, Inputs, Question, Set, Unknown};
use swell_telemetry::TraceParent;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Shared,
    ask::{self, Asker, Board, Outcome, Reply},
    progress::branch_commit,
    world::World,
};

/// A matrix may have a question for each of a thousand repositories, and hosts punish such bursts.
const ASKED_AT_ONCE: usize = 8;

/// This value holds the questions of one set, with their tasks and their latest answers.
pub struct Answers {
    board: Arc<Mutex<Board>>,
    wake: Arc<Notify>,
    permits: Arc<Semaphore>,
    tasks: HashMap<String, AbortOnDropHandle<()>>,
    branch: Option<Branch>,
    has_read_branch: bool,
    is_unstored: bool,
}

impl Answers {
    pub fn new(wake: Arc<Notify>) -> Self {
        let permits = Arc::new(Semaphore::new(ASKED_AT_ONCE));
        Self {
            board: Arc::default(),
            wake,
            permits,
            tasks: HashMap::new(),
            branch: None,
            has_read_branch: false,
            is_unstored: false,
        }
    }

    /// For a set that a caller of the API has only sent along.
    pub fn for_unstored_set(self) -> Self {
        Self { is_unstored: true, ..self }
    }

    /// Reads the branch wherever the set asks for its base.
    pub fn with_merged(self, branch: Branch) -> Self {
        Self { branch: Some(branch), ..self }
    }

    pub fn has_read_branch(&self) -> bool {
        self.has_read_branch
    }

    /// What the git generators' answers were read at.
    pub fn commits(&self) -> Vec<BranchCommit> {
        let board = self.board.lock();
        let read =
            board.commits.values().map(|((repository, revision), commit)| branch_commit(repository, revision, commit));
        read.collect()
    }

    pub fn has_news(&self) -> bool {
        self.board.lock().has_news
    }

    /// The generation, and the trace of its cause; `None` while an answer is missing.
    pub async fn generate(
        &mut self,
        shared: &Arc<Shared>,
        set: &Arc<Set>,
        world: &Arc<World>,
    ) -> Option<(Generation, TraceParent)> {
        let (outcomes, trace) = {
            let mut board = self.board.lock();
            // A task that was stopped may have answered one last time.
            board.outcomes.retain(|key, _| self.tasks.contains_key(key));
            board.commits.retain(|key, _| self.tasks.contains_key(key));
            // A folder that moves between two generators must not be missing from both, even for a moment.
            let mut commits = HashMap::new();
            if board.commits.values().any(|(source, commit)| *commits.entry(source).or_insert(commit) != commit) {
                return None;
            }
            board.has_news = false;
            (board.outcomes.clone(), std::mem::take(&mut board.trace))
        };
        let (inputs, own) = (
            Recorder { world: world.clone(), namespace: set.namespace.clone(), outcomes, asked: Mutex::default() },
            set.clone(),
        );
        let work = move || (swell_sets::generate(&own, &inputs), inputs.asked.into_inner());
        let (generation, asked) = match swell_pool::try_run(&set.project, work).await {
            Ok(generated) => generated,
            Err(panicked) => return Some((Generation::failed(panicked), trace)),
        };
        if generation.is_some() {
            self.tasks.retain(|key, _| asked.contains_key(key));
        }
        for (key, mut question) in asked {
            if let (Some(branch), Question::Git(git)) = (&self.branch, &mut question)
                && swell_policy::follows(&git.repository, &git.revision, &branch.repository, &branch.base)
            {
                git.revision.clone_from(&branch.revision);
                self.has_read_branch = true;
            }
            self.tasks.entry(key).or_insert_with_key(|key| {
                let reply = Reply {
                    key: key.clone(),
                    board: self.board.clone(),
                    wake: self.wake.clone(),
                    permits: self.permits.clone(),
                };
                let asker =
                    Asker { namespace: set.namespace.clone(), name: set.name.clone(), is_unstored: self.is_unstored };
                AbortOnDropHandle::new(tokio::spawn(ask::follow(shared.clone(), asker, question, reply)))
            });
        }
        generation.map(|generation| (generation, trace))
    }
}

struct Recorder {
    world: Arc<World>,
    namespace: String,
    outcomes: HashMap<String, Outcome>,
    asked: Mutex<HashMap<String, Question>>,
}

impl Inputs for Recorder {
    fn clusters(&self) -> &[Cluster] {
        &self.world.clusters
    }

    fn answer(&self, question: &Question) -> Result<Arc<Answer>, Unknown> {
        let key = serde_json::json!(question).to_string();
        let outcome = self.outcomes.get(&key).cloned();
        self.asked.lock().entry(key).or_insert_with(|| question.clone());
        outcome.ok_or(Unknown::Waiting)?
    }

    fn objection(&self, project: &str, destination: &Destination) -> Option<String> {
        self.world.check(&self.namespace, project, destination).map_err(|error| error.to_string()).err()
    }

    fn repositories(&self, project: &str) -> Result<Vec<String>, Unknown> {
        self.world.repositories(&self.namespace, project)
    }

    fn source_integrity(&self, project: &str) -> String {
        self.world.source_integrity(project)
    }
}
