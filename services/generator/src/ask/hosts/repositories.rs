//! An organisation's repositories and branches. Filters are tried cheapest first, to spare the rate limit.

use futures::{StreamExt, TryStreamExt, stream};
use regex::Regex;
use swell_api::generators::{Host, RepositoryFilter};
use swell_sets::{Answer, Provider, Repository};
use swell_template::go_regex;

use super::{Branch, Listed, azure, bitbucket_cloud, bitbucket_server, connect, forges};
use crate::{
    Shared,
    ask::{Asker, Failure, http::Http},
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
    asker: &Asker,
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
    // Argo CD's clients know a refused token by this start.
    let within = |failure: Failure| Failure { message: format!("scm provider: {}", failure.message), ..failure };
    let http = connect(shared, asker, provider, host).await.map_err(within)?;
    let scan = Scan { http, provider, host, filters: compiled, over_https };
    let listed = scan.list().await?;
    let work: Vec<_> = listed.iter().map(|entry| scan.branches_of(entry)).collect();
    let mut found: Vec<_> = stream::iter(work).buffered(REPOSITORIES_AT_ONCE).try_concat().await?;
    found.sort_by_cached_key(|found| (found.organization.clone(), found.name.clone(), found.branch.clone()));
    found.dedup();
    Ok(Answer::Repositories(found))
}

impl Scan<'_> {
    async fn list(&self) -> Result<Vec<Listed>, Failure> {
        let (http, host) = (&self.http, self.host);
        match self.provider {
            Provider::GitHub | Provider::GitLab | Provider::Gitea => {
                forges::repositories(http, self.provider, host, self.over_https).await
            }
            Provider::BitbucketCloud => bitbucket_cloud::repositories(http, host, self.over_https).await,
            Provider::BitbucketServer => bitbucket_server::repositories(http, host, self.over_https).await,
            Provider::AzureDevOps => azure::repositories(http, host).await,
        }
    }

    async fn branches(&self, listed: &Listed) -> Result<Vec<Branch>, Failure> {
        let (http, all) = (&self.http, self.host.all_branches);
        match self.provider {
            Provider::GitHub | Provider::GitLab | Provider::Gitea => {
                forges::branches(http, self.provider, listed, all).await
            }
            Provider::BitbucketCloud => bitbucket_cloud::branches(http, listed, all).await,
            Provider::BitbucketServer => bitbucket_server::branches(http, listed, all).await,
            Provider::AzureDevOps => azure::branches(http, listed, all).await,
        }
    }

    async fn exists(&self, listed: &Listed, commit: &str, path: &str) -> Result<bool, Failure> {
        let http = &self.http;
        match self.provider {
            Provider::GitHub | Provider::GitLab | Provider::Gitea => {
                forges::exists(http, self.provider, listed, commit, path).await
            }
            Provider::BitbucketCloud => bitbucket_cloud::exists(http, listed, commit, path).await,
            Provider::BitbucketServer => bitbucket_server::exists(http, listed, commit, path).await,
            Provider::AzureDevOps => azure::exists(http, listed, commit, path).await,
        }
    }

    /// The branches of one repository that pass the filters.
    async fn branches_of(&self, listed: &Listed) -> Result<Vec<Repository>, Failure> {
        let mut repository = listed.repository.clone();
        let allows =
            |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text));
        let mut filters: Vec<_> =
            self.filters.iter().filter(|filter| allows(&filter.repository, &repository.name)).collect();
        if self.provider == Provider::Gitea && !filters.is_empty() {
            repository.labels = forges::gitea_labels(&self.http, listed).await?;
        }
        filters.retain(|filter| {
            filter.label.is_none() || repository.labels.iter().any(|label| allows(&filter.label, label))
        });
        let has_kind = |of_branches| self.filters.iter().any(|filter| filter.is_about_branches() == of_branches);
        if has_kind(false) && filters.iter().all(|filter| filter.is_about_branches()) {
            return Ok(Vec::new());
        }
        filters.retain(|filter| filter.is_about_branches() == has_kind(true));

        let branches = if filters.is_empty() { Vec::new() } else { self.branches(listed).await? };
        let mut chosen = Vec::new();
        for Branch { name: branch, sha } in branches {
            for filter in &filters {
                if allows(&filter.branch, &branch) && self.has_paths(listed, &sha, filter.paths).await? {
                    chosen.push(Repository { branch, sha, ..repository.clone() });
                    break;
                }
            }
        }
        Ok(chosen)
    }

    async fn has_paths(&self, listed: &Listed, commit: &str, filter: &RepositoryFilter) -> Result<bool, Failure> {
        for (paths, wanted) in [(&filter.paths_exist, true), (&filter.paths_do_not_exist, false)] {
            for path in paths {
                if self.exists(listed, commit, path.trim_matches('/')).await? != wanted {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
