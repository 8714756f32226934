//! Asks Git hosts for pull requests and repositories.

mod azure;
mod bitbucket_cloud;
mod bitbucket_server;
mod connection;
mod forges;
mod repositories;

use std::collections::BTreeMap;

pub use repositories::repositories;
use serde_json::Value;
use swell_api::generators::Host;
use swell_manifest::Object;
use swell_sets::{Answer, Provider, Repository};

use self::connection::connect;
use super::{Asker, Failure};
use crate::Shared;

/// A repository as its host lists it, before its branches are read.
struct Listed {
    repository: Repository,
    /// The path of its API, below the host's root.
    path: Vec<String>,
    /// Empty if there is none, or if the listing does not tell.
    default_branch: String,
}

impl Listed {
    fn below<'a>(&'a self, rest: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        self.path.iter().map(String::as_str).chain(rest).collect()
    }
}

/// A branch, and the commit at its tip.
struct Branch {
    name: String,
    sha: String,
}

impl Branch {
    fn read(entry: &Value, name: &str, sha: &[&str]) -> Result<Self, Failure> {
        Ok(Self { name: text(entry, &[name])?, sha: text(entry, sha)? })
    }
}

/// The first of these fields that is there. An entry without any makes the whole listing suspect.
fn text(entry: &Value, pointers: &[&str]) -> Result<String, String> {
    let found = pointers.iter().map(|pointer| entry.str_at(pointer)).find(|text| !text.is_empty());
    found.map(String::from).ok_or_else(|| format!("the host listed an entry without {}", pointers.join(" or ")))
}

/// A label is a name, or an object with one.
fn names(labels: &[Value]) -> Vec<String> {
    labels.iter().filter_map(|label| label.as_str().or(label["name"].as_str())).map(String::from).collect()
}

fn request_number(number: &Value) -> Result<u64, Failure> {
    number.as_u64().ok_or_else(|| "the host listed a pull request without a number".into())
}

/// Both Bitbuckets list a repository's addresses under the names of their protocols.
fn clone_link(entry: &Value, protocol: &str) -> Result<String, String> {
    let link = entry.list_at("/links/clone").iter().find(|link| link["name"] == protocol);
    let address = link.and_then(|link| link["href"].as_str()).map(String::from);
    address.ok_or_else(|| format!("the host lists no {protocol} address for {}: check cloneProtocol", entry["slug"]))
}

/// How the URLs end by which webhooks name the repository of a pull request generator.
pub fn url_ending(provider: Provider, host: &Host) -> String {
    match provider {
        Provider::GitHub | Provider::Gitea | Provider::BitbucketCloud => format!("/{}/{}", host.owner, host.repo),
        Provider::GitLab => format!("/{}", host.project),
        Provider::BitbucketServer => format!("/{}/{}", host.project, host.repo),
        Provider::AzureDevOps => format!("/{}/_git/{}", host.project, host.repo).replace(' ', "%20"),
    }
}

pub async fn pull_requests(
    shared: &Shared,
    asker: &Asker,
    provider: Provider,
    host: &Host,
    may_be_absent: bool,
) -> Result<Answer, Failure> {
    let http = connect(shared, asker, provider, host).await?;
    let listed = match provider {
        Provider::GitHub | Provider::GitLab | Provider::Gitea => forges::pull_requests(&http, provider, host).await,
        Provider::BitbucketCloud => bitbucket_cloud::pull_requests(&http, host).await,
        Provider::BitbucketServer => bitbucket_server::pull_requests(&http, host).await,
        Provider::AzureDevOps => azure::pull_requests(&http, host).await,
    };
    let mut requests = match listed {
        Err(Failure { status: Some(404), .. }) if may_be_absent => Vec::new(),
        listed => listed?,
    };
    // GitLab has filtered them, by rules of its own, and Bitbucket has no labels.
    if matches!(provider, Provider::GitHub | Provider::Gitea | Provider::AzureDevOps) {
        requests.retain(|request| host.labels.iter().all(|label| request.labels.contains(label)));
    }
    // One that is opened while the pages are read makes another appear twice.
    let unique: BTreeMap<_, _> = requests.into_iter().map(|request| (request.number, request)).collect();
    Ok(Answer::PullRequests(unique.into_values().collect()))
}
