//! Local accounts, as `argocd-cm` and `argocd-secret` describe them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use swell_api::JwtToken;
use swell_cluster::Data;

use crate::settings::SettingError;

pub const ADMIN: &str = "admin";
pub const LOGIN: &str = "login";
pub const API_KEY: &str = "apiKey";

/// An account is a local user.
#[derive(Clone, Default)]
pub struct Account {
    pub disabled: bool,
    pub capabilities: Vec<String>,
    pub password_hash: String,
    /// Tokens issued before this second are void.
    pub password_changed: i64,
    pub tokens: Vec<JwtToken>,
}

impl Account {
    pub fn can(&self, capability: &str) -> bool {
        !self.disabled && self.capabilities.iter().any(|own| own == capability)
    }
}

/// `field` is `password`, `passwordMtime` or `tokens`.
pub fn secret_key(account: &str, field: &str) -> String {
    if account == ADMIN { format!("admin.{field}") } else { format!("accounts.{account}.{field}") }
}

pub fn tokens_of(account: &str, secret: &Data) -> Result<Vec<JwtToken>, SettingError> {
    let key = secret_key(account, "tokens");
    let text = secret.get(&key).filter(|text| !text.trim().is_empty()).map_or("null", String::as_str);
    let tokens: Option<_> = serde_json::from_str(text).map_err(|_| SettingError::UnreadableTokens { key })?;
    Ok(tokens.unwrap_or_default())
}

/// A setting that cannot be read disables its account.
pub fn read(config: &Data, secret: &Data, problems: &mut Vec<String>) -> BTreeMap<String, Account> {
    let mut accounts =
        BTreeMap::from([(ADMIN.to_owned(), Account { capabilities: vec![LOGIN.into()], ..Account::default() })]);
    for (key, value) in config {
        let Some(rest) = key.strip_prefix("accounts.").or((key == "admin.enabled").then_some(key)) else { continue };
        let (name, field) = rest.split_once('.').unwrap_or((rest, ""));
        let account = accounts.entry(name.to_owned()).or_default();
        match (field, value.trim()) {
            ("", list) => {
                for capability in list.split(',').map(str::trim).filter(|capability| !capability.is_empty()) {
                    if ![LOGIN, API_KEY].contains(&capability) {
                        problems.push(format!("argocd-cm: {key} lists {capability}: use {LOGIN} or {API_KEY}"));
                    } else if !account.capabilities.iter().any(|own| own == capability) {
                        account.capabilities.push(capability.into());
                    }
                }
            }
            ("enabled", "true" | "True" | "TRUE" | "1") => {}
            ("enabled", "false" | "False" | "FALSE" | "0") => account.disabled = true,
            ("enabled", _) => {
                problems.push(format!("argocd-cm: {key} must be true or false; the account is disabled"));
                account.disabled = true;
            }
            _ => {
                problems.push(format!("argocd-cm: {key} is not a key that Swell knows; an account's name has no dots"))
            }
        }
    }
    for (name, account) in &mut accounts {
        let field = |field| secret.get(&secret_key(name, field)).map_or("", |value| value.trim());
        account.password_hash = field("password").to_owned();
        match field("passwordMtime").parse::<Timestamp>() {
            Ok(time) => account.password_changed = time.as_second(),
            Err(_) if field("passwordMtime").is_empty() => {}
            Err(_) => problems.push(format!(
                "{} in argocd-secret is not an RFC 3339 time, and voids no token",
                secret_key(name, "passwordMtime")
            )),
        }
        account.tokens = tokens_of(name, secret).unwrap_or_else(|problem| {
            problems.push(problem.to_string());
            Vec::new()
        });
    }
    accounts
}
