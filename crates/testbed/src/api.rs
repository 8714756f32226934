//! A small Kubernetes client over JSON values. It shares no code with Swell's own, so it can witness it.

use crate::runtime::RUNTIME;
use crate::{Identity, http, wait_for};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use std::sync::{Arc, mpsc};

/// Calls name a kind as `Deployment`, or as `Widget.example.com` where several groups have one.
/// The namespace is ignored for a cluster-scoped kind, and in a list an empty one means all.
#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    url: String,
    kinds: Arc<Mutex<Vec<Kind>>>,
}

/// The API server's refusal.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for ApiError {}

impl ApiError {
    /// The HTTP status behind an error, if the server answered at all.
    pub fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|error| error.code)
    }
}

#[derive(Clone)]
struct Kind {
    group: String,
    version: String,
    name: String,
    plural: String,
    namespaced: bool,
}

impl Kind {
    fn path(&self, namespace: &str, name: &str) -> String {
        let Self { group, version, plural, .. } = self;
        let mut path = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        if self.namespaced && !namespace.is_empty() {
            path += &format!("/namespaces/{namespace}");
        }
        format!("{path}/{plural}/{name}").trim_end_matches('/').to_owned()
    }
}

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

impl Api {
    pub(crate) fn new(url: &str, authority: &str, identity: &Identity) -> Result<Self> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .user_agent("testbed")
            .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?])
            .identity(reqwest::Identity::from_pem(format!("{}{}", identity.key, identity.certificate).as_bytes())?);
        Ok(Self { client: client.build()?, url: url.into(), kinds: Arc::default() })
    }

    /// Any request. An answer that is not JSON comes back as a string.
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value> {
        let mut request = self.client.request(Method::from_bytes(method.as_bytes())?, format!("{}{path}", self.url));
        if let Some((content_type, body)) = body {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        answer(request).with_context(|| format!("{method} {path}"))
    }

    /// `None` if the object, or its kind, does not exist.
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let Some(kind) = self.find_kind(kind)? else { return Ok(None) };
        unless_missing(self.request("GET", &kind.path(namespace, name), None))
    }

    pub fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let list = self.request("GET", &self.path(kind, namespace, "")?, None)?;
        Ok(items(&list["items"]).to_vec())
    }

    /// A forced server-side apply. `namespace` is for an object that names none.
    pub fn apply(&self, manager: &str, namespace: &str, object: &Value) -> Result<Value> {
        let path = self.path_of(namespace, object, text(&object["metadata"]["name"]))?;
        let path = format!("{path}?fieldManager={manager}&force=true");
        self.request("PATCH", &path, Some(("application/apply-patch+yaml", object)))
    }

    pub fn create(&self, namespace: &str, object: &Value) -> Result<Value> {
        self.request("POST", &self.path_of(namespace, object, "")?, Some((JSON, object)))
    }

    /// A JSON merge patch, or a JSON patch if `patch` is an array. `name` may end in `/status`.
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        let content_type = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        self.request("PATCH", &self.path(kind, namespace, name)?, Some((content_type, patch)))
    }

    /// Merges into `.status`, whether or not the kind has that subresource.
    pub fn patch_status(&self, kind: &str, namespace: &str, name: &str, status: &Value) -> Result<Value> {
        let patch = json!({ "status": status });
        let patched = unless_missing(self.patch(kind, namespace, &format!("{name}/status"), &patch))?;
        patched.map_or_else(|| self.patch(kind, namespace, name, &patch), Ok)
    }

    /// Asks for deletion without waiting for it. False if there was no such object.
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) -> Result<bool> {
        let options = json!({ "propagationPolicy": "Background" });
        let deleted = self.request("DELETE", &self.path(kind, namespace, name)?, Some((JSON, &options)));
        Ok(unless_missing(deleted)?.is_some())
    }

    /// Yields the objects that exist, then every change, as `{type, object}`, until the server ends the watch.
    pub fn watch(&self, kind: &str, namespace: &str) -> Result<mpsc::Receiver<Value>> {
        // Version 0 is served from the watch cache, which is the only way to start without a wait on old etcds.
        let url = format!("{}{}?watch=true&resourceVersion=0", self.url, self.path(kind, namespace, "")?);
        let request = self.client.get(url);
        let mut response = crate::block_on(request.send())?.error_for_status()?;
        let (sender, receiver) = mpsc::channel();
        RUNTIME.spawn(async move {
            let mut pending = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                pending.extend(chunk);
                while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                    sender.send(serde_json::from_slice(&pending[..end])?)?;
                    pending.drain(..=end);
                }
            }
            anyhow::Ok(())
        });
        Ok(receiver)
    }

    /// The URL path of an object, or of a collection if `name` is empty.
    pub fn path(&self, kind: &str, namespace: &str, name: &str) -> Result<String> {
        Ok(self.wait_for_kind(kind)?.path(namespace, name))
    }

    fn path_of(&self, namespace: &str, object: &Value, name: &str) -> Result<String> {
        let api_version = text(&object["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = self.wait_for_kind(&format!("{}.{group}", text(&object["kind"])))?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        Ok(Kind { version: version.into(), ..kind }.path(namespace, name))
    }

    /// A kind whose CRD was made a moment ago takes another to be served.
    fn wait_for_kind(&self, name: &str) -> Result<Kind> {
        wait_for(&format!("the cluster to serve the kind {name}"), || self.find_kind(name))
    }

    fn find_kind(&self, wanted: &str) -> Result<Option<Kind>> {
        if let Some(kind) = choose(&self.kinds.lock(), wanted)? {
            return Ok(Some(kind));
        }
        let kinds = self.discover()?;
        let found = choose(&kinds, wanted);
        *self.kinds.lock() = kinds;
        found
    }

    fn discover(&self) -> Result<Vec<Kind>> {
        let mut kinds = Vec::<Kind>::new();
        for root in ["/api", "/apis"] {
            let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
            let groups = answer(self.client.get(format!("{}{root}", self.url)).header("accept", accept))?;
            for group in items(&groups["items"]) {
                // The preferred version comes first, and so is the one chosen.
                for version in items(&group["versions"]) {
                    kinds.extend(items(&version["resources"]).iter().map(|resource| Kind {
                        group: text(&group["metadata"]["name"]).into(),
                        version: text(&version["version"]).into(),
                        name: text(&resource["responseKind"]["kind"]).into(),
                        plural: text(&resource["resource"]).into(),
                        namespaced: resource["scope"] == "Namespaced",
                    }));
                }
            }
        }
        Ok(kinds)
    }
}

fn choose(kinds: &[Kind], wanted: &str) -> Result<Option<Kind>> {
    let (name, group) = wanted.split_once('.').map_or((wanted, None), |(name, group)| (name, Some(group)));
    let mut matches = kinds.iter().filter(|kind| kind.name == name && group.is_none_or(|group| kind.group == group));
    let Some(first) = matches.next() else { return Ok(None) };
    if let Some(other) = matches.find(|other| other.group != first.group && !first.group.is_empty()) {
        bail!("{name} is ambiguous: say {name}.{} or {name}.{}", first.group, other.group);
    }
    Ok(Some(first.clone()))
}

fn answer(request: reqwest::RequestBuilder) -> Result<Value> {
    let reply = http::send(request)?;
    let body = serde_json::from_str(&reply.body).unwrap_or_else(|_| Value::from(reply.body.as_str()));
    if reply.status >= 300 {
        bail!(ApiError { code: reply.status, message: body["message"].as_str().unwrap_or(&reply.body).into() });
    }
    Ok(body)
}

fn unless_missing(result: Result<Value>) -> Result<Option<Value>> {
    match result {
        Err(error) if ApiError::code_of(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
