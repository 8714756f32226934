//! The REST routes: the path, the query and the body together fill one request message.

use std::sync::Arc;

use axum::{
    Json,
    extract::{RawPathParams, Request, rejection::RawPathParamsRejection},
    http::{HeaderMap, Method, header},
    response::{IntoResponse, Response},
};
use futures::stream::BoxStream;
use prost_reflect::{Kind, MessageDescriptor};
use serde_json::{Map, Value, json};
use swell_manifest::Object;

use super::{TOKEN_COOKIE, explicit_token, header_text, read_body, schema, sending::Writer, token};
use crate::{
    Api,
    dispatch::admit,
    error::{Error, Result},
    masking::Answer,
    reply::Reply,
    routes::Route,
};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

type Path = std::result::Result<RawPathParams, RawPathParamsRejection>;

pub async fn serve(api: Arc<Api>, route: &'static Route, path: Path, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let response = async {
        let admitted = admit(&api, route, token(&head.headers)).await?;
        // Another site can make a browser send its cookie with a form, but not with this content type.
        let is_json = header_text(&head.headers, header::CONTENT_TYPE).starts_with("application/json");
        let has_rights = admitted.is_signed_in() || !route.is_public;
        if head.method != Method::GET && has_rights && explicit_token(&head.headers).is_none() && !is_json {
            return Err(Error::invalid(
                "a change made with a cookie, or with no token, needs Content-Type: application/json",
            ));
        }
        let path = path.map_err(|_| Error::invalid("the path is not UTF-8"))?;
        let body = read_body(&admitted, body).await?;
        let uri = head.uri.clone();
        let read = move || assemble(route, &path, uri.query().unwrap_or_default(), &body);
        let (call, reply) = admitted.run(read).await?;
        let writer = Writer::new(call, route);
        match reply {
            Reply::One(answer) => {
                let body = writer.write(vec![answer], |answer| answer.to_string().into_bytes()).await?;
                if route.path() != "/api/v1/session" {
                    return Ok((JSON, body).into_response());
                }
                let session: Value = serde_json::from_slice(&body).unwrap_or_default();
                let cookie = api.session_cookie(TOKEN_COOKIE, session.str_at("/token"));
                Ok(([(header::SET_COOKIE, cookie)], JSON, body).into_response())
            }
            Reply::List { metadata, pages } => list(writer, metadata, pages),
            Reply::Stream(items) => stream(writer, &head.headers, items),
        }
    };
    response.await.unwrap_or_else(|error| refusal(&error))
}

pub fn refusal(error: &Error) -> Response {
    let body = json!({"error": error.message, "code": error.code as i32, "message": error.message});
    (error.http_status(), Json(body)).into_response()
}

fn list(writer: Writer, metadata: Value, pages: Vec<Answer>) -> Result<Response> {
    let body = writer.into_body(|writer, pipe| async move {
        pipe.send(format!(r#"{{"metadata":{metadata},"items":["#)).await?;
        for (index, page) in pages.into_iter().enumerate() {
            let encode = move |page: Value| {
                let items: Vec<_> = page.list_at("/items").iter().map(Value::to_string).collect();
                format!("{}{}", if index == 0 { "" } else { "," }, items.join(",")).into_bytes()
            };
            pipe.send(writer.write(vec![page], encode).await?).await?;
        }
        pipe.send("]}").await
    });
    Ok((JSON, body?).into_response())
}

/// Sends one JSON object a line, or server-sent events.
fn stream(writer: Writer, headers: &HeaderMap, items: BoxStream<'static, Result<Answer>>) -> Result<Response> {
    const EVENTS: &str = "text/event-stream";
    let wants_events = header_text(headers, header::ACCEPT).contains(EVENTS);
    let (before, after, keep_alive) = if wants_events { ("data: ", "\n\n", ":\n\n") } else { ("", "\n", "") };
    let line = move |key: &str, value: Value| format!(r#"{before}{{"{key}":{value}}}{after}"#).into_bytes();
    let body = writer.into_body(|writer, pipe| async move {
        let Err(error) = writer.forward(items, &pipe, move |item| line("result", item), keep_alive).await else {
            return Ok(());
        };
        let status = error.http_status().as_u16();
        let error = json!({"grpc_code": error.code as i32, "http_code": status, "message": error.message});
        pipe.send(line("error", error)).await
    })?;
    if wants_events {
        return Ok(([(header::CONTENT_TYPE, EVENTS), (header::CACHE_CONTROL, "no-cache")], body).into_response());
    }
    Ok((JSON, body).into_response())
}

fn assemble(route: &Route, path: &RawPathParams, query: &str, body: &[u8]) -> Result<Value> {
    let input = route.descriptor().input();
    let mut request = Map::new();
    if let Some(field) = route.body
        && !body.trim_ascii().is_empty()
    {
        // The parser's own message may quote a password.
        let place = |error: serde_json::Error| format!("line {} column {}", error.line(), error.column());
        let body = serde_json::from_slice(body)
            .map_err(|error| Error::invalid(format!("the body is not JSON, at {}", place(error))))?;
        match (field, body) {
            ("*", Value::Object(fields)) => request = fields,
            ("*", _) => return Err(Error::invalid("the body must be a JSON object")),
            (field, body) => {
                request.insert(field.to_owned(), body);
            }
        }
    }
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        set(&input, &mut request, &name, &text)?;
    }
    // Last, so that the path wins.
    for (name, text) in path {
        set(&input, &mut request, name, text)?;
    }
    schema::check(&input, &mut request, "")?;
    Ok(request.into())
}

fn set(message: &MessageDescriptor, request: &mut Map<String, Value>, name: &str, text: &str) -> Result<()> {
    let (name, rest) = name.split_once('.').map_or((name, None), |(name, rest)| (name, Some(rest)));
    let field = schema::field_named(message, name, "")?;
    let slot = request.entry(name).or_insert(Value::Null);
    let value = match (field.kind(), rest, text) {
        (Kind::Message(inner), Some(rest), _) => {
            let mut fields = slot.as_object_mut().map(std::mem::take).unwrap_or_default();
            set(&inner, &mut fields, rest, text)?;
            fields.into()
        }
        (_, Some(_), _) => return Err(Error::invalid(format!("{name} has no fields"))),
        (_, _, "") => return Ok(()),
        (Kind::Bool, _, "true" | "True" | "1") => true.into(),
        (Kind::Bool, _, "false" | "False" | "0") => false.into(),
        _ => text.into(),
    };
    match slot {
        Value::Array(items) if field.is_list() => items.push(value),
        _ if field.is_list() => *slot = vec![value].into(),
        _ => *slot = value,
    }
    Ok(())
}
