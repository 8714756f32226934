//! Finds the gateway, and calls its REST routes.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Certificate, Method, RequestBuilder, Response, header::HeaderMap};
use serde_json::{Value, json};
use swell_manifest::Object;
use url::Url;

use crate::{config::Config, usage};

/// Above the gateway's own limits, so that its better message comes first.
const TIMEOUT: Duration = Duration::from_secs(400);

/// These flags say which gateway to call, and as whom.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Options {
    /// The gateway, as HOST:PORT or a URL [default: that of the last login]
    #[arg(long, global = true, env = "ARGOCD_SERVER", overrides_with = "server")]
    pub(crate) server: Option<String>,
    /// A token to use instead of the login's
    #[arg(long, global = true, env = "ARGOCD_AUTH_TOKEN", hide_env_values = true, overrides_with = "auth_token")]
    auth_token: Option<String>,
    /// Use HTTP without TLS
    #[arg(long, global = true, env = "SWELL_PLAINTEXT", overrides_with = "plaintext")]
    plaintext: bool,
    /// Do not check the gateway's certificate
    #[arg(long, global = true, env = "SWELL_INSECURE", overrides_with = "insecure")]
    insecure: bool,
    /// Trust the certificates in this PEM file
    #[arg(long, global = true, env = "SWELL_SERVER_CRT", value_name = "FILE")]
    server_crt: Option<PathBuf>,
    /// The file of logins [default: ~/.config/argocd/config]
    #[arg(long, global = true, env = "SWELL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A login other than the last
    #[arg(long, global = true, env = "SWELL_CONTEXT", value_name = "NAME")]
    pub(crate) argocd_context: Option<String>,
    /// A further header, as "Name: value"
    #[arg(short = 'H', long, global = true, env = "SWELL_HEADER", hide_env_values = true)]
    header: Vec<String>,
    /// The path below which a proxy serves the gateway
    #[arg(long, global = true, env = "SWELL_ROOT_PATH", value_name = "PATH")]
    grpc_web_root_path: Option<String>,
    /// Accepted for scripts written for argocd: this command needs no more than HTTP/1.1 anyway
    #[arg(long, global = true, overrides_with = "grpc_web")]
    grpc_web: bool,
}

/// A connection calls one gateway with one token.
pub struct Connection {
    pub http: reqwest::Client,
    base: Url,
    headers: HeaderMap,
    pub token: String,
    /// The entry for the file of logins.
    pub server: Value,
    /// The file of logins and the user in it, if that is where the token came from.
    pub login: Option<(Config, String)>,
}

/// A refusal is an answer from the gateway, as opposed to a failure to reach it.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Options {
    pub(crate) fn load_config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    pub(crate) fn open(&self) -> Result<Connection> {
        let given = self.server.as_deref().filter(|server| !server.is_empty());
        let (scheme, host) = given
            .and_then(|server| server.split_once("://"))
            .map_or((None, given), |(scheme, host)| (Some(scheme), Some(host.trim_end_matches('/'))));
        let config = self.load_config()?;
        let (known, user) = config.context(self.argocd_context.as_deref(), host);
        let host = host
            .or(known["server"].as_str())
            .ok_or_else(|| usage("no gateway: run `swell login HOST:PORT`, or set ARGOCD_SERVER"))?;
        let plaintext = scheme.map_or(self.plaintext || known["plain-text"] == true, |scheme| scheme == "http");
        let insecure = self.insecure || known["insecure"] == true;
        let root = self.grpc_web_root_path.as_deref().unwrap_or(known.str_at("/grpc-web-root-path")).trim_matches('/');
        let authority = match &self.server_crt {
            Some(path) => std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => BASE64_STANDARD.decode(known.str_at("/certificate-authority-data")).unwrap_or_default(),
        };

        let mut http = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(15))
            .tls_danger_accept_invalid_certs(insecure);
        if !authority.is_empty() {
            http = http
                .tls_certs_merge(Certificate::from_pem_bundle(&authority).context("--server-crt is not a PEM file")?);
        }
        let header = |text: &String| {
            let (name, value) = text.split_once(':')?;
            Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
        };
        let headers: Option<Vec<(reqwest::header::HeaderName, _)>> = self.header.iter().map(header).collect();
        let base = Url::parse(&format!("{}://{host}/{root}", if plaintext { "http" } else { "https" }));
        let own_token = self.auth_token.as_deref().filter(|token| !token.is_empty());
        let login = if own_token.is_none() { user["name"].as_str() } else { None };
        Ok(Connection {
            http: http.build()?,
            base: base.map_err(|error| usage(format!("{host} is not HOST:PORT: {error}")))?,
            headers: headers.ok_or_else(|| usage("--header must be \"Name: value\""))?.into_iter().collect(),
            token: own_token.unwrap_or(user.str_at("/auth-token")).trim().to_owned(),
            server: json!({
                "server": host,
                "plain-text": plaintext,
                "insecure": insecure,
                "grpc-web-root-path": root,
                "certificate-authority-data": BASE64_STANDARD.encode(authority),
            }),
            login: login.map(|name| (config, name.to_owned())),
        })
    }
}

