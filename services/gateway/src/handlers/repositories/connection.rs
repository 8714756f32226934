//! Whether a repository can be reached with its credentials.

use serde_json::{Value, json};
use swell_cluster::{Data, Secret};
use swell_proto::{ConnectionState, ConnectionsQuestion, RepositorySecret, repository_question::Topic};

use super::Scope;
use crate::{
    access::Need,
    call::Call,
    error::{Error, Result},
    handlers::{
        kinds::{Kind, Repositories},
        registered,
    },
    requests::repository::AccessQuery,
};

async fn states(call: &Call, repositories: Vec<RepositorySecret>, may_be_cached: bool) -> Result<Vec<ConnectionState>> {
    let topic = Topic::Connections(ConnectionsQuestion { repositories, may_be_cached });
    Ok(Scope::unbound("").ask(call, topic).await?.connections)
}

/// Connects to the repository that a Secret with this data would describe.
pub(super) async fn test(call: &Call, data: Data) -> Result<()> {
    let state = states(call, vec![RepositorySecret { data }], false).await?.pop();
    match state.ok_or_else(|| Error::unavailable("the repo-watcher has not tried the repository"))?.error.as_str() {
        "" => Ok(()),
        error => Err(Error::precondition(format!("error testing repository connectivity: {error}"))),
    }
}

/// Sets `connectionState` and `inheritedCreds` in what is shown of each Secret. A list works without a repo-watcher.
pub(super) async fn add_states(call: &Call, secrets: &[Secret], shown: &mut [Value], force_refresh: bool) {
    if secrets.is_empty() {
        return;
    }
    let asked = secrets.iter().map(|secret| RepositorySecret { data: secret.data.clone() });
    match states(call, asked.collect(), !force_refresh).await {
        Ok(states) => {
            for (shown, state) in shown.iter_mut().zip(states) {
                shown["connectionState"] = show(&state);
                if state.is_inherited {
                    shown["inheritedCreds"] = true.into();
                }
            }
        }
        Err(error) => shown.iter_mut().for_each(|shown| shown["connectionState"] = unknown(&error.message)),
    }
}

fn unknown(message: &str) -> Value {
    json!({"status": "Unknown", "message": message})
}

fn show(state: &ConnectionState) -> Value {
    if state.attempted_at == 0 {
        return unknown("there was no time left to try it: ask again");
    }
    let attempted_at = jiff::Timestamp::from_second(state.attempted_at).unwrap_or_default();
    let (status, message) = match state.error.as_str() {
        "" => ("Successful", String::new()),
        error => ("Failed", format!("Unable to connect to repository: {error}")),
    };
    json!({"status": status, "message": message, "attemptedAt": attempted_at})
}

/// The repository that a `ValidateAccess` describes, as a create would send it.
pub fn described(request: &AccessQuery) -> Value {
    json!({
        "repo": request.repo,
        "type": request.r#type,
        "project": request.project,
        "username": request.username,
        "password": request.password,
        "bearerToken": request.bearer_token,
        "forceHttpBasicAuth": request.force_http_basic_auth,
        "sshPrivateKey": request.ssh_private_key,
        "tlsClientCertData": request.tls_client_cert_data,
        "tlsClientCertKey": request.tls_client_cert_key,
        "githubAppPrivateKey": request.github_app_private_key,
        "githubAppID": request.github_app_id,
        "githubAppInstallationID": request.github_app_installation_id,
        "githubAppEnterpriseBaseUrl": request.github_app_enterprise_base_url,
        "insecure": request.insecure,
        "enableOCI": request.enable_oci,
        "insecureOCIForceHttp": request.insecure_oci_force_http,
        "proxy": request.proxy,
    })
}

pub fn need_validate(call: &Call, request: &AccessQuery) -> Result<Need> {
    registered::need_to_add::<Repositories>(call, &described(request))
}

pub async fn validate(call: Call, request: AccessQuery) -> Result<Value> {
    test(&call, Repositories::to_secret(&described(&request))?.data).await?;
    Ok(json!({}))
}
