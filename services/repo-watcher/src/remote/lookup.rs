//! One Application's view of the remotes: its project's permissions and credentials.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use swell_api::{
    Reason,
    inputs::{self, Inputs},
    source::ApplicationSource,
};
use swell_policy::repository_allowed;
use swell_registry::Index;
use swell_render::{Application, Blob, Checkout, Error, Facts, Origin, Origins, Result};
use tokio::sync::watch;

use super::{InputSecrets, ProbeContext, Remotes, probe::Mutability};
use crate::{
    access::{Remote, url},
    config::{Config, OUTSIDE_PROJECT},
    git::{Commit, Refs, is_abbreviated_commit, is_commit},
};

/// What charts can see of one cluster, once its health-assessor has said.
#[derive(Default)]
pub struct ClusterFacts {
    facts: Mutex<Option<Facts>>,
    changed: watch::Sender<()>,
    was_read: AtomicBool,
}

impl ClusterFacts {
    /// Helm's defaults, in place of a cluster that has not reported.
    pub fn assumed() -> Self {
        Self { facts: Mutex::new(Some(Facts::default())), ..Self::default() }
    }

    /// Whether a plan has used those defaults.
    pub fn was_assumed(&self) -> bool {
        self.was_read.load(Relaxed) && *self.facts.lock() == Some(Facts::default())
    }

    pub fn is_known(&self) -> bool {
        self.facts.lock().is_some()
    }

    pub fn set(&self, facts: Facts) {
        let mut known = self.facts.lock();
        if known.as_ref() != Some(&facts) {
            *known = Some(facts);
            self.changed.send_replace(());
        }
    }
}

/// Resolves and fetches one Application's sources, with its project's permissions and credentials.
pub struct Lookup<'a> {
    pub remotes: &'a Arc<Remotes>,
    /// Only for an Application in the hub's namespace.
    pub inputs: Option<&'a InputSecrets>,
    pub config: &'a Config,
    pub application: &'a Application,
    pub allowed_repositories: &'a [String],
    pub facts: &'a ClusterFacts,
    pub probe_context: &'a ProbeContext,
}

