//! Tries a cluster's credentials for the gateway, and replaces a ServiceAccount's token.
//!
//! A cluster without Applications has no Lease, so these writes are not behind one. They concern only the Secrets of
//! Swell's own token, and each is conditional on the object that was read.

use std::time::Duration;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use futures::StreamExt;
use serde_json::{Value, json};
use swell_bus::{Bus, Question};
use swell_cluster::{ApiError, Client, Connections, Resource};
use swell_manifest::{Object, ObjectKey};
use swell_proto::{Answer, CredentialsAnswer, CredentialsQuestion, credentials_question::Verb, query};
use swell_sync::{
    Live,
    gate::{Cause, Fate, Neighbours, Propagation, fate},
};
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::write::HOUSEKEEPING;

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the cluster's token controller may take to fill a new Secret.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const TOKEN_POLL: Duration = Duration::from_millis(200);

/// This error says why credentials cannot be used or replaced. It never quotes them.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("its config cannot be used: {0:#}")]
    Config(anyhow::Error),
    #[error("{}", .0.message)]
    Api(#[from] ApiError),
    #[error("it did not answer within {} s", CHECK_TIMEOUT.as_secs())]
    Silent,
    #[error("it is no Kubernetes API server: its /version has no gitVersion")]
    NoVersion,
    #[error("its bearerToken does not come from a ServiceAccount's Secret, so Swell cannot make another")]
    NotFromSecret,
    #[error("its token controller did not fill the Secret {0} within {seconds} s", seconds = TOKEN_TIMEOUT.as_secs())]
    NotFilled(String),
    #[error("the token to revoke must be another of the same ServiceAccount")]
    OtherAccount,
}

/// A token from a Secret of the type `kubernetes.io/service-account-token` names these in its claims.
#[derive(Debug, PartialEq)]
struct Origin {
    namespace: String,
    account: String,
    secret: String,
}

impl Origin {
    /// The signature is not checked: the cluster decides what the token may do.
    fn of_token(token: &str) -> Option<Self> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.trim().split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        let claim = |name: &str| Some(claims.get(format!("kubernetes.io/serviceaccount/{name}"))?.as_str()?.to_owned());
        Some(Self {
            namespace: claim("namespace")?,
            account: claim("service-account.name")?,
            secret: claim("secret.name")?,
        })
    }

    fn of_config(config: &str) -> Result<Self, Refusal> {
        let config: Value = serde_json::from_str(config).unwrap_or_default();
        Self::of_token(config.str_at("/bearerToken")).ok_or(Refusal::NotFromSecret)
    }
}

/// Answers each question in a task of its own, so that a cluster that hangs delays no other.
pub async fn answer_forever(bus: Bus, connections: Connections) -> anyhow::Result<()> {
    let mut questions = std::pin::pin!(bus.appliers_questions().await?);
    while let Some(Question { query, asker, .. }) = questions.next().await {
        let Some(query::Question::Credentials(question)) = query.question else { continue };
        let (bus, connections) = (bus.clone(), connections.clone());
        tokio::spawn(async move {
            let work = async {
                let credentials = Some(answer(&bus, &connections, question).await?);
                let answer = Answer { credentials, ..Answer::default() };
                asker.answer(&answer).await.map_err(|_| Status::cancelled("the asker has gone"))
            };
            let keep_waiting = async {
                asker.keep_waiting().await;
                // Writes that have begun go on to their end.
                std::future::pending().await
            };
            let outcome = tokio::select! {
                outcome = work => outcome,
                outcome = keep_waiting => outcome,
            };
            let _ = asker.finish(outcome).await;
        });
    }
    Ok(())
}

async fn answer(
    bus: &Bus,
    connections: &Connections,
    question: CredentialsQuestion,
) -> Result<CredentialsAnswer, Status> {
    let CredentialsQuestion { server, config, verb } = question;
    let verb = verb.ok_or_else(|| Status::unimplemented("this applier does not know that question"))?;
    let answer = async {
        let connected = timeout(CHECK_TIMEOUT, connect(connections, &server, &config)).await;
        let (client, server_version) = connected.map_err(|_| Refusal::Silent)??;
        let mut answer = CredentialsAnswer { server_version, ..CredentialsAnswer::default() };
        match verb {
            Verb::Check(_) => {}
            Verb::IssueToken(_) => {
                answer.token = bus.seal_token(&issue(&client, &Origin::of_config(&config)?).await?).into();
            }
            Verb::RevokeToken(token) => {
                let revoked = Origin::of_token(&token).ok_or(Refusal::NotFromSecret)?;
                revoke(&client, &Origin::of_config(&config)?, &revoked).await?;
            }
        }
        Ok(answer)
    };
    answer.await.map_err(|refusal: Refusal| Status::failed_precondition(refusal.to_string()))
}

