//! Trades a GitHub App's key for a token that Git can use as a password.

use std::{
    collections::HashMap,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_render::{Error, Result};

use super::{Clients, Remote, url};

const PUBLIC_API: &str = "https://api.github.com";
/// GitHub's tokens last an hour.
const TOKEN_TTL: Duration = Duration::from_secs(45 * 60);

/// Caches the installation tokens of GitHub Apps.
pub struct AppTokens {
    clients: Clients,
    tokens: Mutex<HashMap<Remote, (Instant, String)>>,
}

impl AppTokens {
    pub fn new(clients: Clients) -> Self {
        Self { clients, tokens: Mutex::default() }
    }

    /// `None` unless the repository's Secret describes an App.
    pub async fn of(&self, remote: &Remote) -> Result<Option<String>> {
        if remote.access.get("githubAppPrivateKey").is_empty() {
            return Ok(None);
        }
        {
            let mut tokens = self.tokens.lock();
            tokens.retain(|_, (made, _)| made.elapsed() < TOKEN_TTL);
            if let Some((_, token)) = tokens.get(remote) {
                return Ok(Some(token.clone()));
            }
        }
        let token = self.request(remote).await.map_err(|error| error.within("GitHub App"))?;
        self.tokens.lock().insert(remote.clone(), (Instant::now(), token.clone()));
        Ok(Some(token))
    }

    /// After a failure, since the token may have been revoked.
    pub fn forget(&self, remote: &Remote) {
        self.tokens.lock().remove(remote);
    }

    async fn request(&self, remote: &Remote) -> Result<String> {
        let access = &remote.access;
        let client = self.clients.of(remote).map_err(|error| Error::input(error.to_string()))?;
        let api = Some(access.get("githubAppEnterpriseBaseUrl").trim_end_matches('/')).filter(|api| !api.is_empty());
        let api = api.unwrap_or(PUBLIC_API);
        let assertion = assertion(access.get("githubAppID"), access.get("githubAppPrivateKey"))?;
        let call = async |method, path: String| {
            let request = client.http().request(method, format!("{api}{path}")).bearer_auth(&assertion);
            let failed = |cause: String| Error::transient(format!("{api}{path}: {cause}"));
            let sent = request.header("accept", "application/vnd.github+json").send().await;
            let response = sent.map_err(|error| failed(error.without_url().to_string()))?;
            if !response.status().is_success() {
                return Err(failed(response.status().to_string()));
            }
            response.json::<Value>().await.map_err(|_| failed("the answer is not JSON".into()))
        };

        let installation = match access.get("githubAppInstallationID") {
            "" | "0" => {
                let path = format!("/repos/{}/installation", url::repository_path(&remote.url));
                call(http::Method::GET, path).await?["id"].to_string()
            }
            id => id.to_owned(),
        };
        let granted = call(http::Method::POST, format!("/app/installations/{installation}/access_tokens")).await?;
        granted["token"].as_str().map(Into::into).ok_or_else(|| Error::transient("the answer holds no token"))
    }
}

fn assertion(app: &str, key: &str) -> Result<String> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs());
    // Dated back for a clock that runs ahead; GitHub accepts ten minutes at most.
    let claims = json!({ "iss": app, "iat": now.saturating_sub(60), "exp": now + 300 });
    EncodingKey::from_rsa_pem(key.as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| Error::input("githubAppPrivateKey is not an RSA key in PEM"))
}
