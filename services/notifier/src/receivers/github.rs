//! Commit statuses, set as a GitHub App.

use std::time::{Duration, Instant};

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swell_manifest::Object;

use super::{Clients, DeliveryError, Draft, DraftError, http::exchange};
use crate::{fields::Fields, helpers};

const PUBLIC_API: &str = "https://api.github.com";
/// GitHub's tokens last an hour.
const TOKEN_LIFE: Duration = Duration::from_secs(45 * 60);
const MAX_DESCRIPTION_LENGTH: usize = 140;

/// Sets commit statuses as a GitHub App.
pub struct GitHub {
    app: String,
    installation: String,
    key: String,
    api: String,
    is_insecure: bool,
    token: Mutex<Option<(Instant, String)>>,
}

/// Holds a composed commit status.
#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    path: String,
    body: Value,
}

pub fn compose(draft: &Draft<'_>) -> Result<Status, DraftError> {
    if draft.field("state").is_empty() {
        return Err(DraftError::NoState);
    }
    // With several sources, the first is meant.
    let either = |places: [&str; 2]| places.iter().find_map(|at| draft.app.at(at)?.as_str()).unwrap_or_default();
    let url = match either(["/spec/sources/0/repoURL", "/spec/source/repoURL"]) {
        "" => draft.app.str_at("/status/sync/comparedTo/source/repoURL"),
        url => url,
    };
    let revision =
        either(["/status/operationState/syncResult/revision", "/status/operationState/syncResult/revisions/0"]);
    let repository = helpers::full_name(draft.field_or("repoURLPath", url).trim());
    let revision = draft.field_or("revisionPath", revision).trim();
    let is_name = |name: &str| {
        !name.trim_matches('.').is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !repository.split_once('/').is_some_and(|(owner, name)| [owner, name, revision].into_iter().all(is_name)) {
        return Err(DraftError::NoCommit { repository, revision: revision.into() });
    }
    // There is room for little, so the cause goes first.
    let cause = draft.diagnosis.lines().next().unwrap_or_default();
    let mut description =
        Vec::from_iter(cause.split_whitespace().chain(draft.field("message").split_whitespace())).join(" ");
    if description.chars().count() > MAX_DESCRIPTION_LENGTH {
        description = description.chars().take(MAX_DESCRIPTION_LENGTH - 1).chain(['…']).collect();
    }
    let mut body = json!({"state": draft.field("state").trim(), "description": description});
    for (name, field) in [("context", "label"), ("target_url", "targetURL")] {
        if !draft.field(field).is_empty() {
            body[name] = draft.field(field).trim().into();
        }
    }
    Ok(Status { path: format!("repos/{repository}/statuses/{revision}"), body })
}

impl GitHub {
    pub fn read(mut fields: Fields<'_>) -> Self {
        let [app, installation, key, base] = ["appID", "installationID", "privateKey", "enterpriseBaseURL"]
            .map(|name| fields.text(name).trim().to_owned());
        let api = match base.trim_end_matches('/') {
            "" => PUBLIC_API.into(),
            base if base.ends_with("/api/v3") || base.contains("://api.") => base.into(),
            base => format!("{base}/api/v3"),
        };
        Self { app, installation, key, api, is_insecure: fields.flag("insecureSkipVerify"), token: Mutex::default() }
    }

    pub async fn send(&self, status: &Status, clients: &Clients) -> Result<(), DeliveryError> {
        let token = self.token(clients).await.map_err(|failure| DeliveryError { is_permanent: false, ..failure })?;
        // After a failure, since the token may have been revoked.
        self.post(&status.path, &token, &status.body, clients)
            .await
            .map(drop)
            .inspect_err(|_| *self.token.lock() = None)
    }

    async fn post(&self, path: &str, token: &str, body: &Value, clients: &Clients) -> Result<String, DeliveryError> {
        let request = clients.request(Method::POST, &format!("{}/{path}", self.api), self.is_insecure)?;
        exchange(request.bearer_auth(token).header("accept", "application/vnd.github+json").json(body)).await
    }

    async fn token(&self, clients: &Clients) -> Result<String, DeliveryError> {
        if let Some((_, token)) = self.token.lock().clone().filter(|(made, _)| made.elapsed() < TOKEN_LIFE) {
            return Ok(token);
        }
        // Dated back for a clock that runs ahead.
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({"iss": self.app, "iat": now - 60, "exp": now + 300});
        let assertion = EncodingKey::from_rsa_pem(self.key.as_bytes())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
            .map_err(|_| DeliveryError::transient("privateKey is not an RSA key in PEM"))?;
        let path = format!("app/installations/{}/access_tokens", self.installation);
        let granted = serde_json::from_str::<Value>(&self.post(&path, &assertion, &json!({}), clients).await?);
        let granted = granted.unwrap_or_default();
        let token = granted["token"].as_str().ok_or_else(|| DeliveryError::transient("it granted no token"))?;
        *self.token.lock() = Some((Instant::now(), token.into()));
        Ok(token.into())
    }
}
