//! An admission webhook whose answers come from a closure.

use crate::{HttpServer, Tls};
use anyhow::Result;
use axum::{Json, Router, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use std::sync::Arc;

/// Tells the API server to allow, deny or patch an object.
pub enum Verdict {
    Allow,
    Deny(String),
    /// Allow, with this JSON patch. Only a mutating webhook may say so.
    Patch(Value),
}

/// Serves an admission webhook that asks a closure.
pub struct AdmissionServer {
    pub http: HttpServer,
}

impl AdmissionServer {
    /// `decide` gets the review's `request` (`object`, `oldObject`, `operation`, `dryRun`, `userInfo`), and may block.
    pub fn start(decide: impl Fn(&Value) -> Verdict + Send + Sync + 'static) -> Result<Self> {
        let decide = Arc::new(decide);
        let review = async move |Json(review): Json<Value>| {
            let uid = review["request"]["uid"].clone();
            let verdict = tokio::task::spawn_blocking(move || decide(&review["request"])).await;
            let response = match verdict.unwrap_or_else(|panic| Verdict::Deny(panic.to_string())) {
                Verdict::Allow => json!({ "uid": uid, "allowed": true }),
                Verdict::Deny(message) => json!({ "uid": uid, "allowed": false, "status": { "message": message } }),
                Verdict::Patch(patch) => {
                    let patch = BASE64_STANDARD.encode(patch.to_string());
                    json!({ "uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch })
                }
            };
            Json(json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }))
        };
        Ok(Self { http: HttpServer::start(Router::new().route("/", post(review)), Tls::On)? })
    }

    /// The `clientConfig` of a webhook that calls this server.
    pub fn client_config(&self) -> Value {
        json!({ "url": self.http.url(), "caBundle": BASE64_STANDARD.encode(self.http.authority().pem()) })
    }
}
