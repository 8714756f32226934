//! Turns a view of the caches into a stream, which sends it again whenever it differs.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{call::Call, error::Result, reply::Stream};

/// Shards, sets and the age of a wait change with no object changing.
const POLL: Duration = Duration::from_secs(3);
const MIN_PAUSE: Duration = Duration::from_millis(200);
/// A page that is left open may keep the gateway busy for one part of its time in this many.
const DUTY: u32 = 20;

pub async fn watch<F>(call: Call, view: impl Fn(Call) -> F + Send + Sync + 'static) -> Result<Stream>
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    let changes = (call.api.applications.subscribe(), call.api.foreign.subscribe());
    let first = view(call.clone()).await?;
    let later = stream::try_unfold(
        (call, view, changes, first.clone(), MIN_PAUSE),
        |(mut call, view, (mut events, mut foreign), last, mut pause)| async move {
            loop {
                tokio::time::sleep(pause).await;
                tokio::select! {
                    _ = events.recv() => {}
                    _ = foreign.changed() => {}
                    () = tokio::time::sleep(POLL) => {}
                }
                foreign.mark_unchanged();
                events = events.resubscribe();
                call.world = call.api.world()?;
                let started = Instant::now();
                let next = view(call.clone()).await?;
                pause = MIN_PAUSE.max(started.elapsed() * DUTY);
                if next != last {
                    return Ok(Some((next.clone(), (call, view, (events, foreign), next, pause))));
                }
            }
        },
    );
    Ok(stream::iter([Ok(first)]).chain(later).boxed())
}
