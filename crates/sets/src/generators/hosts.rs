//! Pull requests and repositories, as a Git host lists them.

use serde_json::{Value, json};
use swell_api::generators::{Host, PullRequest, PullRequestFilter, ScmProvider};
use swell_template::{InvalidRegex, go_regex, normalize, slugify};

use super::{Elements, Evaluation, misanswered};
use crate::{Answer, Provider, Question, params, set::unknown_field};

/// One kind of Git host within one generator.
struct Block {
    key: &'static str,
    provider: Provider,
    /// The names of fields, with spaces between them. All hosts also take `api`, `caRef` and `insecure`.
    required: &'static str,
    optional: &'static str,
}

const fn block(key: &'static str, provider: Provider, required: &'static str, optional: &'static str) -> Block {
    Block { key, provider, required, optional }
}

const PULL_REQUEST_BLOCKS: [Block; 6] = [
    block("github", Provider::GitHub, "owner repo", "tokenRef labels"),
    block("gitlab", Provider::GitLab, "project", "tokenRef labels pullRequestState"),
    block("gitea", Provider::Gitea, "owner repo api", "tokenRef labels"),
    block("bitbucket", Provider::BitbucketCloud, "owner repo", "basicAuth bearerToken"),
    block("bitbucketServer", Provider::BitbucketServer, "project repo api", "basicAuth bearerToken"),
    block("azuredevops", Provider::AzureDevOps, "organization project repo", "tokenRef labels"),
];
const REPOSITORY_BLOCKS: [Block; 6] = [
    block("github", Provider::GitHub, "organization", "tokenRef allBranches excludeArchivedRepos"),
    block(
        "gitlab",
        Provider::GitLab,
        "group",
        "tokenRef allBranches includeSubgroups includeSharedProjects topic includeArchivedRepos",
    ),
    block("gitea", Provider::Gitea, "owner api", "tokenRef allBranches excludeArchivedRepos"),
    block("bitbucket", Provider::BitbucketCloud, "owner user appPasswordRef", "allBranches"),
    block("bitbucketServer", Provider::BitbucketServer, "project api", "basicAuth bearerToken allBranches"),
    block("azureDevOps", Provider::AzureDevOps, "organization teamProject accessTokenRef", "allBranches"),
];