impl Lookup<'_> {
    /// Whether the project lists a repository under one of its spellings, and denies it under none.
    fn is_listed(&self, spellings: &[impl AsRef<str>]) -> bool {
        let urls = || spellings.iter().map(AsRef::as_ref);
        let denials = || self.allowed_repositories.iter().filter(|pattern| pattern.starts_with('!'));
        let is_denied = |url: &str| denials().any(|denial| !repository_allowed(std::slice::from_ref(denial), url));
        urls().any(|url| repository_allowed(self.allowed_repositories, url)) && !urls().any(is_denied)
    }

    /// `spellings` are the ways in which a project may name it, the user's own first.
    fn remote(&self, spellings: &[&str]) -> Result<Remote> {
        let named = spellings[0];
        url::check_plain(named)?;
        let url = spellings.iter().find_map(|url| self.config.mirror_of(url)).unwrap_or_else(|| named.to_owned());
        let (credentials, project) = (&self.config.credentials, &self.application.project);

        let access = if self.is_listed(spellings) {
            credentials.access(&url, project)
        } else if self.config.fetch_outside_project {
            credentials.anonymous(&url)
        } else {
            return Err(Error::input(format!(
                "{named} is not permitted in project {project}: add it to sourceRepos, or set {OUTSIDE_PROJECT} to anonymous in argocd-cm"
            )));
        };
        if let Some(key) = access.unsupported_key() {
            return Err(Error::input(format!(
                "the Secret for {named} has {key}, which is not supported: use a password or a key"
            )));
        }
        Ok(Remote { named: named.to_owned(), url, access: Arc::new(access) })
    }

    pub fn oci_remote(&self, address: &str) -> Result<Remote> {
        self.remote(&oci_spellings(address).each_ref().map(String::as_str))
    }

    fn chart_spellings(&self, repository: &str) -> Result<[String; 3]> {
        let repository = match repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
            None => repository,
            Some(alias) => (self.config.credentials.url_of(alias, &self.application.project))
                .ok_or_else(|| Error::input(format!("no repository Secret has the name {alias}")))?,
        };
        let bare = repository.trim_end_matches('/');
        Ok(if is_oci(bare) { oci_spellings(bare) } else { [repository.into(), bare.into(), format!("{bare}/")] })
    }

    fn chart_remote(&self, repository: &str) -> Result<Remote> {
        self.remote(&self.chart_spellings(repository)?.each_ref().map(String::as_str))
    }

    pub fn git_remote(&self, named: &str) -> Result<Remote> {
        url::check_git(named)?;
        let mut remote = self.remote(&[named, &url::for_git(named)])?;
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

    pub(super) fn refs(&self, remote: &Remote, only: Option<String>) -> Result<Arc<Refs>> {
        let clone = self.remotes.clones.of(remote);
        self.remotes.refs.get((remote.clone(), only), Mutability::Moving, self.probe_context, move |(remote, only)| {
            let clone = clone.clone();
            async move { clone.list_refs(&remote, only.as_deref()).await.map(Arc::new) }
        })
    }

    fn commit(&self, remote: Remote, revision: &str, tag_prefix: &str) -> Result<Arc<Commit>> {
        let (commit, name) = self.resolve(&remote, revision, tag_prefix)?;
        self.fetch(remote, commit, name)
    }

    fn fetch(&self, remote: Remote, commit: String, name: Option<String>) -> Result<Arc<Commit>> {
        let clone = self.remotes.clones.of(&remote);
        self.remotes.commits.get(
            (remote, commit),
            Mutability::Fixed(clone.damaged_at()),
            self.probe_context,
            move |(remote, commit)| {
                let (clone, name) = (clone.clone(), name.clone());
                async move { clone.fetch(&remote, &commit, name.as_deref()).await }
            },
        )
    }

    /// Empty for a source that is not Git.
    pub fn describe(&self, source: &ApplicationSource) -> Result<swell_proto::Commit> {
        if Origin::of(source) != Origin::Git {
            return Ok(Default::default());
        }
        let remote = self.git_remote(source.repo_url.trim())?;
        let commit = self.commit(remote.clone(), source.target_revision.trim(), &source.tag_prefix)?;
        Ok(swell_proto::Commit { tags: self.refs(&remote, None)?.tags_of(&commit.id), ..commit.describe()? })
    }

    /// The branch that HEAD stands for, if the source follows that branch under any name. Otherwise it is empty.
    pub fn default_branch(&self, source: &ApplicationSource) -> String {
        let revision = source.target_revision.trim();
        if Origin::of(source) != Origin::Git || is_commit(revision) {
            return String::new();
        }
        let refs = self.git_remote(source.repo_url.trim()).and_then(|remote| self.refs(&remote, None));
        let branch = refs.map(|refs| refs.default_branch.clone()).unwrap_or_default();
        if swell_policy::follows("", revision, "", &branch) { branch } else { String::new() }
    }

    /// The revision that pins what a source means now, and the branch or tag under which it was found.
    /// Its files have been fetched.
    pub fn pin(&self, source: &ApplicationSource) -> Result<(String, Option<String>)> {
        let (url, revision) = (source.repo_url.trim(), source.target_revision.trim());
        match Origin::of(source) {
            Origin::Git => {
                let remote = self.git_remote(url)?;
                let (commit, name) = self.resolve(&remote, revision, &source.tag_prefix)?;
                let short = name.as_deref().map(|name| Refs::short_name(name).to_owned());
                Ok((self.fetch(remote, commit, name)?.id.clone(), short))
            }
            Origin::Artifact => {
                let (found, _) =
                    self.remotes.packages.oci(self.oci_remote(url)?, revision, false, self.probe_context)?;
                let tag = (found.version != found.digest).then_some(found.version);
                Ok((found.digest, tag))
            }
            Origin::Chart => {
                let pass_credentials = source.helm.as_ref().is_some_and(|helm| helm.pass_credentials);
                Ok((self.chart(url, &source.chart, revision, pass_credentials)?.revision, None))
            }
            Origin::Bucket => Ok((self.bucket(url, revision)?.revision, None)),
            Origin::Inputs => Err(Error::input(format!("{url} cannot be followed"))),
        }
    }

    pub fn index_digest(&self, repository: &str) -> Result<String> {
        Ok(self.index(repository)?.digest.clone())
    }

    pub fn index(&self, repository: &str) -> Result<Arc<Index>> {
        let remote = self.chart_remote(repository)?;
        if is_registry(&remote) {
            return Err(Error::input(format!("{remote} is an OCI registry, which has no index")));
        }
        self.remotes.packages.index(&remote, self.probe_context)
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
        Err(match revision {
            "" | "HEAD" => {
                Error::input(format!("{remote} has no HEAD: it is empty, or its default branch does not exist"))
            }
            _ => Error::input(format!("{remote} has no branch or tag that matches {tag_prefix}{revision}"))
                .because(Reason::RevisionMissing.naming(format!("{tag_prefix}{revision}"))),
        })
    }
}