async fn connect(connections: &Connections, server: &str, config: &str) -> Result<(Client, String), Refusal> {
    let client = connections.connect_with(server, config).await.map_err(Refusal::Config)?;
    let version = client.read("/version", "application/json").await?;
    Ok((client, without_suffix(version.str_at("/gitVersion")).ok_or(Refusal::NoVersion)?))
}

/// `v1.34.3-gke.100` becomes `v1.34.3`.
fn without_suffix(version: &str) -> Option<String> {
    let number = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    (3..30).contains(&number.len()).then(|| format!("v{number}"))
}

/// Has the cluster make another token for the ServiceAccount.
async fn issue(client: &Client, origin: &Origin) -> Result<String, Refusal> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {
            "generateName": format!("{}-token-", origin.account),
            "namespace": origin.namespace,
            "annotations": {"kubernetes.io/service-account.name": origin.account},
        },
    });
    let created = client.create(&Resource::secrets(), &secret, HOUSEKEEPING).await?;
    let filled = async {
        loop {
            let secret = client.get(&Resource::secrets(), &origin.namespace, created.name()).await?;
            let token = BASE64_STANDARD.decode(secret.unwrap_or_default().str_at("/data/token")).unwrap_or_default();
            if !token.is_empty() {
                return Ok(String::from_utf8_lossy(&token).into_owned());
            }
            sleep(TOKEN_POLL).await;
        }
    };
    let token = timeout(TOKEN_TIMEOUT, filled).await.unwrap_or_else(|_| Err(Refusal::NotFilled(created.name().into())));
    if token.is_err() {
        // The first error is the one to report.
        let _ = delete(client, &created).await;
    }
    token
}

/// Deletes the Secret of a token. Where the ServiceAccount lists it, the kept one takes its place.
async fn revoke(client: &Client, kept: &Origin, revoked: &Origin) -> Result<(), Refusal> {
    if kept == revoked || kept.namespace != revoked.namespace || kept.account != revoked.account {
        return Err(Refusal::OtherAccount);
    }
    let accounts = Resource::new("", "v1", "ServiceAccount", "serviceaccounts");
    let mut account = client.get(&accounts, &kept.namespace, &kept.account).await?.unwrap_or_default();
    let listed = account.list_at("/secrets").iter().position(|listed| listed["name"] == revoked.secret);
    if let Some(position) = listed {
        account["secrets"][position] = json!({"name": kept.secret});
        client.replace(&accounts, &account, HOUSEKEEPING).await?;
    }
    match client.get(&Resource::secrets(), &revoked.namespace, &revoked.secret).await? {
        Some(secret) => Ok(delete(client, &secret).await?),
        None => Ok(()),
    }
}

async fn delete(client: &Client, secret: &Value) -> Result<(), ApiError> {
    let named = Live { uid: secret.uid().into(), ..Live::default() };
    let Fate::Delete(permit) = fate(&ObjectKey::of(secret), &named, Cause::Request, &Neighbours::default()) else {
        return Err(ApiError::local(409, format!("the Secret {} may not be deleted", secret.name())));
    };
    let options = permit.delete_options(Propagation::Background);
    #[expect(clippy::disallowed_methods, reason = "it has a permit, and a cluster without Applications has no Lease")]
    let deleted = client.delete(&Resource::secrets(), (secret.namespace(), secret.name()), &options).await;
    deleted.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_loses_its_vendors_suffix() {
        for text in ["v1.34.3", "1.34.3", "v1.34.3-gke.100", "v1.34.3+k3s1"] {
            assert_eq!(without_suffix(text).as_deref(), Some("v1.34.3"), "{text}");
        }
        assert_eq!([without_suffix(""), without_suffix("latest")], [None, None]);
    }

    #[test]
    fn only_a_token_from_a_secret_has_an_origin() {
        let token = |claims: Value| format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let from_secret = token(json!({
            "kubernetes.io/serviceaccount/namespace": "kube-system",
            "kubernetes.io/serviceaccount/service-account.name": "manager",
            "kubernetes.io/serviceaccount/secret.name": "manager-token",
        }));
        let origin =
            Origin { namespace: "kube-system".into(), account: "manager".into(), secret: "manager-token".into() };
        assert_eq!(Origin::of_token(&from_secret), Some(origin));
        let bound = token(json!({"kubernetes.io": {"namespace": "kube-system"}}));
        for other in [bound.as_str(), "plain", "", "a.%.c"] {
            assert_eq!(Origin::of_token(other), None, "{other}");
        }
    }
}
