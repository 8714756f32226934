//! gRPC and gRPC-Web, which differ in where the closing status goes.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;

use super::{header_text, read_body, schema, token};
use crate::{
    Api,
    call::{Reply, admit},
    error::{Code, Error, Result},
    routes::Route,
};

const MESSAGE: u8 = 0;
const WEB_TRAILERS: u8 = 0x80;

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

    /// In the headers, which is the only place where Argo CD's client looks for one over gRPC-Web.
    pub fn refusal(self, error: &Error) -> Response {
        (status(Some(error)), self.content_type(), Body::empty()).into_response()
    }

    fn closing(self, error: Option<&Error>) -> Frame<Bytes> {
        let status = status(error);
        if self == Self::Native {
            return Frame::trailers(status);
        }
        let lines = status.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default()));
        frame(WEB_TRAILERS, lines.collect::<String>().as_bytes())
    }
}

pub async fn serve(api: Arc<Api>, route: &'static Route, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Some(flavour) = Flavour::of(&head.headers) else {
        return super::refusal(&Error::invalid("send Content-Type: application/grpc or application/grpc-web+proto"));
    };
    let method = route.descriptor();
    let reply = async {
        let admitted = admit(&api, route, token(&head.headers)).await?;
        let body = read_body(&admitted, body).await?;
        admitted.run(schema::decode(&method.input(), only_message(&body)?)?).await
    };
    let items = match reply.await {
        Err(error) => return flavour.refusal(&error),
        Ok(Reply::One(answer)) => stream::iter([Ok(answer)]).boxed(),
        Ok(Reply::Many(items)) => items,
    };
    let frames = stream::unfold(Some((items, method.output())), move |state| async move {
        let (mut items, output) = state?;
        Some(match items.next().await {
            Some(Ok(item)) => (frame(MESSAGE, &schema::encode(&output, &item)), Some((items, output))),
            end => (flavour.closing(end.and_then(Result::err).as_ref()), None),
        })
    });
    (flavour.content_type(), Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))).into_response()
}

fn only_message(body: &[u8]) -> Result<&[u8]> {
    match body.split_first_chunk::<5>() {
        Some((&[MESSAGE, a, b, c, d], message)) if u32::from_be_bytes([a, b, c, d]) as usize == message.len() => {
            Ok(message)
        }
        Some(([1, ..], _)) => Err(Error::new(Code::Unimplemented, "compressed requests are not supported")),
        _ => Err(Error::invalid("the body must be exactly one gRPC message")),
    }
}

fn frame(kind: u8, payload: &[u8]) -> Frame<Bytes> {
    Frame::data([&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat().into())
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
