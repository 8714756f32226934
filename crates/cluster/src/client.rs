//! Requests to one API server.

use std::{sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt, Stream};
use http::{Method, Request, header};
use serde_json::Value;
use swell_manifest::Object;
use swell_telemetry::metrics::without_login;
use tokio::sync::OnceCell;

use crate::{ApiError, Resource, measure::Measured, resource::segment};

/// Keeping Argo CD's name is what makes taking over from it, and going back, clean.
const FIELD_MANAGER: &str = "argocd-controller";

/// Above the API server's own 60 s, so that its better message usually comes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_THROTTLED_ATTEMPTS: u32 = 8;
const MAX_SERVER_LENGTH: usize = 2000;
/// A longer line is cut into several.
const MAX_LOG_LINE_LENGTH: u64 = 1 << 20;

/// A patch has one of these formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// Server-side apply, forcing conflicts.
    Apply,
    Merge,
    Strategic,
    Json,
}

/// These options apply to a create, a replace or a patch.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    pub dry_run: bool,
    /// Refuse unknown fields instead of dropping them.
    pub strict: bool,
    /// A field manager other than Argo CD's, for fields that an apply must not take for its own.
    pub manager: Option<&'static str>,
}

impl WriteOptions {
    fn query(self) -> String {
        let manager = self.manager.unwrap_or(FIELD_MANAGER);
        let validation = if self.strict { "Strict" } else { "Ignore" };
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        format!("fieldManager={manager}&fieldValidation={validation}{dry_run}")
    }
}

/// A client sends requests to one API server. Its clones share its connections.
#[derive(Clone)]
pub struct Client {
    pub(crate) kube: kube::Client,
    waits_when_throttled: bool,
    impersonated: Option<Arc<str>>,
    is_read_only: bool,
    server: Arc<str>,
    config: Arc<kube::Config>,
    /// A second pool of connections, which only the Lease thread uses.
    for_leases: Arc<OnceCell<kube::Client>>,
}

impl Client {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Self> {
        // With any other, kube panics at the first request, in a task of its own.
        let url = &config.cluster_url;
        anyhow::ensure!(
            matches!(url.scheme_str(), Some("https" | "http")) && url.to_string().len() <= MAX_SERVER_LENGTH,
            "server must start with https:// or http://, and have at most {MAX_SERVER_LENGTH} characters"
        );
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // A write that the client repeats by itself would not be checked against the lease.
        config.default_retry = false;
        config.headers.push((header::USER_AGENT, concat!("swell/", env!("CARGO_PKG_VERSION")).parse()?));
        let server = without_login(config.cluster_url.to_string().trim_end_matches('/')).into();
        Ok(Self {
            kube: kube::Client::try_from(config.clone())?,
            config: Arc::new(config),
            for_leases: Arc::default(),
            waits_when_throttled: true,
            impersonated: None,
            is_read_only: false,
            server,
        })
    }

    /// Returns this client with its second pool of connections. The runtime that first calls this drives that pool.
    pub(crate) async fn for_leases(&self) -> anyhow::Result<Self> {
        let connect = || async {
            let config = kube::Config::clone(&self.config);
            // An exec provider runs here.
            anyhow::Ok(tokio::task::spawn_blocking(|| kube::Client::try_from(config)).await??)
        };
        Ok(Self { kube: self.for_leases.get_or_try_init(connect).await?.clone(), ..self.clone() })
    }

