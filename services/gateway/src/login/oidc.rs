//! The identity provider of `oidc.config`, whose ID tokens are accepted as they are.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;
use swell_manifest::Object;
use swell_policy::rbac::Subject;

use super::{Caller, invalid_session};
use crate::{
    error::{Error, Result},
    world::{World, oidc::Config},
};

const KEYS_LIFE: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key, and must not make Swell hammer the provider.
const MIN_PAUSE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub fn config_of(world: &World) -> Result<&Config> {
    let config = world.oidc.as_ref().map_err(|error| Error::unavailable(error.to_string()))?;
    config.as_ref().ok_or_else(|| invalid_session("argocd-cm has no oidc.config"))
}

/// This holds what the provider has published.
pub struct Discovered {
    pub http: reqwest::Client,
    pub document: Value,
    keys: Vec<Jwk>,
}

/// This remembers the identity provider's keys.
#[derive(Default)]
pub struct Provider {
    last: parking_lot::Mutex<Option<Attempt>>,
    fetching: tokio::sync::Mutex<()>,
}

struct Attempt {
    config: Config,
    at: Instant,
    outcome: Result<Arc<Discovered>>,
}

impl Provider {
    /// Asks again for a key that is not known yet, as after a rotation.
    pub async fn discover(&self, config: &Config, key_id: Option<&str>) -> Result<Arc<Discovered>> {
        let remembered = || {
            let last = self.last.lock();
            let last = last.as_ref().filter(|last| last.config == *config)?;
            let has_key = last.outcome.as_ref().is_ok_and(|found| found.keys_for(key_id).next().is_some());
            (last.at.elapsed() < if has_key { KEYS_LIFE } else { MIN_PAUSE }).then(|| last.outcome.clone())
        };
        if let Some(outcome) = remembered() {
            return outcome;
        }
        let _fetching = self.fetching.lock().await;
        if let Some(outcome) = remembered() {
            return outcome;
        }
        let fetched = fetch(config).await.map(Arc::new);
        let mut last = self.last.lock();
        // While the provider is down, its old keys still hold.
        let old = last.take().filter(|last| last.config == *config).and_then(|last| last.outcome.ok());
        let outcome = fetched.or_else(|error| old.ok_or(error));
        *last = Some(Attempt { config: config.clone(), at: Instant::now(), outcome: outcome.clone() });
        outcome
    }

    pub async fn verify(&self, world: &World, issuer: &str, token: &str) -> Result<Caller> {
        let config = config_of(world)?;
        if issuer != config.issuer {
            return Err(invalid_session(format!(
                "the token's issuer is {issuer:?}, but oidc.config says {:?}",
                config.issuer
            )));
        }
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid_session("the token's header cannot be read"))?;
        let provider = self.discover(config, header.kid.as_deref()).await?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "aud", "sub"]);
        validation.set_audience(&config.allowed_audiences);
        validation.validate_exp = false;
        validation.validate_nbf = true;

        let mut reason = "the token was not signed by the identity provider".to_owned();
        let keys = provider.keys_for(header.kid.as_deref()).filter_map(|key| DecodingKey::from_jwk(key).ok());
        // A shared secret in a public document proves nothing.
        for key in keys.filter(|key| key.family() != AlgorithmFamily::Hmac) {
            match jsonwebtoken::decode::<Value>(token, &key, &validation) {
                Ok(decoded) => return Ok(caller(world, &decoded.claims)),
                Err(error) => match error.kind() {
                    ErrorKind::InvalidAudience => {
                        reason = format!("the token's audience is none of {:?}", config.allowed_audiences)
                    }
                    ErrorKind::MissingRequiredClaim(claim) => reason = format!("the token has no {claim}"),
                    _ => {}
                },
            }
        }
        Err(invalid_session(reason))
    }
}

impl Discovered {
    fn keys_for<'a>(&'a self, id: Option<&'a str>) -> impl Iterator<Item = &'a Jwk> {
        self.keys.iter().filter(move |key| id.is_none() || key.common.key_id.as_deref() == id)
    }
}

fn caller(world: &World, claims: &Value) -> Caller {
    let text = |pointer| Some(claims.str_at(pointer)).filter(|text| !text.is_empty());
    // Dex encodes its `sub`, and gives the upstream id here.
    let name = text("/federated_claims/user_id").or(text("/sub")).unwrap_or_default();
    let values = world
        .rbac
        .scopes
        .iter()
        .flat_map(|scope| claims[scope].as_array().map_or(std::slice::from_ref(&claims[scope]), Vec::as_slice));
    // A user who is called admin at the provider is not Swell's admin.
    let is_reserved = world.accounts.contains_key(name) || name.starts_with("role:") || name.starts_with("proj:");
    Caller {
        subject: Subject {
            name: if is_reserved { String::new() } else { name.to_owned() },
            groups: values.filter_map(Value::as_str).map(String::from).collect(),
        },
        username: text("/email").unwrap_or(name).to_owned(),
        issuer: claims.str_at("/iss").to_owned(),
        account: None,
        issued: claims["iat"].as_f64().unwrap_or_default() as i64,
        expires: Some(claims["exp"].as_f64().unwrap_or_default() as i64),
        ..Caller::default()
    }
}

async fn fetch(config: &Config) -> Result<Discovered> {
    let unusable = |_| Error::unavailable("rootCA in oidc.config is not a PEM certificate");
    let mut http = reqwest::Client::builder().timeout(Duration::from_secs(15));
    if !config.root_ca.is_empty() {
        http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(config.root_ca.as_bytes()).map_err(unusable)?);
    }
    let http = http.build().map_err(unusable)?;
    let document =
        read_json(http.get(format!("{}/.well-known/openid-configuration", config.issuer.trim_end_matches('/'))))
            .await?;
    if document["issuer"] != config.issuer {
        let (theirs, ours) = (document.str_at("/issuer"), &config.issuer);
        return Err(Error::unavailable(format!(
            "the identity provider calls itself {theirs:?}, but the issuer in oidc.config is {ours:?}"
        )));
    }
    let keys = read_json(http.get(document.str_at("/jwks_uri"))).await?;
    let keys = keys.list_at("/keys").iter().filter_map(|key| Jwk::deserialize(key).ok()).collect();
    Ok(Discovered { http, document, keys })
}

pub async fn read_json(request: reqwest::RequestBuilder) -> Result<Value> {
    let unreachable = |error: reqwest::Error| {
        Error::unavailable(format!("cannot reach the identity provider: {:#}", anyhow::Error::new(error)))
    };
    let response = request.send().await.map_err(unreachable)?;
    let (status, url) = (response.status(), response.url().clone());
    let (mut chunks, mut body) = (response.bytes_stream(), Vec::new());
    while body.len() < MAX_DOCUMENT_BYTES
        && let Some(chunk) = chunks.next().await
    {
        body.extend_from_slice(&chunk.map_err(unreachable)?);
    }
    match serde_json::from_slice::<Value>(&body) {
        Ok(json) if status.is_success() => Ok(json),
        json => Err(Error::unavailable(format!(
            "the identity provider answered {url} with {status} {}",
            json.unwrap_or_default().str_at("/error")
        ))),
    }
}
