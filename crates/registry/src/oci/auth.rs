//! A registry says with a 401 whether it wants a password, or a token and where to get one.

use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use url::Url;

use super::{OciRepository, json};
use crate::{
    Client,
    ErrorKind::Invalid,
    Result,
    client::{Grant, parse_url, send},
};

const MAX_TOKEN_ANSWER_BYTES: usize = 1 << 20;
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, */*";

impl Client {
    /// Sends with what worked last time, and meets one challenge, which also renews an expired token.
    pub(super) async fn oci_send(&self, repository: &OciRepository, method: Method, url: &Url) -> Result<Response> {
        let attempt = |grant: Option<&Grant>| {
            let request = self.http().request(method.clone(), url.clone()).header(ACCEPT, ACCEPTED);
            let request = match grant {
                None => request,
                Some(Grant::Credentials) => self.with_credentials(request),
                Some(Grant::Token(token)) => request.bearer_auth(token),
            };
            send(request, url)
        };
        let known = self.grants.lock().get(&repository.to_string()).cloned();
        let response = attempt(known.as_ref()).await?;
        // A host that we were redirected to must not choose where the password goes.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != url.origin() {
            return Ok(response);
        }
        let mut challenges =
            response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let bearer = challenges.find(|challenge| challenge.to_ascii_lowercase().starts_with("bearer "));
        let grant = match bearer {
            Some(challenge) if self.access.bearer_token.is_empty() => {
                Grant::Token(self.fetch_token(repository, challenge).await?)
            }
            _ => Grant::Credentials,
        };
        self.grants.lock().insert(repository.to_string(), grant.clone());
        attempt(Some(&grant)).await
    }

    async fn fetch_token(&self, repository: &OciRepository, challenge: &str) -> Result<String> {
        let invalid = |problem| Invalid.because(format!("{repository} wants a token, but {problem}"));
        let realm = parameter(challenge, "realm").and_then(|realm| parse_url(realm).ok());
        let mut url = realm.ok_or_else(|| invalid("does not say from where"))?;
        if url.scheme() != "https" && !self.access.plain_http {
            return Err(invalid("from a server without HTTPS"));
        }
        // A login alone has no scope.
        let scope = (!repository.name.is_empty()).then(|| format!("repository:{}:pull", repository.name));
        url.query_pairs_mut()
            .extend_pairs(parameter(challenge, "service").map(|service| ("service", service)))
            .extend_pairs(scope.map(|scope| ("scope", scope)));
        let request = self.with_password(self.http().get(url.clone()));
        let answer = json(&self.download(request, &url, MAX_TOKEN_ANSWER_BYTES).await?, repository, "token")?;
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(token.ok_or_else(|| invalid("its token server gave none"))?.into())
    }
}

/// One value of `Bearer realm="…",service=…`. A quoted one may hold commas.
fn parameter<'a>(challenge: &'a str, wanted: &str) -> Option<&'a str> {
    let mut rest = challenge.split_once(' ')?.1;
    loop {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        rest = after;
    }
}

#[test]
fn parameters_are_read_quoted_or_not() {
    let challenge = r#"Bearer scope="repository:a:pull,push", Realm="https://localhost/token?a=b",service=registry"#;
    let found = ["realm", "service", "scope", "error"].map(|name| parameter(challenge, name));
    assert_eq!(found, [Some("https://localhost/token?a=b"), Some("registry"), Some("repository:a:pull,push"), None]);
}
