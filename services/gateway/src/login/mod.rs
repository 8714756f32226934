//! Who is calling: local accounts, projects' roles, and users of an identity provider.

pub mod bootstrap;
pub mod logouts;
pub mod oidc;
pub mod passwords;
pub mod tokens;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;
use swell_policy::rbac::Subject;

use crate::{
    Api,
    error::{Error, Result},
    world::World,
};

/// A caller is whoever a valid token stands for. The default is a stranger.
#[derive(Clone, Default)]
pub struct Caller {
    pub subject: Subject,
    /// People read this name, in the audit and in an operation's record.
    pub username: String,
    pub issuer: String,
    /// The local account, if the token is one's.
    pub account: Option<String>,
    pub issued: i64,
    pub expires: Option<i64>,
    pub id: logouts::TokenId,
    /// It has no valid token, and the settings give such callers the default role.
    pub is_anonymous: bool,
}

impl Caller {
    pub fn is_somebody(&self) -> bool {
        !self.issuer.is_empty()
    }

    /// Whether the policy applies to it. A stranger may do nothing.
    pub fn has_roles(&self) -> bool {
        self.is_somebody() || self.is_anonymous
    }
}

pub async fn authenticate(api: &Api, world: &World, token: &str) -> Result<Caller> {
    if token.is_empty() {
        return Err(Error::unauthenticated("no session information: log in, or send Authorization: Bearer TOKEN"));
    }
    // Only to choose who checks the signature.
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token)
        .map_err(|_| invalid_session("the token is not a JWT"))?;
    let caller = match claims["iss"].as_str().unwrap_or_default() {
        tokens::ISSUER => tokens::verify(world, token)?,
        issuer => api.provider.verify(world, issuer, token).await?,
    };
    let caller = Caller { id: logouts::TokenId::new(token, &claims), ..caller };
    if logouts::includes(&world.settings.logouts, &caller) {
        return Err(invalid_session("token is revoked, please re-login: it was logged out"));
    }
    match caller.expires {
        Some(expires) if expires <= now() => Err(invalid_session("the token has expired")),
        _ => Ok(caller),
    }
}

fn invalid_session(reason: impl std::fmt::Display) -> Error {
    Error::unauthenticated(format!("invalid session: {reason}"))
}

/// Seconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Unguessable text, safe in a URL and a cookie.
pub fn random_text<const BYTES: usize>() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; BYTES]>())
}
