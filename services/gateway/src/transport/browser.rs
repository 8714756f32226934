//! A browser's login at the identity provider: the authorisation code flow, with PKCE.

use std::{collections::HashMap, sync::Arc};

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Router,
    extract::{Query, State},
    http::{HeaderMap, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::get,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use swell_manifest::Object;
use url::Url;

use super::{TOKEN_COOKIE, cookie, refusal, token};
use crate::{
    Api,
    dispatch::{LOG_OUT, admit},
    error::{Error, Result},
    login::{
        authenticate,
        oidc::{config_of, read_json},
        random_text,
    },
    routes,
    world::World,
};

/// `<state>.<verifier>.<where to return to>`. The browser keeps it, so any gateway can finish the login.
const FLOW_COOKIE: &str = "swell.login";
const MAX_COOKIE_BYTES: usize = 4000;

type Parameters = Query<HashMap<String, String>>;

pub fn routes(api: Arc<Api>) -> Router {
    let answer = |result: Result<Response>| result.unwrap_or_else(|error| refusal(&error));
    let log_out = async move |State(api), headers| answer(end_session(api, headers).await);
    Router::new()
        .route("/auth/login", get(async move |State(api), query| answer(begin(api, query).await)))
        .route("/auth/callback", get(async move |State(api), headers, query| answer(finish(api, headers, query).await)))
        .route("/auth/logout", get(log_out).post(log_out))
        .with_state(api)
}

/// `argocd logout` posts to it, with its token in the cookie. A user of the provider goes on to its `logoutURL`.
async fn end_session(api: Arc<Api>, headers: HeaderMap) -> Result<Response> {
    let route = routes::all().find(|route| route.rpc == LOG_OUT).expect("the API has a route to log out");
    let (call, _) = admit(&api, route, token(&headers)).await?.run(|| Ok(json!({}))).await?;
    let provider = config_of(&call.world).ok().filter(|config| config.issuer == call.caller.issuer);
    let at_provider = provider.and_then(|config| {
        let home = call.world.setting("url").trim_end_matches('/');
        Url::parse(&config.logout_url.replace("{{token}}", token(&headers)).replace("{{logoutRedirectURL}}", home)).ok()
    });
    let next = at_provider.map_or_else(|| format!("{}/", call.world.paths.base), String::from);
    Ok(([(header::SET_COOKIE, api.session_cookie(TOKEN_COOKIE, ""))], Redirect::to(&next)).into_response())
}

fn own_url(world: &World, path: &str) -> Result<Url> {
    let url = Url::parse(&format!("{}{path}", world.setting("url").trim_end_matches('/')));
    url.map_err(|_| Error::precondition("set url in argocd-cm to the address that browsers use for Swell"))
}

/// The URL must be within Swell's own site, or a login link could lead anywhere.
fn return_url(world: &World, asked: &str) -> Result<Url> {
    let home = own_url(world, "/")?;
    let url = home.join(asked).ok().filter(|url| url.origin() == home.origin() && url.as_str().len() < 2000);
    url.ok_or_else(|| Error::invalid(format!("return_url must be a page of {home}")))
}

async fn begin(api: Arc<Api>, Query(query): Parameters) -> Result<Response> {
    let world = api.world()?;
    let config = config_of(&world)?;
    let back = return_url(&world, query.get("return_url").map_or("", String::as_str))?;
    let provider = api.provider.discover(config, None).await?;
    let (state, verifier) = (random_text::<24>(), random_text::<48>());
    let endpoint = Url::parse(provider.document.str_at("/authorization_endpoint"));
    let mut url = endpoint.map_err(|_| Error::unavailable("the identity provider names no authorization_endpoint"))?;
    url.query_pairs_mut()
        .append_pair("response_type", "code")
        .append_pair("client_id", &config.client_id)
        .append_pair("redirect_uri", own_url(&world, "/auth/callback")?.as_str())
        .append_pair("scope", &config.requested_scopes.join(" "))
        .append_pair("state", &state)
        .append_pair("code_challenge_method", "S256")
        .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())))
        .extend_pairs(
            config.requested_claims.as_ref().map(|claims| ("claims", json!({"id_token": claims}).to_string())),
        );
    let flow = format!("{state}.{verifier}.{}", BASE64_URL_SAFE_NO_PAD.encode(back.as_str()));
    Ok(([(header::SET_COOKIE, api.session_cookie(FLOW_COOKIE, &flow))], Redirect::to(url.as_str())).into_response())
}

async fn finish(api: Arc<Api>, headers: HeaderMap, Query(query): Parameters) -> Result<Response> {
    let world = api.world()?;
    let config = config_of(&world)?;
    let parameter = |name| query.get(name).map_or("", String::as_str);
    let (verifier, back) = match cookie(&headers, FLOW_COOKIE).unwrap_or_default().split('.').collect::<Vec<_>>()[..] {
        [state, verifier, back] if !state.is_empty() && state == parameter("state") => (verifier, back),
        _ => return Err(Error::unauthenticated("this browser did not start that login: start again at /auth/login")),
    };
    if !parameter("error").is_empty() {
        return Err(Error::unauthenticated(format!(
            "the identity provider refused: {} {}",
            parameter("error"),
            parameter("error_description")
        )));
    }
    let back = return_url(&world, &String::from_utf8_lossy(&BASE64_URL_SAFE_NO_PAD.decode(back).unwrap_or_default()))?;
    let provider = api.provider.discover(config, None).await?;
    let callback = own_url(&world, "/auth/callback")?;
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("code", parameter("code")),
        ("redirect_uri", callback.as_str()),
        ("code_verifier", verifier),
        ("client_id", &config.client_id),
    ];
    let mut request = provider.http.post(provider.document.str_at("/token_endpoint"));
    let methods = provider.document.list_at("/token_endpoint_auth_methods_supported");
    if !config.client_secret.is_empty() {
        if methods.is_empty() || methods.contains(&json!("client_secret_basic")) {
            let escape = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(escape(&config.client_id), Some(escape(&config.client_secret)));
        } else {
            form.push(("client_secret", &config.client_secret));
        }
    }
    let tokens = read_json(request.form(&form)).await?;
    let token = tokens.str_at("/id_token");
    let caller = authenticate(&api, &world, token).await?;
    if token.len() > MAX_COOKIE_BYTES {
        return Err(Error::precondition("the ID token is too large for a cookie: have the provider send fewer groups"));
    }
    tracing::info!(user = caller.username, call = "/auth/callback", object = "", outcome = "Ok", "audit");
    let cookies = [(TOKEN_COOKIE, token), (FLOW_COOKIE, "")]
        .map(|(name, value)| (header::SET_COOKIE, api.session_cookie(name, value)));
    Ok((AppendHeaders(cookies), Redirect::to(back.as_str())).into_response())
}
