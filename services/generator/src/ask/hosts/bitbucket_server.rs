//! Bitbucket Server and Data Center, by version 1.0 of their API.

use serde_json::Value;
use swell_api::generators::Host;
use swell_manifest::Object;
use swell_sets::{PullRequest, Repository};

use super::{Branch, Listed, clone_link, request_number, text};
use crate::ask::{Failure, http::Http, paging::Paging};

const PAGING: Paging = Paging::BitbucketServer;
const PAGE_SIZE: (&str, &str) = ("limit", "100");

pub async fn pull_requests(http: &Http, host: &Host) -> Result<Vec<PullRequest>, Failure> {
    let path = ["projects", &host.project, "repos", &host.repo, "pull-requests"];
    http.list(PAGING, &path, &[PAGE_SIZE, ("state", "OPEN")]).await?.iter().map(pull_request).collect()
}

fn pull_request(entry: &Value) -> Result<PullRequest, Failure> {
    Ok(PullRequest {
        number: request_number(&entry["id"])?,
        title: entry.str_at("/title").to_owned(),
        author: entry.str_at("/author/user/name").to_owned(),
        branch: text(entry, &["/fromRef/displayId"])?,
        target_branch: text(entry, &["/toRef/displayId"])?,
        head_sha: entry.str_at("/fromRef/latestCommit").to_owned(),
        labels: Vec::new(),
    })
}

pub async fn repositories(http: &Http, host: &Host, over_https: bool) -> Result<Vec<Listed>, Failure> {
    let entries = http.list(PAGING, &["projects", &host.project, "repos"], &[PAGE_SIZE]).await?;
    entries.iter().map(|entry| repository(entry, over_https)).collect()
}

/// As in Argo CD, the parameter `repository` is the name that people see, and not the slug.
fn repository(entry: &Value, over_https: bool) -> Result<Listed, Failure> {
    let repository = Repository {
        organization: text(entry, &["/project/key"])?,
        name: text(entry, &["/name"])?,
        id: entry["id"].as_u64().unwrap_or_default().into(),
        url: clone_link(entry, if over_https { "http" } else { "ssh" })?,
        ..Repository::default()
    };
    let path = vec!["projects".into(), repository.organization.clone(), "repos".into(), text(entry, &["/slug"])?];
    Ok(Listed { repository, path, default_branch: String::new() })
}

/// As in Argo CD, a repository without a default branch has none at all.
pub async fn branches(http: &Http, listed: &Listed, all: bool) -> Result<Vec<Branch>, Failure> {
    let entries = match http.find(&listed.below(["branches", "default"]), &[]).await? {
        Some(_) if all => http.list(PAGING, &listed.below(["branches"]), &[PAGE_SIZE]).await?,
        default => Vec::from_iter(default),
    };
    entries.iter().map(|entry| Branch::read(entry, "/displayId", &["/latestCommit"])).collect()
}

pub async fn exists(http: &Http, listed: &Listed, commit: &str, path: &str) -> Result<bool, Failure> {
    let segments = listed.below(["browse"].into_iter().chain(path.split('/')));
    Ok(http.find(&segments, &[("at", commit), ("type", "true")]).await?.is_some())
}