impl Connection {
    /// `path` is below `/api/v1`, and each of its parts is escaped.
    pub fn request(&self, method: Method, path: &[&str]) -> Request {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        let request = self.http.request(method, url).headers(self.headers.clone());
        Request(if self.token.is_empty() { request } else { request.bearer_auth(&self.token) })
    }

    pub fn get(&self, path: &[&str]) -> Request {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str], body: &Value) -> Request {
        self.request(Method::POST, path).body(body)
    }

    pub fn put(&self, path: &[&str], body: &Value) -> Request {
        self.request(Method::PUT, path).body(body)
    }

    pub fn delete(&self, path: &[&str]) -> Request {
        self.request(Method::DELETE, path)
    }

    /// The last answer of a route that pages by `offset`, and the items of all.
    pub async fn pages(&self, request: impl Fn() -> Request) -> Result<(Value, Vec<Value>)> {
        let mut items = Vec::new();
        loop {
            let page = request().with("offset", items.len()).with("limit", 500).send().await?;
            items.extend_from_slice(page.list_at("/items"));
            if page.list_at("/items").is_empty() || Some(items.len() as i64) >= page.int_at("/matching") {
                return Ok((page, items));
            }
        }
    }
}

/// A request is one call that has not been sent yet.
pub struct Request(RequestBuilder);

impl Request {
    /// An empty value is left out.
    pub fn with(self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if value.is_empty() { self } else { Self(self.0.query(&[(name, value)])) }
    }

    pub fn with_all(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        values.into_iter().fold(self, |request, value| request.with(name, value))
    }

    pub fn body(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    async fn respond(self) -> Result<Response> {
        let response = self.0.send().await.map_err(|error| {
            let advice = if error.url().is_some_and(|url| url.scheme() == "https") {
                " (without TLS, use --plaintext)"
            } else {
                ""
            };
            let place = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            anyhow!("cannot reach {place}{advice}: {}", anyhow::Error::new(error).root_cause())
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let message = body["message"].as_str().map_or_else(|| format!("the server answered {status}"), String::from);
        Err(Refusal { status: status.as_u16(), message }.into())
    }

    pub async fn send(self) -> Result<Value> {
        Self(self.0.timeout(TIMEOUT)).respond().await?.json().await.context("the answer is not the gateway's JSON")
    }

    pub async fn items(self) -> Result<Vec<Value>> {
        Ok(self.send().await?.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    pub async fn stream(self) -> Result<Results> {
        Ok(Results { response: self.respond().await?, pending: Vec::new() })
    }
}

/// This reads the items of a stream.
pub struct Results {
    response: Response,
    pending: Vec<u8>,
}

impl Results {
    pub async fn next(&mut self) -> Result<Option<Value>> {
        loop {
            if let Some(end) = self.pending.iter().position(|byte| *byte == b'\n') {
                let line: Value = serde_json::from_slice(self.pending.drain(..=end).as_slice())?;
                if let Some(message) = line["error"]["message"].as_str() {
                    let status = line.int_at("/error/http_code").unwrap_or_default() as u16;
                    return Err(Refusal { status, message: message.into() }.into());
                }
                return Ok(Some(line["result"].clone()));
            }
            match self.response.chunk().await? {
                Some(chunk) => self.pending.extend_from_slice(&chunk),
                None => return Ok(None),
            }
        }
    }
}
