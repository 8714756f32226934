//! The connection to NATS.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use async_nats::{
    ConnectOptions, Event, ServerAddr,
    jetstream::{self, context::PublishErrorKind, stream},
};
use parking_lot::Mutex;
use swell_credentials::{Key, Operator, SpokeCredentials};
use swell_proto::Desired;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::{
    Address, Stage,
    envelope::Envelope,
    stall::{self, Stall, WriteMonitor},
    streams,
};

/// A connection that stays silent for three of these is taken for cut. A spoke must notice soon, to hold its prunes.
const PING: Duration = Duration::from_secs(10);
const SPOKE_PING: Duration = Duration::from_secs(2);
/// NATS's default, for as long as the server has not told its own.
const DEFAULT_MAX_PAYLOAD: usize = 1 << 20;
/// Headers count towards the payload.
const ROOM_FOR_HEADERS: usize = 1 << 10;

/// These options say how a process reaches NATS.
#[derive(Clone, Default, clap::Args)]
#[group(id = "bus")]
pub struct Options {
    /// NATS servers, comma-separated: nats://[USER:PASSWORD@|TOKEN@]HOST:PORT
    #[arg(long, env = "SWELL_NATS", hide_env_values = true)]
    pub nats: Option<String>,

    /// How many servers of a NATS cluster hold each stream that Swell creates [default: 1]
    #[arg(long, env = "SWELL_NATS_REPLICAS", value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..=5))]
    pub nats_replicas: Option<u8>,

    /// Random text of 16 characters or more, the same for all services. It encrypts stored
    /// manifests and authenticates calls between services
    #[arg(long, env = "SWELL_SECRET", hide_env_values = true)]
    pub secret: Option<String>,

    /// NATS runs with the configuration from `swell spoke nats-config`: log in to it, over TLS
    #[arg(long, env = "SWELL_SPOKES")]
    pub spokes: bool,

    /// Be the spoke that `swell spoke add` printed these credentials for. They take the place of --secret
    #[arg(long, env = "SWELL_SPOKE", hide_env_values = true, value_name = "CREDENTIALS")]
    pub spoke: Option<String>,
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

/// The bus is one process's connection to NATS. Its clones share that connection.
#[derive(Clone)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    key: Key,
    epoch: watch::Receiver<u64>,
    connections: watch::Receiver<u64>,
    recheck: Arc<Notify>,
    pub(crate) role: Arc<Role>,
    pub(crate) writes: Arc<WriteMonitor>,
    /// For a replica that leads, when its Lease runs out.
    term: Option<watch::Receiver<Instant>>,
}

pub(crate) enum Role {
    Hub,
    HubOfSpokes(Operator, Vec<ServerAddr>),
    Spoke(SpokeCredentials),
}

