//! Bitbucket Cloud, by version 2.0 of its API.

use serde_json::Value;
use swell_api::generators::Host;
use swell_manifest::Object;
use swell_sets::{PullRequest, Repository};

use super::{Branch, Listed, clone_link, request_number, text};
use crate::ask::{Failure, http::Http, paging::Paging};

const PAGING: Paging = Paging::BitbucketCloud;
const PAGE_SIZE: (&str, &str) = ("pagelen", "100");

pub async fn pull_requests(http: &Http, host: &Host) -> Result<Vec<PullRequest>, Failure> {
    // This listing refuses larger pages.
    let query = [("pagelen", "50"), ("state", "OPEN")];
    let entries = http.list(PAGING, &["repositories", &host.owner, &host.repo, "pullrequests"], &query).await?;
    entries.iter().map(pull_request).collect()
}

fn pull_request(entry: &Value) -> Result<PullRequest, Failure> {
    Ok(PullRequest {
        number: request_number(&entry["id"])?,
        title: entry.str_at("/title").to_owned(),
        author: entry.str_at("/author/nickname").to_owned(),
        branch: text(entry, &["/source/branch/name"])?,
        target_branch: text(entry, &["/destination/branch/name"])?,
        head_sha: entry.str_at("/source/commit/hash").to_owned(),
        labels: Vec::new(),
    })
}

pub async fn repositories(http: &Http, host: &Host, over_https: bool) -> Result<Vec<Listed>, Failure> {
    let entries = http.list(PAGING, &["repositories", &host.owner], &[PAGE_SIZE, ("role", "member")]).await?;
    entries.iter().map(|entry| repository(entry, &host.owner, over_https)).collect()
}

fn repository(entry: &Value, workspace: &str, over_https: bool) -> Result<Listed, Failure> {
    let repository = Repository {
        organization: workspace.to_owned(),
        name: text(entry, &["/slug"])?,
        id: entry.str_at("/uuid").into(),
        url: clone_link(entry, if over_https { "https" } else { "ssh" })?,
        ..Repository::default()
    };
    let path = vec!["repositories".into(), workspace.into(), repository.name.clone()];
    Ok(Listed { repository, path, default_branch: entry.str_at("/mainbranch/name").to_owned() })
}

pub async fn branches(http: &Http, listed: &Listed, all: bool) -> Result<Vec<Branch>, Failure> {
    let entries = match listed.default_branch.as_str() {
        _ if all => http.list(PAGING, &listed.below(["refs", "branches"]), &[PAGE_SIZE]).await?,
        "" => Vec::new(),
        default => {
            let segments = listed.below(["refs", "branches"].into_iter().chain(default.split('/')));
            Vec::from_iter(http.find(&segments, &[]).await?)
        }
    };
    entries.iter().map(|entry| Branch::read(entry, "/name", &["/target/hash"])).collect()
}

pub async fn exists(http: &Http, listed: &Listed, commit: &str, path: &str) -> Result<bool, Failure> {
    let segments = listed.below(["src", commit].into_iter().chain(path.split('/')));
    Ok(http.find(&segments, &[("format", "meta")]).await?.is_some())
}
