//! A user's own server, which gives parameters over HTTP.

use std::time::Duration;

use serde_json::{Value, json};
use swell_api::generators::Plugin;
use swell_cluster::{Hub, Resource};
use swell_sets::Answer;

use super::{Failure, http::Http, object, required, secret_key};

pub async fn ask(hub: &Hub, set: &str, plugin: &Plugin) -> Result<Answer, Failure> {
    let name = &plugin.config_map_ref.name;
    let config = object(hub, Resource::config_maps(), name).await?;
    let reference = required(&config, "token")?.strip_prefix('$');
    let reference =
        reference.ok_or_else(|| format!("ConfigMap {name}: token must be $KEY of argocd-secret, or $SECRET:KEY"))?;
    let (secret, key) = reference.split_once(':').unwrap_or(("argocd-secret", reference));
    let token = secret_key(&object(hub, Resource::secrets(), secret).await?, key)?;
    let seconds = required(&config, "requestTimeout").unwrap_or("30").parse();
    let seconds = seconds.map_err(|_| format!("ConfigMap {name}: requestTimeout must be a number of seconds"))?;

    let http = Http::new(
        required(&config, "baseUrl")?,
        Some(format!("Bearer {token}")),
        Duration::from_secs(seconds),
        |client| client,
    )?;
    let body = json!({"applicationSetName": set, "input": {"parameters": plugin.input.parameters}});
    let answer = http.post(&["api", "v1", "getparams.execute"], &body).await?;
    let parameters = match answer["output"].get("parameters") {
        // Go encodes an empty list so.
        Some(Value::Null) => Some(Vec::new()),
        listed => listed
            .and_then(Value::as_array)
            .and_then(|all| all.iter().map(|entry| entry.as_object().cloned()).collect()),
    };
    Ok(Answer::Parameters(
        parameters.ok_or_else(|| "the plugin's answer has no list of maps at output.parameters".to_owned())?,
    ))
}