impl Bus {
    /// Returns at once, and connects in the background, so that services start in any order.
    pub async fn connect(options: &Options) -> anyhow::Result<Self> {
        let urls = options.nats.as_deref().context("no NATS server: set --nats or SWELL_NATS")?;
        // The parser's own error would repeat the password.
        let servers: Vec<ServerAddr> = (urls.split(',').map(|url| url.trim().parse().ok()))
            .collect::<Option<_>>()
            .context("--nats is not a list of nats://HOST:PORT addresses")?;

        let secret = options.secret.as_deref();
        let (login, key, role) = match &options.spoke {
            Some(text) => {
                ensure!(
                    secret.is_none() && !options.spokes,
                    "a spoke must not have SWELL_SECRET or SWELL_SPOKES: unset them"
                );
                let spoke = SpokeCredentials::decode(text)?;
                (spoke.login()?.ping_interval(SPOKE_PING), spoke.cluster_key().derive("spoke"), Role::Spoke(spoke))
            }
            None if options.spokes => {
                let operator = Operator::new(secret)?;
                let login = operator.login_as_service()?.ping_interval(PING);
                (login, Key::checked(secret)?, Role::HubOfSpokes(operator, servers.clone()))
            }
            None => (credentials(&servers).ping_interval(PING), Key::checked(secret)?, Role::Hub),
        };

        let recheck = Arc::new(Notify::new());
        let last_error = Mutex::new(None);
        let (connections, connected) = watch::channel(0_u64);
        let client = login
            .name("swell")
            .connection_timeout(Duration::from_secs(10))
            .retry_on_initial_connect()
            .reconnect_delay_callback(reconnect_delay)
            .event_callback(move |event| {
                match event {
                    Event::Connected => {
                        *last_error.lock() = None;
                        connections.send_modify(|count| *count += 1);
                    }
                    // It comes again with every try.
                    Event::ClientError(_) | Event::ServerError(_) => {
                        let error = Some(event.to_string());
                        if std::mem::replace(&mut *last_error.lock(), error.clone()) != error {
                            tracing::warn!("trouble with NATS: {event}");
                        }
                    }
                    Event::Disconnected => {
                        tracing::warn!("lost the connection to NATS");
                        connections.send_modify(|_| {});
                    }
                    event => tracing::debug!(%event, "NATS"),
                }
                async {}
            })
            .connect(servers)
            .await
            .context("cannot connect to NATS")?;

        let jetstream = jetstream::new(client.clone());
        let replicas = options.nats_replicas.map_or(1, usize::from);
        let (epochs, epoch) = watch::channel(0);
        match role {
            Role::Spoke(_) => tokio::spawn(streams::follow_connections(connected.clone(), recheck.clone(), epochs)),
            _ => tokio::spawn(streams::supervise(
                jetstream.clone(),
                replicas,
                connected.clone(),
                recheck.clone(),
                epochs,
            )),
        };
        let (role, writes) = (Arc::new(role), Arc::<WriteMonitor>::default());
        if !matches!(*role, Role::Spoke(_)) {
            tokio::spawn(stall::probe_forever(jetstream.clone(), Arc::downgrade(&writes)));
        }
        Ok(Self { client, jetstream, key, epoch, connections: connected, recheck, role, writes, term: None })
    }

    /// Publishes nothing once the time has passed. A leader that wakes from a pause may run on for a moment, and
    /// must not overwrite its successor's levels.
    pub fn for_term(self, valid_until: watch::Receiver<Instant>) -> Self {
        Self { term: Some(valid_until), ..self }
    }

    /// Who this process is, if it is a spoke.
    pub fn spoke(&self) -> Option<&SpokeCredentials> {
        match &*self.role {
            Role::Spoke(spoke) => Some(spoke),
            Role::Hub | Role::HubOfSpokes(..) => None,
        }
    }

    pub fn admits_spokes(&self) -> bool {
        matches!(*self.role, Role::HubOfSpokes(..))
    }

    /// Returns a filter for as much of a stage as this process may see.
    pub(crate) fn filter<E>(&self, stage: Stage<E>) -> String {
        self.spoke().map_or_else(|| stage.filter(), |spoke| stage.filter_in(&spoke.cluster))
    }

    pub fn client(&self) -> &async_nats::Client {
        &self.client
    }

    pub fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    /// A key for a service's own sealed storage.
    pub fn key(&self, purpose: &str) -> Key {
        self.key.derive(purpose)
    }

    /// The key of what is meant for one cluster's shard.
    pub(crate) fn cluster_key(&self, cluster: &str) -> Key {
        self.spoke().map_or_else(|| self.key.of_cluster(cluster), SpokeCredentials::cluster_key)
    }

    /// Zero until the streams exist; then it grows whenever the bus may have lost something.
    pub fn epoch(&self) -> watch::Receiver<u64> {
        self.epoch.clone()
    }

