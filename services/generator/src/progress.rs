//! How far each set has got, for the controller: an object may move to an Application that a set is about to create.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use serde_json::Value;
use swell_api::source::ApplicationSource;
use swell_manifest::Object;
use swell_proto::{BranchCommit, PendingChild, SetProgress};
use swell_sets::{Change, Generation, Plan};
use tokio::sync::watch;

use crate::applications::{Live, SetKey, key_of};

/// This record says how far each set has got, for the controller to ask.
#[derive(Default)]
pub struct Progress {
    sets: Mutex<BTreeMap<SetKey, SetProgress>>,
    is_listed: watch::Sender<bool>,
}

pub fn branch_commit(repository: &str, revision: &str, commit: &str) -> BranchCommit {
    let source =
        ApplicationSource { repo_url: repository.into(), target_revision: revision.into(), ..Default::default() };
    let (branch, commit) = swell_policy::branches(&[source], &[commit.into()]).remove(0);
    BranchCommit { branch, commit }
}

/// The branches that git generators name, at any depth, each with an unknown commit.
fn branches_in(generators: &Value) -> Vec<BranchCommit> {
    match generators {
        Value::Array(items) => items.iter().flat_map(branches_in).collect(),
        Value::Object(generator) => {
            let own =
                generator.get("git").map(|git| branch_commit(git.str_at("/repoURL"), git.str_at("/revision"), ""));
            let nested = ["matrix", "merge"].into_iter().filter_map(|kind| generator.get(kind));
            own.into_iter().chain(nested.flat_map(|inner| branches_in(&inner["generators"]))).collect()
        }
        _ => Vec::new(),
    }
}

impl Progress {
    /// A set that is new has read nothing yet.
    pub fn begin(&self, set: &Value) {
        let (name, uid) = (set.name().to_owned(), set.uid().to_owned());
        let commits = branches_in(&set["spec"]["generators"]);
        self.sets.lock().insert(key_of(set), SetProgress { name, uid, commits, ..SetProgress::default() });
    }

    /// Notes a plan before it is carried out. `refusals` holds the Applications whose last write failed.
    pub fn note(
        &self,
        set: &Value,
        commits: Vec<BranchCommit>,
        generation: &Generation,
        plan: &Plan,
        live: &Live,
        refusals: &BTreeMap<String, String>,
    ) {
        let changes: HashMap<_, _> = plan.changes.iter().map(|(name, change)| (name, change)).collect();
        let pending = generation.applications.iter().filter_map(|wanted| {
            let (name, destination) = (&wanted.metadata.name, &wanted.spec.destination);
            let (change, live) = (changes.get(name), live.get(name));
            let is_changing =
                matches!(change, Some(Change::Update(fields)) if fields.iter().any(|(path, _)| *path == "/spec"));
            // It is taken over, or made again when its present owner has deleted it.
            let is_anothers = live.is_some_and(|live| live.set_name() != Some(set.name()));
            let is_missing = matches!(change, Some(Change::Create(_)));
            if !is_missing && !is_changing && !is_anothers {
                return None;
            }
            Some(PendingChild {
                namespace: set.namespace().to_owned(),
                name: name.clone(),
                is_set: false,
                is_missing,
                is_imminent: change.is_some() && !refusals.contains_key(name),
                project: wanted.spec.project.clone(),
                destination_server: destination.server.clone(),
                destination_name: destination.name.clone(),
                destination_namespace: destination.namespace.clone(),
            })
        });
        let pending = pending.collect();
        if let Some(progress) = self.sets.lock().get_mut(&key_of(set)).filter(|progress| progress.uid == set.uid()) {
            progress.commits = commits;
            progress.pending = pending;
            progress.applications = plan.status.resources_count as u64;
        }
    }

    pub fn retain(&self, exists: impl Fn(&SetKey) -> bool) {
        self.sets.lock().retain(|key, _| exists(key));
    }

    pub fn set_listed(&self) {
        self.is_listed.send_replace(true);
    }

    /// Waits until every set is known.
    pub async fn of_all(&self) -> Vec<SetProgress> {
        let _ = self.is_listed.subscribe().wait_for(|is_listed| *is_listed).await;
        self.sets.lock().values().cloned().collect()
    }
}
