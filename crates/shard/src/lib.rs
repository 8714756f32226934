//! The messages within a shard, to and from the types of its decisions.
//!
//! The decisions know nothing of protobuf, and the three services of a shard translate alike.

mod live;
mod plan;

use serde::{Serialize, de::DeserializeOwned};
use tonic::Status;

/// A type that travels as a protobuf message.
pub trait Wire: Sized {
    type Message;

    fn encode(&self) -> Self::Message;

    fn decode(message: Self::Message) -> Result<Self, Status>;

    fn encode_all<'a>(values: impl IntoIterator<Item = &'a Self>) -> Vec<Self::Message>
    where
        Self: 'a,
    {
        values.into_iter().map(Self::encode).collect()
    }

    fn decode_all(messages: Vec<Self::Message>) -> Result<Vec<Self>, Status> {
        messages.into_iter().map(Self::decode).collect()
    }

    fn require(message: Option<Self::Message>) -> Result<Self, Status> {
        Self::decode(message.ok_or_else(|| Status::invalid_argument(format!("no {}", std::any::type_name::<Self>())))?)
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

/// An API server's refusal, for a user. With no code, there was no answer.
pub fn status_of_http(code: Option<u16>, message: String) -> Status {
    match code {
        Some(400 | 415 | 422) => Status::invalid_argument(message),
        // Swell's rights on the cluster are lacking, not the user's in Swell.
        Some(401 | 403) => Status::failed_precondition(message),
        Some(404) => Status::not_found(message),
        Some(409) => Status::aborted(message),
        _ => Status::unavailable(message),
    }
}

/// The error has only the position, since the text may be a Secret.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Status> {
    serde_json::from_str(text)
        .map_err(|error| Status::invalid_argument(format!("bad JSON at column {}", error.column())))
}
