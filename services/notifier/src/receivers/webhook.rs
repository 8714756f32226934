//! Any HTTP request. Its body is the template's alone, since a program reads it.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Clients, DeliveryError, Draft, DraftError, http::exchange};
use crate::fields::Fields;

/// Calls an HTTP endpoint.
pub struct Webhook {
    url: String,
    headers: Vec<(String, String)>,
    login: Option<(String, String)>,
    is_insecure: bool,
}

/// Holds a composed HTTP request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    method: String,
    path: String,
    body: String,
}

pub fn compose(draft: &Draft<'_>) -> Result<Call, DraftError> {
    let path = draft.field("path").trim();
    // The path may hold what a tenant wrote, and the request has the administrator's credentials.
    let plain = path.split(['?', '#']).next().unwrap_or_default().to_lowercase().replace("%2e", ".");
    if plain.replace(['\t', '\r', '\n'], "").split(['/', '\\']).any(|segment| segment == "..") {
        return Err(DraftError::PathEscapes);
    }
    let body = draft.fields.get("body").map_or(draft.field("message"), String::as_str);
    Ok(Call { method: draft.field_or("method", "GET").to_uppercase(), path: path.into(), body: body.into() })
}

impl Webhook {
    pub fn read(mut fields: Fields<'_>) -> Self {
        let pair = |mut fields: Fields<'_>, [one, other]: [&str; 2]| (fields.text(one), fields.text(other));
        Self {
            url: fields.text("url"),
            headers: fields.records("headers").into_iter().map(|header| pair(header, ["name", "value"])).collect(),
            login: fields.has("basicAuth").then(|| pair(fields.nested("basicAuth"), ["username", "password"])),
            is_insecure: fields.flag("insecureSkipVerify"),
        }
    }

    pub async fn send(&self, call: &Call, clients: &Clients) -> Result<(), DeliveryError> {
        let method = call.method.parse::<Method>().map_err(DeliveryError::permanent)?;
        let url = match call.path.as_str() {
            "" => self.url.clone(),
            path => format!("{}/{}", self.url.trim().trim_end_matches('/'), path.trim_start_matches('/')),
        };
        let mut request = clients.request(method, &url, self.is_insecure)?.body(call.body.clone());
        for (name, value) in &self.headers {
            request = request.header(name, value.trim());
        }
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        exchange(request).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_below_the_services_url() {
        let is_taken = |path: &str| {
            compose(&Draft { fields: [("path".into(), path.into())].into(), diagnosis: "", app: &().into() }).is_ok()
        };
        assert!(is_taken("/statuses/a..b?from=../c"));
        for path in ["../other", "a/%2E./other", "a\\..", "a/.\t./other"] {
            assert!(!is_taken(path), "{path}");
        }
    }
}
