//! GitHub, GitLab and Gitea, whose APIs are much alike.

use serde_json::Value;
use swell_api::generators::Host;
use swell_manifest::Object;
use swell_sets::{Provider, PullRequest, Repository};

use super::{Branch, Listed, names, request_number, text};
use crate::ask::{Failure, http::Http, paging::Paging};

/// The largest page that the host gives.
fn page_size(provider: Provider) -> (&'static str, &'static str) {
    if provider == Provider::Gitea { ("limit", "50") } else { ("per_page", "100") }
}

pub async fn pull_requests(http: &Http, provider: Provider, host: &Host) -> Result<Vec<PullRequest>, Failure> {
    let (labels, mut query) = (host.labels.join(","), Vec::new());
    query.push(page_size(provider));
    let path = if provider == Provider::GitLab {
        query.extend([("state", host.pull_request_state.as_str()), ("labels", labels.as_str())]);
        vec!["projects", &host.project, "merge_requests"]
    } else {
        // GitHub lists the open ones unless it is told otherwise.
        query.extend((provider == Provider::Gitea).then_some(("state", "open")));
        vec!["repos", &host.owner, &host.repo, "pulls"]
    };
    query.retain(|(_, value)| !value.is_empty());
    http.list(Paging::Headers, &path, &query).await?.iter().map(pull_request).collect()
}

fn pull_request(entry: &Value) -> Result<PullRequest, Failure> {
    Ok(PullRequest {
        number: request_number(entry.get("iid").unwrap_or(&entry["number"]))?,
        title: entry.str_at("/title").to_owned(),
        author: text(entry, &["/user/login", "/author/username"]).unwrap_or_default(),
        branch: text(entry, &["/head/ref", "/source_branch"])?,
        target_branch: text(entry, &["/base/ref", "/target_branch"])?,
        head_sha: text(entry, &["/head/sha", "/sha"]).unwrap_or_default(),
        labels: names(entry.list_at("/labels")),
    })
}

pub async fn repositories(
    http: &Http,
    provider: Provider,
    host: &Host,
    over_https: bool,
) -> Result<Vec<Listed>, Failure> {
    let size = page_size(provider);
    let (mut entries, wants_archived) = if provider == Provider::GitLab {
        let (subgroups, shared) =
            (host.include_subgroups.to_string(), host.include_shared_projects.unwrap_or(true).to_string());
        let mut query = vec![size, ("include_subgroups", &subgroups), ("with_shared", &shared), ("topic", &host.topic)];
        query.retain(|(_, value)| !value.is_empty());
        (http.list(Paging::Headers, &["groups", &host.group, "projects"], &query).await?, host.include_archived_repos)
    } else {
        let owner = if provider == Provider::GitHub { &host.organization } else { &host.owner };
        (http.list(Paging::Headers, &["orgs", owner, "repos"], &[size]).await?, !host.exclude_archived_repos)
    };
    entries.retain(|entry| wants_archived || entry["archived"] != true);
    entries.iter().map(|entry| repository(entry, provider, over_https)).collect()
}

fn repository(entry: &Value, provider: Provider, over_https: bool) -> Result<Listed, Failure> {
    let id = entry["id"].as_u64().unwrap_or_default();
    let addresses = if over_https { ["/clone_url", "/http_url_to_repo"] } else { ["/ssh_url", "/ssh_url_to_repo"] };
    let repository = Repository {
        organization: text(entry, &["/namespace/full_path", "/owner/login"])?,
        name: text(entry, &["/path", "/name"])?,
        id: id.into(),
        url: text(entry, &addresses)?,
        labels: names(entry.list_at("/topics")),
        ..Repository::default()
    };
    let path = match provider {
        Provider::GitLab => vec!["projects".into(), id.to_string(), "repository".into()],
        _ => vec!["repos".into(), repository.organization.clone(), repository.name.clone()],
    };
    Ok(Listed { repository, path, default_branch: entry.str_at("/default_branch").to_owned() })
}

/// Gitea does not list them with the repository.
pub async fn gitea_labels(http: &Http, listed: &Listed) -> Result<Vec<String>, Failure> {
    Ok(names(&http.list(Paging::Headers, &listed.below(["labels"]), &[page_size(Provider::Gitea)]).await?))
}

pub async fn branches(http: &Http, provider: Provider, listed: &Listed, all: bool) -> Result<Vec<Branch>, Failure> {
    let entries = match listed.default_branch.as_str() {
        _ if all => http.list(Paging::Headers, &listed.below(["branches"]), &[page_size(provider)]).await?,
        // An empty repository has no branch, whatever it calls its default.
        "" => Vec::new(),
        default => Vec::from_iter(http.find(&listed.below(["branches", default]), &[]).await?),
    };
    entries.iter().map(|entry| Branch::read(entry, "/name", &["/commit/sha", "/commit/id"])).collect()
}

pub async fn exists(
    http: &Http,
    provider: Provider,
    listed: &Listed,
    commit: &str,
    path: &str,
) -> Result<bool, Failure> {
    let at = ("ref", commit);
    if provider != Provider::GitLab {
        let segments = listed.below(["contents"].into_iter().chain(path.split('/')));
        return Ok(http.find(&segments, &[at]).await?.is_some());
    }
    if http.find(&listed.below(["files", path]), &[at]).await?.is_some() {
        return Ok(true);
    }
    let folder = http.find(&listed.below(["tree"]), &[at, ("path", path)]).await?;
    Ok(folder.is_some_and(|entries| entries.get(0).is_some()))
}