    /// The cluster's name in metrics and spans.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub(crate) fn known_as(self, server: &str) -> Self {
        Self { server: server.into(), ..self }
    }

    /// A client that sends each request once, and returns a 429 like any other refusal.
    pub fn without_repeats(&self) -> Self {
        Self { waits_when_throttled: false, ..self.clone() }
    }

    /// A client that refuses every write but a dry run. So do those made from it for other clusters.
    pub fn read_only(&self) -> Self {
        Self { is_read_only: true, ..self.clone() }
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// A client whose requests, watches and logs aside, have only this user's rights.
    pub fn impersonating(&self, user: &str) -> Self {
        Self { impersonated: Some(user.into()), ..self.clone() }
    }

    pub async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        match self.read(&resource.path(namespace, name), JSON).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Any path, such as discovery's.
    pub async fn read(&self, path: &str, accept: &str) -> Result<Value, ApiError> {
        self.send(Method::GET, path, accept, JSON, None).await
    }

    /// Fails while the server is starting, when its other answers cannot be believed.
    pub async fn check_ready(&self) -> Result<(), ApiError> {
        match self.read("/readyz", "*/*").await {
            // The answer is not JSON.
            Err(error) if error.code() != Some(200) => Err(error),
            _ => Ok(()),
        }
    }

    /// All objects that a field selector matches, with their type filled in.
    pub async fn list(&self, resource: &Resource, namespace: &str, fields: &str) -> Result<Vec<Value>, ApiError> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let query = format!("limit=500&fieldSelector={}&continue={}", segment(fields), segment(&token));
            let mut page = self.read(&format!("{}?{query}", resource.collection_path(namespace)), JSON).await?;
            for mut object in page["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
                object["apiVersion"] = resource.api_version().into();
                object["kind"] = resource.kind.as_str().into();
                objects.push(object);
            }
            token = page.str_at("/metadata/continue").to_owned();
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// A Pod's log, line by line. `parameters` are those of its `log` subresource.
    pub async fn log(
        &self,
        (namespace, pod): (&str, &str),
        parameters: &[(&str, String)],
    ) -> Result<impl Stream<Item = std::io::Result<String>> + use<>, ApiError> {
        let query: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", segment(value))).collect();
        let path = format!("{}/log?{}", Resource::new("", "v1", "Pod", "pods").path(namespace, pod), query.join("&"));
        let request = Request::get(path).body(Vec::new()).map_err(|error| ApiError::local(400, error))?;
        // Not `lines`, which fails at the first byte that is not UTF-8.
        Ok(futures::stream::try_unfold(Box::pin(self.kube.request_stream(request).await?), |mut log| async {
            let mut line = Vec::new();
            (&mut log).take(MAX_LOG_LINE_LENGTH).read_until(b'\n', &mut line).await?;
            Ok((!line.is_empty()).then(|| (String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned(), log)))
        }))
    }

    /// A JSON merge patch of the `status` subresource.
    pub async fn patch_status(
        &self,
        resource: &Resource,
        (namespace, name): (&str, &str),
        patch: &Value,
        options: WriteOptions,
    ) -> Result<Value, ApiError> {
        let path = format!("{}/status?{}", resource.path(namespace, name), options.query());
        self.send(Method::PATCH, &path, JSON, "application/merge-patch+json", Some(patch)).await
    }

    /// One page of objects' metadata, and the token for the next, which is empty after the last.
    pub async fn list_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        token: &str,
    ) -> Result<(Vec<Value>, String), ApiError> {
        let path = format!("{}?limit=250&continue={}", resource.collection_path(namespace), segment(token));
        let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        let mut page = self.read(&path, accept).await?;
        let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        Ok((items, page.str_at("/metadata/continue").to_owned()))
    }

    pub async fn create(&self, resource: &Resource, object: &Value, options: WriteOptions) -> Result<Value, ApiError> {
        let path = format!("{}?{}", resource.collection_path(object.namespace()), options.query());
        self.send(Method::POST, &path, JSON, JSON, Some(object)).await
    }

    pub async fn replace(&self, resource: &Resource, object: &Value, options: WriteOptions) -> Result<Value, ApiError> {
        let path = format!("{}?{}", resource.path(object.namespace(), object.name()), options.query());
        self.send(Method::PUT, &path, JSON, JSON, Some(object)).await
    }

    pub async fn patch(
        &self,
        resource: &Resource,
        (namespace, name): (&str, &str),
        patch: Patch,
        body: &Value,
        options: WriteOptions,
    ) -> Result<Value, ApiError> {
        let (content_type, force) = match patch {
            Patch::Apply => ("application/apply-patch+yaml", "&force=true"),
            Patch::Merge => ("application/merge-patch+json", ""),
            Patch::Strategic => ("application/strategic-merge-patch+json", ""),
            Patch::Json => ("application/json-patch+json", ""),
        };
        let path = format!("{}?{}{force}", resource.path(namespace, name), options.query());
        self.send(Method::PATCH, &path, JSON, content_type, Some(body)).await
    }

    /// `options` is a DeleteOptions. With a body, the server ignores `dryRun` in the query.
    pub async fn delete(
        &self,
        resource: &Resource,
        (namespace, name): (&str, &str),
        options: &Value,
    ) -> Result<Value, ApiError> {
        self.send(Method::DELETE, &resource.path(namespace, name), JSON, JSON, Some(options)).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value, ApiError> {
        if self.is_read_only && method != Method::GET && !path.split(['?', '&']).any(|part| part == "dryRun=All") {
            return Err(ApiError::local(405, "this command writes nothing"));
        }
        let (mut tries, mut held_back) = (0, Duration::ZERO);
        loop {
            let body = body.map(encode).unwrap_or_default();
            let size = body.len();
            let request = (self.impersonated.iter())
                .fold(Request::builder(), |request, user| request.header("Impersonate-User", &**user))
                .method(method.clone())
                .uri(path)
                .header(header::ACCEPT, accept)
                .header(header::CONTENT_TYPE, content_type)
                .body(body.into())
                .map_err(|error| ApiError::local(400, error))?;
            let exchange = async {
                let (head, body) = self.kube.send(request).await?.into_parts();
                Ok::<_, kube::Error>((head, body.collect_bytes().await?))
            };
            let measured = Measured::start(&self.server, &method, path);
            measured.sending(size, held_back);
            let answer = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await;
            measured.end(if let Ok(Ok((head, body))) = &answer {
                Some((head.status.as_u16(), body.len()))
            } else {
                None
            });
            let (head, body) = answer.map_err(|_| ApiError::timeout())??;

            tries += 1;
            if head.status == 429 && self.waits_when_throttled && tries < MAX_THROTTLED_ATTEMPTS {
                let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                held_back = Duration::from_secs(seconds.unwrap_or(1).min(10));
                tokio::time::sleep(held_back).await;
                continue;
            }
            return match serde_json::from_slice::<Value>(&body) {
                Ok(answer) if head.status.is_success() => Ok(answer),
                _ => Err(ApiError::of_response(head.status, &body)),
            };
        }
    }
}

const JSON: &str = "application/json";

/// The server reads an apply body as YAML, which forbids some characters that JSON allows bare and
/// folds others. Escaped, they mean the same to both.
fn encode(body: &Value) -> Vec<u8> {
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let json = body.to_string();
    if !json.contains(special) {
        return json.into_bytes();
    }
    let escape = |c: char| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(escape).collect::<String>().into_bytes()
}
