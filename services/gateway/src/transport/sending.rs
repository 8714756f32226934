//! Masks and encodes answers in their client's turn, and no faster than the client reads them.

use std::{io, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::Value;
use swell_pool::panics::catch_async;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    call::Call,
    error::{Code, Error, Result},
    masking::Answer,
    routes::Route,
};

/// A list or a stream is cut off if its client reads nothing of it for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// One turn writes at most this many items of a stream.
const MAX_BATCH: usize = 16;
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A writer is the only way from a handler's answers to a client.
pub struct Writer {
    call: Call,
    /// The answer to a change is never refused, since the change has been made. Nor is that to a login.
    is_limited: bool,
}

impl Writer {
    pub fn new(call: Call, route: &Route) -> Self {
        Self { call, is_limited: !route.is_mutation() && !route.is_public }
    }

    pub async fn write(
        &self,
        answers: Vec<Answer>,
        encode: impl Fn(Value) -> Vec<u8> + Send + 'static,
    ) -> Result<Bytes> {
        let is_limited = self.is_limited;
        let write = move |call: &Call| {
            if is_limited {
                call.client.check_unread()?;
            }
            let parts = answers.into_iter().map(|answer| encode(answer.masked(call)));
            let whole = parts.reduce(|mut whole, part| {
                whole.extend(part);
                whole
            });
            Ok(call.client.count_unread(whole.unwrap_or_default()))
        };
        self.call.compute(write).await
    }

    /// Sends a stream until it ends or fails. `keep_alive`, unless it is empty, is sent whenever the stream is idle.
    pub async fn forward(
        mut self,
        items: BoxStream<'static, Result<Answer>>,
        pipe: &Pipe,
        encode: impl Fn(Value) -> Vec<u8> + Clone + Send + 'static,
        keep_alive: &'static str,
    ) -> Result<()> {
        let mut batches = items.ready_chunks(MAX_BATCH);
        loop {
            let batch = tokio::select! {
                batch = batches.next() => batch,
                () = tokio::time::sleep(KEEP_ALIVE), if !keep_alive.is_empty() => {
                    pipe.send(keep_alive).await?;
                    continue;
                }
            };
            let Some(batch) = batch else { return Ok(()) };
            let mut answers = Vec::new();
            let outcome = batch.into_iter().try_for_each(|item| item.map(|answer| answers.push(answer)));
            if !answers.is_empty() {
                // The caller's rights may have changed since the stream began.
                self.call.world = self.call.api.world()?;
                pipe.send(self.write(answers, encode.clone()).await?).await?;
            }
            outcome?;
        }
    }

    /// Makes a response's body of what `fill` sends. If that fails, the connection is cut.
    pub fn into_body<F>(self, fill: impl FnOnce(Self, Pipe) -> F) -> Result<Body>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let permit = self.call.client.open_stream()?;
        Ok(piped(READ_TIMEOUT, |pipe| {
            let filled = fill(self, pipe);
            async move {
                let _permit = permit;
                filled.await
            }
        }))
    }
}

/// A pipe leads to a response's body, and holds one frame.
pub struct Pipe {
    frames: mpsc::Sender<Frame<Bytes>>,
    read_timeout: Duration,
}

impl Pipe {
    pub async fn send(&self, data: impl Into<Bytes>) -> Result<()> {
        self.send_frame(Frame::data(data.into())).await
    }

    pub async fn send_frame(&self, frame: Frame<Bytes>) -> Result<()> {
        match timeout(self.read_timeout, self.frames.send(frame)).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Error::new(Code::Unavailable, "the answer was not read in time: connect again")),
        }
    }
}

/// `fill` runs as a task, so that it can give up and free what it holds while the server does not poll the body.
fn piped<F>(read_timeout: Duration, fill: impl FnOnce(Pipe) -> F) -> Body
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (frames, receiver) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(catch_async(fill(Pipe { frames, read_timeout }))));
    let frames = stream::unfold(Some((receiver, task)), |state| async {
        let (mut receiver, task) = state?;
        if let Some(frame) = receiver.recv().await {
            return Some((Ok(frame), Some((receiver, task))));
        }
        match task.await {
            Ok(Ok(Ok(()))) => None,
            _ => Some((Err(io::Error::other("the answer was cut short")), None)),
        }
    });
    Body::new(StreamBody::new(frames))
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_body_that_is_not_read_stops_being_made_and_never_passes_for_whole() {
        let (ended, made) = oneshot::channel();
        let body = piped(Duration::from_millis(10), |pipe| async move {
            let mut count = 0;
            loop {
                if let Err(error) = pipe.send("page").await {
                    ended.send(count).unwrap();
                    return Err(error);
                }
                count += 1;
            }
        });
        assert_eq!(made.await, Ok(1));
        assert!(axum::body::to_bytes(body, usize::MAX).await.is_err());
    }

    #[tokio::test]
    async fn an_idle_stream_ends_with_its_connection() {
        let (held, released) = oneshot::channel::<()>();
        drop(piped(READ_TIMEOUT, |_| async move {
            let _held = held;
            std::future::pending().await
        }));
        assert!(released.await.is_err());
    }
}
