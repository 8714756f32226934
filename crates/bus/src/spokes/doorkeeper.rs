//! Tells NATS which spokes may connect. It drops the connections of all others.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_nats::{Client, Event, ServerAddr};
use serde_json::Value;
use tokio::sync::Notify;

use super::{Admission, Operator};
use crate::{Backoff, connection::reconnect_delay};

/// For a server of a NATS cluster that has restarted, or one that has reloaded its configuration.
const REPEAT: Duration = Duration::from_secs(10);

pub struct Doorkeeper {
    operator: Operator,
    client: Client,
    connected: Arc<Notify>,
}

impl Doorkeeper {
    pub(crate) async fn connect(operator: Operator, servers: Vec<ServerAddr>) -> Result<Self> {
        let connected = Arc::new(Notify::new());
        let notifier = connected.clone();
        let client = (operator.login_as_doorkeeper()?.name("swell doorkeeper"))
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
        let token = self.operator.account_token(admissions)?;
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
