//! The setting `oidc.config`.

use serde::Deserialize;
use serde_json::Value;
use swell_manifest::yaml;

use crate::settings::{SettingError, Snapshot};

/// This describes the identity provider, with references to Secrets resolved.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub name: String,
    pub issuer: String,
    #[serde(rename = "clientID")]
    pub client_id: String,
    pub client_secret: String,
    #[serde(rename = "cliClientID")]
    pub cli_client_id: String,
    pub requested_scopes: Vec<String>,
    #[serde(rename = "requestedIDTokenClaims")]
    pub requested_claims: Option<Value>,
    pub allowed_audiences: Vec<String>,
    #[serde(rename = "rootCA")]
    pub root_ca: String,
    /// Where a browser goes to end its session at the provider too.
    #[serde(rename = "logoutURL")]
    pub logout_url: String,
    /// PKCE is always used.
    #[serde(rename = "enablePKCEAuthentication")]
    _pkce: bool,
}

impl Config {
    pub fn read(settings: &Snapshot, problems: &mut Vec<String>) -> Result<Option<Self>, SettingError> {
        let Some(text) = settings.config.get("oidc.config").filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        // The readers' own messages may quote the client's secret.
        let mut fields = yaml::read_one(text.as_bytes()).map_err(|_| SettingError::OidcNotYaml)?;
        for (key, value) in fields.as_object_mut().into_iter().flatten() {
            if let Value::String(text) = value {
                let resolved = settings.resolve(&format!("{key} in oidc.config"), text)?.to_owned();
                if text.starts_with('$') && resolved == *text {
                    return Err(SettingError::OidcMissingKey { key: key.clone() });
                }
                *text = resolved;
            }
        }
        let wrong_type = |error: swell_api::ReadError| SettingError::OidcWrongType { field: error.field };
        let (mut config, unknown): (Self, _) = swell_api::read("oidc.config", &fields).map_err(wrong_type)?;
        problems.extend(unknown.iter().map(|field| format!("argocd-cm: {field} is not supported")));
        if config.issuer.is_empty() || config.client_id.is_empty() {
            return Err(SettingError::OidcIncomplete);
        }
        if config.requested_scopes.is_empty() {
            config.requested_scopes = ["openid", "profile", "email", "groups"].map(String::from).into();
        }
        if config.allowed_audiences.is_empty() {
            config.allowed_audiences =
                [&config.client_id, &config.cli_client_id].into_iter().filter(|id| !id.is_empty()).cloned().collect();
        }
        Ok(Some(config))
    }
}
