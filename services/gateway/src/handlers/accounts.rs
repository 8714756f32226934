//! Local accounts: their passwords and API tokens.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{JwtToken, suggest};
use swell_policy::rbac::RESOURCES;

use crate::{
    access::Need,
    call::{Call, or},
    error::{Code, Error, Result},
    hub::edit_secret,
    login::{now, passwords, tokens},
    requests::{
        account::{Name, PasswordChange, Question, TokenName, TokenRequest},
        objects::Empty,
    },
    world::accounts::{API_KEY, Account, secret_key, tokens_of},
};

/// A user of the identity provider has no password to give, and proves itself by a login this recent.
const RECENT_LOGIN_SECONDS: i64 = 300;

/// A request that names no account is about the caller's own.
fn name_of<'a>(call: &'a Call, named: &'a str) -> &'a str {
    or(named, call.caller.account.as_deref().unwrap_or_default())
}

/// An account needs no permission to act on itself.
pub fn need(call: &Call, action: &'static str, named: &str) -> Result<Need> {
    let name = name_of(call, named);
    let is_own = call.caller.account.as_deref() == Some(name);
    Ok(if is_own { Need::Nothing } else { Need::Permission("accounts", action, name.into()) })
}

fn find<'a>(call: &'a Call, named: &'a str) -> Result<(&'a str, &'a Account)> {
    let name = name_of(call, named);
    let account = call.world.accounts.get(name);
    Ok((name, account.ok_or_else(|| Error::not_found(format!("account '{name}' does not exist")))?))
}

fn describe(name: &str, account: &Account) -> Value {
    let tokens =
        account.tokens.iter().map(|token| json!({"id": token.id, "issuedAt": token.iat, "expiresAt": token.exp}));
    json!({"name": name, "enabled": !account.disabled, "capabilities": account.capabilities, "tokens": tokens.collect::<Vec<_>>()})
}

pub async fn can_i(call: Call, request: Question) -> Result<Value> {
    let resource = request.resource.as_str();
    if !RESOURCES.contains(&resource) {
        return Err(Error::invalid(format!("there is no resource {resource}: {}", suggest(resource, RESOURCES))));
    }
    Ok(json!({"value": if call.may(resource, &request.action, &request.subresource) { "yes" } else { "no" }}))
}

pub async fn list(call: Call, _: Empty) -> Result<Value> {
    let is_visible = |name: &String| call.caller.account.as_ref() == Some(name) || call.may("accounts", "get", name);
    let accounts = call.world.accounts.iter().filter(|(name, _)| is_visible(name));
    Ok(json!({"items": accounts.map(|(name, account)| describe(name, account)).collect::<Vec<_>>()}))
}

pub async fn get(call: Call, request: Name) -> Result<Value> {
    let (name, account) = find(&call, &request.name)?;
    Ok(describe(name, account))
}

pub async fn update_password(call: Call, request: PasswordChange) -> Result<Value> {
    let (name, account) = find(&call, &request.name)?;
    match &call.caller.account {
        Some(own) => call
            .api
            .passwords
            .verify(&call.world, own, &request.current_password)
            .await
            .map_err(|_| Error::invalid("current password does not match"))?,
        None if call.caller.issuer != tokens::ISSUER && now() - call.caller.issued < RECENT_LOGIN_SECONDS => {}
        None => return Err(Error::precondition("changing a password needs a login less than 5 minutes old")),
    }
    passwords::check_pattern(&call.world, &request.new_password)?;
    let hash = passwords::hash(&request.new_password).await?;
    // Tokens count in seconds, and those of this very second must be void too.
    let changed = Timestamp::from_second(now().max(account.password_changed) + 1).unwrap_or(Timestamp::MAX);
    edit_secret(&call.api.hub, "argocd-secret", |secret| {
        secret.extend([
            (secret_key(name, "password"), hash.clone()),
            (secret_key(name, "passwordMtime"), changed.to_string()),
        ]);
        Ok(())
    })
    .await?;
    call.api.settle(|world| world.accounts.get(name).is_none_or(|account| account.password_hash == hash)).await;
    Ok(json!({}))
}

/// Returns once the gateway itself goes by the new list.
async fn edit_tokens(
    call: &Call,
    name: &str,
    id: &str,
    stays: bool,
    change: impl Fn(&mut Vec<JwtToken>) -> Result<()>,
) -> Result<()> {
    edit_secret(&call.api.hub, "argocd-secret", |secret| {
        let mut tokens = tokens_of(name, secret).map_err(Error::precondition)?;
        change(&mut tokens)?;
        secret.insert(secret_key(name, "tokens"), json!(tokens).to_string());
        Ok(())
    })
    .await?;
    let is_seen = |account: &Account| account.tokens.iter().any(|token| token.id == id) == stays;
    call.api.settle(|world| world.accounts.get(name).is_none_or(is_seen)).await;
    Ok(())
}

pub async fn create_token(call: Call, request: TokenRequest) -> Result<Value> {
    /// An account may make its own, and all share one Secret of at most 1 MiB.
    const MAX_TOKENS: usize = 1000;
    let (name, account) = find(&call, &request.name)?;
    if !account.can(API_KEY) {
        return Err(Error::precondition(format!(
            "account '{name}' does not have {API_KEY} capability: set accounts.{name}: {API_KEY} in argocd-cm"
        )));
    }
    let record = tokens::record(&request.id, request.expires_in, account.password_changed)?;
    let token = tokens::sign(&call.world, format!("{name}:{API_KEY}"), &record)?;
    edit_tokens(&call, name, &record.id, true, |tokens| {
        tokens.retain(|token| token.exp == 0 || token.exp > now());
        if tokens.iter().any(|token| token.id == record.id) {
            return Err(Error::new(Code::AlreadyExists, format!("account already has token with id '{}'", record.id)));
        }
        if tokens.len() >= MAX_TOKENS {
            return Err(Error::precondition(format!("account '{name}' has {MAX_TOKENS} tokens: delete some")));
        }
        tokens.push(record.clone());
        Ok(())
    })
    .await?;
    Ok(json!({"token": token}))
}

pub async fn delete_token(call: Call, request: TokenName) -> Result<Value> {
    let (name, _) = find(&call, &request.name)?;
    let id = request.id.as_str();
    edit_tokens(&call, name, id, false, |tokens| {
        let index = tokens.iter().position(|token| token.id == id);
        tokens.remove(index.ok_or_else(|| Error::not_found(format!("token with id '{id}' does not exist")))?);
        Ok(())
    })
    .await?;
    Ok(json!({}))
}