    pub async fn wait_until_ready(&self) {
        let _ = self.epoch().wait_for(|epoch| *epoch > 0).await;
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Set once this process has been unable to store anything for some seconds.
    pub fn stall(&self) -> Option<Stall> {
        self.writes.stall()
    }

    /// Whether NATS takes an event of this size. An [`Outbox`](crate::Outbox) publishes a tombstone for one that it does not.
    pub fn can_carry(&self, event: &impl prost::Message) -> bool {
        let limit = match self.client.server_info().max_payload {
            0 => DEFAULT_MAX_PAYLOAD,
            limit => limit,
        };
        event.encoded_len() + ROOM_FOR_HEADERS <= limit || Envelope::of(event).payload.len() + ROOM_FOR_HEADERS <= limit
    }

    /// Wakes whenever the connection is made or lost.
    pub fn connection_changes(&self) -> watch::Receiver<u64> {
        self.connections.clone()
    }

    /// Asks for the streams to be checked now, after a failure that suggests they are gone.
    pub fn recheck_streams(&self) {
        self.recheck.notify_one();
    }

    /// Publishes once, with no repeat if the bus loses it.
    pub async fn publish<E: prost::Message>(
        &self,
        stage: Stage<E>,
        address: &Address,
        event: &E,
    ) -> anyhow::Result<()> {
        Ok(self.send(stage.subject(address), &Envelope::of(event), None).await?)
    }

    /// Publishes unless the subject holds a higher sequence. Returns whether it did.
    pub async fn publish_desired(
        &self,
        stage: Stage<Desired>,
        address: &Address,
        desired: &Desired,
    ) -> anyhow::Result<bool> {
        let subject = stage.subject(address);
        let envelope = Envelope::of(desired);
        loop {
            let last = self.last_message(streams::LEVELS, &subject).await?;
            let stored = last.as_ref().map(|last| Envelope::received(Some(&last.headers), last.payload.clone()));
            if stored
                .and_then(|stored| stored.decode::<Desired>().ok())
                .is_some_and(|stored| stored.sequence > desired.sequence)
            {
                return Ok(false);
            }
            match self.send(subject.clone(), &envelope, Some(last.map_or(0, |last| last.sequence))).await {
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {}
                result => return Ok(result.map(|()| true)?),
            }
        }
    }

    pub(crate) async fn last_message(
        &self,
        stream: &str,
        subject: &str,
    ) -> anyhow::Result<Option<jetstream::message::StreamMessage>> {
        let stream = self.jetstream.get_stream_no_info(stream).await?;
        match stream.get_last_raw_message_by_subject(subject).await {
            Ok(message) => Ok(Some(message)),
            Err(error) if error.kind() == stream::LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => {
                self.recheck_streams();
                Err(error.into())
            }
        }
    }

    pub(crate) async fn send(
        &self,
        subject: String,
        envelope: &Envelope,
        expected_sequence: Option<u64>,
    ) -> Result<(), jetstream::context::PublishError> {
        if let Some(mut term) = self.term.clone()
            && term.wait_for(|valid_until| Instant::now() < *valid_until).await.is_err()
        {
            return Err(PublishErrorKind::Other.into());
        }
        let mut headers = envelope.headers();
        if let Some(sequence) = expected_sequence {
            headers.insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, sequence.to_string());
        }
        let publish =
            async { self.jetstream.publish_with_headers(subject, headers, envelope.payload.clone()).await?.await };
        let outcome = publish.await.map(drop);
        match &outcome {
            // On the hub, a stall ends when the probe finds that all streams work.
            Ok(()) if self.spoke().is_none() => {}
            Ok(()) => self.writes.record_success(),
            Err(error) => {
                if error.kind() == PublishErrorKind::StreamNotFound {
                    self.recheck_streams();
                }
                self.writes.record_error(error, envelope.payload.len());
            }
        }
        outcome
    }
}

pub(crate) fn reconnect_delay(attempts: usize) -> Duration {
    Duration::from_millis(50 * attempts.min(20) as u64)
}

fn credentials(servers: &[ServerAddr]) -> ConnectOptions {
    match servers.first().map(|server| (server.username(), server.password())) {
        Some((Some(user), Some(password))) => ConnectOptions::with_user_and_password(user.into(), password.into()),
        Some((Some(token), None)) => ConnectOptions::with_token(token.into()),
        _ => ConnectOptions::new(),
    }
}
