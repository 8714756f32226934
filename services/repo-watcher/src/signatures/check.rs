//! Finds what one revision lacks of the signatures that are required of it.

use std::{collections::HashSet, sync::Arc};

use swell_gpg::Validity;
use swell_policy::signatures::{Depth, Requirement};
use swell_render::{Error, Result};

use super::{Keys, keys::Verdict, object::SignedObject};
use crate::{
    access::Remote,
    git::{BareClone, Tag},
};

/// A signed commit with this trailer vouches for all its ancestors.
const SEAL: &str = "Argocd-gpg-seal:";
const MAX_UNSEALED_COMMITS: usize = 20_000;
const MAX_PROBLEMS: usize = 10;

/// A check holds everything that its result depends on, but for the time.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Check {
    pub remote: Remote,
    pub commit: String,
    /// The annotated tag by which the commit was named.
    pub tag: Option<Tag>,
    pub requirement: Requirement,
    pub keys: Keys,
}

/// Holds the result of a [`Check`].
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// It is empty if the revision may be deployed.
    pub problems: Vec<String>,
    /// It describes the signature of the tag, or else of the commit.
    pub summary: String,
}

impl Check {
    pub async fn run(&self, clone: &Arc<BareClone>) -> Result<Findings> {
        // It stays in the clone for as long as this is held.
        let _commit = clone.fetch(&self.remote, &self.commit, None).await?;
        let mut findings = Findings::default();
        if let Some(Tag { name, id }) = &self.tag {
            // The server's list of refs is not signed, so only the tag itself tells which commit it is for.
            let tagged = clone.fetch(&self.remote, id, None).await?;
            if tagged.id != self.commit {
                return Err(Error::transient(format!("the tag {name} is not for the commit {}", self.commit)));
            }
            let read = async { Ok(SignedObject::of_tag(&clone.read(id).await?)) };
            self.note(name, &*self.keys.judge(id, read).await?, &mut findings);
        }
        let commits = match self.requirement.depth {
            Depth::Head if self.tag.is_some() => Vec::new(),
            Depth::Head => vec![self.commit.clone()],
            Depth::History => self.unsealed(clone).await?,
        };
        let mut reported_keys = HashSet::new();
        for commit in commits {
            let verdict = self.judge_commit(clone, &commit).await?;
            let key = &verdict.signature.key_id;
            // One line for each key is enough. Unsigned commits may have different authors.
            if self.accepts(&verdict) || key.is_empty() || reported_keys.insert(key.clone()) {
                self.note(&commit, &verdict, &mut findings);
            }
            if findings.problems.len() >= MAX_PROBLEMS {
                break;
            }
        }
        Ok(findings)
    }

    /// The commit and its ancestors, newest first, without those that a seal vouches for.
    async fn unsealed(&self, clone: &Arc<BareClone>) -> Result<Vec<String>> {
        let mut seals = Vec::new();
        for commit in clone.history_mentioning(&self.remote, &self.commit, SEAL).await? {
            if self.accepts(&*self.judge_commit(clone, &commit).await?) {
                seals.push(commit);
            }
        }
        let mut commits = clone.history_since(&self.commit, &seals, MAX_UNSEALED_COMMITS + 1).await?;
        if commits.len() > MAX_UNSEALED_COMMITS {
            return Err(Error::input(format!(
                "more than {MAX_UNSEALED_COMMITS} commits would have to be verified: sign one with the trailer {SEAL}"
            )));
        }
        if commits.is_empty() {
            commits.push(self.commit.clone());
        }
        Ok(commits)
    }

    async fn judge_commit(&self, clone: &Arc<BareClone>, commit: &str) -> Result<Arc<Verdict>> {
        self.keys.judge(commit, async { Ok(SignedObject::of_commit(&clone.read(commit).await?)) }).await
    }

    fn accepts(&self, verdict: &Verdict) -> bool {
        self.requirement.keys.iter().any(|key| verdict.signature.is_good_from(key))
    }

    /// The wording is Argo CD's, which clients look for.
    fn note(&self, revision: &str, verdict: &Verdict, findings: &mut Findings) {
        let Verdict { author, signature } = verdict;
        let key = &signature.key_id;
        if findings.summary.is_empty() {
            findings.summary = match signature.validity {
                Validity::Unsigned => "Revision is not signed.".into(),
                Validity::Good => format!("Good signature from {author} key {key}"),
                Validity::Bad => format!("Bad signature from {author} key {key}"),
                _ => format!("Invalid signature from {author} key {key}"),
            };
        }
        if !self.accepts(verdict) {
            let why = match signature.validity {
                Validity::Good => "signed with unallowed key".to_owned(),
                other => other.to_string(),
            };
            findings.problems.push(format!("Failed verifying revision {revision} by '{author}': {why} (key_id={key})"));
        }
    }
}
