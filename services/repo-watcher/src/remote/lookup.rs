//! One Application's view of the remotes: its project's permissions and credentials.

use std::sync::Arc;

use parking_lot::Mutex;
use swell_policy::repository_allowed;
use swell_render::{Application, Blob, Checkout, Error, Facts, Origins, Result};
use tokio::{sync::watch, time::Instant};

use super::{Asker, Remote, Remotes, probe::Life, url};
use crate::{
    config::Config,
    git::{Refs, is_abbreviated_commit, is_commit},
};

/// What charts can see of one cluster, once its health-assessor has said.
#[derive(Default)]
pub struct ClusterFacts {
    facts: Mutex<Option<Facts>>,
    changed: watch::Sender<()>,
}

impl ClusterFacts {
    pub fn set(&self, facts: Facts) {
        let mut known = self.facts.lock();
        if known.as_ref() != Some(&facts) {
            *known = Some(facts);
            self.changed.send_replace(());
        }
    }
}

pub struct Lookup<'a> {
    pub remotes: &'a Arc<Remotes>,
    pub config: &'a Config,
    pub application: &'a Application,
    pub allowed_repositories: &'a [String],
    pub facts: &'a ClusterFacts,
    pub asker: &'a Asker,
    /// The last hard refresh. Even what should never change is downloaded again for it.
    pub distrust_before: Option<Instant>,
}

impl Lookup<'_> {
    /// `spellings` are the ways in which a project may name it, the user's own first.
    fn remote(&self, spellings: &[&str]) -> Result<Remote> {
        let named = spellings[0];
        url::check_plain(named)?;
        let url = self.config.mirror_of(named).unwrap_or_else(|| named.to_owned());
        let (credentials, project) = (&self.config.credentials, &self.application.project);

        let denials = || self.allowed_repositories.iter().filter(|pattern| pattern.starts_with('!'));
        let is_denied = |url: &&str| denials().any(|denial| !repository_allowed(std::slice::from_ref(denial), url));
        let is_allowed = |url: &&str| repository_allowed(self.allowed_repositories, url);
        let access = if spellings.iter().any(is_allowed) && !spellings.iter().any(is_denied) {
            credentials.access(&url, project)
        } else if self.config.fetch_outside_project {
            credentials.anonymous(&url)
        } else {
            return Err(Error::input(format!("{named} is not permitted in project {project}: add it to sourceRepos")));
        };
        Ok(Remote { named: named.to_owned(), url, access: Arc::new(access) })
    }

    fn git_remote(&self, named: &str) -> Result<Remote> {
        url::check_git(named)?;
        let mut remote = self.remote(&[named])?;
        // As in Argo CD, a submodule or a remote base borrows the credentials of the Application's
        // own repository, but only on the same server, and only if the project permits it.
        let sources = || {
            self.application
                .sources
                .iter()
                .filter(|source| source.chart.is_empty())
                .map(|source| source.repo_url.trim())
        };
        if remote.access.identity.is_empty()
            && !sources().any(|own| own == named)
            && repository_allowed(self.allowed_repositories, named)
        {
            let mut lenders = sources().filter_map(|own| self.remote(&[own]).ok());
            if let Some(lender) = lenders.find(|own| url::origin(&own.url) == url::origin(&remote.url)) {
                remote.access = lender.access;
            }
        }
        Ok(remote)
    }

    fn refs(&self, remote: &Remote, only: Option<String>) -> Result<Arc<Refs>> {
        let clone = self.remotes.clones.of(remote);
        self.remotes.refs.get((remote.clone(), only), Life::Moving, self.asker, move |(remote, only)| {
            let clone = clone.clone();
            async move { clone.list_refs(&remote, only.as_deref()).await.map(Arc::new) }
        })
    }

    /// A commit, perhaps abbreviated, and the ref that leads to it.
    fn resolve(&self, remote: &Remote, revision: &str, tag_prefix: &str) -> Result<(String, Option<String>)> {
        if is_commit(revision) {
            return Ok((revision.to_ascii_lowercase(), None));
        }
        if let Some((name, commit)) = self.refs(remote, None)?.resolve(revision, tag_prefix) {
            return Ok((commit.to_owned(), Some(name.to_owned())));
        }
        // Other refs, such as a host's pull requests, are too many to follow unasked.
        let other = format!("refs/{}", revision.trim_start_matches("refs/"));
        if Refs::is_other(&other)
            && let Some((_, commit)) = self.refs(remote, Some(other.clone()))?.resolve(&other, "")
        {
            return Ok((commit.to_owned(), Some(other)));
        }
        if is_abbreviated_commit(revision) {
            return Ok((revision.to_ascii_lowercase(), None));
        }
        Err(Error::input(match revision {
            "" | "HEAD" => format!("{remote} has no HEAD: it is empty, or its default branch does not exist"),
            _ => format!("{remote} has no branch or tag that matches {tag_prefix}{revision}"),
        }))
    }
}

impl Origins for Lookup<'_> {
    fn git(&self, url: &str, revision: &str, tag_prefix: &str) -> Result<Checkout> {
        let remote = self.git_remote(url)?;
        let (commit, name) = self.resolve(&remote, revision, tag_prefix)?;
        let clone = self.remotes.clones.of(&remote);
        let commit = self.remotes.commits.get(
            (remote, commit),
            Life::Fixed(clone.damaged_at()),
            self.asker,
            move |(remote, commit)| {
                let (clone, name) = (clone.clone(), name.clone());
                async move { clone.fetch(&remote, &commit, name.as_deref()).await }
            },
        )?;
        Ok(Checkout { revision: commit.id.clone(), files: commit })
    }

    fn artifact(&self, url: &str, _: &str) -> Result<Checkout> {
        let _ = (self.distrust_before, self.config.credentials.url_of("", ""));
        Err(Error::input(format!("{url}: OCI sources are not supported")))
    }

    fn chart(&self, repository: &str, _: &str, _: &str, _: bool) -> Result<Checkout> {
        Err(Error::input(format!("{repository}: Helm repositories are not supported")))
    }

    fn download(&self, url: &str) -> Result<Blob> {
        Err(Error::input(format!("{url}: downloads are not supported")))
    }

    fn facts(&self) -> Result<Facts> {
        let facts = self.facts.facts.lock();
        self.asker.follow(&self.facts.changed);
        facts.clone().ok_or_else(Error::waiting)
    }
}
