//! Azure DevOps, in the cloud or as a server.

use serde_json::Value;
use swell_api::generators::Host;
use swell_manifest::Object;
use swell_sets::{PullRequest, Repository};

use super::{Branch, Listed, names, request_number, text};
use crate::ask::{Failure, http::Http, paging::Paging};

/// Servers have had this version since 2020.
const VERSION: (&str, &str) = ("api-version", "6.0");

fn repositories_of<'a>(organization: &'a str, project: &'a str) -> Vec<&'a str> {
    vec![organization, project, "_apis", "git", "repositories"]
}

fn short(reference: &str) -> String {
    reference.strip_prefix("refs/heads/").unwrap_or(reference).to_owned()
}

pub async fn pull_requests(http: &Http, host: &Host) -> Result<Vec<PullRequest>, Failure> {
    let mut path = repositories_of(&host.organization, &host.project);
    path.extend([host.repo.as_str(), "pullrequests"]);
    let query = [VERSION, ("searchCriteria.status", "active"), ("$top", "100")];
    let mut entries = http.list(Paging::AzureOffset, &path, &query).await?;
    // A new pull request has no commit until the host has tried to merge it.
    entries.retain(|entry| !entry["lastMergeSourceCommit"].is_null());
    entries.iter().map(pull_request).collect()
}

fn pull_request(entry: &Value) -> Result<PullRequest, Failure> {
    Ok(PullRequest {
        number: request_number(&entry["pullRequestId"])?,
        title: entry.str_at("/title").to_owned(),
        author: entry.str_at("/createdBy/uniqueName").split('@').next().unwrap_or_default().to_owned(),
        branch: short(&text(entry, &["/sourceRefName"])?),
        target_branch: short(&text(entry, &["/targetRefName"])?),
        head_sha: text(entry, &["/lastMergeSourceCommit/commitId"])?,
        labels: names(entry.list_at("/labels")),
    })
}

pub async fn repositories(http: &Http, host: &Host) -> Result<Vec<Listed>, Failure> {
    let path = repositories_of(&host.organization, &host.team_project);
    let mut entries = http.list(Paging::AzureToken, &path, &[VERSION]).await?;
    entries.retain(|entry| entry["defaultBranch"].is_string() && entry["isDisabled"] != true);
    entries.iter().map(|entry| repository(entry, &host.organization, &path)).collect()
}

/// As in Argo CD, the address is the one for HTTPS, whatever `cloneProtocol` says.
fn repository(entry: &Value, organization: &str, collection: &[&str]) -> Result<Listed, Failure> {
    let id = text(entry, &["/id"])?;
    let repository = Repository {
        organization: organization.to_owned(),
        name: text(entry, &["/name"])?,
        id: id.as_str().into(),
        url: text(entry, &["/remoteUrl"])?,
        ..Repository::default()
    };
    let path = collection.iter().copied().map(String::from).chain([id]).collect();
    Ok(Listed { repository, path, default_branch: short(entry.str_at("/defaultBranch")) })
}

pub async fn branches(http: &Http, listed: &Listed, all: bool) -> Result<Vec<Branch>, Failure> {
    // The filter matches the start of a name, so it may find more than the default branch.
    let filter = format!("heads/{}", if all { "" } else { &listed.default_branch });
    let entries = http.list(Paging::AzureToken, &listed.below(["refs"]), &[VERSION, ("filter", &filter)]).await?;
    let mut branches = Vec::new();
    for entry in &entries {
        let Branch { name, sha } = Branch::read(entry, "/name", &["/objectId"])?;
        branches.push(Branch { name: short(&name), sha });
    }
    branches.retain(|branch| all || branch.name == listed.default_branch);
    Ok(branches)
}

pub async fn exists(http: &Http, listed: &Listed, commit: &str, path: &str) -> Result<bool, Failure> {
    let query = [
        VERSION,
        ("path", path),
        ("versionDescriptor.version", commit),
        ("versionDescriptor.versionType", "commit"),
        ("$format", "json"),
    ];
    Ok(http.find(&listed.below(["items"]), &query).await?.is_some())
}
