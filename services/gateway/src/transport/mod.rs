//! REST, gRPC, gRPC-Web and MCP. Each reads a request into JSON, and hands it to [`crate::dispatch`].

mod badge;
mod browser;
mod grpc;
mod mcp;
mod openapi;
mod rest;
mod schema;
mod sending;
pub mod tls;
mod ui;

use std::{collections::HashSet, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, Method, Uri, header},
    middleware::{Next, map_request_with_state},
    response::Response,
    routing::{MethodFilter, get, on, post},
};
use bytes::Bytes;

use crate::{
    Api,
    dispatch::Admitted,
    error::{Code, Error, Result},
    routes::{self, Route},
};

pub use rest::refusal;

pub const TOKEN_COOKIE: &str = "argocd.token";

/// The API server stores no object above 1.5 MB, and JSON text inside JSON can double in size.
const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_ANONYMOUS_BODY_BYTES: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn router(api: &Arc<Api>) -> Router {
    let document = async |State(api): State<Arc<Api>>| {
        let mut document = openapi::document();
        document["servers"] = serde_json::json!([{"url": format!("{}/", api.base_path())}]);
        Json(document)
    };
    let badge = async |State(api), query| badge::serve(api, query).await.unwrap_or_else(|error| refusal(&error));
    let mut router =
        Router::new().route("/swagger.json", get(document)).route("/api/badge", get(badge)).with_state(api.clone());
    let (mut paths, mut rpcs) = (HashSet::new(), HashSet::new());
    for route in routes::all() {
        let method = MethodFilter::try_from(route.method()).expect("routes use common methods");
        // A deprecated method has its successor's REST form, and is served over gRPC only.
        if paths.insert((route.method(), route.path())) {
            let rest = api.clone();
            let serve = move |path, request| rest::serve(rest, route, path, request);
            router = router.route(route.path(), on(method, serve));
        }
        if rpcs.insert(route.rpc) {
            let grpc = api.clone();
            router = router.route(&format!("/{}", route.rpc), post(move |request| grpc::serve(grpc, route, request)));
        }
    }
    router = router.merge(browser::routes(api.clone()));
    let (for_mcp, for_pages) = (api.clone(), api.clone());
    router = router.route("/mcp", post(move |request| mcp::serve(for_mcp, request)));
    router.fallback(move |method, headers, uri| page_or_refusal(for_pages, method, headers, uri))
}

async fn page_or_refusal(api: Arc<Api>, method: Method, headers: HeaderMap, uri: Uri) -> Response {
    if [Method::GET, Method::HEAD].contains(&method)
        && let Some(page) = ui::serve(uri.path(), &api.base_path(), &headers)
    {
        return page;
    }
    let message = format!("Swell has no route {}: /swagger.json lists them", uri.path());
    match grpc::Flavour::of(&headers) {
        Some(flavour) => flavour.refusal(&Error::new(Code::Unimplemented, message)),
        None => refusal(&Error::not_found(message)),
    }
}

/// Serves the routes below `server.rootpath` too. They stay at `/`, since gRPC's clients know no root.
pub fn below_root(api: &Arc<Api>, routes: Router) -> Router {
    let routes = routes.route("/healthz", get("ok\n"));
    Router::new().fallback_service(routes).layer(map_request_with_state(api.clone(), without_root))
}

async fn without_root(State(api): State<Arc<Api>>, mut request: Request) -> Request {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let below = api.world().ok().and_then(|world| world.paths.below_root(target));
    if let Some(uri) = below.and_then(|target| target.parse().ok()) {
        *request.uri_mut() = uri;
    }
    request
}

/// Answers a request that panics with 500, so that it does not end the process.
pub async fn catch_panics(request: Request, next: Next) -> Response {
    swell_pool::panics::catch_async(next.run(request)).await.unwrap_or_else(|panicked| refusal(&panicked.into()))
}

impl Route {
    fn descriptor(&self) -> prost_reflect::MethodDescriptor {
        schema::method(self.rpc).expect("a test finds every route in proto/argocd")
    }
}

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

/// Argo CD's own client sends `token`.
fn explicit_token(headers: &HeaderMap) -> Option<&str> {
    let bearer = header_text(headers, header::AUTHORIZATION)
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    bearer.map(|(_, token)| token.trim()).or(Some(header_text(headers, "token"))).filter(|token| !token.is_empty())
}

pub fn token(headers: &HeaderMap) -> &str {
    explicit_token(headers).or_else(|| cookie(headers, TOKEN_COOKIE)).unwrap_or_default()
}

/// Read only after the caller is admitted, so that a stranger can make the gateway hold very little.
async fn read_body(admitted: &Admitted, body: Body) -> Result<Bytes> {
    let limit = if admitted.is_signed_in() { MAX_BODY_BYTES } else { MAX_ANONYMOUS_BODY_BYTES };
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await;
    let read =
        read.map_err(|_| Error::invalid(format!("the body did not arrive within {} s", BODY_TIMEOUT.as_secs())))?;
    read.map_err(|_| Error::new(Code::OutOfRange, format!("the body is cut short, or larger than {} KiB", limit >> 10)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_is_in_the_protos_with_its_parameters() {
        for route in routes::all() {
            let input = schema::method(route.rpc).unwrap_or_else(|| panic!("{}", route.rpc)).input();
            assert!((route.decode)(serde_json::json!({})).is_ok(), "{}", route.rpc);
            for name in route.parameters().chain(route.body.filter(|body| *body != "*")) {
                assert!(input.get_field_by_name(name.split('.').next().unwrap()).is_some(), "{} {name}", route.rpc);
            }
        }
    }
}
