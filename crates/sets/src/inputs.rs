//! What generators need to know of the world.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::{Map, Value};
use swell_api::{
    Destination,
    generators::{ClusterDecision, Host, Plugin, RepositoryFilter},
};

/// The inputs answer what generators ask about the world, from what the caller has fetched so far.
pub trait Inputs {
    /// The clusters that have a Secret.
    fn clusters(&self) -> &[Cluster];
    fn answer(&self, question: &Question) -> Result<Arc<Answer>, Unknown>;
    /// Says, for the set's status, why an Application could not be sent there.
    fn objection(&self, project: &str, destination: &Destination) -> Option<String>;
    /// The patterns of the repositories that a set of this project may read. A project that is a template is empty.
    fn repositories(&self, _project: &str) -> Result<Vec<String>, Unknown> {
        Ok(vec!["*".into()])
    }
    /// The signatures that the project requires of what its sets read, as `GitIntegrity` in JSON. Empty for none.
    fn source_integrity(&self, _project: &str) -> String {
        String::new()
    }
}

/// This says why an answer is missing. A missing answer must never be taken for an empty one.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    /// The answer is on its way.
    Waiting,
    Failed(String),
}

impl Unknown {
    /// Says which generator failed.
    pub(crate) fn within(self, place: &str) -> Self {
        match self {
            Self::Failed(why) => Self::Failed(format!("{place}: {why}")),
            Self::Waiting => Self::Waiting,
        }
    }
}

impl From<String> for Unknown {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl From<&str> for Unknown {
    fn from(message: &str) -> Self {
        Self::Failed(message.to_owned())
    }
}

/// A cluster is what the cluster generator reads from a cluster Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub server: String,
    pub project: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Cluster {
    /// `field` reads one of the Secret's keys.
    pub fn of_secret(secret: &Value, field: impl Fn(&str) -> String) -> Self {
        let mut annotations = crate::params::strings(&secret["metadata"]["annotations"]);
        // It holds the cluster's credentials, which a template could copy into an Application.
        annotations.remove(swell_api::names::LAST_APPLIED);
        let [name, server, project] = ["name", "server", "project"].map(|key| field(key).trim().to_owned());
        Self { name, server, project, labels: crate::params::strings(&secret["metadata"]["labels"]), annotations }
    }
}

/// A question is something that a generator needs to have fetched.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Question {
    Git(GitQuestion),
    PullRequests {
        provider: Provider,
        host: Host,
        may_be_absent: bool,
        every: Option<u64>,
    },
    Repositories {
        provider: Provider,
        host: Host,
        filters: Vec<RepositoryFilter>,
        over_https: bool,
        every: Option<u64>,
    },
    Plugin(Plugin),
    Decisions(ClusterDecision),
}

/// A provider is a kind of Git host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Provider {
    GitHub,
    GitLab,
    Gitea,
    BitbucketCloud,
    BitbucketServer,
    AzureDevOps,
}

/// Folders or files of a repository.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GitQuestion {
    pub repository: String,
    pub revision: String,
    /// Whose credentials may be used, besides everyone's.
    pub project: String,
    /// Patterns, as in `sourceRepos`. They bind submodules too.
    pub allowed_repositories: Vec<String>,
    /// The signatures that the revision must have, as `GitIntegrity` in JSON. Empty for none.
    pub source_integrity: String,
    pub skips_submodules: bool,
    pub wants_files: bool,
    /// Regular expressions for whole paths.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// Every match starts with one of these, so other folders need not be opened.
    pub prefixes: Vec<String>,
    /// No match has more names in its path; 0 if there is no such bound.
    pub depth: u32,
}

/// An answer holds what was fetched for one [`Question`].
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// Each with its content, which is empty for a folder.
    Paths(Vec<(String, Vec<u8>)>),
    PullRequests(Vec<PullRequest>),
    Repositories(Vec<Repository>),
    Parameters(Vec<Map<String, Value>>),
    /// Entries of decision resources, and the key that names the cluster in each.
    Decisions {
        entries: Vec<Map<String, Value>>,
        match_key: String,
    },
}

/// A pull request holds what a Git host tells about an open one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub author: String,
    pub branch: String,
    pub target_branch: String,
    pub head_sha: String,
    pub labels: Vec<String>,
}

/// One branch of a repository.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repository {
    pub organization: String,
    pub name: String,
    /// A number or a text, as the host has it.
    pub id: Value,
    pub url: String,
    pub branch: String,
    pub sha: String,
    pub labels: Vec<String>,
}
