//! GitHub, GitLab and Gitea. Gitea's API follows GitHub's.

mod repositories;

use std::{collections::BTreeMap, time::Duration};

pub use repositories::repositories;
use reqwest::Certificate;
use serde_json::Value;
use swell_api::generators::Host;
use swell_api::names::SECRET_TYPE;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_sets::{Answer, Provider, PullRequest};

use super::{Failure, http::Http, object, required, secret_key};
use crate::Shared;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The largest page that the host gives.
fn page_size(provider: Provider) -> (&'static str, &'static str) {
    if provider == Provider::Gitea { ("limit", "50") } else { ("per_page", "100") }
}

/// `api` may name the server, or its API.
fn api_root(provider: Provider, api: &str) -> String {
    let api = api.trim().trim_end_matches('/');
    let host = api.split('/').nth(2).unwrap_or_default();
    let (api, suffix) = match provider {
        Provider::GitHub if api.is_empty() => ("https://api.github.com", ""),
        Provider::GitHub if host.starts_with("api.") || host.contains(".api.") => (api, ""),
        Provider::GitHub => (api, "/api/v3"),
        Provider::GitLab if api.is_empty() => ("https://gitlab.com", "/api/v4"),
        Provider::GitLab => (api, "/api/v4"),
        Provider::Gitea => (api, "/api/v1"),
    };
    format!("{}{suffix}", api.strip_suffix(suffix).unwrap_or(api))
}

async fn connect(shared: &Shared, provider: Provider, host: &Host) -> Result<Http, Failure> {
    let mut authorization = None;
    if let Some(reference) = &host.token_ref {
        let secret = object(&shared.hub, Resource::secrets(), &reference.secret_name).await?;
        if shared.world.borrow().settings.strict_tokens && secret.label(SECRET_TYPE) != Some("scm-creds") {
            return Err(format!("Secret {} needs the label {SECRET_TYPE}: scm-creds", reference.secret_name).into());
        }
        let scheme = if provider == Provider::Gitea { "token" } else { "Bearer" };
        authorization = Some(format!("{scheme} {}", secret_key(&secret, &reference.key)?));
    }
    let mut authorities = Vec::new();
    if let Some(reference) = &host.ca_ref {
        let config = object(&shared.hub, Resource::config_maps(), &reference.config_map_name).await?;
        let found = Certificate::from_pem_bundle(required(&config, &reference.key)?.as_bytes())
            .ok()
            .filter(|all| !all.is_empty());
        authorities = found.ok_or("caRef does not name a certificate in PEM")?;
    }
    Http::new(&api_root(provider, &host.api), authorization, TIMEOUT, |client| {
        client.tls_danger_accept_invalid_certs(host.insecure).tls_certs_merge(authorities)
    })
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

pub async fn pull_requests(
    shared: &Shared,
    provider: Provider,
    host: &Host,
    may_be_absent: bool,
) -> Result<Answer, Failure> {
    let (http, labels) = (connect(shared, provider, host).await?, host.labels.join(","));
    let listed = if provider == Provider::GitLab {
        let mut query = vec![page_size(provider), ("state", &host.pull_request_state), ("labels", &labels)];
        query.retain(|(_, value)| !value.is_empty());
        http.list(&["projects", &host.project, "merge_requests"], &query).await
    } else {
        http.list(&["repos", &host.owner, &host.repo, "pulls"], &[page_size(provider), ("state", "open")]).await
    };
    let entries = match listed {
        Err(Failure { status: Some(404), .. }) if may_be_absent => Vec::new(),
        listed => listed?,
    };
    // One that is opened while the pages are read makes another appear twice.
    let mut requests = BTreeMap::new();
    for entry in &entries {
        let number = entry["iid"].as_u64().or(entry["number"].as_u64());
        let request = PullRequest {
            number: number.ok_or_else(|| "the host listed a pull request without a number".to_owned())?,
            title: entry.str_at("/title").to_owned(),
            author: text(entry, &["/user/login", "/author/username"]).unwrap_or_default(),
            branch: text(entry, &["/head/ref", "/source_branch"])?,
            target_branch: text(entry, &["/base/ref", "/target_branch"])?,
            head_sha: text(entry, &["/head/sha", "/sha"]).unwrap_or_default(),
            labels: names(entry.list_at("/labels")),
        };
        // GitLab has filtered them, by rules of its own.
        if provider == Provider::GitLab || host.labels.iter().all(|label| request.labels.contains(label)) {
            requests.insert(request.number, request);
        }
    }
    Ok(Answer::PullRequests(requests.into_values().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_may_be_named_with_or_without_its_path() {
        assert_eq!(api_root(Provider::GitHub, "https://git.test/"), "https://git.test/api/v3");
        assert_eq!(api_root(Provider::GitHub, "https://git.test/api/v3/"), "https://git.test/api/v3");
        assert_eq!(api_root(Provider::GitHub, "https://api.git.test"), "https://api.git.test");
        assert_eq!(api_root(Provider::GitLab, "https://git.test/lab"), "https://git.test/lab/api/v4");
    }
}
