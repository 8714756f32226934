//! Has a source's signatures checked, once for all the Applications that require the same of it.

use std::sync::Arc;

use swell_api::source::ApplicationSource;
use swell_policy::signatures::Requirement;
use swell_render::{Error, Result};

use super::{Lookup, probe::Mutability};
use crate::{
    git::{Tag, is_commit},
    signatures::{Check, CommitIds, Findings},
};

/// So many of a commit's tags are tried in place of its own signature.
const MAX_TAGS: usize = 10;

impl Lookup<'_> {
    /// Checks the revision of a source that has just resolved to `commit`.
    pub fn check_signatures(
        &self,
        source: &ApplicationSource,
        commit: &str,
        requirement: Requirement,
        ids: CommitIds,
    ) -> Result<Arc<Findings>> {
        let (remote, revision) = (self.git_remote(source.repo_url.trim())?, source.target_revision.trim());
        let check = |tag: Option<Tag>| {
            let (clone, keys) = (self.remotes.clones.of(&remote), self.config.keys.clone());
            let check = Check {
                remote: remote.clone(),
                commit: commit.to_owned(),
                tag,
                requirement: requirement.clone(),
                keys,
            };
            // It is repeated at each poll, since keys expire.
            self.remotes.signatures.get(check, Mutability::Moving, self.probe_context, move |check: Check| {
                let clone = clone.clone();
                async move { check.run(&clone).await.map(Arc::new) }
            })
        };
        if is_commit(revision) {
            let own = check(None)?;
            if own.problems.is_empty() || ids == CommitIds::AsWritten {
                return Ok(own);
            }
            let tags = self.refs(&remote, None)?.annotated_tags_of(commit);
            let of_tags: Vec<_> = tags.into_iter().take(MAX_TAGS).map(|tag| check(Some(tag))).collect();
            let of_tags = of_tags.into_iter().collect::<Result<Vec<_>>>()?;
            return Ok(of_tags.into_iter().find(|findings| findings.problems.is_empty()).unwrap_or(own));
        }
        let refs = self.refs(&remote, None)?;
        match refs.resolve(revision, &source.tag_prefix) {
            // The ref has moved since the source was resolved, and that has already asked for another plan.
            Some((_, now)) if now != commit => Err(Error::waiting()),
            found => check(found.and_then(|(name, _)| refs.annotated_tag(name))),
        }
    }
}
