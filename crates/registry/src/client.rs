//! HTTP with one repository's credentials, under limits of time and size.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{
    Certificate, Identity, NoProxy, Proxy, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, LOCATION},
    redirect,
};
use url::Url;

use crate::{
    ErrorKind::{Denied, Invalid, NotFound, TooLarge, Unavailable},
    Result,
    error::causes,
    without_credentials,
};

/// How to reach a repository, as its Secret says. An empty string is an absent setting.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub username: String,
    pub password: String,
    pub bearer_token: String,
    /// Authorities to trust besides the system's, in PEM.
    pub ca_pem: String,
    pub client_certificate_pem: String,
    pub client_key_pem: String,
    /// Accept any server certificate.
    pub insecure: bool,
    /// Speak HTTP to an OCI registry.
    pub plain_http: bool,
    /// Without one, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply.
    pub proxy: String,
    pub no_proxy: String,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

/// Bounds the time and the size of each download.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The timeout for connecting, and for each read after that.
    pub idle_timeout: Duration,
    pub request_timeout: Duration,
    /// For an index, a list of tags or a plain file. The largest public indexes have about 30 MB.
    pub file_bytes: usize,
    /// For a chart or an artifact, as downloaded.
    pub archive_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            idle_timeout: Duration::from_secs(30),
            request_timeout: Duration::from_secs(600),
            file_bytes: 128 << 20,
            archive_bytes: 256 << 20,
        }
    }
}

/// Fetches from one repository. Building a client reads the system's certificates, so keep it for as long as its
/// [`Access`] holds. Clones share connections and tokens.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub(crate) access: Arc<Access>,
    pub(crate) limits: Limits,
    /// What each OCI repository accepted last, by its URL.
    pub(crate) grants: Arc<Mutex<HashMap<String, Grant>>>,
}

/// Says how to authenticate to an OCI repository.
#[derive(Clone)]
pub(crate) enum Grant {
    Credentials,
    Token(String),
}

const MAX_REDIRECTS: usize = 10;

impl Client {
    pub fn new(access: &Access) -> Result<Self> {
        Self::with_limits(access, Limits::default())
    }

    pub fn with_limits(access: &Access, limits: Limits) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("swell/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(limits.idle_timeout)
            .read_timeout(limits.idle_timeout)
            .timeout(limits.request_timeout)
            .redirect(redirect::Policy::none())
            .tls_danger_accept_invalid_certs(access.insecure);
        if !access.ca_pem.is_empty() {
            let authorities = Certificate::from_pem_bundle(access.ca_pem.as_bytes()).ok().filter(|all| !all.is_empty());
            builder = builder.tls_certs_merge(
                authorities.ok_or_else(|| Invalid.because("the repository's CA is not a certificate in PEM"))?,
            );
        }
        if !access.client_certificate_pem.is_empty() || !access.client_key_pem.is_empty() {
            let pem = format!("{}\n{}", access.client_key_pem, access.client_certificate_pem);
            builder = builder.identity(Identity::from_pem(pem.as_bytes()).map_err(|_| {
                Invalid.because("tlsClientCertData and tlsClientCertKey must be a certificate and its key in PEM")
            })?);
        }
        if !access.proxy.is_empty() {
            let proxy =
                Proxy::all(&access.proxy).map_err(|_| Invalid.because("the repository's proxy is not a URL"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&access.no_proxy)));
        }
        let http = builder.build().map_err(|error| Invalid.because(format!("cannot set up TLS: {}", causes(error))))?;
        Ok(Self { http, access: Arc::new(access.clone()), limits, grants: Arc::default() })
    }

    /// Has the certificates, the proxy and the timeouts, but sends no password or token and follows no redirect.
    pub fn http(&self) -> &reqwest::Client {
        &self.http
    }

    /// Downloads a file. The credentials go to this URL's host, and to no other that it redirects to.
    pub async fn get(&self, url: &str) -> Result<Vec<u8>> {
        let url = parse_url(url)?;
        self.download(self.with_credentials(self.http.get(url.clone())), &url, self.limits.file_bytes).await
    }

    /// The same connections, without password or token.
    pub(crate) fn anonymous(&self) -> Self {
        let access = Access { plain_http: self.access.plain_http, ..Access::default() };
        Self { access: access.into(), grants: Arc::default(), ..self.clone() }
    }

    pub(crate) fn with_credentials(&self, request: RequestBuilder) -> RequestBuilder {
        if self.access.bearer_token.is_empty() {
            self.with_password(request)
        } else {
            request.bearer_auth(self.access.bearer_token.trim())
        }
    }

    pub(crate) fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        let Access { username, password, .. } = &*self.access;
        if username.is_empty() && password.is_empty() { request } else { request.basic_auth(username, Some(password)) }
    }

    pub(crate) async fn download(&self, request: RequestBuilder, url: &Url, limit: usize) -> Result<Vec<u8>> {
        read(send(request, url).await?, url, limit).await
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    // The text is not repeated: where its password is cannot be known if it does not parse.
    let url = Url::parse(text.trim()).map_err(|error| Invalid.because(format!("the URL is not valid: {error}")))?;
    require_http(url)
}

pub(crate) fn require_http(url: Url) -> Result<Url> {
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(Invalid.because("the URL must start with https:// or http://")),
    }
}

/// Follows redirects itself: reqwest leaves the credentials out of a hop to another host, but not out of the next.
pub(crate) async fn send(request: RequestBuilder, url: &Url) -> Result<Response> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(|error| failure(error, url))?;
    let refuse = |why| Invalid.because(format!("cannot fetch {}: it redirects {why}", without_credentials(url)));
    for _ in 0..=MAX_REDIRECTS {
        let (method, from, mut headers) = (request.method().clone(), request.url().clone(), request.headers().clone());
        let response = client.execute(request).await.map_err(|error| failure(error, url))?;
        let Some(location) = response.headers().get(LOCATION) else { return Ok(response) };
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let to = location.to_str().ok().and_then(|location| require_http(from.join(location).ok()?).ok());
        let to = to.ok_or_else(|| refuse("to something that is no HTTP URL"))?;
        if from.scheme() == "https" && to.scheme() != "https" {
            return Err(refuse("from HTTPS to plain HTTP"));
        }
        if to.origin() != from.origin() {
            headers.remove(AUTHORIZATION);
        }
        request = client.request(method, to).headers(headers).build().map_err(|error| failure(error, url))?;
    }
    Err(refuse("without end"))
}

fn failure(error: reqwest::Error, url: &Url) -> crate::Error {
    let kind = if error.is_builder() { Invalid } else { Unavailable };
    kind.because(format!("cannot fetch {}: {}", without_credentials(url), causes(error)))
}

pub(crate) fn require_success(response: &Response, url: &Url) -> Result<()> {
    let status = response.status();
    let (kind, advice) = match status {
        _ if status.is_success() => return Ok(()),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            (Denied, "; check the credentials in the repository's Secret")
        }
        StatusCode::NOT_FOUND | StatusCode::GONE => (NotFound, ""),
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => (Unavailable, ""),
        _ if status.is_server_error() => (Unavailable, ""),
        _ => (Invalid, ""),
    };
    Err(kind.because(format!("{} answered {status}{advice}", without_credentials(url))))
}

/// The body of a successful response.
pub(crate) async fn read(mut response: Response, url: &Url, limit: usize) -> Result<Vec<u8>> {
    require_success(&response, url)?;
    let too_large = || TooLarge.because(format!("{} is over the limit of {limit} bytes", without_credentials(url)));
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(error, url))? {
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
