//! The tokens that Swell signs, which are Argo CD's: each side accepts the other's.

use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use swell_api::JwtToken;
use swell_policy::rbac::Subject;

use super::{Caller, invalid_session, now};
use crate::{
    error::{Error, Result},
    world::{
        World,
        accounts::{API_KEY, LOGIN},
        role_tokens,
    },
};

pub const ISSUER: &str = "argocd";
pub const SIGNING_KEY: &str = "server.secretkey";

#[derive(Serialize, Deserialize)]
struct Claims {
    iss: String,
    /// `<account>:login`, `<account>:apiKey` or `proj:<project>:<role>`.
    sub: String,
    iat: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exp: Option<i64>,
    #[serde(default)]
    jti: String,
}

/// The record of a new token. `lifetime` is in seconds, and 0 for ever.
pub fn record(id: &str, lifetime: i64, not_before: i64) -> Result<JwtToken> {
    if lifetime < 0 || id.len() > 200 {
        return Err(Error::invalid("a token's expiresIn cannot be negative, nor its id longer than 200 bytes"));
    }
    let id = if id.is_empty() { hex::encode(rand::random::<[u8; 16]>()) } else { id.to_owned() };
    Ok(JwtToken { id, iat: now().max(not_before), exp: if lifetime == 0 { 0 } else { now().saturating_add(lifetime) } })
}

fn signing_key(world: &World) -> Result<&[u8]> {
    let key = world.settings.secret.get(SIGNING_KEY).filter(|key| !key.is_empty());
    key.map(String::as_bytes).ok_or_else(|| Error::unavailable(format!("argocd-secret has no {SIGNING_KEY} yet")))
}

fn unusable_key(_: jsonwebtoken::errors::Error) -> Error {
    Error::unavailable(format!("{SIGNING_KEY} in argocd-secret is unusable: remove it, and Swell makes a new one"))
}

pub fn sign(world: &World, subject: String, token: &JwtToken) -> Result<String> {
    let exp = (token.exp != 0).then_some(token.exp);
    let claims = Claims { iss: ISSUER.into(), sub: subject, iat: token.iat, exp, jti: token.id.clone() };
    let key = EncodingKey::from_secret(signing_key(world)?).map_err(unusable_key)?;
    jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).map_err(unusable_key)
}

pub fn verify(world: &World, token: &str) -> Result<Caller> {
    let mut validation = Validation::new_for_family(AlgorithmFamily::Hmac);
    validation.required_spec_claims.clear();
    // The caller checks the expiry, without leeway.
    validation.validate_exp = false;
    validation.validate_nbf = true;
    let key = DecodingKey::from_secret(signing_key(world)?).map_err(unusable_key)?;
    let decoded = jsonwebtoken::decode::<Claims>(token, &key, &validation);
    let claims = decoded.map_err(|_| invalid_session("the token was not signed by this server"))?.claims;
    let is_listed = |tokens: &[JwtToken]| {
        tokens.iter().any(|listed| listed.id == claims.jti && (!listed.id.is_empty() || listed.iat == claims.iat))
    };

    let account = match claims.sub.split(':').collect::<Vec<_>>()[..] {
        ["proj", project, role] => {
            let stored = world.projects.get(project);
            if !stored.is_some_and(|stored| role_tokens::holds(&stored.object, role, &claims.jti, claims.iat)) {
                return Err(invalid_session(format!("role {role} of project {project} no longer lists this token")));
            }
            None
        }
        [name] => Some((name, LOGIN)),
        [name, capability] => Some((name, capability)),
        _ => return Err(invalid_session("the token's subject is neither an account nor a project's role")),
    };
    if let Some((name, capability)) = account {
        let account = world.accounts.get(name).filter(|account| account.can(capability));
        let account = account.ok_or_else(|| {
            invalid_session(format!("account {name} is gone, disabled, or lacks the {capability} capability"))
        })?;
        if capability == API_KEY && !is_listed(&account.tokens) {
            return Err(invalid_session(format!("account {name} no longer lists this token")));
        }
        if claims.iat < account.password_changed {
            return Err(invalid_session("the account's password has changed since the token was issued"));
        }
    }
    let name = account.map_or(claims.sub.as_str(), |(name, _)| name).to_owned();
    Ok(Caller {
        account: account.map(|_| name.clone()),
        subject: Subject { name: name.clone(), groups: Vec::new() },
        username: name,
        issuer: ISSUER.into(),
        issued: claims.iat,
        expires: claims.exp,
        ..Caller::default()
    })
}