impl Origins for Lookup<'_> {
    fn git(&self, url: &str, revision: &str, tag_prefix: &str) -> Result<Checkout> {
        let commit = self.commit(self.git_remote(url)?, revision, tag_prefix)?;
        Ok(Checkout { revision: commit.id.clone(), files: commit })
    }

    fn artifact(&self, url: &str, revision: &str) -> Result<Checkout> {
        let (found, files) = self.remotes.packages.oci(self.oci_remote(url)?, revision, false, self.probe_context)?;
        Ok(Checkout { revision: found.digest, files })
    }

    fn chart(&self, repository: &str, name: &str, version: &str, pass_credentials: bool) -> Result<Checkout> {
        url::check_plain(name)?;
        let mut remote = self.chart_remote(repository)?;
        if !is_registry(&remote) {
            return self.remotes.packages.helm_chart(remote, name, version, pass_credentials, self.probe_context);
        }
        for url in [&mut remote.named, &mut remote.url] {
            *url = format!("{}/{name}", url.trim_end_matches('/'));
        }
        let (found, files) = self.remotes.packages.oci(remote, version, true, self.probe_context)?;
        Ok(Checkout { revision: found.version, files })
    }

    fn check_chart_repositories(&self, repositories: &[&str]) -> Result<()> {
        let mut refused = Vec::new();
        for spellings in repositories.iter().filter_map(|repository| self.chart_spellings(repository).ok()) {
            let name = spellings[0].trim_start_matches("oci://").to_owned();
            if !self.config.fetch_outside_project && !self.is_listed(&spellings) && !refused.contains(&name) {
                refused.push(name);
            }
        }
        if refused.is_empty() {
            return Ok(());
        }
        Err(Error::input(format!(
            "helm repos {} are not permitted in project '{}': add them to sourceRepos, or set {OUTSIDE_PROJECT} to anonymous in argocd-cm",
            refused.join(", "),
            self.application.project
        )))
    }

    fn bucket(&self, url: &str, revision: &str) -> Result<Checkout> {
        self.remotes.buckets.checkout(self.remote(&[url])?, revision, self.probe_context)
    }

    fn download(&self, url: &str) -> Result<Blob> {
        self.remotes.packages.file(self.remote(&[url])?, self.probe_context)
    }

    fn facts(&self) -> Result<Facts> {
        let facts = self.facts.facts.lock();
        self.probe_context.follow(&self.facts.changed);
        self.facts.was_read.store(true, Relaxed);
        facts.clone().ok_or_else(Error::waiting)
    }

    fn inputs(&self, revision: &str) -> Result<Arc<Inputs>> {
        let refusal = || Error::input(format!("only an Application in the hub's namespace can use {}", inputs::URL));
        self.inputs.ok_or_else(refusal)?.get(&self.application.name, revision, self.probe_context)
    }
}

/// A registry's address is written with `oci://` in some places, and without in others.
fn oci_spellings(address: &str) -> [String; 3] {
    let bare = address.trim_start_matches("oci://");
    [address.into(), bare.into(), format!("oci://{bare}")]
}

fn is_oci(url: &str) -> bool {
    url.starts_with("oci://") || !url.contains("://")
}

/// Of a repository of charts.
fn is_registry(remote: &Remote) -> bool {
    is_oci(&remote.named) || is_oci(&remote.url)
}
