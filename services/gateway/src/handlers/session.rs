//! The public routes.

use serde_json::{Value, json};
use swell_api::parse_duration;

use crate::{
    call::Call,
    error::{Error, Result},
    login::{accounts::LOGIN, logouts, tokens},
};

const SESSION_KEY: &str = "users.session.duration";

pub async fn version(_: Call) -> Result<Value> {
    Ok(json!({
        "Version": concat!("v", env!("CARGO_PKG_VERSION"), "+swell"),
        "Compiler": "rustc",
        "Platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
        "ExtraBuildInfo": "Swell",
    }))
}

pub async fn log_in(call: Call) -> Result<Value> {
    let name = call.text("username");
    call.api.passwords.verify(&call.world, name, call.text("password")).await?;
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
pub async fn log_out(call: Call) -> Result<Value> {
    if call.caller.is_somebody() {
        logouts::add(&call.api, &call.caller).await?;
    }
    Ok(json!({"token": ""}))
}

pub async fn user(Call { caller, .. }: Call) -> Result<Value> {
    Ok(
        json!({"loggedIn": caller.is_somebody(), "username": caller.username, "iss": caller.issuer, "groups": caller.subject.groups}),
    )
}

/// A stranger learns how to log in, and no more.
pub async fn settings(Call { world, caller, .. }: Call) -> Result<Value> {
    let mut settings = json!({
        "url": world.setting("url"),
        "userLoginsDisabled": !world.accounts.values().any(|account| account.can(LOGIN)),
    });
    if let Ok(Some(oidc)) = &world.oidc {
        settings["oidcConfig"] = json!({
            "name": oidc.name,
            "issuer": oidc.issuer,
            "clientID": oidc.client_id,
            "cliClientID": oidc.cli_client_id,
            "scopes": oidc.requested_scopes,
            "enablePKCEAuthentication": true,
        });
    }
    if !caller.is_somebody() {
        return Ok(settings);
    }
    settings["appLabelKey"] = world.instance_label().into();
    settings["trackingMethod"] = world.setting_or("application.resourceTrackingMethod", "annotation").into();
    settings["installationID"] = world.setting("installationID").into();
    settings["controllerNamespace"] = world.namespace.as_str().into();
    settings["appsInAnyNamespaceEnabled"] = (!world.application_namespaces.is_empty()).into();
    // Argo CD's client works out diffs by itself, and needs the fields to leave out.
    for rule in swell_drift::ignore::rules_from_settings(&world.settings.config).0 {
        let kind = if rule.group.is_empty() { rule.kind.clone() } else { format!("{}/{}", rule.group, rule.kind) };
        settings["resourceOverrides"][kind]["ignoreDifferences"] = json!(rule);
    }
    Ok(settings)
}
