//! gRPC and gRPC-Web, which differ in where the closing status goes.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use prost_reflect::MessageDescriptor;
use serde_json::{Value, json};

use super::{
    header_text, read_body, schema,
    sending::{Pipe, Writer},
    token,
};
use crate::{
    Api,
    dispatch::admit,
    error::{Code, Error, Result},
    masking::Answer,
    reply::Reply,
    routes::Route,
};

const MESSAGE: u8 = 0;
const WEB_TRAILERS: u8 = 0x80;
/// A list up to this size is encoded only once.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// A flavour is the variant of gRPC that a client speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    Native,
    Web,
}

impl Flavour {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        match header_text(headers, header::CONTENT_TYPE) {
            "application/grpc" | "application/grpc+proto" => Some(Self::Native),
            "application/grpc-web" | "application/grpc-web+proto" => Some(Self::Web),
            _ => None,
        }
    }

    fn content_type(self) -> [(header::HeaderName, &'static str); 1] {
        [(header::CONTENT_TYPE, if self == Self::Web { "application/grpc-web+proto" } else { "application/grpc" })]
    }

    /// Puts the status in the headers, since Argo CD's client looks for it only there over gRPC-Web.
    pub fn refusal(self, error: &Error) -> Response {
        (status(Some(error)), self.content_type(), Body::empty()).into_response()
    }

    fn closing(self, error: Option<&Error>) -> Frame<Bytes> {
        let status = status(error);
        if self == Self::Native {
            return Frame::trailers(status);
        }
        let lines = status.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default()));
        Frame::data(framed(WEB_TRAILERS, lines.collect::<String>().as_bytes()).into())
    }
}

pub async fn serve(api: Arc<Api>, route: &'static Route, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Some(flavour) = Flavour::of(&head.headers) else {
        return super::refusal(&Error::invalid("send Content-Type: application/grpc or application/grpc-web+proto"));
    };
    let (input, output) = (route.descriptor().input(), route.descriptor().output());
    let body = async {
        let admitted = admit(&api, route, token(&head.headers)).await?;
        let body = read_body(&admitted, body).await?;
        let read = move || match route.descriptor().is_client_streaming() {
            true => schema::decode(&input, &merged_messages(&body)?),
            false => schema::decode(&input, only_message(&body)?),
        };
        let (call, reply) = admitted.run(read).await?;
        let writer = Writer::new(call, route);
        match reply {
            Reply::One(answer) => {
                let encoded = writer.write(vec![answer], move |answer| message(&output, &answer)).await?;
                let frames = [Frame::data(encoded), flavour.closing(None)].map(Ok::<_, std::convert::Infallible>);
                Ok(Body::new(StreamBody::new(stream::iter(frames))))
            }
            Reply::List { metadata, pages } => writer.into_body(|writer, pipe| async move {
                let sent = send_list(writer, &pipe, output, metadata, pages).await;
                pipe.send_frame(flavour.closing(sent.err().as_ref())).await
            }),
            Reply::Stream(items) => writer.into_body(|writer, pipe| async move {
                let sent = writer.forward(items, &pipe, move |item| message(&output, &item), "").await;
                pipe.send_frame(flavour.closing(sent.err().as_ref())).await
            }),
        }
    };
    match body.await {
        Ok(body) => (flavour.content_type(), body).into_response(),
        Err(error) => flavour.refusal(&error),
    }
}

/// Sends one message, as the encodings of its pages in a row. A message begins with its length, so a long list is
/// encoded twice: holding all of it would let slow clients exhaust the memory.
async fn send_list(
    writer: Writer,
    pipe: &Pipe,
    output: MessageDescriptor,
    metadata: Value,
    pages: Vec<Answer>,
) -> Result<()> {
    let start = schema::encode(&output, &json!({"metadata": metadata}));
    let encode = move |page: Value| schema::encode(&output, &page);
    let (mut length, mut kept) = (start.len(), Vec::new());
    for page in &pages {
        let encoded = writer.write(vec![page.clone()], encode.clone()).await?;
        length += encoded.len();
        if length <= MAX_KEPT_BYTES {
            kept.push(encoded);
        }
    }
    let too_long = |_| Error::new(Code::ResourceExhausted, "the list is larger than 4 GiB: ask for fewer");
    let length = u32::try_from(length).map_err(too_long)?;
    pipe.send([&[MESSAGE][..], &length.to_be_bytes(), &start].concat()).await?;
    let mut kept = kept.into_iter();
    for page in pages {
        let encoded = match kept.next() {
            Some(encoded) => encoded,
            None => writer.write(vec![page], encode.clone()).await?,
        };
        pipe.send(encoded).await?;
    }
    Ok(())
}

fn message(output: &MessageDescriptor, answer: &Value) -> Vec<u8> {
    framed(MESSAGE, &schema::encode(output, answer))
}

/// Returns the first message of a body, and the rest.
fn next_message(body: &[u8]) -> Result<(&[u8], &[u8])> {
    let split = match body.split_first_chunk::<5>() {
        Some((&[MESSAGE, a, b, c, d], rest)) => rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize),
        Some(([1, ..], _)) => return Err(Error::new(Code::Unimplemented, "compressed requests are not supported")),
        _ => None,
    };
    split.ok_or_else(|| Error::invalid("the body does not hold a whole gRPC message"))
}

fn only_message(body: &[u8]) -> Result<&[u8]> {
    match next_message(body)? {
        (message, []) => Ok(message),
        _ => Err(Error::invalid("the body must be exactly one gRPC message")),
    }
}

/// Protobuf reads messages in a row as one, whose lists have the items of all.
fn merged_messages(mut body: &[u8]) -> Result<Vec<u8>> {
    let mut merged = Vec::with_capacity(body.len());
    while !body.is_empty() {
        let (message, rest) = next_message(body)?;
        merged.extend_from_slice(message);
        body = rest;
    }
    Ok(merged)
}

fn framed(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

fn status(error: Option<&Error>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", error.map_or(0, |error| error.code as i32).into());
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let message = error.map(|error| error.message.bytes().map(escape).collect::<String>());
    headers.extend(
        message
            .and_then(|message| HeaderValue::try_from(message).ok())
            .map(|message| (header::HeaderName::from_static("grpc-message"), message)),
    );
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_messages_of_an_upload_are_read_as_one() {
        let upload = schema::method("application.ApplicationService/GetManifestsWithFiles").unwrap().input();
        let parts = [json!({"query": {"name": "web"}}), json!({"chunk": {"chunk": ["YQ=="]}})];
        let body = [&parts[0], &parts[1], &parts[1]].map(|part| message(&upload, part)).concat();
        let read = schema::decode(&upload, &merged_messages(&body).unwrap()).unwrap();
        assert_eq!(read, json!({"query": {"name": "web"}, "chunk": {"chunk": ["YQ==", "YQ=="]}}));
        assert!(only_message(&body).is_err() && merged_messages(&body[..body.len() - 1]).is_err());
    }
}
