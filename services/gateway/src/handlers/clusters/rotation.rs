//! Replaces a cluster's token. At every step, the cluster's Secret holds one that works.

use serde_json::{Value, json};
use swell_manifest::Object;
use swell_proto::credentials_question::Verb;

use super::{NamesCluster, check_own_connection, find, states, store};
use crate::{
    call::Call,
    error::{Error, Result},
    requests::cluster::Query,
    world::clusters::Registration,
};

pub async fn rotate(call: Call, request: Query) -> Result<Value> {
    let old = find(&call, "update", &request.target())?;
    check_own_connection(&old)?;
    let (server, old_token) = (old.server(), old.config().str_at("/bearerToken").to_owned());
    if old_token.is_empty() {
        return Err(Error::invalid(format!("Cluster '{server}' does not use bearer token authentication")));
    }
    if old.is_paused() {
        return Err(Error::precondition(format!(
            "cluster {server} is paused by skip-reconcile, so nothing is written there"
        )));
    }
    if old.is_discovered() {
        return Err(Error::precondition(format!("cluster {server} has its token from a kubeconfig: replace it there")));
    }
    let _permit = call.client.questions.acquire().await;
    let issued = states::ask(&call.api, &old, Verb::IssueToken(true)).await;
    let issued = issued.map_err(|error| error.about(format!("cannot make a new token on cluster {server}")))?;
    let new_token = String::from_utf8_lossy(&issued.token).into_owned();
    let new = with_token(&old, &new_token);

    let tried = states::ask(&call.api, &new, Verb::Check(true)).await;
    if let Err(error) = tried {
        // The first error is the one to report.
        let _ = states::ask(&call.api, &old, Verb::RevokeToken(new_token)).await;
        return Err(error.about(format!("cluster {server} does not accept its new token, and keeps the old")));
    }
    // After an error here the new token may be stored all the same, so both stay valid.
    let new = store(&call, Some(&old), new).await?;
    let revoked = states::ask(&call.api, &new, Verb::RevokeToken(old_token)).await;
    revoked
        .map_err(|error| error.about(format!("cluster {server} has a new token, but the old one is still valid")))?;
    Ok(json!({}))
}

/// A client certificate would be used instead of the token, so it goes.
fn with_token(cluster: &Registration, token: &str) -> Registration {
    let (mut cluster, mut config) = (cluster.clone(), cluster.config());
    config["bearerToken"] = token.into();
    if let Some(tls) = config.get_mut("tlsClientConfig").and_then(Value::as_object_mut) {
        tls.retain(|key, _| !["certData", "keyData"].contains(&key.as_str()));
    }
    cluster.data.insert("config".into(), config.to_string());
    cluster
}
