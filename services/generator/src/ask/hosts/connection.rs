//! Where a Git host's API is, and how a set logs in to it.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Certificate;
use swell_api::{
    generators::{Host, SecretKey},
    names::SECRET_TYPE,
};
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_sets::Provider;

use crate::{
    Shared,
    ask::{Asker, Failure, http::Http, object_in, required, secret_key},
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// How a secret is sent in the header `Authorization`.
#[derive(Clone, Copy)]
enum Scheme<'a> {
    /// After this word.
    Token(&'static str),
    /// As the password of this user.
    Basic(&'a str),
}

fn login(provider: Provider, host: &Host) -> Option<(Scheme<'_>, &SecretKey)> {
    let bitbucket = || match (&host.bearer_token, &host.basic_auth) {
        (Some(bearer), _) => Some((Scheme::Token("Bearer"), &bearer.token_ref)),
        (None, Some(basic)) => Some((Scheme::Basic(&basic.username), &basic.password_ref)),
        (None, None) => None,
    };
    match provider {
        Provider::GitHub | Provider::GitLab => Some((Scheme::Token("Bearer"), host.token_ref.as_ref()?)),
        Provider::Gitea => Some((Scheme::Token("token"), host.token_ref.as_ref()?)),
        Provider::BitbucketCloud => {
            host.app_password_ref.as_ref().map(|password| (Scheme::Basic(&host.user), password)).or_else(bitbucket)
        }
        Provider::BitbucketServer => bitbucket(),
        Provider::AzureDevOps => Some((Scheme::Basic(""), host.access_token_ref.as_ref().or(host.token_ref.as_ref())?)),
    }
}

/// As Argo CD's errors spell it, which clients match on.
fn name(provider: Provider) -> &'static str {
    match provider {
        Provider::GitHub => "Github",
        Provider::GitLab => "Gitlab",
        Provider::Gitea => "Gitea",
        Provider::BitbucketCloud => "Bitbucket cloud",
        Provider::BitbucketServer => "Bitbucket Server",
        Provider::AzureDevOps => "Azure Devops",
    }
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
        Provider::BitbucketCloud if api.is_empty() => ("https://api.bitbucket.org/2.0", ""),
        Provider::AzureDevOps if api.is_empty() => ("https://dev.azure.com", ""),
        Provider::BitbucketCloud | Provider::AzureDevOps => (api, ""),
        Provider::BitbucketServer => (api.strip_suffix("/rest").unwrap_or(api), "/rest/api/1.0"),
    };
    format!("{}{suffix}", api.strip_suffix(suffix).unwrap_or(api))
}

async fn read_secret(shared: &Shared, asker: &Asker, reference: &SecretKey) -> Result<String, String> {
    let (namespace, name) = (&asker.namespace, &reference.secret_name);
    let secret = object_in(&shared.hub, Resource::secrets(), namespace, name).await?;
    let needs_label = asker.is_unstored || shared.world.borrow().settings.strict_tokens;
    if needs_label && secret.label(SECRET_TYPE) != Some("scm-creds") {
        return Err(format!(
            "secret {namespace}/{name} is not a valid SCM creds secret: it needs the label {SECRET_TYPE}: scm-creds"
        ));
    }
    secret_key(&secret, &reference.key)
}

pub async fn connect(shared: &Shared, asker: &Asker, provider: Provider, host: &Host) -> Result<Http, Failure> {
    let mut authorization = None;
    if let Some((scheme, reference)) = login(provider, host) {
        let secret = read_secret(shared, asker, reference).await;
        let secret = secret.map_err(|problem| format!("error fetching {} token: {problem}", name(provider)))?;
        authorization = Some(match scheme {
            Scheme::Token(word) => format!("{word} {secret}"),
            Scheme::Basic(user) => format!("Basic {}", STANDARD.encode(format!("{user}:{secret}"))),
        });
    }
    let mut authorities = Vec::new();
    if let Some(reference) = &host.ca_ref {
        let config =
            object_in(&shared.hub, Resource::config_maps(), &asker.namespace, &reference.config_map_name).await?;
        let found = Certificate::from_pem_bundle(required(&config, &reference.key)?.as_bytes())
            .ok()
            .filter(|all| !all.is_empty());
        authorities = found.ok_or("caRef does not name a certificate in PEM")?;
    }
    Http::new(&api_root(provider, &host.api), authorization, TIMEOUT, |client| {
        client.tls_danger_accept_invalid_certs(host.insecure).tls_certs_merge(authorities)
    })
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
        for api in ["https://git.test", "https://git.test/rest/", "https://git.test/rest/api/1.0"] {
            assert_eq!(api_root(Provider::BitbucketServer, api), "https://git.test/rest/api/1.0");
        }
    }
}