impl Evaluation<'_> {
    pub(super) fn pull_requests(&mut self, place: &str, body: &Value) -> Elements {
        let asked: PullRequest = self.read(place, body)?;
        let hosts =
            [asked.github, asked.gitlab, asked.gitea, asked.bitbucket, asked.bitbucket_server, asked.azuredevops];
        let (provider, host) = self.host(place, hosts, &PULL_REQUEST_BLOCKS)?;
        let compile = |PullRequestFilter { branch_match, target_branch_match, title_match }| {
            let patterns = [branch_match, target_branch_match, title_match];
            patterns.iter().map(|pattern| go_regex(pattern.as_deref().unwrap_or(""))).collect()
        };
        let filters: Result<Vec<Vec<_>>, _> = asked.filters.into_iter().map(compile).collect();
        let filters = filters.map_err(|problem: InvalidRegex| format!("{place}.filters: {problem}"))?;
        let (may_be_absent, every) = (asked.continue_on_repo_not_found_error, asked.requeue_after_seconds);
        let answer = self.ask(place, &Question::PullRequests { provider, host, may_be_absent, every })?;
        let Answer::PullRequests(requests) = &*answer else { return misanswered(place) };

        let chosen = requests.iter().filter(|request| {
            let texts = [&request.branch, &request.target_branch, &request.title];
            filters.is_empty()
                || filters.iter().any(|all| all.iter().zip(texts).all(|(pattern, text)| pattern.is_match(text)))
        });
        let element = |request: &crate::PullRequest| {
            let mut element = json!({
                "number": request.number.to_string(), "title": request.title, "author": request.author,
                "branch": request.branch, "branch_slug": branch_slug(&request.branch),
                "target_branch": request.target_branch, "target_branch_slug": branch_slug(&request.target_branch),
                "head_sha": request.head_sha,
                "head_short_sha": short(&request.head_sha, 8), "head_short_sha_7": short(&request.head_sha, 7),
            });
            if self.syntax.is_go() {
                element["labels"] = json!(request.labels);
            }
            params::of(element)
        };
        Ok(chosen.map(element).collect())
    }

    pub(super) fn repositories(&mut self, place: &str, body: &Value) -> Elements {
        if !body["awsCodeCommit"].is_null() {
            return Err(format!("{place}.awsCodeCommit is not supported: use a plugin generator").into());
        }
        let asked: ScmProvider = self.read(place, body)?;
        let hosts =
            [asked.github, asked.gitlab, asked.gitea, asked.bitbucket, asked.bitbucket_server, asked.azure_dev_ops];
        let (provider, host) = self.host(place, hosts, &REPOSITORY_BLOCKS)?;
        if !matches!(asked.clone_protocol.as_str(), "" | "ssh" | "https") {
            return Err(format!("{place}.cloneProtocol must be ssh or https").into());
        }
        let (over_https, every) = (asked.clone_protocol == "https", asked.requeue_after_seconds);
        let answer =
            self.ask(place, &Question::Repositories { provider, host, filters: asked.filters, over_https, every })?;
        let Answer::Repositories(found) = &*answer else { return misanswered(place) };
        let element = |found: &crate::Repository| {
            self.shaped(params::of(json!({
                "organization": found.organization, "repository": found.name, "repository_id": found.id, "url": found.url,
                "branch": found.branch, "branchNormalized": normalize(&found.branch), "labels": found.labels.join(","),
                "sha": found.sha, "short_sha": short(&found.sha, 8), "short_sha_7": short(&found.sha, 7),
            })))
        };
        Ok(found.iter().map(element).collect())
    }

    /// `hosts` are in the order of `blocks`.
    fn host(&mut self, place: &str, hosts: [Option<Host>; 6], blocks: &[Block; 6]) -> Result<(Provider, Host), String> {
        let mut named = blocks.iter().zip(hosts).filter_map(|(block, host)| Some((block, host?)));
        let (Some((Block { key, provider, required, optional }, host)), None) = (named.next(), named.next()) else {
            let keys = blocks.each_ref().map(|block| block.key);
            return Err(format!("{place} needs exactly one of {}", keys.join(", ")));
        };
        if !host.app_secret_name.is_empty() {
            return Err(format!("{place}.{key}.appSecretName is not supported: use tokenRef"));
        }
        let given = params::of(json!(host));
        if let Some(missing) = required.split(' ').find(|field| !given.contains_key(*field)) {
            return Err(format!("{place}.{key}.{missing} is missing"));
        }
        let known = format!("api caRef insecure {required} {optional}");
        for field in given.keys().filter(|field| !known.split(' ').any(|known| known == *field)) {
            self.warnings.push(unknown_field(&format!("{place}.{key}.{field}")));
        }
        self.check_allowed(&host.api).map_err(|refusal| format!("{place}: {refusal}"))?;
        Ok((*provider, host))
    }

    /// The messages start with the phrases that Argo CD's clients know.
    fn check_allowed(&self, api: &str) -> Result<(), String> {
        const LIST: &str = "applicationsetcontroller.allowed.scm.providers";
        let settings = &self.set.settings;
        if let Some(stop) = &settings.providers_stop {
            return Err(stop.clone());
        }
        if !settings.providers_enabled {
            return Err("scm providers are disabled: applicationsetcontroller.enable.scm.providers is false".into());
        }
        // Otherwise a tenant could have the generator call any address. Argo CD does not even start so.
        if settings.allowed_providers.is_empty() && settings.is_tenants(&self.set.namespace) {
            return Err(format!(
                "scm provider not allowed: a set outside the hub's namespace may ask a Git host only once {LIST} is set"
            ));
        }
        let is_listed = |allowed: &String| allowed.trim_end_matches('/') == api.trim_end_matches('/');
        if api.is_empty() || settings.allowed_providers.is_empty() || settings.allowed_providers.iter().any(is_listed) {
            return Ok(());
        }
        Err(format!("scm provider not allowed: its api is not in {LIST}"))
    }
}

fn short(sha: &str, length: usize) -> &str {
    sha.get(..length).unwrap_or(sha)
}

/// Existing Applications are named by it, so it spells signs and other scripts out as Argo CD's does.
fn branch_slug(branch: &str) -> String {
    let spelled = branch.replace(['"', '\'', '’'], "").replace('&', "and").replace('@', "at");
    slugify(&deunicode::deunicode(&spelled), 50, true)
}
