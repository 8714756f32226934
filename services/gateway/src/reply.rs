//! What a handler returns.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::Value;

use crate::{error::Result, masking::Answer};

/// A reply is not masked or encoded yet. The transport does both, as its client reads.
pub enum Reply {
    One(Answer),
    /// One object whose `items` are too many to hold at once. Each page has some of them as its own `items`.
    List {
        metadata: Value,
        pages: Vec<Answer>,
    },
    Stream(BoxStream<'static, Result<Answer>>),
}

/// A stream yields answers that are masked for everybody.
pub type Stream = BoxStream<'static, Result<Value>>;

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self::One(answer)
    }
}

impl From<Value> for Reply {
    fn from(answer: Value) -> Self {
        Self::One(Answer::Other(answer))
    }
}

impl From<Stream> for Reply {
    fn from(items: Stream) -> Self {
        Self::Stream(items.map_ok(Answer::Other).boxed())
    }
}
