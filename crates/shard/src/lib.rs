//! The messages within a shard, to and from the types of its decisions.
//!
//! The decisions know nothing of protobuf, and the three services of a shard translate alike.

#[macro_use]
mod field;
mod tables;

pub use field::Field;
use serde::{Serialize, de::DeserializeOwned};
use swell_proto::{DeleteObject, edit::Write};
use swell_sync::gate::Propagation;
use tonic::Status;

/// A `Wire` type travels as a protobuf message of its own.
pub trait Wire: Field<Self::Message> {
    type Message;

    fn encode(&self) -> Self::Message {
        self.write()
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        Self::read(message)
    }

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
        Self::decode(message.ok_or_else(field::missing::<Self>)?)
    }
}

/// Translates a user's request to delete an object, which may come from a hub of another release.
pub fn delete_edit(request: &DeleteObject) -> Result<Write, Status> {
    let propagation = match request.propagation.as_str() {
        "Foreground" | "" => Propagation::Foreground,
        "Background" => Propagation::Background,
        "Orphan" => Propagation::Orphan,
        other => return Err(Status::invalid_argument(format!("{other:?} is not a propagation policy"))),
    };
    Ok(Write::Delete(propagation.write()))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

/// The error has only the position, since the text may be a Secret.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Status> {
    serde_json::from_str(text)
        .map_err(|error| Status::invalid_argument(format!("bad JSON at column {}", error.column())))
}
