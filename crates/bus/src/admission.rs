//! Tells NATS which spokes may connect, and what each may do. NATS drops the connections of all others.
//!
//! NATS holds the list only in memory, so after a restart or a wipe it admits no spoke until it gets the list again.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_nats::{Client, Event, ServerAddr};
use serde_json::{Value, json};
use swell_credentials::{Admission, Operator, SpokeCredentials};
use swell_util::Backoff;
use tokio::sync::Notify;

use crate::{
    Bus,
    connection::{Role, reconnect_delay},
    presence::PRESENCE,
    query,
    resync::CONFIRM,
    stage,
    streams::{BUNDLES, LEVELS},
};

/// For a server of a NATS cluster that has restarted, or one that has reloaded its configuration.
const REPEAT: Duration = Duration::from_secs(10);

/// The admitter keeps NATS's list of spokes up to date, over a connection to the system account.
pub struct SpokeAdmitter {
    operator: Operator,
    client: Client,
    connected: Arc<Notify>,
}

impl Bus {
    /// Returns `None` unless NATS is set up for spokes.
    pub async fn spoke_admitter(&self) -> anyhow::Result<Option<SpokeAdmitter>> {
        let Role::HubOfSpokes(operator, servers) = &*self.role else { return Ok(None) };
        SpokeAdmitter::connect(operator.clone(), servers.clone()).await.map(Some)
    }
}

impl SpokeAdmitter {
    async fn connect(operator: Operator, servers: Vec<ServerAddr>) -> Result<Self> {
        let connected = Arc::new(Notify::new());
        let notifier = connected.clone();
        let client = (operator.login_to_system_account()?.name("swell spoke admitter"))
            .retry_on_initial_connect()
            .reconnect_delay_callback(reconnect_delay)
            .event_callback(move |event| {
                if matches!(event, Event::Connected) {
                    notifier.notify_one();
                }
                async {}
            })
            .connect(servers)
            .await?;
        Ok(Self { operator, client, connected })
    }

    /// Keeps exactly these admitted, until the future is dropped.
    pub async fn admit(&self, admissions: &[Admission]) -> Result<std::convert::Infallible> {
        let subject = format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.UPDATE", self.operator.account_id()?);
        let token = self.operator.account_token(admissions, spoke_subjects)?;
        let mut backoff = Backoff::default();
        loop {
            // A request that waited for the connection could admit a spoke that has been revoked since.
            while self.client.connection_state() != async_nats::connection::State::Connected {
                let _ = tokio::time::timeout(REPEAT, self.connected.notified()).await;
            }
            let pause = match self.send(&subject, &token).await {
                Ok(()) => {
                    backoff.reset();
                    REPEAT
                }
                Err(error) => {
                    tracing::warn!("cannot tell NATS which spokes to admit; will try again: {error:#}");
                    backoff.next_delay()
                }
            };
            let _ = tokio::time::timeout(pause, self.connected.notified()).await;
        }
    }

    async fn send(&self, subject: &str, token: &str) -> Result<()> {
        let reply = self.client.request(subject.to_owned(), token.to_owned().into()).await?;
        let reply: Value = serde_json::from_slice(&reply.payload)?;
        ensure!(reply["error"].is_null(), "{}", reply["error"]["description"]);
        // It skips an update until a service has logged in to the account.
        ensure!(reply["data"]["message"] != "jwt update skipped", "the account is not in use yet");
        Ok(())
    }
}

/// Returns what a spoke may publish and subscribe to.
///
/// Only requests to JetStream that carry the cluster in their subject can be granted for one cluster.
fn spoke_subjects(cluster: &str) -> Value {
    let publish = [
        stage::REPORT.filter_in(cluster),
        stage::FACTS.filter_in(cluster),
        PRESENCE.filter_in(cluster),
        query::ANSWER.filter_in(cluster),
        CONFIRM.filter_in(cluster),
        format!("$JS.API.CONSUMER.CREATE.{LEVELS}.*.swell.v1.{cluster}.>"),
        format!("$JS.API.DIRECT.GET.{BUNDLES}.swell.v1.{cluster}.>"),
        format!("$JS.FC.{LEVELS}.>"),
    ];
    let subscribe = [
        PRESENCE.filter_in(cluster),
        query::QUERY.filter_in(cluster),
        format!("{}.>", SpokeCredentials::inbox_prefix(cluster)),
    ];
    json!({ "pub": { "allow": publish }, "sub": { "allow": subscribe } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_admissions_fit_in_one_message() {
        let operator = Operator::new(Some("0123456789abcdef")).unwrap();
        let admissions = vec![operator.issue("c0123456789abcdef", "hub").unwrap().1; 1000];
        let token = operator.account_token(&admissions, spoke_subjects).unwrap();
        assert!(token.len() < 1 << 20, "{}", token.len());
    }
}
