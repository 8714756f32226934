//! The REST routes: the path, the query and the body together fill one request message.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::{RawPathParams, Request, rejection::RawPathParamsRejection},
    http::{HeaderMap, Method, header},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures::StreamExt;
use prost_reflect::{Kind, MessageDescriptor};
use serde_json::{Map, Value, json};
use swell_manifest::Object;

use super::{TOKEN_COOKIE, explicit_token, header_text, read_body, schema, token};
use crate::{
    Api,
    call::{Reply, admit},
    error::{Error, Result},
    routes::Route,
};

type Path = std::result::Result<RawPathParams, RawPathParamsRejection>;

pub async fn serve(api: Arc<Api>, route: &'static Route, path: Path, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let reply = async {
        let admitted = admit(&api, route, token(&head.headers)).await?;
        // Another site can make a browser send its cookie with a form, but not with this content type.
        let is_json = header_text(&head.headers, header::CONTENT_TYPE).starts_with("application/json");
        if head.method != Method::GET && admitted.is_signed_in() && explicit_token(&head.headers).is_none() && !is_json
        {
            return Err(Error::invalid("a change made with a cookie needs Content-Type: application/json"));
        }
        let path = path.map_err(|_| Error::invalid("the path is not UTF-8"))?;
        let body = read_body(&admitted, body).await?;
        admitted.run(assemble(route, &path, head.uri.query().unwrap_or_default(), &body)?).await
    };
    match reply.await {
        Err(error) => refusal(&error),
        Ok(Reply::One(answer)) if route.path() == "/api/v1/session" => {
            let cookie = api.session_cookie(TOKEN_COOKIE, answer.str_at("/token"));
            ([(header::SET_COOKIE, cookie)], Json(answer)).into_response()
        }
        Ok(Reply::One(answer)) => Json(answer).into_response(),
        Ok(Reply::Many(items)) => stream(&head.headers, items),
    }
}

pub fn refusal(error: &Error) -> Response {
    let body = json!({"error": error.message, "code": error.code as i32, "message": error.message});
    (error.http_status(), Json(body)).into_response()
}

fn stream(headers: &HeaderMap, items: futures::stream::BoxStream<'static, Result<Value>>) -> Response {
    let lines = items.map(|item| match item {
        Ok(result) => json!({"result": result}).to_string(),
        Err(error) => {
            let status = error.http_status().as_u16();
            json!({"error": {"grpc_code": error.code as i32, "http_code": status, "message": error.message}})
                .to_string()
        }
    });
    if header_text(headers, header::ACCEPT).contains("text/event-stream") {
        let events = lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)));
        return Sse::new(events).keep_alive(KeepAlive::default()).into_response();
    }
    let body = Body::from_stream(lines.map(|line| Ok::<_, Infallible>(line + "\n")));
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

fn assemble(route: &Route, path: &RawPathParams, query: &str, body: &[u8]) -> Result<Value> {
    let input = route.descriptor().input();
    let mut request = Map::new();
    if let Some(field) = route.body.filter(|_| !body.trim_ascii().is_empty()) {
        // The parser's own message may quote a password.
        let place = |error: serde_json::Error| format!("line {} column {}", error.line(), error.column());
        let body = serde_json::from_slice(body)
            .map_err(|error| Error::invalid(format!("the body is not JSON, at {}", place(error))))?;
        match (field, body) {
            ("*", Value::Object(fields)) => request = fields,
            ("*", _) => return Err(Error::invalid("the body must be a JSON object")),
            (field, body) => drop(request.insert(field.to_owned(), body)),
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
