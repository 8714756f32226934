//! The public routes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::parse_duration;

use crate::{
    call::Call,
    error::{Error, Result},
    login::{logouts, tokens},
    requests::{objects::Empty, session::Login},
    world::accounts::LOGIN,
};

const SESSION_KEY: &str = "users.session.duration";

/// The release of Argo CD whose API Swell implements. Clients turn features on by it.
const API_LEVEL: &str = "v3.5.1";

/// Swell's own version is the build metadata, which comparisons of semantic versions ignore.
pub async fn version(_: Call, _: Empty) -> Result<Value> {
    Ok(json!({
        "Version": format!("{API_LEVEL}+swell.{}", env!("CARGO_PKG_VERSION")),
        "Compiler": "rustc",
        "Platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
        "ExtraBuildInfo": concat!("Swell v", env!("CARGO_PKG_VERSION")),
    }))
}

pub async fn log_in(call: Call, request: Login) -> Result<Value> {
    let name = &request.username;
    call.api.passwords.verify(&call.world, name, &request.password).await?;
    let lifetime = match call.world.setting(SESSION_KEY) {
        "" => 24 * 3600,
        text => parse_duration(text)
            .map_err(|error| Error::precondition(format!("{SESSION_KEY} in argocd-cm: {error}")))?
            .as_secs(),
    };
    let changed = call.world.accounts.get(name).map_or(0, |account| account.password_changed);
    let record = tokens::record("", lifetime.try_into().unwrap_or(i64::MAX), changed)?;
    Ok(json!({"token": tokens::sign(&call.world, format!("{name}:{LOGIN}"), &record)?}))
}

/// Ends the caller's token. The empty token in the answer clears the cookie.
pub async fn log_out(call: Call, _: Empty) -> Result<Value> {
    if call.caller.is_somebody() {
        logouts::add(&call.api, &call.caller).await?;
    }
    Ok(json!({"token": ""}))
}

/// This says who the caller is.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    logged_in: bool,
    username: String,
    iss: String,
    groups: Vec<String>,
    /// The caller is not logged in, and has the default role.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    anonymous: bool,
}

pub async fn user(Call { caller, .. }: Call, _: Empty) -> Result<Value> {
    let (logged_in, anonymous) = (caller.is_somebody(), caller.is_anonymous);
    Ok(json!(User {
        logged_in,
        anonymous,
        username: caller.username,
        iss: caller.issuer,
        groups: caller.subject.groups
    }))
}

/// These settings tell a stranger how to log in, and no more.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings<'a> {
    url: &'a str,
    user_logins_disabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    oidc_config: Option<OidcConfig<'a>>,
    #[serde(flatten)]
    #[schemars(skip)]
    for_users: Option<UserSettings<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct OidcConfig<'a> {
    name: &'a str,
    issuer: &'a str,
    #[serde(rename = "clientID")]
    client_id: &'a str,
    #[serde(rename = "cliClientID")]
    cli_client_id: &'a str,
    scopes: &'a [String],
    #[serde(rename = "enablePKCEAuthentication")]
    uses_pkce: bool,
}

/// Argo CD's client needs these.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UserSettings<'a> {
    app_label_key: &'a str,
    tracking_method: &'a str,
    #[serde(rename = "installationID")]
    installation_id: &'a str,
    controller_namespace: &'a str,
    apps_in_any_namespace_enabled: bool,
    hydrator_enabled: bool,
    status_badge_enabled: bool,
    status_badge_root_url: &'a str,
    /// It works out diffs by itself, and needs the fields to leave out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    resource_overrides: BTreeMap<String, Value>,
}

pub async fn settings(Call { world, caller, .. }: Call, _: Empty) -> Result<Value> {
    let oidc_config = world.oidc.iter().flatten().next().map(|oidc| OidcConfig {
        name: &oidc.name,
        issuer: &oidc.issuer,
        client_id: &oidc.client_id,
        cli_client_id: &oidc.cli_client_id,
        scopes: &oidc.requested_scopes,
        uses_pkce: true,
    });
    let for_users = caller.has_roles().then(|| {
        let overrides = swell_drift::ignore::rules_from_settings(&world.settings.config).0.into_iter().map(|rule| {
            let kind = if rule.group.is_empty() { rule.kind.clone() } else { format!("{}/{}", rule.group, rule.kind) };
            (kind, json!({"ignoreDifferences": rule}))
        });
        UserSettings {
            app_label_key: world.instance_label(),
            tracking_method: world.setting_or("application.resourceTrackingMethod", "annotation"),
            installation_id: world.setting("installationID"),
            controller_namespace: &world.namespace,
            apps_in_any_namespace_enabled: !world.application_namespaces.is_empty(),
            hydrator_enabled: world.parameter("hydrator.enabled") == "true",
            status_badge_enabled: world.setting("statusbadge.enabled") == "true",
            status_badge_root_url: world.setting("statusbadge.url"),
            resource_overrides: overrides.collect(),
        }
    });
    let user_logins_disabled = !world.accounts.values().any(|account| account.can(LOGIN));
    Ok(json!(Settings { url: world.setting("url"), user_logins_disabled, oidc_config, for_users }))
}
