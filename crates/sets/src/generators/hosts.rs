//! Pull requests and repositories, as a Git host lists them.

use serde_json::{Value, json};
use swell_api::generators::{Host, PullRequest, PullRequestFilter, ScmProvider};
use swell_template::{InvalidRegex, go_regex, normalize, slugify};

use super::{Elements, Evaluation, misanswered};
use crate::{Answer, Provider, Question, params, set::unknown_field};

const UNSUPPORTED: [&str; 5] = ["bitbucket", "bitbucketServer", "azuredevops", "azureDevOps", "awsCodeCommit"];

/// For GitHub, GitLab and Gitea in turn: the fields that are required, and the optional ones.
type Fields = [(&'static str, &'static str); 3];
const PULL_REQUEST_FIELDS: Fields =
    [("owner repo", "labels"), ("project", "labels pullRequestState"), ("owner repo api", "labels")];
const REPOSITORY_FIELDS: Fields = [
    ("organization", "allBranches excludeArchivedRepos"),
    ("group", "allBranches includeSubgroups includeSharedProjects topic includeArchivedRepos"),
    ("owner api", "allBranches excludeArchivedRepos"),
];

impl Evaluation<'_> {
    pub(super) fn pull_requests(&mut self, place: &str, body: &Value) -> Elements {
        let asked: PullRequest = self.read(place, body)?;
        let (provider, host) =
            self.host(place, body, [asked.github, asked.gitlab, asked.gitea], PULL_REQUEST_FIELDS)?;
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
        let asked: ScmProvider = self.read(place, body)?;
        let (provider, host) = self.host(place, body, [asked.github, asked.gitlab, asked.gitea], REPOSITORY_FIELDS)?;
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

    fn host(
        &mut self,
        place: &str,
        body: &Value,
        hosts: [Option<Host>; 3],
        fields: Fields,
    ) -> Result<(Provider, Host), String> {
        if let Some(name) = UNSUPPORTED.iter().find(|name| !body[name].is_null()) {
            return Err(format!("{place}.{name} is not supported: use github, gitlab, gitea, or a plugin generator"));
        }
        let providers = [("github", Provider::GitHub), ("gitlab", Provider::GitLab), ("gitea", Provider::Gitea)];
        let mut named = providers.into_iter().zip(fields).zip(hosts).filter_map(|(known, host)| Some((known, host?)));
        let (Some((((name, provider), (required, optional)), host)), None) = (named.next(), named.next()) else {
            return Err(format!("{place} needs exactly one of github, gitlab and gitea"));
        };
        if !host.app_secret_name.is_empty() {
            return Err(format!("{place}.{name}.appSecretName is not supported: use tokenRef"));
        }
        let given = params::of(json!(host));
        if let Some(missing) = required.split(' ').find(|field| !given.contains_key(*field)) {
            return Err(format!("{place}.{name}.{missing} is missing"));
        }
        let known = format!("api tokenRef caRef insecure {required} {optional}");
        for field in given.keys().filter(|field| !known.split(' ').any(|known| known == *field)) {
            self.warnings.push(unknown_field(&format!("{place}.{name}.{field}")));
        }
        let settings = &self.set.settings;
        if let Some(stop) = &settings.providers_stop {
            return Err(format!("{place}: {stop}"));
        }
        if !settings.providers_enabled {
            return Err(format!("{place}: applicationsetcontroller.enable.scm.providers is false"));
        }
        let is_listed = settings
            .allowed_providers
            .iter()
            .any(|allowed| allowed.trim_end_matches('/') == host.api.trim_end_matches('/'));
        if !host.api.is_empty() && !settings.allowed_providers.is_empty() && !is_listed {
            return Err(format!("{place}.{name}.api is not in applicationsetcontroller.allowed.scm.providers"));
        }
        Ok((provider, host))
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
