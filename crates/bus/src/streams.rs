//! The JetStream streams that Swell keeps, and the epochs that tell when they may have lost something.

use std::{sync::Arc, time::Duration};

use async_nats::jetstream::{self, stream};
use swell_util::Backoff;
use tokio::sync::{Notify, watch};

use crate::stage;

pub(crate) const LEVELS: &str = "SWELL_LEVELS";
pub(crate) const BUNDLES: &str = "SWELL_BUNDLES";
pub(crate) const RENDERS: &str = "SWELL_RENDERS";

/// How soon streams that were deleted under a running server are noticed.
const STREAM_CHECK: Duration = Duration::from_secs(30);
/// How often at most a spoke starts afresh because of failures.
const SPOKE_RECHECK: Duration = Duration::from_secs(10);

/// Each keeps one message for a subject, so a newer level or request replaces the one before.
fn streams() -> [stream::Config; 3] {
    let config = |name: &str, subjects| stream::Config {
        name: name.into(),
        subjects,
        max_messages_per_subject: 1,
        ..Default::default()
    };
    [
        config(LEVELS, stage::LEVELS.iter().map(|name| stage::filter(name)).collect()),
        stream::Config { allow_direct: true, ..config(BUNDLES, vec!["swell.v1.*.bundle.>".into()]) },
        stream::Config {
            retention: stream::RetentionPolicy::WorkQueue,
            ..config(RENDERS, vec![stage::QUICK.filter(), stage::SLOW.filter()])
        },
    ]
}

/// Creates the streams where they are missing, and starts an epoch after each connection and each loss of a stream.
pub(crate) async fn supervise(
    jetstream: jetstream::Context,
    replicas: usize,
    mut connections: watch::Receiver<u64>,
    recheck: Arc<Notify>,
    epochs: watch::Sender<u64>,
) {
    let mut known = None;
    let mut backoff = Backoff::default();
    while !epochs.is_closed() {
        let connection = *connections.borrow_and_update();
        let delay = match ensure_streams(&jetstream, replicas).await {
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

/// A spoke may not look at the streams, so any connection, and any failure, may mean that they are new.
pub(crate) async fn follow_connections(
    mut connections: watch::Receiver<u64>,
    recheck: Arc<Notify>,
    epochs: watch::Sender<u64>,
) {
    let mut known = 0;
    while !epochs.is_closed() {
        let failure = async {
            tokio::time::sleep(SPOKE_RECHECK).await;
            recheck.notified().await;
        };
        tokio::select! {
            Ok(connection) = connections.wait_for(|count| *count > known) => known = *connection,
            () = failure, if known > 0 => {}
            else => return,
        }
        epochs.send_modify(|epoch| *epoch += 1);
    }
}

/// Returns when each stream was created, which tells a wiped bus from a restarted one.
async fn ensure_streams(jetstream: &jetstream::Context, replicas: usize) -> anyhow::Result<Vec<String>> {
    let mut created = Vec::new();
    for config in streams() {
        let stream =
            jetstream.get_or_create_stream(stream::Config { num_replicas: replicas, ..config.clone() }).await?;
        let info = stream.cached_info();
        // Only add: during an upgrade, two releases share the streams.
        let missing: Vec<_> =
            config.subjects.into_iter().filter(|subject| !info.config.subjects.contains(subject)).collect();
        if !missing.is_empty() || (config.allow_direct && !info.config.allow_direct) {
            let allow_direct = config.allow_direct || info.config.allow_direct;
            let mut config = stream::Config { allow_direct, ..info.config.clone() };
            config.subjects.extend(missing);
            jetstream.update_stream(config).await?;
        }
        created.push(format!("{:?}", info.created));
    }
    Ok(created)
}
