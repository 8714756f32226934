//! Requests to receivers. No error holds a URL, since many a URL is a secret.

use std::{collections::HashMap, error::Error, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Certificate, Client, Method, RequestBuilder, Url, header, redirect::Policy};
use swell_cluster::Data;

use super::DeliveryError;

const MAX_ANSWER_LENGTH: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

/// Keeps one HTTP client for each set of TLS settings.
pub struct Clients {
    /// `argocd-tls-certs-cm`: further authorities, by host.
    authorities: Arc<Data>,
    /// By the authorities, and whether certificates are checked.
    made: Mutex<HashMap<(String, bool), Client>>,
}

impl Clients {
    pub fn new(authorities: Arc<Data>) -> Self {
        Self { authorities, made: Mutex::default() }
    }

    pub fn request(&self, method: Method, url: &str, is_insecure: bool) -> Result<RequestBuilder, DeliveryError> {
        let url = Url::parse(url.trim())
            .map_err(|error| DeliveryError::transient(format!("its URL is not valid: {error}")))?;
        let key =
            (url.host_str().and_then(|host| self.authorities.get(host)).cloned().unwrap_or_default(), is_insecure);
        let mut made = self.made.lock();
        if !made.contains_key(&key) {
            made.insert(key.clone(), client(&key.0, is_insecure).map_err(unreachable)?);
        }
        Ok(made[&key].request(method, url))
    }
}

fn client(authorities: &str, is_insecure: bool) -> reqwest::Result<Client> {
    // A secret in a header or a body must not be carried to another server.
    let within_origin = Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..] if rest.len() < MAX_REDIRECTS && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    Client::builder()
        .user_agent(concat!("swell/", env!("CARGO_PKG_VERSION")))
        .redirect(within_origin)
        .tls_certs_merge(Certificate::from_pem_bundle(authorities.as_bytes())?)
        .tls_danger_accept_invalid_certs(is_insecure)
        .build()
}

fn unreachable(error: reqwest::Error) -> DeliveryError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    DeliveryError::transient(causes.last().unwrap_or(&error))
}

/// The body of a success. A refusal of the credentials or the address may pass, once someone has mended them.
pub async fn exchange(request: RequestBuilder) -> Result<String, DeliveryError> {
    let mut response = request.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while body.len() < MAX_ANSWER_LENGTH
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let (status, body) = (response.status(), String::from_utf8_lossy(&body).into_owned());
    if status.is_success() {
        return Ok(body);
    }
    let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(DeliveryError {
        reason: format!("it answered {status} {}", body.trim()),
        is_permanent: matches!(status.as_u16(), 400 | 413 | 422),
        retry_after: Duration::from_secs(seconds.unwrap_or_default()),
    })
}
