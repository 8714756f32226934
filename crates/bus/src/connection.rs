//! The connection to NATS, and the streams that Swell keeps there.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use async_nats::{
    ConnectOptions, Event, ServerAddr,
    jetstream::{self, context::PublishErrorKind, stream},
};
use swell_proto::Desired;
use tokio::sync::{Notify, watch};

use crate::{Address, Backoff, Bundles, Key, Outbox, Stage, Subscription, bundles, envelope::Envelope, stage};

pub(crate) const LEVELS_STREAM: &str = "SWELL_LEVELS";

/// How soon streams that were deleted under a running server are noticed.
const STREAM_CHECK: Duration = Duration::from_secs(30);
const SHORTEST_SECRET: usize = 16;

#[derive(Clone, clap::Args)]
#[group(id = "bus")]
pub struct Options {
    /// NATS servers, comma-separated: nats://[USER:PASSWORD@|TOKEN@]HOST:PORT
    #[arg(long, env = "SWELL_NATS", hide_env_values = true)]
    pub nats: Option<String>,

    /// Random text of 16 characters or more, the same for all services. It encrypts stored
    /// manifests and authenticates calls between services
    #[arg(long, env = "SWELL_SECRET", hide_env_values = true)]
    pub secret: Option<String>,
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    key: Key,
    epoch: watch::Receiver<u64>,
    connections: watch::Receiver<u64>,
    recheck: Arc<Notify>,
}

impl Bus {
    /// Returns at once, and connects in the background, so that services start in any order.
    pub async fn connect(options: &Options) -> anyhow::Result<Self> {
        let urls = options.nats.as_deref().context("no NATS server: set --nats or SWELL_NATS")?;
        let secret = options.secret.as_deref().unwrap_or_default();
        if secret.len() < SHORTEST_SECRET {
            bail!(
                "set SWELL_SECRET to random text of {SHORTEST_SECRET} characters or more, \
                 the same for all services; `openssl rand -hex 32` makes one"
            );
        }
        // The parser's own error would repeat the password.
        let servers: Vec<ServerAddr> = (urls.split(',').map(|url| url.trim().parse().ok()))
            .collect::<Option<_>>()
            .context("--nats is not a list of nats://HOST:PORT addresses")?;

        let recheck = Arc::new(Notify::new());
        let (connections, connected) = watch::channel(0_u64);
        let client = credentials(&servers)
            .name("swell")
            .retry_on_initial_connect()
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(20) as u64))
            .event_callback(move |event| {
                match event {
                    Event::Connected => connections.send_modify(|count| *count += 1),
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
        let (epochs, epoch) = watch::channel(0);
        tokio::spawn(supervise(jetstream.clone(), connected.clone(), recheck.clone(), epochs));
        Ok(Self { client, jetstream, key: Key::from_secret(secret), epoch, connections: connected, recheck })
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
        self.key(&format!("bundles/{cluster}"))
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

    /// Wakes whenever the connection is made or lost.
    pub fn connection_changes(&self) -> watch::Receiver<u64> {
        self.connections.clone()
    }

    /// Asks for the streams to be checked now, after a failure that suggests they are gone.
    pub fn recheck_streams(&self) {
        self.recheck.notify_one();
    }

    pub fn subscribe<E: prost::Message + Default + 'static>(&self, stage: Stage<E>) -> Subscription<E> {
        Subscription::start(self.clone(), stage)
    }

    pub fn outbox(&self) -> Outbox {
        Outbox::start(self.clone())
    }

    pub fn bundles(&self, cluster: &str) -> Bundles {
        Bundles::new(self.clone(), cluster)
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
            let last = self.last_message(LEVELS_STREAM, &subject).await?;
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
        let mut headers = envelope.headers();
        if let Some(sequence) = expected_sequence {
            headers.insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, sequence.to_string());
        }
        let acknowledged = self.jetstream.publish_with_headers(subject, headers, envelope.payload.clone()).await?;
        acknowledged.await.map(drop).inspect_err(|error| {
            if error.kind() == PublishErrorKind::StreamNotFound {
                self.recheck_streams();
            }
        })
    }
}

fn credentials(servers: &[ServerAddr]) -> ConnectOptions {
    match servers.first().map(|server| (server.username(), server.password())) {
        Some((Some(user), Some(password))) => ConnectOptions::with_user_and_password(user.into(), password.into()),
        Some((Some(token), None)) => ConnectOptions::with_token(token.into()),
        _ => ConnectOptions::new(),
    }
}

fn streams() -> Vec<stream::Config> {
    vec![
        stream::Config {
            name: LEVELS_STREAM.into(),
            subjects: stage::LEVELS.iter().map(|name| stage::filter(name)).collect(),
            max_messages_per_subject: 1,
            ..Default::default()
        },
        bundles::stream_config(),
        crate::queue::stream_config(),
    ]
}

/// Keeps the streams in being, and starts an epoch after each connection and each loss of a stream.
async fn supervise(
    jetstream: jetstream::Context,
    mut connections: watch::Receiver<u64>,
    recheck: Arc<Notify>,
    epochs: watch::Sender<u64>,
) {
    let mut known = None;
    let mut backoff = Backoff::default();
    while !epochs.is_closed() {
        let connection = *connections.borrow_and_update();
        let delay = match ensure_streams(&jetstream).await {
            Ok(created) => {
                backoff.reset();
                let now = Some((connection, created));
                if known != now {
                    known = now;
                    epochs.send_modify(|epoch| *epoch += 1);
                }
                STREAM_CHECK
            }
            Err(error) => {
                tracing::warn!("waiting for NATS, with JetStream enabled: {error:#}");
                backoff.next_delay()
            }
        };
        tokio::select! {
            Ok(()) = connections.changed() => {}
            () = recheck.notified() => {}
            () = tokio::time::sleep(delay) => {}
        }
    }
}

/// Returns when each stream was created, which tells a wiped bus from a restarted one.
async fn ensure_streams(jetstream: &jetstream::Context) -> anyhow::Result<Vec<String>> {
    let mut created = Vec::new();
    for config in streams() {
        let stream = jetstream.get_or_create_stream(config.clone()).await?;
        let info = stream.cached_info();
        // Only add: during an upgrade, two releases share the streams.
        let missing: Vec<_> =
            config.subjects.into_iter().filter(|subject| !info.config.subjects.contains(subject)).collect();
        if !missing.is_empty() {
            let mut config = info.config.clone();
            config.subjects.extend(missing);
            jetstream.update_stream(config).await?;
        }
        created.push(format!("{:?}", info.created));
    }
    Ok(created)
}
