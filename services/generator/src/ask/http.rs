//! JSON over HTTP, with the rate limits of Git hosts.

use std::{error::Error, time::Duration};

use jiff::Timestamp;
use reqwest::{
    Client, ClientBuilder, RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use serde_json::Value;
use url::Url;

use super::{Failure, paging::Paging};

const MAX_ANSWER_BYTES: usize = 64 << 20;
/// At 50 or 100 entries each. It ends a server's endless chain of pages.
const MAX_PAGES: usize = 1000;
/// What GitHub asks for when it gives no time.
const DEFAULT_PAUSE: u64 = 60;
/// No host's window is longer.
const MAX_DELAY: u64 = 3600;

/// This client calls one Git host or plugin, with its token.
pub struct Http {
    client: Client,
    base: Url,
}

impl Http {
    pub fn new(
        base: &str,
        authorization: Option<String>,
        timeout: Duration,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, Failure> {
        let base = Url::parse(base.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or("the server's address must start with https:// or http://")?;
        let mut headers = HeaderMap::new();
        if let Some(authorization) = authorization {
            let mut value = HeaderValue::from_str(&authorization)
                .map_err(|_| "the token has a line break or a control character")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let builder = Client::builder()
            .user_agent(concat!("swell/", env!("CARGO_PKG_VERSION")))
            .timeout(timeout)
            .default_headers(headers);
        Ok(Self {
            client: configure(builder).build().map_err(|error| format!("cannot set up TLS: {}", root(&error)))?,
            base,
        })
    }

    /// Each segment is escaped, so a name cannot add a level or a query.
    fn url(&self, segments: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn post(&self, segments: &[&str], body: &Value) -> Result<Value, Failure> {
        let url = self.url(segments, &[]);
        Ok(send(self.client.post(url.clone()).json(body), &url).await?.1)
    }

    /// `None` if there is no such thing.
    pub async fn find(&self, segments: &[&str], query: &[(&str, &str)]) -> Result<Option<Value>, Failure> {
        let url = self.url(segments, query);
        match send(self.client.get(url.clone()), &url).await {
            Err(Failure { status: Some(404), .. }) => Ok(None),
            result => Ok(Some(result?.1).filter(|found| !found.is_null())),
        }
    }

    /// Every page, or a failure: part of a listing is never returned.
    pub async fn list(&self, paging: Paging, segments: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>, Failure> {
        let first = self.url(segments, query);
        let (mut url, mut entries, mut totals) = (first.clone(), Vec::new(), Vec::new());
        for page in 1..=MAX_PAGES {
            let (headers, body) = send(self.client.get(url.clone()), &url).await.map_err(|failure| match page {
                1 => failure,
                _ => Failure { message: format!("page {page}: {}", failure.message), status: None, ..failure },
            })?;
            let read = paging.read(&first, entries.len(), &headers, body);
            let read = read.ok_or_else(|| format!("{} did not answer with a list", shown(&url)))?;
            entries.extend(read.entries);
            totals.extend(read.total);
            let Some(next) = read.next else {
                // An entry that goes while the pages are read shifts another out of sight.
                if let Some(total) = totals.iter().find(|total| **total != entries.len() as u64) {
                    return Err(format!("{} listed {} of {total} entries", shown(&url), entries.len()).into());
                }
                return Ok(entries);
            };
            url = next;
        }
        Err(format!("{} has more than {MAX_PAGES} pages", shown(&url)).into())
    }
}

pub fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

async fn send(request: RequestBuilder, url: &Url) -> Result<(HeaderMap, Value), Failure> {
    let place = shown(url);
    let unreachable = |error: reqwest::Error| format!("cannot reach {place}: {}", root(&error.without_url()));
    let mut response = request.send().await.map_err(unreachable)?;
    let (status, headers) = (response.status(), response.headers().clone());
    // Azure DevOps answers a wrong token with its login page, under this status.
    if !status.is_success() || status == StatusCode::NON_AUTHORITATIVE_INFORMATION {
        // The body is left out: a server may repeat the token in it.
        let pause = pause(status.as_u16(), &headers);
        let hint = match status.as_u16() {
            _ if pause.is_some() => ": its rate limit is reached, and it will be asked again when that ends",
            203 | 401 | 403 => ": check the token",
            404 => ": check the names, and that the token may see them",
            _ => "",
        };
        return Err(Failure {
            message: format!("{place} answered {status}{hint}"),
            status: Some(status.as_u16()),
            pause,
        });
    }
    if status == StatusCode::NO_CONTENT {
        return Ok((headers, Value::Null));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(format!("{place} answered with more than {} MiB", MAX_ANSWER_BYTES >> 20).into());
        }
    }
    Ok((headers, serde_json::from_slice(&body).map_err(|_| format!("{place} did not answer with JSON"))?))
}

fn pause(status: u16, headers: &HeaderMap) -> Option<Duration> {
    if !matches!(status, 403 | 429 | 503) {
        return None;
    }
    let is_spent = number(headers, "x-ratelimit-remaining").or(number(headers, "ratelimit-remaining")) == Some(0);
    let reset =
        if is_spent { number(headers, "x-ratelimit-reset").or(number(headers, "ratelimit-reset")) } else { None };
    let until_reset = reset.map(|reset| reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()));
    let seconds = number(headers, "retry-after").or(until_reset).or((status == 429).then_some(DEFAULT_PAUSE));
    seconds.map(|seconds| Duration::from_secs(seconds.clamp(1, MAX_DELAY)))
}

/// Without user, password and query.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn root(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
