//! An organisation's repositories and branches. Filters are tried cheapest first, to spare the rate limit.

use futures::{StreamExt, TryStreamExt, stream};
use regex::Regex;
use serde_json::Value;
use swell_api::generators::{Host, RepositoryFilter};
use swell_manifest::Object;
use swell_sets::{Answer, Provider, Repository};
use swell_template::go_regex;

use super::{connect, names, page_size, text};
use crate::{
    Shared,
    ask::{Failure, http::Http},
};

/// GitHub's secondary limits punish more.
const REPOSITORIES_AT_ONCE: usize = 4;

struct Filter<'a> {
    repository: Option<Regex>,
    label: Option<Regex>,
    branch: Option<Regex>,
    paths: &'a RepositoryFilter,
}

impl Filter<'_> {
    fn is_about_branches(&self) -> bool {
        self.branch.is_some() || !self.paths.paths_exist.is_empty() || !self.paths.paths_do_not_exist.is_empty()
    }
}

struct Scan<'a> {
    http: Http,
    provider: Provider,
    host: &'a Host,
    /// As in Argo CD, one of those about repositories alone must hold, and one of those about branches.
    filters: Vec<Filter<'a>>,
    over_https: bool,
}

pub async fn repositories(
    shared: &Shared,
    provider: Provider,
    host: &Host,
    filters: &[RepositoryFilter],
    over_https: bool,
) -> Result<Answer, Failure> {
    let (everything, mut compiled) = ([RepositoryFilter::default()], Vec::new());
    for filter in if filters.is_empty() { &everything } else { filters } {
        let compile = |pattern: &Option<String>| {
            pattern.as_deref().map(go_regex).transpose().map_err(|problem| format!("filters: {problem}"))
        };
        let (repository, label, branch) =
            (compile(&filter.repository_match)?, compile(&filter.label_match)?, compile(&filter.branch_match)?);
        compiled.push(Filter { repository, label, branch, paths: filter });
    }
    let scan = Scan { http: connect(shared, provider, host).await?, provider, host, filters: compiled, over_https };
    let listed = scan.list().await?;
    let work: Vec<_> = listed.iter().map(|entry| scan.branches_of(entry)).collect();
    let mut found: Vec<_> = stream::iter(work).buffered(REPOSITORIES_AT_ONCE).try_concat().await?;
    found.sort_by_cached_key(|found| (found.organization.clone(), found.name.clone(), found.branch.clone()));
    found.dedup();
    Ok(Answer::Repositories(found))
}

impl Scan<'_> {
    async fn list(&self) -> Result<Vec<Value>, Failure> {
        let (host, size) = (self.host, page_size(self.provider));
        let (mut listed, wants_archived) = match self.provider {
            Provider::GitLab => {
                let (subgroups, shared) =
                    (host.include_subgroups.to_string(), host.include_shared_projects.unwrap_or(true).to_string());
                let mut query =
                    vec![size, ("include_subgroups", &subgroups), ("with_shared", &shared), ("topic", &host.topic)];
                query.retain(|(_, value)| !value.is_empty());
                (self.http.list(&["groups", &host.group, "projects"], &query).await?, host.include_archived_repos)
            }
            _ => {
                let owner = if self.provider == Provider::GitHub { &host.organization } else { &host.owner };
                (self.http.list(&["orgs", owner, "repos"], &[size]).await?, !host.exclude_archived_repos)
            }
        };
        listed.retain(|entry| wants_archived || entry["archived"] != true);
        Ok(listed)
    }

    async fn branches_of(&self, entry: &Value) -> Result<Vec<Repository>, Failure> {
        let mut repository = Repository {
            organization: text(entry, &["/namespace/full_path", "/owner/login"])?,
            name: text(entry, &["/path", "/name"])?,
            id: entry["id"].as_u64().unwrap_or_default(),
            url: text(
                entry,
                if self.over_https { &["/clone_url", "/http_url_to_repo"] } else { &["/ssh_url", "/ssh_url_to_repo"] },
            )?,
            labels: names(entry.list_at("/topics")),
            ..Repository::default()
        };
        let allows =
            |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text));
        let mut filters: Vec<_> =
            self.filters.iter().filter(|filter| allows(&filter.repository, &repository.name)).collect();
        let (id, size) = (repository.id.to_string(), [page_size(self.provider)]);
        let root = match self.provider {
            Provider::GitLab => ["projects", &id, "repository"],
            _ => ["repos", &repository.organization, &repository.name],
        };
        if self.provider == Provider::Gitea && !filters.is_empty() {
            repository.labels = names(&self.http.list(&[&root[..], &["labels"]].concat(), &size).await?);
        }
        filters.retain(|filter| {
            filter.label.is_none() || repository.labels.iter().any(|label| allows(&filter.label, label))
        });
        let has_kind = |of_branches| self.filters.iter().any(|filter| filter.is_about_branches() == of_branches);
        if has_kind(false) && filters.iter().all(|filter| filter.is_about_branches()) {
            return Ok(Vec::new());
        }
        filters.retain(|filter| filter.is_about_branches() == has_kind(true));

        let branches = match entry.str_at("/default_branch") {
            _ if filters.is_empty() => Vec::new(),
            _ if self.host.all_branches => self.http.list(&[&root[..], &["branches"]].concat(), &size).await?,
            // An empty repository has no branch, whatever it calls its default.
            "" => Vec::new(),
            default => Vec::from_iter(self.http.find(&[&root[..], &["branches", default]].concat(), &[]).await?),
        };
        let mut chosen = Vec::new();
        for branch in &branches {
            let (branch, sha) = (text(branch, &["/name"])?, text(branch, &["/commit/sha", "/commit/id"])?);
            for filter in &filters {
                if allows(&filter.branch, &branch) && self.has_paths(&root, &sha, filter.paths).await? {
                    chosen.push(Repository { branch, sha, ..repository.clone() });
                    break;
                }
            }
        }
        Ok(chosen)
    }

    async fn has_paths(&self, root: &[&str], commit: &str, filter: &RepositoryFilter) -> Result<bool, Failure> {
        for (paths, wanted) in [(&filter.paths_exist, true), (&filter.paths_do_not_exist, false)] {
            for path in paths {
                if self.exists(root, commit, path.trim_matches('/')).await? != wanted {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn exists(&self, root: &[&str], commit: &str, path: &str) -> Result<bool, Failure> {
        let at = ("ref", commit);
        if self.provider != Provider::GitLab {
            let segments = [root, &["contents"], &path.split('/').collect::<Vec<_>>()].concat();
            return Ok(self.http.find(&segments, &[at]).await?.is_some());
        }
        if self.http.find(&[root, &["files", path]].concat(), &[at]).await?.is_some() {
            return Ok(true);
        }
        let folder = self.http.find(&[root, &["tree"]].concat(), &[at, ("path", path)]).await?;
        Ok(folder.is_some_and(|entries| entries.get(0).is_some()))
    }
}
